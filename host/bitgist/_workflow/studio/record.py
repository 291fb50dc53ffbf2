"""Recording each label in turn, as codes, samples or a tally."""

from typing import Any

from bitgist._board.client import Client
from bitgist._board.stream import require_sensor
from bitgist._errors import BitgistError
from bitgist._files.takes import Take
from bitgist._learn.encoder import Encoder
from bitgist._learn.training import outside_calibration
from bitgist._workflow import boards, calibrating
from bitgist._workflow.recording import ENDLESS, Recorder, raw_input
from bitgist._workflow.session import Session
from bitgist._workflow.studio import calibrate
from bitgist._workflow.studio.plan import TAKE_S, Plan
from bitgist._workflow.studio.repeats import record_events
from bitgist._workflow.windowing import Shape

Entries = list[dict[str, Any]]


def record(session: Session, plan: Plan) -> dict[str, Any]:
    """What `record --json` prints. A folder that has no encoder yet is calibrated first."""
    if plan.way == "events":
        return record_events(session, plan)
    if encoder := session.workspace.find("encoder"):
        Shape(plan.window, plan.hop).require_fits(encoder.input)
    replayed = session.replayed(plan.replay, plan.reading)
    if encoder:
        session.keep_alarm(raw_input(encoder.input) if plan.way == "raw" else encoder)
    if replayed:
        return {"takes": _from_replay(session, plan, encoder, replayed)}
    return {"takes": _from_sensor(session, plan, encoder)}


def _from_sensor(session: Session, plan: Plan, encoder: Encoder | None) -> Entries:
    rate_hz = require_sensor(session.client.status())["rate_hz"]
    encoder = encoder or calibrate.from_sensor(session, plan, None)
    _prepare(session, session.client, encoder)
    windows = _windows(plan, encoder, plan.seconds or TAKE_S, rate_hz)
    recorder = Recorder(session.client, session.workspace, encoder, session.audience.warn)
    entries = []
    for label in plan.turns(session):
        entries += _one(session, plan, recorder, label, windows)
    return entries


def _from_replay(
    session: Session, plan: Plan, encoder: Encoder | None, takes: list[Take]
) -> Entries:
    shown = plan.shown(takes)
    encoder = encoder or calibrate.from_replay(session, plan, takes)
    windows = ENDLESS
    if plan.seconds:
        windows = _windows(plan, encoder, plan.seconds, encoder.input.rate_hz or 100)
    entries = []
    for label, own in shown.items():
        replay = session.replay_of(own, encoder.input)
        assert replay
        lengths = map(len, replay.takes)
        played = [t for t, rows in zip(own, lengths, strict=True) if rows >= encoder.input.window]
        with session.playing(replay) as client:
            _prepare(session, client, encoder)
            recorder = Recorder(client, session.workspace, encoder, session.audience.warn, played)
            entries += _one(session, plan, recorder, label, windows)
    return entries


def _prepare(session: Session, client: Client, encoder: Encoder) -> None:
    workspace, note = session.workspace, session.audience.note
    if sketcher := calibrating.sketcher_for(workspace, encoder.input, note):
        boards.start_sketching(client, workspace, sketcher, note)
    with session.audience.progress("Sending the encoder") as update:
        boards.ensure(client, "encoder", encoder, update)


def _windows(plan: Plan, encoder: Encoder, seconds: float, rate_hz: float) -> int:
    shape = encoder.input
    # A raw record holds one hop of samples, where a code stands for a whole window.
    first = shape.hop if plan.way == "raw" else shape.window
    if seconds * rate_hz < shape.window:
        raise BitgistError(
            f"a window takes {shape.window / rate_hz:.3g} s; record for longer with --seconds"
        )
    return min(int((seconds * rate_hz - first) // shape.hop) + 1, ENDLESS)


def _one(session: Session, plan: Plan, recorder: Recorder, label: str, most: int) -> Entries:
    tally = plan.way == "tally"
    with session.meter(label) as show:
        takes = [] if tally else recorder.takes(label, most, plan.way == "raw", show)
        counts = [recorder.tally(label, most, show)] if tally else []
    encoder, warnings = recorder.encoder, set()
    for take in takes:
        codes = take.codes
        if codes is None:
            windows = encoder.input.windows(take.samples)  # type: ignore[arg-type]
            codes = encoder.encode(encoder.input.features(windows))
        counts.append(len(codes))
        warnings.add(outside_calibration(encoder, codes) if len(codes) else None)
    if not sum(counts):
        raise BitgistError(
            f"no window of {label!r} came: a take needs {encoder.input.window} samples in a row"
        )
    for warning in sorted(filter(None, warnings))[:1]:
        session.audience.warn(f"{label!r}: {warning}")
    where = "a tally" if tally else f"{len(takes)} take{'s' * (len(takes) > 1)}"
    session.audience.say(f"{label}: {sum(counts)} windows in {where}")
    return [{"label": label, "windows": count} for count in counts]
