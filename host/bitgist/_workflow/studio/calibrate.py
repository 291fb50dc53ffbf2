"""Gathering calibration vectors from a board, a replayed recording, or the folder's takes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bitgist._board.client import Client
from bitgist._board.stream import require_sensor
from bitgist._board.virtual import Replay
from bitgist._errors import BitgistError
from bitgist._files.takes import Take
from bitgist._learn.arrays import Array
from bitgist._learn.clustering import CALIBRATION_VECTORS, design_sketcher
from bitgist._learn.encoder import Encoder
from bitgist._learn.input import Input
from bitgist._learn.training import design_encoder
from bitgist._workflow import archives, boards, calibrating
from bitgist._workflow.calibrating import FOR_MACHINES, for_machine
from bitgist._workflow.session import Session
from bitgist._workflow.studio.plan import Plan
from bitgist._workflow.windowing import Shape, cut, evenly, fit_input

_BRIEF_S, _UNLABELLED_S = 5, 30
_FEWEST_WINDOWS = {"vibration": 1.5, "process": 8}  # that do not overlap
_MOST_SAMPLES = 1 << 21  # in all the windows that are calibrated on


def calibrate(session: Session, plan: Plan) -> dict[str, Any]:
    """What `calibrate --json` prints."""
    workspace = session.workspace
    coded = calibrating.count_coded(workspace)
    if coded and not plan.again and (plan.labels or plan.features not in FOR_MACHINES):
        raise BitgistError(
            f"{coded} takes and tallies were recorded with the present encoder, and mean nothing "
            "to another; just `record` more, or use --again to set them aside and start afresh"
        )
    stored = calibrating.kindred_takes(workspace, _asked(plan))
    if replayed := session.replayed(plan.replay, plan.reading):
        encoder = from_replay(session, plan, replayed)
    elif stored and not plan.labels and session.port in (None, "virtual"):
        input, windows = _shown_by(session, plan, stored)
        encoder = _design(session, plan, None, input, input.extract(windows))
    else:
        encoder = from_sensor(session, plan, plan.seconds)
    shape = encoder.input
    return {
        "encoder": (
            workspace.load("sketcher") if _only_sketches(session, plan, shape) else encoder
        ).hash,
        "bits": encoder.n_bits,
        # Scripts from before --features expect a count under this key.
        "features": shape.front_end.title if plan.features else shape.n_features,
        "front_end": shape.front_end.title,
        "feature_count": shape.n_features,
        "window": shape.window,
        "hop": shape.hop,
    }


def from_sensor(session: Session, plan: Plan, seconds: float | None) -> Encoder:
    client, labels = session.client, plan.labels
    sensor = require_sensor(client.status())
    asked = _asked(plan) if labels else archives.unlabelled(_asked(plan), sensor["rate_hz"])
    input = calibrating.sensor_input(sensor, asked)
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
    with calibrating.windows_shaped(client, looking):
        for prompt in prompts:
            session.audience.count_down(f"{prompt}, for {seconds:g} s.")
            with session.meter("Calibrating") as show:
                heard.append(calibrating.hear_features(client, looking, count, show, share))
    return _design(session, plan, client, input, np.concatenate(heard))


def from_replay(session: Session, plan: Plan, takes: list[Take]) -> Encoder:
    """The virtual sensor shows a little of every take, as a person would."""
    rate_hz = None if plan.labels else takes[0].rate_hz
    stored = calibrating.kindred_takes(session.workspace, _asked(plan), rate_hz)
    input, windows = _shown_by(session, plan, takes + stored)
    session.keep_alarm(input)
    if for_machine(input):  # whose windows are too long to play one by one
        return _design(session, plan, session.client, input, input.extract(windows))
    with session.playing(Replay(input, list(windows))) as client:
        with calibrating.windows_shaped(client, input), session.meter("Calibrating") as show:
            features = calibrating.hear_features(client, input, len(windows), show)
        return _design(session, plan, client, input, features)


def _asked(plan: Plan) -> Shape:
    """Frames of motion are for motifs. What is calibrated beside them is the summary."""
    return Shape(plan.window, plan.hop, "summary" if plan.features == "motion" else plan.features)


def _shown_by(session: Session, plan: Plan, takes: list[Take]) -> tuple[Input, Array]:
    """An input that suits these takes, and a fair sample of their windows."""
    asked = _asked(plan)
    if len({take.label for take in takes}) == 1 and not takes[0].vectors:
        asked = archives.unlabelled(asked, takes[0].rate_hz)
    with session.notes() as notify:
        input = fit_input(takes, asked, notify)
        input = archives.for_takes(input, asked, [take.rows for take in takes])
        count = int(np.clip(_MOST_SAMPLES // input.window, 8, CALIBRATION_VECTORS))
        return input, np.concatenate(evenly(cut(takes, input, notify), count))


def _only_sketches(session: Session, plan: Plan, input: Input) -> bool:
    """Whether a machine is being calibrated in a folder whose takes need their own encoder."""
    taught = session.workspace.takes.all() or session.workspace.tallies()
    return for_machine(input) and bool(taught) and not (plan.labels or plan.again)


def _design(
    session: Session, plan: Plan, client: Client | None, input: Input, features: Array
) -> Encoder:
    workspace, sketcher = session.workspace, None
    encoder = design_encoder(input, features, seed=plan.seed, method=plan.method)
    if not (plan.labels and calibrating.spares_sketcher(workspace, input)):
        sketcher = design_sketcher(input, features, seed=plan.seed, far=plan.far)
        workspace.replace("sketcher", sketcher)
    if not _only_sketches(session, plan, input):
        calibrating.adopt(workspace, encoder)
    if client and sketcher:
        boards.start_sketching(client, workspace, sketcher, session.audience.note)
    session.audience.say(
        f"Calibrated on {len(features)} windows of {input.window} x {input.channels} samples: "
        f"{input.n_features} features become {encoder.n_bits} bits."
    )
    return encoder
