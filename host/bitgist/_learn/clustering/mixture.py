"""The default decoder: several Gaussian mixtures, each fitted to the whole sketch."""

import numpy as np

from bitgist._learn.clustering.gaussians import Mixture
from bitgist._learn.clustering.observation import Observation

_FITS = 4
_STEPS = 200


def fit_mixtures(seen: Observation, k: int, random: np.random.Generator) -> list[Mixture]:
    count, d = seen.frequencies.shape
    size = max(3 * k, 12)
    orders = np.arange(1, 10 if seen.square else 2, 2)
    omega = np.concatenate([h * seen.frequencies for h in orders]).astype(np.float32)
    phases = np.concatenate([h * seen.phases for h in orders]).astype(np.float32)
    sine = (1 / orders)[:, None].astype(np.float32)
    cosine = sine * np.where(orders % 4 == 1, 1, -1)[:, None].astype(np.float32)
    basis = np.column_stack([omega, omega**2, np.ones(len(omega), np.float32)])
    variances = seen.variances
    theta = np.zeros((_FITS, size, 2 * d + 1), np.float32)
    theta[..., :d] = random.normal(size=(_FITS, size, d)) * np.sqrt(0.2 * variances)
    theta[..., d:-1] = np.log(0.56 * variances)
    rates = np.repeat([0.1, 0.07, 0.03], [d, d, 1])
    first, second = np.zeros_like(theta), np.zeros_like(theta)
    for step in range(1, _STEPS + 1):
        mu, v, alpha = theta[..., :d], np.exp(theta[..., d:-1]), np.exp(theta[..., -1:])
        alpha /= alpha.sum(1, keepdims=True)
        angle, damping = mu @ omega.T + phases, np.exp(np.maximum(-0.5 * v @ omega.T**2, -30))
        c, s = np.cos(angle) * damping, np.sin(angle) * damping
        across = alpha.transpose(0, 2, 1)
        rc = ((across @ c).reshape(_FITS, -1, count) * cosine).sum(1) - seen.values.real
        rs = ((across @ s).reshape(_FITS, -1, count) * sine).sum(1) - seen.values.imag
        gc = (rc[:, None] * cosine).reshape(_FITS, -1, 1).astype(np.float32) * (0.81 / count)
        gs = (rs[:, None] * sine).reshape(_FITS, -1, 1).astype(np.float32) * (0.81 / count)
        level = c @ (gc * basis[:, d:]) + s @ (gs * basis[:, d:])
        slope = c @ (gs * omega) - s @ (gc * omega)
        prior = (1.62 * (rc**2 + rs**2).sum(1) / (8 * count**2))[:, None, None]
        off, wide = across @ mu * 0.1 / d, (across @ (mu**2 + v) - variances) * 0.025 / d
        each = level[..., -1:] + (off * mu + wide * (mu**2 + v)).sum(2, keepdims=True)
        logs = theta[..., d:-1]
        gradient = np.concatenate(
            [
                alpha * (slope + off + 2 * wide * mu) + prior * mu / (2 * variances),
                alpha * v * (wide - level[..., :-1] / 2)
                + prior * (logs - logs.mean((1, 2), keepdims=True)),
                alpha * (each - across @ each) + prior * (size * alpha - 1),
            ],
            axis=2,
        )
        first += 0.1 * (gradient - first)
        second += 0.05 * (gradient**2 - second)
        move = first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.95**step)) + 1e-8)
        theta -= rates * min(1, 2 - 2 * step / _STEPS) * move
        np.clip(theta[..., :d], seen.low, seen.high, out=theta[..., :d])
    fits = theta.astype(float)
    weights = np.exp(fits[..., -1])
    return [
        Mixture(w / w.sum(), fit[:, :d], np.exp(fit[:, d:-1, None] / 2) * np.eye(d))
        for w, fit in zip(weights, fits, strict=True)
    ]
