"""Simulate portfolio losses in a one-factor Gaussian copula model.

Given the factor, loans default independently. So loans of similar PD and size are pooled, each
pool's number of defaults is one binomial draw, and their loss one more. A loan far larger than
the rest is alone in its pool. The time taken hardly depends on the number of loans.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.exceptions import LoanwrightError
from loanwright._runtime.parallel import parallel_map
from loanwright.reporting.formatting import format_significant

QUANTILES = (1, 5, 10, 50, 90, 95, 99)

_RISK_STEP = 0.25
"""The width of a pool on the probit scale. Above the median, pool sizes step by doubling."""
_MAX_DOUBLINGS = 40
_EPSILON = 1e-12


@dataclass(frozen=True)
class SimulatedEstimate:
    value: float
    error: float
    """The Monte Carlo standard error."""


@dataclass(frozen=True)
class TailStatistics:
    mean: SimulatedEstimate
    quantiles: dict[str, SimulatedEstimate]
    value_at_risk: SimulatedEstimate
    expected_shortfall: SimulatedEstimate
    """The mean of the scenarios that are worse than the value at risk."""


def summarise_tail(outcomes: Floats, confidence: float, high_is_bad: bool = True) -> TailStatistics:
    """Summarise `outcomes`, with asymptotic standard errors."""
    ordered, count = np.sort(outcomes), len(outcomes)
    mean = SimulatedEstimate(float(ordered.mean()), float(ordered.std(ddof=1) / count**0.5))
    quantiles = {
        f"q{level:02}": _estimate_order_statistic(ordered, count * level // 100)
        for level in QUANTILES
    }
    tail_count = max(1, round(count * (1 - confidence)))
    worst_last, start = ordered if high_is_bad else ordered[::-1], count - tail_count
    at_risk, tail = _estimate_order_statistic(worst_last, start), worst_last[start:]
    excess_sd = float(np.pad(tail - at_risk.value, (start, 0)).std())
    # A tail of a few scenarios understates its own variance.
    error = max(excess_sd * count**0.5 / tail_count, at_risk.error)
    return TailStatistics(mean, quantiles, at_risk, SimulatedEstimate(float(tail.mean()), error))


def _estimate_order_statistic(ordered: Floats, index: int) -> SimulatedEstimate:
    """The error is that of the rank, times the slope of `ordered` within two such errors."""
    rank_error = ((index + 0.5) * (len(ordered) - index - 0.5) / len(ordered)) ** 0.5
    radius = math.ceil(2 * rank_error)
    window = ordered[max(index - radius, 0) : index + radius + 1]
    slope = float(np.ptp(window)) / (len(window) - 1)
    return SimulatedEstimate(float(ordered[index]), rank_error * slope)


@dataclass(frozen=True)
class LossSimulation:
    """The scenarios that `simulate_losses` draws."""

    losses: Floats
    """The book's loss in each scenario."""
    pool: Ints
    share: Floats
    """Each loan's pool, and its share of the pool's expected loss."""
    pool_defaults: Floats
    pool_losses: Floats
    """This and `pool_defaults` have a row for each pool and a column for each scenario."""

    def __repr__(self) -> str:
        mean, var = map(format_significant, (self.losses.mean(), np.quantile(self.losses, 0.99)))
        return f"<LossSimulation: {len(self.losses):,} scenarios, mean {mean}, 99% VaR {var}>"

    def tail(self, confidence: float = 0.99) -> TailStatistics:
        """Return the mean, quantiles, VaR and expected shortfall at `confidence`."""
        return summarise_tail(self.losses, confidence)

    def contributions(self, confidence: float = 0.99) -> Floats:
        """Return each loan's contribution to the expected shortfall at `confidence`."""
        worst = np.argsort(self.losses)[-max(1, round(len(self.losses) * (1 - confidence))) :]
        return np.asarray(self.pool_losses[:, worst].mean(axis=1)[self.pool] * self.share)


