"""The host's end of the link: one request at a time, repeated until it is answered."""

import logging
import os
import secrets
import time
from abc import ABC, abstractmethod

from bitgist._errors import BitgistError
from bitgist_shared import frame, messages

_PATIENCE_S = 8  # of silence; BITGIST_PATIENCE gives a slow link or an emulator longer
_BOOT_S = 60  # more, for a board that is known to be starting: an emulated one is that slow
_LONGEST_S = 120  # ends an exchange with something that says WORKING for ever
_PAUSE_S = 0.03
WAKE_S = 1.5  # of silence, after which the port may try to wake the board

_log = logging.getLogger(__name__)


class Port(ABC):
    """A transport. One that can restart a board overrides the last four methods."""

    @abstractmethod
    def receive(self) -> bytes:
        """What has arrived, after waiting a few milliseconds at most."""

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def begin(self) -> None:  # noqa: B027
        """A new request is about to be sent."""

    def wake(self) -> None:  # noqa: B027
        """The request has gone unanswered for a while."""

    def restarts(self, data: bytes) -> bool:
        """Hear what arrived instead of the answer. True if the board is now being restarted."""
        return False

    def silence(self, name: str) -> str:
        """Why no answer came, and what to do."""
        return f"no answer from {name}; check that it is running"


class ForgottenError(BitgistError):
    """The board has restarted since the exchange began."""


class RefusedError(BitgistError):
    """The board's reason, which callers put into a sentence."""


class DisarmsError(BitgistError):
    """What was asked would stop an armed board's alarm."""

    def __init__(self, cause: str = "what it was sent cannot run beside it") -> None:
        super().__init__(
            f"this would stop the board's alarm, because {cause}; use another board, or add "
            "--disarm (in Python, disarm=True)"
        )


class LostError(BitgistError):
    """The board is silent, or its port is gone."""


class Link:
    def __init__(self, port: Port, name: str) -> None:
        self._port, self.name = port, name
        self._splitter = frame.Splitter(frame.REPLY_LINE)
        self._sequence = secrets.randbelow(0xFFFF)
        self._round_trip = 0.1
        self.damaged = 0  # lines, in either direction
        self._patience = float(os.environ.get("BITGIST_PATIENCE", _PATIENCE_S))

    def close(self) -> None:
        self._port.close()

    def request(self, command: int, payload: bytes = b"") -> bytes:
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
            raise RefusedError(reply.payload.decode(errors="replace"))
        return reply.payload

    def _exchange(self, line: bytes) -> frame.Frame:
        began = sent = resend_at = time.monotonic()
        give_up_at, wake_at = began + self._patience, began + WAKE_S
        wait, sends = max(_PAUSE_S, 4 * self._round_trip), 0
        self._port.begin()
        while (now := time.monotonic()) < min(give_up_at, began + _LONGEST_S + self._patience):
            if now >= resend_at:
                if now >= wake_at:
                    self._port.wake()
                if sent != began:
                    _log.info("request %d: sent again after %.2f s", self._sequence, now - began)
                self._port.send(line)
                sent, sends, resend_at = now, sends + 1, now + wait
                wait = min(2 * wait, max(wait, WAKE_S))
            data = self._port.receive()
            if data and now < sent + WAKE_S:  # a long reply may be arriving on a slow line
                resend_at = max(resend_at, now + _PAUSE_S)
            for reply in map(frame.decode, self._splitter.feed(data)):
                if not reply or (reply.is_reply and reply.code == messages.DAMAGED):
                    self.damaged += 1
                    _log.info("request %d: a line was damaged", self._sequence)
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
            if self._port.restarts(data):
                give_up_at = now + _BOOT_S + self._patience
        raise LostError(self._port.silence(self.name))
