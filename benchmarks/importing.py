"""Time and memory of reading CSV files of several sizes, beside numpy.loadtxt and pandas.

    python benchmarks/importing.py [ROWS...]

Each figure comes from a process of its own, and includes Python's start and its imports.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

READERS = {
    "bitgist import": (
        "from bitgist._cli.main import main; raise SystemExit(main(['-C', work, 'import', path]))"
    ),
    "streaming, as `sketch` does": (
        "from bitgist._files.importers import ReadOptions, stream_takes\n"
        "for piece in stream_takes([path], ReadOptions(), print): pass"
    ),
    "numpy.loadtxt": "import numpy; numpy.loadtxt(path, delimiter=',', skiprows=1)",
    "pandas.read_csv": "import pandas; pandas.read_csv(path)",
}
CHUNK = 20_000


def write_recording(path: Path, rows: int) -> None:
    """Six channels of noise at 100 Hz, with three decimals."""
    chance = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("time_ms,ax,ay,az,gx,gy,gz\n")
        for start in range(0, rows, CHUNK):
            times = 10 * np.arange(start, min(start + CHUNK, rows))
            table = np.c_[times, chance.normal(size=(len(times), 6))]
            file.write(("%d" + ",%.3f" * 6 + "\n") * len(table) % tuple(table.ravel().tolist()))


def measure(code: str, path: Path) -> str:
    with tempfile.TemporaryDirectory() as work:
        program = f"path, work = {str(path)!r}, {work!r}\n{code}"
        quiet = subprocess.DEVNULL
        child = subprocess.Popen([sys.executable, "-c", program], stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"this failed:\n{program}")
    megabytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {megabytes:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000, 4_000_000])
    readers = {
        name: code for name, code in READERS.items() if "pandas" not in name or find_spec("pandas")
    }
    print(f"| rows | file | {' | '.join(readers)} |\n{'|---' * (len(readers) + 2)}|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "wave.csv"
        for rows in parser.parse_args().rows:
            write_recording(path, rows)
            cells = " | ".join(measure(code, path) for code in readers.values())
            print(f"| {rows:,} | {path.stat().st_size / (1 << 20):.0f} MB | {cells} |", flush=True)


if __name__ == "__main__":
    main()
