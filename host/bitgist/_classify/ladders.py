"""The learners of ladders, for vectors and for frames of motion: alone, or joined with tables."""

from dataclasses import replace

import numpy as np

from bitgist._classify.descent import Draw, Schedule, fit_ladders
from bitgist._classify.examples import (
    Candidate,
    Examples,
    Progress,
    bare_model_bytes,
    class_weights,
    most_that_fit,
    part_of,
    remembering,
)
from bitgist._classify.motion import PLENTY, augment, synthetic_negatives
from bitgist._classify.tables import MOST_TUPLES, SoftmaxLearner
from bitgist._core.arrays import Array, chunks
from bitgist._core.ladders import SCALING, Ladders, Patches, pooled
from bitgist._core.model import Model
from bitgist_shared.ladders import MOST_GAIN, MOST_INPUTS

_LEVELS = 24  # in one deviation of a feature or a band
NOISE = 1.5  # on a vector, in deviations, over the fourth root of the number of rows
_STOCK = 2048  # vectors of noise
_MOST_WORK = 400_000_000  # steps times units times inputs, which is about 8 seconds
_MOST_COPIES = 40_000
_STRANGER_SHARE = 0.03  # of made-up stillness and shaking. More costs a small model accuracy
_SMOOTHING = 0.1  # the share of a label that is spread over all classes

_FEWEST_A_CLASS = 3  # rows, on average. With fewer, what ladders learn is noise
_LEAST_BYTES = 1000  # beside what their scalings and classes take
_FEWEST_TUPLES = 24  # that are worth joining
_ENOUGH_TUPLES, _ROWS_A_TUPLE = 128, 16  # beside ladders, more tuples need more rows to pay
_FEWEST_UNITS, _MOST_UNITS, _MOST_FRAMED_UNITS = 200, 800, 400
_ROWS_A_UNIT = 8

LADDERS, _FEWER, _TABLES = "ladders", "fewer ladders", "tables"
# How far the ladders count, against the tables.
_JOINED = {"tables, with some ladders": 0.4, "ladders and tables": 0.75}


def suit_ladders(examples: Examples, budget: int | None) -> bool:
    """Whether ladders can read these examples, and have enough rows and bytes to learn."""
    input, classes = examples.input, len(examples.classes)
    scalings = 4 * min(input.channels, MOST_INPUTS)
    fixed = bare_model_bytes(input, examples.classes) + scalings + 16 * classes
    return (
        bool(_row_lengths(input.channels))
        and len(examples.labels) >= _FEWEST_A_CLASS * classes
        and (budget is None or budget >= 2 * fixed + _LEAST_BYTES)
    )


