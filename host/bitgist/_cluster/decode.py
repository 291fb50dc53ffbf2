"""From a sketch to centroids, with their descriptions and the warnings about them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from bitgist._cluster.baseline import Baseline, Centroids, plain_names
from bitgist._cluster.feature_spaces import FeatureSpace, feature_space
from bitgist._cluster.kmeans import Cloud, suggest
from bitgist._cluster.learning import false_alarm_share, learn, too_short
from bitgist._cluster.mixture import averaged, draw, fit_mixtures
from bitgist._cluster.observation import Mixture, Modes, Observation, calibration_of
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

# Sums for each unknown, and the ratio of the data's spread to the calibration's: what is usually
# enough, and what is so far from it that fits may agree and all be wrong.
_USUALLY_ENOUGH, _NEVER_ENOUGH = (4, 3), (2, 6)
_DISAGREEMENT = 1.022  # the true excess of error is several times what the fits see
_WORSE_METHOD = 1.1
_RARE = 0.01  # of the windows: the sums place a smaller cluster only roughly
_RECALIBRATE = "calibrate again on data that shows every state, and make a new sketch"

_INSIDE = 0.99  # of a state's windows are within its edge
_HEADROOM = 16  # edges, before a distance saturates
_FINEST = 48  # steps to an edge, however far the outliers are

METHODS = ("mixture", "clompr", "clompr-gaussian")

_LIKELY_K = 8  # sizes the mixtures while K is still to be suggested
_FEW, _MANY = 1200, 12000  # points drawn to search among, and to settle on
_STARTS = 16


@dataclass(frozen=True, eq=False)
class Clustering:
    """A machine's states are in order of loudness, and others of their share, the largest first."""

    centres: Array  # (k, features), in the user's units
    weights: Array  # (k,): each state's share of the windows
    descriptions: list[str]
    warnings: list[str]
    evidence: list[dict[str, float]]  # for each K tried, if K was not given
    mixture: Mixture  # in the user's units
    centroids: Centroids  # for a board, with an alarm unless there are too many
    false_alarm_share: float | None = None  # of the windows, if the sketch has a list of states


def check_request(k: int | None, method: str) -> None:
    if method not in METHODS:
        raise BitgistError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    if k is not None and not 1 <= k <= limits.CENTROIDS:
        raise BitgistError(f"the number of clusters must be 1 to {limits.CENTROIDS}, not {k}")


