"""The sensors that the firmware has drivers for, and the settings that choose and wire one."""

import json
import math
import re
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bitgist._board.catalog import Kind
from bitgist._errors import BitgistError
from bitgist._words import note
from bitgist_shared import limits


class Chip(NamedTuple):
    rates: tuple[int, int]  # the slowest, and the fastest over I2C
    addresses: tuple[int, int]
    id_register: int
    ids: Sequence[int]


# The order matters where two share an address: one chip's id register is another's ordinary data.
CHIPS = {
    "mpu6050": Chip((4, 1000), (0x68, 0x69), 0x75, [0x68, 0x69, *range(0x70, 0x76), 0x78, 0x98]),
    "lsm6dsox": Chip((12, 833), (0x6A, 0x6B), 0x0F, [0x6C]),
    "lsm6dso32": Chip((12, 833), (0x6A, 0x6B), 0x0F, [0x6C]),
    "lsm6ds3trc": Chip((12, 833), (0x6A, 0x6B), 0x0F, [0x6A]),
    "bmi270": Chip((25, 800), (0x68, 0x69), 0x00, [0x24]),
    "qmi8658": Chip((6, 250), (0x6B, 0x6A), 0x00, [0x05]),
    "lis3dh": Chip((1, 1344), (0x18, 0x19), 0x0F, [0x33]),
    "adxl345": Chip((6, 800), (0x53, 0x1D), 0x00, [0xE5]),
}
SOUND_RATES = (16000, 8000)
I2S_MICROPHONES = ("inmp441", "sph0645", "ics43434")
MICROPHONES = (*I2S_MICROPHONES, "analog_mic")
NAMES = (*CHIPS, "adxl345_spi", *MICROPHONES, "adc", "none")
POLLED = ("adc", "qmi8658")  # the others gather samples on a clock of their own
WIRES = {  # the settings that name a sensor's pins
    **dict.fromkeys(CHIPS, ("sda", "scl")),
    **dict.fromkeys(I2S_MICROPHONES, ("sck", "ws", "sd")),
    "adxl345_spi": ("sck", "mosi", "miso", "cs"),
}
_RATES = {name: chip.rates for name, chip in CHIPS.items()} | {"adxl345_spi": (6, 3200)}
_FAST = {"adxl345_spi": 3200} | dict.fromkeys(MICROPHONES, 16000)  # with their default rates
_DRIVERS = {  # by the name that is printed on a part, without hyphens
    **{name.replace("_", ""): name for name in NAMES},
    **dict.fromkeys(("mpu6500", "mpu9250"), "mpu6050"),
    **dict.fromkeys(("lsm6ds3tr", "lsm6dsl", "lsm6dsm"), "lsm6ds3trc"),
    **dict.fromkeys(("qmi8658a", "qmi8658c"), "qmi8658"),
    **dict.fromkeys(("analoguemic", "max4466", "max9814"), "analog_mic"),
    "lsm6dso": "lsm6dsox",
    "sph0645lm4h": "sph0645",
}

_READ_IDS = """R=[]
try:
 from machine import I2C,Pin
 B=I2C({bus},freq=100000)
 for a,r in {places}:
  try:R.append([a,r,B.readfrom_mem(a,r,1)[0]])
  except OSError:pass
except Exception:pass"""
# In this range an LSM6DSOX gives 16,384 counts a g, and an LSM6DSO32 half of that.
_READ_GRAVITY = """import time
B.writeto_mem({address},0x10,b'\\x40');time.sleep_ms(100);R=list(B.readfrom_mem({address},0x28,6))"""

_BOSCH = "https://github.com/boschsensortec/BMI270_SensorAPI"
_MOST_PROGRAM_BYTES = 8192

Settings = dict[str, Any]
SETTINGS_FILE = "settings.json"  # in the working folder
FORMAT_VERSION = 1
RANGES_G = (2, 4, 8, 16)
RANGES_DPS = (250, 500, 1000, 2000)
_MODULE = re.compile(r"(?!main\.|boot\.|bitgist)[A-Za-z_]\w{0,30}\.py", re.ASCII)


