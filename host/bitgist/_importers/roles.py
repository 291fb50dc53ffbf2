"""Step 2: the role of each column, from the flags, else from its name and its values."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of, is_placeholder, split_unit, words
from bitgist._importers import clock
from bitgist._importers.columns import Column, Hint, role_of_name
from bitgist._importers.table import Cells, Mask, ReadOptions, Role, texts
from bitgist._words import Notify
from bitgist_shared import limits

_CLOCKS = ("time", "timestamp", "millis", "micros", "sec", "second", "seconds")
_WEAK_LABEL = re.compile("state|motion|movement|letter|condition")
_MEASURE = re.compile(r"t$|te?mp|press|baro|hum|alt|volt|angle|yaw|pitch|roll|heading|dist|pos")
_MAGNITUDE = re.compile(r"absol\w*|abs|magnitude|norm|resultant|svm|total")
_SHORT_MAGNITUDE = re.compile("mag|tgf|[abw]t|(a|acc|accel|g|gyro)mag")
_ANNOTATION = re.compile(
    "(is)?(anomaly|anomalous|changepoint|outlier|fault|faulty|failure|attack|marker)(type|code)?"
)
_MOTION = ("acceleration", "rotation", "magnetic field")
_MARKS, _BLANKS = ("x", "1", "true", "yes", "*", "\N{CHECK MARK}"), ("", "0", "false", "no")
_SWITCH = re.compile(f"button|btn|switch|touch|relay|led\\d*$|pin\\d|gpio|{_ANNOTATION.pattern}")

_NO_ROOM = f"a take holds {limits.CHANNELS} channels at most"
_NO_NUMBERS = "has no numbers for {}, but {!r}; write them as -12.5, or pick others with --columns"
_UNNAMED_CODE = (
    "has no header, and {} may be a subject, a label or a channel; name the columns with "
    "--columns, as in group,label,time,x,y,z or ...,label"
)


def follow_flags(columns: list[Column], options: ReadOptions) -> None:
    """Give the roles that --columns and the flag of each role ask for."""
    by_key = {one.key: one for one in columns if not is_placeholder(one.name)}
    keys = ["".join(words(split_unit(name)[0])) for name in options.columns]
    if all(key in by_key for key in keys):
        for key in keys:
            by_key[key].given = True
    else:
        _rename(columns, list(options.columns))
    for column, role in options.roles:
        name, unit = split_unit(column)
        found = [one for one in columns if one.name and one.key == "".join(words(name))]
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
            one.name, unit = split_unit(heading)
            one.unit, one.given = unit or one.unit, True
            alone = _Table([one], ReadOptions())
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
        self.roles: dict[str, list[Column]] = {}
        self.sort()

    def sort(self) -> None:
        self.roles = defaultdict(list)
        for one in self.columns:
            self.roles[one.role].append(one)

    @property
    def unlabelled(self) -> bool:
        return not (self.roles["label"] or self.roles["mark"])

    @cached_property
    def marks(self) -> list[Column]:
        """The columns, one for each label, that mark the rows which have it."""
        free = self.roles[""] if self.unlabelled else []
        free = [one for one in free if one.name and not one.hint and one not in self.axes]
        free = [one for one in free if not (one.given or _SWITCH.search(one.key))]
        free = [one for one in free if marks_in(one.cells[:4], True).all()]
        found = [one for one in free if marks_in(one.cells, True).all()]
        said = [one for one in found if "label" in map(role_of_name, words(one.name))]
        found = said or [one for one in found if one.changes < 0.2 and self.beside_axes]
        count = sum(marks_in(one.cells).astype(int) for one in found)
        alike = len({bool(np.any(one.known == 0)) for one in found if one.changes}) < 2
        apart = np.any(count) and np.mean(count > 1) < 0.02
        return found if said or (len(found) > 1 and alike and apart) else []

    @cached_property
    def climbing(self) -> dict[Column, Hint]:
        """The columns whose values alone show them to be clocks or counters, best clock first."""
        free = [one for one in self.roles[""] if one.kind == "number"]
        if not any(one in self.axes or one.climb != "evenly" for one in free):
            return {}
        wide = self.vectors or len(free) > 2 * limits.CHANNELS  # only the first may be an index
        doubtful = [one for one in free[: 1 if wide else None] if one not in self.axes]
        found = {o: _by_values(o, o is free[0], self.headed, self.beside_axes) for o in doubtful}
        # Beside a clock, a counter of samples has the smaller whole steps.
        order = sorted(filter(found.get, found), key=lambda o: (o.is_whole, -np.ptp(o.known)))
        return {one: found[one] for one in order}

    def may_be_spare(self, one: Column) -> bool:
        few = 1 < len(self.roles["channel"]) <= 4 * limits.CHANNELS
        return few and not one.given and one not in self.axes


class _Rule(NamedTuple):
    role: Role  # "" refuses the file
    reason: str
    holds: Callable[[Column, _Table], object]
    flag: str = ""  # that overrides it; a rule with one is worth a note
    of: Role = ""  # the role that a column has so far


def assign_roles(columns: list[Column], options: ReadOptions, notify: Notify) -> None:
    """Give each column its role, by the rules at the end of this file, in their order."""
    table = _Table(columns, options)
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
            notify(f"{done}, as {rule.reason} (see --{rule.flag})")
    for one in table.roles["label"]:
        if one.kind == "empty" and not options.label:
            notify(f"its label column ({one.title}) is empty, so its name or folder is the label")


def marks_in(cells: Cells, or_blank: bool = False) -> Mask:
    """The cells that hold a mark such as x or 1, and with `or_blank` those that hold nothing."""
    spelled = np.char.lower(texts(cells).astype(str))
    return np.isin(spelled, (*_MARKS, *_BLANKS) if or_blank else _MARKS)


def mark_labels(columns: list[Column]) -> list[str]:
    """The label of each marked column: the words of its heading that the others do not share."""
    parts = [re.split(r"[\s_:.=-]+", one.name) for one in columns]
    shared = {word for word in parts[0] if all(word in own for own in parts[1:])}
    shared = shared if parts[1:] else {word for word in shared if role_of_name(word) == "label"}
    return ["_".join(word for word in own if word not in shared) or own[-1] for own in parts]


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
    if not table.unlabelled or (one.kind != "text" and one.key != "y"):
        return False
    worded = [o for o in table.roles[""] if o.kind == "text" and not _is_tag(o)]
    has_x = any(o.key in ("x", "z") for o in table.columns)
    is_signal = (table.roles["time"] or table.axes) and not table.vectors
    lone = worded if len(worded) == 1 and _is_classes(worded[0]) else []
    found = (
        [o for o in worded if _WEAK_LABEL.fullmatch(o.key)]
        or [o for o in table.roles[""] if o.key == "y" and not has_x and _is_classes(o)]
        or [o for o in lone if not o.name or table.vectors or (not is_signal and o.changes)]
    )
    return one in found[:1]


def _is_lesser_label(one: Column, table: _Table) -> bool:
    named = table.roles["label"]
    return one is not min(named, key=lambda o: (not o.given, o.kind != "text", o.key != "label"))


def _is_best_clock(one: Column, table: _Table) -> bool:
    clocks = (other for other, hint in table.climbing.items() if hint == "time")
    return one is next(clocks, None) and not table.roles["time"] and not table.vectors


def _is_counter(one: Column, table: _Table) -> bool:
    if table.climbing.get(one) == "time" and not table.vectors:
        return table.beside_axes or (one.is_whole and one.climb == "evenly") or not one.name
    return table.climbing.get(one) == "counter"


def _is_reading(one: Column, table: _Table) -> bool:
    """Whether a column of text has measurements in it, which must not be dropped."""
    if one.kind != "text" or (table.picked and not one.given):
        return False
    hidden = re.search(r"(^|[\s:=(\[])-?\d+\.\d+([\s,)\]}*]|$)", one.cells[len(one.cells) // 2])
    return one in table.axes or bool(hidden and not table.beside_axes and one.changes > 0.5)


def _code_values(one: Column, table: _Table) -> int:
    """How many values a column with no heading has, if it is like a class's number; else 0."""
    free = table.roles[""]
    if table.headed or table.options.columns or (one is not free[0] and one is not free[-1]):
        return 0
    others = [other for other in free if other is not one]
    if len(others) < 3 or not one.is_whole:
        return 0
    apart = all(o.changes > 0.5 > 25 * one.changes or not o.is_whole for o in others)
    count = len(set(one.known))
    if count == 1:  # after whole sensors, or it may be an axis that is stuck
        return apart and len(others) in (3, 6, 9, 12) and len(one.known) > 16
    wanted = table.unlabelled and not table.options.label
    return count if apart and wanted and count <= min(32, len(one.known) / 4) else 0


