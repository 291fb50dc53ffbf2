"""Learners of lookup tables: naive Bayes on counts, and tuples with jointly fitted entries."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bitgist._classify import bits, unknown
from bitgist._classify.bits import random_bits, screened
from bitgist._classify.codes import TALLY_WIDTH, recovered_features, tally_bits
from bitgist._classify.examples import (
    Candidate,
    Examples,
    Progress,
    class_weights,
    most_that_fit,
    nibble_model_bytes,
    part_of,
    softmax,
)
from bitgist._core.arrays import Array, chunks, saturate
from bitgist._core.encoder import NEVER_SEEN, NibbleTables, TapEncoder, pack_bits
from bitgist._core.input import Input
from bitgist._core.model import Model
from bitgist_shared.encoders import MOST_TAPS

_BATCH = 256
_FASTEST = 0.3
_ROUNDED_SHARE = 0.25  # the last steps see the entries as the board will, rounded
_UNCLIPPED = 0.98  # the share of patterns whose entries fit the 15 levels

_SMOOTHING = 0.1  # windows added to each pattern of the smallest class

_NEIGHBOURS = 10
_SEARCHED = 1000  # rows of a class among which neighbours are sought
_REACH = 0.5  # the deviation of a move, as a share of the way to the neighbour
_CROSSOVER = 0.3  # the share of a code's bits that a neighbour supplies

WIDTH = 4
MOST_TUPLES = 360  # about 50,000 cycles on a Cortex-M0+
_MOST_ROWS = 120_000  # more teach a model this small nothing new
_FEWEST_TO_GROW = 30  # windows
_MOST_TO_VARY = 20_000
_CONTESTANTS = 8  # random bits for each one that is kept
_POOL = 4096
_FEW_TUPLES = 150  # so few are short of room, not of data, and gain from a second pass
_REGROW_BELOW = 0.9  # tuples grown on this share of the rows are as good as new ones


class Regularisation(NamedTuple):
    """What keeps the entries from fitting noise."""

    dropout: float  # the share of the tables that each step does without
    travel: float  # the learning rate times the steps


def fit_entries(
    patterns: Array,
    labels: Array,
    weights: Array,
    shape: tuple[int, int],
    regularisation: Regularisation,
    steps: int,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[NibbleTables, float]:
    """Tables of `shape` (patterns, classes) for weighted rows, and the log-odds of one level."""
    from scipy import sparse  # slow to import, and `record` has no need of it

    (count, classes), tuples = shape, patterns.shape[1]
    seen = pattern_counts(patterns, labels, shape).transpose(1, 2, 0).reshape(-1, classes) > 0
    entries = np.zeros(seen.shape, np.float32)
    squares = np.zeros_like(entries)
    kept = max(1, round(tuples * (1 - regularisation.dropout)))
    ones, starts = np.ones(_BATCH * kept, np.float32), np.arange(_BATCH + 1, dtype=np.int32) * kept
    batches = rng.choice(len(labels), (steps, _BATCH), p=weights / weights.sum())
    rate, level = min(_FASTEST, regularisation.travel / steps) / tuples**0.5, None
    for step, rows in enumerate(batches):
        if level is None and step >= (1 - _ROUNDED_SHARE) * steps:
            level = align(entries, seen)
        used = entries if level is None else rounded(entries, seen, level) * level
        some = rng.permutation(tuples)[:kept].astype(np.int32)
        cells = patterns[rows].take(some, axis=1) + some * count
        shown = sparse.csr_array((ones, cells.ravel(), starts), shape=(_BATCH, len(entries)))
        errors = softmax(shown @ used * (tuples / kept))
        errors[np.arange(_BATCH), labels[rows]] -= 1
        gradient = shown.T @ errors
        squares += 0.01 * (np.square(gradient) - squares)
        entries -= rate * (1 - step / steps) * gradient / (np.sqrt(squares) + 0.1)
        progress((step + 1) / steps)
    assert level is not None
    return NibbleTables(rounded(entries, seen, level).astype(np.int8).reshape(-1, *shape)), level


def pattern_counts(patterns: Array, labels: Array, shape: tuple[int, int]) -> Array:
    """int64 (classes, tuples, patterns), as a tally holds them."""
    count, classes = shape
    first = labels.astype(np.intp) * count
    columns = np.ascontiguousarray(patterns.T)
    counts = np.array([np.bincount(first + shown, minlength=classes * count) for shown in columns])
    return counts.reshape(-1, classes, count).transpose(1, 0, 2)


def align(entries: Array, seen: Array) -> float:
    """Choose the size of a level, and shift each row (a pattern) in place to fit the levels.

    Adding a constant to a row changes no label. A row with classes that never showed the pattern
    is shifted to put those at NEVER_SEEN, so that marking them costs next to nothing.
    """
    low, high = entries.min(axis=1), entries.max(axis=1)
    spans = (high - low)[seen.any(axis=1)]
    level = max(1e-6, float(np.quantile(spans, _UNCLIPPED)) / 14)
    unseen = (~seen).sum(axis=1)
    floor = np.where(seen, 0, entries).sum(axis=1) / np.maximum(unseen, 1)
    entries -= np.where(unseen, floor - NEVER_SEEN * level, (low + high) / 2)[:, None]
    return level


def rounded(entries: Array, seen: Array, level: float) -> Array:
    return np.where(seen, np.clip(np.rint(entries / level), -7, 7), np.float32(NEVER_SEEN))


def tally_patterns(examples: Examples, rows: Array, tuples: Array) -> Array:
    """What a board would have counted for these windows."""
    parts = (rows[part] for part in chunks(len(rows), 8 * tuples.size))
    return np.vstack(
        [pack_bits(examples.bits(some)[:, tuples.ravel()], TALLY_WIDTH) for some in parts]
    )


def tally(examples: Examples, rows: Array) -> Array:
    """The examples' tallies with these windows counted in, less the tuples that hold fences."""
    assert examples.encoder is not None
    tuples = tally_bits(examples.encoder)
    shape = 1 << TALLY_WIDTH, len(examples.classes)
    counts = pattern_counts(tally_patterns(examples, rows, tuples), examples.labels[rows], shape)
    if examples.tallies is not None:
        counts = counts + examples.tallies
    return counts[:, : len(informative_tuples(examples))]


