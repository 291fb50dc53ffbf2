"""Scoring what fires on a stream against the events that it holds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from statistics import median
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import gammaincinv

from bitgist._classify.examples import rate_of
from bitgist._core.arrays import Array
from bitgist._core.front_ends import Scan
from bitgist._core.model import Model, Verdict, with_thresholds
from bitgist_shared import verdicts
from bitgist_shared.decisions import peak
from bitgist_shared.verdicts import NONE

NOTHING = -1  # the label of what should not fire
LATEST_S = 1.5  # after an event's end, a fire is no longer its own

_OUTCOMES = ("hit", "wrong", "missed", "repeated")
_SECONDS = 45
_POINTS = 1200
_CHANNELS = 3


class Expected(NamedTuple):
    label: int
    start: int  # samples
    end: int


class Fire(NamedTuple):
    sample: int
    label: int


@dataclass(frozen=True)
class Score:
    """Scores add. Each expected event has one outcome:

    - hit: it fired once, and nothing else did;
    - wrong: another class fired, whatever else did;
    - missed;
    - repeated: it fired more than once.

    A fire that belongs to no expected event is false.
    """

    counts: Counter[tuple[str, int]] = field(default_factory=Counter)  # by outcome and label
    minutes: float = 0  # in which a fire would have been false
    reused_minutes: float = 0  # of those, the ones that only vary others, and so prove no more
    delays_s: tuple[float, ...] = ()  # from each event's end to its first fire, if that was right

    def __add__(self, other: "Score") -> "Score":
        return Score(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def count(self, *outcomes: str) -> int:
        return sum(count for (outcome, _), count in self.counts.items() if outcome in outcomes)

    @property
    def expected(self) -> int:
        return self.count(*_OUTCOMES)

    @property
    def false_per_hour(self) -> float:
        return 60 * self.count("false") / self.minutes if self.minutes else 0.0

    @property
    def false_per_hour_at_most(self) -> float | None:
        """The 95% upper bound, for fires that come independently of each other."""
        if (hours := (self.minutes - self.reused_minutes) / 60) <= 0:
            return None
        return float(gammaincinv(self.false_per_hour * hours + 1, 0.95) / hours)

    def of(self, label: int) -> "Score":
        """The events and the false fires of one class."""
        own = Counter({key: count for key, count in self.counts.items() if key[1] == label})
        return Score(own, self.minutes, self.reused_minutes)

    def figures(self) -> dict[str, Any]:
        return {outcome: self.count(outcome) for outcome in (*_OUTCOMES, "false")} | {
            "expected": self.expected,
            "false_per_hour": self.false_per_hour,
            "false_per_hour_at_most": self.false_per_hour_at_most,
        }

    def to_json(self, classes: Sequence[str]) -> dict[str, Any]:
        labels = sorted({label for _, label in self.counts})
        return self.figures() | {
            "false_per_minute": self.false_per_hour / 60,
            "delay_s": median(self.delays_s) if self.delays_s else None,
            "minutes": self.minutes,
            "by_label": {classes[label]: self.of(label).figures() for label in labels},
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

    An event is open from its start until LATEST_S after its end, so several can be open at once.
    A fire belongs to the earliest open event of its label that has not fired. Failing that it
    repeats one that has, and failing that it makes the latest open event wrong.
    """
    events = [event for event in expected if event.label != NOTHING]
    labels, starts, ends = np.array(events, int).reshape(-1, 3).T
    lasts = np.minimum(ends + round(LATEST_S * rate_hz), samples)
    counts: Counter[tuple[str, int]] = Counter()
    own: list[list[int]] = [[] for _ in events]
    wrong = set()
    for sample, label in fires:
        opened = np.flatnonzero((starts < sample) & (sample <= lasts))
        if len(alike := opened[labels[opened] == label]):
            own[next((index for index in alike if not own[index]), alike[-1])].append(sample)
        elif len(opened):
            wrong.add(opened[-1])
        else:
            counts["false", label] += 1

    delays = []
    for index, (event, times) in enumerate(zip(events, own, strict=True)):
        outcome = "wrong" if index in wrong else ("missed", "hit", "repeated")[min(len(times), 2)]
        counts[outcome, event.label] += 1
        if outcome in ("hit", "repeated"):
            delays.append((times[0] - event.end) / rate_hz)
    busy = int((np.minimum(lasts, np.append(starts[1:], samples)) - starts).sum())
    return Score(counts, (samples - busy) / rate_hz / 60, 0, tuple(delays))


