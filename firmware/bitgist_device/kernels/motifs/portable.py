"""What the motif kernels compute.

A plane is one or two words whose bit 0 is the newest position, and its inverse follows it. Here it
is worked on in halfwords, because MicroPython would allocate a whole word.
"""

from bitgist_device.hints import Job
from bitgist_shared.motifs import LAG_BITS, LEVELS, LITERALS, TAPS


def measure_frames(job: "Job") -> None:
    """Shift a bit into every plane for each of the `fresh[0]` newest positions."""
    frames, count, bands, span, fresh, _, taps, thresholds, projections, planes = job
    positions = count - span + 1
    halfwords = 4 if positions > 32 else 2
    for projection in range(projections):
        for position in range(max(0, positions - fresh[0]), positions):
            total = 0
            for tap in range(TAPS):
                at = 2 * (TAPS * projection + tap)
                if taps[at + 1] < bands:
                    value = frames[(position + taps[at]) * bands + taps[at + 1]]
                    total += -value if tap & 1 else value
            for index in range(LEVELS * projection, LEVELS * (projection + 1)):
                threshold = (thresholds[2 * index] | thresholds[2 * index + 1] << 8) ^ 32768
                carry = int(total > threshold - 32768)
                for at in range(2 * index * halfwords, (2 * index + 1) * halfwords):
                    carry |= planes[at] << 1
                    planes[at] = carry & 65535
                    planes[at + halfwords] = ~carry & 65535
                    carry >>= 16


def count_motifs(job: "Job") -> None:
    """A motif's value is the root of how many positions all its literals hold at."""
    planes, literals, positions, counts, roots, values = job
    halfwords = 4 if positions > 32 else 2
    motif = first = 0
    for length in range(1, LITERALS + 1):
        for _ in range(counts[length - 1]):
            matches = 0
            for part in range((positions + 15) >> 4):
                bits = (1 << min(16, positions - 16 * part)) - 1
                for at in range(first, first + length):
                    literal = literals[2 * at] | literals[2 * at + 1] << 8
                    source, lag = part - (literal >> 4 & 1), literal & 15
                    if source < 0:
                        bits = 0
                    if not bits:
                        break
                    place = (literal >> LAG_BITS) * halfwords + source
                    below = planes[place - 1] >> 16 - lag if source else 0
                    bits &= (planes[place] & 65535 >> lag) << lag | below
                while bits:
                    bits &= bits - 1
                    matches += 1
            values[motif] = roots[matches]
            motif += 1
            first += length
