"""The smartwatch recordings that ship with bitgist. _data/NOTICE.txt gives their credit."""

import io
import lzma
from pathlib import Path

import numpy as np

from bitgist._paths import DATA

EXERCISES = ("pendulum", "abduction", "elevation", "rotate_in", "rotate_out", "trapezius", "row")
TAUGHT_BY = 7  # the first people; the others are new to the model

_HEADER = "time (ms),ax (g),ay (g),az (g),gx (rad/s),gy (rad/s),gz (rad/s)"
_COUNTS_A_UNIT = np.repeat([128, 32], 3)
_PERIOD_MS = 20


def unpack(folder: Path) -> None:
    """Write train/EXERCISE/PERSON-ARM.csv, and test/ likewise."""
    steps = np.load(io.BytesIO(lzma.decompress((DATA / "watch.npy.xz").read_bytes())))
    recordings = np.moveaxis(steps.cumsum(axis=-1), 0, -1) / _COUNTS_A_UNIT
    times = np.arange(recordings.shape[3]) * _PERIOD_MS
    for exercise, person, arm in np.ndindex(recordings.shape[:3]):
        place = folder / ("train" if person < TAUGHT_BY else "test") / EXERCISES[exercise]
        place.mkdir(parents=True, exist_ok=True)
        np.savetxt(
            place / f"person{person + 1}-{('left', 'right')[arm]}.csv",
            np.column_stack([times, recordings[exercise, person, arm]]),
            fmt="%.10g",
            delimiter=",",
            header=_HEADER,
            comments="",
        )
