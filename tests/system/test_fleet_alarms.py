"""A machine that is never touched by cable after it has joined: learned, armed, and in alarm."""

from contextlib import closing, contextmanager
from functools import cache

import numpy as np
from test_fleet import broker, cli, collected, collecting, samples  # noqa: F401

from bitgist._board.client import Client
from bitgist._board.virtual import Replay, VirtualPort
from bitgist._cluster.design import design_sketcher
from bitgist._commands.slots import with_window_shape
from bitgist._core.input import Input
from bitgist._core.sketch import Sketch
from bitgist._fleet.broker import Broker
from bitgist._fleet.keys import Membership
from bitgist._folder.baselines import Baselines, Record
from bitgist._folder.takes import Take
from bitgist._folder.workspace import Workspace
from rig.broker import Bystander, until

RATE_HZ = 100


def machine(seconds, rattle=0.0, seed=0):
    time = np.arange(seconds * RATE_HZ)[:, None] / RATE_HZ
    hum = 0.2 * np.sin(2 * np.pi * 12 * time) + rattle * np.sin(2 * np.pi * 31 * time)
    return hum + np.random.default_rng(seed).normal([0, 0, 1], 0.02, (len(time), 3))


@cache
def sketcher(window=RATE_HZ):
    form = {"rate_hz": RATE_HZ, "names": ("ax", "ay", "az"), "units": ("g",) * 3}
    input = Input.fit(machine(60, 0.3), window=window, hop=RATE_HZ, features="vibration", **form)
    return design_sketcher(input, input.scan(input.quantise(machine(60))).observed.features)


@contextmanager
def running(cli, url, *stretches):  # noqa: F811
    input = (ours := Workspace(cli.folder).load("sketcher")).input
    replay = Replay(input, [input.quantise(np.concatenate(stretches))], 40)
    port = VirtualPort(cli.folder, replay, membership=Membership(Broker.parse(url), "pump"))
    with closing(Client(port, "pump")) as client:
        if "sketcher" not in client.status()["slots"]:
            client.install("sketcher", ours)
        yield client


def test_alarms_that_rose_while_the_broker_was_away_equal_a_pull_by_cable(cli, broker):  # noqa: F811
    Workspace(cli.folder).save("sketcher", sketcher())

    def standing():
        (found,) = cli("fleet", "status")["boards"]
        return found

    with collecting(cli, broker.url), running(cli, broker.url, machine(200)):
        until(lambda: samples(cli) > 150)
        names = cli("cluster", "-k", 1, "--names", "pumping")["names"]
        (sent,) = cli("fleet", "deploy", "--broker", broker.url)["boards"]
        assert sent["result"] == "installed"
        until(lambda: collected(cli)["pump"].state["state"] in names)
        found = standing()
        assert found["drift"] < 1 and not (found["alarm"] or found["alarms"])
        with Bystander(broker.url) as other:
            other.until(lambda: sum(topic.endswith("/sketch") for topic, _ in other.heard) > 2)
            assert not other.latest("bitgist/pump/alarms")  # an empty log is not worth its bytes

    broker.kill()
    with running(cli, broker.url, machine(20), machine(20, 0.3)) as board:
        until(lambda: board.status()["windows"] > 100)
    with running(cli, broker.url, machine(100, 0.3)):  # its power was cut, too
        broker.start()
        with collecting(cli, broker.url):
            until(lambda: collected(cli)["pump"].state["alarm_kind"] == "machine")
    cli("fleet", "collect", "--broker", broker.url, "--seconds", 1)

    found = standing()
    assert found["alarm"] and found["drifting"]
    assert "Hz" in found["reasons"][0] and "`pumping`" in found["reasons"][0]
    endings = [alarm["ending"] for alarm in found["alarms"]]
    assert endings[:2] == ["cleared"] * 2 and endings.index(None) == len(endings) - 1
    pulled = cli("alarms", "--port", "virtual")["alarms"]
    keys = "id", "start", "state", "kind", "level"
    assert [[each[key] for key in keys] for each in found["alarms"]] == [
        [each[key] for key in keys] for each in pulled
    ]
    assert "at least" in found["alarms"][0]["cause"] and "at least" not in pulled[0]["cause"]
    page = (cli.folder / cli("report")["path"]).read_text("utf-8")
    assert found["alarms"][0]["cause"].partition("`")[0] in page


