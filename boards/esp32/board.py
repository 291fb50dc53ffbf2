from bitgist_pins import attenuated_adc as adc
from bitgist_pins import i2c
from machine import Pin, soft_reset, unique_id

__all__ = ("DEFAULTS", "NAME", "PACING", "adc", "i2c", "led", "soft_reset", "unique_id")

NAME = "esp32"
PACING = (115_200, 10)  # the baud rate of its port, and the milliseconds in a tick
DEFAULTS = {
    "rate_hz": 100,
    "i2c": 0,
    "sda": 21,
    "scl": 22,
    "sck": 18,
    "ws": 19,
    "sd": 23,
    "mosi": 23,
    "miso": 19,
    "cs": 5,
    "adc_pins": [34],
    "checkpoint_minutes": 10,
}


def led() -> Pin:
    return Pin(2, Pin.OUT)
