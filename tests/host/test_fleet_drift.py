"""Drift from a board's own baseline, in fleets too small or too varied to go by peers."""

from functools import cache

import numpy as np
import pytest
from test_fleet_store import by_name, collect

from bitgist._cluster.decode import solve
from bitgist._cluster.design import design_sketcher
from bitgist._cluster.feature_spaces import feature_space
from bitgist._core.input import Input
from bitgist._core.sketch import Sketch, Sums
from bitgist._fleet import ranking
from bitgist._folder.baselines import Baselines, Record, Version
from bitgist._folder.workspace import Workspace
from bitgist_shared import container
from rig.simulated_board import SimulatedBoard

pytestmark = pytest.mark.slow


@cache
def sketcher():
    rows = np.random.default_rng(0).normal(0, 0.1, (400, 3))
    input = Input.fit(rows, window=32, hop=32, rate_hz=32, features="vibration")
    return design_sketcher(input, input.scan(input.quantise(rows)).observed.features)


def day(seed, running=0.5, gain_db=0, fault_db=0):
    """Band levels of a machine that is either off or running."""
    space = feature_space(sketcher().input)
    levels = np.random.default_rng(seed).normal(20 + gain_db, 1, (600, space.dimensions))
    levels[: int(600 * running)] += 25
    levels[: int(600 * running), 3:6] += fault_db
    return (levels * space.unit * space.sketched).astype(np.int16)


def two_days(name, first, second, **status):
    board = SimulatedBoard(name, sketcher())
    sums = Sums.of(sketcher(), first), Sums.of(sketcher(), np.concatenate([first, second]))
    return board.status(**status), *map(board.sketch, sums)


@pytest.fixture
def cli(bitgist_cli):
    Workspace(bitgist_cli.folder).save("sketcher", sketcher())
    return bitgist_cli


def test_an_unarmed_board_is_compared_with_its_first_day(cli, monkeypatch):
    collect(cli, *two_days("busier", day(1, 0.3, gain_db=9), day(2, 0.7, gain_db=9)))
    collect(cli, *two_days("worn", day(3), day(4, fault_db=10)))
    worn, busier = cli("fleet", "status")["boards"]
    assert (worn["name"], worn["drifting"], busier["drifting"]) == ("worn", True, False)
    assert "% of the time" in worn["reasons"][0] and "10 dB above" in worn["reasons"][0]

    monkeypatch.setattr(ranking, "_MOST_DECODED", 0)
    assert "2 more may have drifted" in cli.run("fleet", "status").err
    assert cli("fleet", "status", "--thorough")["boards"][0]["drifting"]


def test_an_armed_board_is_compared_with_what_it_holds(cli):
    def armed_with(*days):
        centroids = solve(Sketch.of(sketcher(), days), None).centroids
        store = Baselines(Workspace(cli.folder))
        store.enforce(Record(centroids.name), Version.of(centroids))
        store.save()
        return {"centroids": container.header(centroids.to_bytes())[3]}

    faulty = day(1, fault_db=10), day(2, fault_db=10)
    collect(cli, *two_days("always faulty", *faulty, slots=armed_with(day(0))))
    collect(cli, *two_days("accepted", day(3), faulty[1], slots=armed_with(day(0), faulty[0])))
    drifting = {name: each["drifting"] for name, each in by_name(cli).items()}
    assert drifting == {"always faulty": True, "accepted": False}
