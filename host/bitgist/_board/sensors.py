"""The sensors that the firmware has drivers for, and a folder's settings.json."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bitgist._board.catalog import Kind
from bitgist._errors import BitgistError
from bitgist_shared import limits

# Each chip's slowest and fastest rate over I2C.
CHIPS = {
    "mpu6050": (4, 1000),
    "lis3dh": (1, 1344),
    "adxl345": (6, 800),
    "lsm6dsox": (12, 833),
    "lsm6dso32": (12, 833),
    "lsm6ds3trc": (12, 833),
    "bmi270": (25, 800),
    "qmi8658": (6, 250),
}
SPI_CHIPS = {"adxl345_spi": (6, 3200)}
SOUND_RATES = (16000, 8000)
I2S_MICROPHONES = {
    "inmp441": SOUND_RATES,
    "sph0645": (16000,),  # it needs a clock of 1 MHz
    "ics43434": SOUND_RATES,
}
MICROPHONES = {**I2S_MICROPHONES, "analog_mic": SOUND_RATES}
NAMES = (*CHIPS, *SPI_CHIPS, *MICROPHONES, "adc", "none")
POLLED = ("adc", "qmi8658")  # the others gather samples on a clock of their own
GAINS = (1, 2, 4, 8, 16, 32)

_RELATIVES = {
    "mpu6050": ("mpu6500", "mpu9250"),
    "lsm6dsox": ("lsm6dso",),
    "lsm6ds3trc": ("lsm6ds3tr", "lsm6dsl", "lsm6dsm"),
    "qmi8658": ("qmi8658a", "qmi8658c"),
    "sph0645": ("sph0645lm4h",),
    "analog_mic": ("analoguemic", "max4466", "max9814"),
}

Settings = dict[str, Any]

SETTINGS_FILE = "settings.json"  # in the working folder
FORMAT_VERSION = 1
RANGES_G = (2, 4, 8, 16)
RANGES_DPS = (250, 500, 1000, 2000)

_MODULE = re.compile(r"(?!main\.|boot\.|bitgist)[A-Za-z_]\w{0,30}\.py", re.ASCII)


_PIN = 'a GPIO number, or a name such as "X9"'


def driver(name: str) -> str:
    """The driver for a name as it is printed on a part; a stranger's name comes back."""
    plain = name.lower().replace("-", "").replace("_", "")
    drivers = (one for one in NAMES if plain in (one.replace("_", ""), *_RELATIVES.get(one, ())))
    return next(drivers, name)


def wires(sensor: str) -> tuple[str, ...]:
    """The settings that name its pins."""
    if sensor in I2S_MICROPHONES:
        return "sck", "ws", "sd"
    if sensor in SPI_CHIPS:
        return "sck", "mosi", "miso", "cs"
    return ("sda", "scl") if sensor in CHIPS else ()


