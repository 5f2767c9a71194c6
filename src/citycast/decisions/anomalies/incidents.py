"""Joining the episodes of neighbours into incidents."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from citycast.core.clock import steps_per_day
from citycast.core.data import Array
from citycast.core.places import Graph
from citycast.graphs.kernel import neighbour_table

_NEIGHBOURS, _SLACK = 4, pd.Timedelta(minutes=10)


def with_incidents(episodes: pd.DataFrame, graphs: Sequence[Graph], step: pd.Timedelta) -> pd.DataFrame:
    """The episodes by their start, each with the number of its ``incident``.

    Traffic episodes join where they overlap at neighbours, and faults where they are alike and start together. Zeros
    that begin as the neighbours' traffic changes are no fault, but a closure or a standstill.
    """
    episodes = episodes.sort_values(["first", "sensor", "target", "kind"], ignore_index=True)
    kinds, firsts = episodes["kind"].to_numpy(object), episodes["first"].to_numpy()
    fault, lasting = (np.array([kind.startswith(word) for kind in kinds], bool) for word in ("fault", "lasting"))
    these, those = _overlapping(episodes, graphs, slack := _SLACK // step)
    disturbed = (
        (kinds[these] == "fault: zeros")
        & ~(fault | lasting)[those]
        & (np.abs(firsts[these] - firsts[those]) <= slack + 1)
    )
    closed = np.isin(
        np.arange(len(kinds)),
        these[disturbed & (episodes["sensor"].to_numpy()[these] != episodes["sensor"].to_numpy()[those])],
    )
    kinds, fault = np.where(closed, "drop", kinds), fault & ~closed
    near_in_time = ~lasting[these] | (np.abs(firsts[these] - firsts[those]) <= 7 * steps_per_day(step))
    joined = ~fault[these] & ~fault[those] & (lasting[these] == lasting[those]) & near_in_time
    alike = pd.Series(np.arange(len(kinds)))[fault].groupby([kinds[fault], firsts[fault]]).transform("min")
    these, those = np.r_[these[joined], alike.index], np.r_[those[joined], alike].astype(int)
    links = sparse.coo_array((np.ones(len(these)), (these, those)), shape=(len(kinds),) * 2)
    return episodes.assign(kind=kinds, incident=1 + pd.factorize(connected_components(links, directed=False)[1])[0])


def _overlapping(episodes: pd.DataFrame, graphs: Sequence[Graph], slack: int) -> tuple[Array, Array]:
    """The pairs of episodes, both ways round, that overlap in time at one sensor or at neighbours."""
    table, found = neighbour_table(graphs, _NEIGHBOURS), [np.zeros((2, 0), int)]
    firsts = episodes["first"].to_numpy()
    lasts = episodes["last"].to_numpy()
    by_sensor = episodes.groupby("sensor").indices
    for sensor, own in cast(dict[int, Array], by_sensor).items():
        near = {sensor, *(table[sensor].tolist() if sensor < len(table) else ())}
        others = np.concatenate([by_sensor[one] for one in near if one in by_sensor])
        these, those = np.nonzero(
            (firsts[own, None] <= lasts[others] + slack) & (firsts[others] <= lasts[own, None] + slack)
        )
        found.append(np.stack([own[these], others[those]]))
    these, those = np.concatenate(found, axis=1)
    return np.r_[these, those], np.r_[those, these]
