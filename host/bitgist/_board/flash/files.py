"""A board's files, brought up to date through its REPL."""

import json
import shutil
from base64 import b64decode
from binascii import crc32
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from platformdirs import user_data_path

from bitgist._board.flash.repl import Repl
from bitgist._errors import BitgistError
from bitgist._folder.atomic import write_atomically, writing
from bitgist._words import note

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

# Where the firmware is or was, and every name that MicroPython would import in its place.
_MODULES = [f"bitgist_{name}" for name in ("board", "device", "network", "outputs", "pins")]
_NAMES = ["bitgist_device", "bitgist_shared", "bitgist.pack"]
_NAMES += [module + suffix for module in _MODULES for suffix in (".py", ".mpy")]
_PLACES = [folder + name for folder in ("", "lib/") for name in _NAMES]
_STOCK_MAIN = b"# main.py -- put your code here!\r\n"  # a new Pyboard's


class Space(NamedTuple):
    block: int
    room: int  # for the firmware and for what it stores
    stored: int  # models, sums and settings


class Volume:
    def __init__(self, repl: Repl) -> None:
        self.run = repl.run
        repl.run(_LOOK)
        repl.run(_WRITE + _USED)

    def scan(self, path: str) -> dict[str, int | None]:
        """The checksum of each file at or under `path`. A folder follows its files, with None."""
        found = self.run(f"R=L({path!r})")
        if not isinstance(found, list):
            return {} if found is None else {path: found}
        files: dict[str, int | None] = {}
        for name in found:
            files |= self.scan(f"{path}/{name}")
        return files | {path: None}

    def space(self) -> Space:
        block, free = self.run("s=os.statvfs(os.getcwd());R=[s[1],s[1]*s[4]]")
        stored, *firmware = self.run(f"R=[U(p,{block}) for p in {['bitgist', MAIN, *_PLACES]}]")
        return Space(block, free + stored + sum(firmware), stored)

    def read(self, path: str) -> bytes:
        data = bytearray()
        statement = "with open({!r},'rb') as f:f.seek({});R=A.b2a_base64(f.read(N)).decode()"
        while piece := b64decode(self.run(statement.format(path, len(data)))):
            data += piece
        return bytes(data)

    def write(self, path: str, data: bytes) -> None:
        done, checksum = 0, None
        while checksum is None:
            done, checksum = self.run(f"R=W({path!r},{done},{len(data)})", data[done:])
        if checksum != crc32(data):
            raise BitgistError(f"{path} read back wrong; the board's flash is full or worn out")

    def remove(self, path: str) -> None:
        """A file or an empty folder, if it is there."""
        self.run(f"p={path!r};k=L(p)\nif k==[]:os.rmdir(p)\nelif k is not None:os.remove(p)")


class Update:
    """What must change for a board to have exactly the wanted firmware."""

    def __init__(self, volume: Volume, wanted: dict[str, bytes]) -> None:
        present: dict[str, int | None] = {}
        for path in (*_PLACES, *(path for path in wanted if not path.startswith("lib/"))):
            present |= volume.scan(path)
        ours = {crc32(b""), crc32(_STOCK_MAIN), *map(crc32, wanted.values())}
        if volume.scan(_RECEIPT):
            with suppress(ValueError, KeyError, TypeError):  # then more counts as the user's
                ours |= set(json.loads(volume.read(_RECEIPT))["checksums"])
        foreign = {path for path, crc in present.items() if crc is not None and crc not in ours}

        self._volume = volume
        self.write = {p: data for p, data in wanted.items() if present.get(p) != crc32(data)}
        if MAIN in foreign and b"bitgist_device" in volume.read(MAIN):
            note("Your main.py uses bitgist, so it stays.")
            del self.write[MAIN]
        self._stale = [p for p in present if not any(f"{w}/".startswith(f"{p}/") for w in wanted)]
        self.users = [path for path in (*self.write, *self._stale) if path in foreign]
        self._receipt = ours & {*present.values(), *map(crc32, self.write.values())}

    def back_up(self) -> Path:
        """Copy the user's files that are in the way into a new private folder, and return it."""
        copy = _new_backup()
        for path in self.users:
            # The board chose these names, so they are escaped: they must stay inside the copy.
            parts = [quote(part, safe=" ").replace("..", "%2E%2E") for part in path.split("/")]
            write_atomically(copy.joinpath(*parts), self._volume.read(path))
        return copy

    def apply(self, progress: Callable[[float, str], None]) -> None:
        """Stopped at any point, this leaves a board on which a second run finishes the work."""
        volume = self._volume
        if self.write:
            receipt = {"format_version": 1, "checksums": sorted(self._receipt)}
            volume.write(_RECEIPT, json.dumps(receipt).encode())
        for path in self._stale:
            volume.remove(path)
        # main.py goes last, so that a first install never starts half a firmware.
        for number, path in enumerate(sorted(self.write, key=MAIN.__eq__)):
            progress(number / len(self.write), path)
            volume.write(path, self.write[path])
        # The firmware shuns a tier that once hung. Flashing gives every tier a new chance.
        for name in volume.run("R=L('bitgist')"):
            if name.startswith("self-tests"):
                volume.remove(f"bitgist/{name}")


def backups() -> Path:
    """Where copies of the user's files go. They may hold passwords, so it is no working folder."""
    return user_data_path("bitgist") / "board-backups"


def move_backups_from(folder: Path) -> None:
    """Move out the copies that a working folder still holds."""
    old = folder / "board-backups"
    if old.is_dir() and not backups().resolve().is_relative_to(old.resolve()):
        with writing(old):
            moved = shutil.move(old, _new_backup())
        note(f"Moved board-backups to {moved}, since a main.py may hold a password.")


def _new_backup() -> Path:
    with writing(backups()):
        backups().mkdir(0o700, parents=True, exist_ok=True)
        copy = next(free for n in count(1) if not (free := backups() / str(n)).exists())
        copy.mkdir(0o700)
    return copy
