"""The published method: Needell, Saab and Woolf, Simple Classification using Binary Data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import comb

import numpy as np

from bitgist._classify.codes import PAPER_BITS, TALLY_PATTERNS, TALLY_WIDTH
from bitgist._classify.examples import Budget, Examples, Progress
from bitgist._classify.procedure import Candidate, Learner
from bitgist._classify.tables import informative_tuples, tally
from bitgist._core.arrays import Array
from bitgist._core.encoder import LayeredTables, tuple_patterns
from bitgist._core.model import Model
from bitgist._errors import BitgistError
from bitgist_shared import limits

PAPER_LAYERS = 20
_LAYERS_TRIED = (1, 2, 4, 6)  # under a budget
_FULL_SCALE = 65535


@dataclass(frozen=True)
class PaperOptions:
    """m and L, where None lets the budget decide; and whether hyperplanes leave the origin."""

    n_bits: int | None = None
    n_layers: int | None = None
    dither: bool = False

    def __post_init__(self) -> None:
        for name, most in {"n_bits": limits.LAYERED_TUPLES, "n_layers": limits.LAYERS}.items():
            value = getattr(self, name)
            whole = isinstance(value, int | np.integer)
            if value is not None and not (whole and 0 < value <= most):
                raise BitgistError(f"{name} is {value!r}; give a whole number from 1 to {most}")
        if self.n_bits and (self.n_layers or 0) > self.n_bits:
            raise BitgistError("n_layers exceeds n_bits, but layer l reads l different bits")
        if (self.n_bits or 0) * (self.n_layers or 0) > limits.LAYERED_TUPLES:
            raise BitgistError(f"n_bits times n_layers must be at most {limits.LAYERED_TUPLES}")


def membership(counted: Array) -> Array:
    """The paper's r, from the counts P of each (pattern, class). It is at most classes - 1."""
    total = counted.sum(axis=1, keepdims=True, dtype=float)
    # In rising order, the sum of a count's distances to the others follows from running sums.
    order = np.argsort(counted, axis=1)
    rising = np.take_along_axis(counted, order, axis=1).astype(float)
    ranks = np.arange(1, counted.shape[1] + 1)
    distances = np.empty_like(rising)
    sums = (2 * ranks - len(ranks)) * rising + total - 2 * rising.cumsum(axis=1)
    np.put_along_axis(distances, order, sums, axis=1)
    return np.asarray(counted / total * (distances / total))


def layered_tables(counted_tuples: Iterator[tuple[Array, Array, Array]]) -> LayeredTables:
    """Tables from each tuple's bits, its patterns seen and their counts by class."""
    tuples, patterns, entries = [], [], []
    for bits, seen, counted in counted_tuples:
        scale = _FULL_SCALE / (counted.shape[1] - 1)
        # Most long patterns belong to one class, which then has the whole scale.
        mixed = np.count_nonzero(counted, axis=1) > 1
        values = (counted > 0) * np.uint16(_FULL_SCALE)
        values[mixed] = np.rint(membership(counted[mixed]) * scale)
        tuples.append(bits)
        patterns.append(seen.astype(np.uint32))
        entries.append(values)
    return LayeredTables(tuples, patterns, entries)


def count_patterns(
    columns: Array, labels: Array, classes: int, bits: Array
) -> tuple[Array, Array, Array]:
    """One tuple's counts, from bits laid out as (bits, windows)."""
    keys = tuple_patterns(columns, bits).astype(np.int64) << 8 | labels
    cells, found = np.unique(keys, return_counts=True)
    new = np.diff(cells >> 8, prepend=-1) > 0
    counted = np.zeros((new.sum(), classes), np.int64)
    counted[new.cumsum() - 1, cells & 255] = found
    return bits, cells[new] >> 8, counted


