"""From a sketch to centroids, with all that a user needs to judge them."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import silhouette_score

from bitgist._errors import BitgistError
from bitgist._learn.arrays import Array
from bitgist._learn.centroids import Centroids
from bitgist._learn.clustering.clompr import clompr
from bitgist._learn.clustering.cloud import Cloud
from bitgist._learn.clustering.describe import Lift
from bitgist._learn.clustering.gaussians import Mixture, draw, mapped, points_mixture, pooled
from bitgist._learn.clustering.mixture import fit_mixtures
from bitgist._learn.clustering.observation import Observation
from bitgist._learn.clustering.states import deployable
from bitgist._learn.sketch import Sketch
from bitgist_shared import limits

METHODS = ("mixture", "clompr", "clompr-gaussian")
MOST_SUGGESTED = 12


@dataclass(frozen=True, eq=False)
class Clustering:
    """States are in order of their share, the largest first."""

    centres: Array  # (k, features), in the user's units
    weights: Array  # (k,): each state's share of the windows
    descriptions: list[str]
    warnings: list[str]
    evidence: list[dict[str, float]]  # for each K tried, if K was not given
    mixture: Mixture  # in the user's units
    centroids: Centroids  # for a board


def check_request(k: int | None, method: str) -> None:
    if method not in METHODS:
        raise BitgistError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    if k is not None and not 1 <= k <= limits.CENTROIDS:
        raise BitgistError(f"the number of clusters must be 1 to {limits.CENTROIDS}, not {k}")


def decode(
    sketch: Sketch,
    k: int | None,
    *,
    method: str = "mixture",
    seed: int = 0,
    spectrum: Array | None = None,
) -> Clustering:
    check_request(k, method)
    if sketch.windows < (k or 1):
        raise BitgistError(f"the sketch holds {sketch.windows} windows, too few; sketch more")
    random = np.random.default_rng(seed)
    far = sketch.sums.far.astype(float)
    parts, shares = [points_mixture(far)], [float(len(far))]
    clouds = [Cloud(far, np.ones(len(far)))]
    if sketch.windows > len(far):
        seen = Observation.of(sketch, spectrum)
        fits = fit_mixtures(seen, k or 8, random)
        for fit in fits:
            parts.append(mapped(fit, seen.spread * np.eye(far.shape[1]), seen.mean))
            shares.append(seen.windows / len(fits))
            points, weights = draw(parts[-1], 2000, random)
            clouds.append(Cloud(points, weights * shares[-1]))
    cloud = Cloud.joined(clouds)
    evidence = []
    if k is None:
        for tried in range(2, min(9, sketch.windows)):
            labels = cloud.nearest(cloud.k_means(tried, 2, seed))[0]
            score = silhouette_score(cloud.points, labels, sample_size=1000, random_state=seed)
            evidence.append({"k": tried, "silhouette": float(score)})
        k = int(max(evidence, key=lambda row: row["silhouette"], default={"k": 1})["k"])
    centres = cloud.k_means(k, 10, seed)
    if method != "mixture" and sketch.windows > len(far):
        centres = clompr(seen, k, method != "clompr", random).means * seen.spread + seen.mean
    weights = np.bincount(cloud.nearest(centres)[0], cloud.weights, k) / cloud.weights.sum()
    order = np.argsort(-weights, kind="stable")
    lift, spread = Lift.of(sketch.sketcher), np.sqrt(sketch.sums.variance.mean())
    return Clustering(
        lift(centres[order]),
        weights[order],
        [lift.describe(centre, sketch.sums.mean, spread) for centre in centres[order]],
        [],
        evidence,
        mapped(pooled(parts, shares), lift.matrix, lift.offset),
        deployable(sketch.sketcher, centres[order], cloud),
    )
