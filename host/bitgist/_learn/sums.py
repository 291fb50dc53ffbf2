"""The running sums of a sketch: computed here from features, or read from a board."""

import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import reduce
from typing import Self

import numpy as np

from bitgist._errors import BitgistError
from bitgist._learn.arrays import Array, stored
from bitgist._learn.sketcher import Sketcher
from bitgist_shared import container
from bitgist_shared.container import Reader, Sections, require
from bitgist_shared.sums import SketchSumsView

MOST_WINDOWS = 1 << 62  # 10,000 boards at 100 windows a second count 2**45 in a year

_HEAD = "<QI"  # windows, far samples
_MOMENT_BYTES = 16
_ROWS = 1 << 14  # summed at a time


@dataclass(frozen=True, eq=False)
class Sums:
    windows: int
    counts: Array  # int64 (frequencies, 2)
    totals: Array  # Python integers (dimensions,), since a fleet's sums outgrow 64 bits
    squares: Array
    low: Array  # int16 (dimensions,); 32767 when empty
    high: Array
    far: Array  # int16 (samples, dimensions), as `farthest` orders them

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sums) and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name))
            for field in fields(self)
        )

    @classmethod
    def of(cls, sketcher: Sketcher, features: Array) -> Self:
        total = cls.of_reduced(sketcher, sketcher.reduce(features[:_ROWS]))
        for start in range(_ROWS, len(features), _ROWS):
            part = cls.of_reduced(sketcher, sketcher.reduce(features[start : start + _ROWS]))
            total = cls.total(sketcher, [total, part])
        return total

    @classmethod
    def of_reduced(cls, sketcher: Sketcher, reduced: Array) -> Self:
        columns = np.ascontiguousarray(reduced.T)
        return cls(
            len(reduced),
            sketcher.count(reduced),
            columns.sum(axis=1, dtype=np.int64).astype(object),
            np.square(columns, dtype=np.int32).sum(axis=1, dtype=np.int64).astype(object),
            columns.min(axis=1, initial=32767),
            columns.max(axis=1, initial=-32768),
            farthest(sketcher, columns.T),
        )

    @classmethod
    def total(cls, sketcher: Sketcher, parts: "Sequence[Sums]") -> Self:
        """The sums of all the parts' windows together."""
        windows = sum(part.windows for part in parts)
        check_windows(windows)
        return cls(
            windows,
            reduce(np.add, (part.counts for part in parts)),
            reduce(np.add, (part.totals for part in parts)),
            reduce(np.add, (part.squares for part in parts)),
            reduce(np.minimum, (part.low for part in parts)),
            reduce(np.maximum, (part.high for part in parts)),
            farthest(sketcher, np.concatenate([part.far for part in parts])),
        )

    def without(self, part: "Sums") -> "Sums":
        """The sums of the other windows. The range, which cannot shrink, is then only a bound."""
        gone = Counter(sample.tobytes() for sample in part.far)
        kept = np.ones(len(self.far), bool)
        for index, sample in enumerate(self.far):
            kept[index] = gone[sample.tobytes()] <= 0
            gone[sample.tobytes()] -= 1
        return Sums(
            self.windows - part.windows,
            self.counts - part.counts,
            self.totals - part.totals,
            self.squares - part.squares,
            self.low,
            self.high,
            self.far[kept],
        )

    @property
    def possible(self) -> bool:
        """Whether these pass the tests that the sums of any real windows pass."""
        windows, low, high = self.windows, self.low.astype(object), self.high.astype(object)
        return bool(
            len(self.far) <= windows <= MOST_WINDOWS
            and 0 <= self.counts.min() <= self.counts.max() <= windows
            and ((windows * low <= self.totals) & (self.totals <= windows * high)).all()
            and (self.totals**2 <= windows * self.squares).all()
            and ((self.squares >= 0) & (self.squares <= windows << 30)).all()
            and ((self.low <= self.far) & (self.far <= self.high)).all()
        )

    @property
    def mean(self) -> Array:
        return np.asarray(self.totals / self.windows, float)

    @property
    def variance(self) -> Array:
        return np.asarray((self.windows * self.squares - self.totals**2) / self.windows**2, float)

    @property
    def waves(self) -> Array:
        """(frequencies, 2): the mean of each square wave, which is 1 where its bit is 0."""
        return 1 - 2 * (self.counts / self.windows)

    def to_section(self) -> bytes:
        moments = b"".join(
            value.to_bytes(_MOMENT_BYTES, "little", signed=True)
            for value in (*self.totals, *self.squares)
        )
        return container.fields(
            struct.pack(_HEAD, self.windows, len(self.far)),
            stored(self.counts, f"<u{counter_bytes(self.windows)}"),
            moments,
            stored([self.low, self.high, *self.far], "<i2"),
        )

    @classmethod
    def from_section(cls, sketcher: Sketcher, reader: Reader) -> Self:
        windows, far = reader.numbers(_HEAD)
        require(far <= sketcher.far, "malformed (its far list is too long)")
        width, dimensions = counter_bytes(windows), sketcher.dimensions
        counts = np.frombuffer(reader.take(2 * width * len(sketcher.rows)), f"<u{width}")
        moments = [
            int.from_bytes(reader.take(_MOMENT_BYTES), "little", signed=True)
            for _ in range(2 * dimensions)
        ]
        totals, squares = np.array(moments, object).reshape(2, -1)
        samples = np.frombuffer(reader.take(2 * dimensions * (2 + far)), "<i2")
        samples = samples.reshape(-1, dimensions)
        reader.finish()
        counts = counts.reshape(-1, 2).astype(np.int64)
        return cls(windows, counts, totals, squares, samples[0], samples[1], samples[2:])

    @classmethod
    def from_board(cls, sketcher: Sketcher, sections: Sections) -> Self:
        view = SketchSumsView(sections, sketcher.dimensions, len(sketcher.rows), sketcher.far)
        used = int.from_bytes(view.far_used, "little")
        require(used <= sketcher.far, "malformed (its far list is too long)")
        ranges = np.frombuffer(view.ranges, "<u2").reshape(-1, 2).astype(np.int32)
        far = np.frombuffer(view.far_samples, "<i2").reshape(-1, sketcher.dimensions)
        return cls(
            int.from_bytes(view.windows, "little"),
            np.frombuffer(view.counts, "<u4").reshape(-1, 2).astype(np.int64),
            np.frombuffer(view.totals, "<i8").astype(object),
            np.frombuffer(view.squares, "<u8").astype(object),
            (32767 - ranges[:, 0]).astype(np.int16),
            (ranges[:, 1] - 32768).astype(np.int16),
            farthest(sketcher, far[:used]),
        )


def farthest(sketcher: Sketcher, reduced: Array) -> Array:
    """The far list of these samples, the farthest last.

    Distance is the sum of |y - centre|, which needs no 64-bit arithmetic on a board. Ties go to
    the lexicographically larger sample, so the list does not depend on the order of arrival.
    """
    if not sketcher.far:
        return reduced[:0].copy()
    distances = np.abs(np.subtract(reduced, sketcher.centre, dtype=np.int32)).sum(axis=1)
    if len(reduced) > sketcher.far:
        candidates = distances >= np.partition(distances, -sketcher.far)[-sketcher.far]
        reduced, distances = reduced[candidates], distances[candidates]
    return reduced[np.lexsort((*reduced.T[::-1], distances))[-sketcher.far :]]


def counter_bytes(windows: int) -> int:
    return 4 if windows < 1 << 32 else 8


def check_windows(windows: int) -> None:
    if windows > MOST_WINDOWS:
        raise BitgistError(f"together these hold more than the limit of {MOST_WINDOWS:,} windows")
