"""Stand-ins for an I2S microphone and `machine.I2S`, under both CPython and MicroPython."""

import gc
import math
import struct
import sys


class I2sMicrophone:
    """A tone and a little noise. `level` and `offset` are shares of full scale.

    It sends zeros while it wakes. In the half of a frame that is not its own the line is low, or
    with `sticky` keeps its last bit.
    """

    def __init__(
        self,
        rate_hz=16000,
        hz=500,
        level=0.01,
        offset=0,
        bits=24,
        side=0,
        waking=4096,
        sticky=False,
    ):
        self.rate_hz, self.hz, self.level, self.offset = rate_hz, hz, level, offset
        self.bits, self.side, self.waking, self.sticky = bits, side, waking, sticky
        self.frames, self.alive = 0, True

    def frame(self):
        """The left and the right word, unsigned."""
        self.frames += 1
        if self.frames <= self.waking or not self.alive:
            return 0, 0
        value = self.level * math.sin(2 * math.pi * self.hz * self.frames / self.rate_hz)
        noise = (self.frames * self.frames * 7919 % 1009 / 504 - 1) * 3e-5
        steps = int((value + noise + self.offset) * 2 ** (self.bits - 1))
        own = steps << 32 - self.bits & 0xFFFFFFFF
        other = 0xFFFFFFFF * (steps & 1) if self.sticky else 0
        return (other, own) if self.side else (own, other)


def i2s_class(microphone, seconds, chunk, keeps_oldest):
    """`machine.I2S` as MicroPython 1.25 has it, for a receiver of 32-bit stereo.

    Frames arrive a `chunk` at a time. When `ibuf` is full the Pyboard drops new ones and the ESP32
    old ones, both without a sign. A read waits until it is served, unless the object was polled.
    """
    import io

    class I2S(io.IOBase):
        RX, STEREO = 0, 1
        allocated = 0  # by the mock

        def __init__(self, bus, *, sck, ws, sd, mode, bits, format, rate, ibuf):
            assert (mode, bits, format, rate) == (self.RX, 32, self.STEREO, microphone.rate_hz)
            self.room = (ibuf // 8 // chunk - 1) * chunk
            self.held, self.made, self.began, self.polled = [], 0, seconds(), False

        def ioctl(self, request, flags):
            self.polled = True
            return 0 if request == 3 else -1

        def readinto(self, buffer, size=None):
            before = gc.mem_alloc()
            count = self._read(buffer, size)
            I2S.allocated += gc.mem_alloc() - before
            return count

        def _read(self, buffer, size):
            wanted = min(len(buffer), size or len(buffer)) // 8
            while self.made + chunk <= (seconds() - self.began) * microphone.rate_hz:
                self.made += chunk
                self.held += [microphone.frame() for _ in range(chunk)]
                self.held = self.held[: self.room] if keeps_oldest else self.held[-self.room :]
            assert self.polled or len(self.held) >= wanted, "this read would stop the board"
            given, self.held = self.held[:wanted], self.held[wanted:]
            for index, frame in enumerate(given):
                struct.pack_into("<2I", buffer, 8 * index, *frame)
            return 8 * len(given)

        def deinit(self):
            self.held = None

    return I2S


class SoundBench:
    """The I2S driver on a clock that the test moves. It stands in for `time` and `machine`."""

    def __init__(self, settings, chunk, keeps_oldest, **options):
        import bitgist_device.sensors as sensors
        from bitgist_device.kernels import Tier

        self.now = self._ms = 0
        self.microphone = I2sMicrophone(**options)
        self.I2S = i2s_class(self.microphone, lambda: self.now, chunk, keeps_oldest)
        self.Pin = type("Pin", (), {"IN": 0, "PULL_DOWN": 1, "__init__": lambda *_: None})
        sys.modules["time"] = sys.modules["machine"] = self
        usual = {"sensor": "inmp441", "rate_hz": 16000, "sck": 1, "ws": 2, "sd": 3}
        self.sensor = sensors.create(dict(usual, **settings), None)
        self.sensor.tier = Tier("viper")
        self.sensor.supervise()
        self.block = bytearray(2 * self.sensor.block)

    def sleep_ms(self, ms):
        self.now += ms / 1000
        self._ms = round(1000 * self.now)

    def ticks_ms(self):
        return self._ms

    def ticks_diff(self, later, earlier):
        return later - earlier

    def after(self, seconds):
        """Let time pass, and drain the driver: its samples, or None on an overrun."""
        self.sleep_ms(1000 * seconds)
        samples = []
        while count := self.sensor.read(self.block):
            if count < 0:
                return None
            samples += struct.unpack_from(f"<{count}h", self.block)
        return samples

    def allocated_after(self, seconds):
        """The bytes that the driver allocates in one read."""
        self.sleep_ms(1000 * seconds)
        gc.collect()
        gc.disable()
        self.I2S.allocated, before = 0, gc.mem_alloc()
        assert self.sensor.read(self.block) > 0
        return gc.mem_alloc() - before - self.I2S.allocated
