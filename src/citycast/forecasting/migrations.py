"""Model files of earlier formats, brought to the current one. All that only those files need is here."""

from typing import Any

import numpy as np

from citycast.core.data import Array
from citycast.core.places import Graph
from citycast.datasets.protocols import splitter_named
from citycast.io.formulas import as_given
from citycast.io.tables import as_text


def migrate(description: dict[str, Any], arrays: dict[str, Array], version: int) -> dict[str, Any]:
    """A file's description in the current format. It may add to the arrays."""
    for step in (_to_format_2, _to_format_3, _to_format_4)[version - 1 :]:
        step(description, arrays)
    description = _to_format_5(description, arrays) if version < 5 else description
    description = _to_format_6(description) if version < 6 else description
    if version < 7:
        _to_format_7(arrays)
    return description


def _to_format_2(description: dict[str, Any], arrays: dict[str, Array]) -> None:
    """In format 1, stamps were taken as they stood, and ids could hold no-break spaces."""
    ids = list(map(as_text, description["ids"]))
    if len(set(ids)) == len(ids):
        description["ids"] = ids
    description["layout"]["stamp"] = "start"
    description["resampler"] = None


def _to_format_3(description: dict[str, Any], arrays: dict[str, Array]) -> None:
    description |= {"covariates": [], "flags_holidays": False, "refit": None, "outlines": None}


def _to_format_4(description: dict[str, Any], arrays: dict[str, Array]) -> None:
    description |= {"zone": None, "week": list(range(7))}
    for own in filter(None, (description, description["refit"])):  # the reader now takes off a guarding apostrophe
        if len(set(ids := list(map(as_given, own["ids"])))) == len(ids):
            own["ids"] = ids
    kind, task, top = description["kind"], description["settings"]["task"], arrays["top"]
    for prefix, rules in (("", description), ("resampler.", description["resampler"])):
        if rules:
            highest = rules["ceiling"] if kind == "speed" or task.get("protocol") else max(10 * rules["ceiling"], 1e4)
            rules |= {"kind": kind, "signed": False, "highest": highest}
            if kind == "speed":  # a 99th percentile that a reading can equal is a value that the sensor often gives
                arrays[prefix + "caps"] = np.stack([top, top])
            if not task.get("zeros") and not task.get("protocol"):
                arrays[prefix + "peaks"] = top
    if not task.get("protocol"):
        arrays["usual_range"] = np.stack([0.1 * top, 1.5 * top] if kind == "speed" else [0 * top, 2 * top + 10])
    network = description["settings"]["network"]
    if description["settings"]["task"]["model"] == "stgcn" and network["keep_direction"]:
        # On a directed graph these two settings had no effect, so the weights were trained without them.
        edges = (arrays[f"graph.0.{name}"] for name in ("source", "target", "weight"))
        if network["normalisation"] == "symmetric":
            network["normalisation"] = None
        if Graph.from_edges(description["ids"], *edges).directed:
            network["lambda_max"] = None


def _to_format_5(old: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    """Format 4 was flat, and had one target. Its arrays keep their names, to which the new description points."""

    def values(holder: dict[str, Any], names: str) -> dict[str, Any]:
        return {name: holder[name] for name in names.split()}

    def tables(prefix: str, names: str) -> dict[str, str]:
        return {name: prefix + name for name in names.split() if prefix + name in arrays}

    def rules(holder: dict[str, Any], prefix: str) -> dict[str, Any]:
        numbers = values(holder, "kind zeros_missing ceiling highest sentinels_from signed")
        return {"rules": numbers | tables(prefix, "stuck_after usual_counts input_range caps peaks")}

    def trained(own: dict[str, Any], prefix: str) -> dict[str, Any]:
        edges = (tables(f"{prefix}graph.{index}.", "source target weight") for index in range(own["graphs"]))
        weights = {name.partition("network.")[2]: name for name in arrays if name.startswith(f"{prefix}network.")}
        if "graph.mask" in weights:  # STSGCN's
            weights["localized.mask"] = weights.pop("graph.mask")
        graphs = [values(own, "ids") | one for one in edges]
        return {"split": values(own, "val_from test_from"), "graphs": graphs, "network": weights}

    task, named, finer = old["settings"]["task"], values(old, "ids channels"), old["resampler"]
    preprocessor = named | rules(old, "") | values(old, "flags_holidays covariates")
    preprocessor |= tables("", "profile typical weekdays mean deviation usual_range departure_bounds unseen")
    preprocessor["units"] = {"top": "top", "whole": old["whole_numbers"]}
    preprocessor["calendar"] = values(old, "zone week") | {"holidays": task.get("holidays")}
    preprocessor["scores_zeros"] = not splitter_named(task.get("protocol")).scoring.masks_zeros
    target = {
        "preprocessor": preprocessor,
        "calibration": tables("calibration.", "weights borders multiples") or None,
        "resampler": finer
        and named | values(finer, "step") | rules(finer, "resampler.") | tables("resampler.", "unseen"),
    }
    places = {"name": "the model", "points": "points"} | values(old, "ids projected")
    return values(old, "settings layout outlines curve") | {
        "step": old["layout"]["freq"],
        "targets": [target],
        "trained": trained(old, ""),
        "locations": places if "points" in arrays else None,
        "refit": old["refit"] and {"score": old["refit"]["score"], "trained": trained(old["refit"], "refit.")},
    }


def _to_format_6(description: dict[str, Any]) -> dict[str, Any]:
    """The model that had the name CityNet is DigestNet, and so is its recipe."""
    task = description["settings"]["task"]
    task |= {key: "digestnet" for key in ("model", "recipe") if task.get(key) == "citynet"}
    return description


def _to_format_7(arrays: dict[str, Array]) -> None:
    """CityNet has gained inputs and outputs, which do nothing while their weights are 0."""
    gained = {"input.weight": (0, 1), "evidence.weight": (0, 8), "from_others.weight": (0, 8)}
    gained |= {"output.weight": (16, 0), "output.bias": (16, 0)}
    for name, weight in arrays.items():
        if more := gained.get(name.partition("network.backbone.")[2]):
            arrays[name] = np.pad(weight, [(0, count) for count in more[: weight.ndim]])
