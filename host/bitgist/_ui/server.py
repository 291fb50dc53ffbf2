"""The page's server: on loopback, for whoever has the token, and with a fixed list of commands."""

import asyncio
import json
import secrets
import socket
import tempfile
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Generator
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import tostring

import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from bitgist._board.link import DisarmsError
from bitgist._board.virtual import Replay
from bitgist._commands.hardware import looped
from bitgist._commands.live import keep
from bitgist._commands.session import Reporter, Session
from bitgist._commands.takes import import_files, repeats_in
from bitgist._errors import BitgistError
from bitgist._folder.takes import Take
from bitgist._importers.exporting import to_wav
from bitgist._importers.table import ReadOptions
from bitgist._report import charts
from bitgist._ui import views
from bitgist._ui.desk import Desk
from bitgist._words import counted

MOST_BYTES = 200_000_000  # of one request
_BACKLOG = 64  # hops of signal; a page that falls further behind loses the oldest
_STREAM, _WAV = "text/event-stream", "audio/wav"
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
_HEADERS = [("content-security-policy", _POLICY), ("referrer-policy", "same-origin")]
_HEADERS += [("x-content-type-options", "nosniff"), ("cache-control", "no-store")]
# Each command's function, what the page shows meanwhile, and whether it needs the board.
_COMMANDS = {
    "record": ("record:record", "Recording", True),
    "takes": ("takes:takes", "", False),
    "train": ("train:train", "Training", False),
    "tune": ("tune:tune", "", False),
    "deploy": ("deploy:deploy", "Deploying", True),
    "learn": ("alarms:learn", "Learning", True),
    "accept": ("alarms:accept", "Accepting", True),
}


def _texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _number(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1e9


# The flags that the page may give, none of which names a file.
_FLAGS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(["labels", "which", "background"], _texts),
    **dict.fromkeys(["relabel", "label", "moment"], lambda value: isinstance(value, str)),
    **dict.fromkeys(
        ["remove", "restore", "undo", "disarm", "events"], lambda value: type(value) is bool
    ),
    **dict.fromkeys(["takes", "sensitivity"], lambda value: type(value) is int and value > 0),
    "minutes": _number,
    "span": lambda value: isinstance(value, list) and len(value) == 2 and all(map(_number, value)),
    "way": lambda value: value in ("events", "raw"),
}


def ui(
    session: Session, options: ReadOptions, replay: Path | None = None, speed: float = 1
) -> Generator[dict[str, Any], None, None]:
    """Yield the page's `url`, and then serve it until interrupted."""
    takes, folder = session.replayed(replay, options), session.workspace.folder

    def playing() -> Replay | None:
        """As one recording, since the page is blind for a window after each break."""
        found = looped(Session(folder, None, Reporter()), takes, speed)
        return found and found._replace(takes=[np.concatenate(found.takes)])

    playing()  # refuses what cannot be played
    desk, token, ticket = Desk(folder, session.port), *map(secrets.token_urlsafe, (24, 24))
    app = _guarded(_Site(desk).app(token), token, [ticket])
    plain: dict[str, Any] = {"interface": "asgi3", "lifespan": "off", "ws": "none"}
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, headers=_HEADERS, **plain))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # The board stays with this thread, where Ctrl-C ends a command as it always does.
        threading.Thread(target=server.run, args=[[listener.dup()]], daemon=True).start()
        site = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield {"url": f"{site}/{token}/", "once": f"{site}/{ticket}/"}
        desk.attend(playing)
    finally:
        server.should_exit = True
        desk.cancel()


