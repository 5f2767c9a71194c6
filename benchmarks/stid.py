"""BasicTS's STID on PeMSD7(M). It runs in an environment of its own, which docs/benchmarks.md describes.

python benchmarks/stid.py ARRAYS.npz
"""

import importlib.util
import json
import sys
import time
import types

import numpy as np
import torch

EPOCHS, BATCH, STEPS = 28, 32, 12


def network(nodes):
    """The package's own trainer needs old releases of many libraries, so only its network is imported."""
    package = sys.modules["basicts"] = importlib.util.module_from_spec(importlib.util.find_spec("basicts"))
    package.configs = sys.modules["basicts.configs"] = types.SimpleNamespace(BasicTSModelConfig=object)
    from basicts.models.STID import STID, STIDConfig

    calendar = {"if_time_in_day": True, "if_day_in_week": True, "num_time_in_day": 288}
    return STID(STIDConfig(input_len=STEPS, output_len=STEPS, num_features=nodes, num_layers=3, **calendar))


def main(path):
    """Rows are joined end to end, as its users do. Prints the test MAE of the best epoch, and when that ended."""
    arrays = np.load(path)
    values, stamps, (val, test) = torch.tensor(arrays["values"]), torch.tensor(arrays["stamps"]), arrays["borders"]
    mean, deviation, past = values[:val].mean(), values[:val].std(), torch.arange(1 - STEPS, 1)
    torch.manual_seed(0)
    model = network(values.shape[1])
    optimizer = torch.optim.Adam(model.parameters(), 2e-3, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 15, 22], 0.5)

    def errors(cutoffs):
        rows = cutoffs[:, None] + past
        return (model((values[rows] - mean) / deviation, stamps[rows]) * deviation + mean - values[rows + STEPS]).abs()

    @torch.no_grad()
    def error(first, end):
        model.eval()
        return (
            torch.cat([errors(part) for part in torch.arange(first + STEPS - 1, end - STEPS).split(BATCH)])
            .mean()
            .item()
        )

    curve, taken = [], 0.0
    for _ in range(EPOCHS):
        started = time.monotonic()
        model.train()
        for cutoffs in (STEPS - 1 + torch.randperm(val - 2 * STEPS + 1)).split(BATCH):
            optimizer.zero_grad()
            errors(cutoffs).mean().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()
        schedule.step()
        validation = error(val, test)
        taken += time.monotonic() - started
        if not curve or validation < curve[-1]["validation"]:
            curve.append({"validation": validation, "mae": error(test, len(values)), "seconds": taken})
    print(json.dumps(curve[-1]))


if __name__ == "__main__":
    main(sys.argv[1])
