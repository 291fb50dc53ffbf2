"""Headless Chromium on the live page of a `bitgist ui` that runs as a user would start it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, expect, sync_playwright

from rig import missing

PATIENCE_MS = 400_000  # training shares the cores with other tests
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 740}

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@contextmanager
def chromium() -> Iterator[Browser]:
    names = os.environ.get("BITGIST_CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        missing("no `chromium` on PATH; scripts/test.sh installs Debian's")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=_QUIET)


@contextmanager
def serving(folder: Path, command: str, *flags: object) -> Iterator[tuple[str, int]]:
    """The URL and process id of `bitgist ui` or `bitgist virtual`, which must end cleanly."""
    words = [sys.executable, "-m", "bitgist", "-C", folder, command, *flags]
    words += ["--no-browser"] * (command == "ui")
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, words)), stdout=pipe, stderr=pipe, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip(), server.pid
        finally:
            server.terminate()
            errors = server.communicate()[1]
            print(errors, file=sys.stderr)
        assert server.returncode == 0 and "Traceback" not in errors


@contextmanager
def opened(browser: Browser, url: str, script: str = "", motion: Any = "reduce") -> Iterator[Page]:
    """The page, which must raise no error and load nothing from elsewhere."""
    faults: list[object] = []
    with browser.new_context(reduced_motion=motion) as context:  # gliding costs CPU
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: faults.extend([line.text] * ("Policy" in line.text)))
        page.on("request", lambda it: faults.extend([it.url] * (not it.url.startswith(url))))
        page.add_init_script(script or ";")
        page.goto(url)
        try:
            yield page
        finally:
            print(*faults, page.locator("body").inner_text(), sep="\n", file=sys.stderr)
    assert not faults


def look(page: Page, name: str) -> None:
    """Hold that a phone need not scroll sideways. BITGIST_SCREENSHOTS names a folder to fill."""
    folder = os.environ.get("BITGIST_SCREENSHOTS")
    for device, size in ("phone", PHONE), ("laptop", LAPTOP):
        page.set_viewport_size(size)  # type: ignore[arg-type]
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        for scheme in ("dark", "light") if folder else ():
            page.emulate_media(color_scheme=scheme)  # type: ignore[arg-type]
            page.wait_for_timeout(300)
            page.screenshot(path=f"{folder}/{name}-{device}-{scheme}.png", full_page=True)
