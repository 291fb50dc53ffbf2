"""From a sketch to centroids, with their descriptions and the warnings about them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bitgist._cluster.baseline import Baseline, Centroids, false_alarm_share, learn, too_short
from bitgist._cluster.feature_spaces import feature_space
from bitgist._cluster.kmeans import Cloud, suggest
from bitgist._cluster.mixture import Objective, fit_plain, fit_rich
from bitgist._cluster.observation import (
    Mixture,
    Modes,
    Observation,
    calibration_of,
    draw,
    mapped,
    points_mixture,
    pooled,
)
from bitgist._core.arrays import Array
from bitgist._core.front_ends.summary import feature_names
from bitgist._core.input import Input
from bitgist._core.sketch import Sketch
from bitgist._core.sketcher import Sketcher
from bitgist._errors import BitgistError
from bitgist_shared import limits
from bitgist_shared.alarm_rule import MOST_MODES
from bitgist_shared.sketchers import CENTRE_FRACTION, LARGEST_GAP

_TRAITS = 3
_NOTABLE = 0.25  # of the largest difference, and of the windows' own spread
_PLAIN = re.compile(r"(?<!its) (level|movement)\b")  # features that anyone can picture
_LEVEL = re.compile(r"(\d+) (level|minimum|maximum)$")

# What is usually enough, and what is so far from it that fits may agree and all be wrong.
_SUMS_AN_UNKNOWN, _FEWEST_SUMS_AN_UNKNOWN = 4, 2
_SCALE_RANGE, _WIDEST_SCALE_RANGE = 3, 6
_DISAGREEMENT = 1.022  # the true excess of error is several times what the fits see
_WORSE_METHOD = 1.1
_RARE = 0.005  # of the windows: the sums place a smaller cluster only roughly
_RECALIBRATE = "calibrate again on data that shows every state, and make a new sketch"

_INSIDE = 0.99  # of a state's windows are within its edge
_EDGE_SCORE = 100
_HEADROOM = 16  # edges, before a distance saturates
_FINEST = 48  # steps to an edge, however far the outliers are

METHODS = ("mixture", "clompr", "clompr-gaussian")

_LIKELY_K = 8  # sizes the mixtures while K is still to be suggested
_FEW, _MANY = 1200, 12000  # points drawn to search among, and to settle on
_STARTS = 20


@dataclass(frozen=True, eq=False)
class Lift:
    """A point y stands for the features `y @ matrix + offset`, in the user's units.

    After a projection, that is the nearest to the calibration's mean of all that give y.
    """

    matrix: Array
    offset: Array
    weights: Array  # what a difference in each feature counts for, in sketched units
    names: list[str]
    units: list[str | None]  # None for a feature that is not in its channel's unit
    summarised: bool  # the features are the summary front end's

    @classmethod
    def of(cls, sketcher: Sketcher) -> Self:
        count = sketcher.input.n_features
        matrix, offset, weights = np.eye(sketcher.dimensions), np.zeros(count), np.ones(count)
        if projection := sketcher.projection:
            calibration = calibration_of(sketcher)
            means = offset if calibration.means is None else calibration.means
            deviations = weights if calibration.deviations is None else calibration.deviations
            step, post = 2.0**projection.pre, 2.0**projection.post
            forward = projection.rows / step / post
            # A shift right rounds down, by half a step on average.
            middle = forward @ (means - (step - 1) / 2) + (projection.bias - (post - 1) / 2) / post
            matrix = np.linalg.pinv(forward * deviations, rtol=1e-4).T * deviations
            offset = means - middle @ matrix
            weights = np.linalg.norm(forward * deviations, 2) / deviations
        scale, shift, units = _feature_units(sketcher.input)
        names = sketcher.input.feature_names()
        summarised = feature_space(sketcher.input).summarised
        return cls(
            matrix / scale, offset / scale + shift, weights * scale, names, units, summarised
        )

    def __call__(self, points: Array) -> Array:
        return np.asarray(points @ self.matrix + self.offset)

    def notable(self, step: Array, least: float, most: int) -> list[int]:
        """The features that change most along a step, if that is over `least` a dimension."""
        least *= np.sqrt(len(step) / len(self.names))
        sizes = np.abs(step @ self.matrix) * self.weights
        ranked = np.argsort(-sizes, kind="stable")[:most]
        return [int(i) for i in ranked if sizes[i] > max(least, _NOTABLE * sizes.max())]

    def amount(self, feature: int, value: float) -> str:
        digits = ".4g" if abs(value) < 1000 else ".0f"
        return f"{value:{digits}} {self.units[feature] or ''}".rstrip()

    def describe(self, centre: Array, mean: Array, spread: float) -> str:
        """What sets a centre apart from the mean of all windows."""
        values, usual = self(centre), self(mean)
        notable = self.notable(centre - mean, _NOTABLE * spread, len(self.names))
        if self.summarised:
            notable.sort(key=lambda i: not _PLAIN.search(self.names[i]))
        traits = [
            f"{'high' if values[i] > usual[i] else 'low'} {self.names[i]}"
            + (f" ({self.amount(i, values[i])})" if self.units[i] is not None else "")
            for i in notable[:_TRAITS]
        ]
        return ", ".join(traits) or "near the average of all windows"


def _feature_units(input: Input) -> tuple[Array, Array, list[str | None]]:
    """Scale, offset and unit of each feature. Of a window's, only the levels have any."""
    scale = np.broadcast_to(input.scale, input.channels)
    offset = np.broadcast_to(input.offset, input.channels)
    units = input.units or ("",) * input.channels
    if input.window == 1:
        return scale, offset, list(units)
    if not feature_space(input).summarised:
        return np.ones(input.n_features), np.zeros(input.n_features), [None] * input.n_features
    numbered = feature_names(input.window, [str(index) for index in range(input.channels)])
    channels = [int(found[1]) if (found := _LEVEL.match(name)) else None for name in numbered]
    return (
        np.array([1 if channel is None else scale[channel] for channel in channels]),
        np.array([0 if channel is None else offset[channel] for channel in channels]),
        [None if channel is None else units[channel] for channel in channels],
    )


