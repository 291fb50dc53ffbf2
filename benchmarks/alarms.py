"""The alarm, learnt through a sketch, beside peers that see all the features.

    PYTHONPATH=tests python benchmarks/alarms.py DATA [--parts NAME...]

DATA holds fan.npz, cooling_fan.npz and pump/. Everything is the default flow.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from alarm_peers import PEERS, lasting
from alarm_states import FAN_HZ, LEARNT_S, SPEEDS, alone, failures, fan_recordings, states
from markdown_table import print_table

import machines
from bitgist._cluster.baseline import Centroids
from bitgist._cluster.decode import solve
from bitgist._cluster.design import board_bytes
from bitgist._cluster.drift import compare
from bitgist._cluster.learning import widened
from bitgist._core.sketch import Sketch
from machines import Motor

PUMP_HEALTHY_ROWS = 400
DAYS, CHILLER_DAYS = 100, 5
TITLES = ["bitgist", *(peer.title for peer in PEERS)]

Alarm = Callable[[np.ndarray], np.ndarray]  # from a stream to whether each window is in alarm


def features(centroids: Centroids, rows: np.ndarray) -> np.ndarray:
    return centroids.input.scan(centroids.input.quantise(rows)).observed.features


def contenders(centroids: Centroids, states: Sequence[Sequence[np.ndarray]]) -> list[Alarm]:
    """`states` holds each state's healthy recordings."""
    assert centroids.baseline
    scored = centroids.baseline.space.scored

    def seen(rows: np.ndarray) -> np.ndarray:
        return features(centroids, rows)[:, scored].astype(float)

    learnt = [np.concatenate(list(map(seen, state))) for state in states]
    peers = [peer(learnt) for peer in PEERS]
    theirs = [lambda rows, peer=peer: lasting(peer.outside(seen(rows))) for peer in peers]
    return [lambda rows: machines.alarms(centroids, rows) > 0, *theirs]


def in_alarm(alarms: Sequence[Alarm], streams: Sequence[np.ndarray]) -> list[str]:
    return [f"{100 * np.concatenate(list(map(each, streams))).mean():.1f}" for each in alarms]


def caught(
    alarms: Sequence[Alarm], healthy: np.ndarray, faulty: np.ndarray, hz: float
) -> list[str]:
    """The share of the fault's time in alarm, from its first sample on, and the delay."""
    cells = []
    for alarm in alarms:
        on = alarm(np.concatenate([healthy, faulty]))[-int(len(faulty) / hz) :]
        cells.append(f"{100 * on.mean():.1f}" + f" ({on.argmax() + 1} s)" * int(on.any()))
    return cells


def fan_splits(fan: dict[str, np.ndarray]) -> dict[str, tuple[list, list]]:
    """Each speed's recordings to learn from, and the one to play."""
    all, half = LEARNT_S * FAN_HZ, LEARNT_S * FAN_HZ // 2
    rows = [fan[speed] for speed in SPEEDS]
    return {
        "the first 350 s": ([[x[:all]] for x in rows], [x[all:] for x in rows]),
        "both ends": ([[x[:half], x[-half:]] for x in rows], [x[half:-half] for x in rows]),
    }


def fan(args: argparse.Namespace) -> None:
    data = fan_recordings(args)
    for title, (learnt, played) in fan_splits(data).items():
        sketch, start = machines.sketched(list(chain(*learnt)), FAN_HZ), time.process_time()
        centroids = solve(sketch, None).centroids
        seconds, alarms = time.process_time() - start, contenders(centroids, learnt)
        before = {speed: rows[: 30 * FAN_HZ] for speed, rows in zip(SPEEDS, played, strict=True)}

        def imbalances(alarms: Sequence[Alarm], label: str) -> list[list[str]]:
            return [
                [label.format(speed), *in_alarm(alarms, [data[f"{speed}_coin"]])]
                for speed in SPEEDS[1:]
            ]

        rows = imbalances(alarms, "imbalance at {} speed")
        rows += [
            [
                f"the same at {s}, after health",
                *caught(alarms, before[s], data[f"{s}_coin"], FAN_HZ),
            ]
            for s in SPEEDS[1:]
        ]
        rows.append(["healthy", *in_alarm(alarms, played)])
        for degrees in 1, 5, 30:
            streams = [machines.turned(each, degrees) for each in played]
            rows.append([f"healthy, turned by {degrees}°", *in_alarm(alarms, streams)])
        first, second = np.array_split(data["low_moved"], 2)
        rows.append(["`low_moved`", *in_alarm(alarms, [second])])
        wider = widened(centroids, centroids.reduce(features(centroids, first)), 1)
        alarms = contenders(wider, [*learnt, [first]])
        rows.append(["`low_moved`, its first half accepted", *in_alarm(alarms, [second])])
        rows += imbalances(alarms, "imbalance at {} speed, after that")
        print_table([f"% of the time in alarm, learning from {title}", *TITLES], rows)
        print(
            f"\n{len(centroids.names)} states in {seconds:.1f} CPU seconds, from a sketch of "
            f"{len(sketch.to_bytes()):,} bytes ({board_bytes(sketch.sketcher):,} on a board). "
            f"The centroids take {len(centroids.to_bytes()):,}."
        )


