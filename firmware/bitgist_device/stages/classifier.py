"""A model: its scores, and the best class, confidence and unknown of the verdict."""

from bitgist_device import overlay
from bitgist_device.hints import FrontEnd, Job, Pipeline, Program, Sections, array
from bitgist_device.lanes import Stage
from bitgist_device.samples import zeros
from bitgist_device.stages.coding import encoding
from bitgist_shared.models import ModelView


def build(pipeline: "Pipeline", front: "FrontEnd", sections: "Sections") -> Stage:
    view = ModelView(sections)
    scores = zeros("i", len(view.classes))
    stage = Stage(front, _program(front, view, scores, pipeline.verdict))
    stage.names, stage.output, stage.decision = view.classes, scores, view.decision
    return stage


def _program(
    front: "FrontEnd", view: ModelView, scores: "array[int]", verdict: bytearray
) -> "Program":
    encoder, classes, bind = view.encoder, len(scores), front.tier.bind
    scoring: list[Job] = []
    judging: list[Job] = [("judge", scores, classes, view.margin_step, view.confidences, verdict)]
    count = view.input.features
    if view.guard is not None and view.outside_limit < count:
        guard = (view.guard, view.outside_limit, verdict)
        judging.append(("check_guard", front.features, count) + guard)
    if view.floors is not None:
        judging.append(("check_floor", scores, classes, view.floors, verdict))
    if encoder:
        code = bytearray(encoder.groups)
        scoring.append(encoding(front, encoder, code))
        if view.layered:
            from bitgist_device.stages.layered import Layered

            return Layered(view, (code, scores, verdict), bind(scoring), bind(judging)).run
        tables = (code, encoder.groups, encoder.width, view.tables, classes)
        scoring.append(("score",) + tables + (scores,))
        if view.novelty_limit < encoder.groups:
            judging.append(("check_novelty",) + tables + (view.novelty_limit, verdict))
    head, pack = view.motifs or view.ladders, "motifs" if view.motifs else "ladders"
    if not head:
        return bind(scoring + judging)
    steps, values = overlay.load("stages." + pack).steps(front, head)
    rows = (values, head.weights, len(head.weights) // (2 * ((classes + 3) // 4)))
    steps.append(("weigh_rows",) + rows + (head.biases, head.table_gain, scores, classes))
    return bind(scoring + steps + judging, pack)
