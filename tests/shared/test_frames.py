import random

from hypothesis import given, settings
from hypothesis import strategies as st

import bench_board
from bitgist_shared import frame


def received(stream, piece=7):
    splitter = frame.Splitter(frame.REPLY_LINE)
    lines = [
        line for at in range(0, len(stream), piece) for line in splitter.feed(stream[at:][:piece])
    ]
    return [found.payload for found in map(frame.decode, lines) if found]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.binary(max_size=300), st.binary(max_size=40), st.integers(1, 80))
def test_a_frame_is_found_after_any_noise_and_in_any_pieces(payload, noise, piece):
    assert received(noise + frame.encode(True, 0, 1, payload), piece) == [payload]


def test_a_request_fits_the_smallest_buffer_and_holds_no_control_character():
    line = frame.encode(False, 3, 0x0303, b"\x03" * frame.REQUEST_BYTES)
    assert len(line) == 242
    assert line[:-1].decode().isprintable()


def test_boot_messages_and_a_port_opened_in_mid_line_are_skipped():
    first, second = (frame.encode(True, 0, n, b"reply %d" % n) for n in (1, 2))
    stream = first[9:] + b"rst:0x1 (POWERON_RESET)\r\n# a user's print\r\n" + second[:-1] + b"\r\n"
    assert received(stream) == [b"reply 2"]


def test_noise_never_delivers_a_wrong_payload():
    generator, lost = random.Random(0), 0
    for _ in range(3000):
        payload = generator.randbytes(generator.randrange(100))
        line = bytearray(frame.encode(True, 0, 1, payload))
        at = generator.randrange(len(line))
        line[at : at + generator.randrange(2)] = generator.randbytes(generator.randrange(2))
        found = received(bytes(line), 64)
        assert found in ([], [payload])
        lost += not found
    assert lost > 1500


def test_an_endless_line_takes_no_memory():
    splitter = frame.Splitter(frame.REQUEST_LINE)
    assert not any(splitter.feed(piece) for piece in [b"#", *[b"A" * 100] * 50, b"\n"])


def test_micropython_makes_and_reads_the_same_frames():
    payloads = [random.Random(size).randbytes(size) for size in (0, 1, 2, 3, 100, 172)]
    lines = [frame.encode(True, 4, 0xABCD, payload).decode() for payload in payloads]
    script = """
from bitgist_shared import frame
found = map(frame.decode, frame.Splitter(300).feed("".join(GIVEN["lines"]).encode()))
print(json.dumps([frame.encode(f.is_reply, f.code, f.sequence, f.payload).decode() for f in found]))
"""
    assert bench_board.run(script, given={"lines": lines}) == lines
