"""What the host remembers of a sketcher's calibration vectors: moments, never the vectors."""

import struct
from dataclasses import dataclass
from typing import Self

import numpy as np

from bitgist._learn.arrays import Array, stored
from bitgist_shared import container
from bitgist_shared.container import Reader, Sections, require

_HEAD = "<fBB"  # spread, fractional bits of the means, and which of means and deviations follow


@dataclass(frozen=True, eq=False)
class Calibration:
    spread: float  # root mean variance in the sketched space; the frequencies are scaled to it
    shape: Array  # the covariance there, over spread squared
    means: Array | None = None  # of each feature, if they are projected
    deviations: Array | None = None  # what each was divided by, if they are standardised too

    def to_bytes(self) -> bytes:
        parts = [stored(self.shape[np.tril_indices(len(self.shape))], "<f2")]
        fraction = 0
        if self.means is not None:
            fraction = max(0, int(np.log2(32767 / max(1, np.abs(self.means).max()))))
            parts.append(stored(np.rint(self.means * 2**fraction), "<i2"))
        if self.deviations is not None:
            parts.append(stored(self.deviations, "<f2"))
        return container.fields(struct.pack(_HEAD, self.spread, fraction, len(parts) - 1), *parts)

    @classmethod
    def from_bytes(cls, data: bytes, dimensions: int, features: int) -> Self:
        reader = Reader(Sections({b"CALI": memoryview(data)}), b"CALI")
        spread, fraction, arrays = reader.numbers(_HEAD)

        def take(count: int, dtype: str) -> Array:
            return np.frombuffer(reader.take(2 * count), dtype).astype(float)

        shape = np.zeros((dimensions, dimensions))
        lower = np.tril_indices(dimensions)
        shape[lower] = shape.T[lower] = take(len(lower[0]), "<f2")
        means = take(features, "<i2") / 2.0**fraction if arrays > 0 else None
        deviations = take(features, "<f2") if arrays > 1 else None
        reader.finish()
        require(
            1e-3 < spread < 1e6
            and np.isfinite(shape).all()
            and (shape.diagonal() >= 0).all()
            and (deviations is None or (np.isfinite(deviations) & (deviations > 0)).all()),
            "malformed (its calibration is out of range)",
        )
        return cls(spread, shape, means, deviations)
