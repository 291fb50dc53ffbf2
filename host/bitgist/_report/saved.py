"""What `train` and `cluster` wrote down, checked, since people edit and merge JSON files."""

from typing import Any, NamedTuple, Self

import numpy as np

from bitgist._core.arrays import Array


class TakeScore(NamedTuple):
    id: str
    label: str
    source: str
    accuracy: float


class Training(NamedTuple):
    model: str  # the start of its SHA-256
    labels: dict[str, str]  # of every take that it was trained on, by id
    classes: tuple[str, ...]
    method: str
    model_bytes: int
    windows: int
    accuracy: float | None
    interval: tuple[float, ...]  # low and high; empty with no accuracy
    optimistic: bool
    unknown: float | None
    confusion: Array
    takes: list[TakeScore]  # those held out, the worst first
    sizes: list[tuple[int, float]]
    board: str
    expected_us: int
    warnings: list[str]
    advice: list[str]

    @classmethod
    def of(cls, data: dict[str, Any]) -> Self:
        classes, measured = tuple(map(str, data["classes"])), data["accuracy"] is not None
        low, high = data["interval"] if measured else (0, 0)
        return cls(
            str(data["model"]),
            dict(data["labels"]),
            classes,
            str(data["method"]),
            _count(data["model_bytes"]),
            _count(data["windows"]),
            _share(data["accuracy"]) if measured else None,
            (_share(low), _share(high)) if measured else (),
            bool(data["optimistic"]),
            _share(data["unknown"]) if measured else None,
            np.array(data["confusion"], np.uint32).reshape(len(classes), len(classes)).astype(int),
            [
                TakeScore(str(t["id"]), str(t["label"]), str(t["source"]), _share(t["accuracy"]))
                for t in data["takes"]
            ],
            [(_count(size), _share(accuracy)) for size, accuracy in data["sizes"]],
            str(data["board"]),
            int(data["expected_us"]),
            list(map(str, data["warnings"])),
            list(map(str, data["advice"])),
        )


class State(NamedTuple):
    name: str
    share: float
    description: str


class Clusters(NamedTuple):
    states: list[State]
    method: str
    windows: int
    encoder: str
    suggested: bool  # the number of states was not the user's choice
    warnings: list[str]

    @classmethod
    def of(cls, data: dict[str, Any]) -> Self:
        rows = zip(data["names"], data["weights"], data["descriptions"], strict=True)
        return cls(
            [State(str(name), _share(share), str(text)) for name, share, text in rows],
            str(data["method"]),
            _count(data["samples"]),
            str(data["encoder"]),
            bool(data["evidence"]),
            list(map(str, data["warnings"])),
        )


def _share(value: Any) -> float:
    if not 0 <= round(value, 6) <= 1:
        raise ValueError(value)
    return float(value)


def _count(value: Any) -> int:
    if not 1 <= value < 2**64:
        raise ValueError(value)
    return int(value)
