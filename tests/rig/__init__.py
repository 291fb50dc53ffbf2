"""Places where tests run real MicroPython: the unix port and an emulated Raspberry Pi Pico."""

import os
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "bitgist")


def missing(reason: str) -> NoReturn:
    """Skip the test, except in CI, where a silent skip would pass for a success."""
    import pytest

    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)
