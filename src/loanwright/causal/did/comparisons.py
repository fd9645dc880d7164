"""Callaway and Sant'Anna's 2×2 comparison: a cohort's change against that of untreated units.

A rollout has thousands of them, so those of one period are computed together. Before its start a
cohort is compared on one-period changes, and from then on each unit's change since its base period.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.exceptions import LoanwrightError
from loanwright.causal.did.averages import WeightedEffects
from loanwright.causal.did.grid import CohortGrid
from loanwright.models.linear.solver import MAX_CONDITION_NUMBER, solve_least_squares

_UNITS_PER_SLOPE = 3


@dataclass(frozen=True)
class UntreatedTrends:
    """Regressions of the untreated units' change on [1, controls], one in each row."""

    root: Floats
    """The matrices that orthonormalise the regressors; zero with no untreated unit."""
    contrast: Floats
    """The vectors that map [1, controls, outcome] to the residual."""
    count: Ints

    def take(self, rows: Ints) -> UntreatedTrends:
        return UntreatedTrends(self.root[rows], self.contrast[rows], self.count[rows])


@dataclass(frozen=True)
class CohortComparison:
    """The comparison of the `treated` units, which share a start and a `base` period."""

    treated: slice
    period: int
    base: int
    root: Floats
    contrast: Floats


class PeriodComparer:
    """Compares every cohort in a period. A segment is a cohort's units with one base period."""

    def __init__(self, grid: CohortGrid) -> None:
        self.grid, base = grid, grid.base[grid.treated]
        self.edges = np.union1d(grid.edges, 1 + np.flatnonzero(np.diff(base)))
        self.base = base[self.edges[:-1]]
        self.cohort = grid.edges.searchsorted(self.edges[:-1], "right") - 1
        self.base_means = grid.means[:, base, np.arange(len(base))]
        self.has_base = base >= 0
        self.is_observed_at_base = self.has_base & grid.is_observed[base, np.arange(len(base))]

    def compare_cohorts(self, period: int) -> tuple[WeightedEffects, list[CohortComparison]]:
        """Return each cohort's effect in `period`, and the comparisons of those that started."""
        grid, untreated = self.grid, self.grid.select_untreated(period)
        started_count = int(grid.cohorts.searchsorted(period, "right"))
        weight, total = np.zeros((2, 1, grid.treated.stop))
        influence = np.zeros((len(grid.cohorts), untreated.stop - untreated.start))
        rows, per_control = np.arange(len(grid.cohorts))[None], np.zeros(len(grid.cohorts))
        effects = WeightedEffects(
            grid.edges, rows, weight, total, untreated, influence, per_control
        )
        if started_count < len(grid.cohorts):
            self._compare_before_start(effects, period, started_count)
        started = self._compare_after_start(effects, period, started_count) if started_count else []
        return effects, started

    def _compare_before_start(self, effects: WeightedEffects, period: int, first: int) -> None:
        """Fill in the cohorts from index `first` on."""
        grid, edges = self.grid, self.grid.edges[first:]
        z = _weight_changes(grid, effects.untreated, period, period - 1)
        bounds = (edges - effects.untreated.start).clip(0).tolist()
        # A cohort is not yet treated either, but must not be compared with itself.
        own = [slice(*pair) for pair in pairwise([*bounds, z.shape[1]])]
        is_other = 1 - np.eye(len(own) - 1, len(own))
        grams = np.tensordot(is_other, np.array([_compute_gram(z[:, part]) for part in own]), 1)
        sizes = np.array([np.count_nonzero(z[0, part]) for part in own])
        counts = sizes.sum() - sizes[:-1]
        trends = _fit_trends(grams, counts, lambda row: np.delete(z, own[row], axis=1))

        units = slice(edges[0], edges[-1])
        changes = grid.compute_changes(units, period, grid.means[:, period - 1, units])
        is_seen = grid.is_observed[period - 1, units] & self.has_base[units]
        weight, cohorts = grid.weight[period, units] * is_seen, np.arange(first, len(grid.cohorts))
        loadings = self._add_treated(effects, period, edges, cohorts, changes, weight, trends)
        influence = effects.untreated_influence[first:]
        np.multiply(loadings @ z[:-1], trends.contrast @ z, out=influence)
        for row, part in zip(influence, own, strict=False):
            row[part] = 0

    def _compare_after_start(
        self, effects: WeightedEffects, period: int, cohort_count: int
    ) -> list[CohortComparison]:
        """Fill in the first `cohort_count` cohorts."""
        grid, count = self.grid, int(self.cohort.searchsorted(cohort_count))
        edges, cohorts, segment_bases = (
            self.edges[: count + 1],
            self.cohort[:count],
            self.base[:count],
        )
        bases = np.unique(segment_bases[segment_bases >= 0])
        indices = bases.searchsorted(segment_bases)
        blocks, grams = [], []
        for base in bases.tolist():
            blocks.append(z := _weight_changes(grid, effects.untreated, period, base))
            grams.append(_compute_gram(z))
        counts = np.array([np.count_nonzero(z[0] > 0) for z in blocks])
        trends = _fit_trends(np.array(grams), counts, blocks.__getitem__).take(indices)

        units = slice(0, edges[-1])
        changes = grid.compute_changes(units, period, self.base_means[:, units])
        weight = grid.weight[period, units] * self.is_observed_at_base[units]
        loadings = self._add_treated(effects, period, edges, cohorts, changes, weight, trends)
        by_base: dict[int, list[int]] = {}
        for segment in np.flatnonzero(loadings.any(axis=1)).tolist():
            by_base.setdefault(int(indices[segment]), []).append(segment)
        comparisons = []
        for index, segments in by_base.items():
            z, root, contrast = (
                blocks[index],
                trends.root[segments[0]],
                trends.contrast[segments[0]],
            )
            products = loadings[segments] @ z[:-1]
            products *= contrast @ z
            for segment, influence in zip(segments, products, strict=True):
                effects.untreated_influence[cohorts[segment]] += influence
                treated = slice(edges[segment], edges[segment + 1])
                comparisons.append(CohortComparison(treated, period, bases[index], root, contrast))
        return comparisons

    def _add_treated(
        self,
        effects: WeightedEffects,
        period: int,
        edges: Ints,
        cohorts: Ints,
        changes: Floats,
        weight: Floats,
        trends: UntreatedTrends,
    ) -> Floats:
        """Fill in the treated side of each range of units between `edges`.

        Return, for each, the coefficients on [1, controls] of an untreated unit's influence per
        unit of its weighted residual.
        """
        sizes, starts, units = np.diff(edges), edges[:-1] - edges[0], slice(edges[0], edges[-1])
        if not trends.count.all():
            weight = weight * (trends.count > 0).repeat(sizes)
        changes *= weight
        exposure = np.add.reduceat(changes[:-1], starts, axis=1).T
        is_too_few = (trends.count < _UNITS_PER_SLOPE * exposure.shape[1]) & (exposure[:, 0] > 0)
        if exposure.shape[1] > 1 and is_too_few.any():
            raise LoanwrightError(
                f"In {self.grid.periods[period]} there are too few untreated units "
                "to fit the controls. Use fewer controls, or none."
            )
        contrasts = trends.contrast.T.repeat(sizes, axis=1)
        effects.treated_weight[0, units] = weight
        effects.treated_total[0, units] = np.einsum("cu,cu->u", changes, contrasts)
        np.add.at(effects.weight_per_control, cohorts, exposure[:, 0] / trends.count.clip(1))
        return np.asarray(-np.matvec(trends.root, np.vecmat(exposure, trends.root)))


