"""Band powers from an integer FFT. Every tier on the board computes exactly these.

1. A block loses its mean and is multiplied by a Hann window. Its even and odd samples become the
   two parts of half as many complex points, in bit-reversed order.
2. The block's energy chooses one shift, applied in the first pass, that keeps the spectrum's total
   power under 2**38. So no later pass scales, and no product or sum reaches 2**30.
3. The first pass is of radix 4, or 2 where the size needs it, and has no twiddles. The others are
   of radix 4, by decimation in time, and round each product down.
4. The spectrum of the real block is untangled from that, 16 times smaller, and squared.
5. A band adds weighted runs of bins, and is kept as a mantissa with an exponent.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgist_shared.spectrum import OCTAVE, hann, quarter_wave, sine

Run = tuple[int, int, int]  # first bin, end bin, weight
Words = NDArray[np.int32]

_CHUNK_VALUES = 1 << 16  # what stays in a processor's cache


@dataclass(frozen=True)
class Powers:
    """Each is mantissa * 2**exponent."""

    mantissa: Words
    exponent: Words

    def __getitem__(self, index: Any) -> "Powers":
        return Powers(self.mantissa[index], self.exponent[index])

    def __add__(self, other: "Powers") -> "Powers":
        exponent = np.maximum(self.exponent, other.exponent)
        total = self._at(exponent) + other._at(exponent)
        carry = total >> 29
        return Powers(total >> carry, exponent + carry)

    def levels(self) -> NDArray[np.int16]:
        """Logarithms, within 0.04 dB. A parabola bends the straight line between powers of two."""
        value = self.mantissa.astype(np.int64) + 1
        top = _bit_length(value) - 1
        part = (value << 8 >> top) - OCTAVE
        bent = part + (part * (OCTAVE - part) * 89 >> 16)
        return np.asarray(OCTAVE * (top + self.exponent) + bent, np.int16)

    def _at(self, exponent: Words) -> Words:
        return np.asarray(self.mantissa >> np.minimum(exponent - self.exponent, 30))


def band_table(bands: Iterable[Sequence[Run]]) -> list[int]:
    return [number for runs in bands for part in ((len(runs),), *runs) for number in part]


def band_powers(blocks: NDArray[np.int16], table: Sequence[int], mean_every: int = 1) -> Powers:
    """Turn (..., size) into (..., bands). The mean is that of every `mean_every`th sample."""
    bands = list(band_runs(table))
    starts = np.cumsum([0] + [len(runs) for runs in bands[:-1]])
    first, end, weight = np.concatenate(bands).T
    size, shape = blocks.shape[-1], (*blocks.shape[:-1], len(bands))
    mantissa, exponent = np.empty(shape, np.int32), np.empty(shape, np.int32)
    rows = blocks if blocks.ndim > 1 else blocks[None]
    count, step = mantissa.size // len(bands), _CHUNK_VALUES // size
    for start in range(0, count, step):
        # Indexed, since reshaping a view of overlapping blocks would copy them all.
        chunk = rows[np.unravel_index(np.arange(start, min(count, start + step)), rows.shape[:-1])]
        below, shift = _power_below(np.ascontiguousarray(chunk.T, np.int32), mean_every)
        terms = (below[end - 1] - below[first - 1]) * weight[:, None] >> 15
        total = np.add.reduceat(terms, starts).T
        carry = total >> 29
        mantissa.reshape(count, -1)[start : start + step] = total >> carry
        exponent.reshape(count, -1)[start : start + step] = 2 * shift[:, None] + carry
    return Powers(mantissa, exponent)


def band_runs(table: Sequence[int]) -> Iterator[NDArray[np.int64]]:
    """Each band's (runs, 3)."""
    at = 0
    while at < len(table):
        end = at + 1 + 3 * table[at]
        yield np.array(table[at + 1 : end], np.int64).reshape(-1, 3)
        at = end


