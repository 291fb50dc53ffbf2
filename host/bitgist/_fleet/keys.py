"""The owner's key, from which each board's own is derived. It never enters a working folder.

A board publishes its key's id, which says nothing of the key. So the host keeps no list of boards,
and a key that is read out of one board signs nothing for another.
"""

import hmac
import os
import secrets
from pathlib import Path

from filelock import FileLock
from platformdirs import user_config_path

from bitgist._errors import BitgistError
from bitgist._files.atomic import writing

KEY_VARIABLE = "BITGIST_KEY_FILE"
START_AFRESH = "give --new-key to `flash` or `virtual`, and flash every board again"

_LABEL = "bitgist fleet key 1 "
_KEY_BYTES = 32
_SALT_DIGITS, _CHECK_DIGITS = 16, 8


def key_path() -> Path:
    return Path(os.environ.get(KEY_VARIABLE) or user_config_path("bitgist") / "fleet.key")


def owner_key(create: bool = False) -> bytes:
    """Returns the key. `create` makes the first one, but none in place of one that was lost."""
    path = key_path()
    if create and not _mark(path).exists() and not path.exists():
        make_key()
    if not path.exists():
        raise BitgistError(
            f"there is no key at {path}; restore it, copy it from the computer that flashed the "
            f"boards, or name its place in {KEY_VARIABLE}. If it is lost, {START_AFRESH}"
        )
    try:
        key = bytes.fromhex(path.read_text("ascii").removeprefix(_LABEL))
    except ValueError:
        key = b""
    if len(key) != _KEY_BYTES:
        raise BitgistError(f"{path} is damaged, or not a bitgist key; restore it from your backup")
    return key


def make_key() -> None:
    """Make a key, unless there is one."""
    with writing(path := key_path()):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not path.exists():
                draft = path.with_name(f"{path.name}.new")
                draft.touch(0o600)
                draft.write_text(f"{_LABEL}{secrets.token_hex(_KEY_BYTES)}\n")
                draft.replace(path)
                _mark(path).touch()


def fingerprint(owner: bytes) -> str:
    """Returns a name for the key, which says nothing of it."""
    return hmac.digest(owner, b"fingerprint", "sha256").hex()[:16]


def _mark(path: Path) -> Path:
    return path.with_name(f"{path.name}.made")


def new_salt() -> str:
    return secrets.token_hex(_SALT_DIGITS // 2)


def derive(owner: bytes, salt: str) -> tuple[str, bytes]:
    """A board's key id and key. The id ends in a check, by which the owner knows it as theirs."""
    check = hmac.digest(owner, b"check" + salt.encode(), "sha256").hex()[:_CHECK_DIGITS]
    return salt + check, hmac.digest(owner, b"key" + salt.encode(), "sha256")


def key_of(owner: bytes, key_id: str) -> bytes | None:
    """None for somebody else's board."""
    expected, key = derive(owner, key_id[:_SALT_DIGITS])
    return key if expected == key_id else None
