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

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from bitgist._core.arrays import Array, in_chunks
from bitgist_shared.spectrum import OCTAVE, hann, quarter_wave, sine

_TEMPORARIES = 32  # counted for each sample, so that a chunk stays in a processor's cache


def band_powers(blocks: Array, table: Sequence[int], mean_every: int = 1) -> tuple[Array, Array]:
    """Mantissas and exponents (..., bands), of int16 (..., count, size) added in the board's order.

    A block's mean is that of every `mean_every`th sample.
    """
    bands, (*shape, size) = list(band_runs(table)), blocks.shape
    starts = np.cumsum([0] + [len(runs) for runs in bands[:-1]])
    first, end, weight = np.concatenate(bands).T

    def powers(numbers: Array) -> Array:
        # Indexed, since reshaping a view of overlapping blocks would copy them all.
        some = blocks[np.unravel_index(numbers, shape)]
        below, shift = _power_below(np.ascontiguousarray(some.T, np.int32), mean_every)
        terms = (below[end - 1] - below[first - 1]) * weight[:, None] >> 15
        return np.array(_carried(np.add.reduceat(terms, starts), 2 * shift), np.int32).T

    each = in_chunks(powers, np.arange(np.prod(shape)), _TEMPORARIES * size)
    by_block = np.moveaxis(each.reshape(*shape, len(bands), 2), (-3, -1), (0, 1))
    mantissa, exponent = by_block[0]
    for other, its_exponent in by_block[1:]:
        both = np.maximum(exponent, its_exponent)
        total = (mantissa >> both - exponent) + (other >> both - its_exponent)
        mantissa, exponent = _carried(total, both)
    return mantissa, exponent


def band_levels(blocks: Array, table: Sequence[int], mean_every: int = 1) -> Array:
    """int16 logarithms of `band_powers`, within 0.04 dB."""
    mantissa, exponent = band_powers(blocks, table, mean_every)
    value = mantissa.astype(np.int64) + 1
    top = _bit_length(value) - 1
    part = (value << 8 >> top) - OCTAVE
    # A parabola bends the straight line between powers of two.
    bent = part + (part * (OCTAVE - part) * 89 >> 16)
    return np.asarray(OCTAVE * (top + exponent) + bent, np.int16)


def band_runs(table: Sequence[int]) -> Iterator[Array]:
    """Each band's runs, as rows of first bin, end bin and weight."""
    at = 0
    while at < len(table):
        end = at + 1 + 3 * table[at]
        yield np.array(table[at + 1 : end], np.int64).reshape(-1, 3)
        at = end


def _carried(total: Array, exponent: Array) -> tuple[Array, Array]:
    carry = total >> 29
    return total >> carry, exponent + carry


def _power_below(x: Array, mean_every: int) -> tuple[Array, Array]:
    """For int32 (size, blocks): the power in bins 1 to k for each k, and each block's shift."""
    size, blocks = x.shape
    taper, order, cos, sin = _tables(size)
    x -= x[::mean_every].sum(0, dtype=np.int32) // (size // mean_every)
    x *= taper
    coarse = x >> 18
    energy = np.einsum("ij,ij->j", coarse, coarse)
    shift = (_bit_length(energy + (energy >> 2) + 8 * size) + size.bit_length() - 3) >> 1

    points = x[np.stack([order, order + 1])]  # the real parts, and the imaginary
    length = 4 if size.bit_length() % 2 == 0 else 2
    points[:, ::length] += 1 << shift >> 1
    if length == 2:
        _add_and_subtract(points[:, ::2], points[:, 1::2])
    else:
        _butterflies(points.reshape(2, size // 8, 4, blocks))
    points >>= shift
    while length < size // 2:
        legs = points.reshape(2, size // (8 * length), 4, length, blocks)
        for leg, turns in (1, 2), (2, 1), (3, 3):
            angle, (re, im) = np.arange(length) * turns * size // (4 * length), legs[:, :, leg]
            re[:], im[:] = _turn(re, im, cos[angle], sin[angle], 12)
        _butterflies(legs)
        length *= 4
    return _untangled_power(points[0], points[1], cos, sin).cumsum(0, dtype=np.int32), shift


def _turn(re: Array, im: Array, cos: Array, sin: Array, shift: int) -> tuple[Array, Array]:
    """Clockwise."""
    return re * cos + im * sin >> shift, im * cos - re * sin >> shift


def _butterflies(legs: Array) -> None:
    """In place along axis 2, whose legs are in bit-reversed order and come out in order."""
    _add_and_subtract(legs[:, :, ::2], legs[:, :, 1::2])
    re, im = legs[:, :, 3]
    im[:], re[:] = -re, im.copy()  # a quarter turn
    _add_and_subtract(legs[:, :, :2], legs[:, :, 2:])


def _add_and_subtract(first: Array, second: Array) -> None:
    first[:], second[:] = first + second, first - second


def _untangled_power(re: Array, im: Array, cos: Array, sin: Array) -> Array:
    """Bin k and its mirror come from points k and -k. The middle bin is its own mirror."""
    middle = len(re) // 2
    low, high = slice(1, middle + 1), slice(None, middle - 1, -1)
    even_re, even_im = (re[low] + re[high]) >> 5, (im[low] - im[high]) >> 5
    odd = (im[low] + im[high]) >> 2, (re[high] - re[low]) >> 2
    odd_re, odd_im = _turn(*odd, cos[low], sin[low], 15)
    power = np.zeros_like(re)
    power[low] = (even_re + odd_re) ** 2 + (even_im + odd_im) ** 2
    power[high] = (even_re - odd_re) ** 2 + (even_im - odd_im) ** 2
    return power


@cache
def _tables(size: int) -> tuple[Array, Array, Array, Array]:
    wave = quarter_wave(size)
    taper = np.array([[hann(wave, k)] for k in range(size)], np.int32)
    sin = np.array([[sine(wave, k)] for k in range(size)], np.int32)
    bits = size.bit_length() - 2
    order = np.arange(0, size, 2).reshape((2,) * bits).T.ravel()
    return taper, order, np.roll(sin, -size // 4), sin


def _bit_length(values: Array) -> Array:
    return np.asarray(np.frexp(values)[1], np.int32)
