"""Samples from a host in place of the sensor's, so that the host can see what the board decides."""

from array import array

from bitgist_device.hints import Pipeline
from bitgist_shared.messages import COUNTER_MASK

_PATIENCE_S = 30  # without a request, after which the sensor has the pipeline back


class Feed:
    """It also stands in as the pipeline's intake, and drops the sensor's samples."""

    span = COUNTER_MASK

    def __init__(self, pipeline: "Pipeline") -> None:
        self._pipeline = pipeline
        self.offset = 0  # bytes taken
        self._rest = b""  # of a sample that a request ended in
        self._dropped = 0
        pipeline.start_over(live=False)
        if pipeline.routed:
            pipeline.intake = self

    def take(self, data: bytes) -> bytes:
        """The verdicts that these bytes of int16 samples lead to."""
        pipeline, verdicts = self._pipeline, bytearray()
        size = 2 * pipeline.buffers[0].channels
        clock = self.offset // size
        self.offset += len(data)
        self._dropped = 0
        data = self._rest + data
        whole = len(data) - len(data) % size
        self._rest = data[whole:]
        pipeline.hearing = [lambda: verdicts.extend(pipeline.verdict)]
        pipeline.feed(array("h", bytearray(data[:whole])), clock)
        return bytes(verdicts)

    def push(self, block: bytearray, count: int) -> int:
        pipeline = self._pipeline
        self._dropped += count
        if pipeline.sensor and self._dropped > _PATIENCE_S * int(pipeline.sensor.rate_hz + 1):
            pipeline.start_over(live=True)
        return pipeline.live  # which sends the sampler to look for its intake again

    def wanted(self) -> int:
        return self.span
