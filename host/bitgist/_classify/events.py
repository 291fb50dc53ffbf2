"""Events: cutting takes into clips, training on them, and scoring what fires on a stream."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from bitgist._classify.examples import Clip, EventDataset, EventLearner, rate_of
from bitgist._classify.validation import deal
from bitgist._core.arrays import Array
from bitgist._core.front_ends import Observed, Scan
from bitgist._core.input import Input
from bitgist._core.model import Model, Timing, Verdict, decide, event_rule
from bitgist_shared.verdicts import NONE

NOTHING = -1  # the label of what should not fire
LATEST_S = 1.5  # after an event's end, a fire is no longer its own

_PIECE_S = 10  # of a background take
_STREAM_S = 120  # a stream takes no further clip once it is this long

_SECONDS = 45
_POINTS = 1200
_CHANNELS = 3

_FOLDS = 3
_FOLDS_WITHOUT_REFIT = 7  # the one that is held out is never learned from
_ENOUGH_HELD_OUT = 200  # clips
_RULE_BYTES = 44  # a DECI section, beside its byte for each class
_THRESHOLDS = np.array([1 / 4, 1 / 2, 2 / 3, 5 / 6, 1, 7 / 6, 4 / 3, 5 / 3, 2, 3, 4])  # x the usual
# In choosing a rule, as shares of the events missed: a false fire a minute, and a threshold that
# is one log-odds from the usual. Held-out takes show few of the motions that a board will meet.
_FALSE_COST = 0.1
_UNUSUAL_COST = 0.03


class Expected(NamedTuple):
    label: int
    start: int  # samples
    end: int


class Fire(NamedTuple):
    sample: int
    label: int


@dataclass(frozen=True)
class Score:
    """Each expected event is one of hit, wrong, missed and repeated. Scores add."""

    hit: int = 0  # fired once, and right
    wrong: int = 0  # another class fired, whatever else did
    missed: int = 0
    repeated: int = 0  # right, but more than once
    false: int = 0  # fires that belong to no expected event
    minutes: float = 0  # in which a fire would have been false
    delays_s: tuple[float, ...] = ()  # from each event's end to its first fire, if that was right

    def __add__(self, other: "Score") -> "Score":
        return Score(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def expected(self) -> int:
        return self.hit + self.wrong + self.missed + self.repeated

    @property
    def false_per_minute(self) -> float:
        return self.false / self.minutes if self.minutes else 0.0

    def to_json(self) -> dict[str, Any]:
        return {
            "hit": self.hit,
            "wrong": self.wrong,
            "missed": self.missed,
            "repeated": self.repeated,
            "false_per_minute": self.false_per_minute,
            "delay_s": median(self.delays_s) if self.delays_s else None,
            "expected": self.expected,
            "false": self.false,
            "minutes": self.minutes,
        }


def from_the_end(delay_s: float) -> str:
    """A delay in words. A long gesture can fire before its labelled stretch is over."""
    return f"{abs(delay_s):.2f} s {'before' if delay_s < 0 else 'after'} the end"


def fires_of(verdicts: Iterable[Verdict]) -> list[Fire]:
    return [Fire(verdict.clock, verdict.event) for verdict in verdicts if verdict.event != NONE]


def score(
    expected: Sequence[Expected], fires: Sequence[Fire], samples: int, rate_hz: float
) -> Score:
    """For one stream of so many samples. Both lists are in the order of time.

    A fire belongs to the last event that began before it, unless that has long been over.
    """
    outcomes = dict.fromkeys(("hit", "wrong", "missed", "repeated"), 0)
    times = [fire.sample for fire in fires]
    false, idle, delays = len(fires), samples, []
    events = [event for event in expected if event.label != NOTHING]
    following = [event.start for event in events[1:]] + [samples]
    for (label, start, end), limit in zip(events, following, strict=False):
        last = min(limit, end + round(LATEST_S * rate_hz))
        own = fires[bisect_left(times, start + 1) : bisect_left(times, last + 1)]
        false, idle = false - len(own), idle - (last - start)
        if any(fire.label != label for fire in own):
            outcomes["wrong"] += 1
        elif own:
            outcomes["hit" if len(own) == 1 else "repeated"] += 1
            delays.append((own[0].sample - end) / rate_hz)
        else:
            outcomes["missed"] += 1
    return Score(**outcomes, false=false, minutes=idle / rate_hz / 60, delays_s=tuple(delays))


class LabelledSignal(NamedTuple):
    samples: Array  # int16 (time, channels)
    expected: list[Expected]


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


def unbroken(parts: Sequence[LabelledSignal]) -> LabelledSignal:
    """One after another, with nothing between."""
    offsets = np.cumsum([0, *(len(part.samples) for part in parts)]).tolist()
    expected = [
        Expected(label, start + offset, end + offset)
        for part, offset in zip(parts, offsets, strict=False)
        for label, start, end in part.expected
    ]
    return LabelledSignal(np.concatenate([part.samples for part in parts]), expected)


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


def trace_of(model: Model, stream: LabelledSignal, fires: list[Fire]) -> dict[str, Any]:
    """Times are in seconds. Each point of a curve is the furthest sample from the middle."""
    rate_hz = rate_of(model.input)
    step = -(-min(len(stream.samples), round(_SECONDS * rate_hz)) // _POINTS)
    rows = min(len(stream.samples), round(_SECONDS * rate_hz)) // step * step
    blocks = stream.samples[:rows, :_CHANNELS].reshape(rows // step, step, -1)
    furthest = np.abs(blocks - np.median(blocks, axis=(0, 1))).argmax(axis=1, keepdims=True)
    return {
        "seconds": rows / rate_hz,
        "curves": np.take_along_axis(blocks, furthest, axis=1)[:, 0].T.tolist(),
        "expected": [
            [None if label == NOTHING else model.classes[label], start / rate_hz, end / rate_hz]
            for label, start, end in stream.expected
            if start < rows
        ],
        "fires": [[model.classes[label], at / rate_hz] for at, label in fires if at <= rows],
    }


class TrainingResult(NamedTuple):
    model: Model
    score: Score
    held_out: Array  # indices of clips
    called: Array  # the best class of each of those
    example: tuple[LabelledSignal, list[Fire]] | None  # one of the streams


class _Played(NamedTuple):
    """A stream, as far as it is the same under every rule."""

    model: Model
    expected: list[Expected]
    samples: int
    scan: Scan
    judged: list[Verdict]
    scores: Array


def fit_events(
    learner: EventLearner,
    dataset: EventDataset,
    units: Array,
    budget: int,
    seed: int,
    progress: Callable[[float], None],
) -> TrainingResult:
    """Clips with the same number in `units` are held out together."""
    rng, clips = np.random.default_rng(seed), dataset.clips
    refit = learner.refit(len(clips))
    folds = _folds(np.array([clip.label for clip in clips]), units, refit, rng)
    final = refit or not folds

    def fit(rows: Array, turn: int) -> Model:
        return learner.fit(
            dataset._replace(clips=[clips[row] for row in rows]),
            budget - _RULE_BYTES - len(dataset.classes),
            seed,
            lambda done: progress((turn + done) / (len(folds) + final)),
        )

    everything = np.arange(len(clips))
    played: list[_Played] = []
    called: list[int] = []
    first = None
    for turn, held in enumerate(folds):
        model = fit(np.setdiff1d(everything, held), turn)
        called += learner.best_classes(model, [clips[row].samples for row in held]).tolist()
        parts = (_as_stream(clips[row], dataset) for row in rng.permutation(held))
        for stream in with_rests(learner, dataset.input, parts, rng):
            played.append(_play(model, stream))
            first = first or stream
    if final:
        model = fit(everything, len(folds))

    timing = _choose(learner.rules(dataset.input), played, dataset)
    return TrainingResult(
        _ruled(model, timing, dataset),
        _score(timing, played, dataset),
        np.concatenate([everything[:0], *folds]),
        np.array(called, int),
        first and (first, _fires(timing, played[0], dataset)),
    )


def _folds(labels: Array, units: Array, refit: bool, rng: np.random.Generator) -> list[Array]:
    """The clips that each fold holds out. No fold takes all of a class."""
    dealt = deal(units, labels, _FOLDS if refit else _FOLDS_WITHOUT_REFIT, rng)
    for label in np.unique(labels):
        if np.ptp(dealt[labels == label]) == 0:
            dealt[labels == label] = -1
    folds: list[Array] = []
    for fold in np.unique(dealt[dealt >= 0])[: None if refit else 1]:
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


def _choose(timings: list[Timing], played: Sequence[_Played], dataset: EventDataset) -> Timing:
    """First the timing, and then its threshold."""

    def cost(timing: Timing) -> float:
        found = _score(timing, played, dataset)
        errors = found.missed + found.repeated + 2 * found.wrong
        # A few more events and minutes, so that one slip among a handful decides nothing.
        miss, false = 1 / (found.expected + 30), _FALSE_COST / (found.minutes + 2)
        # Where near misses come thick and fast, a false fire is still no worse than a wrong one.
        return errors * miss + found.false * min(false, 2 * miss)

    usual = min(timings, key=cost)
    return min(
        (usual._replace(threshold=threshold) for threshold in usual.threshold * _THRESHOLDS),
        key=lambda timing: cost(timing) + _UNUSUAL_COST * abs(timing.threshold - usual.threshold),
    )
