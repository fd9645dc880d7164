"""Averages of the comparisons over treated unit-periods, and their errors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.causal.clusters import ClusterStructure, EffectComponent, compute_effective_count
from loanwright.causal.did.grid import CohortGrid
from loanwright.evaluation.validation import IntervalEstimate


@dataclass(frozen=True)
class WeightedEffects:
    """One average in each row, with its sums by unit.

    The treated arrays are by layer and unit. In each layer a cohort counts towards one average.
    """

    edges: Ints
    """The bounds of each cohort's units."""
    rows: Ints
    """By layer and cohort, the index of its average."""
    treated_weight: Floats
    treated_total: Floats
    untreated: slice
    untreated_influence: Floats
    """By average and `untreated` unit, its contribution to the total."""
    weight_per_control: Floats
    """The sum of each comparison's weight over its number of untreated units."""

    @classmethod
    def from_zeros(cls, grid: CohortGrid, rows: Ints) -> WeightedEffects:
        untreated, count = grid.select_untreated(1), int(rows.max()) + 1
        weight, total = np.zeros((2, len(rows), grid.treated.stop))
        influence = np.zeros((count, untreated.stop - untreated.start))
        return cls(grid.edges, rows, weight, total, untreated, influence, np.zeros(count))

    def add(self, source: WeightedEffects, layer: int, cohort_count: int) -> None:
        """Add the first `cohort_count` cohorts of `source`, which has one layer, to `layer`."""
        units, rows = slice(self.edges[cohort_count]), self.rows[layer, :cohort_count]
        self.treated_weight[layer, units] += source.treated_weight[0, units]
        self.treated_total[layer, units] += source.treated_total[0, units]
        self.weight_per_control[rows] += source.weight_per_control[:cohort_count]
        target = self.untreated_influence[:, source.untreated.start - self.untreated.start :]
        for row, influence in zip(rows.tolist(), source.untreated_influence, strict=False):
            target[row] += influence

    def pool_rows(self) -> WeightedEffects:
        """Return one average of all the rows of a single layer."""
        return replace(
            self,
            rows=np.zeros_like(self.rows),
            untreated_influence=self.untreated_influence.sum(axis=0, keepdims=True),
            weight_per_control=self.weight_per_control.sum(keepdims=True),
        )

    @cached_property
    def total(self) -> Floats:
        return self.sum_by_row(self.treated_total)

    @cached_property
    def weight(self) -> Floats:
        return self.sum_by_row(self.treated_weight)

    @property
    def effects(self) -> Floats:
        return self.divide_by_weight(self.total)

    def sum_by_row(self, values: Floats) -> Floats:
        """Sum `values`, which are by layer and treated unit, within each average."""
        by_cohort = np.add.reduceat(values, self.edges[:-1], axis=1)
        return np.asarray(np.bincount(self.rows.ravel(), by_cohort.ravel()), float)

    def expand_rows[Values: (Floats, Ints)](self, by_row: Values) -> Values:
        """Return the value of its average for each layer and treated unit."""
        return by_row[self.rows].repeat(np.diff(self.edges), axis=1)

    def divide_by_weight(self, values: Floats) -> Floats:
        return (values.T / np.where(self.weight > 0, self.weight, 1)).T

    def compute_treated_influence(self) -> Floats:
        """Return each treated unit's contribution to the total, centred on the mean effect."""
        return np.asarray(self.treated_total - self.expand_rows(self.effects) * self.treated_weight)


class InfluenceEstimator:
    """Computes the standard errors of averages, allowing for the sampling of cohort sizes."""

    def __init__(self, grid: CohortGrid, cluster: Ints | None) -> None:
        self.cluster = None if cluster is None else cluster[grid.order]
        self.unit_count = len(grid.start)
        now = np.arange(len(grid.periods))[:, None]
        treated = grid.weight * ((grid.start <= now) & (grid.base >= 0))
        untreated = grid.weight * (grid.start > (now[-1] if grid.never_only else now))
        # In each period, the untreated units are reweighted to the weight of the treated.
        others = untreated.sum(axis=1)
        ratio = treated.sum(axis=1) / np.where(others > 0, others, np.inf)
        sides = np.array([(others > 0) @ treated, ratio @ untreated])
        by_unit = np.vstack([sides, grid.weight.sum(axis=0)])
        self.clusters = ClusterStructure(*self._sum_by_cluster(by_unit, slice(None)))

    def _sum_by_cluster(self, by_unit: Floats, units: slice) -> Floats:
        if self.cluster is None:
            return by_unit
        count = self.cluster.max() + 1
        return np.array([np.bincount(self.cluster[units], row, count) for row in by_unit], float)

    def _sum_treated_by_cluster(self, sums: WeightedEffects, values: Floats) -> Floats:
        """Sum `values`, which are by layer and treated unit, by average and cluster."""
        shape = len(sums.weight), len(self.clusters.sizes)
        cluster = np.arange(self.unit_count) if self.cluster is None else self.cluster
        cell = sums.expand_rows(np.arange(shape[0]) * shape[1]) + cluster[: values.shape[1]]
        return np.bincount(cell.ravel(), values.ravel(), shape[0] * shape[1]).reshape(shape)

    def compute_influence(self, sums: WeightedEffects) -> Floats:
        """Return the influence function by row and cluster."""
        influence = self._sum_treated_by_cluster(sums, sums.compute_treated_influence())
        units = sums.untreated if self.cluster is None else slice(None)
        influence[:, units] += self._sum_by_cluster(sums.untreated_influence, sums.untreated)
        return sums.divide_by_weight(influence)

    def _count_treated_clusters(self, sums: WeightedEffects, rows: Ints) -> Floats:
        """Return the effective number of treated clusters in each of `rows`."""
        if self.cluster is not None:
            weights = self._sum_treated_by_cluster(sums, sums.treated_weight)
            return compute_effective_count(weights[rows])
        squares = np.square(sums.treated_weight)
        return sums.sum_by_row(squares)[rows] ** 2 / sums.sum_by_row(np.square(squares))[rows]

    def list_components(
        self, sums: WeightedEffects, influence: Floats
    ) -> dict[int, EffectComponent]:
        """Return the component of each row of `sums` that has any weight."""
        rows, effects = np.flatnonzero(sums.weight), sums.effects.tolist()
        counts = self._count_treated_clusters(sums, rows)
        if self.clusters.method != "borrowed":
            counts = np.minimum(counts, sums.weight[rows] / sums.weight_per_control[rows])
        pairs = zip(rows.tolist(), counts.tolist(), strict=True)
        return {row: (effects[row], influence[row], count) for row, count in pairs}

    def estimate_overall(self, sums: WeightedEffects) -> IntervalEstimate:
        """Return the one average in `sums`, with its cluster-robust error."""
        influence, count = self.compute_influence(sums)[0], self.clusters.count
        error = float(np.sqrt(influence @ influence * count / (count - 1)))
        return IntervalEstimate.from_std_error(float(sums.effects[0]), error, 0, count - 1)

    def estimate_within_cohort(self, sums: WeightedEffects) -> dict[int, IntervalEstimate]:
        if self.cluster is None and self.clusters.method != "borrowed":
            # Only the sum of squares matters, and in one cohort no unit is on both sides.
            squares = sums.sum_by_row(np.square(sums.compute_treated_influence()))
            squares += np.vecdot(sums.untreated_influence, sums.untreated_influence)
            influence = sums.divide_by_weight(np.sqrt(squares)[:, None])
        else:
            influence = self.compute_influence(sums)
        components = self.list_components(sums, influence)
        return {row: self.clusters.estimate_component(*components[row]) for row in components}
