"""Decides what each column of a sheet is: a channel, the time, a label, or nothing of use."""

import re

import numpy as np

from bitgist._errors import BitgistError
from bitgist._files.importers.channels import axis_of, is_placeholder, split_unit, words
from bitgist._files.importers.fields import CHANNEL, GROUP, LABEL, PART, SKIP, TIME, Field
from bitgist._files.importers.numbers import is_empty
from bitgist._files.importers.reading import Notify, ReadOptions
from bitgist._files.importers.table import Floats
from bitgist_shared import limits

# Matched against a heading's words in lower case, run together.
_SUFFIX = "(id|name|label|type|no|nr|num|number|index)?"
_LABEL = re.compile(
    "(label|labels|class|activity|gesture|target|category|species|exercise|action|annotation"
    f"|klasse|classe|clase|aktivität|activité|actividad|etiqueta|étiquette){_SUFFIX}"
)
_WEAK_LABEL = re.compile("state|motion|movement|letter|condition")
_GROUP = re.compile(f"(group|subject|user|person|participant|volunteer){_SUFFIX}")
_PART = re.compile(
    f"(take|recording|session|trial|segment|series|run|rep|repetition|window|file){_SUFFIX}"
)
_ORIGIN = re.compile(f"(sensor|device|node){_SUFFIX}")
_COUNTER = re.compile(
    rf"(sample|packet|frame|row|line|record|measurement|seq|sequence)s?(count|counter)?{_SUFFIX}"
    r"|index|idx|id|i|n|no|nr|count|counter|unnamed\d+|level0"
)
_TIME_WORD = re.compile(
    "times?|timestamps?|stamp|datetime|date|elapsed|epoch|uptime|clock|ticks?|utc|unix"
    "|zeit|zeitstempel|temps|tiempo|tempo|tijd|czas|čas|время|时间|時間|시간"
)
_INTERVAL = re.compile("(dt|delta|deltat|deltatime|timedelta|interval)(s|ms|us)?")
_MAGNITUDE = re.compile(r"absol\w*|abs|magnitude|norm|resultant|svm|total")
_SHORT_MAGNITUDE = re.compile("mag|tgf|[abw]t|(a|acc|accel|g|gyro)mag")


