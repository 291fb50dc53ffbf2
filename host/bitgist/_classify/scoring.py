"""Scoring what fires on a stream against the events that it holds."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from bitgist._classify.examples import rate_of
from bitgist._core.arrays import Array
from bitgist._core.model import Model, Verdict
from bitgist_shared.verdicts import NONE

NOTHING = -1  # the label of what should not fire
LATEST_S = 1.5  # after an event's end, a fire is no longer its own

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
