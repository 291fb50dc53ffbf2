"""Brings takes to one set of channels, units and rate, or says why it cannot be done."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from bitgist._core.arrays import Array
from bitgist._errors import BitgistError
from bitgist._folder.channels import BASE_UNITS, axes_of, axis_of, is_placeholder, words
from bitgist._folder.takes import Piece, Take
from bitgist._words import note

Texts = tuple[str, ...]

_MONO = ("audio",)
_RATE_TOLERANCE = 0.02  # clocks of real sensors differ by this much
_MOST_STRETCH = 20  # upsampling further would make up nearly every sample
_MOST_SHRINK = 2000


class Form(NamedTuple):
    names: Texts
    units: Texts
    rate_hz: float | None


def common_form(takes: Iterable[Take]) -> Form:
    """The form to bring these takes to.

    Most rows win, among the channels that every take has. Accelerations come out in g and
    angular rates in dps, which is what boards know.
    """
    forms: Counter[tuple[Texts, Texts]] = Counter()
    rates: Counter[float] = Counter()
    for take in takes:
        forms[(_MONO, take.units[:1]) if take.is_sound else (take.names, take.units)] += take.rows
        if take.rate_hz:
            rates[take.rate_hz] += take.rows
    if not forms:
        raise BitgistError("there are no takes; `bitgist record` or `bitgist import` adds some")
    ranked = [form for form, _ in forms.most_common()]
    choices = sorted(dict(ranked), key=lambda names: all(map(is_placeholder, names)))
    shared = (names for names in choices if all(_match(other, names) for other in choices))
    names = next(shared, ranked[0][0])
    units: list[list[str]] = [[] for _ in names]
    for other, other_units in ranked:
        for channel, column in enumerate(_match(other, names) or ()):
            units[channel].append(other_units[column])
    return Form(names, tuple(map(_common_unit, units)), _commonest_rate(rates))


def conform(take: Take, form: Form) -> Array:
    """The take's samples with these channels, in these units, at this rate."""
    return Converter(take, form).convert(take)


def conform_pieces(pieces: Iterable[Piece], form: Form) -> Iterator[tuple[Piece, Array]]:
    """`conform` for each piece of a stream, with no seam where one continues another."""
    for piece, following in pairwise(chain(pieces, [None])):
        assert piece
        if not piece.continues:
            converter = Converter(piece.take, form)
        yield piece, converter.convert(piece.take, last=not (following and following.continues))


