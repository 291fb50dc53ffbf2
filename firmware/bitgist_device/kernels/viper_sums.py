"""Running sums, and the nearest centroid."""

import micropython

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bitgist_device.kernels.viper_types import object, ptr8, ptr16, ptr32, uint


@micropython.viper
def admit(job: object) -> bool:
    halves = ptr16(job[0])
    if halves[0] & halves[1] == 65535:
        return True
    ptr32(halves)[0] += 1
    return False


@micropython.viper
def tally(job: object) -> object:
    at = int(ptr8(job[0]))
    counts = int(ptr32(job[3]))
    end = at + int(job[1])
    step = 4 << int(job[2])
    while at - end:
        ptr32(counts + (ptr8(at)[0] << 2))[0] += 1
        counts += step
        at += 1


@micropython.viper
def scale_down(job: object) -> object:
    features = ptr16(job[0])
    shifts = ptr8(job[2])
    scaled = ptr16(job[3])
    for index in range(int(job[1])):
        scaled[index] = (features[index] ^ 32768) - 32768 >> shifts[index]


@micropython.viper
def add_moments(job: object) -> object:
    values = ptr16(job[0])
    totals = int(ptr16(job[2]))
    squares = int(ptr16(job[3]))
    ranges = ptr16(job[4])
    for index in range(int(job[1])):
        rising = values[index] ^ 32768
        if rising ^ 65535 > ranges[2 * index]:
            ranges[2 * index] = rising ^ 65535
        if rising > ranges[2 * index + 1]:
            ranges[2 * index + 1] = rising
        total = rising - 32768
        square = total * total
        for _ in range(4):  # halfwords, whose carries fit on any machine
            total += ptr16(totals)[0]
            square += ptr16(squares)[0]
            ptr16(totals)[0] = total
            ptr16(squares)[0] = square
            total >>= 16
            square >>= 16
            totals += 2
            squares += 2


@micropython.viper
def keep_far(job: object) -> object:
    values = ptr16(job[0])
    count = int(job[1])
    centre = ptr16(job[2])
    length = int(job[3])
    used = ptr32(job[4])
    distances = ptr32(job[5])
    samples = int(ptr16(job[6]))
    distance = 0
    for index in range(count):
        gap = (values[index] ^ 32768) - (centre[index] ^ 32768)
        distance += gap * (gap >> 16 | 1)
    slot = used[0]
    if uint(slot) < uint(length):
        used[0] = slot + 1
    else:
        slot = -1
        least = distance
        nearest = values
        for other in range(length):
            if uint(distances[other]) <= uint(least):
                sample = ptr16(samples + 2 * other * count)
                gap = distances[other] - least
                index = 0
                while index < count and not gap:
                    gap = (sample[index] ^ 32768) - (nearest[index] ^ 32768)
                    index += 1
                if gap < 0:
                    slot = other
                    least = distances[other]
                    nearest = sample
    if slot >= 0:
        distances[slot] = distance
        for index in range(count):
            ptr16(samples)[slot * count + index] = values[index]


@micropython.viper
def nearest(job: object) -> object:
    gap = 0
    centre = int(ptr32(job[2]))
    values = int(ptr16(job[0]))
    end = values + 2 * int(job[1])
    shift = int(job[4])
    sign = 1
    sign <<= 31
    least = state = 0
    for other in range(int(job[3])):
        distance = 0
        at = values
        while at - end:
            gap = ((ptr16(at)[0] ^ 32768) - 32768 << 4) - (ptr32(centre)[0] ^ sign) + sign
            gap = gap * (gap >> 24 | 1) >> shift
            if gap >> 12:
                gap = 4095
            distance += gap * gap
            at += 2
            centre += 4
        if distance < least or not other:
            least = distance
            state = other
    least //= ptr32(job[5])[state]
    if least >> 16:
        least = 65535
    verdict = ptr8(job[6])
    verdict[4] = state
    verdict[6] = least
    verdict[7] = least >> 8
