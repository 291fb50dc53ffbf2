"""Whatever is done to two armed boards from one folder, each one's fault still raises its alarm.

Each machine's fault is how the other runs when it is healthy, so a baseline that reaches the wrong
board hides it. A board is plugged in by moving its flash into the folder, and its power is cut
after every command.
"""

import json
import os
import random
import shutil
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest
from test_staying_armed import FAULTY, VIRTUAL, status, write

from bitgist._cli.main import main
from kernel_cases.alarms import MOTOR

MACHINES = {"a": (MOTOR, FAULTY), "b": (FAULTY, MOTOR)}  # healthy, and with its fault
SEEDS = range(int(os.environ.get("BITGIST_TEST_SEEDS", 2)))
COMMANDS = (
    "watch --replay {fault}",
    "watch --replay {episode}",
    "sketch --replay {healthy}",
    "sketch --replay {fault}",
    "sketch --port virtual",
    "calibrate --features vibration --replay {healthy}",
    "calibrate --features vibration --replay {episode}",
    "calibrate --features vibration --window 1000 --replay {healthy}",
    "calibrate slow fast --again --replay {gestures}",
    "record slow fast --replay {speeds}",
    "record slow fast --raw --replay {gestures}",
    "record slow --tally --replay {speeds}",
    "import {speeds}",
    "train --budget 4000",
    "train --features summary --budget 4000",
    "deploy --port virtual",
    "deploy --port virtual --disarm",
    "deploy --undo --port virtual",
    "learn --minutes 2 --replay {healthy}",
    "learn --minutes 2 --replay {healthy} --disarm",
    "tune --alarm --sensitivity 3 --port virtual",
    "evaluate --alarm {fault}",
    "cluster --deploy --port virtual --danger-pin 13",
    "evaluate {speeds} --limit 2 --port virtual",
    "cluster",
    "cluster --deploy --port virtual",
    "cluster --deploy --port virtual --pin 14",
    "cluster --deploy --port virtual --names on",
    "cluster --deploy --port virtual --no-alarm",
    "cluster --deploy --port virtual --no-alarm --disarm",
    "states 1=running --port virtual",
    "alarms --port virtual",
    "accept --port virtual",
    "accept --replay {fault} --port virtual",
    "accept --undo --port virtual",
    "flash --port virtual",
    "doctor --port virtual",
)


@dataclass
class Expected:
    pin: str = "15"
    in_fault: bool = False  # when its sensor last ran
    accepted: bool = False
    relearnt: bool = False  # since it was accepted, so that `--undo` may not be the end of it
    may_be_disarmed: bool = False

    def follow(self, command, out):
        """Take note of a command that has succeeded."""
        name, *words = command.split()
        if name == "accept" and "--undo" in words:
            self.accepted = self.accepted and self.relearnt
        elif name == "accept":
            added = bool(json.loads(out)["added"])
            self.accepted |= added and (self.in_fault or "{fault}" in words)
        elif name == "learn":
            self.in_fault = self.accepted = self.may_be_disarmed = False
            return
        elif "--replay" in words:
            self.in_fault = "{fault}" in words
        elif "--deploy" in words:
            self.relearnt = self.accepted
            self.pin = "14" if "--pin" in words else self.pin
        self.may_be_disarmed |= "--disarm" in words


@contextmanager
def plugged_in(folder, name):
    shelf, socket = folder.parent / "boards" / name, folder / "virtual-board"
    shelf.rename(socket)
    yield
    socket.rename(shelf)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Recordings, the folder `work`, and the two boards that it has armed."""
    files = tmp_path_factory.mktemp("machines")
    for name, (healthy, faulty) in MACHINES.items():
        write(files / name / "healthy.csv", healthy.run(150))
        write(files / name / "fault.csv", faulty.run(30, seed=1))
        episode = faulty.run(30, seed=2), healthy.run(30, seed=3)
        write(files / name / "episode.csv", np.concatenate(episode))
        for take in range(2):
            for label, speed in {"slow": 0.6, "fast": 1}.items():
                rows = healthy.run(14, speed, seed=take + 4)
                write(files / name / f"speeds/{label}/{take}.csv", rows)
                write(files / name / f"gestures/{label}/{take}.csv", rows[:400], 25)
    write(files / "both.csv", np.concatenate([MOTOR.run(60), FAULTY.run(60)]))

    def run(*command):
        assert main(["-C", str(files / "work"), *map(str, command)]) == 0

    run("calibrate", "--features", "vibration", "--replay", files / "both.csv")
    shutil.rmtree(files / "work/virtual-board")
    for name in MACHINES:
        (files / "boards" / name).mkdir(parents=True)
        with plugged_in(files / "work", name):
            run("sketch", "--replay", files / name / "healthy.csv")
            run("cluster", "--deploy", "--pin", 15, *VIRTUAL)
    return files


def check(cli, fault, expected):
    """Play the fault to a copy of the board, so that the check itself teaches it nothing."""
    copy = cli.folder.parent / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(cli.folder / "virtual-board", copy / "virtual-board")
    if status("virtual", copy)["alarm"] == "disarmed":
        assert expected.may_be_disarmed
        return
    expected.may_be_disarmed = False
    if not expected.accepted:
        assert cli.lines("-C", copy, "watch", "--replay", fault)[-1]["alarm"]
        assert (copy / f"virtual-board/pin-{expected.pin}").read_text() == "1"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fault_raises_the_alarm_after_any_commands(bitgist_cli, files, seed):
    cli, chance = bitgist_cli, random.Random(seed)
    shutil.copytree(files / "work", cli.folder)
    shutil.copytree(files / "boards", cli.folder.parent / "boards")
    boards, story = {name: Expected() for name in MACHINES}, []
    for command in chance.sample(COMMANDS, len(COMMANDS)):
        name = chance.choice(list(boards))
        paths = {path.stem: path for path in (files / name).iterdir()}
        with plugged_in(cli.folder, name):
            ran = cli.run(*(word.format(**paths) for word in command.split()), "--json")
            story.append(f"{name}: {command} -> {ran.status}")
            try:
                assert ran.status in (0, 1) and "Traceback" not in ran.err, ran.err
                if not ran.status:
                    boards[name].follow(command, ran.out)
                check(cli, paths["fault"], boards[name])
            except AssertionError as error:
                error.add_note("\n".join(story))
                raise
    assert sum(line.endswith("0") for line in story) > len(story) / 2, story
