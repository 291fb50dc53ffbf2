"""Training events: takes are cut into clips, and held-out clips are played as streams."""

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
    Fire,
    LabelledSignal,
    Score,
    fires_of,
    score,
    trace_of,
    unbroken,
)
from bitgist._classify.validation import deal
from bitgist._core.arrays import Array
from bitgist._core.front_ends import Observed, Scan
from bitgist._core.input import Input
from bitgist._core.model import Model, Timing, Verdict, decide, event_rule

_PIECE_S = 10  # of a background take
_STREAM_S = 120  # a stream takes no further clip once it is this long

_FOLDS = 3
_ENOUGH_HELD_OUT = 200  # clips
_RULE_BYTES = 44  # a DECI section, beside its byte for each class
_THRESHOLDS = np.array([1 / 4, 1 / 2, 2 / 3, 5 / 6, 1, 7 / 6, 4 / 3, 5 / 3, 2, 3, 4])  # x the usual
# In choosing a rule, as shares of the events missed: a false fire a minute, and a threshold that
# is one log-odds from the usual. Held-out takes show few of the motions that a board will meet.
_FALSE_COST = 0.1
_UNUSUAL_COST = 0.03


def clips_of(
    learner: EventLearner, input: Input, samples: Array, label: int, background: bool
) -> list[Clip]:
    """They share out the take's samples. A take in which no repeat is found gives none."""
    if background:
        pieces = np.array_split(samples, max(1, round(len(samples) / rate_of(input) / _PIECE_S)))
        return [Clip(piece, label, 0, len(piece)) for piece in pieces]
    repeats = learner.repeats(input, samples)
    middles = [(end + start) // 2 for (_, end), (start, _) in pairwise(repeats)]
    borders = pairwise([0, *middles, len(samples)])
    return [
        Clip(samples[first:last], label, start - first, end - first)
        for (start, end), (first, last) in zip(repeats, borders, strict=False)
    ]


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


class _Played(NamedTuple):
    """A stream, as far as it is the same under every rule."""

    model: Model
    expected: list[Expected]
    samples: int
    scan: Scan
    judged: list[Verdict]
    scores: Array


class _Measured(NamedTuple):
    called: Array  # the best class of each held-out clip
    played: list[_Played]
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
        self._budget = budget - _RULE_BYTES - len(dataset.classes)
        self._rng = np.random.default_rng(seed)
        self._labels = np.array([clip.label for clip in dataset.clips])
        self.rows = len(dataset.clips)
        self.variants: Mapping[str, float] = {"motifs": 1}
        self.splits: Sequence[tuple[Array, Array]] = [
            (np.setdiff1d(np.arange(self.rows), held), held)
            for held in _folds(self._labels, units, self._rng)
        ]

    def fit(self, variant: str, rows: Array, progress: Progress) -> Model:
        part = self._dataset._replace(clips=[self._dataset.clips[row] for row in rows])
        return self._learner.fit(part, self._budget, self._seed, progress)

    def measure(self, fitted: Model, training: Array, held: Array) -> _Measured:
        learner, dataset = self._learner, self._dataset
        called = learner.best_classes(fitted, [dataset.clips[row].samples for row in held])
        parts = (_as_stream(dataset.clips[row], dataset) for row in self._rng.permutation(held))
        streams = with_rests(learner, dataset.input, parts, self._rng)
        first = next(streams)
        return _Measured(called, [_play(fitted, each) for each in chain([first], streams)], first)

    def choose(self, measured: dict[str, list[_Measured]]) -> str:
        return next(iter(self.variants))

    def finish(self, variant: str, final: Model, measured: dict[str, list[_Measured]]) -> Training:
        dataset, folds, held = self._dataset, measured[variant], held_rows(self.splits)
        played = [each for fold in folds for each in fold.played]
        timing = _with_best_threshold(self._learner.timing, played, dataset)
        model, stream = _ruled(final, timing, dataset), None
        if folds:
            stream = trace_of(model, folds[0].example, _fires(timing, played[0], dataset))
        return Training(
            model,
            variant,
            held,
            truth=self._labels[held],
            called=np.concatenate([held[:0], *(fold.called for fold in folds)]),
            units=self._takes[held],
            refused=0.0 if folds else None,
            events=_score(timing, played, dataset),
            stream=stream,
        )


def _folds(labels: Array, units: Array, rng: np.random.Generator) -> list[Array]:
    """The clips that each fold holds out. No fold takes all of a class."""
    dealt = deal(units, labels, _FOLDS, rng)
    for label in np.unique(labels):
        if np.ptp(dealt[labels == label]) == 0:
            dealt[labels == label] = -1
    folds: list[Array] = []
    for fold in np.unique(dealt[dealt >= 0]):
        if sum(map(len, folds)) < _ENOUGH_HELD_OUT:
            folds.append(np.flatnonzero(dealt == fold))
    return folds


def _as_stream(clip: Clip, dataset: EventDataset) -> LabelledSignal:
    label = NOTHING if dataset.background[clip.label] else clip.label
    return LabelledSignal(clip.samples, [Expected(label, clip.start, clip.end)])


def _play(model: Model, stream: LabelledSignal) -> _Played:
    scan = model.input.scan(stream.samples)
    judged = model.judge_observed(scan.observed)
    verdicts = [Verdict(*row) for row in np.column_stack(judged[:3]).tolist()]
    times = scan._replace(observed=Observed(np.empty(0)))
    return _Played(model, stream.expected, len(stream.samples), times, verdicts, judged.scores)


def _ruled(model: Model, timing: Timing, dataset: EventDataset) -> Model:
    rule = event_rule(timing, dataset.background, model.temperature, rate_of(dataset.input))
    return replace(model, rule=rule)


def _fires(timing: Timing, played: _Played, dataset: EventDataset) -> list[Fire]:
    decision = _ruled(played.model, timing, dataset).rule.start(len(dataset.classes))
    return fires_of(decide(decision, played.judged, played.scores, played.scan))


def _score(timing: Timing, played: Sequence[_Played], dataset: EventDataset) -> Score:
    scores = (
        score(each.expected, _fires(timing, each, dataset), each.samples, rate_of(dataset.input))
        for each in played
    )
    return sum(scores, Score())


def _with_best_threshold(usual: Timing, played: Sequence[_Played], dataset: EventDataset) -> Timing:
    """The timing with the threshold that costs least on these streams."""

    def cost(timing: Timing) -> float:
        found = _score(timing, played, dataset)
        errors = found.missed + found.repeated + 2 * found.wrong
        # A few more events and minutes, so that one slip among a handful decides nothing.
        miss, false = 1 / (found.expected + 30), _FALSE_COST / (found.minutes + 2)
        # Where near misses come thick and fast, a false fire is still no worse than a wrong one.
        return errors * miss + found.false * min(false, 2 * miss)

    return min(
        (usual._replace(threshold=threshold) for threshold in usual.threshold * _THRESHOLDS),
        key=lambda timing: cost(timing) + _UNUSUAL_COST * abs(timing.threshold - usual.threshold),
    )
