"""Runs on the emulated Pico: the whole firmware, with a microphone that plays a file."""

import gc
from time import sleep_us, ticks_diff, ticks_us

_WINDOWS = 2


def measure(tier, rate_hz):
    """Microseconds a window in each part and in all, and the bytes of heap that it all takes."""
    with open("samples", "rb") as file:
        sound = memoryview(file.read())
    gc.collect()
    before = gc.mem_alloc()
    from bitgist_device import Device, kernels

    kernels.TIERS = kernels.TIERS[kernels.TIERS.index(tier) :]
    device = Device(_microphone(sound, rate_hz))
    pipeline = device._pipeline
    assert pipeline.routed and not pipeline.problems, pipeline.problems
    assert pipeline.tier.name == tier and not any(pipeline.tier.faults.values())
    device._serve()  # as when a host first speaks
    device.wait()
    gc.collect()
    heap = gc.mem_alloc() - before

    model = pipeline.stages["model"]
    whole = _awake(device)
    front = model.front
    parts = [_timed(part) for part in (front.advance, front.extract, model.run)]
    parts.append(_timed(lambda: model.decision.step(pipeline.verdict, model.output, 0, 1)))
    return parts, whole, heap


def _microphone(sound, rate_hz):
    from bitgist_device.sensors import inmp441

    class Microphone(inmp441.I2sMicrophone):
        """Has `count` samples whenever it is read. The driver's code and ring are in the heap."""

        count, copying_us, at = 512, 0, 0

        def __init__(self):
            super().__init__({"sensor": "inmp441", "rate_hz": rate_hz}, None)
            __import__("bitgist_device.sensors.rp2_i2s")
            self.ring = bytearray(self.depth * self.stride)

        def start(self):
            pass

        def read(self, block):
            start, size = ticks_us(), 2 * self.count
            self.at = (self.at + size) % (len(sound) - size)
            block[:size] = sound[self.at : self.at + size]
            self.copying_us += ticks_diff(ticks_us(), start)
            return self.count

    return Microphone()


def _awake(device):
    """The sampling loop with all that it calls, less its sleeps and the microphone's driver."""
    sampler, poll = device._sampler, device._ready
    microphone = sampler.sensor
    microphone.count, microphone.copying_us, slept = sampler._batch, 0, 0

    def ready(wait_ms):
        nonlocal slept
        poll(0)
        start = ticks_us()
        sleep_us(max(0, ticks_diff(sampler._due, start)))
        slept += ticks_diff(ticks_us(), start)

    device._ready = ready
    start = ticks_us()
    for _ in range(_WINDOWS):
        device.wait()
    return (ticks_diff(ticks_us(), start) - slept - microphone.copying_us) / _WINDOWS


def _timed(call):
    start = ticks_us()
    call()
    return ticks_diff(ticks_us(), start)


def install(slots):
    from bitgist_device.store import Store

    store = Store(slots)
    for slot in slots:
        with open(slot, "rb") as file:
            store.save(slot, bytearray(file.read()))
