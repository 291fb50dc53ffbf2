"""Every tier takes the same samples from a ring, and they are the ones that arithmetic gives."""

import json
from array import array

import numpy as np
import pytest

from kernel_cases.watched import Chip, watched_tier
from rig import micropython

I2S, ADC = (8, 1), (4, 0x40004)  # bytes a sample, and the spread
SCRIPT = """
import json
from array import array
from bitgist_device.kernels import Tier
tier, results = Tier(%r), []
for state, words, options in json.load(open("cases")):
    state, block = array("i", state), bytearray(2 * state[1])
    step = ("amplify", state, bytearray(words), block) + tuple(options)
    tier.bind([step], "rings")()
    results.append([list(state), list(array("h", block))])
assert not any(tier.faults.values())
print(json.dumps(results))
"""


def cases():
    rng = np.random.default_rng(0)
    for number in range(60):
        layout, first, count = (I2S, ADC)[number % 2], int(rng.integers(4)), int(rng.integers(40))
        if layout is I2S:
            words = (rng.integers(-(2**31), 2**31, 88) >> rng.integers(14)).astype("<i4")
        else:
            words = rng.integers(4096, size=88).astype("<u2")
        offset, clipped = int(rng.integers(-(2**29), 2**29) >> number % 20), 2**30 - 1 - number
        state = [first * layout[0], count, offset, clipped]
        yield state, list(words.tobytes()), (*layout, int(rng.integers(7)))


def amplified(state, words, options):
    first, count, offset, clipped = state
    if options[:2] == I2S:
        values = np.frombuffer(bytes(words[first:]), "<i4")[::2] >> 10
    else:
        pairs = np.frombuffer(bytes(words[first:]), "<u2").reshape(-1, 2).astype(int)
        values = (pairs.sum(axis=1) << 8) + (pairs[:, 0] >> 8)  # and a sixteenth of a step, at most
    samples = []
    for value in values[:count].tolist():
        samples.append(value - offset // 256)
        offset += samples[-1]
    wanted = np.array(samples, int) >> options[2]
    held = wanted.clip(-32768, 32767)
    return [[first, count, offset, (clipped + int((held != wanted).sum())) % 2**30], held.tolist()]


@pytest.mark.parametrize("tier", ["viper", "portable"])
def test_amplify_under_micropython(tier, tmp_path):
    (tmp_path / "cases").write_text(json.dumps(list(cases())))
    found = json.loads(micropython.run(SCRIPT % tier, cwd=tmp_path))
    assert found == [amplified(*case) for case in cases()]


def test_the_thumb_kernels_with_every_access_watched():
    tier = watched_tier(Chip())
    for case in cases():
        state, words, options = array("i", case[0]), bytearray(case[1]), case[2]
        out = bytearray(2 * state[1] + 2)
        tier.bind([("amplify", state, words, out, *options)], "rings")()
        assert [list(state), list(array("h", out))[:-1]] == amplified(*case) and not any(out[-2:])

        count, out = state[1] % 20, bytearray(120)
        tier.bind([("copy", array("i", (6, count)), words, out, 6)], "rings")()
        assert out == words[6 : 6 + 6 * count].ljust(120, b"\0")
    assert not tier.faults["rings"]