def about_sketch(sketch: Sketch, seen: Observation, k: int, disagree: bool) -> Iterator[str]:
    """A small or ill-scaled sketch often decodes well, and is blamed only if its fits disagree."""
    size, unknowns = 2 * len(seen.values), k * sketch.sketcher.dimensions
    ratio = seen.spread / seen.calibration.spread
    few = size < unknowns * (_SUMS_AN_UNKNOWN if disagree else _FEWEST_SUMS_AN_UNKNOWN)
    misscaled = k > 1 and max(ratio, 1 / ratio) > (
        _SCALE_RANGE if disagree else _WIDEST_SCALE_RANGE
    )
    if few:
        yield (
            f"the sketch has {size:,} sums, and {k} clusters call for "
            f"{_SUMS_AN_UNKNOWN * unknowns:,}; ask for fewer clusters, or make a larger sketch"
        )
    if misscaled:
        yield (
            f"the data is spread {ratio:.2g} times as widely as what the encoder was calibrated "
            f"on; {_RECALIBRATE}"
        )
    if disagree and not (few or misscaled):
        yield (
            "independent fits of the sketch disagree about the clusters; ask for fewer, make a "
            "larger sketch, or calibrate on data that shows every state"
        )


def about_range(sketch: Sketch) -> Iterator[str]:
    if sketch.sums.low.min() == -32768 or sketch.sums.high.max() == 32767:
        yield (
            "some values reached the end of the encoder's 16-bit range and count as if they "
            f"stopped there; remove them if they are glitches, or else {_RECALIBRATE}"
        )


def fits_disagree(clouds: Sequence[Cloud], centres: Array, seed: int) -> bool:
    """Each cloud is one fit's picture of the data. Would it have chosen other centres?"""
    k = len(centres)
    ours = sum(cloud.error(centres) for cloud in clouds)
    own = sum(
        min(cloud.error(cloud.k_means(k, start, seed)) for start in (centres, 3))
        for cloud in clouds
    )
    return bool(ours > _DISAGREEMENT * own + 0.05 * sum(cloud.weights.sum() for cloud in clouds))


def about_outliers(sketch: Sketch, cloud: Cloud, centres: Array) -> Iterator[str]:
    """A mixture cannot place a handful of windows, yet they may be most of the squared error."""
    sums, far = sketch.sums, sketch.sums.far.astype(float)
    beyond = np.maximum(sums.high - cloud.points.max(axis=0), cloud.points.min(axis=0) - sums.low)
    variance = np.average((cloud.points - sums.mean) ** 2, axis=0, weights=cloud.weights)
    missing = (sums.variance - variance).clip(0).sum() * sums.windows
    error = cloud.error(centres)
    unplaced = max(missing, 4 * beyond.max() ** 2 * (not len(far))) > 0.2 * error
    shares = np.bincount(cloud.nearest(centres)[0], cloud.weights) / sums.windows
    if (beyond.max() > 0 and unplaced) or (not len(far) and 0 < shares.min() < _RARE):
        remedy = "keep the far list, or remove them" if not len(far) else "remove the glitches"
        yield f"a few windows lie far from all the clusters and could not be placed; {remedy}"


