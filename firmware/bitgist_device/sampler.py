"""The sampling loop's clock: reads the sensor on time, and gets it back when it is lost."""

from time import ticks_add, ticks_diff, ticks_us

from bitgist_device.hints import Callable, Pipeline, Sensor
from bitgist_device.sensors import OVERRUN
from bitgist_shared.messages import COUNTER_MASK

_RETRY_US = 500_000
_SOONEST_US = 40_000  # a FIFO is read this often when the loop is awake anyway
_LATEST_US = 330_000  # and at least this often
_SMALL_GAP = 2  # samples
_JITTER_EVERY = 4  # samples: late reads that are closer together than this are a slow loop
_SLOW_US = 5000  # from this much a sample, even a fuller FIFO has room to last a flash write


class Sampler:
    """A turn of the loop costs the same for 1 sample as for 12, so a FIFO is left to fill.

    That delays no label, because the loop wakes for the sample that completes a window.
    """

    def __init__(self, sensor: "Sensor", pipeline: "Pipeline") -> None:
        self.sensor, self._pipeline = sensor, pipeline
        self._read = sensor.read
        self._block = bytearray(2 * sensor.block * len(sensor.names))
        self.samples = 0
        self.missed = 0
        self.clipped = 0  # as far as a host has asked
        self.error = ""
        self._alarmed = False  # by the loss of the sensor: a verdict without a window
        self._caught_up = -_JITTER_EVERY  # at which sample
        self._due = ticks_us()
        self._plan()
        self._start()

    def supervise(self) -> None:
        """From now on `stop` is sure to be called."""
        if self.sensor.supervise() or self.error:
            self.missed = 0
            self._start()

    def stop(self) -> None:
        self.sensor.stop()
        self.sensor.supervised = False
        self._plan()

    def step(self, ready: "Callable[[int], bool] | None" = None) -> bool:
        """Take the samples that are due. True when they completed a window.

        Given `ready`, it goes on until they do, or until a sleep in that ends with a request. It
        is one loop over locals, since a call costs as much as all of a sample's arithmetic.
        """
        pipeline, read, block = self._pipeline, self._read, self._block  # four would allocate
        period, most = self._period, self._batch
        intake = pipeline.intake
        while True:
            now = ticks_us()
            late = ticks_diff(now, self._due)
            # A wait longer than any that is set means that the clock has wrapped meanwhile.
            if late < 0 and -late <= period + _RETRY_US:
                pass
            elif self.error:
                self._start()
                if self._alarmed:
                    self._alarmed = False
                    return True
                period, most = self._period, self._batch
            else:
                if most:
                    self._due = ticks_add(now, period)
                    self._extra_us = 0
                elif 0 <= late < self._on_time_us:
                    self._due = ticks_add(now, period - late)
                else:
                    self._fell_behind(abs(late))
                try:
                    count = read(block)
                except OSError as error:
                    count = 0
                    self._lost(error)
                if count > 0:
                    self.samples = (self.samples + count) & COUNTER_MASK
                    whole = False
                    if intake and intake.push(block, count):
                        whole = pipeline.drain(self.clock())
                        intake = pipeline.intake
                    if count == self._most_read:
                        self._due = now  # there may be more
                    elif most:
                        wanted = intake.wanted() if intake else most
                        extra = (wanted if wanted < most else most) * self._sample_us - period
                        # Sleeps are whole milliseconds, and one that ended early would cost a turn.
                        self._extra_us = extra + 999 if extra > 0 else 999
                    if whole:
                        return True
                elif count:
                    pipeline.restart()
                    if count == OVERRUN:
                        self._miss(self.sensor.lost or max(1, abs(late) // self._sample_us))
            if not ready:
                return False
            wait = ticks_diff(self._due, ticks_us()) + self._extra_us
            if ready(wait // 1000 if wait > 0 else 0):
                return False

    def clock(self) -> int:
        """The samples that have come or been missed so far. It wraps."""
        return (self.samples - COUNTER_MASK - 1 + self.missed) & COUNTER_MASK

    def idle_ms(self) -> int:
        """How long a loop that has other things to do may sleep."""
        return max(0, ticks_diff(self._due, ticks_us()) + self._extra_us) // 1000

    def _fell_behind(self, late: int) -> None:
        """A sample that is read at its successor's time is that one, unless this is a rare slip."""
        period, since = self._period, (self.samples - self._caught_up) & COUNTER_MASK
        if late < 2 * period and since >= _JITTER_EVERY:
            self._due, self._caught_up = ticks_add(self._due, period), self.samples
            return
        self._caught_up = self.samples
        self._due = ticks_add(ticks_us(), period)
        missed = max(1, (late + period // 4) // period)
        self._miss(missed)
        # Starting afresh after every small gap could mean that no window ever ends.
        intake = self._pipeline.intake
        if intake and missed > max(intake.span // 8, _SMALL_GAP):
            self._pipeline.restart()

    def _miss(self, samples: int) -> None:
        self.missed = (self.missed + samples) & COUNTER_MASK

    def _plan(self) -> None:
        sensor = self.sensor
        self._sample_us = self._period = sample_us = round(1_000_000 / sensor.rate_hz)
        self._on_time_us = sample_us * 3 // 4
        self._most_read = sensor.block
        self._batch = 0  # samples to sleep through
        self._extra_us = 0  # that the loop may sleep once a read is due
        if sensor.fifo:
            eighths = 3 if sample_us >= _SLOW_US else 2
            most = min(sensor.block * 3 // 4, sensor.depth * eighths // 8)
            self._batch = max(1, min(most, _LATEST_US // sample_us))
            self._period *= max(1, min(most, sensor.depth // 4, _SOONEST_US // sample_us))
        self._due = ticks_add(ticks_us(), self._period)

    def _start(self) -> None:
        self.sensor.reason = ""
        try:
            self.sensor.start()
        except OSError as error:
            self._lost(error)
        else:
            self.error = ""
            self._plan()

    def _lost(self, error: OSError) -> None:
        # One failed read is a hiccup. A sensor that cannot be started again either is gone.
        armed = self._pipeline.stages.get("centroids")
        if self.error and armed and armed.log:
            self._alarmed = armed.silence(self.clock())  # type: ignore[attr-defined]
        self.error = str(error) or "no answer"
        self._miss(_RETRY_US // self._sample_us)
        self._due = ticks_add(ticks_us(), _RETRY_US)
        self._pipeline.restart()
