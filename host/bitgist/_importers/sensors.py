"""Joins the sensors of one recording, and parts the devices that share one table."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import starmap
from unicodedata import normalize

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of, is_placeholder, words
from bitgist._importers import clock
from bitgist._importers.columns import Column, evenness, rises, role_of_name
from bitgist._importers.table import Floats, Recording, Rows, Samples, Table, texts
from bitgist._words import Notify

_MOST_DEVICES = 64

# In lower case and run together. The first that a recording has is used.
_ACCELEROMETERS = (
    "totalacceleration",
    "accelerometer",
    "acceleration",
    "accel",
    "accl",
    "acc",
    "linearacceleration",
    "linearaccelerometer",
    "accelerometeruncalibrated",
)
_GYROSCOPES = ("gyroscope", "gyro", "gyr", "angularvelocity", "gyroscopeuncalibrated")
_MENTIONED = ("magnetometer", "magneticfield", "magn", "mag", "gravity", "orientation", "barometer")
_OTHERS = re.compile(
    "(gravity|magnetometer|magneticfield|compass|orientation|barometer|pressure|light|proximity"
    "|location|microphone|pedometer|annotation|metadata|battery|brightness|network|heartrate"
    "|magn?|gps|temperature|quaternion|activity|bluetooth|wifi|tags|headphone|wristmotion|watch.+)(uncalibrated|gps|network|temp)?"
)


@lru_cache(maxsize=1 << 10)
def sensor_in(name: str) -> str:
    """The sensor that a name stands for, or mentions among other words, as in `walk_acc_1`."""
    parts = words(name)
    if _OTHERS.fullmatch(whole := "".join(parts)):
        return whole
    runs = {"".join(parts[at : at + count]) for at in range(len(parts)) for count in (1, 2)}
    found = [key for key in (*_ACCELEROMETERS, *_GYROSCOPES, *_MENTIONED) if key in runs]
    if len({key in _GYROSCOPES for key in found}) > 1:
        return ""  # acc_gyro.csv has both
    return max(found, key=lambda key: (key not in _MENTIONED, len(key)), default="")


def is_sensor(name: str) -> bool:
    """Whether a name is that of a sensor and says nothing else."""
    return "".join(words(name)) == sensor_in(name)


def is_gyroscope(name: str) -> bool:
    return sensor_in(name) in _GYROSCOPES


def choose_sensors(names: Sequence[str]) -> list[str]:
    """Of a recording's sensors, those that a board has: acceleration with gravity, and rotation."""
    by_key = {sensor_in(name): name for name in names}
    firsts = (next(filter(by_key.get, keys), "") for keys in (_ACCELEROMETERS, _GYROSCOPES))
    chosen = [key for key in firsts if key]
    # Sensor Logger, known by its Metadata, leaves gravity out of its Accelerometer.
    if chosen[:1] == ["accelerometer"] and {"gravity", "metadata"} <= by_key.keys():
        chosen.insert(1, "gravity")
    return [by_key[key] for key in chosen]


def _named(sensor: str, recording: Recording) -> Recording:
    """The recording with bare x, y and z named after their sensor."""
    sensor = sensor if is_sensor(sensor) else sensor_in(sensor)
    sensor = sensor.replace("angularvelocity", "angular velocity")
    axis = axis_of(f"{sensor} x")
    if not axis or not axis.sensor:
        return recording
    unnamed = len(recording.names) == 3 and all(map(is_placeholder, recording.names))
    sensor = re.sub("(?i)[ _]?uncalibrated", "", sensor)
    names = [
        f"{sensor} {name}" if (axis := axis_of(name)) and not any(axis[:2]) else name
        for name in ("xyz" if unnamed else recording.names)
    ]
    return replace(recording, names=names)


def join(sensors: Iterable[tuple[str, Recording]], notify: Notify) -> Recording:
    """All channels at the times of the first sensor."""
    recordings = list(starmap(_named, sensors))
    if len(recordings) == 1:
        return recordings[0]
    names = [name for recording in recordings for name in recording.names]
    units = [unit for recording in recordings for unit in recording.units]
    axes = list(map(axis_of, names))
    sums = {
        axes.index(total): at
        for at, axis in enumerate(axes)
        if axis and axis.sensor == "gravity"
        if (total := axis._replace(sensor="acceleration")) in axes
    }
    if sums:
        notify("gravity is added to the acceleration, as a board's sensor would measure it")
    kept = [at for at in range(len(names)) if at not in sums.values()]

    def blocks() -> Iterator[Samples]:
        followers = [_Follower(recording) for recording in recordings[1:]]
        for block in recordings[0].blocks:
            values = np.hstack([block.values, *(one.at(block) for one in followers)])
            values[:, list(sums)] += values[:, list(sums.values())]
            yield block._replace(values=values[:, kept])

    names, units = [names[at] for at in kept], [units[at] for at in kept]
    return Recording(names, units, blocks(), recordings[0].rate_hz)


