"""Compiles the C that rp2040py ships for the Python that runs this, once for each version.

Its wheel suits every Python, and pays for that with an attribute look-up at each memory access.
The cycles counted are the same either way. Python prefers these modules to the wheel's.
"""

import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution
from pathlib import Path

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
COMPILER = shlex.split(sysconfig.get_config_var("LDSHARED"))
OPTIONS = ["-O2", "-DNDEBUG", "-fPIC", "-I", sysconfig.get_path("include")]


def compile_module(source: Path, folder: Path) -> Path:
    module = folder / (source.stem + SUFFIX)
    subprocess.run([*COMPILER, *OPTIONS, source, "-o", module], check=True)
    return module


def main() -> None:
    installed = distribution("rp2040py")
    native = Path(installed.locate_file("rp2040py/native"))
    done = native / f"compiled-{installed.version}"
    if done.exists():
        return
    print("compile the emulator")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(compile_module, source, Path(scratch)) for source in native.glob("*.c")]
        modules = [job.result() for job in jobs]  # all or none: they share structures
        for module in modules:
            shutil.copy(module, native)
    done.touch()


if __name__ == "__main__":
    main()
