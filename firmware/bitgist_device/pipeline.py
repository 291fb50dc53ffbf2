"""What happens to samples: front ends make windows of them, and each window goes to its stages."""

import gc
from array import array
from struct import pack_into

from bitgist_device import overlay
from bitgist_device.hints import Any, Callable, FrontEnd, Outbox, Sensor, Store, Terms, Tier, Upload
from bitgist_device.lanes import VERDICT, Lane, Stage
from bitgist_shared.messages import ARMED, COUNTER_MASK
from bitgist_shared.verdicts import BLANK, CLOCK, EVENT, LABEL_CONFIDENCE, NONE


class Pipeline:
    """`loader` installs the front ends and the stages."""

    broker: "str | None" = None  # with a broker: "" when connected, and else why not
    broker_reason = ""  # that as a code
    upload: "Upload | None" = None  # the one that is open, by cable or over the network
    asker: "int | str" = 0  # the latest request's sequence number, or the slot of a broker's update
    answer: "tuple[int, str] | None" = None  # the status and reason that it is owed after a restart
    restarting = False

    def __init__(self, tier: "Tier", store: "Store", sensor: "Sensor | None", board_id: bytes):
        self.tier, self.store, self.sensor, self.board_id = tier, store, sensor, board_id
        self.windows = 0
        self.breaks = 0
        self.verdict = bytearray(BLANK)
        # Each is called, by its name, once the verdict is new. They outlast a change of model.
        self.listeners: dict[str, Callable[[], object]] = {}
        self.end = 0  # the sample clock when the latest span ended
        self.adding = False  # to sums
        self.unload()

    def unload(self) -> None:
        self.input = b""  # the INPT section that all stages share
        self.fronts: dict[bytes, FrontEnd] = {}  # by their FRNT sections
        self.stages: dict[str, Stage] = {}  # by slot
        self.problems: dict[str, str] = {}
        self.starved = False  # whether one of the problems is a lack of RAM
        self.routed = False  # whether the sensor suits the input
        self.scalings: list[tuple[float, float]] = []  # of pushed samples
        self.live = True  # false while the samples are a host's, which leave no trace
        self.departed = False  # whether an alarm takes the latest window for anything but healthy
        self.fired = NONE  # the latest event, until the device has taken it
        self.fired_confidence = 0
        self.verdict[:] = BLANK
        self.outbox: Outbox | None = None  # the stage or listener "host" fills it
        self.listeners.pop("host", None)
        self.arrange()
        gc.collect()

    def arrange(self) -> None:
        """Take up a change of front ends, stages or listeners."""
        slots = sorted(self.stages, key=lambda slot: slot == "host")  # it reads the others' output
        stages = [self.stages[slot] for slot in slots]
        lanes = [
            Lane(self, front, [stage for stage in stages if stage.front is front])
            for front in self.fronts.values()
        ]
        self._decisions = [stage.decision for stage in self.stages.values() if stage.decision]
        self.hearing = list(self.listeners.values()) if self.live else []
        self.buffers = [front.buffer for front in self.fronts.values()]
        taker: Any = None  # a buffer, or what stands in for several
        self._wanted: Callable[[], int] = lambda: 1  # so that no old lane is kept in RAM
        self._turn = self._wanted
        if len(lanes) == 1:
            taker = self.buffers[0]
            self._wanted, self._turn = taker.wanted, lanes[0].turn
        elif lanes:
            taker = overlay.load("fanout").Fanout(lanes)
            self._wanted, self._turn = taker.wanted, taker.turn
        self.intake: Any = taker if self.routed and self.live else None  # of the sensor's samples

    def set_up(self, function: str, *arguments: object) -> None:
        """Call a function of `loader`."""
        try:
            getattr(overlay.load("loader"), function)(self, *arguments)
        finally:
            self.arrange()
            overlay.release()

    def make_way(self, terms: "Terms", disarm: bool) -> "Any":
        """Load `installing`, and return its trial. The caller installs, as the stack is short."""
        self.save()
        trial = terms + (not disarm and self.alarm() in ARMED,)
        try:
            overlay.load("installing")
        except MemoryError:  # a fragmented heap may have no hole for a file but the old model's
            self.unload()
            overlay.release()
            try:
                overlay.load("installing")
            except MemoryError:
                self.set_up("load")
                raise
        return trial

    def teach(self, function: str, *arguments: object) -> None:
        """Call a function of `arming`, and then run what it has left in flash."""
        try:
            getattr(overlay.load("front_ends.vibration.arming"), function)(self, *arguments)
        finally:
            overlay.release()
            if not self.fronts:
                self.set_up("load")

    def remove(self, slot: str) -> None:
        """Stop a stage or a listener."""
        self.stages.pop(slot, None)
        self.listeners.pop(slot, None)
        self.arrange()

    def alarm(self) -> str:
        """One of "raised", "armed", "disarmed" for a board that once was armed, and "none"."""
        stage = self.stages.get("centroids")
        log = stage and stage.log
        if log and (self.routed or not self.sensor):
            return "raised" if log.open else "armed"
        return "disarmed" if log or "alarms" in self.store.files else "none"

    def save(self) -> None:
        # Sums that Ctrl-C caught half-way through a window must not replace whole ones.
        if not self.adding:
            for stage in self.stages.values():
                stage.save(self.store)

    def restart(self) -> None:
        """The sensor lost samples: no window may span the gap."""
        self.breaks = (self.breaks + 1) & 255
        if self.live:
            for front in self.fronts.values():
                front.clear()
            for decision in self._decisions:
                decision.gap()

    def start_over(self, live: bool) -> None:
        """Forget all samples and windows, to go on with the sensor's or with a host's."""
        self.live = True
        self.restart()
        self.verdict[:] = BLANK
        self.live = live
        for decision in self._decisions:
            decision.reset()
        self.arrange()

    def feed(self, values: "array[int]", clock: int) -> bool:
        """Take whole samples that are already scaled, which follow sample number `clock`."""
        buffers, completed, at = self.buffers, False, 0
        channels = buffers[0].channels
        while at < len(values):
            piece = values[at : at + channels * self._wanted()]
            for buffer in buffers:
                buffer.append(piece)
            at += len(piece)
            completed = self.drain(clock + at // channels) or completed
        return completed

    def drain(self, clock: int) -> bool:
        """Work through all that waits, in the order of time. True if that completed a window.

        `clock` is the number of samples that have come so far.
        """
        completed = False
        while True:
            wanted = self._wanted()
            if wanted > 0:
                return completed
            self.end = (clock + wanted) & COUNTER_MASK
            outcome = self._turn()
            if outcome:
                completed = True
                self.windows = (self.windows + self.live) & COUNTER_MASK
                if outcome & VERDICT and (self.hearing or self.verdict[EVENT] != NONE):
                    self._announce()

    def _announce(self) -> None:
        verdict = self.verdict
        pack_into("<I", verdict, CLOCK, self.end)
        for listener in self.hearing:
            listener()
        if verdict[EVENT] != NONE and self.live:
            self.fired, self.fired_confidence = verdict[EVENT], verdict[LABEL_CONFIDENCE]
        verdict[EVENT] = NONE
