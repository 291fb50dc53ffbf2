"""The map of the codes: each window's bits, laid flat by their first two principal components."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element

import numpy as np
from sklearn.decomposition import PCA

from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder
from bitgist._errors import BitgistError
from bitgist._folder.takes import Take
from bitgist._folder.windows import cut, evenly, features_of
from bitgist._report import charts
from bitgist._report.charts import Child, own_words, section, tag
from bitgist._words import counted

MOST_DOTS = 2100
_MOST_DOTS_A_CLASS = 400
_MOST_BITS = 4096
_OWN_BITS = "of the model's own bits. It learnt from these takes, so new ones may lie less tidily"


def windows_by_class(
    takes: Sequence[Take], encoder: Encoder | None
) -> tuple[dict[str, list[Array]], list[str]]:
    """Each class's takes as codes or as views of windows, and why any were left out."""
    by_class: dict[str, list[Array]] = defaultdict(list)
    left_out, foreign = [], 0
    for take in takes:
        if take.samples is None and take.codes is not None:
            if encoder and (take.encoder, take.codes.shape[1]) == (encoder.hash, encoder.groups):
                by_class[take.label].append(take.codes)
            else:
                foreign += 1
    if foreign:
        left_out.append(
            f"the map leaves out {counted(foreign, 'take')} whose encoder is not in this folder; "
            "put back the encoder.bitgist that recorded them"
        )
    if encoder and (raw := [take for take in takes if take.samples is not None]):
        try:
            for take, windows in zip(raw, cut(raw, encoder.input), strict=True):
                by_class[take.label].append(windows)
        except BitgistError as error:
            left_out.append(f"the map leaves out the takes of raw samples: {error}")
    return by_class, left_out


def code_map(
    encoder: Encoder, by_class: Mapping[str, list[Array]], classes: Sequence[str], from_model: bool
) -> Iterable[Element]:
    """The section, if the bits differ at all. Bits `from_model` were chosen with the labels."""
    counts = {label: sum(map(len, takes)) for label, takes in by_class.items()}
    if not (shown := [label for label in classes if counts.get(label)]):
        return
    quota = min(_MOST_DOTS_A_CLASS, max(1, MOST_DOTS // len(shown)))
    parts = [_bits(encoder, evenly(by_class[label], quota)) for label in shown]
    bits = np.concatenate(parts).astype(np.float32)
    if min(bits.shape) < 2 or not np.ptp(bits, axis=0).any():
        return
    axes = PCA(2, svd_solver="randomized", random_state=0)
    places = np.split(axes.fit_transform(bits), np.cumsum(list(map(len, parts)))[:-1])
    dots = dict(zip(map(classes.index, shown), places, strict=True))
    buttons = [
        _button(f"pick{at}", charts.marker(at), tag("b", str(at + 1)), own_words(classes[at]))
        for at in dots
    ]
    kind = _OWN_BITS if from_model else "recorded bits, found without the labels"
    note = (
        f"{len(bits):,} of {sum(counts.values()):,} windows. The axes are the first two principal "
        f"components of {bits.shape[1]:,} {kind}. Classes that overlap here may still differ in "
        "other directions."
    )
    yield section(
        "codes",
        "Map of the codes",
        "A mark is a window. Choose a class below to pick it out.",
        charts.scatter(dots, axes.explained_variance_ratio_),
        tag("div.legend", _button("all", "all", checked=""), *buttons),
        tag("p.note", note),
        tag("style", _picking(dots)),
    )


def _bits(encoder: Encoder, takes: Sequence[Array]) -> Array:
    """Those of takes, each of which is codes (2-D) or windows (3-D)."""
    codes = [take for take in takes if take.ndim == 2]
    if raw := [take for take in takes if take.ndim == 3 and len(take)]:
        codes.append(encoder.encode(features_of(raw, encoder.input)))
    return encoder.unpack(np.concatenate(codes))[:, :: -(-encoder.n_bits // _MOST_BITS)].copy()


def _button(name: str, *children: Child, **state: str) -> Element:
    return tag("label", tag("input", type="radio", name="class", id=name, **state), *children)


def _picking(classes: Iterable[int]) -> str:
    """The style that lets a legend's buttons pick a class out of the map, with no script."""
    picked = ",".join(f"#codes:has(#pick{at}:checked) .map .class{at}" for at in classes)
    return f"{picked}{{opacity:1;--dot:var(--hue);stroke-width:1.2}}"
