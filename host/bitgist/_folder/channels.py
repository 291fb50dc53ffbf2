"""What the names of channels, units and sensors mean, however they are spelled."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from bitgist._errors import BitgistError

# Each unit's spellings, in lower case and without spaces.
_SPELLINGS = {
    "g": "g gs g's gforce g-force gee",
    "mg": "mg millig milli-g",
    "m/s^2": "m/s^2 m/s2 m/s/s ms2 mps2 ms-2 ms^-2 m/s**2 m/sec^2 m/sec2 m_s2 m.s-2 m·s-2",
    "dps": "dps deg/s °/s o/s deg/sec °/sec degree/s degrees/s degrees/sec degrees/second deg_s",
    "mdps": "mdps",
    "rad/s": "rad/s rad/sec rads radps rad_s radians/s radians/second rads-1 rads^-1",
    "counts": "counts count lsb raw wav",
    "uT": "ut μt ʯt microtesla",
    "gauss": "gauss ga",
    "mgauss": "mgauss milligauss",
    "V": "v volt volts",
    "mV": "mv",
    "°C": "°c degc celsius",
    "s": "s sec secs second seconds",
    "ms": "ms msec millis millisecond milliseconds",
    "us": "us μs usec micros microsecond microseconds",
    "ns": "ns nsec nanos nanosecond nanoseconds",
    "min": "min mins minutes",
    "h": "h hours",
}

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}

# A unit, as a multiple of the one that its kind is brought to.
BASE_UNITS = {
    "mg": ("g", 1e-3),
    "m/s^2": ("g", 1 / 9.80665),
    "mdps": ("dps", 1e-3),
    "rad/s": ("dps", 180 / math.pi),
    "gauss": ("uT", 100.0),
    "mgauss": ("uT", 0.1),
    "mV": ("V", 1e-3),
    "pcm32": ("counts", 2.0**-16),  # a WAV file's counts are those of 16 bits
    "full scale": ("counts", 2.0**15),
}

# In the order in which channels are stored. A name with an axis alone has the sensor "".
_SENSORS = {
    "acceleration": r"a|ac|acce?|ac+[eé]?l\w*|beschleunigung|gf|gforce",
    "": r"",
    "rotation": r"g|w|gy|gyr\w*|giro\w*|omega|rot|rotation|angular|as",
    "magnetic field": r"m|b|mag|magn|magnet\w*",
    "linear acceleration": r"lin|linear\w*|linacc\w*|user|useracc\w*",
    "gravity": r"grav\w*",
}
_FILLERS = {"axis", "raw", "value", "data", "sensor", "total", "rate", "velocity", "field", "imu"}
_FILLERS |= {"array", "values", "samples"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_BRACKETED = re.compile(r"(.*?)[(\[]([^()\[\]]*)[)\]]\s*")
_PLACEHOLDER = re.compile(r"(?i)((col|column|ch|channel|value|unnamed|audio(?= ))[ _:]*)?\d*")
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}

# Names of whole sensors, such as files have. The first that a recording has is used.
_ACCELEROMETERS = ["totalacceleration", "accelerometer", "acceleration", "accel", "accl", "acc"]
_ACCELEROMETERS += ["linearacceleration", "linearaccelerometer", "accelerometeruncalibrated"]
GYROSCOPES = ("gyroscope", "gyro", "gyr", "angularvelocity", "gyroscopeuncalibrated")
_MENTIONED = ("magnetometer", "magneticfield", "magn", "mag", "gravity", "orientation", "barometer")
_OTHERS = re.compile(
    "(gravity|magnetometer|magneticfield|compass|orientation|barometer|pressure|light|proximity"
    "|location|microphone|pedometer|annotation|metadata|battery|brightness|network|heartrate|magn?"
    "|gps|temperature|quaternion|activity|bluetooth|wifi|tags|headphone|wristmotion|watch.+)"
    "(uncalibrated|gps|network|temp)?"
)


class Axis(NamedTuple):
    sensor: str
    place: str  # what else the name says, such as "wrist"
    letter: str


@lru_cache(maxsize=1 << 12)
def known_unit(text: str) -> str | None:
    spelled = unicodedata.normalize("NFKC", text).lower().replace("\N{MINUS SIGN}", "-")
    return _UNITS.get("".join(spelled.split()).strip("()[]"))


def unit_of(text: str) -> str:
    """One spelling for a unit that we know, and the user's own for any other."""
    text = text.strip().strip("()[]")
    return known_unit(text) or ("" if text.lower() in ("n/a", "-", "none", "?") else text)


def unit_for(name: str, unit: str) -> str:
    """G is gravity's on an accelerometer, and gauss on a magnetometer."""
    if unit not in ("g", "mg"):
        return unit
    magnetic = (axis := axis_of(name)) and axis.sensor == "magnetic field"
    return f"{unit}auss" if magnetic or re.search(r"(?i)compass|^h.?[xyz]$", name) else unit


@lru_cache(maxsize=1 << 12)
def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def key_of(name: str) -> str:
    """A name's words in lower case, run together."""
    return "".join(words(name))


