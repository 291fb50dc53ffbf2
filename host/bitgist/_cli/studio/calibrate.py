"""Gathering calibration vectors from a board, a replayed recording, or the folder's takes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bitgist._board.client import Client
from bitgist._board.stream import require_sensor
from bitgist._board.virtual import Replay
from bitgist._cli import console, session
from bitgist._cli.command import Arguments, Outcome
from bitgist._cli.studio import cues
from bitgist._errors import BitgistError
from bitgist._files.takes import Take, checked_label
from bitgist._files.workspace import Workspace
from bitgist._learn.arrays import Array
from bitgist._learn.clustering import CALIBRATION_VECTORS
from bitgist._learn.encoder import Encoder
from bitgist._learn.input import Input
from bitgist._workflow import boards, calibrating
from bitgist._workflow.windowing import Shape, features_of, fit_input

_BRIEF_S, _UNLABELLED_S = 5, 30


def calibrate(args: Arguments) -> Outcome:
    workspace = Workspace(args.folder)
    labels = [checked_label(label) for label in args.labels]
    coded = sum(take.samples is None for take in workspace.takes.all()) + len(workspace.tallies())
    if coded and not args.again:
        raise BitgistError(
            f"{coded} takes and tallies were recorded with the present encoder, and mean nothing "
            "to another; just `record` more, or use --again to set them aside and start afresh"
        )
    replayed, stored = session.replayed(args), calibrating.raw_takes(workspace)
    if replayed:
        encoder = from_replay(args, workspace, replayed)
    elif stored and not labels and args.port in (None, "virtual"):
        with session.notes() as notify:
            input = fit_input(stored, Shape(args.window, args.hop), notify)
            features = features_of([calibrating.sample_windows(stored, input, notify)], input)
        encoder = _design(args, workspace, None, input, features)
    else:
        with session.board_of(args) as board:
            encoder = from_sensor(args, workspace, board._client, labels, args.seconds)
    shape = encoder.input
    data = {"encoder": encoder.hash, "bits": encoder.n_bits, "features": shape.n_features}
    record = session.with_port(args, "bitgist record LABEL...")
    step = f"{record}; or, without labels, let it run and then: bitgist sketch"
    return Outcome(data | {"window": shape.window, "hop": shape.hop}, step)


def from_sensor(
    args: Arguments,
    workspace: Workspace,
    client: Client,
    labels: Sequence[str],
    seconds: float | None = None,
) -> Encoder:
    sensor = require_sensor(client.status())
    input = calibrating.sensor_input(sensor, Shape(args.window, args.hop))
    prompts = [f"Calibrating: show {label!r}" for label in labels] or [
        "Calibrating: show everything that the board should know, or let the machine run"
    ]
    seconds = seconds or (_BRIEF_S if labels else _UNLABELLED_S)
    share = max(1, CALIBRATION_VECTORS // len(prompts))
    # A brief look needs close windows to give enough vectors; a long one keeps only some.
    samples = max(seconds * sensor["rate_hz"] - input.window, 0)
    hop = int(np.clip(math.ceil(samples / share), max(1, input.window // 8), input.window))
    looking, count, heard = replace(input, hop=hop), int(samples // hop) + 1, []
    with calibrating.windows_shaped(client, looking):
        for prompt in prompts:
            cues.count_down(f"{prompt}, for {seconds:g} s.")
            with cues.meter("Calibrating") as show:
                heard.append(calibrating.hear_features(client, looking, count, show, share))
    return _design(args, workspace, client, input, np.concatenate(heard))


def from_replay(args: Arguments, workspace: Workspace, takes: list[Take]) -> Encoder:
    """The virtual sensor shows a little of every take, as a person would."""
    takes = takes + calibrating.raw_takes(workspace)
    with session.notes() as notify:
        input = fit_input(takes, Shape(args.window, args.hop), notify)
        windows = calibrating.sample_windows(takes, input, notify)
    with session.board_of(args, Replay(input, list(windows))) as board:
        with calibrating.windows_shaped(board._client, input), cues.meter("Calibrating") as show:
            features = calibrating.hear_features(board._client, input, len(windows), show)
        return _design(args, workspace, board._client, input, features)


def _design(
    args: Arguments, workspace: Workspace, client: Client | None, input: Input, features: Array
) -> Encoder:
    encoder, sketcher = calibrating.design(
        workspace, input, features, seed=args.seed, method=args.method, far=args.far
    )
    if client:
        boards.start_sketching(client, workspace, sketcher, console.note)
    console.say(
        f"Calibrated on {len(features)} windows of {input.window} x {input.channels} samples: "
        f"{input.n_features} features become {encoder.n_bits} bits."
    )
    return encoder
