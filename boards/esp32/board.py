from machine import Pin

NAME = "esp32"
DEFAULTS = {
    "rate_hz": 100,
    "i2c": 0,
    "sda": 21,
    "scl": 22,
    "adc_pins": [34],
    "checkpoint_minutes": 10,
}


def led() -> Pin:
    return Pin(2, Pin.OUT)
