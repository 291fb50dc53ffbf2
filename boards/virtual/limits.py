"""Gives the virtual board a real board's heap, flash and serial port."""

import builtins
import gc
import os
import sys

import clock

from bitgist_shared.limits import SPARE_PIECES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FOLDER = "bitgist"
_UART_FIFO_BYTES = 128
_ENOSPC = 28
_open = open


def impose(limits: "dict[str, Any] | None", board: "Any") -> None:
    """Call this before the firmware is imported. The limits are what the firmware leaves."""
    if not limits:
        _extend("os", statvfs=lambda _: (4096,) * 5)
        return
    _extend("os", statvfs=Flash(limits).statvfs)
    board.port = Port(board.wire, limits)
    if limits["baud"]:
        board.PACING = limits["baud"], limits["tick_ms"]
    heap = Heap(limits["rooms"])
    _extend("gc", mem_free=heap.free)
    heap.watch()


class _Module:
    def __init__(self, module: object) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        return getattr(self._module, name)


def _extend(name: str, **functions: object) -> None:
    """MicroPython's own modules cannot be changed, but they can be stood in for."""
    module: Any = _Module({"os": os, "gc": gc}[name])
    for key, function in functions.items():
        setattr(module, key, function)
    sys.modules[name] = module


class Heap:
    """What a board would hold in RAM. This interpreter's own figures are for wider objects."""

    def __init__(self, rooms: "dict[str, tuple[int, float]]") -> None:
        self._rooms = rooms  # by front end: the heap for containers, and what a model's byte takes
        self._pipeline: Any = None

    def watch(self) -> None:
        from bitgist_device.pipeline import Pipeline

        set_up = Pipeline.set_up

        def limited(pipeline: Pipeline, function: str, *arguments: "Any") -> None:
            self._pipeline = pipeline
            set_up(pipeline, function, *arguments)
            if function == "rebuild" and self._room()[0] < self._held(*arguments):
                raise MemoryError

        Pipeline.set_up = limited  # type: ignore[assignment]

    def free(self) -> int:
        return max(0, self._room()[0] + sum(SPARE_PIECES) - self._held())

    def _room(self) -> "tuple[int, float]":
        used = b"".join(self._pipeline.fronts) if self._pipeline else b""
        rooms = self._rooms
        return min(rooms[name] for name in rooms if name == "summary" or name.encode() in used)

    def _held(self, *trial: "Any") -> int:
        if not self._pipeline:
            return 0
        files = self._pipeline.store.files | dict(trial)
        stages = self._pipeline.stages
        sizes = {slot: files[slot].length for slot in stages if slot in files}
        buffers = int(sizes.get("model", 0) * (self._room()[1] - 1))
        sums = [stage.sums.size for stage in stages.values() if stage.sums]
        return sum(sizes.values()) + buffers + sum(sums)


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
        return self._blocks - sum(
            -(-os.stat(path)[6] // self.block) for path in paths if path != but
        )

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
