from bitgist_pins import attenuated_adc as adc
from bitgist_pins import i2c
from machine import soft_reset, unique_id

__all__ = ("DEFAULTS", "NAME", "PACING", "adc", "i2c", "led", "soft_reset", "unique_id")

NAME = "esp32_s3"
PACING = (115_200, 10)  # the baud rate of its port, and the milliseconds in a tick
DEFAULTS = {
    "rate_hz": 100,
    "i2c": 0,
    "sda": 8,
    "scl": 9,
    "sck": 12,
    "ws": 11,
    "sd": 13,
    "mosi": 11,
    "miso": 13,
    "cs": 10,
    "adc_pins": [1],
    "checkpoint_minutes": 10,
}


def led() -> None:
    """Modules with this chip share no plain LED."""
