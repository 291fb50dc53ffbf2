"""The board's end of the link: one reply to each request, and no second effect from a repeat."""

from bitgist_device.hints import Callable, Console, Pipeline
from bitgist_shared import frame, messages
from bitgist_shared.container import NotInstalled


class Forgotten(Exception):
    """The request continues an exchange that the board knows nothing of."""


class Disarms(ValueError):
    """The request would stop the alarm, and was not told that it may."""


class TooLarge(ValueError):
    """The board has too little RAM or flash for the request."""


_CODES: "dict[type, int]" = {
    Disarms: messages.DISARMS,
    TooLarge: messages.TOO_LARGE,
    NotInstalled: messages.LEFT_OUT,
}


class Link:
    def __init__(self, port: "Console", pipeline: "Pipeline") -> None:
        self._port, self._pipeline = port, pipeline
        self._splitter = frame.Splitter(frame.REQUEST_LINE)
        self._sequence = 0
        self._request = self._reply = b""

    def serve(self, handle: "Callable[[int, bytes], bytes]") -> None:
        for line in self._splitter.feed(self._port.read()):
            request = frame.decode(line)
            if not request:
                self._port.write(frame.encode(True, messages.DAMAGED, 0))
            elif not request.is_reply:
                # Compared as decoded, since noise can spell one frame in several ways.
                identity = frame.encode(False, request.code, request.sequence, request.payload)
                if identity != self._request:
                    self._sequence = request.sequence
                    status, payload = self._owed() or _answer(handle, request)
                    self._request = identity
                    self._reply = frame.encode(True, status, request.sequence, payload)
                self._port.write(self._reply)

    def working(self) -> None:
        """Tell the host to keep waiting."""
        self._port.write(frame.encode(True, messages.WORKING, self._sequence))

    def _owed(self) -> "tuple[int, bytes] | None":
        """The reply to this request, if it is the one that restarted the board."""
        pipeline = self._pipeline
        answer = pipeline.answer if pipeline.asker == self._sequence else None
        pipeline.asker, pipeline.answer = self._sequence, None
        return answer and (answer[0], answer[1].encode())


def refused(error: ValueError) -> "tuple[int, str]":
    return _CODES.get(type(error), messages.REFUSED), str(error)[:600]


def _answer(handle: "Callable[[int, bytes], bytes]", request: frame.Frame) -> "tuple[int, bytes]":
    if request.protocol != frame.PROTOCOL:
        return messages.REFUSED, b"another protocol version"
    try:
        return messages.OK, handle(request.code, request.payload)
    except Forgotten:
        return messages.FORGOTTEN, b"the board restarted"
    except ValueError as error:
        code, reason = refused(error)
    except MemoryError:
        code, reason = messages.REFUSED, "the board is out of memory"
    except OSError as error:
        code, reason = messages.REFUSED, "the board's flash is full or failing (%s)" % error
    return code, reason.encode()
