"""Features to a code."""

from bitgist_device.hints import FrontEnd, Job, Pipeline, Sections
from bitgist_device.lanes import Stage
from bitgist_shared.encoders import EncoderView


def build(pipeline: "Pipeline", front: "FrontEnd", sections: "Sections") -> Stage:
    view = EncoderView(sections)
    code = bytearray(view.groups)
    stage = Stage(front, front.tier.bind([encoding(front, view, code)]))
    stage.output = code
    return stage


def encoding(front: "FrontEnd", view: EncoderView, code: bytearray) -> "Job":
    if view.taps:
        taps = (view.thresholds, view.indices, view.taps, view.index_bytes)
        return ("tap_bits", front.features, code, view.groups, view.width) + taps
    product = (front.features, view.input.features, view.rows, view.groups * view.width)
    return ("dense_bits",) + product + (view.thresholds, view.width, code)
