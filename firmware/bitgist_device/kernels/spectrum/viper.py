"""The spectrum for the viper compiler. The portable module says what each part does.

A 64-bit viper reads a word unsigned, so what is shifted down is first shifted up by `spare`.
"""

import sys

import micropython

from bitgist_device.hints import object, ptr16, ptr32

_SPARE = 32 if sys.maxsize >> 32 else 0


def transform(job: "object") -> None:
    work, twiddles = job[6], job[5]
    shift = _taper(work, job[4], job)
    _first_pass(work, shift, job[2])
    _untangle(work, twiddles, job[2], _passes(work, twiddles, job[2]))
    work[1] = shift


@micropython.viper
def _taper(out: ptr32, taper: ptr16, job: object) -> int:
    samples = ptr16(job[0])
    channels = int(job[1])
    size = int(job[2])
    every = int(job[3])
    mean = at = 0
    while at < size:
        mean += samples[at * channels] ^ 32768
        at += every
    mean //= size // every
    removed = ptr16(job[7])
    removed[0] = mean ^ 32768
    energy = 0
    end = int(out) + 4 * size
    while int(out) - end:
        at = taper[0] >> 1
        value = ((samples[at] ^ 32768) - mean) * taper[1]
        out[0] = value
        energy = (value >> 18) * (value >> 18) + energy
        value = ((samples[at + channels] ^ 32768) - mean) * taper[2]
        out[1] = value
        energy = (value >> 18) * (value >> 18) + energy
        taper = ptr16(int(taper) + 6)
        out = ptr32(int(out) + 8)
    energy += (energy >> 2) + 8 * size
    bits = -3
    while energy:
        energy >>= 1
        bits += 1
    while size:
        size >>= 1
        bits += 1
    return bits >> 1


@micropython.viper
def _first_pass(at: ptr32, shift: int, size: int) -> object:
    spare = int(_SPARE)
    half = 1 << shift >> 1
    shift += spare
    end = int(at) + 4 * size
    while int(at) - end:
        even_re = at[0] + at[2] + half
        even_im = at[1] + at[3] + half
        less_re = at[0] - at[2] + half
        less_im = at[1] - at[3] + half
        if size & 0x2AA0:
            odd = at[4] + at[6]
            cross_re = at[4] - at[6]
            cross_im = at[5] - at[7]
            at[4] = even_re - odd << spare >> shift
            even_re += odd
            odd = at[5] + at[7]
            at[5] = even_im - odd << spare >> shift
            even_im += odd
            at[6] = less_re - cross_im << spare >> shift
            at[7] = less_im + cross_re << spare >> shift
            less_re += cross_im
            less_im -= cross_re
        at[0] = even_re << spare >> shift
        at[1] = even_im << spare >> shift
        at[2] = less_re << spare >> shift
        at[3] = less_im << spare >> shift
        at = ptr32(int(at) + (32 if size & 0x2AA0 else 16))


