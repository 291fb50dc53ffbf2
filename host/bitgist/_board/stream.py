"""Listening to a board's windows and samples as they come."""

import math
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from bitgist._board.client import Client, unpack
from bitgist._board.link import ForgottenError, LostError
from bitgist._board.resynthesis import FrameResynthesiser
from bitgist._core.arrays import Array
from bitgist._core.front_ends.sound import Sound
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist_shared import messages
from bitgist_shared.container import padded

_LEVELS_BYTES = struct.calcsize(messages.LEVELS)
_BYTES_A_BAUD = 0.06  # of records, after start and stop bits, base64, frames and polls
_LONGEST_REST_S = 0.05
_QUIET_S = 3  # with no window for this long, ask the board whether its sensor is well
_SENSOR_PATIENCE_S = 10
_FRAMES_A_RECORD = 2


class Record(NamedTuple):
    content: bytes
    follows: bool  # it is the window after the one before, with no sample lost between


class RecordStream:
    """Iterating gives each poll's records, so a caller also gets a turn when there are none."""

    def __init__(self, client: Client, stream: int, length: int, shape: Input) -> None:
        self._client, self.kind, self._length = client, stream, length
        self._size = messages.RECORD_BYTES + padded(length)
        status = client.status()
        self._sensor = require_sensor(status)
        rate, fastest = self._sensor["rate_hz"], _fastest_hz(status, self._size / shape.hop)
        if rate > fastest and stream != messages.VERDICTS:  # of which a few may be lost
            raise BitgistError(
                f"at {status['baud']} baud this board can send what you record at {fastest:.0f} Hz "
                f"at most, not {rate:g}; flash with a lower --rate, record without --raw or with "
                "a larger --hop, or use a Pico"
            )
        self._rest_s = min(_LONGEST_REST_S, shape.hop / rate / 4)
        steady = shape.front_end.judges_windows  # another may rightly wait for ever
        self._longest_wait_s = 60 + 20 * shape.window / rate if steady else math.inf
        self._counted = status["missed"], status["clipped"]
        self._clock = self._samples = 0  # at the last verdict: the board's, and since the start
        self.lost = 0  # windows that the outbox had no room for
        self.missed = self.clipped = 0  # samples
        self.restarts = 0
        self.level = 0.0  # the latest peak, as a share of the sensor's range
        self.sensor_error: str | None = None

    def __enter__(self) -> Self:
        self._listen()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not LostError:
            with suppress(LostError):
                self._client.link.request(messages.LISTEN, bytes([messages.NOTHING]))

    def __iter__(self) -> Iterator[list[Record]]:
        heard = checked = time.monotonic()
        while True:
            try:
                offset = struct.pack(messages.OFFSET, self._offset & 0xFFFFFFFF)
                reply = self._client.link.request(messages.POLL, offset)
            except ForgottenError:
                self.restarts += 1
                self._counted = 0, 0
                self._listen()
                continue
            missed, clipped, peak, ended = unpack(messages.LEVELS, reply)
            if self._last:  # getting ready outlasts a microphone's ring, and harms no record
                self.missed += (missed - self._counted[0]) & messages.COUNTER_MASK
            self.clipped += (clipped - self._counted[1]) & messages.COUNTER_MASK
            self._counted = missed, clipped
            self.level = min(1.0, peak / self._sensor["clip"]) or self.level
            data = reply[_LEVELS_BYTES:]
            yield self._cut(data)
            now = time.monotonic()
            if data:
                heard, self.sensor_error = now, None
            elif ended:
                return
            else:
                if now - max(heard, checked) > _QUIET_S:
                    checked = now
                    self.sensor_error = (self._client.status()["sensor"] or {}).get("error")
                    if self.sensor_error and now - heard > _SENSOR_PATIENCE_S:
                        raise _sensor_fault(self.sensor_error)
                    if now - heard > self._longest_wait_s:
                        raise _sensor_fault("it never gives a whole window of samples in a row")
                # Short rests at first, for a recording that is played at full speed.
                time.sleep(min(self._rest_s, (now - heard) / 2))

    def seconds(self, clock: int) -> float:
        """A verdict's clock as the time since listening began. Ask for each verdict, in order."""
        self._samples += (clock - self._clock) & messages.COUNTER_MASK
        self._clock = clock
        return float(self._samples / self._sensor["rate_hz"])

    def troubles(self) -> list[str]:
        gentler = "lower --gain" if "gain" in self._sensor else "wider range"
        counts = {
            "{} windows were lost because the link could not keep up": self.lost,
            "{} samples were missed; `bitgist doctor` measures the rate achieved": self.missed,
            f"{{}} samples clipped; give the sensor a {gentler} with `bitgist flash`": self.clipped,
            "the board restarted {} times, losing the windows of those moments": self.restarts,
        }
        return [text.format(count) for text, count in counts.items() if count]

    def _listen(self) -> None:
        request = self._client.link.request
        reply = request(messages.LISTEN, bytes([self.kind]), "the board cannot sample: ")
        self._clock = int.from_bytes(reply[:4], "little")
        self._offset, self._pending = 0, b""
        self._last: tuple[int, int] | None = None

    def _cut(self, data: bytes) -> list[Record]:
        self._offset += len(data)
        self._pending += data
        records = []
        while len(self._pending) >= self._size:
            record, self._pending = self._pending[: self._size], self._pending[self._size :]
            number, breaks, _ = struct.unpack_from(messages.RECORD, record)
            skipped = (number - self._last[0] - 1) & messages.COUNTER_MASK if self._last else 0
            follows = self._last is not None and not skipped and breaks == self._last[1]
            self.lost += skipped
            self._last = number, breaks
            records.append(Record(record[messages.RECORD_BYTES :][: self._length], follows))
        return records


