"""The board as a user's main.py sees it."""

import gc
import json
import struct
from binascii import hexlify
from time import ticks_diff, ticks_ms

import bitgist_board as board

from bitgist_device import VERSION, boot, console, sensors
from bitgist_device.commands import Commands
from bitgist_device.link import Link
from bitgist_device.pipeline import Pipeline
from bitgist_device.sampler import Sampler
from bitgist_device.store import Store
from bitgist_shared.messages import NONE, SLOTS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_IDLE_MS = 200  # the longest sleep when there is no sensor to be on time for


class Device:
    """Samples, labels, sketches and answers the host, for as long as it is given turns.

    `label` is the steady label: None for "unknown", and before the first window. `confidence` is
    the latest window's, in percent. `state` and `anomaly` come from deployed centroids.
    """

    def __init__(self, sensor: "sensors.Sensor | None" = None) -> None:
        self.label: str | None = None
        self.confidence = 0
        self.state: str | None = None
        self.anomaly = 0

        settings = boot.settings(board.DEFAULTS)
        self._store = Store(SLOTS)
        console.hold_on()
        self._tier, self._notes = boot.choose_tier()
        console.hold_on()
        self._sensor = sensor or sensors.create(settings, board)
        self._pipeline = Pipeline(self._tier, self._store, self._sensor, board.unique_id())
        self._pipeline.load()
        self._sampler = Sampler(self._sensor, self._pipeline) if self._sensor else None
        self._port = console.port
        self._link = Link(self._port)
        self._commands = Commands(
            self._link, self._store, self._pipeline, self._sampler, self._status
        )
        self._checkpoint_ms = int(settings["checkpoint_minutes"] * 60_000)
        self._started = self._saved = ticks_ms()

    def __enter__(self) -> "Device":
        return self

    def __exit__(self, *_: object) -> None:
        self.save()

    def step(self) -> bool:
        """Do whatever is due, without waiting. True when there is a new label."""
        return self._turn(0)

    def wait(self) -> "str | None":
        """Run until there is a new label, and return it."""
        while not self._turn(self._idle_ms()):
            pass
        return self.label

    async def next(self) -> "str | None":
        """As `wait`, but letting other asyncio tasks run meanwhile."""
        from asyncio import sleep_ms

        while not self._turn(0):
            await sleep_ms(0 if self._port.ready(0) else min(self._idle_ms(), 10))
        return self.label

    def run(self) -> None:
        """Run for ever."""
        while True:
            self.wait()

    def push(self, sample: "Sequence[float]") -> bool:
        """Add one sample of your own, in the units of the training data. True on a new label.

        For a board flashed with `--sensor none`. Unlike a sensor's samples, this allocates.
        """
        self._turn(0)
        pipeline = self._pipeline
        shape = pipeline.input
        if self._sensor or not shape:
            raise ValueError("push needs a deployed model, and a board with `--sensor none`")
        if len(sample) != shape.channels:
            raise ValueError("a sample has %d values, not %d" % (shape.channels, len(sample)))
        if not pipeline.routed:
            same = [(2 * index, 2 * index + 1, 1, 0) for index in range(shape.channels)]
            pipeline.window.route(same, 2 * shape.channels, 32767)
            pipeline.routed = True
        block = bytearray(2 * shape.channels)
        for index, value in enumerate(sample):
            scale, offset = shape.scaling(index)
            scaled = round(max(-32768, min((value - offset) * scale, 32767)))
            struct.pack_into("<h", block, 2 * index, scaled)
        if not pipeline.window.push(block, 1):
            return False
        pipeline.drain()
        return self._publish()

    def save(self) -> None:
        """Write the running sums to flash now. This also happens by itself, at intervals."""
        self._saved = ticks_ms()
        self._pipeline.save()

    def _idle_ms(self) -> int:
        return self._sampler.idle_ms() if self._sampler else _IDLE_MS

    def _turn(self, wait_ms: int) -> bool:
        if self._port.ready(wait_ms):
            self._link.serve(self._commands.handle)
        sampler = self._sampler
        return self._publish() if sampler and sampler.step() else False

    def _publish(self) -> bool:
        pipeline = self._pipeline
        verdict = pipeline.verdict
        self.label = None if verdict[3] == NONE else pipeline.classes[verdict[3]]
        self.confidence = verdict[1]
        self.state = None if verdict[4] == NONE else pipeline.state_names[verdict[4]]
        self.anomaly = verdict[6] | verdict[7] << 8
        if not 0 <= ticks_diff(ticks_ms(), self._saved) < self._checkpoint_ms:
            try:
                self.save()
            except OSError:
                pass  # labelling goes on; the host hears of the flash when it next asks for sums
        return True

    def _status(self) -> bytes:
        gc.collect()
        pipeline, sampler, sensor = self._pipeline, self._sampler, self._sensor
        status: dict[str, Any] = {
            "board": board.NAME,
            "id": hexlify(board.unique_id()).decode(),
            "firmware": VERSION,
            "tier": self._tier.NAME,
            "notes": self._notes,
            "free_bytes": gc.mem_free(),
            "uptime_ms": ticks_diff(ticks_ms(), self._started),
            "sensor": None,
            "samples": sampler.samples if sampler else 0,
            "missed": sampler.missed if sampler else 0,
            "clipped": self._commands.clipped,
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
