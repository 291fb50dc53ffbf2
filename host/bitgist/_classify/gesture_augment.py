"""Made-up streams of frames: varied copies of gestures, among motions that are none.

A stream is a row of *pieces*. Each replays a stretch of a *tape* at its own pace, size and angle,
and is followed by a rest, which may be no longer than an instant.
"""

import io
import lzma
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from bitgist._classify.examples import EventDataset, rate_of
from bitgist._core.arrays import Array, saturate
from bitgist._core.front_ends.motion import Motion
from bitgist._core.input import Input
from bitgist._paths import DATA

WRIST_HZ = 50
WRIST_PEOPLE = 7  # the other three are kept for the demo's test and the benchmarks
_WRIST_COUNTS = np.repeat([128, 32], 3)  # in a g, and in a radian a second

_PACE = 0.16  # these are standard deviations: of the logarithm of the duration,
_WARP = 0.15  # of the pace within a motion,
_SIZE = 0.25  # of the logarithm of the size,
_AXIS_SIZE = 0.15  # of that of each channel,
_DEGREES = 11  # and of the turn about each axis
_WOBBLE = 0.35  # the most that a path strays, as a share of the motion's size
_TREMBLE = 0.01, 0.15  # the least and most noise, likewise
_DIN = 0.5, 1.5  # and of the noise that drowns a gesture
_NO_REST = 0.1  # of the pieces
_SHAPED_S = 0.7  # a briefer gesture, such as a tap, is much the same in part or backwards
_STOCK = 20_000  # samples of made-up noise


class Pieces(NamedTuple):
    """Each field has a row for every piece."""

    label: Array
    source: Array  # which of the tape's recordings it replays,
    first: Array  # from this sample of it
    last: Array  # to this one, which is the lower if it plays backwards,
    frames: Array  # in so many frames
    lead: Array  # frames of the recording before that, and
    tail: Array  # after it
    origin: Array  # (pieces, channels): taken from the recording, which leaves the motion
    gains: Array  # (pieces, channels) of the motion
    turn: Array  # (pieces, 3): a rotation vector, for the motion
    posture: Array  # (pieces, channels): added to the motion
    tilt: Array  # (pieces, 3): a rotation vector, for their sum
    size: Array  # of the motion, against the usual
    wobble: Array  # noise within the motion, as a share of its size
    tremble: Array  # noise throughout, and in the rest after it
    faded: Array  # whether it fades in and out


class Stream(NamedTuple):
    frames: Array  # int16 (time, channels)
    labels: Array  # of each piece
    starts: Array  # of each piece's motion, in frames
    ends: Array


def wrist_recordings() -> Array:
    """A smartwatch's (exercise, person, arm, time, channel), in g and radians a second."""
    steps = np.load(io.BytesIO(lzma.decompress((DATA / "watch.npy.xz").read_bytes())))
    return np.asarray(np.moveaxis(steps.cumsum(axis=-1), 0, -1) / _WRIST_COUNTS)


def variety(dataset: EventDataset) -> float:
    """How much more than usual to vary the copies, since a few repeats show less than use will."""
    repeats = sum(not dataset.background[clip.label] for clip in dataset.clips)
    return float(np.interp(repeats / dataset.background.count(False), (10, 50), (1.4, 1)))


def triples(input: Input) -> list[slice]:
    """The channels that are x, y and z of one sensor, and so mix when the board is turned."""
    blank = ("",) * input.channels
    names, units = [name.lower() for name in input.names or blank], input.units or blank
    found: list[slice] = []
    for first in range(input.channels - 2):
        three = slice(first, first + 3)
        axes = all(axis in name for axis, name in zip("xyz", names[three], strict=True))
        nameless = not any(names) and first % 3 == input.channels % 3 == 0
        free = not found or found[-1].stop <= first
        if (axes or nameless) and free and len(set(units[three])) == 1:
            found.append(three)
    return found


