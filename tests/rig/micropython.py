"""Scripts under the unix port of MicroPython."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rig import CACHE, ROOT, missing


def find() -> str:
    found = shutil.which("micropython") or shutil.which(CACHE / "micropython/bin/micropython")
    return found or missing("no `micropython` on PATH; install it from conda-forge or Debian")


def find_old() -> str:
    """One from before 1.29, which reads no PEM, as is that which `flash` installs on a Pico W."""
    found = shutil.which(CACHE / "micropython-old/bin/micropython")
    return found or missing("no MicroPython from before 1.29; scripts/test.sh installs one")


def environment(path: Iterable[Path] = ()) -> dict[str, str]:
    """An environment in which MicroPython imports the firmware, and first what is in `path`."""
    folders = [*path, ROOT / "shared", ROOT / "firmware", ".frozen"]
    return {**os.environ, "MICROPYPATH": ":".join(map(str, folders))}


def run(
    script: str | Path,
    *arguments: object,
    stdin: bytes = b"",
    path: Iterable[Path] = (),
    cwd: Path | None = None,
    heap: str = "8m",
    timeout: float = 120,
) -> str:
    """Run a file, or source text, and return what it prints. An exception in it fails the test."""
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(script, str):
            source, script = script, Path(scratch, "script.py")
            script.write_text(source, encoding="utf-8")
        done = subprocess.run(
            [find(), "-X", f"heapsize={heap}", script, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            cwd=cwd or scratch,
            env=environment(path),
            timeout=timeout,
        )
    if done.returncode:
        output = (done.stdout[-2000:] + done.stderr).decode(errors="replace")
        raise RuntimeError(f"MicroPython ended with status {done.returncode}:\n{output}")
    return done.stdout.decode()


@contextmanager
def raw_repl(folder: Path, machine: str, mpy: int, minor: int = 25) -> Iterator[str]:
    """The port of a make-believe board whose flash is `folder`; see raw_repl.py."""
    command = [find(), Path(__file__).with_name("raw_repl.py"), machine, str(mpy), str(minor)]
    with (
        silent_port() as (port, line),
        subprocess.Popen(command, stdin=line, stdout=line, cwd=folder) as board,
    ):
        try:
            yield port
        finally:
            board.kill()


@contextmanager
def silent_port() -> Iterator[tuple[str, int]]:
    """A serial port's path, and the file descriptor of its far end."""
    if os.name != "posix":
        missing("this needs a pseudo-terminal")
    import tty

    far, near = os.openpty()
    try:
        tty.setraw(near)
        yield os.ttyname(near), far
    finally:
        os.close(far)
        os.close(near)
