"""How soon the live page shows a fire, beside `bitgist watch`, and its memory over an hour.

    python benchmarks/live_page.py [--fires N] [--minutes N] [--speed N] [--folder DIR]

A made-up word is played to the virtual board in real time. A delay runs from when the last sample
of the firing window was due at the sensor, until Chromium has drawn a frame with the word's name,
or `watch` has printed its line. Then the recording loops at --speed, for --minutes of sound.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import made_up_sound
from bitgist._folder.workspace import Workspace
from rig.browser import chromium, opened, serving

BLOCK_S = 768 / 16000  # a stream can begin with samples that are this much older than its request

# The command line, which also prints when it asks the board for a stream.
TIMED = """
import sys, time
from bitgist._board.stream import RecordStream
from bitgist._cli.main import main
listen = RecordStream._listen
RecordStream._listen = lambda self: (print(time.time(), flush=True), listen(self))
main(sys.argv[1:])
"""
# Notes each fire's time on the sample clock, and the wall's time once the next frame is drawn.
WATCHER = """
window.heard = 0, window.fires = 0, window.shown = [];
window.EventSource = class extends EventSource {
  set onmessage(handle) {
    super.onmessage = (event) => {
      handle(event);
      const { signal } = JSON.parse(event.data);
      heard += signal?.seconds ?? 0;
      if (!signal?.event || document.getElementById("now").textContent !== signal.event) return;
      if (++fires > 100) return;
      requestAnimationFrame(() => setTimeout(() => shown.push([signal.time, Date.now() / 1000])));
    };
  }
};
"""


@contextmanager
def timed(folder: Path, *words: object) -> Iterator[tuple[Iterator[str], psutil.Process]]:
    command = [sys.executable, "-c", TIMED, "-C", folder, *words]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout, psutil.Process(process.pid)
        finally:
            process.terminate()


def prepare(folder: Path) -> Path:
    """Teach two words, unless that is done, and give a recording of one."""
    rng, formants = np.random.default_rng(1), next(iter(made_up_sound.WORDS.values()))
    words = [made_up_sound.word(formants, rng) for _ in range(60)]
    stream = made_up_sound.write(folder / "said.wav", made_up_sound.spoken(words, rng, pause=2)[0])
    if not (folder / "model.bitgist").exists():
        takes = made_up_sound.write_words(folder / "words")
        for words in ["import", takes], ["train"], ["deploy", "--port", "virtual"]:
            subprocess.run([sys.executable, "-m", "bitgist", "-C", folder, *words], check=True)
    return stream


def watch_delays(folder: Path, port: str, fires: int) -> tuple[list[float], float]:
    with timed(folder, "watch", "--port", port, "--json") as (lines, process):
        began, delays = float(next(lines)), []
        while len(delays) < fires:
            due = began + json.loads(next(lines))["time"] - BLOCK_S
            delays.append(time.time() - due)
        return delays, process.memory_info().rss


def page_delays(browser, folder: Path, port: str, fires: int) -> tuple[list[float], float]:
    input = Workspace(folder).load("model").input
    late = (input.window - input.hop) / input.rate_hz  # the first window's last hop is sent first
    with (
        timed(folder, "ui", "--port", port, "--no-browser") as (lines, process),
        opened(browser, next(lines).strip(), WATCHER, "no-preference") as page,
    ):
        began = float(next(lines))
        while len(shown := page.evaluate("shown")) < fires:
            page.wait_for_timeout(1000)
        return [
            at - (began + late + clock - BLOCK_S) for clock, at in shown
        ], process.memory_info().rss


def memory(browser, folder: Path, stream: Path, minutes: int, speed: float) -> None:
    print(
        "\n| minutes heard | fires | server, MB | script heap, MB | DOM nodes |\n"
        + "|---" * 5
        + "|"
    )
    with (
        serving(folder, "ui", "--replay", stream, "--speed", speed) as (url, pid),
        opened(browser, url, WATCHER) as page,
    ):
        devtools = page.context.new_cdp_session(page)
        for minute in np.linspace(0, minutes, 7)[1:]:
            while page.evaluate("heard") < 60 * minute:
                page.wait_for_timeout(1000)
            devtools.send("HeapProfiler.collectGarbage")
            heap = devtools.send("Runtime.getHeapUsage")["usedSize"] / 1e6
            nodes = devtools.send("Memory.getDOMCounters")["nodes"]
            server, fires = psutil.Process(pid).memory_info().rss / 1e6, page.evaluate("fires")
            print(f"| {minute:g} | {fires} | {server:.1f} | {heap:.2f} | {nodes} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fires", type=int, default=30)
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--speed", type=float, default=8)
    parser.add_argument("--folder", type=Path, help="keeps the model between runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        folder = args.folder or Path(scratch)
        stream, rows = prepare(folder), {}
        if args.fires:
            with serving(folder, "virtual", "--replay", stream) as (port, _):
                rows["the page"] = page_delays(browser, folder, port, args.fires)
            with serving(folder, "virtual", "--replay", stream) as (port, _):
                rows["`bitgist watch`"] = watch_delays(folder, port, args.fires)
        print("| | median, ms | worst, ms | memory, MB |\n" + "|---" * 4 + "|")
        for name, (delays, size) in rows.items():
            median, worst = 1000 * np.median(delays), 1000 * max(delays)
            print(f"| {name} | {median:.0f} | {worst:.0f} | {size / 1e6:.0f} |", flush=True)
        if args.minutes:
            memory(browser, folder, stream, args.minutes, args.speed)


if __name__ == "__main__":
    main()
