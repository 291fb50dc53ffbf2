"""The host's end of the link: one request at a time, repeated until it is answered."""

import os
import secrets
import time
from contextlib import suppress
from typing import Protocol

import serial

from bitgist._board.discovery import open_port
from bitgist._errors import BitgistError
from bitgist_shared import frame, messages

_PATIENCE_S = 8  # of silence; BITGIST_PATIENCE gives a slow link or an emulator longer
_BOOT_S = 60  # more, for a board that is known to be starting: an emulated one is that slow
_NUDGE_S = 1.5
_MOST_RESTARTS = 3
_LONGEST_S = 120  # ends an exchange with something that says WORKING for ever

_PROMPT = b">>> "
_TO_PROMPT = b"\r\x02"  # noise to the firmware, but either REPL answers with its prompt
_SOFT_RESET = b"\r\x04"
TAKEN = b"bitgist: this board is in use\n"  # from a served virtual board, to a second client


class Port(Protocol):
    def receive(self) -> bytes:
        """What has arrived, after waiting a few milliseconds at most."""

    def send(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class SerialPort:
    def __init__(self, name: str) -> None:
        self._serial = open_port(name)
        self._serial.timeout, self._serial.write_timeout = 0.005, 1

    def receive(self) -> bytes:
        return self._serial.read(max(1, self._serial.in_waiting))

    def send(self, data: bytes) -> None:
        with suppress(serial.SerialTimeoutException):  # a deaf board is found out by its silence
            self._serial.write(data)

    def close(self) -> None:
        self._serial.close()


class ForgottenError(BitgistError):
    """The board has restarted since the exchange began."""


class RefusedError(BitgistError):
    """The board's reason, which callers put into a sentence."""


class LostError(BitgistError):
    """The board is silent, or its port is gone."""


class Link:
    def __init__(self, port: Port, name: str) -> None:
        self._port, self.name = port, name
        self._splitter = frame.Splitter(frame.REPLY_LINE)
        self._sequence = secrets.randbelow(0xFFFF)
        self._round_trip = 0.1
        self._heard = b""  # the last of what came, frames or not
        self._patience = float(os.environ.get("BITGIST_PATIENCE", _PATIENCE_S))

    def close(self) -> None:
        self._port.close()

    def request(self, command: int, payload: bytes = b"") -> bytes:
        self._sequence = self._sequence % 0xFFFF + 1  # 0 is for DAMAGED
        try:
            reply = self._exchange(frame.encode(False, command, self._sequence, payload))
        except OSError as error:
            raise LostError(
                f"the board on {self.name} was unplugged or reset ({error}); what was done is "
                "kept, so reconnect it and run the command again"
            ) from None
        if reply.protocol != frame.PROTOCOL:
            raise BitgistError(
                f"the board speaks protocol {reply.protocol} and this bitgist {frame.PROTOCOL}; "
                "upgrade bitgist, or run `bitgist flash`, which keeps the model and the sums"
            )
        if reply.code == messages.FORGOTTEN:
            raise ForgottenError("the board keeps restarting; check its power and its cable")
        if reply.code != messages.OK:
            raise RefusedError(reply.payload.decode(errors="replace"))
        return reply.payload

    def _exchange(self, line: bytes) -> frame.Frame:
        began = sent = resend_at = restarted = time.monotonic()
        give_up_at, nudge_at = began + self._patience, began + _NUDGE_S
        wait, sends, restarts = max(0.03, 4 * self._round_trip), 0, 0
        self._heard = b""
        while (now := time.monotonic()) < min(give_up_at, began + _LONGEST_S + self._patience):
            if now >= resend_at:
                if now >= nudge_at:
                    self._port.send(_TO_PROMPT)
                self._port.send(line)
                sent, sends, resend_at = now, sends + 1, now + wait
                wait = min(2 * wait, max(wait, _NUDGE_S))
            data = self._port.receive()
            for reply in map(frame.decode, self._splitter.feed(data)):
                if not reply or (reply.is_reply and reply.code == messages.DAMAGED):
                    resend_at = min(resend_at, sent + self._round_trip)
                elif reply.is_reply and (reply.code, reply.sequence) == (messages.WORKING, 0):
                    give_up_at = now + _BOOT_S + self._patience
                    resend_at, sends = now + self._patience, 0
                elif reply.is_reply and reply.sequence == self._sequence:
                    if reply.code == messages.WORKING:
                        give_up_at = nudge_at = now + self._patience
                        resend_at, sends = now + self._patience / 4, 0
                        continue
                    if sends:
                        self._round_trip += (time.monotonic() - sent - self._round_trip) / 4
                    return reply
            self._heard = self._heard[-500:] + data
            if TAKEN in self._heard:
                raise BitgistError(f"another program is using {self.name}; stop it, or wait")
            # Noise can make a Ctrl-C, and other tools leave a board in the REPL.
            if _PROMPT in self._heard and (not restarts or now > restarted + _NUDGE_S):
                if restarts == _MOST_RESTARTS:
                    break
                self._port.send(_SOFT_RESET)
                restarts, restarted = restarts + 1, now
                give_up_at = now + _BOOT_S + self._patience
            if restarts and b"soft reboot" in self._heard:
                self._heard = self._heard.rpartition(b"soft reboot")[2]
        raise LostError(self._silence())

    def _silence(self) -> str:
        if _PROMPT not in self._heard:
            return (
                f"no answer from {self.name}; check that this is the board's port, press its reset "
                "button, or install the firmware with `bitgist flash`"
            )
        lines = self._heard.decode(errors="replace").splitlines()
        errors = [line.strip() for line in lines if "Error" in line]
        return (
            f"{self.name} runs MicroPython, but its main.py does not run bitgist"
            f"{f' ({errors[-1]})' if errors else ''}; run `bitgist flash`"
        )
