"""Sound files, and the folders that they come in."""

import io
import struct
import zipfile

import numpy as np
import pytest
import soundfile
from recordings import read, read_text, write

from bitgist._cli.main import main
from bitgist._errors import BitgistError
from bitgist._folder.conform import Form, common_form, conform
from bitgist._folder.takes import TakeStore


def tone(rate, hertz=440):
    return 0.25 * np.sin(2 * np.pi * hertz * np.arange(rate // 2) / rate)


def sound(values, rate=16000, kind="WAV", subtype="PCM_16"):
    file = io.BytesIO()
    soundfile.write(file, values, rate, subtype, format=kind)
    return file.getvalue()


@pytest.mark.parametrize(
    ("kind", "subtype", "rate", "channels", "error"),
    [
        ("WAV", "PCM_U8", 8000, 1, 200),
        ("WAV", "PCM_16", 44100, 2, 20),
        ("WAV", "PCM_24", 48000, 4, 20),
        ("WAV", "PCM_16", 16000, 32, 1),
        ("WAV", "PCM_32", 22050, 1, 20),
        ("WAV", "FLOAT", 16000, 2, 1),
        ("WAV", "ULAW", 8000, 1, 100),
        ("FLAC", "PCM_24", 96000, 1, 20),
        ("OGG", "VORBIS", 44100, 2, 300),
        ("OGG", "OPUS", 48000, 1, 300),
    ],
)
def test_every_sound_comes_to_the_same_counts(tmp_path, kind, subtype, rate, channels, error):
    content = sound(np.tile(tone(rate), (channels, 1)).T, rate, kind, subtype)
    (take,), _ = read_text(tmp_path, content, f"hum.{kind}")
    assert take.is_sound and (take.rate_hz, take.rows) == (rate, rate // 2)
    assert common_form([take]) == (("audio",), ("counts",), rate)
    heard = conform(take, Form(("audio",), ("counts",), 16000))
    assert np.sqrt(np.mean((heard[:, 0] - 32768 * tone(16000))[200:-200] ** 2)) < error


def test_named_channels_are_not_sound(tmp_path):
    content = sound(np.tile(tone(48000), (3, 1)).T, 48000)
    (take,), _ = read_text(tmp_path, content, "pump.wav", columns=("x", "y", "z"))
    assert not take.is_sound and (take.names, take.rate_hz) == (("x", "y", "z"), 48000)


@pytest.mark.parametrize("junk", [0, 4044])
@pytest.mark.parametrize(("riff", "data"), [(0, 0), (36, 0), (2036, 2000)])
def test_a_wav_whose_recorder_never_wrote_its_length(tmp_path, riff, data, junk):
    whole = sound(tone(16000))
    padding = (b"JUNK" + struct.pack("<I", junk) + bytes(junk)) * bool(junk)
    left = whole[:4] + struct.pack("<I", riff) + whole[8:36] + padding
    left += b"data" + struct.pack("<I", data) + whole[44:]
    (take,), notes = read_text(tmp_path, left, "hum.wav")
    assert take.id == read_text(tmp_path, whole, "hum.wav")[0][0].id and "no length" in notes


@pytest.mark.parametrize("tail", [b"LIST\4\0\0\0INFO", b"TAG" + b"a" * 125, bytes(5000)])
def test_what_follows_the_samples_of_a_wav_is_no_sound(tmp_path, tail):
    (take,), _ = read_text(tmp_path, sound(tone(16000)) + tail, "hum.wav")
    assert take.rows == 8000


FLAC = sound(tone(16000), kind="FLAC")
BROKEN = {
    "noise.ogg": (np.random.default_rng(0).bytes(3000), "damaged"),
    "cut.flac": (FLAC[: len(FLAC) // 2], "damaged"),
    "endless.flac": (FLAC[:22] + b"\xff" * 4 + FLAC[26:], "no end"),
    "empty.wav": (sound(np.zeros(0)), "no samples"),
    "nan.wav": (sound(np.full(9, np.nan), subtype="FLOAT"), "no numbers"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_broken_sound_is_refused(tmp_path, name):
    with pytest.raises(BitgistError, match=f"{name} .*{BROKEN[name][1]}"):
        read_text(tmp_path, BROKEN[name][0], name)


def test_sound_in_a_damaged_archive_is_refused(tmp_path):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("hum/1.flac", FLAC)
        archive.writestr("hum/2.wav", sound(tone(192000)))
    assert [take.rows for take in read_text(tmp_path, file.getvalue(), "a.zip")[0]] == [8000, 96000]
    file.getbuffer()[100_000] ^= 64
    with pytest.raises(BitgistError, match=r"2\.wav is damaged"):
        read_text(tmp_path, file.getvalue(), "b.zip")


def test_sound_at_several_rates_is_imported_without_a_word_of_resampling(bitgist_cli, tmp_path):
    write(tmp_path, {f"data/hum/{rate}.wav": sound(tone(rate), rate) for rate in (8000, 44100)})
    ran = bitgist_cli.run("import", tmp_path / "data")
    assert "8000 to 44100 Hz" in ran.out and "resampled" not in ran.err


def test_speech_commands(tmp_path):
    clips = ["yes/0a_nohash_0", "yes/1b_nohash_0", "no/2c_nohash_1", "_background_noise_/tap"]
    files = {f"{name}.wav": sound(tone(16000, 300 + at)) for at, name in enumerate(clips)}
    files["testing_list.txt"] = "yes/1b_nohash_0.wav\n"
    files["validation_list.txt"] = "no/2c_nohash_1.wav\n"
    takes, _ = read(write(tmp_path, files))
    found = {(take.label, take.group) for take in takes}
    assert found == {("yes", "0a"), ("no", "2c"), ("noise", "")}
    (take,), _ = read(tmp_path, part="test")
    assert (take.label, take.group, take.samples.dtype) == ("yes", "1b", np.int16)


def test_sound_is_exported_as_wav(tmp_path):
    (take,), _ = read_text(tmp_path, sound(tone(16000)), "hum.wav")
    TakeStore(tmp_path).add(take)
    assert main(["-C", str(tmp_path), "takes", "--export", str(tmp_path / "out")]) == 0
    (again,), _ = read(tmp_path / "out")
    assert (again.id, again.label, again.rate_hz) == (take.id, "hum", 16000)
