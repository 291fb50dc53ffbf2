"""Front ends on the host: the reference for what a board makes of samples.

Each name in `bitgist_shared.front_ends.NAMES` is a module here, with a class of that name.
"""

import math
from collections.abc import Sized
from dataclasses import dataclass, fields, replace
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from bitgist._core.arrays import Array
from bitgist_shared.front_ends import Layout

if TYPE_CHECKING:
    from bitgist._core.input import Input


class Observed(NamedTuple):
    """What a front end makes of some windows."""

    features: Array  # int16 (windows, features)
    frames: Array | None = None  # int16 (windows, time, bands)


def no_features(windows: Sized) -> Array:
    """The features of a front end that makes only frames."""
    return np.empty((len(windows), 0), np.int16)


class Scan(NamedTuple):
    """The windows that a board finds in a stream."""

    ends: Array  # how many samples had come when each was complete
    lengths: Array  # of each, in samples
    observed: Observed

    @classmethod
    def regular(cls, input: "Input", observed: Observed) -> Self:
        """For windows that are one hop apart."""
        ends = input.window + input.hop * np.arange(len(observed.features))
        return cls(ends, np.full(len(ends), input.window), observed)


@dataclass(frozen=True)
class FrontEnd:
    """Its fields are its settings, under the names that its Layout has for them."""

    name: ClassVar[str]
    implied: ClassVar[bool] = False  # by the window, so a stored input does not name it
    picks_window: ClassVar[bool] = False  # by itself, whatever the lengths of the takes
    judges_windows: ClassVar[bool] = True  # false if it decides where windows are as it goes
    for_machine: ClassVar[bool] = False  # it watches a machine, and is calibrated on that alone
    hears: ClassVar[bool] = False  # it reads a microphone, and a clip may have any length
    spectral: ClassVar[bool] = False  # its windows are dear, and much alike where they overlap
    lists_states: ClassVar[bool] = False  # a board keeps a list of states beside its sketch
    fewest_windows: ClassVar[float] = 0  # to calibrate on, counting none that overlap
    fastest_hz: ClassVar[float] = math.inf  # it keeps no more samples a second
    sketched_as: ClassVar[str | None] = None  # the front end of a sketch beside it, if another
    for_events: ClassVar[str | None] = None  # the module of `_classify` that teaches it events
    stand_in: ClassVar[str | None] = None  # the front end that `suit` gives where it cannot run

    @property
    def title(self) -> str:
        """Its name for `--features`."""
        return self.name

    @classmethod
    def suit(cls, input: "Input", window: int | None, hop: int | None) -> "Input":
        """An input with this front end, for samples like these. It may change rate and scale."""
        window = window or input.window
        return replace(input, window=window, hop=hop or max(1, window // 2), front_end=cls())

    def shortened(self, input: "Input", rows: int, hop: int | None) -> "Input":
        """The input to calibrate recordings with that usually have so many rows."""
        return input

    @classmethod
    def from_layout(cls, layout: Layout) -> Self:
        return cls(*(getattr(layout, field.name) for field in fields(cls)))

    def settings(self) -> bytes:
        """What its Layout reads."""
        return b""

    def observe(self, input: "Input", windows: Array) -> Observed:
        """For int16 (windows, time, channels)."""
        raise NotImplementedError

    def scan(self, input: "Input", samples: Array) -> Scan:
        """For one stream of int16 (time, channels)."""
        return Scan.regular(input, self.observe(input, input.windows(samples)))

    def feature_names(self, input: "Input", channels: list[str]) -> list[str]:
        """What each feature measures, in a user's words."""
        return [f"feature {index}" for index in range(input.n_features)]

    def guarded(self, input: "Input") -> int:
        """How many features, from the first, are held to the range that training showed."""
        return input.n_features

    def cycles(self, input: "Input") -> tuple[float, float]:
        """For each window of a stream, on the thumb and the viper tier."""
        raise NotImplementedError


def named(name: str | None) -> type[FrontEnd]:
    """The front end of this name. None means the summary."""
    name = name or "summary"
    found: type[FrontEnd] = getattr(import_module(f"{__name__}.{name}"), name.title())
    return found


def sketched(name: str | None) -> str | None:
    """The name of the front end that is calibrated and sketched beside this one."""
    return named(name).sketched_as or name
