"""The firmware's files, compiled and packed for one board's MicroPython.

A constant otherwise costs a board a look-up at each use, and heap for ever: its name, its place in
every module that imports it, and perhaps a whole module that holds nothing else.
"""

import ast
import re
import struct
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import mpy_cross

from bitgist._board.catalog import Kind
from bitgist._board.flash import thumb
from bitgist._errors import BitgistError
from bitgist._paths import BOARDS, FIRMWARE, SHARED

_LONGEST = 120  # characters of a value that is worth repeating
_FOLDABLE = (ast.Constant, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.Load)

# In the order of their numbers in a .mpy header.
ARCHITECTURES = (
    *("", "x86", "x64", "armv6", "armv6m", "armv7m", "armv7em", "armv7emsp", "armv7emdp"),
    *("xtensa", "xtensawin", "rv32imc", "rv64imc"),
)
_NATIVE = re.compile(rb"^ *@micropython\.(viper|native|asm_)", re.MULTILINE)
_ANY_TIER = "armv6m"  # every tier compiles for it

FILE = "lib/bitgist.pack"
OLDEST_MICROPYTHON = [1, 21]  # that has `deflate`
_WINDOW_BITS = 10
_ENTRY = struct.Struct("<II")
_PACKAGES = ("lib/bitgist_device/", "lib/bitgist_shared/")


def inlined(sources: dict[str, str], untouched: set[str]) -> dict[str, str]:
    """Sources by module name. Those in `untouched` stay as they are, and keep what they import."""
    program = _Program({name: ast.parse(text) for name, text in sources.items()})
    edited = {name: program.inlined(name) for name in sources if name not in untouched}
    wanted = {word for tree in edited.values() for word in _looked_up(tree)}
    for name in untouched:
        tree = ast.parse(sources[name])
        wanted |= {*_looked_up(tree), *(n.name for n in ast.walk(tree) if isinstance(n, ast.alias))}
    for name, tree in edited.items():
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        unused = (set(program.constants[name]) - wanted) | (program.read_from[name] - used)
        _Remover(unused).visit(tree)
    return sources | {name: _source(tree) for name, tree in edited.items()}


def _source(tree: ast.Module) -> str:
    """`unparse` alone writes `a, b = (c, d)`, for which MicroPython allocates a tuple."""
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[ast.Tuple()], value=ast.Tuple(elts=[_, _, *_] as values)):
                node.value = ast.Name(ast.unparse(ast.Tuple(values))[1:-1])
    return ast.unparse(tree)


class _Program:
    def __init__(self, trees: dict[str, ast.Module]) -> None:
        self._trees = trees
        self.constants: dict[str, dict[str, str]] = {}  # as source text, own and imported
        self.read_from: dict[str, set[str]] = {}  # the modules whose constants each one reads
        self._changed = {
            node.attr
            for tree in trees.values()
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load)
        }

    def inlined(self, name: str) -> ast.Module:
        tree = self._trees[name]
        if name in self.constants:
            return tree
        known = self.constants[name] = {}
        self.read_from[name] = set()
        modules = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and (module := node.module or "") in self._trees:
                for alias in node.names:
                    if f"{module}.{alias.name}" in self._trees:
                        modules[alias.asname or alias.name] = f"{module}.{alias.name}"
                    elif alias.name.isupper() and (value := self.value(module, alias.name)):
                        known[alias.asname or alias.name] = value
        stores = Counter(
            node.id
            for node in ast.walk(tree)
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)
        )
        inliner = _Inliner(self, name, modules)
        for statement in tree.body:
            match inliner.visit(statement):
                case ast.Assign(targets=[ast.Name(id=target)], value=expression):
                    steady = target.isupper() and stores[target] == 1
                    if steady and target not in self._changed and (value := _folded(expression)):
                        known[target] = value
        inliner.visit(tree)  # functions may stand before the constants that they use
        return tree

    def value(self, module: str, name: str) -> str | None:
        self.inlined(module)
        return self.constants[module].get(name)


class _Inliner(ast.NodeTransformer):
    def __init__(self, program: _Program, name: str, modules: dict[str, str]) -> None:
        self._program, self._name, self._modules = program, name, modules

    def visit_Name(self, node: ast.Name) -> ast.expr:
        value = self._program.constants[self._name].get(node.id)
        return _parsed(value) if value and isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        match node:
            case ast.Attribute(value=ast.Name(id=alias), attr=name) if alias in self._modules:
                if name.isupper() and (value := self._program.value(self._modules[alias], name)):
                    self._program.read_from[self._name].add(alias)
                    return _parsed(value)
        return self.generic_visit(node)


class _Remover(ast.NodeTransformer):
    def __init__(self, names: set[str]) -> None:
        self._names = names

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        return ast.Pass() if ast.unparse(node.targets[0]) in self._names else node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        node.names = [each for each in node.names if (each.asname or each.name) not in self._names]
        return node if node.names else ast.Pass()


def _folded(expression: ast.expr) -> str | None:
    """Only what is exact and cannot change: integers, text, bytes, and tuples of them."""
    nodes = list(ast.walk(expression))
    if not all(isinstance(node, _FOLDABLE) for node in nodes):
        return None
    leaves = {type(node.value) for node in nodes if isinstance(node, ast.Constant)}
    if not leaves <= {int, str, bytes} or any(isinstance(node, ast.Div) for node in nodes):
        return None
    value = repr(eval(ast.unparse(expression), {}))
    return value if len(value) <= _LONGEST else None