def pump(args: argparse.Namespace) -> None:
    counts = np.zeros((len(TITLES) + 1, 2, 2))  # by the truth, and by the alarm
    for path in sorted((args.data / "pump").glob("*.csv")):
        table = np.genfromtxt(path, delimiter=";", skip_header=1)
        rows, truth = table[:, 1:9], table[PUMP_HEALTHY_ROWS:, 9].astype(int)
        healthy = [rows[:PUMP_HEALTHY_ROWS]]
        centroids = machines.armed(healthy, 1, tuple("abcdefgh"))
        said = [alarm(rows)[-len(truth) :] for alarm in contenders(centroids, [healthy])]
        for count, on in zip(counts, [*said, np.ones(len(truth))], strict=True):
            np.add.at(count, (truth, on.astype(int)), 1)
    (quiet, false), (missed, found) = counts.transpose(1, 2, 0)
    rows = [
        ["F1", *(f"{each:.3f}" for each in 2 * found / (2 * found + false + missed))],
        ["% of healthy rows in alarm", *(f"{each:.1f}" for each in 100 * false / (false + quiet))],
        ["% of faulty rows in alarm", *(f"{each:.1f}" for each in 100 * found / (found + missed))],
    ]
    print_table(["pump", *TITLES, "always alarming"], rows)
    centroids = machines.armed([machines.chiller(3000)], 1, machines.CHILLER)
    on = machines.alarms(centroids, machines.chiller(CHILLER_DAYS * 86400, seed=1)) > 0
    rises = np.count_nonzero(np.diff(on.astype(int)) > 0)
    print(f"\nFalse alarms in {CHILLER_DAYS} days of a healthy made-up chiller: {rises}.")


def drift(args: argparse.Namespace) -> None:
    """A day is a stretch of 30 to 230 s of each of two to four speeds, so its duty changes too."""
    data, random, rows = fan_recordings(args), np.random.default_rng(0), []
    for title, (learnt, played) in fan_splits(data).items():
        sketch = machines.sketched(list(chain(*learnt)), FAN_HZ)
        centroids = solve(sketch, None).centroids
        assert centroids.baseline
        healthy = [features(centroids, each) for each in played]
        flagged = []
        for faulty, days in (0, DAYS), (1, DAYS // 5), (2, DAYS // 5), (3, DAYS // 5):
            speeds = list(healthy)
            if faulty:
                speeds[faulty] = features(centroids, data[f"{SPEEDS[faulty]}_coin"])
            count = 0
            for _ in range(days):
                chosen = {*random.choice(4, random.integers(2, 5), replace=False), faulty or 3}
                day = [_stretch(speeds[speed], random) for speed in chosen]
                count += compare(centroids.baseline, Sketch.of(sketch.sketcher, day)).drifted
            flagged.append(f"{count} of {days}")
        rows.append([title, *flagged])
    faults = [f"imbalance at {speed}" for speed in SPEEDS[1:]]
    print_table(["days that `drift` flags, learning from", "normal", *faults], rows)


def _stretch(windows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    length = min(len(windows), random.integers(30, 230))
    return windows[random.integers(len(windows) - length + 1) :][:length]


MOTORS = {
    "pump, 800 Hz": Motor(800, 49, (0.04, 0.02, 0.01, 0.002, 0.03), 230, 0.02),
    "slow mixer, 100 Hz": Motor(100, 4.2, (0.02, 0.01, 0.005), 31, 0.005),
    "spindle, 3,200 Hz": Motor(3200, 190, (0.1, 0.03, 0.02), 1100, 0.05),
    "crusher, 400 Hz": Motor(400, 12, (0.05, 0.03), 45, 0.03, wander=0.15),
}


def made_up(args: argparse.Namespace) -> None:
    """Each is learnt from one recording, in which it starts, changes speed and stops."""
    plan = [(0, 130), ((0, 0.7), 8), (0.7, 150), ((0.7, 1), 4), (1, 200), ((1, 0), 20)]
    for title, motor in MOTORS.items():
        hz = motor.rate_hz
        shifts = [[motor.run(s, v, [n, i]) for i, (v, s) in enumerate(plan)] for n in range(2)]
        centroids = machines.armed([np.concatenate(shifts[0])], hz)
        alarms, healthy = contenders(centroids, [[x] for x in shifts[0][::2]]), motor.run(30)
        faults = {
            "imbalance doubled": motor.scaled(1, 2),
            "second harmonic tripled": motor.scaled(2, 3),
            "bearing impacts": replace(motor, bearing=4 * motor.rumble),
        }
        rows = [
            ["healthy, with starts and stops", *in_alarm(alarms, [np.concatenate(shifts[1])])],
            ["knocked every 7 s", *in_alarm(alarms, [machines.knocked(motor.run(120), hz, 7)])],
            *([n, *caught(alarms, healthy, m.run(120, seed=1), hz)] for n, m in faults.items()),
        ]
        print_table([f"{title}, {len(centroids.names)} states: % in alarm", *TITLES], rows)


def pico(args: argparse.Namespace) -> None:
    from alarms_on_pico import measure

    measure()


def main() -> None:
    every = states, alone, failures, fan, pump, drift, made_up, pico
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args)


if __name__ == "__main__":
    main()
