"""k-means on weighted points, the choice of k, and the quality of a grouping."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from bitgist._cluster.design import feature_weights
from bitgist._core.arrays import Array
from bitgist._core.sketcher import Sketcher

_CANDIDATES = 8  # for each centre of a start
_LAP, _MOST_STEPS = 4, 100
_STILL = 1e-4  # of the error, removed by the last step

MOST_SUGGESTED = 12

_AHEAD = 3  # further clusters, whose gains a knee is measured against
_FAINT_KNEE, _CLEAR_KNEE = 1.5, 2.0  # by chance, one Gaussian blob can show a faint knee
_NEARLY = 0.8
_STRUCTURE = 0.25  # the least silhouette of clusters that are really there
_CLEAR_STRUCTURE = 0.35  # and of those that only a faint knee speaks for
_STARTS = 6  # one poor local optimum would look like a knee
_SILHOUETTE_POINTS = 800
_BEATS_A_BLOB = 0.9  # error left, over a blob's; a blob itself gives 0.95 or more


@dataclass(frozen=True, eq=False)
class Cloud:
    """Weighted points. scikit-learn's k-means would take longer to import than a decode takes."""

    points: Array
    weights: Array  # the windows that each stands for

    @cached_property
    def _extended(self) -> Array:
        """(dimensions + 2, points): with 1 and the squared length, for distances by one product."""
        return np.vstack([self.points.T, np.ones(len(self.points)), (self.points**2).sum(axis=1)])

    def squares(self, centres: Array) -> Array:
        """Squared distances (centres, points)."""
        rows = np.column_stack([-2 * centres, (centres**2).sum(axis=1), np.ones(len(centres))])
        return np.asarray(np.abs(rows @ self._extended))

    def nearest(self, centres: Array) -> Array:
        return np.asarray(self.squares(centres).argmin(axis=0))

    def error(self, centres: Array) -> float:
        return float(self.squares(centres).min(axis=0) @ self.weights)

    def groups(self, k: int) -> Array:
        """Each point's number among at most k groups."""
        centres = self.k_means(k, 8, np.random.default_rng(0))
        return np.unique(self.nearest(centres), return_inverse=True)[1]

    def k_means(self, k: int, starts: int, random: Generator) -> Array:
        """The best centres from so many starts. With too few points, some repeat."""
        racing = [self._start(k, random) for _ in range(starts)]
        while len(racing) > 1:  # the worse half drops out at each lap
            racing = sorted((self.settled(centres, _LAP) for centres in racing), key=self.error)
            del racing[len(racing) // 2 :]
        return self.settled(racing[0])

    def _start(self, k: int, random: Generator) -> Array:
        """Greedy k-means++: each centre is the best of a few, drawn by their squared distance."""
        chosen, squares = [], np.full(len(self.points), 1e30)
        for index in range(k):
            running = np.cumsum(squares * self.weights)
            picks = running.searchsorted(running[-1] * random.random(_CANDIDATES if index else 1))
            left = np.minimum(self.squares(self.points[picks]), squares)
            best = (left @ self.weights).argmin()
            chosen.append(picks[best])
            squares = left[best]
        return np.asarray(self.points[chosen])

    def settled(self, centres: Array, steps: int = _MOST_STEPS) -> Array:
        """The centres after Lloyd's steps."""
        error = np.inf
        for _ in range(steps):
            squares = self.squares(centres)
            least = squares.min(axis=0)
            sums = (squares == least) * self.weights @ self._extended.T
            held = sums[:, -2:-1]
            centres = np.divide(sums[:, :-2], held, centres.astype(float), where=held > 0)
            before, error = error, least @ self.weights
            if error >= (1 - _STILL) * before:
                break
        return centres


def suggest(cloud: Cloud, most: int, random: Generator) -> tuple[int, list[dict[str, float]]]:
    """The K after which more clusters stop paying, and the evidence for each K.

    In data with no clusters, log error falls along a straight line in log K. A knee is the slope
    up to K over the slope after it.
    """
    most = min(most, MOST_SUGGESTED)
    counts = np.arange(1, most + _AHEAD + 1)
    found = [cloud.k_means(k, _STARTS, random) for k in counts.tolist()]
    errors = np.minimum.accumulate([cloud.error(centres) for centres in found])
    shares = (errors + 1e-12) / (errors[0] + 1e-12)
    logs, sizes = np.log(shares + 1e-6), np.log(counts)
    before = -np.diff(logs)[: most - 1] / np.diff(sizes)[: most - 1]
    after = (logs[1:most] - logs[1 + _AHEAD :]) / (sizes[1 + _AHEAD :] - sizes[1:most])
    knees = np.append(1, before / np.maximum(after, 0.02))

    every = -(-len(cloud.points) // _SILHOUETTE_POINTS)
    some = Cloud(cloud.points[::every], cloud.weights[::every])
    distances = np.sqrt(some.squares(some.points))
    silhouettes = np.array([_silhouette(some, distances, centres) for centres in found[:most]])
    keys = "k", "error_left", "knee", "silhouette"
    columns = (each[:most].tolist() for each in (counts, shares, knees, silhouettes))
    evidence = [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]

    knees[silhouettes < np.where(knees < _CLEAR_KNEE, _CLEAR_STRUCTURE, _STRUCTURE)] = 0
    # Chance decides between knees that are nearly as sharp, so of those the first is taken.
    best = int((knees >= _NEARLY * knees.max()).argmax()) + 1
    knee = knees.max()
    if _FAINT_KNEE <= knee < _CLEAR_KNEE:
        ratios = (shares[k - 1] / _left_of_a_blob(cloud, k, random) for k in (best, len(counts)))
        return best if min(ratios) < _BEATS_A_BLOB else 1, evidence
    return best if knee >= _CLEAR_KNEE else 1, evidence


def _left_of_a_blob(cloud: Cloud, k: int, random: Generator) -> float:
    """The share of error that k clusters leave in one Gaussian of the cloud's shape."""
    centred = cloud.points - np.average(cloud.points, axis=0, weights=cloud.weights)
    spreads = np.linalg.svd(centred * np.sqrt(cloud.weights)[:, None], compute_uv=False)
    points = spreads * random.normal(size=(len(centred), len(spreads)))
    blob = Cloud(points, cloud.weights)
    return blob.error(blob.k_means(k, 3, random)) / blob.error(blob.k_means(1, 1, random))


def _silhouette(cloud: Cloud, distances: Array, centres: Array) -> float:
    """The mean silhouette of weighted points, which scikit-learn does not offer."""
    groups, labels = np.unique(cloud.nearest(centres), return_inverse=True)
    if len(groups) < 2:
        return 0.0
    members = (labels[:, None] == np.arange(len(groups))) * cloud.weights[:, None]
    means = distances @ members / members.sum(axis=0)
    own = means[np.arange(len(labels)), labels]
    other = np.where(members > 0, np.inf, means).min(axis=1)
    return float(np.average((other - own) / np.maximum(own, other + 1e-12), weights=cloud.weights))


def sse_ratio(features: Array, sketcher: Sketcher, labels: Array, k: int) -> float:
    """The groups' squared error over that of scikit-learn's k-means with `k` groups.

    Both are about each group's mean, over all the features, standardised if their units differ.
    """
    from sklearn.cluster import KMeans

    points = features * feature_weights(sketcher.input, features)
    groups = np.unique(labels)
    ours = sum(points[labels == g].var(axis=0).sum() * (labels == g).sum() for g in groups)
    best = KMeans(k, n_init=10, random_state=0).fit(points).inertia_
    tiny = 1e-9 * (1 + points.var(axis=0).sum())
    return float((ours + tiny) / (best + tiny))
