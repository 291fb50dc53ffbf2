from bitgist_pins import attenuated_adc as adc
from bitgist_pins import i2c
from machine import soft_reset, unique_id

__all__ = ("DEFAULTS", "NAME", "PACING", "adc", "i2c", "led", "soft_reset", "unique_id")

NAME = "esp32_c3"
PACING = (115_200, 10)  # the baud rate of its port, and the milliseconds in a tick
DEFAULTS = {
    "rate_hz": 100,
    "i2c": 0,
    "sda": 6,
    "scl": 7,
    "sck": 4,
    "ws": 5,
    "sd": 3,
    "mosi": 5,
    "miso": 3,
    "cs": 10,
    "adc_pins": [0],
    "checkpoint_minutes": 10,
}


def led() -> None:
    """Modules with this chip share no plain LED."""
