"""Turn firmware/thumb into machine code: a .bin of each function and pack, with entry points.

Needs GNU binutils for arm-none-eabi. The result is committed, so that no user does. The sources
are kept apart because MicroPython's assembler has no macros and lacks half of ARMv6-M.
"""

import json
import subprocess
import tempfile
from pathlib import Path

SOURCES = Path(__file__).parents[1] / "firmware/thumb"


def assemble(sources: list[Path], opening: str = "") -> tuple[bytes, dict[str, int]]:
    """The body of one MicroPython function, and where its kernels begin."""
    first, *others = (f'.include "{path}"' for path in (SOURCES / "macros.s", *sources))
    with tempfile.TemporaryDirectory() as scratch:
        whole, linkable, raw = (Path(scratch, name) for name in ("code.s", "code.o", "code.bin"))
        whole.write_text("\n".join([first, opening, *others, "the_end:\n"]))
        _tool("as", "--fatal-warnings", whole, "-o", linkable)
        _tool("objcopy", "-O", "binary", "-j", ".text", linkable, raw)
        symbols = [line.split() for line in _tool("nm", "-g", "-n", linkable).splitlines()]
        kernels = {symbol.removeprefix("kernel_"): int(at, 16) for at, _, symbol in symbols}
        return raw.read_bytes(), kernels


def outputs() -> dict[Path, bytes]:
    """The files from which the firmware's build writes each pack's `thumb` module."""
    files = {
        SOURCES / f"{name}.bin": assemble([SOURCES / f"{name}.s"])[0] for name in ("run", "push")
    }
    for pack in sorted(path for path in SOURCES.iterdir() if path.is_dir()):
        files[pack / "kernels.bin"], kernels = assemble(sorted(pack.glob("*.s")), "pack")
        files[pack / "kernels.json"] = json.dumps(kernels, indent=2).encode() + b"\n"
    return files


def _tool(name: str, *arguments: str | Path) -> str:
    command = [f"arm-none-eabi-{name}", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


if __name__ == "__main__":
    for path, content in outputs().items():
        path.write_bytes(content)
