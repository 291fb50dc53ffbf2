"""The spectrum in plain Python. `work` holds a point's two parts side by side."""

from bitgist_device.hints import Job, array
from bitgist_device.kernels.numbers import bit_length


def transform(job: "Job") -> None:
    """Leave the power below bin k in `work[2 * k]`, and the block's shift in `work[1]`."""
    samples, channels, size, mean_every, taper, twiddles, work, removed = job
    total = 0
    for index in range(size // mean_every):
        total += samples[index * mean_every * channels]
    removed[0] = mean = total // (size // mean_every)
    energy = 0
    for at in range(size):
        entry = 3 * (at >> 1)
        sample = samples[(taper[entry] >> 1) + (at & 1) * channels]
        work[at] = value = (sample - mean) * taper[entry + 1 + (at & 1)]
        energy += (value >> 18) * (value >> 18)
    shift = (bit_length(energy + (energy >> 2) + 8 * size) + bit_length(size) - 3) >> 1

    apart = _first_pass(work, size, shift)
    used = 0
    while apart < size:
        for butterfly in range(size // 8):
            within = 2 * butterfly % apart
            at = 4 * (2 * butterfly - within) + within
            for leg in range(3):
                _turn(work, at + (3 - leg) * apart, twiddles, used + 9 * within // 2 + 3 * leg, 12)
            _butterfly(work, at, apart)
        used += 9 * apart // 2
        apart *= 4
    _untangle(work, size, twiddles, used)
    work[1] = shift


def add_bands(job: "Job") -> None:
    work, table, bands, totals = job
    at = 0
    for band in range(bands):
        total = 0
        for _ in range(table[at]):
            power, weight = work[2 * table[at + 2]] - work[2 * table[at + 1]], table[at + 3]
            total += (power >> 15) * weight + ((power & 32767) * weight >> 15)
            at += 3
        at += 1
        carry = total >> 29
        own, old = 2 * work[1] + carry, totals[2 * band + 1]
        exponent = max(own, old)
        total = total >> min(carry + exponent - own, 30)
        total += totals[2 * band] >> min(exponent - old, 30)
        totals[2 * band] = total >> (total >> 29)
        totals[2 * band + 1] = exponent + (total >> 29)


def band_levels(job: "Job") -> None:
    totals, bands, levels = job
    for band in range(bands):
        value = totals[2 * band] + 1
        top = bit_length(value) - 1
        part = (value >> top - 8 if top > 8 else value << 8 - top) - 256
        levels[band] = 256 * (top + totals[2 * band + 1]) + part + (part * (256 - part) * 89 >> 16)
        totals[2 * band] = totals[2 * band + 1] = 0


def _first_pass(work: "array[int]", size: int, shift: int) -> int:
    """Returns how far apart the next pass's legs are."""
    apart = 8 if size & 0x2AA0 else 4
    for group in range(size // apart):
        at = group * apart
        if apart == 8:
            _butterfly(work, at, 2)
        else:
            for part in range(at, at + 2):
                first, second = work[part], work[part + 2]
                work[part], work[part + 2] = first + second, first - second
    for at in range(size):
        work[at] = work[at] + (1 << shift >> 1) >> shift
    return apart


def _turn(work: "array[int]", at: int, twiddles: "array[int]", which: int, shift: int) -> None:
    cos = twiddles[which]
    sin = twiddles[which + 1] + cos
    re, im = work[at], work[at + 1]
    work[at], work[at + 1] = re * cos + im * sin >> shift, im * cos - re * sin >> shift


def _butterfly(work: "array[int]", a: int, apart: int) -> None:
    b, c, d = a + apart, a + 2 * apart, a + 3 * apart
    less_re, less_im = work[a] - work[b], work[a + 1] - work[b + 1]
    cross_re, cross_im = work[c] - work[d], work[c + 1] - work[d + 1]
    for part in range(2):
        even, odd = work[a + part] + work[b + part], work[c + part] + work[d + part]
        work[a + part], work[c + part] = even + odd, even - odd
    work[b], work[b + 1] = less_re + cross_im, less_im - cross_re
    work[d], work[d + 1] = less_re - cross_im, less_im + cross_re


def _untangle(work: "array[int]", size: int, twiddles: "array[int]", used: int) -> None:
    for pair in range(size // 4):
        low, high = 2 * pair + 2, size - 2 * pair - 2
        even_re, even_im = work[low] + work[high] >> 5, work[low + 1] - work[high + 1] >> 5
        work[0], work[1] = work[low + 1] + work[high + 1] >> 2, work[high] - work[low] >> 2
        _turn(work, 0, twiddles, used + 3 * pair, 15)
        re, im = even_re + work[0], even_im + work[1]
        work[low] = re * re + im * im
        re, im = even_re - work[0], even_im - work[1]
        work[high] = re * re + im * im
    below = work[size] = 0
    for point in range(1, size // 2 + 1):
        work[2 * point], below = below, below + work[2 * point]
