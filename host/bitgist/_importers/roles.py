"""The role of each column, from the flags, else from its name and its values."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of, is_placeholder, key_of, split_unit, words
from bitgist._importers import clock
from bitgist._importers.columns import Column, role_of_name, texts
from bitgist._importers.table import Array, ReadOptions, Role
from bitgist._words import note
from bitgist_shared import limits

_CLOCKS = ("time", "timestamp", "millis", "micros", "sec", "second", "seconds")
_WEAK_LABELS = ("state", "motion", "movement", "letter", "condition")
_MEASURE = re.compile(r"t$|te?mp|press|baro|hum|alt|volt|angle|yaw|pitch|roll|heading|dist|pos")
_MAGNITUDE = re.compile(r"absol\w*|abs|magnitude|norm|resultant|svm|total")
_SHORT_MAGNITUDE = re.compile("mag|tgf|[abw]t|(a|acc|accel|g|gyro)mag")
_ANNOTATION = re.compile(
    "(is)?(anomaly|anomalous|changepoint|outlier|fault|faulty|failure|attack|marker)(type|code)?"
)
_MOTION = ("acceleration", "rotation", "magnetic field")
_MARKS, _BLANKS = ("x", "1", "true", "yes", "*", "\N{CHECK MARK}"), ("", "0", "false", "no")
_SWITCH = re.compile(f"button|btn|switch|touch|relay|led\\d*$|pin\\d|gpio|{_ANNOTATION.pattern}")
# A date, an address, or the word that starts each line of a log.
_TAG = re.compile(r"(?i)\s*(\d+([-/.]\d+){2,3}|\w\w([-:]\w\w){5}|\$\w+|imu|acc|accel|data)\s*")

_NO_NUMBERS = "has no numbers for {}, but {!r}; write them as -12.5, or pick others with --columns"
_UNNAMED_CODE = (
    "has no header, and {} may be a subject, a label or a channel; name the columns with "
    "--columns, as in group,label,time,x,y,z or ...,label"
)


def follow_flags(columns: list[Column], options: ReadOptions) -> None:
    """Give the roles that --columns and the flag of each role ask for."""
    by_key = {one.key: one for one in columns if not is_placeholder(one.name)}
    keys = [key_of(split_unit(name)[0]) for name in options.columns]
    if all(key in by_key for key in keys):
        for key in keys:
            by_key[key].given = True
    else:
        _rename(columns, list(options.columns))
    for column, role in options.roles:
        name, unit = split_unit(column)
        found = [one for one in columns if one.name and one.key == key_of(name)]
        if not (found := found or [one for one in columns if name == str(one.at + 1)]):
            raise BitgistError(f"has no column {column!r}; `import --dry-run` lists its columns")
        for one in found:
            one.role, one.reason, one.given, one.unit = role, "a flag", True, unit or one.unit
    for one in columns:
        if one.role in ("channel", "time") and one.kind in ("text", "empty"):
            raise BitgistError(f"has no numbers in {one.title}; call it 'label', 'group' or 'skip'")


def _rename(columns: list[Column], names: list[str]) -> None:
    while len(columns) > len(names) and columns[-1].kind == "empty" and not columns[-1].name:
        columns = columns[:-1]
    if "..." in names:
        at = names.index("...")
        names[at : at + 1] = ["..."] * (len(columns) - len(names) + 1)
    if len(names) != len(columns):
        raise BitgistError(
            f"has {len(columns)} columns ({', '.join(one.title for one in columns[:12])}), and "
            f"--columns names {len(names)}; name each one, with 'skip' for any to leave out"
        )
    for one, heading in zip(columns, names, strict=True):
        if heading.lower() in ("", "-", "_", "skip", "ignore"):
            one.role, one.reason = "ignored", "a flag"
        elif heading != "...":
            one.rename(heading, one.unit)
            one.given, alone = True, _Table([one], ReadOptions())
            roles = (rule.role for rule in _BY_NAME if rule.holds(one, alone))
            one.role, one.reason = next(roles, "channel"), "a flag"


class _Table:
    """A table's columns, and what the rules ask about them all."""

    def __init__(self, columns: list[Column], options: ReadOptions) -> None:
        self.columns, self.options, self.vectors = columns, options, options.vectors
        self.picked = any(one.given and not one.role for one in columns)  # by --columns
        self.headed = any(one.name and not one.given for one in columns)
        self.axes = {one for one in columns if axis_of(one.name)}
        self.beside_axes = len(self.axes) > 1 and not self.vectors
        self.sort()

    def sort(self) -> None:
        self.roles: dict[Role, list[Column]] = defaultdict(list)
        for one in self.columns:
            self.roles[one.role].append(one)
        self.free, self.channels = self.roles[""], self.roles["channel"]
        self.times, self.labels = self.roles["time"], self.roles["label"] + self.roles["mark"]

    @cached_property
    def marks(self) -> list[Column]:
        """The columns, one for each label, that mark the rows which have it."""
        found = [one for one in self.free if one.name and not one.hint and one not in self.axes]
        found = [one for one in found if not (self.labels or one.given or _SWITCH.search(one.key))]
        for rows in (4, None):  # the first few rule most columns out
            found = [one for one in found if marks_in(one.cells[:rows], _BLANKS).all()]
        if said := [one for one in found if "label" in map(role_of_name, words(one.name))]:
            return said
        found = [one for one in found if one.changes < 0.2 and self.beside_axes]
        count = sum(marks_in(one.cells).astype(int) for one in found)
        alike = len({bool(np.any(one.known == 0)) for one in found if one.changes}) < 2
        return found if found[1:] and alike and np.any(count) and np.mean(count > 1) < 0.02 else []

    @cached_property
    def climbing(self) -> list[Column]:
        """The columns whose values alone show them to be clocks or counters, best clock first."""
        free = [one for one in self.free if one.kind == "number"]
        if all(one not in self.axes and one.climb == "evenly" for one in free):
            return []
        wide = self.vectors or len(free) > 2 * limits.CHANNELS  # only the first may be an index
        found = [one for one in free[: 1 if wide else None] if _climbs(one, self, one is free[0])]
        # Beside a clock, a counter of samples has the smaller whole steps.
        return sorted(found, key=lambda one: (_counts(one), one.is_whole, -np.ptp(one.known)))


