"""The alarm and drift on made-up machines, through a sketch."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import machines
from bitgist._cluster.baseline import Centroids
from bitgist._cluster.decode import solve
from bitgist._cluster.drift import compare
from bitgist._cluster.feature_spaces import feature_space
from bitgist._cluster.learning import widened
from bitgist._core.input import Input
from bitgist._core.sketch import Sketch
from machines import CHILLER, Motor, alarms, changes, chiller

MOTOR = Motor()
HZ = MOTOR.rate_hz
SHIFT = [(0, 130), ((0, 0.7), 8), (0.7, 150), ((0.7, 1), 4), (1, 200), ((1, 0), 20)]


def shift(seed, motor=MOTOR):
    return np.concatenate([motor.run(s, v, [seed, at]) for at, (v, s) in enumerate(SHIFT)])


@cache
def learnt():
    sketch = machines.sketched([shift(0)], HZ)
    return sketch, solve(sketch, None)


def in_alarm(rows, centroids=None):
    return alarms(centroids or learnt()[1].centroids, rows) > 0


def test_the_speeds_are_the_states_and_starts_and_stops_are_not():
    found = learnt()[1]
    assert found.weights == pytest.approx(np.array([130, 150, 200]) / 480, abs=0.04)
    assert "mm/s, strongest at 2" in found.descriptions[2]
    assert not found.warnings


@pytest.mark.slow
def test_the_smear_of_a_pumps_start_is_no_state():
    pump = Motor(800, 49, (0.04, 0.02, 0.01, 0.002, 0.03), 230, 0.02)
    assert len(machines.armed([shift(0, pump)], pump.rate_hz).names) == 3


def test_a_healthy_machine_is_left_alone_when_it_starts_stops_is_knocked_or_turned():
    assert not in_alarm(shift(1)).any()
    assert not in_alarm(machines.knocked(MOTOR.run(60), HZ, 7)).any()
    for degrees in 1, 30, 120:
        assert not in_alarm(machines.turned(MOTOR.run(60), degrees)).any()


@pytest.mark.parametrize("faulty", [MOTOR.scaled(1, 2), MOTOR.scaled(2, 3)])
def test_a_fault_raises_the_alarm_within_15_s_and_a_repair_clears_it(faulty):
    on = in_alarm(np.concatenate([MOTOR.run(30), faulty.run(60), MOTOR.run(30)]))[-90:]
    assert on[15:60].all()
    assert not on[80:].any()


def test_a_longer_persistence_lets_a_short_fault_pass():
    centroids = learnt()[1].centroids
    patient = replace(centroids, baseline=replace(centroids.baseline, rise=60))
    rows = np.concatenate([MOTOR.scaled(1, 2).run(40), MOTOR.run(30)])
    assert in_alarm(rows).any()
    assert not in_alarm(rows, patient).any()


def test_a_faulty_sensor_is_not_blamed_on_the_machine():
    well, centroids = MOTOR.run(40), learnt()[1].centroids
    one_axis = well.copy()
    one_axis[:, 1] = 0.25
    for kind, rows in ("stuck", 0 * well), ("stuck", one_axis):
        assert changes(alarms(centroids, np.concatenate([well, rows]))) == ["", kind]
    loose = machines.dangling(well, HZ)
    assert changes(alarms(centroids, np.concatenate([well, loose]))) == ["", "loose"]


def test_accepting_a_new_speed_forgets_nothing_and_hides_no_fault():
    old = learnt()[1].centroids
    assert in_alarm(MOTOR.run(60, 0.5)).any()
    seen = old.input.scan(old.input.quantise(MOTOR.run(120, 0.5, seed=1))).observed.features
    new = Centroids.from_bytes(widened(old, old.reduce(seen), 1).to_bytes())
    assert new.names == (*old.names, "state 4")
    assert not in_alarm(MOTOR.run(60, 0.5), new).any()
    assert not in_alarm(shift(1), new).any()
    assert in_alarm(MOTOR.scaled(1, 2).run(60, 0.5), new)[10:].all()


@pytest.mark.parametrize("shares", [(0.9, 0.1), (0.5, 0.4, 0.06, 0.04)])
def test_a_light_mode_far_from_the_others_is_found(shares):
    sketcher, random = replace(learnt()[0].sketcher, landmarks=None), np.random.default_rng(0)
    space = feature_space(sketcher.input)
    centres = 55 - 25 * np.linspace(0, 1, len(shares))
    levels = [
        random.normal(centre, 1, (round(1500 * share), space.dimensions))
        for centre, share in zip(centres, shares, strict=True)
    ]
    rows = (np.concatenate(levels) * space.unit * space.sketched).astype(np.int16)
    found = solve(Sketch.of(sketcher, [rows]), None)
    assert found.weights[::-1] == pytest.approx(shares, abs=0.01)


@pytest.mark.parametrize(
    "motor", [MOTOR, Motor(shaft_hz=22, rumble=0, wander=0)], ids=["usual", "pure"]
)
def test_seven_speeds_are_seven_states(motor):
    speeds = [0, *np.linspace(0.4, 1, 6)]
    sketch = machines.sketched([motor.run(150, v, seed) for seed, v in enumerate(speeds)], HZ)
    found = solve(Sketch.from_bytes(sketch.to_bytes()), None)
    assert (len(found.weights), found.warnings) == (7, [])
    assert not any(in_alarm(motor.run(30, v, 9), found.centroids).any() for v in speeds)


def test_a_short_or_changing_baseline_is_said_to_be():
    (short,) = solve(machines.sketched([MOTOR.run(60)], HZ), None).warnings
    assert "too short" in short
    warming = [MOTOR.scaled(1, 1.1**step).run(40, seed=step) for step in range(10)]
    found = solve(machines.sketched([np.concatenate(warming)], HZ), None)
    assert any("still changing" in text for text in found.warnings)


def day(*recordings):
    sketch, found = learnt()
    added = machines.sketched(recordings, HZ, sketcher=sketch.sketcher)
    return compare(found.centroids.baseline, added)


def test_drift_tells_a_change_of_duty_from_a_fault():
    usual, busy = day(shift(2)), day(MOTOR.run(300, seed=3), MOTOR.run(40, 0))
    assert (usual.drifted, usual.duty_changed) == (False, False)
    assert (busy.drifted, busy.duty_changed) == (False, True)
    worn = day(MOTOR.run(200, 0.7, seed=4), MOTOR.scaled(2, 2).run(60))
    assert worn.drifted
    assert worn.p_value < 0.01
    assert "above `state 3`" in worn.summary


@pytest.mark.parametrize("rate_hz", [200, 3200, 48000])
def test_velocity_is_that_of_a_known_sine(rate_hz):
    input = Input(3, 2, 1, rate_hz, machines.AXES, ("g",) * 3, (4096.0,))
    input = input.suited("vibration", 2 * rate_hz, None)
    turns = 2 * np.pi * 50 * np.arange(input.window) / rate_hz
    rows = np.outer(0.1 * np.sin(turns), [0.6, 0.8, 0]) + np.array([0, 0, 1])
    (features,) = input.scan(input.quantise(rows)).observed.features
    exact = 0.1 * 9806.65 / (2 * np.pi * 50) / np.sqrt(2)
    assert feature_space(input).velocity(features) == pytest.approx(exact, rel=0.05)


def test_slow_process_data_gets_the_same_alarm():
    centroids = machines.armed([chiller(3000)], 1, CHILLER)
    assert len(centroids.names) == 2
    assert not alarms(centroids, chiller(20_000, seed=1)).any()
    assert (alarms(centroids, chiller(280, seed=2, flow=0.9))[20:] > 0).all()
