"""Draws docs/events.svg: the demo's stream of made-up gestures, and what a model fires on it."""

import re
import tempfile
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import tostring

import numpy as np

from bitgist._classify.scoring import (
    NOTHING,
    Expected,
    LabelledSignal,
    fires_of,
    trace_of,
    unbroken,
)
from bitgist._cli.main import main
from bitgist._commands import demo
from bitgist._folder.workspace import Workspace
from bitgist._report.charts import tag
from bitgist._report.events import stream_figure

COLOURS = {"soft": "#596272", "well": "#eef0f4", "right": "#0067a5", "wrong": "#b84a00"}
HUES = ("#0072b2", "#e69f00", "#009e73")

with tempfile.TemporaryDirectory() as folder:
    demo.write_gestures(Path(folder))
    main(["-C", folder, "import", f"{folder}/train"])
    main(["-C", folder, "train", "--events"])
    model = Workspace(Path(folder)).load("model")

parts = []
for name, rows in demo.perform(demo.STREAM, demo.STREAM_SEED):
    label = model.classes.index(name) if name in model.classes else NOTHING
    shown = [Expected(label, 0, len(rows))] * (name != "idle")
    parts.append(LabelledSignal(model.input.quantise(np.asarray(rows)), shown))
stream = unbroken(parts)
figure = stream_figure(trace_of(model, stream, fires_of(model.follow(stream.samples))))

# Not every viewer of SVG knows CSS variables.
sheet = files("bitgist._report").joinpath("style.css").read_text("utf-8")
style = "".join(re.findall(r"^\.stream .*\n", sheet, re.MULTILINE))
style = style.replace("var(--mark)", COLOURS["right"]).replace("stroke: var(--hue);", "")
style = re.sub(r"var\(--(\w+)\)", lambda found: COLOURS[found[1]], style)
style += "".join(f".hue{index} {{ stroke: {hue}; }}\n" for index, hue in enumerate(HUES))
style += "svg { font-family: sans-serif; }\n"
figure.insert(0, tag("style", style))
figure.insert(1, tag("path", d="M0 0h1000v200h-1000z", fill="#fff"))
figure.set("xmlns", "http://www.w3.org/2000/svg")
(Path(__file__).parents[1] / "docs/events.svg").write_bytes(tostring(figure) + b"\n")
