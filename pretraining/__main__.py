"""Pretrain CityNet: python -m pretraining FOLDER --out weights.safetensors"""

import argparse
import math
import pickle
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from citycast.core.devices import keep_freed_memory
from citycast.features.context import gather_context, gather_outlook
from citycast.forecasting.recipe import Recipe
from citycast.io.atomic import atomic
from citycast.models.citynet.backbone import Backbone
from citycast.models.citynet.distribution import HIGH, LOW, Distribution
from citycast.training.optimizer import make_optimizers
from pretraining.city import SENSORS, City, Draws
from pretraining.corpus import Corpus, Prepared, Windows
from pretraining.real import SETS, neighbourhoods, varied
from pretraining.simulation import simulate

_WARM_UP = 0.02
_CHECKED_WINDOWS, _NEIGHBOURHOODS = 256, 12


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="the real data, as docs/model-card.md lists it")
    add("--out", type=Path, required=True, help="the weights to write")
    add(
        "--without",
        nargs="*",
        default=[],
        choices=sorted({one.place for one in SETS.values()}),
        help="places to leave out",
    )
    add("--seconds", type=float, default=480, help="how long to train")
    add("--batch", type=int, default=1280, help="the windows in an update, times their sensors")
    add("--sensors", type=int, nargs="+", default=[8, 16, 8, SENSORS], help="the sensors in a window, by turns")
    add("--steps", type=int, default=6, help="the consecutive steps that a window forecasts")
    add("--checks", type=int, default=4, help="how often to score the held-out spans and write the weights")
    add("--cities", type=int, default=4000, help="how many to simulate; half as many variations of real ones join them")
    add("--real-share", type=float, default=0.3, help="the share of windows from real readings, with no place left out")
    add("--learning-rate", type=float, default=3e-3)
    add("--cool-down", type=float, default=0.8, help="the last share of the time, in which the rate falls to 0")
    add("--sizes", type=int, nargs="*", default=[], help="the backbone's width, step width, layers and heads")
    add("--start-from", type=Path, help="weights to go on from")
    add("--compile", action="store_true", help="run the network through torch.compile")
    add("--seed", type=int, default=0)
    add("--cache", type=Path, help="a folder in which to keep the cities for another run")
    return parser.parse_args()


def cached(folder: Path | None, name: str, make):
    """What ``make`` gives, kept in the folder if there is one."""
    if folder and (folder / name).exists():
        return pickle.loads((folder / name).read_bytes())
    made = make()
    if folder:
        with atomic(folder / name) as file:
            pickle.dump(made, file)
    return made


def _simulated(seed: int) -> Prepared:
    return Prepared.of(simulate(seed), seed)


def _varied(city: City, seed: int) -> Prepared:
    return Prepared.of(varied(city, seed), seed)


def make_cities(real: dict[str, tuple[City, int]], count: int, seed: int) -> dict[str, list[Prepared]]:
    """The simulated cities, and each real set's variations."""
    total, first = sum(one.weight for one in SETS.values()), seed * 1_000_000
    with ProcessPoolExecutor(initializer=torch.set_num_threads, initargs=(1,)) as pool:
        cities = {"simulated": pool.map(_simulated, range(first, first + count), chunksize=8)}
        for name, (city, rows) in real.items():
            seeds = range(first, first + math.ceil(count / 2 * SETS[name].weight / total))
            cities[name] = pool.map(partial(_varied, replace(city, values=city.values[:rows])), seeds, chunksize=16)
        return {name: list(own) for name, own in cities.items()}


def forecast(network: Backbone, windows: Windows) -> Distribution:
    summary = network.summarise(gather_context(windows, windows.sampling), windows.neighbours)
    return network.forecast(
        summary, gather_outlook(windows, windows.sampling, windows.first, windows.steps), windows.neighbours
    )


def loss_of(network: Backbone, windows: Windows) -> Tensor:
    """Each series' loss is divided by a mean of its own band's width, its window's and its city's naive error.

    So cities count alike, whatever their unit, and within one the busy places and the hard hours count more.
    """
    found, actual = forecast(network, windows), windows.actual()
    present = ~actual.isnan()
    low, high = (found.root.undone(found.roots[:, level].detach()) for level in (LOW, HIGH))
    widths, city = (high - low) * present, windows.error[:, None, None].clamp(max=1e12)
    series, window = (
        widths.sum(axes, True) / present.sum(axes, True).clamp(min=1) + 0.02 * city for axes in (1, (1, 2))
    )
    losses = found.losses(actual) / (series**0.35 * window**0.25 * city**0.4)
    return (10 * (losses / 10).log1p()).mean()


