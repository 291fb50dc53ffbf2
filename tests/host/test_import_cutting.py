"""Where one take ends and the next begins, whole and streamed."""

import tracemalloc

import numpy as np
import pytest
from recordings import ROWS, XYZ, lines, read, read_text, write

from bitgist._importers import arrays, text
from bitgist._importers.collecting import stream_takes
from bitgist._importers.table import ReadOptions

ROW = "{x},{y},{z}"
TIMED = lines("{ms}," + ROW).splitlines(keepends=True)
HEADER = "time_ms,x,y,z\n"


def lengths(takes):
    return [take.rows for take in takes]


def test_blank_lines_separate_equal_blocks_only(tmp_path):
    rows = lines(ROW).splitlines(keepends=True)
    equal = "x,y,z\n" + "\n".join("".join(rows[at : at + 40]) for at in (0, 40, 80)) + "\n"
    assert lengths(read_text(tmp_path, equal)[0]) == [40, 40, 40]
    takes, notes = read_text(tmp_path, equal + rows[0])
    assert lengths(takes) == [121] and "not equally long" in notes
    timed = HEADER + "".join(TIMED[:60]) + "\n" + "".join(TIMED[60:])
    assert lengths(read_text(tmp_path, timed)[0]) == [120]


def test_gaps_restarts_and_repeated_headers_end_a_take(tmp_path):
    takes, notes = read_text(tmp_path, HEADER + "".join(TIMED[:30] + TIMED[70:] + TIMED[:20]))
    assert lengths(takes) == [30, 50, 20] and "2 gaps" in notes
    assert {take.rate_hz for take in takes} == {50}
    again = lines(ROW, "x,y,z") + lines(ROW, "x,y,z", XYZ[:7])
    assert lengths(read_text(tmp_path, again)[0]) == [ROWS, 7]


def test_one_wrong_time_costs_only_its_row(tmp_path):
    takes, notes = read_text(tmp_path, HEADER + "".join([*TIMED[:50], "0,1,2,3\n", *TIMED[51:]]))
    assert lengths(takes) == [50, 69] and "1 single row" in notes


def test_a_changing_rate_is_pointed_out(tmp_path):
    times = np.cumsum(np.repeat([10, 20], 200))
    _, notes = read_text(tmp_path, "time_ms,x\n" + "".join(f"{t},{t % 7}\n" for t in times))
    assert "rate changes" in notes


@pytest.mark.parametrize("empty", ["", "NaN", "n/a", "#DIV/0!", "inf", "ovf"])
def test_short_holes_are_filled_and_long_ones_end_the_take(tmp_path, empty):
    def holed(count):
        holes = [f"{20 * at},{XYZ[at, 0]},{empty},{XYZ[at, 2]}\n" for at in range(50, 50 + count)]
        return HEADER + "".join(TIMED[:50] + holes + TIMED[50 + count :])

    (take,), notes = read_text(tmp_path, holed(5))
    np.testing.assert_allclose(take.samples[49:56, 1], np.linspace(XYZ[49, 1], XYZ[55, 1], 7))
    np.testing.assert_array_equal(take.samples[:, ::2], XYZ[:, ::2])
    assert "filled 5 empty cells" in notes
    takes, notes = read_text(tmp_path, holed(6))
    assert lengths(takes) == [50, 64] and "skipped 6 rows" in notes


def test_labels_and_subjects_end_a_take(tmp_path):
    runs = [("007", 1), ("run", 1), ("RUN", 1), ("run", 2), ("", 2)]
    table = "x,y,z,Activity,Subject ID\n" + "".join(
        lines(f"{ROW},{label},{subject}", values=XYZ[:20]) for label, subject in runs
    )
    takes, notes = read_text(tmp_path, table)
    found = [(take.label, take.group, take.rows) for take in takes]
    assert found == [("007", "1", 20), ("run", "1", 40), ("run", "2", 20)]
    assert "20 rows whose label is empty" in notes


def vector_table(labels, header):
    values = np.random.default_rng(1).integers(0, 200, (len(labels), 4))
    rows = [
        f"{a},{b},{c},{d},{label}\n" for (a, b, c, d), label in zip(values, labels, strict=True)
    ]
    return values, header + "".join(rows)


