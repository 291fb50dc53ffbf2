"""What an array or a wide row holds, by its names and shape: samples, windows or vectors."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of, named
from bitgist._folder.overlaps import related
from bitgist._importers.columns import texts
from bitgist._importers.sources import NoDataError
from bitgist._importers.table import Array, ReadOptions, Recording, Rows, Samples, Table, finite
from bitgist._words import note
from bitgist_shared import limits

BLOCK_VALUES = 1 << 18  # read at once

RATES = ("rate_hz", "fs", "sample_rate", "samplerate", "sampling_rate", "sr", "rate", "frequency")
_DATA = ("x", "data", "samples", "windows", "features", "signal", "values", "arr_0")
LABELS = ("y", "labels", "label", "target", "targets", "arr_1")
GROUPS = ("groups", "group", "subjects", "subject")
_CLASSES = ("classes", "class_names", "label_names", "target_names")
_TIMES = ("t", "time", "times", "timestamp", "timestamps")
_NUMBERED = re.compile(r"(.*?)[\W_]*t?(\d+)\]?|t?(\d+)[\W_]*(.+)")  # a heading such as x0
_SHORTEST = 4  # samples of a window


def read_named(arrays: dict[str, Array], options: ReadOptions) -> list[Table] | Recording:
    keys = {key.lower(): key for key in arrays}
    split = [part for part in ("train", "test") if any(part in key.split("_") for key in keys)]
    part = options.part if options.part in split else next(iter(split), "")
    if len(split) > 1:
        note(f"comes split into train and test; reading the {part} part")

    def find(names: tuple[str, ...]) -> Array | None:
        spelled = (key for name in names for key in (f"{name}_{part}", f"{part}_{name}", name))
        return next((arrays[keys[key]] for key in spelled if key in keys), None)

    rate, values = find(RATES), find(_DATA)
    stated = rate is not None and rate.size == 1 and rate.dtype.kind in "iuf"
    rate_hz = float(rate.item()) if rate is not None and stated else None
    if values is None or (values.ndim == 1 and len(keys) > 1) or find(_TIMES) is not None:
        longest = max((max(array.shape, default=0) for array in arrays.values()), default=0)
        least = min(limits.CHANNELS, max(1, longest - 1))  # shorter ones are settings
        series = {key: array for key, array in arrays.items() if array.size > least}
        if len(series) == 1:
            return read(lambda: next(iter(series.values())), options, rate_hz)
        if columns := _side_by_side(series, longest):
            return [Table.of(columns, columns.values(), rate_hz)]
    if values is None:
        raise NoDataError(f"has no array X among {[*arrays][:9]}; save data as X, and labels as y")
    labels, groups = find(LABELS), find(GROUPS)
    labels = None if labels is None else labels_of(labels, find(_CLASSES))
    groups = None if groups is None else texts(groups.ravel())
    return read(lambda: values, options, rate_hz, labels, groups)


def _side_by_side(arrays: dict[str, Array], length: int) -> dict[str, Array]:
    """The columns of arrays such as t, acc and gyro, if these are parts of one recording."""
    columns = {}
    for name, array in arrays.items():
        array = array if len(array) == length else array.T
        if array.ndim > 2 or len(array) != length or array.shape[1:] > (limits.CHANNELS,):
            return {}
        if array.ndim == 1:
            wide = any(other.ndim > 1 for other in arrays.values())
            columns["label" if name == "y" and wide else name] = array
            continue
        marks = "xyz" if array.shape[1] == 3 else map(str, range(array.shape[1]))
        title = "" if name.lower() in _DATA else f"{name} "
        columns |= {title + mark: column for mark, column in zip(marks, array.T, strict=True)}
    return columns


def labels_of(labels: Array, classes: Array | None) -> Array:
    if labels.ndim == 2 and labels.shape[1] > 1:
        if labels.dtype.kind not in "biuf" or not np.all((labels != 0).sum(axis=1) == 1):
            raise BitgistError("has several labels for each example; save one, or one-hot rows")
        labels = (labels != 0).argmax(axis=1)
    labels = labels.ravel()
    if classes is not None and labels.dtype.kind in "iuf" and classes.dtype.kind in "US":
        if not np.isin(labels, np.arange(classes.size)).all():
            raise BitgistError(f"has labels outside its {classes.size} classes; count them from 0")
        labels = classes.ravel()[labels.astype(int)]
    return texts(labels)


def read(
    load: Callable[[], Array], options: ReadOptions, rate_hz: float | None, *keys: Array | None
) -> list[Table] | Recording:
    """What an array holds. The `keys` are its labels and its groups, if it has any."""
    array = load()
    if not array.size or not array.ndim:
        raise NoDataError("has no rows; save it again")
    if (names := array.dtype.names) and array.ndim == 1:
        return [Table.of(names, (array[name] for name in names), rate_hz)]
    if array.dtype.kind not in "biuf":
        raise BitgistError(f"holds values of type {array.dtype}; save real numbers")
    for count in {len(key) for key in keys if key is not None} - {len(array)}:
        raise BitgistError(f"has {len(array):,} examples and {count:,} labels or groups; mend it")
    as_windows = array.ndim == 3 and not options.vectors and min(array.shape[1:]) <= limits.CHANNELS
    as_rows = array.ndim > 2 or any(key is not None for key in keys[:1])
    few_rows = not (as_rows or options.vectors or options.windows) and len(array) <= limits.CHANNELS
    turned = array.shape[-1] > limits.CHANNELS and (as_windows or few_rows)
    if turned:
        note(f"its shape {array.shape} is read with time last; --vectors says otherwise")
        array = array.swapaxes(-1, -2)
    shape, width = array.shape, array.size // len(array)
    if width > limits.FEATURES and not as_windows:
        raise BitgistError(f"has {width:,} values in a row, and the limit is {limits.FEATURES:,}")

    def blocks() -> Iterator[Samples]:
        step = max(16, BLOCK_VALUES // width)
        for start in range(0, shape[0], step):
            whole = Samples(load().swapaxes(-1, -2) if turned else load(), None, *keys)
            block = whole.pick(slice(start, start + step))
            values = np.array(block.values, np.float64)
            values = values if as_windows else values.reshape(-1, width)
            yield block._replace(values=finite(values))

    if as_windows:
        channels = named(shape[2], options.columns or options.windows)
        return Recording(*channels, _each_a_take(blocks()), rate_hz)
    if not as_rows:
        return [Table([""] * width, lambda: (Rows.of(one.values.T) for one in blocks()), rate_hz)]
    recording = Recording(*named(width, options.columns), blocks(), rate_hz)
    if layout := not options.vectors and row_layout(recording.names, options, np.empty(0)):
        return unfold(recording, layout)
    recording.vectors = options.vectors or not (options.rate or rate_hz) or width > limits.CHANNELS
    if recording.vectors and not options.vectors:
        note("each row is read as a vector; --rate or --windows says otherwise")
    return recording


class RowLayout(NamedTuple):
    names: list[str]
    places: Array | None  # (time, channel) to column; None if the values must tell
    batches: bool = False  # of one recording, and not windows that each stand alone


def row_layout(headings: list[str], options: ReadOptions, rows: Array) -> RowLayout | None:
    """How a row holds several samples, if headings such as x0, y0, z0, x1 or the options say so."""
    series: dict[str, dict[int, int]] = {}
    unnamed = not any(headings) and len(headings) > 8 and len(rows) > 32 and not options.windows
    for column, heading in enumerate(headings):
        heading = f"{'xyz'[column % 3]}{column // 3}" if unnamed else heading
        if found := _NUMBERED.fullmatch(heading):
            series.setdefault(found[4] or found[1], {})[int(found[2] or found[3])] = column
    lengths = {len(columns) for columns in series.values()}
    if len(series) > 1 and len(lengths) == 1 and max(lengths) * len(series) == len(headings):
        places = np.array([[own[time] for time in sorted(own)] for own in series.values()]).T
        by_axes = all(map(axis_of, series))
        if by_axes and len(places) > 1 and len(rows) > 8:
            # The batches of one signal run on from row to row. Numbered sensors do not.
            batches = np.nan_to_num(rows[:, places])
            within, over = np.diff(batches, axis=1), batches[1:, 0] - batches[:-1, -1]
            slow = np.abs(np.diff(batches, axis=0)).mean()
            if max(np.abs(within).mean(), np.abs(over).mean()) < 0.85 * slow:
                note(f"each row is read as a batch of {len(places)} samples")
                return RowLayout(list(series), places, batches=True)
        wide = by_axes and not unnamed and len(headings) > limits.CHANNELS
        if len(places) >= _SHORTEST and (wide or len(series) == len(options.windows)):
            return RowLayout(list(series), places)
    if not options.windows:
        return None
    if len(headings) % len(options.windows) or len(headings) == len(options.windows):
        raise BitgistError(
            f"has {len(headings):,} values in a row, which do not make a window of "
            f"{len(options.windows)} channels; check --windows, or leave some out with --columns"
        )
    return RowLayout(list(options.windows), None)


def unfold(recording: Recording, layout: RowLayout) -> Recording:
    """The recording with a row for each sample."""

    def windows(places: Array | None) -> Iterator[Samples]:
        for block in recording.blocks:
            places = _smoother(block.values, len(layout.names)) if places is None else places
            yield block._replace(values=block.values[:, places])

    names, units = named(len(layout.names), layout.names)
    if layout.places is not None:
        units = [recording.units[column] for column in layout.places[0]]
    blocks = windows(layout.places)
    blocks = map(_flat, blocks) if layout.batches else _each_a_take(blocks)
    return Recording(names, units, blocks, recording.rate_hz)


def _smoother(rows: Array, channels: int) -> Array:
    """Of x, y, z, x, y, z and x, x, y, y, z, z, the order in which the signals are smoother."""
    columns = np.arange(rows.shape[1])
    interleaved, in_turn = columns.reshape(-1, channels), columns.reshape(channels, -1).T
    if channels == 1:
        return interleaved
    sample = np.nan_to_num(rows[:200])
    # Read wrongly, a channel jumps between sensors, or moves several samples at a time.
    rough = [np.abs(np.diff(sample[:, order], axis=1)).mean() for order in (interleaved, in_turn)]
    if max(rough) < 1.15 * min(rough):
        raise BitgistError("does not show the order in a row; head its columns x0, y0, x1, y1, ...")
    order = "sample by sample" if rough[0] <= rough[1] else "channel by channel"
    note(f"a row is read {order}, which gives the smoother signals")
    return interleaved if rough[0] <= rough[1] else in_turn


def _each_a_take(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """Blocks of samples from blocks whose values are (window, time, channel)."""
    count = 0
    for values, _, labels, groups, *_ in blocks:
        if not count:
            note(f"holds windows of {values.shape[1]:,} samples; each becomes a take")
        if groups is None and len(set(firsts := related(list(values), 24))) < len(values):
            note("its windows overlap; each run of them is held out as one")
            runs = [f"run {hashlib.sha256(values[at].tobytes()).hexdigest()[:8]}" for at in firsts]
            groups = np.array(runs, object)
        yield _flat(Samples(values, None, labels, groups, count + np.arange(len(values))))
        count += len(values)


def _flat(block: Samples) -> Samples:
    windows, length, channels = block.values.shape
    each = block._replace(values=np.empty(windows)).pick(np.arange(windows).repeat(length))
    return each._replace(values=block.values.reshape(-1, channels))
