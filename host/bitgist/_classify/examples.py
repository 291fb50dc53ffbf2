"""What training is given, and what it asks of a learner."""

import sys
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple, Protocol

import numpy as np

from bitgist._core.arrays import Array, chunks
from bitgist._core.encoder import Encoder
from bitgist._core.front_ends import named
from bitgist._core.input import Input
from bitgist._core.model import Model, Timing
from bitgist._errors import BitgistError

Progress = Callable[[float], None]

_ASSUMED_HZ = 50


@dataclass(frozen=True, eq=False)
class Examples:
    """Labelled windows, as `features` or as `codes` of `encoder`, and perhaps tallies."""

    input: Input
    classes: tuple[str, ...]
    labels: Array  # each window's index into classes
    takes: Array  # each window's take, counted from 0. A take has one label and is in time order
    groups: Array | None = None  # indexed by take: takes of one group are held out together
    features: Array | None = None  # int16 (windows, features)
    encoder: Encoder | None = None  # the recording encoder; codes and tallies need it
    codes: Array | None = None
    tallies: Array | None = None  # (classes, tuples, patterns) of tally_encoder(encoder)
    samples: Callable[[Array], Array] | None = None  # these rows' int16 windows, to make frames of

    @property
    def windows(self) -> Array:
        """How many of each class there are, apart from the tallies."""
        return np.bincount(self.labels, minlength=len(self.classes))

    @property
    def tallied(self) -> Array:
        """How many windows of each class the tallies counted."""
        if self.tallies is None:
            return np.zeros(len(self.classes), np.int64)
        return np.asarray(self.tallies[:, 0].sum(axis=1))

    def frames(self) -> Array:
        """What the input's front end makes of the samples: int16 (windows, time, bands)."""
        assert self.samples
        rows, input = np.arange(len(self.labels)), self.input
        parts = chunks(len(rows), input.window * input.channels)
        return np.concatenate([input.observe(self.samples(rows[part])).frames for part in parts])

    def bits(self, rows: Array) -> Array:
        """The recorded bits of these windows: uint8 (rows, bits)."""
        assert self.encoder is not None and self.codes is not None
        return self.encoder.unpack(self.codes[rows])


class Budget(NamedTuple):
    """The most bytes that a model may take, or None, and how many of them are spoken for."""

    total: int | None
    reserved: int = 0

    @property
    def room(self) -> int:
        return sys.maxsize if self.total is None else self.total - self.reserved

    def less(self, size: int) -> "Budget":
        return Budget(self.total, self.reserved + size)

    def check(self, size: int, what: str = "the smallest model of these classes") -> None:
        if size > self.room:
            raise BitgistError(
                f"{what} needs {self.reserved + size:,} bytes, and the budget is {self.total:,}; "
                "raise the budget"
            )

    def most(self, size: Callable[[int], int], limit: int) -> int:
        """The largest count, from 1 to `limit`, whose size fits."""
        self.check(size(1))
        return bisect_right(range(1, limit + 1), self.room, key=size)


def class_weights(labels: Array) -> Array:
    """A class with under a third of the largest's windows counts for more, though not equally."""
    counts = np.bincount(labels)[labels]
    return np.asarray(np.sqrt(np.maximum(1, counts.max() / (3 * counts))))


def part_of(progress: Progress, start: float, end: float) -> Progress:
    return lambda fraction: progress(start + (end - start) * fraction)


def softmax(scores: Array) -> Array:
    by_class = np.ascontiguousarray(scores.T)  # NumPy is slow to reduce short rows
    powers = np.exp(by_class - by_class.max(axis=0))
    return np.ascontiguousarray((powers / powers.sum(axis=0)).T)


class Clip(NamedTuple):
    """One repeat with the rest that was around it, or a piece of a background take."""

    samples: Array  # int16 (time, channels)
    label: int
    start: int  # the repeat is samples[start:end]
    end: int
    follows: bool = False  # it goes on from the clip before it, in one unbroken recording


class EventDataset(NamedTuple):
    input: Input
    classes: tuple[str, ...]
    background: tuple[bool, ...]  # for each class, whether it never fires
    nothing: int  # the background class for made-up negatives; it may have no clips
    clips: list[Clip]


class EventLearner(Protocol):
    """Samples are int16 (time, channels), as `Input.quantise` gives them."""

    rest_s: tuple[float, float]  # the least and most rest between the clips of a stream
    timing: Timing  # with the lowest threshold
    false_per_hour: float  # the threshold is raised until `untaught` fires no more often,
    highest_threshold: float  # but no further than this
    untaught_minutes: float  # how much of `untaught` is unlike the rest

    def input(self, plain: Input, lengths: list[list[int]]) -> Input:
        """An input for events whose repeats are so many samples long. It may change the rate."""

    def repeats(self, input: Input, samples: Array) -> list[tuple[int, int]]:
        """The start and end of each repeat in a take. `input` need not have this front end."""

    def pause(
        self, input: Input, before: Array, after: Array, rows: int, rng: np.random.Generator
    ) -> Array:
        """Rest that joins two clips."""

    def fit(self, dataset: EventDataset, budget: Budget, seed: int, progress: Progress) -> Model:
        """A model whose temperature turns scores into log-odds. Its rules are set afterwards."""

    def untaught(self, dataset: EventDataset, rng: np.random.Generator) -> Iterable[Array]:
        """Each window's frames, in an hour or more of streams that should not fire."""

    def best_classes(self, model: Model, clips: list[Array]) -> Array:
        """The class with the highest score, for each clip as a whole."""


def event_learner(front_end: str) -> EventLearner:
    found: EventLearner = import_module(f"bitgist._classify.{named(front_end).for_events}").LEARNER
    return found


def rate_of(input: Input) -> float:
    """Samples a second. Files with no clock are taken to be at a motion sensor's usual rate."""
    return input.rate_hz or _ASSUMED_HZ
