"""The host's end of the link: a serial port, and one request at a time over it."""

import logging
import os
import secrets
import time
from collections import deque
from contextlib import suppress
from typing import Protocol

import serial

from bitgist._board.discovery import open_port
from bitgist._errors import BitgistError
from bitgist_shared import frame, messages

_PATIENCE_S = 8  # of silence; BITGIST_PATIENCE gives a slow link or an emulator longer
_BOOT_S = 60  # more, for a board that is known to be starting: an emulated one is that slow
_LONGEST_S = 120  # ends an exchange with something that says WORKING for ever
_PAUSE_S = 0.03
_WAKE_S = 1.5  # of silence, after which the board may be at the REPL
_WAIT_S = 0.005
_MOST_RESTARTS = 3
_MOST_TROUBLES = 1000
_PROMPT = b">>> "
_TO_PROMPT = b"\r\x02"  # noise to the firmware, but either REPL answers with its prompt
_SOFT_RESET = b"\r\x04"
TAKEN = b"bitgist: this board is in use\n"  # from a served virtual board, to a second client

_log = logging.getLogger(__name__)


class ForgottenError(BitgistError):
    """The board has restarted since the exchange began."""


class RefusedError(BitgistError):
    """The board's reason, and its status of `messages`."""

    def __init__(self, reason: str, code: int) -> None:
        super().__init__(reason)
        self.code = code


class DisarmsError(BitgistError):
    """What was asked would stop an armed board's alarm."""

    def __init__(self, cause: str = "what it was sent cannot run beside it") -> None:
        super().__init__(
            f"this would stop the board's alarm, because {cause}; use another board, or add "
            "--disarm (in Python, disarm=True)"
        )


class LostError(BitgistError):
    """The board is silent, or its port is gone."""


