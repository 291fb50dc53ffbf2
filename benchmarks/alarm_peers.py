"""Alarms that see every healthy window's features, where bitgist sees only their sketch.

Each has its edge just beyond the healthy windows, and takes 5 windows to rise and 8 to clear.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.covariance import LedoitWolf
from sklearn.neighbors import NearestNeighbors

_RISE, _CLEAR = 5, 8
_INSIDE = 0.99
_OVERLAP = 16  # windows


class Mahalanobis:
    """It is told each window's state, and gives each state a full covariance and an edge."""

    title = "Mahalanobis"
    margin = 1.5  # times the healthy windows' distance

    def __init__(self, states: Sequence[np.ndarray]) -> None:
        self._scale = (
            np.concatenate([rows - rows.mean(axis=0) for rows in states]).std(axis=0) + 0.3
        )
        self._fits = [LedoitWolf().fit(rows / self._scale) for rows in states]
        pairs = zip(self._fits, states, strict=True)
        self._edges = [np.quantile(f.mahalanobis(x / self._scale), _INSIDE) for f, x in pairs]

    def outside(self, rows: np.ndarray) -> np.ndarray:
        pairs = zip(self._fits, self._edges, strict=True)
        nearest = np.min(
            [fit.mahalanobis(rows / self._scale) / edge for fit, edge in pairs], axis=0
        )
        return nearest > self.margin**2


class Neighbours:
    """It keeps every healthy window, and measures how far a new one is from the nearest."""

    title = "nearest neighbour"
    margin = 1.5  # times the distance from a healthy window to the nearest that it does not overlap

    def __init__(self, states: Sequence[np.ndarray]) -> None:
        rows = np.concatenate(states)
        rows = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
        self._scale = np.median([each.std(axis=0) for each in states], axis=0) + 0.3
        self._index = NearestNeighbors().fit(rows / self._scale)
        distances, found = self._index.kneighbors(n_neighbors=2 * _OVERLAP + 1)
        apart = np.abs(found - np.arange(len(rows))[:, None]) > _OVERLAP
        self._edge = np.quantile(np.where(apart, distances, np.inf).min(axis=1), _INSIDE)

    def outside(self, rows: np.ndarray) -> np.ndarray:
        return self._index.kneighbors(rows / self._scale, 1)[0][:, 0] > self.margin * self._edge


PEERS = (Neighbours, Mahalanobis)


def lasting(outside: np.ndarray) -> np.ndarray:
    alarm, count, on = [], 0, False
    for each in outside:
        count = min(count + 1, _CLEAR) if each else count - 1 if on else 0
        if not on and count >= _RISE:
            count = _CLEAR
        on = count >= _RISE or (on and count > 0)
        alarm.append(on)
    return np.array(alarm)
