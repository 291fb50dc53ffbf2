"""Input: how a user's numbers become the integers, windows and features of a board."""

import struct
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from bitgist._core.arrays import Array, chunks, saturate, stored
from bitgist._core.front_ends import FrontEnd, Observed, Scan, named
from bitgist._errors import BitgistError
from bitgist_shared import front_ends
from bitgist_shared.container import FormatError, Reader, Sections, fields
from bitgist_shared.inputs import HEAD, InputView

_FASTEST_HZ = 4_000_000  # what INPT can hold
_MOST_NAMED = 64  # names of more channels than this would crowd the tables out of a model

SENSOR_UNITS = ("g", "dps", "counts")
_PEAK = 8192  # where the largest value kept lands: four times that still fits
_SMALLEST, _LARGEST = 1e-30, 1e30  # of a peak, so that its scale is a float32
_GLITCH_SHARE = 0.02  # of the rows, at most
_GLITCH_GAP = 32  # a glitch is this many times farther out than the next value
_ROUNDING = 16  # spans by which a stored offset may be off: that leaves a span about 256 steps
_FEWEST_ROWS = 10  # to tell a glitch from a signal


@dataclass(frozen=True)
class Input:
    """A value v becomes round((v - offset) * scale). A window of 1 means vector data."""

    channels: int
    window: int = 1
    hop: int = 1
    rate_hz: float | None = None
    names: tuple[str, ...] = ()  # one a channel, or none
    units: tuple[str, ...] = ()
    scale: tuple[float, ...] = (1.0,)  # one for all channels, or one each
    offset: tuple[float, ...] = (0.0,)
    front_end: FrontEnd = field(default_factory=lambda: named(None)())  # `vector` if window is 1

    def __post_init__(self) -> None:
        if self.front_end.implied:
            object.__setattr__(self, "front_end", named(front_ends.implied(self.window))())
        if not 0 <= (self.rate_hz or 0) <= _FASTEST_HZ:
            raise BitgistError(f"{self.rate_hz:g} Hz is beyond the limit of {_FASTEST_HZ}")
        try:
            _ = self.layout
        except FormatError as error:
            raise BitgistError(f"the data is {error}") from None
        # Hold exactly what the stored form holds, so that a reloaded input is an equal one.
        described = (self.names or any(self.units)) and self.channels <= _MOST_NAMED
        blank = ("",) * self.channels
        scale, offset = np.broadcast_arrays(np.float32(self.scale), np.float32(self.offset))  # type: ignore[arg-type]
        shared = 1 if np.ptp(scale) == 0 and np.ptp(offset) == 0 else None
        for name, value in {
            "rate_hz": round((self.rate_hz or 0) * 1000) / 1000 or None,
            "names": _one_line(self.names or blank) if described else (),
            "units": _one_line(self.units or blank) if described else (),
            "scale": tuple(scale[:shared].tolist()),
            "offset": tuple(offset[:shared].tolist()),
        }.items():
            object.__setattr__(self, name, value)

    @classmethod
    def fit(
        cls,
        X: Array,
        *,
        window: int | None = None,
        hop: int | None = None,
        rate_hz: float | None = None,
        names: Sequence[str] = (),
        units: Sequence[str] = (),
        uniform: bool = False,
        features: str | None = None,
        notify: Callable[[str], None] = warnings.warn,
    ) -> "Input":
        """Choose the scaling for vectors (2-D), windows (3-D), or samples (2-D, with `window`).

        `uniform` gives all channels one scale, which keeps distances in proportion. `features`
        names a front end.
        """
        window = window or (X.shape[1] if X.ndim == 3 else None)
        windowed = window != 1 and bool(window or features)
        scale, offset = scaling(X.reshape(-1, X.shape[-1]), windowed, tuple(units), uniform, notify)
        described = rate_hz, tuple(names), tuple(units), tuple(scale), tuple(offset)
        samples = cls(X.shape[-1], 2 if windowed else 1, 1, *described)
        return samples.suited(features, window, hop)

    def suited(self, features: str | None, window: int | None, hop: int | None) -> "Input":
        """The same samples, for the front end of this name. It chooses what is not given."""
        if self.window == 1 and not named(features).implied:
            raise BitgistError(f"the {features} features need recordings, and this data is vectors")
        return named(features).suit(self, window, hop)

    @cached_property
    def layout(self) -> front_ends.Layout:
        settings = Reader(Sections({b"FRNT": self.front_end.settings()}), b"FRNT")
        kind = front_ends.layout_class(self.front_end.name)
        return kind(self.channels, self.window, self.hop, settings)

    @property
    def n_features(self) -> int:
        return self.layout.features

    @property
    def guarded(self) -> int:
        return self.front_end.guarded(self)

    @property
    def vectors(self) -> bool:
        return self.front_end.implied and self.window == 1

    def feature_names(self) -> list[str]:
        given = self.names or ("",) * self.channels
        names = [name or f"channel {index}" for index, name in enumerate(given)]
        return self.front_end.feature_names(self, names)

    def runs_beside(self, other: "Input") -> bool:
        """Whether a board can run both at once: they differ in their front ends at most."""
        return self.sections()[b"INPT"] == other.sections()[b"INPT"]

    def quantise(self, X: Array) -> Array:
        """int16, for any array whose last axis is the channels."""
        if X.dtype.kind in "iub" and (self.scale, self.offset) == ((1.0,), (0.0,)):
            return X.astype(np.int16, copy=False) if np.can_cast(X.dtype, np.int16) else saturate(X)
        out = np.empty(X.shape, np.int16)
        for part in chunks(len(X), X[:1].size):
            if not np.isfinite(X[part]).all():
                raise BitgistError("the data holds NaN or infinity; fill or remove those rows")
            with np.errstate(over="ignore"):  # what overflows is clipped like any other glitch
                scaled = (X[part] - np.array(self.offset)) * np.array(self.scale)
            out[part] = saturate(np.rint(scaled))
        return out

    def windows(self, samples: Array) -> Array:
        """A view (windows, time, channels) of one take's samples. A short tail is left out."""
        if len(samples) < self.window:
            return np.empty((0, self.window, self.channels), samples.dtype)
        view = np.lib.stride_tricks.sliding_window_view(samples, self.window, axis=0)
        return view[:: self.hop].transpose(0, 2, 1)

    def shaped(self, X: Array) -> Array:
        """X as (windows, time, channels), or the reason why it is not this input's."""
        if X.ndim == 2 and (self.vectors or self.channels == 1):
            X = X[:, None, :] if self.vectors else X[:, :, None]
        if X.shape[1:] != (self.window, self.channels):
            shape = f"{self.channels}" if self.vectors else f"{self.window}, {self.channels}"
            raise BitgistError(f"the data has shape {X.shape}, but (any, {shape}) is needed")
        return X

    def extract(self, windows: Array) -> Array:
        """Features of windows that are already int16."""
        return self.observe(windows).features

    def observe(self, windows: Array) -> Observed:
        """Features and frames of windows that are already int16."""
        return self.front_end.observe(self, windows)

    def scan(self, samples: Array) -> Scan:
        """The windows that a board finds in one stream of int16 (time, channels)."""
        return self.front_end.scan(self, samples)

    def features(self, X: Array) -> Array:
        """int16 features of vectors or windows in the user's units."""
        return self.extract(self.quantise(self.shaped(X)))

    def sections(self) -> dict[bytes, bytes]:
        described = "\n".join(map("\t".join, zip(self.names, self.units, strict=True))).encode()
        millihertz = round((self.rate_hz or 0) * 1000)
        shape = (self.channels, min(self.window, 65535), min(self.hop, 65535), len(self.scale))
        head = struct.pack(HEAD, *shape, millihertz, len(described))
        factors = stored(self.scale, "<f4"), stored(self.offset, "<f4")
        sections, front = {b"INPT": fields(head, *factors, described)}, self.front_end
        if not front.implied:
            name = struct.pack(front_ends.HEAD, front.name.encode(), front_ends.VERSION)
            windows = struct.pack(front_ends.WINDOWS, self.window, self.hop)
            sections[b"FRNT"] = name + windows + front.settings()
        return sections

    @classmethod
    def from_view(cls, view: InputView) -> Self:
        scale, offset = zip(*map(view.scaling, range(len(view.scales) // 4)), strict=True)
        names, units = (tuple(pair[side] for pair in view.described()) for side in (0, 1))
        shape = view.channels, view.window, view.hop, view.rate_hz
        front_end = named(view.front_end).from_layout(view.layout)
        return cls(*shape, names, units, scale, offset, front_end)


def _one_line(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(" ".join(text.split()) for text in texts)


def same_rate(first: float | None, second: float | None) -> bool:
    """Whether a board would take one rate for the other. An unknown rate suits any."""
    return not (first and second) or abs(first / second - 1) <= 0.05


def scaling(
    samples: Array,
    windowed: bool,
    units: tuple[str, ...],
    uniform: bool,
    notify: Callable[[str], None],
) -> tuple[Array, Array]:
    """Scale and offset of each channel. Glitches are left to clip, and `notify` hears of them."""
    low, high = samples.min(axis=0).astype(float), samples.max(axis=0).astype(float)
    if not np.isfinite([low, high]).all():
        raise BitgistError("the data holds NaN or infinity; fill or remove those rows")
    countable = not {"g", "dps"} & set(units)
    if not (countable and _are_counts(samples, low, high)):
        low, high = _without_glitches(samples, low, high, notify)
    if countable and _are_counts(samples, low, high):
        return np.ones(1), np.zeros(1)

    largest = np.maximum(-low, high).max()
    if largest > _LARGEST or 0 < largest < _SMALLEST:
        raise BitgistError(
            f"the data's largest value is {largest:.3g}, and a board can scale only what lies "
            f"between {_SMALLEST:g} and {_LARGEST:g}; multiply it by a power of ten"
        )
    span, middle = high - low, (low + high) / 2
    # An offset saves the precision of a channel that sits far from zero. A sensor has none.
    distant = np.maximum(-low, high) > 8 * span
    if units:
        distant &= ~np.isin(units, SENSOR_UNITS)
    offset = np.float32(np.where(distant, middle, 0)).astype(float)
    peak = np.maximum(offset - low, high - offset)
    if faint := np.count_nonzero((span > 0) & (peak < _SMALLEST)):
        notify(f"{faint} channels vary by less than {_SMALLEST:g}, which a board cannot resolve")

    moving = span[span > 0]
    alike = not moving.size or np.quantile(moving, 0.1) * 8 >= moving.max()
    if uniform or (alike and not windowed):
        peak[:], span[:] = peak.max(), span.max()
    if (blurred := distant & (span > 0) & (np.abs(offset - middle) > _ROUNDING * span)).any():
        raise BitgistError(
            f"column {blurred.argmax() + 1} stays so near {middle[blurred][0]:.15g} that a board's "
            "32-bit floats would lose the data's differences; subtract that from it first"
        )
    for unit in set(units) - {""}:
        same = np.equal(units, unit)
        peak[same] = peak[same].max()
    peak = np.maximum(np.where(peak > 0, peak, 1), _SMALLEST)
    return np.exp2(np.floor(np.log2(_PEAK / peak))), offset


def _are_counts(samples: Array, low: Array, high: Array) -> bool:
    """Whether the samples are whole numbers, and these bounds within 16 bits."""
    if low.min() < -32768 or high.max() > 32767:
        return False
    return samples.dtype.kind in "iub" or all(
        (samples[part] == np.rint(samples[part])).all() for part in chunks(*samples.shape)
    )


def _without_glitches(
    samples: Array, low: Array, high: Array, notify: Callable[[str], None]
) -> tuple[Array, Array]:
    """The bounds without the few values that a wide gap parts from all the others."""
    rows = len(samples)
    if rows < _FEWEST_ROWS:
        return low, high
    most = max(1, int(_GLITCH_SHARE * rows))
    centre = np.median(samples[:: max(1, rows // 999)].astype(float), axis=0)
    farthest = np.empty((most + 1, len(centre)))  # rising; the first is never a glitch
    for part in chunks(len(centre), rows):
        distances = np.abs(samples[:, part] - centre[part])
        farthest[:, part] = np.sort(np.partition(distances, -most - 1, axis=0)[-most - 1 :], axis=0)
    # A channel that is otherwise constant has no spread of its own to be measured by.
    below = np.where(farthest[:-1] > 0, farthest[:-1], farthest[0].max() or np.inf)
    gaps = farthest[1:] / _GLITCH_GAP > below
    low, high, glitches = low.copy(), high.copy(), np.zeros(rows, bool)
    for channel in np.flatnonzero(gaps.any(axis=0)):
        values = samples[:, channel]
        kept = np.abs(values - centre[channel]) <= farthest[gaps[:, channel].argmax(), channel]
        low[channel], high[channel] = values[kept].min(), values[kept].max()
        glitches |= ~kept
    if glitches.any():
        first, count = samples[glitches.argmax()], int(glitches.sum())
        notify(
            f"clipped {count} row{'s' * (count > 1)} with values far beyond all the others, such "
            f"as {first[np.abs(first - centre).argmax()]:.10g}; if those are glitches, remove them"
        )
    return low, high
