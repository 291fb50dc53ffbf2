"""NumPy and MATLAB files. Nothing is ever unpickled."""

import io
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import named
from bitgist._importers import windows
from bitgist._importers.columns import texts
from bitgist._importers.sources import NoDataError, Source, parsing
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


def read_npy(source: Source, options: ReadOptions) -> list[Table] | Recording:
    labels = None
    for companion in source.companions:
        note(f"labels are taken from {companion.name}")
        labels = _labels(_load(companion), None)
    # A file is mapped afresh for each block, or its pages would pile up.
    load = partial(_load, source) if source.path else partial(np.asarray, _load(source))
    return _read(load, options, None, labels)


def _load(source: Source) -> Array:
    with parsing("a NumPy file", "save it again with numpy.save"), source.open() as file:
        with suppress(ValueError):
            array = np.load(source.path, "r") if source.path else np.load(io.BytesIO(file.read()))
            return np.asarray(array[...])
        # Its writer may have been stopped, which leaves the whole rows before that.
        file.seek(np.lib.format.MAGIC_LEN)
        shape, by_column, kind = np.lib.format.read_array_header_1_0(file)
        if by_column or kind.hasobject:
            raise ValueError("Python objects" if kind.hasobject else "no whole rows")
        data, size = file.read(), kind.itemsize * math.prod(shape[1:])
        note(f"is shorter than its header says; reading the {len(data) // size:,} rows it has")
        return np.frombuffer(data[: len(data) // size * size], kind).reshape(-1, *shape[1:])


def read_npz(source: Source, options: ReadOptions) -> list[Table] | Recording:
    with parsing("a NumPy file", "save it again with numpy.savez"), source.open() as file:
        arrays = {key: np.asarray(array) for key, array in np.lib.npyio.NpzFile(file).items()}
    return _read_named(arrays, options)


def read_mat(source: Source, options: ReadOptions) -> list[Table] | Recording:
    from scipy.io import loadmat

    def variables(struct: dict[str, Any], above: str = "") -> Iterator[tuple[str, Array]]:
        for key, value in struct.items():
            name = re.sub(r"^X\d+_", "", key)  # MATLAB's name for the number of a recording
            if isinstance(value, dict):
                yield from variables(value, f"{name} " if above or len(own) > 1 else "")
            elif not key.startswith("__"):
                yield above + name, np.asarray(value)

    with parsing("a MAT-file up to version 7", "save it with -v7"), source.open() as file:
        loaded = loadmat(io.BytesIO(file.read()), simplify_cells=True)
        own = [key for key, value in loaded.items() if isinstance(value, dict)]
        found = list(variables(loaded))
    if len(arrays := dict(found)) < len(found):
        raise BitgistError("holds several recordings; save each in a file of its own")
    return _read_named(arrays, options)


def _read_named(arrays: dict[str, Array], options: ReadOptions) -> list[Table] | Recording:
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
            return _read(lambda: next(iter(series.values())), options, rate_hz)
        if columns := _side_by_side(series, longest):
            return [Table.of(columns, columns.values(), rate_hz)]
    if values is None:
        raise NoDataError(f"has no array X among {[*arrays][:9]}; save data as X, and labels as y")
    labels, groups = find(LABELS), find(GROUPS)
    labels = None if labels is None else _labels(labels, find(_CLASSES))
    groups = None if groups is None else texts(groups.ravel())
    return _read(lambda: values, options, rate_hz, labels, groups)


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


def _labels(labels: Array, classes: Array | None) -> Array:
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


def _read(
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
        return Recording(*channels, windows.each_a_take(blocks()), rate_hz)
    if not as_rows:
        return [Table([""] * width, lambda: (Rows.of(one.values.T) for one in blocks()), rate_hz)]
    recording = Recording(*named(width, options.columns), blocks(), rate_hz)
    if layout := not options.vectors and windows.row_layout(recording.names, options, np.empty(0)):
        return windows.unfold(recording, layout)
    recording.vectors = options.vectors or not (options.rate or rate_hz) or width > limits.CHANNELS
    if recording.vectors and not options.vectors:
        note("each row is read as a vector; --rate or --windows says otherwise")
    return recording
