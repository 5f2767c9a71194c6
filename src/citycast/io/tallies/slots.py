"""Trips summed up by slots of a few minutes, which show the time that they cover and which trips they are.

A table of slots has each one's time as ``slot``, and its interval's ``start``; its readable ``trips``, and those
``inside`` the area; their ``first`` and ``last`` time; the ``tick`` that times are multiples of; and a UTC ``offset``.
Each trip has a fingerprint of its time and place. The table has their ``sum``, their sums at the first and the last
time (``opening`` and ``closing``), and the ``least`` of them with the number of ``ties`` for that.
"""

import numpy as np
import pandas as pd

from citycast.core.data import Array


def summary(
    slots: Array, seconds: Array, places: Array, trips: Array, inside: Array, alike: dict[str, Array]
) -> pd.DataFrame:
    """A row for each slot, from rows of that many ``trips``. ``alike`` has columns that do not vary in a slot."""
    slot, distinct = pd.factorize(slots)
    one_row = np.zeros(len(distinct), np.intp)
    one_row[slot] = np.arange(len(slot))

    def reduced(how: np.ufunc, values: Array, chosen: Array | slice = slice(None)) -> Array:
        result = np.zeros(len(distinct), values.dtype) if how is np.add else values[one_row]
        how.at(result, slot[chosen], values[chosen])
        return result

    prints = pd.util.hash_array(pd.util.hash_array(places) + seconds.view(np.uint64))
    columns = {"slot": distinct} | {name: values[one_row] for name, values in alike.items()}
    columns |= {"first": reduced(np.minimum, seconds), "last": reduced(np.maximum, seconds)}
    columns |= {"sum": reduced(np.add, prints), "least": reduced(np.minimum, prints)}
    for name, edge in (("opening", "first"), ("closing", "last")):
        columns[name] = reduced(np.add, prints, np.flatnonzero(seconds == columns[edge][slot]))
    for name, weights in {"trips": trips, "inside": trips * inside, "ties": prints == columns["least"][slot]}.items():
        columns[name] = np.bincount(slot, weights, len(distinct)).astype(np.int64)
    return pd.DataFrame(columns).assign(tick=np.gcd.reduce(np.r_[86_400, seconds[:: len(seconds) // 1000 + 1]]))


def gathered(slots: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """One row for each value of these columns, in order."""
    groups = slots.groupby(by)
    slots = slots.assign(
        opening=slots["opening"] * (slots["first"] == groups["first"].transform("min")),
        closing=slots["closing"] * (slots["last"] == groups["last"].transform("max")),
    )
    how = dict.fromkeys(("trips", "inside", "sum", "opening", "closing"), "sum")
    how |= dict.fromkeys(("first", "tick", "least", "start"), "min") | {"last": "max", "ties": "max", "offset": "first"}
    return slots.groupby(by, as_index=False).agg(how)


def spanned(slots: pd.DataFrame, seconds: Array) -> Array:
    """Which of these times lie from the first to the last trip of a slot. There is a row for each slot, in order."""
    rows = np.searchsorted(slots["first"], seconds, "right") - 1
    return (rows >= 0) & (seconds <= slots["last"].to_numpy()[rows])


def repeated(one: pd.DataFrame, other: pd.DataFrame) -> Array:
    """The slots in which two sets of trips agree, in all of their trips or in one, if that is far beyond chance.

    With stations and rounded times, different trips look alike. How often they do so within a set gives the chance.
    """
    both = one.merge(other, on="slot")
    by_chance = 4 * (both["ties_x"] + both["ties_y"] - 2).sum()
    same = both[both["sum_x"] == both["sum_y"]]
    enough = same["trips_x"].sum() >= min(5, one["trips"].sum(), other["trips"].sum())
    if enough and len(same) > min(by_chance, 0.8 * len(both)):
        return same["slot"].to_numpy()
    same = both[both["least_x"] == both["least_y"]]
    if len(same) > by_chance + max(10, len(both) / 50):
        return same["slot"].to_numpy()
    same = both[_alike_to_the_minute(both)]
    return same["slot"].to_numpy() if len(same) > 10 + len(both) / 2 else np.zeros(0, int)


def _alike_to_the_minute(both: pd.DataFrame) -> pd.Series[bool]:
    """In which slots one set may be the other without its seconds, as a spreadsheet saves it."""
    alike = (both["trips_x"] == both["trips_y"]) & ((both["tick_x"] % 60 == 0) != (both["tick_y"] % 60 == 0))
    return alike & (both["first_x"] // 60 == both["first_y"] // 60) & (both["last_x"] // 60 == both["last_y"] // 60)


def share_trips(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    """Whether two sets hold the same trips where their times overlap, however briefly they do."""
    both = one.merge(other, on="slot")
    ends, other_ends = (both[[f"opening_{side}", f"closing_{side}"]].to_numpy() for side in "xy")
    meet = (ends[:, :, None] == other_ends[:, None, :]).any(axis=(1, 2))
    if len(both) == 1:  # each may have been cut within this slot, so that neither has an end of the other
        row = both.iloc[0]
        return bool(meet[0] or (row["first_x"] < row["last_y"] and row["first_y"] < row["last_x"]))
    return bool(len(both) and (meet.all() or len(repeated(one, other))))
