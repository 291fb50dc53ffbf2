"""Cases for the vibration and process front ends, and for the alarm."""

from functools import cache

import numpy as np
from hypothesis import strategies as st

import machines
from bitgist._cluster.decode import solve
from bitgist._commands import encoders, sketch
from bitgist._core.input import Input
from bitgist._folder.inputs import Shape
from bitgist_shared import container
from kernel_cases import Case
from kernel_cases.spectrum import KINDS, signal

MOTOR = machines.Motor(50, 6, ring_hz=17)


@st.composite
def streams(draw, rates=(1, 25, 62.5, 200, 800, 3200, 8000), hops=(1, 2, 5, 9)):
    """A few windows whose channels change abruptly in kind and level. 1 Hz is process data."""
    rate, channels = draw(st.sampled_from(rates)), draw(st.sampled_from([3, 1, 2, 6]))
    units = draw(st.sampled_from([(), ("g", "g", "g", "dps", "dps", "dps")[:channels]]))
    hop = min(int(rate), 4000) * draw(st.sampled_from([1, 2])) // 2 or 1
    window = max(32, hop * draw(st.sampled_from(hops if rate < 3000 else hops[:2])))
    input = Input(channels, 2, 1, rate, (), units).suited("vibration", window, hop)
    rng = np.random.default_rng(draw(st.integers(0, 1 << 30)))
    length = input.window + draw(st.integers(0, 3)) * input.hop + 5
    columns = [
        np.concatenate([signal(rng, kind, length // 3 + 1) for kind in rng.choice(KINDS, 3)])
        for _ in range(channels)
    ]
    samples = np.column_stack(columns)[:length]
    scan = input.scan(samples)
    assert np.array_equal(scan.observed.features, input.observe(input.windows(samples)).features)
    rows = zip(scan.ends.tolist(), scan.observed.features.tolist(), strict=True)
    expected = [[end, features, []] for end, features in rows]
    blob = container.pack("encoder", input.sections())
    return Case({"job": "scan"}, blob, samples.tobytes(), expected)


@cache
def small_motor():
    """Its sketcher and centroids."""
    healthy = machines.pieces([MOTOR.run(150, speed) for speed in (0, 1)], MOTOR.rate_hz)
    sketcher = encoders.design_for(lambda: healthy, Shape(features="vibration"))
    return sketcher, solve(sketch.sketch_of(healthy, sketcher), None).centroids


def motor_story(seed=1):
    """Healthy, out of balance, healthy, with a stuck sensor, healthy, with a loose one."""
    well = [MOTOR.run(16, seed=[seed, part]) for part in range(4)]
    stuck, loose = np.repeat(well[0][:1], 8 * 50, axis=0), machines.dangling(well[3], 50)
    faulty = MOTOR.scaled(1, 3).run(16, seed=seed)
    return np.concatenate([well[0][:500], faulty, well[1], stuck, well[2], loose])


def following(centroids, rows):
    """The case, and the kinds of alarm that it goes through."""
    samples = centroids.input.quantise(rows)
    verdicts = centroids.follow(samples)
    expected = [[each.clock, each.state, each.anomaly, each.alarm] for each in verdicts]
    case = Case({"job": "alarm_driver.follow"}, centroids.to_bytes(), samples.tobytes(), expected)
    return case, machines.changes([each.alarm for each in verdicts])
