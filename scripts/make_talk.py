"""Makes the talk that sound models are taught to ignore, and the talk that they are measured on.

    apt-get install espeak-ng flite dict-devil asterisk-core-sounds-{en,es,fr,it,ru}-g722
    pip install piper-tts G722 huggingface_hub
    python scripts/make_talk.py

It takes about five minutes, and writes host/bitgist/_data/talk/, whose NOTICE.txt has the format
and the licences. Piper draws its own random numbers, so two runs differ a little.
"""

import gzip
import io
import lzma
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from G722 import G722
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from scipy.signal import resample_poly

from bitgist._core.front_ends.sound import FULL_RATE, HALF_RATE, STEPS, Sound, smoothed
from bitgist._paths import DATA

PROSE = Path("/usr/share/dictd/devil.dict.dz")
PROMPTS = Path("/usr/share/asterisk/sounds")
TAUGHT_MINUTES = 13  # of each synthesiser
MEASURED_MINUTES = {"en": 14, "es": 5, "fr": 6, "it": 10, "ru": 5}
PEAK = 12_000  # counts
# Sentences and prompts with these are left out, because users teach them.
LIKELY_WORDS = re.compile(r"\b(computer|hello|hey|lights?|okay|stop|yes)\b", re.IGNORECASE)
NOT_TALK = re.compile(r"2tone|beep|tt-monkeys$|confbridge-(join|leave)$")

ESPEAK_ACCENTS = ("en-us", "en-us", "en-gb", "en-gb-scotland", "en-gb-x-rp")
ESPEAK_VARIANTS = (
    *(f"m{number}" for number in range(1, 8)),
    *(f"f{number}" for number in range(1, 6)),
    *("klatt", "klatt2", "klatt3"),
)
FLITE_PITCHES = {"awb": 130, "rms": 100, "slt": 170, "kal16": 95}  # Hz

Speech = tuple[np.ndarray, int]  # samples, and their rate


def espeak(sentence: str, rng: np.random.Generator) -> Speech:
    voice = f"{rng.choice(ESPEAK_ACCENTS)}+{rng.choice(ESPEAK_VARIANTS)}"
    pace, pitch = rng.integers(130, 201), rng.integers(25, 76)
    return _written(["espeak-ng", f"-v{voice}", f"-s{pace}", f"-p{pitch}", sentence, "-w"])


def flite(sentence: str, rng: np.random.Generator) -> Speech:
    voice = str(rng.choice(list(FLITE_PITCHES)))
    pitch = f"int_f0_target_mean={FLITE_PITCHES[voice] * rng.uniform(0.82, 1.35):.0f}"
    pace = f"duration_stretch={rng.uniform(0.85, 1.1):.2f}"
    return _written(
        ["flite", "-voice", voice, "--setf", pitch, "--setf", pace, "-t", sentence, "-o"]
    )


def piper(sentence: str, rng: np.random.Generator) -> Speech:
    voice = _piper_voice(str(rng.choice(["ljspeech", "john"])))
    style = SynthesisConfig(length_scale=rng.uniform(0.85, 1.1), noise_scale=0.8, noise_w_scale=1)
    parts = [part.audio_float_array for part in voice.synthesize(sentence, style)]
    return np.concatenate(parts), voice.config.sample_rate


def _written(command: list[str]) -> Speech:
    """The sound that a command writes to the file named after its last argument."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, f"{folder}/speech.wav"], check=True)
        samples, rate = soundfile.read(f"{folder}/speech.wav")
    return samples, rate


@cache
def _piper_voice(name: str) -> PiperVoice:
    path = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    return PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", path + end) for end in ("", ".json"))
    )


def sentences(rng: np.random.Generator) -> Iterator[str]:
    """Plain sentences of 60 to 300 characters, in random order."""
    text = " ".join(gzip.decompress(PROSE.read_bytes()).decode().replace("--", ",").split())
    plain = re.findall(r"(?<=[.?!] )[A-Z][a-z ][A-Za-z ,;']{57,297}[.?!]", text)
    return (str(each) for each in rng.permutation(plain) if not LIKELY_WORDS.search(each))


def synthesised(
    engine: Callable[[str, np.random.Generator], Speech],
    prose: Iterator[str],
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Sentences at the full rate. Each is played up to 12% fast or slow, as another throat."""
    for sentence in prose:
        samples, rate = engine(sentence, rng)
        yield resample_poly(samples, FULL_RATE // 100, round(rate * rng.uniform(0.88, 1.12) / 100))


def prompts(language: str, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """A telephone exchange's recorded prompts, but for its folders of digits and letters."""
    paths = sorted(path for path in PROMPTS.glob(f"{language}_*/*.g722") if path.stat().st_size)
    for index in rng.permutation(len(paths)):
        if not NOT_TALK.search(paths[index].stem) and not LIKELY_WORDS.search(paths[index].stem):
            yield np.array(G722(FULL_RATE, 64_000).decode(paths[index].read_bytes()), float)


def lasting(minutes: float, utterances: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The first utterances that fill this time, equally loud and with no silence around them."""
    left = minutes * 60 * FULL_RATE
    for samples in utterances:
        samples = samples * (PEAK / np.abs(samples).max())
        heard = np.flatnonzero(np.abs(samples) > PEAK / 50)
        samples = samples[max(heard[0] - FULL_RATE // 25, 0) : heard[-1] + FULL_RATE // 25]
        yield samples
        if (left := left - len(samples)) <= 0:
            return
    raise SystemExit(f"the source ran out {left / FULL_RATE:.0f} s short of {minutes} minutes")


def save(name: str, utterances: list[np.ndarray], rng: np.random.Generator) -> None:
    samples = np.concatenate([utterances[index] for index in rng.permutation(len(utterances))])
    for rate in FULL_RATE, HALF_RATE:
        counts = np.rint(resample_poly(samples, rate, FULL_RATE)).astype(np.int16)
        halves = np.rint(smoothed(Sound.at(rate).levels(counts)) / (STEPS / 2)).astype(np.int8)
        changes = np.diff(halves, axis=0, prepend=np.int8(0))
        np.save(buffer := io.BytesIO(), np.diff(changes, axis=1, prepend=np.int8(0)))
        path = DATA / "talk" / f"{name}-{rate}.npy.xz"
        path.write_bytes(lzma.compress(buffer.getvalue(), preset=9 | lzma.PRESET_EXTREME))
        print(f"{path.name}: {len(counts) / rate / 60:.1f} minutes, {path.stat().st_size:,} bytes")


def main() -> None:
    rng = np.random.default_rng(0)
    spoken = (lasting(time, prompts(language, rng)) for language, time in MEASURED_MINUTES.items())
    save("measured", [each for source in spoken for each in source], rng)
    prose, engines = sentences(rng), (espeak, flite, piper)
    spoken = (lasting(TAUGHT_MINUTES, synthesised(engine, prose, rng)) for engine in engines)
    save("taught", [each for source in spoken for each in source], rng)


if __name__ == "__main__":
    main()
