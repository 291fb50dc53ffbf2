"""Cases for the sound front end."""

import numpy as np
from hypothesis import strategies as st

from bitgist._core.input import Input
from bitgist_shared import container
from kernel_cases import Case
from kernel_cases.spectrum import KINDS, signal


@st.composite
def streams(draw, rates=(8000, 16000), lengths=(16, 24, 40, 64)):
    """A few windows of sound that changes abruptly in kind and level."""
    rate, frames = draw(st.sampled_from(rates)), draw(st.sampled_from(lengths))
    stride = rate * 24 // 1000
    plain = Input(1, 2, 1, rate)
    input = plain.suited("sound", frames * stride, stride * draw(st.sampled_from([8, 4, 1])))
    rng = np.random.default_rng(draw(st.integers(0, 1 << 30)))
    length = input.window + draw(st.integers(0, 2)) * input.hop + 5
    pieces = [signal(rng, kind, length // 9 + 1) for kind in rng.choice(KINDS, 9)]
    samples = np.concatenate(pieces)[:length, None]

    scan = input.scan(samples)
    alone = input.observe(input.windows(samples))
    assert all(map(np.array_equal, scan.observed, alone))
    rows = scan.ends, alone.features, alone.frames.reshape(len(scan.ends), -1)
    expected = [list(row) for row in zip(*(each.tolist() for each in rows), strict=True)]
    blob = container.pack("encoder", input.sections())
    return Case({"job": "scan"}, blob, samples.tobytes(), expected)