class _Follower:
    """Reads a second sensor as far as the first has come."""

    def __init__(self, recording: Recording) -> None:
        self._blocks = iter(recording.blocks)
        self._held = Samples(np.empty((0, len(recording.names))), np.empty(0))

    def at(self, leader: Samples) -> Floats:
        if leader.times is None:
            block = next(self._blocks, None)
            if block is None or len(block.values) != len(leader.values):
                raise BitgistError("has no times to match its sensors by; import one of the files")
            return block.values
        wanted = clock.spread(leader.times)
        while not np.any(self._held.times >= np.fmax.reduce(wanted)):
            if (block := next(self._blocks, None)) is None:
                break
            if block.times is None:
                raise BitgistError("has no times to match its sensors by; import one of the files")
            timed = ~np.isnan(block.times)
            self._held = self._held.then(
                Samples(block.values, clock.spread(block.times)).pick(timed)
            )
        values, times, *_ = self._held
        assert times is not None
        steps = np.diff(times)
        if len(times) < 2 or steps.min() < -clock.hiccup(steps):
            raise BitgistError("has a second sensor whose clock does not run on; import one alone")
        result = np.stack([np.interp(wanted, times, channel) for channel in values.T], axis=1)
        after = np.searchsorted(times, wanted).clip(1, len(steps))
        distance = np.minimum(np.abs(times[after] - wanted), np.abs(times[after - 1] - wanted))
        bridged = (
            (times[0] < wanted) & (wanted < times[-1]) & (steps[after - 1] <= clock.hiccup(steps))
        )
        result[~bridged & (distance > 2.5 * clock.beat(steps))] = np.nan
        self._held = self._held.pick(slice(max(0, int(after[-1]) - 64), None))
        return result


def device_column(columns: list[Column]) -> Column | None:
    """The column that tells apart rows of different origins, if they take turns."""
    for one in columns:
        named = role_of_name(one.name)
        if one.role == "device":
            return one
        if one.role or named in ("label", "take", "time") or axis_of(one.name):
            continue
        gaps = one.kind == "number" and len(one.known) < len(one.cells)
        if not one.is_whole or not one.changes or gaps:
            continue
        if len(kinds := set(one.cells)) > 32 or len(one.cells) < 8 * len(kinds):
            continue
        sensors = [*filter(sensor_in, map(str, kinds))]
        if (len(sensors) > 1 and choose_sensors(sensors)) or all(map(axis_of, map(str, kinds))):
            return one
        if one.changes * len(one.cells) < 3 * len(kinds):
            continue
        if named == "device" and one.key not in ("sensor", "sensortype", "sensorname"):
            return one
        in_turn = np.mean(one.cells[len(kinds) :] == one.cells[: -len(kinds)]) > 0.9
        tags = {re.sub(r"\d+:?$|\w:$", "#", str(kind).strip()) for kind in kinds}
        if one.kind == "text" and one.changes > 0.9 and in_turn and len(tags) == 1:  # S1, S2, S3
            return one
        worded = one.kind == "text" or named in ("device", "group")
        if (worded or not one.climb) and _take_turns(one, columns, worded):
            return one
    return None


def _take_turns(tag: Column, columns: list[Column], worded: bool) -> bool:
    """Whether the clock or the signals jump at each change of this column, and later go on."""
    others = [one for one in columns if one.kind in ("number", "clock") and one is not tag]
    own = np.flatnonzero(tag.cells == tag.cells[len(tag.cells) // 2])
    timed = (o for o in others if role_of_name(o.name) == "time" or o.rises)
    clocks = {*timed, *(o for o in others if rises(np.diff(o.values[own])))}
    if len(turns := np.flatnonzero(np.diff(own) > 1)) < 5 or len(clocks) == len(others):
        return False
    values = np.nan_to_num(np.stack([o.values for o in others if o not in clocks][:64], axis=1))
    back = values[own[turns + 1]]
    jumps, resumes = back - values[own[turns + 1] - 1], back - values[own[turns]]
    by_signals = np.abs(jumps).mean() > 3 * np.abs(resumes).mean()
    by_signals &= np.mean(np.abs(jumps).sum(axis=1) > np.abs(resumes).sum(axis=1)) >= 0.9
    evener = (evenness(np.diff(o.values[own])) > 0.9 > 0.1 + evenness(o.steps) for o in clocks)
    if not (by_signals or (worded and any(evener))):
        return False
    sizes = [np.linalg.norm(rows, axis=1).mean() for rows in (back, back - jumps)]
    addressed = tag.kind == "text" and re.search(r"\d|:", tag.cells[0])
    if max(sizes) > 1.5 * min(sizes) and not addressed:
        raise BitgistError(
            f"changes from one row to the next between readings told apart by {tag.title}; "
            "give --device-column if they are devices, or else call them acc and gyro"
        )
    return True


def by_device(table: Table, at: int) -> list[Table]:
    """A table for each value of a column. The file is read once for each, and once to find them."""
    found: dict[str, list[str]] = {}  # the spellings of each: a sensor is the same in any
    for rows in table.blocks(()):
        for name in dict.fromkeys(texts(rows.columns[at])):
            plain = normalize("NFKC", name).lower().rstrip(".")
            found.setdefault(plain if plain == sensor_in(plain) else name, []).append(name)
        if len(found) > _MOST_DEVICES:
            raise BitgistError(f"names over {_MOST_DEVICES} devices; see --ignore-columns")

    def only(names: list[str]) -> Table:
        def blocks(numeric: Collection[int]) -> Iterator[Rows]:
            for rows in table.blocks(numeric):
                own = rows.pick(np.isin(texts(rows.columns[at]), [*{*names}]))
                own.columns[at] = np.full(len(own.lines), names[0], object)
                yield own

        return replace(table, blocks=blocks, name=next(filter(sensor_in, names), names[0]))

    return list(map(only, found.values()))
