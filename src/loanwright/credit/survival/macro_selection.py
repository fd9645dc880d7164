"""Select the macro terms that explain a hazard's calendar effects, with autocorrelated residuals.

The evidence for a macro effect is the number of quarters, not of loans. So it is tested on the
quarters' effects, by generalised least squares averaged over the residual's size and persistence.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.credit.survival.landmarks import CalendarEstimates
from loanwright.credit.survival.macro import (
    MacroTerm,
    ObservedSeries,
    Transform,
    transform_series,
)
from loanwright.credit.survival.macro_classification import is_index

_QUARTERS_PER_TERM = 8
_MIN_T, _MIN_UNSIGNED_T = 2.0, 3.0
_LAGS = (0, 3, 6)
_PERSISTENCES = (0.0, 0.4, 0.6, 0.75, 0.85, 0.92, 0.96)
_RESIDUAL_SDS = np.geomspace(0.02, 1.5, 10)


class Candidate(NamedTuple):
    term: MacroTerm
    x: Floats
    sign: int


class Posterior(NamedTuple):
    beta: Floats
    std_error: Floats
    residuals: Floats
    persistence: float


class ResidualGrid:
    """The covariances of the quarters' effects, for each size and persistence of the residual."""

    def __init__(self, calendar: CalendarEstimates) -> None:
        quarters = np.arange(len(calendar.effect))
        distance = np.abs(quarters[:, None] - quarters)
        self.effect = calendar.effect
        self.persistence = np.repeat(_PERSISTENCES, len(_RESIDUAL_SDS))
        variance = np.tile(_RESIDUAL_SDS**2, len(_PERSISTENCES))[:, None, None]
        self.signal = variance * self.persistence[:, None, None] ** distance
        covariance = self.signal + np.diag(calendar.variance)
        self.inverse, self.log_determinant = (
            np.linalg.inv(covariance),
            np.linalg.slogdet(covariance)[1],
        )

    def fit(self, candidates: list[Candidate], offset: Floats | float = 0.0) -> Posterior:
        effect = self.effect - offset
        x = np.column_stack([np.ones(len(self.effect)), *(item.x for item in candidates)])
        weighted = self.inverse @ x
        covariance = np.linalg.pinv(x.T @ weighted, hermitian=True)
        beta = np.matvec(covariance, effect @ weighted)
        errors = effect - beta @ x.T
        whitened = np.matvec(self.inverse, errors)
        deviance = np.vecdot(errors, whitened) + self.log_determinant
        deviance -= np.linalg.slogdet(covariance + 1e-300 * np.eye(x.shape[1]))[1]
        weight = np.exp((deviance.min() - deviance) / 2)
        weight /= weight.sum()
        mean = weight @ beta
        variance = weight @ (np.diagonal(covariance, axis1=1, axis2=2) + (beta - mean) ** 2)
        residuals = weight @ np.matvec(self.signal, whitened)
        return Posterior(mean, np.sqrt(variance), residuals, float(weight @ self.persistence))


def list_candidates(
    name: str, series: ObservedSeries, months: Ints, sign: int
) -> Iterator[Candidate]:
    known_months, values = np.array(series.months), np.array(series.values)
    transforms: list[Transform] = ["growth"] if is_index(name, series) else ["level", "change"]
    for transform in transforms:
        start = known_months[0] + 12 * (transform != "level")
        span = np.arange(min(start, known_months[-1]), known_months[-1] + 1)
        mean = float(transform_series(known_months, values, transform, span).mean())
        for lag in _LAGS:
            x = transform_series(known_months, values, transform, months - lag)
            x = np.where(months - lag >= start, x, mean if transform != "level" else x)
            term = MacroTerm(series=name, transform=transform, lag=lag, coefficient=0, mean=mean)
            if np.ptp(x) > 0:
                yield Candidate(term, x.mean(axis=1) - mean, sign)


def select_terms(
    grid: ResidualGrid, candidates: list[Candidate]
) -> tuple[list[Candidate], dict[str, str]]:
    """Add the most significant term with a plausible sign, one a series, while there is one."""
    selected, reasons = list[Candidate](), {}
    while candidates:
        # A series is judged by its most significant form, so that no weaker one hides its sign.
        strongest: dict[str, tuple[Floats, Candidate]] = {}
        for candidate in candidates:
            trial, name = [*selected, candidate], candidate.term.series
            posterior, signs = grid.fit(trial), np.array([item.sign for item in trial])
            t = posterior.beta[1:] / posterior.std_error[1:].clip(1e-300)
            t = np.where(signs == 0, np.abs(t), t * signs)
            if name not in strongest or abs(t[-1]) > abs(strongest[name][0][-1]):
                strongest[name] = t, candidate
        statistics = {name: float(t[-1]) for name, (t, _) in strongest.items()}
        plausible = [
            candidate
            for t, candidate in strongest.values()
            if t.min() > 0 and t[-1] > (_MIN_T if candidate.sign else _MIN_UNSIGNED_T)
        ]
        best = max(plausible, key=lambda item: statistics[item.term.series], default=None)
        reasons = {name: _describe_rejection(t, bool(selected)) for name, t in statistics.items()}
        if best is None or len(selected) >= len(grid.effect) // _QUARTERS_PER_TERM:
            break
        selected.append(best)
        candidates = [item for item in candidates if item.term.series != best.term.series]
    return selected, reasons


def _describe_rejection(t: float, has_others: bool) -> str:
    if t < -_MIN_T:
        return f"Its effect has an implausible sign (t = {-t:.1f})"
    scope = " beside the other series" * has_others
    return f"The history does not identify its effect{scope} (t = {abs(t):.1f})"
