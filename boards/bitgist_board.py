"""A board's buses and LED. `flash` appends the facts of the board at hand, from its folder."""

import sys
import time

from machine import ADC, I2C, Pin, soft_reset, unique_id

__all__ = ("adc", "i2c", "led", "soft_reset", "unique_id")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    NAME: str
    DEFAULTS: "dict[str, Any]"

LED: "int | str | None" = None


def i2c(settings: "dict[str, Any]") -> I2C:
    sda = Pin(settings["sda"], Pin.IN, Pin.PULL_UP)
    scl = Pin(settings["scl"], Pin.OPEN_DRAIN, Pin.PULL_UP, value=1)
    for _ in range(9):  # clock out a sensor that a reset left in mid-byte, holding SDA low for ever
        time.sleep_us(5)
        if sda():
            break
        scl(0)
        time.sleep_us(5)
        scl(1)
    hz = settings.get("i2c_hz", 400_000)
    if sys.platform == "pyboard":  # each bus has its own pins, and refuses to be told them
        return I2C(settings.get("i2c", 2 if settings["sda"] == "Y10" else 1), freq=hz)
    # On the RP2 chips the pins decide the bus: GPIO 0 and 1 are on bus 0, 2 and 3 on bus 1, ...
    bus = settings["i2c"] if "i2c" in settings else settings["sda"] >> 1 & 1
    # From MicroPython 1.20 an RP2 allows a whole transfer 50 ms, however slow the bus is.
    if hz < 400_000 and sys.implementation.version >= (1, 20):
        return I2C(bus, sda=sda, scl=scl, freq=hz, timeout=50_000 * (400_000 // hz))
    return I2C(bus, sda=sda, scl=scl, freq=hz)


def adc(pin: "int | str") -> ADC:
    if sys.platform == "esp32":  # whose ADC otherwise reads only up to about 1 V
        return ADC(Pin(pin), atten=ADC.ATTN_11DB)  # type: ignore[call-arg,attr-defined,unused-ignore]
    return ADC(Pin(pin))


def led() -> "Pin | None":
    return None if LED is None else Pin(LED, Pin.OUT)
