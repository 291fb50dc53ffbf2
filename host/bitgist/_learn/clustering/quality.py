"""How good a grouping is, beside k-means on every window."""

import numpy as np

from bitgist._learn.arrays import Array
from bitgist._learn.clustering.design import feature_weights
from bitgist._learn.sketcher import Sketcher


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
