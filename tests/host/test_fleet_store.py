"""The collector, the ranking and the page, fed with simulated boards' messages."""

import json
import random
import runpy
import sqlite3
from contextlib import closing, contextmanager
from datetime import datetime
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import made_up
from bitgist._cluster.design import design_sketcher
from bitgist._core.input import Input
from bitgist._core.sketch import Sums
from bitgist._fleet import collecting, keys, messages
from bitgist._fleet.store import FILE_NAME, MOST_SNAPSHOTS, SILENT_S, open_store
from bitgist._folder.workspace import Workspace, read_stored
from bitgist_shared import fleet
from rig import ROOT
from rig.simulated_board import SimulatedBoard

STATES = np.array([[-300, -300, 0, 0], [300, -300, 0, 0], [0, 300, 0, 0]])
FAULT = np.array([0, 0, 250, -150])
AWKWARD = [
    "a/b",
    "+",
    "#",
    "$SYS",
    "'); DROP TABLE boards;--",
    "<script>x</script>",
    "пуск 1",
    "..",
]


def windows(seed, rows=600, faulty=False):
    """A machine with hours of its own in each state. The fault shows in all of them."""
    chance = np.random.default_rng(seed)
    chosen = STATES[chance.choice(3, rows, p=chance.dirichlet([3, 3, 3]))]
    return (chosen + faulty * FAULT + chance.normal(0, 40, chosen.shape)).astype(np.int16)


SKETCHER = design_sketcher(Input.fit(windows(0)), windows(0)[:256], sums=256)


def sums(*parts):
    return Sums.of(SKETCHER, np.concatenate(parts))


@pytest.fixture
def cli(bitgist_cli):
    Workspace(bitgist_cli.folder).save("sketcher", SKETCHER)
    return bitgist_cli


@contextmanager
def collector(folder):
    with open_store(Workspace(folder), "collect") as store:
        yield collecting.Collector(store, keys.owner_key), store


def collect(cli, *published):
    with collector(cli.folder) as (taker, store):
        for message in published:
            taker.receive(*message)
        store.keep("listened", collecting.time.time())


def with_repeats(published, seed):
    """Each message is followed by one that has come before."""
    choose = random.Random(seed).choice
    return [each for at, it in enumerate(published) for each in (it, choose(published[: at + 1]))]


def by_name(cli):
    return {board["name"]: board for board in cli("fleet", "status")["boards"]}


@pytest.mark.parametrize("seed", range(4))
def test_repeats_and_reboots_never_count_twice(cli, seed):
    board, seen, published = SimulatedBoard("pump", SKETCHER), windows(1), []
    for stop in (100, 250, 400):
        published += [board.state(alarm=True), board.sketch(sums(seen[:stop])), board.will()]
        board.reboot()
        published.append(board.sketch(sums(seen[:stop])))
    board.stream += 1  # its flash was erased, and it counts afresh
    published += [board.sketch(sums(seen[400:450])), board.sketch(sums(seen[400:])), board.state()]
    shuffled = with_repeats(published, seed)
    collect(cli, *shuffled[:9])
    collect(cli, *shuffled[9:])

    (found,) = cli("fleet", "status")["boards"]
    assert (found["samples"], found["alarm"], found["silent"]) == (600, False, False)
    (exported,) = cli("fleet", "export", cli.folder / "out")["boards"]
    assert read_stored(cli.folder / exported["path"]).sums == sums(seen)


