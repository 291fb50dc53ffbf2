"""settings.json: which sensor a board reads, and how. The board trusts what is checked here."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bitgist._board import sensors
from bitgist._board.catalog import Kind
from bitgist._errors import BitgistError
from bitgist_shared import limits

Settings = dict[str, Any]

FILE_NAME = "settings.json"  # in the working folder
FORMAT_VERSION = 1
RANGES_G = (2, 4, 8, 16)
RANGES_DPS = (250, 500, 1000, 2000)

_MODULE = re.compile(r"(?!main\.|boot\.|bitgist)[A-Za-z_]\w{0,30}\.py", re.ASCII)


def _whole(low: int, high: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and low <= value <= high


def _is_rate(value: Any) -> bool:
    is_number = type(value) in (int, float)
    return is_number and (0.1 <= value <= limits.RATE_HZ or value in sensors.SOUND_RATES)


def _is_pin(value: Any) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"[A-Za-z]\w{0,15}", value, re.ASCII))
    return _whole(0, 63)(value)


def _are_pins(value: Any) -> bool:
    return type(value) is list and 0 < len(value) <= limits.CHANNELS and all(map(_is_pin, value))


def _is_sensor(value: Any) -> bool:
    return isinstance(value, str) and (value in sensors.NAMES or bool(_MODULE.fullmatch(value)))


_PIN = 'a GPIO number, or a name such as "X9"'
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "sensor": (_is_sensor, f"one of {', '.join(sensors.NAMES)}, or a module such as my_sensor.py"),
    "rate_hz": (_is_rate, f"from 0.1 to {limits.RATE_HZ}, or 8000 or 16000 for a microphone"),
    "gain": (lambda value: type(value) is int and value in sensors.GAINS, "1, 2, 4, 8, 16 or 32"),
    "range_g": (lambda value: value in RANGES_G, "2, 4, 8 or 16"),
    "range_dps": (lambda value: value in RANGES_DPS, "250, 500, 1000 or 2000"),
    "sda": (_is_pin, _PIN),
    "scl": (_is_pin, _PIN),
    **dict.fromkeys(("sck", "ws", "sd", "mosi", "miso", "cs"), (_is_pin, _PIN)),
    "i2c": (_whole(0, 4), "a bus number from 0 to 4"),
    "i2c_hz": (_whole(10_000, 1_000_000), "a whole number from 10000 to 1000000"),
    "address": (_whole(8, 119), "an I2C address from 8 to 119"),
    "adc_pins": (_are_pins, f"a list of 1 to {limits.CHANNELS} pins"),
    "checkpoint_minutes": (_whole(1, 4320), "a whole number from 1 to 4320"),
}


def parse(text: bytes, source: object) -> Settings:
    try:
        settings = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BitgistError(f"{source} is not valid JSON ({error}); mend or remove it") from None
    if not isinstance(settings, dict):
        raise BitgistError(f'{source} must hold one object, such as {{"sensor": "mpu6050"}}')
    version = settings.pop("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise BitgistError(
            f"{source} has format version {version!r} and this bitgist reads {FORMAT_VERSION}; "
            "upgrade bitgist"
        )
    return checked(settings, f" in {source}")


def load(path: Path) -> Settings | None:
    return parse(path.read_bytes(), path) if path.exists() else None


def dump(settings: Settings) -> bytes:
    ordered = {key: settings[key] for key in _RULES if key in settings}
    return (json.dumps({"format_version": FORMAT_VERSION, **ordered}, indent=2) + "\n").encode()


def checked(settings: Settings, where: str = "") -> Settings:
    """The settings, each of which is valid alone, with the sensor under its driver's name."""
    sensor = settings.get("sensor")
    if isinstance(sensor, str) and not sensor.endswith(".py"):
        settings = {**settings, "sensor": sensors.driver(sensor)}
    for key, value in settings.items():
        if key not in _RULES:
            raise BitgistError(f"{key!r}{where} is not a setting; they are {', '.join(_RULES)}")
        allowed, description = _RULES[key]
        if not allowed(value):
            raise BitgistError(f"{key}{where} is {value!r:.60}; it must be {description}")
    return settings


def check_together(settings: Settings, kind: Kind) -> None:
    """Check the whole settings of a board of this kind, its defaults included."""
    sensors.require_rate(settings["sensor"], settings["rate_hz"])
    sensors.require_wiring(settings, kind)