class Port(Protocol):
    def receive(self) -> bytes:
        """What has arrived, after waiting a few milliseconds at most."""

    def send(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class SerialPort:
    def __init__(self, name: str) -> None:
        self._serial, self._is_socket = open_port(name), name.startswith("socket:")
        self._serial.timeout, self._serial.write_timeout = _WAIT_S, 1

    def receive(self) -> bytes:
        data = self._serial.read(max(1, self._serial.in_waiting))
        if data and self._is_socket:  # whose `in_waiting` is never above 1
            self._serial.timeout = 0
            data += self._serial.read(4096)
            self._serial.timeout = _WAIT_S
        return data

    def send(self, data: bytes) -> None:
        with suppress(serial.SerialTimeoutException):  # a deaf board is found out by its silence
            self._serial.write(data)

    def close(self) -> None:
        self._serial.close()


class Link:
    def __init__(self, port: Port, name: str) -> None:
        self._port, self.name = port, name
        self._splitter = frame.Splitter(frame.REPLY_LINE)
        self._sequence = secrets.randbelow(0xFFFF)
        self._round_trip = 0.1
        self.damaged = 0  # lines, in either direction
        self.troubles = deque[str](maxlen=_MOST_TROUBLES)  # the latest repeats, damage and restarts
        self._patience = float(os.environ.get("BITGIST_PATIENCE", _PATIENCE_S))

    def request(self, command: int, payload: bytes = b"", refusal: str = "") -> bytes:
        """The reply's payload. If the board refuses, `refusal` comes before its reason."""
        self._sequence = self._sequence % 0xFFFF + 1  # 0 is for DAMAGED
        _log.debug("request %d: command %d, %d bytes", self._sequence, command, len(payload))
        try:
            reply = self._exchange(frame.encode(False, command, self._sequence, payload))
        except OSError as error:
            raise LostError(
                f"the board on {self.name} was unplugged or reset ({error}); what was done is "
                "kept, so reconnect it and run the command again"
            ) from None
        _log.debug("reply %d: code %d, %.200r", reply.sequence, reply.code, reply.payload)
        if reply.protocol != frame.PROTOCOL:
            raise BitgistError(
                f"the board speaks protocol {reply.protocol} and this bitgist {frame.PROTOCOL}; "
                "upgrade bitgist, or run `bitgist flash`, which keeps the model and the sums"
            )
        if reply.code == messages.FORGOTTEN:
            raise ForgottenError("the board keeps restarting; check its power and its cable")
        if reply.code == messages.DISARMS:
            raise DisarmsError
        if reply.code != messages.OK:
            raise RefusedError(refusal + reply.payload.decode(errors="replace"), reply.code)
        return reply.payload

    def _exchange(self, line: bytes) -> frame.Frame:
        began = sent = resend_at = time.monotonic()
        give_up_at, wake_at = began + self._patience, began + _WAKE_S
        wait, sends = max(_PAUSE_S, 4 * self._round_trip), 0
        self._heard = b""  # the last of what came, frames or not
        self._resets: list[float] = []
        while (now := time.monotonic()) < min(give_up_at, began + _LONGEST_S + self._patience):
            if now >= resend_at:
                if now >= wake_at:
                    self._port.send(_TO_PROMPT)
                if sent != began:
                    self._trouble(f"sent again after {now - began:.2f} s")
                self._port.send(line)
                sent, sends, resend_at = now, sends + 1, now + wait
                wait = min(2 * wait, max(wait, _WAKE_S))
            data = self._port.receive()
            if data and now < sent + _WAKE_S:  # a long reply may be arriving on a slow line
                resend_at = max(resend_at, now + _PAUSE_S)
            for reply in map(frame.decode, self._splitter.feed(data)):
                if not reply or (reply.is_reply and reply.code == messages.DAMAGED):
                    self.damaged += 1
                    self._trouble("a line was damaged")
                    resend_at = min(resend_at, sent + self._round_trip)
                elif reply.is_reply and (reply.code, reply.sequence) == (messages.WORKING, 0):
                    give_up_at = now + _BOOT_S + self._patience
                    resend_at, sends = now + self._patience, 0
                elif reply.is_reply and reply.sequence == self._sequence:
                    if reply.code == messages.WORKING:
                        give_up_at = wake_at = now + self._patience
                        resend_at, sends = now + self._patience / 4, 0
                        continue
                    if sends:
                        self._round_trip += (time.monotonic() - sent - self._round_trip) / 4
                    return reply
            if self._restarts(data):
                give_up_at, resend_at = now + _BOOT_S + self._patience, min(resend_at, now + wait)
        raise self._silence()

    def _restarts(self, data: bytes) -> bool:
        """Hear what arrived instead of the answer. True if the board is now being restarted."""
        self._heard = self._heard[-500:] + data
        if TAKEN in self._heard:
            raise BitgistError(f"another program is using {self.name}; stop it, or wait")
        if b"soft reboot" in self._heard:  # asked for below, or the board's own, to make room
            self._heard = self._heard.rpartition(b"soft reboot")[2]
            return True
        # Noise can make a Ctrl-C, and other tools leave a board in the REPL.
        now = time.monotonic()
        if _PROMPT not in self._heard or (self._resets and now < self._resets[-1] + _WAKE_S):
            return False
        if len(self._resets) == _MOST_RESTARTS:
            raise self._silence()
        self._trouble(f"restarting the board, which is at the REPL after {self._heard!r}")
        self._port.send(_SOFT_RESET)
        self._resets.append(now)
        return True

    def _silence(self) -> LostError:
        if _PROMPT not in self._heard:
            return LostError(
                f"no answer from {self.name}; check that this is the board's port, press its "
                "reset button, or install the firmware with `bitgist flash`"
            )
        lines = self._heard.decode(errors="replace").splitlines()
        errors = [line.strip() for line in lines if "Error" in line]
        return LostError(
            f"{self.name} runs MicroPython, but its main.py does not run bitgist"
            f"{f' ({errors[-1]})' if errors else ''}; run `bitgist flash`"
        )

    def _trouble(self, text: str) -> None:
        self.troubles.append(f"request {self._sequence}: {text}")
        _log.info("%s", self.troubles[-1])
