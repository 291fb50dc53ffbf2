NAME = "esp32_s3"
DEFAULTS = {
    "rate_hz": 100,
    "i2c": 0,
    "sda": 8,
    "scl": 9,
    "adc_pins": [1],
    "checkpoint_minutes": 10,
}


def led() -> None:
    """Modules with this chip share no plain LED."""
