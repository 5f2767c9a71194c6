"""Trips that would be counted twice: in two files, or in a file and the folder that it is added to."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.errors import CitycastError, counted
from citycast.core.notes import warn
from citycast.core.wording import option
from citycast.datasets.demand import fingerprints
from citycast.datasets.demand.clock import Clock
from citycast.datasets.demand.tally import Tally
from citycast.io.tallies.slots import gathered, repeated, share_trips, spanned, summary
from citycast.io.trips import Piece, Trips


def refuse_duplicates(slots: pd.DataFrame, names: Mapping[int, str]) -> None:
    """Refuse two sources whose trips agree far more often than by chance."""
    shared = slots[slots.duplicated("slot", keep=False)]
    suspects: set[tuple[int, int]] = set()
    for key in ("sum", "least"):
        twins = shared[shared.duplicated(["slot", key], keep=False)]
        pairs = twins.merge(twins, on=["slot", key])
        suspects |= {pair for pair in zip(pairs["source_x"], pairs["source_y"], strict=True) if pair[0] < pair[1]}
    in_minutes = shared["tick"] % 60 == 0
    pairs = shared[in_minutes].merge(shared[~in_minutes], on=["slot", "trips"])
    suspects |= {(min(pair), max(pair)) for pair in zip(pairs["source_x"], pairs["source_y"], strict=True)}
    for first, second in sorted(suspects):
        if len(same := repeated(slots[slots["source"] == first], slots[slots["source"] == second])):
            raise CitycastError(
                f"{names[first]} and {names[second]} hold the same trips, {_dates(same)}, which would be counted "
                f"twice. Leave one out; or pass {option('keep_duplicates', True)} if they really are different trips."
            )


def _dates(slots: Array) -> str:
    return "from {} to {}".format(*pd.to_datetime([slots.min(), slots.max()], unit="s").date)


def already_in(held: Tally, trips: Trips) -> tuple[list[Array], int]:
    """For each piece, which rows a folder's tally has; and how many trips those are in all."""
    each = [_described(piece, held.clock) for piece in trips.pieces()]
    rows = pd.concat(each, ignore_index=True)
    kept, files = np.sort(held.fingerprints), rows.groupby("source")["fingerprint"]
    known = np.concatenate([_by_fingerprint(own.to_numpy(), kept) for _, own in files])
    _refuse_raised(rows[known & rows["placed"] & rows["seconds"].notna()], held)
    known |= _by_slot(rows, held)
    for _, own in rows.assign(known=known)[rows["placed"] & rows["seconds"].notna()].groupby("source"):
        _refuse_rewritten(own, held)
    return np.split(known, np.cumsum(list(map(len, each)))[:-1]), int(rows["trips"][known].sum())


def _described(piece: Piece, clock: Clock) -> pd.DataFrame:
    stops = piece.both_ends()
    places, times = list(map(fingerprints.of_places, stops)), list(map(clock.place, stops))
    columns = dict(zip(("seconds", "start", "offset"), times[0], strict=True))
    columns |= {"place": places[0], "placed": stops[0].placed, "trips": piece.trips().clip(min=0)}
    columns |= {"fingerprint": fingerprints.of_trips(places, [one[0] for one in times])}
    return pd.DataFrame(columns).assign(source=piece.source)


def _by_fingerprint(new: Array, kept: Array) -> Array:
    """Of one file's equal trips, as many are known as the folder has.

    With stations and rounded times, different trips look alike. How often they do so among the new gives the chance.
    """
    kept, earlier = fingerprints.during(kept, new), fingerprints.repeats_before(new)
    copies = kept.searchsorted(new, "right") - kept.searchsorted(new)
    same_moment = np.isin(fingerprints.seconds_of(new), fingerprints.seconds_of(kept))
    known, by_chance = earlier < copies, 4 * np.count_nonzero(earlier[same_moment])
    is_plain = known.sum() > min(by_chance, 0.9 * same_moment.sum())
    return np.asarray(known & (is_plain or _has_all_of_those_moments(kept, new[same_moment], int(known.sum()))))


