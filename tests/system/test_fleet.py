"""Virtual boards, Mosquitto and the collector, each of which is killed along the way."""

import json
import socket
import subprocess
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

import bitgist
import made_up
from bitgist._board.client import Client, proof_of
from bitgist._board.virtual import Replay, VirtualPort
from bitgist._commands.fleet import equip
from bitgist._fleet import keys, messages
from bitgist._fleet.broker import PASSWORD_VARIABLE, Broker
from bitgist._fleet.keys import Membership
from bitgist._fleet.store import open_store
from bitgist._folder.workspace import Workspace, read_stored
from bitgist_shared import container
from rig import micropython
from rig.broker import PASSWORD, Bystander, Mosquitto, certificate, until
from rig.installing import contents
from rig.simulated_board import SimulatedBoard

TAKES = [made_up.SMALL.quantise(made_up.gesture(label, 4)) for label in made_up.GESTURES]
UPDATE = "bitgist/pump/update/model"


@pytest.fixture
def cli(bitgist_cli):
    micropython.find()
    Workspace(bitgist_cli.folder).save("sketcher", made_up.sketcher())
    return bitgist_cli


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as running:
        yield running


@contextmanager
def powered(cli, url, name="pump", ca=None, speed=5):
    """A client of the board, by cable. Its `process` can be killed, which is a power cut."""
    member = Membership(Broker.parse(url, ca), name)
    port = VirtualPort(cli.folder, Replay(made_up.SMALL, TAKES, speed), membership=member)
    with closing(Client(port, name)) as client:
        client.process = port.process
        if "sketcher" not in client.status()["slots"]:
            client.install("sketcher", made_up.sketcher())
        yield client


@contextmanager
def collecting(cli, url):
    with cli.start(
        "fleet", "collect", "--broker", url, "--json", stderr=subprocess.PIPE
    ) as process:
        try:
            assert "Collecting" in process.stderr.readline()
            yield process
        finally:
            process.kill()


def collected(cli):
    with open_store(Workspace(cli.folder)) as store:
        return {board.name: board for board in store.boards()}


def samples(cli, name="pump"):
    board = collected(cli).get(name)
    return board.samples if board else 0


def crc(item):
    return container.header(item.to_bytes())[3]


def held(board, slot="model"):
    return board.status()["slots"].get(slot, {}).get("crc")


def test_totals_equal_a_pull_by_cable_whatever_is_killed(cli, broker, tmp_path):
    def grows_past(count):
        return until(lambda: samples(cli) > count and samples(cli), "a fuller snapshot")

    with collecting(cli, broker.url), powered(cli, broker.url) as board:
        count = grows_past(0)
        broker.kill()
        offline = until(lambda: (status := board.status())["broker"] and status)["sums"]["sketch"]
        broker.start()
        count = grows_past(max(count, offline))
        board.process.kill()
        until(lambda: collected(cli)["pump"].silent, "the will")
        count = samples(cli)
    # The collector has been killed too. The board counts on, and then the broker forgets all.
    with powered(cli, broker.url) as board:
        assert board.status()["sums"]["sketch"] >= count  # the power cut took nothing back
        broker.kill()
        broker.start()
        with collecting(cli, broker.url):
            grows_past(count)
    last = cli("fleet", "collect", "--broker", broker.url, "--seconds", 1)
    pulled = cli("sketch", "--port", "virtual", "-o", tmp_path / "cable.bitgist")
    assert (last["boards"], last["samples"]) == (1, pulled["samples"])
    assert not any(last["dropped"].values())
    (exported,) = cli("fleet", "export", tmp_path / "out")["boards"]
    by_cable = read_stored(tmp_path / "cable.bitgist").sums
    assert len(by_cable.far)
    heard = read_stored(Path(exported["path"])).sums
    assert (heard.low <= by_cable.low).all() and (heard.high >= by_cable.high).all()
    assert heard == replace(by_cable, far=by_cable.far[:0], low=heard.low, high=heard.high)
    (found,) = cli("fleet", "status")["boards"]
    assert (found["name"], found["silent"], found["alarm"]) == ("pump", True, False)


def test_what_a_brokers_queue_had_no_room_for_is_fetched_again(cli, tmp_path):
    boards, bulk = [SimulatedBoard(f"pump {number}") for number in range(800)], "x" * 7000
    with Mosquitto(tmp_path / "broker", queue=1000) as broker:  # as Mosquitto comes
        with Bystander(broker.url, pattern="nothing") as publisher:
            for board in boards:
                publisher.retain(*board.message("online", online=True, more=bulk))
                publisher.retain(*board.state(state=bulk))
                publisher.retain(*board.status(problems=[bulk]))

        def complete():
            time.sleep(0.5)
            return sum(bool(each.state and each.status) for each in collected(cli).values())

        with collecting(cli, broker.url):
            until(lambda: complete() == len(boards))
    assert "being dropped" in (tmp_path / "broker" / "log").read_text()


