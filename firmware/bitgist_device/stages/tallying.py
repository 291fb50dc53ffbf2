"""Counting the patterns of one label's windows."""

from bitgist_device.hints import FrontEnd, Pipeline, Program, Sections
from bitgist_device.lanes import Stage
from bitgist_device.stages import counters
from bitgist_device.stages.coding import encoding
from bitgist_shared.encoders import EncoderView
from bitgist_shared.messages import COUNTER_MASK
from bitgist_shared.sums import TallySumsView, tally_fields


class Tally(Stage):
    def __init__(self, front: "FrontEnd", count: "Program") -> None:
        super().__init__(front, self._run)
        self._count = count
        self.left = COUNTER_MASK  # windows until it stops

    def _run(self) -> None:
        if self.left:
            self._count()
            self.left -= 1


def build(
    pipeline: "Pipeline", front: "FrontEnd", sections: "Sections", label: bytes = b""
) -> Stage:
    view = EncoderView(sections)
    fields = tally_fields(view.groups, view.width)
    tally = counters.begin(pipeline, "tally", sections, fields, label)
    sums = TallySumsView(tally.sections, view.groups, view.width)
    code = bytearray(view.groups)
    counting = ("tally", code, view.groups, view.width, sums.counts)
    steps = [("admit", sums.windows), encoding(front, view, code), counting]
    stage = Tally(front, front.tier.bind(steps))
    stage.sums = tally
    return stage