def _count_tallied(tallies: Array, bits: Array) -> tuple[Array, Array, Array]:
    """The same for bits of one tallied tuple, from counts (tuples, patterns, classes)."""
    shown = tuple_patterns(TALLY_PATTERNS.T, bits % TALLY_WIDTH)
    counted = (np.arange(1 << len(bits))[:, None] == shown) @ tallies[bits[0] // TALLY_WIDTH]
    seen = np.flatnonzero(counted.any(axis=1))
    return bits, seen, counted[seen]


def draw_tuples(
    m: int, layers: int, span: int, rng: np.random.Generator, progress: Progress
) -> Iterator[Array]:
    """m tuples of each length, each from within one run of `span` of the m bits.

    A layer repeats no tuple while it has another, so the first reads each bit once. The paper's
    bound depends on that.
    """
    runs = np.split(np.arange(m), np.arange(span, m, span))
    for length in range(1, layers + 1):
        long_enough = [run for run in runs if len(run) >= length]
        possible = sum(comb(len(run), length) for run in long_enough)
        drawn: set[bytes] = set()
        progress((length - 1) / layers)
        for _ in range(m):
            if len(drawn) == possible:
                drawn.clear()
            before = len(drawn)
            while len(drawn) == before:
                run = long_enough[rng.integers(len(long_enough))]
                bits = np.sort(rng.choice(run, length, replace=False))
                drawn.add(bits.tobytes())
            yield bits


def paper_learner(
    examples: Examples, budget: Budget, rng: np.random.Generator, options: PaperOptions
) -> Learner:
    """With tallies, each tuple is drawn from within one tallied tuple, so L is at most 6."""
    encoder, classes, tallied = examples.encoder, examples.classes, examples.tallies is not None
    assert encoder
    counted = informative_tuples(encoder)
    usable = counted.ravel() if tallied else np.arange(counted.min(), encoder.n_bits)
    windows = len(examples.labels) + int(examples.tallied.sum())

    def size(m: int, layers: int) -> int:
        """With as many table rows as there can be."""
        rows = m * sum(min(2 << layer, windows) for layer in range(layers))
        tuples = [np.arange(1 + index // m) for index in range(m * layers)]
        none = [np.zeros(0)] * len(tuples)
        bare = Model(encoder.select(usable[:m], 1), LayeredTables(tuples, none, none), classes)
        return len(bare.to_bytes()) + 4 * rows + 4 * -(-rows * len(classes) // 2)

    def fit(variant: str, rows: Array, progress: Progress) -> Candidate:
        m, layers = shapes[variant]
        if tallied:
            count = partial(_count_tallied, tally(examples, counted, rows))
        else:
            columns = np.ascontiguousarray(examples.bits(rows)[:, usable[:m]].T)
            count = partial(count_patterns, columns, examples.labels[rows], len(classes))
        tuples = draw_tuples(m, layers, TALLY_WIDTH if tallied else m, rng, progress)
        tables, temperature = layered_tables(map(count, tuples)), 20 / (_FULL_SCALE * m * layers)
        model = Model(encoder.select(usable[:m], 1), tables, classes, temperature=temperature)
        if budget.total is not None:
            budget.check(len(model.to_bytes()), f"the published method with {variant}")
        return Candidate(model, lambda rows: examples.bits(rows)[:, usable[:m]])

    plan = _plan(options, len(usable), tallied, budget, size)
    shapes = {f"m = {m}, L = {layers}": (m, layers) for m, layers in plan}
    return Learner({name: m * layers for name, (m, layers) in shapes.items()}, fit)


def _plan(
    options: PaperOptions, bits: int, tallied: bool, budget: Budget, size: Callable[[int, int], int]
) -> list[tuple[int, int]]:
    """The pairs of m and L to try, with so many bits to use."""
    m, layers = options.n_bits or 0, options.n_layers or 0
    deepest = TALLY_WIDTH if tallied else PAPER_LAYERS
    if max(m, layers) > bits:
        raise BitgistError(f"only {bits} bits were recorded; ask for no more than that")
    if tallied and layers > deepest:
        raise BitgistError(f"tallies count {deepest} bits together, so L is at most {deepest}")
    if m:
        most = min(m, deepest, limits.LAYERED_TUPLES // m)
        return [(m, layers or budget.most(partial(size, m), most))]

    def widest(depth: int) -> int:
        return budget.most(lambda m: size(max(m, depth), depth), min(PAPER_BITS, bits))

    if layers or budget.total is None:
        return [(widest(layers or deepest), layers or deepest)]
    first, *deeper = _LAYERS_TRIED
    depths = [first, *(depth for depth in deeper if size(depth, depth) <= budget.room)]
    return [(widest(depth), depth) for depth in depths]
