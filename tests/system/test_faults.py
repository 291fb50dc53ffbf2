"""Commands over a link that garbles bytes, is cut, or leads to a board that restarts."""

import json
import os
import random
import signal
import subprocess
import time
from functools import partial

import numpy as np
import pytest

import bitgist
import made_up
from bitgist._board import client, virtual
from bitgist._board.link import Link
from bitgist._board.virtual import VirtualPort
from bitgist._commands.slots import pull_sketch
from bitgist._folder.workspace import Workspace, read_stored
from bitgist_shared import frame, messages
from rig.sketching import add_to_sketch

LABELS = sorted(made_up.GESTURES)
VIRTUAL = ("--port", "virtual")


class Noisy(VirtualPort):
    """Drops, flips or inserts one byte in 1,000, each way."""

    generator = random.Random(0)
    faults = 0

    def send(self, data):
        super().send(self.garble(data))

    def receive(self):
        return self.garble(super().receive())

    def garble(self, data):
        draw, spoiled = self.generator, bytearray()
        for byte in data:
            if draw.random() < 0.001:
                Noisy.faults += 1
                flipped, extra = byte ^ 1 << draw.randrange(8), draw.randrange(256)
                spoiled.extend(draw.choice([[], [flipped], [extra, byte]]))
            else:
                spoiled.append(byte)
        return bytes(spoiled)


def failing(command, after, action):
    """A virtual port on which `action` happens once, at a later request of this command."""

    class Failing(VirtualPort):
        left = after

        def __init__(self, *arguments):
            self.arguments = arguments
            super().__init__(*arguments)

        def send(self, data):
            request = frame.decode(data[1:])
            if request and request.code == command:
                Failing.left -= 1
                if Failing.left == 0:
                    action(self)
            super().send(data)

    return Failing


def unplug(port):
    port.process.kill()
    port.process.wait()


def reset(port):
    unplug(port)
    port.close()
    VirtualPort.__init__(port, *port.arguments)


def press_ctrl_c(port):
    raise KeyboardInterrupt


def test_every_command_is_right_through_noise(bitgist_cli, tmp_path, monkeypatch):
    data, results = made_up.write_recordings(tmp_path / "data", takes=2, seconds=6), []
    for port in (VirtualPort, Noisy):
        monkeypatch.setattr(client, "VirtualPort", port)
        bitgist_cli.folder = tmp_path / port.__name__
        bitgist_cli("record", *LABELS, "--replay", data)
        bitgist_cli("record", "wave", "--raw", "--replay", data / "wave")
        bitgist_cli("record", "idle", "--tally", "--replay", data / "idle")
        bitgist_cli("train", "--budget", "4k")
        bitgist_cli("deploy", *VIRTUAL)
        scored = bitgist_cli("evaluate", data, *VIRTUAL, "--limit", 12)
        bitgist_cli("sketch", *VIRTUAL)
        bitgist_cli("cluster", "-k", 3, "--deploy", *VIRTUAL)
        workspace = Workspace(bitgist_cli.folder)
        results.append(
            [
                [take.id for take in workspace.takes.all()],
                [tally.counts.tolist() for tally in workspace.tallies().values()],
                (scored["confusion"], scored["mismatches"]),
                workspace.latest_sketch().sums,
                bitgist_cli.lines("watch", "--replay", data),
                bitgist_cli("doctor", *VIRTUAL)["ok"],
            ]
        )
    assert Noisy.faults > 100
    assert results[1] == results[0]
    assert results[0][3].windows == 10 * 8


@pytest.mark.parametrize("action", [unplug, reset, press_ctrl_c])
def test_a_deploy_goes_on_from_where_it_was_cut(bitgist_cli, monkeypatch, action):
    old, new, workspace = made_up.model(), made_up.model(tuples=400), Workspace(bitgist_cli.folder)
    workspace.save("model", old)
    bitgist_cli("deploy", *VIRTUAL)
    workspace.save("model", new)
    monkeypatch.setattr(client, "VirtualPort", port := failing(messages.WRITE, 80, action))
    ran = bitgist_cli.run("deploy", *VIRTUAL)
    if action is not reset:  # a reset needs no second run
        assert ran.status != 0
        assert "again" in ran.err
        with bitgist.connect("virtual", folder=workspace.folder) as board:
            assert board._client.holds("model", old)
        bitgist_cli("deploy", *VIRTUAL)
    with bitgist.connect("virtual", folder=workspace.folder) as board:
        assert board._client.holds("model", new)
    pieces = len(new.to_bytes()) / 166
    assert 80 - port.left < pieces + 30  # not all from the start again


def live_sensor(bitgist_cli, tmp_path, monkeypatch, port):
    """A calibrated folder, and a virtual board whose sensor runs on its own clock."""
    bitgist_cli("calibrate", "--replay", made_up.write_recordings(tmp_path / "data", takes=1))
    input = Workspace(bitgist_cli.folder).load("encoder").input
    replay = virtual.Replay(input, [input.quantise(made_up.gesture("wave", 900))], speed=20)
    monkeypatch.setattr(client, "VirtualPort", lambda folder, _: port(folder, replay))