def test_an_alarm_is_accepted_from_afar_and_no_deploy_takes_that_back(cli, broker):  # noqa: F811
    Workspace(cli.folder).save("sketcher", sketcher(9 * RATE_HZ))
    accept, deploy = ("fleet", "accept", "pump"), ("fleet", "deploy", "--broker", broker.url)
    with collecting(cli, broker.url), running(cli, broker.url, machine(200)):
        until(lambda: samples(cli) > 150)
        cli("cluster", "-k", 1, "--names", "pumping")
        cli(*deploy)
        assert "nothing to accept" in cli.refusal(*accept)
    before = (cli.folder / "baselines.json").read_bytes()

    def raised():
        (found,) = cli("fleet", "status")["boards"]
        return found["alarms"] and found["alarms"][-1]["end"] is None and found["alarm"]

    with collecting(cli, broker.url), running(cli, broker.url, machine(100, 0.3)):
        until(raised)
    assert "taken back" in cli.refusal(*accept, "--seconds", 0.1)
    with running(cli, broker.url, machine(100, 0.3)) as board:
        until(lambda: board.status()["windows"] > 80)
        assert "that alarm is over" in cli.refusal(*accept)  # the same fault, but a new alarm
        assert board.status()["alarm"] == "raised"
        cli("fleet", "collect", "--broker", broker.url, "--seconds", 1)
        ran = cli.run(*accept)
        assert ran.status == 0 and "dB above `pumping`" in ran.out and "state 2" in ran.out
        held, windows = board.status()["slots"]["centroids"]["crc"], board.status()["windows"]
        assert cli("states", "--baseline", "pump")["states"][1]["name"] == "state 2"
        (cli.folder / "baselines.json").write_bytes(before)  # as if a button had accepted it
        assert cli(*deploy)["boards"][0]["result"] == "installed"
        until(lambda: board.status()["windows"] > windows + 40)
        status = board.status()
        assert (status["alarm"], status["slots"]["centroids"]["crc"]) == ("armed", held)
        accepted = (cli.folder / "baselines.json").read_bytes()
        cli("accept", "--undo", "--baseline", "pump")
        cli(*deploy)
        until(lambda: board.status()["alarm"] == "raised")

        (cli.folder / "baselines.json").write_bytes(accepted)
        known = Baselines(Workspace(cli.folder))
        (own,) = known.armed
        known.records["pumps"] = Record("pumps", draft=known.records[own].history[0])
        known.joining[own] = "pumps"  # as `cluster --group` leaves it
        known.save()
        assert "joins pumps without what it had accepted, 'state 2'" in cli.run(*deploy).err


def test_an_update_stops_a_lesson_only_if_allowed(cli, broker):  # noqa: F811
    workspace, deploy = Workspace(cli.folder), ("fleet", "deploy", "--broker", broker.url)
    workspace.save("sketcher", sketcher())
    features = sketcher().input.scan(sketcher().input.quantise(machine(150))).observed.features
    workspace.add_sketch(Sketch.of(sketcher(), [features]))
    cli("cluster", "-k", 1)
    with running(cli, broker.url, machine(200)) as board:
        board.learn(86_400)
        ran = cli.run(*deploy)
        assert ran.status == 1 and "is learning" in ran.out
        assert "learning" in board.status()["sums"]
        assert cli(*deploy, "--disarm")["boards"][0]["result"] == "installed"
        assert board.status()["alarm"] == "armed"


def test_an_update_stops_an_alarm_only_if_allowed_and_status_then_says_so(cli, broker):  # noqa: F811
    workspace, deploy = Workspace(cli.folder), ("fleet", "deploy", "--broker", broker.url)
    workspace.save("sketcher", sketcher())
    form = {"rate_hz": RATE_HZ, "names": ("ax", "ay", "az"), "units": ("g",) * 3}
    for label, rattle in {"calm": 0, "rough": 0.3}.items():
        for seed in range(3):
            workspace.takes.add(Take(label, machine(10, rattle, seed), **form))
    cli("train", "--features", "summary", "--budget", 4000)

    def standing():
        (found,) = cli("fleet", "status")["boards"]
        return found

    with collecting(cli, broker.url), running(cli, broker.url, machine(200)) as board:
        until(lambda: samples(cli) > 150)
        cli("cluster", "-k", 1)
        assert "--only" in cli.refusal(*deploy)
        assert not {"model", "centroids"} & set(board.status()["slots"])
        cli(*deploy, "--only", "centroids")
        ran = cli.run(*deploy, "--only", "model")
        assert ran.status == 1 and "--disarm" in ran.out
        assert board.status()["alarm"] == "armed" and not standing()["disarmed"]

        (sent,) = cli(*deploy, "--only", "model", "--disarm")["boards"]
        assert sent["result"] == "installed" and "its centroids" in sent["reason"]
        until(lambda: standing()["disarmed"])
        assert "disarmed" in cli.run("fleet", "status").out
        cli(*deploy, "--only", "centroids")
        until(lambda: not standing()["disarmed"])

        board.disarm = True  # by cable, with neither the model nor the centroids changed
        with with_window_shape(board, workspace.load("model").input):
            until(lambda: standing()["disarmed"])
