from bitgist_pins import adc, i2c
from machine import Pin, soft_reset, unique_id

__all__ = ("DEFAULTS", "NAME", "adc", "i2c", "led", "soft_reset", "unique_id")

NAME = "pico2"
DEFAULTS = {
    "rate_hz": 100,
    "sda": 4,
    "scl": 5,
    "sck": 18,
    "ws": 19,
    "sd": 16,
    "mosi": 19,
    "miso": 16,
    "cs": 17,
    "adc_pins": [26],
    "checkpoint_minutes": 10,
}


def led() -> Pin:
    return Pin("LED", Pin.OUT)
