"""The names that only annotations use. The build removes each import of them from compiled code.

MicroPython has no `typing`, and importing the real classes would hold their modules in RAM.
"""
# ruff: noqa: F401

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
    from typing import Any, BinaryIO

    from bitgist_device.alarm_log import Log
    from bitgist_device.commands import Commands
    from bitgist_device.console import Console
    from bitgist_device.feeding import Feed
    from bitgist_device.fleet.notebook import Notebook
    from bitgist_device.fleet.signing import Key
    from bitgist_device.front_ends import FrontEnd
    from bitgist_device.kernels import Tier
    from bitgist_device.kernels.viper_types import object, ptr8, ptr16, ptr32, uint
    from bitgist_device.lanes import Lane, Stage
    from bitgist_device.outbox import Outbox
    from bitgist_device.pipeline import Pipeline
    from bitgist_device.sampler import Sampler
    from bitgist_device.sensors import Sensor
    from bitgist_device.store import File, Store
    from bitgist_device.streams import Streams
    from bitgist_device.sums import Sums
    from bitgist_device.upload import Upload
    from bitgist_shared.alarm_rule import AlarmRule
    from bitgist_shared.container import Sections
    from bitgist_shared.decisions import Decision
    from bitgist_shared.decisions.alarm import Decision as Alarm
    from bitgist_shared.inputs import InputView
    from bitgist_shared.ladders import LaddersView
    from bitgist_shared.models import LayeredView, ModelView
    from bitgist_shared.motifs import MotifsView
    from bitgist_shared.sketchers import CentroidsView, SketcherView
    from bitgist_shared.state_list import StateList

    Job = tuple[Any, ...]
    Parts = dict[bytes, bytes]
    Pins = list[tuple[str, Callable[[int], object] | None]]  # for any alarm, and for danger
    Program = Callable[[], object]
    Routes = Sequence[tuple[int, int, int, int]]
    Spans = tuple[tuple[int, int, bytes], ...]  # start, stop, and what is sent instead, or zeros
    Terms = tuple[str, int, int, int]  # the slot, and the length, CRC and proof of its spare file
    Values = array[int] | memoryview
else:

    def __getattr__(name: str) -> None:
        if name.startswith("_"):
            raise AttributeError(name)
