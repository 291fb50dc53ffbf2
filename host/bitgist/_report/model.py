"""The tiles and sections on the model, on how it was measured, and on the folder's takes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from bitgist._core.merging import merge
from bitgist._core.model import Model
from bitgist._folder.takes import Take
from bitgist._folder.workspace import Workspace
from bitgist._report import charts
from bitgist._report.charts import headline, kilobytes, own_words, percent, row, section, tag
from bitgist._report.codes import code_map, windows_by_class
from bitgist._words import counted

Data = dict[str, Any]

_WORST_TAKES = 6
_MISTAKES = 6
_SHORT_ID = 8  # as `bitgist takes` lists them
_PHONE_COLUMNS, _CARD_COLUMNS = 7, 12  # of the confusion table that fit


def from_training(workspace: Workspace, make: Callable[[Data], Iterable[Any]]) -> list[Any]:
    """What is made of training.json, if there is one. What cannot be made shows it damaged."""
    remedy = "run `bitgist train` again, or remove it"
    return workspace.parse_json("training", lambda data: list(make(data)), remedy) or []


def classifier(workspace: Workspace) -> Iterator[Element]:
    model, takes = workspace.find("model"), {take.id: take for take in workspace.takes.all()}
    # A model's bits can be worked out only from samples; codes are all that other takes have.
    raw = all(take.samples is not None for take in takes.values())
    from_model = bool(model and model.encoder.groups and raw)
    encoder = model.encoder if from_model else workspace.find("encoder")
    by_class, left_out = windows_by_class(list(takes.values()), encoder)
    stored, tallied = Counter(take.label for take in takes.values()), _tallied(workspace)
    windows = Counter({label: sum(map(len, own)) for label, own in by_class.items()})
    trained = from_training(workspace, lambda data: map(str, data["classes"]))
    known = trained or (model.classes if model else ())
    classes = list(dict.fromkeys([*known, *sorted(stored | tallied)]))

    def out_of_date(training: Data) -> list[Element]:
        cause = _stale_model(training, model) or stale_takes(training, takes)
        then, now = training["windows"], (windows + tallied).total()
        if not cause and tallied and encoder and not left_out and now != then:  # no ids to go by
            cause = (
                f"The model was trained on {then:,} windows, and the folder's takes and tallies "
                f"now hold {now:,}."
            )
        return charts.stale(cause, "train")

    if trained:
        yield from from_training(workspace, figures) + from_training(workspace, out_of_date)
    elif model:
        yield headline("Model", kilobytes(len(model.to_bytes())), f"{len(model.classes)} classes")
        cause = "There is no training.json, so nothing here measures the model."
        yield from charts.stale(cause, "train")
    elif classes:
        yield headline("Model", "Not trained", "bitgist train makes one")
    yield from charts.remarks("warning", left_out)
    yield from code_map(encoder, by_class, classes, from_model)
    yield from from_training(workspace, _sizes)
    if classes:
        yield _holdings(classes, stored, windows, tallied)
    yield from from_training(workspace, lambda training: _worst_takes(training, takes))


def _tallied(workspace: Workspace) -> Counter[str]:
    if not (tallies := workspace.tallies()):
        return Counter()
    merged = merge(list(tallies.values()), [str(path) for path in tallies])[0]
    return Counter(dict(zip(merged.labels, merged.windows.tolist(), strict=True)))


def _stale_model(training: Data, model: Model | None) -> str | None:
    if not model:
        return "The model that training.json describes is no longer in the folder."
    if model.fingerprint != training["model"]:
        return "training.json describes another model than model.bitgist."
    return None


def stale_takes(training: Data, takes: Mapping[str, Take]) -> str | None:
    then = dict(training["labels"])
    changes = {
        "added": len(takes.keys() - then.keys()),
        "removed": len(then.keys() - takes.keys()),
        "relabelled": sum(then.get(id, take.label) != take.label for id, take in takes.items()),
    }
    found = [f"{counted(count, 'take')} {how}" for how, count in changes.items() if count]
    return f"Since the model was trained: {', '.join(found)}." if found else None


def figures(training: Data) -> Iterator[Element]:
    if (accuracy := training["accuracy"]) is None:
        yield headline("Held-out accuracy", "Not measured", "nothing could be held out")
    else:
        low, high = training["interval"]
        yield headline(
            "Held-out accuracy",
            percent(accuracy, 1),
            f"95% interval: {percent(low)} to {percent(high)}",
            charts.interval_bar(accuracy, low, high),
            tag("p.flag", "optimistic") if training["optimistic"] else None,
        )
        note = f"of {counted(np.sum(training['confusion']), 'held-out window')}"
        yield headline("Called unknown", percent(training["unknown"], 1), note)
        yield _confusion(training)
    note = f"{len(training['classes'])} classes, method {training['method']}"
    yield headline("Model", kilobytes(training["model_bytes"]), note)
    milliseconds = float(f"{training['expected_us'] / 1000:.2g}")
    yield headline("Time a label", f"{milliseconds:g} ms", f"estimated for {training['board']}")
    yield from charts.remarks("warning", training["warnings"])
    yield from charts.remarks("advice", training["advice"])


def _confusion(training: Data) -> Element:
    classes = list(map(str, training["classes"]))
    confusion = np.array(training["confusion"], np.uint32).reshape(2 * [len(classes)]).astype(int)
    tabled = len(classes) <= charts.WIDEST_TABLE
    mistakes = confusion - np.diag(np.diag(confusion))
    commonest = np.argsort(-mistakes, axis=None, kind="stable")[: _MISTAKES * (1 if tabled else 2)]
    rows = [
        row(
            tag("span", own_words(classes[true]), tag("i", " called "), own_words(classes[called])),
            f"{mistakes[true, called]:,} of {confusion[true].sum():,}",
        )
        for true, called in zip(*np.divmod(commonest, len(classes)), strict=True)
        if mistakes[true, called]
    ]
    overview = None
    if tabled and len(classes) > _PHONE_COLUMNS:
        hint = tag("p.note", "The counts follow. Scroll sideways for any that do not fit.")
        overview = tag("div.phone", charts.confusion_image(confusion), hint)
    note = "Windows called right are blue; mistakes are orange."
    note += " Of a class's only take, the end was held out." * bool(training["optimistic"])
    return section(
        "confusion",
        "Confusion on held-out takes",
        note,
        overview,
        charts.confusion_table(classes, confusion) if tabled else charts.confusion_image(confusion),
        *((tag("h3", "Commonest mistakes"), tag("ul.rows", *rows)) if rows else ()),
        wide=tabled and len(classes) > _CARD_COLUMNS,
    )


def _sizes(training: Data) -> Iterator[Element]:
    if not (sizes := training["sizes"]):
        return
    values = [percent(accuracy, 1) for _, accuracy in sizes]
    ticks = [(at, kilobytes(size)) for at, (size, _) in enumerate(sizes)]
    points = np.array([(at, 100 * accuracy) for at, (_, accuracy) in enumerate(sizes)])
    spoken = ", ".join(f"{value} at {size}" for value, (_, size) in zip(values, ticks, strict=True))
    band = [100 * share for share in training["interval"] or ()]
    advice = "If the line is level, try a smaller ", tag("code", "--budget"), " and compare."
    yield section(
        "sizes",
        "Accuracy against bytes",
        "Held-out accuracy of smaller models, and last of this one. The band is the 95% interval.",
        charts.chart(spoken, {0: points}, ticks, "%", dots=True, band=band, values=values),
        tag("p.note", "They are other recipes that were tried, or this model cut short. ", *advice),
    )


def _holdings(
    classes: list[str], takes: Counter[str], windows: Counter[str], tallied: Counter[str]
) -> Element:
    totals, rows = windows + tallied, []
    for number, label in enumerate(classes, 1):
        amounts = {
            counted(takes[label], "take"): takes[label],
            counted(windows[label], "window"): windows[label],
            f"{tallied[label]:,} tallied": tallied[label],
        }
        name = tag("span", tag("b", str(number)), own_words(label))
        bar = charts.bar(totals[label] / max(totals.values()), "plain") if totals else None
        rows.append(row(name, ", ".join(t for t, n in amounts.items() if n) or "no takes", bar))
    note = "What the folder holds of each."
    if tallied:
        note += " A tally keeps no single windows, so it cannot be held out or mapped."
    return section("classes", "Classes", note, tag("ul.rows.long", *rows))


def flawed(training: Data) -> list[Data]:
    """The scores of the held-out takes with mistakes, the worst first."""
    return [each | {"id": str(each["id"])} for each in training["takes"] if each["accuracy"] < 1]


def _worst_takes(training: Data, takes: Mapping[str, Take]) -> Iterator[Element]:
    held_out = counted(len(training["takes"]), "held-out take")
    if scores := flawed(training):
        note = f"Mistakes fell in {len(scores):,} of {held_out}. "
        if any(take.vectors for take in takes.values()):
            note += "A take of vectors is all of a file's rows with one label. "
        note += "Mend one that was recorded or labelled wrongly; removing one that is merely hard "
        note += "only flatters the accuracy."
        rows = (_take(score, takes.get(score["id"])) for score in scores[:_WORST_TAKES])
        yield section("takes", "Worst takes", note, tag("ul.rows", *rows))
    elif training["takes"]:
        yield section("takes", "Worst takes", f"None: every window of {held_out} was right.")


def _take(score: Data, take: Take | None) -> Element:
    id = score["id"][:_SHORT_ID]
    if take is None:
        remedy = tag("p.note", "Removed since.")
    elif take.label != score["label"]:
        remedy = tag("p.note", "Relabelled since, as ", own_words(take.label), ".")
    else:  # A command holds a stored take's id and none of the user's text, so any shell is safe.
        lines = (tag("code", f"bitgist takes {id} --{how}") for how in ("remove", "relabel LABEL"))
        remedy = tag("details", tag("summary", "Remove or relabel, in the working folder"), *lines)
    group = (", ", own_words(take.group)) if take and take.group else ()
    return row(
        tag("span", tag("strong", own_words(score["label"])), " ", tag("i", id)),
        f"{percent(score['accuracy'])} right",
        charts.bar(score["accuracy"]),
        charts.signal(take) if take and take.rows and not take.vectors else None,
        tag("p.note", own_words(score["source"]), *group),
        remedy,
    )
