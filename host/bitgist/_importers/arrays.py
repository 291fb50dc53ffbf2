"""NumPy and MATLAB files. Nothing is ever unpickled."""

import io
import math
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import named
from bitgist._importers import windows
from bitgist._importers.sources import NoDataError, Source, parsing
from bitgist._importers.table import (
    BLOCK_VALUES,
    Array,
    ReadOptions,
    Recording,
    Samples,
    Table,
    finite,
    rows_of,
    table_of,
    texts,
)
from bitgist._words import note
from bitgist_shared import limits

Load = Callable[[], Array]  # a file is mapped afresh for each block, or its pages would pile up

RATES = ("rate_hz", "fs", "sample_rate", "samplerate", "sampling_rate", "sr", "rate", "frequency")
_DATA = ("x", "data", "samples", "windows", "features", "signal", "values", "arr_0")
LABELS = ("y", "labels", "label", "target", "targets", "arr_1")
GROUPS = ("groups", "group", "subjects", "subject")
_CLASSES = ("classes", "class_names", "label_names", "target_names")
_TIMES = ("t", "time", "times", "timestamp", "timestamps")


def read_npy(source: Source, options: ReadOptions) -> list[Table] | Recording:
    def load(one: Source = source) -> Array:
        with parsing("a NumPy file", "save it again with numpy.save"), one.open() as file:
            try:
                array = np.load(one.path, "r") if one.path else np.load(io.BytesIO(file.read()))
            except ValueError:
                array = _cut_short(file)
                note(f"is shorter than its header says; reading the {len(array):,} rows it has")
            return np.asarray(array[...])

    labels, whole = None, load()
    for companion in source.companions:
        note(f"labels are taken from {companion.name}")
        labels = _labels(load(companion), None)
    return _read(load if source.path else lambda: whole, labels, None, None, options)


def _cut_short(file: IO[bytes]) -> Array:
    """The whole rows of a file whose writer was stopped."""
    file.seek(0)
    np.lib.format.read_magic(file)
    shape, by_column, kind = np.lib.format.read_array_header_1_0(file)
    if by_column or kind.hasobject:
        raise ValueError("Python objects" if kind.hasobject else "no whole rows")
    data, size = file.read(), kind.itemsize * math.prod(shape[1:])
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

    rate = find(RATES)
    stated = rate is not None and rate.size == 1 and rate.dtype.kind in "iuf"
    rate_hz = float(rate.item()) if rate is not None and stated else None
    values = find(_DATA)
    if values is None or (values.ndim == 1 and len(keys) > 1) or find(_TIMES) is not None:
        longest = max((max(array.shape, default=0) for array in arrays.values()), default=0)
        least = min(limits.CHANNELS, max(1, longest - 1))  # shorter ones are settings
        series = {key: array for key, array in arrays.items() if array.size > least}
        if len(series) == 1:
            return _read(lambda: next(iter(series.values())), None, None, rate_hz, options)
        if columns := _side_by_side(series, longest):
            return [table_of(columns, columns.values(), rate_hz)]
    if values is None:
        raise NoDataError(
            f"has the arrays {', '.join(list(arrays)[:9]) or '(none)'}; save the data as X, and "
            "its labels as y"
        )
    labels, groups = find(LABELS), find(GROUPS)
    labels = None if labels is None else _labels(labels, find(_CLASSES))
    groups = None if groups is None else texts(groups.ravel())
    return _read(lambda: values, labels, groups, rate_hz, options)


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
            raise BitgistError(
                f"has labels that are no places in its {classes.size} classes; count them from 0"
            )
        labels = classes.ravel()[labels.astype(int)]
    return texts(labels)


def _read(
    load: Load,
    labels: Array | None,
    groups: Array | None,
    rate_hz: float | None,
    options: ReadOptions,
) -> list[Table] | Recording:
    array = load()
    if not array.size or not array.ndim:
        raise NoDataError("has no rows; save it again")
    if (names := array.dtype.names) and array.ndim == 1:
        return [table_of(names, (array[name] for name in names), rate_hz)]
    if array.dtype.kind not in "biuf":
        raise BitgistError(f"holds values of type {array.dtype}; save real numbers")
    for column in (labels, groups):
        if column is not None and len(column) != len(array):
            raise BitgistError(
                f"has {len(array):,} examples and {len(column):,} labels or groups; save one each"
            )
    as_windows = array.ndim == 3 and not options.vectors and min(array.shape[1:]) <= limits.CHANNELS
    as_rows = labels is not None or array.ndim > 2
    turned = array.shape[-1] > limits.CHANNELS and (
        as_windows
        or not (as_rows or options.vectors or options.windows or len(array) > limits.CHANNELS)
    )
    if turned:
        note(f"its shape {array.shape} is read with time last; --vectors says otherwise")
        array = array.swapaxes(-1, -2)
    shape, width = array.shape, array.size // len(array)
    if width > limits.FEATURES and not as_windows:
        raise BitgistError(f"has {width:,} values in a row, and the limit is {limits.FEATURES:,}")

    def blocks() -> Iterator[Samples]:
        step = max(16, BLOCK_VALUES // width)
        for start in range(0, shape[0], step):
            whole = Samples(load().swapaxes(-1, -2) if turned else load(), None, labels, groups)
            block = whole.pick(slice(start, start + step))
            values = np.array(block.values, np.float64).reshape(-1, width)
            yield block._replace(values=finite(values))

    if as_windows:
        shaped = (one._replace(values=one.values.reshape(-1, *shape[1:])) for one in blocks())
        channels = named(shape[2], options.columns or options.windows)
        return Recording(*channels, windows.each_a_take(shaped), rate_hz)
    if not as_rows:
        return [Table([""] * width, lambda: (rows_of(one.values.T) for one in blocks()), rate_hz)]
    recording = Recording(*named(width, options.columns), blocks(), rate_hz)
    layout = not options.vectors and windows.row_layout(recording.names, options, np.empty(0))
    if layout:
        return windows.unfold(recording, layout)
    recording.vectors = options.vectors or not (options.rate or rate_hz) or width > limits.CHANNELS
    if recording.vectors and not options.vectors:
        note("each row is read as a vector; --rate or --windows says otherwise")
    return recording
