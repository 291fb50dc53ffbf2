"""Teach a MicroPython board from one bit per measurement. What is not exported here is private."""

from importlib import import_module
from typing import TYPE_CHECKING

from bitgist._errors import BitgistError

if TYPE_CHECKING:
    from bitgist._api import Board, Folder, connect
    from bitgist._classify.estimator import TupleClassifier
    from bitgist._cluster.estimator import SketchKMeans

__all__ = ["BitgistError", "Board", "Folder", "SketchKMeans", "TupleClassifier", "connect"]

# Imported on first use, so that the command line starts without NumPy.
_HOMES = {
    "Board": "_api",
    "Folder": "_api",
    "SketchKMeans": "_cluster.estimator",
    "TupleClassifier": "_classify.estimator",
    "connect": "_api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'bitgist' has no attribute {name!r}")
    return getattr(import_module(f"bitgist.{_HOMES[name]}"), name)
