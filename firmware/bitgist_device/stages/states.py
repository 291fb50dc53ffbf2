"""Centroids: the state and the anomaly of the verdict, and the alarm if they hold one."""

from bitgist_device import overlay
from bitgist_device.hints import Any, FrontEnd, Job, Pins, Pipeline, Sections
from bitgist_device.lanes import Stage
from bitgist_device.stages.projection import reduce
from bitgist_shared import decisions
from bitgist_shared.container import require
from bitgist_shared.sketchers import CentroidsView, space_of


def build(pipeline: "Pipeline", front: "FrontEnd", sections: "Sections") -> Stage:
    view = CentroidsView(sections)
    steps: list[Job] = []
    values = reduce(front, view, steps)
    alarm: Any = decisions.read(sections, len(view.names), ("alarm",))
    if not (alarm and alarm.judges):  # and otherwise the container can leave RAM
        centroids = (view.centres, len(view.names), view.shift, view.units)
        steps.append(("nearest", values, view.dimensions) + centroids + (pipeline.verdict,))
    run = front.tier.bind(steps) if steps else int
    if not alarm:
        plain = Stage(front, run)
        plain.names = view.names
        return plain

    require(len(alarm.centres[0]) == view.dimensions, "malformed (its alarm)")
    log = overlay.load("alarm_log").of(pipeline.store, pipeline.board_id)
    armed: Any = overlay.load("alarms").Armed(front, run)
    armed.names, armed.log, armed.space = view.names, log, space_of(sections)
    armed.pins = [(name, output(name, log.pins)) for name in alarm.pins]
    armed.millihertz = round(view.input.rate_hz * 1000)
    armed.hop = view.input.hop
    armed.every = min(max(1, view.input.window // view.input.hop // 2), 1000)
    armed.arm(pipeline, alarm, values)
    stage: Stage = armed
    return stage


def output(name: str, pins: "Pins") -> "Any":
    """Returns what drives a pin. Setting one up again would pull it low during an alarm."""
    if not name:
        return None
    import bitgist_outputs

    for held, drive in pins:
        if held == name:
            return drive
    try:
        return bitgist_outputs.output(name)
    except ValueError:
        raise ValueError("made for an alarm on pin %s, which this board cannot drive" % name)
