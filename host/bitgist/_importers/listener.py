"""Records from any device that prints lines of numbers, such as an Arduino."""

import io
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import serial

from bitgist._errors import BitgistError
from bitgist._folder.takes import checked_label
from bitgist._importers.admitting import SpooledTake
from bitgist._importers.collecting import takes_of
from bitgist._importers.sources import Source
from bitgist._importers.table import ReadOptions
from bitgist._importers.text import split_lines
from bitgist._words import about

SILENCE_SECONDS = 5.0  # opening its port restarts an Arduino, which then needs about 2
_POLL_SECONDS = 0.004
_LINE_BYTES = 4096
_LINE_END = re.compile(rb"\r*\n|\r(?=[^\r\n])")
_SOURCE = "the device"

Ending = Literal["done", "interrupted", "unplugged", "silent"]
Progress = Callable[[float, str], None]


def listen(
    port: serial.Serial, label: str, seconds: float, options: ReadOptions, progress: Progress
) -> tuple[list[SpooledTake], Ending]:
    """The takes in the lines of `seconds`, which are read as a file's. Ctrl-C may leave none."""
    log, timeout = _Log(), port.timeout
    source = Source((_SOURCE,), log.saved, named=True, label=checked_label(label))
    try:
        port.timeout = 0
        port.reset_input_buffer()  # what piled up before is not of this label
        ending = _follow(port, seconds, log, progress)
        port.timeout = timeout
    except KeyboardInterrupt:
        ending = "interrupted"
    except OSError:
        ending = "unplugged"
    try:
        with about(_SOURCE):
            if log.started is None:
                raise BitgistError(_nothing_heard(log, ending))
            return takes_of(source, replace(options, label=None, encoding="utf-8"), None), ending
    except BitgistError:
        if ending != "interrupted":
            raise
        return [], ending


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

    def saved(self) -> io.BytesIO:
        """The lines, each after the seconds at which it came, as a serial monitor saves them."""
        lines = zip(self.times, split_lines("\n".join(self.texts) + "\n").texts, strict=False)
        saved = (text.strip() and f"[{at - self.times[0]:.6f}] {text}" for at, text in lines)
        return io.BytesIO("\n".join(saved).encode())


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
