"""Time STGCN and ST-MGCN against their oracles, and each interface, on generated data. Run it on an idle machine.

python benchmarks/speed.py [training] [stmgcn] [propagation] [interfaces]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import sparse

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import citycast
import samples
from citycast import STGCN, STMGCN, Forecaster, Graph, STGCNConfig
from citycast.io.output import write_table
from citycast.ops import Propagate
from citycast.training.optimizer import Optimizer
from citycast.training.recipe import Recipe
from oracle_stgcn import DenseSTGCN
from oracle_stmgcn import DenseSTMGCN


def seconds(*calls, repeats=7):
    """Each call's median time. The calls take turns, after one round to warm up, so that drift hits all alike."""
    times = [[] for _ in calls]
    for _ in range(repeats + 1):
        for call, taken in zip(calls, times, strict=True):
            started = time.perf_counter()
            call()
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken[1:]) for taken in times]


def random_graph(nodes, degree):
    matrix = sparse.random_array((nodes, nodes), density=degree / nodes / 2, random_state=0)
    return Graph.from_matrix(matrix).undirected()


def training_step(network, x, target, bfloat16):
    optimizer = Optimizer(network, Recipe())

    def step():
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            forecast = network(x)
        optimizer.step((forecast.float() - target).abs().mean(), 1e-3)

    return step


def training():
    print("Training step, standard STGCN without dropout, batch 32")
    for nodes in (207, 883):
        graph = random_graph(nodes, 8)
        network = STGCN(graph, STGCNConfig(dropout=0))
        oracle = DenseSTGCN(network, graph.weights.toarray())
        compare_steps(network, oracle, torch.randn(32, 12, nodes, 1), torch.randn(32, 12, nodes))


def stmgcn():
    print("Training step, the paper's ST-MGCN on three graphs, batch 32")
    for nodes in (140, 1296):
        graphs = [random_graph(nodes, degree) for degree in (8, 7, 24)]
        network = STMGCN(graphs)
        oracle = DenseSTMGCN(network, [graph.weights.toarray() for graph in graphs])
        compare_steps(network, oracle, torch.randn(32, 5, nodes, 1), torch.randn(32, 1, nodes))


def compare_steps(network, oracle, x, target):
    runs = (oracle, False), (network, False), (network, True)
    dense, full, half = seconds(*(training_step(model, x, target, bfloat16) for model, bfloat16 in runs))
    print(
        f"  {x.shape[2]} nodes: oracle {dense * 1e3:.0f} ms, float32 {full * 1e3:.0f} ms ({dense / full:.1f}x), "
        f"bfloat16 {half * 1e3:.0f} ms ({dense / half:.1f}x)"
    )


def propagation():
    print("Propagation of 1,280 values a node: dense time / sparse time, by share of non-zeros")
    for dtype in (torch.float32, torch.bfloat16):
        for nodes in (40, 207, 883):
            ratios = []
            for share in (0.02, 0.05, 0.1, 0.2, 0.4):
                matrix, x = random_graph(nodes, share * nodes).weights, torch.randn(nodes, 1280, dtype=dtype)
                calls = (partial(Propagate(matrix, dense).to(dtype), x) for dense in (True, False))
                dense, sparse_ = seconds(*calls, repeats=40)
                ratios.append(f"{share:.0%} {dense / sparse_:5.2f}")
            print(f"  {dtype!s:15}{nodes:4} nodes:  {'   '.join(ratios)}")


def command(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def interfaces():
    citycast.quiet()
    help_, torch_ = seconds(partial(command, "-m", "citycast", "--help"), partial(command, "-c", "import torch"))
    print(f"citycast --help {help_:.2f} s; import torch {torch_:.2f} s")
    for nodes in (207, 2000):
        with tempfile.TemporaryDirectory() as folder:
            interfaces_at(nodes, Path(folder))


def interfaces_at(nodes, folder):
    table = samples.speeds([f"s{index}" for index in range(nodes)], steps=10 * 288, freq="5min")
    recent = table.tail(12)
    write_table([table], folder / "all.csv")
    write_table([recent], folder / "recent.csv")
    model = Forecaster(time_limit=10, val_from="2024-01-03", test_from="2024-01-04").fit(table)
    model.save(folder / "m")
    oracle = DenseSTGCN(model.network, model.graphs[0].weights.toarray()).eval()
    run = partial(command, "-m", "citycast")
    (warm,) = seconds(partial(model.predict, recent), repeats=50)
    cold, python, shell, scored, dense = seconds(
        partial(run, "predict", folder / "m", folder / "recent.csv"),
        partial(model.backtest, table),
        partial(run, "backtest", folder / "m", folder / "all.csv", "--out", folder / "b.csv"),
        partial(model.evaluate, table),
        partial(torch.no_grad()(oracle), torch.randn(32, *model.network.input_shape)),
        repeats=3,
    )
    cutoffs = len(model.test_result.cutoffs)
    print(
        f"{nodes} sensors: predict {warm * 1e3:.1f} ms warm, {cold:.2f} s from the shell; a week's backtest "
        f"{python:.1f} s, {shell:.1f} s from the shell to CSV (the oracle's forward passes alone: "
        f"{dense * np.ceil(cutoffs / 32):.1f} s); evaluate {scored:.1f} s"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (training, stmgcn, propagation, interfaces)}
    for name in sys.argv[1:] or parts:
        parts[name]()