def find(run: Callable[[str], Any], wiring: Settings) -> str:
    """The driver of a chip that answers, or "none". `run` gives what a statement leaves in `R`."""
    sda, scl = wiring["sda"], wiring["scl"]
    if isinstance(sda, str):  # a Pyboard's buses have their own pins
        bus = str(wiring.get("i2c", 2 if sda == "Y10" else 1))
    else:
        bus = f"{wiring.get('i2c', sda >> 1 & 1)},sda=Pin({sda!r}),scl=Pin({scl!r})"
    places = {(at, chip.id_register) for chip in CHIPS.values() for at in chip.addresses}
    answers = run(_READ_IDS.format(bus=bus, places=sorted(places)))
    found: dict[int, str] = {}
    for name, chip in CHIPS.items():
        for address, register, answer in answers:
            if address in chip.addresses and register == chip.id_register and answer in chip.ids:
                found.setdefault(address, name)
    for address in [address for address in found if found[address] == "lsm6dsox"]:
        axes = struct.unpack("<3h", bytes(run(_READ_GRAVITY.format(address=address))))
        if math.hypot(*axes) < 16384 / math.sqrt(2):
            found[address] = "lsm6dso32"
    where = f"on SDA {sda} and SCL {scl}"
    if not found:
        note(f"No known sensor answers {where}, so it will have none; --sensor names any other.")
        return "none"
    first, *others = found.values()
    instead = f"; --sensor chooses the {' or '.join(others)} instead" if others else ""
    note(f"Found the {first} {where}{instead}.")
    return first


def bmi270_program(folder: Path) -> bytes:
    """The chip's own program, from a copy of Bosch's driver in the working folder."""
    if not (path := min(folder.glob("bmi270*.c"), default=None)):
        raise BitgistError(
            "a bmi270 needs Bosch's configuration file, which bitgist does not ship; "
            f"save bmi270.c from {_BOSCH} in {folder}, and flash again"
        )
    array = re.search(rb"config_file\[\]\s*=\s*\{([^}]*)\}", path.read_bytes())
    numbers = re.findall(rb"0[xX]([0-9a-fA-F]{2})\b", array[1]) if array else []
    if not 0 < len(numbers) <= _MOST_PROGRAM_BYTES or len(numbers) % 2:
        raise BitgistError(
            f"{path} holds no configuration for a bmi270; save the raw bmi270.c from {_BOSCH}, "
            "not the page that shows it"
        )
    return bytes(int(number, 16) for number in numbers)


def changed(settings: Settings, changes: Settings) -> Settings:
    """A rate that suited a motion sensor is not kept for a microphone, nor the other way round."""
    before, after = settings.get("sensor"), (settings | changes).get("sensor")
    if before != after and (before in MICROPHONES or after in MICROPHONES):
        settings = {key: settings[key] for key in settings if key not in ("rate_hz", "gain")}
    return ({"rate_hz": _FAST[after]} if after in _FAST else {}) | settings | changes


def require_rate(sensor: str, rate: float) -> None:
    if sensor in MICROPHONES:
        rates = (16000,) if sensor == "sph0645" else SOUND_RATES  # it needs a clock of 1 MHz
        possible, remedy = rate in rates, "give --rate " + " or ".join(map(str, rates))
    else:
        slowest, fastest = _RATES.get(sensor, (0.1, limits.RATE_HZ))
        possible, remedy = slowest <= rate <= fastest, f"give a --rate from {slowest} to {fastest}"
        if sensor == "adxl345" and rate > fastest:
            remedy += ", or wire it for --sensor adxl345_spi"
    if not possible:
        what = sensor if sensor in NAMES[:-1] else "board"
        raise BitgistError(f"the {what} cannot sample at {rate:g} Hz; {remedy}")


