"""Buses as MicroPython makes them on most chips. A board's module picks the ones that suit it."""

import sys
import time

from machine import ADC, I2C, Pin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def free_bus(settings: "dict[str, Any]") -> None:
    """Clock out a sensor that a reset left in mid-byte, holding SDA low for ever."""
    sda = Pin(settings["sda"], Pin.IN, Pin.PULL_UP)
    scl = Pin(settings["scl"], Pin.OPEN_DRAIN, Pin.PULL_UP, value=1)
    for _ in range(9):
        time.sleep_us(5)
        if sda():
            break
        scl(0)
        time.sleep_us(5)
        scl(1)


def i2c(settings: "dict[str, Any]") -> I2C:
    free_bus(settings)
    sda, scl = Pin(settings["sda"]), Pin(settings["scl"])
    # On the RP2 chips the pins decide the bus: GPIO 0 and 1 are on bus 0, 2 and 3 on bus 1, ...
    bus = settings["i2c"] if "i2c" in settings else settings["sda"] >> 1 & 1
    hz = settings.get("i2c_hz", 400_000)
    # From MicroPython 1.20 an RP2 allows a whole transfer 50 ms, however slow the bus is.
    if hz < 400_000 and sys.implementation.version >= (1, 20):
        return I2C(bus, sda=sda, scl=scl, freq=hz, timeout=50_000 * (400_000 // hz))
    return I2C(bus, sda=sda, scl=scl, freq=hz)


def adc(pin: "int | str") -> ADC:
    return ADC(Pin(pin))


def attenuated_adc(pin: "int | str") -> ADC:
    """For the ESP32 family, whose ADC otherwise reads only up to about 1 V."""
    return ADC(Pin(pin), atten=ADC.ATTN_11DB)  # type: ignore[call-arg,attr-defined,unused-ignore]
