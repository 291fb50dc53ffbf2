"""From takes of raw samples to windows: choosing their shape, and cutting them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bitgist._core.arrays import Array
from bitgist._core.front_ends import named, process
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._folder.conform import common_form, conform
from bitgist._folder.takes import Take
from bitgist._words import Notify

_USUAL_WINDOW = 128
_SHORTEST_WINDOW = 16
_LONGEST_GESTURE = 1500  # samples
_LONGEST_GESTURE_S = 3
_ENOUGH_WINDOWS = 10  # a class
_SHORT_STRETCH = 4  # windows

Form = tuple[Sequence[str], Sequence[str], float | None]  # names, units and rate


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


def choose_input(
    plain: Input,
    asked: Shape,
    lengths: Sequence[Sequence[int]] = (),
    *,
    sound: bool,
    labelled: bool = True,
    calibrating: bool = False,
) -> Input:
    """The front end, window and hop for samples in the form and scale of `plain`.

    `lengths` has those of each class's takes, or is empty for a live sensor.
    """
    if plain.vectors:
        return plain.suited(asked.features, 1, 1)
    slow = plain.rate_hz and plain.rate_hz <= process.FASTEST_HZ
    features = asked.features or ("sound" if sound else None)
    if slow and not labelled and asked == Shape():
        features = "vibration"
    window, hop = asked.window, asked.hop
    if not (window or named(features).picks_window):
        window, hop = _window_and_hop(plain.rate_hz, list(map(np.array, lengths)), hop)
    input = plain.suited(features, window, hop)
    if calibrating and not window:
        return input.front_end.shortened(input, int(np.median(np.concatenate(lengths))), hop)
    return input


def _window_and_hop(
    rate_hz: float | None, by_class: list[Array], hop: int | None
) -> tuple[int, int | None]:
    """128 samples at the rates of motion sensors, else a second or three; less for short takes."""
    window = _USUAL_WINDOW
    if rate_hz and not 25 <= rate_hz <= 200:
        seconds = 1 if rate_hz > 200 else 3
        window = int(np.clip(2 ** round(np.log2(rate_hz * seconds)), 32, 1024))
    if not by_class:
        return window, hop
    every = np.concatenate(by_class)
    brief = every.max() <= min(_LONGEST_GESTURE, _LONGEST_GESTURE_S * (rate_hz or np.inf))
    if brief and np.ptp(every) == 0 and len(every) >= 3 * len(by_class) and every[0] > 1:
        # Each take is one gesture. A short hop lets some live window line up with it.
        return int(every[0]), hop or max(1, int(every[0]) // 8)
    while window > 2 * _SHORTEST_WINDOW and not all(
        np.median(each) >= window
        and np.maximum(each // (window // 2) - 1, 0).sum() >= _ENOUGH_WINDOWS
        for each in by_class
    ):
        window //= 2
    return max(2, min(window, *(int(np.median(each)) for each in by_class))), hop


def fit_input(
    takes: Sequence[Take],
    asked: Shape,
    notify: Notify,
    rate_hz: float | None = None,
    calibrating: bool = False,
    taught: bool = True,
) -> Input:
    """An input that suits these takes, at their commonest rate unless one is given."""
    if len({take.vectors for take in takes}) > 1:
        raise BitgistError("some takes are vectors and some are recordings; keep one kind a folder")
    sound = all(take.is_sound for take in takes)
    names, units, commonest = common_form(takes)
    if rate_hz := rate_hz or commonest:  # no faster than is kept, so nothing is resampled twice
        rate_hz = min(rate_hz, named(asked.features or ("sound" if sound else None)).fastest_hz)
    lengths, parts = defaultdict(list), []
    for take in takes:
        parts.append(samples_of(conform(take, names, units, rate_hz, notify)))
        lengths[take.label].append(len(parts[-1]))
    plain = scaled(np.concatenate(parts), (names, units, rate_hz), takes[0].vectors, asked, notify)
    labelled = taught or len(lengths) > 1
    input = choose_input(
        plain, asked, [*lengths.values()], sound=sound, labelled=labelled, calibrating=calibrating
    )
    if changes_often(takes, input) and not (asked.hop or input.front_end.picks_window):
        return input.suited(asked.features, input.window, max(1, input.window // 8))
    return input


def changes_often(takes: Sequence[Take], input: Input) -> bool:
    """Whether most takes follow another label in one recording, and last only a few windows."""
    stretches = [b for a, b in pairwise(takes) if b.follows(a) and a.label != b.label]
    if input.vectors or 2 * len(stretches) <= len(takes):
        return False
    rows = [
        t.rows * (input.rate_hz / t.rate_hz if input.rate_hz and t.rate_hz else 1)
        for t in stretches
    ]
    return bool(np.median(rows) < _SHORT_STRETCH * input.window)


def scaled(rows: Array, form: Form, vectors: bool, asked: Shape, notify: Notify) -> Input:
    """A plain input for `choose_input`, whose scale suits these rows."""
    (names, units, rate_hz), window = form, 1 if vectors or asked.window == 1 else 2
    return Input.fit(rows, window=window, rate_hz=rate_hz, names=names, units=units, notify=notify)


def sensor_input(sensor: dict[str, Any], asked: Shape, labelled: bool = True) -> Input:
    """An input that suits the sensor that a board's status describes."""
    names, units, scales = (tuple(sensor[field]) for field in ("names", "units", "scales"))
    plain = Input(len(names), 2, 1, sensor["rate_hz"], names, units, scales)
    sound = Take("", names=names, rate_hz=plain.rate_hz).is_sound
    return choose_input(plain, asked, sound=sound, labelled=labelled)


def samples_of(take: Take) -> Array:
    assert take.samples is not None
    return take.samples


def form_of(input: Input) -> Form:
    """Names, units and rate, as `conform` takes them."""
    blank = ("",) * input.channels
    return input.names or blank, input.units or blank, input.rate_hz


def integers(take: Take, input: Input, notify: Notify) -> Array:
    """A take's samples as a board would hold them."""
    if take.vectors and not input.vectors:
        raise BitgistError(f"{take.source} holds vectors, where recordings are needed")
    samples = input.quantise(samples_of(conform(take, *form_of(input), notify)))
    clipped = (samples == 32767) | (samples == -32768)
    if np.mean(clipped) > 0.01 and take.is_sound:
        notify(f"{take.source}: over 1% of it is clipped, so it was recorded too loud")
    elif np.mean(clipped) > 0.01:
        notify(
            f"{take.source}: over 1% of its values lie beyond the range that was calibrated; "
            "check its units"
        )
    elif clipped.any() and not take.is_sound:
        rows = np.flatnonzero(clipped.any(axis=1))
        notify(f"{take.source}: clipped {len(rows)} of its samples, from number {rows[0] + 1} on")
    return samples


def cut(takes: Sequence[Take], input: Input, notify: Notify) -> list[Array]:
    """Each take's int16 windows, as views."""
    windows = [input.windows(integers(take, input, notify)) for take in takes]
    short = [take for take, each in zip(takes, windows, strict=True) if not len(each)]
    if len(short) == len(windows):
        raise BitgistError(
            f"no take is as long as a window of {input.window} samples; give longer recordings, "
            "or train with a shorter --window"
        )
    if short:
        counts = Counter(take.label for take in short)
        which = ", ".join(f"{count} of {label!r}" for label, count in counts.items())
        notify(
            f"takes shorter than a window of {input.window} samples are not used ({which}); "
            "record longer ones, or give a shorter --window"
        )
    return windows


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
