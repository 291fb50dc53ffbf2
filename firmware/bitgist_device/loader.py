"""Building a pipeline's stages from what is in flash.

All stages share one window, so whatever was installed last decides its shape. What was made for
another input stays in flash, idle, and `problems` says so.
"""

import gc
import os

from bitgist_device import routing, stages
from bitgist_device.running import Running
from bitgist_shared import container, messages, sums
from bitgist_shared.encoders import EncoderView
from bitgist_shared.inputs import InputView
from bitgist_shared.models import ModelView
from bitgist_shared.sketchers import CentroidsView, SketcherView

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bitgist_device.pipeline import Pipeline
    from bitgist_device.store import File

_UPLOADED = messages.SLOTS[:5]


def load(pipeline: "Pipeline", trial: "tuple[str, File] | None" = None) -> None:
    """An upload on trial takes its slot, and its faults raise."""
    pipeline.unload()
    files = {slot: file for slot, file in pipeline.store.files.items() if slot in _UPLOADED}
    if trial:
        files[trial[0]] = trial[1]
    if not files:
        return
    newest = trial[0] if trial else max(files, key=lambda slot: files[slot].counter)
    for slot in [newest] + [slot for slot in _UPLOADED if slot != newest and slot in files]:
        try:
            _add(pipeline, slot, files[slot], on_trial=bool(trial) and slot == newest)
        except (ValueError, MemoryError) as error:
            if trial and (slot == newest or isinstance(error, MemoryError)):
                raise
            pipeline.problems[slot] = str(error)
        gc.collect()
    sensor = pipeline.sensor
    if sensor and pipeline.window:
        try:
            routes = routing.routes(_view(pipeline.input), sensor)
            pipeline.window.route(routes, 2 * len(sensor.names), sensor.clip)
            pipeline.routed = True
        except ValueError as error:
            if trial:
                raise ValueError("not for this sensor: %s" % error)
            pipeline.problems[newest] = "not for this sensor: %s" % error


def route_pushes(pipeline: "Pipeline") -> None:
    """For samples that the user's code supplies, in the units of the training data."""
    shape = _view(pipeline.input)
    same = [(2 * index, 2 * index + 1, 1, 0) for index in range(shape.channels)]
    pipeline.window.route(same, 2 * shape.channels, 32767)
    pipeline.scalings = [shape.scaling(index) for index in range(len(shape.scales) // 4)]
    pipeline.routed = True


def start_coding(pipeline: "Pipeline") -> None:
    _add_coder(pipeline, _open(pipeline, "encoder"))


def start_tally(pipeline: "Pipeline", label: bytes) -> None:
    sections = _open(pipeline, "tallier")
    view = EncoderView(sections)
    tally = _begin(pipeline, "tally", sections, sums.tally_fields(view.groups, view.width), label)
    counters = sums.TallySumsView(tally.sections, view.groups, view.width)
    pipeline.tallying = stages.tallying(pipeline.window, view, counters)
    pipeline.sums["tally"] = tally


def _add(pipeline: "Pipeline", slot: str, file: "File", on_trial: bool) -> None:
    sections = _open(pipeline, slot, file)
    window, verdict = pipeline.window, pipeline.verdict
    if slot == "model":
        model = ModelView(sections)
        pipeline.classifier, pipeline.scores = stages.classifier(window, model, verdict)
        pipeline.classes = model.classes
    elif slot == "centroids":
        states = CentroidsView(sections)
        pipeline.states, pipeline.state_names = stages.states(window, states, verdict), states.names
    elif slot == "sketcher":
        view = SketcherView(sections)
        shape = view.dimensions, view.frequencies, view.far
        sketch = _resume(pipeline, "sketch", sections)
        sketch = sketch or _begin(pipeline, "sketch", sections, sums.sketch_fields(*shape))
        counters = sums.SketchSumsView(sketch.sections, *shape)
        pipeline.sketching = stages.sketching(window, view, counters)
        pipeline.sums["sketch"] = sketch
    elif on_trial:  # otherwise an encoder takes RAM only while it is in use
        _add_coder(pipeline, sections)


def _add_coder(pipeline: "Pipeline", sections: container.Sections) -> None:
    pipeline.coder, pipeline.code = stages.coder(pipeline.window, EncoderView(sections))


def _open(pipeline: "Pipeline", slot: str, file: "File | None" = None) -> container.Sections:
    file = file or pipeline.store.files.get(slot)
    if not file:
        raise ValueError("the board has no %s" % slot)
    sections = container.unpack(file.load(), messages.KINDS[messages.SLOTS.index(slot)])
    wanted = bytes(sections[b"INPT"])  # a copy, which lets an unused container be freed
    if not pipeline.window:
        pipeline.window, pipeline.input = stages.window(pipeline.tier, _view(wanted)), wanted
    elif wanted != pipeline.input:
        raise ValueError("made for other windows than what was installed after it")
    return sections


def _view(section: bytes) -> InputView:
    return InputView(container.Sections({b"INPT": memoryview(section)}))


def _resume(pipeline: "Pipeline", slot: str, encoder: container.Sections) -> "Running | None":
    """The sums in flash, if this encoder made them."""
    if slot not in pipeline.store.files:
        return None
    blob = pipeline.store.files[slot].load()
    made_by = container.unpack(blob, "sums")[b"FROM"][: sums.HASH_BYTES]
    return Running(slot, blob) if bytes(made_by) == bytes(encoder[b"HASH"]) else None


def _begin(
    pipeline: "Pipeline",
    slot: str,
    encoder: container.Sections,
    fields: "tuple[int, ...]",
    label: bytes = b"",
) -> Running:
    origin = bytes(encoder[b"HASH"])
    container.require(len(origin) == sums.HASH_BYTES, "malformed (its hash)")
    origin += (bytes(8) + pipeline.board_id)[-8:] + os.urandom(sums.STREAM_BYTES - 8)
    size = sum(map(container.padded, fields))
    layout = [(b"FROM", len(origin)), (b"NAME", len(label)), (b"SUMS", size)]
    running = Running(slot, container.allocate("sums", layout))
    running.sections[b"FROM"][:] = origin
    running.sections[b"NAME"][:] = label
    return running
