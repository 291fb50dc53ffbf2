"""The published method's tables. Every tier searches them in plain Python."""

from bitgist_device.hints import Job, LayeredView, ModelView, Program
from bitgist_device.kernels.numbers import small, unsigned
from bitgist_device.samples import zeros
from bitgist_shared.verdicts import BEST, UNKNOWN


class Layered:
    """Runs `encode`, looks the code up, and has `judge` weigh the scores."""

    def __init__(self, view: "ModelView", job: "Job", encode: "Program", judge: "Program") -> None:
        assert view.layered
        self._tables, self._limit = view.layered, view.novelty_limit
        self._code, self._scores, self._verdict = job
        self._encode, self._judge = encode, judge
        self._novelty = zeros("i", len(view.classes))

    def run(self) -> None:
        self._encode()
        self._look_up()
        self._judge()
        if self._novelty[self._verdict[BEST]] > self._limit:
            self._verdict[UNKNOWN] = 1

    def _look_up(self) -> None:
        tables, code, scores = self._tables, self._code, self._scores
        novelty, classes = self._novelty, len(scores)
        for label in range(classes):
            scores[label] = 0
            novelty[label] = tables.tuples
        bit = start = 0
        for index in range(tables.tuples):
            pattern = 0
            for _ in range(tables.lengths[index]):
                pattern += pattern + code[unsigned(tables.bits, bit)]
                bit += 1
            end = small(tables.ends, index)
            row = _find(tables, start, end, pattern)
            start = end
            for label in range(classes if row >= 0 else 0):
                entry = unsigned(tables.entries, row * classes + label)
                if entry:
                    scores[label] += entry
                    novelty[label] -= 1


def _find(tables: "LayeredView", start: int, end: int, pattern: int) -> int:
    """The row of this pattern, or -1."""
    while start < end:
        row = (start + end) >> 1
        order = unsigned(tables.patterns, 2 * row + 1) - (pattern >> 16)
        order = order or unsigned(tables.patterns, 2 * row) - (pattern & 65535)
        if not order:
            return row
        if order < 0:
            start = row + 1
        else:
            end = row
    return -1
