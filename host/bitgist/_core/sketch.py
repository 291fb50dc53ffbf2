"""Sketch: running sums of bits, which add and subtract exactly."""

import hashlib
import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import NamedTuple, Self

import numpy as np

from bitgist._core.arrays import Array, chunks, stored, take_array
from bitgist._core.merging import Provenance, distinct
from bitgist._core.sketcher import Sketcher
from bitgist._core.state_list import Entries, Lister, bands_of
from bitgist._errors import BitgistError
from bitgist_shared import container
from bitgist_shared.container import Reader, Sections, expect
from bitgist_shared.sums import SketchSumsView

MOST_WINDOWS = 1 << 62  # 10,000 boards at 100 windows a second count 2**45 in a year

_HEAD = "<QI"  # windows, far samples
_MOMENT_BYTES = 16
_CELLS_A_ROW = 128  # about, while it is summed
_IMPOSSIBLE = "no windows could give its sums"
_TAKEN = "<8sQ"
_LAST_TIME = 1 << 37  # seconds, within the year 9999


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
        return isinstance(other, Sums) and self.to_section() == other.to_section()

    @classmethod
    def of(cls, sketcher: Sketcher, features: Array) -> Self:
        parts = (sketcher.reduce(features[part]) for part in chunks(len(features), _CELLS_A_ROW))
        return cls.total(sketcher, [cls.of_reduced(sketcher, part) for part in parts])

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
        left = self.counts - part.counts, self.totals - part.totals, self.squares - part.squares
        return Sums(self.windows - part.windows, *left, self.low, self.high, self.far[kept])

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
        moments = [*self.totals, *self.squares]
        return container.fields(
            struct.pack(_HEAD, self.windows, len(self.far)),
            stored(self.counts, counter_type(self.windows)),
            *(value.to_bytes(_MOMENT_BYTES, "little", signed=True) for value in moments),
            stored([self.low, self.high, *self.far], "<i2"),
        )

    @classmethod
    def from_section(cls, sketcher: Sketcher, reader: Reader) -> Self:
        windows, far = reader.numbers(_HEAD)
        expect(far <= sketcher.far, "its far list is too long")
        dimensions, counter = sketcher.dimensions, counter_type(windows)
        counts = take_array(reader, counter, len(sketcher.rows), 2).astype(np.int64)
        wide = (reader.take(_MOMENT_BYTES) for _ in range(2 * dimensions))
        moments = [int.from_bytes(field, "little", signed=True) for field in wide]
        totals, squares = np.array(moments, object).reshape(2, -1)
        samples = take_array(reader, "<i2", 2 + far, dimensions)
        reader.finish()
        return cls(windows, counts, totals, squares, samples[0], samples[1], samples[2:])

    @classmethod
    def from_board(cls, sketcher: Sketcher, sections: Sections) -> Self:
        view = SketchSumsView(sections, sketcher.dimensions, len(sketcher.rows), sketcher.far)
        used = int.from_bytes(view.far_used, "little")
        expect(used <= sketcher.far, "its far list is too long")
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


def counter_type(windows: int) -> str:
    return "<u4" if windows < 1 << 32 else "<u8"


def check_windows(windows: int) -> None:
    if windows > MOST_WINDOWS:
        raise BitgistError(f"together these hold more than the limit of {MOST_WINDOWS:,} windows")


class Taken(NamedTuple):
    """From which board a snapshot was pulled, and when."""

    board: bytes
    time: int  # seconds since 1970


