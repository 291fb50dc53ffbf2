"""Phone apps save one recording as a file for each sensor. This makes one table of them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bitgist._errors import BitgistError
from bitgist._files.importers import clock
from bitgist._files.importers.channels import axis_of, words
from bitgist._files.importers.reading import Notify
from bitgist._files.importers.table import Block, Floats, Table

# Names of files, in lower case and run together. The first that a recording has is used.
_ACCELEROMETERS = (
    "totalacceleration",
    "accelerometer",
    "acceleration",
    "accel",
    "acc",
    "linearacceleration",
    "linearaccelerometer",
    "accelerometeruncalibrated",
)
_GYROSCOPES = ("gyroscope", "gyro", "gyr", "gyroscopeuncalibrated")
_OTHERS = re.compile(
    "(gravity|magnetometer|magneticfield|compass|orientation|barometer|pressure|light|proximity"
    "|location|microphone|pedometer|annotation|metadata|battery|brightness|network|heartrate"
    "|activity|bluetooth|wifi|tags|headphone|wristmotion|watch.+)(uncalibrated|gps|network|temp)?"
)


def _key(name: str) -> str:
    return "".join(words(name))


def is_sensor(name: str) -> bool:
    return _key(name) in (*_ACCELEROMETERS, *_GYROSCOPES) or bool(_OTHERS.fullmatch(_key(name)))


def choose_sensors(names: Sequence[str]) -> list[str]:
    """Of a recording's sensors, those that a board has: acceleration with gravity, and rotation."""
    by_key = {_key(name): name for name in names}
    chosen = [
        by_key[key]
        for keys in (_ACCELEROMETERS, _GYROSCOPES)
        if (key := next((key for key in keys if key in by_key), None))
    ]
    # Sensor Logger, known by its Metadata, leaves gravity out of its Accelerometer.
    if chosen and _key(chosen[0]) == "accelerometer" and {"gravity", "metadata"} <= by_key.keys():
        chosen.insert(1, by_key["gravity"])
    return chosen


def sensor_table(sensor: str, table: Table) -> Table:
    """The table with bare x, y and z named after their sensor."""
    axis = axis_of(f"{sensor} x")
    if not axis or not axis.sensor:
        return table
    bare = ("x", "y", "z")
    names = table.names if any(table.names) or len(table.names) != 3 else bare
    sensor = re.sub("(?i)[ _]?uncalibrated", "", sensor)
    return replace(table, names=[f"{sensor} {n}" if n.lower() in bare else n for n in names])


def join_tables(tables: list[Table], notify: Notify) -> Table:
    """All channels at the times of the first table."""
    if len(tables) == 1:
        return tables[0]
    names = [name for table in tables for name in table.names]
    units = [unit for table in tables for unit in table.units]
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

    def blocks() -> Iterator[Block]:
        followers = [_Follower(table) for table in tables[1:]]
        for block in tables[0].blocks:
            values = np.hstack([block.values, *(one.at(block) for one in followers)])
            values[:, list(sums)] += values[:, list(sums.values())]
            yield replace(block, values=values[:, kept])

    return Table([names[at] for at in kept], [units[at] for at in kept], blocks())


class _Follower:
    """Reads a second sensor as far as the first has come."""

    def __init__(self, table: Table) -> None:
        self._blocks = iter(table.blocks)
        self._times = np.empty(0)
        self._values = np.empty((0, len(table.names)))

    def at(self, leader: Block) -> Floats:
        wanted = _times(leader)
        while not len(self._times) or self._times[-1] < np.nanmax(wanted):
            block = next(self._blocks, None)
            if block is None:
                break
            known = ~np.isnan(_times(block))
            self._times = np.concatenate([self._times, _times(block)[known]])
            self._values = np.concatenate([self._values, block.values[known]])
        times, values = self._times, self._values
        result = np.stack([np.interp(wanted, times, channel) for channel in values.T], axis=1)
        after = np.searchsorted(times, wanted).clip(1, len(times) - 1)
        distance = np.minimum(np.abs(times[after] - wanted), np.abs(times[after - 1] - wanted))
        result[distance > clock.longest_step(times) / 2] = np.nan
        used = max(0, int(after[-1]) - 64)
        self._times, self._values = times[used:], values[used:]
        return result


def _times(block: Block) -> Floats:
    if block.times is None:
        raise BitgistError(
            "has a file for each sensor, but no times to match them by; import one of the files"
        )
    return block.times