def changed(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A rate that suited a motion sensor is not kept for a microphone, nor the other way round."""
    before, after = settings.get("sensor"), changes.get("sensor", settings.get("sensor"))
    if before != after and (before in MICROPHONES or after in MICROPHONES):
        settings = {key: settings[key] for key in settings if key not in ("rate_hz", "gain")}
    fastest = max((MICROPHONES | SPI_CHIPS).get(after or "", ()), default=None)
    return {**({"rate_hz": fastest} if fastest else {}), **settings, **changes}


def require_rate(sensor: str, rate: float) -> None:
    if sensor in MICROPHONES:
        possible = rate in MICROPHONES[sensor]
        remedy = "give --rate " + " or ".join(map(str, MICROPHONES[sensor]))
    else:
        slowest, fastest = (CHIPS | SPI_CHIPS).get(sensor, (0.1, limits.RATE_HZ))
        possible, remedy = slowest <= rate <= fastest, f"give a --rate from {slowest} to {fastest}"
        if f"{sensor}_spi" in SPI_CHIPS and rate > fastest:
            remedy += f", or wire it for --sensor {sensor}_spi"
    if not possible:
        what = sensor if sensor in NAMES[:-1] else "board"
        raise BitgistError(f"the {what} cannot sample at {rate:g} Hz; {remedy}")


def require_replayable(rate: float, channels: int) -> None:
    """The virtual board takes what some sensor of a real one could give."""
    if rate > limits.RATE_HZ and (channels > 1 or rate not in SOUND_RATES):
        raise BitgistError(
            f"no board samples {channels} channel{'s' * (channels > 1)} at {rate:g} Hz; a sensor "
            f"goes up to {limits.RATE_HZ} Hz, and a microphone gives one channel at 8000 or 16000, "
            "so resample the recording to one of those"
        )


def require_micropython(sensor: str, kind: Kind, version: list[int]) -> None:
    """Refuse a sensor that needs DMA from a state machine on a MicroPython that lacks it."""
    if kind.chip.startswith("RP2") and sensor in MICROPHONES | SPI_CHIPS and version < [1, 23]:
        raise BitgistError(
            f"the {sensor} needs MicroPython 1.23 or later on this board, so nothing was changed; "
            "plug the board in with BOOTSEL held, and flash again"
        )


def require_wiring(settings: dict[str, Any], kind: Kind) -> None:
    """`settings` include the defaults of this kind of board."""
    sensor, chip, users = settings["sensor"], kind.chip, dict[object, str]()
    pins = [(wire, settings[wire]) for wire in wires(sensor)]
    if sensor in ("adc", "analog_mic"):
        pins = [("adc-pins", pin) for pin in settings["adc_pins"]]
    for flag, pin in pins:
        if any(pin in (number, f"GP{number}", f"GPIO{number}") for number in kind.radio_pins):
            raise BitgistError(
                f"pin {pin} belongs to the radio of a {kind.title}; give --{flag} another"
            )
    for wire in wires(sensor):
        if (other := users.setdefault(settings[wire], wire)) != wire:
            raise BitgistError(
                f"{other.upper()} and {wire.upper()} are both pin {settings[wire]}; "
                f"give --{other} and --{wire}"
            )
    if sensor == "analog_mic" and not chip.startswith("RP2"):
        raise BitgistError(
            f"MicroPython cannot run the ADC of an {chip} fast enough for sound; "
            "use an I2S microphone such as --sensor inmp441, or a Pico"
        )


def _whole(low: int, high: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and low <= value <= high


def _is_rate(value: Any) -> bool:
    is_number = type(value) in (int, float)
    return is_number and (0.1 <= value <= limits.RATE_HZ or value in SOUND_RATES)


def _is_pin(value: Any) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"[A-Za-z]\w{0,15}", value, re.ASCII))
    return _whole(0, 63)(value)


def _are_pins(value: Any) -> bool:
    return type(value) is list and 0 < len(value) <= limits.CHANNELS and all(map(_is_pin, value))


def _is_sensor(value: Any) -> bool:
    return isinstance(value, str) and (value in NAMES or bool(_MODULE.fullmatch(value)))


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "sensor": (_is_sensor, f"one of {', '.join(NAMES)}, or a module such as my_sensor.py"),
    "rate_hz": (_is_rate, f"from 0.1 to {limits.RATE_HZ}, or 8000 or 16000 for a microphone"),
    "gain": (lambda value: type(value) is int and value in GAINS, "1, 2, 4, 8, 16 or 32"),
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


def load_settings(path: Path) -> Settings | None:
    return parse(path.read_bytes(), path) if path.exists() else None


def dump(settings: Settings) -> bytes:
    ordered = {key: settings[key] for key in _RULES if key in settings}
    return (json.dumps({"format_version": FORMAT_VERSION, **ordered}, indent=2) + "\n").encode()


def checked(settings: Settings, where: str = "") -> Settings:
    """The settings, each of which is valid alone, with the sensor under its driver's name."""
    sensor = settings.get("sensor")
    if isinstance(sensor, str) and not sensor.endswith(".py"):
        settings = {**settings, "sensor": driver(sensor)}
    for key, value in settings.items():
        if key not in _RULES:
            raise BitgistError(f"{key!r}{where} is not a setting; they are {', '.join(_RULES)}")
        allowed, description = _RULES[key]
        if not allowed(value):
            raise BitgistError(f"{key}{where} is {value!r:.60}; it must be {description}")
    return settings


def check_together(settings: Settings, kind: Kind) -> None:
    """Check the whole settings of a board of this kind, its defaults included."""
    require_rate(settings["sensor"], settings["rate_hz"])
    require_wiring(settings, kind)
