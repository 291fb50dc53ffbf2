"""The import rules of docs/architecture.md, and what the command line owes every command."""

import ast
import re
import subprocess
import sys

import pytest

from bitgist._cli.main import build_parser
from bitgist_shared.front_ends import NAMES
from rig import ROOT

ORDER = [
    *("_errors", "_paths", "_words", "_core", "_classify", "_cluster", "_folder", "_importers"),
    *("_fleet", "_board", "_commands", "_report", "_ui", "_api", "_cli"),
]
COMMANDS = next(action.choices for action in build_parser()._actions if action.choices)


def imports(path):
    """What a file imports when it runs, which leaves out what is only for type checking."""
    tree = ast.parse(path.read_bytes())
    tree.body = [
        node
        for node in tree.body
        if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING")
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def importers(folder, *modules, only=False):
    """Files in a folder that import one of these modules; with `only`, any other."""
    prefixes = tuple(module + "." for module in modules)
    paths = list((ROOT / folder).rglob("*.py"))
    assert paths
    return [
        (str(path.relative_to(ROOT)), name)
        for path in paths
        for name in imports(path)
        if (name + ".").startswith(prefixes) != only
    ]


@pytest.mark.slow
def test_the_import_rules_hold():
    assert not importers(
        "shared", "struct", "array", "binascii", "math", "bitgist_shared", only=True
    )
    assert not importers("firmware", "bitgist", "typing", "numpy")
    assert all("/sensors/" in path for path, _ in importers("firmware", "machine", "rp2"))
    assert not importers("host", "machine", "bitgist_device", "bitgist_board", "pickle")
    assert not importers("host/bitgist/_core", "serial", "pathlib", "os")
    assert all("/_cli/" in path for path, _ in importers("host", "rich"))
    assert importers("boards", "machine")


def test_each_package_imports_only_those_before_it():
    host = ROOT / "host/bitgist"
    assert {path.stem for path in host.glob("_[a-z]*")} - {"_data"} == set(ORDER)
    upward = [
        (path.name, node.module)
        for at, name in enumerate(ORDER)
        for path in [*host.glob(f"{name}/**/*.py"), *host.glob(f"{name}.py")]
        for node in ast.walk(ast.parse(path.read_bytes()))  # those for type checking too
        if isinstance(node, ast.ImportFrom) and node.module.startswith("bitgist.")
        if node.module.split(".")[1] not in ORDER[: at + 1]
    ]
    assert not upward


def test_only_a_front_end_knows_its_own_name():
    """Other files ask for its facts, or look it up in a table."""
    names, host = set(NAMES), ROOT / "host/bitgist"
    tests = [
        f"{path.relative_to(host)}:{node.lineno}"
        for path in host.rglob("*.py")
        if path.parent.name != "front_ends"
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Compare)
        if any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
        if re.search("front|features", ast.unparse(node))
    ]
    assert not tests


@pytest.mark.slow
def test_only_the_command_line_prints():
    printing = {
        path.relative_to(ROOT / "host/bitgist").parts[0]
        for path in (ROOT / "host").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "print"
    }
    assert printing == {"_cli"}


def test_help_imports_nothing_heavy():
    script = "import atexit, sys; from bitgist._cli.main import main; "
    script += "atexit.register(lambda: print(*sys.modules)); main(['--help'])"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "bitgist._cli.hardware" in loaded
    assert not {"numpy", "scipy", "sklearn", "rich", "serial"} & set(loaded)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_and_a_row_in_the_manual(name):
    assert f"example:\n  bitgist {name}" in COMMANDS[name].format_help()
    assert f"| `{name}" in (ROOT / "docs/commands.md").read_text(encoding="utf-8")
