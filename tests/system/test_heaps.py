"""What the host expects to fit in a board's heap does, and the virtual board agrees with it."""

from dataclasses import replace

import pytest

import bench_board
import bitgist
import made_up
from bitgist._board import catalog
from bitgist._board.catalog import Installation
from bitgist._folder.workspace import read_stored
from rig import ROOT, fitted, qemu

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("slow_board")]

SLOTS = {
    "motifs": "model",
    "gestures": "model",
    "spotting": "model",
    "sound": "model",
    "armed": "centroids",
}


def stored(name):
    version = 3 if name == "spotting" else 2
    return read_stored(ROOT / f"tests/fixtures/version-{version}/{name}.bitgist", SLOTS[name])


@pytest.mark.parametrize(
    ("board", "processor", "front_end", "broker"),
    [
        ("pico_w", "cortex-m4", "gesture", False),
        ("pico_w", "cortex-m4", "sound", False),
        ("pico_w", "cortex-m4", "vibration", False),
        ("pyboard", "cortex-m4", "motion", False),
        ("esp32_c3", "rv32", "summary", True),
        ("esp32_c3", "rv32", "motion", False),
        ("esp32_c3", "rv32", "gesture", False),
        ("esp32_c3", "rv32", "sound", False),
        ("esp32_c3", "rv32", "vibration", False),
    ],
)
def test_each_front_end_is_deployed_and_replaced_in_the_heap_that_it_is_said_to_need(
    board, processor, front_end, broker
):
    kind, slot = catalog.kind_named(board), "centroids" if front_end == "vibration" else "model"
    item = stored("armed") if slot == "centroids" else made_up.of_size(front_end, 4096)
    files = fitted.files(board, processor, front_end == "sound", broker, space=fitted.CARD)
    free, growth = Installation(kind.name, 0, [], broker).heap(front_end)
    heap = kind.limits.heap_bytes - broker * kind.limits.radio_bytes
    with (
        qemu.machine(processor, files, heap - free + int(growth * len(item.to_bytes()))) as chip,
        bitgist.connect(chip.port) as connected,
    ):
        for _ in range(2):
            connected._client.install(slot, item)
        status = connected._client.status()
    assert not status["problems"] and not [note for note in status["notes"] if "kernels" in note]


@pytest.mark.parametrize(
    ("board", "broker"),
    [*((name, False) for name in catalog.kinds()), ("pico_w", True), ("pico2_w", True)],
)
def test_each_board_takes_each_front_end_or_is_known_not_to(tmp_path, board, broker):
    card = 1 << 20  # so that a Pyboard's flash is no limit
    installation = Installation(board, card, [], broker, tls=board == "pico2_w")
    installation.save(tmp_path / "virtual-board")
    refused = set()
    with bitgist.connect("virtual", folder=tmp_path) as connected:
        for name, slot in SLOTS.items():
            try:
                connected._client.install(slot, stored(name))
            except bitgist.BitgistError as error:
                assert "keeps what it had: too large" in str(error)
                refused.add(name)
    warned = {
        name
        for name in SLOTS
        if installation.misfits(len(stored(name).to_bytes()), stored(name).input.front_end.name)
    }
    assert refused <= warned
    if not broker or board == "pico2_w":
        assert refused == warned
        assert bool(refused) == (board == "pyboard")


LOCKED_LOOP = """
import micropython, time
from bitgist_device import Device
from bitgist_device.sensors import Sensor
from bitgist_device.store import Store

class Ready(Sensor):
    names, units, scales, rate_hz, block = %r
    fifo = True
    def read(self, block):
        return self.block

Store(()).save("model", bytearray(open("model", "rb").read()))
device = Device(Ready())
assert device._pipeline.routed, device._pipeline.problems

def run(turns):
    for _ in range(turns):
        device._sampler._due = time.ticks_us()
        device.step()

def locked():
    micropython.heap_lock()
    run(100)
    micropython.heap_unlock()

run(100)
locked()
print(device._sampler.samples)
"""


@pytest.mark.parametrize("name", ["summary", "motifs", "gestures", "spotting", "sound"])
def test_the_firmware_as_it_is_installed_samples_and_labels_with_the_heap_locked(name):
    model = made_up.model() if name == "summary" else stored(name)
    if name == "motifs":  # whose file names no sensor
        names = tuple("abcdef"[: model.input.channels])
        described = replace(model.input, names=names, units=("counts",) * len(names), rate_hz=100)
        model = replace(model, encoder=replace(model.encoder, input=described))
    shape, files = model.input, qemu.firmware("cortex-m4", main=True)
    del files["main.py"]
    block, scales = 512 if name == "sound" else 16, (shape.scale * shape.channels)[: shape.channels]
    sensor = shape.names, shape.units, scales, shape.rate_hz, block
    with qemu.machine("cortex-m4", files | {"model": model.to_bytes()}) as chip:
        assert int(chip.run(LOCKED_LOOP % (sensor,))) == 200 * block


def test_an_esp32_loads_each_packs_machine_code_once_since_it_never_frees_any():
    script = """
import bitgist_board as board
from bitgist_device import Device
device, loaded = Device(), []
for _ in range(3):
    assert not board.install(device, "model", *ITEMS["model"]).payload
    loaded.append(sys.modules.get("bitgist_device.kernels.motifs.viper"))
print(json.dumps([len(set(loaded)), None in loaded]))
"""
    assert bench_board.run(script, {"model": stored("motifs")}) == [1, False]


@pytest.mark.parametrize("helps", [True, False])
def test_the_old_model_makes_way_when_the_heap_has_no_hole_for_the_installing_code(helps):
    script = f"""
import bitgist_board as board
from bitgist_device import Device, overlay
device, load = Device(), overlay.load
assert not board.install(device, "model", *ITEMS["old"]).payload

def fragmented(name):
    if name == "installing" and (device._pipeline.stages or {not helps}):
        raise MemoryError
    return load(name)

overlay.load = fragmented
refusal = board.install(device, "model", *ITEMS["new"]).payload
held = device._pipeline.store.files["model"].length
print(json.dumps([bool(refusal), held, list(device._pipeline.stages)]))
"""
    items = {"old": stored("motifs"), "new": made_up.model()}
    held = len(items["new" if helps else "old"].to_bytes())
    assert bench_board.run(script, items) == [not helps, held, ["model"]]
