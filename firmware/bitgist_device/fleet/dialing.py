"""Opening a connection under MicroPython, without waiting for it."""

import errno
import socket
from binascii import a2b_base64

from bitgist_device.hints import Any

_TRIES_AN_ADDRESS = 8  # looking a name up is the one step that waits, so its answer is kept


class Dialer:
    def __init__(self, host: str, port: int, authority: str) -> None:
        """`authority` is PEM: the certificates that may have signed the broker's, or ""."""
        self._host, self._port, self._authority = host, port, authority
        self._address: Any = None
        self._context: Any = None
        self._tries = 0

    def dial(self) -> "Any":
        self._tries += 1
        if not self._address or self._tries % _TRIES_AN_ADDRESS == 0:
            try:
                found = socket.getaddrinfo(self._host, self._port, socket.AF_INET)
                self._address = found[0][-1]
            except OSError:
                if not self._address:
                    raise OSError("the broker's name is not known")
        plain = socket.socket()
        try:
            plain.setblocking(False)
            try:
                plain.connect(self._address)
            except OSError as error:
                if error.errno != errno.EINPROGRESS:
                    raise
            return self._secured(plain) if self._authority else plain
        except Exception:
            plain.close()
            raise

    def _secured(self, plain: "Any") -> "Any":
        if not self._context:
            import tls  # type: ignore[import-not-found,unused-ignore]

            context: Any = tls.SSLContext(tls.PROTOCOL_TLS_CLIENT)
            context.verify_mode = tls.CERT_REQUIRED
            # Before 1.29, only an ESP32 reads PEM. Each call adds one certificate, as DER.
            for body in self._authority.split("-----")[2::4]:
                context.load_verify_locations(a2b_base64(body))
            self._context = context
        wrap = self._context.wrap_socket
        return _Secured(
            plain, wrap(plain, server_hostname=self._host, do_handshake_on_connect=False)
        )


class _Secured:
    """After a failed handshake, closing the TLS socket leaves the one below it open."""

    def __init__(self, plain: "Any", secured: "Any") -> None:
        self.write, self.readinto = secured.write, secured.readinto
        self._sockets = secured, plain

    def close(self) -> None:
        secured, plain = self._sockets
        secured.close()
        plain.close()
