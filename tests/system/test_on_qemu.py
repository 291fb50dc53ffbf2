"""The firmware on other processors than the Pico's: Cortex-M3, M4 and M7, and RISC-V."""

from dataclasses import replace

import numpy as np
import pytest

import bitgist
import machines
import made_up
from bitgist._board import catalog
from bitgist._board.flash import parts
from bitgist._board.flash.build import Target
from bitgist._board.flash.files import Space
from bitgist._cluster.design import design_sketcher
from bitgist._commands.evaluate import judge
from bitgist._commands.slots import pull_sketch
from bitgist._core.sketch import Sums
from bitgist._folder.workspace import Workspace
from kernel_cases import DRIVER, batch, check_printed, drawn
from kernel_cases.strategies import STRATEGIES
from rig import ROOT, qemu
from rig.sketching import add_to_sketch

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("slow_board")]
each_processor = pytest.mark.parametrize("processor", qemu.PROCESSORS)


@pytest.fixture(scope="module")
def cases():
    return {name: drawn(strategy, 8) for name, strategy in STRATEGIES.items()}


@each_processor
def test_every_tier_that_it_can_run_gives_numpys_bits(processor, cases):
    files = {name: batch(each) for name, each in cases.items()}
    files |= {**qemu.firmware(processor), "driver.py": DRIVER.read_bytes()}
    with qemu.machine(processor, files, heap=480_000) as board:
        for tier in {qemu.PROCESSORS[processor].tier, "viper"}:
            for name, each in cases.items():
                check_printed(
                    each, board.run(f"import driver; driver.answer_file({tier!r}, {name!r})")
                )


@each_processor
def test_it_takes_a_model_and_gives_the_hosts_labels_and_sketch(processor, tmp_path):
    model, sketcher, windows = made_up.model(), made_up.sketcher(), made_up.windows()[::3]
    features = model.input.extract(windows)
    expected = [model.classes[label] for label in model.judge(features).labels]
    with (
        qemu.machine(processor, qemu.firmware(processor, main=True)) as chip,
        bitgist.connect(chip.port) as board,
    ):
        assert board._client.status()["tier"] == qemu.PROCESSORS[processor].tier
        board.deploy(model)
        assert board.predict(windows / 4096).tolist() == expected
        board._client.install("sketcher", sketcher)
        for window in windows:
            add_to_sketch(board, window)
        assert pull_sketch(board._client, Workspace(tmp_path)).sums == Sums.of(sketcher, features)


@pytest.mark.parametrize(("name", "processor"), [("pyboard", "cortex-m4"), ("esp32_c3", "rv32")])
def test_the_smallest_heaps_take_and_replace_a_model_of_their_budget(name, processor):
    kind, target = catalog.kind_named(name), Target(6, 3, qemu.PROCESSORS[processor].architecture)
    blank = Space(kind.limits.block_bytes, kind.limits.flash_bytes, stored=0)
    chosen = parts.select(kind, target, blank, "mpu6050")
    files = qemu.as_its_board(chosen.files, main=True)
    files["lib/bitgist_board.py"] += b"import bitgist_device.sensors.mpu6050"
    assert ("lib/bitgist.pack" in files) == (name == "pyboard")
    shape = replace(made_up.SMALL, window=128, hop=64)
    budget = catalog.Installation(name, chosen.free_bytes, chosen.without).budget("summary")
    model = made_up.model(shape, tuples=budget // 54)
    assert 0.9 * budget < len(model.to_bytes()) <= budget
    windows = made_up.windows(shape)[::2]
    with (
        qemu.machine(processor, files, kind.limits.heap_bytes) as chip,
        bitgist.connect(chip.port) as board,
    ):
        assert board._client.status()["tier"] == kind.tier
        if name != "pyboard":
            board._client.install("sketcher", design_sketcher(shape, shape.extract(windows)))
        for _ in range(2):
            board.deploy(model)
        found = [verdict.best for verdict in judge(board._client, shape, windows)[0]]
        assert not board._client.status()["problems"]
    assert found == model.judge(shape.extract(windows)).labels.tolist()


BUTTON = """
import sys, time, bitgist_board, bitgist_device
from bitgist_device import Device
from bitgist_device.sensors import Sensor

class Motor(Sensor):
    names, units, scales, rate_hz = ("ax", "ay", "az"), ("g",) * 3, (4096,) * 3, 50
    fifo, file, seconds = True, open("motor", "rb"), 0
    def read(self, block):
        count = self.file.readinto(block) // 6
        Motor.seconds += count / 50
        return count

class Pin:
    IN = PULL_UP = 0
    lit = []
    def __init__(self, *_):
        pass
    def value(self, level=None):
        if level is None:  # the button: a short press at first, and later a long one
            device._sampler._due = time.ticks_us()
            if Motor.seconds > 730:
                raise SystemExit
            return not (1 < Motor.seconds < 2 or 690 < Motor.seconds < 694)
        if not device.learning and Pin.lit[-1:] != [bool(level)]:
            Pin.lit.append(bool(level))
    def ticks_ms():
        return int(1000 * Motor.seconds)
    def output(name):
        return int

Pin.Pin, Pin.ticks_diff, bitgist_board.led = Pin, time.ticks_diff, Pin
bitgist_device.Device = lambda real=Device: real(Motor())
sys.modules.update(machine=Pin, bitgist_outputs=Pin)
try:
    exec(open("example").read().replace("from time", "from machine"))
except SystemExit:
    print(Pin.lit, device.armed, device.state)
"""


def test_the_installed_firmware_learns_on_a_button_and_accepts_on_a_long_press():
    motor = machines.Motor(50, 6, ring_hz=17)
    rows = np.concatenate([motor.run(620), motor.scaled(2, 2.2).run(120)])
    files = qemu.firmware("cortex-m4", main=True)
    del files["main.py"]
    files["motor"] = (4096 * rows).astype("<i2").tobytes()
    files["example"] = (ROOT / "examples/learn_on_button.py").read_bytes()
    with qemu.machine("cortex-m4", files, catalog.kind_named("pico_w").limits.heap_bytes) as chip:
        assert chip.run(BUTTON) == "[False, True, False] True state 2"
