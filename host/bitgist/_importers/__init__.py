"""Reads people's own files as takes.

`sources` finds the files, `annotations` reads those that describe others, and `labels` labels them.
Then come three steps: `formats` turns bytes into tables, `roles` decides
what each column is, which makes a table a recording, and `cutting` divides that into takes. All of
it works a block at a time, so that reading whole takes and streaming them is the same code.
"""

from bitgist._folder.takes import Piece
from bitgist._importers.collecting import read_takes, stream_takes
from bitgist._importers.table import ReadOptions

__all__ = ["Piece", "ReadOptions", "read_takes", "stream_takes"]
