"""The part of the sound front end that stays in RAM."""

from bitgist_device.front_ends import FrontEnd

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bitgist_device.kernels import Program


class Filling(FrontEnd):
    """Gives no window until it holds `count` frames."""

    measure: "Program" = int
    append: "Program" = int
    count = a_step = 0  # frames
    _held = 0

    def __init__(self, *arguments: "Any") -> None:
        super().__init__(*arguments)
        self.advance = self._advance

    def _advance(self) -> bool:
        self.measure()
        self.append()
        if self._held == self.count:
            self.fresh = self.a_step
            return True
        self._held += self.a_step
        self.fresh = self.count
        return self._held == self.count

    def clear(self) -> None:
        self.buffer.clear()
        self._held = 0
