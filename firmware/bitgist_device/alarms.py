"""What a board does when its alarm rises or clears: it drives the pin and writes the log."""

import struct
from binascii import crc32

from bitgist_device.alarm_log import KIND, PEAK, RECENT_AT
from bitgist_device.hints import Alarm, Log, Pins, Pipeline, Sequence, Store
from bitgist_device.lanes import Stage
from bitgist_shared.alarm_log import CLEARED, CUT, ENDED, GAPS, NAME_BYTES, OPEN, RECENT_HEAD
from bitgist_shared.verdicts import ALARM, CLOCK


class Armed(Stage):
    """It stands in for its own decision, to act on what that decides."""

    names: "Sequence[str]"
    log: "Log"
    pins: "Pins"
    space: int  # names the features that its values are
    millihertz: int
    hop: int
    every: int  # windows between those that are kept for `accept`

    def arm(self, pipeline: "Pipeline", alarm: "Alarm", values: "Sequence[int]") -> None:
        self._pipeline, self._alarm, self._values = pipeline, alarm, values
        self._dimensions = len(alarm.centres[0])
        self._room = (len(self.log.recent) - RECENT_AT) // (2 * self._dimensions)
        self._kind = self._kept = self._skip = 0
        # The window that best shows what is wrong: its values, and its mode or -1.
        self._worst, self._worst_mode, self._worst_score = [0] * self._dimensions, -1, 0
        self.decision = self  # type: ignore[assignment]
        self._rule = self.space
        for row in alarm.centres:  # not the gains, which a new sensitivity changes
            self._rule = crc32(row, self._rule)

    def take_over(self) -> None:
        """Take the pin and the log. Until now these centroids were on trial, and left no trace."""
        self.log.hand_over(self._rule, self.pins)
        self.reset()

    def reset(self) -> None:
        """A host's samples get a fresh start. With the sensor's, a raised alarm goes on."""
        log, pipeline = self.log, self._pipeline
        self._alarm.reset()
        self._kind = log.open[KIND] if log.open and pipeline.live else 0
        self._alarm.resume(self._kind)
        pipeline.verdict[ALARM] = self._kind
        self._worst_score = log.open[PEAK] if log.open else 0

    def gap(self) -> None:
        """Lost samples neither raise an alarm nor clear one."""

    def step(self, verdict: bytearray, _: "Sequence[int]", end: int, length: int) -> None:
        self._alarm.step(verdict, self._values, end, length)
        if self._pipeline.live:
            self._pipeline.departed = not self._alarm.known
            self._act(end)
            self._keep()

    def silence(self, clock: int) -> bool:
        """The sensor has given nothing for a while. True if that is a new verdict."""
        pipeline, before = self._pipeline, self._kind
        if not pipeline.live:
            return False
        self._alarm.silence()
        self._act(clock)
        if self._kind == before:
            return False
        pipeline.verdict[ALARM] = self._kind
        struct.pack_into("<I", pipeline.verdict, CLOCK, clock)
        for listener in pipeline.hearing:
            listener()
        return True

    def save(self, store: "Store") -> None:
        self._describe()
        self.log.save()

    def _act(self, clock: int) -> None:
        log, alarm = self.log, self._alarm
        log.tick(clock)
        if alarm.kind == self._kind:
            if log.open:
                log.open[PEAK] = max(log.open[PEAK], alarm.score)
                if alarm.telling and alarm.score > self._worst_score:
                    self._note()
            return
        # Only this rare moment allocates.
        self._kind = alarm.kind
        log.drive(alarm.kind)
        self._describe()
        log.end(ENDED if alarm.kind else CLEARED)
        if alarm.kind:
            self._kept = self._skip = 0
            self._keep()
            self._note()
            log.begin([self.millihertz, self.space, alarm.kind, OPEN, alarm.score])
            self._describe()
        try:
            log.save()
        except OSError:
            pass  # the alarm stands, and the next checkpoint tries again

    def _note(self) -> None:
        self._worst_mode, self._worst_score = self._alarm.mode, self._alarm.score
        for index in range(self._dimensions):
            self._worst[index] = self._values[index]

    def _describe(self) -> None:
        """Give the open entry the state and the gaps of the window that was last noted."""
        alarm, mode, self._worst_mode = self._alarm, self._worst_mode, -1
        if mode < 0 or not self.log.open:
            return
        name = self.names[alarm.owners[mode]].encode()
        if len(name) > NAME_BYTES:
            name = name[: NAME_BYTES - 2] + CUT + bytes([alarm.owners[mode]])
        gaps = [value - centre for value, centre in zip(self._worst, alarm.centres[mode])]
        ranked = sorted([(-abs(gap) * alarm.gains[mode][at], at) for at, gap in enumerate(gaps)])
        # A velocity over its limit comes first, as it is and not as a gap.
        pairs = [0, self._worst[0]] if self._worst[0] > alarm.limit else []
        for distance, index in ranked[:GAPS]:
            pairs += [index, max(-32768, min(gaps[index], 32767)) if distance else 0]
        self.log.open[PEAK + 1 :] = [name] + (pairs + [0] * 2 * GAPS)[: 2 * GAPS]

    def _keep(self) -> None:
        """The ring starts afresh at power-up and when an alarm rises."""
        if self._skip:
            self._skip -= 1
            return
        self._skip = self.every - 1
        recent, dimensions = self.log.recent, self._dimensions
        at = RECENT_AT + 2 * dimensions * (self._kept % self._room)
        for index in range(dimensions):
            recent[at + 2 * index] = self._values[index] & 255
            recent[at + 2 * index + 1] = self._values[index] >> 8 & 255
        self._kept += 1 if self._kept < 2 * self._room else 1 - self._room
        struct.pack_into(RECENT_HEAD, recent, 0, self.space, dimensions, self.every, self._kept)
