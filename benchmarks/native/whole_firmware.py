"""The firmware as it runs on its own, with a model and a sensor that plays a recording."""

from time import sleep_us, ticks_diff, ticks_us

from on_pico import load

from bitgist_device import Device, sensors
from bitgist_device.store import Store


class Recording(sensors.Sensor):
    """Six axes behind a FIFO at 50 Hz. Reading it costs only the call."""

    name, names, units, scales = "recording", tuple("abcdef"), ("",) * 6, (1,) * 6
    rate_hz, big_endian, clip, fifo, count = 50, False, 32767, True, 0

    def read(self, block):
        return self.count


class Stopwatch:
    """Stands in for the loop's sleep, during which it stops and the next samples arrive.

    Nothing here allocates, and `ready` has few locals: MicroPython would put a larger frame on the
    heap, and the search for room would be counted.
    """

    def __init__(self, device, file):
        self._poll, self._sampler, self._file = device._ready, device._sampler, file
        self._intake = device._pipeline.intake
        self.awake, self.woke = 0, ticks_us()

    def ready(self, wait_ms):
        self._poll(0)
        if wait_ms:
            self._sleep(ticks_us())
            self.woke = ticks_us()

    def _sleep(self, now):
        self.awake += ticks_diff(now, self.woke)
        self._arrive(self._sampler)
        sleep_us(max(0, ticks_diff(self._sampler._due, now)))

    def _arrive(self, sampler):
        sampler.sensor.count = count = min(sampler._batch, self._intake.wanted())
        self._file.readinto(sampler._block, 12 * count)


def install(path, slot="model"):
    Store((slot,)).save(slot, load(path))


def follow(samples, labels):
    """Each label's class, and the microseconds awake since the label before it."""
    device = Device(Recording())
    assert device._pipeline.routed and not device._pipeline.problems, device._pipeline.problems
    found = []
    with open(samples, "rb") as file:
        watch = Stopwatch(device, file)
        device._ready = watch.ready
        for _ in range(labels):
            watch.awake, watch.woke = 0, ticks_us()
            device.wait()
            awake = ticks_diff(ticks_us(), watch.woke) + watch.awake
            found.append((device._pipeline.verdict[0], awake))
    return found
