"""What happens to each window: its features go to every stage that is installed."""

import gc

from bitgist_device import routing, running, stages
from bitgist_device.outbox import Outbox
from bitgist_shared import container, messages, sums
from bitgist_shared.encoders import EncoderView
from bitgist_shared.inputs import InputView
from bitgist_shared.messages import COUNTER_MASK, NONE
from bitgist_shared.models import ModelView
from bitgist_shared.sketchers import CentroidsView, SketcherView

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bitgist_device.sensors import Sensor
    from bitgist_device.store import File, Store

_UPLOADED = messages.SLOTS[:5]


class Pipeline:
    """All stages share one window, so whatever was installed last decides its shape.

    What was made for another input stays in flash, idle, and `problems` says so.
    """

    def __init__(self, tier: "Any", store: "Store", sensor: "Sensor | None", board_id: bytes):
        self._tier, self._store, self._sensor, self._board_id = tier, store, sensor, board_id
        self.windows = 0
        self.breaks = 0
        self.verdict = bytearray(messages.VERDICT_BYTES)
        self._updating = False
        self.unload()

    def unload(self) -> None:
        self.input: InputView | None = None
        self.window: Any = None
        self.routed = False
        self.classifier: Any = None
        self.states: Any = None
        self.coder: Any = None
        self.sketching: Any = None
        self._tallying: Any = None
        self._tally_left = 0
        self.sums: dict[str, running.Running] = {}
        self.outbox: Outbox | None = None
        self.classes: list[str] = []
        self.state_names: list[str] = []
        self.problems: dict[str, str] = {}
        self.verdict[:] = bytes((NONE, 0, 0, NONE, NONE, 0, 0, 0))
        self._last = self._before_last = -1
        gc.collect()

    def load(self, trial: "tuple[str, File] | None" = None) -> None:
        """Build the stages from flash. An upload on trial takes its slot, and its faults raise."""
        self.unload()
        files = {slot: file for slot, file in self._store.files.items() if slot in _UPLOADED}
        if trial:
            files[trial[0]] = trial[1]
        if not files:
            return
        newest = trial[0] if trial else max(files, key=lambda slot: files[slot].counter)
        for slot in [newest] + [slot for slot in _UPLOADED if slot != newest and slot in files]:
            try:
                self._add(slot, files[slot], on_trial=bool(trial) and slot == newest)
            except (ValueError, MemoryError) as error:
                if trial and (slot == newest or isinstance(error, MemoryError)):
                    raise
                self.problems[slot] = str(error)
            gc.collect()
        if self._sensor and self.input:
            try:
                routes = routing.routes(self.input, self._sensor)
                self.window.route(routes, 2 * len(self._sensor.names), self._sensor.clip)
                self.routed = True
            except ValueError as error:
                if trial:
                    raise ValueError("not for this sensor: %s" % error)
                self.problems[newest] = "not for this sensor: %s" % error

    def _add(self, slot: str, file: "File", on_trial: bool) -> None:
        sections = self._open(slot, file)
        if slot == "model":
            model = ModelView(sections)
            self.classifier, self.classes = stages.Classifier(self.window, model), model.classes
        elif slot == "centroids":
            states = CentroidsView(sections)
            self.states, self.state_names = stages.States(self.window, states), states.names
        elif slot == "sketcher":
            view = SketcherView(sections)
            shape = view.dimensions, view.frequencies, view.far
            made_by = sections[b"HASH"]
            sketch = running.resume(self._store, "sketch", made_by) or running.begin(
                "sketch", made_by, self._board_id, sums.sketch_fields(*shape)
            )
            counters = sums.SketchSumsView(sketch.sections, *shape)
            self.sketching = stages.Sketching(self.window, view, counters)
            self.sums["sketch"] = sketch
        elif on_trial:  # otherwise an encoder takes RAM only while it is in use
            self.coder = stages.Coder(self.window, EncoderView(sections))

    def _open(self, slot: str, file: "File | None" = None) -> container.Sections:
        file = file or self._store.files.get(slot)
        if not file:
            raise ValueError("the board has no %s" % slot)
        sections = container.unpack(file.load(), messages.KINDS[messages.SLOTS.index(slot)])
        wanted = bytes(sections[b"INPT"])  # a copy, which lets an unused container be freed
        if not self.input:
            shape = InputView(container.Sections({b"INPT": memoryview(wanted)}))
            self.window = stages.Window(self._tier, shape)
            self.input = shape
        elif wanted != bytes(self.input.raw):
            raise ValueError("made for other windows than what was installed after it")
        return sections

    def listen(self, stream: int) -> None:
        self.outbox = self.coder = None
        if stream == messages.NOTHING:
            return
        shape = self.input
        if not (shape and self.routed):
            raise ValueError("; ".join(self.problems.values()) or "the board has nothing to sample")
        content, length = self.verdict, 0
        if stream == messages.FEATURES:
            content, length = self.window.features, 2 * shape.features
        elif stream == messages.SAMPLES:
            content, length = self.window.samples, 2 * shape.hop * shape.channels
        elif stream == messages.CODES:
            self.coder = stages.Coder(self.window, EncoderView(self._open("encoder")))
            content, length = self.coder.code, len(self.coder.code)
        elif stream == messages.LABELS:
            length = len(content)
        self.outbox = Outbox(self._tier, content, length, shape.hop)
        if stream != messages.LABELS:
            self.restart()  # a take holds nothing from before it began

    def tally(self, label: bytes, windows: int) -> None:
        sections = self._open("tallier")
        view = EncoderView(sections)
        fields = sums.tally_fields(view.groups, view.width)
        tally = running.begin("tally", sections[b"HASH"], self._board_id, fields, label)
        counters = sums.TallySumsView(tally.sections, view.groups, view.width)
        self._tallying = stages.Tallying(self.window, view, counters)
        self.sums["tally"] = tally
        self._tally_left = min(windows, COUNTER_MASK)
        self.restart()

    def stop_tally(self) -> None:
        self._tally_left = 0

    def forget_tally(self) -> None:
        self._tallying, self._tally_left = None, 0
        self.sums.pop("tally", None)

    def save(self) -> None:
        # Sums that Ctrl-C caught half-way through a window must not replace whole ones.
        if not self._updating:
            for each in self.sums.values():
                each.save(self._store)

    def restart(self) -> None:
        """Samples were lost: no window may span the gap."""
        self.breaks = (self.breaks + 1) & 255
        if self.window:
            self.window.clear()

    def drain(self) -> None:
        """Handle every whole window that is waiting."""
        window = self.window
        while True:
            window.extract()
            self.judge()
            self._steady()
            self.accumulate()
            if self.coder:
                self.coder.run()
            if self.outbox:
                self.outbox.add(self.windows, self.breaks)
            self.windows = (self.windows + 1) & COUNTER_MASK
            if not window.slide():
                return

    def judge(self) -> None:
        verdict = self.verdict
        stage = self.classifier
        if stage:
            stage.run()
            verdict[0], verdict[1], verdict[2] = stage.label, stage.confidence, stage.unknown
        stage = self.states
        if stage:
            stage.run()
            verdict[4] = stage.state
            verdict[6], verdict[7] = stage.anomaly & 255, stage.anomaly >> 8

    def accumulate(self) -> None:
        self._updating = True
        if self.sketching:
            self.sketching.run()
        if self._tally_left:
            self._tallying.run()
            self._tally_left -= 1
        self._updating = False

    def _steady(self) -> None:
        """The steady label moves to whatever two of the last three windows said."""
        now = NONE if self.verdict[2] else self.verdict[0]
        if self._last < 0 or now == self._last or now == self._before_last:
            self.verdict[3] = now
        self._last, self._before_last = now, self._last
