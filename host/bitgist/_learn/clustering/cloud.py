"""Weighted points that stand in for the windows, and k-means on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bitgist._learn.arrays import Array


@dataclass(frozen=True, eq=False)
class Cloud:
    points: Array
    weights: Array  # the windows that each stands for

    @classmethod
    def joined(cls, parts: "Sequence[Cloud]") -> Self:
        return cls(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )

    def nearest(self, centres: Array) -> tuple[Array, Array]:
        """Each point's centre, and its squared distance from it."""
        labels = ((centres**2).sum(axis=1) - 2 * self.points @ centres.T).argmin(axis=1)
        return labels, ((self.points - centres[labels]) ** 2).sum(axis=1)

    def error(self, centres: Array) -> float:
        return float(self.weights @ self.nearest(centres)[1])

    def k_means(self, k: int, starts: int | Array, seed: int) -> Array:
        """The best of so many starts, or of the given one. With too few points, some repeat."""
        from sklearn.cluster import KMeans

        distinct = np.unique(self.points[: 4 * k], axis=0)
        if len(distinct) <= k and len(distinct := np.unique(self.points, axis=0)) <= k:
            return np.resize(distinct, (k, distinct.shape[1]))
        how = {"n_init": starts} if isinstance(starts, int) else {"init": starts}
        solver = KMeans(k, random_state=seed, max_iter=100, **how)
        return np.asarray(solver.fit(self.points, sample_weight=self.weights).cluster_centers_)


def squared_distances(first: Array, second: Array) -> Array:
    """Between every row of one and every row of the other."""
    squares = (first**2).sum(axis=1)[:, None] - 2 * first @ second.T + (second**2).sum(axis=1)
    return np.asarray(np.maximum(squares, 0))
