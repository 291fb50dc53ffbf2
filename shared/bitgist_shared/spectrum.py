"""What board and host must agree on to compute the same spectrum."""

from bitgist_shared.container import expect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

SMALLEST, LARGEST = 32, 2048  # samples in a block
WHOLE = 32768  # a run's weight of 1
OCTAVE = 256  # levels in a doubling of power
UNIT_LEVEL = 4096  # of a power of 1
ONE = 4096  # in the taper and the twiddles

# The cosine and sine of one step of the largest block, times 2**40.
_FIRST_TURN = (1099506453265, 3373254134)


def quarter_wave(size: int) -> "list[int]":
    """2 * ONE * sin(2 pi k / size), rounded down, for k from 0 to size / 4.

    In integers, because a board's floats are not the host's.
    """
    step_cos, step_sin = _FIRST_TURN
    finer = LARGEST
    while finer > size:
        step_cos, step_sin = (step_cos**2 - step_sin**2) >> 40, step_cos * step_sin >> 39
        finer >>= 1
    wave = [0] * (size // 4) + [2 * ONE]
    cos, sin = step_cos, step_sin
    for k in range(1, size // 8 + 1):
        wave[k], wave[size // 4 - k] = sin >> 27, cos >> 27
        cos, sin = (cos * step_cos - sin * step_sin) >> 40, (sin * step_cos + cos * step_sin) >> 40
    return wave


def sine(wave: "list[int]", k: int) -> int:
    """ONE * sin(2 pi k / size), rounded."""
    quarter = len(wave) - 1
    within = k % (2 * quarter)
    value = (wave[min(within, 2 * quarter - within)] + 1) >> 1
    return -value if k & 2 * quarter else value


def hann(wave: "list[int]", k: int) -> int:
    """The periodic Hann window, from 0 to ONE."""
    return (ONE - sine(wave, k + len(wave) - 1)) >> 1


def check_bands(table: "Sequence[int]", size: int) -> int:
    """How many bands a table has: each is a number of runs, then each run's first, end and weight.

    A table on which a kernel would stray or overflow is refused.
    """
    expect(SMALLEST <= size <= LARGEST and not size & size - 1, "its spectrum size")
    expect(table, "its band table")
    at = bands = 0
    while at < len(table):
        end = at + 1 + 3 * table[at]
        expect(at + 1 < end <= len(table), "its band table")
        changes, weight = [], 0
        for run in range(at + 1, end, 3):
            expect(0 < table[run] < table[run + 1] <= size // 2, "its band bins")
            changes += [(table[run], table[run + 2]), (table[run + 1], -table[run + 2])]
        for _, change in sorted(changes):
            weight += change
            expect(weight <= WHOLE, "its band weights")
        at, bands = end, bands + 1
    return bands