def _has_all_of_those_moments(kept: Array, new: Array, known: int) -> bool:
    """Whether the new trips include nearly all that the folder has at their times, as a fuller export does."""
    return bool(known > 0.97 * np.isin(fingerprints.seconds_of(kept), fingerprints.seconds_of(new)).sum())


def _by_slot(rows: pd.DataFrame, held: Tally) -> Array:
    """Where the folder has no fingerprints, a source that shares trips with these is taken to have all in its slots."""
    seconds, found = rows["seconds"].to_numpy(), np.zeros(len(rows), bool)
    early = seconds <= held.forgotten_until
    if not len(placed := rows[early & rows["placed"]]):
        return found
    own, slots, had = _slots_of(placed, held.clock), held.slots[0], 0.0
    meanwhile = (slots["last"] >= own["first"].min()) & (slots["first"] <= own["last"].max())
    for _, source in slots[meanwhile].groupby("source"):
        if not source["sum"].any() or share_trips(own, source):
            during = (seconds >= source["first"].min()) & (seconds <= source["last"].max())
            # A ledger of format 2 may have the last second of a minute rounded up.
            within = spanned(source, seconds) | spanned(source, seconds + (seconds % 60 == 59))
            found |= early & np.where(rows["placed"], within, during)
            had += source["trips"].sum() if source["sum"].any() else np.inf
    if (lost := rows["trips"][found & rows["placed"]].sum() - had) > 0:
        warn(
            f"The folder has {counted(int(lost), 'trip')} fewer than these at their times, but no record of which. "
            f"To take them in, count all trips again without {option('append', True)}."
        )
    return found


def _slots_of(rows: pd.DataFrame, clock: Clock) -> pd.DataFrame:
    """A row for each slot of some readable rows."""
    times, alike = rows["seconds"].to_numpy(np.int64), {name: rows[name].to_numpy() for name in ("start", "offset")}
    places, trips = rows["place"].to_numpy(), rows["trips"].to_numpy()
    return gathered(summary(clock.slots(times), times, places, trips, trips > 0, alike), ["slot"])


def _refuse_rewritten(rows: pd.DataFrame, held: Tally) -> None:
    """Refuse a file that repeats one of the folder's slot by slot, although its trips are not known one by one."""
    slots, new = held.slots[0], held.clock.slots(rows["seconds"][~rows["known"]].to_numpy(np.int64))
    if not len(sources := slots["source"][slots["slot"].isin(new)]):
        return
    own = _slots_of(rows, held.clock)
    for _, source in slots[slots["source"].isin(sources)].groupby("source"):
        both = own.merge(source, on="slot")
        same = both[both["trips_x"] == both["trips_y"]]
        unknown = np.isin(new, same["slot"]).sum()
        if len(same) > 0.9 * len(both) and unknown > 10 + same["trips_x"].sum() / 4 and len(repeated(own, source)):
            raise CitycastError(
                f"The folder has these trips {_dates(same['slot'].to_numpy())}, but with times that are written "
                "otherwise, so they would be counted twice. Leave those out, or count all trips again without "
                f"{option('append', True)}; or pass {option('keep_duplicates', True)} if they are different trips."
            )


def _refuse_raised(known: pd.DataFrame, held: Tally) -> None:
    """Refuse rows of a counted table that the folder has with fewer trips. A fingerprint does not hold their number."""
    slots = held.clock.slots(known["seconds"].to_numpy(np.int64))
    given = known["trips"].groupby([known["source"].to_numpy(), slots]).sum().groupby(level=1).max()
    more = given - held.slots[0].groupby("slot")["trips"].sum()
    if len(more := more[more > 0]):
        raise CitycastError(
            f"The folder has these rows {_dates(more.index.to_numpy())}, but with {counted(int(more.sum()), 'trip')} "
            f"fewer. To take the new numbers, count all trips again without {option('append', True)}; or pass "
            f"{option('keep_duplicates', True)} if they are different trips."
        )
