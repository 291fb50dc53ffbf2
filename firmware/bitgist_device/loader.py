"""Building a pipeline's front ends and stages from what is in flash.

All stages share one shape of samples and windows, which whatever was installed last decides. What
was made for another stays in flash, idle, and `problems` says so. `upload` refuses what would
idle an alarm unasked.
"""

from bitgist_device import overlay
from bitgist_device.hints import File, FrontEnd, Pipeline
from bitgist_shared import container, limits, messages
from bitgist_shared.inputs import InputView

# The module of `stages` that builds each slot's stage.
_BUILDERS = {
    "model": "classifier",
    "centroids": "states",
    "sketcher": "sketching",
    "encoder": "coding",
    "tallier": "coding",
    "learning": "learning",
}
_ON_DEMAND = ("encoder", "tallier")  # these take RAM only while they are in use


def load(pipeline: "Pipeline") -> None:
    rebuild(pipeline)
    overlay.load("settling").settle(pipeline)


def rebuild(pipeline: "Pipeline", trial: "tuple[str, File] | None" = None) -> None:
    """An upload on trial takes its slot, and its faults raise. `settling` follows if it is kept."""
    pipeline.unload()
    files = {slot: file for slot, file in pipeline.store.files.items() if slot in _BUILDERS}
    if trial:
        files[trial[0]] = trial[1]
    if "centroids" in files:  # they end a lesson, whoever made them
        files.pop("learning", None)
    if not files:
        return
    newest = trial[0] if trial else max(files, key=lambda slot: files[slot].counter)
    for slot in [newest] + [slot for slot in messages.SLOTS if slot != newest and slot in files]:
        try:
            sections = _open(pipeline, slot, files[slot])
            if slot not in _ON_DEMAND or (trial and slot == newest):
                _add(pipeline, slot, sections)
            elif not pipeline.fronts:
                _front(pipeline, sections)
        except (ValueError, MemoryError) as error:
            if trial and (slot == newest or isinstance(error, MemoryError)):
                raise
            pipeline.problems[slot] = str(error)
            pipeline.starved |= isinstance(error, MemoryError)
        sections = None  # type: ignore[assignment]
        overlay.release()  # the code that built one stage makes room for what comes next
    try:
        _route(pipeline)
    except ValueError as error:
        if trial:
            raise ValueError("not for this sensor: %s" % error)
        pipeline.problems[newest] = "not for this sensor: %s" % error


def prepare_pushes(pipeline: "Pipeline") -> None:
    """For samples that the user's code supplies, in the units of the training data."""
    shape = _shape(pipeline)
    pipeline.scalings = [shape.scaling(index) for index in range(len(shape.scales) // 4)]


def start_coding(pipeline: "Pipeline") -> None:
    _add(pipeline, "encoder", _open(pipeline, "encoder"))
    _route(pipeline)


def start_tally(pipeline: "Pipeline", label: bytes) -> None:
    sections = _open(pipeline, "tallier")
    build = overlay.load("stages.tallying").build
    pipeline.stages["tally"] = build(pipeline, _front(pipeline, sections), sections, label)
    _route(pipeline)


def _add(pipeline: "Pipeline", slot: str, sections: container.Sections) -> None:
    front = _front(pipeline, sections)
    overlay.forget("bitgist_device.front_ends.")
    build = overlay.load("stages." + _BUILDERS[slot]).build
    pipeline.stages[slot] = build(pipeline, front, sections)


def _open(pipeline: "Pipeline", slot: str, file: "File | None" = None) -> container.Sections:
    file = file or pipeline.store.files.get(slot)
    if not file:
        raise ValueError("the board has no %s" % slot)
    sections = container.unpack(file.load(), messages.KINDS[slot])
    if pipeline.input and bytes(sections[b"INPT"]) != pipeline.input:
        raise ValueError("made for other windows than what was installed after it")
    return sections


def _front(pipeline: "Pipeline", sections: container.Sections) -> "FrontEnd":
    """The front end that a container needs. Stages that need the same one share it."""
    # Copies, which let a container be freed while its front end lives on.
    kept = {tag: bytes(sections[tag]) for tag in (b"INPT", b"FRNT") if tag in sections}
    key = kept.get(b"FRNT", b"")
    if key not in pipeline.fronts:
        view = InputView(container.Sections(kept))
        block = pipeline.sensor.block if pipeline.sensor else limits.BLOCK
        build = overlay.load("front_ends." + view.front_end).build
        pipeline.fronts[key], pipeline.input = build(pipeline.tier, view, block), kept[b"INPT"]
    return pipeline.fronts[key]


def _route(pipeline: "Pipeline") -> None:
    sensor = pipeline.sensor
    if sensor and pipeline.fronts:
        routes = overlay.load("routing").routes(_shape(pipeline), sensor)
        for front in pipeline.fronts.values():
            front.buffer.route(routes, 2 * len(sensor.names), sensor.clip)
        pipeline.routed = True


def _shape(pipeline: "Pipeline") -> InputView:
    sections = {b"INPT": pipeline.input}
    if key := next(iter(pipeline.fronts)):
        sections[b"FRNT"] = key
    return InputView(container.Sections(sections))