def assign_roles(fields: list[Field], stamped: bool, options: ReadOptions, notify: Notify) -> None:
    own = fields[: len(fields) - stamped]
    headed = any(one.name for one in own)
    wanted = _apply_columns(own, options.columns)
    for one in own:
        one.role = one.role or _role_by_name(one, options.vectors)
    _settle_label(own, options, notify)
    _settle_counters(own, headed, options.vectors, notify)
    for one in own:
        if wanted and one.role in ("", CHANNEL):
            one.role = CHANNEL if one.given else SKIP
        elif not one.role and one.kind == "number":
            one.role = CHANNEL
        elif not one.role and one.kind == "text" and axis_of(one.name):
            raise BitgistError(
                f"has no numbers for {one.title}, but {one.cells[0][:40]!r}; write them as -12.5, "
                "or pick the other channels with --columns"
            )
        elif not one.role and (one.name or one.kind != "empty"):
            remedy = "; --columns can name it 'label'" if one.kind == "text" else ""
            notify(f"left out {one.title}, which holds no numbers{remedy}")
    _drop_derived(own, notify)
    for one in own:
        if not one.role and one.kind == "text" and not options.vectors:
            _refuse_interleaved(one, [other for other in own if other.role == CHANNEL])
    if stamped and not any(one.role == TIME and one.rises for one in own):
        fields[-1].role, fields[-1].name = TIME, "the serial monitor's time"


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
        if form.fullmatch(one.key) and (one.is_whole or one.key in (LABEL, "target")):
            is_feature = vectors and role == PART and one.kind == "number" and not one.rises
            return "" if is_feature else role
    if one.kind == "clock":
        return TIME
    if one.kind != "number":
        return SKIP if one.key == "date" else ""
    if one.key in ("time", "timestamp") and not vectors:
        return TIME
    if _INTERVAL.fullmatch(one.key) and not vectors:
        return SKIP
    timely = any(map(_TIME_WORD.fullmatch, words(one.name))) or "timestamp" in one.key
    # "T" may be a temperature, and a vector's features may be durations.
    timely |= one.key in ("t", "ts") and not one.unit and (one.at == 0 or one.changes > 0.5)
    if timely or one.time_unit:
        if one.rises and (len(one.steps) >= 5 or not vectors):
            return TIME
        if not vectors and ((one.given and timely) or not np.any(one.steps > 0)):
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
    has_x = any(one.key in ("x", "z") for one in fields)
    is_signal = any(one.role == TIME or axis_of(one.name) for one in fields) and not options.vectors
    lone = texts if len(texts) == 1 and _repeats(texts[0]) else []
    candidates = (
        sorted(named, key=lambda one: (not one.given, one.kind != "text", one.key != LABEL))
        or [one for one in texts if _WEAK_LABEL.fullmatch(one.key)]
        or [one for one in free if one.key == "y" and not has_x and _is_classes(one)]
        or [one for one in lone if not one.name or options.vectors]
        or [one for one in lone if not is_signal and len(set(one.cells)) > 1]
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
    return one.kind == "text" or (one.is_whole and _repeats(one))


def _repeats(one: Field) -> bool:
    distinct = len(set(one.cells))
    filled = sum(not is_empty(str(cell)) for cell in one.cells)
    return distinct <= min(limits.CLASSES, max(2, filled / 2)) and 2 * filled > len(one.cells)


def _settle_counters(fields: list[Field], headed: bool, vectors: bool, notify: Notify) -> None:
    """Find the row numbers and the time among columns whose names say nothing."""
    numeric = [one for one in fields if not one.role and one.kind == "number"]
    # Under a header, only the first such column is in doubt. Of vectors, it may be an index.
    doubtful = numeric[: 1 if headed or vectors or len(numeric) > 2 * limits.CHANNELS else None]
    if all(one.is_steady for one in numeric):
        doubtful = [one for one in doubtful if headed and not one.name and len(numeric) > 1]
    for one in doubtful:
        timed = vectors or any(other.role == TIME for other in fields)
        is_index = headed and one.at == 0 and not one.name  # as pandas and R write one
        if axis_of(one.name) or one.given:
            continue
        if one.is_steady and np.median(one.steps) == 1 and one.is_whole:
            one.role = SKIP
        elif one.is_steady and not timed and (one is numeric[0] or len(one.steps) > 30):
            one.role = TIME
            notify(f"{one.title} rises steadily and is taken as the time (see --columns)")
        elif is_index and (one.is_whole or one.is_steady):
            one.role = SKIP
        if one.role == SKIP:
            notify(f"left out {one.title}, which numbers the rows")
    time = next((one for one in fields if one.role == TIME), None)
    for one in numeric if time and not headed else ():
        if time and one.at < time.at and not one.role and one.is_whole and one.changes < 0.05:
            raise BitgistError(
                f"has no header, and {one.title} may be a subject, a label or a channel; name the "
                "columns with --columns, as in group,label,time,x,y,z"
            )


def _refuse_interleaved(tag: Field, channels: list[Field]) -> None:
    """Rows of several sensors in turn, told apart only by this text, are not one signal."""
    rows = tag.cells == tag.cells[0]
    if tag.changes < 0.4 or rows.sum() < max(8, len(rows) / 8) or not channels:
        return
    values = np.nan_to_num(np.stack([one.values for one in channels], axis=1))
    if np.abs(np.diff(values, axis=0)).mean() > 2 * np.abs(np.diff(values[rows], axis=0)).mean():
        raise BitgistError(
            f"mixes rows of several kinds, told apart by {tag.title}; give each sensor columns or "
            "a file of its own, or call that column 'label' with --columns"
        )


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
