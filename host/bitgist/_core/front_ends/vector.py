"""Vector data, which is its own features."""

from bitgist._core.arrays import Array
from bitgist._core.front_ends import FrontEnd, Observed
from bitgist._core.input import Input

_MOST_GUARDED = 400  # on wider vectors a guard costs more than the tables


class Vector(FrontEnd):
    name = "vector"
    implied = True

    def observe(self, input: Input, windows: Array) -> Observed:
        return Observed(windows[:, 0, :])

    def feature_names(self, input: Input, channels: list[str]) -> list[str]:
        given = input.names or ("",) * input.channels
        return [name or f"feature {index}" for index, name in enumerate(given)]

    def guarded(self, input: Input) -> int:
        return input.channels if input.channels <= _MOST_GUARDED else 0

    def cycles(self, input: Input) -> tuple[float, float]:
        return 0, 0
