"""Receiving a container into a slot's spare file, and proving it once it is loaded."""

import gc

from bitgist_device import store
from bitgist_device.hints import Callable, Pipeline
from bitgist_device.lanes import Stage
from bitgist_device.link import Disarms, Forgotten, TooLarge
from bitgist_shared import container, limits, messages, probes
from bitgist_shared.verdicts import ANOMALY, STATE, UNKNOWN

_SLACK = 520  # a seal, and the rest of a block where flash is small
_FLUSH_BYTES = 4096  # a reset costs an upload at most this


class Upload:
    def __init__(self, pipeline: "Pipeline", slot: str, length: int, crc: int) -> None:
        if pipeline.upload:
            pipeline.upload.close()
        if not container.HEADER_BYTES <= length <= limits.BOARD_BYTES:
            raise ValueError("beyond the limit: %d bytes, of %d" % (length, limits.BOARD_BYTES))
        gc.collect()
        flash = pipeline.store
        replaced = flash.files[slot].length if slot in flash.files else 0
        free = gc.mem_free() + replaced - sum(limits.SPARE_PIECES)
        self._pipeline, self._slot = pipeline, slot
        self._file = store.File(flash.spare(slot), length, crc)
        if length > free:
            raise TooLarge(
                "too large: it needs %d bytes of RAM, and %d are free" % (length, max(0, free))
            )
        self.offset = store.unsealed_bytes(self._file)
        if not self.offset:
            store.remove(self._file.path)
        _require_flash(flash, "it needs", length + store.SEAL_BYTES - self.offset)
        self._out = open(self._file.path, "ab" if self.offset else "wb")
        pipeline.upload, flash.receiving = self, slot

    def close(self) -> None:
        if self._pipeline.upload is not self:
            raise Forgotten
        self._pipeline.upload, self._pipeline.store.receiving = None, ""
        self._out.close()
        del self._out  # a fragmented heap may have no other hole for the next file's cache

    def write(self, offset: int, data: bytes) -> None:
        if self._pipeline.upload is not self or offset != self.offset:
            raise Forgotten
        if offset + len(data) > self._file.length:
            raise ValueError("longer than it was said to be")
        self._out.write(data)
        self.offset += len(data)
        if self.offset // _FLUSH_BYTES != offset // _FLUSH_BYTES:
            self._out.flush()

    def finish(self) -> "tuple[str, int, int]":
        self.close()
        return self._slot, self._file.length, self._file.crc


def check(
    pipeline: "Pipeline", slot: str, proof: int, keeps_alarm: bool, working: "Callable[[], None]"
) -> None:
    """Raise the reason why the upload that is loaded may not stay, if there is one."""
    if keeps_alarm and pipeline.alarm() not in messages.ARMED:
        raise Disarms(messages.DISARMING)
    require_flash_for_sums(pipeline, slot)
    if _prove(pipeline, slot, working) != proof:
        raise ValueError("computed differently by the board and the host")


def require_flash_for_sums(pipeline: "Pipeline", replaced: str = "") -> None:
    """A checkpoint is written beside the one before it."""
    flash = pipeline.store
    sums = [stage.sums for stage in pipeline.stages.values() if stage.sums]
    if sums:
        needed = max(each.size for each in sums) - _stored(flash, replaced)
        needed += sum(each.size - _stored(flash, each.slot) + _SLACK for each in sums)
        flash.receiving = replaced
        try:
            _require_flash(flash, "saving the sums needs", needed + _SLACK)
        finally:
            flash.receiving = ""


def _stored(flash: store.Store, slot: str) -> int:
    return flash.files[slot].length if slot in flash.files else 0


def _require_flash(flash: store.Store, what: str, needed: int) -> None:
    free = flash.room(needed)
    if free < needed:
        raise TooLarge("too large: %s %d bytes of flash, and %d are free" % (what, needed, free))


def _prove(pipeline: "Pipeline", slot: str, working: "Callable[[], None]") -> int:
    stage, verdict, proof = pipeline.stages[slot], pipeline.verdict, 0
    if stage.sums:
        return proof  # probes would add to them

    def fold() -> None:
        nonlocal proof
        if slot == "centroids":
            proof = probes.fold(
                proof, (verdict[STATE], verdict[ANOMALY] | verdict[ANOMALY + 1] << 8)
            )
        elif slot == "model":
            proof = probes.fold(proof, verdict[: UNKNOWN + 1])
        proof = probes.fold(proof, stage.output)

    pipeline.stages["host"] = Stage(stage.front, fold)
    buffer = stage.front.buffer
    for runs in stage.front.probes:
        pipeline.start_over(live=False)
        for values in probes.samples(runs, buffer.span, buffer.channels):
            working()
            pipeline.feed(values, 0)
    pipeline.remove("host")
    pipeline.start_over(live=True)
    return proof
