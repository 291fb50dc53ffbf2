"""The thumb tier gives NumPy's bits with every access aligned and within its buffers."""

import runpy
import shutil
from array import array

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_cases import driver, seeded
from kernel_cases.strategies import STRATEGIES, longest_windows
from kernel_cases.watched import Chip, Fault, watched_tier
from rig import ROOT, missing


def check(case):
    tier = watched_tier(Chip())
    case.check(driver.answer(tier, case.options, case.blob, case.data, case.sums))


@pytest.mark.parametrize("name", STRATEGIES)
@seeded(60)
@given(st.data())
def test_thumb_tier(name, data):
    check(data.draw(STRATEGIES[name]))


def test_longest_windows():
    for case in longest_windows():
        check(case)


@pytest.mark.parametrize(
    ("counter", "problem"),
    [(memoryview(array("h", [0] * 4))[1:], "unaligned"), (bytearray(3), "outside")],
)
def test_the_watch_catches_bad_accesses(counter, problem):
    tier = watched_tier(Chip())
    with pytest.raises(Fault, match=problem):
        tier.bind([("admit", counter)])()


def test_machine_code_is_what_its_sources_give():
    if not shutil.which("arm-none-eabi-as"):
        missing("no arm-none-eabi-as; install binutils-arm-none-eabi")
    script = runpy.run_path(str(ROOT / "scripts/assemble_thumb.py"))
    for path, content in script["outputs"]().items():
        assert path.read_bytes() == content, "run scripts/assemble_thumb.py"
