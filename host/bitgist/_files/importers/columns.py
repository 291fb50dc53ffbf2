"""Decides what each column of a sheet is: a channel, the time, a label, or nothing of use."""

import re
from dataclasses import dataclass, field

import numpy as np

from bitgist._errors import BitgistError
from bitgist._files.importers.channels import (
    SECONDS,
    axis_of,
    is_placeholder,
    known_unit,
    split_unit,
    words,
)
from bitgist._files.importers.clock import ClockReader, is_clock
from bitgist._files.importers.numbers import Spelling, find_spellings, is_empty, read_numbers
from bitgist._files.importers.reading import NoDataError, Notify, ReadOptions
from bitgist._files.importers.table import Column, Floats, Sheet
from bitgist_shared import limits

CHANNEL, TIME, LABEL, GROUP, PART, SKIP = "channel", "time", "label", "group", "part", "skip"

# Matched against a heading's words in lower case, run together.
_SUFFIX = "(id|name|label|type|no|nr|num|number|index)?"
_LABEL = re.compile(
    "(label|labels|class|activity|gesture|target|category|species|exercise|action|annotation"
    f"|klasse|classe|clase|aktivität|activité|actividad|etiqueta|étiquette){_SUFFIX}"
)
_WEAK_LABEL = re.compile("state|status|motion|movement|mode|name|type|tag|letter|digit|condition")
_GROUP = re.compile(f"(group|subject|user|person|participant|volunteer){_SUFFIX}")
_PART = re.compile(
    f"(take|recording|session|trial|segment|series|run|rep|repetition|window|file){_SUFFIX}"
)
_ORIGIN = re.compile(f"(sensor|device|node){_SUFFIX}")
_COUNTER = re.compile(
    rf"(sample|packet|frame|row|line|record|measurement|seq|sequence)s?(count|counter)?{_SUFFIX}"
    r"|index|idx|id|i|n|no|nr|count|counter|vector|unnamed\d+|level0"
)
_TIME_WORD = re.compile(
    "times?|timestamps?|stamp|datetime|date|elapsed|epoch|uptime|clock|ticks?|utc|unix"
    "|zeit|zeitstempel|temps|tiempo|tempo|tijd|czas|čas|время|时间|時間|시간"
)
_MAGNITUDE = re.compile(r"absol\w*|abs|magnitude|norm|resultant|svm|total")
_SHORT_MAGNITUDE = re.compile("mag|tgf|[abw]t|(a|acc|accel|g|gyro)mag")


@dataclass(eq=False)
class Field:
    """One column, and what its first rows show."""

    at: int
    name: str
    unit: str
    spelling: Spelling
    cells: Column
    values: Floats  # NaN where a cell is no number
    kind: str  # "number", "clock", "text" or "empty"
    role: str = ""
    given: bool = False  # by --columns, so nothing is to be guessed
    key: str = field(init=False, default="")

    def __post_init__(self) -> None:
        self.key = "".join(words(self.name))

    @property
    def title(self) -> str:
        return repr(self.name) if self.name else f"column {self.at + 1}"

    @property
    def steps(self) -> Floats:
        return np.diff(self.values[~np.isnan(self.values)])

    @property
    def rises(self) -> bool:
        """As time does, which may stand still or start again."""
        up, down = np.sum(self.steps > 0), np.sum(self.steps < 0)
        return bool(up > 0 and up >= 4 * down)

    @property
    def changes(self) -> float:
        """The share of rows that differ from the one before."""
        return float(np.mean(self.cells[1:] != self.cells[:-1])) if len(self.cells) > 1 else 0.0

    @property
    def time_unit(self) -> str:
        units = (self.unit, *map(known_unit, words(self.name)))
        return next((unit for unit in units if unit in SECONDS), "")


