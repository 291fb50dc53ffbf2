"""A moment's work for each ladder kernel, on each of its paths."""

from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bitgist_device.kernels import Job


def steps() -> "list[tuple[Job, list[Any]]]":
    noise = bytearray(pow(7, 455).to_bytes(160, "little"))
    samples, frames, scores = array("h", noise), array("h", bytearray(16)), array("i", range(10))
    levels, values, scalings = bytearray(8), bytearray(4), bytearray(b"\5\0\3\x09\0\xff\1\6")
    records = bytearray(b"\x09\xfe\x7a\x13\xc5\x2f\0\1\2\3\3\2\0\1" * 2)
    block = (noise, 4, 2, records, 2, values, array("i", (0,)), 1, bytearray(64))
    return [
        (("average_frames", samples, 2, 2, 1, frames, 4), [frames]),
        (("scale_levels", samples, 2, 8, 0, scalings, levels), [levels]),
        (("scale_levels", samples, 1, 8, 4, scalings, levels), [levels]),
        (("climb_features", noise, records, 2, 0, values), [values]),
        (("climb_features", noise, records, 2, 1, values), [values]),
        (("climb_frames",) + block + (bytearray(range(196)),), [values]),
        (("weigh_rows", noise, noise, 3, bytearray(scores), 5, scores, 10), [scores]),
    ]
