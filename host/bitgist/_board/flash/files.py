"""A board's files, brought up to date through its REPL."""

import json
import shutil
from base64 import b64decode
from binascii import crc32
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from platformdirs import user_data_path

from bitgist._board.flash.repl import Repl
from bitgist._errors import BitgistError
from bitgist._folder.atomic import write_atomically, writing
from bitgist._paths import BOARDS

# None if there is no such path, the names in a folder, or a file's checksum.
_LOOK = """def L(p):
 try:m=os.stat(p)[0]
 except OSError:return
 if m&0x4000:return os.listdir(p)
 k=0
 with open(p,'rb') as f:
  while d:=f.read(512):k=A.crc32(d,k)
 return k
"""

# Gathers a file in memory, and with its last piece writes it and reads it back. On littlefs a file
# changes only when it is closed, so it is wholly old or wholly new whenever the power goes.
_WRITE = """def W(p,at,size):
 global B
 if not at:B=None;B=bytearray(size)
 end=at+len(D);B[at:end]=D
 if end<size:return end,None
 try:f=open(p,'wb')
 except OSError:
  for i in range(len(p)):
   if p[i]=='/' and L(p[:i]) is None:os.mkdir(p[:i])
  f=open(p,'wb')
 with f:f.write(B)
 return end,L(p)
"""

# The flash that a file or a folder takes.
_USED = """def U(p,b):
 try:s=os.stat(p)
 except OSError:return 0
 return b+sum(U(p+'/'+n,b) for n in os.listdir(p)) if s[0]&0x4000 else s[6]+-s[6]%b
"""

MAIN = "main.py"
SETTINGS = "bitgist/settings.json"
_RECEIPT = "bitgist/installed.json"  # the checksums of what was installed: all else is the user's

# Where the firmware is, and every name that MicroPython would import in its place.
_MODULES = ("bitgist_board", "bitgist_device", *(path.stem for path in BOARDS.glob("bitgist_*.py")))
_PLACES = [
    folder + name
    for folder in ("", "lib/")
    for name in (
        *("bitgist_device", "bitgist_shared", "bitgist.pack"),
        *(module + suffix for module in _MODULES for suffix in (".py", ".mpy")),
    )
]
_STOCK_MAIN = b"# main.py -- put your code here!\r\n"  # a new Pyboard's


class Volume:
    def __init__(self, repl: Repl) -> None:
        self._repl = repl
        repl.run(_LOOK)
        repl.run(_WRITE + _USED)

    def scan(self, path: str) -> dict[str, int | None]:
        """The checksum of each file at or under `path`. A folder follows its files, with None."""
        found = self._repl.run(f"R=L({path!r})")
        if not isinstance(found, list):
            return {} if found is None else {path: found}
        files: dict[str, int | None] = {}
        for name in found:
            files |= self.scan(f"{path}/{name}")
        return files | {path: None}

    def space(self) -> tuple[int, int]:
        """The bytes in a block, and the bytes that are free."""
        block, free = self._repl.run("s=os.statvfs(os.getcwd());R=[s[1],s[1]*s[4]]")
        return block, free

    def used(self, paths: list[str], block: int) -> int:
        return int(self._repl.run(f"R=sum(U(p,{block}) for p in {paths!r})"))

    def names(self, folder: str) -> list[str]:
        return list(self._repl.run(f"R=os.listdir({folder!r})"))

    def read(self, path: str) -> bytes:
        data = bytearray()
        statement = "with open({!r},'rb') as f:f.seek({});R=A.b2a_base64(f.read(N)).decode()"
        while piece := b64decode(self._repl.run(statement.format(path, len(data)))):
            data += piece
        return bytes(data)

    def write(self, path: str, data: bytes, sent: Callable[[int], None] = lambda _: None) -> None:
        done, checksum = 0, None
        while checksum is None:
            end, checksum = self._repl.run(f"R=W({path!r},{done},{len(data)})", data[done:])
            sent(end - done)
            done = end
        if checksum != crc32(data):
            raise BitgistError(
                f"{path} did not read back as it was written; the board's flash is full or worn out"
            )

    def remove(self, path: str, folder: bool = False) -> None:
        self._repl.run(f"if L({path!r}) is not None:os.{'rmdir' if folder else 'remove'}({path!r})")


