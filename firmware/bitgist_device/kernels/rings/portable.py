"""Taking samples from a ring, in plain Python."""

from bitgist_device.hints import Job


def amplify(job: "Job") -> None:
    """Take each word times `spread` to 22 bits, less its running mean, and hold it within 16.

    `state` is the first word's byte, the number of words, 256 times the mean, and the samples
    clipped. That mean makes a high-pass filter at 1/1600 of the rate.
    """
    state, words, out, stride, spread, shift = job
    at, count, offset, clipped = state
    for index in range(0, 2 * count, 2):
        word = int.from_bytes(words[at : at + 4], "little") * spread >> 10
        value = ((word & 0x3FFFFF) ^ 0x200000) - 0x200000 - (offset >> 8)
        offset += value
        value >>= shift
        if not -32768 <= value <= 32767:
            value = 32767 if value > 0 else -32768
            clipped += 1
        out[index], out[index + 1] = value & 255, value >> 8 & 255
        at += stride
    state[2], state[3] = offset, clipped & 0x3FFFFFFF


def copy(job: "Job") -> None:
    """`state` holds the first byte, and how many samples of `size` bytes. Bytes come in pairs."""
    state, ring, out, size = job
    for index in range(size * state[1]):
        out[index] = ring[state[0] + index]
