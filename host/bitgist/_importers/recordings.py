"""Turns a file's tables into recordings of channels, times and labels."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import SECONDS, axis_of
from bitgist._importers import clock, cutting
from bitgist._importers.columns import Column, evenness, read_columns, read_numbers
from bitgist._importers.cutting import far_from
from bitgist._importers.exporting import export_roles
from bitgist._importers.layout import is_blank
from bitgist._importers.roles import assign_roles, follow_flags, mark_labels, marks_in
from bitgist._importers.sensors import (
    by_device,
    choose_sensors,
    device_column,
    is_gyroscope,
    join,
    sensor_in,
)
from bitgist._importers.table import (
    Floats,
    Mask,
    NoDataError,
    ReadOptions,
    Recording,
    Rows,
    Samples,
    Table,
    one_spelling,
    texts,
)
from bitgist._words import Notify, counted
from bitgist_shared import limits

_SHORTEST_TAKE = 4  # rows between blank lines; fewer are a matter of spacing
_COARSE = {"hour": 3600.0, "minute": 60.0, "min": 60.0}
_DONE = {
    "line": "skipped {} unlike the table's rows",
    "cell": "took {} with no number as empty",
    "separating line": "cut at {}",
}
_TOO_MANY = {
    "line": "has {:,} lines unlike its other rows, such as {}; give every row the same columns",
    "cell": "has {:,} cells that are not numbers, such as {}; write them as -12.5, or give "
    "--ignore-columns",
}
_TOTALS = 6  # rows
_SUMMARY = re.compile("totals?|sum|summe|mean|average|avg|median|min|max|std|stdev|count")
# A line between takes: marks alone, a letter in each cell, or a word for a start or an end.
_SEPARATOR = re.compile(
    r"[\s!-/:-@\[-`{-~]+$|.*([-=*#_~])\1\1|([a-z])([,;\s]+\2)+$|[#\[] ?\d+\]?$"
    r"|\W*(start|begin|end|stop|new|next|done|take|gesture|record|capture|sample|trial|rep|segment)"
    r"(s|ing|ed|ped)?(?![a-z])(?!.*(rate|lost|drop))",
    re.IGNORECASE,
)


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
        if not parted and not options.vectors and (tag := device_column(own)):
            notify(f"its rows are parted by {tag.title} (see --device-column)")
            told = replace(options, roles=(*options.roles, (str(tag.at + 1), "device")))
            parts = recordings_of(by_device(table, tag.at), told, notify, parted=True)
        else:
            parts = [_recording_of(table, columns, options, notify)]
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


def _recording_of(
    table: Table, columns: list[Column], options: ReadOptions, notify: Notify
) -> Recording:
    own = columns[: len(columns) - table.stamped]
    exported = not options.columns and not options.roles and export_roles(columns)
    try:
        if not exported:
            assign_roles(own, options, notify)
        # A number that goes up by one on each line only counts them.
        stamped = table.stamped and np.any(columns[-1].steps != (columns[-1].kind == "number"))
        if stamped and not any(one.role == "time" and one.rises for one in own):
            columns[-1].role, columns[-1].name = "time", "the serial monitor's time"
    finally:
        if options.show:
            options.show("", [one.described() for one in columns])
    channels = [one for one in columns if one.role == "channel"]
    if not channels:
        raise NoDataError("has no column of sensor values; name its columns with --columns")
    names, units = [one.name for one in channels], [one.unit for one in channels]
    timed = any(one.role == "time" for one in columns)
    layout, vectors = None, options.vectors or (exported and columns[3].name == "vector")
    if not exported and not vectors:
        head = np.array([one.values for one in channels]).T
        layout = cutting.row_layout(names, options, head if timed else head[:0])
        vectors = not (layout or timed or options.rate) and _holds_vectors(columns, head, notify)
        if timed and not layout and not options.roles and _alternates(head, columns):
            raise BitgistError(
                "has rows that come in pairs, as from two devices, and no column to tell them "
                "apart; give each a file, or name the clock with --time-column to read it as it is"
            )
    if vectors and not options.label and not any(o.role in ("label", "mark") for o in columns):
        notify("has no label column; if its last column is one, give --columns ...,label")
    stream = not vectors and (not layout or layout.batches)
    time = _clock(columns, table.rate_hz, options, notify) if stream else None
    blocks = _Reader(table, columns, notify, exported).blocks(time, stream)
    recording = Recording(names, units, blocks, table.rate_hz, vectors)
    return cutting.unfold(recording, layout, notify) if layout else recording


def _alternates(rows: Floats, columns: list[Column]) -> bool:
    steps = next(one.steps for one in columns if one.role == "time")
    if len(rows) < 32 or clock.is_even(steps):
        return False
    return bool(np.abs(np.diff(rows, axis=0)).mean() > 4 * np.abs(rows[2:] - rows[:-2]).mean() > 0)


def _holds_vectors(columns: list[Column], rows: Floats, notify: Notify) -> bool:
    label = next((one for one in columns if one.role == "label" and one.kind != "empty"), None)
    if rows.shape[1] > limits.CHANNELS:
        reason = f"it has {rows.shape[1]:,} columns"
    elif label and label.changes > 0.25:
        reason = "its label changes from row to row"
    elif label and not any(axis_of(one.name) for one in columns):
        rows = rows[(label.cells == label.cells[0]) & ~np.isnan(rows).any(axis=1)]
        if len(rows) >= 8:
            rows = (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), 1e-30)
            if np.abs(np.mean(rows[1:] * rows[:-1], axis=0)).max() > 0.15 + 2 / np.sqrt(len(rows)):
                return False
        reason = "its rows are no more like their neighbours than like any others"
    else:
        return False
    notify(f"each row is read as a vector, since {reason}; --rate or --windows says otherwise")
    return True


def _clock(
    columns: list[Column], stated: float | None, options: ReadOptions, notify: Notify
) -> Callable[[Rows], Floats] | None:
    """A function that reads the best time column, in seconds."""
    times = [one for one in columns if one.role == "time"]
    times = [one for one in times if one.given] or times
    if not (rising := [one for one in times if one.rises]):
        for one in times:
            if np.any(one.steps < 0):
                raise BitgistError(
                    f"is not in order of time ({one.title}); sort it with the oldest row first, "
                    "or give --device-column, --ignore-columns or --vectors"
                )
            if len(one.values) > 1 and not options.rate:
                notify(f"{one.title} never changes, so it gives no rate; --rate does")
        return None

    def merit(one: Column) -> tuple[float, ...]:
        """The evenest clock; of equals one of known unit, and one that other files can share."""
        dated = one.kind == "clock" or bool(clock.date_unit(one.known))
        return round(evenness(one.steps), 1), round(one.changes, 1), bool(one.tick), dated

    best = max(rising, key=merit) if len(rising) > 1 else rising[0]
    spans = [
        np.abs(one.steps).sum() * (one.tick or 1)
        for one in rising
        if len(rising) > 1 and (one.tick or one.kind == "clock") and one.steps.min() >= 0
    ]
    if spans and max(spans) > 500 * min(spans):
        raise BitgistError("has clocks that disagree; name the right one with --time-column")
    times_of_day = clock.ClockReader()

    def values(rows: Rows, one: Column) -> Floats:
        cells = rows.columns[one.at]
        if one.kind == "clock":
            return times_of_day.read(cells)
        return read_numbers(cells, one.spelling)[0]

    if best.kind == "clock":
        return lambda rows: values(rows, best)
    unit = "" if best.tick else clock.date_unit(best.known)
    scales = {best: best.tick or SECONDS.get(unit or clock.step_unit(best.known), 86400.0)}
    if stated and not (unit or best.tick):
        scales[best] = 1 / stated * (clock.measure_rate(best.steps[best.steps >= 0]) or 1)
    elif not best.tick and not options.rate:
        notify(
            f"{best.title} has no unit; by the size of its values it is taken to be in "
            f"{clock.UNIT_NAMES[unit or clock.step_unit(best.known)]} (--rate corrects the rate)"
        )
    for one in columns:  # whole seconds that tick just when the finer clock starts again
        numeric = one.kind in ("number", "clock") and one.role != "channel" and one is not best
        if numeric and np.any(best.steps < 0) and np.array_equal(one.steps != 0, best.steps < 0):
            scales[one] = 1.0
            scales |= {other: _COARSE[other.key] for other in columns if other.key in _COARSE}
            break
    unwrap = clock.Unwrapper()

    def read(rows: Rows) -> Floats:
        own, *coarse = (values(rows, one) for one in scales)
        return np.asarray(np.dot(list(scales.values()), [unwrap(own), *coarse]))

    return read


def _form(line: str, any_word: bool) -> str:
    """What the titles of takes have in common: all but a number, or being a word or a comment."""
    bare = re.sub(r"[\d\s]", "", line)
    if bare[:1] == "#" or (any_word and line.strip().isalpha()):
        return "#" if bare[:1] == "#" else "word"
    return bare.strip("-.,;|")


def _sentinels(values: Floats) -> Mask:
    """Lone rows such as 9999,9999,9999, which recur and are far from every sample."""
    flat: Mask = (values == values[:, :1]).all(axis=1) & (values[:, 0] != 0)
    lone = 1 < flat.sum() < len(flat) / _SHORTEST_TAKE and not np.any(flat[1:] & flat[:-1])
    if values.shape[1] < 3 or not lone or np.ptp(values[flat]):
        return np.zeros_like(flat)
    return flat & far_from(values, values[~flat])


class _Reader:
    def __init__(self, table: Table, columns: list[Column], notify: Notify, exported: bool) -> None:
        self._table, self._columns, self._notify, self._exported = table, columns, notify, exported
        numeric = (one for one in self._of("channel", "time") if one.kind == "number")
        self._numeric = {one.at for one in numeric if one.spelling.plain}
        self._faults: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._spellings: dict[str, str] = {}

    def _of(self, *roles: str) -> list[Column]:
        return [one for one in self._columns if one.role in roles]

    def blocks(self, time: Callable[[Rows], Floats] | None, stream: bool) -> Iterator[Samples]:
        count = part = 0
        for rows in map(self._without_totals, self._table.blocks(self._numeric)):
            values = np.array([self._numbers(rows, one) for one in self._of("channel")]).T
            marks = [line for line, text in rows.others if self._parts_takes(line, text, time)]
            if stream and not time and not self._exported and (cuts := _sentinels(values)).any():
                marks += (lines := rows.lines[cuts].tolist())
                self._count("separating line", len(lines), lines[0], str(values[cuts][0]))
                rows, values = rows.pick(~cuts), values[~cuts]
            parts = [texts(rows.columns[one.at]) for one in self._of("take", "device", "group")]
            parts += [part + np.searchsorted(sorted(marks), rows.lines)] * stream
            if len(parts) > 1:
                parts = [np.fromiter(zip(*parts, strict=True), object)]
            labels, groups = (
                next((texts(rows.columns[one.at], self._exported) for one in self._of(role)), None)
                for role in ("label", "group")
            )
            if marked := self._of("mark"):
                own = np.array([marks_in(rows.columns[one.at]) for one in marked])
                names = np.array([*mark_labels(marked), ""], object)
                labels = names[np.where(own.sum(axis=0) == 1, own.argmax(axis=0), -1)]
            if labels is not None and not self._exported:
                labels = one_spelling(labels, self._spellings, self._notify)
            count, part = count + len(values), part + len(marks)
            # A few faults are noise on a wire. Many mean that the file is not understood.
            for what, most in (("line", 10 + count // 4), ("cell", 1 + count // 100)):
                if (faults := self._faults[what]) > most:
                    raise BitgistError(_TOO_MANY[what].format(faults, self._examples[what]))
            if len(values):
                yield Samples(values, time(rows) if time else None, labels, groups, *parts)
        for what, faults in self._faults.items():
            done = _DONE[what].format(counted(faults, what))
            self._notify(f"{done}, such as {self._examples[what]}")

    def _count(self, what: str, count: int, line: int, text: str) -> None:
        self._faults[what] += count
        self._examples.setdefault(what, f"{text.strip()[:40]!r} on line {line}")

    def _numbers(self, rows: Rows, one: Column) -> Floats:
        if rows is self._table.head and len(one.known) == len(one.values):
            return one.values
        values, garbled = read_numbers(cells := rows.columns[one.at], one.spelling)
        if garbled:
            self._count("cell", len(garbled), rows.lines[garbled[0]], cells[garbled[0]])
        return values

    def _parts_takes(self, line: int, text: str, time: object) -> bool:
        """Whether a line that is no row stands between two takes."""
        if is_blank(text):
            return not time and line in self._between_equal_blocks
        if text.startswith("```"):
            return False
        form = _form(text, not time)
        titled = form and form in (_form(one, not time) for one in self._table.openers)
        parts = titled or _SEPARATOR.match(text)
        self._count("separating line" if parts else "line", 1, line, text)
        return bool(parts)

    @cached_property
    def _between_equal_blocks(self) -> set[int]:
        """The blank lines that cut the whole file into equal blocks. Reads it once more."""
        edges, count = {0: 0}, 0
        for rows in self._table.blocks(self._numeric):
            blanks = [line for line, text in rows.others if is_blank(text)]
            edges.update(zip(count + np.searchsorted(rows.lines, blanks), blanks, strict=True))
            if len(edges) > 100 + (count := count + len(rows.lines)) / _SHORTEST_TAKE:
                return set()
        lengths = np.diff(sorted({*edges, count}))
        if not _SHORTEST_TAKE <= (length := int(lengths.max())) < count:
            return set()
        starts = {*range(0, count, length)}
        if count % length or not starts <= edges.keys():
            # A block may have lost a line or two on its way from the serial monitor.
            if np.median(lengths) < length - 1 or lengths.min() < 0.95 * length:
                self._notify(
                    "its blank lines end no take, as the blocks between are not equally long"
                )
                return set()
            starts = edges.keys() - {count}
        self._notify(f"blank lines separate {len(starts):,} takes of {length:,} rows")
        return {edges[row] for row in starts}

    def _without_totals(self, rows: Rows) -> Rows:
        """The rows but for a spreadsheet's totals, which have a word or nothing for a time."""
        marks = [one for one in self._of("time") if len(one.known) >= len(one.values) - _TOTALS]
        first, end = rows.columns[0], len(rows.lines)
        while end > max(0, len(rows.lines) - _TOTALS):
            word = str(first[end - 1]).strip(" :").lower()
            timeless = any(not re.search(r"\d", str(rows.columns[o.at][end - 1])) for o in marks)
            summed = _SUMMARY.fullmatch(word) and self._columns[0].role != "label"
            if not (timeless or word == "total" or summed):
                break
            end -= 1
            self._count("line", 1, rows.lines[end], f"{first[end]},...")
        return rows if end == len(rows.lines) else rows.pick(slice(end))