@micropython.viper
def _passes(at: ptr32, twiddle: ptr32, size: int) -> int:
    """Returns the bytes of twiddles that it used."""
    spare = int(_SPARE)
    down = spare + 12
    work = int(at)
    twiddles = first = int(twiddle)
    apart = 32 if size & 0x2AA0 else 16  # bytes
    while apart < 4 * size:
        last = first + (9 * apart >> 1)
        group = work
        while group - work - 4 * size:
            twiddle = ptr32(first)
            at = ptr32(group + 3 * apart)
            while int(twiddle) - last:
                both = (at[0] + at[1]) * twiddle[0]
                odd_re = at[1] * twiddle[1] + both << spare >> down
                odd_im = both - at[0] * twiddle[2] << spare >> down
                at = ptr32(int(at) - apart)
                both = (at[0] + at[1]) * twiddle[3]
                re = at[1] * twiddle[4] + both << spare >> down
                im = both - at[0] * twiddle[5] << spare >> down
                cross_re = re - odd_re
                cross_im = im - odd_im
                odd_re += re
                odd_im += im
                at = ptr32(int(at) - apart)
                both = (at[0] + at[1]) * twiddle[6]
                re = at[1] * twiddle[7] + both << spare >> down
                im = both - at[0] * twiddle[8] << spare >> down
                at = ptr32(int(at) - apart)
                less_re = at[0] - re
                less_im = at[1] - im
                re += at[0]
                im += at[1]
                at[0] = re + odd_re
                at[1] = im + odd_im
                at = ptr32(int(at) + apart)
                at[0] = less_re + cross_im
                at[1] = less_im - cross_re
                at = ptr32(int(at) + apart)
                at[0] = re - odd_re
                at[1] = im - odd_im
                at = ptr32(int(at) + apart)
                at[0] = less_re - cross_im
                at[1] = less_im + cross_re
                at = ptr32(int(at) + 8)
                twiddle = ptr32(int(twiddle) + 36)
            group += 4 * apart
        first = last
        apart *= 4
    return first - twiddles


@micropython.viper
def _untangle(low: ptr32, high: ptr32, size: int, used: int) -> object:
    """`low` arrives as the points, and `high` as the twiddles."""
    spare = int(_SPARE)
    twiddle = ptr32(int(high) + used)
    work = low
    high = ptr32(int(low) + 4 * size)
    high[0] = 0
    while int(low) - int(high):
        low = ptr32(int(low) + 8)
        high = ptr32(int(high) - 8)
        even_re = low[0] + high[0] << spare >> spare + 5
        even_im = low[1] - high[1] << spare >> spare + 5
        re = low[1] + high[1] << spare >> spare + 2
        im = high[0] - low[0] << spare >> spare + 2
        both = (re + im) * twiddle[0]
        odd_re = im * twiddle[1] + both << spare >> spare + 15
        odd_im = both - re * twiddle[2] << spare >> spare + 15
        twiddle = ptr32(int(twiddle) + 12)
        re = even_re + odd_re
        im = even_im + odd_im
        low[0] = re * re + im * im
        re = even_re - odd_re
        im = even_im - odd_im
        high[0] = re * re + im * im
    below = 0
    low = work
    high = ptr32(int(low) + 4 * size)
    while int(low) - int(high):
        low = ptr32(int(low) + 8)
        power = low[0]
        low[0] = below
        below += power


@micropython.viper
def add_bands(job: object) -> object:
    table = ptr16(job[1])
    work = ptr32(job[0])
    totals = ptr32(job[3])
    for band in range(int(job[2])):
        total = 0
        for _ in range(table[0]):
            power = work[2 * table[2]] - work[2 * table[1]]
            total += (power >> 15) * table[3] + ((power & 32767) * table[3] >> 15)
            table = ptr16(int(table) + 6)
        table = ptr16(int(table) + 2)
        exponent = 2 * work[1] + (total >> 29)
        total >>= total >> 29
        other = totals[2 * band]
        gap = exponent - totals[2 * band + 1]
        if gap < 0:
            total, other = other, total
            exponent -= gap
            gap = 0 - gap
        if gap < 30:
            total += other >> gap
        totals[2 * band] = total >> (total >> 29)
        totals[2 * band + 1] = exponent + (total >> 29)


@micropython.viper
def band_levels(job: object) -> object:
    totals = ptr32(job[0])
    levels = ptr16(job[2])
    for band in range(int(job[1])):
        value = totals[0] + 1
        top = 0
        bits = 16
        while bits:
            if value >> top + bits:
                top += bits
            bits >>= 1
        part = (value << 29 - top >> 21) - 256
        levels[band] = (top + totals[1] << 8) + part + ((256 - part) * part * 89 >> 16)
        totals[0] = 0
        totals[1] = 0
        totals = ptr32(int(totals) + 8)
