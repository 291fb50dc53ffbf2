"""One short run of every core kernel."""

from array import array

from bitgist_device.hints import Job


def steps(noise: bytearray) -> "list[Job]":
    samples, features = array("h", noise[:64]), array("h", bytearray(2 * 44))
    values, scores = array("h", bytearray(2 * 5)), array("i", bytearray(4 * 13))
    code, verdict, sums = bytearray(4), bytearray(8), bytearray(noise)
    small = bytearray(byte & 14 for byte in noise[:32])
    words = bytearray(array("I", (100, 2000, 30000, 5, 6, 7)))
    halfwords = bytearray(array("H", list(small)))
    routes = array("H", (0, 1, 30000, 14, 3, 2, 1, 0))
    tables = (code, 2, 2, noise, 13)
    product = (values, 3, noise, 5)
    far = ("keep_far", values, 2, noise, 1, bytearray(4), bytearray(4), sums)
    scratch = (memoryview(array("h", bytearray(32))), memoryview(bytearray(32)), 8)
    return [
        ("push", array("i", (0, 0, 0)), array("h", noise[:64]), routes, 2, 4, 25000, 16, 16),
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
        ("weigh_rows", noise, noise, 3, bytearray(array("i", range(10))), 5, scores, 10),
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
