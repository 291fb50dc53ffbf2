"""The list of states, for a board that learns by itself or that sketches vibration."""

import struct
import sys

from bitgist_device import overlay
from bitgist_device.hints import Any, FrontEnd, Pipeline, Sections, Stage
from bitgist_device.sums import Sums
from bitgist_shared.container import require
from bitgist_shared.state_list import StateList, table_bytes
from bitgist_shared.sums import LEARNING


def build(pipeline: "Pipeline", front: "FrontEnd", _: "Sections") -> "Stage":
    sums = Sums("learning", pipeline.store.files["learning"].load())
    progress = struct.unpack(LEARNING, sums.sections[b"SUMS"])[:4]
    stage: Stage = overlay.load("lesson").Lesson(front, sums, list_in(sums, front), progress)
    return stage


def list_in(sums: Sums, front: "FrontEnd") -> StateList:
    """Returns the list that these sums hold. It works in place, so that RAM holds it once."""
    table: Any = sums.sections[b"SEEN"]
    bands = len(front.features) - 4
    require(len(table) == table_bytes(bands), "malformed (its list of states)")
    if sys.implementation.name != "micropython":
        return StateList(table.cast("h"), bands)
    from uctypes import ARRAY, INT16, addressof, struct

    return StateList(struct(addressof(table), {"all": (ARRAY, INT16 | len(table) // 2)}).all, bands)
