"""The owner's key, and the secrets that a board is given to join a fleet.

A board publishes its key's id, which says nothing of the key. So the host keeps no list of boards,
and a key that is read out of one board signs nothing for another.
"""

import hmac
import json
import os
import secrets
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_config_path

from bitgist._errors import BitgistError
from bitgist._fleet.broker import AskSecret, Broker, file_name, is_name
from bitgist._folder.atomic import writing
from bitgist._folder.workspace import Workspace, read_json, write_json
from bitgist_shared import limits

KEY_VARIABLE, WIFI_VARIABLE = "BITGIST_KEY_FILE", "BITGIST_WIFI_PASSWORD"
START_AFRESH = "give --new-key to `flash` or `virtual`, and flash every board again"

_LABEL = "bitgist fleet key 1 "
_LOGIN = "host", "port", "user", "password", "authority"
_KEY_BYTES = 32
_SALT_BYTES, _CHECK_DIGITS = 8, 8
_AUTHORITY_BYTES = 8192  # a board keeps this in RAM, twice over
_SSID_BYTES = 32
_VIRTUAL_PUBLISH_S = 1  # its flash does not wear


def key_path() -> Path:
    return Path(os.environ.get(KEY_VARIABLE) or user_config_path("bitgist") / "fleet.key")


def owner_key(create: bool = False) -> bytes:
    """Returns the key. `create` makes the first one, but none in place of one that was lost."""
    path = key_path()
    if create and not (path.exists() or Path(f"{path}.made").exists()):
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
                Path(f"{path}.made").touch()


def fingerprint(owner: bytes) -> str:
    """Returns a name for the key, which says nothing of it."""
    return hmac.digest(owner, b"fingerprint", "sha256").hex()[:16]


def derive(owner: bytes, salt: str) -> tuple[str, bytes]:
    """A board's key id and key. The id ends in a check, by which the owner knows it as theirs."""
    check = hmac.digest(owner, b"check" + salt.encode(), "sha256").hex()[:_CHECK_DIGITS]
    return salt + check, hmac.digest(owner, b"key" + salt.encode(), "sha256")


def key_of(owner: bytes, key_id: str) -> bytes | None:
    """The key that has this id, or None for somebody else's board."""
    expected, key = derive(owner, key_id[: 2 * _SALT_BYTES])
    return key if expected == key_id else None


@dataclass(frozen=True)
class Membership:
    broker: Broker
    name: str | None  # without one, a board goes by its kind and id
    wifi: str = ""
    wifi_password: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if self.name is not None and not is_name(self.name):
            raise BitgistError(
                f"{self.name!r:.60} is no name for a board; give 1 to {limits.LABEL_BYTES} bytes "
                "of printable text"
            )
        if ":" in self.broker.host:
            raise BitgistError("a board does not speak IPv6; give a name or an IPv4 address")
        if self.broker.secure and not 0 < len(self.broker.authority) <= _AUTHORITY_BYTES:
            raise BitgistError(
                "a board has no list of authorities, and no room for one; give --ca a file with "
                "just the certificate of the authority that signed the broker's"
            )

    def board_file(self, usual_name: str) -> bytes:
        """A real board's settings, with a new key for which no earlier update is valid."""
        named = replace(self, name=self.name or usual_name)
        return json.dumps(named._settings(_new_member()), ensure_ascii=False).encode()

    def virtual_settings(self, flash: Path) -> dict[str, Any]:
        """The virtual board's settings. Its flash is in the working folder, and gets no secret."""
        return self._settings(self._claim(flash)) | {"publish_seconds": _VIRTUAL_PUBLISH_S}

    def virtual_flash(self, usual: Path) -> Path:
        """This board's flash: the folder's usual one for the first name, or else its own."""
        if self._claim(usual).get("name") == self.name:
            return usual
        return usual.with_name("virtual-boards") / file_name(self.name or "unnamed")

    def _claim(self, flash: Path) -> dict[str, Any]:
        """Who has this flash: this board, if nobody did. Boards may start at the same moment."""
        path = flash / "fleet.json"
        with Workspace(flash).locked():
            if not path.exists():
                (flash / "id").unlink(missing_ok=True)  # a folder's copies are different boards
                write_json(path, {"name": self.name} | _new_member())
        return read_json(path)

    def _settings(self, member: dict[str, Any]) -> dict[str, Any]:
        key_id, key = derive(owner_key(create=True), str(member["salt"]))
        login = {part: getattr(self.broker, part) for part in _LOGIN}
        wifi = {"wifi": self.wifi, "wifi_password": self.wifi_password}
        own = {"name": self.name, "joined": member["joined"], "key_id": key_id, "key": key.hex()}
        return {"format_version": 1, "broker": str(self.broker)} | login | wifi | own


def _new_member() -> dict[str, Any]:
    return {"salt": secrets.token_hex(_SALT_BYTES), "joined": int(time.time())}


def with_wifi(broker: Broker, name: str | None, wifi: str | None, ask: AskSecret) -> Membership:
    if not wifi or len(wifi.encode(errors="replace")) > _SSID_BYTES:
        raise BitgistError("the board needs a network to reach the broker; give --wifi its name")
    password = os.environ.get(WIFI_VARIABLE)
    if password is None and (password := ask(f"Password of the Wi-Fi network {wifi}")) is None:
        raise BitgistError(
            f"the Wi-Fi password is missing; put it in {WIFI_VARIABLE} (empty for an open network)"
        )
    return Membership(broker, name, wifi, password)
