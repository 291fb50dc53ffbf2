import json
import re
import shlex
import shutil
from collections import defaultdict
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

import made_up
from bitgist._classify.codes import tally_encoder
from bitgist._cli.main import main
from bitgist._core.sketch import Sketch
from bitgist._folder.takes import Take
from bitgist._folder.workspace import Workspace
from bitgist._report import charts, codes
from made_up import tally_of

AWKWARD = (
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</style><!-- &amp;",
    "$x^2$ `ls`; $(ls) 'a",
    "_hidden",
    "--remove",
    "手を振る",
    "تلويح 2",
    "W" * 100,
)


class Page(HTMLParser):
    """A page's elements, and its texts by section."""

    def __init__(self, path):
        super().__init__()
        self.elements, self.texts, self._section = [], defaultdict(list), "head"
        self.source = path.read_text("utf-8")
        self.feed(self.source)

    def handle_starttag(self, name, attributes):
        self.elements.append((name, dict(attributes)))
        if name in ("section", "div"):
            self._section = dict(attributes).get("id", self._section)

    def handle_data(self, text):
        self.texts[self._section].append(text)

    def __getitem__(self, section):
        return " ".join(self.texts.get(section, ()))

    @property
    def sections(self):
        return {attributes["id"] for name, attributes in self.elements if name == "section"}

    @property
    def dots(self):
        """Each class's places on the map."""
        paths = [each["d"] for _, each in self.elements if each.get("class", "").startswith("dots")]
        return [np.array(re.findall(r"M([\d.]+) ([\d.]+)", path), float) for path in paths]


def report(cli):
    assert cli("report")["path"] == str(cli.folder / "report.html")
    return Page(cli.folder / "report.html")


def gesture_take(label, seed, gesture=None, **about):
    samples = made_up.gesture(gesture or label, 4, seed)
    return Take(label, samples, rate_hz=made_up.RATE_HZ, **{"source": f"{seed}.csv"} | about)


def train(folder):
    arguments = ["train", "--method", "counts", "--budget", "8k", "--window", "32"]
    assert main(["-C", str(folder), *arguments]) == 0


def add_sketch(workspace, seconds=10):
    features = made_up.SMALL.extract(made_up.windows(seconds=seconds))
    workspace.add_sketch(Sketch.of(made_up.sketcher(), [features]))


def add_vectors(folder, labels, rows, noise=0.7):
    random = np.random.default_rng(0)
    Workspace(folder).takes.add_all(
        Take(label, random.normal(centre, noise, (rows, 8)), vectors=True, source=f"{label}.csv")
        for label, centre in zip(labels, random.normal(size=(len(labels), 8)), strict=True)
    )


@pytest.fixture(scope="module")
def trained_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    takes = [gesture_take(label, seed) for label in made_up.GESTURES for seed in range(4)]
    Workspace(folder).takes.add_all([*takes, gesture_take("idle", 9, "shake", source="slip.csv")])
    train(folder)
    return folder


@pytest.fixture
def trained(trained_once, bitgist_cli):
    """Three gestures, and one shake that is labelled idle."""
    shutil.copytree(trained_once, bitgist_cli.folder)
    return bitgist_cli


def test_the_page_shows_what_training_measured(trained):
    page, saved = report(trained), Workspace(trained.folder).find_json("training")
    assert page.sections - {"remarks"} == {"confusion", "codes", "sizes", "classes", "takes"}
    assert f"{saved['accuracy']:.1%}" in page["headlines"]
    assert f"95% interval: {saved['interval'][0]:.0%} to" in page["headlines"]
    assert "optimistic" not in page["headlines"]
    for number, (label, row) in enumerate(zip(saved["classes"], saved["confusion"], strict=True)):
        assert (
            " ".join([str(number + 1), label, *(str(n or "·") for n in row)]) in page["confusion"]
        )
    for size, accuracy in saved["sizes"]:
        assert f"{accuracy:.1%} {size / 1024:.1f} KB" in page["sizes"]
    assert saved["advice"] and saved["sizes"]
    assert all(advice in page["remarks"] for advice in saved["advice"])
    assert "the model's own bits" in page["codes"]
    assert report(trained).source == page.source


