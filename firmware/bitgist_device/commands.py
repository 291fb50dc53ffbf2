"""What the board does for each request. Payloads are described in bitgist_shared.messages."""

import gc
import json
import struct
from array import array
from binascii import hexlify
from time import ticks_diff, ticks_ms, ticks_us

import bitgist_board as board

from bitgist_device import VERSION, kernels, overlay
from bitgist_device.lanes import Stage
from bitgist_device.link import Disarms, Forgotten, Link
from bitgist_shared import limits, messages, verdicts
from bitgist_shared.container import text
from bitgist_shared.messages import COUNTER_MASK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from bitgist_device.console import Console
    from bitgist_device.feeding import Feed
    from bitgist_device.front_ends import FrontEnd
    from bitgist_device.outbox import Outbox
    from bitgist_device.pipeline import Pipeline
    from bitgist_device.sampler import Sampler
    from bitgist_device.upload import Upload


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
        self._link, self._store, self._pipeline = Link(port), pipeline.store, pipeline
        self._sampler, self._notes, self._started = sampler, notes, started
        self._upload: Upload | None = None
        self._fed: Feed | None = None
        self._pieces = bytearray()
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
        return handler(self, payload[size:], *struct.unpack_from(layout, payload)) or b""

    def _gather_levels(self) -> None:
        if self._pipeline.routed and self._sampler:
            clipped, peak = self._pipeline.buffers[0].take_levels()
            self._sampler.clipped = (self._sampler.clipped + clipped) & COUNTER_MASK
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
            "notes": self._notes
            + [
                "%s kernels: %s" % (pack, found)
                for (pack, tier), found in kernels.pack_tiers.items()
                if found != tier
            ],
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
        self._upload = None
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
        upload.commit(proof, self._link.working, leave == messages.DISARM)

    def _read(self, _: bytes, slot: int, crc: int, offset: int) -> bytes:
        file = self._store.files.get(_slot(slot, messages.SLOTS))
        if not file or file.crc != crc:
            raise Forgotten
        return file.read(offset, messages.REPLY_BYTES)

    def _snapshot(self, _: bytes, slot: int) -> bytes:
        name = _slot(slot, tuple(each for each in messages.SLOTS if each not in messages.UPLOADED))
        if name == "tally" and name in self._pipeline.stages:
            self._count_up_to(0)  # so that what is read is all that there will be
        self._link.working()
        self._pipeline.save()
        file = self._store.files.get(name)
        return struct.pack(messages.FILE, *((file.length, file.crc) if file else (0, 0)))

    def _listen(self, _: bytes, stream: int) -> "bytes | None":
        if stream not in messages.STREAMS:
            raise ValueError("unknown stream %d" % stream)
        pipeline = self._pipeline
        pipeline.outbox = None
        self._end_feed()
        pipeline.remove("host")
        pipeline.remove("encoder")
        if stream == messages.NOTHING:
            return None
        if not (pipeline.routed and self._sampler):
            problems = "; ".join(pipeline.problems.values())
            raise ValueError(problems or "the board has nothing to sample")
        if stream == messages.VERDICTS:
            hop = min(front.hop for front in pipeline.fronts.values())
            pipeline.listeners["host"] = self._open_outbox(pipeline.verdict, verdicts.BYTES, hop)
        else:
            self._record(stream)
            pipeline.restart()  # a take holds nothing from before it began
        pipeline.arrange()
        return struct.pack(messages.OFFSET, self._sampler.clock())

    def _record(self, stream: int) -> None:
        """Send something of each window of the front end that is being recorded with."""
        pipeline = self._pipeline
        recording = "encoder" in self._store.files and "encoder" not in pipeline.problems
        if stream == messages.CODES or (recording and stream != messages.TICKS):
            pipeline.set_up("start_coding")
        stage = pipeline.stages.get("tally" if stream == messages.TICKS else "encoder")
        front = stage.front if stage else next(iter(pipeline.fronts.values()))
        content: Any = b""
        length = 0
        if stream == messages.FEATURES:
            content, length = front.features, 2 * len(front.features) - 2
        elif stream == messages.SAMPLES:
            content, length = front.buffer.samples, 2 * front.buffer.step * front.buffer.channels
        elif stream == messages.FRAMES:
            if front.newest is None:
                raise ValueError("only sound is sent as frames")
            content, length = front.newest, 2 * len(front.newest)
        if stream == messages.CODES and stage:
            content, length = stage.output, len(stage.output)
        else:
            pipeline.remove("encoder")
        pipeline.stages["host"] = Stage(front, self._open_outbox(content, length, front.hop))

    def _open_outbox(self, content: "Any", length: int, hop: int) -> "Callable[[], None]":
        outbox: Outbox = overlay.load("outbox").Outbox(self._pipeline, content, length, hop)
        self._pipeline.outbox = outbox
        return outbox.add

    def _poll(self, _: bytes, offset: int) -> bytes:
        outbox, sampler = self._pipeline.outbox, self._sampler
        data = outbox.read(offset) if outbox else None
        if data is None or not sampler:
            raise Forgotten
        self._gather_levels()
        peak, self._peak = min(self._peak, 65535), 0
        ended = not data and sampler.sensor.ended
        return struct.pack(messages.LEVELS, sampler.missed, sampler.clipped, peak, ended) + data

    def _window(self, data: bytes, offset: int, into_sketch: int) -> "bytes | None":
        pipeline = self._pipeline
        if not pipeline.fronts:
            raise ValueError("the board has no model")
        stages = [each for each in pipeline.stages.values() if each.names]
        # Centroids may have another front end than the model, whose label is what a host asks for.
        first = pipeline.stages.get("model") or pipeline.stages.get("centroids")
        front = first.front if first else next(iter(pipeline.fronts.values()))
        if front.advance:
            raise ValueError("this front end takes its samples as they stream")
        if not offset:
            self._pieces = bytearray()
        if offset != len(self._pieces):
            raise Forgotten
        size = 2 * front.buffer.span * front.buffer.channels
        if offset + len(data) > size:
            raise ValueError("the window is longer than the board's")
        self._pieces.extend(data)
        if len(self._pieces) < size:
            return None
        self._end_feed()
        values, self._pieces = array("h", self._pieces), bytearray()
        took = self._judge(front, values, [each for each in stages if each.front is front])
        sketch = pipeline.stages.get("sketcher")
        if into_sketch and sketch and not sketch.front.advance:
            self._judge(sketch.front, values, [sketch])
        return struct.pack(messages.TIMING, took) + pipeline.verdict[: verdicts.SHORT_BYTES]

    def _judge(self, front: "FrontEnd", values: "array[int]", stages: "list[Stage]") -> int:
        """Put one window through these stages, and return the microseconds that it took."""
        self._pipeline.restart()
        front.buffer.append(values)
        programs = [front.extract] + [stage.run for stage in stages]
        start = ticks_us()
        for program in programs:
            program()
        took = ticks_diff(ticks_us(), start)
        front.clear()
        return took

    def _feed(self, data: bytes, offset: int, last: int) -> bytes:
        pipeline = self._pipeline
        if not pipeline.fronts:
            raise ValueError("the board has no model")
        if not offset:
            pipeline.outbox = None
            pipeline.remove("host")
            self._fed = overlay.load("feeding").Feed(pipeline)
        if pipeline.live or not self._fed or offset != self._fed.offset:
            raise Forgotten
        start = ticks_us()
        found = self._fed.take(data)
        took = ticks_diff(ticks_us(), start)
        if last:
            self._end_feed()
        return struct.pack(messages.TIMING, took) + found

    def _end_feed(self) -> None:
        self._fed = None
        if not self._pipeline.live:
            self._pipeline.start_over(live=True)

    def _tally(self, label: bytes, windows: int) -> None:
        pipeline = self._pipeline
        if "tally" in self._store.files or "tally" in pipeline.stages:
            raise ValueError("the board holds a tally that has not been collected")
        if len(label) > limits.LABEL_BYTES:
            raise ValueError("beyond the limit: a label of %d bytes" % len(label))
        self._end_feed()
        pipeline.set_up("start_tally", label)
        try:
            overlay.load("upload").require_flash_for_sums(pipeline)
        except ValueError:
            pipeline.remove("tally")
            raise
        self._count_up_to(min(windows, COUNTER_MASK))
        pipeline.restart()

    def _count_up_to(self, windows: int) -> None:
        tally: Any = self._pipeline.stages["tally"]
        tally.left = windows

    def _drop(self, leave: bytes, slot: int) -> None:
        name = _slot(slot, messages.SLOTS)
        pipeline = self._pipeline
        self._end_feed()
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
        pipeline.set_up("load")

    def _learn(self, leave: bytes, seconds: int, *pins: bytes) -> None:
        pipeline = self._pipeline
        self._end_feed()
        self._link.working()
        if not seconds:
            if "learning" in pipeline.stages:
                pipeline.teach("finish")
        elif pipeline.alarm() in messages.ARMED and leave != messages.DISARM:
            raise Disarms
        else:
            pipeline.teach("begin", seconds, *[text(pin).rstrip("\0") for pin in pins])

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
    (Commands._feed, messages.PIECE),
    (Commands._examine, ""),
    (Commands._learn, messages.LESSON),
)
