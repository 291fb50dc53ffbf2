"""The takes under some paths, whole or in pieces: one recording for each table or device."""

import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO
from unicodedata import normalize

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of
from bitgist._folder.takes import Piece, Take, checked_label
from bitgist._importers.admitting import SpooledTake
from bitgist._importers.columns import Column, evenness, read_columns, rises, role_of_name
from bitgist._importers.cutting import cut
from bitgist._importers.formats import read_tables
from bitgist._importers.recordings import recording_of
from bitgist._importers.roles import follow_flags
from bitgist._importers.sensors import choose_sensors, is_gyroscope, is_sensor, join, sensor_in
from bitgist._importers.sources import Source, find_sources
from bitgist._importers.table import NoDataError, ReadOptions, Recording, Rows, Table, naming, texts
from bitgist._words import Notify, counted

_MOST_DEVICES = 64

FILE_BYTES = 1 << 30  # of samples held from one file
FILE_TAKES = 200_000

_NOTHING = "none of those files holds a recording; see the notes above, or check the path"


def recordings_of(
    tables: list[Table] | Recording, options: ReadOptions, notify: Notify, parted: bool = False
) -> list[Recording]:
    """The recordings in these tables, which are a file's, or `parted` by device already."""
    if isinstance(tables, Recording):
        return [tables]
    labelled = len(tables) > 1 and not parted
    tables, sensors = _wanted(tables, notify)
    found: list[tuple[str, Recording]] = []
    for table in tables:
        columns = read_columns(table, options.decimal)
        follow_flags(own := columns[: len(columns) - table.stamped], options)
        if not parted and not options.vectors and (tag := _device_column(own)):
            notify(f"its rows are parted by {tag.title} (see --device-column)")
            told = replace(options, roles=(*options.roles, (str(tag.at + 1), "device")))
            parts = recordings_of(_by_device(table, tag.at), told, notify, parted=True)
        else:
            parts = [recording_of(table, columns, options, notify)]
            parts[0].label = table.name if labelled and not table.name[-1:].isdigit() else ""
        found += [(table.name, one) for one in parts]
    if not found:
        raise NoDataError("has no rows of numbers; give a table that has")
    if sensors:
        return [join([next(one for one in found if one[0] == name) for name in sensors], notify)]
    if parted and len(found) > 1 and all(axis_of(name) for name, _ in found):
        if len(names := found[0][1].names) > 1:
            raise BitgistError(
                f"has a row for each axis, and several columns of values ({', '.join(names[:6])}); "
                "pick one with --columns"
            )
        return [join([("", replace(one, names=[name])) for name, one in found], notify)]
    return [one if len(found) > 1 else replace(one, label="") for _, one in found]


def _wanted(tables: list[Table], notify: Notify) -> tuple[list[Table], list[str]]:
    """The tables to read, and their names in order if they are the sensors of one recording."""
    if len(tables) < 2:
        return tables, []
    sizes = [sum(len(rows.lines) for rows in table.blocks(())) for table in tables]
    main, kept = tables[sizes.index(max(sizes))], []
    # Beside recordings, a few rows are notes, and so is a far shorter table of another form.
    for table, size in zip(tables, sizes, strict=True):
        alike = table.headings == main.headings or sensor_in(table.name)
        if not size < max(8, 0 if alike else max(sizes) / 4) <= max(sizes):
            kept.append(table)
    names = [table.name for table in kept]
    known = [*filter(None, map(sensor_in, names))]  # acc1 and acc2 are two devices
    sensors = choose_sensors(names) if len(kept) > 1 and len({*known}) == len(known) else []
    if sensors and is_gyroscope(sensors[0]) and len(known) < len(kept):
        raise BitgistError(
            f"has {', '.join(map(repr, names[:6]))}, and no accelerometer among them; call it acc"
        )
    kept = [table for table in kept if not sensors or table.name in sensors]
    for name in (table.name for table in tables if table not in kept):
        notify(f"left out its {name!r}")
    return kept, sensors


def _device_column(columns: list[Column]) -> Column | None:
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


def _by_device(table: Table, at: int) -> list[Table]:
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


def read_takes(paths: Sequence[Path], options: ReadOptions, notify: Notify) -> Iterator[Take]:
    return (one.whole() for one in read_parked(paths, options, notify, None))


