"""Each ladder kernel, on each of its paths."""

from array import array

from bitgist_device.hints import Job


def steps(noise: bytearray) -> "list[Job]":
    samples, frames = array("h", noise), array("h", bytearray(16))
    levels, values, scalings = bytearray(8), bytearray(4), bytearray(b"\5\0\3\x09\0\xff\1\6")
    records = bytearray(b"\x09\xfe\x7a\x13\xc5\x2f\0\1\2\3\3\2\0\1" * 2)
    block = (noise, 4, 2, records, 2, values, array("h", (0,)), 1, memoryview(bytearray(64)))
    return [
        ("average_frames", samples, 2, 2, 1, frames, 4),
        ("scale_levels", samples, 2, 8, 0, scalings, levels),
        ("scale_levels", samples, 1, 8, 4, scalings, levels),
        ("climb_features", noise, records, 2, 0, values),
        ("climb_features", noise, records, 2, 1, values),
        ("climb_frames",) + block + (bytearray(range(196)),),
    ]
