"""The page's markup, tables and SVG charts. It is built as a tree, so users' text stays text."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from bitgist._core.arrays import Array

Child = Element | str | None

STYLE = """
.chart { display: block; width: 100%; height: 17rem; font-size: 12px; }
.chart svg { overflow: visible; }
.chart text { fill: var(--soft); }
.chart path {
  fill: none; stroke: var(--hue); stroke-width: 2; stroke-linejoin: round;
  vector-effect: non-scaling-stroke;
}
.chart circle { fill: var(--hue); }
.chart .limit { stroke: var(--wrong); stroke-width: 1.5; stroke-dasharray: 5 4; }
"""
HUES = 7
_LEFT, _WIDTH, _TOP, _HEIGHT = 0.13, 0.81, 0.04, 0.86
_TICKS = 5

WIDEST_TABLE = 30  # classes
_MOST_NUMBERED = 30  # classes on the map
_SHADES = 5
_SIDE, _MARGIN, _BADGE = 340, 14, 8  # of the map
_SPARSE = 400  # with fewer dots than this, each is drawn larger
_HUES = 7
# Drawn around the current point. Their number is prime to the hues', so 35 classes differ.
_SHAPES = (
    "m-2.5 0a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0",
    "m0-3.2 3 5.4h-6z",
    "m-2.2-2.2h4.4v4.4h-4.4z",
    "m0-3.2 3.2 3.2-3.2 3.2-3.2-3.2z",
    "m0 3.2 3-5.4h-6z",
)


def tag(kind: str, /, *children: Child, **attributes: object) -> Element:
    """`tag("p.note", ...)` has the class "note"; `aria_label=` is written aria-label."""
    name, *classes = kind.split(".")
    element = Element(name, {key.replace("_", "-"): str(each) for key, each in attributes.items()})
    if classes:
        element.set("class", " ".join(classes))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + child
        elif child:
            element.text = (element.text or "") + child
    return element


def section(name: str, title: str, *children: Child) -> Element:
    return tag("section", tag("h2", title), *children, id=name)


def headline(title: str, value: str, note: str, *more: Child) -> Element:
    return tag("div", tag("h2", title), tag("p.figure", value), tag("p.note", note), *more)


def own_words(text: str) -> Element:
    """A label or file name. One that runs right to left must not reorder its neighbours."""
    return tag("bdi", text)


def percent(share: float, digits: int = 0) -> str:
    """Never rounded to a flat 0% or 100%, which would claim too much."""
    step = 10**-digits
    if 0 < 100 * share < step:
        return f"<{step:g}%"
    if 100 - step < 100 * share < 100:
        return f">{100 - step:g}%"
    return f"{share:.{digits}%}"


def kilobytes(size: int) -> str:
    return f"{size} B" if size < 1024 else f"{size / 1024:,.1f} KB"


def lines(
    description: str,
    series: Mapping[int, Array],
    across: Sequence[tuple[float, str]],
    unit: str,
    *,
    limit: float | None = None,
) -> Element:
    """`series` holds (x, y) rows by hue, and `across` the ticks. With a limit, y starts at 0."""
    every = np.concatenate(list(series.values()))
    heights = every[:, 1] if limit is None else np.append(every[:, 1], (0, limit))
    ticks = round_steps(heights.min(), heights.max())
    low = np.array([every[:, 0].min(), ticks[0]])
    size = np.array([np.ptp(every[:, 0]) or 1, ticks[-1] - ticks[0]])

    def x(value: float) -> str:
        return f"{_LEFT + _WIDTH * (value - low[0]) / size[0]:.2%}"

    def y(value: float) -> str:
        return f"{_TOP + _HEIGHT * (1 - (value - low[1]) / size[1]):.2%}"

    left, right = f"{_LEFT:.0%}", f"{_LEFT + _WIDTH:.0%}"
    parts = [tag("text", text, x=x(at), y="100%", dy=-6) for at, text in across]
    for tick in ticks:
        parts.append(tag("line.grid", x1=left, x2=right, y1=y(tick), y2=y(tick)))
        parts.append(tag("text.tick", f"{tick:g} {unit}".strip(), x=left, y=y(tick), dx=-6, dy=4))
    paths = []
    for hue, rows in series.items():
        points = " ".join(f"{a:.1f} {1000 - b:.1f}" for a, b in 1000 * (rows - low) / size)
        paths.append(tag(f"path.hue{hue % HUES}", d=f"M{points}"))
        if limit is not None:
            parts += [tag(f"circle.hue{hue % HUES}", cx=x(a), cy=y(b), r=3.5) for a, b in rows]
    if limit is not None:
        parts.append(tag("line.limit", x1=left, x2=right, y1=y(limit), y2=y(limit)))
    box = {"x": left, "y": f"{_TOP:.0%}", "width": f"{_WIDTH:.0%}", "height": f"{_HEIGHT:.0%}"}
    plot = tag("svg", *paths, viewBox="0 0 1000 1000", preserveAspectRatio="none", **box)
    return tag("svg.chart", *parts, plot, role="img", aria_label=description)


def round_steps(low: float, high: float) -> list[float]:
    """A few round numbers, evenly spaced, that enclose these two."""
    rough = (high - low or 1) / _TICKS
    decade = 10 ** np.floor(np.log10(rough))
    step = next(each * decade for each in (1, 2, 5, 10) if each * decade >= rough)
    first = int(np.floor(low / step))
    return [float(n * step) for n in range(first, max(first + 1, int(np.ceil(high / step))) + 1)]


def bar(share: float, kind: str = "right") -> Element:
    return tag("div.bar", tag(f"div.{kind}", style=f"width:{share:.1%}"))


def interval_bar(accuracy: float, low: float, high: float) -> Element:
    """On a scale from 0 to 100%."""
    span = tag("div.span", style=f"left:{low:.1%};width:{high - low:.1%}")
    return tag("div.bar.interval", span, tag("div.point", style=f"left:{accuracy:.1%}"))


def _shades(confusion: Array) -> Array:
    """0 for no window. By the square root of the row's share, so that rare mistakes show."""
    shares = confusion / np.maximum(1, confusion.sum(axis=1, keepdims=True))
    return np.asarray(np.ceil(_SHADES * np.sqrt(shares)).astype(int))


