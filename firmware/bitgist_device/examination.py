"""The board's side of `doctor --thorough`. Each test takes words, and gives what JSON can hold."""

import os
from time import ticks_diff, ticks_us

from bitgist_device import console, overlay, store
from bitgist_device.hints import Any, Pipeline
from bitgist_device.kernels import Tier

_SCRATCH = store.FOLDER + "/scratch"
_PIECE = 512
_PIECES = 8
_NAPS_MS = (1, 2, 3, 5, 8)


def run(pipeline: "Pipeline", request: bytes) -> "Any":
    words = bytes(byte & 127 for byte in request).decode().split()
    if len(words) == 3 and words[0] == "kernels" and words[2] in (pipeline.tier.name, "portable"):
        tier = pipeline.tier if words[2] == pipeline.tier.name else Tier("portable")
        return overlay.load("kernels.packs").checksums(tier, words[1])
    if words == ["flash"]:
        return _flash(pipeline)
    if words == ["sleep"]:
        return max(map(_overslept_us, _NAPS_MS))
    if len(words) == 2 and words[0] == "echo":
        return words[1]
    raise ValueError("unknown test")


def _flash(pipeline: "Pipeline") -> "dict[str, int]":
    free = pipeline.store.room(_PIECE * _PIECES)
    pieces = [os.urandom(_PIECE) for _ in range(min(_PIECES, free // _PIECE))]
    try:
        start = ticks_us()
        with open(_SCRATCH, "wb") as out:
            for piece in pieces:
                out.write(piece)
        took = ticks_diff(ticks_us(), start)
        with open(_SCRATCH, "rb") as file:
            wrong = sum(file.read(_PIECE) != piece for piece in pieces)
    finally:
        store.remove(_SCRATCH)
    return {"free": free, "written": _PIECE * len(pieces), "us": took, "wrong": wrong}


def _overslept_us(ms: int) -> int:
    start = ticks_us()
    console.port.ready(ms)
    return ticks_diff(ticks_us(), start) - 1000 * ms