class _Rule(NamedTuple):
    role: Role  # "" refuses the file
    reason: str
    holds: Callable[[Column, _Table], object]
    flag: str = ""  # that overrides it; a rule with one is worth a note
    of: Role = ""  # the role that a column has so far


def assign_roles(columns: list[Column], stamped: bool, options: ReadOptions) -> None:
    """Give each column its role, by the rules at the end of this file, in their order."""
    table = _Table(columns[: len(columns) - stamped], options)
    for rule in (*_BY_NAME, *_BY_VALUES):
        if not (found := [one for one in table.roles[rule.of] if rule.holds(one, table)]):
            continue
        if not rule.role:
            raise BitgistError(rule.reason.format(found[0].title, str(found[0].cells[0])[:40]))
        for one in found:
            one.role, one.reason = rule.role, rule.reason
        table.sort()
        if rule.flag:
            titles = ", ".join(one.title for one in found[:32])
            done = f"{titles} {'are each' if found[1:] else 'is'} taken as a {rule.role}"
            done = f"left out {titles}" if rule.role == "ignored" else done
            note(f"{done}, as {rule.reason} (see --{rule.flag})")
    # A stamp that goes up by one on each line only counts them.
    stamped = stamped and bool(np.any(columns[-1].steps != (columns[-1].kind == "number")))
    if stamped and not any(one.rises for one in table.times):
        columns[-1].role = "time"
        columns[-1].rename("the serial monitor's time", columns[-1].unit)
    for one in table.roles["label"]:
        if one.kind == "empty" and not options.label:
            note(f"its label column ({one.title}) is empty, so its name or folder is the label")


