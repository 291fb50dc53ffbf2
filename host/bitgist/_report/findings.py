"""What a working folder has to show, checked, and which of it is out of date."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.decomposition import PCA

from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder
from bitgist._core.merging import merge
from bitgist._core.model import Model
from bitgist._errors import BitgistError
from bitgist._folder.baselines import Baselines
from bitgist._folder.takes import Take
from bitgist._folder.windows import cut, evenly, features_of
from bitgist._folder.workspace import Workspace
from bitgist._words import counted

MOST_DOTS = 2100
_MOST_DOTS_A_CLASS = 400
_MOST_BITS = 4096
_REMEDY = "run `bitgist {}` again, or remove it"


class TakeScore(NamedTuple):
    id: str
    label: str
    source: str
    accuracy: float


class Training(NamedTuple):
    model: str  # the start of its SHA-256
    labels: dict[str, str]  # of every take that it was trained on, by id
    classes: tuple[str, ...]
    method: str
    model_bytes: int
    windows: int
    accuracy: float | None
    interval: tuple[float, ...]  # low and high; empty with no accuracy
    optimistic: bool
    unknown: float | None
    confusion: Array
    takes: list[TakeScore]  # those held out, the worst first
    sizes: list[tuple[int, float]]
    board: str
    expected_us: int
    warnings: list[str]
    advice: list[str]

    @classmethod
    def of(cls, data: dict[str, Any]) -> Self:
        classes, measured = tuple(map(str, data["classes"])), data["accuracy"] is not None
        low, high = data["interval"] if measured else (0, 0)
        return cls(
            str(data["model"]),
            dict(data["labels"]),
            classes,
            str(data["method"]),
            _count(data["model_bytes"]),
            _count(data["windows"]),
            _share(data["accuracy"]) if measured else None,
            (_share(low), _share(high)) if measured else (),
            bool(data["optimistic"]),
            _share(data["unknown"]) if measured else None,
            np.array(data["confusion"], np.uint32).reshape(len(classes), len(classes)).astype(int),
            [
                TakeScore(str(t["id"]), str(t["label"]), str(t["source"]), _share(t["accuracy"]))
                for t in data["takes"]
            ],
            [(_count(size), _share(accuracy)) for size, accuracy in data["sizes"]],
            str(data["board"]),
            int(data["expected_us"]),
            list(map(str, data["warnings"])),
            list(map(str, data["advice"])),
        )


class State(NamedTuple):
    name: str
    share: float
    description: str


class Clusters(NamedTuple):
    states: list[State]
    method: str
    windows: int
    encoder: str
    suggested: bool  # the number of states was not the user's choice
    warnings: list[str]

    @classmethod
    def of(cls, data: dict[str, Any]) -> Self:
        rows = zip(data["names"], data["weights"], data["descriptions"], strict=True)
        return cls(
            [State(str(name), _share(share), str(text)) for name, share, text in rows],
            str(data["method"]),
            _count(data["samples"]),
            str(data["encoder"]),
            bool(data["evidence"]),
            list(map(str, data["warnings"])),
        )


def _share(value: Any) -> float:
    if not 0 <= round(value, 6) <= 1:
        raise ValueError(value)
    return float(value)


def _count(value: Any) -> int:
    if not 1 <= value < 2**64:
        raise ValueError(value)
    return int(value)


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


class Holding(NamedTuple):
    """What the folder holds of one class."""

    takes: int
    windows: int
    tallied: int


class Stale(NamedTuple):
    cause: str
    command: str  # the remedy


@dataclass(frozen=True, eq=False)
class Findings:
    model: Model | None
    training: Training | None
    clusters: Clusters | None
    classes: dict[str, Holding]  # training's first, in the order of its confusion matrix
    takes: dict[str, Take]  # by id
    codes: CodeMap | None
    stale: list[Stale]
    warnings: list[str]


def gather(workspace: Workspace) -> Findings:
    model: Model | None = workspace.find("model")
    training = workspace.parse_json("training", Training.of, _REMEDY.format("train"))
    clusters = workspace.parse_json("clusters", Clusters.of, _REMEDY.format("cluster"))
    takes, tallied = {take.id: take for take in workspace.takes.all()}, _tallied(workspace)

    # A model's bits can be worked out only from samples; codes are all that other takes have.
    raw = all(take.samples is not None for take in takes.values())
    from_model = model is not None and model.encoder.groups > 0 and raw
    encoder = model.encoder if model and from_model else workspace.find("encoder")
    by_class, left_out = _windows(list(takes.values()), encoder)
    codes = lay_flat(encoder, by_class, from_model)

    trained = training.classes if training else model.classes if model else ()
    stored = Counter(take.label for take in takes.values())
    classes = {
        label: Holding(stored[label], sum(map(len, by_class.get(label, ()))), tallied[label])
        for label in (*trained, *sorted(stored | tallied))
    }
    cause = _stale_model(model, training)
    if training and not cause:
        windows = sum(held.windows + held.tallied for held in classes.values())
        cause = stale_takes(
            training, takes, windows if tallied and encoder and not left_out else None
        )
    stale = [Stale(cause, "bitgist train")] if cause else []
    if clusters and (cause := _stale_clusters(workspace, clusters)):
        stale.append(Stale(cause, "bitgist cluster"))
    warnings = [text for each in (training, clusters) if each for text in each.warnings]
    return Findings(model, training, clusters, classes, takes, codes, stale, warnings + left_out)


def _tallied(workspace: Workspace) -> Counter[str]:
    if not (tallies := workspace.tallies()):
        return Counter()
    merged = merge(list(tallies.values()), [str(path) for path in tallies])[0]
    return Counter(dict(zip(merged.labels, merged.windows.tolist(), strict=True)))


def _windows(
    takes: list[Take], encoder: Encoder | None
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
            for take, windows in zip(raw, cut(raw, encoder.input, lambda note: None), strict=True):
                by_class[take.label].append(windows)
        except BitgistError as error:
            left_out.append(f"the map leaves out the takes of raw samples: {error}")
    return by_class, left_out


def _stale_model(model: Model | None, training: Training | None) -> str | None:
    if not training:
        return "There is no training.json, so nothing here measures the model." if model else None
    if not model:
        return "The model that training.json describes is no longer in the folder."
    if model.fingerprint != training.model:
        return "training.json describes another model than model.bitgist."
    return None


def stale_takes(training: Training, takes: dict[str, Take], windows: int | None) -> str | None:
    then = training.labels
    changes = {
        "added": len(takes.keys() - then.keys()),
        "removed": len(then.keys() - takes.keys()),
        "relabelled": sum(then.get(id, take.label) != take.label for id, take in takes.items()),
    }
    if found := [f"{counted(count, 'take')} {how}" for how, count in changes.items() if count]:
        return f"Since the model was trained: {', '.join(found)}."
    if windows not in (None, training.windows):  # tallies have no ids to go by
        return (
            f"The model was trained on {training.windows:,} windows, and the folder's takes and "
            f"tallies now hold {windows:,}."
        )
    return None


def _stale_clusters(workspace: Workspace, clusters: Clusters) -> str | None:
    centroids = workspace.find("centroids")
    names = tuple(state.name for state in clusters.states)
    if centroids and (centroids.sketcher, centroids.names) != (clusters.encoder, names):
        return "clusters.json describes other centroids than centroids.bitgist."
    if (sketcher := workspace.find("sketcher")) and sketcher.hash != clusters.encoder:
        return "clusters.json comes from a sketch with another encoder than this folder's."
    if any(each.history for each in Baselines.load(workspace).records):  # it stays as learnt
        return None
    if workspace.sketch_paths() and (now := workspace.latest_sketch().windows) != clusters.windows:
        return (
            f"clusters.json comes from a sketch of {clusters.windows:,} windows, and this "
            f"folder's latest has {now:,}."
        )
    return None
