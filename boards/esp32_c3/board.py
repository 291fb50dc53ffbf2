NAME = "esp32_c3"
DEFAULTS = {
    "rate_hz": 100,
    "i2c": 0,
    "sda": 6,
    "scl": 7,
    "adc_pins": [0],
    "checkpoint_minutes": 10,
}


def led() -> None:
    """Modules with this chip share no plain LED."""
