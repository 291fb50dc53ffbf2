"""The board as a user's main.py sees it."""

import gc
from array import array
from time import ticks_diff, ticks_ms

import bitgist_board as board

from bitgist_device import console, overlay, sensors
from bitgist_device.hints import Any, Commands, Iterator, Sequence
from bitgist_device.pipeline import Pipeline
from bitgist_device.sampler import Sampler
from bitgist_device.store import Store
from bitgist_shared.messages import ARMED, COUNTER_MASK, SLOTS
from bitgist_shared.verdicts import ALARM, ANOMALY, LABEL, LABEL_CONFIDENCE, LEVELS, NONE, STATE

_GAP_BYTES = 384
_IDLE_MS = 200  # the longest sleep when there is no sensor to be on time for
_QUIET_MS = 10_000  # without a request, after which the code that answers them leaves RAM


class Device:
    """Samples, labels, sketches and answers the host, for as long as it is given turns.

    `label` is the steady label: None for "unknown", and before the first window. `event` is the
    event that fired with the latest window, if one did, and `event_ms` is `time.ticks_ms()` of the
    last one. `confidence` is that of the label or the event, in percent. `state`, `anomaly`,
    `alarm` and `level` ("ok", "warning" or "danger") come from deployed centroids.
    """

    def __init__(self, sensor: "sensors.Sensor | None" = None) -> None:
        self.label: str | None = None
        self.confidence = 0
        self.event: str | None = None
        self.event_ms = ticks_ms()
        self.state: str | None = None
        self.anomaly = 0
        self.alarm = False
        self.level = "ok"

        # The loop's larger frames go on the heap, in the first gap that fits. Without an early one,
        # each call searches past the whole model, which takes up to 40,000 cycles.
        self._gap: bytearray | None = bytearray(_GAP_BYTES)
        store, boot = Store(SLOTS), overlay.load("boot")
        settings = boot.settings(board.DEFAULTS)
        if settings.get("broker"):
            boot.start_radio()
        console.report_starting()
        tier, self._notes = boot.choose_tier()
        console.report_starting()
        sensor = sensor or sensors.create(settings, board)
        if sensor:
            sensor.tier = tier
        self._pipeline = Pipeline(tier, store, sensor, board.unique_id())
        mark = boot.take_mark()
        del boot  # loading needs its RAM
        overlay.release()
        if mark:
            overlay.load("installing").resume(self._pipeline, mark, settings)
        self._pipeline.set_up("load")
        self._sampler = Sampler(sensor, self._pipeline) if sensor else None
        self._ready = console.port.ready
        self._pushed = 0
        self._fleet: Any = None
        if settings.get("broker"):
            try:
                self._fleet = overlay.load("fleet").Fleet(self._pipeline, self._sampler, settings)
                self._ready = self._fleet.ready
            except MemoryError:  # sampling and the alarm's pin matter more
                self._pipeline.broker = "out of memory"
        self._commands: Commands | None = None
        self._checkpoint_ms = int(settings["checkpoint_minutes"] * 60_000)
        self._started = self._saved = self._asked = ticks_ms()
        if mark:
            self._checkpoint()  # so that a fleet hears of a raised alarm as this run's
        self._gap = None
        gc.collect()

    def __enter__(self) -> "Device":
        if self._sampler:
            try:
                self._sampler.supervise()
            except BaseException:  # no `__exit__` follows, and DMA outlives a soft reset
                self._sampler.stop()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._sampler:
            self._sampler.stop()  # first: a second Ctrl-C must not leave DMA running
        self.save()
        if self._fleet:
            self._fleet.close()

    def step(self) -> bool:
        """Do whatever is due, without waiting. True when a window has been labelled."""
        if self._ready(0):
            self._serve()
        sampler = self._sampler
        return self._publish() if sampler and sampler.step() else False

    def wait(self) -> "str | None":
        """Run until the next window has been labelled, and return the label, changed or not."""
        sampler, ready = self._sampler, self._ready
        while True:
            if ready(0 if sampler else _IDLE_MS):
                self._serve()
            if sampler and sampler.step(ready):
                self._publish()
                return self.label

    def wait_for_change(self) -> "str | None":
        """Run until the label is another one, and return it."""
        before = self.label
        while self.wait() == before:
            pass
        return self.label

    def events(self) -> "Iterator[str]":
        """Run for ever, and give the name of each event as it fires."""
        while True:
            self.wait()
            if self.event is not None:
                yield self.event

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
        if self._sampler or not pipeline.fronts:
            raise ValueError("push needs a deployed model, and a board with `--sensor none`")
        channels = pipeline.buffers[0].channels
        if len(sample) != channels:
            raise ValueError("a sample has %d values, not %d" % (channels, len(sample)))
        if not pipeline.live:  # a host is feeding it samples, or went away while it did
            pipeline.start_over(live=True)
        if not pipeline.scalings:
            pipeline.set_up("prepare_pushes")
        values = array("h")
        for index, value in enumerate(sample):
            scale, offset = pipeline.scalings[index % len(pipeline.scalings)]
            values.append(round(max(-32768, min((value - offset) * scale, 32767))))
        clock, self._pushed = self._pushed, (self._pushed + 1) & COUNTER_MASK
        return pipeline.feed(values, clock) and self._publish()

    @property
    def learning(self) -> bool:
        return "learning" in self._pipeline.stages

    @property
    def armed(self) -> bool:
        return self._pipeline.alarm() in ARMED

    def learn(
        self,
        seconds: float,
        pin: "int | str" = "",
        danger_pin: "int | str" = "",
        disarm: bool = False,
        wait: bool = True,
    ) -> bool:
        """Learn the machine's healthy states, and then arm the alarm. Returns whether it is armed.

        Without `disarm`, an armed board stays as it is and one that is learning goes on, so this
        may run at every power-up. It waits only if the board has a sensor.
        """
        if disarm or not (self.armed or self.learning):
            self._pipeline.teach("begin", seconds, str(pin), str(danger_pin))
            self._publish_state(self._pipeline.verdict)
        while wait and self._sampler and self.learning:
            self.wait()
        return self.armed

    def accept(self) -> bool:
        """Take the machine's state since its alarm rose as healthy. Returns whether it was added.

        The state must have lasted for about 40 seconds.
        """
        pipeline = self._pipeline
        before = pipeline.store.files.get("centroids")
        if pipeline.alarm() == "raised":
            pipeline.teach("accept")
            self._publish_state(pipeline.verdict)
        return pipeline.store.files.get("centroids") is not before

    def save(self) -> None:
        """Write the running sums to flash now. This also happens by itself, at intervals."""
        self._saved = ticks_ms()
        self._pipeline.save()

    def _serve(self) -> None:
        if self._fleet:
            self._fleet.serve()
            if not console.port.ready(0):
                return
        if not self._commands:
            console.report_starting()
            parts = console.port, self._pipeline, self._sampler, self._notes, self._started
            try:
                self._commands = overlay.load("commands").Commands(*parts)
            except MemoryError:
                console.port.read()  # labelling goes on, and the host finds the board silent
        if self._commands:
            self._commands.serve()
            self._asked = ticks_ms()

    def _forget_host(self) -> None:
        pipeline = self._pipeline
        if not (pipeline.outbox or pipeline.upload or self._fleet):
            self._commands = None
            overlay.release(link=True)

    def _publish(self) -> bool:
        pipeline = self._pipeline
        verdict, stages = pipeline.verdict, pipeline.stages
        label = verdict[LABEL]
        self.label = None if label == NONE else stages["model"].names[label]
        self.confidence = verdict[LABEL_CONFIDENCE]
        self.event = None
        if pipeline.fired != NONE:  # perhaps with an earlier window of the same block of samples
            self.event, self.event_ms = stages["model"].names[pipeline.fired], ticks_ms()
            self.confidence, pipeline.fired = pipeline.fired_confidence, NONE
        if "centroids" in stages or self.state:
            self._publish_state(verdict)
        elif "learning" in stages:
            self._end_lesson(stages["learning"])
        if self._commands and not 0 <= ticks_diff(ticks_ms(), self._asked) < _QUIET_MS:
            self._forget_host()
        if not 0 <= ticks_diff(ticks_ms(), self._saved) < self._checkpoint_ms:
            self._checkpoint()
        return True

    def _publish_state(self, verdict: bytearray) -> None:
        state = verdict[STATE]
        self.state = None if state == NONE else self._pipeline.stages["centroids"].names[state]
        self.anomaly = verdict[ANOMALY] | verdict[ANOMALY + 1] << 8
        self.alarm, self.level = verdict[ALARM] != 0, LEVELS[verdict[ALARM]]

    def _end_lesson(self, lesson: "Any") -> None:
        if lesson.done >= lesson.wanted:
            try:
                self._pipeline.teach("finish")
            except OSError:  # the flash is full, and the host's status says so
                self._pipeline.remove("learning")

    def _checkpoint(self) -> None:
        try:
            self.save()
        except OSError:
            pass  # labelling goes on; the host hears of the flash when it next asks for sums
