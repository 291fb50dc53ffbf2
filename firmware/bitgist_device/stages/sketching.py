"""Adding each window to the sketch."""

from bitgist_device import overlay
from bitgist_device.hints import FrontEnd, Job, Pipeline, Sections
from bitgist_device.lanes import Stage
from bitgist_device.stages import counters
from bitgist_device.stages.projection import reduce
from bitgist_shared.sketchers import SketcherView
from bitgist_shared.sums import SketchSumsView, sketch_fields


def build(pipeline: "Pipeline", front: "FrontEnd", sections: "Sections") -> Stage:
    view = SketcherView(sections)
    shape = view.dimensions, view.frequencies, view.far
    lists = view.input.front_end == "vibration" and not view.projection
    learning = overlay.load("stages.learning") if lists else None
    seen_bytes = learning.table_bytes(view.dimensions - 3) if learning else 0
    sketch = counters.resume(pipeline, "sketch", sections) or counters.begin(
        pipeline, "sketch", sections, sketch_fields(*shape), seen_bytes=seen_bytes
    )
    sums = SketchSumsView(sketch.sections, *shape)

    steps: list[Job] = [("admit", sums.windows)]
    sample = (reduce(front, view, steps), view.dimensions)
    frequencies = (view.rows, view.frequencies, view.dithers, view.shift)
    steps.append(("count_bits",) + sample + frequencies + (sums.counts,))
    steps.append(("add_moments",) + sample + (sums.totals, sums.squares, sums.ranges))
    if view.far:
        far = (view.far, sums.far_used, sums.far_distances, sums.far_samples)
        steps.append(("keep_far",) + sample + (view.centre,) + far)
    stage = Stage(front, front.tier.bind(steps))
    stage.sums = sketch
    if learning and b"SEEN" in sketch.sections:  # sums that an earlier release began have none
        seen = learning.list_in(sketch, front)
        stage.run = overlay.load("lesson").listing(pipeline, stage.run, seen, front)
    return stage
