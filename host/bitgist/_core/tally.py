"""A tally: how often each tuple showed each pattern, for each label."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from bitgist._core.arrays import Array, stored
from bitgist._core.encoder import Encoder
from bitgist._core.model import check_names
from bitgist._core.provenance import Provenance, distinct
from bitgist._core.sketch import MOST_WINDOWS, check_windows, counter_bytes
from bitgist_shared import container, limits
from bitgist_shared.container import Reader, require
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
    def of(cls, encoder: Encoder, label: str, patterns: Array) -> Self:
        """Count what `encoder.encode` gave for windows of one label."""
        counts = [np.bincount(column, minlength=1 << encoder.width) for column in patterns.T]
        content = hashlib.sha256(np.ascontiguousarray(patterns).data).digest()
        provenance = Provenance.of(content, len(patterns))
        return cls(encoder, (label,), np.array([counts], np.int64), (provenance,))

    @classmethod
    def from_board(cls, encoder: Encoder, blob: bytes) -> Self:
        sections = container.unpack(blob, "sums")
        windows = int.from_bytes(sections[b"SUMS"][:4], "little")
        provenance = Provenance.of_board(bytes(sections[b"FROM"]), encoder.hash, windows)
        view = TallySumsView(sections, encoder.groups, encoder.width)
        counts = _checked(np.frombuffer(view.counts, "<u4"), encoder, windows)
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
            # Ordered by content, for the reason that sketches are.
            entries = sorted(by_label[label], key=lambda entry: entry[0][:8].tobytes())
            kept, dropped = distinct(
                [entry[1] for entry in entries], [entry[2] for entry in entries]
            )
            provenances.append(Provenance.union(entries[index][1] for index in kept))
            check_windows(provenances[-1].windows)
            counts.append(sum(entries[index][0] for index in kept))
            notes += dropped
        return cls(parts[0].encoder, labels, np.array(counts), tuple(provenances)), notes

    def to_bytes(self) -> bytes:
        counts = [
            stored(rows, f"<u{counter_bytes(windows)}")
            for rows, windows in zip(self.counts, self.windows, strict=True)
        ]
        return container.pack(
            "tally",
            {
                b"WITH": self.encoder.to_bytes(),
                b"NAME": "\n".join(self.labels).encode(),
                b"FROM": b"".join(provenance.to_bytes() for provenance in self.provenances),
                b"SUMS": container.fields(stored(self.windows, "<u8"), *counts),
            },
        )

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        sections = container.unpack(blob, "tally")
        encoder = _encoder(bytes(sections[b"WITH"]))
        labels = tuple(names(sections, limits.CLASSES))
        require(list(labels) == sorted(set(labels)), "malformed (its labels are out of order)")
        sums, sources = Reader(sections, b"SUMS"), Reader(sections, b"FROM")
        counts, provenances = [], []
        for windows in sums.numbers(f"<{len(labels)}Q"):
            width = counter_bytes(windows)
            cells = np.frombuffer(sums.take(width * encoder.groups << encoder.width), f"<u{width}")
            counts.append(_checked(cells, encoder, windows))
            provenances.append(Provenance.read(sources, windows))
        sums.finish()
        sources.finish()
        return cls(encoder, labels, np.array(counts), tuple(provenances))


def _checked(cells: Array, encoder: Encoder, windows: int) -> Array:
    """One label's counts. Every window shows each tuple exactly one pattern."""
    counts = cells.reshape(encoder.groups, -1)
    require(
        windows <= MOST_WINDOWS
        and (counts.sum(axis=1, dtype=float) <= 2 * windows).all()  # so the exact sum cannot wrap
        and (counts.sum(axis=1, dtype=np.uint64) == windows).all(),
        "malformed (its counts do not add up to its windows)",
    )
    return counts.astype(np.int64)


@lru_cache(maxsize=4)
def _encoder(blob: bytes) -> Encoder:
    return Encoder.from_bytes(blob)
