"""Reads people's own files as takes."""

from bitgist._files.importers.reading import Piece, ReadOptions

__all__ = ["Piece", "ReadOptions"]
