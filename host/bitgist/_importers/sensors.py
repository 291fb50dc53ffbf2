"""A file's recordings: the devices that share a table are parted, and its sensors are joined."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from unicodedata import normalize

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder import channels
from bitgist._folder.channels import GYROSCOPES, axis_of, choose_sensors, is_sensor, sensor_in
from bitgist._importers import clock
from bitgist._importers.columns import Column, read_columns, texts
from bitgist._importers.formats import read_tables
from bitgist._importers.recordings import recording_of
from bitgist._importers.roles import follow_flags
from bitgist._importers.sources import NoDataError, Source
from bitgist._importers.table import Array, ReadOptions, Recording, Rows, Samples, Table
from bitgist._words import note, quoted

_MOST_DEVICES = 64
_NO_TIMES = "has no times to match its sensors by; import one of the files"


def recordings_of(source: Source, options: ReadOptions) -> list[Recording]:
    """The recordings of a file, and of those that hold its other sensors."""
    files, found = [source, *source.companions] if source.sensor else [source], []
    by_sensor = files[1:] or is_sensor(source.stem) or sensor_in(source.sensor) in GYROSCOPES
    for file in files:
        tables = read_tables(file, options)
        own = [tables] if isinstance(tables, Recording) else _in_tables(tables, source, options)
        found += [_named(one, file.sensor) for one in own] if by_sensor else own
    if len(found) > len(files) > 1:
        raise BitgistError("has several recordings for each sensor; import one file")
    return [_joined(found)] if files[1:] else found


def _in_tables(
    tables: list[Table], source: Source, options: ReadOptions, parted: bool = False
) -> list[Recording]:
    """The recordings in these tables, which are a file's, or `parted` by device already."""
    if not tables:
        raise NoDataError("has no rows of numbers; give a table that has")
    tables, are_sensors = _wanted(tables) if len(tables) > 1 else (tables, False)
    found: list[tuple[Recording, str]] = []
    for table in tables:
        columns = read_columns(table, options.decimal)
        follow_flags(own := columns[: len(columns) - table.stamped], options)
        tags = (one for one in own if not parted and not options.vectors and _is_device(one, own))
        if tag := next(tags, None):
            note(f"its rows are parted by {tag.title} (see --device-column)")
            told = replace(options, roles=(*options.roles, (str(tag.at + 1), "device")))
            parts = _in_tables(_by_device(table, tag.at), source, told, parted=True)
        else:
            parts = [recording_of(table, columns, source.name, options)]
            if len(tables) > 1 and not parted and not table.name[-1:].isdigit():
                parts[0].label = table.name
        found += [(one, table.name) for one in (parts[:1] if are_sensors else parts)]
    if are_sensors:
        return [_joined([_named(one, sensor) for one, sensor in found])]
    if parted and len(found) > 1 and all(axis_of(name) for _, name in found):
        if len(found[0][0].names) > 1:
            raise BitgistError("has several values for each axis; pick one with --columns")
        return [_joined([replace(one, names=[axis]) for one, axis in found])]
    return [one for one, _ in found]


def _wanted(tables: list[Table]) -> tuple[list[Table], bool]:
    """The tables to read, and whether they are the sensors of one recording."""
    sizes = [sum(len(rows.lines) for rows in table.blocks()) for table in tables]
    main, kept = tables[sizes.index(max(sizes))], []
    # Beside recordings, a few rows are notes, and so is a far shorter table of another form.
    for table, size in zip(tables, sizes, strict=True):
        alike = table.headings == main.headings or sensor_in(table.name)
        if not size < max(8, 0 if alike else max(sizes) / 4) <= max(sizes):
            kept.append(table)
    names = [table.name for table in kept]
    known = [*filter(None, map(sensor_in, names))]  # acc1 and acc2 are two devices
    sensors = choose_sensors(names) if len(kept) > 1 and len({*known}) == len(known) else []
    if sensors and sensor_in(sensors[0]) in GYROSCOPES and len(known) < len(kept):
        raise BitgistError(f"has {quoted(names)}, and no accelerometer among them; call it acc")
    kept = [kept[names.index(name)] for name in sensors] or kept
    for name in (table.name for table in tables if table not in kept):
        note(f"left out its {name!r}")
    return kept, bool(sensors)


def _named(recording: Recording, sensor: str) -> Recording:
    """The recording with bare x, y and z named after their sensor."""
    sensor = sensor if is_sensor(sensor) else sensor_in(sensor)
    sensor = sensor.replace("angularvelocity", "angular velocity")
    axis = axis_of(f"{sensor} x")
    if not axis or not axis.sensor:
        return recording
    unnamed = len(recording.names) == 3 and all(map(channels.is_placeholder, recording.names))
    sensor = re.sub("(?i)[ _]?uncalibrated", "", sensor)
    names = [
        f"{sensor} {name}" if (axis := axis_of(name)) and not any(axis[:2]) else name
        for name in ("xyz" if unnamed else recording.names)
    ]
    return replace(recording, names=names)