def _may_be_classes(one: Column, table: _Table) -> bool:
    """Whether an unnamed column stands before the time, or counts from 0 or 1 as classes do."""
    if any(one.at < time.at for time in table.roles["time"][:1]):
        unnamed = not table.headed and not table.options.columns
        return unnamed and one.is_whole and one.changes < 0.05
    if _code_values(one, table) < 2:
        return False
    restless = one.changes > 0.25 and any(o.steps.std() < o.known.std() for o in table.roles[""])
    # 0 and one other value are a button.
    return one.known.min() in (0, 1) and len({*one.known} - {0}) > 1 and not restless


def _by_values(one: Column, first: bool, headed: bool, beside_axes: bool) -> Hint:
    """Whether a column whose name says nothing is a counter or a clock."""
    if one.given or _MEASURE.match(one.key):
        return ""
    if one.unit:
        return "counter" if len(one.steps) > 30 and np.all(one.steps == 1) else ""
    if headed and one.at == 0 and not one.name and one.is_whole:
        return "counter"  # as pandas and R write one
    if one.rises and len(one.steps) > 5 and clock.date_unit(one.known):
        return "time" if one.climb or not np.any(one.steps < 0) else ""
    if one.climb == "evenly":
        least = 30 if one.is_whole or not headed else 100
        likely = first or beside_axes or len(one.steps) > least
    else:
        likely = bool(one.climb) and (beside_axes or (one.is_whole and len(one.steps) > 100))
    if not likely:
        return ""
    up = one.steps[one.steps > 0]
    return "counter" if one.is_whole and up.min() == 1 and up.mean() <= 3 else "time"


