"""A forecast as a matplotlib figure."""

import io
from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import pandas as pd

from citycast.core.errors import CitycastError, require, unknown
from citycast.forecasting.forecasts import Latest
from citycast.io.tables import as_text, one_or_many
from citycast.report.selection import context_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_USUAL_PANELS, _MOST_PANELS = 4, 48
_INK, _ACCENT = "#1d2733", "#1668b8"


def plot_forecast(latest: Latest, ids: str | Sequence[str] | None) -> Figure:
    """A panel for each sensor and target: its usable readings, then the forecast within its outermost quantiles."""
    require("plot", "matplotlib")
    from matplotlib import dates

    model, table, several = latest.model, latest.table(), len(latest.windows) > 1
    times, rows = latest.windows[0].readings.times.tz_localize(None), context_rows(model)
    readings = [pd.DataFrame(one.as_read(), times, model.id_index).tail(rows) for one in latest.windows]
    tables = [table[table["target"] == name] for name in model.target_names] if several else [table]
    change = (tables[0].groupby("id")["forecast"].last() - readings[0].ffill().iloc[-1]).abs().fillna(0)
    chosen = list(change.nlargest(_USUAL_PANELS).index) if ids is None else list(map(as_text, one_or_many(ids)))
    sensors = model.preprocessor.ids
    if strays := [name for name in chosen if name not in sensors]:
        raise unknown("sensor", strays[0], sensors)
    if not 0 < len(chosen) <= _MOST_PANELS:
        raise CitycastError(f"A plot holds from 1 to {_MOST_PANELS} sensors. The report shows all of them.")

    panels = list(product(chosen, zip(latest.windows, readings, tables, strict=True)))
    columns = len(tables) if several else min(len(chosen), 2)
    rows = -(-len(panels) // columns)
    figure, quantiles = _figure(rows, columns), [name for name in table.columns if name.startswith("q")]
    for index, (name, (windows, read, forecast)) in enumerate(panels):
        axes, own = figure.add_subplot(rows, columns, index + 1), forecast[forecast["id"] == name]
        ahead, marker = own["time"].dt.tz_localize(None), "o" if len(own) < 3 else None
        axes.plot(
            read.index, read[name], color=_INK, linewidth=1.2, marker="." if len(read) < 3 else None, label="read"
        )
        axes.plot(ahead, own["forecast"], color=_ACCENT, linewidth=2, marker=marker, label="forecast")
        if quantiles[1:]:
            band = axes.fill_between if len(own) > 1 else axes.vlines
            label = f"{quantiles[0]} to {quantiles[-1]}"
            band(
                ahead,
                own[quantiles[0]],
                own[quantiles[-1]],
                color=_ACCENT,
                alpha=0.2,
                linewidth=6 * (len(own) == 1),
                label=label,
            )
        axes.set_title(name, loc="left", fontsize=10, parse_math=False)
        target = windows.preprocessor.target
        axes.set_ylabel(str(target) if several else target.unit or "", parse_math=False)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_ylim(bottom=None if windows.preprocessor.rules.signed else 0)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def _figure(rows: int, columns: int) -> Figure:
    """One that a notebook shows once, whether or not pyplot has been set up."""
    from matplotlib.figure import Figure

    class Shown(Figure):
        def _repr_png_(self) -> bytes:
            self.savefig(picture := io.BytesIO(), format="png")
            return picture.getvalue()

    return Shown(figsize=(5.5 * columns, 2.6 * rows + 0.4), layout="constrained")
