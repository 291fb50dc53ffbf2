"""Following a board's signal: the host computes from it what the board does, and keeps the last."""

from collections.abc import Generator
from contextlib import nullcontext
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from bitgist._board.stream import RecordStream, for_sound, require_sensor, sample_stream
from bitgist._classify.examples import softmax
from bitgist._cluster.baseline import Centroids
from bitgist._commands import slots
from bitgist._commands.session import Session
from bitgist._commands.takes import cut, describe, repeats_in
from bitgist._commands.watch import Deployed
from bitgist._core.arrays import Array
from bitgist._core.front_ends import Observed, Scan
from bitgist._core.model import Model, Verdict, decide
from bitgist._core.sensitivity import NearMisses
from bitgist._core.sketcher import Sketcher
from bitgist._errors import BitgistError
from bitgist._folder.inputs import Shape, in_blocks, sensor_input
from bitgist._folder.overlaps import recorded_now
from bitgist._folder.takes import Take, checked_label
from bitgist._folder.windows import take_of
from bitgist_shared import messages, verdicts
from bitgist_shared.decisions import peak

_KEPT_S = 4  # of signal before the latest window
_BEFORE_S = 1  # of that, with a fire
_REST_S = 0.5  # around a repeat


class Monitor:
    """Listens to what a board already runs, so that its model and its alarm never stop."""

    def __init__(self, session: Session) -> None:
        client, self._session = session.client, session
        if (encoder := slots.running(client, session.workspace, "encoder")) and encoder.n_bits == 1:
            client.drop("encoder")  # `with_window_shape` left it, when a cable was pulled
        running = {slot: slots.running(client, session.workspace, slot) for slot in slots.KINDS}
        self.status = client.status()
        sensor = require_sensor(self.status)
        self.model: Model | None = running["model"]
        self.centroids: Centroids | None = running["centroids"]
        self._sketcher: Sketcher | None = running["sketcher"]
        inputs = [item.input for item in running.values() if item]
        inputs += filter(None, [client.lesson()])
        self._blank = not inputs
        self.input = inputs[0] if inputs else in_blocks(sensor_input(sensor, Shape()))
        if self._blank and sensor_input(sensor, Shape()).front_end.hears:
            self.input = for_sound(client, self.input)
        # A front end that never holds a whole hop of samples sends its features.
        self.has_samples = self.input.layout.step == self.input.hop
        steps = {input.layout.step for input in inputs}
        if len(steps) > 1 or not all(input.front_end.judges_windows for input in inputs):
            raise BitgistError("the board's model cannot be followed live; train and deploy again")
        self.rate_hz: float = sensor["rate_hz"]
        self._recent, self._clock = np.empty((0, self.input.channels), np.int16), 0
        self.baseline = self.centroids and self.centroids.baseline
        self._alarm = self.baseline and self.baseline.rule().start(len(self.baseline.names))
        self._decision = self.model and self.model.rule.start(len(self.model.classes))
        self._near = self.model and self.model.rule.name == "peak" and NearMisses(self.model)

    def listen(self) -> Generator[dict[str, Any], None, None]:
        """A reading for each hop, and an empty one for each poll. A board's restart ends it."""
        client, input = self._session.client, self.input
        if self.has_samples:
            stream = sample_stream(client, input, messages.NEWEST)
        else:
            stream = RecordStream(client, messages.FEATURES, 2 * input.n_features, input)
        with slots.with_window_shape(client, input) if self._blank else nullcontext(), stream:
            for records in takewhile(lambda _: not stream.restarts, stream):
                if records and self._alarm:
                    self.status = client.status()
                for content, follows in records:
                    reading = self._reading(np.frombuffer(content, "<i2"), follows)
                    yield reading | {"clipping": stream.level >= 1}
                yield {}

    def stretch(self, whole: bool = False) -> Take:
        """The signal of the latest window, or all that is kept, as a take with no label yet."""
        if not len(self._recent):
            raise BitgistError("no samples have come from the board yet")
        rows = self._recent[0 if whole else -self.input.window - round(_BEFORE_S * self.rate_hz) :]
        fires = bool(self.model and self.model.fires)
        return replace(take_of("none", self.input, rows), source=recorded_now(), events=fires)

    def _reading(self, values: Array, follows: bool) -> dict[str, Any]:
        input = self.input
        self._clock += input.hop
        if not follows:
            self._recent = self._recent[:0]
            for decision in filter(None, [self._alarm, self._decision]):
                decision.gap()
        reading: dict[str, Any] = {"values": values}  # samples or features
        if self.has_samples:
            kept = input.window + round(_KEPT_S * self.rate_hz)
            self._recent = np.vstack([self._recent, values.reshape(-1, input.channels)])[-kept:]
            if len(self._recent) < input.window or not (self.model or self.centroids):
                return reading

        def scan(item: Model | Centroids | Sketcher) -> Scan:
            window = self._recent[None, -input.window :]
            seen = item.input.observe(window) if self.has_samples else Observed(values[None])
            return Scan(np.array([self._clock]), np.array([input.window]), seen)

        verdict, time = Verdict(), self._clock / self.rate_hz
        if sketcher := not self.model and self._sketcher:
            reading["bits"] = sketcher.bits(sketcher.reduce(scan(sketcher).observed.features))
        if self.model:
            verdict = self._label(self.model, scan(self.model), reading)
            reading["near"] = self._near and self._near.ended_by(verdict)
        if self.centroids:
            verdict = self._state(self.centroids, scan(self.centroids), verdict, reading)
        return reading | Deployed(self.model, self.centroids).reading(verdict, time)

    def _label(self, model: Model, scan: Scan, reading: dict[str, Any]) -> Verdict:
        """Also fills in the bits, and each class's percent of its threshold, or probability."""
        decision = self._decision
        assert decision
        judged, (features, frames) = model.judge_observed(scan.observed), scan.observed
        first = Verdict(*np.column_stack(judged[:3])[0].tolist())
        (verdict,) = decide(decision, [first], judged.scores, scan)
        if isinstance(decision, peak.Decision):
            scores, thresholds = np.array(decision.scores), np.array(decision.thresholds)
            leads = np.maximum(scores - scores[thresholds == 0].max(), 0)
            shares = {at: leads[at] / thresholds[at] for at in np.flatnonzero(thresholds).tolist()}
        else:
            shares = dict(enumerate(softmax(judged.scores * model.temperature)[0]))
        reading["bars"] = {model.classes[at]: int(100 * share) for at, share in shares.items()}
        if model.motifs and frames is not None:
            measured = model.motifs.measurements
            latest = measured.project(frames)[:, 0, -1]
            reading["bits"] = latest > np.median(measured.thresholds, axis=1)
        else:
            reading["bits"] = model.encoder.unpack(model.encoder.encode(features))
        return verdict

    def _state(
        self, centroids: Centroids, scan: Scan, verdict: Verdict, reading: dict[str, Any]
    ) -> Verdict:
        """The board says whether its alarm is raised, since that may be older than this stream."""
        states, anomalies = centroids.judge(scan.observed.features)
        verdict = verdict._replace(state=int(states[0]), anomaly=int(anomalies[0]))
        if not (self._alarm and self.baseline):
            return verdict
        points = centroids.reduce(scan.observed.features)
        (verdict,) = decide(self._alarm, [verdict], points, scan)
        scores = [("Warning: unlike any healthy state", verdict.anomaly)]
        if self.baseline.space.danger:
            scores += [("Danger: louder than them all", int(self.baseline.danger(points)[0]))]
        reading |= {"point": points[0], "scores": scores}
        raised = self.status["alarm"] == "raised"
        return verdict._replace(alarm=(verdict.alarm or verdicts.LEVELS.index("warning")) * raised)


def keep(session: Session, stretch: Take, label: str) -> dict[str, Any]:
    """Store a stretch of signal as a take. Of an event, only its last repeat is kept."""
    take = replace(stretch, label=checked_label(label))
    if take.events and len(repeats := repeats_in(take)) > 1:
        (_, before), (start, end) = repeats[-2:]
        take = cut(take, max(start - _REST_S, (before + start) / 2), end + _REST_S)
    session.workspace.takes.add(take)
    return {"takes": [describe(take)]}
