"""Gives the virtual board a real board's heap, flash and serial port."""

import builtins
import gc
import os
import sys

import clock

from bitgist_device.hints import Any
from bitgist_shared.limits import SPARE_PIECES

_FOLDER = "bitgist"
_UART_FIFO_BYTES = 128
_ENOSPC = 28
_open = open


def impose(limits: "dict[str, Any] | None", board: "Any") -> None:
    """Call this before the firmware is imported. The limits are what the firmware leaves."""
    _extend(os, statvfs=Flash(limits).statvfs if limits else lambda _: (4096,) * 5)
    if limits:
        board.port = Port(board.wire, limits)
        if limits["baud"]:
            board.PACING = limits["baud"], limits["tick_ms"]
        Heap(limits["rooms"]).watch()


def _extend(module: "Any", **functions: object) -> None:
    """MicroPython's own modules cannot be changed, but a class can stand in for one."""
    members = {name: getattr(module, name) for name in dir(module) if not name.startswith("__")}
    stand_in: Any = type(module.__name__, (), members | functions)
    sys.modules[module.__name__] = stand_in


class Heap:
    """What a board would hold in RAM. This interpreter's own figures are for wider objects."""

    def __init__(self, rooms: "dict[str, tuple[int, float]]") -> None:
        self._rooms = rooms  # by front end: the heap for containers, and what a model's byte takes
        self._pipeline: Any = None

    def watch(self) -> None:
        _extend(gc, mem_free=lambda: max(0, self._left() + sum(SPARE_PIECES)))
        from bitgist_device.pipeline import Pipeline

        set_up = Pipeline.set_up

        def limited(pipeline: Pipeline, function: str, *arguments: "Any") -> None:
            self._pipeline = pipeline
            set_up(pipeline, function, *arguments)
            if function == "rebuild" and self._left(*arguments) < 0:
                raise MemoryError

        Pipeline.set_up = limited  # type: ignore[assignment]

    def _left(self, *trial: "Any") -> int:
        pipeline, rooms = self._pipeline, self._rooms
        if not pipeline:
            return rooms["summary"][0]
        used = b"summary" + b"".join(pipeline.fronts)
        room, growth = min(rooms[name] for name in rooms if name.encode() in used)
        files = pipeline.store.files | dict(trial)
        sizes = {slot: files[slot].length for slot in pipeline.stages if slot in files}
        buffers = int(sizes.get("model", 0) * (growth - 1))
        sums = [stage.sums.size for stage in pipeline.stages.values() if stage.sums]
        return room - sum(sizes.values()) - buffers - sum(sums)


class Flash:
    """The firmware's folder, in which writing fails once its files take `flash_bytes`."""

    def __init__(self, limits: "dict[str, int]") -> None:
        self.block = limits["block_bytes"]
        self._blocks = limits["flash_bytes"] // self.block
        builtins.open = self._open  # type: ignore[assignment]

    def statvfs(self, _: str) -> "tuple[int, ...]":
        free = self.free_blocks()
        return self.block, self.block, self._blocks, free, free

    def free_blocks(self, but: str = "") -> int:
        # The small JSON files were counted with the firmware.
        paths = [_FOLDER + "/" + name for name in os.listdir(_FOLDER) if ".json" not in name]
        blocks = [-(-os.stat(path)[6] // self.block) for path in paths if path != but]
        return self._blocks - sum(blocks)

    def _open(self, path: str, mode: str = "r", **options: "Any") -> "Any":
        file = _open(path, mode, **options)
        return _File(self, path, file) if mode in ("wb", "ab") and _FOLDER in path else file


class _File:
    def __init__(self, flash: Flash, path: str, file: "Any") -> None:
        self._flash, self._path, self._file = flash, path, file
        self._size = os.stat(path)[6]
        self.flush, self.close = file.flush, file.close

    def __enter__(self) -> "_File":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, data: bytes) -> None:
        if self._size + len(data) > self._flash.block * self._flash.free_blocks(self._path):
            raise OSError(_ENOSPC)
        self._size += len(data)
        self._file.write(data)


class Port:
    """Wraps the wire. Its delays pass on the board's clock, and cost no real time."""

    def __init__(self, wire: "Any", limits: "dict[str, int]") -> None:
        self._wire, self._tick_us = wire, 1000 * limits["tick_ms"]
        self._kept = None if limits["flow_control"] else limits["input_bytes"]
        self._byte_us = 10_000_000 / limits["baud"] if limits["baud"] else 0
        self._empty_at = 0.0

    def ready(self, wait_ms: int) -> bool:
        found: bool = self._wire.ready(wait_ms)
        if wait_ms and not found:
            self._sleep_to_a_tick(clock.now_us())
        return found

    def read(self) -> bytes:
        return bytes(self._wire.read()[: self._kept])

    def write(self, data: bytes) -> None:
        self._empty_at = max(self._empty_at, clock.now_us()) + len(data) * self._byte_us
        room_at = int(self._empty_at - _UART_FIFO_BYTES * self._byte_us)
        if self._byte_us and room_at > clock.now_us():
            self._sleep_to_a_tick(room_at)
        self._wire.write(data)

    def _sleep_to_a_tick(self, not_before: int) -> None:
        if self._tick_us:
            clock.skip(max(0, not_before + -not_before % self._tick_us - clock.now_us()))