def test_a_board_that_joins_again_is_given_the_folders_new_encoder(cli, broker):
    with powered(cli, broker.url) as board:
        Workspace(cli.folder).save("sketcher", new := made_up.sketcher(seed=1))
        equip(board, Workspace(cli.folder))
        assert held(board, "sketcher") == crc(new)


def test_a_folder_runs_a_fleet_from_python(cli, broker, tmp_path):
    folder = bitgist.Folder(cli.folder)
    with powered(cli, broker.url) as board:
        until(lambda: folder.fleet_collect(broker.url, seconds=0.5)["samples"])
        Workspace(cli.folder).save("model", model := made_up.model(seed=1))
        (sent,) = folder.fleet_deploy(broker.url, names="pump", only="model")["boards"]
        assert (sent["result"], held(board)) == ("installed", crc(model))
    assert [each["name"] for each in folder.fleet_status()["boards"]] == ["pump"]
    assert folder.fleet_export(str(tmp_path / "out"))["samples"]
    assert folder.fleet_forget("pump")["boards"] and not cli("fleet", "export", tmp_path)["boards"]


def test_the_commands_run_two_boards_from_one_folder(cli, broker, tmp_path):
    replay = made_up.write_recordings(tmp_path / "data", takes=1, seconds=4)
    Workspace(cli.folder).save("model", model := made_up.model())
    common = "--broker", broker.url, "--replay", replay, "--speed", 5
    names = ["hall 2/#+", "pump"]
    with (
        cli.served(*common, "--name", names[0]) as first,
        cli.served(*common, "--name", names[1]),
        collecting(cli, broker.url) as collector,
    ):
        until(lambda: all(samples(cli, name) for name in names))
        sent = cli("fleet", "deploy", "--broker", broker.url)["boards"]
        assert [(each["name"], each["result"]) for each in sent] == [
            (n, "installed") for n in names
        ]
        until(lambda: all(each.state["label"] in model.classes for each in collected(cli).values()))
        checks = json.loads(cli.run("doctor", "--port", first, "--json").out)["checks"]
        assert [each["result"] for each in checks if each["name"] == "broker"] == ["ok"]
        collector.terminate()
        assert json.loads(collector.stdout.read())["boards"] == 2


@pytest.mark.parametrize("dead", ["closed", "mute", "babbling", "frozen"])
def test_sampling_outlives_a_dead_broker(cli, broker, dead):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = broker.url if dead == "frozen" else f"mqtt://127.0.0.1:{listener.getsockname()[1]}"
        if dead == "closed":
            listener.close()
        with powered(cli, url, speed=20) as board:
            if dead == "babbling":
                listener.settimeout(60)
                with listener.accept()[0] as line:
                    line.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
                    until(lambda: board.status()["broker"] == "that is not an MQTT broker")
            elif dead == "frozen":
                until(lambda: board.status()["broker"] == "")
                broker.freeze()
            before = board.status()
            after = until(
                lambda: (now := board.status())["windows"] > before["windows"] + 150 and now
            )
            assert after["missed"] == 0
            assert after["sums"]["sketch"] - before["sums"]["sketch"] > 150


