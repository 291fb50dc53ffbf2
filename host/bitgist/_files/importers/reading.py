"""What a reader is told, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from bitgist._errors import BitgistError
from bitgist._files.takes import Take

Notify = Callable[[str], None]


@dataclass(frozen=True)
class ReadOptions:
    label: str | None = None
    rate: float | None = None
    columns: tuple[str, ...] = ()  # a name for each column, or the headings to keep
    vectors: bool = False
    windows: tuple[str, ...] = ()  # each row is one window of these channels
    units: tuple[str, ...] = ()  # one for all, one a sensor or one a channel
    decimal: str | None = None
    encoding: str | None = None
    part: str = "train"  # or "test": which to read of a data set that comes split


class Piece(NamedTuple):
    take: Take
    continues: bool  # its rows follow those of the piece before, in the same take


class NoDataError(BitgistError):
    """A file holds no recording. One that merely lies in a folder is passed over."""
