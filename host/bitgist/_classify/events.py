"""Training events: takes are cut into clips, and held-out clips are played as streams."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from bitgist._classify.examples import Clip, EventDataset, EventLearner, Progress, rate_of
from bitgist._classify.procedure import Training, held_rows
from bitgist._classify.scoring import (
    NOTHING,
    Expected,
    LabelledSignal,
    Played,
    Trial,
    trace_of,
    unbroken,
)
from bitgist._classify.validation import deal
from bitgist._core.arrays import Array
from bitgist._core.input import Input
from bitgist._core.model import Model, event_rule
from bitgist._core.sensitivity import with_chosen_threshold

_PIECE_S = 10  # of a background take
_STREAM_S = 120  # a stream takes no further clip once it is this long

FOLDS = 3
_ENOUGH_HELD_OUT = 200  # clips
_RULE_BYTES = 44  # a DECI section, beside its threshold for each class
_THRESHOLD_STEP = 0.05  # log-odds


def clips_of(samples: Array, label: int, repeats: Sequence[tuple[int, int]]) -> list[Clip]:
    """A clip for each repeat. They share out the take's samples."""
    middles = [(end + start) // 2 for (_, end), (start, _) in pairwise(repeats)]
    borders = pairwise([0, *middles, len(samples)])
    return [
        Clip(samples[first:last], label, start - first, end - first)
        for (start, end), (first, last) in zip(repeats, borders, strict=False)
    ]


def pieces_of(samples: Array, label: int, rate_hz: float) -> list[Clip]:
    """A background take as clips of a few seconds."""
    pieces = np.array_split(samples, max(1, round(len(samples) / rate_hz / _PIECE_S)))
    return [Clip(piece, label, 0, len(piece)) for piece in pieces]


def as_recorded(
    clips: Sequence[Clip], rows: Iterable[int], background: Sequence[bool]
) -> list[LabelledSignal]:
    """These rows of the clips, joined wherever one followed the other."""
    runs: list[list[LabelledSignal]] = []
    for before, row in pairwise([-2, *rows]):
        samples, label, start, end, follows = clips[row]
        if not (follows and row == before + 1):
            runs.append([])
        expected = Expected(NOTHING if background[label] else label, start, end)
        runs[-1].append(LabelledSignal(samples, [expected]))
    return list(map(unbroken, runs))


def with_rests(
    learner: EventLearner, input: Input, parts: Iterable[LabelledSignal], rng: np.random.Generator
) -> Iterator[LabelledSignal]:
    """Streams of a few minutes, in which made-up rest comes before and after every part."""

    def rest(before: LabelledSignal, after: LabelledSignal) -> LabelledSignal:
        rows = round(rng.uniform(*learner.rest_s) * rate_of(input))
        return LabelledSignal(learner.pause(input, before.samples, after.samples, rows, rng), [])

    def closed(run: list[LabelledSignal]) -> LabelledSignal:
        return unbroken([*run, rest(run[-1], LabelledSignal(run[-1].samples[::-1], []))])

    run: list[LabelledSignal] = []
    for part in parts:
        if sum(len(each.samples) for each in run) > _STREAM_S * rate_of(input):
            yield closed(run)
            run = []
        run += rest(run[-1] if run else LabelledSignal(part.samples[::-1], []), part), part
    if run:
        yield closed(run)


class _Measured(NamedTuple):
    called: Array  # the best class of each held-out clip
    played: list[Played]
    example: LabelledSignal  # the first stream


class EventTask:
    """Events, for `validate_and_fit`. Clips with the same number in `units` are held out together.

    `takes` gives each clip's take, since the clips of one take are not independent.
    """

    def __init__(
        self,
        learner: EventLearner,
        dataset: EventDataset,
        units: Array,
        takes: Array,
        budget: int,
        seed: int,
    ) -> None:
        self._learner, self._dataset, self._takes, self._seed = learner, dataset, takes, seed
        self._budget = budget - _RULE_BYTES - 4 * len(dataset.classes)
        self._rng = np.random.default_rng(seed)
        self._labels = np.array([clip.label for clip in dataset.clips])
        self.rows = len(dataset.clips)
        self.variants: Mapping[str, float] = {"motifs": 1}
        self.splits: Sequence[tuple[Array, Array]] = [
            (np.setdiff1d(np.arange(self.rows), held), held)
            for held in _folds(self._labels, units, self._rng)
        ]

    def fit(self, variant: str, rows: Array, progress: Progress) -> Model:
        dataset = self._dataset._replace(clips=[self._dataset.clips[row] for row in rows])
        model = self._learner.fit(dataset, self._budget, self._seed, progress)
        timing, rate_hz = self._learner.timing, rate_of(dataset.input)
        rule = event_rule(timing, dataset.background, model.temperature, rate_hz)
        return replace(model, rule=rule)

    def measure(self, fitted: Model, training: Array, held: Array) -> _Measured:
        learner, dataset = self._learner, self._dataset
        called = learner.best_classes(fitted, [dataset.clips[row].samples for row in held])
        parts = as_recorded(dataset.clips, held, dataset.background)
        shuffled = (parts[index] for index in self._rng.permutation(len(parts)))
        streams = with_rests(learner, dataset.input, shuffled, self._rng)
        first = next(streams)
        played = [
            Played.of(fitted, dataset.input.scan(samples), expected, len(samples))
            for samples, expected in chain([first], streams)
        ]
        return _Measured(called, played, first)

    def choose(self, measured: dict[str, list[_Measured]]) -> str:
        return next(iter(self.variants))

    def finish(self, variant: str, final: Model, measured: dict[str, list[_Measured]]) -> Training:
        learner, folds, held = self._learner, measured[variant], held_rows(self.splits)
        untaught = [
            Played.of(final, scan, [], int(scan.ends[-1]))
            for scan in learner.untaught(self._dataset, np.random.default_rng([self._seed, 1]))
        ]
        played = [each for fold in folds for each in fold.played]
        trial = Trial(played, untaught, learner.untaught_minutes)
        threshold = _threshold(learner, trial)
        model = with_chosen_threshold(final, threshold)
        return Training(
            model,
            variant,
            held,
            truth=self._labels[held],
            called=np.concatenate([held[:0], *(fold.called for fold in folds)]),
            units=self._takes[held],
            refused=0.0 if folds else None,
            trial=trial,
            stream=trace_of(model, folds[0].example, played[0].fires(threshold)) if folds else None,
        )


def _folds(labels: Array, units: Array, rng: np.random.Generator) -> list[Array]:
    """The clips that each fold holds out. No fold takes all of a class."""
    dealt = deal(units, labels, FOLDS, rng)
    for label in np.unique(labels):
        if np.ptp(dealt[labels == label]) == 0:
            dealt[labels == label] = -1
    folds: list[Array] = []
    for fold in np.unique(dealt[dealt >= 0]):
        if sum(map(len, folds)) < _ENOUGH_HELD_OUT:
            folds.append(np.flatnonzero(dealt == fold))
    return folds


def _threshold(learner: EventLearner, trial: Trial) -> float:
    """The lowest at which the untaught streams fire seldom enough."""
    lower = np.arange(learner.timing.threshold, learner.highest_threshold, _THRESHOLD_STEP)

    def quiet(threshold: float) -> bool:
        return trial.false(threshold).false_per_hour <= learner.false_per_hour

    return float([*lower, learner.highest_threshold][bisect_left(lower, True, key=quiet)])
