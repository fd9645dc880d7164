"""Find the advance rate at which each tranche's expected loss meets a target."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import brentq

from loanwright._runtime.arrays import Floats
from loanwright.credit.valuation.facility.waterfall import Waterfall

_GRID = (0.01, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
"""Advance rates of the most junior tranche, as shares of the maximum."""
_MAX_STEP = 0.1
_PRECISION = 0.001
_ROUNDING_LOSS = 1e-12


@dataclass(frozen=True)
class LossPoint:
    advance_rate: float
    expected_loss: float


@dataclass(frozen=True)
class AdvanceRateSearch:
    advance_rate: float | None
    """None if the tranche misses the target at every advance rate."""
    curve: list[LossPoint]


def search_advance_rates(waterfall: Waterfall) -> list[AdvanceRateSearch]:
    """Scale all advance rates together, and return each tranche's first crossing of the target.

    Triggers can make the loss fall as the advance rate rises, so a grid precedes the root search.
    It descends until no path has a loss.
    """
    rates = [tranche.advance_rate for tranche in waterfall.terms.tranches]
    maximum, target = waterfall.max_advance_rate, waterfall.terms.target_loss + _ROUNDING_LOSS

    @cache
    def compute_expected_losses(scale: float) -> Floats:
        return np.asarray(waterfall.compute_losses(scale).mean(axis=0))

    def search_tranche(index: int) -> AdvanceRateSearch:
        rate, losses = rates[index], dict[float, float]()

        def compute_excess(scale: float) -> float:
            losses[scale] = float(compute_expected_losses(scale)[index])
            # The cube root of a tail loss is nearly linear in the advance rate.
            return float(np.cbrt(losses[scale]) - np.cbrt(target))

        for scale in reversed(_list_scales(maximum / rates[-1], maximum / rate, rate)):
            compute_excess(scale)
            if losses[scale] <= _ROUNDING_LOSS:
                break
        low, high = _find_crossing(losses, target)
        if low and high:
            brentq(compute_excess, low, high, xtol=_PRECISION / rate)
            low, _ = _find_crossing(losses, target)
        curve = [LossPoint(scale * rate, losses[scale]) for scale in sorted(losses)]
        return AdvanceRateSearch(low and low * rate, curve)

    return [search_tranche(index) for index in range(len(rates))]


def _list_scales(junior_limit: float, limit: float, rate: float) -> list[float]:
    """Return the grid that all tranches share, and then steps to this tranche's own `limit`."""
    step_count = int(np.ceil((limit - junior_limit) * rate / _MAX_STEP))
    steps = np.linspace(junior_limit, limit, step_count + 1)[1:].tolist()
    return [*(junior_limit * share for share in _GRID), *steps]


def _find_crossing(losses: dict[float, float], target: float) -> tuple[float | None, float | None]:
    """Return the scales on each side of the first loss above `target`."""
    high = min((scale for scale, loss in losses.items() if loss > target), default=None)
    return max((scale for scale in losses if high is None or scale < high), default=None), high
