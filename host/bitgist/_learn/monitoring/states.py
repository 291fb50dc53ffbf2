"""A baseline as centroids for a board, and as the clustering that `cluster` shows."""

from dataclasses import replace

import numpy as np

from bitgist._learn.centroids import Centroids
from bitgist._learn.clustering import Clustering, decode
from bitgist._learn.clustering.decoding import check_request
from bitgist._learn.clustering.doubts import about_range
from bitgist._learn.clustering.gaussians import Mixture
from bitgist._learn.monitoring.baseline import Baseline
from bitgist._learn.monitoring.gauges import gauge_of
from bitgist._learn.monitoring.learning import learn, too_short
from bitgist._learn.monitoring.modes import Modes
from bitgist._learn.sketch import Sketch
from bitgist_shared.decisions.alarm import MOST_MODES
from bitgist_shared.sketchers import CENTRE_FRACTION


def solve(sketch: Sketch, k: int | None, method: str = "mixture", seed: int = 0) -> Clustering:
    """States whose centroids hold an alarm."""
    gauge = gauge_of(sketch.sketcher.input, sketch.sketcher.projection)
    if not gauge.tight or method != "mixture" or sketch.windows < (k or 1):
        found = decode(sketch, k, method=method, seed=seed)
        names = found.centroids.names
        if len(names) > MOST_MODES:
            return found
        plain = Baseline(gauge, found.modes, np.arange(len(names)), names)
        return replace(found, centroids=replace(found.centroids, baseline=plain))
    check_request(k, method)
    baseline, warnings = learn(sketch, k)
    windows, states = baseline.windows(), pooled_states(baseline)
    return Clustering(
        gauge.features(states.means),
        windows / windows.sum(),
        describe(baseline),
        [*about_range(sketch), *warnings, *too_short(baseline)],
        [],
        mixture_of(baseline),
        centroids_of(baseline, sketch.hash),
        states,
    )


def mixture_of(baseline: Baseline) -> Mixture:
    """Its modes in the user's units. For tight gauges only."""
    modes, gauge = baseline.modes, baseline.gauge
    factors = (np.sqrt(modes.variances) * gauge.slope())[:, None] * np.eye(gauge.dimensions)
    return Mixture(modes.weights / baseline.windows().sum(), gauge.features(modes.means), factors)


def pooled_states(baseline: Baseline) -> Modes:
    return Modes.joined([baseline.state(index) for index in range(len(baseline.names))])


def describe(baseline: Baseline) -> list[str]:
    states, gauge = pooled_states(baseline), baseline.gauge
    return [gauge.describe(mean, states) if gauge.tight else "" for mean in states.means]


def centroids_of(baseline: Baseline, sketcher: str, old: Centroids | None = None) -> Centroids:
    """States that `old` has keep their centres and edges."""
    states, gauge, shift = pooled_states(baseline), baseline.gauge, old.shift if old else 6
    centres = np.rint(np.clip(states.means, -32768, 32767) * 2**CENTRE_FRACTION).astype(np.int32)
    edges = 2 * states.variances.sum(axis=1) * 4.0 ** (CENTRE_FRACTION - shift)
    units = np.clip(edges / 100, 1, 2**29).astype(np.uint32)
    if old:
        centres[: len(old.names)], units[: len(old.names)] = old.centres, old.units
    where = gauge.input, gauge.projection
    return Centroids(*where, centres, shift, units, baseline.names, sketcher, baseline)
