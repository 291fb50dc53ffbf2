"""Playing takes as the unbroken recordings that they were cut from, and scoring the label shown."""

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np

from bitgist._core.arrays import Array
from bitgist._core.input import Input
from bitgist._core.model import Model, background_of
from bitgist._folder.conform import common_form
from bitgist._folder.takes import Take
from bitgist._folder.windows import integers
from bitgist._words import Notify
from bitgist_shared.verdicts import NONE


class Shown(NamedTuple):
    """What a board shows during one take."""

    truth: str
    labels: Array  # after each window that ends in the take
    samples: Array  # where in the take those windows end
    before: int | None  # the label that it showed as the take began
    changed: bool  # the take follows another label


def timed(input: Input, takes: Sequence[Take]) -> Input:
    """The input, with the takes' own rate if it states none."""
    return input if input.rate_hz else replace(input, rate_hz=common_form(takes)[2])


def unbroken_runs(takes: Sequence[Take], silent: Container[str] | None = None) -> list[list[int]]:
    """The indices of the takes of each recording, which a label column has cut apart.

    For events, give the labels that are `silent`: a file with none of them is a table of clips.
    """
    runs = [[0]]
    for index, (before, take) in enumerate(pairwise(takes), 1):
        if not take.follows(before):
            runs.append([])
        runs[-1].append(index)
    parted: list[list[int]] = []
    for run in runs:
        whole = silent is None or any(takes[index].label in silent for index in run)
        parted += [run] if whole else [[index] for index in run]
    return parted


def silent_labels(model: Model, takes: Sequence[Take]) -> set[str]:
    """Those for which an events model should fire nothing: backgrounds, and untaught labels."""
    untaught = {take.label for take in takes} - set(model.classes)
    return untaught | set(compress(model.classes, background_of(model)))


def play(model: Model, input: Input, run: Sequence[Take], notify: Notify) -> list[Shown]:
    """One recording through the board's vote. `input` is the model's, from `timed`."""
    parts = [integers(take, input, notify) for take in run]
    verdicts = model.follow(np.concatenate(parts))
    labels, clocks = np.array([(v.label, v.clock) for v in verdicts], int).reshape(-1, 2).T
    edges = np.cumsum([0, *map(len, parts)])
    spans = pairwise(np.searchsorted(clocks, edges, "right"))
    return [
        Shown(take.label, labels[a:b], clocks[a:b] - edge, labels[a - 1] if a else None, edge > 0)
        for take, edge, (a, b) in zip(run, edges, spans, strict=False)
    ]


def steady(classes: Sequence[str], input: Input, shown: Sequence[Shown]) -> dict[str, Any] | None:
    """How often the label is right, and how late it follows a change. Every label is taught."""
    if not (windows := sum(len(take.labels) for take in shown)):
        return None
    right = [take.labels == classes.index(take.truth) for take in shown]
    changes = [take.samples[hits] for take, hits in zip(shown, right, strict=True) if take.changed]
    delays, rate = [times[0] for times in changes if len(times)], input.rate_hz
    flips = sum(
        np.count_nonzero(np.diff([*[take.before] * (take.before is not None), *take.labels]))
        for take in shown
    )
    return {
        "accuracy": float(np.concatenate(right).mean()),
        "unknown": sum(int(np.sum(take.labels == NONE)) for take in shown) / windows,
        "changes_per_minute": rate and float(60 * flips * rate / input.hop / windows),
        "true_changes": len(changes),
        "missed": len(changes) - len(delays),
        "delay_s": float(np.median(delays)) / rate if delays and rate else None,
    }
