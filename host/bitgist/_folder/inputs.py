"""Choosing an Input: the scale, front end, window and hop that suit takes, a stream or a sensor."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from bitgist._classify.examples import rate_of
from bitgist._cluster.design import Sample
from bitgist._core.arrays import Array
from bitgist._core.front_ends import named, process
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._folder.conform import Form, common_form, conform, conform_pieces
from bitgist._folder.takes import Piece, Take
from bitgist._words import note

_USUAL_WINDOW, _SHORTEST_WINDOW = 128, 32
_LONGEST_GESTURE, _LONGEST_GESTURE_S = 1500, 3  # samples, and seconds
_ENOUGH_WINDOWS = 10  # a class
_BLOCK_S, _LARGEST_BLOCK = 0.08, 256  # of samples that a board sends at a time
_SHORT_STRETCH = 4  # windows
_OUTERMOST, _USUAL_ROWS, _MOST_LENGTHS = 16, 4000, 10_000  # that are kept of a stream


class Shape(NamedTuple):
    """The window, hop and front end that the user asked for. None leaves the choice to us."""

    window: int | None = None
    hop: int | None = None
    features: str | None = None  # the name of a front end

    def require_fits(self, input: Input) -> None:
        if self.window not in (None, input.window) or self.hop not in (None, input.hop):
            raise BitgistError(
                f"this folder is calibrated for windows of {input.window} samples and a hop of "
                f"{input.hop}; to change them, run `bitgist calibrate --again --window N --hop N`"
            )


def fit_input(
    takes: Sequence[Take], asked: Shape, rate_hz: float | None = None, labelled: bool = True
) -> Input:
    """An input that suits these takes, at their commonest rate unless one is given."""
    if len({take.vectors for take in takes}) > 1:
        raise BitgistError("some takes are vectors and some are recordings; keep one kind a folder")
    form, asked = common_form(takes), _heard(asked, takes)
    if rate_hz := rate_hz or form.rate_hz:  # no faster than is kept, so nothing is resampled twice
        form = form._replace(rate_hz=min(rate_hz, named(asked.features).fastest_hz))
    parts, lengths = [conform(take, form) for take in takes], defaultdict(list)
    for take, part in zip(takes, parts, strict=True):
        lengths[take.label].append(len(part))
    plain = _scaled(np.concatenate(parts), form, takes[0].vectors or asked.window == 1)
    input = _choose(plain, asked, list(lengths.values()), labelled or len(lengths) > 1)
    if changes_often(takes, input) and not (asked.hop or input.front_end.picks_window):
        return input.suited(asked.features, input.window, max(1, input.window // 8))
    return input


def survey(pieces: Iterable[Piece], asked: Shape) -> Input:
    """An input that suits a stream, which has no labels and may be too long for memory."""
    stream = iter(pieces)
    if (first := next(stream, None)) is None:
        raise BitgistError("those files hold no samples; check the paths")
    form, lengths, random = common_form([first.take]), list[int](), np.random.default_rng(0)
    extremes = np.empty((0, len(form.names)))
    usual = Sample(_USUAL_ROWS, extremes)
    for piece, samples in conform_pieces(chain([first], stream), form):
        if not piece.continues:
            lengths[_MOST_LENGTHS - 1 :] = [0]
        lengths[-1] += len(samples)
        extremes = _extremes(np.concatenate([extremes, samples]))
        usual = usual.adding(samples, random)
    rows = usual.rows if usual.count <= _USUAL_ROWS else np.concatenate([usual.rows, extremes])
    plain = _scaled(rows, form, first.take.vectors or asked.window == 1)
    return _choose(plain, _heard(asked, [first.take]), [lengths], labelled=False)


def sensor_input(sensor: dict[str, Any], asked: Shape, labelled: bool = True) -> Input:
    """An input that suits the sensor that a board's status describes."""
    names, units, scales = (tuple(sensor[field]) for field in ("names", "units", "scales"))
    plain = Input(len(names), 2, 1, sensor["rate_hz"], names, units, scales)
    asked = _heard(asked, [Take("", names=names, rate_hz=plain.rate_hz)])
    return _choose(plain, asked, [], labelled)


