"""A fleet believes only its own boards, and keeps its secrets."""

import json
import shutil
import sqlite3
import struct
from contextlib import closing

import pytest
from test_fleet_store import SKETCHER, by_name, cli, collect, collector, sums, windows  # noqa: F401

import made_up
from bitgist._cluster.design import design_sketcher
from bitgist._commands.fleet import enrol
from bitgist._errors import BitgistError
from bitgist._fleet import deploying, keys, messages
from bitgist._fleet.broker import PASSWORD_VARIABLE, Broker
from bitgist._fleet.store import FILE_NAME, open_store
from bitgist._folder.workspace import Workspace
from bitgist_shared import fleet
from rig import ROOT
from rig.broker import Bystander, Mosquitto
from rig.simulated_board import SimulatedBoard

# ruff: noqa: F811
FIXTURES = ROOT / "tests/fixtures"
KINDS = ("online", "state", "status", "sketch", "alarms")


def impostor(name):
    """Returns a client that knows all that this board publishes, but not its key."""
    client = SimulatedBoard(name, SKETCHER)
    client.key, client.sequence[0] = bytes(32), 0xFFFFFFFF
    return client


def rows(cli):
    with closing(sqlite3.connect(cli.folder / FILE_NAME)) as database:
        return [row for row in database.iterdump() if '"counters"' not in row]


@pytest.mark.parametrize("alarm", [True, False])
def test_another_client_neither_hides_nor_fakes_an_alarm(cli, alarm):
    board = SimulatedBoard("pump")
    earlier = board.state(alarm=not alarm)
    collect(cli, earlier, impostor("pump").state(alarm=not alarm), board.state(alarm), earlier)
    assert by_name(cli)["pump"]["alarm"] == alarm


def test_what_is_not_a_boards_own_adds_no_row_to_the_store(cli):
    board, other, seen = SimulatedBoard("pump", SKETCHER), impostor("pump"), sums(windows(1))
    collect(cli, board.status(), board.sketch(sums(windows(2)[:50])))
    before = rows(cli)
    for number in range(20):
        other.stream, stranger = number, SimulatedBoard(f"bench {number}", SKETCHER)
        stranger.key_id, stranger.key = keys.derive(bytes(32), f"{number:016}")
        collect(cli, other.sketch(seen), other.alarms(number + 1, lasting=True))
        collect(cli, stranger.sketch(seen), stranger.status(), stranger.status(version=1))
    assert rows(cli) == before
    assert cli("fleet", "export", cli.folder / "out")["samples"] == 50


@pytest.mark.slow
def test_deploy_takes_serials_and_boards_only_from_signed_statuses(cli, tmp_path):
    board, topic = SimulatedBoard("pump"), messages.update_topic("pump", "model")
    claimed = impostor("pump").status(updates={"model": [1 << 63, "installed"]})
    invented = impostor("pump")
    invented.name, invented.id = "invented", bytes(8)
    parcel = {"model": (made_up.model().to_bytes(), 0)}
    with Mosquitto(tmp_path / "broker") as running, Bystander(running.url) as other:
        other.retain(*board.status())
        other.retain(*invented.status(version=1))
        with (
            open_store(Workspace(cli.folder), "optional") as store,
            deploying.Dispatch(Broker.parse(running.url), keys.owner_key(), store) as dispatch,
        ):
            other.retain(*claimed)
            parcels = {status.board: parcel for status in dispatch.roll([])}
            found = dispatch.deliver(parcels, 0) + dispatch.unsent([])
        update = other.until(lambda: other.latest(topic))
    assert [(each.name, each.result) for each in found] == [("pump", "waiting")]
    assert struct.unpack_from(fleet.UPDATE_HEAD, update)[3] < 1 << 48


def test_a_board_whose_count_has_fallen_is_told_the_run_to_pass(cli):
    board = SimulatedBoard("pump")
    board.sequence[1] = 7
    collect(cli, board.state())
    board.sequence[1] = 5
    with collector(cli.folder) as (taker, _):
        taker.receive(*board.state(alarm=True))
    topic, run = "bitgist/pump/update/run", struct.pack(fleet.RUN, 1, 7, 0)
    assert list(taker.reminders.values()) == [(topic, run + messages.sign(board.key, topic, run))]


def test_an_alarm_shows_although_a_namesakes_state_has_replaced_the_boards(cli):
    board, namesake = SimulatedBoard("pump"), SimulatedBoard("pump", serial="2")
    collect(cli, board.alarms(1, lasting=True), namesake.state())
    assert [each["alarm"] for each in cli("fleet", "status")["boards"]] == [True, False]
    collect(cli, board.state())
    assert [each["alarm"] for each in cli("fleet", "status")["boards"]] == [False, False]


def test_a_forgotten_board_stays_away_until_it_starts_again(cli):
    dead, new = SimulatedBoard("pump", SKETCHER), SimulatedBoard("pump", SKETCHER, serial="2")
    retained = dead.sketch(sums(windows(1))), dead.state(alarm=True), dead.will()
    collect(cli, *retained, new.state())
    (gone,) = cli("fleet", "forget", "pump")["boards"]
    assert (gone["id"], gone["samples"]) == (dead.id.hex(), 600)
    collect(cli, *retained)
    assert [each["id"] for each in cli("fleet", "status")["boards"]] == [new.id.hex()]

    dead.reboot()
    collect(cli, dead.state())
    assert dead.id.hex() in cli.refusal("fleet", "forget", "pump")
    assert cli("fleet", "forget", new.id.hex())["boards"][0]["id"] == new.id.hex()
    assert "no board" in cli.refusal("fleet", "forget", "fan")