def informative_tuples(examples: Examples) -> Array:
    assert examples.encoder is not None
    tuples = tally_bits(examples.encoder)
    return np.asarray(tuples[tuples[:, 0] >= 2 * len(unknown.fenced_features(examples.encoder))])


class CountsLearner:
    def __init__(self, examples: Examples, budget: int | None, reserved: int) -> None:
        assert examples.encoder is not None
        self._examples, self._encoder = examples, examples.encoder
        self._tuples = informative_tuples(examples)
        self._kept = most_that_fit(
            lambda tuples: (
                reserved + nibble_model_bytes(self._encoder, TALLY_WIDTH, tuples, examples.classes)
            ),
            budget,
            len(self._tuples),
        )
        self.variants = {"tallied tuples": 1.0}

    def fit(self, variant: str, rows: Array, progress: Progress) -> Candidate:
        counts = tally(self._examples, rows).transpose(1, 2, 0)
        totals = counts[0].sum(axis=0)
        # Smoothing in proportion keeps a small class from winning every pattern that none showed.
        shares = counts / totals + _SMOOTHING / totals.min()
        information = (shares * np.log(shares / shares.mean(axis=2, keepdims=True))).sum(
            axis=(1, 2)
        )
        best = np.argsort(-information, kind="stable")[: self._kept]
        entries = np.log(shares[best]).reshape(-1, len(totals))
        seen = counts[best].reshape(entries.shape) > 0
        level = align(entries, seen)
        levels = rounded(entries, seen, level).astype(np.int8).reshape(len(best), -1, len(totals))
        tuples = self._tuples[best]
        model = Model(
            self._encoder.select(tuples, TALLY_WIDTH),
            NibbleTables(levels),
            self._examples.classes,
            temperature=level / len(best) ** 0.75,  # tuples are far from independent
        )
        progress(1.0)
        return Candidate(model, lambda rows: tally_patterns(self._examples, rows, tuples))


