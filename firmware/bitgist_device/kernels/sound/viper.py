"""Frames and features of sound for the viper compiler. No level or frame is negative."""

import micropython

from bitgist_device.hints import object, ptr16


@micropython.viper
def smooth_frames(job: object) -> object:
    levels = ptr16(job[0])
    out = ptr16(job[4])
    bands = int(job[2])
    values = int(job[1]) * bands
    floor = int(job[3])
    at = 0
    while at < values:
        last = at + bands - 1
        own = levels[at] - floor
        own &= own >> 16 ^ -1
        before = after = own
        while at <= last:
            if at < last:
                after = levels[at + 1] - floor
                after &= after >> 16 ^ -1
            out[at] = 2 * own + before + after >> 4
            before = own
            own = after
            at += 1


@micropython.viper
def summarise_frames(job: object) -> object:
    features = ptr16(job[3])
    bands = int(job[2])
    changes = 0
    for band in range(bands):
        at = ptr16(int(ptr16(job[0])) + 2 * band)
        end = int(at) + 2 * bands * int(job[1])
        last = at[0]
        total = 0
        while int(at) - end:
            change = at[0] - last
            changes += (change >> 16 | 1) * change
            last = at[0]
            total += last
            at = ptr16(2 * bands + int(at))
        features[band] = total * int(job[4]) >> 16
        if band & 3 == 3:
            features[(band >> 2) + bands] = changes * int(job[5]) >> 16
            changes = 0
