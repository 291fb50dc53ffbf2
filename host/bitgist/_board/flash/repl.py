"""Runs statements in MicroPython's raw REPL, over a line that may lose or change bytes.

A statement runs only if its checksum is right, and its answer carries one too. Whatever fails is
sent again, so every statement must be harmless to repeat. Ctrl-C stays alive throughout.
"""

import json
import logging
import re
import time
from base64 import b64encode
from binascii import crc32
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import serial

from bitgist._board import discovery
from bitgist._errors import BitgistError

_FULL = "the board's flash is full; remove some of your files from it and flash again"
_BANNER, _DONE = b"raw REPL; CTRL-B to exit", b"\x04>"
_ANSWER = re.compile(rb"<(\d{1,10}) (\d{1,10}) (.*)>\r")

_RUNNER = b"""import json,os,sys
def X(s,d,k):
 global D,R
 if A.crc32(d,A.crc32(s))!=k:return
 try:D=A.a2b_base64(d);R=None;exec(s,globals());r=[1,R]
 except Exception as e:r=[0,repr(e)]
 r=json.dumps(r);print('<%d %d %s>'%(k,A.crc32(r.encode()),r))
"""

_ATTEMPTS = 30
_ANSWER_SECONDS = 10.0
_PROMPT_SECONDS = 4.0  # after each of two Ctrl-Cs; the firmware needs some of it to save its sums
_SMALLEST_PIECE, _LARGEST_PIECE = 96, 3072
_BURST_BYTES, _BURST_SECONDS = 256, 0.01  # what every board's input buffer keeps up with

_log = logging.getLogger(__name__)


class NoRepl(BitgistError):
    """MicroPython has not answered even once, so it may be absent."""


class Repl:
    def __init__(self, port: serial.Serial) -> None:
        """Stop what the board is running, and restart MicroPython without main.py."""
        self._port = port
        self.paced = True  # until the board is known to have flow control
        self._serial_number = 0
        self._piece = _LARGEST_PIECE
        self._reach_prompt(NoRepl)
        self.press(b"\x04", rb"(?s)soft reboot.*to exit")
        self._define_runner()

    def run(self, statement: str, data: bytes = b"") -> Any:
        """Return what the statement leaves in `R`.

        It finds in `N` how many bytes this line carries well, and in `D` that many of `data`.
        """
        for attempt in range(_ATTEMPTS):
            _log.debug("REPL, attempt %d: %.200r", attempt + 1, statement)
            if answer := self._exchange(statement, b64encode(data[: self._piece])):
                self._piece = min(self._piece + 16, _LARGEST_PIECE)
                succeeded, result = answer
                if succeeded:
                    return result
                if result.startswith("OSError(28"):
                    raise BitgistError(_FULL)
                raise BitgistError(f"the board failed with {result}; reset it and flash again")
            self._piece = max(self._piece // 2, _SMALLEST_PIECE)
            self._reach_prompt(BitgistError)
            self._define_runner()
        raise BitgistError(
            f"{self._port.port} garbles too much, or its MicroPython is older than 1.19; "
            "try another cable, or upgrade MicroPython"
        )

    def press(self, keys: bytes, answer: bytes) -> None:
        """Send keys, and wait a while for a pattern."""
        self._send(keys)
        self._read_until(answer, _PROMPT_SECONDS)

    def _exchange(self, statement: str, data: bytes) -> Any:
        self._serial_number += 1  # a late answer to an earlier statement must not pass for this one
        code = f"N={self._piece}#{self._serial_number}\n{statement}".encode()
        checksum = crc32(code + data)
        self._send(f"X({code!r},{data!r},{checksum})\x04".encode())
        for request, reply, text in _ANSWER.findall(self._read_until(_DONE, _ANSWER_SECONDS)):
            if (int(request), int(reply)) == (checksum, crc32(text)):
                return json.loads(text)
        return None

    def _send(self, code: bytes) -> None:
        burst = _BURST_BYTES if self.paced else len(code)
        for at in range(0, len(code), burst):
            time.sleep(_BURST_SECONDS if at else 0)
            self._port.write(code[at : at + burst])

    def _define_runner(self) -> None:
        code = f"import binascii as A\nT={_RUNNER!r}\nif A.crc32(T)=={crc32(_RUNNER)}:exec(T)\x04"
        self.press(code.encode(), _DONE)

    def _reach_prompt(self, failure: type[BitgistError]) -> None:
        self._port.reset_input_buffer()
        for _ in range(2):
            self._port.write(b"\r\x03")
            deadline = time.monotonic() + _PROMPT_SECONDS
            while time.monotonic() < deadline:
                self._port.write(b"\r\x01")
                if re.search(_BANNER, self._read_until(_BANNER, 0.5)):
                    return
        raise failure(f"MicroPython does not answer on {self._port.port}; reset it and try again")

    def _read_until(self, pattern: bytes, seconds: float) -> bytes:
        deadline, received = time.monotonic() + seconds, b""
        while not re.search(pattern, received) and time.monotonic() < deadline:
            received = received[-16384:] + self._port.read(self._port.in_waiting or 1)
        return received


@contextmanager
def opened(port: str) -> Iterator[Repl]:
    try:
        with discovery.open_port(port) as line:
            repl = Repl(line)
            try:
                yield repl
            except BitgistError:  # a refusal must not leave the board's own program stopped
                repl.press(b"\x02\x04", b"soft reboot")
                raise
            repl.press(b"\x02", b">>> ")  # the next connection starts main.py, and sees how it goes
    except serial.SerialException:
        raise BitgistError(f"the board on {port} went away; plug it in and flash again") from None
