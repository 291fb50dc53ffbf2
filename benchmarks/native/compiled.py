"""The peers as native MicroPython modules, with the labels that each must give."""

import copy
from math import isqrt
from pathlib import Path

import numpy as np
from peers import Forest, Perceptron

from bitgist._core.input import Input
from native.building import build_module, c_array, c_defines

with np.errstate():  # emlearn makes NumPy raise on every underflow
    import emlearn

HERE = Path(__file__).parent
Built = tuple[bytes, np.ndarray]

_SCORE_UNIT = 1 / 1024


def forest(peer: Forest, shape: Input, features: np.ndarray, micropython: Path) -> Built:
    trees = copy.deepcopy(peer.trees)
    for tree in trees.estimators_:
        # scikit-learn goes left if x <= t, and emlearn if x < int(t).
        tree.tree_.threshold[:] = np.floor(tree.tree_.threshold) + 1
    converted = emlearn.convert(trees, method="inline", dtype=_c_type(features))
    source = converted.save(name="forest", include_proba=False)
    source += "\n#define predict(features) forest_predict(features, FEATURES)\n"
    return _build({"peer.h": source}, shape, features, micropython), peer.predict(features)


def perceptron(peer: Perceptron, shape: Input, features: np.ndarray, micropython: Path) -> Built:
    (hidden, hidden_scales, hidden_biases, input_step), last = peer.layers
    output, output_scales, output_biases, hidden_step = last
    side = 0 if len(hidden) == features.shape[1] else isqrt(len(hidden))
    values = features.astype(np.int64)
    if side:
        values = values.reshape(-1, side, 2, side, 2).sum(axis=(2, 4)).reshape(len(values), -1)
    gains = 1 / (peer.spread * input_step)
    scalings = {
        "input": _fixed(gains / (4 if side else 1), -peer.centre * gains, 1020 if side else 32768),
        "hidden": _fixed(
            hidden_scales * input_step / hidden_step, hidden_biases / hidden_step, _reach(hidden)
        ),
        "output": _fixed(
            output_scales * hidden_step / _SCORE_UNIT, output_biases / _SCORE_UNIT, _reach(output)
        ),
    }
    values = np.clip(_scaled(values, scalings["input"]), -127, 127)
    values = np.clip(_scaled(values @ hidden, scalings["hidden"]), 0, 127)
    labels = _scaled(values @ output, scalings["output"]).argmax(axis=1)

    sizes = {"INPUTS": len(hidden), "HIDDEN": len(output), "CLASSES": output.shape[1]}
    lines = [c_defines(**sizes, POOLED_SIDE=side)]
    lines += [c_array("scaling_t", f"{name}_scaling", rows) for name, rows in scalings.items()]
    lines += [c_array("int8_t", "hidden_weights", hidden.T.ravel())]
    lines += [c_array("int8_t", "output_weights", output.T.ravel())]
    headers = {"model.h": "\n".join(lines), "peer.h": '#include "perceptron.c"\n'}
    return _build(headers, shape, features, micropython), labels


def _reach(weights: np.ndarray) -> np.ndarray:
    return 127 * np.abs(weights.astype(np.int64)).sum(axis=0)


def _fixed(gains: np.ndarray, offsets: np.ndarray, reach: np.ndarray | int) -> np.ndarray:
    """Rows of (gain, offset, shift), as precise as 32 bits allow for values within `reach`."""
    shifts = np.floor(30.9 - np.log2(gains * reach + np.abs(offsets) + 1))
    scaled = np.rint([gains * 2**shifts, (offsets + 0.5) * 2**shifts, shifts])
    return scaled.T.astype(np.int64)


def _scaled(values: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    gains, offsets, shifts = scaling.T
    return (values * gains + offsets) >> shifts


def _c_type(features: np.ndarray) -> str:
    return f"{features.dtype}_t"


def _build(headers: dict[str, str], shape: Input, features: np.ndarray, micropython: Path) -> bytes:
    sizes = c_defines(WINDOW=shape.window, CHANNELS=shape.channels, FEATURES=shape.n_features)
    headers["shape.h"] = f"{sizes}typedef {_c_type(features)} feature_t;\n"
    return build_module(HERE / "module.c", headers, micropython)
