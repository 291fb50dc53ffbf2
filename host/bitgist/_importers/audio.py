"""Sound files: libsndfile decodes the open formats, and PyAV what phones record."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from typing import IO, Any

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import named
from bitgist._folder.takes import FULL_SCALE
from bitgist._importers.sources import PHONE, Source, UnreadError, parsing
from bitgist._importers.table import Array, ReadOptions, Recording, Samples
from bitgist._words import note
from bitgist_shared import limits

MOST_VALUES = 1 << 29  # three hours of one channel at 48 kHz

# How samples are kept: as 16-bit counts, unless that would lose some of their depth.
_DEEP = dict.fromkeys(("PCM_24", "PCM_32"), ("pcm32", 2.0**31))
_DEEP |= dict.fromkeys(("FLOAT", "DOUBLE"), ("full scale", 1.0))
_ENDLESS = b"\xf0\xff\xff\x7f"
_CHUNK = re.compile(rb"[ -~]{4}")
_NO_SOUND = re.compile(rb"ID3|TAG|\0*$")  # a tag, or room that the recorder never filled
# FFmpeg also knows playlists, which would have it open other files and addresses.
_CONTAINERS = {"format_whitelist": "mov,aac,amr,caf,asf,matroska,wav,mp3,ogg"}
_TOO_LONG = f"has no end, or over {MOST_VALUES:,} samples; export it in parts of an hour or less"


def read_audio(source: Source, options: ReadOptions) -> Recording:
    blocks = _decoded_by_av(source) if source.suffix in PHONE else _decoded(source)
    rate, channels, depth = next(blocks)
    unit, scale = _DEEP.get(depth, ("counts", FULL_SCALE))
    if averaged := channels > limits.CHANNELS:
        note(f"its {channels} channels are averaged, as a take holds {limits.CHANNELS} at most")
        channels = 1

    def scaled(values: Array) -> Samples:
        if not (np.abs(values) < 1e30).all():
            raise BitgistError("is damaged: some samples are no numbers; copy it again")
        values = values * scale
        if unit == "counts":  # a lossy codec overshoots
            values = values.round().clip(-scale, scale - 1)
        return Samples(values.mean(axis=1, keepdims=True) if averaged else values)

    usual = {1: ["audio"], 2: ["left", "right"]}.get(channels)
    names = options.columns or usual or [f"audio {at + 1}" for at in range(channels)]
    return Recording(named(channels, names)[0], [unit] * channels, map(scaled, blocks), rate)


def _decoded(source: Source) -> Iterator[Any]:
    """The rate, the channel count and the depth, and then blocks of samples."""
    import soundfile

    with parsing("audio that can be read", "export it again as WAV or FLAC"), ExitStack() as stack:
        file = stack.enter_context(source.open())
        # libsndfile, being C, would not pass on the errors of a damaged archive.
        if (header := _mended_header(file)) or not source.path:
            original, file = file, stack.enter_context(tempfile.TemporaryFile())
            original.seek(file.write(header))
            shutil.copyfileobj(original, file)
        file.seek(0)
        sound = stack.enter_context(soundfile.SoundFile(file))
        if not sound.frames:
            raise UnreadError("has no samples; export it again")
        if sound.frames * sound.channels > MOST_VALUES:
            raise BitgistError(_TOO_LONG)
        if not header and re.search(r"data : \d+ \(should be", sound.extra_info):
            note("is shorter than its header says; reading what is there")
        yield float(sound.samplerate), sound.channels, sound.subtype
        while len(values := sound.read((1 << 18) // sound.channels, always_2d=True)):
            yield values


def _decoded_by_av(source: Source) -> Iterator[Any]:
    """The same as `_decoded`, for AAC and the other codecs of phones."""
    kind, remedy = "AAC or other sound from a phone", "convert it to WAV, as Audacity does"
    with source.open() as file, ExitStack() as stack:
        with parsing(kind, remedy, UnreadError):
            import av

            container = stack.enter_context(av.open(file, "r", container_options=_CONTAINERS))
            first = next(frames := container.decode(audio=0))
        yield float(first.sample_rate), first.layout.nb_channels, ""
        resampler, count = av.AudioResampler("fltp", first.layout, first.sample_rate, 1 << 15), 0
        with parsing(kind, remedy):
            for frame in chain([first], frames, [None]):  # None lets the last samples out
                for block in resampler.resample(frame):
                    if (count := count + block.samples * first.layout.nb_channels) > MOST_VALUES:
                        raise BitgistError(_TOO_LONG)
                    yield block.to_ndarray().T.astype(np.float64)


def _mended_header(file: IO[bytes]) -> bytes:
    """An endless header for a WAV file whose recorder left the length too short, or else b""."""
    start, at = file.read(1 << 16), 12
    while at < len(start) and start[at : at + 4] != b"data":
        at += 8 + (int.from_bytes(start[at + 4 : at + 8], "little") + 1) // 2 * 2
    if not re.match(rb"(?s)RIFF....WAVE", start) or at >= len(start):
        return b""
    stated = int.from_bytes(start[at + 4 : at + 8], "little")
    after = file.seek(min(size := file.seek(0, 2), at + 8 + stated + stated % 2))
    rest = file.read(4096)
    chunk = _CHUNK.match(rest) and after + int.from_bytes(rest[4:8], "little") < size
    if not rest or chunk or (stated and _NO_SOUND.match(rest)):
        return b""
    note("its header gives no length, or too short a one; reading to the end of the file")
    return b"RIFF" + _ENDLESS + start[8 : at + 4] + _ENDLESS