def _power_below(x: Words, mean_every: int) -> tuple[Words, Words]:
    """For (size, blocks): the power in bins 1 to k for each k, and each block's shift."""
    size = len(x)
    taper, order, cos, sin = _tables(size)
    x -= x[::mean_every].sum(0, dtype=np.int32) // (size // mean_every)
    x *= taper
    coarse = x >> 18
    energy = np.einsum("ij,ij->j", coarse, coarse)
    shift = (_bit_length(energy + (energy >> 2) + 8 * size) + size.bit_length() - 3) >> 1

    re, im = x[order], x[order + 1]
    length = 4 if size.bit_length() % 2 == 0 else 2
    for part in re, im:
        part[::length] += 1 << shift >> 1
        if length == 2:
            part[::2], part[1::2] = part[::2] + part[1::2], part[::2] - part[1::2]
    if length == 4:
        _butterflies(re.reshape(size // 8, 4, -1), im.reshape(size // 8, 4, -1))
    re >>= shift
    im >>= shift
    while length < size // 2:
        legs = [part.reshape(size // (8 * length), 4, length, -1) for part in (re, im)]
        for leg, turns in (1, 2), (2, 1), (3, 3):
            angle = np.arange(length) * turns * size // (4 * length)
            turned = _turn(legs[0][:, leg], legs[1][:, leg], cos[angle], sin[angle])
            for part, value in zip(legs, turned, strict=True):
                np.right_shift(value, 12, out=part[:, leg])
        _butterflies(*legs)
        length *= 4
    return _untangled_power(re, im, cos, sin).cumsum(0, dtype=np.int32), shift


def _turn(re: Words, im: Words, cos: Words, sin: Words) -> tuple[Words, Words]:
    """Clockwise."""
    return re * cos + im * sin, im * cos - re * sin


def _butterflies(re: Words, im: Words) -> None:
    """In place along axis 1, whose legs are in bit-reversed order and come out in order."""
    (even_re, less_re, odd_re, cross_re), (even_im, less_im, odd_im, cross_im) = (
        (v[:, 0] + v[:, 1], v[:, 0] - v[:, 1], v[:, 2] + v[:, 3], v[:, 2] - v[:, 3])
        for v in (re, im)
    )
    for first, second, total, difference in (
        (even_re, odd_re, re[:, 0], re[:, 2]),
        (even_im, odd_im, im[:, 0], im[:, 2]),
        (less_re, cross_im, re[:, 1], re[:, 3]),
        (less_im, cross_re, im[:, 3], im[:, 1]),
    ):
        np.add(first, second, out=total)
        np.subtract(first, second, out=difference)


def _untangled_power(re: Words, im: Words, cos: Words, sin: Words) -> Words:
    """Bin k and its mirror come from points k and -k. The middle bin is its own mirror."""
    middle = len(re) // 2
    low, high = slice(1, middle + 1), slice(None, middle - 1, -1)
    even_re, even_im = (re[low] + re[high]) >> 5, (im[low] - im[high]) >> 5
    odd = (im[low] + im[high]) >> 2, (re[high] - re[low]) >> 2
    odd_re, odd_im = (part >> 15 for part in _turn(*odd, cos[low], sin[low]))
    power = np.zeros_like(re)
    power[low] = (even_re + odd_re) ** 2 + (even_im + odd_im) ** 2
    power[high] = (even_re - odd_re) ** 2 + (even_im - odd_im) ** 2
    return power


@cache
def _tables(size: int) -> tuple[Words, NDArray[np.intp], Words, Words]:
    wave = quarter_wave(size)
    taper = np.array([[hann(wave, k)] for k in range(size)], np.int32)
    sin = np.array([[sine(wave, k)] for k in range(size)], np.int32)
    bits = size.bit_length() - 2
    order = np.arange(0, size, 2).reshape((2,) * bits).T.ravel()
    return taper, order, np.roll(sin, -size // 4), sin


def _bit_length(values: NDArray[np.integer]) -> Words:
    return np.asarray(np.frexp(values)[1], np.int32)
