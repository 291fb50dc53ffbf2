"""From takes of raw samples to windows: choosing their shape, and cutting them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bitgist._core.arrays import Array
from bitgist._core.front_ends import named
from bitgist._core.front_ends.sound import FULL_RATE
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


class Shape(NamedTuple):
    """What the user asked for, if anything."""

    window: int | None = None
    hop: int | None = None
    features: str | None = None  # the name of a front end

    def require_fits(self, input: Input) -> None:
        if self.window not in (None, input.window) or self.hop not in (None, input.hop):
            raise BitgistError(
                f"this folder is calibrated for windows of {input.window} samples and a hop of "
                f"{input.hop}; to change them, run `bitgist calibrate --again --window N --hop N`"
            )


def usual_window(rate_hz: float | None) -> int:
    """128 samples at the rates of motion sensors; else about a second, or three when slow."""
    if not rate_hz or 25 <= rate_hz <= 200:
        return _USUAL_WINDOW
    seconds = 1 if rate_hz > 200 else 3
    return int(np.clip(2 ** round(np.log2(rate_hz * seconds)), 32, 1024))


def choose_shape(rate_hz: float | None, lengths: Iterable[Sequence[int]], asked: Shape) -> Shape:
    """Window and hop for takes of these lengths, one list a class."""
    if asked.window or (asked.features and named(asked.features).picks_window):
        return asked
    by_class = [np.array(each) for each in lengths]
    every = np.concatenate(by_class)
    brief = every.max() <= min(_LONGEST_GESTURE, _LONGEST_GESTURE_S * (rate_hz or np.inf))
    if brief and np.ptp(every) == 0 and len(every) >= 3 * len(by_class) and every[0] > 1:
        # Each take is one gesture. A short hop lets some live window line up with it.
        return Shape(int(every[0]), asked.hop or max(1, int(every[0]) // 8), asked.features)

    def enough(window: int) -> bool:
        return all(
            np.median(each) >= window
            and np.maximum(each // (window // 2) - 1, 0).sum() >= _ENOUGH_WINDOWS
            for each in by_class
        )

    window = usual_window(rate_hz)
    while window > 2 * _SHORTEST_WINDOW and not enough(window):
        window //= 2
    return asked._replace(window=max(2, min(window, *(int(np.median(each)) for each in by_class))))


def fit_input(
    takes: Sequence[Take], asked: Shape, notify: Notify, rate_hz: float | None = None
) -> Input:
    """An input that suits these takes, at their commonest rate unless one is given."""
    if len({take.vectors for take in takes}) > 1:
        raise BitgistError("some takes are vectors and some are recordings; keep one kind a folder")
    if not asked.features and all(take.is_sound for take in takes):
        asked = asked._replace(features="sound")
    names, units, commonest = common_form(takes)
    rate_hz = rate_hz or commonest
    if asked.features == "sound" and rate_hz:  # it keeps no more, so nothing is resampled twice
        rate_hz = min(rate_hz, FULL_RATE)
    lengths: dict[str, list[int]] = defaultdict(list)
    parts = []
    for take in takes:
        parts.append(samples_of(conform(take, names, units, rate_hz, notify)))
        lengths[take.label].append(len(parts[-1]))
    shape = (
        Shape(1, 1, asked.features)
        if takes[0].vectors
        else choose_shape(rate_hz, lengths.values(), asked)
    )
    return Input.fit(
        np.concatenate(parts),
        **shape._asdict(),
        rate_hz=rate_hz,
        names=names,
        units=units,
        notify=notify,
    )


def samples_of(take: Take) -> Array:
    assert take.samples is not None
    return take.samples


def form_of(input: Input) -> tuple[Sequence[str], Sequence[str], float | None]:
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
        named = ", ".join(f"{count} of {label!r}" for label, count in counts.items())
        notify(
            f"takes shorter than a window of {input.window} samples are not used ({named}); "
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