def find_fields(sheet: Sheet, options: ReadOptions, notify: Notify) -> list[Field]:
    if not len(sheet.head.lines):
        raise NoDataError("has no rows; export it again")
    spellings = find_spellings(sheet.head.columns, options.decimal)
    fields = [
        _field(at, heading, spelling, cells)
        for at, (heading, spelling, cells) in enumerate(
            zip(sheet.headings, spellings, sheet.head.columns, strict=True)
        )
    ]
    own = fields[: len(fields) - sheet.stamped]
    wanted = _apply_columns(own, options.columns)
    for one in own:
        one.role = one.role or _role_by_name(one, options.vectors)
    _settle_label(own, options, notify)
    _settle_counters(own, options, notify)
    for one in own:
        if wanted and one.role in ("", CHANNEL):
            one.role = CHANNEL if one.given else SKIP
        elif not one.role and one.kind == "number":
            one.role = CHANNEL
        elif not one.role and (one.name or one.kind != "empty"):
            remedy = "; --columns can name it 'label'" if one.kind == "text" else ""
            notify(f"left out {one.title}, which holds no numbers{remedy}")
    _drop_derived(own, notify)
    if sheet.stamped and not any(one.role == TIME and one.rises for one in own):
        fields[-1].role, fields[-1].name = TIME, "the serial monitor's time"
    return fields


def _field(at: int, heading: str, spelling: Spelling, cells: Column) -> Field:
    name, unit = split_unit(heading)
    values, unreadable = read_numbers(cells, spelling)
    numbers = int(np.sum(~np.isnan(values)))
    kind = "number" if numbers > len(unreadable) else "text" if unreadable else "empty"
    if kind == "text" and 2 * sum(map(is_clock, cells[unreadable[:9]])) > len(unreadable[:9]):
        kind, values = "clock", ClockReader().read(cells)
    return Field(at, name, unit or spelling.unit, spelling, cells, values, kind)


def _apply_columns(fields: list[Field], columns: tuple[str, ...]) -> bool:
    """Follow --columns. True if it picks channels by heading, and does not name every column."""
    if not columns:
        return False
    by_key = {one.key: one for one in fields if not is_placeholder(one.name)}
    keys = ["".join(words(split_unit(name)[0])) for name in columns]
    if all(key in by_key for key in keys):
        for key in keys:
            by_key[key].given = True
        return True
    while len(fields) > len(columns) and fields[-1].kind == "empty" and not fields[-1].name:
        fields = fields[:-1]
    names = list(columns)
    if "..." in names:
        at = names.index("...")
        names[at : at + 1] = ["..."] * (len(fields) - len(names) + 1)
    if len(names) != len(fields):
        found = ", ".join(one.name for one in fields[:12])
        raise BitgistError(
            f"has {len(fields)} columns{f' ({found})' if by_key else ''}, and --columns names "
            f"{len(columns)}; name each one, with 'skip' for any to leave out"
        )
    for one, heading in zip(fields, names, strict=True):
        if heading.lower() in ("", "-", "_", SKIP, "ignore"):
            one.role = SKIP
        elif heading != "...":
            one.name, unit = split_unit(heading)
            one.key, one.unit, one.given = "".join(words(one.name)), unit or one.unit, True
            one.role = _role_by_name(one, vectors=False) or CHANNEL
            if one.role in (CHANNEL, TIME) and one.kind in ("text", "empty"):
                raise BitgistError(
                    f"has no numbers in column {one.at + 1}, which --columns calls {heading!r}; "
                    "call it 'label', 'group' or 'skip'"
                )
    return False


def _role_by_name(one: Field, vectors: bool) -> str:
    if axis_of(one.name) and one.kind != "clock":
        return ""
    for form, role in ((_LABEL, LABEL), (_GROUP, GROUP), (_PART, PART), (_ORIGIN, PART)):
        if form.fullmatch(one.key):
            return role
    if one.kind == "clock":
        return TIME
    if one.kind != "number":
        return SKIP if one.key == "date" else ""
    if one.key in ("time", "timestamp") and not vectors:
        return TIME
    timely = any(map(_TIME_WORD.fullmatch, words(one.name))) or "timestamp" in one.key
    if timely or one.time_unit or one.key in ("t", "ts"):
        # "T" may be a temperature, and a vector's features may be durations.
        if one.rises or (one.given and not one.time_unit):
            return TIME
        if not vectors and (timely or one.time_unit) and not np.any(one.steps > 0):
            return TIME
    if _COUNTER.fullmatch(one.key) or (one.name == "#"):
        if one.rises and one.changes > 0.5:
            return SKIP
        if one.key.endswith(("id", "index")) or (one.given and one.key != "n"):
            return SKIP if vectors or one.changes > 0.5 else PART
    return ""