def confusion_table(classes: Sequence[str], confusion: Array) -> Element:
    numbers = (tag("th", str(n), scope="col", title=name) for n, name in enumerate(classes, 1))
    rows = [tag("tr", tag("th.corner", "was ↓ called\xa0→"), *numbers, tag("th", "right"))]
    for true, (name, shades) in enumerate(zip(classes, _shades(confusion), strict=True)):
        counts = confusion[true]
        cells = (
            tag(f"td.{'right' if called == true else 'wrong'}.shade{shade}", str(count or "·"))
            for called, (count, shade) in enumerate(zip(counts, shades, strict=True))
        )
        label = tag("div", tag("b", str(true + 1)), own_words(name))
        head = tag("th", label, scope="row", title=name)
        recall = percent(counts[true] / counts.sum()) if counts.any() else "n/a"
        rows.append(tag("tr", head, *cells, tag("td.recall", recall)))
    return tag("div.scroll", tag("table.confusion", *rows), tabindex=0)


def confusion_image(confusion: Array) -> Element:
    """For more classes than a table can hold: one square a cell, one path a shade."""
    count, shades = len(confusion), _shades(confusion)
    diagonal = np.eye(count, dtype=bool)
    paths = [
        tag(
            f"path.{kind}.shade{shade}",
            d="".join(f"M{x} {y}h1v1h-1z" for y, x in np.argwhere(cells & (shades == shade))),
        )
        for kind, cells in (("right", diagonal), ("wrong", ~diagonal))
        for shade in range(1, _SHADES + 1)
    ]
    image = _image("svg.frame.cells", "Confusion matrix", *paths, viewBox=f"0 0 {count} {count}")
    return _with_axes(image, f"called: class 1 to {count} →", f"← was: class 1 to {count}")


def marker(index: int) -> Element:
    """A class's mark on the map, for a legend."""
    shape = tag(f"path.hue{index % _HUES}", d="M0 0" + _SHAPES[index % len(_SHAPES)])
    return tag("svg.marker", shape, viewBox="-4 -4 8 8", aria_hidden="true")


