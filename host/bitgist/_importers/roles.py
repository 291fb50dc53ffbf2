"""Step 2: the role of each column, from the flags, else from its name and its values."""

import re

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of, is_placeholder, split_unit, words
from bitgist._importers import clock
from bitgist._importers.columns import Column, Hint, role_of_name
from bitgist._importers.table import ReadOptions, Role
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


def follow_flags(columns: list[Column], options: ReadOptions) -> None:
    """Roles from --columns, and from the flag of each role."""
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
            one.role, one.reason = _by_name(one, False, False) or "channel", "a flag"


def assign_roles(columns: list[Column], options: ReadOptions, notify: Notify) -> None:
    picked = any(one.given and not one.role for one in columns)
    beside_axes = sum(bool(axis_of(one.name)) for one in columns) > 1 and not options.vectors

    def settle(one: Column, role: Role, reason: str, hint: str = "") -> None:
        one.role, one.reason = role, reason
        what = (
            f"left out {one.title}" if role == "ignored" else f"{one.title} is taken as the {role}"
        )
        notify(f"{what}, as {reason}{hint}")

    for one in columns:
        if not one.role and (role := _by_name(one, options.vectors, beside_axes)):
            one.role, one.reason = role, "its values" if one.kind == "clock" else "its name"
    if label := _label(columns, options):
        if label.role != "label" or sum(one.role == "label" for one in columns) > 1:
            settle(label, "label", "it holds a few classes", " (see --label-column)")
        if label.kind == "empty" and not options.label:
            notify(f"its label column ({label.title}) is empty, so its name or folder is the label")
    for one in columns:
        one.role = "ignored" if one.role == "label" and one is not label else one.role
    free = [one for one in columns if not one.role and one.kind == "number"]
    headed = any(one.name and not one.given for one in columns)
    signal = any(axis_of(one.name) or one.climb != "evenly" for one in free)
    # Of vectors, only the first may be an index.
    wide = options.vectors or len(free) > 2 * limits.CHANNELS
    doubtful = [one for one in free[: 1 if wide else None] if signal and not axis_of(one.name)]
    found = {one: _by_values(one, one is free[0], headed, beside_axes) for one in doubtful}
    # Beside a clock, a counter of samples has the smaller whole steps.
    for one in sorted(filter(found.get, found), key=lambda o: (o.is_whole, -np.ptp(o.known))):
        clocked = found[one] == "time" and not options.vectors
        counts = one.is_whole and one.climb == "evenly"
        if clocked and not any(other.role == "time" for other in columns):
            settle(one, "time", "it rises like a clock", " (see --time-column)")
        elif found[one] == "counter" or (clocked and (beside_axes or counts or not one.name)):
            settle(one, "ignored", "it counts rows or time", " (see --channel-columns)")
    time = next((one for one in columns if one.role == "time"), None)
    for one in columns:
        if one.role:
            continue
        if one.kind == "text" and not (picked and not one.given) and _is_reading(one, beside_axes):
            raise BitgistError(
                f"has no numbers for {one.title}, but {one.cells[0][:40]!r}; write them as -12.5, "
                "or pick the other channels with --columns"
            )
        if one.kind != "number" or (picked and not one.given):
            one.role, one.reason = "ignored", "a flag" if picked else "it holds no numbers"
            if not picked and (one.name or one.kind != "empty"):
                settle(one, "ignored", one.reason, " (see --label-column)" * (one.kind == "text"))
        elif headed or options.columns or not _is_code(one, columns, time, options):
            one.role, one.reason = "channel", "it holds numbers"
        elif (time and one.at < time.at) or _numbers_classes(one, free):
            raise BitgistError(
                f"has no header, and {one.title} may be a subject, a label or a channel; name the "
                "columns with --columns, as in group,label,time,x,y,z or ...,label"
            )
        else:
            one.role, one.reason = "channel", "its few values seem to be no classes"
            notify(f"{one.title} is taken as a channel, as {one.reason} (see --label-column)")
    channels = [one for one in columns if one.role == "channel"]
    for one, reason in _spare(channels, options.vectors).items():
        one.role, one.reason = "ignored", reason
    for reason in dict.fromkeys(one.reason for one in channels if one.role == "ignored"):
        titles = ", ".join(one.title for one in channels if one.reason == reason)
        notify(f"left out {titles}, as {reason} (see --channel-columns)")


