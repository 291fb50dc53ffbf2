"""Every public parameter is described: an estimator's in its docstring, others in the manual."""

import inspect
import re

import pytest

import bitgist
from rig import ROOT


def public_callables(*kinds):
    for kind in kinds:
        yield kind
        members = vars(kind).items()
        own = (each for name, each in members if name[0] != "_" and inspect.isfunction(each))
        yield from (each for each in own if each.__module__.startswith("bitgist."))


ESTIMATORS = list(public_callables(bitgist.TupleClassifier, bitgist.SketchKMeans))
COMMANDS = [bitgist.connect, *public_callables(bitgist.Board, bitgist.Folder)]
COMMANDS.remove(bitgist.Board)  # `connect` makes it


@pytest.mark.parametrize("function", ESTIMATORS, ids=lambda each: each.__qualname__)
def test_every_parameter_is_described(function):
    text = inspect.getdoc(function).partition("Parameters\n----------\n")[2]
    headings = re.findall(r"^(\S.*?) : .*\n {4}\S", text, re.MULTILINE)
    described = {name.lstrip("*") for heading in headings for name in heading.split(", ")}
    assert set(inspect.signature(function).parameters) - {"self"} <= described


@pytest.mark.parametrize("function", COMMANDS, ids=lambda each: each.__qualname__)
def test_the_manual_gives_every_parameter_with_its_default(function):
    def written(parameter):
        bare = parameter.replace(annotation=parameter.empty)
        return str(bare).replace("'", '"').replace(repr(print), "print")

    parameters = inspect.signature(function).parameters.values()
    listed = ", ".join(written(each) for each in parameters if each.name != "self")
    manual = (ROOT / "docs/python-api.md").read_text(encoding="utf-8")
    assert f"`{function.__name__}({listed})`" in manual
