"""The ladder kernels for the viper compiler."""

import micropython

from bitgist_device.hints import object, ptr8, ptr16, ptr32


@micropython.viper
def average_frames(job: object) -> object:
    at = int(ptr16(job[0]))
    total = 0
    first = at
    stride = 2 * int(job[1])
    step = int(job[2])
    shift = int(job[3])
    out = int(ptr16(job[4]))
    for _ in range(int(job[5])):
        row_end = out + stride
        while out - row_end:
            at = first
            stop = at + step * stride
            total = 0
            while at - stop:
                total = (ptr16(at)[0] ^ 32768) + total
                at += stride
            ptr16(out)[0] = total - (step << 15) >> shift
            out += 2
            first += 2
        first += (step - 1) * stride


@micropython.viper
def scale_levels(job: object) -> object:
    at = int(ptr16(job[0]))
    total = band = column = 0
    bands = int(job[1])
    row = int(job[3])
    scalings = ptr32(job[4])
    levels = ptr8(job[5])
    for index in range(int(job[2])):
        scaling = scalings[band]
        band = band + 1 if bands - band - 1 else 0
        centre = scaling & 65535 ^ 32768
        total = (ptr16(at)[0] ^ 32768) - centre
        at += 2
        if row:
            total = (ptr16(at)[0] ^ 32768) + (ptr16(at)[row - 1] ^ 32768) + total
            total = (ptr16(at)[row] ^ 32768) - 3 * centre + total
            column = column + 2 if row - column - 2 else 0
            at += 2 if column else 2 * row + 2
        total = (scaling >> 16 & 255) * total >> (scaling >> 24)
        if total + 128 >> 8:
            total = 127 ^ total >> 30
        levels[index] = total


@micropython.viper
def climb_features(job: object) -> object:
    at = int(ptr8(job[1]))
    total = 0
    levels = ptr8(job[0])
    dense = int(job[3])
    values = ptr8(job[4])
    for unit in range(int(job[2])):
        ladder = (ptr16(at)[0] ^ 32768) - 32768
        total = (ladder >> 6) * -4
        for pair in range(8 if dense else 4):
            factors = ptr8(at)[pair + 2] ^ 136
            first = pair << 1 if dense else ptr8(at)[pair + pair + 6]
            second = first + 1 if dense else ptr8(at)[pair + pair + 7]
            total = ((levels[first] ^ 128) - 128) * ((factors & 15) - 8) + total
            total = ((levels[second] ^ 128) - 128) * ((factors >> 4) - 8) + total
        total = (ladder & 63) * total >> 8
        values[unit] = (0 if total >> 30 else 60) if total >> 4 else total << 2
        at += 10 if dense else 14


@micropython.viper
def climb_frames(job: object) -> object:
    """A word holds two positions, so the eight of a block take four products for each tap."""
    at = factor = 0
    step = int(job[2])
    units = int(job[4])
    values = ptr8(job[5])
    lanes = int(ptr32(job[8]))
    for block in range(1 if ptr16(job[6])[0] == int(job[7]) else 0, 2):
        for index in range(4 * int(job[1])):
            at = int(ptr8(job[0])) + ((index & 3) * 2 + 8 * block) * step + (index >> 2)
            pair = ((ptr8(at)[step] ^ 128) - 128 << 16) + (ptr8(at)[0] ^ 128) - 128
            ptr32(lanes)[index] = pair
        record = int(ptr8(job[3]))
        for unit in range(units):
            ladder = (ptr16(record)[0] ^ 32768) - 32768
            sum0 = sum1 = sum2 = sum3 = ((ladder >> 6) * -4 + 32768) * 65537
            factors = ptr16(record)[2] << 16 | ptr16(record)[1]
            record += 6
            for _ in range(8):
                at = (ptr8(record)[0] << 4) + lanes
                factor = (factors & 15 ^ 8) - 8
                sum0 = ptr32(at)[0] * factor + sum0
                sum1 = ptr32(at)[1] * factor + sum1
                sum2 = ptr32(at)[2] * factor + sum2
                sum3 = ptr32(at)[3] * factor + sum3
                factors >>= 4
                record += 1
            count = values[units + unit]
            kept = 0
            if (sum0 | sum1 | sum2 | sum3) >> 15 & 65537:
                for position in range(8):
                    if sum0 & 32768:
                        at = (sum0 & 32767) * (ladder & 63) >> 8
                        at = 15 if at >> 4 else at
                        count += at
                        kept += at if position > 2 else 0
                    sum0 >>= 16
                    if position & 1:
                        sum0 = sum1
                        sum1 = sum2
                        sum2 = sum3
            values[unit] = ptr8(job[9])[count]
            values[units + unit] = kept
