"""Choosing the bits of an encoder: at random, or greedily as tuples.

This is gradient boosting with a lookup table as the weak learner. A tuple gains one bit at a
time: the best of some random ones, whose taps and threshold are then improved.
"""

from dataclasses import replace

import numpy as np

from bitgist._classify.examples import Progress, class_weights, softmax
from bitgist._core.arrays import Array, saturate
from bitgist._core.encoder import TapEncoder, pack_bits
from bitgist._core.input import Input
from bitgist_shared.encoders import MOST_TAPS

WIDTH = 4  # bits in a tuple
CALIBRATION_VECTORS = 256
_TAP_CHANCE = 0.7  # of each tap after the first

_POOL = 4096
_FEW_TUPLES = 150  # so few are short of room, not of data, and gain from a second pass
_SIGNS = np.array([1, -1, 1, -1], np.float32)
_PRIOR = 10  # windows' worth of curvature that holds a thinly filled pattern near zero
_SECOND_STEP = 1.5  # times the shrinkage, for a tuple that replaces another
_PROPOSALS = 8  # features tried for a tap
_THRESHOLDS = 32  # tried for each, over two deviations either side of the mean


def random_bits(
    input: Input, features: Array, count: int, rng: np.random.Generator, taps: int = MOST_TAPS
) -> TapEncoder:
    """Bits of up to `taps` features, each true for between 5% and 95% of the vectors."""
    features = features[rng.permutation(len(features))[:CALIBRATION_VECTORS]]
    indices = np.full((count, MOST_TAPS), input.n_features)
    drawn = _alike(features.std(axis=0), (count, taps), rng)
    used = rng.random((count, taps)) < _TAP_CHANCE
    used[:, 0] = True
    for tap in range(1, taps):  # subtracting a feature from itself would leave a constant
        used[:, tap] &= (drawn[:, :tap] != drawn[:, [tap]]).all(axis=1)
    indices[:, :taps] = np.where(used, drawn, input.n_features)
    bits = TapEncoder(input, np.zeros(count, np.int16), 1, indices)
    return replace(bits, thresholds=saturate(random_quantiles(bits.project(features), rng)))


def random_quantiles(projections: Array, rng: np.random.Generator) -> Array:
    """A dither for each column: one of its quantiles, drawn from 5% to 95%, rounded down."""
    ordered = np.sort(projections, axis=0).astype(float)
    columns = np.arange(ordered.shape[1])
    place = rng.uniform(0.05, 0.95, len(columns)) * (len(ordered) - 1)
    below, above = (ordered[side(place).astype(int), columns] for side in (np.floor, np.ceil))
    # A threshold at the maximum would never be exceeded.
    return np.asarray(np.minimum(np.floor(below + place % 1 * (above - below)), ordered[-1] - 1))


