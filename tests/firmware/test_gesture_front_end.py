"""Every tier finds the host's segments, and fires the same events at the same samples."""

from functools import cache

import pytest

from bitgist_device.kernels import Tier
from bitgist_shared.verdicts import NONE
from kernel_cases import DRIVER, batch, check_printed, drawn, driver
from kernel_cases.gestures import streams
from rig import firmware, micropython
from rig.pico import pico


@cache
def cases():
    return [case for some in drawn(streams(), 40) for case in some]


def fires(case):
    return sum(row[1] not in (NONE, []) for row in case.expected)


@pytest.mark.slow
def test_portable_tier_under_cpython():
    assert sum(map(fires, cases()[1::3])) > 20 < sum(map(fires, cases()[2::3]))
    for case in cases():
        case.check(driver.answer(Tier("portable"), case.options, case.blob, case.data, case.sums))


@pytest.mark.slow
@pytest.mark.parametrize("tier", ["portable", "viper"])
def test_tier_under_micropython(tier, tmp_path):
    (tmp_path / "cases").write_bytes(batch(cases()))
    script = f"import driver; driver.answer_file({tier!r}, 'cases')"
    check_printed(cases(), micropython.run(script, path=[DRIVER.parent], cwd=tmp_path, heap="1m"))


@pytest.mark.slow
def test_thumb_tier_on_the_pico_whose_integers_have_31_bits():
    firing = [index for index, case in enumerate(cases()) if fires(case)]
    loud = [index for index in firing if b"\xff\x7f" in cases()[index].data]
    loud.sort(key=lambda index: len(cases()[index].data))
    stored, spotting = (next(index for index in loud if index % 3 == kind) for kind in (1, 2))
    some = [cases()[index] for index in (stored - 1, stored, spotting)]
    files = {**firmware.files(), "cases": batch(some), "driver.py": DRIVER.read_bytes()}
    with pico(files, paced=False) as board:
        check_printed(some, board.run("import driver; driver.answer_file('thumb', 'cases')"))
