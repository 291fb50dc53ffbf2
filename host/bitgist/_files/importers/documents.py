"""JSON: Edge Impulse's samples, lists of rows or records, objects of columns, and JSON Lines."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bitgist._errors import BitgistError
from bitgist._files.importers.channels import split_unit, unit_of
from bitgist._files.importers.reading import NoDataError, Notify, ReadOptions
from bitgist._files.importers.sensors import choose_sensors, join_tables, sensor_table
from bitgist._files.importers.sheets import table_of
from bitgist._files.importers.table import Column, Table, sheet_of
from bitgist._files.importers.text import Opener, find_encoding, read_text
from bitgist_shared import limits

CHARACTERS = 1 << 28  # JSON is held whole, at about ten times its size

_RATES = ("rate_hz", "rate", "sample_rate", "sampleRate", "fs")


def read_json(opener: Opener, options: ReadOptions, notify: Notify) -> Table:
    document = _parse(opener, options.encoding or find_encoding(opener, notify))
    if isinstance(document, dict) and isinstance(document.get("payload"), dict):
        document = document["payload"]
    if isinstance(document, dict) and {"sensors", "values"} <= document.keys():
        return _edge_impulse(document, options, notify)
    rate, label = None, None
    if isinstance(document, dict):
        rate = next((_positive(document[key]) for key in _RATES if key in document), None)
        label = document.get("label") if isinstance(document.get("label"), str) else None
        document = _series(document)
    if isinstance(document, list) and document and all(_names_sensor(row) for row in document):
        return _by_sensor(document, options, notify)
    columns = document if isinstance(document, dict) else _columns(document)
    if label:
        columns["label"] = [label] * len(next(iter(columns.values())))
    return _table(columns, rate, options, notify)


def _parse(opener: Opener, encoding: str) -> Any:
    parts, size = [], 0
    for part in read_text(opener, encoding):
        parts.append(part)
        if (size := size + len(part)) > CHARACTERS:
            raise BitgistError(f"is over {CHARACTERS >> 20} MB of JSON; export it as CSV")
    text = "".join(parts).lstrip("\ufeff")
    if not text.strip():
        raise NoDataError("is empty; export it again")
    try:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            return json.loads(f"[{','.join(line for line in text.split(chr(10)) if line.strip())}]")
    except (ValueError, RecursionError) as error:
        raise BitgistError(f"is not valid JSON ({error}); export it again") from None


def _positive(value: object) -> float | None:
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number if 1e-9 < number < math.inf else None


def _edge_impulse(payload: dict[str, Any], options: ReadOptions, notify: Notify) -> Table:
    sensors, interval = payload["sensors"], _positive(payload.get("interval_ms"))
    columns = _columns(payload["values"])
    if not isinstance(sensors, list) or not all(isinstance(one, dict) for one in sensors):
        raise BitgistError("has no list of sensors; export it again")
    if len(sensors) != len(columns):
        raise BitgistError(
            f"lists {len(sensors)} sensors over rows of {len(columns)} values; export it again"
        )
    headings = [
        f"{split_unit(str(one.get('name', '')))[0]} ({unit_of(str(one.get('units') or ''))})"
        for one in sensors
    ]
    rate = float(f"{1000 / interval:.6g}") if interval else None
    arrays = [_column(values) for values in columns.values()]
    return table_of(sheet_of(headings, arrays, rate), options, notify)


def _series(document: dict[str, Any]) -> Any:
    """The one list of rows in an object, or its equally long lists as columns."""
    if document and all(isinstance(one, dict) and "0" in one for one in document.values()):
        return {key: list(column.values()) for key, column in document.items()}  # from pandas
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    tables = [value for value in lists.values() if isinstance(value[0], list | dict)]
    if len(tables) == 1:
        headings = lists.get("columns")
        columns = _columns(tables[0])
        if headings and len(headings) == len(columns):
            return dict(zip(map(str, headings), columns.values(), strict=True))
        return tables[0]
    if not tables and len({len(value) for value in lists.values()}) == 1:
        return lists
    raise NoDataError("is JSON, but not one table; give a list of rows, or export it as CSV")


def _columns(rows: Any) -> dict[str, list[Any]]:
    if not isinstance(rows, list) or not rows:
        raise NoDataError("has no rows; export it again")
    if all(isinstance(row, dict) for row in rows):
        records = [dict(_flattened(row)) for row in rows]
        keys = dict.fromkeys(key for record in records for key in record)
        if not keys or len(keys) * len(rows) > 20 * sum(map(len, records)):
            raise NoDataError("has records with little in common; export it as CSV")
        return {key: [record.get(key) for record in records] for key in keys}
    if not any(isinstance(row, list | dict) for row in rows):
        return {"0": rows}
    for at, row in enumerate(rows):
        if not isinstance(row, list) or not row or len(row) != len(rows[0]):
            raise BitgistError(f"has a row ({at + 1}) unlike its first; give all the same values")
    return {str(at): list(column) for at, column in enumerate(zip(*rows, strict=True))}


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        name = f"{prefix}{key}".encode(errors="replace").decode()
        if isinstance(value, list) and len(value) == 3:
            value = dict(zip("xyz", value, strict=True))
        elif isinstance(value, list):
            value = dict(enumerate(value[: limits.FEATURES + 1]))
        if isinstance(value, dict) and len(name) < 100:
            yield from _flattened(value, f"{name} ")
        else:
            yield name, value


def _column(values: list[Any]) -> Column:
    if all(type(value) is float or (type(value) is int and abs(value) < 1e30) for value in values):
        return np.array(values, np.float64)
    return np.array(["" if value is None else str(value) for value in values], object)


def _table(
    columns: dict[str, list[Any]], rate: float | None, options: ReadOptions, notify: Notify
) -> Table:
    headings = ["" if heading.isdigit() else heading for heading in columns]
    arrays = [_column(values) for values in columns.values()]
    if len(set(map(len, arrays))) > 1:
        raise BitgistError("has columns of unequal lengths; export it again")
    return table_of(sheet_of(headings, arrays, rate), options, notify)


def _names_sensor(row: object) -> bool:
    return isinstance(row, dict) and isinstance(row.get("sensor"), str)


def _by_sensor(records: list[dict[str, Any]], options: ReadOptions, notify: Notify) -> Table:
    """Sensor Logger lists the readings of all its sensors together."""
    readings: dict[str, list[dict[str, Any]]] = {}
    for record in records:
        readings.setdefault(record["sensor"], []).append(record)
    chosen = choose_sensors(list(readings))
    if not chosen:
        return _table(_columns(records), None, options, notify)
    if others := [name for name in readings if name not in chosen]:
        notify(f"left out the readings of {', '.join(others[:12])}")
    tables = [_table(_columns(readings[name]), None, options, notify) for name in chosen]
    return join_tables(list(map(sensor_table, chosen, tables)), notify)
