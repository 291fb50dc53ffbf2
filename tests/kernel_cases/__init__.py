"""Generated work for the kernels, with what NumPy makes of it. `driver.py` runs it on a tier."""

import json
from pathlib import Path

from hypothesis import HealthCheck, Phase, given, settings

DRIVER = Path(__file__).with_name("driver.py")


class Case:
    """`read` turns the driver's answer into something to compare with `expected`."""

    def __init__(self, options, blob, data, expected, sums=b"", read=lambda answer: answer):
        self.options, self.blob, self.data, self.sums = options, blob, data, sums
        self.expected, self.read = expected, read

    def __repr__(self):
        return f"Case({self.options}, {len(self.blob)} bytes)"

    def check(self, answer):
        assert self.read(answer) == self.expected, self


def seeded(examples, **others):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        **others,
    )


def drawn(strategy, examples):
    """Cases to run in one go, since starting an interpreter for each would be slow."""
    cases = []

    @seeded(examples, phases=[Phase.generate])
    @given(strategy)
    def collect(case):
        cases.append(case)

    collect()
    return cases


def batch(cases):
    parts = []
    for case in cases:
        buffers = [case.blob, case.data, case.sums]
        parts += [json.dumps([case.options, list(map(len, buffers))]).encode(), b"\n", *buffers]
    return b"".join(parts)


def check_printed(cases, printed):
    for case, line in zip(cases, printed.splitlines(), strict=True):
        case.check(json.loads(line))
