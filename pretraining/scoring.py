"""The loss that pretraining lowers, and the checks on readings that it does not learn from."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from citycast.features.context import gather_context, gather_outlook
from citycast.models.citynet.backbone import Backbone
from citycast.models.citynet.distribution import HIGH, LOW, Distribution
from pretraining.city import SENSORS, City, Draws
from pretraining.corpus import Corpus, Prepared, Windows
from pretraining.real import neighbourhoods

_CHECKED_WINDOWS, _NEIGHBOURHOODS = 1024, 12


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
