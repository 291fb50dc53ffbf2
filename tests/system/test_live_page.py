"""The live page in Chromium: a gesture, a word and an alarm, each from an empty folder."""

import re
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec

import numpy as np
import pytest
from playwright.sync_api import expect

import made_up_sound
from bitgist._commands import demo
from bitgist._folder.workspace import Workspace
from host.test_fleet_store import collect
from kernel_cases.alarms import MOTOR
from rig import ROOT, missing
from rig.broker import until
from rig.browser import chromium, look, opened, serving
from rig.simulated_board import SimulatedBoard

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def press(page, name):
    page.get_by_role("button", name=name, exact=True).locator("visible=true").first.click()


def go(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()


def record(page, label, takes):
    page.get_by_label("Label", exact=True).fill(label)
    page.get_by_role("spinbutton", name="Takes").fill(str(takes))
    expect(page.get_by_role("button", name="Record", exact=True)).to_be_enabled()
    page.keyboard.press("Enter")


def choose(page, *paths):
    with page.expect_file_chooser() as chooser:
        press(page, "Import files")
    chooser.value.set_files(paths)


def train(page):
    press(page, "Train and deploy")
    expect(page.locator("#toast")).to_contain_text("The board runs the model")
    expect(page.locator("#toast")).not_to_contain_text("idle")


def played(path, labels, seed):
    demo.write(path, demo.perform(labels, seed), False)
    return path


def machine_file(path, rows):
    demo.write(path, [("", rows)], False)
    return path


def port_of(url):
    return url.rpartition(":")[2]


def test_a_gesture_is_taught_and_a_false_fire_is_corrected(browser, bitgist_cli, tmp_path):
    folder, flash = bitgist_cli.folder, tmp_path / "board"
    circles = played(tmp_path / "circles.csv", ["circle"] * 12, 1)
    board = serving(flash, "virtual", "--replay", circles, "--speed", 4)
    with ExitStack() as plugged:
        port = plugged.enter_context(board)[0]
        with serving(folder, "ui", "--port", port) as (url, _), opened(browser, url) as page:
            expect(page.locator("#first")).to_contain_text("Start here")
            expect(page.locator("#legend")).to_contain_text("az")
            look(page, "empty")
            record(page, "circle", 6)
            expect(page.locator("#cue .figure")).to_be_visible()
            look(page, "countdown")
            expect(page.locator("#takes h2")).to_have_text("circle 6 takes")
            expect(page.locator("#next")).to_contain_text("no model yet")
            choose(page, played(tmp_path / "zigzag.csv", ["zigzag"] * 6, 2))
            expect(page.locator("#takes h2").last).to_have_text("zigzag 1 take")

            press(page, "Train and deploy")
            expect(page.locator("#next")).to_contain_text("Training")
            press(page, "Cancel")
            expect(page.locator("#next")).to_contain_text("no model yet")
            assert not (folder / "model.bitgist").exists()
            train(page)
            expect(page.locator("#model li").first).to_contain_text("of 6 fire")
            look(page, "train")
            go(page, "Teach")
            page.locator("#takes section").last.scroll_into_view_if_needed()
            expect(page.locator("#takes section").last.locator("rect")).to_have_count(6)
            look(page, "teach")
            go(page, "Train")
            slider = page.get_by_label("Sensitivity of circle")
            page.route("**/do/tune", lambda it: it.fulfill(json={"error": "busy"}), times=1)
            slider.press("ArrowRight")
            expect(page.locator("#toast")).to_contain_text("Not done: busy")
            expect(slider).to_have_value("5")
            with page.expect_response("**/do/deploy"):
                slider.press("ArrowRight")
            assert bitgist_cli("tune")["by_label"]["circle"]["sensitivity"] == 6
            press(page, "Go back a model")
            expect(slider).to_have_value("5")
            go(page, "Live")
            expect(page.locator("#moments li").nth(2)).to_contain_text("circle")
            expect(page.locator("#now")).to_have_text("circle")
            expect(page.locator("#bits")).to_be_visible()
            look(page, "live")

            plugged.close()
            expect(page.locator("#cue")).to_contain_text("unplugged")
            expect(page.locator("#moments")).to_contain_text("circle fired")
            look(page, "unplugged")
            wrong = a_false_fire(Workspace(folder).load("model"), tmp_path / "wrong.csv")
            earlier = page.locator("#moments li").evaluate_all("all => all.map((it) => it.id)")
            flags = "--replay", wrong, "--speed", 4, "--tcp-port", port_of(port)
            plugged.enter_context(serving(flash, "virtual", *flags))
            for count in 1, 2, 3:  # one may not be enough for what is this like a gesture
                unseen = "#moments li" + "".join(f":not([id='{id}'])" for id in earlier)
                earlier.append(page.locator(unseen, has_text="fired").first.get_attribute("id"))
                page.locator(f"[id='{earlier[-1]}']").get_by_text("That was wrong").click()
                expect(page.locator("#next")).to_contain_text(f"{count} take")
            look(page, "correct")
            train(page)
            assert fires_in(page, hops=250) == []  # the recording plays several times over
            plugged.close()
    # The board runs its model still, although its cable was pulled while the page listened.
    fires = bitgist_cli.lines("-C", flash, "watch", "--replay", circles)
    assert [each["event"] for each in fires].count("circle") >= 10


def a_false_fire(model, path):
    """A recording of the first scribble that this model takes for a gesture."""
    for seed in range(5000):
        stretches = demo.perform(["scribble"], seed)
        samples = np.concatenate([rows for _, rows in stretches])
        for late in range(model.input.hop):
            if all(
                each.event == 255 for each in model.follow(model.input.quantise(samples[late:]))
            ):
                break
        else:
            demo.write(path, stretches * 6, False)
            return path
    pytest.fail("no scribble fires")


def fires_in(page, hops):
    """What fires within so many windows, heard as the page hears it."""
    return page.evaluate(
        """(hops) => new Promise((done) => {
            const events = new EventSource("events"), fired = [];
            events.onmessage = ({ data }) => {
                const { signal } = JSON.parse(data);
                if (signal?.event) fired.push(signal.event);
                if (signal?.level && !--hops) events.close(), done(fired);
            };
        })""",
        hops,
    )


def test_a_word_is_taught_and_heard(browser, bitgist_cli, tmp_path):
    rng, formants = np.random.default_rng(0), next(iter(made_up_sound.WORDS.values()))
    words = [made_up_sound.word(formants, rng) for _ in range(10)]
    spoken = made_up_sound.write(
        tmp_path / "said.wav", made_up_sound.spoken(words, rng, pause=2)[0]
    )
    with (
        serving(bitgist_cli.folder, "ui", "--replay", spoken, "--speed", 2) as (url, _),
        opened(browser, url) as page,
    ):
        expect(page.locator("#legend")).to_contain_text("8,000 Hz")
        record(page, "lights", 5)
        expect(page.locator("#takes h2")).to_have_text("lights 5 takes")
        page.locator(".tiles button").first.click()
        with page.expect_response("**/*.wav") as sound:
            press(page, "▶ Play")
        assert sound.value.ok and sound.value.headers["content-type"] == "audio/wav"
        look(page, "word-take")
        page.keyboard.press("Escape")
        train(page)
        go(page, "Live")
        expect(page.locator("#moments")).to_contain_text("lights fired")
        look(page, "word")
        press(page, "It missed one")
        page.locator("#moments li", has_text="The last seconds").get_by_text("was lights").click()
        expect(page.locator("#next")).to_contain_text("1 take added")


def test_a_machine_is_learnt_and_its_alarm_accepted(browser, bitgist_cli, tmp_path):
    def running(name, motor, *flags):
        path = machine_file(tmp_path / f"{name}.csv", motor.run(200))
        return serving(tmp_path / "board", "virtual", "--replay", path, "--speed", 20, *flags)

    with ExitStack() as plugged:
        port = plugged.enter_context(running("well", MOTOR))[0]
        with (
            serving(bitgist_cli.folder, "ui", "--port", port) as (url, _),
            opened(browser, url) as page,
        ):
            go(page, "Machines")
            expect(page.locator("#level")).to_have_text("Not armed.")
            look(page, "unarmed")
            page.get_by_label("Minutes").fill("2.2")
            press(page, "Learn the machine")
            expect(page.locator("#level")).to_contain_text("Healthy in state 1")
            expect(page.locator("#spectrum .legend")).to_contain_text("now")
            look(page, "healthy")
            go(page, "Teach")
            record(page, "circle", 1)
            expect(page.locator("#toast")).to_contain_text("would stop the board's alarm")
            look(page, "disarm")
            press(page, "Close")
            go(page, "Machines")

            plugged.close()
            faulty = running("faulty", MOTOR.scaled(1, 2.2), "--tcp-port", port_of(port))
            plugged.enter_context(faulty)
            expect(page.locator("#level")).to_contain_text("Warning")
            expect(page.locator("#log")).to_contain_text("dB above")
            look(page, "alarm")
            fires_in(page, hops=60)  # a state must last to be accepted
            press(page, "This is healthy too")
            expect(page.locator("#level")).to_contain_text("Healthy in state 2")
            press(page, "Undo that")
            expect(page.locator("#level")).to_contain_text("Warning")


def test_takes_are_mended_with_no_board_and_beside_other_commands(browser, bitgist_cli, tmp_path):
    def takes():
        return [(each["label"], each["rows"]) for each in bitgist_cli("takes")["takes"]]

    def undo(expected):
        press(page, "Undo")
        expect(page.locator("#takes h2")).to_have_text(expected)
        expect(tile).to_have_text(length)
        assert takes() == [(MARKUP, rows)]

    with (
        serving(bitgist_cli.folder, "ui", "--port", tmp_path / "ttyACM0") as (url, _),
        opened(browser, url) as page,
    ):
        expect(page.locator("#cue")).to_contain_text("does not exist")
        expect(page.get_by_role("button", name="Record", exact=True)).to_be_disabled()
        look(page, "no-board")
        bitgist_cli("import", played(tmp_path / "a.csv", ["tick"] * 2, 3), "--label", MARKUP)
        expect(page.locator("#takes h2")).to_have_text(title := f"{MARKUP} 1 take")
        ((_, rows),), tile = takes(), page.locator(".tiles button")
        length = tile.inner_text()

        tile.click()
        box = page.locator("dialog .plot").bounding_box()
        page.mouse.move(box["x"] + 0.1 * box["width"], box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 50)
        page.mouse.up()
        look(page, "cut")
        press(page, "Cut")
        expect(tile).not_to_have_text(length)
        assert takes() == [(MARKUP, pytest.approx(0.4 * rows, abs=3))]
        undo(title)

        tile.press("Enter")
        page.get_by_role("dialog").get_by_label("Label").fill("tick")
        page.keyboard.press("Enter")
        expect(page.locator("#takes h2")).to_have_text("tick 1 take")
        undo(title)
        tile.click()
        press(page, "Remove")
        expect(tile).to_have_count(0)
        undo(title)
        assert not page.locator("img").count()

        demo.write_gestures(tmp_path / "set")
        tile.hover()
        page.mouse.down()  # a click that lasts while the takes change
        bitgist_cli("import", played(tmp_path / "b.csv", ["tick"] * 2, 4), "--label", "more")
        expect(page.locator("#labels option")).to_have_count(2)
        page.mouse.up()
        expect(page.get_by_role("dialog")).to_be_visible()
        page.keyboard.press("Escape")
        expect(tile).to_have_count(2)
        bitgist_cli("takes", "more", "--remove")
        drop(page, tmp_path / "set" / "train")
        expect(page.locator("#takes h2")).to_have_text([title, *[re.compile("3 takes")] * 3])
        (tmp_path / "notes.csv").write_text("not a recording")
        choose(page, tmp_path / "notes.csv")
        expect(page.locator("#toast")).to_contain_text(re.compile("Not done: .*notes.csv"))


def test_steady_labels_are_recorded_and_shown(browser, bitgist_cli, tmp_path):
    still, shaking = (
        machine_file(tmp_path / f"{name}.csv", MOTOR.run(60, speed))
        for name, speed in (("still", 0), ("shaking", 2))
    )
    bitgist_cli("import", still)
    with (
        serving(bitgist_cli.folder, "ui", "--replay", shaking, "--speed", 8) as (url, _),
        opened(browser, url) as page,
    ):
        page.get_by_label("It is").select_option("something that goes on")
        record(page, "shaking", 1)
        expect(page.locator("#toast")).to_contain_text("shaking: ")
        go(page, "Train")
        page.get_by_label("Train the labels as").select_option("steady labels")
        train(page)
        expect(page.locator("#trial")).to_contain_text("Confusion")
        look(page, "steady-train")
        go(page, "Live")
        expect(page.locator("#now")).to_have_text("shaking")
        look(page, "steady")


@pytest.fixture
def from_a_wheel(tmp_path, monkeypatch):
    """The programs that a test starts use a wheel of this checkout, and not the checkout."""
    install = [sys.executable, "-m", "uv", "pip", "install", "--no-deps", "--target"]
    if not find_spec("uv"):
        missing("no `uv` to build a wheel with; scripts/test.sh installs it")
    subprocess.run([*install, tmp_path / "wheel", ROOT], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "wheel"))
    where = "import bitgist, bitgist_shared; print(bitgist.__file__, bitgist_shared.__file__)"
    assert subprocess.check_output([sys.executable, "-c", where]).count(b"/wheel/bitgist") == 2


def test_a_fleet_is_listed_the_most_worrying_first(browser, bitgist_cli, from_a_wheel):
    well, loud = SimulatedBoard("a <b>pump</b>"), SimulatedBoard("the fan")
    messages = well.state(), loud.state(alarm=True, level="danger"), loud.alarms(2, lasting=True)
    collect(bitgist_cli, *messages)
    with serving(bitgist_cli.folder, "ui", "--port", "virtual") as (url, _):
        with opened(browser, url) as page:
            names = page.locator("#fleet table").first.locator("td:first-child")
            expect(names).to_have_text(["the fan", "a <b>pump</b>"])
            expect(page.locator("#cue")).to_contain_text("no sensor")
            assert "another program" in bitgist_cli.refusal("sketch", "--port", "virtual")
            look(page, "fleet")
        # With the page closed, the board is free again.
        until(lambda: "another program" not in bitgist_cli.run("sketch", "--port", "virtual").err)


def drop(page, path):
    """As a file manager would."""
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    devtools = page.context.new_cdp_session(page)
    for step in "dragEnter", "dragOver", "drop":
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 99, "y": 99, "data": data})