def _row_lengths(features: int) -> list[int]:
    """The ways to pool so many features that a unit can read them. 0 leaves them as they are."""
    if features <= MOST_INPUTS:
        return [0]
    lengths = range(2, features // 2 + 1, 2) if features <= 4 * MOST_INPUTS else ()
    return [row for row in lengths if not features % (2 * row)]


def patches_for(observed: Array) -> Patches:
    """The scaling of these features or frames. Pooling adds the features that differ least."""
    sample = observed[:: 1 + len(observed) // 4000].astype(np.float32)
    stride, row, values = None, 0, sample.reshape(-1, sample.shape[-1])
    if sample.ndim == 3:
        stride = (sample.shape[1] + 3) // 16  # leaves a unit about a quarter of the window to read
    elif row := max(_row_lengths(sample.shape[1]), key=lambda row: pooled(sample, row).var()):
        values = pooled(sample, row).reshape(-1, 1)
    spread = values.std(axis=0)
    # The floor keeps a feature that hardly ever moves from outweighing all the others.
    floor = np.minimum(np.median(spread), np.ptp(values, axis=0) / 4) * (stride is None)
    gains = _LEVELS / np.maximum(np.maximum(spread, floor), 0.1)
    scalings = np.zeros(len(gains), SCALING)
    scalings["centre"] = np.rint(values.mean(axis=0) / (4 if row else 1))
    scalings["shift"] = np.log2(255 / gains)
    scalings["gain"] = np.rint(gains * 2.0 ** scalings["shift"])
    return Patches(scalings, stride, row)


class LadderLearner:
    """It reads the frames of the examples' input if that has any, and otherwise the features."""

    def __init__(
        self, examples: Examples, budget: int | None, reserved: int, rng: np.random.Generator
    ) -> None:
        self._examples, self._rng = examples, rng
        input, rows = examples.input, len(examples.labels)
        self._observed = np.asarray(examples.features) if input.vectors else examples.frames()
        self._patches = patches_for(self._observed)
        most = _MOST_UNITS if input.vectors else _MOST_FRAMED_UNITS
        wanted = int(np.clip(rows // _ROWS_A_UNIT, _FEWEST_UNITS, most))
        self.units = most_that_fit(lambda units: reserved + self.size(units), budget, wanted)
        self.variants = {_FEWER: 0.3} if self.units >= 2 * _FEWEST_UNITS else {}
        self.variants[LADDERS] = 1.0

    def size(self, units: int) -> int:
        """The bytes of a model with this many."""
        classes, none = len(self._examples.classes), np.zeros((units, 1), np.int8)
        head = np.zeros((units, classes), int), np.zeros(classes, int)
        ladders = Ladders(self._patches, none, none, none[:, 0], none[:, 0], *head)
        return len(self._model(ladders, 1).to_bytes())

    def fit(self, variant: str, rows: Array, progress: Progress) -> Candidate:
        units = _FEWEST_UNITS if variant == _FEWER else self.units
        if self._examples.input.vectors:
            most = min(6000, _MOST_WORK // (units * self._patches.levels(self._observed[:1]).size))
            batch = int(np.clip(2 * len(rows), 64, 256))
            schedule = Schedule(int(np.clip(len(rows) // 2, 100, most)), batch, 0.03)
            if len(rows) < 2 * PLENTY:  # long, low ladders draw smoother borders
                schedule = schedule._replace(length=3, foot=0)
            draw = self._noisy(rows)
        else:
            schedule = Schedule(int(np.clip(3 * len(rows) // 4, 250, 1600)), 64, 0.06)
            draw = self._varied(rows, min(_MOST_COPIES, schedule.steps * schedule.batch // 2))
        ladders, unit = fit_ladders(self._patches, draw, units, schedule, self._rng, progress)
        values = remembering(lambda rows: ladders.values(self._observed[rows]))
        return Candidate(self._model(ladders, unit), values=values)

    def _model(self, ladders: Ladders, temperature: float) -> Model:
        bare = Model.of_motifs(self._examples.input, None, self._examples.classes, temperature)
        return replace(bare, ladders=ladders)

    def _sources(self, rows: Array, count: int) -> Array:
        """This many places in `rows`, shared out by the weights of their classes."""
        edges = class_weights(self._examples.labels[rows]).cumsum()
        return np.asarray(np.searchsorted(edges, (np.arange(count) + 0.5) / count * edges[-1]))

    def _targets(self, smoothing: float) -> Array:
        """A row for each class, and a last one on which no class stands out."""
        classes = len(self._examples.classes)
        sure = np.eye(classes + 1, classes, dtype=np.float32) * (1 - smoothing)
        return np.asarray(sure + (1 - sure.sum(axis=1, keepdims=True)) / classes)

    def _noisy(self, rows: Array) -> Draw:
        rng, labels = self._rng, self._examples.labels[rows]
        parts = chunks(len(rows), self._observed.shape[1])
        levels = np.vstack([self._patches.levels(self._observed[rows[part]]) for part in parts])
        noise = rng.standard_normal((_STOCK, levels.shape[1]), np.float32)
        noise *= NOISE * _LEVELS / len(rows) ** 0.25
        sources = self._sources(rows, 8 * len(rows))
        targets = self._targets(_SMOOTHING * (len(rows) < PLENTY))

        def draw(count: int) -> tuple[Array, Array]:
            some = sources[rng.integers(len(sources), size=count)]
            return levels[some] + noise[rng.integers(_STOCK, size=count)], targets[labels[some]]

        return draw

    def _varied(self, rows: Array, copies: int) -> Draw:
        rng, examples, targets = self._rng, self._examples, self._targets(_SMOOTHING)
        assert examples.samples
        used, sources = np.unique(rows[self._sources(rows, copies)], return_inverse=True)
        labels = examples.labels[used]
        varied = augment(examples.input, examples.samples(used), labels, sources, rng)
        others = synthetic_negatives(varied, int(_STRANGER_SHARE * copies), rng)
        levels = self._patches.levels(np.vstack([varied, others]))
        labels = np.append(labels[sources], np.full(len(others), len(examples.classes)))

        def draw(count: int) -> tuple[Array, Array]:
            some = rng.integers(len(levels), size=count)
            return levels[some].astype(np.float32), targets[labels[some]]

        return draw


class JoinedLearner:
    """Ladders, tables, and sums of the two, which need no fit of their own.

    `alone` is the examples with the input of a model that has no tables. `reserved` is the bytes
    that rules add to a model with tables, and to one without.
    """

    def __init__(
        self,
        examples: Examples,
        alone: Examples,
        budget: int | None,
        reserved: tuple[int, int],
        rng: np.random.Generator,
    ) -> None:
        plenty = len(examples.labels) >= PLENTY  # with fewer, ladders alone trail tables
        left = 0 if plenty or budget is None else budget // 2  # for the tables, at least
        self._ladders = ladders = LadderLearner(alone, budget, reserved[1] + left, rng)
        taken = reserved[0] + ladders.size(ladders.units)
        tuple_bytes = 8 * len(examples.classes) + 40
        joined = budget is None or budget - taken >= _FEWEST_TUPLES * tuple_bytes
        most = int(np.clip(len(examples.labels) // _ROWS_A_TUPLE, _ENOUGH_TUPLES, MOST_TUPLES))
        self._tables = SoftmaxLearner(examples, budget, taken if joined else reserved[0], rng, most)
        # The last is the favourite.
        self.variants = {_TABLES: 1.0} | ladders.variants | dict.fromkeys(_JOINED, 0.01)
        if not joined:
            parts = {_TABLES: 1.0}, ladders.variants
            self.variants = parts[0] | parts[1] if plenty else parts[1] | parts[0]
        self._input, self._rows = examples.input, np.zeros(0, int)
        self._fitted: dict[str, Candidate] = {}

    def fit(self, variant: str, rows: Array, progress: Progress) -> Candidate:
        if rows is not self._rows:
            self._rows, self._fitted = rows, {}
        if variant not in self._fitted:
            self._fitted[variant] = self._fit(variant, rows, progress)
        return self._fitted[variant]

    def _fit(self, variant: str, rows: Array, progress: Progress) -> Candidate:
        if variant == _TABLES:
            tables = self._tables.fit(list(self._tables.variants)[-1], rows, progress)
            input = self._input
            summary = input.suited(None, input.window, input.hop)  # which makes no frames
            model = replace(tables.model, encoder=replace(tables.model.encoder, input=summary))
            return Candidate(model, remembering(tables.patterns))
        if variant not in _JOINED:
            return self._ladders.fit(variant, rows, progress)
        first = self.fit(LADDERS, rows, part_of(progress, 0, 0.5))
        tables, share = self.fit(_TABLES, rows, part_of(progress, 0.5, 1)), _JOINED[variant]
        assert first.model.ladders
        unit = share * first.model.temperature
        gain = int(np.clip(round((1 - share) * tables.model.temperature / unit), 1, MOST_GAIN))
        ladders = replace(first.model.ladders, table_gain=gain)
        encoder = replace(tables.model.encoder, input=self._input)
        model = replace(tables.model, encoder=encoder, ladders=ladders, temperature=unit)
        return Candidate(model, tables.patterns, first.values)