def nearest(values: Array, labels: Array, rng: np.random.Generator) -> Array:
    """For each row, the indices of the nearest rows with its label, itself among them."""
    spread = values.std(axis=0)
    # The floor keeps a feature that hardly ever moves from outweighing all the others.
    points = ((values - values.mean(axis=0)) / _floored(spread)).astype(np.float32)
    found = np.empty((len(values), _NEIGHBOURS), np.intp)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        searched = rng.permutation(members)[:_SEARCHED]
        others, count = points[searched], min(_NEIGHBOURS, len(searched))
        for part in chunks(len(members), len(searched)):
            distances = np.square(others).sum(axis=1) - 2 * points[members[part]] @ others.T
            closest = np.argpartition(distances, count - 1, axis=1)
            found[members[part]] = searched[closest[:, np.arange(_NEIGHBOURS) % count]]
    return found


def augment(values: Array, neighbours: Array, rows: Array, rng: np.random.Generator) -> Array:
    """A variant of each of these rows. Bits (uint8) are swapped, and features are moved."""

    def neighbour() -> Array:
        return np.asarray(values[neighbours[rows, rng.integers(_NEIGHBOURS, size=len(rows))]])

    own = values[rows]
    if values.dtype == np.uint8:
        swapped = rng.integers(256, size=own.shape, dtype=np.uint8) < 256 * _CROSSOVER
        return np.asarray(own ^ (own ^ neighbour()) & swapped)
    start = own.astype(np.float32)
    moves = _REACH * rng.standard_normal((2, len(rows), 1), np.float32)
    return saturate(np.rint(start + sum(move * (neighbour() - start) for move in moves)))


def _floored(spread: Array) -> Array:
    return np.asarray(np.maximum(spread, max(1e-3, np.median(spread) / 2)))


_LOOSE = Regularisation(dropout=0.3, travel=100)


_FIRM = Regularisation(dropout=0.5, travel=30)


@dataclass(frozen=True)
class _Variant:
    grown: bool
    varied: bool
    work: float


# The last that applies is the favourite: it does best on new people and on small sets.
_VARIANTS = {
    "random tuples, varied examples": _Variant(grown=False, varied=True, work=1),
    "greedy tuples": _Variant(grown=True, varied=False, work=6),
    "greedy tuples, varied examples": _Variant(grown=True, varied=True, work=1),
}