def _parsed(value: str) -> ast.expr:
    return ast.parse(value, mode="eval").body


def _looked_up(tree: ast.AST) -> Iterator[str]:
    """The names that may be reached at run time, on a module that was loaded by name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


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


class _DoesNotCompile(Exception):
    pass


def sources(kind: Kind) -> dict[str, bytes]:
    """The source of each module, by its path on a board."""
    found = {"lib/bitgist_board.py": kind.module}
    found |= {f"lib/{path.name}": path for path in sorted(BOARDS.glob("bitgist_*.py"))}
    return {name: path.read_bytes() for name, path in found.items()} | _packages()


def build(kind: Kind, target: Target, lean: bool = False) -> dict[str, bytes]:
    """Each module as a .mpy, or else as source. Native code that cannot run is left out.

    A `lean` build has its constants inlined, so only the firmware itself can rely on their names.
    """
    code = sources(kind)
    if lean:
        code |= _lean()
    files: dict[str, bytes] = {}
    for name, text in code.items():
        files |= module(name, text, target)
    return files


def module(name: str, code: bytes, target: Target) -> dict[str, bytes]:
    try:
        compiled = _compile_for(target, code, Path(name).name)
    except _DoesNotCompile as error:
        if _NATIVE.search(code):
            return {}
        raise BitgistError(f"{name} does not compile ({error}); reinstall bitgist") from None
    return {name.removesuffix(".py") + ".mpy": compiled} if compiled else {name: code}


@cache
def _lean() -> dict[str, bytes]:
    paths = {
        name.removeprefix("lib/")
        .removesuffix(".py")
        .removesuffix("/__init__")
        .replace("/", "."): name
        for name in _packages()
    }
    code = {dotted: _packages()[name] for dotted, name in paths.items()}
    # In viper a literal has another type than a global. The package's own VERSION is public.
    untouched = {dotted for dotted in code if _NATIVE.search(code[dotted])} | {"bitgist_device"}
    for path in BOARDS.rglob("*.py"):
        code[str(path)] = path.read_bytes()
        untouched.add(str(path))
    lean = inlined({dotted: text.decode() for dotted, text in code.items()}, untouched)
    return {name: lean[dotted].encode() for dotted, name in paths.items()}


@cache
def _packages() -> dict[str, bytes]:
    written = {
        f"lib/{path.relative_to(package.parent).as_posix()}": path.read_bytes()
        for package in (SHARED, FIRMWARE / "bitgist_device")
        for path in sorted(package.rglob("*.py"))
    }
    kernels = "lib/bitgist_device/kernels/"
    return written | {kernels + path: text.encode() for path, text in thumb.modules().items()}


def check_syntax(source: Path) -> None:
    try:
        _compile(source.read_bytes(), source.name, f"-march={_ANY_TIER}")
    except _DoesNotCompile as error:
        raise BitgistError(f"{source} is not valid MicroPython ({error}); mend it") from None


@cache
def _compile_for(target: Target, code: bytes, name: str) -> bytes | None:
    options = ["-O3"]  # without line numbers, which would stay in the heap
    options += [f"-march={target.architecture}"] if target.architecture else []
    compiled = _compile(code, name, *options)
    version, sub_version, is_native = compiled[1], compiled[2] & 3, compiled[2] >> 2
    if version != target.version or (is_native and sub_version < target.sub_version):
        return None
    if is_native and sub_version > target.sub_version:
        return _compile(
            code, name, *options, older=f"{version}.{target.sub_version}".removesuffix(".0")
        )
    return compiled


def _without_typing(code: bytes) -> bytes:
    """The compiler drops what is under `if False`, which saves a twentieth of flash and heap."""
    lean = code.replace(b"if TYPE_CHECKING:", b"if False:").replace(b"TYPE_CHECKING = False", b"")
    return code if b"TYPE_CHECKING" in lean else lean


def _compile(code: bytes, name: str, *options: str, older: str = "") -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        module, output = Path(scratch, "in.py"), Path(scratch, "out.mpy")
        module.write_bytes(_without_typing(code))
        arguments = [*options, "-s", name, "-o", str(output), str(module)]
        if older:  # only the package's command line reaches its older compilers
            command = [sys.executable, "-m", "mpy_cross", "-b", older, *arguments]
            compiler = subprocess.Popen(command, stderr=subprocess.PIPE)
        else:
            compiler = mpy_cross.run(*arguments, stderr=subprocess.PIPE)
        complaint = compiler.communicate()[1].decode(errors="replace")
        if compiler.returncode:
            raise _DoesNotCompile(" ".join(complaint.rpartition('", ')[2].split()))
        return output.read_bytes()


def packed(files: dict[str, bytes], target: Target) -> dict[str, bytes]:
    modules = {
        PurePosixPath(name.removeprefix("lib")): zlib.compress(data, 9, -_WINDOW_BITS)
        for name, data in files.items()
        if name.startswith(_PACKAGES)
    }
    offsets = dict.fromkeys(sorted({path.parent for path in modules}), 0)
    first = _ENTRY.size * (len(offsets) + len(modules) + 1)
    offsets |= zip(modules, accumulate(map(len, modules.values()), initial=first), strict=False)
    index = b"".join(_ENTRY.pack(zlib.crc32(bytes(path)), at) for path, at in offsets.items())
    return {
        FILE: index + bytes(_ENTRY.size) + b"".join(modules.values()),
        **module("lib/bitgist_device.py", (BOARDS / "packed.py").read_bytes(), target),
        **{name: data for name, data in files.items() if not name.startswith(_PACKAGES)},
    }
