"""What an events model fires on a stream."""

from typing import Any, NamedTuple, Self
from xml.etree.ElementTree import Element

import numpy as np

from bitgist._files.workspace import Workspace
from bitgist._learn.arrays import Array
from bitgist._learn.events.scoring import from_the_end
from bitgist._report import saved
from bitgist._report.markup import headline, section, tag
from bitgist._report.parts import Part

_WIDTH, _HEIGHT, _TOP, _BOTTOM = 1000, 200, 36, 160  # the curves lie between the last two
_LONGEST_NAME = 14
_MARK_S = 5
_MOST_SECONDS = 3600
STYLE = """
.stream { width: 100%; min-width: 40rem; font-size: 13px; }
.stream text { fill: var(--soft); text-anchor: middle; unicode-bidi: isolate; }
.stream rect { fill: var(--well); }
.stream polyline { fill: none; stroke: var(--hue); stroke-width: 1; }
.stream .fire { --mark: var(--right); }
.stream .fire.false { --mark: var(--wrong); }
.stream .fire path { stroke: var(--mark); stroke-width: 1.5; fill: var(--mark); }
.stream .fire text { fill: var(--mark); font-weight: 600; }
"""


class Trace(NamedTuple):
    """What `trace_of` wrote, checked."""

    seconds: float
    curves: Array
    expected: list[tuple[str | None, float, float]]
    fires: list[tuple[str, float]]

    @classmethod
    def of(cls, data: dict[str, Any]) -> Self:
        curves, seconds = np.array(data["curves"], np.int16), float(data["seconds"])
        if curves.ndim != 2 or not curves.size or not 0 < seconds < _MOST_SECONDS:
            raise ValueError
        expected = [(name and str(name), float(a), float(b)) for name, a, b in data["expected"]]
        return cls(
            seconds, curves, expected, [(str(name), float(at)) for name, at in data["fires"]]
        )


def build(workspace: Workspace) -> Part | None:
    return saved.read(workspace, "training", _part, "bitgist train")


def stream_figure(trace: Trace) -> Element:
    def x(seconds: float) -> float:
        return round(_WIDTH * min(seconds / trace.seconds, 1), 1)

    marks = []
    for name, start, end in trace.expected:
        width, middle = round(x(end) - x(start), 1), x((start + end) / 2)
        marks.append(tag("rect", x=x(start), y=_TOP, width=width, height=_BOTTOM - _TOP))
        marks.append(tag("text", (name or "other")[:_LONGEST_NAME], x=middle, y=_BOTTOM + 16))
    heights = np.interp(trace.curves, (trace.curves.min(), trace.curves.max()), (_BOTTOM, _TOP))
    places = np.linspace(0, _WIDTH, heights.shape[1])
    for index, curve in enumerate(heights):
        points = " ".join(f"{at:.1f},{y:.0f}" for at, y in zip(places, curve, strict=True))
        marks.append(tag(f"polyline.hue{index}", points=points))
    for name, at in trace.fires:
        begun = [shown for shown, start, _ in trace.expected if start < at]
        arrow = tag("path", d=f"M{x(at)} {_BOTTOM}V28l-4-7h8l-4 7")
        words = tag("text", name[:_LONGEST_NAME], x=x(at), y=14)
        marks.append(tag("g.fire" if begun[-1:] == [name] else "g.fire.false", arrow, words))
    for second in range(_MARK_S, int(trace.seconds - 1), _MARK_S):
        marks.append(tag("text", f"{second} s", x=x(second), y=_HEIGHT - 4))
    about = "A sensor's samples, with the motions that were made and the events that fired"
    return tag(
        "svg.stream", *marks, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=about
    )


def _part(training: dict[str, Any]) -> Part | None:
    if not training.get("stream") or not (events := training["events"])["expected"]:
        return None
    delay = "" if events["delay_s"] is None else f", {from_the_end(events['delay_s'])}"
    faults = (f"{int(events[kind])} {kind}" for kind in ("wrong", "missed", "repeated"))
    headlines = [
        headline(
            "Fired once and right",
            f"{int(events['hit'])} of {int(events['expected'])}",
            ", ".join(faults),
        ),
        headline(
            "False fires",
            f"{events['false_per_minute']:.2f} a minute",
            f"{int(events['false'])} in {events['minutes']:.1f} minutes",
        ),
    ]
    note = (
        "Repeats that were held out from training, joined by made-up rest. A shaded stretch is a "
        f"motion or sound, named below it. An arrow is a fire{delay}; a wrong one is orange."
    )
    figure = tag("div.scroll", stream_figure(Trace.of(training["stream"])), tabindex=0)
    stream = section("stream", "What fires on a stream", tag("p.note", note), figure)
    stream.set("class", "wide")
    return Part([stream], headlines, STYLE)
