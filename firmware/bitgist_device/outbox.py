"""Records that wait for the host's next poll. When it is full, new records are dropped."""

from bitgist_device import stages
from bitgist_shared import limits, messages
from bitgist_shared.container import padded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BYTES = 3072


class Outbox:
    def __init__(self, tier: "Any", content: "Any", length: int, hop: int) -> None:
        self._copy = stages.Copier(tier, content, length).to if length else None
        self._size = messages.RECORD_BYTES + padded(length)
        self._burst = limits.BLOCK // hop + 1  # windows that one read of the sensor can complete
        self._ring = bytearray(self._size * max(_BYTES // self._size, self._burst + 2))
        self._start = 0  # of the bytes that the host has not acknowledged
        self._used = 0
        self._acknowledged = 0

    def has_room(self) -> bool:
        return self._used + self._burst * self._size <= len(self._ring)

    def add(self, number: int, breaks: int) -> None:
        ring = self._ring
        if self._used + self._size > len(ring):
            return
        at = (self._start + self._used) % len(ring)
        ring[at] = number & 255
        ring[at + 1] = number >> 8 & 255
        ring[at + 2] = number >> 16 & 255
        ring[at + 3] = number >> 24
        ring[at + 4] = breaks & 255
        if self._copy:
            self._copy(ring, at + messages.RECORD_BYTES)
        self._used += self._size

    def read(self, offset: int) -> "bytes | None":
        """Forget all before `offset`, and return what follows. None for an offset never sent."""
        done = (offset - self._acknowledged) & 0xFFFFFFFF
        if done > self._used:
            return None
        self._acknowledged = offset
        self._start = start = (self._start + done) % len(self._ring)
        self._used -= done
        return bytes(self._ring[start : start + min(self._used, messages.REPLY_BYTES)])