Meter = Callable[[float, RecordStream], None]  # shows the fraction done, and the stream's level


def require_sensor(status: dict[str, Any]) -> dict[str, Any]:
    sensor: dict[str, Any] | None = status["sensor"]
    if not sensor:
        if status["board"] == "virtual":
            raise BitgistError("the board has no sensor; give it a recording with --replay FILE")
        raise BitgistError("the board has no sensor; name one with `bitgist flash --sensor NAME`")
    if sensor["error"]:
        raise _sensor_fault(sensor["error"])
    return sensor


def _fastest_hz(status: dict[str, Any], bytes_a_sample: float) -> float:
    """The highest sample rate that this board's link can carry."""
    return float(status.get("baud", math.inf) * _BYTES_A_BAUD / bytes_a_sample)


def _sensor_fault(error: str) -> BitgistError:
    return BitgistError(f"the sensor does not work: {error}; `bitgist doctor` tells more")


def sample_stream(client: Client, input: Input, kind: int = messages.SAMPLES) -> RecordStream:
    """Each record holds a hop of int16 samples. The board must be making this input's windows."""
    if isinstance(input.front_end, Sound) and _is_too_slow(client, input):
        return _WhisperStream(client, input, input.front_end)
    return RecordStream(client, kind, 2 * input.hop * input.channels, input)


def for_sound(client: Client, blocks: Input) -> Input:
    """Windows in which this board can send sound: these, or the shortest that make frames."""
    if not _is_too_slow(client, blocks):
        return blocks
    input = blocks.suited("sound", None, None)
    front = input.front_end
    assert isinstance(front, Sound)
    window, hop = front.length(2 * _FRAMES_A_RECORD), _FRAMES_A_RECORD * front.stride
    return replace(input, window=window, hop=hop)


def _is_too_slow(client: Client, input: Input) -> bool:
    return (input.rate_hz or 0) > _fastest_hz(client.status(), 2)


class _WhisperStream(RecordStream):
    def __init__(self, client: Client, input: Input, front: Sound) -> None:
        self._whisper = FrameResynthesiser(front)
        self._hop, self._bands, self._follows = input.hop, input.layout.bands, False
        values = input.hop // front.stride * self._bands
        super().__init__(client, messages.FRAMES, 2 * values, input)

    def __iter__(self) -> Iterator[list[Record]]:
        for records in super().__iter__():
            made = []
            for record in records:
                if not record.follows:
                    made += self._records(self._whisper.add([], last=True))
                    self._follows = False
                frames = np.frombuffer(record.content, "<i2").reshape(-1, self._bands)
                made += self._records(self._whisper.add(frames))
            yield made
        yield self._records(self._whisper.add([], last=True))

    def troubles(self) -> list[str]:
        rebuilt = "this board's link is too slow for raw sound, so takes are rebuilt from frames"
        return [f"{rebuilt}; they train as usual, and sound like a whisper", *super().troubles()]

    def _records(self, samples: Array) -> list[Record]:
        records = []
        for hop in samples.astype("<i2").reshape(-1, self._hop):
            records.append(Record(hop.tobytes(), self._follows))
            self._follows = True
        return records
