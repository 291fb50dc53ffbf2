"""Gestures. A tick comes some 25 times a second, so plain Python serves on every tier."""

from bitgist_device.front_ends import FrontEnd
from bitgist_device.hints import Any, InputView, Tier
from bitgist_shared.front_ends.trigger import Segments


class Gesture(FrontEnd):
    def __init__(self, tier: "Tier", view: "InputView", block: int) -> None:
        super().__init__(tier, view, block)
        layout: Any = view.layout
        self._segments = Segments(layout, self.buffer.samples, self.frames)
        self.advance, self.extract = self._segments.push, self._extract

    def clear(self) -> None:
        super().clear()
        self._segments.reset()

    def _extract(self) -> None:
        self.length = self._segments.length()
        self._segments.resample()


build = Gesture
