"""A tally: how often each tuple showed each pattern, for each label."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bitgist._core.arrays import Array, stored, take_array
from bitgist._core.encoder import Encoder
from bitgist._core.merging import Provenance, distinct
from bitgist._core.model import check_names
from bitgist._core.sketch import MOST_WINDOWS, check_windows, counter_type
from bitgist_shared import container, limits
from bitgist_shared.container import Reader, expect
from bitgist_shared.models import names
from bitgist_shared.sums import TallySumsView


@dataclass(frozen=True, eq=False)
class Tally:
    encoder: Encoder
    labels: tuple[str, ...]  # sorted
    counts: Array  # int64 (labels, tuples, patterns)
    provenances: tuple[Provenance, ...]  # one a label

    def __post_init__(self) -> None:
        check_names(self.labels, limits.CLASSES, "labels")

    @property
    def windows(self) -> Array:
        """int64 (labels,)."""
        return np.asarray(self.counts[:, 0].sum(axis=1))

    @property
    def hash(self) -> str:
        """Of its encoder."""
        return self.encoder.hash

    @classmethod
    def from_board(cls, encoder: Encoder, blob: bytes) -> Self:
        sections = container.unpack(blob, "sums")
        provenance = Provenance.of_board(sections, encoder.hash)
        view = TallySumsView(sections, encoder.groups, encoder.width)
        counts = _checked(np.frombuffer(view.counts, "<u4").reshape(encoder.groups, -1), provenance)
        return cls(encoder, tuple(names(sections, 1)), counts[None], (provenance,))

    @classmethod
    def merged(cls, parts: "Sequence[Tally]", names: Sequence[str]) -> tuple[Self, list[str]]:
        by_label = defaultdict(list)
        for part, name in zip(parts, names, strict=True):
            for label, rows, source in zip(part.labels, part.counts, part.provenances, strict=True):
                by_label[label].append((rows, source, f"{label!r} in {name}"))
        labels = tuple(sorted(by_label))
        counts, provenances, notes = [], [], []
        for label in labels:
            own, sources, called = zip(*by_label[label], strict=True)
            kept, dropped = distinct(sources, called, [list(rows[:8].tobytes()) for rows in own])
            provenances.append(Provenance.union(sources))
            check_windows(provenances[-1].windows)
            counts.append(sum(own[index] for index in kept))
            notes += dropped
        return cls(parts[0].encoder, labels, np.array(counts), tuple(provenances)), notes

    def to_bytes(self) -> bytes:
        counts = map(stored, self.counts, map(counter_type, self.windows))
        sections = {b"WITH": self.encoder.to_bytes(), b"NAME": "\n".join(self.labels).encode()}
        sections[b"FROM"] = b"".join(provenance.to_bytes() for provenance in self.provenances)
        sections[b"SUMS"] = container.fields(stored(self.windows, "<u8"), *counts)
        return container.pack("tally", sections)

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        sections = container.unpack(blob, "tally")
        encoder = Encoder.from_bytes(bytes(sections[b"WITH"]))
        labels = tuple(names(sections, limits.CLASSES))
        expect(list(labels) == sorted(set(labels)), "its labels are out of order")
        sums, sources = Reader(sections, b"SUMS"), Reader(sections, b"FROM")
        counts, provenances = [], []
        for windows in sums.numbers(f"<{len(labels)}Q"):
            cells = take_array(sums, counter_type(windows), encoder.groups, 1 << encoder.width)
            provenances.append(Provenance.read(sources, windows))
            counts.append(_checked(cells, provenances[-1]))
        sums.finish()
        sources.finish()
        return cls(encoder, labels, np.array(counts), tuple(provenances))


def _checked(counts: Array, provenance: Provenance) -> Array:
    """One label's counts. Every window shows each tuple exactly one pattern."""
    windows = provenance.windows
    expect(
        windows <= MOST_WINDOWS
        and (counts.sum(axis=1, dtype=float) <= 2 * windows).all()  # so the exact sum cannot wrap
        and (counts.sum(axis=1, dtype=np.uint64) == windows).all(),
        "its counts do not add up to its windows",
    )
    return counts.astype(np.int64)
