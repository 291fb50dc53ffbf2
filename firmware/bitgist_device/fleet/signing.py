"""HMAC-SHA256 with the board's key. MicroPython has no `hmac` built in."""

from hashlib import sha256

from bitgist_device.hints import Any, Callable
from bitgist_shared.fleet import SIGNATURE_BYTES, signed_part

_BLOCK_BYTES = 64


class Key:
    def __init__(self, key: bytes) -> None:
        key += bytes(_BLOCK_BYTES - len(key))
        self._inner = bytes(byte ^ 0x36 for byte in key)
        self._outer = bytes(byte ^ 0x5C for byte in key)

    def begin(self, topic: str, start: bytes) -> "Any":
        """Returns a hash that takes the rest of a message piece by piece, for `end`."""
        digest = sha256(self._inner)
        digest.update(signed_part(topic, start))
        return digest

    def end(self, digest: "Any") -> bytes:
        signature: bytes = sha256(self._outer + digest.digest()).digest()
        return signature

    def sign(self, topic: str, message: bytes) -> bytes:
        return self.end(self.begin(topic, message))

    def signed(self, topic: str, message: bytes, signature: bytes) -> bool:
        # Signatures of both are compared, so that the time taken says nothing of the right one.
        return self.sign("", signature) == self.sign("", self.sign(topic, message))


class Order:
    """Takes a short message from the owner, which `act` gets if its signature is right."""

    def __init__(
        self, key: Key, topic: str, act: "Callable[[bytes], None]", refuse: "Callable[[bool], None]"
    ) -> None:
        self._key, self._topic, self._act, self._refuse = key, topic, act, refuse
        self._data = b""

    def write(self, data: memoryview) -> None:
        self._data += bytes(data)

    def finish(self) -> None:
        body, signature = self._data[:-SIGNATURE_BYTES], self._data[-SIGNATURE_BYTES:]
        if self._key.signed(self._topic, body, signature):
            self._act(body)
        else:
            self._refuse(False)
