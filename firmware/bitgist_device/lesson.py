"""What fills a list of states: a sketch's stage, or that of a board which learns alone."""

from struct import pack_into

from bitgist_device.hints import FrontEnd, Pipeline, Program, StateList, Sums
from bitgist_device.lanes import Stage


def listing(
    pipeline: "Pipeline", add: "Program", seen: "StateList", front: "FrontEnd"
) -> "Program":
    """Returns a program that also lists each window, unless an alarm has its doubts.

    It is made here, since a closure keeps its module in RAM with all that it has imported.
    """

    def run() -> None:
        add()
        if not pipeline.departed:
            seen.learn(front.features)

    return run


class Lesson(Stage):
    """It lasts a set number of windows. Its sums are saved, so it outlives a power cut."""

    def __init__(
        self, front: "FrontEnd", sums: "Sums", seen: "StateList", progress: "tuple[int, ...]"
    ) -> None:
        super().__init__(front, self._take)
        self.sums, self.seen, self._record = sums, seen, sums.sections[b"SUMS"]
        self.done, self.wanted, self._still, self._sway = progress

    def _take(self) -> None:
        if self.done < self.wanted:
            features = self.front.features
            self.seen.learn(features)
            self.done += 1
            self._still = max(self._still, features[self.seen.bands + 1])
            self._sway = max(self._sway, features[self.seen.bands + 2])
            pack_into("<IIHH", self._record, 0, self.done, self.wanted, self._still, self._sway)
