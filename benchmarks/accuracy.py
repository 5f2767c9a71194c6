"""The accuracy tables of docs/benchmarks.md.

python benchmarks/accuracy.py FOLDER [table] [stmgcn] [updating] [targets]
    [--sets A,B] [--models A,B]
"""

import argparse
import multiprocessing
import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sets import SETS

import citycast
from citycast import Forecaster
from citycast.core.notes import captured_warnings
from citycast.forecasting.backtests import score
from citycast.forecasting.inference import batches
from citycast.forecasting.settings import Settings
from citycast.io.bundles import with_folder_settings
from citycast.training.fitting import fit
from citycast.training.preparation import load_dataset

MODELS = ("citynet", "digestnet", "stgcn", "stsgcn", "stmgcn", "lstm", "lightgbm")


def trained(source, model, **changes):
    """The fitted model, the readings, and the seconds from loaded readings to a calibrated model."""
    given = source.arguments | changes | {"model": model}
    graph, locations = given.pop("graph", None), given.pop("locations", None)
    with captured_warnings():
        settings = Settings.resolve(with_folder_settings(source.readings, given))
        dataset, started = load_dataset(source.readings, graph, locations, settings), time.monotonic()
        fitted = fit(dataset, settings)
    return fitted, dataset.readings, time.monotonic() - started


def spread(values):
    return f"{statistics.mean(values):.3f}" + (f" ± {statistics.stdev(values):.3f}" if values[1:] else "")


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def dark_rise(model, readings, span):
    """How much the other sensors' MAE rises when a fifth give no readings from a day before the test part."""
    dark = np.random.default_rng(0).permutation(len(readings.ids)) < len(readings.ids) // 5
    values, start = readings.values.copy(), readings.row(model.trained.split.test_from - pd.Timedelta("1D"))
    values[start:, dark] = np.nan
    errors, cutoffs = (
        [],
        np.flatnonzero(readings.times.isin(score({model.label: [model]}, readings, span=span).cutoffs)),
    )
    for windows in map(model.windows, (readings, replace(readings, values=values))):
        misses = (
            model.forecast(windows, one)[0].point - windows[0].actual(one, model.encoder.steps)
            for one in batches(windows[0], cutoffs)
        )
        errors.append(np.nanmean(np.abs(np.concatenate(list(misses)))[..., ~dark]))
    return errors[1] / errors[0] - 1


def remarks(model, readings, source, result):
    """What the default model is also held to."""
    coverages = [step.coverage for step in result.by_step[model.label]]
    found = f"coverage by step {min(coverages):.1f} to {max(coverages):.1f}%"
    found += f"; weighted by traffic {result.overall[model.label].weighted_coverage:.1f}%"
    found += f"; a fifth dark {dark_rise(model, readings, source.span):+.1%}"
    windows, cutoffs = model.windows(readings), np.flatnonzero(readings.times.isin(result.cutoffs))
    actual = windows[0].actual(cutoffs, model.encoder.steps)
    forecast = np.concatenate([model.forecast(windows, one)[0].point for one in batches(windows[0], cutoffs)])
    found += f"; total {forecast[~np.isnan(actual)].sum(dtype=float) / np.nansum(actual, dtype=float):.1%}"
    return found


def table(options):
    """Test scores with default settings. The default model runs with each seed, and the others with the first few."""
    row("data", "method", "seeds", "seconds", "MAE", "RMSE", "80% band")
    for name in options.sets:
        source = SETS[name](options.folder)
        for label in options.models:
            seeds = range(options.seeds if label == "citynet" else options.rival_seeds)
            runs = [trained(source, label, time_limit=None if label == "citynet" else 60, seed=seed) for seed in seeds]
            with captured_warnings():
                results = [score({model.label: [model]}, readings, span=source.span) for model, readings, _ in runs]
                own, seconds = [result.overall[label] for result in results], statistics.mean(run[2] for run in runs)
                errors = (spread([getattr(one, metric) for one in own]) for metric in ("mae", "rmse"))
                band = f"{np.mean([one.coverage for one in own]):.1f}%"
                row(name, label, len(runs), f"{seconds:.0f}", *errors, band)
                if label == "citynet":
                    print("  ", remarks(*runs[0][:2], source, results[0]), flush=True)
        for label, scores in results[0].overall.items():
            if label not in results[0].models:
                row(name, label, "", "", f"{scores.mae:.3f}", f"{scores.rmse:.3f}", "")


