"""Entries: a list of states as the host keeps it beside a sketch, and how such lists merge."""

import struct
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bitgist._core.arrays import Array, stored, take_array
from bitgist._core.sketcher import Sketcher
from bitgist_shared import container
from bitgist_shared import state_list as shared
from bitgist_shared.container import Reader, expect, require
from bitgist_shared.state_list import StateList

_HEAD = "<HHQQ"  # version, entries, windows taken in, windows forgotten
_WITHIN = 1.7  # spreads: an entry whose windows lie so near another's centre adds nothing to it
_PART = "its list of states"


def bands_of(sketcher: Sketcher) -> int:
    """Returns the bands of this encoder's list of states, or 0 if it keeps none."""
    lists = sketcher.input.front_end.lists_states and not sketcher.projection
    return sketcher.dimensions - 3 if lists else 0


class Lister:
    """Makes the list that a board would make of a stream of features."""

    def __init__(self, sketcher: Sketcher) -> None:
        self._bands = bands_of(sketcher)
        self._list = StateList(array("h", bytes(shared.table_bytes(self._bands))), self._bands)

    def add(self, features: Array) -> None:
        for row in features.tolist() if self._bands else ():
            self._list.learn(row)

    def entries(self) -> "Entries | None":
        return Entries.of(self._list) if self._bands else None


@dataclass(frozen=True, eq=False)
class Entries:
    """It holds no entry of only a window or few, so it gives no window's own features away."""

    taken: int  # windows
    forgotten: int  # of them, in entries that had to make room
    counts: Array  # int64 (entries,)
    stays: Array  # the fullest that each one's bucket has been
    centres: Array  # (entries, 1 + bands): the velocity's level comes first
    spreads: Array  # (entries, bands), in 16ths of a step

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(self.taken, self.forgotten, *(each[chosen] for each in self._arrays))

    @property
    def _arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.counts, self.stays, self.centres, self.spreads

    @property
    def lasting(self) -> Array:
        return np.asarray(self.stays >= shared.VISIT * shared.LASTING)

    @classmethod
    def of(cls, seen: StateList) -> Self:
        starts = [row for row in seen.rows() if seen.count(row) >= shared.SHOWN]
        rows = np.array(seen.table, np.int64)[np.add.outer(starts, range(seen.width)).astype(int)]
        centres, spreads = np.split(rows[:, shared.CENTRE :], [seen.bands + 1], axis=1)
        totals = seen.count(shared.TAKEN), seen.count(shared.FORGOTTEN)
        counts = np.array([seen.count(row) for row in starts], np.int64)
        return cls(*totals, counts, rows[:, shared.STAY], centres, spreads)._sorted()

    @classmethod
    def from_board(cls, section: memoryview, bands: int, windows: int) -> Self:
        expect(bands and len(section) == shared.table_bytes(bands), _PART)
        table = np.frombuffer(section, "<i2").tolist()
        require(table[shared.FORMAT] <= shared.VERSION, "made by a newer bitgist (its states)")
        expect(0 <= table[shared.USED] <= shared.MOST, _PART)
        return cls.of(StateList(table, bands))._checked(windows)

    def to_section(self) -> bytes:
        return container.fields(
            struct.pack(_HEAD, shared.VERSION, len(self), self.taken, self.forgotten),
            stored(self.counts, "<i8"),
            stored(np.column_stack(self._arrays[1:]), "<i2"),
        )

    @classmethod
    def from_section(cls, reader: Reader, bands: int, windows: int) -> Self:
        version, count, taken, forgotten = reader.numbers(_HEAD)
        require(version <= shared.VERSION, "made by a newer bitgist (its states)")
        expect(bands and count <= shared.MOST, _PART)
        counts = take_array(reader, "<i8", count)
        rows = take_array(reader, "<i2", count, 2 * bands + 2).astype(np.int64)
        reader.finish()
        stays, centres, spreads = np.split(rows, [1, bands + 2], axis=1)
        return cls(taken, forgotten, counts, stays[:, 0], centres, spreads)._checked(windows)

    @classmethod
    def merged(cls, parts: "Sequence[Self | None]") -> Self | None:
        """Returns one list for all of these. Up to 60 entries, no order or grouping matters."""
        total = None
        for part in sorted((each for each in parts if each is not None), key=cls.to_section):
            if total is not None:
                arrays = map(np.concatenate, zip(total._arrays, part._arrays, strict=True))
                part = cls(total.taken + part.taken, total.forgotten + part.forgotten, *arrays)
            total = part._sorted()._bounded()
        return total

    def thinned(self) -> Self:
        """Returns it without the entries that lie within another, which takes their windows."""
        needs, counts, stays = self._needs(), self.counts.copy(), self.stays.copy()
        while needs.size and needs.min() <= _WITHIN:
            kept, gone = np.unravel_index(needs.argmin(), needs.shape)
            counts[[kept, gone]] = counts[kept] + counts[gone], 0
            stays[kept] = max(stays[kept], stays[gone])
            needs[gone] = needs[:, gone] = np.inf
        return replace(self, counts=counts, stays=stays)[counts > 0]

    def _needs(self) -> Array:
        """Returns how many spreads of each row's entry it takes to hold each column's windows."""
        gaps = shared.FINE * np.abs(self.centres[:, None, 1:] - self.centres[:, 1:])
        squares = np.square((gaps + self.spreads) / self.spreads[:, None])
        needs = np.square(squares).mean(axis=2) ** 0.25
        needs[~self.lasting[:, None] & self.lasting | np.eye(len(self), dtype=bool)] = np.inf
        return np.asarray(needs)

    def _bounded(self) -> Self:
        """Brief entries give way first. Lasting ones merge as equals, as they do on a board."""
        found = self.thinned() if len(self) > shared.MOST else self
        while len(found) > shared.MOST:
            counts, stays, centres, spreads = (each.copy() for each in found._arrays)
            if found.lasting.all():
                kept, gone = np.unravel_index(found._needs().argmin(), (len(found),) * 2)
                gaps = centres[gone] - centres[kept]
                centres[kept] += gaps // 2
                spreads[kept] = (spreads[[kept, gone]].max(0) + 4 * abs(gaps[1:])).clip(max=32767)
                counts[kept] += counts[gone]
            else:
                gone = np.where(found.lasting, np.inf, counts).argmin()
            lost = found.forgotten + int(found.counts.sum() + counts[gone] - counts.sum())
            found = type(self)(self.taken, lost, counts, stays, centres, spreads)
            found = found[np.arange(len(found)) != gone]
        return found._sorted()

    def _sorted(self) -> Self:
        return self[np.lexsort(np.column_stack(self._arrays).T)]

    def _checked(self, windows: int) -> Self:
        expect(
            0 <= self.forgotten <= self.taken <= windows
            and ((self.counts > 0) & (self.counts <= self.taken)).all()
            and ((self.stays >= 0) & (self.stays <= 255)).all()
            and (self.spreads >= shared.FINE * shared.FLOOR).all(),
            _PART,
        )
        return self
