"""The ADXL345 on an RP2040 or RP2350, where a state machine empties its FIFO into a ring.

At 3,200 Hz the chip's own FIFO lasts 10 ms, and each sample needs a transfer of its own.
"""
# The assembler lends a program its names.
# ruff: noqa: F821
# mypy: disable-error-code="name-defined, call-overload, attr-defined, arg-type"

from time import ticks_diff, ticks_ms

import rp2
from machine import Pin, SoftSPI

from bitgist_device import overlay
from bitgist_device.sensors.adxl345_spi import Adxl345Spi
from bitgist_device.sensors.dma_ring import PioRing
from bitgist_shared.messages import UNSUPERVISED

# Shifted out from the top: "read FIFO_STATUS", a byte for its answer, "read the axes", and for each
# axis whether another follows.
_SCRIPT = 0xB9_00_F2_C0
_STEPS_HZ = 8_000_000  # four a bit
_SILENT_MS = 500
_BLOCK = 192


@rp2.asm_pio(out_init=rp2.PIO.OUT_LOW, set_init=rp2.PIO.OUT_HIGH, sideset_init=rp2.PIO.OUT_HIGH)
def _drain() -> None:
    """The side pin is SCK and the set pin is CS. It asks every 75 us whether a sample waits."""
    pull().side(1)
    mov(y, osr).side(1)
    wrap_target()
    label("idle")
    set(x, 31).side(1)
    label("wait")
    jmp(x_dec, "wait").side(1)[15]
    mov(osr, y).side(1)

    mov(isr, invert(null)).side(1)
    set(pins, 0).side(1)
    set(x, 15).side(1)
    label("status")
    out(pins, 1).side(0)[1]
    in_(pins, 1).side(1)
    jmp(x_dec, "status").side(1)
    set(pins, 1).side(1)
    mov(x, invert(isr)).side(1)
    jmp(not_x, "idle").side(1)  # all ones: despite its pull-down, an RP2350's open pin can be high
    in_(null, 26).side(1)  # leaves the six bits that count the entries
    mov(x, isr).side(1)
    jmp(not_x, "idle").side(1)

    set(pins, 0).side(1)
    set(x, 7).side(1)
    label("command")
    out(pins, 1).side(0)[1]
    jmp(x_dec, "command").side(1)[1]
    label("axis")
    set(x, 15).side(1)
    label("bit")
    nop().side(0)[1]
    in_(pins, 1).side(1)
    jmp(x_dec, "bit").side(1)
    push().side(1)
    out(x, 1).side(1)
    jmp(x_dec, "axis").side(1)
    set(pins, 1).side(1)


class RingAdxl345(Adxl345Spi):
    big_endian = True  # the low byte comes first, and so is shifted furthest
    block, depth = _BLOCK, 1024

    def prepare(self, rate_hz: float) -> None:
        super().prepare(rate_hz)
        self._ring = PioRing(2, 6, self.depth, self.rate_hz)

    def open_spi(self, pins: "dict[str, Pin]") -> SoftSPI:
        return SoftSPI(500_000, polarity=1, phase=1, **pins)

    def start(self) -> None:
        if not self.supervised:
            raise self.failure(UNSUPERVISED, "an adxl345_spi needs `with Device()` to stop its DMA")
        self.stop()
        super().start()
        self.tier.bind([], "rings")  # loading and testing it would cost the first samples
        sck, mosi, miso, cs = (self._settings[name] for name in ("sck", "mosi", "miso", "cs"))
        answer = Pin(miso, Pin.IN, Pin.PULL_DOWN)  # so that an unplugged chip has no samples
        driven = {"sideset_base": Pin(sck), "out_base": Pin(mosi), "set_base": Pin(cs)}
        self._ring.machine.init(_drain, freq=_STEPS_HZ, in_base=answer, **driven)
        self._ring.machine.put(_SCRIPT)
        self._ring.start()
        self._heard_ms = ticks_ms()

    def stop(self) -> None:
        self._ring.stop()

    def read(self, block: bytearray) -> int:
        ring = self._ring
        if block is not self._block:
            step = "copy", ring.part, ring.buffer, block, 6
            self._copy = self.tier.bind([step], "rings")
            self._block = block
            overlay.release()
        count = ring.claim(_BLOCK)
        if count > 0:
            self._copy()
            self._heard_ms = ticks_ms()
        elif count:
            self.lost, self._heard_ms = ring.lost, ticks_ms()
        elif ticks_diff(ticks_ms(), self._heard_ms) > _SILENT_MS:
            raise OSError("the adxl345_spi stopped answering")
        return count