@pytest.mark.parametrize("seed", range(3))
def test_alarms_are_kept_once_and_outlast_the_boards_log(cli, seed):
    board = SimulatedBoard("pump")
    published = [board.alarms(count, lasts) for count in (1, 20, 40) for lasts in (True, False)]
    published += [board.alarms(41, lasting=True), board.state(alarm=True)]
    collect(cli, *with_repeats(published, seed))
    (found,) = cli("fleet", "status")["boards"]
    spans = [(alarm["start"], alarm["end"]) for alarm in found["alarms"]]
    assert spans == [(start, start + 10) for start in range(0, 4000, 100)] + [(4000, None)]
    assert found["reasons"] == ["the sensor is stuck: its readings have stopped changing"]
    first, last = (datetime.fromisoformat(found["alarms"][at]["time"]) for at in (0, -1))
    assert 1890 < (last - first).total_seconds() < 2000  # as the log of 20 had it

    board.reboot()
    collect(cli, board.alarms(41, lasting=True, this_run=False))
    assert by_name(cli)["pump"]["alarms"][-1]["ending"] == "power-off"
    assert (cli.folder / cli("report")["path"]).read_text("utf-8").count("sensor is stuck") == 41


def test_a_renamed_board_counts_once_and_namesakes_count_apart(cli):
    board, twin = SimulatedBoard("old", SKETCHER), SimulatedBoard("new", SKETCHER, serial="2")
    before = board.sketch(sums(windows(1)[:100]))
    board.name = "new"
    collect(cli, before, board.sketch(sums(windows(1))), twin.sketch(sums(windows(2)[:50])))
    boards = cli("fleet", "status")["boards"]
    assert sorted((each["name"], each["samples"]) for each in boards) == [("new", 50), ("new", 600)]
    assert "another board has this name" in boards[0]["reasons"][0]


def test_history_is_bounded_and_keeps_its_ends_and_its_middle(cli):
    board, seen = SimulatedBoard("pump", SKETCHER), windows(1)
    collect(cli, *(board.sketch(sums(seen[:stop])) for stop in range(3, 601, 3)))
    with closing(sqlite3.connect(cli.folder / FILE_NAME)) as database:
        kept = sorted(count for (count,) in database.execute("SELECT windows FROM snapshots"))
    assert (len(kept), kept[0], kept[-1]) == (MOST_SNAPSHOTS, 3, 600)
    assert np.diff(kept).max() < 100 and kept[-2] >= 594


def test_bad_messages_are_counted_and_change_nothing(cli):
    board = SimulatedBoard("pump", SKETCHER)
    first = board.sketch(sums(windows(1)[:50]))
    collect(cli, first, board.sketch(sums(windows(1)[:100])))
    before = by_name(cli)
    topic, good = board.sketch(sums(windows(1)))
    impossible = sums(windows(1))
    impossible.counts[0, 0] = 601
    late = board.alarms(1, lasting=True)[1].partition(b"\n")[2][:-32]
    late = late[:48] + (1 << 50).to_bytes(8, "little") + late[56:]  # its clock
    thief, stranger = SimulatedBoard("pump"), SimulatedBoard("bench", SKETCHER)
    thief.id = bytes(8)
    stranger.key_id, stranger.key = keys.derive(bytes(32), "0" * 16)
    liar = SimulatedBoard("pump", SKETCHER)
    liar.key, liar.sequence[0] = bytes(32), 0xFFFFFFFF
    bad = {
        "replayed": [first],
        "unsigned": [
            (topic, good[:-1]),
            (topic, good[:-99] + bytes([good[-99] ^ 1]) + good[-98:]),
            (topic, good.replace(b'"sequence":[1,', b'"sequence":[9,')),
            (topic.replace("pump", "other"), good),
            liar.state(alarm=True),
            liar.sketch(sums(windows(1))),
            board.message("online", online=False, version=1),
        ],
        "damaged": [
            (topic, good.partition(b"\n")[0]),
            board.message("alarms", late, this_run=True),
            board.sketch(impossible),
            board.message("sketch", made_up.model().to_bytes()),
            board.message("state", alarm="yes", label=None, state=None, anomaly=None),
            board.message("state", sequence=[1, -1, 1, 1]),
            board.state(state="\ud800"),
            board.status(updates={"model": 3}),
            board.status(slots={"centroids": []}),
            board.message("alarms", good.partition(b"\n")[2][:-32], this_run=True),
        ],
        "foreign": [
            (topic, b'{"temperature": 21}'),
            (topic, b"\x00\xff" * 50),
            ("bitgist/pump/weather", good),
            ("bitgist/%2/sketch", good),
            ("bitgist/a%00/sketch", good),
            ("bitgist", b"x"),
            board.message("online", online=True, version=3),
            stranger.status(),
            stranger.sketch(sums(windows(1))),
            thief.state(alarm=True),
        ],
        "oversized": [(topic, good + bytes(messages.MOST_BYTES)), board.state(state="x" * 9000)],
    }
    collect(cli, *(message for each in bad.values() for message in each))
    status = cli("fleet", "status")
    assert status["dropped"] == {kind: len(each) for kind, each in bad.items()}
    assert {each["name"]: each for each in status["boards"]} == before


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    kind=st.sampled_from(["online", "state", "status", "event"]),
    key=st.sampled_from(["id", "version", "sequence", "updates", "problems", "label", "online"]),
    value=st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=1), inner),
        max_leaves=5,
    ),
)
def test_any_json_with_a_right_signature_is_read_or_dropped(kind, key, value):
    board = SimulatedBoard("pump")
    fields = json.loads(board.status()[1]) | json.loads(board.state()[1])
    fields |= {"online": True, "event_type": "wave", key: value}
    del fields["mac"]
    try:
        message = messages.parse(*board.message(kind, **fields), keys.owner_key())
    except messages.DroppedError as dropped:
        assert str(dropped) in messages.DROPS
    else:
        assert len(message.sequence) == 20 and bytes.fromhex(message.board)


