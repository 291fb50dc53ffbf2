"""Brings takes to one set of channels, units and rate, or says why it cannot be done."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgist._errors import BitgistError
from bitgist._folder.channels import BASE_UNITS, axes_of, axis_of, is_placeholder, words
from bitgist._folder.takes import Piece, Take
from bitgist._words import Notify

Texts = tuple[str, ...]

_MONO = ("audio",)
_RATE_TOLERANCE = 0.02  # clocks of real sensors differ by this much
_MOST_STRETCH = 20  # upsampling further would make up nearly every sample
_MOST_SHRINK = 2000


def common_form(takes: Iterable[Take]) -> tuple[Texts, Texts, float | None]:
    """The names, units and rate to bring these takes to.

    Most rows win, among the channels that every take has. Accelerations come out in g and
    angular rates in dps, which is what boards know.
    """
    forms: Counter[tuple[Texts, Texts]] = Counter()
    rates: Counter[float] = Counter()
    for take in takes:
        heard = (_MONO, take.units[:1]) if take.is_sound else (take.names, take.units)
        forms[heard] += take.rows
        if take.rate_hz:
            rates[take.rate_hz] += take.rows
    if not forms:
        raise BitgistError("there are no takes; `bitgist record` or `bitgist import` adds some")
    ranked = [form for form, _ in forms.most_common()]
    named = [names for names, _ in ranked if not all(map(is_placeholder, names))]
    names = next(
        (
            names
            for names in dict.fromkeys([*named, *(names for names, _ in ranked)])
            if all(_match(other, names) is not None for other, _ in ranked)
        ),
        ranked[0][0],
    )
    units: list[list[str]] = [[] for _ in names]
    for other, other_units in ranked:
        for channel, column in enumerate(_match(other, names) or ()):
            units[channel].append(other_units[column])
    return names, tuple(map(_common_unit, units)), _commonest_rate(rates)


def conform(
    take: Take, names: Sequence[str], units: Sequence[str], rate_hz: float | None, notify: Notify
) -> Take:
    """The take with these channels, in these units, at this rate."""
    if take.samples is None:
        return take
    arrange, ratio = plan(take, names, units, rate_hz, notify)
    samples = arrange(take.samples)
    if ratio != 1:
        samples = _Resampler(ratio).push(samples, last=True)
    return _reformed(take, samples, names, units, rate_hz)


def conform_pieces(
    pieces: Iterable[Piece],
    names: Sequence[str],
    units: Sequence[str],
    rate_hz: float | None,
    notify: Notify,
) -> Iterator[Piece]:
    """`conform` for a stream, with no seam where one piece continues another."""
    stream = iter(pieces)
    piece = next(stream, None)
    while piece is not None:
        arrange, ratio = plan(piece.take, names, units, rate_hz, notify)
        resampler, begun, last = _Resampler(ratio), False, False
        while piece is not None and not last:
            take, piece = piece.take, next(stream, None)
            last = piece is None or not piece.continues
            assert take.samples is not None
            samples = arrange(take.samples)
            if ratio != 1:
                samples = resampler.push(samples, last)
            if len(samples):
                yield Piece(_reformed(take, samples, names, units, rate_hz), begun)
                begun = True


def plan(
    take: Take, names: Sequence[str], units: Sequence[str], rate_hz: float | None, notify: Notify
) -> tuple[Callable[[NDArray[Any]], NDArray[Any]], Fraction]:
    """How to arrange and scale the take's columns, and by what ratio to resample them."""
    who = take.source or f"a take of {take.label!r}"
    if take.is_sound and len(take.names) > len(names) == 1 and names[0] not in take.names:
        mono = replace(take, samples=None, names=_MONO, units=take.units[:1])
        scale, ratio = plan(mono, names, units, rate_hz, notify)
        return lambda samples: scale(samples.mean(axis=1, keepdims=True)), ratio
    columns = _match(take.names, tuple(names))
    if columns is None:
        raise BitgistError(
            f"{who} has {_listed(take.names)}, where {_listed(names)} are needed; name or pick "
            "its columns with --columns, or keep it in another working folder (-C)"
        )
    if unused := [take.names[at] for at in sorted({*range(len(take.names))} - {*columns})]:
        notify(f"{who}: leaving out {_listed(unused)}")
    pairs = [(take.units[column], unit) for column, unit in zip(columns, units, strict=True)]
    factors = {pair: _factor(who, *pair, notify) for pair in dict.fromkeys(pairs)}

    def arrange(samples: NDArray[Any]) -> NDArray[Any]:
        if columns != tuple(range(len(take.names))):
            samples = samples[:, columns]
        if set(factors.values()) != {1.0}:
            samples = samples * np.array([factors[pair] for pair in pairs])
        return samples

    return arrange, Fraction(1) if take.vectors else _ratio(who, take.rate_hz, rate_hz, notify)


def _reformed(
    take: Take,
    samples: NDArray[Any],
    names: Sequence[str],
    units: Sequence[str],
    rate_hz: float | None,
) -> Take:
    rate_hz = None if take.vectors else rate_hz or take.rate_hz
    return replace(take, samples=samples, names=tuple(names), units=tuple(units), rate_hz=rate_hz)