class Augmenter:
    def __init__(self, dataset: EventDataset, rng: np.random.Generator) -> None:
        front, clips = dataset.input.front_end, dataset.clips
        assert isinstance(front, Motion)
        self._front, self._triples, self._rng = front, triples(dataset.input), rng
        self._nothing, self._window = dataset.nothing, dataset.input.layout.frames
        self._variety = variety(dataset)
        self.frame_hz = rate_of(dataset.input) / front.frame_samples
        self._gestures = [clip for clip in clips if not dataset.background[clip.label]]
        self._others = [clip for clip in clips if dataset.background[clip.label]]
        spreads = np.array([c.samples[c.start : c.end].std(axis=0) for c in self._gestures])
        self._spread = np.sqrt(np.mean(spreads**2, axis=0)) + 1  # of each channel, in a gesture
        for three in self._triples:
            self._spread[three] = np.sqrt(np.mean(self._spread[three] ** 2))
        self._sizes = np.sqrt(np.mean((spreads / self._spread) ** 2, axis=1))
        starts = (c.samples[max(0, c.start - 2) : c.start + 2] for c in self._gestures)
        self._postures = np.array([each.mean(axis=0) for each in starts])

        self._noise = self._smooth(4) * self._spread
        phases = np.cumsum(0.25 * np.exp(0.2 * self._smooth(60)[:, :1]), axis=0)
        swings = np.sin(phases + 2 * self._smooth(200)) * np.exp(0.4 * self._smooth(80))
        own = [clip.samples for clip in self._gestures + self._others]
        self._made = len(own)  # the sources from here on are noise, swings and the wrist's
        tape = [*own, self._noise, 1.4 * swings * self._spread, *self._wrist()]
        self._borders = np.cumsum([0, *map(len, tape)])
        self._tape = np.concatenate(tape)
        self._sums = np.cumsum(self._tape, axis=0) - self._tape

    def lesson(self, copies: int, negatives: int) -> Stream:
        """Copies of the gestures and pieces that are none, shuffled."""
        kinds = {
            self._wandering: 3,
            self._swinging: 2,
            self._beginning: 0.5,
            self._ending: 0.3,
            self._backwards: 0.3,
            self._turned_away: 0.3,
            self._drowned: 1.5,
        } | ({self._background: 2} if self._others else {})
        parts = [self._copies(copies)]
        for kind, share in kinds.items():
            like = self._copies(round(negatives * share / sum(kinds.values())))
            if kind in (self._beginning, self._ending, self._backwards):
                shaped = like.frames > _SHAPED_S * self.frame_hz
                like = Pieces(*(field[shaped] for field in like))
            parts.append(kind(like._replace(label=np.full(len(like.label), self._nothing))))
        order = self._rng.permutation(sum(len(part.label) for part in parts))
        return self._joined(Pieces(*(np.concatenate(f)[order] for f in zip(*parts, strict=True))))

    def handling(self, seconds: float) -> Stream:
        """Real motion of other people's wrists, in bursts of a second or more.

        Each burst is turned at random, but so that gravity is where the gestures have it.
        """
        count = round(seconds / (3.2 + 0.3 * self._window / self.frame_hz)) + 1
        like, rng = self._copies(count), self._rng
        sources = rng.integers(self._made + 2, len(self._borders) - 1, count)
        lengths = WRIST_HZ * self._between(1, 7.5, count)
        firsts = rng.random(count) * (np.diff(self._borders)[sources] - lengths)
        at = self._borders[sources] + firsts
        origins, turns = self._means(at, at + lengths), self._far(count)
        if three := self._gravity():
            up, down = _unit(like.posture[:, three]), _unit(origins[:, three])
            spin = Rotation.from_rotvec(up * rng.uniform(0, 2 * np.pi, (count, 1)))
            turns = (spin * Rotation.from_rotvec(np.pi * _unit(up + down))).as_rotvec()
        frames = lengths * self.frame_hz / WRIST_HZ
        bursts = _replaying(like, sources, firsts, firsts + lengths, frames)
        return self._joined(bursts._replace(origin=origins, turn=turns, wobble=np.zeros(count)))

    def _copies(self, count: int) -> Pieces:
        """Every class has the same share."""
        rng, frame = self._rng, self._front.frame_samples
        rows = [(c.label, c.start, c.end, len(c.samples)) for c in self._gestures]
        labels, starts, ends, lengths = np.array(rows).T
        shares = 1 / np.bincount(labels)[labels]
        picks = rng.choice(len(labels), count, p=shares / shares.sum())
        pace, size = self._factors(count, _PACE) / frame, self._factors(count, _SIZE)
        around = np.minimum([starts, lengths - ends], self._window * frame / 2)[:, picks]
        lead, tail = around * pace * np.clip(rng.uniform(-0.5, 1.5, (2, count)), 0, 1)
        return Pieces(
            labels[picks],
            picks,
            starts[picks],
            ends[picks],
            np.maximum(1, (ends - starts)[picks] * pace),
            lead,
            tail,
            origin=self._postures[picks],
            gains=size[:, None] * self._factors((count, len(self._spread)), _AXIS_SIZE),
            turn=np.zeros((count, 3)),
            posture=self._postures[picks],
            tilt=rng.normal(0, np.radians(_DEGREES), (count, 3)),
            size=size * self._sizes[picks],
            wobble=rng.uniform(0, _WOBBLE * self._variety, count),
            tremble=self._between(*_TREMBLE, count),
            faded=np.zeros(count, bool),
        )

    def _wandering(self, like: Pieces) -> Pieces:
        """From a slow change of posture to a jolting."""
        made = self._made_up(like, self._made, 0.15, 8)
        return made._replace(faded=np.abs(made.last - made.first) > 0.5 * made.frames)

    def _swinging(self, like: Pieces) -> Pieces:
        """To and fro, or round and round, from a slow sway to a shake."""
        return self._made_up(like, self._made + 1, 1, 12)

    def _beginning(self, like: Pieces) -> Pieces:
        share = self._rng.uniform(0.25, 0.6, len(like.label))
        last = like.first + share * (like.last - like.first)
        return like._replace(last=last, frames=share * like.frames, tail=0 * share)

    def _ending(self, like: Pieces) -> Pieces:
        share = self._rng.uniform(0.2, 0.5, len(like.label))
        first = like.last - share * (like.last - like.first)
        return like._replace(first=first, frames=share * like.frames, lead=0 * share)

    def _backwards(self, like: Pieces) -> Pieces:
        return like._replace(first=like.last, last=like.first, lead=like.tail, tail=like.lead)

    def _turned_away(self, like: Pieces) -> Pieces:
        if not self._triples:
            return like._replace(gains=-like.gains)
        return like._replace(turn=self._far(len(like.label)))

    def _drowned(self, like: Pieces) -> Pieces:
        """Amid other motion that is about as large, and goes on before and after it."""
        return like._replace(
            lead=like.lead + self._window / 2,
            tail=like.tail + self._window / 4,
            tilt=2 * like.tilt,
            tremble=self._between(*_DIN, len(like.label)),
        )

    def _background(self, like: Pieces) -> Pieces:
        """Stretches of the user's own background takes."""
        rng, count, frame = self._rng, len(like.label), self._front.frame_samples
        labels, whole = np.array([(c.label, len(c.samples)) for c in self._others]).T
        picks = rng.choice(len(whole), count, p=whole / whole.sum())
        lengths = np.minimum(whole[picks], self._window * frame * rng.uniform(0.5, 1.5, count))
        sources, firsts = len(self._gestures) + picks, rng.random(count) * (whole[picks] - lengths)
        frames = lengths / frame * self._factors(count, _PACE)
        postures = self._tape[self._borders[sources] + firsts.astype(int)]
        pieces = _replaying(like, sources, firsts, firsts + lengths, frames)
        return pieces._replace(label=labels[picks], origin=postures, posture=postures)

    def _made_up(self, like: Pieces, source: int, slowest: float, fastest: float) -> Pieces:
        """In any direction, about as large and as long as a gesture. Speeds are samples a frame."""
        rng, count = self._rng, len(like.label)
        frames = np.clip(like.frames * self._factors(count, 0.6), 2, 2 * self._window)
        lengths = frames * self._between(slowest, fastest, count)
        firsts = rng.random(count) * (_STOCK - lengths)
        size = like.size * self._factors(count, 0.7)
        return _replaying(like, np.full(count, source), firsts, firsts + lengths, frames)._replace(
            origin=0 * like.origin,
            gains=size[:, None] * self._factors(like.gains.shape, 0.5),
            turn=self._far(count),
            tilt=like.tilt * rng.choice([1, 7], (count, 1)),
            size=size,
            faded=np.ones(count, bool),
        )

    def _joined(self, pieces: Pieces) -> Stream:
        rng, count = self._rng, len(pieces.label)
        moving = np.maximum(2, np.rint(pieces.lead + pieces.frames + pieces.tail)).astype(int)
        longest = [0.3 * self.frame_hz, self._window / 3, 1.6 * self._window]
        most = rng.choice(longest, count, p=[_NO_REST, *[(1 - _NO_REST) / 2] * 2])
        rests = np.rint(most * rng.random(count)).astype(int)
        pieces = pieces._replace(lead=pieces.lead + rng.uniform(-0.5, 0.5, count))
        motion = self._played(pieces, moving)

        # In a rest, one piece's last posture turns slowly into the next one's first.
        owners, times = _ragged(moving + rests)
        firsts, resting = np.cumsum(moving) - moving, times >= moving[owners]
        frames = motion[firsts[owners] + np.minimum(times, moving[owners] - 1)]
        changes = np.roll(motion[firsts], -1, axis=0) - motion[firsts + moving - 1]
        done = ((times - moving[owners] + 1) / (rests[owners] + 1))[resting, None]
        frames[resting] += changes[owners[resting]] * np.sin(np.pi / 2 * done) ** 2
        frames += self._noisy(owners, times, 12) * (pieces.size * pieces.tremble)[owners, None]

        starts = np.flatnonzero(times == 0) + pieces.lead
        frames *= self._front.frame_samples / 2**self._front.shift
        return Stream(saturate(frames), pieces.label, starts, starts + pieces.frames)

    def _played(self, pieces: Pieces, lengths: Array) -> Array:
        """The pieces' frames, end to end, in the samples' units."""
        owners, times = _ragged(lengths)
        step = 1 / pieces.frames[owners]
        done = (times - pieces.lead[owners]) * step
        drawn = self._rng.normal(0, _WARP * self._variety, (3, len(lengths)))
        bends = drawn.astype(np.float32)[:, owners]
        turns = np.pi * np.arange(1, 4, dtype=np.float32)[:, None]
        low, high = self._borders[pieces.source][owners], self._borders[pieces.source + 1][owners]
        first, length = pieces.first[owners], (pieces.last - pieces.first)[owners]

        def place(done: Array) -> Array:
            bend = bends / turns * np.sin(turns * np.clip(done, 0, 1, dtype=np.float32))
            return np.asarray(low + first + length * (done + bend.sum(axis=0)))

        edges = place(done), place(done + step)
        starts = np.clip(np.minimum(*edges), low, high - 1)
        frames = self._means(starts, np.clip(np.maximum(*edges), starts + 1, high))
        frames = ((frames - pieces.origin[owners]) * pieces.gains[owners]).astype(np.float32)
        inside = np.clip(5 * np.minimum(done + step / 2, 1 - done - step / 2), 0, 1)
        frames *= np.where(pieces.faded[owners], inside, 1)[:, None]
        wobble = (pieces.wobble * pieces.size)[owners] * inside
        frames += self._noisy(owners, times, 7) * wobble[:, None]

        tilt, postures = Rotation.from_rotvec(pieces.tilt), pieces.posture.copy()
        matrices = (tilt * Rotation.from_rotvec(pieces.turn)).as_matrix().astype(np.float32)[owners]
        for three in self._triples:
            frames[:, three] = np.einsum("tij,tj->ti", matrices, frames[:, three])
            postures[:, three] = tilt.apply(postures[:, three])
        return np.asarray(frames + postures[owners])

    def _means(self, starts: Array, ends: Array) -> Array:
        """Of the tape between places that need not be whole."""
        places = np.stack([starts, ends])
        whole = np.minimum(places.astype(int), len(self._tape) - 1)
        before, after = self._sums[whole] + (places - whole)[..., None] * self._tape[whole]
        return np.asarray((after - before) / (ends - starts)[:, None])

    def _noisy(self, owners: Array, times: Array, roughest: float) -> Array:
        """Noise as large as a gesture, of another smoothness for each piece."""
        firsts, speeds = self._rng.random((2, owners[-1] + 1))
        places = (_STOCK * firsts)[owners] + times * (roughest**speeds)[owners]
        return np.asarray(self._noise[places.astype(int) % _STOCK])

    def _wrist(self) -> Array:
        """As these channels might show it. An accelerometer gets the watch's own, and any other
        channel an axis of its gyroscope, as large as in the gestures."""
        recordings = wrist_recordings()[:, :WRIST_PEOPLE]
        recordings = recordings.reshape(-1, *recordings.shape[3:])
        turning = recordings[..., 3 + np.arange(len(self._spread)) % 3]
        shown = turning * self._spread / turning.std()
        if three := self._gravity():
            one_g = np.linalg.norm(self._postures[:, three], axis=1).mean()
            shown[..., three] = recordings[..., :3] * one_g
        return np.asarray(shown)

    def _gravity(self) -> slice | None:
        """The three channels that show one large pull, whatever the posture."""
        for three in self._triples:
            pulls = np.linalg.norm(self._postures[:, three], axis=1)
            if pulls.mean() > max(4 * pulls.std(), self._spread[three.start] / 2):
                return three
        return None

    def _smooth(self, width: float) -> Array:
        noise = self._rng.standard_normal((_STOCK, len(self._spread)), np.float32)
        noise = gaussian_filter1d(noise, width, axis=0, truncate=3)
        return np.asarray(noise / noise.std())

    def _factors(self, shape: int | tuple[int, ...], deviation: float) -> Array:
        return np.exp(self._rng.normal(0, deviation, shape))

    def _between(self, least: float, most: float, count: int) -> Array:
        """Spread evenly over the logarithm."""
        return np.asarray(least * (most / least) ** self._rng.random(count))

    def _far(self, count: int) -> Array:
        """Rotation vectors of 80 degrees or more."""
        return _unit(self._rng.normal(size=(count, 3))) * self._rng.uniform(1.4, np.pi, (count, 1))


def _replaying(like: Pieces, source: Array, first: Array, last: Array, frames: Array) -> Pieces:
    none = np.zeros(len(source))
    return like._replace(source=source, first=first, last=last, frames=frames, lead=none, tail=none)


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9))


def _ragged(lengths: Array) -> tuple[Array, Array]:
    """For rows of these lengths, end to end: each place's row, and how far into it it lies."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
