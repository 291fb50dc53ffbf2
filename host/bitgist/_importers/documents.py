"""JSON and CBOR. However a document nests its samples, each kind of list in it becomes a table."""

import io
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of, choose_sensors, sensor_in, split_unit, unit_of
from bitgist._importers.arrays import GROUPS, LABELS, RATES
from bitgist._importers.columns import role_of_name
from bitgist._importers.sources import NoDataError, Source, parsing
from bitgist._importers.table import Array, ReadOptions, Table, cells_of
from bitgist._importers.text import WHOLE_BYTES, whole_text
from bitgist_shared import limits

Columns = dict[str, list[Any]]
_LONGEST_BATCH = 32  # samples; longer lists are takes, unless their times follow on


class _Run(NamedTuple):
    """One list of samples."""

    columns: Columns
    about: dict[str, Any]  # the plain values in the objects around it
    path: tuple[str, ...]  # the keys that lead to it

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values())))


def read_document(source: Source, options: ReadOptions) -> list[Table]:
    """The tables in one document, or in one for each sample, as a logger appends them."""
    if source.suffix == ".cbor":
        import cbor2

        with parsing("CBOR", "export it again"), source.open() as file:
            data = io.BytesIO(content := file.read(WHOLE_BYTES))
            items = [cbor2.load(data)]
            while b"\xa0" < content[data.tell() : data.tell() + 1] < b"\xc0":  # another map
                items.append(cbor2.load(data))
    elif text := whole_text(source, options.encoding).strip():
        try:
            first, end = json.JSONDecoder().raw_decode(text)
            items = [first, *map(json.loads, filter(str.strip, text[end:].split("\n")))]
        except (ValueError, RecursionError) as error:
            raise BitgistError(f"is not valid JSON ({error}); export it again") from None
    else:
        raise NoDataError("is empty; export it again")
    return tables_in(items if items[1:] else items[0])


def tables_in(document: Any) -> list[Table]:
    with parsing("a document of samples", "export it as CSV"):
        payload = document.get("payload", document) if isinstance(document, dict) else None
        if isinstance(payload, dict) and {"sensors", "values"} <= payload.keys():
            return [_edge_impulse(payload)]
        kinds: dict[tuple[str, ...], list[_Run]] = {}
        for run in _runs(document, {}, ()):
            kinds.setdefault(run.path, []).append(run)
        if not kinds:
            raise NoDataError("has no rows; give a list of rows, or export it as CSV")
        return list(map(_table, kinds.values()))


def _edge_impulse(payload: dict[str, Any]) -> Table:
    sensors, columns = payload["sensors"], _columns(payload["values"])
    if len(sensors) != len(columns):
        raise BitgistError(f"lists {len(sensors)} sensors over rows of {len(columns)}; mend it")
    pairs = ((str(one.get("name") or ""), str(one.get("units") or "")) for one in sensors)
    headings = [f"{split_unit(name)[0]} ({unit_of(unit)})" for name, unit in pairs]
    return Table.of(headings, [*map(_cells, columns.values())], _rate(payload))


def _rate(about: dict[str, Any]) -> float | None:
    numbers = (key for key in about if str(about[key]).replace(".", "", 1).isdecimal())
    stated = {key.lower(): value for key in numbers if (value := float(about[key]))}
    rate = next((stated[key] for key in RATES if key in stated), None)
    return rate or float(f"{1000 / stated.get('interval_ms', np.inf):.6g}") or None


def _is_nested(value: object) -> bool:
    return isinstance(value, list | dict)


def _holds_series(node: object) -> bool:
    """Whether this is more than one sample."""
    if isinstance(node, dict):
        lists = [str(key) for key, value in node.items() if isinstance(value, list)]
        named = any(key.lower() == "samples" or axis_of(key) for key in lists)
        return named or any(map(_holds_series, node.values()))
    return isinstance(node, list) and any(map(_is_nested, node))


def _runs(node: Any, about: dict[str, Any], path: tuple[str, ...]) -> Iterator[_Run]:
    records = node.values() if isinstance(node, dict) and len(node) > 16 else ()
    if records and all(type(one) is dict and "0" not in one for one in records):
        node = node if any(map(_holds_series, records)) else list(records)  # each under its id
    if isinstance(node, list) and any(map(_holds_series, node[:100])):
        names = [child.get("name") if isinstance(child, dict) else None for child in node]
        key = "sensor" if len(choose_sensors([*map(str, names)])) > 1 else "label"
        for name, child in zip(names, node, strict=True):
            named = name and not any(role_of_name(str(own)) == "label" for own in child)
            yield from _runs(child, {key: name} | about if named else about, path)
    elif isinstance(node, list) and node:
        yield _Run(_columns(node), about, path)
    elif isinstance(node, dict):
        if all(isinstance(one, dict) and "0" in one for one in node.values()):  # from pandas
            node = {key: list(column.values()) for key, column in node.items()}
        node = _zipped(node)
        if {"columns", "data"} <= node.keys():
            node = {"data": [dict(zip(node["columns"], row, strict=True)) for row in node["data"]]}
        about = about | {str(key): value for key, value in node.items() if not _is_nested(value)}
        runs = [run for key in node for run in _runs(node[key], about, (*path, str(key)))]
        yield from _side_by_side(runs, about, path)


