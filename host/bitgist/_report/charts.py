"""The page's markup, tables and SVG charts. It is built as a tree, so users' text stays text."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from xml.etree.ElementTree import Element

import numpy as np

from bitgist._core.arrays import Array
from bitgist._folder.takes import Take

Child = Element | str | None

WIDEST_TABLE = 30  # classes
FASTEST_LINES_HZ = 400  # a faster signal is drawn as a spectrogram
LEAST_SPANS = {"g": 0.5, "dps": 100}  # of a plot, so that rest looks like rest

_LEFT, _WIDTH, _TOP, _HEIGHT = 0.13, 0.8, 0.08, 0.82  # of a chart
_TICKS = 5
_MOST_NUMBERED = 30  # classes on the map
_SHADES = 5
_SIDE, _MARGIN, _BADGE = 340, 14, 8  # of the map
_SPARSE = 400  # with fewer dots than this, each is drawn larger
_HUES = 7
_COLUMNS, _BANDS, _BLOCK_S = 120, 36, 0.025  # of a take's picture
_LAYERS, LAYER_DB = 7, 6
# Drawn around the current point. Their number is prime to the hues', so 35 classes differ.
_SHAPES = (
    "m-2.5 0a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0",
    "m0-3.2 3 5.4h-6z",
    "m-2.2-2.2h4.4v4.4h-4.4z",
    "m0-3.2 3.2 3.2-3.2 3.2-3.2-3.2z",
    "m0 3.2 3-5.4h-6z",
)


def tag(kind: str, /, *children: Child, **attributes: object) -> Element:
    """An element. `tag("p.note", ...)` has the class "note"; `aria_label=` is aria-label."""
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


def section(name: str, title: str, note: Child, *children: Child, wide: bool = False) -> Element:
    """A card of the page. A `note` that is text becomes its first paragraph."""
    first = tag("p.note", note) if isinstance(note, str) else note
    return tag("section" + ".wide" * wide, tag("h2", title), first, *children, id=name)


def headline(title: str, value: str, note: str, *more: Child) -> Element:
    """A tile at the top of the page."""
    return tag("div", tag("h2", title), tag("p.figure", value), tag("p.note", note), *more)


def row(name: Child, amount: str, *below: Child) -> Element:
    """An item of a `ul.rows`. A `name` that is text is the user's own, and text below is a note."""
    head = tag("strong", own_words(name)) if isinstance(name, str) else name
    rest = (tag("p.note", own_words(each)) if isinstance(each, str) else each for each in below)
    return tag("li", head, tag("span.amount", amount), *rest)


def remarks(kind: str, texts: Iterable[str]) -> list[Element]:
    """Items for the page's list of warnings and advice."""
    return [tag("li", tag(f"span.flag.{kind}", kind), tag("span", str(text))) for text in texts]


def stale(cause: str | None, command: str) -> list[Element]:
    """The item for the page's list of what is out of date, if there is a cause."""
    remedy = " Run ", tag("code", f"bitgist {command}"), "."
    return [tag("li.stale", tag("span", cause), *remedy)] if cause else []


def own_words(text: str) -> Element:
    """A label or file name. One that runs right to left must not reorder its neighbours."""
    return tag("bdi", str(text))


def percent(share: float, digits: int = 0) -> str:
    """A share in percent, never rounded to a flat 0% or 100%, which would claim too much."""
    if not 0 <= round(share, 6) <= 1:
        raise ValueError(f"{share} is no share")
    step = 10**-digits
    if 0 < 100 * share < step:
        return f"<{step:g}%"
    if 100 - step < 100 * share < 100:
        return f">{100 - step:g}%"
    return f"{share:.{digits}%}"


def kilobytes(size: int) -> str:
    if size < 1:
        raise ValueError(f"{size} is no size")
    return f"{size} B" if size < 1024 else f"{size / 1024:,.1f} KB"


def chart(
    description: str,
    series: Mapping[int, Array],
    across: Sequence[tuple[float, str]],
    unit: str = "",
    *,
    dots: bool = False,
    limit: float | None = None,
    band: Sequence[float] = (),
    values: Sequence[str] = (),
) -> Element:
    """A line chart, placed by percentages so that it stretches while its text does not.

    `series` holds (x, y) rows by hue, and `across` the ticks. A `limit` is dashed, and starts y at
    0. A `band` spans two heights at the right edge. `values` are written over the points.
    """
    every = np.concatenate(list(series.values()))
    heights = [*every[:, 1], *band, *(() if limit is None else (0, limit))]
    ticks = _round_steps(min(heights), max(heights))
    low = np.array([every[:, 0].min(), ticks[0]])
    size = np.array([np.ptp(every[:, 0]) or 1, ticks[-1] - ticks[0]])

    def x(value: float) -> str:
        return f"{_LEFT + _WIDTH * (value - low[0]) / size[0]:.2%}"

    def y(value: float) -> str:
        return f"{_TOP + _HEIGHT * (1 - (value - low[1]) / size[1]):.2%}"

    left, right = f"{_LEFT:.0%}", f"{_LEFT + _WIDTH:.0%}"
    parts = []
    for tick in ticks:
        parts.append(tag("line.grid", x1=left, x2=right, y1=y(tick), y2=y(tick)))
        parts.append(tag("text.tick", f"{tick:g}{unit}", x=left, y=y(tick), dx=-10, dy=4))
    if limit is not None:
        parts.append(tag("line.limit", x1=left, x2=right, y1=y(limit), y2=y(limit)))
    if band:
        parts.append(tag("line.span", x1=right, x2=right, y1=y(band[0]), y2=y(band[1])))
    paths = []
    for hue, rows in series.items():
        points = " ".join(f"{a:.1f} {1000 - b:.1f}" for a, b in 1000 * (rows - low) / size)
        paths.append(tag(f"path.hue{hue % _HUES}", d=f"M{points}"))
        if dots:
            parts += [tag(f"circle.hue{hue % _HUES}", cx=x(a), cy=y(b), r=3.5) for a, b in rows]
    box = {"x": left, "y": f"{_TOP:.0%}", "width": f"{_WIDTH:.0%}", "height": f"{_HEIGHT:.0%}"}
    parts.append(tag("svg", *paths, viewBox="0 0 1000 1000", preserveAspectRatio="none", **box))
    for index, (at, text) in enumerate(across):
        if values:
            parts.append(tag("text.value", values[index], x=x(at), y=y(every[index, 1]), dy=-11))
        parts.append(tag("text", text, x=x(at), y="100%", dy=-6))
    return _image("svg.chart", description, *parts)


