"""A board's files, reached through its REPL. Paths start at the folder that it boots in."""

from base64 import b64decode
from binascii import crc32
from collections.abc import Callable

from bitgist._board.flash.repl import Repl
from bitgist._errors import BitgistError

_PARTIAL = "bitgist.partial"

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

_SAVE = f"""def S(p,k):
 with open({_PARTIAL!r},'wb') as f:f.write(B)
 if L({_PARTIAL!r})!=k:return 0
 for i in range(len(p)):
  if p[i]=='/' and L(p[:i]) is None:os.mkdir(p[:i])
 os.rename({_PARTIAL!r},p)
 return 1
"""


class Volume:
    def __init__(self, repl: Repl) -> None:
        self._repl = repl
        repl.run(_LOOK)
        repl.run(_SAVE)

    def scan(self, path: str) -> dict[str, int | None]:
        """The checksum of each file at or under `path`. A folder follows its files, with None."""
        found = self._repl.run(f"R=L({path!r})")
        if not isinstance(found, list):
            return {} if found is None else {path: found}
        files: dict[str, int | None] = {}
        for name in found:
            files |= self.scan(f"{path}/{name}")
        return files | {path: None}

    def names(self, folder: str) -> list[str]:
        return list(self._repl.run(f"R=os.listdir({folder!r})"))

    def read(self, path: str) -> bytes:
        data = bytearray()
        statement = "with open({!r},'rb') as f:f.seek({});R=A.b2a_base64(f.read(N)).decode()"
        while piece := b64decode(self._repl.run(statement.format(path, len(data)))):
            data += piece
        return bytes(data)

    def write(self, path: str, data: bytes, sent: Callable[[int], None] = lambda _: None) -> None:
        """Leave `path` wholly old or wholly new."""
        done, prefix = 0, f"B=None;B=bytearray({len(data)});"
        while prefix or done < len(data):
            size = self._repl.run(f"{prefix}R=len(D);B[{done}:{done}+R]=D", data[done:])
            done, prefix = done + size, ""
            sent(size)
        if not self._repl.run(f"R=S({path!r},{crc32(data)})"):
            raise BitgistError(
                f"{path} did not read back as it was written; the board's flash is full or worn out"
            )

    def remove(self, path: str, folder: bool = False) -> None:
        self._repl.run(f"if L({path!r}) is not None:os.{'rmdir' if folder else 'remove'}({path!r})")