def _is_reading(one: Column, beside_axes: bool) -> bool:
    """Whether a column of text has measurements in it, which must not be dropped."""
    hidden = re.search(r"(^|[\s:=(\[])-?\d+\.\d+([\s,)\]}*]|$)", one.cells[len(one.cells) // 2])
    return bool(axis_of(one.name) or (hidden and not beside_axes and one.changes > 0.5))


def _is_code(one: Column, columns: list[Column], time: Column | None, options: ReadOptions) -> bool:
    """Whether a column with no heading is like the number of a class or a subject."""
    if time and one.at < time.at:
        return one.is_whole and one.changes < 0.05
    others = [
        o for o in columns if o.kind == "number" and o.role in ("", "channel") and o is not one
    ]
    if len(others) < 3 or others[0].at < one.at < others[-1].at or options.label:
        return False
    if not one.is_whole or any(other.role == "label" for other in columns):
        return False
    apart = all(o.changes > 0.5 > 25 * one.changes or not o.is_whole for o in others)
    return apart and 1 < len(set(one.known)) <= min(32, len(one.known) / 4)


def _numbers_classes(one: Column, numeric: list[Column]) -> bool:
    """Classes count from 0 or 1, and last while a signal does. 0 and one more are a button."""
    restless = one.changes > 0.25 and any(o.steps.std() < o.known.std() for o in numeric)
    return one.known.min() in (0, 1) and len({*one.known} - {0}) > 1 and not restless


def _by_name(one: Column, vectors: bool, beside_axes: bool) -> Role:
    """The role that a name suggests, if the values bear it out."""
    role = role_of_name(one.name)
    if one.kind == "clock":
        return "time"
    if axis_of(one.name) and not any(map(role_of_name, words(one.name))):
        return ""
    if role in ("label", "group", "take", "device") and (
        one.is_whole or one.key in ("label", "target")
    ):
        is_feature = (
            vectors and role in ("take", "device") and one.kind == "number" and not one.rises
        )
        is_reading = role == "device" and one.kind == "number" and len(set(one.known)) > 64
        return "" if is_feature or (is_reading and one.changes > 0.2) else role
    if one.kind == "text" and role == "counter" and one.changes < 0.5 and not vectors:
        return "take"  # as sequence_id
    if one.kind != "number":
        return "ignored" if one.key == "date" else ""
    # "T" may be a temperature, and a vector's features may be durations.
    doubtful = one.unit or (one.changes < 0.2 and not (one.name == "t" and one.climb))
    if one.key == "t" and not one.time_unit and one.at and doubtful:
        return "time" if one.rises and clock.date_unit(one.known) else ""
    if role == "time" or (one.time_unit and role != "status"):
        if vectors:
            return "time" if one.rises and len(one.steps) >= 5 else ""
        if one.key in _CLOCKS or one.rises or not np.any(one.steps > 0):
            return "time"
        distinct = beside_axes and len(set(one.known)) > 0.9 * len(one.known)
        return "time" if role == "time" and (one.given or distinct) else ""
    if role == "counter":
        if (one.rises and one.changes > 0.5) or (one.is_whole and one.climb):
            return "ignored"
        if one.key.endswith(("id", "index")) or (one.given and one.key != "n"):
            return "ignored" if vectors or one.changes > 0.5 else "take"
        return "ignored" if beside_axes and one.is_whole else ""
    is_interval = re.match("d|time|interval", one.key) and not vectors
    return (
        "ignored" if role == "status" and (is_interval or (beside_axes and not one.given)) else ""
    )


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
        likely = (
            first or beside_axes or len(one.steps) > (30 if one.is_whole or not headed else 100)
        )
    else:
        likely = bool(one.climb) and (beside_axes or (one.is_whole and len(one.steps) > 100))
    if not likely:
        return ""
    up = one.steps[one.steps > 0]
    return "counter" if one.is_whole and up.min() == 1 and up.mean() <= 3 else "time"


def _label(columns: list[Column], options: ReadOptions) -> Column | None:
    """The column that is named so, or else one that can only be it."""
    if named := [one for one in columns if one.role == "label"]:
        return min(named, key=lambda one: (not one.given, one.kind != "text", one.key != "label"))
    free = [one for one in columns if not one.role]
    texts = [one for one in free if one.kind == "text" and not _is_tag(one)]
    has_x = any(one.key in ("x", "z") for one in columns)
    is_signal = (
        any(one.role == "time" or axis_of(one.name) for one in columns) and not options.vectors
    )
    lone = texts if len(texts) == 1 and _is_classes(texts[0]) else []
    candidates = (
        [one for one in texts if _WEAK_LABEL.fullmatch(one.key)]
        or [one for one in free if one.key == "y" and not has_x and _is_classes(one)]
        or [one for one in lone if not one.name or options.vectors]
        or [one for one in lone if not is_signal and one.changes]
    )
    return next(iter(candidates), None)


def _is_tag(one: Column) -> bool:
    """A date, an address, or the word with which a logger starts each line."""
    tag = r"\d+([-/.]\d+){2,3}|\w\w([-:]\w\w){5}|\$\w+|imu|acc|accel|data"
    return bool(re.fullmatch(tag, one.cells[0].strip(), re.IGNORECASE))


def _is_classes(one: Column) -> bool:
    filled = np.count_nonzero(one.cells != "")
    few = len(set(one.cells)) <= min(limits.CLASSES, max(2, filled / 2))
    named = one.key == "y" and one.kind == "text"
    return named or bool(few and one.is_whole and 2 * filled > len(one.cells))


def _spare(channels: list[Column], vectors: bool) -> dict[Column, str]:
    """Magnitudes, annotations, readings that few rows have, and what a take has no room for."""
    axes = {one: axis for one in channels if (axis := axis_of(one.name))}
    spare = {}
    for at, one in enumerate(channels if len(channels) <= 4 * limits.CHANNELS else ()):
        if one in axes or one.given:
            continue
        by_name = any(map(_MAGNITUDE.fullmatch, words(one.name))) or "|" in one.name
        by_name = len(axes) > 1 and (by_name or bool(_SHORT_MAGNITUDE.fullmatch(one.key)))
        others = channels[:at] + channels[at + 1 :]
        positive = len(one.known) > 7 and one.known.min() >= 0
        triples = (others[first : first + 3] for first in range(len(others) - 2) if positive)
        if by_name or any(_is_norm(one, triple) for triple in triples):
            spare[one] = "it is a magnitude"
        elif others and one.is_whole and _ANNOTATION.fullmatch(one.key) and not vectors:
            spare[one] = "it is an annotation"
        elif len(axes) > 1 and len(one.known) < 0.2 * len(one.values):
            spare[one] = "it is empty in most rows"
    motion = [one for one, axis in axes.items() if axis.sensor in _MOTION and not axis.place]
    if len(channels) - len(spare) > limits.CHANNELS and len(motion) >= 3 and not vectors:
        crowded = (one for one in channels if one not in motion and not one.given)
        spare |= dict.fromkeys(crowded, f"a take holds {limits.CHANNELS} channels at most")
    return spare


def _is_norm(one: Column, triple: list[Column]) -> bool:
    norm = np.sqrt(sum(other.values**2 for other in triple))
    return bool(np.max(np.abs(one.values - norm)) < min(0.1 * np.std(norm), 0.01 * np.mean(norm)))