class Played(NamedTuple):
    """What a model made of a stream, from which its fires follow quickly under any thresholds.

    Only the windows in which an event leads are kept, with the one after each: the decision is at
    rest in all the others.
    """

    model: Model  # with a `peak` rule
    expected: list[Expected]
    samples: int
    ends: Array  # of the windows that are kept
    scores: Array  # theirs, smoothed

    @classmethod
    def of(cls, model: Model, scan: Scan, expected: list[Expected], samples: int) -> Self:
        scores = model.judge_observed(scan.observed).scores
        decision = model.rule.start(len(model.classes))
        assert isinstance(decision, peak.Decision)
        if smoothing := decision.smoothing:
            smooth = np.zeros(len(model.classes), np.int64)
            for row in scores:
                row[:] = smooth = smooth + (row - smooth >> smoothing)
        background = np.frombuffer(decision.background, bool)
        kept = scores[:, ~background].max(axis=1) >= scores[:, background].max(axis=1)
        kept[1:] |= kept[:-1].copy()
        return cls(model, expected, samples, scan.ends[kept], scores[kept])

    def fires(self, log_odds: float | Array) -> list[Fire]:
        """With one threshold for all events, or one for each class."""
        decision = with_thresholds(self.model, log_odds).rule.start(len(self.model.classes))
        assert isinstance(decision, peak.Decision)
        decision.smoothing = 0  # already done
        verdict, fires = bytearray(verdicts.BLANK), []
        for end, row in zip(self.ends.tolist(), self.scores.tolist(), strict=True):
            decision.step(verdict, row, end, 0)
            if verdict[verdicts.EVENT] != NONE:
                fires.append(Fire(end, verdict[verdicts.EVENT]))
        return fires

    def score(self, log_odds: float | Array) -> Score:
        return score(self.expected, self.fires(log_odds), self.samples, rate_of(self.model.input))


class Trial(NamedTuple):
    """The streams on which training measured an events model."""

    held_out: list[Played]  # the user's own clips, played to models that had not learned them
    untaught: list[Played]  # the learner's streams of what should not fire, played to the final one
    unlike_minutes: float  # how much of `untaught` is not a variation of the rest

    def false(self, log_odds: float | Array) -> Score:
        """The fires on `untaught`."""
        found = sum((each.score(log_odds) for each in self.untaught), Score())
        return replace(found, reused_minutes=max(0, found.minutes - self.unlike_minutes))

    def score(self, log_odds: float | Array) -> Score:
        """Made-up rest proves nothing, so of the held-out time only background clips count."""
        found = sum((each.score(log_odds) for each in self.held_out), Score())
        seconds = sum(
            (end - start) / rate_of(each.model.input)
            for each in self.held_out
            for label, start, end in each.expected
            if label == NOTHING
        )
        return replace(found, minutes=seconds / 60) + self.false(log_odds)


class LabelledSignal(NamedTuple):
    samples: Array  # int16 (time, channels)
    expected: list[Expected]


def unbroken(parts: Sequence[LabelledSignal]) -> LabelledSignal:
    """One after another, with nothing between."""
    offsets = np.cumsum([0, *(len(part.samples) for part in parts)]).tolist()
    expected = [
        Expected(label, start + offset, end + offset)
        for part, offset in zip(parts, offsets, strict=False)
        for label, start, end in part.expected
    ]
    return LabelledSignal(np.concatenate([part.samples for part in parts]), expected)


def trace_of(model: Model, stream: LabelledSignal, fires: list[Fire]) -> dict[str, Any]:
    """Times are in seconds. Each point of a curve is the furthest sample from the middle."""
    rate_hz = rate_of(model.input)
    rows = min(len(stream.samples), round(_SECONDS * rate_hz))
    step = -(-rows // _POINTS)
    rows -= rows % step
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