def _zipped(node: dict[str, Any]) -> dict[str, Any]:
    """The object with a list of recordings and an equally long one of labels made one list."""
    lists = {str(key).lower(): value for key, value in node.items() if isinstance(value, list)}
    data = next((own for own in lists.values() if own and all(map(_holds_series, own))), [])
    flat = {k: v for k, v in lists.items() if len(v) == len(data) and not any(map(_is_nested, v))}
    keys = {"label": (*LABELS, "classes", "gestures", "activities"), "group": GROUPS}
    found = {role: flat[key] for role in keys for key in keys[role][::-1] if key in flat}
    if not data or "label" not in found:
        return node
    found["data"] = data
    each = [{key: own[at] for key, own in found.items()} for at in range(len(data))]
    return {k: v for k, v in node.items() if not _is_nested(v)} | {"recordings": each}


def _side_by_side(runs: list[_Run], about: dict[str, Any], path: tuple[str, ...]) -> list[_Run]:
    """The runs of one object, with equally long lists joined as columns, unless they are tables."""
    longest = max((run.rows for run in runs), default=0)
    long = [run for run in runs if run.rows == longest]
    tables = [run for run in long if len(run.columns) > 1 and not sensor_in(run.path[-1])]
    if len({run.path for run in runs}) < len(runs) or len(tables) > 1:
        return runs
    if any(longest > run.rows > longest / 2 and len(run.columns) == 1 for run in runs):
        raise BitgistError("has columns of unequal lengths; export it again")
    if len(long) < 2:
        return runs
    columns: Columns = {}
    for run in long:
        key, names = run.path[-1], list(run.columns)
        if names == ["0"]:
            names = [key]
        elif sensor_in(key):
            names = [f"{key} {name}" for name in ("xyz" if names == [*"012"] else names)]
        columns |= dict(zip(names, run.columns.values(), strict=True))
    return [_Run(columns, about, path), *(run for run in runs if run.rows < longest)]


def _columns(rows: list[Any]) -> Columns:
    if all(isinstance(row, dict) for row in rows):
        records = [dict(_flattened(row)) for row in rows]
        keys = dict.fromkeys(key for record in records for key in record)
        if len(keys) * len(rows) > 20 * sum(map(len, records)):
            raise NoDataError("has records with little in common; export it as CSV")
        return {key: [record.get(key) for record in records] for key in keys or ["0"]}
    if not any(map(_is_nested, rows)):
        return {"0": rows}
    for at, row in enumerate(rows):
        if not isinstance(row, list) or not row or len(row) != len(rows[0]):
            raise BitgistError(f"has a row ({at + 1}) unlike its first; give all the same values")
    return {str(at): list(column) for at, column in enumerate(zip(*rows, strict=True))}


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        name = f"{prefix}{key}".encode(errors="replace").decode()
        if isinstance(value, list):
            marks = "xyz" if len(value) == 3 else range(limits.FEATURES + 1)
            value = dict(zip(marks, value, strict=False))
        if isinstance(value, dict) and len(name) < 100:
            yield from _flattened(value, f"{name} ")
        else:
            yield name, value


def _cells(values: list[Any]) -> Array:
    plain = all(type(one) is float or (type(one) is int and abs(one) < 1e30) for one in values)
    return cells_of(np.fromiter(values, np.float64 if plain else object))


def _table(runs: list[_Run]) -> Table:
    """Like lists, one after another: the batches of one recording, or else a take each."""
    lengths, (_, about, path) = [run.rows for run in runs], runs[0]
    columns: Columns = {key: [] for run in runs for key in run.columns}
    for key, cells in columns.items():
        cells += (cell for run in runs for cell in run.columns.get(key, [None] * run.rows))
    listed = {role_of_name(key.removesuffix("s")) for key in path}
    batches = max(lengths) < _LONGEST_BATCH / 2 and "take" not in listed
    for key in [key for key in about if key not in columns]:
        role, each = role_of_name(key), _cells([run.about.get(key) for run in runs])
        varies = len(set(each)) > 1
        timed = role == "time" and varies and _follow_on(each, lengths)
        batches |= timed
        if timed or role in ("label", "group") or (role == "device" and varies):
            columns[key] = np.repeat(each, lengths).tolist()
    if len(runs) > 1 and not batches:
        columns["take"] = np.repeat(np.arange(len(runs)), lengths).tolist()
    headings, rate_hz = ["" if key.isdigit() else key for key in columns], _rate(about)
    if path[-2:] == ("recordings", "data") and "icon" in about:  # micro:bit CreateAI
        headings = [f"{name} (g)" if axis_of(name) else name for name in headings]
        # The app's first version took 80 samples or more, and gives both 40 and 50 Hz for them.
        rate_hz = 50.0 if max(lengths) < 80 else None
    table = Table.of(headings, map(_cells, columns.values()), rate_hz)
    table.name = next(filter(sensor_in, path), "".join(path[-1:]))
    return table


def _follow_on(times: Array, lengths: list[int]) -> bool:
    """Whether lists are short, or their clock moves on by just their length each time."""
    periods = np.diff(times) / lengths[:-1] if times.dtype != object else np.empty(0)
    even = len(periods) > 3 and np.mean(np.abs(periods / np.median(periods) - 1) < 0.1) > 0.8
    return bool(even) or max(lengths) <= _LONGEST_BATCH
