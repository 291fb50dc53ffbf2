"""Where to sample the characteristic function.

The first frequencies go where they say most if the data is like its calibration: along its main
axes, at 1 to 3 radians a deviation. The rest spread over all directions and many scales, for
tight clusters, for rare states, and for data that turns out otherwise.
"""

import numpy as np

from bitgist._learn.arrays import Array
from bitgist._learn.clustering.cloud import squared_distances

_FOCUSED_RADII = (1.2, 2.8)
_FOCUSED_SHARE = 1.7  # frequencies for each dimension and each axis that matters
_LOWEST_RADIUS = 0.35
_HIGHEST_RADII = (3.5, 12)  # for loose clusters, and for the tightest
_GRAIN_POINTS = 256
_NEIGHBOURS = 25  # a cluster is taken to hold at least one part in this many
_LOOSE = 0.4  # a grain above which clusters are not tight


def draw_frequencies(points: Array, count: int, random: np.random.Generator) -> Array:
    """(count, dimensions), for centred calibration points whose mean variance is 1."""
    dimensions = points.shape[1]
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    variances = np.maximum(variances, 0)
    grain = _grain(points[:: -(-len(points) // _GRAIN_POINTS)])
    main_axes = variances.sum() ** 2 / max((variances**2).sum(), 1e-12)
    focused = min(count, int(_FOCUSED_SHARE * dimensions * main_axes * min(1, grain / _LOOSE)))
    highest = float(np.clip(1.3 / max(grain, 1e-3), *_HIGHEST_RADII))
    bands = [
        _band(0.98 * variances + 0.02, focused, *_FOCUSED_RADII, random),
        _band(0.3 * variances + 0.7, count - focused, _LOWEST_RADIUS, highest, random),
    ]
    return np.asarray(np.vstack(bands) @ axes.T)


def adapted_radii(points: Array, count: int, random: np.random.Generator) -> Array:
    """As published for CL-OMPR: no direction is preferred, and the radii suit a unit Gaussian."""
    grid = np.linspace(0, 5, 2001)
    running = (np.sqrt(grid**2 + grid**4 / 4) * np.exp(-(grid**2) / 2)).cumsum()
    radii = np.interp(random.uniform(0, running[-1], count), running, grid)
    directions = random.normal(size=(count, points.shape[1]))
    return np.asarray(directions * (radii / np.linalg.norm(directions, axis=1))[:, None])


def _grain(points: Array) -> float:
    """About how widely one cluster is spread, as a share of how widely all the points are."""
    rank = min(len(points) - 1, 1 + len(points) // _NEIGHBOURS)
    squares = np.partition(squared_distances(points, points), rank, axis=1)[:, rank]
    return float(np.sqrt(np.median(squares) / (2 * points.shape[1])))


def _band(
    variances: Array, count: int, low: float, high: float, random: np.random.Generator
) -> Array:
    """Directions come in orthogonal sets, to cover all axes evenly, and lean to the wide ones."""
    dimensions = len(variances)
    sets = np.linalg.qr(random.normal(size=(count // dimensions + 1, dimensions, dimensions)))[0]
    directions = sets.reshape(-1, dimensions)[:count] * variances**0.55
    radii = low * (high / low) ** ((np.arange(count) + random.uniform(size=count)) / max(count, 1))
    return np.asarray(directions * (radii / np.sqrt(directions**2 @ variances))[:, None])