def in_blocks(input: Input) -> Input:
    """The same samples in short, plain windows, which a board sends with little delay."""
    rows = int(np.clip(round(_BLOCK_S * rate_of(input)), 2, _LARGEST_BLOCK))
    return input.suited("summary", rows, rows)


def timed(input: Input, takes: Sequence[Take]) -> Input:
    """The input, with the takes' own rate if it states none."""
    return input if input.rate_hz else replace(input, rate_hz=common_form(takes).rate_hz)


def changes_often(takes: Sequence[Take], input: Input) -> bool:
    """Whether most takes follow another label in one recording, and last only a few windows."""
    rows = [
        take.rows * (input.rate_hz / take.rate_hz if input.rate_hz and take.rate_hz else 1)
        for before, take in pairwise(takes)
        if take.follows(before) and take.label != before.label
    ]
    most = not input.vectors and 2 * len(rows) > len(takes)
    return most and bool(np.median(rows) < _SHORT_STRETCH * input.window)


def _heard(asked: Shape, takes: Sequence[Take]) -> Shape:
    """Sound gets the sound features, unless others are asked for."""
    sound = not asked.features and all(take.is_sound for take in takes)
    return asked._replace(features="sound") if sound else asked


def _extremes(rows: Array) -> Array:
    """The outermost few values, which may be glitches, and a row with a fraction if any has one."""
    if len(rows) <= 2 * _OUTERMOST + 1:
        return rows
    ranked = np.partition(rows, (_OUTERMOST, -_OUTERMOST), axis=0)
    fraction = np.abs(rows - np.rint(rows)).max(axis=1).argmax()
    return np.vstack([ranked[:_OUTERMOST], ranked[-_OUTERMOST:], rows[fraction]])


def _scaled(rows: Array, form: Form, vectors: bool) -> Input:
    return Input.fit(rows, window=1 if vectors else 2, notify=note, **form._asdict())


def _choose(plain: Input, asked: Shape, lengths: list[list[int]], labelled: bool) -> Input:
    """The front end, window and hop for samples in the form and scale of `plain`.

    `lengths` has those of each class's takes, and is empty for a live sensor.
    """
    window, hop, features = asked
    if plain.vectors:
        return plain.suited(features, 1, 1)
    if not labelled and asked == Shape() and 0 < (plain.rate_hz or 0) <= process.FASTEST_HZ:
        features = "vibration"
    if not (window or named(features).picks_window):
        window, hop = _window_and_hop(plain.rate_hz, list(map(np.array, lengths)), hop)
    input = plain.suited(features, window, hop)
    if lengths and not window:
        return input.front_end.shortened(input, int(np.median(np.concatenate(lengths))), hop)
    return input


def _window_and_hop(
    rate_hz: float | None, by_class: list[Array], hop: int | None
) -> tuple[int, int | None]:
    """128 samples at the rates of motion sensors, else a second or three; less for short takes."""
    window = _USUAL_WINDOW
    if rate_hz and not 25 <= rate_hz <= 200:
        seconds = 1 if rate_hz > 200 else 3
        window = int(np.clip(2 ** round(np.log2(rate_hz * seconds)), _SHORTEST_WINDOW, 1024))
    if not by_class:
        return window, hop
    every = np.concatenate(by_class)
    brief = every.max() <= min(_LONGEST_GESTURE, _LONGEST_GESTURE_S * (rate_hz or np.inf))
    if brief and np.ptp(every) == 0 and len(every) >= 3 * len(by_class) and every[0] > 1:
        # Each take is one gesture. A short hop lets some live window line up with it.
        return int(every[0]), hop or max(1, int(every[0]) // 8)
    while window > _SHORTEST_WINDOW and not all(
        np.median(each) >= window
        and np.maximum(each // (window // 2) - 1, 0).sum() >= _ENOUGH_WINDOWS
        for each in by_class
    ):
        window //= 2
    return max(2, min(window, *(int(np.median(each)) for each in by_class))), hop