@lru_cache(maxsize=1 << 12)
def split_unit(heading: str) -> tuple[str, str]:
    """The name and the unit in `ax (g)`, `ax [g]`, `ax_g` or `ax in g`."""
    heading = heading.strip().replace("\uff08", "(").replace("\uff09", ")")
    bracketed = _BRACKETED.fullmatch(heading)
    if bracketed and not re.fullmatch(r"[xyzXYZ]|\d+", bracketed[2]):
        return bracketed[1].strip(" _"), unit_of(bracketed[2])
    for joint in re.finditer(r"(?: in |[ _./-]+)", heading):
        name, unit = heading[: joint.start()], known_unit(heading[joint.end() :])
        # Without brackets, only an axis has a unit: `a_min` and `feature_g` are plain names.
        if unit and unit not in SECONDS and axis_of(name):
            return name, unit
    return heading, "g" if re.fullmatch(r"gF[xyz]", heading) else ""  # "g-force"


def named(channels: int, headings: Sequence[str]) -> tuple[list[str], list[str]]:
    """Names and units, for a format that has none of its own."""
    if headings and len(headings) != channels:
        raise BitgistError(f"has {channels} channels, and {len(headings)} are named; name each one")
    pairs = [split_unit(heading) for heading in headings or [""] * channels]
    return [name for name, _ in pairs], [unit for _, unit in pairs]


@lru_cache(maxsize=1 << 15)
def axis_of(name: str) -> Axis | None:
    """What `ax`, `accX`, `X-acceleration` and `Acceleration x` have in common."""
    # "Gy" is the gyroscope in `GyX`, and its y axis when it stands alone.
    parts = words(re.sub(r"^gF(?=[xyz]$)", "gf ", name))
    if not {"x", "y", "z"} & set(parts):
        parts = [piece for word in parts for piece in _unglued(word)]
    letters = [part for part in parts if part in ("x", "y", "z")]
    if len(letters) != 1 or re.search(r"\b0x[0-9a-fA-F]", name):
        return None
    rest = [part for part in parts if part != letters[0] and part not in _FILLERS]
    if rest[:2] == ["g", "force"]:
        rest[:2] = ["gforce"]
    sensors = [sensor for part in rest if (sensor := _sensor(part))]
    place = " ".join(part for part in rest if not _sensor(part))
    # The most particular word wins: "linear acceleration" is not "acceleration".
    return Axis(max(sensors, key=list(_SENSORS).index, default=""), place, letters[0])


def _unglued(word: str) -> tuple[str, ...]:
    """Part `accx` and `xacc`, but not `max` or `gravity`."""
    for letter, rest in ((word[-1], word[:-1]), (word[0], word[1:])):
        if letter in "xyz" and word != "gravity" and (_sensor(rest) or rest in _FILLERS):
            return rest, letter
    return (word,)


def _sensor(word: str) -> str:
    return next((name for name, form in _SENSORS.items() if re.fullmatch(form, word)), "")


def is_placeholder(name: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(name))


def axes_of(names: Sequence[str]) -> list[Axis | None]:
    """Where two sensors' names mean the same, as `gFx` and `ax` do, the later has its own place."""
    axes: list[Axis | None] = []
    seen = set()
    for name in names:
        if (axis := axis_of(name)) and axis in seen:
            axis = axis._replace(place=name.lower().replace(axis.letter, ""))
        seen.add(axis)
        axes.append(axis)
    return axes


@lru_cache(maxsize=16)
def axis_order(names: tuple[str, ...]) -> list[int]:
    """Axes first, by sensor and then as x, y, z. Other channels keep their order."""
    axes, sensors = axes_of(names), list(_SENSORS)

    def rank(at: int) -> tuple[int, str, str]:
        axis = axes[at]
        if axis and (axis.sensor or not axis.place):
            return sensors.index(axis.sensor), *axis[1:]
        # "Angle x" follows the sensors, and a name such as "X097" is no axis at all.
        if axis and sum(other[:2] == axis[:2] for other in axes if other) > 1:
            return len(sensors), *axis[1:]
        return len(sensors) + 1, "", ""

    return sorted(range(len(names)), key=rank)


@lru_cache(maxsize=1 << 10)
def sensor_in(name: str) -> str:
    """The sensor that a name stands for, or mentions among other words, as in `walk_acc_1`."""
    parts = words(name)
    if _OTHERS.fullmatch(key_of(name)):
        return key_of(name)
    runs = {"".join(parts[at : at + count]) for at in range(len(parts)) for count in (1, 2)}
    found = [key for key in (*_ACCELEROMETERS, *GYROSCOPES, *_MENTIONED) if key in runs]
    if len({key in GYROSCOPES for key in found}) > 1:
        return ""  # acc_gyro.csv has both
    return max(found, key=lambda key: (key not in _MENTIONED, len(key)), default="")


def is_sensor(name: str) -> bool:
    """Whether a name is that of a sensor and says nothing else."""
    return key_of(name) == sensor_in(name)


def choose_sensors(names: Iterable[str]) -> list[str]:
    """Of a recording's sensors, those that a board has: acceleration with gravity, and rotation."""
    by_key = {sensor_in(name): name for name in names}
    firsts = (next(filter(by_key.get, keys), "") for keys in (_ACCELEROMETERS, GYROSCOPES))
    chosen = [key for key in firsts if key]
    # Sensor Logger, known by its Metadata, leaves gravity out of its Accelerometer.
    if "accelerometer" in chosen and {"gravity", "metadata"} <= by_key.keys():
        chosen.insert(1, "gravity")
    return [by_key[key] for key in chosen]
