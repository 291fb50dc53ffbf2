"""The learners of ladders, for vectors and for frames of motion: alone, or joined with tables."""

from dataclasses import replace
from functools import partial

import numpy as np

from bitgist._classify.descent import Draw, Schedule, fit_ladders
from bitgist._classify.examples import Budget, Examples, Progress, class_weights, part_of
from bitgist._classify.motion import PLENTY, augment, synthetic_negatives
from bitgist._classify.procedure import Candidate, Learner
from bitgist._classify.tables import MOST_TUPLES, softmax_learner
from bitgist._core.arrays import Array, in_chunks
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
    bare = len(Model.of_motifs(input, None, examples.classes).to_bytes())
    fixed = bare + 4 * min(input.channels, MOST_INPUTS) + 16 * classes  # with scalings and biases
    enough = len(examples.labels) >= _FEWEST_A_CLASS * classes
    roomy = Budget(budget).room >= 2 * fixed + _LEAST_BYTES
    return enough and roomy and bool(_row_lengths(input.channels))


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


def ladder_learner(examples: Examples, budget: Budget, rng: np.random.Generator) -> Learner:
    """It reads the frames of the examples' input if that has any, and otherwise the features."""
    input, classes = examples.input, len(examples.classes)
    observed = np.asarray(examples.features) if input.vectors else examples.frames()
    patches, bare = patches_for(observed), Model.of_motifs(input, None, examples.classes)

    def size(units: int) -> int:
        none, head = np.zeros((units, 1), np.int8), np.zeros((units, classes), int)
        ladders = Ladders(patches, none, none, none[:, 0], none[:, 0], head, head[0])
        return len(replace(bare, ladders=ladders).to_bytes())

    limit = _MOST_UNITS if input.vectors else _MOST_FRAMED_UNITS
    most = budget.most(size, int(np.clip(len(observed) // _ROWS_A_UNIT, _FEWEST_UNITS, limit)))

    def fit(variant: str, rows: Array, progress: Progress) -> Candidate:
        units = _FEWEST_UNITS if variant == _FEWER else most
        if input.vectors:
            longest = min(6000, _MOST_WORK // (units * patches.levels(observed[:1]).size))
            batch = int(np.clip(2 * len(rows), 64, 256))
            schedule = Schedule(int(np.clip(len(rows) // 2, 100, longest)), batch, 0.03)
            if len(rows) < 2 * PLENTY:  # long, low ladders draw smoother borders
                schedule = schedule._replace(length=3, foot=0)
            draw = _noisy(examples, patches, rows, rng)
        else:
            schedule = Schedule(int(np.clip(3 * len(rows) // 4, 250, 1600)), 64, 0.06)
            copies = min(_MOST_COPIES, schedule.steps * schedule.batch // 2)
            draw = _varied(examples, patches, rows, copies, rng)
        ladders, unit = fit_ladders(patches, draw, units, schedule, rng, progress)
        return Candidate(replace(bare, ladders=ladders, temperature=unit), observed=observed)

    fewer = {_FEWER: 0.3} if most >= 2 * _FEWEST_UNITS else {}
    return Learner(fewer | {LADDERS: 1.0}, fit, size(most))


def _sources(labels: Array, count: int) -> Array:
    """This many places among the labels, shared out by the weights of their classes."""
    edges = class_weights(labels).cumsum()
    return np.asarray(np.searchsorted(edges, (np.arange(count) + 0.5) / count * edges[-1]))


def _targets(classes: int, smoothing: float) -> Array:
    """A row for each class, and a last one on which no class stands out."""
    sure = np.eye(classes + 1, classes, dtype=np.float32) * (1 - smoothing)
    return np.asarray(sure + (1 - sure.sum(axis=1, keepdims=True)) / classes)


def _noisy(examples: Examples, patches: Patches, rows: Array, rng: np.random.Generator) -> Draw:
    features, labels = np.asarray(examples.features), examples.labels[rows]
    levels = in_chunks(lambda some: patches.levels(features[some]), rows, features.shape[1])
    noise = rng.standard_normal((_STOCK, levels.shape[1]), np.float32)
    noise *= NOISE * _LEVELS / len(rows) ** 0.25
    sources = _sources(labels, 8 * len(rows))
    targets = _targets(len(examples.classes), _SMOOTHING * (len(rows) < PLENTY))

    def draw(count: int) -> tuple[Array, Array]:
        some = rng.choice(sources, count)
        return levels[some] + rng.choice(noise, count), targets[labels[some]]

    return draw


def _varied(
    examples: Examples, patches: Patches, rows: Array, copies: int, rng: np.random.Generator
) -> Draw:
    assert examples.samples
    used, sources = np.unique(rows[_sources(examples.labels[rows], copies)], return_inverse=True)
    labels, targets = examples.labels[used], _targets(len(examples.classes), _SMOOTHING)
    varied = augment(examples.input, examples.samples(used), labels, sources, rng)
    others = synthetic_negatives(varied, int(_STRANGER_SHARE * copies), rng)
    levels = patches.levels(np.vstack([varied, others]))
    labels = np.append(labels[sources], np.full(len(others), len(examples.classes)))

    def draw(count: int) -> tuple[Array, Array]:
        some = rng.integers(len(levels), size=count)
        return levels[some].astype(np.float32), targets[labels[some]]

    return draw


def joined_learner(
    examples: Examples, budget: Budget, alone: Examples, own: Budget, rng: np.random.Generator
) -> Learner:
    """Ladders, tables, and sums of the two, which need no fit of their own.

    `alone` and `own` are the examples and the budget of a model that has no tables.
    """
    input, count = examples.input, len(examples.labels)
    left = 0 if count >= PLENTY else (budget.total or 0) // 2  # with few rows, ladders trail tables
    ladders = ladder_learner(alone, own.less(left), rng)
    beside = budget.less(ladders.most_bytes)
    joined = beside.room >= _FEWEST_TUPLES * (8 * len(examples.classes) + 40)
    most = int(np.clip(count // _ROWS_A_TUPLE, _ENOUGH_TUPLES, MOST_TUPLES))
    tables = softmax_learner(examples, beside if joined else budget, rng, most)
    fitted: dict[tuple[str, bytes], Candidate] = {}

    def fit_tables(rows: Array, progress: Progress) -> Candidate:
        model, patterns, _ = tables.fit(list(tables.variants)[-1], rows, progress)
        summary = input.suited(None, input.window, input.hop)  # which makes no frames
        return Candidate(replace(model, encoder=replace(model.encoder, input=summary)), patterns)

    def fit(variant: str, rows: Array, progress: Progress) -> Candidate:
        if variant not in _JOINED:
            if (key := (variant, rows.tobytes())) not in fitted:
                learn = fit_tables if variant == _TABLES else partial(ladders.fit, variant)
                fitted[key] = learn(rows, progress)
            return fitted[key]
        first, _, observed = fit(LADDERS, rows, part_of(progress, 0, 0.5))
        second, patterns, _ = fit(_TABLES, rows, part_of(progress, 0.5, 1))
        assert first.ladders
        unit = _JOINED[variant] * first.temperature
        gain = round((1 - _JOINED[variant]) * second.temperature / unit)
        head = replace(first.ladders, table_gain=int(np.clip(gain, 1, MOST_GAIN)))
        encoder = replace(second.encoder, input=input)
        model = replace(second, encoder=encoder, ladders=head, temperature=unit)
        return Candidate(model, patterns, observed)

    if not joined and count < PLENTY:
        return Learner(ladders.variants | {_TABLES: 1.0}, fit)
    sums = dict.fromkeys(_JOINED, 0.01) if joined else {}
    return Learner({_TABLES: 1.0} | ladders.variants | sums, fit)