@dataclass
class Changes:
    write: dict[str, bytes]
    remove: list[str]
    remove_folders: list[str]
    users: list[str]  # those of the above that the user made or changed
    keeps_main: bool  # the user's main.py starts the firmware itself
    receipt: set[int]


class Space(NamedTuple):
    block: int
    room: int  # for the firmware and for what it stores
    stored: int  # models, sums and settings


def space(volume: Volume) -> Space:
    block, free = volume.space()
    stored = volume.used(["bitgist"], block)
    return Space(block, free + stored + volume.used([*_PLACES, MAIN], block), stored)


def plan(volume: Volume, wanted: dict[str, bytes]) -> Changes:
    present: dict[str, int | None] = {}
    for place in _PLACES:
        present |= volume.scan(place)
    for path in (*wanted, _RECEIPT):
        if not path.startswith("lib/"):
            present |= volume.scan(path)
    ours = _read_receipt(volume) if present.pop(_RECEIPT, None) is not None else set()
    ours |= {crc32(b""), crc32(_STOCK_MAIN), *map(crc32, wanted.values())}

    write = {path: data for path, data in wanted.items() if present.get(path) != crc32(data)}
    foreign = {path for path, crc in present.items() if crc is not None and crc not in ours}
    keeps_main = MAIN in foreign and b"bitgist_device" in volume.read(MAIN)
    if keeps_main:
        del write[MAIN]
    stale = [path for path in present if not any(f"{w}/".startswith(f"{path}/") for w in wanted)]
    return Changes(
        write,
        remove=[path for path in stale if present[path] is not None],
        remove_folders=[path for path in stale if present[path] is None],
        users=[path for path in (*write, *stale) if path in foreign],
        keeps_main=keeps_main,
        receipt=ours & {*present.values(), *map(crc32, write.values())},
    )


def backups() -> Path:
    """Where copies of the user's files go. They may hold passwords, so it is no working folder."""
    return user_data_path("bitgist") / "board-backups"


def _new_backup() -> Path:
    with writing(backups()):
        backups().mkdir(0o700, parents=True, exist_ok=True)
        copy = next(free for n in count(1) if not (free := backups() / str(n)).exists())
        copy.mkdir(0o700)
    return copy


def move_backups_from(folder: Path) -> Path | None:
    """Move the copies that a working folder still holds, and return their new place."""
    old = folder / "board-backups"
    if not old.is_dir() or backups().resolve().is_relative_to(old.resolve()):
        return None
    with writing(old):
        return Path(shutil.move(old, _new_backup()))


def back_up(volume: Volume, paths: list[str]) -> Path:
    """Copy files from the board into a new private folder, and return it."""
    copy = _new_backup()
    for path in paths:
        # The board chose these names, so they are escaped: they must stay inside the copy.
        parts = [quote(part, safe=" ").replace("..", "%2E%2E") for part in path.split("/")]
        write_atomically(copy.joinpath(*parts), volume.read(path))
    return copy


def apply(volume: Volume, changes: Changes, progress: Callable[[float, str], None]) -> None:
    """Stopped at any point, this leaves a board on which a second run finishes the work."""
    if changes.write:
        receipt = {"format_version": 1, "checksums": sorted(changes.receipt)}
        volume.write(_RECEIPT, json.dumps(receipt).encode())
    for path in changes.remove:
        volume.remove(path)
    for path in changes.remove_folders:
        volume.remove(path, folder=True)

    total, done = sum(map(len, changes.write.values())), 0

    def sent(size: int) -> None:
        nonlocal done
        done += size
        progress(done / max(total, 1), path)

    # main.py goes last, so that a first install never starts half a firmware.
    for path in sorted(changes.write, key=MAIN.__eq__):
        volume.write(path, changes.write[path], sent)


def forget_self_tests(volume: Volume) -> None:
    """The firmware shuns a tier that once hung. Flashing gives every tier a new chance."""
    for name in volume.names("bitgist"):
        if name.startswith("self-tests"):
            volume.remove(f"bitgist/{name}")


def _read_receipt(volume: Volume) -> set[int]:
    text = volume.read(_RECEIPT)
    try:
        return set(json.loads(text)["checksums"])
    except (ValueError, KeyError, TypeError):
        return set()  # then every changed file counts as the user's, which is the safe side
