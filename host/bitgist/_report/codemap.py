"""A fixed number of windows' codes, laid flat."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from bitgist._learn.arrays import Array
from bitgist._learn.encoder import Encoder
from bitgist._workflow.windowing import evenly, features_of

MOST_DOTS = 2100
_MOST_DOTS_A_CLASS = 400
_MOST_BITS = 4096


class CodeMap(NamedTuple):
    dots: dict[str, Array]  # (windows, 2) for each class
    explained: tuple[float, float]  # each axis's share of the bits' variance
    bits: int
    windows: int  # that the dots were drawn from
    from_model: bool  # the bits are the model's own, which were chosen with the labels


def lay_flat(
    encoder: Encoder, by_class: Mapping[str, Sequence[Array]], from_model: bool
) -> CodeMap | None:
    """Principal components of the bits. Each array is a take: codes (2-D) or windows (3-D)."""
    by_class = {label: takes for label, takes in by_class.items() if sum(map(len, takes))}
    if not by_class:
        return None
    quota = min(_MOST_DOTS_A_CLASS, max(1, MOST_DOTS // len(by_class)))
    parts = [_bits(encoder, evenly(takes, quota)) for takes in by_class.values()]
    bits = np.concatenate(parts).astype(np.float32)
    if min(bits.shape) < 2 or not np.ptp(bits, axis=0).any():
        return None
    axes = PCA(2, svd_solver="randomized", random_state=0)
    dots = np.split(axes.fit_transform(bits), np.cumsum(list(map(len, parts)))[:-1])
    across, up = axes.explained_variance_ratio_.tolist()
    windows = sum(len(take) for takes in by_class.values() for take in takes)
    by_label = dict(zip(by_class, dots, strict=True))
    return CodeMap(by_label, (across, up), bits.shape[1], windows, from_model)


def _bits(encoder: Encoder, takes: Sequence[Array]) -> Array:
    codes = [take for take in takes if take.ndim == 2]
    if raw := [take for take in takes if take.ndim == 3 and len(take)]:
        codes.append(encoder.encode(features_of(raw, encoder.input)))
    return encoder.unpack(np.concatenate(codes))[:, :: -(-encoder.n_bits // _MOST_BITS)].copy()
