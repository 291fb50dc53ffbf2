"""Where a broker is, how to log in to it, and the host's connection to it."""

import hashlib
import os
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from bitgist._errors import BitgistError
from bitgist_shared import limits

PASSWORD_VARIABLE = "BITGIST_BROKER_PASSWORD"
AskSecret = Callable[[str], str | None]  # gives None when there is nobody to ask

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEP_ALIVE_S = 30
_ANSWER_S = 15


class UnreachableError(BitgistError):
    """The broker is away, and may come back."""


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    secure: bool
    user: str = ""
    password: str = field(default="", repr=False)
    authority: str = field(default="", repr=False)  # PEM; without it, the system's are trusted

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"mqtt{'s' * self.secure}://{host}:{self.port}"

    @property
    def url(self) -> str:
        """With the user, but never the password."""
        return str(self).replace("//", f"//{quote(self.user, safe='')}@" if self.user else "//")

    @classmethod
    def parse(
        cls, url: str, ca: Path | None = None, ask: AskSecret = lambda _: None, plain: bool = False
    ) -> Self:
        """The broker at a URL. `plain` allows a password to cross a network unencrypted."""
        try:
            parts = urlsplit(url)
            port = _PORTS[parts.scheme] if parts.port is None else parts.port
            host = (parts.hostname or "").encode("idna").decode()
            if parts.scheme not in _PORTS or not (host and port) or parts.path.strip("/"):
                raise ValueError
        except (ValueError, KeyError):
            # Never quoted, since it may hold a password.
            raise BitgistError(
                "--broker is not a broker's URL; give mqtt://HOST:PORT or mqtts://USER@HOST:PORT"
            ) from None
        secure, user = parts.scheme == "mqtts", unquote(parts.username or "")
        if ca and not secure:
            raise BitgistError("--ca has no use without TLS; begin the URL with mqtts://")
        password = unquote(parts.password or "") or os.environ.get(PASSWORD_VARIABLE)
        if user and password is None:
            password = ask(f"Password of {user} at {host}")
        if user and password and not (secure or plain or _is_loopback(host)):
            raise BitgistError(
                f"mqtt:// would send the password to {host} unencrypted; use mqtts:// and --ca, "
                "or add --allow-plain-password if you trust everything on that network"
            )
        authority = _authority(ca) if ca else ""
        return cls(host, port, secure, user, (user and password) or "", authority)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _authority(path: Path) -> str:
    """Only the certificates in a file, which might hold a private key too."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    path.stat()  # ssl would not say which file is missing
    with suppress(ssl.SSLError):
        context.load_verify_locations(path)
    if not (found := context.get_ca_certs(binary_form=True)):
        raise BitgistError(
            f"{path} holds no authority's certificate; give --ca the PEM file of the authority "
            "that signed the broker's"
        )
    return "".join(map(ssl.DER_cert_to_PEM_cert, found))


class Connection:
    """Hands each message that matches `pattern` to `receive(topic, payload)`, during `wait`."""

    def __init__(self, broker: Broker, pattern: str, receive: Callable[[str, bytes], None]) -> None:
        self._broker, self._answers = broker, list[ReasonCode]()
        self._client = client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.on_connect = lambda _, __, ___, answer, ____: self._answers.append(answer)
        client.on_subscribe = lambda _, __, ___, answers, ____: self._answers.extend(answers)
        client.on_message = lambda _, __, message: receive(message.topic, bytes(message.payload))
        if broker.user:
            client.username_pw_set(broker.user, broker.password or None)
        if broker.secure:
            context = ssl.create_default_context(cadata=broker.authority or None)
            if broker.authority:  # openssl's own recipe for one fails Python 3.13's strict profile
                context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            client.tls_set_context(context)
        try:
            client.connect(broker.host, broker.port, _KEEP_ALIVE_S)
        except ssl.SSLCertVerificationError as error:
            raise BitgistError(
                f"the certificate of {broker} is not to be trusted ({error.verify_message}); use "
                "the host name that is in it, and give its authority's certificate with --ca"
            ) from None
        except OSError as error:
            raise self._unreachable(error.strerror or str(error)) from None
        self._expect(f"the login; put the user in the URL, and the password in {PASSWORD_VARIABLE}")
        client.subscribe(pattern)
        self._expect(f"to pass on {pattern}; allow this user to read it")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()

    def wait(self, seconds: float, done: Callable[[], object] = lambda: False) -> bool:
        """Handle traffic until `done()`, or for this long. Returns whether it is done."""
        deadline = time.monotonic() + seconds
        while not done() and (left := deadline - time.monotonic()) > 0:
            # A refusal is an answer, although it ends the connection.
            if self._client.loop(min(left, 1)) != MQTTErrorCode.MQTT_ERR_SUCCESS and not done():
                raise self._unreachable("it closed the connection")
        return bool(done())

    def retain(self, topic: str, payload: bytes) -> None:
        """Leave this with the broker, for whoever subscribes. An empty payload takes it back."""
        sent = self._client.publish(topic, payload, qos=1, retain=True)
        if sent.rc != MQTTErrorCode.MQTT_ERR_SUCCESS or not self.wait(_ANSWER_S, sent.is_published):
            raise self._unreachable("it does not answer")

    def send(self, topic: str, payload: bytes) -> None:
        """Publish to whoever listens now, without waiting."""
        self._client.publish(topic, payload)

    def recall(self, pattern: str) -> None:
        """Have the broker send again what it has retained for these topics."""
        self._client.subscribe(pattern)
        self._client.unsubscribe(pattern)

    def _expect(self, refusal: str) -> None:
        if not self.wait(_ANSWER_S, lambda: self._answers):
            raise self._unreachable("it does not answer")
        if self._answers.pop().is_failure:
            raise BitgistError(f"{self._broker} refused {refusal}")

    def _unreachable(self, cause: str) -> UnreachableError:
        return UnreachableError(
            f"cannot reach the broker at {self._broker} ({cause}); "
            "check that it runs, and the URL's scheme and port"
        )


def file_name(name: str, board: str = "") -> str:
    """A board's file name, safe even where case is ignored or CON is a device."""
    digest = hashlib.sha256((name + board).encode()).hexdigest()[:8]
    return f"{quote(name, safe='').replace('.', '%2E')[:100]}-{digest}"


def is_name(name: str) -> bool:
    return name.isprintable() and bool(name.strip()) and len(name.encode()) <= limits.LABEL_BYTES
