"""Model: all that a board needs to label a window, with its arithmetic and decisions."""

import hashlib
import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bitgist._core.arrays import Array, stored
from bitgist._core.encoder import Encoder, LayeredTables, NibbleTables, TapEncoder
from bitgist._core.front_ends import Observed, Scan
from bitgist._core.input import Input
from bitgist._core.ladders import Ladders
from bitgist._core.motifs import Motifs
from bitgist._errors import BitgistError
from bitgist_shared import container, decisions, limits, verdicts
from bitgist_shared.decisions import event, peak, vote
from bitgist_shared.models import CONFIDENCE_STEPS, RULES, ModelView
from bitgist_shared.verdicts import NONE

_LONGEST_VOTE = 31  # windows

NO_LIMIT = 65535

_BACKGROUND = re.compile(
    "none|idle|others?|silence|noise|unknown|still|rest|null|nothing|negatives?|background( noise)?"
    "|no[nt]? ?(wake ?word|key ?word|gesture|event|motion|movement|activity)s?"
)


class Verdict(NamedTuple):
    """The fields of `bitgist_shared.verdicts`, in their order."""

    best: int = NONE
    confidence: int = 0
    unknown: int = 0
    label: int = NONE
    state: int = NONE
    event: int = NONE
    anomaly: int = 0
    label_confidence: int = 0
    alarm: int = 0
    near: int = 0
    nearness: int = 0
    clock: int = 0

    @classmethod
    def unpack(cls, data: bytes | bytearray) -> Self:
        """From a whole verdict, or a short one."""
        return cls(*struct.unpack(verdicts.LAYOUT, data + verdicts.BLANK[len(data) :]))