def about_method(cloud: Cloud, centres: Array, best: Array, method: str) -> Iterator[str]:
    ratio = (cloud.error(centres) + 1) / (cloud.error(best) + 1)
    if ratio > _WORSE_METHOD:
        yield (
            f"by the sketch's own estimate, {method} leaves {ratio:.2f} times the squared error "
            "of the default method; use mixture"
        )


def about_states(weights: Array) -> Iterator[str]:
    if (found := np.count_nonzero(weights)) < len(weights):
        yield f"only {found} of the {len(weights)} clusters hold any windows; ask for fewer"


def deployable(sketcher: Sketcher, centres: Array, cloud: Cloud) -> Centroids:
    labels, squares = cloud.nearest(centres)
    overall = max(1.0, _edge(squares, cloud.weights))
    edges = np.full(len(centres), overall)
    for state in np.unique(labels):
        own = labels == state
        # A state of a few samples says little of its own extent.
        least = overall if own.sum() < 10 else 1.0
        edges[state] = max(least, _edge(squares[own], cloud.weights[own]))

    fine = 1 << CENTRE_FRACTION
    reach = max(2 * np.sqrt(squares.max()), _HEADROOM * overall)
    shift = min(np.ceil(np.log2(fine * reach / LARGEST_GAP)), np.log2(fine * overall / _FINEST))
    shift = max(0, int(shift))
    units = np.minimum(fine * edges / 2**shift, LARGEST_GAP) ** 2 / _EDGE_SCORE
    return Centroids(
        sketcher.input,
        sketcher.projection,
        np.rint(np.clip(centres, -32768, 32767) * fine).astype(np.int32),
        shift,
        np.ceil(units).astype(np.uint32),
        tuple(f"state {index + 1}" for index in range(len(centres))),
        sketcher.hash,
    )


def moments(centres: Array, cloud: Cloud) -> Modes:
    """A state of a few samples says little of its own extent, so it borrows the others'."""
    labels = cloud.nearest(centres)[0]
    squares = (cloud.points - centres[labels]) ** 2
    variances = np.tile(np.average(squares, axis=0, weights=cloud.weights), (len(centres), 1))
    for state in np.flatnonzero(np.bincount(labels) >= 10):
        own = labels == state
        variances[state] = np.average(squares[own], axis=0, weights=cloud.weights[own])
    return Modes(
        np.maximum(np.bincount(labels, cloud.weights, len(centres)), 1), centres, variances
    )


