"""Records from any device that prints lines of numbers, such as an Arduino."""

import io
import re
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

import serial

from bitgist._errors import BitgistError
from bitgist._folder.takes import Take, checked_label
from bitgist._importers.collecting import gather
from bitgist._importers.cutting import cut
from bitgist._importers.recordings import recordings_of
from bitgist._importers.sources import Source
from bitgist._importers.table import ReadOptions
from bitgist._importers.text import Lines, split_lines, text_table
from bitgist._words import Notify

SILENCE_SECONDS = 5.0  # opening its port restarts an Arduino, which then needs about 2
_POLL_SECONDS = 0.004
_LINE_BYTES = 4096
_LINE_END = re.compile(rb"\r*\n|\r(?=[^\r\n])")
_SOURCE = "the device"

Ending = Literal["done", "interrupted", "unplugged", "silent"]
Progress = Callable[[float, str], None]


class Heard(NamedTuple):
    takes: list[Take]  # one, unless the device paused or restarted
    ending: Ending  # after "interrupted" (Ctrl-C) there may be no take


def listen(
    port: serial.Serial,
    label: str,
    seconds: float,
    options: ReadOptions,
    notify: Notify,
    progress: Progress = lambda fraction, detail: None,
) -> Heard:
    """Read for `seconds` from the first line on, and understand the lines as those of a file."""
    label = checked_label(label)
    log = _Log()
    timeout = port.timeout
    try:
        port.timeout = 0
        port.reset_input_buffer()  # what piled up before is not of this label
        ending = _follow(port, seconds, log, progress)
        port.timeout = timeout
    except KeyboardInterrupt:
        ending = "interrupted"
    except OSError:
        ending = "unplugged"

    def note(text: str) -> None:
        notify(f"{_SOURCE}: {text}")

    try:
        if log.started is None:
            raise BitgistError(_nothing_heard(log, ending))
        table = text_table(lambda: iter([log.lines()]), options, note)
        source = Source((_SOURCE,), io.BytesIO)
        pieces = cut(recordings_of([table], options, note), source, options, note)
        takes = [o.describe(label=o.take.label or label).whole() for o in gather(pieces, _SOURCE)]
    except BitgistError as error:
        if ending == "interrupted":
            return Heard([], ending)
        raise BitgistError(f"{_SOURCE} {error}") from None
    return Heard([take for take in takes if take.rows > 1] or takes, ending)


class _Log:
    """Whole lines, and when each came."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.times: list[float] = []
        self.started: float | None = None  # when the first line with a number came
        self.heard = 0  # bytes
        self._partial = b""
        self._midline = True  # the port may have opened in the middle of a line

    def add(self, data: bytes, now: float) -> None:
        self.heard += len(data)
        *lines, self._partial = _LINE_END.split(self._partial + data)
        if len(self._partial) > _LINE_BYTES:
            self._partial, self._midline = b"", True
        for line in lines:
            text = line.decode(errors="replace")
            has_number = bool(re.search(r"(?<!\w)\d", text))
            if not (self._midline and has_number):  # half a number would pass for a whole one
                self.times.append(now)
                self.texts.append(text)
                if has_number and self.started is None and "\ufffd" not in text:
                    self.started = now
            self._midline = False

    def lines(self) -> Lines:
        stamps = []
        for moment in self.times[: len(self.texts)]:
            minutes, micros = divmod(round((moment - self.times[0]) * 1e6), 60_000_000)
            stamps.append(f"{minutes // 60 % 24}:{minutes % 60}:{micros / 1e6:.6f}")
        return split_lines("\n".join(self.texts) + "\n")._replace(stamps=stamps)


def _follow(port: serial.Serial, seconds: float, log: _Log, progress: Progress) -> Ending:
    opened = last = time.monotonic()
    while True:
        data, now = port.read(1 << 16), time.monotonic()
        if data:
            log.add(data, now)
            last = now
        if now - (opened if log.started is None else last) > SILENCE_SECONDS:
            return "silent"
        if log.started is not None:
            if now - log.started >= seconds:
                return "done"
            progress((now - log.started) / seconds, log.texts[-1].strip()[:40])
        time.sleep(_POLL_SECONDS)


def _nothing_heard(log: _Log, ending: Ending) -> str:
    if ending == "unplugged":
        return "was unplugged before it printed any numbers; plug it in and try again"
    if not log.heard:
        return f"printed nothing in {SILENCE_SECONDS:g} s; check the port, and that its sketch runs"
    example = f", only {log.texts[-1][:40]!a}" if log.texts else ""
    return f"printed no lines of numbers{example}; check that the baud rate is that of its sketch"