def simulate_losses(
    pd: ArrayLike,
    loss: ArrayLike,
    *,
    correlation: float,
    level_sd: float = 0.0,
    spread: float = 0.0,
    most: ArrayLike | None = None,
    scenarios: int = 10_000,
    seed: int = 0,
) -> LossSimulation:
    """Simulate a portfolio's loss distribution under one systematic factor.

    Parameters
    ----------
    pd : array_like
        Each loan's probability of default.
    loss : array_like
        Each loan's mean loss if it defaults (EAD × LGD), or one value for all.
    correlation : float
        The asset correlation, in [0, 1).
    level_sd : float, default 0
        Parameter uncertainty: the standard deviation of a probit shift common to every PD.
    spread : float, default 0
        The standard deviation of a default's loss, as a multiple of its mean.
    most : array_like, optional
        The maximum loss of each loan, such as the amount lent.
    scenarios : int, default 10000
        The number of scenarios; at least 100.
    seed : int, default 0
        The random seed.

    Returns
    -------
    LossSimulation
        The loss in each scenario, with `tail` and `contributions` to summarise it.

    Examples
    --------
    >>> import loanwright as lw
    >>> tail = lw.simulate_losses([0.02] * 1000, 1.0, correlation=0.1).tail(0.99)
    >>> round(tail.mean.value), tail.value_at_risk.value > 70
    (20, True)
    """
    probability, mean = _validate_inputs(pd, loss, correlation, min(level_sd, spread), scenarios)
    if most is not None and np.shape(most) not in ((), probability.shape):
        raise LoanwrightError(
            f"most must be a scalar or have the shape of pd, {probability.shape}."
        )
    max_loss = np.maximum(mean * (1 + 5 * spread) if most is None else most, mean)
    pool = _assign_pools(probability, mean)
    loan_counts, expected = np.bincount(pool), np.bincount(pool, probability)
    size = np.bincount(pool, probability * mean) / expected
    between = np.bincount(pool, probability * (mean - size[pool]) ** 2) / expected
    within = np.bincount(pool, probability * (spread * mean) ** 2) / expected
    cap = np.zeros(len(loan_counts))
    np.maximum.at(cap, pool, max_loss)

    factor_rng, *pool_rngs = np.random.default_rng(seed).spawn(1 + len(loan_counts))
    variance = correlation / (1 - correlation) + level_sd**2
    shift = variance**0.5 * factor_rng.standard_normal(scenarios) if variance else 0.0
    threshold = ndtri(expected / loan_counts) * (1 + variance) ** 0.5
    defaults, losses = np.empty((2, len(loan_counts), scenarios))

    def simulate_pool(index: int) -> None:
        rng, loan_count = pool_rngs[index], loan_counts[index]
        conditional_pd = ndtr(threshold[index] + shift)
        count = defaults[index] = rng.binomial(loan_count, conditional_pd, scenarios)
        losses[index] = count * size[index]
        if 0 < size[index] < cap[index]:
            count = count[has_default := count > 0]
            # The more of a pool defaults, the less it matters which of its loans do.
            sampling_variance = between[index] * (loan_count - count) / max(loan_count - 1, 1)
            share_variance = (within[index] + sampling_variance) / cap[index] ** 2
            share = size[index] / cap[index]
            concentration = share * (1 - share) * count / np.maximum(share_variance, _EPSILON)
            concentration = np.maximum(concentration - 1, 0.01)
            draws = rng.beta(share * concentration, (1 - share) * concentration)
            losses[index, has_default] = count * cap[index] * draws

    parallel_map(simulate_pool, range(len(loan_counts)))
    total = (size * expected)[pool]
    share = np.divide(probability * mean, total, out=np.zeros(len(pool)), where=total != 0)
    return LossSimulation(losses.sum(axis=0), pool, share, defaults, losses)


def _validate_inputs(
    pd: ArrayLike, loss: ArrayLike, correlation: float, min_sd: float, scenarios: int
) -> tuple[Floats, Floats]:
    probability, mean = np.asarray(pd, dtype=float), np.asarray(loss, dtype=float)
    if probability.ndim != 1 or not len(probability) or mean.shape not in ((), probability.shape):
        raise LoanwrightError(
            "pd must be a non-empty vector, and loss a scalar or a vector of the same length; "
            f"got shapes {probability.shape} and {mean.shape}."
        )
    if not (((probability >= 0) & (probability <= 1)).all() and np.isfinite(mean).all()):
        raise LoanwrightError("Every pd must be from 0 to 1, and every loss finite.")
    if not (0 <= correlation < 1 and min_sd >= 0 and scenarios >= 100):
        raise LoanwrightError(
            "The correlation must be from 0 to under 1, level_sd and spread 0 or more, and "
            "scenarios 100 or more."
        )
    limits.SCENARIOS.check(scenarios, "The simulation")
    return probability.clip(_EPSILON, 1 - _EPSILON), np.broadcast_to(mean, probability.shape)


def _assign_pools(probability: Floats, loss: Floats) -> Ints:
    risk = np.floor(ndtri(probability).clip(-4.5, 3) / _RISK_STEP)
    # A pool's draw has the right variance for any sizes. Only large ones shape the distribution.
    relative = np.abs(loss) / (np.median(np.abs(loss[loss != 0])) if loss.any() else 1)
    size = np.floor(np.log2(relative.clip(0.5, 2.0**_MAX_DOUBLINGS))) + 2
    key = (100 * (risk - risk.min()) + 50 + size * np.sign(loss)).astype(np.intp)
    return np.asarray((np.bincount(key) > 0).cumsum()[key] - 1)
