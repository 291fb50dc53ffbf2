"""Runs scripts against the whole firmware under MicroPython, with no host."""

import json
from pathlib import Path

from bitgist._board.client import proof_of
from rig import micropython

_PRELUDE = """
import binascii, json, sys
GIVEN = json.loads(sys.stdin.read())
ITEMS = {name: (binascii.unhexlify(blob), proof) for name, (blob, proof) in GIVEN["items"].items()}
"""


def run(script, items=None, given=None, **options):
    """The script finds (container, proof) in ITEMS, `given` in GIVEN, and prints JSON last."""
    packed = {name: (item.to_bytes().hex(), proof_of(item)) for name, item in (items or {}).items()}
    stdin = json.dumps({"items": packed, **(given or {})}).encode()
    output = micropython.run(
        _PRELUDE + script, stdin=stdin, path=[Path(__file__).parent], **options
    )
    return json.loads(output.splitlines()[-1])