def test_the_worst_take_comes_first_and_its_commands_work(trained):
    texts = report(trained).texts["takes"]
    assert next(text for text in texts if text.endswith(".csv")) == "slip.csv"
    remove, relabel = [shlex.split(t)[1:] for t in texts if t.startswith("bitgist ")][:2]

    assert trained(*relabel[:-1], "shake")["takes"][0]["source"] == "slip.csv"
    page = report(trained)
    assert "1 take relabelled" in page["stale"] and "Relabelled since" in page["takes"]
    trained(*remove)
    page = report(trained)
    assert "1 take removed" in page["stale"] and "Removed since" in page["takes"]
    train(trained.folder)
    assert "stale" not in report(trained).sections


def test_new_takes_make_the_figures_stale(trained):
    takes = Workspace(trained.folder).takes
    takes.add(gesture_take("wave", 20))
    assert "1 take added" in report(trained)["stale"]
    takes.add(gesture_take("nod", 21, "wave"))
    assert trained("report")["stale"] == ["Since the model was trained: 2 takes added."]
    assert "nod 1 take, 24 windows" in report(trained)["classes"]
    assert "warning: Since the model was trained" in trained.run("report").err


def test_another_model_or_none_makes_the_figures_stale(trained):
    workspace = Workspace(trained.folder)
    path = workspace.save("model", replace(workspace.load("model"), margin_step=999))
    assert "another model" in report(trained)["stale"]
    path.unlink()
    assert "no longer in the folder" in report(trained)["stale"]


def test_a_take_that_does_not_fit_the_model_costs_only_the_map(trained):
    add_vectors(trained.folder, ["wave"], 5)
    page = report(trained)
    assert "the map leaves out" in page["remarks"]
    assert "confusion" in page.sections and "codes" not in page.sections


def test_one_take_a_class_is_flagged_optimistic(bitgist_cli):
    Workspace(bitgist_cli.folder).takes.add_all(gesture_take(g, 0) for g in ("idle", "wave"))
    train(bitgist_cli.folder)
    page = report(bitgist_cli)
    assert "optimistic" in page["headlines"] and "only one take" in page["remarks"]


def test_labels_and_file_names_stay_text_and_nothing_is_fetched(bitgist_cli):
    bitgist_cli.folder = bitgist_cli.folder / "a&b 手"
    add_vectors(bitgist_cli.folder, AWKWARD, 30, noise=2)
    bitgist_cli("train", "--method", "counts", "--budget", "4k")
    page = report(bitgist_cli)
    for section in ("confusion", "codes", "classes"):
        assert set(AWKWARD) <= set(page.texts[section])
    assert {f"{label}.csv" for label in AWKWARD} & set(page.texts["takes"])
    assert "a&b 手" in page.texts["head"] and "Vectors of 8 values" in page["head"]
    commands = [text for text in page.texts["takes"] if text.startswith("bitgist ")]
    assert commands and all(re.fullmatch(r"[\w -]+", text, re.ASCII) for text in commands)

    assert not {"script", "img", "link", "a"} & {name for name, _ in page.elements}
    assert not any(re.match("on|src|href", key) for _, each in page.elements for key in each)
    assert not re.search(r"url\(|@import", page.source)
    (policy,) = [each["content"] for _, each in page.elements if "http-equiv" in each]
    assert policy.startswith("default-src 'none';") and "script" not in policy


@pytest.mark.parametrize("classes", [2, 30, 255])
def test_any_number_of_classes(bitgist_cli, classes):
    add_vectors(bitgist_cli.folder, [f"class {n:03}" for n in range(classes)], 12)
    bitgist_cli("train", "--method", "counts")
    page = report(bitgist_cli)
    assert len(page.dots) == classes and sum(map(len, page.dots)) <= codes.MOST_DOTS
    assert "confusion" in page.sections and "stale" not in page.sections
    assert len(page.source) < 400_000


def add_codes(workspace, encoder, repeats=1):
    for label in made_up.GESTURES:
        samples = made_up.SMALL.quantise(made_up.gesture(label))
        found = encoder.encode(made_up.SMALL.extract(made_up.SMALL.windows(samples)))
        workspace.takes.add(Take(label, codes=np.tile(found, (repeats, 1)), encoder=encoder.hash))


def test_the_map_of_many_recorded_codes_is_bounded_and_keeps_classes_apart(bitgist_cli):
    workspace = Workspace(bitgist_cli.folder)
    workspace.save("encoder", made_up.encoder())
    add_codes(workspace, made_up.encoder(), repeats=2000)
    add_codes(workspace, made_up.encoder(seed=1))
    page = report(bitgist_cli)
    assert "1,200 of 366,000 windows" in page["codes"] and "64 recorded bits" in page["codes"]
    assert "leaves out 3 takes" in page["remarks"]
    centres = np.array([dots.mean(axis=0) for dots in page.dots])
    assert len(page.dots) == 3
    for index, dots in enumerate(page.dots):
        nearest = np.linalg.norm(dots[:, None] - centres, axis=2).argmin(axis=1)
        assert np.mean(nearest == index) > 0.9


