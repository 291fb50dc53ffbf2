"""How much of a board's heap is left for a model and a sketch.

The firmware needs most while a host replaces a model, since the link, the loader and the front end
are then all in RAM, with gaps between them. tests/system/test_heaps.py holds these figures on QEMU.
"""

from bitgist._board.catalog import Kind

SKETCH_BYTES = 23_000  # the usual sketcher, with its sums and its own buffers

# By the front end's title, on the thumb tier and on viper, whose code is larger.
_FIRMWARE_BYTES = {
    "summary": (89_000, 108_000),
    "motion": (123_000, 146_000),
    "sound": (146_000, 172_000),
    "vibration": (130_000, 155_000),
}
FRONT_ENDS = tuple(_FIRMWARE_BYTES)
_THUMB_CODE_BYTES = 10_000
_BROKER_BYTES = 25_000
_TLS_BYTES = 30_000  # an estimate: mbedTLS's buffers of 16 and 4 KB, its state and the certificates
MICROPHONE_BYTES = 24_000  # its ring, and the more code that it takes than a motion sensor


def room(kind: Kind, front_end: str, broker: bool, tls: bool = False) -> int:
    """Below zero if the firmware cannot run this front end at all."""
    thumb, viper = _FIRMWARE_BYTES.get(front_end, _FIRMWARE_BYTES["summary"])
    if kind.limits.code_apart:
        firmware = thumb - _THUMB_CODE_BYTES
    else:
        firmware = thumb if kind.tier == "thumb" else viper
    if broker:
        firmware += _BROKER_BYTES + kind.limits.radio_bytes + tls * _TLS_BYTES
    firmware += (front_end == "sound") * MICROPHONE_BYTES
    return kind.limits.heap_bytes - firmware
