"""I2S on an RP2040 or RP2350, by PIO and DMA.

There `machine.I2S` divides twice for every byte, and its DMA runs past its buffer whenever a flash
write holds the interrupts off.
"""
# The assembler lends a program its names.
# ruff: noqa: F821
# mypy: disable-error-code="name-defined, call-overload, attr-defined, arg-type"

import rp2
from machine import Pin

from bitgist_device.sensors.dma_ring import PioRing

_LOW = rp2.PIO.OUT_LOW
_SET_Y = 0xE040  # as a number, since text would start the compiler


@rp2.asm_pio(out_init=_LOW, sideset_init=_LOW, autopush=True, fifo_join=rp2.PIO.JOIN_RX)
def _frames() -> None:
    """It keeps the word during which WS is Y. A bit is read as SCK, the side pin, rises."""
    set(x, 29).side(0)
    label("kept")
    in_(pins, 1).side(1)
    jmp(x_dec, "kept").side(0)
    in_(pins, 1).side(1)
    mov(pins, invert(y)).side(0)  # WS leads a word by one bit
    in_(pins, 1).side(1)
    set(x, 29).side(0)
    label("passed")
    nop().side(1)
    jmp(x_dec, "passed").side(0)
    nop().side(1)
    mov(pins, y).side(0)
    nop().side(1)


class I2sRing(PioRing):
    """A sample is the word of one channel, of 32 bits."""

    def __init__(self, settings: "dict[str, int]", depth: int) -> None:
        super().__init__(4, 4, depth, settings["rate_hz"])
        self._sck, self._ws = Pin(settings["sck"]), Pin(settings["ws"])
        self._sd = Pin(settings["sd"], Pin.IN, Pin.PULL_DOWN)
        self._steps_hz, self._side = 2 * 64 * int(settings["rate_hz"]), 0

    def start(self) -> None:
        pins = {"in_base": self._sd, "out_base": self._ws, "sideset_base": self._sck}
        self.machine.init(_frames, freq=self._steps_hz, **pins)
        self.choose(self._side)
        super().start()

    def choose(self, side: int) -> None:
        """Keep the left channel, 0, or the right. The clock goes on, so no microphone dozes off."""
        self._side = side
        self.machine.exec(_SET_Y | side)
