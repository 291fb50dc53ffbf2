"""Learners of lookup tables: naive Bayes on counts, and tuples with jointly fitted entries."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse

from bitgist._classify.bits import WIDTH, grow
from bitgist._classify.codes import TALLY_WIDTH, fenced, recovered_features, tally_bits
from bitgist._classify.examples import Budget, Examples, Progress, class_weights, part_of, softmax
from bitgist._classify.procedure import Candidate, Learner
from bitgist._core.arrays import Array, chunks, saturate
from bitgist._core.encoder import NEVER_SEEN, Encoder, NibbleTables, TapEncoder, pack_bits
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

MOST_TUPLES = 360  # about 50,000 cycles on a Cortex-M0+
_MOST_ROWS = 120_000  # more teach a model this small nothing new
_MOST_TO_VARY = 20_000
_REGROW_BELOW = 0.9  # tuples grown on this share of the rows are as good as new ones

# Varied examples do best on new people and on small sets. They reuse the tuples just grown.
_PLAIN, _VARIED = {"greedy tuples": 6.0}, {"greedy tuples, varied examples": 1.0}


def fit_entries(
    patterns: Array,
    labels: Array,
    weights: Array,
    classes: int,
    steps: int,
    firm: bool,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[NibbleTables, float]:
    """Tables for weighted rows, and the log-odds of one level. `firm` regularises them more."""
    # The share of the tables that each step does without, and the learning rate times the steps.
    dropout, travel = (0.5, 30) if firm else (0.3, 100)
    count, tuples = 1 << WIDTH, patterns.shape[1]
    seen = pattern_counts(patterns, labels, count, classes).reshape(-1, classes) > 0
    entries = np.zeros(seen.shape, np.float32)
    squares = np.zeros_like(entries)
    kept = max(1, round(tuples * (1 - dropout)))
    ones, starts = np.ones(_BATCH * kept, np.float32), np.arange(_BATCH + 1, dtype=np.int32) * kept
    batches = rng.choice(len(labels), (steps, _BATCH), p=weights / weights.sum())
    rate, level = min(_FASTEST, travel / steps) / tuples**0.5, None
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
    levels = rounded(entries, seen, level).astype(np.int8)
    return NibbleTables(levels.reshape(tuples, count, classes)), level


def pattern_counts(patterns: Array, labels: Array, count: int, classes: int) -> Array:
    """int64 (tuples, patterns, classes), where a tuple can show `count` patterns."""
    cells = (shown * np.intp(classes) + labels for shown in np.ascontiguousarray(patterns.T))
    counts = np.array([np.bincount(each, minlength=count * classes) for each in cells])
    return counts.reshape(-1, count, classes)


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


def _most_tuples(examples: Examples, like: Encoder, width: int, budget: Budget, most: int) -> int:
    """How many tuples of bits like these fit."""

    def size(tuples: int) -> int:
        encoder = like.select(np.zeros(tuples * width, int), width)
        tables = NibbleTables(np.zeros((tuples, 1 << width, len(examples.classes)), np.int8))
        return len(Model(encoder, tables, examples.classes).to_bytes())

    return budget.most(size, most)


def _tally_patterns(examples: Examples, tuples: Array, rows: Array) -> Array:
    """What a board would have counted for these windows."""
    parts = (examples.bits(rows[part]) for part in chunks(len(rows), 8 * tuples.size))
    return np.vstack([pack_bits(bits[:, tuples.ravel()], TALLY_WIDTH) for bits in parts])


def informative_tuples(encoder: Encoder) -> Array:
    """Those of a tally that hold no fences. They come first."""
    tuples = tally_bits(encoder)
    return np.asarray(tuples[tuples[:, 0] >= 2 * fenced(encoder)])


def tally(examples: Examples, tuples: Array, rows: Array) -> Array:
    """The informative tuples' counts (tuples, patterns, classes), in the tallies and these rows."""
    patterns, labels = _tally_patterns(examples, tuples, rows), examples.labels[rows]
    counts = pattern_counts(patterns, labels, 1 << TALLY_WIDTH, len(examples.classes))
    if examples.tallies is not None:
        counts += examples.tallies[:, : len(tuples)].transpose(1, 2, 0)
    return counts


def counts_learner(examples: Examples, budget: Budget) -> Learner:
    encoder, classes = examples.encoder, len(examples.classes)
    assert encoder
    tuples = informative_tuples(encoder)
    kept = _most_tuples(examples, encoder, TALLY_WIDTH, budget, len(tuples))

    def fit(variant: str, rows: Array, progress: Progress) -> Candidate:
        counts = tally(examples, tuples, rows)
        totals = counts[0].sum(axis=0)
        # Smoothing in proportion keeps a small class from winning every pattern that none showed.
        shares = counts / totals + _SMOOTHING / totals.min()
        information = shares * np.log(shares / shares.mean(axis=2, keepdims=True))
        best = np.argsort(-information.sum(axis=(1, 2)), kind="stable")[:kept]
        entries = np.log(shares[best]).reshape(-1, classes)
        seen = counts[best].reshape(-1, classes) > 0
        level = align(entries, seen)
        levels = rounded(entries, seen, level).astype(np.int8).reshape(kept, -1, classes)
        temperature = level / kept**0.75  # tuples are far from independent
        bits = encoder.select(tuples[best], TALLY_WIDTH)
        model = Model(bits, NibbleTables(levels), examples.classes, temperature=temperature)
        return Candidate(model, partial(_tally_patterns, examples, tuples[best]))

    return Learner({"tallied tuples": 1}, fit)