def scatter(dots: dict[int, Array], explained: tuple[float, float]) -> Element:
    """Each class's dots, by its index. Both axes have one scale, so that distances are true."""
    every = np.concatenate(list(dots.values()))
    middle, reach = (every.min(axis=0) + every.max(axis=0)) / 2, np.ptp(every, axis=0)
    scale = (_SIDE - 2 * _MARGIN) / reach.max()
    size = np.maximum(reach * scale + 2 * _MARGIN, _SIDE * 0.6)
    marks, badges, taken = [], [], list[Array]()
    for index, own in dots.items():
        places = (own - middle) * scale * (1, -1) + size / 2
        path = "".join(f"M{x:.1f} {y:.1f}{_SHAPES[index % len(_SHAPES)]}" for x, y in places)
        marks.append(tag(f"path.dots.class{index}.hue{index % _HUES}", d=path))
        if len(dots) <= _MOST_NUMBERED:
            taken.append(_badge_place(places, taken))
            badge = tag("circle", r=_BADGE), tag("text", str(index + 1))
            shift = "translate({:.0f} {:.0f})".format(*taken[-1])
            badges.append(tag(f"g.badge.class{index}.hue{index % _HUES}", *badge, transform=shift))
    box = "0 0 {:.0f} {:.0f}".format(*size)
    kind = "svg.frame.map" + ".sparse" * (len(every) < _SPARSE)
    image = _image(kind, "Map of the codes by class", *marks, *badges, viewBox=box)
    across, up = map(percent, explained)
    return _with_axes(image, f"component 1: {across} of the variance", f"component 2: {up}")


def _badge_place(places: Array, taken: list[Array]) -> Array:
    """Where a class's dots are thickest, clear of other badges if any of them is."""
    crowd = (np.linalg.norm(places[:, None] - places, axis=2) < 4 * _BADGE).sum(axis=1)
    for other in taken:
        crowd -= len(places) * (np.linalg.norm(places - other, axis=1) < 2.2 * _BADGE)
    return np.asarray(places[crowd.argmax()])


def picking_rules(classes: int) -> str:
    """The style that lets a legend's buttons pick a class out of the map, with no script."""
    picked = ",".join(f"#codes:has(#pick{i}:checked) .map .class{i}" for i in range(classes))
    return f"{picked}{{opacity:1;--dot:var(--hue);stroke-width:1.2}}" if picked else ""


def size_curve(sizes: Sequence[tuple[int, float]], interval: Sequence[float]) -> Element:
    """Placed by percentages, so that it stretches to any width while its text does not."""
    shares = [*(accuracy for _, accuracy in sizes), *interval]
    step = next(s for s in (1, 2, 5, 10, 20, 25) if 100 * (max(shares) - min(shares)) <= 4 * s)
    top = max(step, step * math.ceil(100 * max(shares) / step))
    bottom = min(top - step, step * math.floor(100 * min(shares) / step))
    xs = [f"{across:.1%}" for across in np.linspace(0.23, 0.89, len(sizes))]

    def y(share: float) -> str:
        return f"{0.12 + 0.76 * (top - 100 * share) / (top - bottom):.1%}"

    parts = []
    for tick in range(bottom, top + 1, step):
        parts.append(tag("line.grid", x1=38, x2="100%", y1=y(tick / 100), y2=y(tick / 100)))
        parts.append(tag("text.tick", f"{tick}%", x=32, y=y(tick / 100), dy=4))
    if interval:
        parts.append(tag("line.span", x1=xs[-1], x2=xs[-1], y1=y(interval[0]), y2=y(interval[1])))
    ys = [y(accuracy) for _, accuracy in sizes]
    for i in range(1, len(sizes)):
        parts.append(tag("line.curve", x1=xs[i - 1], y1=ys[i - 1], x2=xs[i], y2=ys[i]))
    spoken = []
    for (size, accuracy), across, up in zip(sizes, xs, ys, strict=True):
        parts.append(tag("circle", cx=across, cy=up, r=4.5))
        parts.append(tag("text.value", percent(accuracy, 1), x=across, y=up, dy=-11))
        parts.append(tag("text", kilobytes(size), x=across, y="100%", dy=-6))
        spoken.append(f"{percent(accuracy, 1)} at {kilobytes(size)}")
    return _image("svg.sizes", ", ".join(spoken), *parts)


def _image(kind: str, description: str, *parts: Element, **attributes: object) -> Element:
    return tag(kind, *parts, role="img", aria_label=description, **attributes)


def _with_axes(image: Element, across: str, up: str) -> Element:
    return tag("div.axes", tag("span.up", up), image, tag("span.across", across))


class Part(NamedTuple):
    sections: Sequence[Element]
    headlines: Sequence[Element] = ()
    style: str = ""  # CSS, which must hold none of the user's text