@pytest.mark.parametrize("action", [unplug, press_ctrl_c])
def test_a_cut_recording_is_kept_and_the_next_run_goes_on(
    bitgist_cli, tmp_path, monkeypatch, action
):
    def once_into_the_second_take(port):
        if time.monotonic() < began.setdefault(len(store.all()), time.monotonic()) + 0.4:
            type(port).left = 1
        elif len(store.all()) == 1:
            action(port)
        else:
            type(port).left = 1

    began, store = {}, Workspace(bitgist_cli.folder).takes
    live_sensor(
        bitgist_cli, tmp_path, monkeypatch, failing(messages.POLL, 1, once_into_the_second_take)
    )
    command = ("record", "a", "b", "c", "--seconds", 20, *VIRTUAL)
    assert bitgist_cli.run(*command).status != 0
    (whole, part) = store.all()
    assert (whole.label, len(whole.codes), part.label) == ("a", 30, "b")
    assert [take["label"] for take in bitgist_cli(*command)["takes"]] == ["b", "c"]
    assert not (bitgist_cli.folder / "recording.json").exists()


@pytest.mark.parametrize("way", [(), ("--tally",)])
def test_a_reset_in_mid_take_is_reported_and_made_up_for(bitgist_cli, tmp_path, monkeypatch, way):
    live_sensor(bitgist_cli, tmp_path, monkeypatch, failing(messages.POLL, 5, reset))
    ran = bitgist_cli.run("record", "wave", *way, "--seconds", 20, *VIRTUAL, "--json")
    assert json.loads(ran.out)["takes"] == [{"label": "wave", "windows": 30}]
    assert "the board restarted" in ran.err


def test_a_tally_left_on_a_board_is_collected_once_by_the_next_run(
    bitgist_cli, tmp_path, monkeypatch
):
    def let_go(port):
        port.close()  # the board saves its sums, and the host has lost it

    port = failing(messages.SNAPSHOT, 2, let_go)
    live_sensor(bitgist_cli, tmp_path, monkeypatch, port)
    command = ("record", "wave", "--tally", "--seconds", 10, *VIRTUAL)
    assert "unplugged" in bitgist_cli.refusal(*command)
    bitgist_cli(*command)
    tallies = Workspace(bitgist_cli.folder).tallies().values()
    assert [tally.windows.tolist() for tally in tallies] == [[14], [14]]


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_a_real_ctrl_c_keeps_the_take_so_far(bitgist_cli, tmp_path):
    recording = made_up.write_csv(tmp_path / "wave.csv", made_up.gesture("wave", 60))
    bitgist_cli("calibrate", "--replay", recording)
    with bitgist_cli.served("--replay", recording, "--speed", 10) as url:
        command = ("record", "wave", "--seconds", 9000, "--port", url)
        # A shell has its background jobs ignore Ctrl-C, and their children would inherit that.
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        with bitgist_cli.start(*command, stderr=subprocess.PIPE, preexec_fn=heed) as host:
            while host.poll() is None and not list(bitgist_cli.folder.glob("takes/0*")):
                time.sleep(0.05)
            host.send_signal(signal.SIGINT)
            error = host.communicate()[1]
    assert host.returncode == 130
    assert "Traceback" not in error
    (path,) = bitgist_cli.folder.glob("takes/0*")
    assert len(read_stored(path).codes) > 0


class Impostor:
    """Answers every request, in a good frame, with a spoiled copy of a real board's reply."""

    def __init__(self, real, generator):
        self.real, self.generator, self.splitter = real, generator, frame.Splitter(4096)

    def send(self, data):
        self.real.send(data)

    def close(self):
        self.real.close()

    def receive(self):
        lines = b""
        for reply in map(frame.decode, self.splitter.feed(self.real.receive())):
            payload, draw = bytearray(reply.payload), self.generator
            if payload and draw.random() < 0.3:
                at = draw.randrange(len(payload))
                payload[at : at + draw.choice([1, 1, 9999])] = draw.choice(
                    [b"", b"9", b"\xff", b'"']
                )
            lines += frame.encode(True, reply.code, reply.sequence, bytes(payload))
        return lines


def test_hostile_replies_end_in_a_message(tmp_path):
    windows, refused = made_up.windows()[:2], 0
    with bitgist.connect("virtual") as board:
        board.deploy(made_up.model())
        board._client.install("sketcher", made_up.sketcher())
        add_to_sketch(board, windows[0])
        board._client.link = Link(Impostor(board._client.link._port, random.Random(0)), "impostor")
        calls = [
            lambda: board.predict(np.zeros((2, 32, 3))),
            lambda: pull_sketch(board._client, Workspace(tmp_path)),
            lambda: board._client.install("encoder", made_up.encoder()),
        ]
        for call in calls * 150:
            try:
                call()
            except bitgist.BitgistError:
                refused += 1
    assert 100 < refused < 450
