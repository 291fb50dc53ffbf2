"""A board's log of alarms, in a user's words."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bitgist._cluster.baseline import Centroids
from bitgist._cluster.feature_spaces import FeatureSpace, feature_space
from bitgist._core.arrays import Array
from bitgist_shared import alarm_log, container
from bitgist_shared.container import Reader, require
from bitgist_shared.decisions.alarm import KINDS
from bitgist_shared.verdicts import LEVELS

_SENSOR_CAUSES = {
    "stuck": "the sensor is stuck: its readings have stopped changing",
    "loose": "the sensor is loose: the direction of gravity keeps changing",
    "silent": "the sensor is unplugged, or does not answer",
}
_BACK_INSIDE = 2  # vectors
_ENDINGS = {alarm_log.OPEN: "power-off", alarm_log.CLEARED: "cleared", alarm_log.ENDED: "replaced"}


class Alarm(NamedTuple):
    id: str  # the same however often it is read
    run: int  # which power-up of the board
    start: float  # seconds on that run's sample clock; samples, if the rate is unknown
    end: float | None  # None while it lasts
    state: str  # the nearest at its peak
    kind: str
    level: str
    cause: str
    peak: int  # the highest score, on which 100 is the edge
    ending: str | None
    age: float | None  # seconds from its start to when the log was saved, if in the same run


def read_log(
    blob: bytes, centroids: Sequence[Centroids], running: bool = True, published: bool = False
) -> list[Alarm]:
    """A log's alarms, oldest first. `running`: the board has not restarted since it saved it."""
    origin, last_run, count, now, entries = _entries(blob)
    spaces = {each.space_crc: feature_space(each.input, each.projection) for each in centroids}
    alarms = []
    for number in range(max(0, count - alarm_log.ENTRIES), count):
        entry = entries[number % alarm_log.ENTRIES]
        run, start, end, millihertz, space_crc, kind, how, peak, name, *pairs = entry
        require(0 < kind < len(KINDS) and how in _ENDINGS, "malformed (one of its alarms)")
        space, state = spaces.get(space_crc), _state(name, space_crc, centroids)
        rate, current = millihertz / 1000 or 1, running and run == last_run
        lasts = current and how == alarm_log.OPEN and number == count - 1
        alarms.append(
            Alarm(
                f"{origin.hex()}-{number + 1}",
                run,
                round(start / rate, 3),
                None if lasts else round(end / rate, 3),
                state,
                KINDS[kind],
                LEVELS[kind],
                _SENSOR_CAUSES.get(KINDS[kind]) or _cause(space, pairs, state, published),
                peak,
                None if lasts else _ENDINGS[how],
                (now - start) / rate if current and millihertz else None,
            )
        )
    return alarms


def lost(alarms: Sequence[dict[str, Any]]) -> int:
    """How many of a board's alarms left its log unread. An id ends in the alarm's number."""
    numbers = defaultdict(set)
    for origin, _, number in (alarm["id"].partition("-") for alarm in alarms):
        numbers[origin].add(int(number) if number.isdecimal() else 1)
    return sum(max(each) - len(each) for each in numbers.values())


def recent(blob: bytes, centroids: Centroids) -> tuple[Array, int] | None:
    """The board's latest vectors, if they are these centroids' kind, and the windows for each.

    None if they are those of an alarm that is over.
    """
    _, last_run, alarms, _, entries = _entries(blob)
    run, _, _, _, _, kind, how, *_ = entries[(alarms - 1) % alarm_log.ENTRIES]
    rose = alarms and run == last_run
    if rose and how != alarm_log.OPEN:
        return None
    reader = Reader(container.unpack(blob, "sums"), b"LATE")
    space_crc, dimensions, every, count = reader.numbers(alarm_log.RECENT_HEAD)
    if (space_crc, dimensions) != (centroids.space_crc, centroids.centres.shape[1]):
        return np.empty((0, centroids.centres.shape[1]), np.int16), 1
    kept = min(count, alarm_log.RECENT_VALUES // dimensions)
    values = np.frombuffer(reader.take(2 * kept * dimensions), "<i2").reshape(kept, dimensions)
    values = np.roll(values, -count, axis=0)
    if rose and KINDS[kind % len(KINDS)] == "machine" and centroids.baseline:
        scores = centroids.baseline.judge(values)[1]
        if (scores > 100).any() and (scores[-_BACK_INSIDE:] <= 100).all():
            return None  # it is about to clear
    return values, max(1, every)


def _entries(blob: bytes) -> tuple[bytes, int, int, int, list[tuple[Any, ...]]]:
    """The log's origin, its last power-up, its count of alarms, its clock, and its entries."""
    reader = Reader(container.unpack(blob, "sums"), b"ALOG")
    version, origin, last_run, count, now = struct.unpack(
        alarm_log.HEAD, reader.take(struct.calcsize(alarm_log.HEAD))
    )
    require(0 < version <= alarm_log.VERSION, "made by a newer bitgist")
    entries = reader.take(alarm_log.ENTRIES * struct.calcsize(alarm_log.ENTRY))
    return origin, last_run, count, now, list(struct.iter_unpack(alarm_log.ENTRY, entries))


def _state(field: bytes, space_crc: int, centroids: Sequence[Centroids]) -> str:
    """A logged state's name. One that the board had to cut is looked up by its number."""
    start, cut, number = field.partition(alarm_log.CUT)
    name = start.rstrip(b"\0").decode(errors="ignore")
    if not (cut and number):
        return name
    names = (
        n
        for each in centroids[::-1]
        if each.space_crc == space_crc
        for n in each.names[number[0] :][:1]
    )
    return next((n for n in names if n.startswith(name)), f"{name}... (state {number[0] + 1})")


def _cause(space: FeatureSpace | None, pairs: list[int], state: str, coarse: bool) -> str:
    gaps = list(zip(pairs[::2], pairs[1::2], strict=True))
    if not space or not all(0 <= dimension < space.dimensions for dimension, _ in gaps):
        return f"it is unlike `{state}`, by centroids that are not at hand"
    return space.change(gaps, state, coarse)
