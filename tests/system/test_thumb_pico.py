"""The fast tiers under real MicroPython on the emulated Pico, with the heap locked."""

import pytest

from kernel_cases import DRIVER, batch, check_printed, drawn
from kernel_cases.strategies import STRATEGIES, longest_windows
from rig import firmware
from rig.pico import pico

EXAMPLES = {"thumb": 20, "viper": 8}


@pytest.fixture(scope="module")
def cases():
    found = {name: drawn(strategy, EXAMPLES["thumb"]) for name, strategy in STRATEGIES.items()}
    return {
        (tier, name): drawn_cases[-count:] + (longest_windows()[:2] if name == "features" else [])
        for name, drawn_cases in found.items()
        for tier, count in EXAMPLES.items()
    }


@pytest.fixture(scope="module")
def board(cases):
    files = {"-".join(key): batch(each) for key, each in cases.items()}
    with pico(
        {**firmware.files(), **files, "driver.py": DRIVER.read_bytes()}, paced=False
    ) as board:
        yield board


def test_thumb_is_chosen_and_the_other_tiers_leave_the_heap(board):
    printed = board.run(
        "import sys\n"
        "from bitgist_device.kernels import choice\n"
        "tier, notes, _ = choice.choose()\n"
        "print(tier.NAME, notes, sorted(n.split('.')[2] for n in sys.modules if 'kernels.' in n))"
    )
    assert printed == "thumb [] ['choice', 'thumb', 'thumb_code']"


def test_viper_is_next(board):
    script = "from bitgist_device.kernels.choice import choose\nt, n, _ = choose(['thumb'])\n"
    assert board.run(script + "print(t.NAME, n)") == "viper ['thumb: skipped']"


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize("tier", EXAMPLES)
def test_tier_gives_numpys_bits(board, cases, tier, name):
    printed = board.run(f"import driver; driver.answer_file('{tier}', '{tier}-{name}')")
    check_printed(cases[tier, name], printed)