def _weight_changes(grid: CohortGrid, units: slice, period: int, base: int) -> Floats:
    """Return the changes since `base`, each times the square root of its weight."""
    changes, root_weight = grid.compute_changes_since(units, period, base)
    changes *= root_weight
    return changes


def _compute_gram(z: Floats) -> Floats:
    """Return the regressors' cross-products with every row of `z`."""
    # For so few rows, dot products are faster than a matrix product.
    return np.asarray(np.vecdot(z[:-1, None], z))


def _fit_trends(
    grams: Floats, counts: Ints, get_changes: Callable[[int], Floats]
) -> UntreatedTrends:
    """Solve all regressions from their `grams` or, if ill-conditioned, from `get_changes`."""
    scale = np.sqrt(grams.diagonal(axis1=1, axis2=2))[..., None]
    scale[scale == 0] = np.inf
    spectrum, axes = np.linalg.eigh(grams[..., :-1] / (scale * scale.mT))
    is_stable = spectrum[:, 0] * MAX_CONDITION_NUMBER > spectrum[:, -1]
    root = axes / scale / np.sqrt(np.where(is_stable[:, None], spectrum, np.inf))[:, None]
    contrast = np.ones((len(grams), grams.shape[2]))
    contrast[:, :-1] = -np.matvec(root, np.vecmat(grams[..., -1], root))
    for row in np.flatnonzero(~is_stable & (counts > 0)).tolist():
        z = get_changes(row)
        z = z[:, z[0] > 0]
        fit = solve_least_squares((z[1:-1] / z[0]).T, z[-1] / z[0], z[0] ** 2)
        root[row, :, : fit.root.shape[1]], contrast[row, :-1] = fit.root, -fit.beta
    return UntreatedTrends(root, contrast, counts)