class SoftmaxLearner:
    """It designs bits for the features, kept or recovered, or else chooses among recorded bits."""

    def __init__(
        self,
        examples: Examples,
        budget: int | None,
        reserved: int,
        rng: np.random.Generator,
        most: int = MOST_TUPLES,
    ) -> None:
        self._examples, self._rng = examples, rng
        self._features = examples.features
        if self._features is None:
            self._features = recovered_features(examples)
        self._recorded = examples.encoder if self._features is None else None
        one_bit = np.zeros(1, np.int16), 1, np.zeros((1, MOST_TAPS), int)
        like = self._recorded or TapEncoder(examples.input, *one_bit)
        self._tuples = most_that_fit(
            lambda tuples: reserved + nibble_model_bytes(like, WIDTH, tuples, examples.classes),
            budget,
            most,
        )
        self._grown: tuple[Array, TapEncoder] | None = None
        rows = len(examples.labels)
        self.variants = {
            name: variant.work
            for name, variant in _VARIANTS.items()
            if (rows >= _FEWEST_TO_GROW or not variant.grown)
            and (rows <= _MOST_TO_VARY or not (variant.grown and variant.varied))
        }

    def fit(self, variant: str, rows: Array, progress: Progress) -> Candidate:
        plan, classes = _VARIANTS[variant], self._examples.classes
        used = self._capped(rows)
        values, labels = self._values(used), self._examples.labels[used]
        weights = class_weights(labels)
        if not plan.grown:
            bits = self._screened(values, labels)
        elif self._grown and _mostly(self._grown[0], rows):
            bits = self._grown[1]
        else:
            bits = self._grow(values, labels, weights, part_of(progress, 0, 0.85))
            self._grown = rows, bits
            progress = part_of(progress, 0.85, 1)

        patterns = bits.encode(values)
        if plan.varied and len(rows) <= _MOST_TO_VARY:
            sources = self._rng.choice(len(used), _variants(len(used)), p=weights / weights.sum())
            near = nearest(values, labels, self._rng)
            variants = [
                bits.encode(augment(values, near, sources[part], self._rng))
                for part in chunks(len(sources), values.shape[1])
            ]
            patterns, labels = np.vstack([patterns, *variants]), np.append(labels, labels[sources])
            weights = np.append(weights / weights.mean(), np.ones(len(sources)))
        shape, steps = (1 << WIDTH, len(classes)), _steps(len(used))
        regularisation = _FIRM if plan.varied else _LOOSE
        tables, level = fit_entries(
            patterns, labels, weights, shape, regularisation, steps, self._rng, progress
        )
        encoder = self._recorded.select(bits.taps[:, 0], WIDTH) if self._recorded else bits
        model = Model(encoder, tables, classes, temperature=level)
        return Candidate(model, lambda rows: bits.encode(self._values(rows)))

    def _values(self, rows: Array) -> Array:
        features = self._features
        return self._examples.bits(rows) if features is None else features[rows]

    def _capped(self, rows: Array) -> Array:
        """At most about _MOST_ROWS. The largest classes give up rows first."""
        labels = self._examples.labels[rows]
        if len(rows) <= _MOST_ROWS:
            return rows
        counts = np.bincount(labels)
        each = most_that_fit(lambda cap: np.minimum(counts, cap).sum(), _MOST_ROWS, len(rows))
        return np.asarray(rows[self._rng.random(len(rows)) * counts[labels] < each])

    def _pool(self, values: Array, count: int, taps: int) -> TapEncoder:
        if not self._recorded:
            return random_bits(self._examples.input, values, count, self._rng, taps)
        recorded = self._recorded.n_bits
        free = np.arange(2 * len(unknown.fenced_features(self._recorded)), recorded)
        copies = np.full((len(free), MOST_TAPS), recorded)
        copies[:, 0] = free
        return TapEncoder(Input(recorded), np.zeros(len(free), np.int16), 1, copies)

    def _screened(self, values: Array, labels: Array) -> TapEncoder:
        count = self._tuples * WIDTH * _CONTESTANTS
        pool = self._pool(values, count, MOST_TAPS)
        contests = (self._rng.permutation(count + pool.n_bits) % pool.n_bits)[:count]
        winners = screened(pool, values, labels, contests.reshape(-1, _CONTESTANTS))
        return pool.select(winners, WIDTH)

    def _grow(self, values: Array, labels: Array, weights: Array, progress: Progress) -> TapEncoder:
        # Improving bits on few rows only fits their noise, and recorded bits cannot change.
        rounds = 0 if self._recorded else min(8, len(values) // 1400)
        effort = bits.Effort(
            rows=int(np.clip(len(values) // 4, 512, 6144)),
            candidates=128 if self._recorded else 48,
            rounds=rounds,
            passes=2 if rounds >= (1 if self._tuples <= _FEW_TUPLES else 6) else 1,
            shrinkage=min(0.5, 35 / self._tuples * min(1, 0.3 + len(values) / 6000)),
        )
        pool = self._pool(values, _POOL, 2 if rounds else MOST_TAPS)
        shape = self._tuples, WIDTH
        return bits.grow(pool, values, labels, weights, shape, effort, self._rng, progress)


def _mostly(part: Array, rows: Array) -> bool:
    return len(part) >= _REGROW_BELOW * len(rows) and bool(np.isin(part, rows).all())


def _variants(rows: int) -> int:
    return min(12 * rows, 20_000)


def _steps(rows: int) -> int:
    """Ten passes over many rows, and more passes over few."""
    return int(max(rows / 25, min(600, 40 + rows / 3)))
