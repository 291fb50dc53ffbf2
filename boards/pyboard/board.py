from bitgist_pins import adc, free_bus
from machine import I2C, Pin, soft_reset, unique_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = ("DEFAULTS", "NAME", "adc", "i2c", "led", "soft_reset", "unique_id")

NAME = "pyboard"
DEFAULTS = {
    "rate_hz": 100,
    "sda": "X10",
    "scl": "X9",
    "sck": "Y6",
    "ws": "Y5",
    "sd": "Y8",
    "mosi": "Y8",
    "miso": "Y7",
    "cs": "Y5",
    "adc_pins": ["X1"],
    "checkpoint_minutes": 1440,  # FAT, on flash that lasts 10,000 erases
}


def i2c(settings: "dict[str, Any]") -> I2C:
    """Each bus has its own pins here, and MicroPython refuses to be told them."""
    free_bus(settings)
    bus = settings.get("i2c", 2 if settings["sda"] == "Y10" else 1)
    return I2C(bus, freq=settings.get("i2c_hz", 400_000))


def led() -> Pin:
    return Pin("LED_GREEN", Pin.OUT)
