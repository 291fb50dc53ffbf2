"""The firmware's modules, compiled for one board's MicroPython."""

import json
import re
import struct
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import mpy_cross

from bitgist._board.catalog import Kind
from bitgist._board.flash.inlining import inlined
from bitgist._errors import BitgistError
from bitgist._paths import BOARDS, FIRMWARE, SHARED

# In the order of their numbers in a .mpy header.
ARCHITECTURES = (
    *("", "x86", "x64", "armv6", "armv6m", "armv7m", "armv7em", "armv7emsp", "armv7emdp"),
    *("xtensa", "xtensawin", "rv32imc", "rv64imc"),
)
_NATIVE = re.compile(rb"^ *@micropython\.(viper|native|asm_)", re.MULTILINE)
_HINTS = re.compile(rb"^from bitgist_device\.hints import (\([^)]*\)|.*)", re.MULTILINE)
_THUMB = FIRMWARE / "thumb"


class Target(NamedTuple):
    """What a MicroPython loads. Bytecode needs only the version to match; native code, all."""

    version: int
    sub_version: int
    architecture: str  # "" when it runs no native code

    @classmethod
    def of(cls, mpy: int) -> "Target":
        """From `sys.implementation._mpy`."""
        number = mpy >> 10 & 15
        architecture = ARCHITECTURES[number] if number < len(ARCHITECTURES) else ""
        return cls(mpy & 255, mpy >> 8 & 3, architecture)


def sources(kind: Kind) -> dict[str, bytes]:
    """The source of each module, by its path on a board."""
    found = {f"lib/{path.name}": path.read_bytes() for path in sorted(BOARDS.glob("bitgist_*.py"))}
    facts = f"NAME, LED, DEFAULTS = {kind.name!r}, {kind.led!r}, {kind.defaults}\n"
    if kind.limits.baud:
        facts += f"PACING = {kind.limits.baud}, {kind.limits.tick_ms}\n"
    found["lib/bitgist_board.py"] += facts.encode()
    return found | _packages()


def build(kind: Kind, target: Target, lean: bool = False) -> dict[str, bytes]:
    """Each module as a .mpy, or else as source. Native code that cannot run is left out.

    A `lean` build has its constants inlined, so only the firmware itself can rely on their names.
    """
    files: dict[str, bytes] = {}
    for name, code in (sources(kind) | (_lean() if lean else {})).items():
        files |= module(name, code, target)
    return files


@cache
def module(name: str, code: bytes, target: Target) -> dict[str, bytes]:
    options = ["-O3"]  # without line numbers, which would stay in the heap
    options += [f"-march={target.architecture}"] if target.architecture else []
    try:
        compiled = _compile(code, name, options)
        version, sub_version, is_native = compiled[1], compiled[2] & 3, compiled[2] >> 2
        if version != target.version or (is_native and sub_version < target.sub_version):
            return {name: code}
        if is_native and sub_version > target.sub_version:
            older = f"{version}.{target.sub_version}".removesuffix(".0")
            compiled = _compile(code, name, options, older)
    except SyntaxError as error:
        if _NATIVE.search(code):
            return {}
        raise BitgistError(f"{name} does not compile ({error}); reinstall bitgist") from None
    return {name.removesuffix(".py") + ".mpy": compiled}


def check_syntax(source: Path) -> None:
    try:
        _compile(source.read_bytes(), source.name, ["-march=armv6m"])  # which has every emitter
    except SyntaxError as error:
        raise BitgistError(f"{source} is not valid MicroPython ({error}); mend it") from None


def thumb_modules() -> dict[str, str]:
    """The source of each pack's `thumb.py`, from what scripts/assemble_thumb.py leaves."""

    def function(signature: str, code: Path) -> str:
        body = [f"data(2, {half})" for (half,) in struct.iter_unpack("<H", code.read_bytes())]
        return "\n    ".join([f"@micropython.asm_thumb\ndef {signature}:", *body]) + "\n"

    found = {}
    for code in sorted(_THUMB.glob("*/kernels.bin")):
        offsets = json.loads(code.with_suffix(".json").read_bytes())
        text = "import micropython\n" + "".join(f"{name} = {at}\n" for name, at in offsets.items())
        found[f"{code.parent.name}/thumb.py"] = text + function("locate()", code)
    found["core/thumb.py"] += "@micropython.asm_thumb\ndef address(r0):\n    nop()\n"
    found["core/thumb.py"] += function("run(r0)", _THUMB / "run.bin")
    found["core/thumb.py"] += function("push(r0, r1, r2)", _THUMB / "push.bin")
    return found


@cache
def _packages() -> dict[str, bytes]:
    written = {
        f"lib/{path.relative_to(package.parent).as_posix()}": path.read_bytes()
        for package in (SHARED, FIRMWARE / "bitgist_device")
        for path in sorted(package.rglob("*.py"))
    }
    kernels = "lib/bitgist_device/kernels/"
    return written | {kernels + path: text.encode() for path, text in thumb_modules().items()}


@cache
def _lean() -> dict[str, bytes]:
    names = {p: re.sub(r"^lib/|(/__init__)?\.py$", "", p).replace("/", ".") for p in _packages()}
    code = {names[path]: text.decode() for path, text in _packages().items()}
    users = {str(path): path.read_text("utf-8") for path in BOARDS.rglob("*.py")}
    # In viper a literal has another type than a global. The package's own VERSION is public.
    native = {names[path] for path, text in _packages().items() if _NATIVE.search(text)}
    lean = inlined(code | users, untouched={*native, *users, "bitgist_device"})
    return {path: lean[name].encode() for path, name in names.items()}


def _compile(code: bytes, name: str, options: list[str], older: str = "") -> bytes:
    code = _HINTS.sub(b"", code)
    # The compiler drops what is under `if False`, which saves a twentieth of flash and heap.
    lean = code.replace(b"if TYPE_CHECKING:", b"if False:").replace(b"TYPE_CHECKING = False", b"")
    with tempfile.TemporaryDirectory() as scratch:
        source, output = Path(scratch, "in.py"), Path(scratch, "out.mpy")
        source.write_bytes(code if b"TYPE_CHECKING" in lean else lean)
        arguments = [*options, "-s", Path(name).name, "-o", str(output), str(source)]
        if older:  # only the package's command line reaches its older compilers
            command = [sys.executable, "-m", "mpy_cross", "-b", older, *arguments]
            compiler = subprocess.Popen(command, stderr=subprocess.PIPE)
        else:
            compiler = mpy_cross.run(*arguments, stderr=subprocess.PIPE)
        complaint = compiler.communicate()[1].decode(errors="replace")
        if compiler.returncode:
            raise SyntaxError(" ".join(complaint.rpartition('", ')[2].split()))
        return output.read_bytes()
