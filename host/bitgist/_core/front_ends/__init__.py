"""Front ends on the host: the reference for what a board makes of samples.

Each is a module whose `FRONT_END` is a subclass of FrontEnd, under a name that
`bitgist_shared.front_ends.VERSIONS` lists.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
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


class Scan(NamedTuple):
    """The windows that a board finds in a stream."""

    ends: Array  # how many samples had come when each was complete
    lengths: Array  # of each, in samples
    observed: Observed


@dataclass(frozen=True)
class FrontEnd(ABC):
    """Its fields are its settings."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    picks_window: ClassVar[bool] = False  # by itself, whatever the lengths of the takes
    judges_windows: ClassVar[bool] = True  # false if it decides where windows are as it goes

    @property
    def title(self) -> str:
        """Its name for `--features`."""
        return self.name

    @classmethod
    def suit(cls, input: "Input", window: int | None, hop: int | None) -> "Input":
        """An input with this front end, for samples like these. It may change rate and scale."""
        window = window or input.window
        return replace(input, window=window, hop=hop or max(1, window // 2), front_end=cls())

    @classmethod
    def from_layout(cls, layout: Layout) -> Self:
        return cls()

    def settings(self) -> bytes:
        """What its Layout reads."""
        return b""

    @abstractmethod
    def observe(self, input: "Input", windows: Array) -> Observed:
        """For int16 (windows, time, channels)."""

    def scan(self, input: "Input", samples: Array) -> Scan:
        """For one stream of int16 (time, channels)."""
        windows = input.windows(samples)
        ends = input.window + input.hop * np.arange(len(windows))
        return Scan(ends, np.full(len(ends), input.window), self.observe(input, windows))

    def feature_names(self, input: "Input", channels: list[str]) -> list[str]:
        """What each feature measures, in a user's words."""
        return [f"feature {index}" for index in range(input.n_features)]

    def guarded(self, input: "Input") -> int:
        """How many features, from the first, are held to the range that training showed."""
        return input.n_features

    @abstractmethod
    def cycles(self, input: "Input") -> tuple[float, float, float]:
        """For each window of a stream, on the thumb, viper and portable tiers."""


def named(name: str) -> type[FrontEnd]:
    found: type[FrontEnd] = import_module(f"bitgist._core.front_ends.{name}").FRONT_END
    return found
