"""The pictures, as tables and inline SVG. Their colours are in style.css."""

import math
from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np

from bitgist._learn.arrays import Array
from bitgist._report.markup import kilobytes, own_words, percent, tag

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
