"""Takes docs/live-page.png: the live page, on the gestures that `bitgist demo --keep DIR` leaves.

python scripts/draw_live_page.py DIR/gestures
"""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from rig.browser import chromium, opened, serving  # noqa: E402

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with (
        chromium() as browser,
        serving(folder, "ui", "--replay", folder / "stream.csv") as (url, _),
        opened(browser, url) as page,
    ):
        page.set_viewport_size({"width": 1120, "height": 760})
        page.locator("#moments li").nth(3).wait_for()
        page.locator("#moments li").first.locator("svg").wait_for()
        page.screenshot(path=ROOT / "docs/live-page.png")
