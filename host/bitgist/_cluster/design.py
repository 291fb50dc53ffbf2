"""Designing a sketcher from a few calibration vectors.

The first frequencies go where they say most if the data is like its calibration: along its main
axes, at 1 to 3 radians a deviation. The rest spread over all directions and many scales, for
tight clusters, for rare states, and for data that turns out otherwise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.random import Generator

from bitgist._cluster.feature_spaces import FeatureSpace, feature_space
from bitgist._core.arrays import Array, squared_distances
from bitgist._core.input import Input
from bitgist._core.sketch import Sketch
from bitgist._core.sketcher import MOST_LANDMARKS, Calibration, Projection, Sketcher
from bitgist._core.state_list import bands_of
from bitgist._errors import BitgistError
from bitgist_shared import limits
from bitgist_shared.front_ends.summary import outline_points
from bitgist_shared.sketchers import DITHER_SHIFT
from bitgist_shared.state_list import table_bytes
from bitgist_shared.sums import sketch_fields

_FOCUSED_RADII = (1.2, 2.8)
_FOCUSED_SHARE = 1.7  # frequencies for each dimension and each axis that matters
_LOWEST_RADIUS = 0.35
_HIGHEST_RADII = (3.5, 12)  # for loose clusters, and for the tightest
_GRAIN_POINTS = 256
_NEIGHBOURS = 25  # a cluster is taken to hold at least one part in this many
_LOOSE = 0.4  # a grain above which clusters are not tight

CALIBRATION_VECTORS = 256
BOARD_BYTES = 16384
FAR_SAMPLES = 64

_BOARD_PRODUCTS = 8300  # multiply-accumulates a window
_BOARD_FREQUENCIES = 576
# Beside a list of states, and beside the FFT of a large block too. More would crowd a Pico W.
_LISTED_FREQUENCIES, _LARGE_BLOCK = (288, 192), 1024
_SUMS_ENVELOPE = 80  # bytes around a board's sums
_DIMENSIONS = 12  # after projection
_FEWEST_DIMENSIONS = 4
_WIDE_DIMENSIONS = 24
_UNPROJECTED = 16  # features, at most
_GLITCH = 2  # times the range of the other values
_LEAST_SPREAD = 0.25  # of whole numbers
_Draw = Callable[[Array, int, Generator], Array]

_MIXED_RADII = 0.05, 1.8  # radians a unit: they place the modes
_SINGLE_RADII = 0.3, 2.0  # along one feature each: they give its spread in each mode
_CLUMP, _FEWEST_MEMBERS = 3, 3  # units, and vectors
_MOST_VECTORS = 512


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of a stream that drew the lowest random keys. Each prefix is a uniform sample."""

    size: int  # at most
    rows: Array
    keys: Array = field(default_factory=lambda: np.empty(0))
    count: int = 0  # of the stream's rows

    def adding(
        self, rows: Array, random: Generator, convert: Callable[[Array], Array] = np.asarray
    ) -> "Sample":
        """It for a stream that goes on with these rows. Only those that it keeps are converted."""
        keys = random.random(len(rows))
        best = np.argpartition(keys, min(self.size, len(rows)) - 1)[: self.size]
        best = best[keys[best] < (self.keys[-1] if len(self.keys) == self.size else 1)]
        return Sample.joined([self, Sample(self.size, convert(rows[best]), keys[best], len(rows))])

    @staticmethod
    def joined(parts: "Sequence[Sample]") -> "Sample":
        keys, size = np.concatenate([part.keys for part in parts]), parts[0].size
        rows, best = np.concatenate([part.rows for part in parts]), np.argsort(keys)[:size]
        return Sample(size, rows[best], keys[best], sum(part.count for part in parts))


def draw_frequencies(points: Array, count: int, random: Generator) -> Array:
    """Frequencies (count, dimensions), for centred calibration points whose mean variance is 1."""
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


def adapted_radii(points: Array, count: int, random: Generator) -> Array:
    """CL-OMPR's published frequencies: in any direction, with radii for a unit Gaussian."""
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


