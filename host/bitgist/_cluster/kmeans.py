"""k-means on weighted points, the choice of k, and the quality of a grouping."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bitgist._cluster.design import feature_weights
from bitgist._core.arrays import Array, squared_distances
from bitgist._core.sketcher import Sketcher

_CANDIDATES = 3
_LAP, _MOST_STEPS = 4, 100
_STILL = 1e-4  # of the error, removed by the last step

MOST_SUGGESTED = 12

_AHEAD = 3  # further clusters, whose gains a knee is measured against
_FAINT_KNEE, _CLEAR_KNEE = 1.5, 2.0  # by chance, one Gaussian blob can show a faint knee
_NEARLY = 0.8
_STRUCTURE = 0.25  # the least silhouette of clusters that are really there
_CLEAR_STRUCTURE = 0.35  # and of those that only a faint knee speaks for
_STARTS = 2
_SILHOUETTE_POINTS = 800
_BEATS_A_BLOB = 0.9  # error left, over a blob's; a blob itself gives 0.95 or more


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
        """The best of so many starts, or of the given one. With too few points, some repeat.

        Starts race side by side, and the worse half drops out at each lap. That is several times
        as fast as scikit-learn's k-means, which also takes longer to import than a decode takes.
        """
        distinct = np.unique(self.points[: 4 * k], axis=0)
        if len(distinct) <= k and len(distinct := np.unique(self.points, axis=0)) <= k:
            return np.resize(distinct, (k, distinct.shape[1]))
        middle = np.average(self.points, axis=0, weights=self.weights)
        centred = Cloud(self.points - middle, self.weights)
        if isinstance(starts, int):
            racing = centred._seeded(k, starts, np.random.default_rng(seed))
        else:
            racing = (starts - middle)[None]
        while len(racing) > 1:
            racing, errors = centred._settled(racing, _LAP)
            racing = racing[np.argsort(errors, kind="stable")[: len(racing) // 2]]
        return np.asarray(centred._settled(racing, _MOST_STEPS)[0][0] + middle)

    def _seeded(self, k: int, starts: int, random: np.random.Generator) -> Array:
        """Greedy k-means++: each centre is the best of a few, drawn by their squared distance."""
        chosen, each = np.empty((starts, k), int), np.arange(starts)
        squares = np.ones((starts, len(self.points)))
        for index in range(k):
            running = np.cumsum(squares * self.weights, axis=1)
            draws = random.random((starts, _CANDIDATES if index else 1)) * running[:, -1:]
            picks = np.array([*map(np.searchsorted, running, draws)])
            gaps = squared_distances(self.points[picks.ravel()], self.points)
            gaps = gaps.reshape(*picks.shape, -1)
            if index:
                np.minimum(gaps, squares[:, None], out=gaps)
            best = (gaps @ self.weights).argmin(axis=1)
            chosen[:, index], squares = picks[each, best], gaps[each, best]
        return np.asarray(self.points[chosen])

    def _settled(self, racing: Array, steps: int) -> tuple[Array, Array]:
        """Lloyd's steps for (starts, k, dimensions) at once, and each start's squared error."""
        extended = np.vstack([self.points.T, np.ones(len(self.points))])
        weighted = (extended * self.weights).T
        errors = np.full(len(racing), np.inf)
        whole = self.weights @ (self.points**2).sum(axis=1)
        for _ in range(steps):
            lengths = (racing**2).sum(axis=2, keepdims=True)
            gaps = np.concatenate([-2 * racing, lengths], axis=2) @ extended
            least = gaps.min(axis=1, keepdims=True)
            sums = np.equal(gaps, least, out=gaps) @ weighted
            racing = np.divide(
                sums[..., :-1], held := sums[..., -1:], racing.copy(), where=held > 0
            )
            before, errors = errors, whole + least[:, 0] @ self.weights
            if (errors >= (1 - _STILL) * before).all():
                break
        return racing, errors


def suggest(cloud: Cloud, most: int, seed: int) -> tuple[int, list[dict[str, float]]]:
    """The K after which more clusters stop paying, and the evidence for each K.

    In data with no clusters, log error falls along a straight line in log K. A knee is the slope
    up to K over the slope after it.
    """
    most = min(most, MOST_SUGGESTED)
    counts = np.arange(1, most + _AHEAD + 1)
    found = [cloud.nearest(centres) for centres in _nested(cloud, len(counts), seed)]
    errors = np.minimum.accumulate([cloud.weights @ squares for _, squares in found])
    shares = (errors + 1e-12) / (errors[0] + 1e-12)
    logs, sizes = np.log(shares + 1e-6), np.log(counts)
    before = -np.diff(logs)[: most - 1] / np.diff(sizes)[: most - 1]
    after = (logs[1:most] - logs[1 + _AHEAD :]) / (sizes[1 + _AHEAD :] - sizes[1:most])
    knees = np.append(1, before / np.maximum(after, 0.02))

    some = slice(None, None, -(-len(cloud.points) // _SILHOUETTE_POINTS))
    distances = np.sqrt(squared_distances(cloud.points[some], cloud.points[some]))
    silhouettes = np.array(
        [_silhouette(distances, cloud.weights[some], labels[some]) for labels, _ in found[:most]]
    )
    evidence = [
        {
            "k": index + 1,
            "error_left": float(shares[index]),
            "knee": float(knees[index]),
            "silhouette": float(silhouettes[index]),
        }
        for index in range(most)
    ]
    knees[silhouettes < np.where(knees < _CLEAR_KNEE, _CLEAR_STRUCTURE, _STRUCTURE)] = 0
    # Chance decides between knees that are nearly as sharp, so of those the first is taken.
    best = int((knees >= _NEARLY * knees.max()).argmax()) + 1
    knee = knees.max()
    if _FAINT_KNEE <= knee < _CLEAR_KNEE:
        ratios = (shares[k - 1] / _left_of_a_blob(cloud, k, seed) for k in (best, len(counts)))
        return best if min(ratios) < _BEATS_A_BLOB else 1, evidence
    return best if knee >= _CLEAR_KNEE else 1, evidence


def _nested(cloud: Cloud, most: int, seed: int) -> list[Array]:
    """Centres for 1 to `most` clusters. Each is also tried from the next less its idlest centre,
    since one poor local optimum would look like a knee."""
    found = [cloud.k_means(most, _STARTS, seed)]
    for k in range(most - 1, 0, -1):
        gaps = np.partition(squares := squared_distances(cloud.points, found[-1]), 1, axis=1)
        losses = np.bincount(squares.argmin(1), cloud.weights * (gaps[:, 1] - gaps[:, 0]), k + 1)
        starts: list[int | Array] = [_STARTS, np.delete(found[-1], losses.argmin(), axis=0)]
        found.append(min((cloud.k_means(k, start, seed) for start in starts), key=cloud.error))
    return found[::-1]


def _left_of_a_blob(cloud: Cloud, k: int, seed: int) -> float:
    """The share of error that k clusters leave in one Gaussian of the cloud's shape."""
    centred = cloud.points - np.average(cloud.points, axis=0, weights=cloud.weights)
    spreads = np.linalg.svd(centred * np.sqrt(cloud.weights)[:, None], compute_uv=False)
    points = spreads * np.random.default_rng(seed).normal(size=(len(centred), len(spreads)))
    blob = Cloud(points, cloud.weights)
    return blob.error(blob.k_means(k, 3, seed)) / blob.error(blob.k_means(1, 1, seed))


