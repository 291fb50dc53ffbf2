"""The published method: Needell, Saab and Woolf, Simple Classification using Binary Data."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import comb

import numpy as np

from bitgist._classify import tables
from bitgist._classify.codes import PAPER_BITS, TALLY_WIDTH
from bitgist._classify.examples import Candidate, Examples, Progress, check_budget, most_that_fit
from bitgist._classify.tables import informative_tuples
from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder, LayeredTables, tuple_patterns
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
            if value is not None and not (
                isinstance(value, int | np.integer) and 0 < value <= most
            ):
                raise BitgistError(f"{name} is {value!r}; give a whole number from 1 to {most}")
        if self.n_bits and self.n_layers:
            if self.n_layers > self.n_bits:
                raise BitgistError("n_layers exceeds n_bits, but layer l reads l different bits")
            if self.n_bits * self.n_layers > limits.LAYERED_TUPLES:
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


def draw_tuples(m: int, layers: int, span: int, rng: np.random.Generator) -> Iterator[Array]:
    """m tuples of each length, each from within one run of `span` of the m bits.

    A layer repeats no tuple while it has another, so the first reads each bit once. The paper's
    bound depends on that.
    """
    runs = np.split(np.arange(m), np.arange(span, m, span))
    for length in range(1, layers + 1):
        long_enough = [run for run in runs if len(run) >= length]
        possible = sum(comb(len(run), length) for run in long_enough)
        drawn: set[bytes] = set()
        for _ in range(m):
            if len(drawn) == possible:
                drawn.clear()
            before = len(drawn)
            while len(drawn) == before:
                run = long_enough[rng.integers(len(long_enough))]
                bits = np.sort(rng.choice(run, length, replace=False))
                drawn.add(bits.tobytes())
            yield bits


class PaperLearner:
    """With tallies, each tuple is drawn from within one tallied tuple, so L is at most 6."""

    def __init__(
        self,
        examples: Examples,
        budget: int | None,
        reserved: int,
        rng: np.random.Generator,
        options: PaperOptions,
    ) -> None:
        assert examples.encoder is not None
        self._examples, self._rng = examples, rng
        self._budget, self._reserved = budget, reserved
        self._encoder: Encoder = examples.encoder
        self._tallied = examples.tallies is not None
        tuples = informative_tuples(examples)
        self._usable = (
            tuples.ravel() if self._tallied else np.arange(tuples.min(), self._encoder.n_bits)
        )
        self._shapes = {f"m = {m}, L = {layers}": (m, layers) for m, layers in self._plan(options)}
        self.variants = {name: float(m * layers) for name, (m, layers) in self._shapes.items()}

    def fit(self, variant: str, rows: Array, progress: Progress) -> Candidate:
        examples, (m, layers) = self._examples, self._shapes[variant]
        used = self._usable[:m]
        count = self._tallied_tuples if self._tallied else self._recorded_tuples
        tuples = draw_tuples(m, layers, TALLY_WIDTH if self._tallied else m, self._rng)

        def watched() -> Iterator[tuple[Array, Array, Array]]:
            for done, counted in enumerate(count(rows, used, tuples)):
                progress((done + 1) / (m * layers))
                yield counted

        tables = layered_tables(watched())
        temperature = 20 / (_FULL_SCALE * m * layers)
        model = Model(
            self._encoder.select(used, 1), tables, examples.classes, temperature=temperature
        )
        needed = self._bytes(m, layers, sum(map(len, tables.patterns)))
        check_budget(needed, self._budget, f"the published method with {variant}")
        return Candidate(model, lambda rows: examples.bits(rows)[:, used])

    def _recorded_tuples(
        self, rows: Array, used: Array, tuples: Iterator[Array]
    ) -> Iterator[tuple[Array, Array, Array]]:
        examples = self._examples
        columns = np.ascontiguousarray(examples.bits(rows)[:, used].T)
        labels = examples.labels[rows]
        for bits in tuples:
            yield count_patterns(columns, labels, len(examples.classes), bits)

    def _tallied_tuples(
        self, rows: Array, used: Array, tuples: Iterator[Array]
    ) -> Iterator[tuple[Array, Array, Array]]:
        tallies = tables.tally(self._examples, rows)
        columns = np.arange(1 << TALLY_WIDTH) >> np.arange(TALLY_WIDTH)[::-1, None] & 1
        for bits in tuples:
            shown = tuple_patterns(columns.astype(np.uint8), bits % TALLY_WIDTH)
            tallied = tallies[:, bits[0] // TALLY_WIDTH]
            counted = (np.arange(1 << len(bits))[:, None] == shown) @ tallied.T
            seen = np.flatnonzero(counted.any(axis=1))
            yield bits, seen, counted[seen]

    def _plan(self, options: PaperOptions) -> list[tuple[int, int]]:
        """The pairs of m and L to try."""
        available = len(self._usable)
        deepest = TALLY_WIDTH if self._tallied else PAPER_LAYERS
        if (options.n_bits or 0) > available or (options.n_layers or 0) > available:
            raise BitgistError(f"only {available} bits were recorded; ask for no more than that")
        if self._tallied and (options.n_layers or 0) > deepest:
            raise BitgistError(f"tallies count {deepest} bits together, so L is at most {deepest}")
        if options.n_bits and options.n_layers:
            return [(options.n_bits, options.n_layers)]
        if m := options.n_bits:
            most = min(m, deepest, limits.LAYERED_TUPLES // m)
            return [(m, most_that_fit(lambda depth: self._bytes(m, depth), self._budget, most))]
        depths = (deepest,) if self._budget is None else _LAYERS_TRIED
        first, *deeper = (options.n_layers,) if options.n_layers else depths
        fitting = [depth for depth in deeper if self._bytes(depth, depth) <= (self._budget or 0)]
        return [(self._most_bits(layers), layers) for layers in (first, *fitting)]

    def _most_bits(self, layers: int) -> int:
        most = min(PAPER_BITS, len(self._usable)) - layers + 1
        spare = most_that_fit(lambda n: self._bytes(layers + n - 1, layers), self._budget, most)
        return layers + spare - 1

    def _bytes(self, m: int, layers: int, rows: int | None = None) -> int:
        """A model's size with this many table rows, or with as many as there can be."""
        examples = self._examples
        if rows is None:
            windows = len(examples.labels) + int(examples.tallied.sum())
            rows = m * sum(min(2 << layer, windows) for layer in range(layers))
        tuples = [np.arange(1 + index // m) for index in range(m * layers)]
        classes = len(examples.classes)
        empty = LayeredTables(
            tuples, [np.zeros(0)] * len(tuples), [np.zeros((0, classes))] * len(tuples)
        )
        bare = Model(self._encoder.select(self._usable[:m], 1), empty, examples.classes)
        return self._reserved + len(bare.to_bytes()) + 4 * rows + 4 * -(-rows * classes // 2)