def test_silence_is_a_will_or_missed_heartbeats_while_somebody_listened(cli, monkeypatch):
    gone, mute, well = (SimulatedBoard(name) for name in ("gone", "mute", "well"))
    repeated = mute.state()
    collect(cli, gone.will(), gone.state(), repeated, well.state())
    later = collecting.time.time() + SILENT_S + 5
    monkeypatch.setattr(collecting.time, "time", lambda: later)
    assert [name for name, each in by_name(cli).items() if each["silent"]] == ["gone"]
    collect(cli, repeated, well.state())
    assert [name for name, each in by_name(cli).items() if each["silent"]] == ["gone", "mute"]


def ten_machines(cli):
    """Number 3 has always been faulty, 5 has become so, 7 is in alarm and 8 is gone."""
    for number in range(10):
        board = SimulatedBoard(f"pump {number}", SKETCHER)
        early, late = (
            windows(number, faulty=number == 3),
            windows(10 + number, 600, number in (3, 5)),
        )
        published = [board.sketch(sums(early)), board.sketch(sums(early, late))]
        collect(cli, *published, board.state(alarm=number == 7), *[board.will()] * (number == 8))


def test_boards_are_ranked_by_alarm_silence_drift_and_oddness(cli):
    ten_machines(cli)
    boards = cli("fleet", "status")["boards"]
    flags = ("alarm", "silent", "drifting", "odd")
    found = [(each["name"], [flag for flag in flags if each[flag]]) for each in boards]
    assert found[:4] == [
        ("pump 7", ["alarm"]),
        ("pump 8", ["silent"]),
        ("pump 5", ["drifting", "odd"]),
        ("pump 3", ["odd"]),
    ]
    assert not any(concerns for _, concerns in found[4:])


@pytest.mark.slow
def test_states_are_learned_without_the_odd_machines(cli):
    ten_machines(cli)
    cli("fleet", "export", cli.folder / "pumps")

    def caught(*arguments):
        learned = cli("cluster", *arguments)
        centroids = Workspace(cli.folder).load("centroids")
        return learned["left_out"], np.mean(centroids.judge(windows(99, faulty=True))[1] > 100)

    assert caught("-k", 6) == (["pump 3", "pump 5", "pump 7"], 1)
    left_out, share = caught(cli.folder / "pumps", "-k", 6)
    assert ([name.rpartition("/")[2][:8] for name in left_out], share) == (
        ["pump%203", "pump%205", "pump%207"],
        1,
    )
    left_out, share = caught("-k", 6, "--keep-odd")
    assert left_out == ["pump 7"] and share < 0.2  # it is in alarm