def _edge(squares: Array, weights: Array) -> float:
    return float(np.sqrt(np.quantile(squares, _INSIDE, weights=weights, method="inverted_cdf")))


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
    modes: Modes  # each state's windows, mean and variances, in the sketched space
    false_alarm_share: float | None = None  # of the windows, if the sketch has a list of states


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
    """`spectrum` is the same windows' complex sketch, to be decoded in place of their bits."""
    check_request(k, method)
    if sketch.windows < (k or 1):
        raise BitgistError(
            f"the sketch holds {sketch.windows} samples, too few for {k or 'any'} clusters; "
            "sketch more data first"
        )
    picture = _Picture(sketch, spectrum, k or _LIKELY_K, seed)
    evidence: list[dict[str, float]] = []
    if k is None:
        k, evidence = suggest(picture.cloud(2 * _FEW), max(1, sketch.windows // 5), picture.seed)
    picture.simplify(k)
    cloud, mixture = picture.cloud(_MANY), picture.mixture()
    start = picture.cloud(max(2 * _FEW, 20 * k)).k_means(k, _STARTS, picture.seed)
    centres = np.clip(cloud.k_means(k, start, picture.seed), sketch.sums.low, sketch.sums.high)

    warnings = list(about_range(sketch))
    if picture.seen:
        disagree = fits_disagree(picture.each(max(_FEW, 40 * k)), centres, picture.seed)
        warnings += about_sketch(sketch, picture.seen, k, disagree)
        warnings += about_outliers(sketch, cloud, centres)
    if method != "mixture":
        from bitgist._cluster.clompr import clompr

        whole = Observation.of(sketch, spectrum, far_apart=False)
        mixture = whole.placed(clompr(whole, k, method == "clompr-gaussian", picture.random))
        warnings += about_method(cloud, mixture.means, centres, method)
        centres = mixture.means

    weights = np.bincount(cloud.nearest(centres)[0], cloud.weights, k) / cloud.weights.sum()
    order = np.argsort(-weights, kind="stable")
    lift, spread = Lift.of(sketch.sketcher), np.sqrt(sketch.sums.variance.mean())
    return Clustering(
        lift(centres[order]),
        weights[order],
        [lift.describe(centre, sketch.sums.mean, spread) for centre in centres[order]],
        [*warnings, *about_states(weights)],
        evidence,
        mapped(mixture, lift.matrix, lift.offset),
        deployable(sketch.sketcher, centres[order], cloud),
        moments(centres[order], cloud),
    )


class _Picture:
    """What the windows were probably like: the far list as it is, and mixtures for the rest."""

    def __init__(self, sketch: Sketch, spectrum: Array | None, k: int, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.seed = int(self.random.integers(2**31))
        self._far = Cloud(sketch.sums.far.astype(float), np.ones(len(sketch.sums.far)))
        self._rest = sketch.windows - len(sketch.sums.far)
        self.seen: Observation | None = None
        self._fits: list[Mixture] = []
        if not self._rest:
            return
        seen = Observation.of(sketch, spectrum)
        if seen.constant:
            self._fits = [points_mixture(seen.mean[None])]
            return
        self.seen, self._objective = seen, Objective(seen)
        far = (self._far.points - seen.mean) / seen.spread
        self._rich = fit_rich(self._objective, k, far, self.random)
        self._fits = [seen.placed(mixture) for mixture in self._rich.mixtures]

    def simplify(self, k: int) -> None:
        if not self.seen or not self._rich.tight:
            return
        drawn = [
            draw(mixture, max(_FEW, 20 * k) // 2, self.random) for mixture in self._rich.mixtures
        ]
        cloud = Cloud.joined([Cloud(*each) for each in drawn])
        if plain := fit_plain(self._objective, self._rich, cloud, k, self.seed):
            self._fits = [self.seen.placed(mixture) for mixture in plain.mixtures]

    def mixture(self) -> Mixture:
        shares = [self._rest / len(self._fits) for _ in self._fits]
        far = points_mixture(self._far.points)
        return pooled([*self._fits, far], [*shares, len(far.weights)])

    def cloud(self, count: int) -> Cloud:
        fits = len(self._fits)
        drawn = [self._drawn(fit, count // fits, self._rest / fits) for fit in self._fits]
        return Cloud.joined([*drawn, self._far])

    def each(self, count: int) -> list[Cloud]:
        """The windows as each fit alone would have them."""
        return [Cloud.joined([self._drawn(f, count, self._rest), self._far]) for f in self._fits]

    def _drawn(self, fit: Mixture, count: int, windows: float) -> Cloud:
        points, weights = draw(fit, count, self.random)
        return Cloud(points, weights * windows)


def solve(sketch: Sketch, k: int | None, method: str = "mixture", seed: int = 0) -> Clustering:
    """States whose centroids hold an alarm."""
    space = feature_space(sketch.sketcher.input, sketch.sketcher.projection)
    if not space.is_machine or method != "mixture" or sketch.windows < (k or 1):
        found = decode(sketch, k, method=method, seed=seed)
        names = found.centroids.names
        if len(names) > MOST_MODES:
            return found
        plain = Baseline(space, found.modes, np.arange(len(names)), names)
        return replace(found, centroids=replace(found.centroids, baseline=plain))
    check_request(k, method)
    baseline, warnings = learn(sketch, k)
    windows, states = baseline.windows(), pooled_states(baseline)
    return Clustering(
        space.features(states.means),
        windows / windows.sum(),
        describe(baseline),
        [*about_range(sketch), *warnings, *too_short(baseline)],
        [],
        mixture_of(baseline),
        centroids_of(baseline, sketch.hash),
        states,
        false_alarm_share(baseline, sketch.entries),
    )


def mixture_of(baseline: Baseline) -> Mixture:
    """Its modes in the user's units. For machines only."""
    modes, space = baseline.modes, baseline.space
    factors = (np.sqrt(modes.variances) * space.slope())[:, None] * np.eye(space.dimensions)
    return Mixture(modes.weights / baseline.windows().sum(), space.features(modes.means), factors)


def pooled_states(baseline: Baseline) -> Modes:
    return Modes.joined([baseline.state(index) for index in range(len(baseline.names))])


def describe(baseline: Baseline) -> list[str]:
    states, space = pooled_states(baseline), baseline.space
    return [space.describe(mean, states) if space.is_machine else "" for mean in states.means]


def centroids_of(baseline: Baseline, sketcher: str, old: Centroids | None = None) -> Centroids:
    """States that `old` has keep their centres and edges."""
    states, space, shift = pooled_states(baseline), baseline.space, old.shift if old else 6
    centres = np.rint(np.clip(states.means, -32768, 32767) * 2**CENTRE_FRACTION).astype(np.int32)
    edges = 2 * states.variances.sum(axis=1) * 4.0 ** (CENTRE_FRACTION - shift)
    units = np.clip(edges / 100, 1, 2**29).astype(np.uint32)
    if old:
        centres[: len(old.names)], units[: len(old.names)] = old.centres, old.units
    where = space.input, space.projection
    return Centroids(*where, centres, shift, units, baseline.names, sketcher, baseline)
