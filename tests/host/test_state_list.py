"""The list of states on the host: what it keeps, how it merges, and the alarm that it gives."""

from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np
import pytest

import machines
from bitgist import BitgistError
from bitgist._cluster.baseline import Centroids
from bitgist._cluster.decode import solve
from bitgist._core.merging import merge
from bitgist._core.sketch import Sketch
from bitgist_shared.container import FormatError
from kernel_cases.alarms import MOTOR, small_motor

WRECKED = replace(MOTOR, harmonics=(0.5, 0.2, 0.1), rumble=0.2)


def features(rows):
    input = small_motor()[0].input
    return input.scan(input.quantise(rows)).observed.features


def sketch_of(*batches):
    return Sketch.of(small_motor()[0], batches)


@cache
def running(speed, seed=0):
    return features(MOTOR.run(100, speed, seed))


def share(centroids, rows):
    return (machines.alarms(centroids, rows) > 0).mean()


def test_a_state_of_minutes_in_hours_is_kept_though_the_sums_lose_it():
    sketch = sketch_of(np.tile(running(0), (400, 1)), running(1), np.tile(running(0.5), (400, 1)))
    found, rare = solve(Sketch.from_bytes(sketch.to_bytes()), None), MOTOR.run(60, seed=5)
    assert len(found.centroids.names) == 3 and found.false_alarm_share < 0.01
    assert share(found.centroids, rare) == 0
    assert share(solve(replace(sketch, entries=None), None).centroids, rare) > 0.8


def test_a_fault_that_came_briefly_and_often_is_healthy_only_briefly():
    faulty = MOTOR.scaled(2, 2.5)
    turns = [x for at in range(12) for x in (MOTOR.run(70, seed=at), faulty.run(12, seed=at))]
    centroids = solve(sketch_of(features(np.concatenate(turns))), None).centroids
    assert share(centroids, np.concatenate(turns[:4])) == 0
    assert share(centroids, faulty.run(200, seed=99)) > 0.85


def test_lists_merge_in_any_order_and_grouping():
    parts = [sketch_of(running(speed)) for speed in (0, 0.6, 1)]
    totals = {merge([merge(order[:2])[0], order[2]])[0].to_bytes() for order in permutations(parts)}
    assert len(totals) == 1
    assert len(solve(Sketch.from_bytes(totals.pop()), None).centroids.names) == 3


def test_a_fleets_list_stays_bounded_and_tight_and_keeps_one_boards_own_state():
    random, usual = np.random.default_rng(0), np.concatenate([running(0), running(1)])
    boards = [
        sketch_of(usual + random.integers(-20, 20, usual.shape[1]) * (usual[0] > 999))
        for _ in range(150)
    ]
    total = Sketch.chained([sketch_of(running(0.6)), *boards])
    assert len(total.entries) <= 60 and total.entries.counts.sum() > 0.99 * total.windows
    centroids = solve(total, None).centroids
    assert share(centroids, MOTOR.run(60, 0.6, 7)) == 0
    assert share(centroids, MOTOR.scaled(2, 2.2).run(60)) > 0.85


def test_more_lasting_states_than_entries_are_merged_and_none_is_dropped():
    random, size = np.random.default_rng(0), small_motor()[0].dimensions
    parts = [sketch_of(random.integers(0, 9000, (45, size)).repeat(35, 0)) for _ in range(2)]
    entries = Sketch.chained(parts).entries
    assert (len(entries), entries.forgotten, entries.counts.sum()) == (60, 0, 90 * 35)


def test_a_sketch_holds_no_single_window_and_an_absurd_list_is_refused():
    odd = features(WRECKED.run(12))[:1]
    sketch = sketch_of(running(1), odd, running(1))
    assert odd[0, 1:-2].tobytes() not in sketch.entries.to_section()
    for wrong in {"taken": 10**6}, {"spreads": 0 * sketch.entries.spreads}:
        with pytest.raises(FormatError, match="list of states"):
            Sketch.from_bytes(replace(sketch, entries=replace(sketch.entries, **wrong)).to_bytes())


def test_danger_is_for_what_is_much_louder_and_needs_no_steadiness():
    centroids, well = small_motor()[1], MOTOR.run(25, seed=3)
    assert machines.levels(centroids, np.concatenate([well, MOTOR.run(40, 0.5)])) == [
        "ok",
        "warning",
    ]
    surging = np.concatenate([well, WRECKED.run(25, (1, 2.5)), well])
    assert machines.levels(centroids, surging) == ["ok", "danger", "ok"]
    assert machines.levels(centroids, machines.knocked(MOTOR.run(60), 50, 7)) == ["ok"]


def test_a_limit_in_mm_s_raises_danger_and_is_refused_below_a_healthy_state():
    centroids, faulty = small_motor()[1], MOTOR.scaled(2, 2.2).run(30)
    velocity = centroids.baseline.space.velocity
    healthy, raised = velocity(running(1).mean(axis=0)), velocity(features(faulty).mean(axis=0))
    for limit, level in (0.9 * raised, "danger"), (1.1 * raised, "warning"):
        limited = Centroids.from_bytes(centroids.configured(limit_mm_s=limit).to_bytes())
        assert limited.baseline.limit_mm_s == pytest.approx(limit, rel=0.01)
        assert machines.levels(limited, faulty) == ["ok", level]
    with pytest.raises(BitgistError, match="in a healthy state"):
        centroids.configured(limit_mm_s=0.9 * healthy)


def test_sensitivity_moves_the_edge():
    slight = MOTOR.scaled(2, 1.3).run(60)
    means = [
        np.mean([each.anomaly for each in tuned.follow(tuned.input.quantise(slight))])
        for tuned in (small_motor()[1].configured(sensitivity=n) for n in (1, 5, 9))
    ]
    assert means[0] < 0.7 * means[1] < 0.5 * means[2]


def test_slow_accelerations_are_judged_by_how_much_they_shake_and_not_by_tilt():
    centroids = machines.armed([machines.wash()], machines.WASHER_HZ)
    assert centroids.input.front_end.name == "vibration" and len(centroids.names) > 1
    assert share(centroids, machines.turned(machines.wash(1), 20)) == 0
    assert "danger" in machines.levels(centroids, machines.wash(2, imbalance=4))


def test_a_wandering_channel_is_followed_within_a_leash_and_never_during_an_alarm():
    centroids = machines.armed([machines.chiller(3000)], 1, machines.CHILLER)
    fixed = replace(centroids, baseline=replace(centroids.baseline, version=1))
    reach = 65536 / centroids.baseline.gains[:, 3].min() * centroids.baseline.space.slope()[3]

    def warmed(by):
        return machines.chiller(6000, 1) + np.outer(by * reach, [0, 0, 0, 1])

    slowly = np.linspace(0, 1, 6000)
    assert share(centroids, warmed(1.3 * slowly)) == 0 < share(fixed, warmed(1.3 * slowly))
    assert machines.alarms(centroids, warmed(3 * slowly))[-1]
    assert machines.alarms(centroids, warmed(1.3 * (slowly > 0.1)))[700:].all()