@dataclass(frozen=True, eq=False)
class Sketch:
    sketcher: Sketcher
    sums: Sums
    provenance: Provenance
    taken: Taken | None = None
    entries: Entries | None = None  # the list of states, which only vibration has

    @property
    def windows(self) -> int:
        return self.sums.windows

    @property
    def hash(self) -> str:
        """Of its encoder."""
        return self.sketcher.hash

    @property
    def name(self) -> str:
        """Of its content, whenever it was taken."""
        return hashlib.sha256(replace(self, taken=None).to_bytes()).hexdigest()[:16]

    @classmethod
    def empty(cls, sketcher: Sketcher) -> Self:
        nothing = np.empty((0, sketcher.dimensions), np.int16)
        return cls(sketcher, Sums.of_reduced(sketcher, nothing), Provenance())

    @classmethod
    def of(cls, sketcher: Sketcher, batches: Iterable[Array]) -> Self:
        """Sketch one stream of int16 features in constant memory. How it is cut does not matter."""
        sums, content, lister = cls.empty(sketcher).sums, hashlib.sha256(), Lister(sketcher)
        for features in batches:
            content.update(np.ascontiguousarray(features, "<i2").data)
            sums = Sums.total(sketcher, [sums, Sums.of(sketcher, features)])
            lister.add(features)
        provenance = Provenance.of(content.digest(), sums.windows)
        return cls(sketcher, sums, provenance, entries=lister.entries())

    @classmethod
    def from_board(cls, sketcher: Sketcher, blob: bytes) -> Self:
        sections = container.unpack(blob, "sums")
        provenance = Provenance.of_board(sections, sketcher.hash)
        sums = Sums.from_board(sketcher, sections)
        expect(sums.possible, _IMPOSSIBLE)
        entries = None
        if b"SEEN" in sections:
            entries = Entries.from_board(sections[b"SEEN"], bands_of(sketcher), sums.windows)
        return cls(sketcher, sums, provenance, entries=entries)

    @classmethod
    def chained(cls, parts: "Sequence[Sketch]") -> Self:
        """The sketch of consecutive pieces of one data set, which may well be alike."""
        return cls._total(parts, Provenance.chained([part.provenance for part in parts]))

    @classmethod
    def merged(cls, parts: "Sequence[Sketch]", names: Sequence[str]) -> tuple[Self, list[str]]:
        sources = [part.provenance for part in parts]
        kept, notes = distinct(sources, names, [part.sums.totals.tolist() for part in parts])
        return cls._total([parts[index] for index in kept], Provenance.union(sources)), notes

    @classmethod
    def _total(cls, parts: "Sequence[Sketch]", provenance: Provenance) -> Self:
        sums = Sums.total(parts[0].sketcher, [part.sums for part in parts])
        entries = Entries.merged([part.entries for part in parts])
        return cls(parts[0].sketcher, sums, provenance, entries=entries)

    def follows(self, earlier: "Sketch") -> bool:
        """Whether this holds all the windows of `earlier`, and more."""
        return self.windows > earlier.windows and self._holds(earlier)

    def _holds(self, earlier: "Sketch") -> bool:
        return self.hash == earlier.hash and self.provenance.contains(earlier.provenance)

    def continues(self, earlier: "Sketch") -> bool:
        """Whether this follows `earlier` in its sums too, as copies of one flash do not."""
        return self.follows(earlier) and self.sums.without(earlier.sums).possible

    def __sub__(self, earlier: "Sketch") -> "Sketch":
        """The interval between an earlier snapshot and this one. It has no list of states."""
        if not self._holds(earlier):
            raise BitgistError("only an earlier snapshot of the same stream can be subtracted")
        sums = self.sums.without(earlier.sums)
        if not sums.possible:
            raise BitgistError(
                "the later snapshot does not continue the earlier one: they come from copies of "
                "one board's flash, as in a copied folder, that then counted different windows; "
                "use another pair"
            )
        return Sketch(self.sketcher, sums, self.provenance.without(earlier.provenance))

    def to_bytes(self) -> bytes:
        sections = {b"WITH": self.sketcher.to_bytes(), b"FROM": self.provenance.to_bytes()}
        sections[b"SUMS"] = self.sums.to_section()
        if self.taken:
            sections[b"WHEN"] = struct.pack(_TAKEN, *self.taken)
        if self.entries is not None:
            sections[b"SEEN"] = self.entries.to_section()
        return container.pack("sketch", sections)

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        sections = container.unpack(blob, "sketch")
        sketcher = _sketcher(bytes(sections[b"WITH"]))
        sums = Sums.from_section(sketcher, Reader(sections, b"SUMS"))
        expect(sums.possible, _IMPOSSIBLE)
        reader = Reader(sections, b"FROM")
        provenance = Provenance.read(reader, sums.windows)
        reader.finish()
        taken = entries = None
        if b"SEEN" in sections:
            reader = Reader(sections, b"SEEN")
            entries = Entries.from_section(reader, bands_of(sketcher), sums.windows)
        if b"WHEN" in sections:
            taken = Taken(*struct.unpack(_TAKEN, Reader(sections, b"WHEN").take(16)))
            expect(taken.time < _LAST_TIME, "its time")
        return cls(sketcher, sums, provenance, taken, entries)


# A fleet's sketches all hold the same encoder: parse, hash and keep it once.
_sketcher = lru_cache(maxsize=4)(Sketcher.from_bytes)