def test_danger_comes_first_and_lost_alarms_are_counted(cli):
    warned, loud = SimulatedBoard("a", SKETCHER), SimulatedBoard("z", SKETCHER)
    danger = loud.state(alarm=True, level="danger")
    collect(cli, warned.state(alarm=True), warned.alarms(35, lasting=True), danger)
    found = cli("fleet", "status")
    shown = [(board["name"], board["level"], board["lost"]) for board in found["boards"]]
    assert (shown, found["lost"]) == ([("z", "danger", 0), ("a", "warning", 3)], 3)
    page = (cli.folder / cli("report")["path"]).read_text("utf-8")
    assert page.index("In danger") < page.index("In alarm") and "3 alarms left its log" in page
    assert "mend the sensor" in cli.refusal("fleet", "accept", "a")


def test_a_fleet_that_is_all_in_alarm_teaches_nothing(cli):
    board = SimulatedBoard("pump", SKETCHER)
    collect(cli, board.sketch(sums(windows(1))), board.state(alarm=True))
    assert "--keep-odd" in cli.refusal("cluster")


@pytest.mark.slow
def test_the_dask_example_adds_up_an_export(cli, monkeypatch):
    seen = [windows(seed, 50) for seed in range(3)]
    collect(cli, *(SimulatedBoard(str(n), SKETCHER).sketch(sums(x)) for n, x in enumerate(seen)))
    cli("fleet", "export", cli.folder / "out")
    main = runpy.run_path(ROOT / "examples/merge_on_dask.py")["main"]
    monkeypatch.setitem(main.__globals__, "FILES_A_TASK", 2)
    main(cli.folder / "out", cli.folder / "all.bitgist")
    assert read_stored(cli.folder / "all.bitgist").sums == sums(*seen)


def test_a_board_of_another_encoder_is_counted_but_not_judged(cli):
    other = design_sketcher(SKETCHER.input, windows(0)[:256], sums=64, seed=1)
    collect(cli, SimulatedBoard("stranger", other).sketch(Sums.of(other, windows(1))))
    found = by_name(cli)["stranger"]
    assert (found["samples"], found["oddness"]) == (600, None)
    assert "another folder" in found["reasons"][0]
    assert cli("fleet", "export", cli.folder / "out")["boards"] == []


def test_names_stay_text_in_topics_the_store_files_and_the_page(cli):
    boards = [SimulatedBoard(name, SKETCHER) for name in AWKWARD]
    for board in boards:
        assert not set(fleet.prefix(board.name).split("/", 1)[1][:-1]) & set("/+#$ ")
        collect(cli, board.state(state="<img src=x>\x1b[2J"), board.sketch(sums(windows(1)[:40])))
    assert sorted(by_name(cli)) == sorted(AWKWARD)
    assert "\x1b" not in cli.run("fleet", "status").out
    cli("fleet", "export", cli.folder / "out")
    assert len(list((cli.folder / "out").glob("[!.]*.bitgist"))) == len(AWKWARD)

    tags, texts, page = set(), set(), HTMLParser()
    page.handle_starttag = lambda name, attributes: tags.update([name, *dict(attributes)])
    page.handle_data = texts.add
    page.feed((cli.folder / cli("report")["path"]).read_text("utf-8"))
    assert set(AWKWARD) <= texts
    assert not tags & {"script", "img", "link", "src", "href"}


def test_another_file_in_the_stores_place_is_left_alone(cli):
    assert "fleet collect" in cli.refusal("fleet", "status")
    path = cli.folder / FILE_NAME
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE mine (x)")
    for content in (path.read_bytes(), b"notes" * 500):
        path.write_bytes(content)
        assert "move" in cli.refusal("fleet", "collect", "--broker", "mqtt://127.0.0.1:1")
        assert path.read_bytes() == content
