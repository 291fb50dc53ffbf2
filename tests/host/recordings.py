"""A small recording, and ways to write it down and read it back."""

import numpy as np

from bitgist._importers.collecting import read_takes
from bitgist._importers.table import ReadOptions
from bitgist._words import Notes

ROWS = 120
_STEP = np.arange(ROWS)
XYZ = np.round(
    np.c_[
        np.sin(_STEP / 5) + 0.5,
        np.cos(_STEP / 3) - 3,
        9.8 + np.random.default_rng(0).normal(size=ROWS) / 5,
    ],
    3,
)


def lines(row, header=None, values=XYZ):
    """`row` is a format over x, y, z, i, and the time at 50 Hz as ms, s and `clock`."""
    rows = [
        row.format(x=x, y=y, z=z, i=i, ms=20 * i, s=i / 50, clock=f"14:02:{10 + i / 50:06.3f}")
        for i, (x, y, z) in enumerate(values.tolist())
    ]
    return "\n".join([header, *rows] if header else rows) + "\n"


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


class EveryNote(Notes):
    def __call__(self, note):
        self._notify(note)


def read(path, **options):
    """The takes, and all notes as one text."""
    notes = []
    with EveryNote(notes.append):
        takes = list(read_takes([path], ReadOptions(needs_labels=True, **options)))
    return takes, "\n".join(notes)


def read_text(folder, content, name="wave.csv", **options):
    return read(write(folder, {name: content}) / name, **options)