def test_codes_that_are_all_alike_give_no_map():
    takes = [np.zeros((5, 8), np.uint8)]
    assert not list(codes.code_map(made_up.encoder(), {"a": takes, "b": takes}, "ab", False))


def test_only_a_model(bitgist_cli):
    Workspace(bitgist_cli.folder).save("model", made_up.model())
    page = report(bitgist_cli)
    assert page.sections == {"stale", "classes"} and "no training.json" in page["stale"]
    assert "3 classes" in page["headlines"] and "shake" in page["classes"]


def test_only_tallies(bitgist_cli):
    workspace, encoder = Workspace(bitgist_cli.folder), made_up.encoder(bits=96)
    workspace.save("encoder", encoder)
    patterns = tally_encoder(encoder).encode(made_up.SMALL.extract(made_up.windows()))
    for label, own in zip(made_up.GESTURES, np.split(patterns, 3), strict=True):
        workspace.add_tally(tally_of(tally_encoder(encoder), label, own))
    assert "wave 11 tallied" in report(bitgist_cli)["classes"]
    bitgist_cli("train")
    page = report(bitgist_cli)
    assert page.sections == {"remarks", "classes"} and "Not measured" in page["headlines"]
    workspace.add_tally(tally_of(tally_encoder(encoder), "wave", patterns[:5]))
    assert (
        "on 33 windows, and the folder's takes and tallies now hold 38"
        in (report(bitgist_cli)["stale"])
    )


@pytest.mark.slow
def test_only_clusters_and_when_they_are_stale(bitgist_cli):
    workspace = Workspace(bitgist_cli.folder)
    add_sketch(workspace)
    found, page = bitgist_cli("cluster", "-k", 3), report(bitgist_cli)
    assert page.sections - {"remarks"} == {"clusters"}
    for row in zip(found["names"], found["weights"], found["descriptions"], strict=True):
        assert "{} {:.1%} {}".format(*row) in page["clusters"]
    workspace.save_json("clusters", found | {"warnings": ["a <poor> fit"]})
    assert "a <poor> fit" in report(bitgist_cli)["remarks"]

    add_sketch(workspace, seconds=20)
    assert "183 windows, and this folder's latest has 372" in report(bitgist_cli)["stale"]
    workspace.save("sketcher", made_up.sketcher(seed=1))
    assert "another encoder" in report(bitgist_cli)["stale"]
    workspace.save_json("clusters", found | {"names": list("abc")})
    assert "other centroids" in report(bitgist_cli)["stale"]


def test_nothing_to_show_is_one_message(bitgist_cli):
    assert "nothing to report" in bitgist_cli.refusal("report")
    assert not bitgist_cli.folder.exists()
    Workspace(bitgist_cli.folder).takes.add(gesture_take("wave", 0))
    page = report(bitgist_cli)
    assert page.sections == {"classes"} and "bitgist train" in page["headlines"]


@pytest.mark.parametrize(
    "damage",
    [{"accuracy": "<b>"}, {"confusion": [[1]]}, {"sizes": [[0, 0.5]]}, {"takes": [{}]}],
)
def test_a_damaged_record_is_named(trained, damage):
    path = trained.folder / "training.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    assert "training.json" in trained.refusal("report")


def test_only_a_report_is_written_over(trained, tmp_path):
    page = tmp_path / "new folder" / "page.html"
    for _ in range(2):
        assert trained("report", "-o", page)["path"] == str(page)
    for own in (page, trained.folder / "report.html"):
        own.write_text("<!doctype html><p>mine")
    assert "not a report" in trained.refusal("report", "-o", page)
    assert "not a report" in trained.refusal("report")
    assert page.read_text() == own.read_text() == "<!doctype html><p>mine"
    assert "is a folder" in trained.refusal("report", "-o", tmp_path)
    assert ".html" in trained.refusal("report", "-o", trained.folder / "centroids.bitgist")


def test_nearly_none_and_nearly_all_are_not_rounded_away():
    shares = (0, 0.004, 0.5, 0.996, 1)
    assert list(map(charts.percent, shares)) == ["0%", "<1%", "50%", ">99%", "100%"]
    assert [charts.percent(share, 1) for share in (1e-5, 0.9999)] == ["<0.1%", ">99.9%"]
