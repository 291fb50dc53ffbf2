"""What the list of states is for: rare states, many states, passing faults, and danger."""

import argparse
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from alarm_peers import Neighbours, lasting
from markdown_table import print_table

import machines
from bitgist._board.virtual import Replay
from bitgist._cluster.baseline import Centroids
from bitgist._cluster.decode import solve
from bitgist._commands.alarms import run_lesson
from bitgist._commands.session import Reporter, Session
from bitgist._core.sketch import Sketch
from bitgist_shared.decisions.alarm import DANGER
from machines import Motor

SPEEDS = ("off", "low", "medium", "high")
FAN_HZ, COOLING_HZ, LEARNT_S = 200, 50, 350
HEAD = ["% of the time in alarm", "bitgist", "expected", "its sums alone", Neighbours.title]

Recordings = Sequence[np.ndarray]


def fan_recordings(args: argparse.Namespace) -> dict[str, np.ndarray]:
    return {name: x.reshape(-1, 3) / 2048 for name, x in np.load(args.data / "fan.npz").items()}


def compared(
    learnt: Recordings,
    hz: float,
    played: Mapping[str, Recordings],
    calibrated: Recordings = (),
    windows: Sequence[int] = (),
) -> list[list[str]]:
    """Returns a row for each of `played`, of which the first is healthy.

    With `windows`, each recording's features are repeated or cut to that many.
    """
    sketcher = machines.sketched(calibrated or learnt, hz).sketcher
    input = sketcher.input

    def features(rows: np.ndarray) -> np.ndarray:
        return input.scan(input.quantise(rows)).observed.features

    seen = list(map(features, learnt))
    if windows:
        seen = [np.resize(x, (count, x.shape[1])) for x, count in zip(seen, windows, strict=True)]
    sketch = Sketch.of(sketcher, seen)
    ours, sums = solve(sketch, None), solve(replace(sketch, entries=None), None)
    peer = Neighbours([each[:, 1:-2].astype(float) for each in seen])
    alarms = [
        lambda rows: machines.alarms(ours.centroids, rows) > 0,
        lambda rows: machines.alarms(sums.centroids, rows) > 0,
        lambda rows: lasting(peer.outside(features(rows)[:, 1:-2])),
    ]
    table = []
    for title, streams in played.items():
        cells = [f"{100 * np.concatenate(list(map(each, streams))).mean():.1f}" for each in alarms]
        expected = "" if table else f"{100 * (ours.false_alarm_share or 0):.1f}"
        table.append([title, cells[0], expected, *cells[1:]])
    return table


def states(args: argparse.Namespace) -> None:
    fan, first = fan_recordings(args), LEARNT_S * FAN_HZ
    learnt, later = [fan[s][:first] for s in SPEEDS], [fan[s][first:] for s in SPEEDS]
    coins = {f"fan: the coin at {s}": [fan[f"{s}_coin"]] for s in SPEEDS[1:]}
    rows = compared(learnt, FAN_HZ, {"fan: learnt": learnt, "fan: held out": later} | coins)
    for times in 1, 20:
        *parts, last = np.array_split(fan["low"], times + 1)
        faults = fan["low_coin"][: times * 10 * FAN_HZ].reshape(times, -1, 3)
        heard = np.concatenate([*map(np.vstack, zip(parts, faults, strict=True)), last])
        title = f"fan: the coin at low, heard for {times} x 10 s while learning"
        played = {"": later, title: [fan["low_coin"]]}
        rows += compared([learnt[0], heard, *learnt[2:]], FAN_HZ, played)[1:]
    day = [fan["low"], fan["high"], fan["medium"]]
    played = {"fan: high for 3 minutes, in a day of two others": [fan["high"][: 190 * FAN_HZ]]}
    rows += compared(day, FAN_HZ, played, day[:1], (43200, 180, 43200))

    cooling = {name: x / 1000 for name, x in np.load(args.data / "cooling_fan.npz").items()}
    healthy = cooling.pop("balanced")
    played = {"cooling fan: learnt": [np.concatenate(healthy)]}
    played |= {f"cooling fan: {name}": [np.concatenate(cooling[name])] for name in sorted(cooling)}
    rows += compared([np.concatenate(healthy)], COOLING_HZ, played)
    heads, tails = np.split(healthy, [40 * COOLING_HZ], axis=1)
    played = {"": list(heads), "cooling fan: each speed's last 20 s, held out": list(tails)}
    rows += compared(list(heads), COOLING_HZ, played)[1:]
    played = {"": list(healthy[::2]), "cooling fan: between the speeds learnt": list(healthy[1::2])}
    rows += compared(list(healthy[::2]), COOLING_HZ, played)[1:]
    played = {"cooling fan: top speed for 3 minutes, in a day of two others": [healthy[-1]]}
    day = list(healthy[[4, -1, 10]])
    rows += compared(day, COOLING_HZ, played, day[:1], (45000, 188, 45000))

    motor = Motor()
    for count in 7, 10, 40:
        speeds = [0, *np.linspace(0.4, 1, count - 1)]
        shift = [motor.run(200, speed, seed) for seed, speed in enumerate(speeds)]
        faulty = motor.scaled(1, 2), motor.scaled(2, 3)
        played = {
            f"{count} made-up speeds: healthy": [motor.run(60, v, 99) for v in speeds],
            f"{count} made-up speeds: faults": [
                m.run(80, v, 98) for m in faulty for v in speeds[1:]
            ],
        }
        rows += compared(shift, motor.rate_hz, played, shift[-1:])

    washes = [machines.wash(seed) for seed in range(3)]
    played = {
        "made-up washer at 9.6 Hz: the wash learnt": washes[:1],
        "made-up washer: two other washes": washes[1:],
        "made-up washer: a spin that shakes 3 times as much": [machines.wash(3, 3)[-2500:-600]],
    }
    print_table(HEAD, rows + compared(washes[:1], machines.WASHER_HZ, played))


