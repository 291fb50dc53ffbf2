"""A model, centroids or an order to accept an alarm: all that a board takes from the network.

Nothing is written until the head's signature has been checked, and nothing comes near a slot until
the whole container has the digest that was signed. From there on it is an upload as by cable.
"""

import os
import struct
from hashlib import sha256

from bitgist_device import overlay, store
from bitgist_device.hints import BinaryIO, Callable, Key, Notebook, Pipeline
from bitgist_shared import container, fleet

_WAITING_ROOM = store.FOLDER + "/update"
_FRONT_BYTES = fleet.UPDATE_HEAD_BYTES + fleet.SIGNATURE_BYTES


class Update:
    """Takes one message of `length` bytes. `done(genuine)` is called if there is news of it."""

    def __init__(
        self,
        topic: str,
        length: int,
        key: "Key",
        notebook: "Notebook",
        pipeline: "Pipeline",
        done: "Callable[[bool], None]",
    ) -> None:
        self._topic, self._slot = topic, topic.rpartition("/")[2]
        self._length = length - _FRONT_BYTES
        self._key, self._notebook, self._pipeline, self._done = key, notebook, pipeline, done
        self._front = b""
        self._digest = sha256()
        self._out: BinaryIO | None = None

    def write(self, data: memoryview) -> None:
        try:
            if missing := _FRONT_BYTES - len(self._front):
                self._front += bytes(data[:missing])
                data = data[missing:]
                if len(self._front) == _FRONT_BYTES:
                    self._admit()
            if self._out:
                self._digest.update(data)
                self._out.write(data)
        except OSError as error:
            self.close()
            self._conclude("its flash is full or faulty (%s)" % error)

    def finish(self) -> None:
        if not self._out:
            if len(self._front) < _FRONT_BYTES:
                self._done(False)
            return
        try:
            self._out.close()
            if self._digest.digest() != self._signed_digest:
                self._done(False)
                return
            self._note(None)  # first, so that no power cut lets an older update in after this one
            self._install()
            self._conclude(fleet.INSTALLED)
        except (ValueError, OSError) as error:
            self._conclude(str(error))
        finally:
            self.close()

    def close(self) -> None:
        out, self._out = self._out, None
        if out:
            try:
                out.close()
            except OSError:
                pass
        store.remove(_WAITING_ROOM)

    def _admit(self) -> None:
        head = self._front[: fleet.UPDATE_HEAD_BYTES]
        fields = struct.unpack(fleet.UPDATE_HEAD, head)
        magic, version, flags, self._serial, length, self._proof, self._signed_digest = fields
        self._disarm = bool(flags & fleet.DISARM)
        newest, result = self._notebook.updates.get(self._slot, (0, ""))
        if (
            not self._key.signed(self._topic, head, self._front[len(head) :])
            or (magic, version, length) != (fleet.UPDATE_MAGIC, fleet.UPDATE_VERSION, self._length)
            or self._serial < newest
        ):
            self._done(False)
        elif self._serial > newest or result is None:  # else the broker has merely kept it
            self._out = open(_WAITING_ROOM, "wb")

    def _install(self) -> None:
        pipeline = self._pipeline
        if "learning" in pipeline.stages and not self._disarm:
            raise ValueError("it is learning its machine; wait for that, or add --disarm")
        if pipeline.upload:
            pipeline.upload.close()
        if self._slot == fleet.ACCEPT:
            _accept(pipeline)
            return
        spare = store.File(pipeline.store.spare(self._slot), self._length, 0)
        store.remove(spare.path)
        os.rename(_WAITING_ROOM, spare.path)
        crc = container.header(spare.read(0, container.HEADER_BYTES))[3]
        pipeline.asker, terms = self._slot, (self._slot, self._length, crc, self._proof)
        trial = pipeline.make_way(terms, self._disarm)
        overlay.load("installing").install(pipeline, trial, lambda: None)

    def _note(self, result: "str | None") -> None:
        self._notebook.updates[self._slot] = [self._serial, result]
        self._notebook.save()

    def _conclude(self, result: str) -> None:
        try:
            self._note(result)
        except OSError:
            pass  # the host still hears of it
        self._done(True)


def _accept(pipeline: "Pipeline") -> None:
    log = pipeline.stages["centroids"].log if pipeline.alarm() == "raised" else None
    with open(_WAITING_ROOM, "rb") as order:
        if not log or order.read() != struct.pack(fleet.ALARM, log.origin, log.run, log.count):
            raise ValueError("that alarm is over")
    before = pipeline.store.files["centroids"]
    pipeline.teach("accept")
    if pipeline.store.files["centroids"] is before:
        raise ValueError("no state has lasted for 40 seconds since the alarm rose")
