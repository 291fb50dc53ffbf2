"""Reading what boards publish, none of which is trusted, and writing what they are sent."""

import hashlib
import hmac
import json
import re
import struct
from typing import Any, NamedTuple
from urllib.parse import unquote

from bitgist._fleet import keys
from bitgist._fleet.broker import is_name
from bitgist_shared import container, fleet

MOST_BYTES = 1 << 19  # the largest sketch has 256 KB of counters and 128 KB of far samples
_MOST_HEAD_BYTES = 8192
_MOST_SERIAL = (1 << 64) - 1  # the next one must fit an update
DAMAGED, FOREIGN, OVERSIZED = "damaged", "foreign", "oversized"
UNSIGNED, REPLAYED = "unsigned", "replayed"
DROPS = (DAMAGED, FOREIGN, OVERSIZED, UNSIGNED, REPLAYED)
NEEDS_FLASH = "its firmware is too old to sign what it publishes; run `bitgist flash` on it"

_TEXT, _NUMBER = (str, type(None)), (int, type(None))
# The keys that a host reads, with their types. A later firmware may add others.
_FIELDS: dict[str, dict[str, Any]] = {
    "online": {"online": bool},
    "state": {"label": _TEXT, "state": _TEXT, "anomaly": _NUMBER, "alarm": bool},
    "status": {"missed": int, "dropped": int, "problems": list, "slots": dict, "updates": dict},
    "event": {"event_type": str},
    "sketch": {},
    "centroids": {},
    "alarms": {"this_run": bool},
}
RETAINED = ("sketch", "alarms", "status", "state", "online")
TO_BOARDS = (fleet.REMINDER, *(f"update/{slot}" for slot in fleet.UPDATES))
_WITH_FILE = ("sketch", "alarms", "centroids")


class Claim(NamedTuple):
    """Who an unproven status says it is from. Anybody may have written it."""

    name: str
    board: str
    key_id: str
    ours: bool  # the key id is the owner's, so the board runs firmware that cannot sign


class DroppedError(Exception):
    """A message is not to be stored, for a `reason` among DROPS."""

    def __init__(self, reason: str, claim: Claim | None = None) -> None:
        super().__init__(reason)
        self.claim = claim


class Message(NamedTuple):
    name: str
    kind: str
    board: str  # its id
    sequence: bytes  # sorts a board's messages into the order in which it made them
    fields: dict[str, Any]
    file: bytes
    key: bytes  # that signed it

    @property
    def run(self) -> bytes:
        return self.sequence[: fleet.RUN_BYTES]


def parse(topic: str, payload: bytes, owner: bytes) -> Message:
    """Returns a sound message that one of the owner's boards signed, or raises DroppedError."""
    if len(payload) > MOST_BYTES:
        raise DroppedError(OVERSIZED)
    level, _, kind = topic.removeprefix(f"{fleet.ROOT}/").partition("/")
    name = unquote(level)
    if kind not in _FIELDS or not is_name(name) or fleet.prefix(name) + kind != topic:
        raise DroppedError(FOREIGN)
    line, _, rest = payload.partition(b"\n")
    if b'"sequence":' not in line:
        raise DroppedError(FOREIGN)
    if len(line) > _MOST_HEAD_BYTES:
        raise DroppedError(OVERSIZED)
    try:
        fields = json.loads(line.decode())
        json.dumps(fields, ensure_ascii=False, allow_nan=False).encode()  # all of it can be stored
        if not re.fullmatch("[0-9a-f]{2,32}", fields["id"]):
            raise DroppedError(DAMAGED)
        key = keys.key_of(owner, key_id := str(fields.get("key_id")))
        claim = Claim(name, fields["id"], key_id, bool(key)) if kind == "status" else None
        if fields["version"] == 1:
            raise DroppedError(UNSIGNED, claim)
        if not key or fields["version"] != fleet.VERSION:
            raise DroppedError(FOREIGN, None if key else claim)
        _verify(key, topic, line, rest)
        del fields["mac"]
        sequence = struct.pack(">5I", *fields["sequence"])
        if (
            bool(rest) == (kind in _WITH_FILE)
            and all(isinstance(fields[each], types) for each, types in _FIELDS[kind].items())
            and (kind != "status" or _is_status(fields))
        ):
            file = bytearray(rest[: -fleet.SIGNATURE_BYTES])
            if rest:
                container.seal(file)  # the board has blanked what is private
            return Message(name, kind, fields["id"], sequence, fields, bytes(file), key)
    except (ValueError, KeyError, TypeError, RecursionError, struct.error):
        pass
    raise DroppedError(DAMAGED)


def reminder(message: Message, run: bytes) -> tuple[str, bytes]:
    """Returns the topic and payload that tell this message's board to count on from `run`."""
    topic = fleet.prefix(message.name) + fleet.REMINDER
    return topic, run + sign(message.key, topic, run)


def sign(key: bytes, topic: str, message: bytes) -> bytes:
    return hmac.digest(key, fleet.signed_part(topic, message), "sha256")


def update_topic(name: str, slot: str) -> str:
    return f"{fleet.prefix(name)}update/{slot}"


def signed_update(
    topic: str, key: bytes, serial: int, blob: bytes, proof: int, disarm: bool = False
) -> bytes:
    kind = fleet.UPDATE_MAGIC, fleet.UPDATE_VERSION, fleet.DISARM * disarm
    digest = hashlib.sha256(blob).digest()
    head = struct.pack(fleet.UPDATE_HEAD, *kind, serial, len(blob), proof, digest)
    return head + sign(key, topic, head) + blob


def _verify(key: bytes, topic: str, line: bytes, rest: bytes) -> None:
    text = line[: -fleet.LINE_END_BYTES] + b"}"
    expected = fleet.signed_line(text, sign(key, topic, text))
    if rest:
        file = rest[: -fleet.SIGNATURE_BYTES]
        expected += file + sign(key, topic, line + b"\n" + file)
    if not hmac.compare_digest(expected, line + rest):
        raise DroppedError(UNSIGNED)


def _is_status(fields: dict[str, Any]) -> bool:
    return (
        all(isinstance(each, str) for each in fields["problems"])
        and all(isinstance(each, int) for each in fields["slots"].values())
        and all(
            isinstance(serial, int) and 0 <= serial < _MOST_SERIAL and isinstance(result, _TEXT)
            for serial, result in fields["updates"].values()
        )
    )