class Converter:
    """Brings one take to a form, whole or piece by piece. Making one checks that it can."""

    def __init__(self, take: Take, form: Form) -> None:
        who, names = take.source or f"a take of {take.label!r}", form.names
        self._mixes = take.is_sound and len(take.names) > len(names) == 1
        self._mixes &= names[0] not in take.names
        have = _MONO if self._mixes else take.names
        if not (columns := _match(have, names)):
            raise BitgistError(
                f"{who} has {_listed(have)}, where {_listed(names)} are needed; name or pick "
                "its columns with --columns, or keep it in another working folder (-C)"
            )
        if unused := [have[at] for at in sorted({*range(len(have))} - {*columns})]:
            note(f"{who}: leaving out {_listed(unused)}")
        self._columns = None if columns == tuple(range(len(have))) else columns
        pairs = [(take.units[at], unit) for at, unit in zip(columns, form.units, strict=True)]
        self._factors = np.array([_factor(who, *pair) for pair in pairs])
        self._ratio = Fraction(1) if take.vectors else _ratio(who, take.rate_hz, form.rate_hz)
        self._held: Array | None = None  # rows that the filter still needs

    def convert(self, take: Take, last: bool = True) -> Array:
        assert take.samples is not None
        samples = take.samples.mean(axis=1, keepdims=True) if self._mixes else take.samples
        if self._columns:
            samples = samples[:, self._columns]
        if (self._factors != 1).any():
            samples = samples * self._factors
        return samples if self._ratio == 1 else self._resampled(samples, last)

    def _resampled(self, samples: Array, last: bool) -> Array:
        from scipy.signal import resample_poly

        up, down = self._ratio.as_integer_ratio()
        taps = _low_pass(up, down)
        # The rows that the filter sees on either side, in whole periods of the two rates.
        margin = (len(taps) // 2 // (up * down) + 1) * down
        if self._held is None:
            self._held = np.repeat(samples[:1].astype(np.float64), margin, axis=0)
        rows = np.concatenate([self._held, samples])
        if last:
            rows = np.concatenate([rows, np.repeat(rows[-1:], margin, axis=0)])
        ready = len(rows) - 2 * margin
        ready = max(0, ready if last else ready - ready % down)
        self._held = rows[ready:]
        result: Array = resample_poly(rows, up, down, window=taps)
        return result[margin * up // down :][: -(-ready * up // down)]


@lru_cache(maxsize=64)
def _match(have: Texts, want: Texts) -> tuple[int, ...] | None:
    """For each wanted channel, the column that holds it."""
    unnamed = all(map(is_placeholder, have)) or all(map(is_placeholder, want))
    # A lone channel may have any name, but one axis never stands for another.
    lone = len(have) == len(want) == 1 and not (axis_of(have[0]) and axis_of(want[0]))
    if have == want or unnamed or lone:
        return tuple(range(len(want))) if len(have) == len(want) else None
    # Bare x, y and z may be whichever sensor the other side has; of several, the accelerometer.
    sensors = {axis.sensor for axis in map(axis_of, have + want) if axis} - {""}
    for bare in "", sensors.pop() if len(sensors) == 1 else "acceleration":
        place = {meaning: at for at, meaning in enumerate(_meanings(have, bare))}
        columns = tuple(place[meaning] for meaning in _meanings(want, bare) if meaning in place)
        if len(place) == len(have) and len(set(columns)) == len(want):
            return columns
    return None


def _meanings(names: Texts, bare: str) -> list[Texts]:
    return [
        (axis.sensor or bare, *axis[1:]) if axis else ("".join(words(name)),)
        for name, axis in zip(names, axes_of(names), strict=True)
    ]


def _listed(names: Sequence[str]) -> str:
    if not any(names):
        return f"{len(names)} unnamed channels"
    more = f" and {len(names) - 9} more" if len(names) > 9 else ""
    return f"the channels {', '.join(names[:9])}{more}"


def _common_unit(units: list[str]) -> str:
    """The unit to convert to; none if some takes state none and the others all agree."""
    stated = [unit for unit in units if unit]
    if len(stated) < len(units) and len(set(stated)) < 2:
        return ""
    return BASE_UNITS[stated[0]][0] if stated[0] in BASE_UNITS else stated[0]


def _factor(who: str, have: str, want: str) -> float:
    if have and not want:
        note(f"{who}: is in {have}; data that states no units is taken to be so too (see --units)")
    if have == want or not want:
        return 1.0
    if not have:
        if want in ("g", "dps", *BASE_UNITS):
            # Of two units that differ tenfold, one would be picked in silence.
            raise BitgistError(
                f"{who} does not state its units, and is to be used with data that does; "
                "give them with --units, such as `--units m/s^2` or `--units g,dps`"
            )
        note(f"{who}: no units are stated; taking them to be {want}")
        return 1.0
    kind, size = BASE_UNITS.get(have, (have, 1.0))
    wanted_kind, wanted_size = BASE_UNITS.get(want, (want, 1.0))
    if kind != wanted_kind:
        raise BitgistError(
            f"{who} is in {have}, which cannot be turned into {want}; correct it with --units, "
            "or keep it in another working folder (-C)"
        )
    return size / wanted_size


def _commonest_rate(rates: Counter[float]) -> float | None:
    """The rate that leaves most rows as they are."""
    values, rows = np.array(list(rates)), np.array(list(rates.values()))

    def kept(rate: float) -> tuple[int, int]:
        return rows[np.abs(values - rate) <= _RATE_TOLERANCE * rate].sum(), rates[rate]

    return max(sorted(map(float, rates)), key=kept, default=None)


def _ratio(who: str, have: float | None, want: float | None) -> Fraction:
    if want and not have:
        note(f"{who}: no rate is stated; taking it to be {want:g} Hz (--rate corrects that)")
    if not want or not have or abs(have / want - 1) <= _RATE_TOLERANCE:
        return Fraction(1)
    if not 1 / _MOST_SHRINK <= want / have <= _MOST_STRETCH:
        raise BitgistError(
            f"{who} is at {have:g} Hz, too far from {want:g} Hz to resample; ask for a nearer "
            "rate, correct its own with `import --rate`, or keep it in another working folder (-C)"
        )
    note(f"{who}: resampled from {have:g} Hz to {want:g} Hz")
    if (exact := Fraction(want) / Fraction(have)).denominator + exact.numerator <= 2000:
        return exact  # as between 44,100 and 16,000 Hz
    if want > have:
        return Fraction(want / have).limit_denominator(200)
    return 1 / Fraction(have / want).limit_denominator(200 if have < 10 * want else 20)


@lru_cache(maxsize=8)
def _low_pass(up: int, down: int) -> Array:
    from scipy.signal import firwin

    most = max(up, down)
    taps: Array = firwin(20 * most + 1, 1 / most, window=("kaiser", 5.0))
    for phase in range(up):
        taps[phase::up] /= up * taps[phase::up].sum()  # or gravity would come out with a ripple
    return taps