def solve(
    sketch: Sketch,
    k: int | None,
    method: str = "mixture",
    seed: int = 0,
    spectrum: Array | None = None,
) -> Clustering:
    """A sketch's states. `spectrum` is its windows' complex sketch, to be used in place of bits."""
    check_request(k, method)
    if sketch.windows < (k or 1):
        raise BitgistError(
            f"the sketch holds {sketch.windows} samples, too few for {k or 'any'} clusters; "
            "sketch more data first"
        )
    sums, space = sketch.sums, feature_space(sketch.sketcher.input, sketch.sketcher.projection)
    if space.is_machine and method == "mixture":
        return _of_machine(sketch, k)

    random = np.random.default_rng(seed)
    far = Mixture.of_points(sums.far, 1)  # they are known as they are
    fits, seen = _fitted(sketch, spectrum, k or _LIKELY_K, random)
    mixture = averaged(fits, far)
    if k is None:
        k, evidence = suggest(draw(mixture, 2 * _FEW, random), max(1, sums.windows // 5), random)
        return replace(solve(sketch, k, method, seed, spectrum), evidence=evidence)
    cloud = draw(mixture, _MANY, random)
    start = draw(mixture, max(2 * _FEW, 20 * k), random).k_means(k, _STARTS, random)
    centres = np.clip(cloud.settled(start), sums.low, sums.high)

    warnings = list(_about_range(sketch))
    if seen:
        each = [draw(averaged([fit], far), max(_FEW, 40 * k), random) for fit in fits]
        warnings += _about_sketch(seen, k, _disagree(each, centres, random))
        warnings += _about_outliers(sketch, cloud, centres)
    if method != "mixture":
        from bitgist._cluster.clompr import clompr  # SciPy's optimisers are slow to import

        whole = Observation(sketch, spectrum, far_apart=False)
        mixture = clompr(whole, k, method == "clompr-gaussian", np.random.default_rng(seed))
        if (ratio := (cloud.error(mixture.means) + 1) / (cloud.error(centres) + 1)) > _WORSE_METHOD:
            warnings.append(
                f"by the sketch's own estimate, {method} leaves {ratio:.2f} times the squared "
                "error of the default method; use mixture"
            )
        centres = mixture.means

    shares = np.bincount(cloud.nearest(centres), cloud.weights, k) / cloud.weights.sum()
    if (held := np.count_nonzero(shares)) < k:
        warnings.append(f"only {held} of the {k} clusters hold any windows; ask for fewer")
    order, lift = np.argsort(-shares, kind="stable"), Lift(sketch.sketcher)
    centres, spread = centres[order], np.sqrt(sums.variance.mean())
    return Clustering(
        lift(centres),
        shares[order],
        [lift.describe(centre, sums.mean, spread) for centre in centres],
        warnings,
        [],
        mixture.mapped(lift.matrix, lift.offset).normalised(),
        _deployable(space, sketch.hash, centres, cloud),
    )


def _of_machine(sketch: Sketch, k: int | None) -> Clustering:
    baseline, warnings = learn(sketch, k)
    return Clustering(
        baseline.space.features(baseline.states().means),
        baseline.shares(),
        baseline.descriptions(),
        [*_about_range(sketch), *warnings, *too_short(baseline)],
        [],
        baseline.mixture(),
        Centroids.of(baseline, sketch.hash),
        false_alarm_share(baseline, sketch.entries),
    )


def _fitted(
    sketch: Sketch, spectrum: Array | None, k: int, random: Generator
) -> tuple[list[Mixture], Observation | None]:
    """Fits of the windows that are not in the far list, and what they show if they differ."""
    if sketch.windows == len(sketch.sums.far):
        return [], None
    if (seen := Observation(sketch, spectrum)).constant:
        return [Mixture.of_points(seen.mean[None], seen.windows)], None
    return fit_mixtures(seen, k, sketch.sums.far, random), seen


def _deployable(space: FeatureSpace, sketcher: str, centres: Array, cloud: Cloud) -> Centroids:
    """Centroids that put each state's edge at 100, with the baseline of the same states."""
    labels = cloud.nearest(centres)
    gaps = (cloud.points - centres[labels]) ** 2
    squares = gaps.sum(axis=1)

    def extent(chosen: Array) -> tuple[float, Array]:
        weights = cloud.weights[chosen]
        edge = np.quantile(squares[chosen], _INSIDE, weights=weights, method="inverted_cdf")
        return max(1.0, np.sqrt(edge)), np.average(gaps[chosen], axis=0, weights=weights)

    overall, usual = extent(labels >= 0)
    edges, variances = np.full(len(centres), overall), np.tile(usual, (len(centres), 1))
    for state in np.unique(labels):
        edges[state], variances[state] = extent(labels == state)
        if (labels == state).sum() < 10:  # a few samples say little of their own extent
            edges[state], variances[state] = max(edges[state], overall), usual

    fine, reach = 1 << CENTRE_FRACTION, max(2 * np.sqrt(squares.max()), _HEADROOM * overall)
    shift = min(np.ceil(np.log2(fine * reach / LARGEST_GAP)), np.log2(fine * overall / _FINEST))
    shift = max(0, int(shift))
    units = np.ceil(np.minimum(fine * edges / 2**shift, LARGEST_GAP) ** 2 / 100).astype(np.uint32)
    modes = Modes(np.bincount(labels, cloud.weights, len(centres)).clip(1), centres, variances)
    baseline = Baseline(space, modes, np.arange(len(modes)), plain_names(len(modes)))
    found = replace(Centroids.of(baseline, sketcher), shift=shift, units=units)
    return found if len(modes) <= MOST_MODES else replace(found, baseline=None)


def _about_range(sketch: Sketch) -> Iterator[str]:
    if sketch.sums.low.min() == -32768 or sketch.sums.high.max() == 32767:
        yield (
            "some values reached the end of the encoder's 16-bit range and count as if they "
            f"stopped there; remove them if they are glitches, or else {_RECALIBRATE}"
        )


def _disagree(clouds: Sequence[Cloud], centres: Array, random: Generator) -> bool:
    """Each cloud is one fit's picture of the data. Would it have chosen other centres?"""
    ours = sum(cloud.error(centres) for cloud in clouds)
    own = sum(
        min(map(cloud.error, [cloud.settled(centres), cloud.k_means(len(centres), 3, random)]))
        for cloud in clouds
    )
    return bool(ours > _DISAGREEMENT * own + 0.05 * sum(cloud.weights.sum() for cloud in clouds))


def _about_sketch(seen: Observation, k: int, disagree: bool) -> Iterator[str]:
    """A small or ill-scaled sketch often decodes well, and is blamed only if its fits disagree."""
    size, unknowns = 2 * len(seen.values), k * len(seen.mean)
    ratio = seen.spread / seen.calibration.spread
    fewest, widest = _USUALLY_ENOUGH if disagree else _NEVER_ENOUGH
    if few := size < fewest * unknowns:
        yield (
            f"the sketch has {size:,} sums, and {k} clusters call for "
            f"{_USUALLY_ENOUGH[0] * unknowns:,}; ask for fewer clusters, or make a larger sketch"
        )
    if k > 1 and max(ratio, 1 / ratio) > widest:
        yield (
            f"the data is spread {ratio:.2g} times as widely as what the encoder was calibrated "
            f"on; {_RECALIBRATE}"
        )
    elif disagree and not few:
        yield (
            "independent fits of the sketch disagree about the clusters; ask for fewer, make a "
            "larger sketch, or calibrate on data that shows every state"
        )


def _about_outliers(sketch: Sketch, cloud: Cloud, centres: Array) -> Iterator[str]:
    """A mixture cannot place a handful of windows, yet they may be most of the squared error."""
    sums, far = sketch.sums, sketch.sums.far.astype(float)
    beyond = np.maximum(sums.high - cloud.points.max(axis=0), cloud.points.min(axis=0) - sums.low)
    variance = np.average((cloud.points - sums.mean) ** 2, axis=0, weights=cloud.weights)
    missing = (sums.variance - variance).clip(0).sum() * sums.windows
    error = cloud.error(centres)
    unplaced = max(missing, 4 * beyond.max() ** 2 * (not len(far))) > 0.2 * error
    shares = np.bincount(cloud.nearest(centres), cloud.weights) / sums.windows
    if (beyond.max() > 0 and unplaced) or (not len(far) and 0 < shares.min() < _RARE):
        remedy = "keep the far list, or remove them" if not len(far) else "remove the glitches"
        yield f"a few windows lie far from all the clusters and could not be placed; {remedy}"


class Lift:
    """A point y stands for the features `y @ matrix + offset`, in the user's units.

    After a projection, that is the nearest to the calibration's mean of all that give y.
    """

    def __init__(self, sketcher: Sketcher) -> None:
        input, count = sketcher.input, sketcher.input.n_features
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

        self.names, self.summarised = input.feature_names(), feature_space(input).summarised
        scale, shift = np.ones(count), np.zeros(count)
        self.units: dict[int, str] = {}  # of the features that are in their channel's unit
        for feature, channel in self._channels(input):
            scale[feature] = np.resize(input.scale, input.channels)[channel]
            shift[feature] = np.resize(input.offset, input.channels)[channel]
            self.units[feature] = input.units[channel] if input.units else ""
        self.matrix, self.offset = matrix / scale, offset / scale + shift
        self.weights = weights * scale  # what a difference in each counts for, in sketched units

    def _channels(self, input: Input) -> list[tuple[int, int]]:
        """The features that have a channel's unit, and that channel. Of a window's, levels do."""
        if input.window == 1:
            return list(enumerate(range(input.channels)))
        numbers = [str(index) for index in range(input.channels)]
        names = feature_names(input.window, numbers) if self.summarised else []
        return [(at, int(found[1])) for at, found in enumerate(map(_LEVEL.match, names)) if found]

    def __call__(self, points: Array) -> Array:
        return np.asarray(points @ self.matrix + self.offset)

    def notable(self, step: Array, least: float, most: int) -> list[int]:
        """The features that change most along a step, if that is over `least` a dimension."""
        least *= np.sqrt(len(step) / len(self.names))
        sizes = np.abs(step @ self.matrix) * self.weights
        ranked = np.argsort(-sizes, kind="stable")[:most]
        return [int(i) for i in ranked if sizes[i] > max(least, _NOTABLE * sizes.max())]

    def describe(self, centre: Array, mean: Array, spread: float) -> str:
        """What sets a centre apart from the mean of all windows."""
        values, usual, traits = self(centre), self(mean), []
        notable = self.notable(centre - mean, _NOTABLE * spread, len(self.names))
        if self.summarised:
            notable.sort(key=lambda i: not _PLAIN.search(self.names[i]))
        for i in notable[:_TRAITS]:
            traits.append(f"{'high' if values[i] > usual[i] else 'low'} {self.names[i]}")
            if i in self.units:
                digits = ".4g" if abs(values[i]) < 1000 else ".0f"
                traits[-1] += f" ({values[i]:{digits}} {self.units[i]}".rstrip() + ")"
        return ", ".join(traits) or "near the average of all windows"
