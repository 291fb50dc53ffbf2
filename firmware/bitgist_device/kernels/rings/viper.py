"""Taking samples from a ring, for the viper compiler."""

import micropython

from bitgist_device.hints import object, ptr16, ptr32


@micropython.viper
def amplify(job: object) -> object:
    state = ptr32(job[0])
    word = int(ptr32(job[1])) + state[0]
    out = ptr16(job[2])
    stride = int(job[3])
    spread = int(job[4])
    shift = int(job[5])
    # A 64-bit machine loads words without their signs.
    sign = 0x20000000
    offset = ((state[2] & 2 * sign - 1) ^ sign) - sign
    for index in range(state[1]):
        value = ((ptr32(word)[0] * spread >> 10 & 0x3FFFFF) ^ 0x200000) - 0x200000 - (offset >> 8)
        offset += value
        value >>= shift
        if value + 32768 >> 16:
            value = value >> 24 ^ 32767
            state[3] = state[3] + 1 & 2 * sign - 1
        out[index] = value
        word += stride
    state[2] = offset


@micropython.viper
def copy(job: object) -> object:
    state = ptr32(job[0])
    ring = ptr16(int(ptr16(job[1])) + state[0])
    out = ptr16(job[2])
    for index in range(state[1] * int(job[3]) >> 1):
        out[index] = ring[index]
