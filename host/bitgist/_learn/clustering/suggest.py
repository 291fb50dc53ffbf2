"""How many states a sketch seems to hold."""

import numpy as np

from bitgist._learn.arrays import Array
from bitgist._learn.clustering.cloud import Cloud, squared_distances

MOST_SUGGESTED = 12

_AHEAD = 3  # further clusters, whose gains a knee is measured against
_CLEAR_KNEE = 1.5


def suggest(cloud: Cloud, most: int, seed: int) -> tuple[int, list[dict[str, float]]]:
    """The K after which more clusters stop paying, and the evidence for each K.

    In data with no clusters, log error falls along a straight line in log K. A knee is the slope
    up to K over the slope after it.
    """
    most = min(most, MOST_SUGGESTED)
    counts = np.arange(1, most + _AHEAD + 1)
    found = [cloud.nearest(cloud.k_means(int(k), 3, seed)) for k in counts]
    errors = np.minimum.accumulate([cloud.weights @ squares for _, squares in found])
    shares = (errors + 1e-12) / (errors[0] + 1e-12)
    logs, sizes = np.log(shares + 1e-6), np.log(counts)
    before = -np.diff(logs)[: most - 1] / np.diff(sizes)[: most - 1]
    after = (logs[1:most] - logs[1 + _AHEAD :]) / (sizes[1 + _AHEAD :] - sizes[1:most])
    knees = np.append(1, before / np.maximum(after, 0.02))

    distances = np.sqrt(squared_distances(cloud.points, cloud.points))
    evidence = [
        {
            "k": index + 1,
            "error_left": float(shares[index]),
            "knee": float(knees[index]),
            "silhouette": _silhouette(distances, cloud.weights, found[index][0]),
        }
        for index in range(most)
    ]
    return int(knees.argmax()) + 1 if knees.max() >= _CLEAR_KNEE else 1, evidence


def _silhouette(distances: Array, weights: Array, labels: Array) -> float:
    """scikit-learn's takes no weights."""
    groups, labels = np.unique(labels, return_inverse=True)
    if len(groups) < 2:
        return 0.0
    members = (labels[:, None] == np.arange(len(groups))) * weights[:, None]
    means = distances @ members / members.sum(axis=0)
    own = means[np.arange(len(labels)), labels]
    other = np.where(members > 0, np.inf, means).min(axis=1)
    return float(np.average((other - own) / np.maximum(own, other), weights=weights))
