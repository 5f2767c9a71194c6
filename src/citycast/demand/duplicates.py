"""Catching files that hold the same trips."""

from collections.abc import Mapping

import pandas as pd

from citycast.errors import CitycastError


def refuse_duplicates(slots: pd.DataFrame, names: Mapping[int, str]) -> None:
    """Refuse two sources that agree far more often than by chance: in all of a slot's trips, or in one of them.

    With stations and rounded times, different trips look alike. How often they do so within a source gives the chance.
    """
    shared = slots[slots.duplicated("slot", keep=False)]
    totals = slots.groupby("source")["trips"].sum()
    for key in ("sum", "least"):
        twins = shared[shared.duplicated(["slot", key], keep=False)]
        pairs = twins.merge(twins, on=["slot", key]).query("source_x < source_y")
        for _, same in pairs.groupby(["source_x", "source_y"]):
            first, second = int(same["source_x"].iloc[0]), int(same["source_y"].iloc[0])
            both = shared[shared["source"] == first].merge(shared[shared["source"] == second], on="slot")
            by_chance = 4 * (both["ties_x"] + both["ties_y"] - 2).sum()
            if key == "sum":
                enough = same["trips_x"].sum() >= min(5, totals[first], totals[second])
                caught = enough and len(same) > min(by_chance, 0.8 * len(both))
            else:
                caught = len(same) > by_chance + max(10, len(both) / 50)
            if caught:
                since, until = pd.to_datetime(same["slot"].agg(["min", "max"]), unit="s").dt.date
                raise CitycastError(
                    f"{names[first]} and {names[second]} hold the same trips, from {since} to {until}, which would "
                    "be counted twice. Leave one out; or pass --keep-duplicates if they really are different trips."
                )
