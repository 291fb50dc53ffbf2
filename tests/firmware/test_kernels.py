"""The portable and viper tiers give NumPy's bits, and allocate nothing."""

from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitgist_device.kernels import Tier
from kernel_cases import DRIVER, batch, check_printed, drawn, driver, seeded
from kernel_cases.strategies import STRATEGIES, longest_windows
from rig import micropython


@cache
def cases_of(name):
    return drawn(STRATEGIES[name], 150) + (longest_windows() if name == "features" else [])


@pytest.mark.parametrize("name", STRATEGIES)
@seeded(40)
@given(st.data())
def test_portable_tier_under_cpython(name, data):
    case = data.draw(STRATEGIES[name])
    case.check(driver.answer(Tier("portable"), case.options, case.blob, case.data, case.sums))


@pytest.mark.parametrize("tier", ["portable", "viper"])
@pytest.mark.parametrize("name", STRATEGIES)
def test_tier_under_micropython(name, tier, tmp_path):
    cases = cases_of(name)
    (tmp_path / "cases").write_bytes(batch(cases))
    script = f"import driver; driver.answer_file({tier!r}, 'cases')"
    check_printed(cases, micropython.run(script, path=[DRIVER.parent], cwd=tmp_path, heap="1m"))
