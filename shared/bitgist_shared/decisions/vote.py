"""A steady label for an activity: it moves to whatever enough of the last few windows said."""

from bitgist_shared import decisions
from bitgist_shared.container import expect
from bitgist_shared.verdicts import BEST, CONFIDENCE, LABEL, LABEL_CONFIDENCE, NONE, UNKNOWN

SETTINGS = "<BB"  # votes needed, of this many windows
USUAL = 2, 3  # for a model that names no decision


class Decision(decisions.Decision):
    def __init__(self, settings: "decisions.Settings | None", version: int, count: int) -> None:
        self._needed, length = settings.numbers(SETTINGS) if settings else USUAL
        expect(1 <= self._needed <= length, "its vote")
        self._said = [-1] * length  # a ring
        self.reset()

    def reset(self) -> None:
        for index in range(len(self._said)):
            self._said[index] = -1
        self._at = self._confidence = 0
        self._label = -1

    def step(self, verdict: bytearray, values: "decisions.Values", end: int, length: int) -> None:
        self._vote(verdict)  # apart, since a board is slow to call a function with many locals

    def _vote(self, verdict: bytearray) -> None:
        said, best = self._said, verdict[BEST]
        said[self._at] = now = NONE if verdict[UNKNOWN] else best
        self._at = self._at - 1 if self._at else len(said) - 1
        label = self._label
        if now != label and (label < 0 or said.count(now) >= self._needed):
            self._label = label = now
        if label == best:
            self._confidence = verdict[CONFIDENCE]
        elif label == NONE:
            self._confidence = 0
        else:
            self._yield_to(verdict[CONFIDENCE])
        verdict[LABEL] = label
        verdict[LABEL_CONFIDENCE] = self._confidence

    def _yield_to(self, winner: int) -> None:
        """The label can have no more confidence than the winner leaves over."""
        self._confidence = max(0, min(self._confidence, 100 - winner))