def _is_tag(one: Column) -> bool:
    """Whether a column holds a date, an address, or the word that starts each line of a log."""
    tag = r"\d+([-/.]\d+){2,3}|\w\w([-:]\w\w){5}|\$\w+|imu|acc|accel|data"
    return bool(re.fullmatch(tag, one.cells[0].strip(), re.IGNORECASE))


def _is_classes(one: Column) -> bool:
    filled = np.count_nonzero(one.cells != "")
    few = len(set(one.cells)) <= min(limits.CLASSES, max(2, filled / 2))
    named = one.key == "y" and one.kind == "text"
    return named or bool(few and one.is_whole and 2 * filled > len(one.cells))


def _repeats_label(one: Column, table: _Table) -> bool:
    """Whether the label decides a column's value, so that the column would give it away."""
    if table.unlabelled or not table.may_be_spare(one) or len({*one.known}) > limits.CLASSES:
        return False
    keys = [o.cells.tolist() for o in (*table.roles["label"], *table.roles["mark"])]
    labels = [*zip(*(map(str, cells) for cells in keys), strict=True)]
    pairs = {*zip(labels, np.nan_to_num(one.values).tolist(), strict=True)}
    # Where the rows seen have one label, only the column's name can tell.
    related = {"is", "label", "class", *words(labels[0][0])} & {*words(one.name)}
    return len(pairs) == len({*labels}) <= len(labels) / 8 and bool(one.changes or related)


def _is_magnitude(one: Column, table: _Table) -> bool:
    if not table.may_be_spare(one):
        return False
    named = any(map(_MAGNITUDE.fullmatch, words(one.name))) or "|" in one.name
    if len(table.axes) > 1 and (named or _SHORT_MAGNITUDE.fullmatch(one.key)):
        return True
    others = [other for other in table.roles["channel"] if other is not one]
    positive = len(one.known) > 7 and one.known.min() >= 0
    return positive and any(_is_norm(one, others[at : at + 3]) for at in range(len(others) - 2))


def _is_annotation(one: Column, table: _Table) -> bool:
    named = bool(_ANNOTATION.fullmatch(one.key))
    return named and table.may_be_spare(one) and one.is_whole and not table.vectors


def _is_sparse(one: Column, table: _Table) -> bool:
    return 5 * len(one.known) < len(one.values) and len(table.axes) > 1 and table.may_be_spare(one)


def _is_crowded_out(one: Column, table: _Table) -> bool:
    if len(table.roles["channel"]) <= limits.CHANNELS or table.vectors or one.given:
        return False
    axes = ((o, axis_of(o.name)) for o in table.axes if o.role == "channel")
    motion = [o for o, axis in axes if axis and axis.sensor in _MOTION and not axis.place]
    return len(motion) >= 3 and one not in motion


def _is_norm(one: Column, triple: list[Column]) -> bool:
    norm = np.sqrt(sum(other.values**2 for other in triple))
    return bool(np.max(np.abs(one.values - norm)) < min(0.1 * np.std(norm), 0.01 * np.mean(norm)))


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
    _Rule("ignored", "it gives the label away", _repeats_label, _CHANNELS, of="channel"),
    _Rule("ignored", "it is a magnitude", _is_magnitude, _CHANNELS, of="channel"),
    _Rule("ignored", "it is an annotation", _is_annotation, _CHANNELS, of="channel"),
    _Rule("ignored", "it is empty in most rows", _is_sparse, _CHANNELS, of="channel"),
    _Rule("ignored", _NO_ROOM, _is_crowded_out, _CHANNELS, of="channel"),
)