def check_together(settings: Settings, kind: Kind, micropython: list[int]) -> None:
    """Check the whole settings of a board of this kind, its defaults included."""
    sensor, users = settings["sensor"], dict[object, str]()
    require_rate(sensor, settings["rate_hz"])
    pins = [(wire, settings[wire]) for wire in WIRES.get(sensor, ())]
    if sensor in ("adc", "analog_mic"):
        pins = [("adc-pins", pin) for pin in settings["adc_pins"]]
    for flag, pin in pins:
        if any(pin in (number, f"GP{number}", f"GPIO{number}") for number in kind.radio_pins):
            raise BitgistError(f"pin {pin} belongs to the board's radio; give --{flag} another")
        if (other := users.setdefault(pin, flag)) != flag:
            both = f"{other.upper()} and {flag.upper()}"
            raise BitgistError(f"{both} are both pin {pin}; give --{other} and --{flag}")
    if sensor == "analog_mic" and not kind.chip.startswith("RP2"):
        raise BitgistError(
            f"MicroPython cannot run the ADC of an {kind.chip} fast enough for sound; "
            "use an I2S microphone such as --sensor inmp441, or a Pico"
        )
    if sensor in _FAST and kind.chip.startswith("RP2") and micropython < [1, 23]:  # for its DMA
        raise BitgistError(
            f"the {sensor} needs MicroPython 1.23 or later on this board, so nothing was changed; "
            "plug the board in with BOOTSEL held, and flash again"
        )


def _whole(allowed: Sequence[int]) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and value in allowed


def _is_rate(value: Any) -> bool:
    return type(value) in (int, float) and (0.1 <= value <= limits.RATE_HZ or value in SOUND_RATES)


def _is_pin(value: Any) -> bool:
    is_name = isinstance(value, str) and re.fullmatch(r"[A-Za-z]\w{0,15}", value, re.ASCII)
    return bool(is_name) or _whole(range(64))(value)


def _are_pins(value: Any) -> bool:
    return type(value) is list and 0 < len(value) <= limits.CHANNELS and all(map(_is_pin, value))


def _is_sensor(value: Any) -> bool:
    return isinstance(value, str) and (value in NAMES or bool(_MODULE.fullmatch(value)))


_PIN = _is_pin, 'a GPIO number, or a name such as "X9"'
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "sensor": (_is_sensor, f"one of {', '.join(NAMES)}, or a module such as my_sensor.py"),
    "rate_hz": (_is_rate, f"from 0.1 to {limits.RATE_HZ}, or 8000 or 16000 for a microphone"),
    "gain": (_whole((1, 2, 4, 8, 16, 32)), "1, 2, 4, 8, 16 or 32"),
    "range_g": (lambda value: value in RANGES_G, "2, 4, 8 or 16"),
    "range_dps": (lambda value: value in RANGES_DPS, "250, 500, 1000 or 2000"),
    **dict.fromkeys(("sda", "scl", "sck", "ws", "sd", "mosi", "miso", "cs"), _PIN),
    "i2c": (_whole(range(5)), "a bus number from 0 to 4"),
    "i2c_hz": (_whole(range(10_000, 1_000_001)), "a whole number from 10000 to 1000000"),
    "address": (_whole(range(8, 120)), "an I2C address from 8 to 119"),
    "adc_pins": (_are_pins, f"a list of 1 to {limits.CHANNELS} pins"),
    "checkpoint_minutes": (_whole(range(1, 4321)), "a whole number from 1 to 4320"),
}


def settings_of(folder: Path) -> Settings:
    path = folder / SETTINGS_FILE
    return parse(path.read_bytes(), path) if path.exists() else {}


def parse(text: bytes, source: object) -> Settings:
    try:
        settings = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BitgistError(f"{source} is not valid JSON ({error}); mend or remove it") from None
    if not isinstance(settings, dict):
        raise BitgistError(f'{source} must hold one object, such as {{"sensor": "mpu6050"}}')
    if (version := settings.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise BitgistError(f"{source} has the unknown format version {version!r}; upgrade bitgist")
    return checked(settings, f" in {source}")


def dump(settings: Settings) -> bytes:
    ordered = {key: settings[key] for key in _RULES if key in settings}
    return (json.dumps({"format_version": FORMAT_VERSION, **ordered}, indent=2) + "\n").encode()


def checked(settings: Settings, where: str = "") -> Settings:
    """The settings, each valid alone. A name as printed on a part becomes its driver's."""
    if isinstance(name := settings.get("sensor"), str):
        settings = settings | {"sensor": _DRIVERS.get(re.sub("[-_]", "", name.lower()), name)}
    for key, value in settings.items():
        if key not in _RULES:
            raise BitgistError(f"{key!r}{where} is not a setting; they are {', '.join(_RULES)}")
        allowed, description = _RULES[key]
        if not allowed(value):
            raise BitgistError(f"{key}{where} is {value!r:.60}; it must be {description}")
    return settings