def marks_in(cells: Array, others: tuple[str, ...] = ()) -> Array:
    """The cells that hold a mark such as x or 1, or one of these other texts."""
    return np.isin(np.char.lower(texts(cells).astype(str)), (*_MARKS, *others))


def _is_key(role: Role, one: Column, table: _Table) -> bool:
    """Whether a column is named as a label, group, take or device, and holds no measurements."""
    if one.hint != role or not (one.is_whole or one.key in ("label", "target")):
        return False
    if one.kind != "number" or role in ("label", "group"):
        return True
    is_reading = role == "device" and len(set(one.known)) > 64 and one.changes > 0.2
    return not is_reading and (one.rises or not table.vectors)


def _is_time(one: Column, table: _Table) -> bool:
    if one.kind != "number" or not (one.hint == "time" or (one.tick and one.hint != "status")):
        return False
    if one in table.axes and not any(map(role_of_name, words(one.name))):
        return False
    # "T" may be a temperature, and a vector's features may be durations.
    doubtful = one.unit or (one.changes < 0.2 and not (one.name == "t" and one.climb))
    if one.key == "t" and not one.tick and one.at and doubtful:
        return one.rises and bool(clock.date_unit(one.known))
    if table.vectors:
        return one.rises and len(one.steps) >= 5
    if one.key in _CLOCKS or one.rises or not np.any(one.steps > 0):
        return True
    distinct = table.beside_axes and len(set(one.known)) > 0.9 * len(one.known)
    return one.hint == "time" and (one.given or distinct)


def _is_id(one: Column) -> bool:
    return one.key.endswith(("id", "index")) or (one.given and one.key != "n")


def _counts_rows(one: Column) -> bool:
    return (one.rises and one.changes > 0.5) or (one.is_whole and bool(one.climb))


def _numbers_takes(one: Column, table: _Table) -> bool:
    """Whether a column such as sequence_id stays the same over many rows."""
    if one.hint != "counter" or table.vectors or one.changes > 0.5:
        return False
    return one.kind == "text" or (one.kind == "number" and _is_id(one) and not _counts_rows(one))


def _is_bookkeeping(one: Column, table: _Table) -> bool:
    """Whether a column is named as a date, a counter, or a status such as the battery's."""
    if one.kind != "number":
        return one.key == "date"
    if one.hint == "counter":
        return _counts_rows(one) or _is_id(one) or (table.beside_axes and one.is_whole)
    is_interval = bool(re.match("d|time|interval", one.key)) and not table.vectors
    return one.hint == "status" and (is_interval or (table.beside_axes and not one.given))


def _could_be_label(one: Column, table: _Table) -> bool:
    """Whether a column is the first of those that can only be the label."""
    if table.labels or (one.kind != "text" and one.key != "y"):
        return False
    worded = [o for o in table.free if o.kind == "text" and not _TAG.fullmatch(o.cells[0])]
    has_x = any(o.key in ("x", "z") for o in table.columns)
    is_signal = (table.times or table.axes) and not table.vectors
    lone = worded if len(worded) == 1 and _is_classes(worded[0]) else []
    found = (
        [o for o in worded if o.key in _WEAK_LABELS]
        or [o for o in table.free if o.key == "y" and not has_x and _is_classes(o)]
        or [o for o in lone if not o.name or table.vectors or (not is_signal and o.changes)]
    )
    return one in found[:1]


def _is_classes(one: Column) -> bool:
    filled = np.count_nonzero(one.cells != "")
    few = len(set(one.cells)) <= min(limits.CLASSES, max(2, filled / 2))
    named = one.key == "y" and one.kind == "text"
    return named or bool(few and one.is_whole and 2 * filled > len(one.cells))


def _is_lesser_label(one: Column, table: _Table) -> bool:
    named = table.roles["label"]
    return one is not min(named, key=lambda o: (not o.given, o.kind != "text", o.key != "label"))


