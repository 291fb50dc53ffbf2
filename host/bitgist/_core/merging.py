"""Adding sketches, or tallies: exact, in any order, and with no window counted twice."""

from collections.abc import Sequence
from typing import TypeVar

from bitgist._core.sketch import Sketch
from bitgist._core.tally import Tally
from bitgist._errors import BitgistError

Summary = TypeVar("Summary", Sketch, Tally)


def merge(items: Sequence[Summary], names: Sequence[str] = ()) -> tuple[Summary, list[str]]:
    """The sum, and notes on what added nothing. `names` are what messages call the items."""
    if not items:
        raise BitgistError("there is nothing to merge; give at least one sketch or tally")
    names = names or [f"number {index + 1}" for index in range(len(items))]
    check_alike(items, names)
    return type(items[0]).merged(items, names)


def check_alike(items: Sequence[Summary], names: Sequence[str]) -> None:
    first = items[0]
    for item, name in zip(items, names, strict=True):
        if type(item) is not type(first):
            raise BitgistError(
                f"one of {names[0]} and {name} is a sketch and the other a tally; "
                "merge each kind on its own"
            )
        if item.hash != first.hash:
            raise BitgistError(
                f"{names[0]} was made with encoder {first.hash} and {name} with {item.hash}, so "
                "their sums mean different things; make them all from one working folder"
            )