def _alike(spread: Array, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Rows of features of like spread. In a sum of unlike ones, only the widest would count."""
    moving = np.flatnonzero(spread > 0) if spread.any() else np.arange(len(spread))
    ranked = moving[np.argsort(spread[moving], kind="stable")]
    ordered = spread[ranked]
    first = rng.integers(len(ranked), size=(shape[0], 1))
    low = np.searchsorted(ordered, ordered[first] / 2)
    high = np.searchsorted(ordered, ordered[first] * 2, side="right")
    return np.asarray(ranked[np.hstack([first, rng.integers(low, high, shape)[:, 1:]])])


def grow(
    source: Input | TapEncoder,
    values: Array,
    labels: Array,
    tuples: int,
    rng: np.random.Generator,
    progress: Progress,
) -> TapEncoder:
    """Tuples of the bits of `source` or, if that is the values' input, of new bits."""
    if isinstance(source, Input):
        rounds = min(8, len(values) // 1400)  # improving bits on few rows only fits their noise
        pool, candidates = random_bits(source, values, _POOL, rng, 2 if rounds else MOST_TAPS), 48
    else:
        pool, candidates, rounds = source, 128, 0  # recorded bits cannot change
    # In a second pass each tuple is chosen again, given all the others.
    passes = 2 if rounds >= (1 if tuples <= _FEW_TUPLES else 6) else 1
    shrinkage = min(0.5, 35 / tuples * min(1, 0.3 + len(values) / 6000))
    columns = np.zeros((values.shape[1] + 1, len(values)), values.dtype)
    columns[:-1] = values.T
    spread = columns[:, :: 1 + len(values) // 4096].std(axis=1, dtype=np.float32)
    targets = (labels[:, None] == np.unique(labels)).astype(np.float32)
    weights = class_weights(labels).astype(np.float32)[:, None]
    scores = np.zeros_like(targets)
    taps = np.zeros((tuples, WIDTH, MOST_TAPS), int)
    thresholds = np.zeros((tuples, WIDTH), np.int16)
    shown = np.zeros((tuples, len(values)), np.uint8)
    entries = np.zeros((tuples, 1 << WIDTH, targets.shape[1]), np.float32)
    for done in range(passes * tuples):
        index, again = done % tuples, done >= tuples
        some = rng.permutation(pool.n_bits)[:candidates]
        offered = pool.taps[some], pool.thresholds[some]
        if again:
            scores -= entries[index].take(shown[index], axis=0)
            offered = np.vstack([offered[0], taps[index]]), np.append(offered[1], thresholds[index])
        chances = softmax(scores)
        # Each class's gradient, then each class's curvature.
        slopes = np.hstack([targets - chances, chances * (1 - chances)]) * weights
        rows, hard = _hard_rows(slopes, rng)
        sample = _Sample(columns.take(rows, axis=1), hard, spread, *offered)
        for place in range(WIDTH):
            taps[index, place], thresholds[index, place] = sample.add_bit(rounds, rng)
        shown[index] = pack_bits(_bits(columns, taps[index], thresholds[index]).T, WIDTH)[:, 0]
        step = shrinkage * (_SECOND_STEP if again else 1)
        entries[index] = step * _entries(shown[index], 1 << WIDTH, slopes)
        scores += entries[index].take(shown[index], axis=0)
        progress((done + 1) / (passes * tuples))
    return TapEncoder(pool.input, thresholds.ravel(), WIDTH, taps.reshape(-1, MOST_TAPS))


def _bits(columns: Array, taps: Array, thresholds: Array) -> Array:
    a, b, c, d = (columns[tap].astype(np.float32, copy=False) for tap in taps.T)
    return np.asarray(a - b + c - d > thresholds[:, None])


def _hard_rows(slopes: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows drawn in proportion to their error, and their slopes weighted to undo that."""
    if len(slopes) <= (count := int(np.clip(len(slopes) // 4, 512, 6144))):
        return np.arange(len(slopes)), slopes
    classes = slopes.shape[1] // 2
    errors = np.abs(slopes[:, :classes]) @ np.ones(classes, np.float32) + np.float32(1e-6)
    running = errors.cumsum(dtype=float)
    step = running[-1] / count
    hits = np.diff(np.floor(running / step + rng.random()), prepend=0)
    rows = np.flatnonzero(hits)
    return rows, slopes[rows] * (hits[rows] * step / errors[rows]).astype(np.float32)[:, None]


def _entries(patterns: Array, count: int, slopes: Array) -> Array:
    """The Newton step for each pattern and class."""
    sums = (patterns == np.arange(count)[:, None]).astype(np.float32) @ slopes
    classes = slopes.shape[1] // 2
    return np.asarray(sums[:, :classes] / (sums[:, classes:] + _PRIOR))


class _Sample:
    """The rows that one tuple is chosen on, and the pattern that each shows so far."""

    def __init__(
        self, columns: Array, slopes: Array, spread: Array, taps: Array, thresholds: Array
    ) -> None:
        self._columns = columns.astype(np.float32)  # sums of four int16 are exact
        self._slopes, self._spread = slopes, spread
        self._patterns, self._count = np.zeros(len(slopes), np.intp), 1
        self._taps, self._thresholds = taps, thresholds  # the candidates
        # A last, constant bit makes a product with these give each pattern's total as well.
        self._bits = np.ones((len(slopes), len(taps) + 1), np.float32)
        self._bits[:, :-1] = _bits(self._columns, taps, thresholds).T

    def add_bit(self, rounds: int, rng: np.random.Generator) -> tuple[Array, float]:
        """The taps and threshold of the best candidate, improved for so many rounds."""
        members = (np.flatnonzero(self._patterns == shown) for shown in range(self._count))
        sums = np.array([self._bits[rows].T @ self._slopes[rows] for rows in members])
        sides = np.concatenate([sums, sums[:, -1:] - sums])[:, :-1]
        gradients, curvatures = np.split(sides, 2, axis=2)
        gains = np.square(gradients) / (np.abs(curvatures) + _PRIOR)
        best = gains.sum(axis=0).sum(axis=1).argmax()
        taps, threshold = self._taps[best], float(self._thresholds[best])
        for turn in range(rounds):
            taps, threshold = self._improved(taps, threshold, turn % len(taps), rng)
        self._patterns = 2 * self._patterns + (_SIGNS @ self._columns[taps] > threshold)
        self._count *= 2
        return taps, threshold

    def _improved(
        self, taps: Array, threshold: float, replaceable: int, rng: np.random.Generator
    ) -> tuple[Array, float]:
        """Add a tap or, if all are in use, replace one; and move the threshold. Never for worse."""
        columns, unused = self._columns, len(self._columns) - 1
        sums = _SIGNS @ columns[taps]
        benefit = self._benefit(sums > threshold)
        kept = taps.copy()
        if unused not in kept:
            kept[replaceable] = unused
        free = np.flatnonzero(kept == unused)

        # The gradient of the benefit with the bit softened: rows near the threshold count most.
        deviation = sums.std() + np.float32(1e-3)
        felt = benefit / (1 + 2 * np.square((sums - threshold) / deviation))
        pull = columns @ (felt - felt.mean()) / np.hypot(self._spread, deviation / 2)
        promise = _SIGNS[free, None] * pull
        features = np.argsort(-promise.max(axis=0))[:_PROPOSALS]
        slots = free[promise[:, features].argmax(axis=0)]

        proposed = _SIGNS @ columns[kept] + _SIGNS[slots, None] * columns[features]
        best, new_threshold, gain = _best_cut(np.vstack([proposed, sums]), benefit, rng)
        if gain <= benefit @ (sums > threshold) or abs(new_threshold) > 32767:
            return taps, threshold
        if best == len(proposed):
            return taps, new_threshold
        kept[slots[best]] = features[best]
        return kept, new_threshold

    def _benefit(self, bit: Array) -> Array:
        """What each row would gain from a 1 rather than a 0, if the table stayed as it is."""
        entries = _entries(2 * self._patterns + bit, 2 * self._count, self._slopes)
        worth = np.hstack([entries, -np.square(entries) / 2])
        change = (worth[1::2] - worth[0::2]).take(self._patterns, axis=0)
        return np.asarray(np.einsum("ij,ij->i", self._slopes, change))


def _best_cut(sums: Array, benefit: Array, rng: np.random.Generator) -> tuple[int, float, float]:
    """The row of sums and the threshold with the most benefit above it, and that benefit."""
    step = np.maximum(1, np.rint(sums.std(axis=1) * 4 / _THRESHOLDS))
    low = np.floor(sums.mean(axis=1) - step * (_THRESHOLDS / 2 + rng.random()))
    bins = np.clip((sums - low[:, None]) / step[:, None], 0, _THRESHOLDS - 1).astype(np.intp)
    weights = benefit.astype(float)
    totals = np.array([np.bincount(row, weights, _THRESHOLDS) for row in bins])
    above = weights.sum() - totals.cumsum(axis=1)[:, :-1]
    best, cut = np.unravel_index(above.argmax(), above.shape)
    return int(best), float(low[best] + (cut + 1) * step[best] - 1), float(above[best, cut])
