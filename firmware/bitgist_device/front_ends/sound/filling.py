"""The part of the sound front end that stays in RAM."""

from bitgist_device.front_ends import FrontEnd
from bitgist_device.hints import Program


class Filling(FrontEnd):
    """Gives no window until it holds the frames of enough hops."""

    def start(self, append: "Program", hops: int) -> None:
        self._append, self._hops, self._held = append, hops, 0
        self.advance = self._advance

    def _advance(self) -> bool:
        self._append()
        self._held = min(self._held + 1, self._hops)
        return self._held == self._hops

    def clear(self) -> None:
        FrontEnd.clear(self)
        self._held = 0