def read_parked(
    paths: Sequence[Path], options: ReadOptions, notify: Notify, spool: IO[bytes] | None
) -> Iterator[SpooledTake]:
    """`read_takes`, with the samples in a temporary file if one is given."""
    given = None if options.label is None else checked_label(options.label)
    labels: dict[str, str] = {}
    warned, several = False, sum(map(os.path.isdir, paths)) > 1
    for source in find_sources(paths, options, notify):
        found = gather(source_pieces(source, options, notify), source.name, spool)
        found = _without_scraps(_labelled(found, source, given, notify), source, notify)
        for label in {one.take.label for one in found}:
            if (other := labels.setdefault(label.casefold(), label)) != label:
                notify(f"{source.name}: {label!r} and {other!r} are kept as different labels")
            if label == source.stem and (label.isdigit() or several) and not (given or warned):
                warned = True
                notify(
                    f"{source.name}: labelled {label!r}, after the file; to label files by their "
                    "folder, give the folder above it, or --label"
                )
        yield from found
    if not labels:
        raise BitgistError(_NOTHING)


def stream_takes(paths: Sequence[Path], options: ReadOptions, notify: Notify) -> Iterator[Piece]:
    """The rows of `read_takes`, and those with no label, in a few megabytes of memory."""
    previous = None
    for at, source in enumerate(find_sources(paths, options, notify)):
        for number, take in source_pieces(source, options, notify):
            if options.label or not take.label:
                take = replace(take, label=options.label or source.label)
            yield Piece(take, previous == (at, number))
            previous = at, number
    if previous is None:
        raise BitgistError(_NOTHING)


def source_pieces(
    source: Source, options: ReadOptions, notify: Notify
) -> Iterator[tuple[int, Take]]:
    """The three steps, for one file and those of its other sensors."""

    def note(text: str) -> None:
        notify(f"{source.name}: {text}")

    if show := options.show:
        options = replace(options, show=lambda _, columns: show(source.name, columns))
    files = [source, *source.companions] if source.sensor else [source]
    with naming(source.name):
        try:
            tables = (read_tables(file, options, note) for file in files)
            found = [one for own in tables for one in recordings_of(own, options, note)]
            if len(found) > len(files) > 1:
                raise BitgistError("has several recordings for each sensor; import one file")
            if len(files) > 1:
                found = [join(zip((file.sensor for file in files), found, strict=True), note)]
            elif source.sensor and (is_sensor(source.stem) or is_gyroscope(source.sensor)):
                found = [join([(source.sensor, one)], note) for one in found]
            yield from cut(found, source, options, note)
        except NoDataError as error:
            if source.named:
                raise
            note(f"skipped, as it {str(error).partition(';')[0]}")
        except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError):
            raise BitgistError("is damaged or cut short; copy it again") from None


def gather(
    pieces: Iterable[tuple[int, Take]], name: str, spool: IO[bytes] | None = None
) -> list[SpooledTake]:
    found: dict[int, SpooledTake] = {}
    size = 0
    for number, take in pieces:
        size += found.setdefault(number, SpooledTake(take, spool)).add(take)
        if size > FILE_BYTES or len(found) > FILE_TAKES:
            raise BitgistError(
                f"{name} holds over {FILE_BYTES >> 30} GB of samples or {FILE_TAKES:,} takes; "
                "import a part of it (`bitgist sketch` reads files of any size)"
            )
    return list(found.values())


def _labelled(
    found: list[SpooledTake], source: Source, given: str | None, notify: Notify
) -> list[SpooledTake]:
    own = {one.take.label for one in found}
    if given and len(own) > 1:
        notify(f"{source.name}: --label overrides its {len(own):,} labels")
    try:
        kept = [label for label in own if label or given or own == {""}]
        labels = {label: given or checked_label(label or source.label) for label in kept}
    except BitgistError as error:
        raise BitgistError(f"{source.name}: {error}, or give --label") from None
    if unlabelled := sum(one.take.rows for one in found if one.take.label not in labels):
        notify(f"{source.name}: skipped {counted(unlabelled, 'row')} whose label is empty")
    return [one.describe(label=labels[one.take.label]) for one in found if one.take.label in labels]


def _without_scraps(found: list[SpooledTake], source: Source, notify: Notify) -> list[SpooledTake]:
    """One row cut off from the rest, as by a wrong time, is no recording."""
    scraps = sum(one.take.rows == 1 and not one.take.vectors for one in found)
    if not scraps or len(found) == 1:
        return found
    if 2 * scraps > sum(one.take.rows for one in found):
        raise BitgistError(
            f"{source.name} changes its label, sensor or subject from one row to the next; give "
            "each recording's rows together, all labelled, or --vectors if each row is an example"
        )
    notify(f"{source.name}: skipped {counted(scraps, 'single row')} between two cuts")
    return [one for one in found if one.take.rows > 1]
