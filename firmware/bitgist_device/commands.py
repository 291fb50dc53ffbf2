"""What the board does for each request. Payloads are described in bitgist_shared.messages."""

import gc
import json
import struct
from binascii import hexlify
from time import ticks_diff, ticks_ms

import bitgist_board as board

from bitgist_device import VERSION, overlay
from bitgist_device.hints import Any, Console, Pipeline, Sampler, Streams, Upload
from bitgist_device.link import Disarms, Forgotten, Link
from bitgist_shared import messages
from bitgist_shared.messages import COUNTER_MASK


class Commands:
    """In RAM only while a host speaks, so that a board on its own does without."""

    def __init__(
        self,
        port: "Console",
        pipeline: "Pipeline",
        sampler: "Sampler | None",
        notes: "list[str]",
        started: int,
    ) -> None:
        self._link, self._store, self._pipeline = Link(port, pipeline), pipeline.store, pipeline
        self._sampler, self._notes, self._started = sampler, notes, started
        self._upload: Upload | None = None
        self._streams: Streams | None = None
        self._peak = 0
        self._baud = getattr(port, "baud", 0)

    def serve(self) -> None:
        self._link.serve(self._handle)

    def _handle(self, command: int, payload: bytes) -> bytes:
        if not 1 <= command <= len(_HANDLERS):
            raise ValueError("unknown command %d" % command)
        handler, layout = _HANDLERS[command - 1]
        size = struct.calcsize(layout)
        if len(payload) < size:
            raise ValueError("command %d is truncated" % command)
        owner: Commands | Streams = self
        if isinstance(handler, str):
            parts = self._pipeline, self._sampler, self._link.working
            owner = self._streams = self._streams or overlay.load("streams").Streams(*parts)
            handler = getattr(type(owner), handler)
        return handler(owner, payload[size:], *struct.unpack_from(layout, payload)) or b""

    def _gather_levels(self) -> None:
        if self._pipeline.routed and self._sampler:
            clipped, peak = self._pipeline.buffers[0].take_levels()
            self._sampler.clipped = (self._sampler.clipped + clipped) & COUNTER_MASK
            self._peak = max(self._peak, peak)

    def _describe(self, _: bytes) -> bytes:
        self._gather_levels()
        gc.collect()
        pipeline, sampler, sensor = self._pipeline, self._sampler, self._pipeline.sensor
        faults = pipeline.tier.faults.items()
        status: dict[str, Any] = {
            "board": board.NAME,
            "id": hexlify(pipeline.board_id).decode(),
            "firmware": VERSION,
            "tier": pipeline.tier.name,
            "notes": self._notes + ["%s kernels: %s" % each for each in faults if each[1]],
            "free_bytes": gc.mem_free(),
            "uptime_ms": ticks_diff(ticks_ms(), self._started),
            "sensor": None,
            "samples": sampler.samples if sampler else 0,
            "missed": sampler.missed if sampler else 0,
            "clipped": sampler.clipped if sampler else 0,
            "windows": pipeline.windows,
            "problems": pipeline.problems,
            "alarm": pipeline.alarm(),
            "unsaved": sorted(self._store.unsaved),
            "sums": {
                each.sums.slot: each.sums.windows()
                for each in pipeline.stages.values()
                if each.sums
            },
            "slots": {slot: (file.length, file.crc) for slot, file in self._store.files.items()},
        }
        if self._baud:
            status["baud"] = self._baud
        if pipeline.broker is not None:
            status["broker"], status["broker_reason"] = pipeline.broker, pipeline.broker_reason
        if sensor and sampler:
            fields = ("name", "names", "units", "scales", "rate_hz", "clip")
            status["sensor"] = {field: getattr(sensor, field) for field in fields}
            status["sensor"].update(sensor.report())
            status["sensor"]["error"] = sampler.error or None
            status["sensor_reason"] = sensor.reason
        return json.dumps(status, separators=(",", ":")).encode()

    def _begin(self, _: bytes, slot: int, length: int, crc: int) -> bytes:
        self._upload = self._streams = None
        overlay.forget("bitgist_device.streams")
        name = _slot(slot, messages.UPLOADED)
        self._upload = upload = overlay.load("upload").Upload(self._pipeline, name, length, crc)
        return struct.pack(messages.OFFSET, upload.offset)

    def _write(self, data: bytes, offset: int) -> None:
        if not self._upload:
            raise Forgotten
        self._upload.write(offset, data)

    def _commit(self, leave: bytes, proof: int) -> None:
        upload, self._upload = self._upload, None
        if not upload:
            raise Forgotten
        self._link.working()
        trial = self._pipeline.make_way(upload.finish() + (proof,), leave == messages.DISARM)
        overlay.load("installing").install(self._pipeline, trial, self._link.working)

    def _read(self, _: bytes, slot: int, crc: int, offset: int) -> bytes:
        file = self._store.files.get(_slot(slot, messages.SLOTS))
        if not file or file.crc != crc:
            raise Forgotten
        return file.read(offset, messages.REPLY_BYTES)

    def _snapshot(self, _: bytes, slot: int) -> bytes:
        name = _slot(slot, tuple(each for each in messages.SLOTS if each not in messages.UPLOADED))
        if name == "tally" and name in self._pipeline.stages:
            tally: Any = self._pipeline.stages["tally"]
            tally.left = 0  # so that what is read is all that there will be
        self._link.working()
        self._pipeline.save()
        file = self._store.files.get(name)
        return struct.pack(messages.FILE, *((file.length, file.crc) if file else (0, 0)))

    def _poll(self, _: bytes, offset: int) -> bytes:
        outbox, sampler = self._pipeline.outbox, self._sampler
        data = outbox.read(offset) if outbox else None
        if data is None or not sampler:
            raise Forgotten
        self._gather_levels()
        peak, self._peak = min(self._peak, 65535), 0
        ended = not data and sampler.sensor.ended
        return struct.pack(messages.LEVELS, sampler.missed, sampler.clipped, peak, ended) + data

    def _drop(self, leave: bytes, slot: int) -> None:
        name = _slot(slot, messages.SLOTS)
        pipeline = self._pipeline
        if self._streams:
            self._streams.end_feed()
        if name == "tally":
            pipeline.remove(name)
            self._store.drop(name)
            return
        pipeline.save()
        if pipeline.alarm() in messages.ARMED:
            if name == "centroids" and leave != messages.DISARM:
                raise Disarms
            if pipeline.problems:  # what is idle must not become the newest, and take over
                self._store.save("centroids", self._store.files["centroids"].load())
        self._store.drop(name)
        overlay.load("installing").reload(pipeline)

    def _examine(self, words: bytes) -> bytes:
        self._link.working()
        try:
            found = overlay.load("examination").run(self._pipeline, words)
            return json.dumps(found).encode()
        finally:
            overlay.forget("bitgist_device.examination")
            overlay.release()


def _slot(index: int, allowed: "tuple[str, ...]") -> str:
    if index >= len(messages.SLOTS) or messages.SLOTS[index] not in allowed:
        raise ValueError("slot %d is not one for this command" % index)
    return messages.SLOTS[index]


# In the order of their numbers, each with the layout of its payload's fixed part. A name is
# that of a method of `Streams`.
_HANDLERS: "tuple[tuple[Any, str], ...]" = (
    (Commands._describe, ""),
    (Commands._begin, messages.UPLOAD),
    (Commands._write, messages.OFFSET),
    (Commands._commit, messages.PROOF),
    (Commands._read, messages.PLACE),
    (Commands._snapshot, "B"),
    ("listen", "B"),
    (Commands._poll, messages.OFFSET),
    ("window", messages.PIECE),
    ("tally", messages.OFFSET),
    (Commands._drop, "B"),
    ("feed", messages.PIECE),
    (Commands._examine, ""),
    ("learn", messages.LESSON),
)
