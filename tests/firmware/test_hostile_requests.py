"""Whatever a host sends, the board answers by name, and keeps running its model."""

from dataclasses import replace

import numpy as np
import pytest

import bench_board
import made_up
from bitgist._cluster.baseline import Centroids
from bitgist._core.encoder import DenseEncoder, LayeredTables
from bitgist._core.model import Model

_START = """
import random, struct
import bitgist_board as board
from bitgist_device import Device, kernels
from bitgist_shared import container, frame, messages
random.seed(1)
kernels.TIERS = ("portable",)  # which raises on a bad index, where the others would not
device = Device()
assert device._pipeline.tier.name == "portable"
assert board.install(device, "model", *ITEMS["model"]).code == messages.OK

def noise(count):
    return bytes(random.getrandbits(8) for _ in range(count))
"""


def layered():
    rows = np.ones((6, made_up.SMALL.n_features), np.int8)
    tuples = [np.array([0]), np.array([1, 5]), np.array([2, 3, 4])]
    entries = [np.full((2, 2), 7, np.uint16)] * 3
    tables = LayeredTables(tuples, [np.array([0, 1])] * 3, entries)
    return Model(DenseEncoder(made_up.SMALL, np.zeros(6, np.int32), 1, rows), tables, ("a", "b"))


def centroids():
    sketcher = made_up.sketcher()
    centres, units = np.array([[0] * 4, [900] * 4]), np.array([50, 50])
    return Centroids(
        sketcher.input, sketcher.projection, centres, 2, units, ("a", "b"), sketcher.hash
    )


@pytest.mark.slow
def test_random_requests_and_lines_are_answered():
    script = """
codes = set()
for _ in range(4000):
    command = random.randrange(messages.FEED + 3)
    payload = bytes([random.randrange(8)]) + noise(random.choice((0, 3, 4, 8, 30)))
    if command != messages.DROP:
        reply = board.ask(device, command, payload[: random.randrange(40)])
        assert reply.code == messages.OK or reply.payload
        codes.add(reply.code)
    board.port.incoming.append(random.choice((b"#", b"", b"#AAAA")) + noise(20) + b"\\n")
    device.step()
print(json.dumps([sorted(codes), "model" in device._pipeline.stages]))
"""
    assert bench_board.run(_START + script, {"model": made_up.model()}) == [[0, 1, 4], True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slot", "make"),
    [
        ("model", lambda: made_up.model(tuples=3)),
        ("model", layered),
        ("encoder", made_up.encoder),
        ("sketcher", lambda: made_up.sketcher(sums=8)),
        ("centroids", centroids),
    ],
)
def test_an_altered_container_with_a_good_checksum_never_reaches_a_kernel_unchecked(slot, make):
    script = """
blob, proof = ITEMS["victim"]
reasons = set()
for _ in range(400):
    altered = bytearray(blob)
    starts = [blob.find(tag) for tag in container.split(blob)]
    for _ in range(random.randrange(1, 3)):
        at = min(len(blob) - 1, random.choice(starts) + random.randrange(random.choice((24, 400))))
        altered[at] = random.choice((0, 1, 127, 255, random.getrandbits(8)))
    container.seal(altered)
    reply = board.install(device, GIVEN["slot"], bytes(altered), proof)
    reasons.add(reply.payload.decode().split(" (")[0].split(":")[0])
    for stage in device._pipeline.stages.values():
        stage.run()
    assert "model" in device._pipeline.store.files
print(json.dumps(sorted(reasons)))
"""
    items = {"model": made_up.model(tuples=3), "victim": make()}
    reasons = set(bench_board.run(_START + script, items, {"slot": slot}))
    assert "malformed" in reasons
    assert reasons <= {
        "",  # the change was harmless
        "malformed",
        "beyond the limit",
        "computed differently by the board and the host",
    }


def test_truncated_altered_and_miscomputed_models_are_refused_and_the_old_one_stays():
    script = """
blob, proof = ITEMS["other"]
flipped = blob[:99] + bytes([blob[99] ^ 1]) + blob[100:]
wild = binascii.unhexlify(GIVEN["wild"])
tries = [(blob[:-40], proof), (flipped, proof), (blob, proof ^ 1), ITEMS["encoder"], (wild, 0)]
reasons = [board.install(device, "model", *each).payload.decode() for each in tries]
assert bytes(device._pipeline.store.files["model"].load()) == ITEMS["model"][0]
assert "model" in device._pipeline.stages
print(json.dumps(reasons))
"""
    other = made_up.model(seed=1)
    wild = replace(other, encoder=replace(other.encoder, taps=other.encoder.taps * 0 + 255))
    items = {"model": made_up.model(), "other": other, "encoder": made_up.encoder()}
    given = {"wild": wild.to_bytes().hex()}
    reasons = bench_board.run(_START + script, items, given)
    expected = ["truncated", "damaged", "computed differently", "'encoder'", "does not exist"]
    assert [word in reason for word, reason in zip(expected, reasons, strict=True)] == [True] * 5


def test_a_repeated_request_has_no_second_effect():
    script = """
assert board.install(device, "sketcher", *ITEMS["sketcher"]).code == messages.OK
board.ask(device, messages.WINDOW, struct.pack(messages.PIECE, 0, 1) + bytes(100))
last = frame.encode(False, messages.WINDOW, 999, struct.pack(messages.PIECE, 100, 1) + bytes(92))
for _ in range(3):
    board.port.incoming.append(last)
    device.step()
print(json.dumps([device._pipeline.stages["sketcher"].sums.windows(), len(set(board.port.sent))]))
"""
    items = {"model": made_up.model(), "sketcher": made_up.sketcher()}
    assert bench_board.run(_START + script, items) == [1, 1]
