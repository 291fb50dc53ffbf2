"""What someone who is holding the board sees."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from bitgist._board.stream import Meter, Stream
from bitgist._cli import console

_METER = 10


def count_down(what: str) -> None:
    console.note(what)
    if console.interactive():
        with console.progress("Get ready") as update:
            for left in (3, 2, 1):
                update(1 - left / 3, str(left))
                time.sleep(1)


@contextmanager
def meter(title: str) -> Iterator[Meter]:
    with console.progress(title) as update:

        def show(fraction: float, stream: Stream) -> None:
            lit = round(_METER * stream.level**0.5)  # a root, so that small signals show too
            level = f"level [{'#' * lit:{_METER}}] {stream.level:4.0%}"
            update(fraction, stream.sensor_error or level + " clipping!" * (stream.level >= 1))

        yield show
