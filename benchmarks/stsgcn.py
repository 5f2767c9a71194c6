"""Time STSGCN's training step against the dense oracle, and measure its memory. Run it on an idle Linux machine.

python benchmarks/stsgcn.py FOLDER [PEMS08] [PEMS04] [PEMS07]

FOLDER holds those edge lists as PEMS08.csv and so on.
"""

import multiprocessing
import re
import sys
from pathlib import Path

import pandas as pd
import torch
from speed import seconds, training_step

from citycast import STSGCN, Graph
from oracle_stsgcn import DenseSTSGCN

BATCH = 32
RUNS = {"oracle": (True, False), "float32": (False, False), "bfloat16": (False, True)}


def step_of(path, dense, bfloat16):
    source, target, _ = pd.read_csv(path).to_numpy(int).T
    nodes = max(source.max(), target.max()) + 1
    graph = Graph.from_edges(list(map(str, range(nodes))), source, target, source * 0 + 1.0).undirected()
    torch.manual_seed(0)
    network = STSGCN(graph)
    network = DenseSTSGCN(network, graph.weights.toarray()) if dense else network
    return training_step(network, torch.randn(BATCH, 12, nodes, 1), torch.randn(BATCH, 12, nodes), bfloat16)


def megabytes(key):
    return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def memory(path, dense, bfloat16):
    """The peak of two steps, beyond what the process held before it made the network."""
    before = megabytes("VmRSS")
    step = step_of(path, dense, bfloat16)
    step(), step()
    return megabytes("VmHWM") - before


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for name in sys.argv[2:] or ("PEMS08", "PEMS04", "PEMS07"):
        runs = [(Path(sys.argv[1]) / f"{name}.csv", *run) for run in RUNS.values()]
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            peaks = pool.starmap(memory, runs, chunksize=1)
        times = seconds(*(step_of(*run) for run in runs), repeats=3)
        print(name)
        for label, time, peak in zip(RUNS, times, peaks, strict=True):
            print(f"  {label:9}{time * 1e3:7.0f} ms {times[0] / time:5.1f}x {peak:7.0f} MB {peak / peaks[0]:5.0%}")
