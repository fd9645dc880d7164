"""Simulate the ageing curves and common shocks that all contracts share on each path."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from loanwright._runtime.arrays import Floats, Ints
from loanwright.repayment.inference.fit import RepaymentFit
from loanwright.repayment.model.seasons import compute_epoch_months
from loanwright.repayment.model.specification import Parameters
from loanwright.repayment.model.terms import Equation
from loanwright.repayment.simulation.drivers import DriverSummary, simulate_driven_shocks

_CORRELATED_COUNT = 3
"""Shocks to settlement, the fourth equation, are independent of the others."""
_PRIOR_PERIODS = 4
"""Pseudo-observations of zero correlation between the shocks of the three equations."""
_MIN_SCALE = 1e-6


@dataclass(frozen=True)
class ShockPaths:
    ageing: Floats
    """By draw, path within it, equation and month of age, past the oldest observed age too."""
    shocks: Floats
    """By draw, path within it, equation and period, past and future."""
    months: Ints
    """The calendar month of each period, from 0 for January."""
    drivers: DriverSummary | None


class _TermExtrapolator:
    """Extends one term of one equation from each posterior draw, under its prior."""

    def __init__(self, equation: Equation, name: str, draws: Parameters, size: int) -> None:
        index = [term.name for term in equation.learned].index(name)
        self.roots = equation.learned[index].compute_roots(size)
        self.shapes = draws[f"{equation.name}.shapes"][:, index].astype(int)
        self.scales = np.maximum(draws[f"{equation.name}.scales"][:, index, None, None], _MIN_SCALE)
        self.past = draws[equation.name][:, None, equation.slices[name]]
        self.past_innovations = self.compute_innovations(self.past)

    def compute_innovations(self, values: Floats) -> Floats:
        """Return the independent standard normal innovations of `values`, by draw and path."""
        size, innovations = values.shape[-1], np.empty(values.shape)
        for shape in np.unique(self.shapes):
            rows = values[self.shapes == shape]
            root, columns = self.roots[shape, :size, :size], rows.reshape(-1, size).T
            solved = solve_triangular(root, columns, lower=True)
            innovations[self.shapes == shape] = solved.T.reshape(rows.shape)
        return np.asarray(innovations / self.scales)

    def extend_term(self, future: Floats) -> Floats:
        """Return the term's past and future values, given its `future` innovations."""
        values = np.dstack([self.past_innovations.repeat(future.shape[1], axis=1), future])
        for shape in np.unique(self.shapes):
            values[self.shapes == shape] = np.inner(values[self.shapes == shape], self.roots[shape])
        return np.asarray(self.scales * values)


def draw_shock_paths(fit: RepaymentFit, paths_per_draw: int, end: int, seed: int) -> ShockPaths:
    """Extend each posterior draw's ageing curves and shocks to the period `end`."""
    model, rng, now = fit.model, np.random.default_rng([seed, 2]), fit.model.period_count
    equations, months = model.all_equations.values(), end * 12 // model.periods_per_year + 1
    ageing = [_TermExtrapolator(equation, "ageing", fit.draws, months) for equation in equations]
    shocks = [_TermExtrapolator(equation, "shocks", fit.draws, end) for equation in equations]
    shape = len(equations), fit.draw_count, paths_per_draw
    steps = rng.standard_normal((*shape, months - model.month_count))
    innovations = rng.standard_normal((*shape, end - now))
    past = np.hstack([term.past_innovations for term in shocks[:_CORRELATED_COUNT]])
    scatter = past @ past.mT + _PRIOR_PERIODS * np.eye(_CORRELATED_COUNT)
    deviations = np.sqrt(scatter.diagonal(axis1=1, axis2=2))
    roots = np.linalg.cholesky(scatter / deviations[:, None] / deviations[..., None])
    drivers = None
    if fit.drivers:
        # The drivers set the propensity shock, and the other two share its innovations.
        driven, drivers = simulate_driven_shocks(fit, math.prod(shape[1:]), end - now, seed)
        history = shocks[0].past.repeat(paths_per_draw, axis=1)
        future = history.mean(axis=2, keepdims=True) + driven.reshape(innovations[0].shape)
        innovations[0] = shocks[0].compute_innovations(np.dstack([history, future]))[..., now:]
    correlated = innovations[:_CORRELATED_COUNT]
    correlated[:] = np.einsum("dij,jdpt->idpt", roots, correlated)
    curves, paths = (
        np.stack([term.extend_term(x) for term, x in zip(terms, futures, strict=True)], axis=2)
        for terms, futures in ((ageing, steps), (shocks, innovations))
    )
    return ShockPaths(curves, paths, compute_epoch_months(fit.book.calendar, end) % 12, drivers)
