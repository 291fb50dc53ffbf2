"""What happens to each window: its features go to every stage that is installed."""

import gc

from bitgist_device import overlay
from bitgist_shared.messages import COUNTER_MASK, NONE, VERDICT_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bitgist_device.outbox import Outbox
    from bitgist_device.running import Running
    from bitgist_device.sensors import Sensor
    from bitgist_device.store import Store


class Pipeline:
    """A stage is a tier's program, or None. `loader` installs them."""

    def __init__(self, tier: "Any", store: "Store", sensor: "Sensor | None", board_id: bytes):
        self.tier, self.store, self.sensor, self.board_id = tier, store, sensor, board_id
        self.windows = 0
        self.breaks = 0
        self.verdict = bytearray(VERDICT_BYTES)
        self._updating = False
        self.unload()

    def unload(self) -> None:
        self.input = b""  # the INPT section that all stages share
        self.window: Any = None
        self.routed = False
        self.scalings: Any = None  # of pushed samples
        self.classifier: Any = None
        self.scores: Any = None
        self.states: Any = None
        self.coder: Any = None
        self.code: Any = None
        self.sketching: Any = None
        self.tallying: Any = None
        self.tally_left = 0
        self.sums: dict[str, Running] = {}
        self.outbox: Outbox | None = None
        self.classes: list[str] = []
        self.state_names: list[str] = []
        self.problems: dict[str, str] = {}
        self.verdict[:] = bytes((NONE, 0, 0, NONE, NONE, 0, 0, 0))
        self._last = self._before_last = -1
        gc.collect()

    def set_up(self, function: str, *arguments: object) -> None:
        """Call a function of `loader`."""
        try:
            getattr(overlay.load("loader"), function)(self, *arguments)
        finally:
            overlay.release()

    def save(self) -> None:
        # Sums that Ctrl-C caught half-way through a window must not replace whole ones.
        if not self._updating:
            for each in self.sums.values():
                each.save(self.store)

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
                self.coder()
            if self.outbox:
                self.outbox.add(self.windows, self.breaks)
            self.windows = (self.windows + 1) & COUNTER_MASK
            if not window.slide():
                return

    def judge(self) -> None:
        if self.classifier:
            self.classifier()
        if self.states:
            self.states()

    def accumulate(self) -> None:
        self._updating = True
        if self.sketching:
            self.sketching()
        if self.tally_left:
            self.tallying()
            self.tally_left -= 1
        self._updating = False

    def _steady(self) -> None:
        """The steady label moves to whatever two of the last three windows said."""
        now = NONE if self.verdict[2] else self.verdict[0]
        if self._last < 0 or now == self._last or now == self._before_last:
            self.verdict[3] = now
        self._last, self._before_last = now, self._last