@pytest.mark.parametrize(
    ("labels", "header", "options"),
    [
        (["a", "A"] * 40, "f1,f2,f3,f4,class\n", {}),
        (["a"] * 40 + ["A"] * 40, "length,width,time,count,variety\n", {"vectors": True}),
        (["a"] * 40 + ["A"] * 40, "", {}),
        (["3", "7"] * 40, "", {"columns": ("...", "label")}),
        (["a", "b"] * 40, "50,100,200,400,label\n", {}),
        (["3", "7"] * 40, "x1,x2,x3,x4,y\n", {}),
    ],
)
def test_vectors_are_gathered_by_label(tmp_path, labels, header, options):
    values, table = vector_table(labels, header)
    takes, _ = read_text(tmp_path, table, **options)
    assert [take.label for take in takes] == [labels[0], labels[-1]]
    for take in takes:
        assert take.vectors
        np.testing.assert_array_equal(take.samples, values[np.array(labels) == take.label])


@pytest.mark.parametrize("by_channel", [False, True])
@pytest.mark.parametrize("headed", [False, True])
def test_a_window_to_a_row(tmp_path, by_channel, headed):
    windows = XYZ.reshape(4, 30, 3)
    names = np.array([[f"acc_{axis}_{at}" for axis in "xyz"] for at in range(30)])
    order = "F" if by_channel else "C"
    rows = [[*names.ravel(order), "label"]] * headed
    rows += [[*map(str, window.ravel(order)), "wave"] for window in windows]
    options = {} if headed else {"windows": ("x", "y", "z")}
    takes, _ = read_text(tmp_path, "\n".join(map(",".join, rows)), "w.csv", **options)
    np.testing.assert_array_equal([take.samples for take in takes], windows)
    assert {(take.label, take.vectors) for take in takes} == {("wave", False)}


def streamed(path, **options):
    takes = []
    for take, continues in stream_takes([path], ReadOptions(**options)):
        if not continues:
            takes.append([])
        takes[-1].append(take.samples)
    return takes


def troubled(timed):
    chance = np.random.default_rng(2)
    cells = chance.normal(size=(3000, 3)).round(2).astype(str)
    for at in chance.integers(0, 3000, 150):
        cells[at : at + chance.integers(1, 9), chance.integers(3)] = ""
    times = np.cumsum(np.where(chance.random(3000) < 0.003, 900, 20))
    rows = [f"{t}," * timed + ",".join(row) + ",a" for t, row in zip(times, cells, strict=True)]
    rows = [row + "\n" * (at % 500 == 499) for at, row in enumerate(rows)]
    return "\n".join(["time_ms," * timed + "x,y,z,label", *rows])


@pytest.mark.parametrize(
    "content",
    [troubled(True), troubled(False), lines(">ax:{x}\n>ay:{y}\n>az:{z}") * 9],
    ids=["timed", "blocks", "printed"],
)
def test_block_edges_leave_no_trace(tmp_path, monkeypatch, content):
    path = write(tmp_path, {"a.csv": content}) / "a.csv"
    whole, _ = read(path)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 700)
    pieces = [take for take in streamed(path) if sum(map(len, take)) > 1]
    assert len(pieces) == len(whole)
    for take, own in zip(whole, pieces, strict=True):
        np.testing.assert_allclose(np.concatenate(own), take.samples, atol=1e-12)


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
def test_streaming_needs_no_more_memory_for_a_longer_file(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1 << 15)
    monkeypatch.setattr(arrays, "BLOCK_VALUES", 1 << 13)

    def peak(copies):
        path = tmp_path / f"{copies}{suffix}"
        if suffix == ".npy":
            np.save(path, np.tile(XYZ, (copies, 1)))
        else:
            path.write_text(lines(ROW) * copies)
        tracemalloc.start()
        pieces = stream_takes([path], ReadOptions())
        assert sum(piece.take.rows for piece in pieces) == copies * ROWS
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert 1.3 * peak(100) > peak(800)
