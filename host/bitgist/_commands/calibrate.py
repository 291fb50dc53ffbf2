"""`calibrate`: gathering feature vectors from a board, a replay or the folder's takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._board.client import Client
from bitgist._board.stream import require_sensor
from bitgist._board.virtual import Replay
from bitgist._classify.codes import design_encoder
from bitgist._cluster.design import CALIBRATION_VECTORS, design_sketcher
from bitgist._commands import encoders, slots
from bitgist._commands.encoders import FOR_MACHINES, for_machine
from bitgist._commands.session import Session
from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._folder.takes import Take, checked_label
from bitgist._folder.windows import Shape, cut, evenly, fit_input
from bitgist._importers.table import ReadOptions

_BRIEF_S, _UNLABELLED_S = 5, 30
_FEWEST_WINDOWS = {"vibration": 1.5, "process": 8}  # that do not overlap
_MOST_SAMPLES = 1 << 21  # in all the windows that are calibrated on


@dataclass
class CalibrateFlags:
    """The flags of `calibrate`."""

    labels: Sequence[str] = ()
    seconds: float | None = None
    replay: Path | None = None
    window: int | None = None
    hop: int | None = None
    features: str | None = None
    far: bool = True
    method: str = "softmax"
    seed: int = 0
    again: bool = False  # set aside what the present encoder recorded

    def __post_init__(self) -> None:
        self.labels = list(dict.fromkeys(map(checked_label, self.labels)))


def calibrate(session: Session, flags: CalibrateFlags, options: ReadOptions) -> dict[str, Any]:
    """Design the folder's encoders from a short look at every class, or at a machine."""
    workspace = session.workspace
    coded = encoders.count_coded(workspace)
    if coded and not flags.again and (flags.labels or flags.features not in FOR_MACHINES):
        raise BitgistError(
            f"{coded} takes and tallies were recorded with the present encoder, and mean nothing "
            "to another; just `record` more, or use --again to set them aside and start afresh"
        )
    stored = encoders.kindred_takes(workspace, _asked(flags))
    if replayed := session.replayed(flags.replay, options):
        encoder = from_replay(session, flags, replayed)
    elif stored and not flags.labels and session.port in (None, "virtual"):
        input, windows = _shown_by(session, flags, stored)
        encoder = _design(session, flags, None, input, input.extract(windows))
    else:
        encoder = from_sensor(session, flags, flags.seconds)
    shape = encoder.input
    return {
        "encoder": (
            workspace.load("sketcher") if _only_sketches(session, flags, shape) else encoder
        ).hash,
        "bits": encoder.n_bits,
        # Scripts from before --features expect a count under this key.
        "features": shape.front_end.title if flags.features else shape.n_features,
        "front_end": shape.front_end.title,
        "feature_count": shape.n_features,
        "window": shape.window,
        "hop": shape.hop,
    }


def from_sensor(session: Session, flags: CalibrateFlags, seconds: float | None) -> Encoder:
    client, labels = session.client, flags.labels
    sensor = require_sensor(client.status())
    asked = _asked(flags) if labels else encoders.unlabelled(_asked(flags), sensor["rate_hz"])
    input = encoders.sensor_input(sensor, asked)
    session.keep_alarm(input)
    prompts = [f"Calibrating: show {label!r}" for label in labels] or [
        "Calibrating: show everything that the board should know, or let the machine run"
    ]
    seconds = seconds or (_BRIEF_S if labels else _UNLABELLED_S)
    share = max(1, CALIBRATION_VECTORS // len(prompts))
    seconds = max(
        seconds, _FEWEST_WINDOWS.get(input.front_end.name, 0) * input.window / sensor["rate_hz"]
    )
    # A brief look needs close windows to give enough vectors; a long one keeps only some.
    samples = max(seconds * sensor["rate_hz"] - input.window, 0)
    hop = int(np.clip(math.ceil(samples / share), max(1, input.window // 8), input.window))
    if input.front_end.picks_window or (client.armed() and not session.disarm):
        hop = input.hop
    looking, count, heard = replace(input, hop=hop), int(samples // hop) + 1, []
    with encoders.with_window_shape(client, looking):
        for prompt in prompts:
            session.reporter.count_down(f"{prompt}, for {seconds:g} s.")
            with session.meter("Calibrating") as show:
                heard.append(encoders.hear_features(client, looking, count, show, share))
    return _design(session, flags, client, input, np.concatenate(heard))


def from_replay(session: Session, flags: CalibrateFlags, takes: list[Take]) -> Encoder:
    """The virtual sensor shows a little of every take, as a person would."""
    rate_hz = None if flags.labels else takes[0].rate_hz
    stored = encoders.kindred_takes(session.workspace, _asked(flags), rate_hz)
    input, windows = _shown_by(session, flags, takes + stored)
    session.keep_alarm(input)
    if for_machine(input):  # whose windows are too long to play one by one
        return _design(session, flags, session.client, input, input.extract(windows))
    with session.playing(Replay(input, list(windows))) as client:
        with encoders.with_window_shape(client, input), session.meter("Calibrating") as show:
            features = encoders.hear_features(client, input, len(windows), show)
        return _design(session, flags, client, input, features)


def _asked(flags: CalibrateFlags) -> Shape:
    """Frames of motion are for motifs. What is calibrated beside them is the summary."""
    return Shape(
        flags.window, flags.hop, "summary" if flags.features == "motion" else flags.features
    )


def _shown_by(session: Session, flags: CalibrateFlags, takes: list[Take]) -> tuple[Input, Array]:
    """An input that suits these takes, and a fair sample of their windows."""
    asked = _asked(flags)
    if len({take.label for take in takes}) == 1 and not takes[0].vectors:
        asked = encoders.unlabelled(asked, takes[0].rate_hz)
    with session.notes() as notify:
        input = fit_input(takes, asked, notify)
        input = encoders.for_takes(input, asked, [take.rows for take in takes])
        count = int(np.clip(_MOST_SAMPLES // input.window, 8, CALIBRATION_VECTORS))
        return input, np.concatenate(evenly(cut(takes, input, notify), count))


def _only_sketches(session: Session, flags: CalibrateFlags, input: Input) -> bool:
    """Whether a machine is being calibrated in a folder whose takes need their own encoder."""
    taught = session.workspace.takes.all() or session.workspace.tallies()
    return for_machine(input) and bool(taught) and not (flags.labels or flags.again)


def _design(
    session: Session, flags: CalibrateFlags, client: Client | None, input: Input, features: Array
) -> Encoder:
    workspace, sketcher = session.workspace, None
    encoder = design_encoder(input, features, seed=flags.seed, method=flags.method)
    if not (flags.labels and encoders.spares_sketcher(workspace, input)):
        sketcher = design_sketcher(input, features, seed=flags.seed, far=flags.far)
        workspace.replace("sketcher", sketcher)
    if not _only_sketches(session, flags, input):
        encoders.adopt(workspace, encoder)
    if client and sketcher:
        slots.start_sketching(client, workspace, sketcher, session.reporter.note)
    session.reporter.say(
        f"Calibrated on {len(features)} windows of {input.window} x {input.channels} samples: "
        f"{input.n_features} features become {encoder.n_bits} bits."
    )
    return encoder
