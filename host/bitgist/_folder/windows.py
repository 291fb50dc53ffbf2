"""From takes of raw samples to a board's integers, unbroken recordings and windows."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bitgist._core.arrays import Array
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._folder.conform import Form, conform, conform_pieces
from bitgist._folder.takes import Piece, Take, unbroken_runs
from bitgist._words import counted, note

_GLITCH, _GLITCH_SHARE = 4, 0.02  # times the input's range; of a piece's rows, at most


def form_of(input: Input) -> Form:
    blank = ("",) * input.channels
    return Form(input.names or blank, input.units or blank, input.rate_hz)


def integers(take: Take, input: Input) -> Array:
    """A take's samples as a board would hold them."""
    return _quantised(take, conform(take, form_of(input)), input)


def take_of(label: str, input: Input, samples: Array | None = None) -> Take:
    """A take of samples that a board held, in the input's units again."""
    rows = None if samples is None else samples / input.scale + input.offset
    return Take(label, rows, vectors=input.vectors, **form_of(input)._asdict())


def _quantised(take: Take, rows: Array, input: Input) -> Array:
    if take.vectors and not input.vectors:
        raise BitgistError(f"{take.source} holds vectors, where recordings are needed")
    samples = input.quantise(rows)
    clipped = (samples == 32767) | (samples == -32768)
    if clipped.sum() > 0.01 * clipped.size:
        cause = "it was recorded too loud" if take.is_sound else "check its units"
        note(f"{take.source}: over 1% of its values are clipped; {cause}")
    elif clipped.any() and not take.is_sound:
        places = np.flatnonzero(clipped.any(axis=1))
        note(f"{take.source}: clipped {len(places)} of its samples, from number {places[0] + 1} on")
    return samples


def stretches(pieces: Iterable[Piece], input: Input) -> Iterator[tuple[tuple[int, str], Array]]:
    """A stream's samples, which hold each window once, with their recording's number and source.

    Vectors count as one recording a file.
    """
    rest, number = np.empty((0, input.channels), np.int16), 0
    for (take, continues), rows in conform_pieces(pieces, form_of(input)):
        number += not continues and not take.vectors
        samples = _quantised(take, _without_glitches(take, rows, input), input)
        samples = np.concatenate([rest, samples]) if continues else samples
        windows = len(input.windows(samples))
        rest = samples[windows * input.hop :]
        if windows:
            yield (number, take.source), samples


def _without_glitches(take: Take, rows: Array, input: Input) -> Array:
    """The rows with a few wild ones pulled in, since each would become a state of a sketch."""
    wild = np.abs(rows - np.array(input.offset)) > _GLITCH * 32768 / np.array(input.scale)
    tame = rows[~wild.any(axis=1)] if wild.any() and not take.is_sound else rows
    if not 0 < (count := len(rows) - len(tame)) <= max(1, _GLITCH_SHARE * len(rows)) < len(rows):
        return rows
    note(
        f"{take.source}: clipped {counted(count, 'row')} with values far beyond all the "
        f"others, such as {rows[wild][0]:.10g}"
    )
    return np.clip(rows, tame.min(axis=0), tame.max(axis=0))


class Recording(NamedTuple):
    """Takes that followed each other, joined again."""

    run: list[int]  # their indices
    samples: Array
    borders: Array  # where each begins, and then the end


def unbroken(
    takes: Sequence[Take], input: Input, silent: Container[str] | None = None
) -> Iterator[Recording]:
    """The integers of each of the takes' `unbroken_runs`."""
    for run in unbroken_runs(takes, silent):
        parts = [integers(takes[index], input) for index in run]
        yield Recording(run, np.concatenate(parts), np.cumsum([0, *map(len, parts)]))


def cut(takes: Sequence[Take], input: Input) -> list[Array]:
    """Each take's int16 windows, as views."""
    windows = [input.windows(integers(take, input)) for take in takes]
    short = Counter(take.label for take, own in zip(takes, windows, strict=True) if not len(own))
    if short.total() == len(takes):
        raise BitgistError(
            f"no take is as long as a window of {input.window} samples; give longer recordings, "
            "or train with a shorter --window"
        )
    if which := ", ".join(f"{count} of {label!r}" for label, count in short.items()):
        note(
            f"takes shorter than a window of {input.window} samples are not used ({which}); "
            "record longer ones, or give a shorter --window"
        )
    return windows


def cut_across(takes: Sequence[Take], input: Input) -> list[Array]:
    """For each take, the windows of its unbroken recording that end in it."""
    windows = []
    for _, samples, borders in unbroken(takes, input):
        every = input.windows(samples)
        ends = input.window + input.hop * np.arange(len(every))
        windows += np.split(every, np.searchsorted(ends, borders[1:-1], "right"))
    return windows if any(map(len, windows)) else cut(takes, input)  # which says why not


def evenly(windows: Sequence[Array], count: int | None) -> list[Array]:
    """At most `count` windows in all, spread evenly over the takes."""
    starts = np.cumsum([0, *map(len, windows)])
    if count is None or count >= starts[-1]:
        return list(windows)
    chosen = ((np.arange(count) + 0.5) * starts[-1] / count).astype(int)
    parts = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
    return [each[part - start] for each, part, start in zip(windows, parts, starts, strict=False)]


def features_of(windows: Sequence[Array], input: Input) -> Array:
    """One row a window, take after take."""
    if sum(map(len, windows)) <= 4 * len(windows):  # many short takes are quicker in one call
        return input.extract(np.concatenate(windows))
    return np.concatenate([input.extract(each) for each in windows if len(each)])
