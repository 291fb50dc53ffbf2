"""Planes of one word and of two."""

from array import array

from bitgist_device.hints import Job


def steps(noise: bytearray) -> "list[Job]":
    planes, values, roots = array("H", noise[:64]), bytearray(4), bytearray(range(65))
    taps, counts = bytearray((0, 0, 1, 0, 1, 0, 0, 1)), array("H", (1, 2, 1, 0, 0, 0))
    literals = bytearray(array("H", (33, 64, 146, 224, 99, 160, 5, 193)))
    found: list[Job] = []
    for count in (20, 36):
        rows = memoryview(bytearray(12 * count + 4))
        source = (array("h", noise), count, 1, 2, array("h", (3,)), rows)
        found.append(("measure_frames",) + source + (taps, noise, 1, planes))
        found.append(("count_motifs", planes, literals, count - 1, counts, roots, values))
    return found
