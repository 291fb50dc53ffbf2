"""A table whose columns have their roles, as a recording of channels, times and labels."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import SECONDS, axis_of
from bitgist._importers import arrays, clock
from bitgist._importers.columns import Column, one_spelling, role_of_name, texts
from bitgist._importers.cutting import far_from
from bitgist._importers.delimited import BLANK
from bitgist._importers.exporting import export_roles
from bitgist._importers.roles import assign_roles, marks_in
from bitgist._importers.sources import NoDataError
from bitgist._importers.table import Array, ReadOptions, Recording, Rows, Samples, Table
from bitgist._words import counted, note
from bitgist_shared import limits

Clock = Callable[[Rows], Array]  # gives seconds

_SHORTEST_TAKE = 4  # rows between blank lines; fewer are a matter of spacing
_COARSE = {"hour": 3600.0, "minute": 60.0, "min": 60.0}
_DONE = {
    "line": "skipped {} unlike the table's rows",
    "cell": "took {} with no number as empty",
    "separating line": "cut at {}",
}
_TOO_MANY = {
    "line": "has {:,} lines unlike its other rows, such as {}; give every row the same columns",
    "cell": "has {:,} cells that are no numbers, such as {}; mend them, or give --ignore-columns",
}
_TOTALS = 6  # rows
_SUMMARY = re.compile("totals?|sum|summe|mean|average|avg|median|min|max|std|stdev|count")
# A line between takes: marks alone, a letter in each cell, or a word for a start or an end.
_SEPARATOR = re.compile(
    r"(?i)[\s!-/:-@\[-`{-~]+$|.*([-=*#_~])\1\1|([a-z])([,;\s]+\2)+$|[#\[] ?\d+\]?$"
    r"|\W*(start|begin|end|stop|new|next|done|take|gesture|record|capture|sample|trial|rep|segment)"
    r"(s|ing|ed|ped)?(?![a-z])(?!.*(rate|lost|drop))"
)


def recording_of(table: Table, columns: list[Column], name: str, options: ReadOptions) -> Recording:
    exported = not options.columns and not options.roles and export_roles(columns)
    try:
        if not exported:
            assign_roles(columns, table.stamped, options)
    finally:
        if options.show:
            options.show(name, [one.described() for one in columns])
    reader = _Reader(table, columns, exported)
    if not (channels := reader.of("channel")):
        raise NoDataError("has no column of sensor values; name its columns with --columns")
    names, units = [one.name for one in channels], [one.unit for one in channels]
    head, times = np.array([one.values for one in channels]).T, reader.of("time")
    layout, vectors = None, options.vectors or (exported and columns[3].name == "vector")
    if not exported and not vectors:
        layout = arrays.row_layout(names, options, head if times else head[:0])
        vectors = not (layout or times or options.rate) and _holds_vectors(columns, head)
        if times and not layout and not options.roles and _alternates(head, times[0]):
            raise BitgistError(
                "has rows that come in pairs, as from two devices, and no column to tell them "
                "apart; give each a file, or name the clock with --time-column to read it as it is"
            )
    if vectors and not options.label and not reader.of("label", "mark"):
        note("has no label column; if its last column is one, give --columns ...,label")
    stream = not vectors and (not layout or layout.batches)
    best = _best_clock(times, options) if stream else None
    time = _clock(best, columns, table.rate_hz, options) if best else None
    recording = Recording(names, units, reader.blocks(time, stream), table.rate_hz, vectors)
    return arrays.unfold(recording, layout) if layout else recording


def _alternates(rows: Array, time: Column) -> bool:
    if len(rows) < 32 or clock.is_even(time.steps):
        return False
    return bool(np.abs(np.diff(rows, axis=0)).mean() > 4 * np.abs(rows[2:] - rows[:-2]).mean() > 0)


def _holds_vectors(columns: list[Column], rows: Array) -> bool:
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
    note(f"each row is read as a vector, since {reason}; --rate or --windows says otherwise")
    return True


def _best_clock(times: list[Column], options: ReadOptions) -> Column | None:
    """The evenest clock; of equals one of known unit, and one that other files can share."""

    def merit(one: Column) -> tuple[float, ...]:
        dated = one.kind == "clock" or bool(clock.date_unit(one.known))
        stated = one.kind == "number" and bool(one.tick)
        return round(clock.evenness(one.steps), 1), round(one.changes, 1), stated, dated

    times = [one for one in times if one.given] or times
    rising = [one for one in times if one.rises]
    for one in times if not rising else ():
        if np.any(one.steps < 0):
            raise BitgistError(
                f"is not in order of time ({one.title}); sort it with the oldest row first, "
                "or give --device-column, --ignore-columns or --vectors"
            )
        if len(one.values) > 1 and not options.rate:
            note(f"{one.title} never changes, so it gives no rate; --rate does")
    spans = [one.steps.sum() * one.tick for one in rising if one.tick and one.steps.min() >= 0]
    if spans and max(spans) > 500 * min(spans):
        raise BitgistError("has clocks that disagree; name the right one with --time-column")
    return max(rising, key=merit) if rising[1:] else next(iter(rising), None)


def _clock(
    best: Column, columns: list[Column], stated: float | None, options: ReadOptions
) -> Clock:
    unit = "" if best.tick else clock.date_unit(best.known)
    if stated and not (best.tick or unit):
        tick = 1 / stated * (clock.measure_rate(best.steps[best.steps >= 0]) or 1)
    elif not (tick := best.tick or 0):
        unit = unit or clock.step_unit(best.known)
        tick = SECONDS.get(unit, clock.DAY)
        if not options.rate:
            note(
                f"{best.title} has no unit; by the size of its values it is taken to be in "
                f"{clock.UNIT_NAMES[unit]} (--rate corrects the rate)"
            )
    # Whole seconds tick just when the finer clock starts again.
    restarts = best.steps < 0
    others = [one for one in columns if one.role != "channel" and restarts.any()]
    wholes = [one for one in others if np.array_equal(one.steps != 0, restarts)]
    ticks = {best: tick} | dict.fromkeys(wholes[:1], 1.0)
    ticks |= {one: _COARSE[one.key] for one in columns if wholes and one.key in _COARSE}
    unwrappers = {one: clock.Unwrapper(one.kind == "clock") for one in ticks}

    def seconds(rows: Rows) -> Array:
        counts = [unwrappers[one](one.read(rows.columns[one.at])[0]) for one in ticks]
        return np.asarray(np.dot([*ticks.values()], counts))

    return seconds


def _form(line: str, any_word: bool) -> str:
    """What the titles of takes have in common: all but a number, or being a word or a comment."""
    bare = re.sub(r"[\d\s]", "", line)
    if bare[:1] == "#":
        return "#"
    return "word" if any_word and line.strip().isalpha() else bare.strip("-.,;|")


def _sentinels(values: Array) -> Array:
    """Lone rows such as 9999,9999,9999, which recur and are far from every sample."""
    flat: Array = (values == values[:, :1]).all(axis=1) & (values[:, 0] != 0)
    lone = 1 < flat.sum() < len(flat) / _SHORTEST_TAKE and not np.any(flat[1:] & flat[:-1])
    if values.shape[1] < 3 or not lone or np.ptp(values[flat]):
        return np.zeros_like(flat)
    return flat & far_from(values, values[~flat])


def _marked(rows: Rows, columns: list[Column]) -> Array:
    """Labels from marks: the words of a column's heading that the others do not share."""
    parts = [re.split(r"[\s_:.=-]+", one.name) for one in columns]
    shared = {word for word in parts[0] if all(word in own for own in parts[1:])}
    shared = shared if parts[1:] else {word for word in shared if role_of_name(word) == "label"}
    names = ["_".join(word for word in own if word not in shared) or own[-1] for own in parts]
    marks = np.array([marks_in(rows.columns[one.at]) for one in columns])
    return np.where(marks.sum(axis=0) == 1, np.array(names, object)[marks.argmax(axis=0)], "")


