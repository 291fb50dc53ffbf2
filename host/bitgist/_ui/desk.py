"""Desk: the one board and the one job that all open pages share, and what they are told."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from bitgist._board.link import LostError
from bitgist._board.virtual import Replay
from bitgist._commands.alarms import pull_alarms
from bitgist._commands.live import Monitor
from bitgist._commands.session import Reporter, Session
from bitgist._core.arrays import Array
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._folder.takes import Take
from bitgist._folder.workspace import Workspace
from bitgist._ui import views

Job = Callable[[Session], Any]

_MOMENTS = 12
_GRACE_S = 3  # after the last page closes, the board is free for other programs
_RETRY_S = 1


class Cancelled(KeyboardInterrupt):
    """The page's Ctrl-C."""


class Desk(Reporter):
    def __init__(self, folder: Path, port: str | None) -> None:
        self.folder, self.session = folder, Session(folder, port, self)
        self.state: dict[str, Any] = {"board": None, "lost": False, "moments": []}
        # The messages that wait for each open page, by the function that wakes it.
        self.pages: dict[Callable[[], object], deque[str]] = {}
        self.moments: dict[str, Take] = {}
        self.monitor: Monitor | None = None
        self.seen = time.monotonic() - _GRACE_S  # when a page was last open
        self._cancelled = threading.Event()
        self._said: list[str] = []
        self._jobs: SimpleQueue[tuple[Job, Future[Any]]] = SimpleQueue()
        self._changing, self._busy = threading.RLock(), threading.Lock()

    def update(self, **changes: Any) -> None:
        with self._changing:
            if (state := self.state | changes) != self.state:
                self.state = state
                for wake in list(self.pages):
                    wake()

    def say(self, text: str) -> None:
        self._said.append(text)

    note = warn = say

    def cue(self, text: str) -> None:
        self.update(cue=[text, None])

    def count_down(self, text: str) -> None:
        for left in (3, 2, 1):
            self.update(cue=[text, left])
            self._pause(1)
        self.cue(text)

    def samples(self, input: Input, samples: Array) -> None:
        self._send(views.signal(input, {"values": samples}, None))
        self._pause(0)

    @contextmanager
    def progress(self, title: str) -> Iterator[Callable[..., None]]:
        def update(fraction: float, detail: str = "") -> None:
            self.update(job={"title": title, "done": round(fraction, 2)})
            self._pause(0)

        update(0)
        yield update

    def run(self, title: str, job: Job, on_board: bool) -> dict[str, Any]:
        """Do a job and wait for it. Gives its `result`, and what it `said` meanwhile."""
        if not self._busy.acquire(timeout=_RETRY_S):
            raise BitgistError("something else is being done; wait for it, or cancel it")
        try:
            self._said = []
            self._cancelled.clear()
            self.update(job={"title": title, "done": None} if title else None)
            if on_board:
                self._jobs.put((job, future := Future[Any]()))
            result = future.result() if on_board else job(Session(self.folder, None, self))
            return {"result": result, "said": self._said}
        except Cancelled:
            return {"result": None, "said": ["Cancelled. What was done is kept."]}
        finally:
            self.update(job=None, cue=None)
            self._busy.release()

    def cancel(self) -> dict[str, Any]:
        self._cancelled.set()
        return {"said": ["Cancelling."]}

    def remember(self, take: Take, **facts: Any) -> None:
        """Keep a stretch of signal in memory, for the user to say what it was."""
        with self._changing:
            moment: dict[str, Any] = facts | views.take_facts(take) | {"time": time.time()}
            others = [each for each in self.state["moments"] if each["id"] != take.id]
            moments, takes = [moment, *others][:_MOMENTS], self.moments | {take.id: take}
            self.moments = {each["id"]: takes[each["id"]] for each in moments}
            self.update(moments=moments)

    def attend(self, replay: Callable[[], Replay | None]) -> None:
        """Hold the board while a page is open, and look for it while it is away. Never returns."""
        while True:
            try:
                if self._is_wanted():
                    with closing(self.session), self.session.playing(replay()):
                        while self._is_wanted():
                            self._work()
                            self._follow()
                    self.update(board=None)
            except (BitgistError, OSError) as error:
                lost = self.state["lost"] or self.state["board"] is not None
                self.update(board=None, trouble=str(error), lost=lost)
                while not self._jobs.empty():
                    self._jobs.get()[1].set_exception(error)
                time.sleep(_RETRY_S)
            time.sleep(0.05)

    def _is_wanted(self) -> bool:
        return time.monotonic() < self.seen + _GRACE_S or not self._jobs.empty()

    def _pause(self, seconds: float) -> None:
        if self._cancelled.wait(seconds):
            raise Cancelled

    def _work(self) -> None:
        while not self._jobs.empty():
            job, future = self._jobs.get()
            self.session.workspace = Workspace(self.folder)  # it may have changed
            try:
                future.set_result(job(self.session))
            except (Exception, Cancelled) as error:
                future.set_exception(error)

    def _follow(self) -> None:
        """Pass on the signal, until there is a job or no page."""
        session, level = self.session, None
        try:
            self.monitor = monitor = Monitor(session)
            self.update(board=views.board(monitor.status, monitor), trouble=None, lost=False)
            with closing(monitor.listen()) as readings:
                for reading in readings:
                    if not (self._jobs.empty() and self._is_wanted()):
                        return
                    if reading:
                        self._send(views.signal(monitor.input, reading, monitor))
                    event, near = reading.get("event"), reading.get("near")
                    if event or near:
                        self.remember(monitor.stretch(), event=event, near=near)
                    if "scores" in reading and level != (level := reading["level"]):
                        pull_alarms(session.workspace, session.client)
        except LostError:
            raise
        except BitgistError as error:  # a board with no working sensor can still take a model
            board = views.board(session.client.status(), None)
            self.update(board=board, trouble=str(error), lost=False)
            time.sleep(_RETRY_S / 2)

    def _send(self, signal: dict[str, Any]) -> None:
        for wake, backlog in list(self.pages.items()):
            backlog.append(json.dumps({"signal": signal}))
            wake()
