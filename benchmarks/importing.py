"""Time and memory of `bitgist import`, beside parsers that do nothing else.

    python benchmarks/importing.py [--rows N...] [--files N...] [--clips N...]

Each figure is the CPU time and peak memory of a process of its own, with Python's start and its
imports.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

IMPORT = "from bitgist._cli.main import main; raise SystemExit(main(['-C', work, 'import', path]))"
STREAM = (
    "from bitgist._importers.collecting import ReadOptions, stream_takes\n"
    "for piece in stream_takes([path], ReadOptions()): pass"
)
EACH = "import pathlib, {0}\nfor file in pathlib.Path(path).glob('*/*'): {0}.{1}"
PANDAS = EACH.format("pandas", "read_csv(file)")
SOUNDFILE = EACH.format("soundfile", "read(file, dtype='int16')")
CHUNK = 20_000
CHANCE = np.random.default_rng(0)


def write_table(path: Path, rows: int) -> None:
    """A time and six channels of noise at 100 Hz, with three decimals."""
    with path.with_suffix(".csv").open("w") as file:
        file.write("time_ms,ax,ay,az,gx,gy,gz\n")
        for start in range(0, rows, CHUNK):
            times = 10 * np.arange(start, min(start + CHUNK, rows))
            table = np.c_[times, CHANCE.normal(size=(len(times), 6))]
            file.write(("%d" + ",%.3f" * 6 + "\n") * len(table) % tuple(table.ravel().tolist()))


def write_clip(path: Path, rows: int) -> None:
    soundfile.write(path.with_suffix(".wav"), CHANCE.normal(0, 0.1, rows), 16000)


def measure(code: str, path: str) -> str:
    with tempfile.TemporaryDirectory() as work:
        program = f"path, work = {path!r}, {work!r}\n{code}"
        quiet = subprocess.DEVNULL
        child = subprocess.Popen([sys.executable, "-c", program], stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"this failed:\n{program}")
    megabytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {megabytes:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="*", type=int, default=[400_000, 4_000_000])
    parser.add_argument("--files", nargs="*", type=int, default=[1000, 10_000])
    parser.add_argument("--clips", nargs="*", type=int, default=[400, 4000])
    args = parser.parse_args()
    cases = [
        *((f"One CSV file of {n:,} rows", write_table, 1, n, PANDAS) for n in args.rows),
        *((f"{n:,} CSV files of 200 rows", write_table, n, 200, PANDAS) for n in args.files),
        *((f"{n:,} WAV files of a second", write_clip, n, 16000, SOUNDFILE) for n in args.clips),
    ]
    headings = ["Input", "`import`", "Streaming", "Parser alone"]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for title, write, files, rows, peer in cases:
        with tempfile.TemporaryDirectory() as folder:
            for at in range(files):
                (place := Path(folder, f"label{at % 10}")).mkdir(exist_ok=True)
                write(place / str(at), rows)
            cells = [measure(code, folder) for code in (IMPORT, STREAM, peer)]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