class Checks:
    """The pinball loss and the 80% band's coverage on each real set's held-out span, at fixed windows."""

    def __init__(self, real: dict[str, tuple[City, int]], device: torch.device) -> None:
        self.windows = {}
        torch.manual_seed(0)
        for name, (city, rows) in real.items():
            if rows < len(city.values):
                groups = neighbourhoods(Draws(0), replace(city, values=city.values[:rows]))
                parts = [
                    replace(city, values=city.values[:, next(groups)], holidays={}) for _ in range(_NEIGHBOURHOODS)
                ]
                corpus = Corpus.of([Prepared.of(part, 0, rows) for part in parts], device)
                self.windows[name] = corpus.windows(
                    torch.arange(_CHECKED_WINDOWS, device=device) % len(parts), SENSORS, 6, hardship=False
                )

    @torch.no_grad()
    def __call__(self, network: Backbone) -> str:
        lines, logs = [], []
        for name, windows in self.windows.items():
            actual, levels = windows.actual().unsqueeze(1), [0.1, 0.5, 0.9]
            quantiles = forecast(network, windows).quantiles(levels)
            misses = actual - (quantiles.round() if windows.sampling.traits[0, 2] else quantiles)
            pinball = misses * (misses.new_tensor(levels)[:, None, None] - (misses < 0).float())
            near, far = (pinball[one].nanmean().item() for one in (windows.first[:, 0] == 1, windows.first[:, 0] > 1))
            held = ((misses[:, 0] >= 0) & (misses[:, 2] <= 0)).sum() / (~actual.isnan()).sum()
            lines.append(f"{name} {near:.4g} {far:.4g} {held:.0%}")
            logs += [math.log(near), math.log(far)]
        return f"geometric mean {math.exp(sum(logs) / len(logs)):.4f}; " + "; ".join(lines)


def main() -> None:
    given, device = arguments(), torch.device("cuda" if torch.cuda.is_available() else "cpu")
    real = cached(given.cache, "real", lambda: {name: one.cities(given.folder) for name, one in SETS.items()})
    cities = cached(given.cache, "cities", lambda: make_cities(real, given.cities, given.seed))
    total = sum(one.weight for one in SETS.values())
    shares = {
        name: given.real_share * one.weight / total for name, one in SETS.items() if one.place not in given.without
    }
    shares["simulated"] = 1 - given.real_share
    corpus = Corpus.of([city for name in shares for city in cities[name]], device)
    chances = torch.tensor(
        [share / len(cities[name]) for name, share in shares.items() for _ in cities[name]], device=device
    )
    checks = Checks(real, device)

    torch.manual_seed(given.seed)
    torch.set_float32_matmul_precision("high" if device.type == "cuda" else "medium")
    torch.set_flush_denormal(True)
    keep_freed_memory()
    network = Backbone(*given.sizes).to(device)
    if given.start_from:
        network.load_state_dict(load_file(given.start_from))
    recipe = Recipe(optimizer="muon", learning_rate=given.learning_rate, weight_decay=0.03)
    optimizers = make_optimizers(network, recipe, bfloat16=True)
    objective = torch.compile(loss_of, dynamic=False) if given.compile else loss_of
    weights = list(network.parameters())

    turns = cycle(given.sensors)

    def update(rate: float) -> Tensor:
        sensors = next(turns)
        drawn = torch.multinomial(chances, given.batch // sensors, replacement=True)
        loss = objective(network, corpus.windows(drawn, sensors, given.steps))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        with torch.no_grad():
            for weight in weights:  # one wild window must not end the run
                weight.grad.nan_to_num_(0, 0, 0)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = rate * optimizer.defaults["lr"]
                optimizer.step()
        network.zero_grad()
        return loss.detach()

    update(0.0)  # compiling is not counted
    print(f"{sum(one.numel() for one in weights):,} weights, {len(corpus.values):,} rows", flush=True)
    started, progress, updates, losses = time.monotonic(), 0.0, 0, []
    while progress < 1:
        losses.append(update(min(progress / _WARM_UP + 0.01, 1, (1 - progress) / given.cool_down)))
        before, progress, updates = progress, (time.monotonic() - started) / given.seconds, updates + 1
        if int(progress * given.checks) > int(before * given.checks):
            print(
                f"{updates:,} updates, loss {torch.stack(losses[-300:]).nanmean():.4f}; {checks(network)}", flush=True
            )
            save_file({name: one.cpu().half() for name, one in network.state_dict().items()}, given.out)
            losses.clear()


if __name__ == "__main__":
    main()
