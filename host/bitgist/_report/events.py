"""The tiles and sections on events and sounds."""

from collections import defaultdict
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from bitgist._classify.scoring import from_the_end
from bitgist._classify.sound_repeats import around, centred, find_repeats
from bitgist._core.arrays import Array
from bitgist._core.front_ends.sound import STEPS, Sound
from bitgist._core.input import Input
from bitgist._folder.takes import Take
from bitgist._folder.windows import integers
from bitgist._folder.workspace import Workspace
from bitgist._report.charts import LAYER_DB, headline, layers, own_words, section, tag
from bitgist._report.model import from_training

_WIDTH, _HEIGHT, _TOP, _BOTTOM = 1000, 200, 36, 160  # the curves lie between the last two
_LONGEST_NAME = 14
_MARK_S = 5
_MOST_SECONDS = 3600

_EACH, _MOST_CLASSES = 3, 36
_SEARCHED_S = 60  # of a take, for its repeats
_OCTAVE_DB = 3


def stream(workspace: Workspace) -> list[Element]:
    return from_training(workspace, _stream)


def stream_figure(trace: dict[str, Any]) -> Element:
    """A picture of what `trace_of` wrote."""
    curves, seconds = np.array(trace["curves"], np.int16), trace["seconds"]
    if curves.ndim != 2 or not 0 < seconds < _MOST_SECONDS:
        raise ValueError

    def x(time: float) -> float:
        return round(_WIDTH * min(time / float(seconds), 1), 1)

    marks = []
    for name, start, end in trace["expected"]:
        width, middle = round(x(end) - x(start), 1), x((start + end) / 2)
        marks.append(tag("rect", x=x(start), y=_TOP, width=width, height=_BOTTOM - _TOP))
        marks.append(tag("text", str(name or "other")[:_LONGEST_NAME], x=middle, y=_BOTTOM + 16))
    heights = np.interp(curves, (curves.min(), curves.max()), (_BOTTOM, _TOP))
    places = np.linspace(0, _WIDTH, heights.shape[1])
    for index, curve in enumerate(heights):
        points = " ".join(f"{at:.1f},{y:.0f}" for at, y in zip(places, curve, strict=True))
        marks.append(tag(f"polyline.hue{index}", points=points))
    for name, at in trace["fires"]:
        begun = [shown for shown, start, _ in trace["expected"] if start < at]
        arrow = tag("path", d=f"M{x(at)} {_BOTTOM}V28l-4-7h8l-4 7")
        words = tag("text", str(name)[:_LONGEST_NAME], x=x(at), y=14)
        marks.append(tag("g.fire" if begun[-1:] == [name] else "g.fire.false", arrow, words))
    for second in range(_MARK_S, int(seconds - 1), _MARK_S):
        marks.append(tag("text", f"{second} s", x=x(second), y=_HEIGHT - 4))
    about = "A sensor's samples, with the motions that were made and the events that fired"
    return tag(
        "svg.stream", *marks, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=about
    )


def _stream(training: dict[str, Any]) -> list[Element]:
    if not training.get("stream") or not (events := training["events"])["expected"]:
        return []
    delay = "" if events["delay_s"] is None else f", {from_the_end(events['delay_s'])}"
    faults = (f"{int(events[kind])} {kind}" for kind in ("wrong", "missed", "repeated"))
    headlines = [
        headline(
            "Fired once and right",
            f"{int(events['hit'])} of {int(events['expected'])}",
            ", ".join(faults),
            *(
                tag("p.note", own_words(name), f": {int(own['hit'])} of {int(own['expected'])}")
                for name, own in dict(events.get("by_label", {})).items()
            ),
        ),
        headline(
            "False fires",
            f"{60 * events['false_per_minute']:.1f} an hour",
            f"{int(events['false'])} in {events['minutes']:.1f} minutes",
        ),
    ]
    note = (
        "Repeats that were held out from training, joined by made-up rest. A shaded stretch is a "
        f"motion or sound, named below it. An arrow is a fire{delay}; a wrong one is orange."
    )
    figure = tag("div.scroll", stream_figure(training["stream"]), tabindex=0)
    return [*headlines, section("stream", "What fires on a stream", note, figure, wide=True)]


def sounds(workspace: Workspace) -> list[Element]:
    classes: dict[str, list[Take]] = defaultdict(list)
    for take in workspace.takes.all():
        if take.is_sound and take.samples is not None:
            classes[take.label].append(take)
    if not classes:
        return []
    model = workspace.find("model")
    rate_hz = next(iter(classes.values()))[0].rate_hz
    input = Input(1, 2, 1, rate_hz, ("audio",), ("counts",)).suited("sound", None, None)
    if model and model.input.front_end.hears and model.input.units == input.units:
        input = model.input
    assert isinstance(input.front_end, Sound) and input.rate_hz

    items = [
        tag("li", tag("h3", own_words(label)), tag("div", *_pictures(input, classes[label])))
        for label in sorted(classes)[:_MOST_CLASSES]
    ]
    edges = input.front_end.edges_hz(input)
    note = (
        f"Each picture is {input.window / input.rate_hz:.2f} s wide, and runs from "
        f"{edges[0, 0]:.0f} Hz at the bottom to {edges[-1, 1]:,.0f} Hz at the top. A shade is "
        f"{LAYER_DB} dB, counted from the picture's loudest point."
    )
    if len(classes) > _MOST_CLASSES:
        note += f" The first {_MOST_CLASSES} of {len(classes)} classes are shown."
    return [section("sounds", "What the board hears", note, tag("ul", *items))]


def _pictures(input: Input, takes: list[Take]) -> list[Element]:
    """Spectrograms from takes far apart, or from several repeats where the takes are few."""
    chosen = takes[:: max(1, len(takes) // _EACH)][:_EACH]
    rate_hz, pictures = input.rate_hz or 0, []
    for take in chosen:
        samples = integers(take, input)[: int(_SEARCHED_S * rate_hz), 0]
        repeats = find_repeats(samples, rate_hz)[: -(-_EACH // len(chosen))]
        clips = [around(samples, sum(span) // 2, input.window, rate_hz) for span in repeats]
        windows = np.array(clips)[..., None] if clips else centred(input, [samples])
        frames = input.observe(windows).frames
        assert frames is not None
        pictures += [_spectrogram(each, take.source or take.id) for each in frames]
    return pictures[:_EACH]


def _spectrogram(frames: Array, source: str) -> Element:
    box = {"viewBox": "0 0 {} {}".format(*frames.shape), "preserveAspectRatio": "none"}
    shades = layers(frames * _OCTAVE_DB / STEPS, floor=0)
    return tag("svg", tag("title", source), *shades, role="img", **box)
