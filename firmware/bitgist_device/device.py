"""The board as a user's main.py sees it."""

import struct
from time import ticks_diff, ticks_ms

import bitgist_board as board

from bitgist_device import console, overlay, sensors
from bitgist_device.pipeline import Pipeline
from bitgist_device.sampler import Sampler
from bitgist_device.store import Store
from bitgist_shared.messages import NONE, SLOTS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from bitgist_device.commands import Commands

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

        store, boot = Store(SLOTS), overlay.load("boot")
        settings = boot.settings(board.DEFAULTS)
        console.hold_on()
        tier, self._notes = boot.choose_tier()
        console.hold_on()
        sensor = sensor or sensors.create(settings, board)
        self._pipeline = Pipeline(tier, store, sensor, board.unique_id())
        self._pipeline.set_up("load")
        self._sampler = Sampler(sensor, self._pipeline) if sensor else None
        self._ready = console.port.ready
        self._commands: Commands | None = None
        self._checkpoint_ms = int(settings["checkpoint_minutes"] * 60_000)
        self._started = self._saved = ticks_ms()

    def __enter__(self) -> "Device":
        return self

    def __exit__(self, *_: object) -> None:
        self.save()

    def step(self) -> bool:
        """Do whatever is due, without waiting. True when there is a new label."""
        if self._ready(0):
            self._serve()
        sampler = self._sampler
        return self._publish() if sampler and sampler.step() else False

    def wait(self) -> "str | None":
        """Run until there is a new label, and return it."""
        sampler, ready = self._sampler, self._ready
        while True:
            if ready(0 if sampler else _IDLE_MS):
                self._serve()
            if sampler and sampler.step(ready):
                self._publish()
                return self.label

    async def next(self) -> "str | None":
        """As `wait`, but letting other asyncio tasks run meanwhile."""
        from asyncio import sleep_ms

        while not self.step():
            idle_ms = self._sampler.idle_ms() if self._sampler else _IDLE_MS
            await sleep_ms(0 if self._ready(0) else min(idle_ms, 10))
        return self.label

    def run(self) -> None:
        """Run for ever."""
        while True:
            self.wait()

    def push(self, sample: "Sequence[float]") -> bool:
        """Add one sample of your own, in the units of the training data. True on a new label.

        For a board flashed with `--sensor none`. Unlike a sensor's samples, this allocates.
        """
        self.step()
        pipeline = self._pipeline
        window = pipeline.window
        if self._sampler or not window:
            raise ValueError("push needs a deployed model, and a board with `--sensor none`")
        if len(sample) != window.channels:
            raise ValueError("a sample has %d values, not %d" % (window.channels, len(sample)))
        if not pipeline.routed:
            pipeline.set_up("route_pushes")
        block = bytearray(2 * window.channels)
        for index, value in enumerate(sample):
            scale, offset = pipeline.scalings[index % len(pipeline.scalings)]
            scaled = round(max(-32768, min((value - offset) * scale, 32767)))
            struct.pack_into("<h", block, 2 * index, scaled)
        if not window.push(block, 1):
            return False
        pipeline.drain()
        return self._publish()

    def save(self) -> None:
        """Write the running sums to flash now. This also happens by itself, at intervals."""
        self._saved = ticks_ms()
        self._pipeline.save()

    def _serve(self) -> None:
        if not self._commands:
            console.hold_on()
            parts = console.port, self._pipeline, self._sampler, self._notes, self._started
            try:
                self._commands = overlay.load("commands").Commands(*parts)
            except MemoryError:
                console.port.read()  # labelling goes on, and the host finds the board silent
        if self._commands:
            self._commands.serve()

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
