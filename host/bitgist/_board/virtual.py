"""The virtual board's process: the real firmware, under MicroPython if there is one."""

import json
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from bitgist import _paths
from bitgist._board import catalog, sensors
from bitgist._board.catalog import Installation
from bitgist._board.flash import build, files, parts
from bitgist._board.link import TAKEN
from bitgist._core.arrays import Array
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._fleet.keys import Membership
from bitgist._words import counted
from bitgist_shared import limits

HEAP_BYTES = 8 << 20
_NOMINAL_HZ = 100  # for recordings whose rate is unknown
_START_S = 30
_FLASH = "virtual-board"


class Replay(NamedTuple):
    """What the virtual sensor plays. At speed 0 it plays once, as fast as the host listens."""

    input: Input
    takes: Sequence[Array]  # int16 (rows, channels), in the input's scale
    speed: float = 0


def flash_like(board: str, folder: Path, broker: bool) -> None:
    """From now on the folder's virtual board has this board's limits; with "virtual", none."""
    places = folder, folder / _FLASH
    if board != "virtual":
        kind = catalog.kind_named(board)
        blank = files.Space(kind.limits.block_bytes, kind.limits.flash_bytes, stored=0)
        found = parts.select(kind, build.Target(6, 3, kind.architecture), blank, "mpu6050", broker)
        for place in places:
            Installation(board, found.free_bytes, found.without, broker).save(place)
    elif catalog.load_installation(folder / _FLASH):
        for place in places:
            (place / "board.json").unlink(missing_ok=True)


class VirtualPort:
    """Starts the board. Its flash is kept in the working `folder`; without one it starts blank."""

    def __init__(
        self,
        folder: Path | None = None,
        replay: Replay | None = None,
        heap: int = HEAP_BYTES,
        membership: Membership | None = None,
    ) -> None:
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bitgist-")))
            usual = (folder or scratch) / _FLASH
            flash = membership.virtual_flash(usual) if membership else usual
            flash.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(flash / "lock", timeout=0))
            except Timeout:
                raise BitgistError(
                    f"another program is using the virtual board in {flash}; stop it, or wait"
                ) from None
            self._log = scratch / "log"
            with socket.create_server(("127.0.0.1", 0)) as server, self._log.open("w") as log:
                like = catalog.load_installation(usual)
                fleet = membership.virtual_settings(flash) if membership else {}
                plan = _write_plan(scratch, server.getsockname()[1], replay, heap, like, fleet)
                self.process = subprocess.Popen(
                    [*_interpreter(heap), _paths.BOARDS / "virtual" / "start.py", plan],
                    cwd=flash,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # Ctrl-C is for the host, which then shuts it down
                )
                stack.callback(self._stop)
                for _ in range(10 * _START_S):
                    if select.select([server], [], [], 0.1)[0] or self.process.poll() is not None:
                        break
                if not select.select([server], [], [], 0)[0]:
                    raise BitgistError(f"the virtual board did not start: {self._last_words()}")
                self.socket = stack.enter_context(server.accept()[0])
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._resources = stack.pop_all()

    def receive(self) -> bytes:
        if not select.select([self.socket], [], [], 0.005)[0]:
            return b""
        with suppress(ConnectionError):
            if data := self.socket.recv(65536):
                return data
        self._stop()
        raise OSError(f"its process ended: {self._last_words()}")

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def close(self) -> None:
        self._resources.close()

    def _stop(self) -> None:
        try:
            self.process.wait(10)  # with its socket closed, it saves its sums and ends
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def _last_words(self) -> str:
        lines = self._log.read_text(errors="replace").strip().splitlines()
        return " ".join(line.strip() for line in lines[-2:]) or "it said nothing"


def relay(board: VirtualPort, server: socket.socket) -> None:
    """Pass bytes between the board and one client at a time, until interrupted."""
    client: socket.socket | None = None
    while True:
        waiting = select.select([server, board.socket, *filter(None, [client])], [], [], 1)[0]
        if board.socket in waiting:
            data = board.receive()
            with suppress(OSError):
                if client:
                    client.sendall(data)
        if client and client in waiting:
            data = b""
            with suppress(OSError):
                data = client.recv(4096)
            board.send(data)
            if not data:
                client.close()
                client = None
        elif server in waiting:
            newcomer = server.accept()[0]
            newcomer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            newcomer.settimeout(1)
            if client:
                with newcomer, suppress(OSError):
                    newcomer.recv(4096)  # pyserial discards what comes before it writes
                    newcomer.sendall(TAKEN)
            else:
                client = newcomer


def _require_replayable(rate: float, channels: int) -> None:
    """The virtual board takes what some sensor of a real one could give."""
    if rate > limits.RATE_HZ and (channels > 1 or rate not in sensors.SOUND_RATES):
        raise BitgistError(
            f"no board samples {counted(channels, 'channel')} at {rate:g} Hz; a sensor goes up to "
            f"{limits.RATE_HZ} Hz, and a microphone gives one channel at 8000 or 16000, so "
            "resample the recording to one of those"
        )


def _interpreter(heap: int) -> list[str]:
    if micropython := shutil.which("micropython"):
        return [micropython, "-X", f"heapsize={heap}"]
    return [sys.executable, "-I", "-S", "-B"]


def _install(lib: Path, without: list[str]) -> None:
    absent = [part for part in without if part != "viper"]  # which stands in for the board's tier

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [n for n in names if parts.is_left_out(f"/{Path(folder).name}/{n}", absent)]

    for package in (_paths.SHARED, _paths.FIRMWARE / "bitgist_device"):
        shutil.copytree(package, lib / package.name, ignore=left_out)


def _write_plan(
    scratch: Path,
    port: int,
    replay: Replay | None,
    heap: int,
    like: Installation | None,
    fleet: dict[str, Any],
) -> Path:
    _install(scratch / "lib", like.without if like else [])
    folders = _paths.BOARDS / "virtual", scratch / "lib"
    plan: dict[str, Any] = {"port": port, "heap": heap, "replay": None, "limits": None}
    plan["fleet"] = fleet  # here, because the flash is in the working folder and these are secrets
    if like:
        plan["limits"] = {**asdict(like.kind.limits), "flash_bytes": like.flash_bytes}
        plan["limits"]["rooms"] = {
            name: catalog.room(like.kind, name, like.broker, like.tls)
            for name in catalog.FRONT_ENDS
        }
    plan["path"] = [str(folder.resolve()) for folder in folders]
    if replay:
        shape, samples = replay.input, scratch / "samples"
        _require_replayable(shape.rate_hz or _NOMINAL_HZ, shape.channels)
        with samples.open("wb") as file:
            file.writelines(take.astype("<i2").tobytes() for take in replay.takes)
        repeats = shape.channels // len(shape.scale)
        plan["speed"] = replay.speed
        plan["replay"] = {
            "samples": str(samples),
            "lengths": [len(take) for take in replay.takes],
            "names": shape.names or [""] * shape.channels,
            "units": shape.units or [""] * shape.channels,
            "scales": shape.scale * repeats,
            "offsets": shape.offset * repeats,
            "rate_hz": shape.rate_hz or _NOMINAL_HZ,
        }
    path = scratch / "plan.json"
    path.write_bytes(json.dumps(plan, ensure_ascii=False).encode())
    return path
