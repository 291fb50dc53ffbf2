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

_NOMINAL_HZ = 100  # for recordings whose rate is unknown
_START_S = 30
_FLASH = "virtual-board"
_FOLDER = _paths.BOARDS / "virtual"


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
        heap: int = 8 << 20,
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
            like = catalog.load_installation(usual)
            _install(scratch / "lib", like.without if like else [])
            server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            plan = {
                "path": [str(_FOLDER.resolve()), str(scratch.resolve() / "lib")],
                "port": server.getsockname()[1],
                "heap": heap,
                "settings": membership.virtual_settings(flash) if membership else {},
                "limits": _limits(like) if like else None,
                "replay": _sensor(replay, scratch / "samples") if replay else None,
            }
            self._log = scratch / "log"
            # The plan may hold a password, so it goes in a file that has no name.
            with tempfile.TemporaryFile() as given, self._log.open("w") as log:
                given.write(json.dumps(plan, ensure_ascii=False).encode())
                given.seek(0)
                command = [*_interpreter(heap), str(_FOLDER / "start.py")]
                # In its own session, since Ctrl-C is for the host, which then shuts it down.
                self.process = subprocess.Popen(
                    command, cwd=flash, stdin=given, stdout=log, stderr=log, start_new_session=True
                )
            stack.callback(self._stop)
            self.socket = stack.enter_context(self._accept(server))
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._resources = stack.pop_all()

    def _accept(self, server: socket.socket) -> socket.socket:
        with server:
            for _ in range(10 * _START_S):
                if select.select([server], [], [], 0.1)[0]:
                    return server.accept()[0]
                if self.process.poll() is not None:
                    break
        raise BitgistError(f"the virtual board did not start: {self._last_words()}")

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


def _limits(like: Installation) -> dict[str, Any]:
    rooms = {name: like.heap(name) for name in catalog.FRONT_ENDS}
    return like.kind.limits._asdict() | {"flash_bytes": like.flash_bytes, "rooms": rooms}


def _sensor(replay: Replay, samples: Path) -> dict[str, Any]:
    """Write the samples and describe them, if some real sensor could give them."""
    shape, rate, channels = replay.input, replay.input.rate_hz or _NOMINAL_HZ, replay.input.channels
    if rate > limits.RATE_HZ and (channels > 1 or rate not in sensors.SOUND_RATES):
        raise BitgistError(
            f"no board samples {counted(channels, 'channel')} at {rate:g} Hz; a sensor goes up to "
            f"{limits.RATE_HZ} Hz, and a microphone gives one channel at 8000 or 16000, so "
            "resample the recording to one of those"
        )
    with samples.open("wb") as file:
        file.writelines(take.astype("<i2").tobytes() for take in replay.takes)
    repeats = channels // len(shape.scale)
    return {
        "samples": str(samples),
        "lengths": [len(take) for take in replay.takes],
        "names": shape.names or [""] * channels,
        "units": shape.units or [""] * channels,
        "scales": shape.scale * repeats,
        "offsets": shape.offset * repeats,
        "rate_hz": rate,
        "speed": replay.speed,
    }
