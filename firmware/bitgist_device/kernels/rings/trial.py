"""Words of both signs, some of which clip."""

from array import array

from bitgist_device.hints import Job


def steps(noise: bytearray) -> "list[Job]":
    return [
        ("amplify", array("i", (4, 7, -99999, 0)), noise, bytearray(16), 8, 1, 5),
        ("amplify", array("i", (4, 7, -99999, 0)), noise, bytearray(16), 4, 0x40004, 6),
        ("copy", array("i", (6, 2)), noise, bytearray(16), 6),
    ]