def _joined(recordings: list[Recording]) -> Recording:
    """All channels at the times of the first sensor."""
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
        note("gravity is added to the acceleration, as a board's sensor would measure it")
    kept = [at for at in range(len(names)) if at not in sums.values()]

    def blocks() -> Iterator[Samples]:
        followers = [*map(_Follower, recordings[1:])]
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
        self._held = np.empty((0, 1 + len(recording.names)))  # the time and the channels

    def at(self, leader: Samples) -> Array:
        if leader.times is None:
            block = next(self._blocks, None)
            if block is None or len(block.values) != len(leader.values):
                raise BitgistError(_NO_TIMES)
            return block.values
        wanted, held = clock.spread(leader.times), self._held
        while not np.any(held[:, 0] >= np.fmax.reduce(wanted)):
            if (block := next(self._blocks, None)) is None:
                break
            if block.times is None:
                raise BitgistError(_NO_TIMES)
            rows = np.column_stack([clock.spread(block.times), block.values])
            held = np.vstack([held, rows[~np.isnan(block.times)]])
        times, steps = held[:, 0], np.diff(held[:, 0])
        if len(times) < 2 or steps.min() < -clock.hiccup(steps):
            raise BitgistError("has a second sensor whose clock does not run on; import one alone")
        values = np.stack([np.interp(wanted, times, channel) for channel in held.T[1:]], axis=1)
        after = np.searchsorted(times, wanted).clip(1, len(steps))
        distance = np.minimum(np.abs(times[after] - wanted), np.abs(times[after - 1] - wanted))
        inside = (times[0] < wanted) & (wanted < times[-1])
        bridged = inside & (steps[after - 1] <= clock.hiccup(steps))
        values[~bridged & (distance > 2.5 * clock.beat(steps))] = np.nan
        self._held = held[max(0, after[-1] - 64) :]
        return values


def _is_device(one: Column, columns: list[Column]) -> bool:
    """Whether a column tells apart rows of different origins, which take turns."""
    if one.role or one.hint in ("label", "take", "time") or axis_of(one.name):
        return one.role == "device"
    if not one.is_whole or not one.changes or (one.kind == "number" and np.isnan(one.values).any()):
        return False
    if len(kinds := [*map(str, set(one.cells))]) > min(32, len(one.cells) / 8):
        return False
    sensors = [*filter(sensor_in, kinds)]
    if (len(sensors) > 1 and choose_sensors(sensors)) or all(map(axis_of, kinds)):
        return True
    if one.changes * len(one.cells) < 3 * len(kinds):
        return False
    if one.hint == "device" and one.key not in ("sensor", "sensortype", "sensorname"):
        return True
    in_turn = np.mean(one.cells[len(kinds) :] == one.cells[: -len(kinds)]) > 0.9
    tags = {re.sub(r"\d+:?$|\w:$", "#", kind.strip()) for kind in kinds}
    if one.kind == "text" and one.changes > 0.9 and in_turn and len(tags) == 1:  # S1, S2, S3
        return True
    worded = one.kind == "text" or one.hint in ("device", "group")
    return (worded or not one.climb) and _take_turns(one, columns, worded)


def _take_turns(tag: Column, columns: list[Column], worded: bool) -> bool:
    """Whether the clock or the signals jump at each change of this column, and later go on."""
    others = [one for one in columns if one.kind in ("number", "clock") and one is not tag]
    own = np.flatnonzero(tag.cells == tag.cells[len(tag.cells) // 2])
    steps = {one: np.diff(one.values[own]) for one in others}
    clocks = [one for one in others if one.hint == "time" or one.rises or clock.rises(steps[one])]
    if len(turns := np.flatnonzero(np.diff(own) > 1)) < 5 or clocks == others:
        return False
    values = np.nan_to_num(np.stack([o.values for o in others if o not in clocks][:64], axis=1))
    back, other = values[own[turns + 1]], values[own[turns + 1] - 1]
    jumps, resumes = (np.abs(back - rows).sum(axis=1) for rows in (other, values[own[turns]]))
    by_signals = jumps.mean() > 3 * resumes.mean() and np.mean(jumps > resumes) >= 0.9
    evener = (clock.evenness(steps[o]) > 0.9 > 0.1 + clock.evenness(o.steps) for o in clocks)
    if not (by_signals or (worded and any(evener))):
        return False
    sizes = [np.linalg.norm(rows, axis=1).mean() for rows in (back, other)]
    addressed = tag.kind == "text" and re.search(r"\d|:", tag.cells[0])
    if max(sizes) > 1.5 * min(sizes) and not addressed:
        raise BitgistError(
            f"changes from one row to the next between readings told apart by {tag.title}; "
            "give --device-column if they are devices, or else call them acc and gyro"
        )
    return True


def _by_device(table: Table, at: int) -> list[Table]:
    """A table for each value of a column. The file is read once for each, and once to find them."""
    found: dict[str, list[str]] = {}  # the spellings of each: a sensor is the same in any
    for rows in table.blocks():
        for name in dict.fromkeys(texts(rows.columns[at])):
            plain = normalize("NFKC", name).lower().rstrip(".")
            found.setdefault(plain if plain == sensor_in(plain) else name, []).append(name)
        if len(found) > _MOST_DEVICES:
            raise BitgistError(f"names over {_MOST_DEVICES} devices; see --ignore-columns")

    def blocks(names: list[str]) -> Iterator[Rows]:
        for rows in table.blocks():
            own = rows.pick(np.isin(texts(rows.columns[at]), [*{*names}]))
            own.columns[at] = np.full(len(own.lines), names[0], object)
            yield own

    named = ((next(filter(sensor_in, own), own[0]), own) for own in found.values())
    return [replace(table, blocks=partial(blocks, own), name=name) for name, own in named]