def alone(args: argparse.Namespace) -> None:
    """The virtual board learns the fan by itself, as `bitgist learn` has it do."""
    fan, first = fan_recordings(args), LEARNT_S * FAN_HZ
    shift = np.concatenate([fan[s][:first] for s in SPEEDS])
    input = machines.sketched([shift[:first]], FAN_HZ).sketcher.input
    with tempfile.TemporaryDirectory() as folder:
        session = Session(Path(folder), "virtual", Reporter())
        with session.playing(Replay(input, [input.quantise(shift)])) as client:
            run_lesson(session, len(shift) // FAN_HZ, "", "")
            centroids = Centroids.from_bytes(client.read("centroids") or b"")
    played = {"held out": [fan[s][first:] for s in SPEEDS]}
    played |= {f"the coin at {s}": [fan[f"{s}_coin"]] for s in SPEEDS[1:]}
    played["remounted"] = [fan["low_moved"], fan["low_later"]]
    rows = []
    for title, streams in played.items():
        kinds = np.concatenate([machines.alarms(centroids, each) for each in streams])
        rows.append([title, *(f"{100 * each.mean():.1f}" for each in (kinds > 0, kinds == DANGER))])
    head = f"the fan, learnt with no host as {len(centroids.names)} states"
    print_table([head, "% in alarm", "% in danger"], rows)


def failures(args: argparse.Namespace) -> None:
    """Each fault grows steadily from nothing, over 30 stretches of 10 s."""
    motors = {
        "motor, 200 Hz": Motor(),
        "pump, 800 Hz": Motor(800, 49, (0.04, 0.02, 0.01, 0.002, 0.03), 230, 0.02),
        "crusher, 400 Hz": Motor(400, 12, (0.05, 0.03), 45, 0.03, wander=0.15),
    }
    rows = []
    for title, motor in motors.items():
        centroids = machines.armed([motor.run(200, speed) for speed in (0, 1)], motor.rate_hz)
        lives = {
            "imbalance to 10 times": [motor.scaled(1, x) for x in np.geomspace(1, 10, 30)],
            "impacts to 20 times the rumble": [
                replace(motor, bearing=x * motor.rumble) for x in np.geomspace(0.2, 20, 30)
            ],
        }
        for name, life in lives.items():
            stream = np.concatenate([each.run(10, seed=at) for at, each in enumerate(life)])
            kinds = machines.alarms(centroids, stream)
            firsts = (
                f"{100 * on.argmax() / len(on):.0f}" if on.any() else "never"
                for on in (kinds > 0, kinds == DANGER)
            )
            rows.append([f"{title}: {name}", *firsts])
    print_table(["% of a made-up run to failure, at the first", "warning", "danger"], rows)
