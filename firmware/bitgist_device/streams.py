"""The requests that put samples to work. An upload unloads this, since it needs the RAM."""

import struct
from array import array
from time import ticks_diff, ticks_us

from bitgist_device import overlay
from bitgist_device.hints import Any, Callable, Feed, FrontEnd, Outbox, Pipeline, Sampler
from bitgist_device.lanes import Stage
from bitgist_device.link import Disarms, Forgotten
from bitgist_shared import limits, messages, verdicts
from bitgist_shared.container import text
from bitgist_shared.messages import COUNTER_MASK

_SET_ASIDE = "set aside until a recording ends or the board restarts, for lack of RAM"


class Streams:
    def __init__(
        self, pipeline: "Pipeline", sampler: "Sampler | None", working: "Callable[[], None]"
    ) -> None:
        self._pipeline, self._store = pipeline, pipeline.store
        self._sampler, self._working = sampler, working
        self._fed: Feed | None = None
        self._pieces = bytearray()

    def listen(self, _: bytes, stream: int) -> "bytes | None":
        if stream not in messages.STREAMS:
            raise ValueError("unknown stream %d" % stream)
        pipeline = self._pipeline
        pipeline.outbox = None
        self.end_feed()
        pipeline.remove("host")
        pipeline.remove("encoder")
        if stream == messages.NOTHING:
            if pipeline.problems.get("model") == _SET_ASIDE:
                overlay.load("installing").reload(pipeline)
            return None
        if not (pipeline.routed and self._sampler):
            problems = "; ".join(pipeline.problems.values())
            raise ValueError(problems or "the board has nothing to sample")
        if stream == messages.VERDICTS:
            hop = min(front.hop for front in pipeline.fronts.values())
            pipeline.listeners["host"] = self._open_outbox(pipeline.verdict, verdicts.BYTES, hop)
        else:
            try:
                self._record(stream)
            except MemoryError:
                self._record_without_model(stream)
            pipeline.restart()  # a take holds nothing from before it began
        pipeline.arrange()
        return struct.pack(messages.OFFSET, self._sampler.clock())

    def _record_without_model(self, stream: int) -> None:
        pipeline = self._pipeline
        if pipeline.stages.pop("model", None):
            pipeline.problems["model"] = _SET_ASIDE
            pipeline.start_over(live=True)
        try:
            self._record(stream)
        except MemoryError:
            refusal = ValueError("it has too little RAM for this recording")
            overlay.load("installing").reload(pipeline, refusal)
            raise refusal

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
        elif stream in (messages.SAMPLES, messages.NEWEST):
            buffer = front.buffer
            older = (buffer.span - buffer.step) * buffer.channels * (stream == messages.NEWEST)
            content, length = memoryview(buffer.samples)[older:], 2 * buffer.step * buffer.channels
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

    def window(self, data: bytes, offset: int, into_sketch: int) -> "bytes | None":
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
        self.end_feed()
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

    def feed(self, data: bytes, offset: int, last: int) -> bytes:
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
            self.end_feed()
        return struct.pack(messages.TIMING, took) + found

    def end_feed(self) -> None:
        self._fed = None
        if not self._pipeline.live:
            self._pipeline.start_over(live=True)

    def tally(self, label: bytes, windows: int) -> None:
        pipeline = self._pipeline
        if "tally" in self._store.files or "tally" in pipeline.stages:
            raise ValueError("the board holds a tally that has not been collected")
        if len(label) > limits.LABEL_BYTES:
            raise ValueError("beyond the limit: a label of %d bytes" % len(label))
        self.end_feed()
        pipeline.set_up("start_tally", label)
        try:
            overlay.load("upload").require_flash_for_sums(pipeline)
        except ValueError:
            pipeline.remove("tally")
            raise
        tally: Any = pipeline.stages["tally"]
        tally.left = min(windows, COUNTER_MASK)
        pipeline.restart()

    def learn(self, leave: bytes, seconds: int, *pins: bytes) -> None:
        pipeline = self._pipeline
        self.end_feed()
        self._working()
        if not seconds:
            if "learning" in pipeline.stages:
                pipeline.teach("finish")
        elif pipeline.alarm() in messages.ARMED and leave != messages.DISARM:
            raise Disarms
        else:
            pipeline.teach("begin", seconds, *[text(pin).rstrip("\0") for pin in pins])