def test_a_board_that_still_has_a_retired_encoder_is_named(cli):
    collect(cli, SimulatedBoard("pump", SKETCHER).sketch(sums(windows(1))))
    assert not by_name(cli)["pump"]["reasons"]
    workspace = Workspace(cli.folder)
    workspace.retire(f"sketcher-{SKETCHER.hash}", SKETCHER)
    workspace.save("sketcher", design_sketcher(SKETCHER.input, windows(0)[:256], sums=64, seed=1))
    assert "retired" in by_name(cli)["pump"]["reasons"][0]


def released(cli, monkeypatch, version):
    """Returns the boards as they were listed then. Store 1 was written by release b07cce4."""
    shutil.copytree(FIXTURES / f"fleet-store-{version}", cli.folder, dirs_exist_ok=True)
    key = shutil.copy(FIXTURES / "version-2/fleet/example.key", cli.folder.parent)
    monkeypatch.setenv(keys.KEY_VARIABLE, str(key))
    return json.loads((cli.folder / "status.json").read_bytes())["boards"]


def retained_then(cli):
    return [(f"bitgist/fan-1/{k}", (cli.folder / f"{k}.message").read_bytes()) for k in KINDS]


@pytest.mark.parametrize("version", [1, 2])
def test_a_store_of_each_version_opens_whole(cli, monkeypatch, version):
    def facts(boards):
        kept = "name", "id", "samples", "alarm", "alarms", "state", "last_seen", "silent"
        return [{key: board[key] for key in kept} for board in boards]

    then = released(cli, monkeypatch, version)
    now = cli("fleet", "status")["boards"]
    assert facts(now) == facts(then) and len(now[0]["alarms"]) == 1
    assert all((messages.NEEDS_FLASH in each["reasons"]) == (version == 1) for each in now)
    exported = cli("fleet", "export", cli.folder / "out")["boards"]
    assert [each["samples"] for each in exported] == [each["samples"] for each in then]


def test_the_first_signed_messages_are_still_believed(cli, monkeypatch):
    then = released(cli, monkeypatch, 2)[0]
    (cli.folder / FILE_NAME).unlink()
    collect(cli, *retained_then(cli))
    now = by_name(cli)["fan-1"]
    assert (now["samples"], now["alarm"], len(now["alarms"])) == (then["samples"], True, 1)


def test_older_firmware_is_listed_as_needing_flash_and_not_believed(cli, monkeypatch):
    released(cli, monkeypatch, 1)
    (cli.folder / FILE_NAME).unlink()
    collect(cli, *retained_then(cli))
    status = cli("fleet", "status")
    assert (status["boards"], status["needs_flash"]) == ([], ["fan-1"])
    assert status["dropped"]["unsigned"] == len(KINDS)
    cli("fleet", "forget", "fan-1")
    collect(cli, *retained_then(cli))
    assert cli("fleet", "status")["needs_flash"] == []


def test_a_store_that_was_lied_to_before_hears_its_board_once_that_signs(cli, monkeypatch):
    then = released(cli, monkeypatch, 1)[0]
    with closing(sqlite3.connect(cli.folder / FILE_NAME)) as database, database:
        for table in ("boards", "reports"):
            database.execute(f"UPDATE {table} SET sequence = ?", (b"\xff" * 16,))
        database.execute("UPDATE alarms SET rose = -1e15")
    board = SimulatedBoard("fan-1")
    board.id = bytes.fromhex(then["id"])
    collect(cli, board.state(alarm=False))
    now = by_name(cli)["fan-1"]
    assert (now["alarm"], now["silent"], now["samples"]) == (False, False, then["samples"])
    assert messages.NEEDS_FLASH not in now["reasons"]


def test_a_lost_key_is_an_error_until_a_new_one_is_asked_for(cli, tmp_path):
    folder = Workspace(cli.folder)
    enrol(folder, new_key=False)
    first, noted = keys.owner_key(), (cli.folder / "owner.json").stat().st_ino
    enrol(folder, new_key=False)
    assert (cli.folder / "owner.json").stat().st_ino == noted  # so a full disk stops no board
    keys.key_path().unlink()
    for workspace in (folder, Workspace(tmp_path / "another")):
        with pytest.raises(BitgistError, match="no key"):
            enrol(workspace, new_key=False)
    assert not keys.key_path().exists()

    keys.make_key()
    with pytest.raises(BitgistError, match="another key"):
        enrol(folder, new_key=False)
    enrol(folder, new_key=True)
    assert keys.owner_key() != first


@pytest.mark.parametrize(
    ("url", "plain", "allowed"),
    [
        ("mqtt://pumps@broker.example", False, False),
        ("mqtt://pumps:secret@192.0.2.1", False, False),
        ("mqtt://pumps@localhost.example", False, False),
        ("mqtt://pumps@broker.example", True, True),
        ("mqtts://pumps@broker.example", False, True),
        ("mqtt://broker.example", False, True),
        ("mqtt://pumps@127.0.0.1", False, True),
        ("mqtt://pumps@[::1]", False, True),
    ],
)
def test_a_password_crosses_a_network_in_clear_only_if_allowed(monkeypatch, url, plain, allowed):
    monkeypatch.setenv(PASSWORD_VARIABLE, "secret")
    if allowed:
        assert Broker.parse(url, plain=plain).password == "secret" * ("@" in url)
    else:
        with pytest.raises(BitgistError, match="--allow-plain-password"):
            Broker.parse(url, plain=plain)


def test_a_password_in_a_url_is_not_echoed(cli):
    ran = cli.run("fleet", "status", "--broker", "mqtt://pumps:hunter2@127.0.0.1", "--json")
    assert ran.status and "pumps:***@" in ran.err and "hunter2" not in ran.out + ran.err