def _variants(
    values: Array, labels: Array, sources: Array, rng: np.random.Generator
) -> Iterator[Array]:
    """Variants of the rows `sources`, a few at a time, made with neighbours of the same class."""
    spread = values.std(axis=0)
    # The floor keeps a feature that hardly ever moves from outweighing all the others.
    spread = np.maximum(spread, max(1e-3, np.median(spread) / 2))
    points = ((values - values.mean(axis=0)) / spread).astype(np.float32)
    near = np.empty((len(values), _NEIGHBOURS), np.intp)  # a row is among its own
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        searched = rng.permutation(members)[:_SEARCHED]
        others, count = points[searched], min(_NEIGHBOURS, len(searched))
        for part in chunks(len(members), len(searched)):
            distances = np.square(others).sum(axis=1) - 2 * points[members[part]] @ others.T
            closest = np.argpartition(distances, count - 1, axis=1)
            near[members[part]] = searched[closest[:, np.arange(_NEIGHBOURS) % count]]

    def neighbours(rows: Array) -> Array:
        return np.asarray(values[near[rows, rng.integers(_NEIGHBOURS, size=len(rows))]])

    for part in chunks(len(sources), values.shape[1]):
        rows, own = sources[part], values[sources[part]]
        if values.dtype == np.uint8:  # bits are swapped, and features are moved
            swapped = rng.integers(256, size=own.shape, dtype=np.uint8) < 256 * _CROSSOVER
            yield np.where(swapped, neighbours(rows), own)
        else:
            start = own.astype(np.float32)
            moves = _REACH * rng.standard_normal((2, len(rows), 1), np.float32)
            yield saturate(np.rint(start + sum(by * (neighbours(rows) - start) for by in moves)))


def softmax_learner(
    examples: Examples, budget: Budget, rng: np.random.Generator, most: int = MOST_TUPLES
) -> Learner:
    """It designs bits for the features, kept or recovered, or else chooses among recorded bits."""
    features = recovered_features(examples) if examples.features is None else examples.features
    recorded = examples.encoder if features is None else None
    values_of = examples.bits if features is None else features.__getitem__
    source = _as_features(recorded) if recorded else examples.input
    one_bit = TapEncoder(examples.input, np.zeros(1, np.int16), 1, np.zeros((1, MOST_TAPS), int))
    tuples = _most_tuples(examples, recorded or one_bit, WIDTH, budget, most)
    grown, grown_on = one_bit, np.zeros(0, int)

    def fit(variant: str, rows: Array, progress: Progress) -> Candidate:
        nonlocal grown, grown_on
        used = _capped(rows, examples.labels[rows], rng)
        values, labels = values_of(used), examples.labels[used]
        if len(grown_on) < _REGROW_BELOW * len(rows) or not np.isin(grown_on, rows).all():
            grown = grow(source, values, labels, tuples, rng, part_of(progress, 0, 0.85))
            grown_on, progress = rows, part_of(progress, 0.85, 1)
        bits, weights = grown, class_weights(labels)
        patterns = bits.encode(values)
        if varied := variant in _VARIED:
            count = min(12 * len(used), 20_000)
            sources = rng.choice(len(used), count, p=weights / weights.sum())
            more = map(bits.encode, _variants(values, labels, sources, rng))
            patterns, labels = np.vstack([patterns, *more]), np.append(labels, labels[sources])
            weights = np.append(weights / weights.mean(), np.ones(count))
        steps = int(max(len(used) / 25, min(600, 40 + len(used) / 3)))  # ten passes, or more
        tables, level = fit_entries(
            patterns, labels, weights, len(examples.classes), steps, varied, rng, progress
        )
        encoder = recorded.select(bits.taps[:, 0], WIDTH) if recorded else bits
        model = Model(encoder, tables, examples.classes, temperature=level)
        return Candidate(model, lambda rows: bits.encode(values_of(rows)))

    return Learner(_PLAIN | (_VARIED if len(examples.labels) <= _MOST_TO_VARY else {}), fit)


def _as_features(recorded: Encoder) -> TapEncoder:
    """A copy of each recorded bit but the fences, for an input whose features are those bits."""
    free = np.arange(2 * fenced(recorded), recorded.n_bits)
    taps = np.full((len(free), MOST_TAPS), recorded.n_bits)
    taps[:, 0] = free
    return TapEncoder(Input(recorded.n_bits), np.zeros(len(free), np.int16), 1, taps)


def _capped(rows: Array, labels: Array, rng: np.random.Generator) -> Array:
    """At most about _MOST_ROWS. The largest classes give up rows first."""
    if len(rows) <= _MOST_ROWS:
        return rows
    counts = np.bincount(labels)
    each = bisect_right(range(1, len(rows)), _MOST_ROWS, key=lambda cap: counts.clip(0, cap).sum())
    return np.asarray(rows[rng.random(len(rows)) * counts[labels] < each])
