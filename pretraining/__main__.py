"""Pretrain CityNet in two stages, of which the first leaves some places out: python -m pretraining FOLDER --out DIR"""

import argparse
import pickle
import time
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from citycast.core.allocator import keep_freed_memory
from citycast.core.devices import has_bfloat16
from citycast.forecasting.recipe import Recipe
from citycast.io.atomic import atomic
from citycast.models.citynet.backbone import Backbone
from citycast.training.optimizer import make_optimizers
from pretraining.cities import make_cities
from pretraining.city import SENSORS, City
from pretraining.corpus import Corpus, Prepared
from pretraining.real import SETS
from pretraining.scoring import Checks, loss_of

LEFT_OUT = ("los-angeles", "melbourne", "bengaluru")
_WARM_UP, _COOL_DOWN = 0.02, 0.8


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="the real data, as docs/model-card.md lists it")
    add("--out", type=Path, required=True, help="the folder for each stage's weights")
    add("--seconds", type=float, nargs=2, default=[600, 180], help="how long each stage trains; 0 skips it")
    add("--real-shares", type=float, nargs=2, default=[0.25, 0.3], help="of the windows, were no place left out")
    add("--learning-rates", type=float, nargs=2, default=[2e-3, 8e-4])
    add("--windows", type=int, default=640, help="the windows in an update")
    add("--sensors", type=int, default=SENSORS, choices=[8, 16, SENSORS], help="the sensors in a window")
    add("--steps", type=int, default=6, help="the consecutive steps that a window forecasts")
    add("--checks", type=int, default=5, help="how often a stage scores the held-out spans and writes its weights")
    add("--cities", type=int, default=5400, help="how many to simulate; half as many variations of real ones join them")
    add("--start-from", type=Path, help="weights to go on from")
    add("--compile", action="store_true", help="run the network through torch.compile")
    add("--seed", type=int, default=0)
    add("--cache", type=Path, help="a file in which to keep the real data, once it is read, for another run")
    return parser.parse_args()


def real_cities(folder: Path, cache: Path | None) -> dict[str, tuple[City, int]]:
    """Each real set, and how many of its rows are learnt from."""
    if cache and cache.exists():
        return pickle.loads(cache.read_bytes())
    found = {name: one.cities(folder) for name, one in SETS.items()}
    if cache:
        with atomic(cache) as file:
            pickle.dump(found, file)
    return found


def chances_of(cities: dict[str, list[Prepared]], real_share: float, without: tuple[str, ...]) -> Tensor:
    """How often each city is drawn, in the order of the corpus."""
    total = sum(one.weight for one in SETS.values())
    shares = {name: real_share * one.weight / total * (one.place not in without) for name, one in SETS.items()}
    return torch.tensor([shares.get(name, 1 - real_share) / len(own) for name, own in cities.items() for _ in own])


def updater(network: Backbone, corpus: Corpus, given: argparse.Namespace) -> Callable[[Tensor, float], Tensor]:
    """A function that makes one update, given each city's chance and the learning rate, and gives its loss."""
    optimizers = make_optimizers(
        network, Recipe(optimizer="muon", learning_rate=1, weight_decay=0.03), has_bfloat16(corpus.values.device)
    )
    objective, weights = torch.compile(loss_of, dynamic=False) if given.compile else loss_of, list(network.parameters())

    def update(chances: Tensor, rate: float) -> Tensor:
        drawn = torch.multinomial(chances, given.windows, replacement=True)
        loss = objective(network, corpus.windows(drawn, given.sensors, given.steps))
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

    return update


def main() -> None:
    given, device = arguments(), torch.device("cuda" if torch.cuda.is_available() else "cpu")
    real = real_cities(given.folder, given.cache)
    cities = make_cities(real, given.cities, given.seed)
    corpus, checks = Corpus.of([city for own in cities.values() for city in own], device), Checks(real, device)

    torch.manual_seed(given.seed)
    torch.set_float32_matmul_precision("high" if device.type == "cuda" else "medium")
    torch.set_flush_denormal(True)
    keep_freed_memory()
    network = Backbone().to(device)
    if given.start_from:
        network.load_state_dict(load_file(given.start_from))
    print(f"{sum(one.numel() for one in network.parameters()):,} weights, {len(corpus.values):,} rows", flush=True)
    update = updater(network, corpus, given)
    stages = zip(
        ("first-stage", "weights"), (LEFT_OUT, ()), given.seconds, given.real_shares, given.learning_rates, strict=True
    )
    for name, without, seconds, real_share, rate in (one for one in stages if one[2]):
        chances = chances_of(cities, real_share, without).to(device)
        update(chances, 0.0)  # compiling is not counted
        started, progress, losses = time.monotonic(), 0.0, []
        while progress < 1:
            losses.append(update(chances, rate * min(progress / _WARM_UP + 0.01, 1, (1 - progress) / _COOL_DOWN)))
            before, progress = progress, (time.monotonic() - started) / seconds
            if int(progress * given.checks) > int(before * given.checks):
                loss = torch.stack(losses[-300:]).nanmean()
                print(f"{name}: {len(losses):,} updates, loss {loss:.4f}; {checks(network)}", flush=True)
                save_file(
                    {key: one.cpu().half() for key, one in network.state_dict().items()},
                    given.out / f"{name}.safetensors",
                )


if __name__ == "__main__":
    main()