def _climbs(one: Column, table: _Table, first: bool) -> bool:
    """Whether a column whose name says nothing is a counter or a clock."""
    if one.given or one in table.axes or _MEASURE.match(one.key):
        return False
    if one.unit:
        return len(one.steps) > 30 and bool(np.all(one.steps == 1))
    if one.rises and len(one.steps) > 5 and clock.date_unit(one.known):
        return bool(one.climb) or not np.any(one.steps < 0)
    if one.climb == "evenly":
        least = 30 if one.is_whole or not table.headed else 100
        return first or table.beside_axes or len(one.steps) > least
    return bool(one.climb) and (table.beside_axes or (one.is_whole and len(one.steps) > 100))


def _counts(one: Column) -> bool:
    """Whether a column that climbs does so in ones, and is no date."""
    up = one.steps[one.steps > 0]
    return one.is_whole and up.min() == 1 and up.mean() <= 3 and not clock.date_unit(one.known)


def _is_best_clock(one: Column, table: _Table) -> bool:
    return not (table.times or table.vectors) and one in table.climbing[:1] and not _counts(one)


def _is_counter(one: Column, table: _Table) -> bool:
    if one not in table.climbing:
        return False
    likely = table.beside_axes or (one.is_whole and one.climb == "evenly") or not one.name
    return _counts(one) or (likely and not table.vectors)


def _is_index(one: Column, table: _Table) -> bool:
    """Whether this is the first column and alone has no heading, as pandas and R write an index."""
    return table.headed and not (one.at or one.name) and one.kind == "number" and one.is_whole