def _settle_label(fields: list[Field], options: ReadOptions, notify: Notify) -> None:
    """Leave at most one label column: one that is named so, or else one that can only be it."""
    named = [one for one in fields if one.role == LABEL]
    free = [one for one in fields if not one.role]
    texts = [one for one in free if one.kind == "text" and not _is_date(one)]
    has_axes = sum(bool(axis_of(one.name)) and one.key in ("x", "z") for one in fields) > 0
    plain_table = not has_axes and not any(one.role == TIME for one in fields)
    candidates = (
        sorted(named, key=lambda one: (not one.given, one.kind != "text", one.key != LABEL))
        or [one for one in texts if _WEAK_LABEL.fullmatch(one.key)]
        or [one for one in free if one.key == "y" and not has_axes and _is_classes(one)]
        or [one for one in texts if len(texts) == 1 and _repeats(one) and not one.name]
        or [one for one in texts if len(texts) == 1 and _repeats(one) and options.vectors]
        or [one for one in texts if len(texts) == 1 and _repeats(one) and _varies(one)]
        * plain_table
    )
    for one in named:
        one.role = SKIP
    if candidates:
        candidates[0].role = LABEL
        if not named or len(named) > 1:
            notify(f"labels are taken from {candidates[0].title}; --columns can say otherwise")


def _is_date(one: Field) -> bool:
    return bool(re.fullmatch(r"\s*\d+[-/.]\d+[-/.]\d+\s*", one.cells[0]))


def _is_classes(one: Field) -> bool:
    return one.kind == "text" or (bool(np.all(one.values % 1 == 0)) and _repeats(one))


def _repeats(one: Field) -> bool:
    distinct = len(set(one.cells))
    filled = sum(not is_empty(str(cell)) for cell in one.cells)
    return distinct <= min(limits.CLASSES, max(2, filled / 2)) and 2 * filled > len(one.cells)


def _varies(one: Field) -> bool:
    return len(set(one.cells)) > 1


def _settle_counters(fields: list[Field], options: ReadOptions, notify: Notify) -> None:
    """Find the row numbers and the time among leading columns whose names say nothing."""
    numeric = [one for one in fields if not one.role and one.kind == "number"]
    headed = any(one.name for one in fields)
    for one in numeric[: min(2, len(numeric) - 1)]:
        steps = one.steps
        if axis_of(one.name) or one.given or not len(steps):
            return
        counts = np.mean(steps == 1) > 0.9 and len(steps) >= 5
        if counts or (headed and one.at == 0 and not one.name and np.all(one.values % 1 == 0)):
            one.role = SKIP
            notify(f"left out {one.title}, which numbers the rows")
            continue
        usual = np.median(steps)
        steady = np.mean(steps > 0) > 0.95 and np.mean(np.abs(steps - usual) < usual / 2) > 0.7
        if not steady or len(steps) < 5 or options.vectors:
            return
        if any(other.role == TIME for other in fields) and one.name:
            return
        one.role = TIME
        notify(f"{one.title} rises steadily and is taken as the time; --columns can say otherwise")


def _drop_derived(fields: list[Field], notify: Notify) -> None:
    """Beside three axes, leave out their magnitude, and readings that only some rows have."""
    channels = [one for one in fields if one.role == CHANNEL]
    axes = [one for one in channels if axis_of(one.name)]
    if len(channels) > 4 * limits.CHANNELS:
        return
    triples = [channels[at : at + 3] for at in range(len(channels) - 2)]
    norms = [np.sqrt(sum(one.values**2 for one in triple)) for triple in triples]
    for one in channels:
        if one in axes or one.given:
            continue
        by_name = any(map(_MAGNITUDE.fullmatch, words(one.name))) or "|" in one.name
        by_name = len(axes) > 1 and (by_name or bool(_SHORT_MAGNITUDE.fullmatch(one.key)))
        if by_name or any(_is_norm(one, *pair) for pair in zip(triples, norms, strict=True)):
            one.role = SKIP
            notify(f"left out {one.title}, a magnitude")
        elif len(axes) > 1 and np.mean(np.isnan(one.values)) > 0.8:
            one.role = SKIP
            notify(f"left out {one.title}, which is empty in most rows")


def _is_norm(one: Field, triple: list[Field], norm: Floats) -> bool:
    if one in triple or len(norm) < 8 or not np.std(norm) > 0:
        return False
    return bool(np.max(np.abs(one.values - norm)) < min(0.1 * np.std(norm), 0.01 * np.mean(norm)))
