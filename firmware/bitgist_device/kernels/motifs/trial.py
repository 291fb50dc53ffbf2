"""A moment's work for each motif kernel, on planes of one word and of two."""

from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bitgist_device.kernels import Job


def steps() -> "list[tuple[Job, list[Any]]]":
    noise = bytearray(pow(7, 455).to_bytes(160, "little"))
    frames, scores = array("h", noise), array("i", range(10))
    planes, values, roots = array("H", noise[:64]), bytearray(4), bytearray(range(65))
    taps, fresh = bytearray((0, 0, 1, 0, 1, 0, 0, 1)), array("i", (3,))
    literals = bytearray(array("H", (33, 64, 146, 224, 99, 160, 5, 193)))
    counts, biases = array("H", (1, 2, 1, 0, 0, 0)), bytearray(array("i", range(10)))
    found: list[tuple[Job, list[Any]]] = []
    for count in (20, 36):
        source = (frames, count, 1, 2, fresh, bytearray(12 * count + 4))
        found.append((("measure_frames",) + source + (taps, noise, 1, planes), [planes]))
        found.append(
            (("count_motifs", planes, literals, count - 1, counts, roots, values), [values])
        )
    return found + [(("weigh_rows", noise, noise, 3, biases, 5, scores, 10), [scores])]