def _silhouette(distances: Array, weights: Array, labels: Array) -> float:
    """The mean silhouette of weighted points, which scikit-learn does not offer."""
    groups, labels = np.unique(labels, return_inverse=True)
    if len(groups) < 2:
        return 0.0
    members = (labels[:, None] == np.arange(len(groups))) * weights[:, None]
    means = distances @ members / members.sum(axis=0)
    own = means[np.arange(len(labels)), labels]
    other = np.where(members > 0, np.inf, means).min(axis=1)
    return float(np.average((other - own) / np.maximum(own, other + 1e-12), weights=weights))


def sse_ratio(features: Array, sketcher: Sketcher, labels: Array, k: int | None = None) -> float:
    """The groups' squared error over that of scikit-learn's k-means with `k` groups.

    Both are about each group's mean, over all the features, standardised if their units differ.
    """
    from sklearn.cluster import KMeans

    points = features * feature_weights(sketcher.input, features)
    groups = np.unique(labels)
    ours = sum(points[labels == g].var(axis=0).sum() * (labels == g).sum() for g in groups)
    best = KMeans(k or len(groups), n_init=10, random_state=0).fit(points).inertia_
    tiny = 1e-9 * (1 + points.var(axis=0).sum())
    return float((ours + tiny) / (best + tiny))
