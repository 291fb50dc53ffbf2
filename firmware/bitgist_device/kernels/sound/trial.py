"""Levels on both sides of the floor."""

from array import array

from bitgist_device.hints import Job


def steps(noise: bytearray) -> "list[Job]":
    levels, frames = array("h", [60 * byte for byte in noise[:16]]), array("h", range(24))
    return [
        ("smooth_frames", levels, 2, 8, 5000, frames),
        ("summarise_frames", frames, 3, 8, array("h", range(10)), 21845, 8192),
    ]
