"""Records that wait for the host's next poll. When it is full, new records are dropped."""

import sys
from struct import pack_into

from bitgist_device.hints import Any, Pipeline
from bitgist_shared import messages
from bitgist_shared.container import padded
from bitgist_shared.limits import BLOCK

_BYTES = 3072
_LASTS_S, _MOST_BYTES = 0.4, 14_000  # a fast sensor's is larger, to outlast a pause of the host
_PACKS_ANY_BUFFER = sys.implementation.name == "micropython"


class Outbox:
    def __init__(self, pipeline: "Pipeline", content: "Any", length: int, hop: int) -> None:
        self._pipeline, self._number = pipeline, 0
        self._content, self._layout = content, "%ds" % length  # slices would allocate
        self._size = messages.RECORD_BYTES + padded(length)
        sensor = pipeline.sensor
        # Windows that one read of the sensor can complete.
        self._burst = (sensor.block if sensor else BLOCK) // hop + 1
        lasting = int(sensor.rate_hz * _LASTS_S) // hop if sensor else 0
        lasting = min(lasting, _MOST_BYTES // self._size)
        self._ring = bytearray(self._size * max(_BYTES // self._size, self._burst + 2, lasting))
        # A reply of the usual size takes a Pico 2 ms, and raw sound would need 125 a second.
        self._reply_bytes = max(messages.REPLY_BYTES, lasting * self._size // 8)
        self._start = 0  # of the bytes that the host has not acknowledged
        self._used = 0
        self._acknowledged = 0

    def has_room(self) -> bool:
        return self._used + self._burst * self._size <= len(self._ring)

    def add(self) -> None:
        number, self._number = self._number, (self._number + 1) & messages.COUNTER_MASK
        if self._used + self._size > len(self._ring):
            return
        at = (self._start + self._used) % len(self._ring)
        pack_into("<IB", self._ring, at, number, self._pipeline.breaks)
        content = self._content if _PACKS_ANY_BUFFER else bytes(self._content)
        pack_into(self._layout, self._ring, at + messages.RECORD_BYTES, content)
        self._used += self._size

    def read(self, offset: int) -> "bytes | None":
        """Forget all before `offset`, and return what follows. None for an offset never sent."""
        done = (offset - self._acknowledged) & 0xFFFFFFFF
        if done > self._used:
            return None
        self._acknowledged = offset
        self._start = start = (self._start + done) % len(self._ring)
        self._used -= done
        return bytes(self._ring[start : start + min(self._used, self._reply_bytes)])
