"""Things that happen once: an event fires where its lead over the background peaks.

The *lead* is the best event's smoothed score over the best background's, and the *margin* is that
score over the next event's. A window is clear when the lead reaches the event's own threshold, and
the margin half of it. After a fire, the lead must dip and rise again.
"""

from bitgist_shared import decisions
from bitgist_shared.container import expect
from bitgist_shared.messages import COUNTER_MASK
from bitgist_shared.verdicts import (
    CONFIDENCE,
    EVENT,
    LABEL,
    LABEL_CONFIDENCE,
    NEAR,
    NEARNESS,
    NONE,
    RIVALLED,
)

# Refractory samples, dip, patience, smoothing, and two bytes for the host. A uint32 threshold a
# class follows: 0 for a background, which never fires.
SETTINGS = "<IIBB2x"
LARGEST = 1 << 28  # keeps sums of two within MicroPython's small integers
_MOST_SMOOTHING = 4


class Decision(decisions.Decision):
    fires = True

    def __init__(self, settings: "decisions.Settings", version: int, count: int) -> None:
        self.refractory, self.dip, self.patience, self.smoothing = settings.numbers(SETTINGS)
        self.thresholds = settings.numbers("<%dI" % count)
        self.background = bytes(not threshold for threshold in self.thresholds)
        expect(
            max(self.refractory, self.dip, max(self.thresholds)) <= LARGEST
            and self.smoothing <= _MOST_SMOOTHING
            and 0 < sum(self.background) < count,
            "its event rule",
        )
        self.scores = [0] * count
        self.reset()

    def reset(self) -> None:
        self._end = 0
        self._since = LARGEST  # samples since the last fire
        self._spent = False  # the lead has not dipped since then
        self._peak = 0
        self.gap()

    def gap(self) -> None:
        for index in range(len(self.scores)):
            self.scores[index] = 0
        self.best, self.lead, self.margin = NONE, -1, 0
        self._waiting = NONE  # the class that will fire once the lead has peaked
        self._confidence = self._waited = 0

    def step(self, verdict: bytearray, values: "decisions.Values", end: int, length: int) -> None:
        passed = min((end - self._end) & COUNTER_MASK, LARGEST)
        self._end, self._since = end, min(self._since + passed, LARGEST)
        before = self.lead
        self._rank(values)
        verdict[EVENT] = verdict[LABEL] = NONE
        verdict[LABEL_CONFIDENCE] = verdict[NEAR] = verdict[NEARNESS] = 0
        if self.lead >= 0:
            self._tell_nearness(verdict)
        if self._spent:
            self._peak = max(self._peak, self.lead)
            self._spent = self.lead >= 0 and self.lead >= self._peak - self.dip
        elif self._waiting != NONE:
            self._waited = self._waited + 1 if self.lead > self._peak else self.patience
            if self.lead > self._peak:
                self._consider(verdict)
        elif self.lead > before and self._since >= self.refractory:
            self._waited = 0
            self._consider(verdict)
        if self._waiting != NONE and self._waited >= self.patience:
            verdict[EVENT] = verdict[LABEL] = self._waiting
            verdict[LABEL_CONFIDENCE] = self._confidence
            self._waiting, self._since, self._spent = NONE, 0, self.lead >= 0

    def _consider(self, verdict: bytearray) -> None:
        threshold = self.thresholds[self.best]
        if self.lead >= threshold and self.margin >= threshold >> 1:
            self._waiting, self._peak, self._confidence = self.best, self.lead, verdict[CONFIDENCE]

    def _tell_nearness(self, verdict: bytearray) -> None:
        threshold, has = self.thresholds[self.best], min(self.lead, 2 * self.margin + 1)
        percent = 100 if has >= threshold else (has * 100 // threshold or 1)
        verdict[NEAR], verdict[NEARNESS] = self.best, percent + RIVALLED * (has < self.lead)

    def _rank(self, values: "decisions.Values") -> None:
        """Without `max`, a call of which costs a board more than the rest of a turn."""
        scores, smoothing, background = self.scores, self.smoothing, self.background
        first = second = rest = -LARGEST
        for index in range(len(scores)):
            score = scores[index]
            scores[index] = score = score + (values[index] - score >> smoothing)
            if background[index]:
                if score > rest:
                    rest = score
            elif score > first:
                first, second, self.best = score, first, index
            elif score > second:
                second = score
        self.lead, self.margin = first - rest, first - second
