import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bitgist._errors import BitgistError
from bitgist._folder.takes import Take, TakeStore, checked_label
from bitgist_shared import container
from bitgist_shared.container import FormatError


def take_of(start, label="wave"):
    return Take(label, np.arange(start, start + 12).reshape(4, 3), rate_hz=50)


@pytest.mark.parametrize(
    "values", [[0, 255], [-32768, 256], [2**31, 1], [2**53 + 1, 0], [0.5, -1e30], [0.1, 1e-300]]
)
def test_a_take_is_stored_exactly(values):
    take = Take(
        "../é",
        np.array([values]),
        np.array([[1, 255]], np.uint8),
        "ab12",
        ("x", "y"),
        ("g", ""),
        62.5,
        source="a.csv",
        group="7",
    )
    again = Take.from_bytes(take.to_bytes())
    assert again.samples.tolist() == [values] and again.id == take.id
    assert again.to_bytes() == take.to_bytes() and again.units == ("g", "")


def test_the_id_is_of_the_values_alone():
    take = take_of(0)
    assert take.id == replace(take, label="b", source="c", samples=take.samples * 1.0).id
    assert take.id != replace(take, samples=take.samples.reshape(3, 4)).id
    assert take.id != take_of(1).id


@pytest.mark.parametrize(
    "change",
    [
        {"samples": ["|O", 4, 3]},
        {"samples": ["|u1", 2**40, 3]},
        {"samples": ["|u1", -4, -3]},
        {"samples": ["<f4", 1, 3]},
        {"names": ["x"]},
        {"names": [1, 2, 3]},
        {"label": "\x1b[2J"},
        {"source": "\ud800"},
        {"rate_hz": float("nan")},
        {"codes": ["|u1", 1, 1]},
    ],
)
def test_a_hostile_take_is_refused(change):
    about = json.loads(bytes(container.unpack(take_of(0).to_bytes(), "take")[b"INFO"]))

    def packed(about):
        return container.pack("take", {b"INFO": json.dumps(about).encode(), b"SAMP": b"\xff" * 12})

    assert Take.from_bytes(packed(about)).rows == 4
    with pytest.raises(FormatError, match="malformed"):
        Take.from_bytes(packed(about | change))


@pytest.mark.parametrize("label", ["", "  ", "a\nb", "é" * 51])
def test_bad_labels(label):
    with pytest.raises(BitgistError, match="label"):
        checked_label(label)


def test_the_store_keeps_order_through_every_change(tmp_path):
    store = TakeStore(tmp_path)
    first, second, third = take_of(9, "../../up"), take_of(0), take_of(5)
    assert store.add_all([first, second, second, third]) == [True, True, False, True]
    assert not TakeStore(tmp_path).add(replace(first, label="other"))
    grown = replace(first, samples=np.tile(first.samples, (2, 1)))
    store.replace(first, grown)
    store.relabel(third, "shake")
    store.remove(second)
    found = [(take.id, take.label) for take in TakeStore(tmp_path).all()]
    assert found == [(grown.id, "../../up"), (third.id, "shake")]
    (removed,) = store.removed.iterdir()
    removed.rename(store.folder / removed.name)
    assert [take.id for take in store.all()] == [grown.id, second.id, third.id]
    assert [path.name for path in tmp_path.iterdir()] == ["takes"]


def test_a_stop_before_the_rename_leaves_the_grown_take(tmp_path):
    TakeStore(tmp_path).add(take_of(0))
    (path,) = (tmp_path / "takes").iterdir()
    path.write_bytes(take_of(1).to_bytes())
    store = TakeStore(tmp_path)
    (take,) = store.all()
    assert take.id == take_of(1).id and not store.add(take_of(1))


def test_a_damaged_file_is_named(tmp_path):
    store = TakeStore(tmp_path)
    store.add(take_of(0))
    (path,) = store.folder.iterdir()
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(BitgistError, match=f"{path.name} is truncated"):
        store.all()


def test_a_stored_take_of_version_2_opens():
    blob = (Path(__file__).parents[1] / "fixtures/version-2/take.bitgist").read_bytes()
    take = Take.from_bytes(blob)
    assert container.header(blob)[1] == 2 and take.to_bytes() == blob
    assert (take.label, take.events, take.is_sound) == ("clap", True, True)
    assert take.samples.ravel().tolist() == list(range(-6, 6))
