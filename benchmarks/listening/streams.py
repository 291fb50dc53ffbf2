"""Streams of words in noise, and of noise alone."""

from collections.abc import Iterator

import numpy as np
from scipy.signal import fftconvolve

from bitgist._classify.scoring import Expected, LabelledSignal, unbroken

RATE = 16000
PAUSE_S = (0.5, 1.5)  # between clips, which hold half a second of quiet themselves
SNR_DB = (10, 25)  # of a word's loudest 0.3 s
NOISE_RMS = (15, 50, 150)  # counts, under words
_CLIPS_A_STREAM = 40


def words_in_noise(
    clips: list[np.ndarray],
    labels: np.ndarray,
    noises: list[np.ndarray],
    rng: np.random.Generator,
    snr_db: tuple[float, float] = SNR_DB,
) -> Iterator[LabelledSignal]:
    """In random order, over an unbroken bed of the noises."""
    beds = [noise / noise.std() for noise in noises if noise.std() > 3]
    for rows in np.array_split(rng.permutation(len(clips)), -(-len(clips) // _CLIPS_A_STREAM)):
        parts = [LabelledSignal(np.zeros((RATE, 1)), [])]
        for row in rows:
            clip = clips[row].astype(float)
            loudest = np.sqrt(np.convolve(_power(clip), np.ones(30) / 30).max())
            word = clip / loudest * 10 ** (rng.uniform(*snr_db) / 20)
            heard = np.flatnonzero(_power(clip) > loudest**2 / 100) * (RATE // 100)
            samples = np.pad(word, (0, round(rng.uniform(*PAUSE_S) * RATE)))[:, None]
            parts.append(LabelledSignal(samples, [Expected(int(labels[row]), heard[0], heard[-1])]))
        samples, expected = unbroken(parts)
        bed = np.concatenate([beds[i] for i in rng.integers(len(beds), size=len(samples) // 8000)])
        mixed = (samples[:, 0] + bed[: len(samples)]) * rng.choice(NOISE_RMS)
        yield LabelledSignal(_counts(mixed), expected)


def noise_alone(noises: list[np.ndarray], rng: np.random.Generator) -> Iterator[LabelledSignal]:
    """Recorded noises at five gains, and twelve made-up minutes of hiss, hum, gusts and taps."""
    for gain in 0.1, 0.3, 1, 3, 10:
        order = rng.permutation(len(noises))
        yield LabelledSignal(_counts(gain * np.concatenate([noises[i] for i in order])), [])
    size = 60 * RATE
    hertz, seconds = np.fft.rfftfreq(size, 1 / RATE), np.arange(size) / RATE
    for minute in range(12):
        colour = np.maximum(hertz, 30) ** (-(minute % 3) / 2)
        noise = np.fft.irfft(np.fft.rfft(rng.normal(size=size)) * colour)
        noise /= noise.std()
        if minute // 3 == 1:
            mains = rng.choice([50, 60])
            noise += sum(3 / k * np.sin(2 * np.pi * mains * k * seconds) for k in range(1, 12))
        elif minute // 3 == 2:
            noise *= 10 ** (np.interp(seconds, np.arange(121) / 2, rng.normal(0, 6, 121)) / 20)
        elif minute // 3 == 3:
            for at in rng.integers(size - RATE // 4, size=30):
                ring = np.sin(2 * np.pi * rng.uniform(200, 4000) * seconds[: RATE // 4])
                fading = np.exp(-seconds[: RATE // 4] / rng.uniform(0.005, 0.05))
                noise[at : at + RATE // 4] += 30 * (ring + rng.normal(size=len(ring))) * fading
        yield LabelledSignal(_counts(noise * 10 ** rng.uniform(1, 3)), [])


def in_a_room(clip: np.ndarray, rate: int) -> np.ndarray:
    """With echoes as strong as the direct sound, which fall by 60 dB in half a second."""
    seconds = np.arange(rate // 2) / rate
    echoes = np.random.default_rng(0).normal(size=len(seconds)) * 1000 ** (-2 * seconds)
    echoes[: rate // 200] = 0
    echoes /= np.linalg.norm(echoes)
    echoes[0] = 1
    return np.asarray(fftconvolve(clip / 4, echoes)[: max(len(clip), rate * 3 // 4)])


def _power(clip: np.ndarray) -> np.ndarray:
    """Of each 10 ms."""
    step = RATE // 100
    return clip[: len(clip) // step * step].reshape(-1, step).var(axis=1)


def _counts(samples: np.ndarray) -> np.ndarray:
    return np.rint(samples).clip(-32768, 32767).astype(np.int16)[:, None]
