"""Adding sketches, or tallies: exact, in any order, and with no window counted twice."""

import hashlib
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self, TypeVar

from bitgist._errors import BitgistError
from bitgist_shared.container import Reader, Sections, expect
from bitgist_shared.sums import HASH_BYTES, STREAM_BYTES

if TYPE_CHECKING:
    from bitgist._core.sketch import Sketch
    from bitgist._core.tally import Tally

Summary = TypeVar("Summary", "Sketch", "Tally")
Stretch = tuple[int, int]  # its first window, and the one after its last

_RECORD = struct.Struct(f"<{STREAM_BYTES}sQQ")


@dataclass
class Provenance:
    """Which windows a sketch or tally has counted, as stretches of streams.

    A stream is one board's unbroken count, or a file, which is named by its content.
    """

    streams: dict[bytes, list[Stretch]] = field(default_factory=dict)  # in order, not touching

    @classmethod
    def of(cls, stream: bytes, windows: int) -> Self:
        return cls({stream[:STREAM_BYTES]: [(0, windows)]} if windows else {})

    @classmethod
    def of_board(cls, sections: Sections, encoder_hash: str) -> Self:
        """Of the sums that a board keeps."""
        origin, windows = bytes(sections[b"FROM"]), int.from_bytes(sections[b"SUMS"][:4], "little")
        expect(len(origin) == HASH_BYTES + STREAM_BYTES, "its origin")
        if origin[:HASH_BYTES].hex() != encoder_hash:
            raise BitgistError(
                f"the board counted with encoder {origin[:HASH_BYTES].hex()}, not {encoder_hash}; "
                "use the folder that it was calibrated from, or run `bitgist calibrate`"
            )
        return cls.of(origin[HASH_BYTES:], windows)

    @classmethod
    def chained(cls, parts: "Sequence[Provenance]") -> Self:
        """A new stream: the parts one after another, whether or not they repeat."""
        name = hashlib.sha256(b"".join(part.to_bytes() for part in parts)).digest()
        return cls.of(name, sum(part.windows for part in parts))

    @classmethod
    def union(cls, parts: "Iterable[Provenance]") -> Self:
        whole = cls()
        for part in parts:
            whole._add(part)
        return whole

    @property
    def windows(self) -> int:
        return sum(stop - start for _, start, stop in self.records())

    def records(self) -> list[tuple[bytes, int, int]]:
        return [(name, *stretch) for name in sorted(self.streams) for stretch in self.streams[name]]

    def shared(self, other: "Provenance") -> int:
        """How many of the other's windows are among these."""
        return other.windows - other.without(self).windows

    def contains(self, other: "Provenance") -> bool:
        return not other.without(self).streams

    def without(self, other: "Provenance") -> "Provenance":
        streams = {}
        for name, left in self.streams.items():
            for begin, end in other.streams.get(name, ()):
                cut = [((a, min(b, begin)), (max(a, end), b)) for a, b in left]
                left = [(a, b) for halves in cut for a, b in halves if a < b]
            if left:
                streams[name] = left
        return Provenance(streams)

    def _add(self, other: "Provenance") -> None:
        for name, stretches in other.streams.items():
            joined: list[Stretch] = []
            for start, stop in sorted(self.streams.get(name, []) + stretches):
                if joined and start <= joined[-1][1]:
                    joined[-1] = (joined[-1][0], max(stop, joined[-1][1]))
                else:
                    joined.append((start, stop))
            self.streams[name] = joined

    def to_bytes(self) -> bytes:
        records = self.records()
        return struct.pack("<I", len(records)) + b"".join(_RECORD.pack(*r) for r in records)

    @classmethod
    def read(cls, reader: Reader, windows: int) -> Self:
        (count,) = reader.numbers("<I")
        found = cls()
        last = (b"", 0)
        for name, start, stop in _RECORD.iter_unpack(reader.take(count * _RECORD.size)):
            expect(last < (name, start) and start < stop, "its sources overlap")
            found.streams.setdefault(name, []).append((start, stop))
            last = (name, stop)
        expect(found.windows == windows, "its sources do not add up to its windows")
        return found


def merge(items: Sequence[Summary], names: Sequence[str] = ()) -> tuple[Summary, list[str]]:
    """The sum, and notes on what added nothing. `names` are what messages call the items."""
    if not items:
        raise BitgistError("there is nothing to merge; give at least one sketch or tally")
    names = names or [f"number {index + 1}" for index in range(len(items))]
    check_alike(items, names)
    return type(items[0]).merged(items, names)


def check_alike(items: Sequence[Summary], names: Sequence[str]) -> None:
    first = items[0]
    for item, name in zip(items, names, strict=True):
        if type(item) is not type(first):
            raise BitgistError(
                f"one of {names[0]} and {name} is a sketch and the other a tally; "
                "merge each kind on its own"
            )
        if item.hash != first.hash:
            raise BitgistError(
                f"{names[0]} was made with encoder {first.hash} and {name} with {item.hash}, so "
                "their sums mean different things; make them all from one working folder"
            )


def distinct(
    parts: Sequence[Provenance], names: Sequence[str], contents: Sequence[list[int]] = ()
) -> tuple[list[int], list[str]]:
    """Which parts to add so that every window counts once, and a note on each of the others.

    A board that lost power can count a stretch twice, differently. `contents` then choose one.
    """
    ranks = [(-each.windows, each.records(), contents[n : n + 1]) for n, each in enumerate(parts)]
    by_size = sorted(range(len(parts)), key=ranks.__getitem__)
    # The second order lets newer snapshots of single boards replace an earlier merge of them.
    for order in (by_size, sorted(by_size, key=lambda index: len(parts[index].streams))):
        counted, kept, left = Provenance(), [], []
        for index in order:
            if counted.shared(parts[index]):
                left.append(index)
            else:
                counted._add(parts[index])
                kept.append(index)
        clash = next((index for index in left if not counted.contains(parts[index])), None)
        if clash is None:
            twins = {parts[index].to_bytes(): index for index in kept}
            return kept, [
                f"{names[index]} repeats {names[twins[key]]}, so it is counted once"
                if (key := parts[index].to_bytes()) in twins
                else f"{names[index]} is part of a later snapshot or a merge, so it adds nothing"
                for index in sorted(left)
            ]
    assert clash is not None
    other = next(index for index in kept if parts[index].shared(parts[clash]))
    raise BitgistError(
        f"{names[clash]} and {names[other]} share some of their windows, and sums cannot be taken "
        "apart; merge the boards' own snapshots in place of an earlier merge of them"
    )