def test_a_board_takes_only_what_is_signed_new_and_proved(cli, broker, virtual_tier):
    first, second, third = (made_up.model(seed=seed) for seed in range(3))
    with Bystander(broker.url) as other, powered(cli, broker.url) as board:

        def status():
            return json.loads(other.latest("bitgist/pump/status") or "{}")

        def deployed(model):
            Workspace(cli.folder).save("model", model)
            (sent,) = cli("fleet", "deploy", "--broker", broker.url, "--name", "pump")["boards"]
            assert (sent["result"], held(board)) == ("installed", crc(model))
            other.until(lambda: other.latest(UPDATE) == b"")
            return [payload for topic, payload in other.heard if topic == UPDATE and payload][-1]

        recorded = deployed(first)
        deployed(second)
        other.until(lambda: status()["slots"].get("model") == crc(second))
        key = keys.key_of(keys.owner_key(), status()["key_id"])
        serial = status()["updates"]["model"][0] + 1

        def signed(topic=UPDATE, key=key, serial=serial, item=third, proof=None):
            proof = proof_of(item) if proof is None else proof
            return messages.signed_update(topic, key, serial, item.to_bytes(), proof)

        sketcher = "bitgist/pump/update/sketcher"
        bad = [
            (UPDATE, recorded),
            (UPDATE, third.to_bytes()),
            (UPDATE, b"x"),
            (UPDATE, signed(key=bytes(32))),
            (UPDATE, signed(topic="bitgist/fan/update/model")),
            (UPDATE, signed()[:-1]),
            (UPDATE, signed()[:-4] + b"torn"),
            (UPDATE, signed() + bytes(300_000)),
            ("bitgist/pump/update/centroids", signed()),
            (sketcher, signed(sketcher, item=made_up.sketcher(seed=1))),
        ]
        for message in bad:
            other.retain(*message)
        # Signed, but the board computes otherwise. Its answer also carries the count of the rest.
        other.retain(UPDATE, signed(proof=1))
        other.until(lambda: status()["updates"]["model"][0] == serial)
        assert "computed differently" in status()["updates"]["model"][1]
        assert status()["dropped"] == len(bad)
        assert (held(board), held(board, "sketcher")) == (crc(second), crc(made_up.sketcher()))
        board.process.kill()

    with Bystander(broker.url) as other:
        other.retain(UPDATE, recorded)
        with powered(cli, broker.url) as board:  # it remembers through a power cut
            other.until(lambda: status()["sequence"][1] == 2 and status()["dropped"] == 3)
            assert held(board) == crc(second)
    assert "update" not in {path.name for path in cli.folder.rglob("*")}


def test_deploy_waits_for_an_absent_board_and_reports_refusals(cli, broker, monkeypatch, tmp_path):
    workspace, deploy = Workspace(cli.folder), ("fleet", "deploy", "--broker", broker.url)
    assert "bitgist train" in cli.refusal(*deploy)
    workspace.save("model", model := made_up.model())
    assert "no key" in cli.refusal(*deploy)
    with powered(cli, broker.url) as board:
        until(lambda: board.status()["broker"] == "")
    assert cli(*deploy, "--seconds", 0.1)["boards"][0]["result"] == "waiting"
    with powered(cli, broker.url) as board:
        until(lambda: held(board) == crc(model))

        workspace.save("model", made_up.model(replace(made_up.SMALL, rate_hz=7)))
        ran = cli.run(*deploy)
        assert ran.status == 1 and "not for this sensor" in ran.out
        monkeypatch.setenv(keys.KEY_VARIABLE, str(tmp_path / "another.key"))
        keys.owner_key(create=True)
        ran = cli.run(*deploy)
        assert ran.status == 1 and "another key" in ran.out
        assert held(board) == crc(model)


@pytest.mark.parametrize(
    "virtual_tier", ["micropython", "old micropython", "cpython"], indirect=True
)
def test_passwords_and_certificates_are_checked(cli, tmp_path, monkeypatch, virtual_tier):
    with Mosquitto(tmp_path / "broker", secure=True) as broker:
        stranger = certificate(tmp_path, "stranger")
        by_address = broker.url.replace("localhost", "127.0.0.1")
        for url, ca, password, cause in (
            (broker.url, stranger, PASSWORD, "certificate"),
            (by_address, broker.ca, PASSWORD, "certificate"),
            (broker.url, broker.ca, "wrong", "password"),
        ):
            monkeypatch.setenv(PASSWORD_VARIABLE, password)
            assert cause in cli.refusal("fleet", "collect", "--broker", url, "--ca", ca)
            with powered(cli, url, ca=ca) as board:
                until(lambda: cause in board.status()["broker"].lower(), cause)  # noqa: B023

        monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
        Workspace(cli.folder).save("model", made_up.model(tuples=400))
        flags = "--broker", broker.url, "--ca", broker.ca, "--json"
        with powered(cli, broker.url, ca=broker.ca) as board:
            until(lambda: board.status()["sums"]["sketch"])
            assert "of@the/broker" not in repr(board.process.args)
            sent = cli.run("fleet", "deploy", *flags)
            assert json.loads(sent.out)["boards"][0]["result"] == "installed"
        stored = cli.run("fleet", "collect", *flags, "--seconds", 1)
        assert json.loads(stored.out)["samples"] > 0

    owner = keys.owner_key()
    key = keys.key_of(owner, collected(cli)["pump"].status["key_id"])
    public = b"".join(contents(cli.folder).values()) + repr((sent, stored)).encode()
    for secret in (b"of@the/broker", owner, owner.hex().encode(), key, key.hex().encode()):
        assert secret not in public
    assert keys.key_path().stat().st_mode & 0o77 == 0
