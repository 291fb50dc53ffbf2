"""The motif kernels for the viper compiler. A word is 32 bits even where a register has 64."""

import micropython

from bitgist_device.hints import object, ptr8, ptr16, ptr32, uint


@micropython.viper
def measure_frames(job: object) -> object:
    at = total = 0
    count = int(job[1])
    bands = int(job[2])
    positions = count - int(job[3]) + 1
    fresh = ptr16(job[4])[0]
    if fresh > positions:
        fresh = positions
    # A row for each band, of the frames that are read. Each value is raised by 32768, even in
    # the band of zeros, and a projection's taps cancel that.
    frames = ptr16(job[0])
    rows = ptr16(job[5])
    for band in range(bands + 1):
        at = (positions - fresh) * bands + band
        for place in range(band * count, (band + 1) * count - positions + fresh):
            rows[place] = frames[at] ^ 32768 if band < bands else 32768
            at += bands
    words = 2 if positions > 32 else 1
    start = int(rows)
    while fresh:
        taken = fresh if fresh < 16 else 16
        taps = ptr8(job[6])
        limits = ptr16(job[7])
        plane = ptr32(job[9])
        for _ in range(int(job[8])):
            at = (taps[1] * count + taps[0] << 1) + start
            second = (taps[3] * count + taps[2] << 1) + start - at
            third = (taps[5] * count + taps[4] << 1) + start - at
            fourth = (taps[7] * count + taps[6] << 1) + start - at
            limit0 = (limits[0] ^ 32768) - 32768
            limit1 = (limits[1] ^ 32768) - 32768
            limit2 = (limits[2] ^ 32768) - 32768
            limit3 = (limits[3] ^ 32768) - 32768
            even = odd = 0  # the new bits of levels 0 and 2, and of 1 and 3, a halfword each
            stop = at + 2 * taken
            while at - stop:
                total = (
                    ptr16(at + second)[0]
                    - ptr16(at)[0]
                    - ptr16(at + third)[0]
                    + ptr16(at + fourth)[0]
                )
                even = ((total + limit2 >> 4 & 65536) | total + limit0 >> 20 & 1) + even + even
                odd = ((total + limit3 >> 4 & 65536) | total + limit1 >> 20 & 1) + odd + odd
                at += 2
            for _ in range(4):
                total = plane[0]
                if words >> 1:
                    plane[1] = int(uint(total) >> 32 - taken) | plane[1] << taken
                    plane[3] = plane[1] ^ -1
                total = total << taken | even & 65535
                plane[0] = total
                plane[words] = total ^ -1
                total = even >> 16
                even = odd
                odd = total
                plane = ptr32((words << 3) + int(plane))
            taps = ptr8(int(taps) + 8)
            limits = ptr16(int(limits) + 8)
        fresh -= taken
        start += 2 * taken


@micropython.viper
def count_motifs(job: object) -> object:
    low = item = 0
    planes = ptr32(job[0])
    at = int(ptr16(job[1]))
    positions = int(job[2])
    roots = ptr8(job[4])
    out = int(ptr8(job[5]))
    ones = 0x01010101
    fives = 0x55 * ones
    threes = 0x33 * ones
    fifteens = 0x0F * ones
    wide = positions - 1 >> 5
    valid = (2 << (positions - 1 & 31)) - 1  # of a plane's last word
    for length in range(6):
        end = ptr16(job[3])[length] + out
        while out - end:
            stop = (length + 1 << 1) + at
            if wide:
                low = -1
                high = valid
                while at - stop:
                    item = ptr16(at)[0]
                    word = planes[item >> 5 << 1]
                    upper = planes[(item >> 5 << 1) + 1]
                    item &= 31
                    low = word << item & low
                    high = (int(uint(word) >> 1 >> 31 - item) | upper << item) & high
                    at += 2
                high -= high >> 1 & fives
                high = (high >> 2 & threes) + (high & threes)
            else:
                low = valid
                high = 0
                while at - stop:
                    item = ptr16(at)[0]
                    low = planes[item >> 5] << (item & 31) & low
                    at += 2
            if low | high:
                low -= low >> 1 & fives
                low = (low >> 2 & threes) + (low & threes) + high
                low = roots[((low >> 4 & fifteens) + (low & fifteens)) * ones >> 24 & 255]
            ptr8(out)[0] = low
            out += 1