class Rule(NamedTuple):
    """A decision's name and settings: a DECI section."""

    name: str
    settings: bytes
    version: int = 1

    @classmethod
    def vote(cls, needed: int, windows: int) -> Self:
        return cls("vote", struct.pack(vote.SETTINGS, needed, windows))

    @classmethod
    def steady(cls, window: int, hop: int) -> Self:
        """A majority of the windows that overlap, which are too alike to count one by one."""
        windows = min(max(3, window // hop | 1), _LONGEST_VOTE)
        return cls.vote(windows // 2 + 1, windows)

    @classmethod
    def read(cls, sections: container.Sections) -> Self | None:
        if b"DECI" not in sections:
            return None
        name, version = container.Reader(sections, b"DECI").named(decisions.HEAD)
        return cls(name, bytes(sections[b"DECI"][struct.calcsize(decisions.HEAD) :]), version)

    def sections(self) -> dict[bytes, bytes]:
        """None for the usual vote, so that every release can read a model that has it."""
        return {} if self == USUAL_VOTE else {b"DECI": self._section()}

    def start(self, count: int) -> decisions.Decision:
        """The board's own object, for this many classes or states."""
        sections = container.Sections({b"DECI": self._section()})
        decision = decisions.read(sections, count, (self.name,))
        assert decision
        return decision

    def _section(self) -> bytes:
        return struct.pack(decisions.HEAD, self.name.encode(), self.version) + self.settings


USUAL_VOTE = Rule.vote(*vote.USUAL)


def decide(
    decision: decisions.Decision, judged: Iterable[Verdict], values: Array, scan: Scan
) -> list[Verdict]:
    """Put a stream's windows through a decision. `values` are what its stage gives it."""
    decided = []
    times = zip(scan.ends.tolist(), scan.lengths.tolist(), strict=True)
    for verdict, row, (end, length) in zip(judged, values.tolist(), times, strict=True):
        fields = bytearray(struct.pack(verdicts.LAYOUT, *verdict._replace(clock=end)))
        decision.step(fields, row, end, length)
        decided.append(Verdict.unpack(fields))
    return decided


class Verdicts(NamedTuple):
    labels: Array  # index of the best class; a tie goes to the first
    confidence: Array  # percent
    unknown: Array  # bool
    scores: Array  # (windows, classes)
    novelty: Array  # the winner's never-seen entries
    lead: Array  # the winner's score over the second's
    prominence: Array  # the winner's leads over all the classes, added up


@dataclass(frozen=True, eq=False)
class Model:
    """Only `to_bytes` is public. With a head alone, the encoder and the tables are empty."""

    encoder: Encoder
    tables: NibbleTables | LayeredTables
    classes: tuple[str, ...]
    novelty_limit: int = NO_LIMIT  # unknown above this many never-seen entries
    guard: Array | None = None  # int16 (features, 2): the lowest and highest to expect
    outside_limit: int = NO_LIMIT  # unknown above this many features outside the guard
    margin_step: int = 1  # confidence is confidences[min(lead over the second // step, 31)]
    confidences: bytes = bytes(CONFIDENCE_STEPS)
    temperature: float = 1.0  # probabilities are softmax(scores * temperature)
    values: Array | None = None  # the user's own class objects; not stored
    columns: tuple[str, ...] = ()  # the names of the user's own columns; not stored
    rule: Rule = USUAL_VOTE  # how windows become a steady label, or events
    motifs: Motifs | None = None  # their scores are added to those of the tables
    floors: Array | None = None  # (classes,): unknown below this prominence
    ladders: Ladders | None = None  # in the place of motifs

    def __post_init__(self) -> None:
        check_names(self.classes, limits.CLASSES, "classes")

    @classmethod
    def of_motifs(
        cls, input: Input, motifs: Motifs | None, classes: tuple[str, ...], temperature: float = 1.0
    ) -> Self:
        """A model without tables, for the frames of this input."""
        nothing = _no_tables(input, len(classes))
        return cls(*nothing, classes, temperature=temperature, motifs=motifs)

    @property
    def input(self) -> Input:
        return self.encoder.input

    @property
    def head(self) -> Motifs | Ladders | None:
        return self.motifs or self.ladders

    @property
    def fires(self) -> bool:
        """Whether it gives events, and not a steady label."""
        return self.rule.name in ("peak", "event")

    @property
    def fingerprint(self) -> str:
        """The start of the SHA-256 of its bytes."""
        return hashlib.sha256(self.to_bytes()).hexdigest()[:16]

    def follow(self, samples: Array) -> list[Verdict]:
        """What a board decides, window by window, from one stream of int16 (time, channels)."""
        scan = self.input.scan(samples)
        judged = self.judge_observed(scan.observed)
        windows = (Verdict(*row) for row in np.column_stack(judged[:3]).tolist())
        return decide(self.rule.start(len(self.classes)), windows, judged.scores, scan)

    def judge_observed(self, observed: Observed) -> Verdicts:
        return self.judge(*observed)

    def judge(self, features: Array, frames: Array | None = None) -> Verdicts:
        """A model whose head reads the frames needs them."""
        patterns, head_scores = np.empty((len(features), 0), np.uint8), None
        if self.encoder.groups:
            patterns = self.encoder.encode(features)
        if self.head:
            read = features if self.ladders and self.ladders.patches.stride is None else frames
            assert read is not None
            head_scores = self.head.scores(read)
        verdicts = self.judge_patterns(patterns, head_scores)
        if self.guard is None:
            return verdicts
        outside = ((features < self.guard[:, 0]) | (features > self.guard[:, 1])).sum(axis=1)
        return verdicts._replace(unknown=verdicts.unknown | (outside > self.outside_limit))

    def judge_patterns(self, patterns: Array, head_scores: Array | None = None) -> Verdicts:
        """As `judge`, but without the guard, which needs the features."""
        scores, never_seen = self.tables.look_up(patterns)
        if self.head:
            scores = scores * self.head.table_gain + head_scores
        labels = scores.argmax(axis=1)
        ranked = np.sort(scores, axis=1)
        lead = ranked[:, -1] - (ranked[:, -2] if scores.shape[1] > 1 else 0)
        steps = np.minimum(lead // self.margin_step, CONFIDENCE_STEPS - 1)
        confidence = np.frombuffer(self.confidences, np.uint8)[steps]
        novelty = never_seen[np.arange(len(labels)), labels]
        prominence = (ranked[:, -1:] - ranked).sum(axis=1)
        unknown = novelty > self.novelty_limit
        if self.floors is not None:
            unknown |= prominence < self.floors[labels]
        return Verdicts(labels, confidence, unknown, scores, novelty, lead, prominence)

    def to_bytes(self) -> bytes:
        """What a board stores."""
        rules = struct.pack(RULES, self.novelty_limit, self.outside_limit, self.margin_step)
        sections = self.input.sections()
        if self.encoder.groups:
            sections |= self.encoder.sections() | self.tables.sections()
        sections |= (self.head.sections() if self.head else {}) | self.rule.sections()
        sections[b"NAME"] = "\n".join(self.classes).encode()
        sections[b"RULE"] = rules + self.confidences + stored(self.temperature, "<f4")
        if self.guard is not None:
            sections[b"GARD"] = stored(self.guard, "<i2")
        if self.floors is not None:
            sections[b"FLOR"] = stored(self.floors, "<u4")
        return container.pack("model", sections)

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        sections = container.unpack(blob, "model")
        view = ModelView(sections)
        tables: NibbleTables | LayeredTables
        encoder, tables = _no_tables(Input.from_view(view.input), len(view.classes))
        if view.encoder:
            encoder = Encoder.from_view(view.encoder)
            if view.layered:
                tables = LayeredTables.from_view(view.layered, len(view.classes))
            else:
                tables = NibbleTables.from_view(view, encoder)
        return cls(
            encoder,
            tables,
            tuple(view.classes),
            view.novelty_limit,
            None if view.guard is None else np.frombuffer(view.guard, "<i2").reshape(-1, 2),
            view.outside_limit,
            view.margin_step,
            bytes(view.confidences),
            struct.unpack("<f", view.temperature)[0],
            rule=Rule.read(sections) or USUAL_VOTE,
            motifs=Motifs.from_view(view.motifs) if view.motifs else None,
            floors=None if view.floors is None else np.frombuffer(view.floors, "<u4"),
            ladders=Ladders.from_view(view.ladders) if view.ladders else None,
        )


def _no_tables(input: Input, classes: int) -> tuple[Encoder, NibbleTables]:
    encoder = TapEncoder(input, np.zeros(0, np.int16), 1, np.zeros((0, 1), int))
    return encoder, NibbleTables(np.zeros((0, 2, classes), np.int8))


def check_names(names: tuple[str, ...], most: int, noun: str) -> None:
    if len(names) > most:
        raise BitgistError(f"there are {len(names)} {noun}, and the limit is {most}")
    for name in names:
        if "\n" in name or len(name.encode()) > limits.LABEL_BYTES:
            raise BitgistError(
                f"the name {name[:40]!r} must be one line of at most {limits.LABEL_BYTES} bytes"
            )


class Timing(NamedTuple):
    """When an event fires. `bitgist_shared.decisions.peak` says how each setting is used."""

    threshold: float  # the lead in log-odds
    refractory_s: float  # after a fire, nothing fires
    patience: int  # further windows to wait while the lead rises
    dip: float = np.inf  # log-odds by which the lead falls between fires, unless it falls to 0
    smoothing: int = 0  # a window has a share of 2 ** -smoothing in the smoothed scores


def event_rule(
    timing: Timing, background: Sequence[bool], temperature: float, rate_hz: float
) -> Rule:
    """`temperature` is the log-odds of one unit of score."""
    refractory, dip = round(timing.refractory_s * rate_hz), int(_units(timing.dip, temperature))
    head = struct.pack(peak.SETTINGS, refractory, dip, timing.patience, timing.smoothing)
    return _peak_rule(head, timing.threshold, background, temperature)


def is_background(label: str, others: Iterable[str] = ()) -> bool:
    """Whether a label's name says that it should never fire, as `idle` and `not-wave` do."""
    name, *named = (re.sub(r"[\W_]+", " ", each).strip().lower() for each in (label, *others))
    denials = {f"{no} {each}" for no in ("no", "not", "non") for each in named}
    return name in denials or bool(_BACKGROUND.fullmatch(name))


def background_of(model: Model) -> list[bool]:
    """For each class of an events model, whether it never fires."""
    decision = model.rule.start(len(model.classes))
    assert isinstance(decision, peak.Decision | event.Decision)
    return list(map(bool, decision.background))


def thresholds_of(model: Model) -> Array:
    """Each class's threshold in log-odds, or 0 for a background. The rule must be `peak`."""
    decision = model.rule.start(len(model.classes))
    assert isinstance(decision, peak.Decision)
    return np.multiply(decision.thresholds, model.temperature)


def with_thresholds(model: Model, log_odds: float | Array) -> Model:
    """The model with one threshold for all its events, or one for each class."""
    assert model.rule.name == "peak"
    head = model.rule.settings[: struct.calcsize(peak.SETTINGS)]
    return replace(model, rule=_peak_rule(head, log_odds, background_of(model), model.temperature))


def _peak_rule(
    head: bytes, log_odds: float | Array, background: Sequence[bool], temperature: float
) -> Rule:
    thresholds = np.where(background, 0, _units(log_odds, temperature))
    return Rule("peak", head + stored(thresholds, "<u4"))


def _units(log_odds: float | Array, temperature: float) -> Array:
    return np.asarray(np.clip(np.rint(log_odds / temperature), 1, peak.LARGEST), np.int64)
