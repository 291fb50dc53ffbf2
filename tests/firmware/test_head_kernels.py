"""Every tier follows a stream with motifs or ladders as NumPy does, and allocates nothing."""

from functools import cache

import pytest

from bitgist_device.kernels import Tier
from kernel_cases import DRIVER, batch, check_printed, drawn, driver, ladders, motifs
from kernel_cases.watched import Chip, watched_tier
from rig import firmware, micropython
from rig.pico import pico


@cache
def cases():
    pairs = zip(drawn(motifs.streams(), 70), drawn(ladders.streams(), 70), strict=True)
    return [case for pair in pairs for case in pair]


def check(tier, case):
    case.check(driver.answer(tier, case.options, case.blob, case.data, case.sums))


@pytest.mark.slow
def test_portable_tier_under_cpython():
    for case in cases()[:40]:
        check(Tier("portable"), case)


@pytest.mark.slow
@pytest.mark.parametrize("tier", ["portable", "viper"])
def test_tier_under_micropython(tier, tmp_path):
    (tmp_path / "cases").write_bytes(batch(cases()))
    script = f"import driver; driver.answer_file({tier!r}, 'cases')"
    check_printed(cases(), micropython.run(script, path=[DRIVER.parent], cwd=tmp_path, heap="1m"))


@pytest.mark.slow
def test_thumb_tier_stays_aligned_and_within_its_buffers():
    for case in cases()[:60]:
        check(watched_tier(Chip()), case)


@pytest.mark.slow
def test_fast_tiers_on_the_pico():
    some = cases()[-8:]
    files = {**firmware.files(), "cases": batch(some), "driver.py": DRIVER.read_bytes()}
    with pico(files, paced=False) as board:
        for tier in ("thumb", "viper"):
            check_printed(some, board.run(f"import driver; driver.answer_file('{tier}', 'cases')"))