def ablated(folder, name, model, changes):
    """The validation error that ranks, on one thread. With no time limit, it does not depend on the machine's speed."""
    import torch  # after citycast, as in the commands

    torch.set_num_threads(1)
    citycast.quiet()
    source = SETS[name](folder)
    if "graph" in changes:
        changes = changes | {"graph": [source.readings / f"{graph}.csv" for graph in changes["graph"]]}
    fitted, readings, _ = trained(source, model, **changes)
    with captured_warnings():
        result = score(
            {fitted.label: [fitted]},
            readings[: readings.row(fitted.trained.split.test_from)],
            validation=True,
        )
    return getattr(result.overall[fitted.label], result.metric)


def ablation_table(options, model, sets, common, variants):
    row("", *sets)
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        jobs = {
            label: [pool.apply_async(ablated, (options.folder, name, model, common | changes)) for name in sets]
            for label, changes in variants.items()
        }
        whole = [job.get() for job in next(iter(jobs.values()))]
        for label, own in jobs.items():
            errors = zip((job.get() for job in own), whole, strict=True)
            row(label, *(f"{error / base - 1:+.1%}" if variants[label] else f"{error:.3f}" for error, base in errors))


def stmgcn(options):
    """ST-MGCN on the Uber pickups after 4 epochs, with one part taken out."""
    graphs = ("neighbourhood", "similarity", "transport")
    variants = {"all of it": {}} | {
        f"no {name} graph": {"graph": [one for one in graphs if one != name]} for name in graphs
    }
    variants |= {"no graph at all": {"degree": 0, "context_degree": 0}, "no gate": {"gate": "off"}}
    ablation_table(options, "stmgcn", ["uber"], {"epochs": 4}, variants)


def updating(options):
    """A model that is two weeks out of date, brought up to date in each way, on PeMSD7(M)'s test part."""
    source = SETS["pemsd7m"](options.folder)
    speeds = pd.read_csv(source.readings, index_col=0, parse_dates=True)
    common = {"locations": source.arguments["locations"], "model": "digestnet", "members": 2}
    early = speeds[speeds.index < "2012-06-04"], {"val_from": "2012-05-21", "test_from": "2012-05-29"}
    now, old = {name: source.arguments[name] for name in ("val_from", "test_from")}, None
    before_test = speeds[speeds.index < now["test_from"]], {"val_from": "2012-05-29", "test_from": "2012-06-04"}
    for label, (readings, settings), warm in [
        ("out of date", early, False),
        ("from fresh weights", (speeds, now), False),
        ("--start-from", (speeds, now), True),
        ("--start-from --refit, on all before the test part", (before_test[0], before_test[1] | {"refit": True}), True),
    ]:
        started = time.monotonic()
        with captured_warnings():
            model = Forecaster().fit(readings, start_from=old if warm else None, **common, **settings)
            seconds, old = time.monotonic() - started, old or model
            row(
                label,
                f"{seconds:.0f} s",
                f"{model.evaluation(speeds, source.first_cutoff).overall['digestnet'].mae:.3f}",
            )


def targets(options):
    """One DigestNet of Bengaluru's entries and exits, and a model for each. Times include reading and scoring."""
    folder = options.folder / "bengaluru-metro"
    files = {"entries": folder / "station-hourly.parquet", "exits": folder / "station-hourly-exits.parquet"}
    row("model", "seconds", "MAE", "RMSE")
    for label, readings in (files | {"both": files}).items():
        started = time.monotonic()
        with captured_warnings():
            results = [Forecaster("digestnet", seed=seed).fit(readings).test_result for seed in range(options.seeds)]
        seconds = (time.monotonic() - started) / options.seeds
        for name in results[0].by_target:
            own = [result.by_target[name].overall["digestnet"] for result in results]
            errors = (spread([getattr(one, metric) for one in own]) for metric in ("mae", "rmse"))
            row(f"{label}: {name}" if readings is files else label, f"{seconds:.0f}", *errors)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (table, stmgcn, updating, targets)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--sets", type=lambda text: text.split(","), default=list(SETS))
    parser.add_argument("--models", type=lambda text: text.split(","), default=MODELS)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--rival-seeds", type=int, default=1)
    options = parser.parse_args()
    citycast.quiet()
    for name in options.parts or parts:
        print(f"\n{name}: {parts[name].__doc__}")
        parts[name](options)
