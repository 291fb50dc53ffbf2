"""What the board does for each request. Payloads are described in bitgist_shared.messages."""

import struct
from array import array
from time import ticks_diff, ticks_us

from bitgist_device.link import Forgotten
from bitgist_device.upload import Upload
from bitgist_shared import limits, messages
from bitgist_shared.messages import COUNTER_MASK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from bitgist_device.link import Link
    from bitgist_device.pipeline import Pipeline
    from bitgist_device.sampler import Sampler
    from bitgist_device.store import Store


class Commands:
    def __init__(
        self,
        link: "Link",
        store: "Store",
        pipeline: "Pipeline",
        sampler: "Sampler | None",
        status: "Callable[[], bytes]",
    ) -> None:
        self._link, self._store, self._pipeline = link, store, pipeline
        self._sampler, self._status = sampler, status
        self._upload: Upload | None = None
        self._pieces = bytearray()
        self.clipped = 0
        self._peak = 0

    def handle(self, command: int, payload: bytes) -> bytes:
        if not 1 <= command <= len(_HANDLERS):
            raise ValueError("unknown command %d" % command)
        handler, layout = _HANDLERS[command - 1]
        size = struct.calcsize(layout)
        if len(payload) < size:
            raise ValueError("command %d is truncated" % command)
        return handler(self, payload[size:], *struct.unpack_from(layout, payload)) or b""

    def gather_levels(self) -> None:
        if self._pipeline.routed:
            clipped, peak = self._pipeline.window.take_levels()
            self.clipped = (self.clipped + clipped) & COUNTER_MASK
            self._peak = max(self._peak, peak)

    def _describe(self, _: bytes) -> bytes:
        self.gather_levels()
        return self._status()

    def _begin(self, _: bytes, slot: int, length: int, crc: int) -> bytes:
        if self._upload:
            self._upload.close()
            self._upload = None
        self._upload = Upload(self._store, _slot(slot, messages.SLOTS[:5]), length, crc)
        return struct.pack(messages.OFFSET, self._upload.offset)

    def _write(self, data: bytes, offset: int) -> None:
        if not self._upload:
            raise Forgotten
        self._upload.write(offset, data)

    def _commit(self, _: bytes, proof: int) -> None:
        upload, self._upload = self._upload, None
        if not upload:
            raise Forgotten
        upload.commit(self._pipeline, proof, self._link.working)

    def _read(self, _: bytes, slot: int, crc: int, offset: int) -> bytes:
        file = self._store.files.get(_slot(slot, messages.SLOTS))
        if not file or file.crc != crc:
            raise Forgotten
        return file.read(offset, messages.REPLY_BYTES)

    def _snapshot(self, _: bytes, slot: int) -> bytes:
        name = _slot(slot, messages.SLOTS[5:])
        if name == "tally":
            self._pipeline.stop_tally()  # so that what is read is all that there will be
        self._link.working()
        self._pipeline.save()
        file = self._store.files.get(name)
        return struct.pack(messages.FILE, *((file.length, file.crc) if file else (0, 0)))

    def _listen(self, _: bytes, stream: int) -> None:
        if stream > messages.TICKS:
            raise ValueError("unknown stream %d" % stream)
        self._pipeline.listen(stream)

    def _poll(self, _: bytes, offset: int) -> bytes:
        outbox, sampler = self._pipeline.outbox, self._sampler
        data = outbox.read(offset) if outbox else None
        if data is None or not sampler:
            raise Forgotten
        self.gather_levels()
        peak, self._peak = min(self._peak, 65535), 0
        ended = not data and getattr(sampler.sensor, "ended", False)
        return struct.pack(messages.LEVELS, sampler.missed, self.clipped, peak, ended) + data

    def _window(self, data: bytes, offset: int, into_sketch: int) -> "bytes | None":
        pipeline = self._pipeline
        if not pipeline.input:
            raise ValueError("the board has no model")
        if not offset:
            self._pieces = bytearray()
        if offset != len(self._pieces):
            raise Forgotten
        values = pipeline.input.window * pipeline.input.channels
        if offset + len(data) > 2 * values:
            raise ValueError("the window is longer than the board's")
        self._pieces.extend(data)
        if len(self._pieces) < 2 * values:
            return None
        pipeline.restart()
        pipeline.window.samples[:values] = array("h", self._pieces)
        self._pieces = bytearray()
        extract, judge = pipeline.window.extract, pipeline.judge
        start = ticks_us()
        extract()
        judge()
        took = ticks_diff(ticks_us(), start)
        if into_sketch:
            pipeline.accumulate()
        return struct.pack(messages.TIMING, took) + pipeline.verdict

    def _tally(self, label: bytes, windows: int) -> None:
        if "tally" in self._store.files or "tally" in self._pipeline.sums:
            raise ValueError("the board holds a tally that has not been collected")
        if len(label) > limits.LABEL_BYTES:
            raise ValueError("beyond the limit: a label of %d bytes" % len(label))
        self._pipeline.tally(label, windows)

    def _drop(self, _: bytes, slot: int) -> None:
        name = _slot(slot, messages.SLOTS)
        if name == "tally":
            self._pipeline.forget_tally()
            self._store.drop(name)
        else:
            self._pipeline.save()
            self._store.drop(name)
            self._pipeline.load()


def _slot(index: int, allowed: "tuple[str, ...]") -> str:
    if index >= len(messages.SLOTS) or messages.SLOTS[index] not in allowed:
        raise ValueError("slot %d is not one for this command" % index)
    return messages.SLOTS[index]


# In the order of their numbers, each with the layout of its payload's fixed part.
_HANDLERS: "tuple[tuple[Callable[..., bytes | None], str], ...]" = (
    (Commands._describe, ""),
    (Commands._begin, messages.UPLOAD),
    (Commands._write, messages.OFFSET),
    (Commands._commit, messages.PROOF),
    (Commands._read, messages.PLACE),
    (Commands._snapshot, "B"),
    (Commands._listen, "B"),
    (Commands._poll, messages.OFFSET),
    (Commands._window, messages.PIECE),
    (Commands._tally, messages.OFFSET),
    (Commands._drop, "B"),
)