def _is_reading(one: Column, table: _Table) -> bool:
    """Whether a column of text has measurements in it, which must not be dropped."""
    if one.kind != "text" or (table.picked and not one.given):
        return False
    hidden = re.search(r"(^|[\s:=(\[])-?\d+\.\d+([\s,)\]}*]|$)", one.cells[len(one.cells) // 2])
    return one in table.axes or bool(hidden and not table.beside_axes and one.changes > 0.5)


def _code_values(one: Column, table: _Table) -> int:
    """How many values a column with no heading has, if it is like a class's number; else 0."""
    if table.headed or table.options.columns or one not in (table.free[0], table.free[-1]):
        return 0
    others = [other for other in table.free if other is not one]
    if len(others) < 3 or not one.is_whole:
        return 0
    apart = all(o.changes > 0.5 > 25 * one.changes or not o.is_whole for o in others)
    count = len(set(one.known))
    if count == 1:  # after whole sensors, or it may be an axis that is stuck
        return apart and len(others) in (3, 6, 9, 12) and len(one.known) > 16
    wanted = not table.labels and not table.options.label
    return count if apart and wanted and count <= min(32, len(one.known) / 4) else 0


def _may_be_classes(one: Column, table: _Table) -> bool:
    """Whether an unnamed column stands before the time, or counts from 0 or 1 as classes do."""
    if table.times and one.at < table.times[0].at:
        return not (table.headed or table.options.columns) and one.is_whole and one.changes < 0.05
    if _code_values(one, table) < 2:
        return False
    restless = one.changes > 0.25 and any(o.steps.std() < o.known.std() for o in table.free)
    # 0 and one other value are a button.
    return one.known.min() in (0, 1) and len({*one.known} - {0}) > 1 and not restless


def _repeats_label(one: Column, table: _Table) -> bool:
    """Whether the label decides a column's value, so that the column would give it away."""
    if not table.labels or len({*one.known}) > limits.CLASSES:
        return False
    labels = [*zip(*(texts(label.cells) for label in table.labels), strict=True)]
    pairs = {*zip(labels, np.nan_to_num(one.values).tolist(), strict=True)}
    # Where the rows seen have one label, only the column's name can tell.
    related = {"is", "label", "class", *words(labels[0][0])} & {*words(one.name)}
    return len(pairs) == len({*labels}) <= len(labels) / 8 and bool(one.changes or related)


def _is_magnitude(one: Column, table: _Table) -> bool:
    named = any(map(_MAGNITUDE.fullmatch, words(one.name))) or "|" in one.name
    if len(table.axes) > 1 and (named or _SHORT_MAGNITUDE.fullmatch(one.key)):
        return True
    if len(one.known) < 8 or one.known.min() < 0:
        return False
    squares = [other.values**2 for other in table.channels if other is not one]
    norms = (np.sqrt(sum(squares[at : at + 3])) for at in range(len(squares) - 2))
    return any(np.abs(one.values - n).max() < min(0.1 * n.std(), 0.01 * n.mean()) for n in norms)


def _is_annotation(one: Column, table: _Table) -> bool:
    return bool(_ANNOTATION.fullmatch(one.key)) and one.is_whole and not table.vectors


def _is_sparse(one: Column, table: _Table) -> bool:
    return 5 * len(one.known) < len(one.values) and len(table.axes) > 1


def _is_crowded_out(one: Column, table: _Table) -> bool:
    if len(table.channels) <= limits.CHANNELS or table.vectors or one.given:
        return False
    axes = ((o, axis_of(o.name)) for o in table.axes if o.role == "channel")
    motion = [o for o, axis in axes if axis and axis.sensor in _MOTION and not axis.place]
    return len(motion) >= 3 and one not in motion


def _spare(reason: str, holds: Callable[[Column, _Table], bool]) -> _Rule:
    """A rule that leaves out one of a few channels, but no axis and none that a flag asks for."""

    def is_spare(one: Column, table: _Table) -> bool:
        few = 1 < len(table.channels) <= 4 * limits.CHANNELS
        return few and not one.given and one not in table.axes and holds(one, table)

    return _Rule("ignored", reason, is_spare, _CHANNELS, of="channel")


_KEYS: tuple[Role, ...] = ("label", "group", "take", "device")
_BY_NAME = (
    _Rule("time", "its values", lambda one, _: one.kind == "clock"),
    *(_Rule(role, "its name", partial(_is_key, role)) for role in _KEYS),
    _Rule("time", "its name", _is_time),
    _Rule("take", "its name", _numbers_takes),
    _Rule("ignored", "its name", _is_bookkeeping),
)
_LABEL, _CHANNELS = "label-column", "channel-columns"
_BY_VALUES = (
    _Rule("mark", "it marks a label's rows", lambda one, t: one in t.marks, _CHANNELS),
    _Rule("label", "it holds a few classes", _could_be_label, _LABEL),
    _Rule("ignored", "another column is the label", _is_lesser_label, _LABEL, of="label"),
    _Rule("ignored", "it counts rows or time", _is_index, _CHANNELS),
    _Rule("time", "it rises like a clock", _is_best_clock, "time-column"),
    _Rule("ignored", "it counts rows or time", _is_counter, _CHANNELS),
    _Rule("", _NO_NUMBERS, _is_reading),
    _Rule("ignored", "a flag", lambda one, t: t.picked and not one.given),
    _Rule("ignored", "it is empty", lambda one, _: one.kind == "empty" and not one.name),
    _Rule("ignored", "it holds no numbers", lambda one, _: one.kind != "number", _LABEL),
    _Rule("", _UNNAMED_CODE, _may_be_classes),
    _Rule("ignored", "it never changes", lambda one, t: _code_values(one, t) == 1, _CHANNELS),
    _Rule("channel", "its few values seem to be no classes", _code_values, _LABEL),
    _Rule("channel", "it holds numbers", lambda *_: True),
    _spare("it gives the label away", _repeats_label),
    _spare("it is a magnitude", _is_magnitude),
    _spare("it is an annotation", _is_annotation),
    _spare("it is empty in most rows", _is_sparse),
    _Rule("ignored", "a take holds no more channels", _is_crowded_out, _CHANNELS, of="channel"),
)
