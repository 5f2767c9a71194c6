"""Finding each sensor's most alike others, in a time that grows about as their number does.

Up to a few thousand, all pairs are compared. Beyond that the sensors are put in groups that move together, and each is
compared with the members of a few groups, and then with its neighbours' neighbours. Some of those found are then only
nearly the most alike, but their cosines are always exact.
"""

import numpy as np
from scipy import sparse

from citycast.core.data import Array

_MOST_FOR_ALL_PAIRS = 4096
_SENSORS_AT_ONCE = 512
_GROUP, _REGROUPINGS, _GROUPS_SEARCHED = 128, 4, 8
"""The usual size of a group, how often the sensors choose theirs, and how many each is compared with."""
_FEWEST_KEPT, _FURTHER = 10, 512
"""How many neighbours the search keeps for each sensor, and how many of their neighbours a group is compared with."""
_FACTORS = 8


def nearest(unit: Array, count: int, *, either_sign: bool = False) -> tuple[Array, Array]:
    """For each row of length 1 or 0, the ``count`` others with the highest cosine, highest first, and those cosines.

    With ``either_sign`` a cosine counts by its size. A row has fewer if there are no more others.
    """
    count = min(count, len(unit) - 1)
    if len(unit) <= _MOST_FOR_ALL_PAIRS or count > _GROUP:
        found = _Found(unit, count, either_sign)
        found.compare(np.arange(len(unit)), slice(None))
    else:
        found = _Found(np.ascontiguousarray(unit), max(count, _FEWEST_KEPT), either_sign)
        _refine(found, _search(found))
    order = np.argsort(-found.cosines, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(found.others, order, axis=1), np.take_along_axis(found.cosines, order, axis=1)


class _Found:
    """The most alike so far, in no order."""

    def __init__(self, unit: Array, count: int, either_sign: bool) -> None:
        self.unit, self.count, self.either_sign = unit, count, either_sign
        self.others = np.arange(len(unit))[:, None].repeat(count, axis=1)
        self.cosines = np.full(self.others.shape, -np.inf, unit.dtype)

    def compare(self, sensors: Array, candidates: Array | slice) -> None:
        """Keep the best of what these sensors have and of the candidates, which must be new to them."""
        theirs, names = self.unit[candidates].T, np.arange(len(self.unit))[candidates]
        for start in range(0, len(sensors), _SENSORS_AT_ONCE):
            own = sensors[start : start + _SENSORS_AT_ONCE]
            cosines = np.abs(self.unit[own] @ theirs) if self.either_sign else self.unit[own] @ theirs
            cosines[own[:, None] == names] = -np.inf
            cosines, others = _highest(cosines, np.broadcast_to(names, cosines.shape), self.count)
            both = np.hstack([self.cosines[own], cosines]), np.hstack([self.others[own], others])
            self.cosines[own], self.others[own] = _highest(*both, self.count)


def _highest(scores: Array, names: Array, count: int) -> tuple[Array, Array]:
    """Up to that many of each row's highest scores, and their names."""
    best = np.argpartition(-scores, min(count, scores.shape[1]) - 1, axis=1)[:, :count]
    return np.take_along_axis(scores, best, axis=1), np.take_along_axis(names, best, axis=1)


def _search(found: _Found) -> list[Array]:
    """Compare each sensor with its own group and with those that suit it best, and give the groups."""
    grouping = _Grouping(found.unit)
    for _ in range(_REGROUPINGS):
        grouping.regroup()
    suited = np.abs(grouping.suitability()) if found.either_sign else grouping.suitability()
    searched = np.argpartition(-suited, _GROUPS_SEARCHED, axis=1)[:, :_GROUPS_SEARCHED]
    for members, searches in zip(grouping.groups, _positions(searched.ravel(), len(grouping.groups)), strict=True):
        found.compare(np.union1d(searches // _GROUPS_SEARCHED, members), members)
    return grouping.groups


def _refine(found: _Found, groups: list[Array]) -> None:
    """Compare each group afresh with its members' neighbours, and with those most strongly linked through them."""
    size, weights = len(found.unit), found.cosines.clip(min=0).ravel() ** 2
    links = sparse.csr_array((weights, (np.arange(size).repeat(found.count), found.others.ravel())), (size, size))
    links = links.maximum(links.T)
    for members in groups:
        near = links[members].sum(axis=0)
        reached = np.flatnonzero(near)
        strength = near + near[reached] @ links[reached]
        strength[members] = -1
        found.cosines[members] = -np.inf
        found.compare(members, np.union1d(np.argpartition(-strength, _FURTHER)[:_FURTHER], found.others[members]))


class _Grouping:
    """Spherical k-means, from sensors drawn as the first centres. No group is over twice the usual size.

    What the whole city shares, such as the weather, is set aside, since it would gather all sensors in a few groups.
    """

    def __init__(self, unit: Array) -> None:
        drawn = np.random.default_rng(0).permutation(len(unit))
        sample, factors = unit[drawn[:_SENSORS_AT_ONCE]], min(_FACTORS, unit.shape[1] // 32)
        strongest = np.linalg.eigh(sample @ sample.T).eigenvectors[:, ::-1][:, :factors]
        self.unit, self.factors = unit, np.linalg.qr(sample.T @ strongest).Q
        self.unshared = np.einsum("nt,nt->n", unit, unit) - np.square(unit @ self.factors).sum(axis=1)
        self.groups = list(drawn[: len(unit) // _GROUP, None])

    def suitability(self) -> Array:
        """(sensor, group). A sensor's own part in its group does not count, or it would never leave."""
        centres = np.stack([self.unit[members].sum(axis=0) for members in self.groups])
        centres -= centres @ self.factors @ self.factors.T
        products = self.unit @ centres.T
        for group, members in enumerate(self.groups):
            products[members, group] -= self.unshared[members]
        return np.asarray(products / np.linalg.norm(centres, axis=1).clip(min=1e-6))

    def regroup(self) -> None:
        """Move each sensor to the group that suits it best."""
        chosen = (one for one in _positions(self.suitability().argmax(axis=1), len(self.groups)) if len(one))
        self.groups = [part for one in chosen for part in np.array_split(one, len(one) // (2 * _GROUP) + 1)]


def _positions(labels: Array, count: int) -> list[Array]:
    """For each label up to that count, where it stands."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels, minlength=count).cumsum()[:-1])
