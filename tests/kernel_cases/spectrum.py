"""Cases for the spectrum pack."""

import numpy as np
from hypothesis import strategies as st

from bitgist._core.spectrum import band_levels, band_powers
from bitgist_shared import container
from bitgist_shared.spectrum import WHOLE
from bitgist_shared.vibration import band_table
from kernel_cases import Case

KINDS = ("noise", "tone", "square", "click", "extremes", "flat")


def signal(rng, kind, length):
    """Of any level, on any offset, and often clipped."""
    wave = np.sin(rng.uniform(0, np.pi) * np.arange(length) + rng.uniform(0, 6))
    shapes = {
        "noise": rng.normal(size=length),
        "tone": wave,
        "square": np.sign(wave) * 1e6,
        "click": np.arange(length) == rng.integers(length),
        "extremes": np.where(np.arange(length) % rng.choice([2, 16]), 1e6, -1e6),
        "flat": np.zeros(length),
    }
    offset = rng.choice([0, rng.uniform(-32768, 32767)])
    return (shapes[kind] * 2 ** rng.uniform(0, 17) + offset).clip(-32768, 32767).astype(np.int16)


@st.composite
def spectra(draw, sizes=(32, 64, 128, 256, 512, 1024, 2048)):
    size, mean_every = draw(st.sampled_from(sizes)), draw(st.sampled_from([1, 16]))
    kinds = draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=3))
    rng = np.random.default_rng(draw(st.integers(0, 1 << 30)))
    blocks = np.array([signal(rng, kind, size) for kind in kinds])

    def run(most):
        first, end = sorted(rng.choice(size // 2, 2, replace=False).tolist())
        return first + 1, end + 1, int(rng.integers(most + 1))

    edges = [1, 2, size // 4 - 1, size // 4, size // 4 + 1, size // 2 - 1]
    bands = [[(1, size // 2, WHOLE)], *([(k, k + 1, WHOLE)] for k in edges)]
    table = band_table(bands + [[run(WHOLE // n) for _ in range(n)] for n in (1, 2, 3, 4)])
    expected = [
        np.column_stack(band_powers(blocks, table, mean_every)).ravel().tolist(),
        band_levels(blocks, table, mean_every).tolist(),
        (blocks[:, ::mean_every].sum(axis=1) // (size // mean_every)).tolist(),
    ]
    options = {"channels": len(blocks), "table": table, "mean_every": mean_every}
    options["job"] = "spectrum_driver.band_levels"
    return Case(options, container.pack("encoder", {}), blocks.T.tobytes(), expected)
