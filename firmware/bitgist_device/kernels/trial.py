"""One short run of every kernel, on made-up numbers that are the same for both tiers."""

from array import array
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from bitgist_device.kernels import Job, Tier

_NOISE = bytearray(pow(7, 455).to_bytes(160, "little"))


def push(tier: "Tier") -> int:
    """A checksum of what the tier's `push` leaves."""
    samples, state = array("h", _NOISE[:64]), array("i", (0, 0, 0))
    routes = array("H", (0, 1, 30000, 14, 3, 2, 1, 0))
    job = tier.pack((state, samples, routes, 2, 4, 25000, 16, 16))
    whole = tier.push(job, _NOISE, 3)
    checksum: int = crc32(samples, crc32(state, int(whole)))
    return checksum


def steps() -> "Iterator[tuple[Job, list[Any]]]":
    for step in _steps(array("h", _NOISE[:64]), bytearray(_NOISE)):
        results = step[1 : 5 if step[0] == "extract" else None]  # the rest is scratch
        yield step, [each for each in results if not isinstance(each, int)]


def _steps(samples: "array[int]", noise: "Any") -> "list[Job]":
    features = array("h", bytearray(2 * 44))
    values = array("h", bytearray(2 * 5))
    scores = array("i", bytearray(4 * 13))
    verdict = bytearray(8)
    code, used, sums = bytearray(4), bytearray(4), bytearray(noise)
    small = bytearray(byte & 14 for byte in noise[:32])
    words = bytearray(array("I", (100, 2000, 30000, 5, 6, 7)))
    halfwords = bytearray(array("H", list(small)))
    tables = (code, 2, 2, noise, 13)
    product = (values, 3, noise, 5)
    far = ("keep_far", values, 2, noise, 1, used, bytearray(4), sums)
    scratch = (array("h", bytearray(32)), bytearray(32), 8)
    return [
        ("extract", samples, 16, 2, features) + scratch + (1, 8, 26),
        ("move", samples, values, 5),
        ("tap_bits", features, code, 1, 4, noise, halfwords, 4, 2),
        ("tap_bits", features, code, 2, 2, noise, small, 3, 1),
        ("score",) + tables + (scores,),
        ("judge", scores, 13, 1, noise, verdict),
        ("check_floor", scores, 13, bytearray(array("I", [999] * 13)), verdict),
        ("judge", scores, 13, 1, noise, verdict),
        ("check_novelty",) + tables + (0, verdict),
        ("check_guard", features, 4, noise, 1, verdict),
        ("admit", sums),
        ("tally", code, 2, 2, sums),
        ("dense_bits",) + product + (noise, 5, code),
        ("count_bits",) + product + (noise, 17, sums),
        ("add_moments", values, 2, sums, bytearray(16), bytearray(8)),
        far,
        ("scale_down", samples, 3, small, values),
        far,
        ("project",) + product + (noise, 17, features),
        ("nearest", values, 2, words, 3, 8, words, verdict),
    ]
