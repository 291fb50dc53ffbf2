from machine import Pin

NAME = "pico_w"
DEFAULTS = {
    "rate_hz": 100,
    "sda": 4,
    "scl": 5,
    "adc_pins": [26],
    "checkpoint_minutes": 10,
}


def led() -> Pin:
    return Pin("LED", Pin.OUT)
