"""Every write to disk: whole or not at all, and with a plain message if the system refuses."""

import errno
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bitgist._errors import BitgistError

_FULL = "free some space, and run the command again"
_IN_THE_WAY = "a file stands where a folder is needed, so choose another path"
_REMEDIES = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EFBIG: "raise the limit on the size of files, or choose another disk",
    errno.EEXIST: _IN_THE_WAY,
    errno.ENOTDIR: _IN_THE_WAY,
    errno.ENAMETOOLONG: "choose a shorter name",
}


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the user's path in a refusal, not the temporary file that met it."""
    try:
        yield
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "choose a folder that you may write to")
        raise BitgistError(f"cannot write {path}: {error.strerror or error}; {remedy}") from None


def write_atomically(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Leave `path` wholly old or wholly new, whenever the program is stopped."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                file.writelines([data] if isinstance(data, bytes) else data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()
