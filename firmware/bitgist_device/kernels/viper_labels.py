"""Features to pattern bytes, and those to a verdict."""

import micropython

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bitgist_device.kernels.viper_types import object, ptr8, ptr16, ptr32


@micropython.viper
def tap_bits(job: object) -> object:
    at = int(ptr8(job[5]))
    features = int(ptr16(job[0]))
    code = int(ptr8(job[1]))
    end = code + int(job[2])
    first = 256 >> int(job[3])  # a 1 that reaches bit 8 when the pattern is whole
    threshold = int(ptr16(job[4]))
    taps = int(job[6])
    step = taps * int(job[7])
    wide = step - taps
    flip = 32768
    bias = 0 if taps & 1 else flip
    second, third, fourth = taps - 1, taps + 1 >> 2, taps >> 2
    mask = (1 << int(job[3])) - 1
    while code - end:
        pattern = first
        while not pattern >> 8:
            rest = (ptr16(threshold)[0] ^ flip) - bias
            if wide:
                rest -= ptr16(features + ptr16(at)[0])[0] ^ flip
                if second:
                    rest += ptr16(features + ptr16(at)[1])[0] ^ flip
                    if third:
                        rest -= ptr16(features + ptr16(at)[2])[0] ^ flip
                        if fourth:
                            rest += ptr16(features + ptr16(at)[3])[0] ^ flip
            else:
                rest -= ptr16(features)[ptr8(at)[0]] ^ flip
                if second:
                    rest += ptr16(features)[ptr8(at)[1]] ^ flip
                    if third:
                        rest -= ptr16(features)[ptr8(at)[2]] ^ flip
                        if fourth:
                            rest += ptr16(features)[ptr8(at)[3]] ^ flip
            pattern += pattern - (rest >> 20)
            at += step
            threshold += 2
        ptr8(code)[0] = pattern & mask
        code += 1


@micropython.viper
def score(job: object) -> object:
    """A row's nibbles are added a byte apart, 17 rows at a time, which is all that a byte holds."""
    at = row = 0
    code = int(ptr8(job[0]))
    end = code + int(job[1])
    width = int(job[2])
    table = int(ptr8(job[3]))
    left = int(job[4])
    scores = ptr32(job[5])
    for index in range(left):
        scores[index] = 0
    lanes = 0x0F0F0F0F
    while left > 0:
        shift = 2 if left > 6 else 1 if left > 2 else 0
        step = 1 << width + shift
        classes = 2 << shift if left >> shift + 1 else left
        at = code
        while at - end:
            stop = at + 17 if end - at > 17 else end
            even = odd = 0
            while at - stop:
                row = table + (ptr8(at)[0] << shift)
                row = ptr32(row)[0] if shift >> 1 else ptr16(row)[0] if shift else ptr8(row)[0]
                even += row & lanes
                odd += row >> 4 & lanes
                table += step
                at += 1
            for index in range(classes):
                scores[index] += even & 255
                row = even >> 8
                even = odd
                odd = row
        scores = ptr32(int(scores) + 4 * classes)
        left -= classes


@micropython.viper
def judge(job: object) -> object:
    scores = ptr32(job[0])
    label = second = 0
    for other in range(1, int(job[1])):
        if scores[other] > scores[label]:
            second = scores[label]
            label = other
        elif scores[other] > second:
            second = scores[other]
    steps = (scores[label] - second) // int(job[2])
    verdict = ptr32(job[4])
    verdict[0] = label
    verdict[1] = ptr8(job[3])[steps if steps < 31 else 31]
    verdict[2] = 0


@micropython.viper
def check_novelty(job: object) -> object:
    at = int(ptr8(job[0]))
    table = int(ptr8(job[3]))
    groups = int(job[1])
    width = int(job[2])
    limit = int(job[5])
    verdict = ptr32(job[6])
    pair = verdict[0] >> 1
    apart = pair ^ int(job[4]) + 1 >> 1  # its top bit is the width of the winner's plane
    shift = 2 if apart > 3 else apart >> 1
    within = pair & (1 << shift) - 1
    table += (pair - within) * (groups << width) + within
    step = 1 << width + shift
    nibble = 240 if verdict[0] & 1 else 15
    end = at + groups
    while at - end:
        if not ptr8(table)[ptr8(at)[0] << shift] & nibble:
            limit -= 1
        table += step
        at += 1
    if limit < 0:
        verdict[2] = 1


@micropython.viper
def check_guard(job: object) -> object:
    at = int(ptr16(job[0]))
    guard = int(ptr16(job[2]))
    end = at + 2 * int(job[1])
    limit = int(job[3])
    flip = 32768
    while at - end:
        value = ptr16(at)[0] ^ flip
        limit += (value - (ptr16(guard)[0] ^ flip) | (ptr16(guard)[1] ^ flip) - value) >> 16
        at += 2
        guard += 4
    if limit < 0:
        ptr32(job[4])[2] = 1