def _guarded(app: ASGIApp, token: str, tickets: list[str]) -> ASGIApp:
    """Other users can read a browser's command line, so it is given a ticket that works once."""

    def answer(request: Request) -> ASGIApp:
        host, headers = request.headers.get("host", ""), request.headers
        given = request.scope["path"][1:].partition("/")[0].encode(errors="replace")
        if host.partition(":")[0] not in ("127.0.0.1", "localhost"):
            return _refusal("this page is served only as 127.0.0.1", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return _refusal("other sites may not use this page", 403)
        if tickets and secrets.compare_digest(given, tickets[0].encode()):
            tickets.clear()
            return RedirectResponse(f"/{token}/")
        if not secrets.compare_digest(given, token.encode()):
            return _refusal("open the address that `bitgist ui` printed", 403)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MOST_BYTES:
            return _refusal(f"that is over {MOST_BYTES // 10**6} MB; use `bitgist import`", 413)
        return app

    return lambda scope, receive, send: answer(Request(scope))(scope, receive, send)


def _refusal(message: str, status: int = 400, **more: Any) -> Response:
    return Response(json.dumps({"error": message, **more}), status, media_type="application/json")


async def _failed(_: Request, error: Exception) -> Response:
    return _refusal(str(error), disarms=isinstance(error, DisarmsError))


class _Site:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._session = desk, partial(Session, desk.folder, None, desk)

    def app(self, token: str) -> Starlette:
        style = files("bitgist._report").joinpath("style.css").read_bytes()
        routes = [
            Route("/events", lambda _: StreamingResponse(self._events(), 200, None, _STREAM)),
            Route("/folder", lambda _: JSONResponse(views.folder_of(self._session()))),
            Route("/style.css", lambda _: Response(style, media_type="text/css")),
            Route("/takes/{id}.svg", self._picture),
            Route(
                "/takes/{id}.wav", lambda it: Response(to_wav([self._take(it)]), 200, None, _WAV)
            ),
            Route("/do/cancel", lambda _: JSONResponse(self._desk.cancel()), methods=["POST"]),
            Route("/do/import", self._import, methods=["POST"]),
            Route("/do/{command}", self._do, methods=["POST"]),
            Mount("/", StaticFiles(packages=[("bitgist._ui", "static")], html=True)),
        ]
        failures = dict.fromkeys([BitgistError, OSError, json.JSONDecodeError], _failed)
        return Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=failures)

    async def _events(self) -> AsyncIterator[str]:
        """The desk's state whenever it changes, and each hop of the signal."""
        desk, woken, told, looked = self._desk, asyncio.Event(), None, 0.0
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, woken.set)
        desk.pages[wake] = news = deque[str](maxlen=_BACKLOG)
        try:
            while True:
                woken.clear()
                desk.seen = time.monotonic()
                if desk.seen > looked + 0.5:
                    desk.update(stamp=views.stamp(desk.folder))
                    looked = desk.seen
                if told is not desk.state:
                    told = desk.state
                    yield f"data: {json.dumps({'state': told})}\n\n"
                while news:
                    yield f"data: {news.popleft()}\n\n"
                with suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), 0.5)
        finally:
            del desk.pages[wake]

    def _take(self, request: Request) -> Take:
        id = request.path_params["id"]
        try:
            return self._desk.moments.get(id) or self._session().workspace.takes.get(id)
        except KeyError:
            raise BitgistError("that take is no longer in the folder") from None

    def _picture(self, request: Request) -> Response:
        take = self._take(request)
        training = self._session().workspace.find_json("training") or {}
        repeats = repeats_in(take) if take.events or training.get("events") else []
        return Response(tostring(charts.signal(take, repeats)), media_type="text/plain")

    async def _do(self, request: Request) -> Response:
        name, desk, flags = request.path_params["command"], self._desk, await request.json()
        if not isinstance(flags, dict) or not all(
            flag in _FLAGS and _FLAGS[flag](value) for flag, value in flags.items()
        ):
            raise BitgistError("those are not flags that the page may give")
        function, title, on_board = _COMMANDS.get(name, ("", "", False))

        def job(session: Session) -> Any:
            if name == "keep" and flags.get("moment") in desk.moments:
                return keep(session, desk.moments[flags["moment"]], flags.get("label", ""))
            if name == "capture" and desk.monitor:
                return desk.remember(desk.monitor.stretch(whole=True))
            if not function:
                raise BitgistError("there is no such command, or that signal is no longer kept")
            session.disarm = flags.get("disarm", False)
            return session.run(f"_commands.{function}", flags)

        return JSONResponse(await run_in_threadpool(desk.run, title, job, on_board))

    async def _import(self, request: Request) -> Response:
        """The body is a line of JSON that lists [path, size] pairs, and then those files."""
        listing, _, data = (await request.body()).partition(b"\n")

        def job(session: Session) -> Any:
            with tempfile.TemporaryDirectory(prefix="bitgist-") as scratch, session.notes():
                _unpack(listing, memoryview(data), folder := Path(scratch, "data"))
                options = ReadOptions(label=request.query_params.get("label") or None)
                takes = import_files(session, sorted(folder.iterdir()), options)["takes"]
            session.reporter.say(f"Added {counted(sum(each['new'] for each in takes), 'take')}.")
            return takes

        return JSONResponse(await run_in_threadpool(self._desk.run, "Importing", job, False))


def _unpack(listing: bytes, data: memoryview, folder: Path) -> None:
    folder.mkdir()
    try:
        for name, size in json.loads(listing):
            path = (folder / name).resolve()
            if not path.is_relative_to(folder.resolve()) or not 0 <= size <= len(data):
                raise ValueError(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data[:size])
            data = data[size:]
    except (ValueError, TypeError):
        raise BitgistError("those files cannot be unpacked; use `bitgist import`") from None
