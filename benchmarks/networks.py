"""Training steps against the dense float32 oracles, and the propagation below them."""

from functools import partial

import pandas as pd
import torch
from scipy import sparse
from timing import apart, megabytes, seconds

from citycast import STGCN, STMGCN, STSGCN, Graph, STGCNConfig
from citycast.core.allocator import keep_freed_memory
from citycast.forecasting.recipe import Recipe
from citycast.models.ops import Propagate
from citycast.training.optimizer import make_optimizers
from oracle_stgcn import DenseSTGCN
from oracle_stmgcn import DenseSTMGCN
from oracle_stsgcn import DenseSTSGCN

BATCH = 32
RUNS = {"oracle": (True, False), "float32": (False, False), "bfloat16": (False, True)}


def random_graph(nodes, degree):
    matrix = sparse.random_array((nodes, nodes), density=degree / nodes / 2, random_state=0)
    return Graph.from_matrix(matrix).undirected()


def stgcn_pair(nodes):
    network = STGCN(graph := random_graph(nodes, 8), STGCNConfig(dropout=0))
    return network, lambda: DenseSTGCN(network, graph.weights.toarray()), 12


def stmgcn_pair(nodes):
    network = STMGCN(graphs := [random_graph(nodes, degree) for degree in (8, 7, 24)])
    return network, lambda: DenseSTMGCN(network, [graph.weights.toarray() for graph in graphs]), 1


def stsgcn_pair(path):
    source, target, _ = pd.read_csv(path).to_numpy(int).T
    ids = list(map(str, range(max(source.max(), target.max()) + 1)))
    network = STSGCN(graph := Graph.from_edges(ids, source, target, source * 0 + 1.0).undirected())
    return network, lambda: DenseSTSGCN(network, graph.weights.toarray()), 12


def training_step(pair, size, device, dense, bfloat16):
    torch.manual_seed(0)
    network, oracle, horizon = pair(size)
    x = torch.randn(BATCH, *network.input_shape, device=device)
    target, network = (
        torch.randn(BATCH, horizon, x.shape[2], device=device),
        (oracle() if dense else network).to(device),
    )
    keep_freed_memory()
    (optimizer,) = make_optimizers(network, Recipe())

    def step():
        with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
            forecast = network(x)
        (forecast.float() - target).abs().mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        with torch.no_grad():
            optimizer.step()
        optimizer.zero_grad()
        if device == "cuda":
            torch.cuda.synchronize()

    return step


def compare_steps(label, pair, size, device, repeats=7):
    dense, full, half = seconds(*(training_step(pair, size, device, *run) for run in RUNS.values()), repeats=repeats)
    print(
        f"  {label}: oracle {dense * 1e3:.0f} ms, float32 {full * 1e3:.0f} ms ({dense / full:.1f}x), "
        f"bfloat16 {half * 1e3:.0f} ms ({dense / half:.1f}x)"
    )


def peak(path, dense, bfloat16):
    """That of two steps, beyond what the process held before it made the network."""
    before, step = megabytes("VmRSS"), training_step(stsgcn_pair, path, "cpu", dense, bfloat16)
    step(), step()
    return megabytes() - before


def steps(options):
    """A training step at batch 32."""
    matrix = torch.randn(2048, 2048)
    rate = 2 * 2048**3 / seconds(lambda: matrix @ matrix)[0]
    print(f"  The CPU multiplies float32 matrices at {rate / 1e9:.0f} GFLOP/s.")
    for nodes in (207, 883):
        compare_steps(f"STGCN, {nodes} nodes", stgcn_pair, nodes, options.device)
    for nodes in (140, 1296):
        compare_steps(f"ST-MGCN, {nodes} nodes", stmgcn_pair, nodes, options.device, repeats=5)
    for name in ("PEMS08", "PEMS04") if options.data else ():
        path = next(options.data.rglob(f"{name}.csv"))
        compare_steps(f"STSGCN, {name}", stsgcn_pair, path, options.device, repeats=3)
        print("   ", ", ".join(f"{label} {apart(peak, path, *run):.0f} MB" for label, run in RUNS.items()))


def propagation(_):
    """Of 1,280 values a node: dense time over sparse time, by the share of non-zeros."""
    for dtype in (torch.float32, torch.bfloat16):
        for nodes in (40, 207, 883):
            ratios = []
            for share in (0.02, 0.05, 0.1, 0.2, 0.4):
                matrix, x = random_graph(nodes, share * nodes).weights, torch.randn(nodes, 1280, dtype=dtype)
                calls = (partial(Propagate(matrix, dense).to(dtype), x) for dense in (True, False))
                dense, sparse_ = seconds(*calls, repeats=40)
                ratios.append(f"{share:.0%} {dense / sparse_:5.2f}")
            print(f"  {dtype!s:15}{nodes:4} nodes:  {'   '.join(ratios)}")
