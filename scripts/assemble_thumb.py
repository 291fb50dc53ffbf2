"""Turn firmware/thumb/*.s into machine code: a .bin, and a .json of where its kernels begin.

Needs GNU binutils for arm-none-eabi. The result is committed, so that no user does. The sources
are kept apart because MicroPython's assembler has no macros and lacks half of ARMv6-M.
"""

import json
import subprocess
import tempfile
from pathlib import Path

SOURCES = Path(__file__).parents[1] / "firmware/thumb"


def assemble(source: Path) -> tuple[bytes, dict[str, int]]:
    """The machine code of one source file, and where its kernels begin."""
    with tempfile.TemporaryDirectory() as scratch:
        linkable, raw = Path(scratch, "code.o"), Path(scratch, "code.bin")
        _tool("as", "--fatal-warnings", "-I", source.parent, "-I", SOURCES, source, "-o", linkable)
        _tool("objcopy", "-O", "binary", "-j", ".text", linkable, raw)
        symbols = [line.split() for line in _tool("nm", "-g", "-n", linkable).splitlines()]
        kernels = {symbol.removeprefix("kernel_"): int(at, 16) for at, _, symbol in symbols}
        return raw.read_bytes(), kernels


def outputs() -> dict[Path, bytes]:
    """The files from which the firmware's build writes the tier's module, and each pack's."""
    files = {SOURCES / "push.bin": assemble(SOURCES / "push.s")[0]}
    for source in sorted(SOURCES.rglob("run.s")):
        code, kernels = assemble(source)
        files[source.with_suffix(".bin")] = code
        files[source.with_suffix(".json")] = json.dumps(kernels, indent=2).encode() + b"\n"
    return files


def _tool(name: str, *arguments: str | Path) -> str:
    command = [f"arm-none-eabi-{name}", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


if __name__ == "__main__":
    for path, content in outputs().items():
        path.write_bytes(content)