def _band(variances: Array, count: int, low: float, high: float, random: Generator) -> Array:
    """Frequencies between two radii, in orthogonal sets that lean to the wide axes."""
    dimensions = len(variances)
    sets = np.linalg.qr(random.normal(size=(count // dimensions + 1, dimensions, dimensions)))[0]
    directions = sets.reshape(-1, dimensions)[:count] * variances**0.55
    radii = low * (high / low) ** ((np.arange(count) + random.uniform(size=count)) / max(count, 1))
    return np.asarray(directions * (radii / np.sqrt(directions**2 @ variances))[:, None])


def design_sketcher(
    input: Input,
    features: Array,
    *,
    seed: int = 0,
    far: bool = True,
    sums: int | None = None,
    dimensions: int | None = None,
    draw: _Draw = draw_frequencies,
) -> Sketcher:
    """A sketcher for features like these. It fits a board's 16 KB, unless given its size."""
    if not len(features):
        raise BitgistError("there is not one whole window to calibrate on; give more data")
    design, count = partial(_for_clusters, input, features, seed, far, draw), input.n_features
    if sums is not None:
        if not 2 <= sums <= limits.SUMS:
            raise BitgistError(f"a sketch has 2 to {limits.SUMS} sums, not {sums}")
        return design(dimensions or host_dimensions(input), sums // 2)

    if feature_space(input).is_machine:
        probe = design_for_machine(input, features, seed, 4)
        spare = BOARD_BYTES - max(board_bytes(probe), len(Sketch.empty(probe).to_bytes()) + 64)
        room = min(4 + spare // (count + 10), _BOARD_FREQUENCIES)
        if bands_of(probe):
            room = _LISTED_FREQUENCIES[input.layout.span >= _LARGE_BLOCK]
        return design_for_machine(input, features, seed, room - room % 4)

    widest = count if count <= _UNPROJECTED else _DIMENSIONS
    # Wide features make the projection dear: give up dimensions before starving the sums.
    for tried in range(widest, min(widest, _FEWEST_DIMENSIONS) - 1, -1):
        probe = design(tried, 4)
        room = 4 + (BOARD_BYTES - board_bytes(probe)) // (tried + 10)
        if room >= 20 * tried:
            products = _BOARD_PRODUCTS // tried - count * bool(probe.projection)
            frequencies = min(room, _BOARD_FREQUENCIES, max(products, 32 * tried))
            return design(tried, frequencies - frequencies % 4)
    return design(widest, _BOARD_FREQUENCIES)


def host_dimensions(input: Input) -> int:
    """How many dimensions to sketch when no board's memory limits them."""
    if input.window > 1:
        return min(input.n_features, _DIMENSIONS)
    return input.n_features if input.n_features <= limits.DIMENSIONS else _WIDE_DIMENSIONS


def board_bytes(sketcher: Sketcher) -> int:
    """All that a board stores to sketch with it."""
    fields = sketch_fields(sketcher.dimensions, len(sketcher.rows), sketcher.far)
    listed = table_bytes(bands) if (bands := bands_of(sketcher)) else 0
    return len(sketcher.to_bytes()) + sum(fields) + listed + _SUMS_ENVELOPE


def mixed_units(input: Input) -> bool:
    """Whether distances only make sense once each feature is divided by its deviation."""
    return input.window > 1 or len(set(input.scale)) > 1 or len(set(input.units)) > 1


def deviations_of(features: Array) -> Array:
    """Each feature's deviation, without a glitch or two far beyond all its other values."""
    low, high = np.quantile(features, [0.01, 0.99], axis=0, method="nearest").astype(float)
    reach = np.where(high > low, _GLITCH * (high - low), np.inf)
    return np.asarray(np.maximum(np.clip(features, low - reach, high + reach).std(axis=0), 1))


def feature_weights(input: Input, features: Array) -> Array:
    """What each feature is multiplied by before distances are measured."""
    weights = np.ones(input.n_features)
    if mixed_units(input):
        weights /= deviations_of(features)
    if feature_space(input).summarised:
        # An outline depends on where in its cycle a steady signal is, which says nothing of state.
        weights[len(weights) - input.channels * outline_points(input.window, input.channels) :] = 0
    return weights


def _for_clusters(
    input: Input,
    features: Array,
    seed: int,
    far: bool,
    draw: _Draw,
    dimensions: int,
    frequencies: int,
) -> Sketcher:
    random = np.random.default_rng(seed)
    projection, means, deviations = None, None, None
    if mixed_units(input) or dimensions < input.n_features:
        projection = _project(input, features, dimensions, random)
        means = features.mean(axis=0)
        deviations = deviations_of(features) if mixed_units(input) else None
    reduced = tamed((projection.apply(features) if projection else features).astype(float))
    centre = reduced.mean(axis=0)
    covariance = (reduced - centre).T @ (reduced - centre) / len(reduced)
    spread = max(np.sqrt(covariance.trace() / dimensions), _LEAST_SPREAD)
    calibration = Calibration(spread, covariance / spread**2, means, deviations)

    rows = _quantised(draw((reduced - centre) / spread, frequencies, random), spread, random)
    origin = np.rint(centre).astype(np.int16)
    return Sketcher(input, projection, *rows, origin, FAR_SAMPLES * far, calibration.to_bytes())


def _quantised(frequencies: Array, unit: float, random: Generator) -> tuple[Array, Array, int]:
    """A sketcher's rows, dithers and shift, for frequencies in radians a unit."""
    turns = frequencies / (np.pi * unit)
    shift = int(np.clip(np.floor(np.log2(127 / np.abs(turns).max())), 1, 30))
    dithers = random.integers(2 << min(shift, DITHER_SHIFT), size=len(turns)).astype(np.uint16)
    return np.clip(np.rint(turns * 2**shift), -127, 127).astype(np.int8), dithers, shift


def tamed(points: Array) -> Array:
    """The points with the wildest drawn in, so that no glitch sets the scale or the axes."""
    middle = np.median(points, axis=0)
    lengths = np.linalg.norm(points - middle, axis=1, keepdims=True)
    limit = 2 * np.quantile(lengths, 0.98)
    if not limit:
        return points
    return np.asarray(middle + (points - middle) * limit / np.maximum(lengths, limit))


def _project(input: Input, features: Array, dimensions: int, random: Generator) -> Projection:
    """A projection onto the principal axes, in the board's integers."""
    weights = feature_weights(input, features)
    points = tamed(features * weights)
    points -= points.mean(axis=0)
    # Where the vectors span too few axes, faint noise supplies the rest.
    noise = random.normal(size=(dimensions, len(weights))) * (weights > 0) * 1e-3
    axes = np.linalg.svd(np.vstack([points, noise]), full_matrices=False)[2][:dimensions]

    pre = np.zeros(len(weights), np.uint8)
    if mixed_units(input):
        # Without this shift, the entries of features with a large deviation would round to 0.
        pre = np.log2(np.maximum(deviations_of(features) / 8, 1)).astype(np.uint8)
    exact = axes * weights * 2.0**pre
    rows = np.rint(exact * 127 / np.abs(exact).max())
    products = (features >> pre) @ rows.T
    spread = np.sqrt(tamed(products).var(axis=0).mean())
    post = int(np.log2(max(spread, np.abs(rows).max()) / 64))
    bias = (np.rint(-products.mean(axis=0)).astype(np.int64) + (1 << post >> 1)).astype(np.int32)
    return Projection(pre, rows.astype(np.int8), bias, post)


def design_for_machine(input: Input, features: Array, seed: int, frequencies: int) -> Sketcher:
    """A sketcher whose frequencies need no calibration, so that they suit unseen states too.

    It has no far list: the few oddest windows are what a baseline should not hold.
    """
    random, projection = np.random.default_rng(seed), feature_space(input).project(features)
    space = feature_space(input, projection)
    count = int(space.sketched.sum())
    singles = frequencies // 2
    directions = random.normal(size=(frequencies - singles, count))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    mixed = directions * np.geomspace(*_MIXED_RADII, len(directions))[:, None]
    single = np.eye(count)[np.arange(singles) % count].T * np.geomspace(*_SINGLE_RADII, singles)
    radians = np.vstack([mixed, single.T]) @ np.eye(space.dimensions)[space.sketched]
    rows, centre = _quantised(radians, space.unit, random), np.zeros(space.dimensions, np.int16)
    calibration = Calibration(space.unit, np.eye(space.dimensions)).to_bytes()
    landmarks = _landmarks(space, projection.apply(features) if projection else features)
    return Sketcher(input, projection, *rows, centre, 0, calibration, landmarks)


def _landmarks(space: FeatureSpace, points: Array) -> Array:
    """The means of the commonest clumps. Sums alone hide where more than five or so modes lie."""
    points = points[:: -(-len(points) // _MOST_VECTORS)]
    scaled = points[:, space.scored] / space.unit
    near = np.array([((scaled - row) ** 4).mean(axis=1) < _CLUMP**4 for row in scaled])
    left, means = np.ones(len(points), bool), list[Array]()
    while len(means) < MOST_LANDMARKS:
        members = left & near[(near[:, left].sum(axis=1) * left).argmax()]
        if means and members.sum() < _FEWEST_MEMBERS:
            break
        means.append(points[members].mean(axis=0))
        left &= ~members
    return np.asarray(np.rint(means).astype(np.int16))
