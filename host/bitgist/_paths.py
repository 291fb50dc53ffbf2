"""Where the sources that run on a board are: in the installed package, or in a checkout."""

from pathlib import Path

import bitgist_shared

DATA = Path(__file__).with_name("_data")
_ROOT = DATA if (DATA / "firmware").is_dir() else Path(__file__).parents[2]

FIRMWARE = _ROOT / "firmware"
BOARDS = _ROOT / "boards"
SHARED = Path(bitgist_shared.__file__).parent
