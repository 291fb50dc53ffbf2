"""The firmware as it runs on its own, with a model, a sketch and a made-up 6-axis sensor."""

import gc
from time import sleep_ms, ticks_add, ticks_diff, ticks_us

_RATE_HZ = 50
_WINDOWS = 3


class Sensor:
    """Has as many samples as are due, and keeps count of the time spent in `read`."""

    name, names, units, scales = "made up", tuple("abcdef"), ("",) * 6, (1,) * 6
    rate_hz, big_endian, clip = _RATE_HZ, True, 32767

    def __init__(self):
        self.fifo, self.spent = True, 0

    def start(self):
        self.last = ticks_us()

    def read(self, block):
        start = ticks_us()
        count = min(16, ticks_diff(start, self.last) * _RATE_HZ // 1_000_000) if self.fifo else 1
        self.last = ticks_add(self.last, count * 1_000_000 // _RATE_HZ)
        self.spent += ticks_diff(ticks_us(), start)
        return count


def install(paths):
    from on_pico import load

    from bitgist_device.store import Store

    store = Store(tuple(paths))
    for slot, path in paths.items():
        store.save(slot, load(path))


def measure():
    """Its heap beside the model and the sums, what its loop allocates, and the loop's times."""
    sensor = Sensor()
    gc.collect()
    before = gc.mem_alloc()
    from bitgist_device import Device

    device = Device(sensor)
    pipeline = device._pipeline
    assert pipeline.routed and pipeline.classifier and pipeline.sketching, pipeline.problems
    gc.collect()
    stored = sum(file.length for file in device._pipeline.store.files.values())
    heap = gc.mem_alloc() - before - stored - len(pipeline.sums["sketch"]._blob)
    device._serve()  # as when a host first speaks
    gc.collect()
    heaps = heap, gc.mem_alloc() - before - stored - len(pipeline.sums["sketch"]._blob)
    device.wait()
    before = gc.mem_alloc()
    for _ in range(_WINDOWS):
        device.wait()
    allocated = gc.mem_alloc() - before
    times = [_a_sample(device, sensor)]
    sensor.fifo = False
    device._sampler = type(device._sampler)(sensor, pipeline)
    times.append(_a_sample(device, sensor))
    return pipeline.tier.NAME, heaps, allocated, times


def _a_sample(device, sensor):
    """Microseconds awake for each sample, in the turns of `Device.wait` that end no window.

    Turns that take no sample are waiting: sleeps are whole milliseconds.
    """
    sampler, now, awake, samples, windows = device._sampler, ticks_us, 0, 0, 0
    while windows < _WINDOWS:
        start = now()
        wait = device._idle_ms()
        took = ticks_diff(now(), start)
        sleep_ms(wait)
        sensor.spent, had = 0, sampler.samples
        start = now()
        ended = device._turn(0)
        took += ticks_diff(now(), start) - sensor.spent
        windows += ended
        if not ended and sampler.samples > had:
            awake += took
            samples += sampler.samples - had
    return awake / samples
