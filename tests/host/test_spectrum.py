"""The integer FFT, against NumPy's in floating point."""

import numpy as np
import pytest

from bitgist._core.spectrum import band_levels
from bitgist_shared.spectrum import OCTAVE, UNIT_LEVEL, WHOLE, check_bands, quarter_wave, sine
from bitgist_shared.vibration import band_table

SIZES = [32, 64, 128, 256, 512, 1024, 2048]


def each_bin(size):
    return band_table([[(k, k + 1, WHOLE)] for k in range(1, size // 2)])


def true_power(blocks):
    size = blocks.shape[-1]
    centred = blocks - np.floor(blocks.mean(-1, keepdims=True))
    return np.abs(np.fft.rfft(centred * np.hanning(size + 1)[:-1]))[..., 1:-1] ** 2


def power(blocks, table):
    return 2 ** ((band_levels(blocks, table) - UNIT_LEVEL) / OCTAVE)


@pytest.mark.parametrize("size", SIZES)
def test_the_sine_table_is_rounded_rightly(size):
    wave, k = quarter_wave(size), np.arange(2 * size)
    assert [sine(wave, i) for i in k] == np.rint(4096 * np.sin(2 * np.pi * k / size)).tolist()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("spread", [300, 3000, 100_000])
def test_noise_of_any_level_is_measured_finely(size, spread):
    noise = np.random.default_rng(size).normal(5000, spread, (20, size))
    blocks = noise.clip(-32768, 32767).astype(np.int16)
    found, true = power(blocks[:, None], each_bin(size)), true_power(blocks)
    assert np.mean((found**0.5 - true**0.5) ** 2) < 2e-5 * true.mean()


@pytest.mark.parametrize("size", SIZES)
def test_full_scale_square_waves_do_not_overflow(size):
    cycles = np.arange(1, size // 2, max(1, size // 128))[:, None]
    wave = np.sin(2 * np.pi * cycles * np.arange(size) / size + 0.1)
    blocks = np.where(wave > 0, 32767, -32768).astype(np.int16)
    found = power(blocks[:, None], band_table([[(1, size // 2, WHOLE)]]))
    assert found[:, 0] == pytest.approx(true_power(blocks).sum(1), rel=0.01)


def test_weighted_bands_add_over_channels_of_different_levels():
    noise = np.random.default_rng(0).normal(size=(9, 3, 256))
    blocks = (noise * [[100], [6000], [3000]]).astype(np.int16)
    table = band_table([[(3, 9, WHOLE // 2), (5, 20, WHOLE // 4)]])
    true = true_power(blocks).sum(1)
    expected = true[:, 2:8].sum(1) / 2 + true[:, 4:19].sum(1) / 4
    found = power(blocks, table)
    assert found[:, 0] == pytest.approx(expected, rel=0.015)


@pytest.mark.parametrize(
    "table",
    [[], [0], [1, 1, 2], [1, 0, 2, 1], [1, 2, 2, 1], [1, 1, 33, 1], [2, 1, 4, WHOLE, 3, 5, 1]],
)
def test_unsafe_tables_are_refused(table):
    with pytest.raises(ValueError, match="band"):
        check_bands(table, 64)


def test_runs_that_only_touch_may_each_weigh_one():
    assert check_bands([2, 1, 4, WHOLE, 4, 32, WHOLE, 1, 1, 2, 1], 64) == 2
