"""Recording the repeats of each label in turn, as events."""

from collections import Counter
from typing import Any

from bitgist._board.client import Client
from bitgist._board.stream import require_sensor
from bitgist._files.takes import Take
from bitgist._learn.input import Input
from bitgist._workflow.calibrating import sensor_input
from bitgist._workflow.repeats import RepeatRecorder, in_blocks
from bitgist._workflow.session import Session
from bitgist._workflow.studio.plan import Plan
from bitgist._workflow.windowing import Shape, fit_input


def record_events(session: Session, plan: Plan) -> dict[str, Any]:
    audience, entries = session.audience, list[dict[str, Any]]()
    failures: Counter[str] = Counter()

    def record(client: Client, input: Input, label: str, played: list[Take]) -> None:
        recorder = RepeatRecorder(
            client, session.workspace.takes, input, audience.cue, audience.warn, played, failures
        )
        if not played:
            advice = f"{recorder.resting.capitalize()} before and after each repeat."
            audience.count_down(f"Next is {label!r}. {advice}")
        takes = recorder.record(label, plan.takes, plan.seconds)
        audience.say(f"{label}: {len(takes)} take{'s' * (len(takes) > 1)}")
        entries.extend({"label": label, "windows": 1, "rows": take.rows} for take in takes)

    if replayed := session.replayed(plan.replay, plan.reading):
        with session.notes() as notify:
            input = in_blocks(fit_input(replayed, Shape(), notify))
        session.keep_alarm(input)
        for label, own in plan.shown(replayed).items():
            with session.playing(session.replay_of(own, input)) as client:
                record(client, input, label, own)
    else:
        input = in_blocks(sensor_input(require_sensor(session.client.status()), Shape()))
        session.keep_alarm(input)
        for label in plan.labels:
            record(session.client, input, label, [])
    return {"takes": entries, "missed": failures["missed"], "cut": failures["cut"]}
