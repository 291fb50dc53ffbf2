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
        "from bitgist_device import boot\n"
        "tier, notes = boot.choose_tier()\n"
        "print(tier.name, notes, [n.split('.')[3] for n in sys.modules if '.core.' in n])"
    )
    assert printed == "thumb [] ['thumb']"


def test_viper_is_next(board):
    printed = board.run(
        "import sys\n"
        "from bitgist_device import boot\n"
        "boot._read_json = lambda _: {'python': sys.version, 'thumb': 2}\n"
        "tier, notes = boot.choose_tier()\n"
        "print(tier.name, notes)"
    )
    assert printed == "viper ['thumb: its self-test hangs']"


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize("tier", EXAMPLES)
def test_tier_gives_numpys_bits(board, cases, tier, name):
    printed = board.run(f"import driver; driver.answer_file('{tier}', '{tier}-{name}')")
    check_printed(cases[tier, name], printed)
