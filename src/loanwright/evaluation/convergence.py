"""Convergence diagnostics of Markov chains: R-hat and effective sample size.

They follow Vehtari et al. (2021), for all parameters at once: ArviZ takes a second over a forecast.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
lazy from scipy.special import ndtri

from loanwright._runtime.arrays import Floats

_MAX_R_HAT = 100
"""That of chains that never move is infinite, which JSON cannot hold."""


@dataclass(frozen=True)
class Convergence:
    passed: bool
    chains: int
    sweeps: int
    """The iterations of each chain, after warm-up."""
    parameters: int
    r_hat: float
    """The largest rank-normalised split R-hat of any parameter."""
    effective_samples: float
    """The smallest bulk effective sample size."""
    slowest: str


def diagnose_convergence(
    draws: Mapping[str, Floats], max_r_hat: float = 1.05, min_effective_samples: int = 100
) -> Convergence:
    """Diagnose `draws`, each chains × iterations × parameters. Constants are ignored."""
    stacked = np.dstack([values.reshape(*values.shape[:2], -1) for values in draws.values()])
    names = np.repeat(list(draws), [values[0, 0].size for values in draws.values()])
    is_varying = np.ptp(stacked, axis=(0, 1)) > 0
    chain_count, iteration_count = stacked.shape[:2]
    if not is_varying.any():
        return Convergence(True, chain_count, iteration_count, 0, 1.0, stacked[..., 0].size, "")
    stacked, half = stacked[:, :, is_varying], iteration_count // 2
    split = np.concatenate([stacked[:, :half], stacked[:, -half:]])
    bulk, tails = map(_normalise_ranks, (split, np.abs(split - np.median(split, axis=(0, 1)))))
    with np.errstate(all="ignore"):
        r_hats = np.fmax(_compute_r_hats(bulk), _compute_r_hats(tails)).clip(max=_MAX_R_HAT)
        sizes = _compute_effective_samples(bulk)
    r_hat, size = float(r_hats.max()), float(sizes.min())
    passed = r_hat <= max_r_hat and size >= min_effective_samples
    slowest = str(names[is_varying][sizes.argmin()])
    return Convergence(passed, chain_count, iteration_count, len(sizes), r_hat, size, slowest)


def _normalise_ranks(chains: Floats) -> Floats:
    count = len(chains) * chains.shape[1]
    ranks = pl.DataFrame(chains.reshape(count, -1), orient="row").select(pl.all().rank())
    return np.asarray(ndtri((ranks.to_numpy() - 3 / 8) / (count + 1 / 4)).reshape(chains.shape))


def _compute_variances(chains: Floats) -> tuple[Floats, Floats]:
    """Return the mean variance within a chain, and the estimate of the posterior variance."""
    within = chains.var(axis=1, ddof=1).mean(axis=0)
    return within, within * (1 - 1 / chains.shape[1]) + chains.mean(axis=1).var(axis=0, ddof=1)


def _compute_r_hats(chains: Floats) -> Floats:
    within, total = _compute_variances(chains)
    return np.sqrt(total / within)


def _compute_effective_samples(chains: Floats) -> Floats:
    """Sum the autocorrelations in pairs, while the pairs are positive and decreasing."""
    (within, total), length = _compute_variances(chains), chains.shape[1]
    spectra = np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length, axis=1)
    covariances = np.fft.irfft((np.abs(spectra) ** 2).mean(axis=0), axis=0)[:length] / length
    correlations = 1 - (within - covariances) / total
    correlations[0] = 1
    pairs = correlations[: length - 1 : 2] + correlations[1:length:2]
    time, count = 2 * np.minimum.accumulate(pairs).clip(0).sum(axis=0) - 1, len(chains) * length
    return np.asarray(count / time.clip(1 / np.log10(count)))