def _round_steps(low: float, high: float) -> list[float]:
    """A few round numbers, evenly spaced, that enclose these two."""
    low -= low == high  # downwards, so that a level 100% is the top
    rough = (high - low) / _TICKS
    decade = 10 ** np.floor(np.log10(rough))
    step = next(each * decade for each in (1, 2, 5, 10) if each * decade >= rough)
    first = int(np.floor(low / step))
    return [float(n * step) for n in range(first, int(np.ceil(high / step)) + 1)]


def spectrogram(samples: Array, rate_hz: float, count: int) -> tuple[Array, float]:
    """Decibels (count, bands) of evenly spaced blocks, and the lowest band's frequency."""
    size = min(len(samples), max(64, round(_BLOCK_S * rate_hz)))
    starts = np.linspace(0, len(samples) - size, count).astype(int)
    blocks = samples[starts[:, None] + np.arange(size)].astype(float)
    blocks = (blocks - blocks.mean(axis=1, keepdims=True)) * np.hanning(size)[:, None]
    powers = (np.abs(np.fft.rfft(blocks, axis=1)) ** 2).sum(axis=2)
    edges = np.unique(np.geomspace(1, max(1, size / 2.2), _BANDS).astype(int)) % powers.shape[1]
    return 10 * np.log10(np.add.reduceat(powers, edges, axis=1) / size + 1e-12), rate_hz / size


def layers(decibels: Array, floor: float = -np.inf) -> list[Element]:
    """A line for each run of columns that reach a shade. Shades lie on top of each other."""
    paths = []
    for shade in range(1, _LAYERS + 1):
        loud, lines = decibels > max(floor, decibels.max() - shade * LAYER_DB), []
        for row, band in enumerate(loud.T[::-1].tolist()):
            for reached, times in groupby(range(len(band)), band.__getitem__):
                run = list(times)
                lines += [f"M{run[0]} {row + 0.5}h{len(run)}"] * reached
        paths.append(tag("path.layer", d="".join(lines), opacity=f"{1 / (shade + 0.5):.2f}"))
    return paths


def signal(take: Take, repeats: Sequence[tuple[float, float]] = ()) -> Element:
    """A take as lines or a spectrogram, over a shade for each repeat."""
    rate_hz, height, marks = take.rate_hz or 1, 100, []
    if take.samples is not None and take.rows > 1 and rate_hz > FASTEST_LINES_HZ:
        levels = spectrogram(take.samples, rate_hz, _COLUMNS)[0]
        height, marks = levels.shape[1], layers(levels)
    elif take.samples is not None and take.rows > 1:
        rows = take.samples[:: 1 + take.rows // (4 * _COLUMNS), :_HUES].astype(float)
        rows, units = rows - rows.mean(axis=0), np.array(take.units[:_HUES])
        across = np.linspace(0, _COLUMNS, len(rows))
        for hue, unit in enumerate(units):
            alike = rows[:, units == unit] if unit else rows[:, hue]
            up = 50 - 46 * rows[:, hue] / max(np.abs(alike).max(), LEAST_SPANS.get(unit, 1e-30))
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, up, strict=True))
            marks.append(tag(f"polyline.hue{hue}", points=points))
    spans = np.reshape(repeats, (-1, 2)) * rate_hz * _COLUMNS / max(1, take.rows)
    shades = [tag("rect", x=f"{a:.1f}", width=f"{b - a:.1f}", height=height) for a, b in spans]
    box = {"viewBox": f"0 0 {_COLUMNS} {height}", "preserveAspectRatio": "none"}
    return _image("svg.signal", "The take's signal", *shades, *marks, **box)


def bar(share: float, kind: str = "right") -> Element:
    return tag("div.bar", tag(f"div.{kind}", style=f"width:{share:.1%}"))


def interval_bar(accuracy: float, low: float, high: float) -> Element:
    """An accuracy within its interval, on a scale from 0 to 100%."""
    span = tag("div.span", style=f"left:{low:.1%};width:{high - low:.1%}")
    return tag("div.bar.interval", span, tag("div.point", style=f"left:{accuracy:.1%}"))


def _shades(confusion: Array) -> Array:
    """Each cell's shade, by the square root of its row's share, so that rare mistakes show."""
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
    """A confusion matrix as squares, for more classes than a table can hold."""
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


def scatter(dots: dict[int, Array], explained: Array) -> Element:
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


def _image(kind: str, description: str, *parts: Element, **attributes: object) -> Element:
    return tag(kind, *parts, role="img", aria_label=description, **attributes)


def _with_axes(image: Element, across: str, up: str) -> Element:
    return tag("div.axes", tag("span.up", up), image, tag("span.across", across))