class _Reader:
    def __init__(self, table: Table, columns: list[Column], exported: bool) -> None:
        self._table, self._columns, self._exported = table, columns, exported
        self._faults: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._spellings: dict[str, str] = {}

    def of(self, *roles: str) -> list[Column]:
        return [one for one in self._columns if one.role in roles]

    def blocks(self, time: Clock | None, stream: bool) -> Iterator[Samples]:
        count = part = 0
        for rows in map(self._without_totals, self._table.blocks()):
            values = np.array([self._numbers(rows, one) for one in self.of("channel")]).T
            cuts = [line for line, text in rows.others if self._parts_takes(line, text, not time)]
            if stream and not time and not self._exported and (far := _sentinels(values)).any():
                cuts += (lines := rows.lines[far].tolist())
                self._count("separating line", lines[0], str(values[far][0]), len(lines))
                rows, values = rows.pick(~far), values[~far]
            parts = [texts(rows.columns[one.at]) for one in self.of("take", "device", "group")]
            parts += [part + np.searchsorted(sorted(cuts), rows.lines)] * stream
            if len(parts) > 1:
                parts = [np.fromiter(zip(*parts, strict=True), object)]
            count, part = count + len(values), part + len(cuts)
            # A few faults are noise on a wire. Many mean that the file is not understood.
            for what, most in (("line", 10 + count // 4), ("cell", 1 + count // 100)):
                if (faults := self._faults[what]) > most:
                    raise BitgistError(_TOO_MANY[what].format(faults, self._examples[what]))
            if len(values):
                times = time(rows) if time else None
                yield Samples(values, times, self._labels(rows), self._texts(rows, "group"), *parts)
        for what, faults in self._faults.items():
            note(f"{_DONE[what].format(counted(faults, what))}, such as {self._examples[what]}")

    def _count(self, what: str, line: int, text: str, count: int = 1) -> None:
        self._faults[what] += count
        self._examples.setdefault(what, f"{text.strip()[:40]!r} on line {line}")

    def _numbers(self, rows: Rows, one: Column) -> Array:
        values, garbled = one.read(cells := rows.columns[one.at])
        if garbled:
            self._count("cell", rows.lines[garbled[0]], cells[garbled[0]], len(garbled))
        return values

    def _texts(self, rows: Rows, role: str) -> Array | None:
        return next((texts(rows.columns[one.at], self._exported) for one in self.of(role)), None)

    def _labels(self, rows: Rows) -> Array | None:
        labels = _marked(rows, self.of("mark")) if self.of("mark") else self._texts(rows, "label")
        return labels if labels is None or self._exported else one_spelling(labels, self._spellings)

    def _parts_takes(self, line: int, text: str, untimed: bool) -> bool:
        """Whether a line that is no row stands between two takes."""
        if BLANK.match(text):
            return untimed and line in self._between_equal_blocks
        if text.startswith("```"):
            return False
        titles = {_form(one, untimed) for one in self._table.openers} - {""}
        parts = _form(text, untimed) in titles or bool(_SEPARATOR.match(text))
        self._count("separating line" if parts else "line", line, text)
        return parts

    @cached_property
    def _between_equal_blocks(self) -> set[int]:
        """The blank lines that cut the whole file into equal blocks. Reads it once more."""
        edges, count = {0: 0}, 0
        for rows in self._table.blocks():
            blanks = [line for line, text in rows.others if BLANK.match(text)]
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
                note("its blank lines end no take, as the blocks between are not equally long")
                return set()
            starts = edges.keys() - {count}
        note(f"blank lines separate {len(starts):,} takes of {length:,} rows")
        return {edges[row] for row in starts}

    def _without_totals(self, rows: Rows) -> Rows:
        """The rows but for a spreadsheet's totals, which have a word or nothing for a time."""
        marks = [one for one in self.of("time") if len(one.known) >= len(one.values) - _TOTALS]
        first, end = rows.columns[0], len(rows.lines)
        while end > max(0, len(rows.lines) - _TOTALS):
            word = str(first[end - 1]).strip(" :").lower()
            timeless = any(not re.search(r"\d", str(rows.columns[o.at][end - 1])) for o in marks)
            summed = _SUMMARY.fullmatch(word) and self._columns[0].role != "label"
            if not (timeless or word == "total" or summed):
                break
            end -= 1
            self._count("line", rows.lines[end], f"{first[end]},...")
        return rows.pick(slice(end))
