"""What the board does for each request. Payloads are described in bitgist_shared.messages."""

import gc
import json
import struct
from array import array
from binascii import hexlify
from time import ticks_diff, ticks_ms, ticks_us

import bitgist_board as board

from bitgist_device import VERSION
from bitgist_device.link import Forgotten, Link
from bitgist_device.outbox import Outbox
from bitgist_device.upload import Upload
from bitgist_shared import limits, messages
from bitgist_shared.messages import COUNTER_MASK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from bitgist_device.console import Console
    from bitgist_device.pipeline import Pipeline
    from bitgist_device.sampler import Sampler


class Commands:
    """Imported when a host first speaks, so that a board on its own does without."""

    def __init__(
        self,
        port: "Console",
        pipeline: "Pipeline",
        sampler: "Sampler | None",
        notes: "list[str]",
        started: int,
    ) -> None:
        self._link, self._store, self._pipeline = Link(port), pipeline.store, pipeline
        self._sampler, self._notes, self._started = sampler, notes, started
        self._upload: Upload | None = None
        self._pieces = bytearray()
        self._clipped = self._peak = 0

    def serve(self) -> None:
        self._link.serve(self._handle)

    def _handle(self, command: int, payload: bytes) -> bytes:
        if not 1 <= command <= len(_HANDLERS):
            raise ValueError("unknown command %d" % command)
        handler, layout = _HANDLERS[command - 1]
        size = struct.calcsize(layout)
        if len(payload) < size:
            raise ValueError("command %d is truncated" % command)
        return handler(self, payload[size:], *struct.unpack_from(layout, payload)) or b""

    def _gather_levels(self) -> None:
        if self._pipeline.routed:
            clipped, peak = self._pipeline.window.take_levels()
            self._clipped = (self._clipped + clipped) & COUNTER_MASK
            self._peak = max(self._peak, peak)

    def _describe(self, _: bytes) -> bytes:
        self._gather_levels()
        gc.collect()
        pipeline, sampler, sensor = self._pipeline, self._sampler, self._pipeline.sensor
        status: dict[str, Any] = {
            "board": board.NAME,
            "id": hexlify(pipeline.board_id).decode(),
            "firmware": VERSION,
            "tier": pipeline.tier.NAME,
            "notes": self._notes,
            "free_bytes": gc.mem_free(),
            "uptime_ms": ticks_diff(ticks_ms(), self._started),
            "sensor": None,
            "samples": sampler.samples if sampler else 0,
            "missed": sampler.missed if sampler else 0,
            "clipped": self._clipped,
            "windows": pipeline.windows,
            "problems": pipeline.problems,
            "sums": {slot: each.windows() for slot, each in pipeline.sums.items()},
            "slots": {slot: (file.length, file.crc) for slot, file in self._store.files.items()},
        }
        if sensor and sampler:
            fields = ("name", "names", "units", "scales", "rate_hz", "clip")
            status["sensor"] = {field: getattr(sensor, field) for field in fields}
            status["sensor"]["error"] = sampler.error or None
        return json.dumps(status, separators=(",", ":")).encode()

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
            self._pipeline.tally_left = 0  # so that what is read is all that there will be
        self._link.working()
        self._pipeline.save()
        file = self._store.files.get(name)
        return struct.pack(messages.FILE, *((file.length, file.crc) if file else (0, 0)))

    def _listen(self, _: bytes, stream: int) -> None:
        if stream > messages.TICKS:
            raise ValueError("unknown stream %d" % stream)
        pipeline = self._pipeline
        window, pipeline.outbox, pipeline.coder = pipeline.window, None, None
        if stream == messages.NOTHING:
            return
        if not pipeline.routed:
            problems = "; ".join(pipeline.problems.values())
            raise ValueError(problems or "the board has nothing to sample")
        content, length = pipeline.verdict, 0
        if stream == messages.FEATURES:
            content, length = window.features, 2 * len(window.features) - 2
        elif stream == messages.SAMPLES:
            content, length = window.samples, 2 * window.hop * window.channels
        elif stream == messages.CODES:
            pipeline.set_up("start_coding")
            content, length = pipeline.code, len(pipeline.code)
        elif stream == messages.LABELS:
            length = len(content)
        pipeline.outbox = Outbox(content, length, window.hop)
        if stream != messages.LABELS:
            pipeline.restart()  # a take holds nothing from before it began

    def _poll(self, _: bytes, offset: int) -> bytes:
        outbox, sampler = self._pipeline.outbox, self._sampler
        data = outbox.read(offset) if outbox else None
        if data is None or not sampler:
            raise Forgotten
        self._gather_levels()
        peak, self._peak = min(self._peak, 65535), 0
        ended = not data and getattr(sampler.sensor, "ended", False)
        return struct.pack(messages.LEVELS, sampler.missed, self._clipped, peak, ended) + data

    def _window(self, data: bytes, offset: int, into_sketch: int) -> "bytes | None":
        pipeline = self._pipeline
        if not pipeline.window:
            raise ValueError("the board has no model")
        if not offset:
            self._pieces = bytearray()
        if offset != len(self._pieces):
            raise Forgotten
        values = pipeline.window.length * pipeline.window.channels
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
        self._pipeline.set_up("start_tally", label)
        self._pipeline.tally_left = min(windows, COUNTER_MASK)
        self._pipeline.restart()

    def _drop(self, _: bytes, slot: int) -> None:
        name = _slot(slot, messages.SLOTS)
        pipeline = self._pipeline
        if name == "tally":
            pipeline.tallying, pipeline.tally_left = None, 0
            pipeline.sums.pop(name, None)
            self._store.drop(name)
        else:
            pipeline.save()
            self._store.drop(name)
            pipeline.set_up("load")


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
