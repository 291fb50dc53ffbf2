"""How stored models with one threshold fire. Training makes `peak` rules.

A window votes for its best class if that is no background and its margin over every other class
reaches the threshold.
"""

from bitgist_shared import decisions
from bitgist_shared.container import expect
from bitgist_shared.messages import COUNTER_MASK
from bitgist_shared.verdicts import BEST, CONFIDENCE, EVENT, LABEL, LABEL_CONFIDENCE, NONE, UNKNOWN

# Threshold, refractory samples, persistence, patience, flags. A byte a class follows: 1 for a
# background, which never fires.
SETTINGS = "<IIBBBx"
REARM = 1  # the class that fired must lose the vote once before it fires again
DISJOINT = 2  # a window that began before the last fire has no vote
_LARGEST = 1 << 28  # keeps sums of two within MicroPython's small integers


class Decision(decisions.Decision):
    fires = True

    def __init__(self, settings: "decisions.Settings", version: int, count: int) -> None:
        numbers = settings.numbers(SETTINGS)
        self.threshold, self.refractory, self.persistence, self.patience, self.flags = numbers
        self.background = bytes(settings.take(count))
        expect(
            max(self.threshold, self.refractory) <= _LARGEST
            and self.persistence >= 1
            and self.flags <= REARM | DISJOINT
            and max(self.background) <= 1,
            "its event rule",
        )
        self.reset()

    def reset(self) -> None:
        self._end = 0
        self._since = _LARGEST  # samples since the last fire
        self._spent = NONE  # the class that fired, until it loses the vote
        self.gap()

    def gap(self) -> None:
        self._voted, self._votes = NONE, 0
        self._waiting = NONE  # the class that will fire once its margin has peaked
        self._peak = self._confidence = self._waited = 0

    def step(self, verdict: bytearray, values: "decisions.Values", end: int, length: int) -> None:
        passed = min((end - self._end) & COUNTER_MASK, _LARGEST)
        self._end, self._since = end, min(self._since + passed, _LARGEST)
        best = verdict[BEST]
        margin = -1 if verdict[UNKNOWN] or self.background[best] else self._margin(values, best)
        if margin < self.threshold:
            best = NONE
        if best != self._spent:
            self._spent = NONE
        if best == self._spent or (self.flags & DISJOINT and length > self._since):
            best = NONE
        self._votes = min(self._votes + 1, 255) if best == self._voted else 1
        self._voted = best

        ready = best != NONE and self._votes >= self.persistence and self._since >= self.refractory
        rising = ready and (self._waiting == NONE or margin > self._peak)
        if rising:
            self._waited = 0 if self._waiting == NONE else self._waited + 1
            self._waiting, self._peak, self._confidence = best, margin, verdict[CONFIDENCE]
        fired = NONE if rising and self._waited < self.patience else self._waiting
        verdict[EVENT] = verdict[LABEL] = fired
        verdict[LABEL_CONFIDENCE] = 0 if fired == NONE else self._confidence
        if fired != NONE:
            self._since, self._spent = 0, fired if self.flags & REARM else NONE
            self.gap()

    def _margin(self, values: "decisions.Values", best: int) -> int:
        """Without `min`, a call of which costs a board more than the rest of a turn."""
        rival = values[best] - _LARGEST
        for index in range(len(self.background)):
            if values[index] > rival and index != best:
                rival = values[index]
        return values[best] - rival