@lru_cache(maxsize=64)
def _match(have: Texts, want: Texts) -> tuple[int, ...] | None:
    """For each wanted channel, the column that holds it."""
    unnamed = all(map(is_placeholder, have)) or all(map(is_placeholder, want))
    # A lone channel may have any name, but one axis never stands for another.
    lone = len(have) == len(want) == 1 and not (axis_of(have[0]) and axis_of(want[0]))
    if have == want or unnamed or lone:
        return tuple(range(len(want))) if len(have) == len(want) else None
    offered, wanted = _meanings(have), _meanings(want)
    place = {meaning: at for at, meaning in enumerate(offered)}
    if len(place) < len(have) or len(set(wanted)) < len(want):
        return None
    found = [place.get(meaning) for meaning in wanted]
    if None in found:
        # Bare x, y and z are whichever sensor the other side has; of several, the accelerometer.
        sensors = {axis.sensor for axis in map(axis_of, have + want) if axis} - {""}
        bare = sensors.pop() if len(sensors) == 1 else "acceleration"
        place = {meaning: at for at, meaning in enumerate(_meanings(have, bare))}
        found = [place.get(meaning) for meaning in _meanings(want, bare)]
    columns = tuple(at for at in found if at is not None)
    return columns if len(set(columns)) == len(want) else None


def _meanings(names: Texts, bare: str = "") -> list[Texts]:
    return [
        (axis.sensor or bare, *axis[1:]) if axis else ("".join(words(name)),)
        for name, axis in zip(names, axes_of(names), strict=True)
    ]


def _listed(names: Sequence[str]) -> str:
    if not any(names):
        return f"{len(names)} unnamed channels"
    more = f" and {len(names) - 9} more" if len(names) > 9 else ""
    return f"the channels {', '.join(names[:9])}{more}"


def _base(unit: str) -> tuple[str, float]:
    return BASE_UNITS.get(unit, (unit, 1.0))


def _common_unit(units: list[str]) -> str:
    """The unit to convert to; none if some takes state none and the others all agree."""
    stated = [unit for unit in units if unit]
    if len(stated) < len(units) and len(set(stated)) < 2:
        return ""
    return _base(stated[0])[0]


def _factor(who: str, have: str, want: str, notify: Notify) -> float:
    if have == want:
        return 1.0
    if not want:
        notify(
            f"{who}: is in {have}; data that states no units is taken to be so too (see --units)"
        )
        return 1.0
    if not have:
        if want in ("g", "dps", *BASE_UNITS):
            # Of two units that differ tenfold, one would be picked in silence.
            raise BitgistError(
                f"{who} does not state its units, and is to be used with data that does; "
                "give them with --units, such as `--units m/s^2` or `--units g,dps`"
            )
        notify(f"{who}: no units are stated; taking them to be {want}")
        return 1.0
    (kind, size), (wanted_kind, wanted_size) = _base(have), _base(want)
    if kind != wanted_kind:
        raise BitgistError(
            f"{who} is in {have}, which cannot be turned into {want}; correct it with --units, "
            "or keep it in another working folder (-C)"
        )
    return size / wanted_size


def _commonest_rate(rates: Counter[float]) -> float | None:
    """The rate that leaves most rows as they are."""
    if not rates:
        return None
    values = np.array(sorted(rates))
    rows = np.array([rates[rate] for rate in values])
    before = np.concatenate([[0], np.cumsum(rows)])
    low = np.searchsorted(values, values * (1 - _RATE_TOLERANCE))
    high = np.searchsorted(values, values * (1 + _RATE_TOLERANCE), "right")
    return float(values[np.lexsort((-rows, before[low] - before[high]))[0]])


def _ratio(who: str, have: float | None, want: float | None, notify: Notify) -> Fraction:
    if want and not have:
        notify(f"{who}: no rate is stated; taking it to be {want:g} Hz (--rate corrects that)")
    if not want or not have or abs(have / want - 1) <= _RATE_TOLERANCE:
        return Fraction(1)
    if not 1 / _MOST_SHRINK <= want / have <= _MOST_STRETCH:
        raise BitgistError(
            f"{who} is at {have:g} Hz, too far from {want:g} Hz to resample; ask for a nearer "
            "rate, correct its own with `import --rate`, or keep it in another working folder (-C)"
        )
    notify(f"{who}: resampled from {have:g} Hz to {want:g} Hz")
    if (exact := Fraction(want) / Fraction(have)).denominator + exact.numerator <= 2000:
        return exact  # as between 44,100 and 16,000 Hz
    if want > have:
        return Fraction(want / have).limit_denominator(200)
    return 1 / Fraction(have / want).limit_denominator(200 if have < 10 * want else 20)


class _Resampler:
    """Polyphase resampling of a stream, equal to that of the whole."""

    def __init__(self, ratio: Fraction) -> None:
        self._up, self._down = ratio.numerator, ratio.denominator
        self._reach = 10 * max(self._up, self._down)  # half the filter, at the upsampled rate
        # Rows that the filter sees on either side, in whole periods of the two rates.
        self._margin = (self._reach // (self._up * self._down) + 1) * self._down
        self._held: NDArray[np.float64] | None = None

    def push(self, samples: NDArray[Any], last: bool) -> NDArray[np.float64]:
        from scipy.signal import resample_poly

        up, down, margin = self._up, self._down, self._margin
        if self._held is None:
            self._held = np.repeat(samples[:1].astype(np.float64), margin, axis=0)
        rows = np.concatenate([self._held, samples])
        if last:
            rows = np.concatenate([rows, np.repeat(rows[-1:], margin, axis=0)])
        ready = len(rows) - 2 * margin
        ready = max(0, ready if last else ready - ready % down)
        self._held = rows[ready:]
        if not ready:
            return rows[:0]
        result: NDArray[np.float64] = resample_poly(rows, up, down, window=_low_pass(up, down))
        return result[margin * up // down :][: -(-ready * up // down)]


@lru_cache(maxsize=8)
def _low_pass(up: int, down: int) -> NDArray[np.float64]:
    from scipy.signal import firwin

    most = max(up, down)
    taps: NDArray[np.float64] = firwin(20 * most + 1, 1 / most, window=("kaiser", 5.0))
    for phase in range(up):
        taps[phase::up] /= up * taps[phase::up].sum()  # or gravity would come out with a ripple
    return taps
