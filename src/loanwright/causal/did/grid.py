"""The panel's means by period and unit, arranged for the comparisons of each cohort."""

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright.causal.did.panel import DidPanel
from loanwright.causal.sample import EffectSample


class CohortGrid:
    """The units are in order of their start and base period, so that a cohort is a slice."""

    def __init__(
        self, sample: EffectSample, panel: DidPanel, never_only: bool, adjusted: bool
    ) -> None:
        self.order = np.lexsort((panel.base.astype(np.int16), panel.start.astype(np.int16)))
        self.start, self.base = panel.start[self.order], panel.base[self.order]
        self.weight, self.never_only = panel.weight.take(self.order, axis=1), never_only
        self.periods, self.times = panel.periods, panel.timeline.times
        self.is_observed, self.root_weight = self.weight > 0, np.sqrt(self.weight)
        sums = [*map(panel.sum_by_cell, sample.controls.x.T if adjusted else ()), panel.outcome]
        self.means = np.empty((len(sums), *self.weight.shape))
        """By column, period and unit. The columns are the controls, then the outcome."""
        for means, values in zip(self.means, sums, strict=True):
            panel.to_means(values).take(self.order, axis=1, out=means, mode="clip")
        self._invariant = [
            index for index, x in enumerate(self.means[:-1]) if not self._is_time_varying(x)
        ]
        is_usable = (self.start < len(self.periods)) & (self.base >= 0)
        self.cohorts = np.flatnonzero(np.bincount(self.start[is_usable]))
        """The start of each cohort that has a base period."""
        self.treated = slice(0, self.select_cohort(self.cohorts[-1]).stop)
        self.edges = np.r_[0, self.start.searchsorted(self.cohorts[1:]), self.treated.stop]
        """The cohorts' bounds. Units between cohorts have no base period, and get no weight."""

    def _is_time_varying(self, x: Floats) -> bool:
        means = np.einsum("tu,tu->u", x, self.weight) / self.weight.sum(axis=0)
        return any(
            (np.abs(values - means) > 1e-9 * np.abs(means)).any(where=is_observed)
            for values, is_observed in zip(x, self.is_observed, strict=True)
        )

    def select_cohort(self, start: int) -> slice:
        return slice(*self.start.searchsorted([start, start + 1]).tolist())

    def select_untreated(self, period: int) -> slice:
        """Return the units that can serve as controls in `period`."""
        latest = len(self.periods) - 1 if self.never_only else period
        return slice(int(self.start.searchsorted(latest, "right")), len(self.start))

    def compute_changes(self, units: slice, period: int, earlier: Floats) -> Floats:
        """Return [1, controls, outcome] by unit, as changes since the means `earlier`."""
        now = self.means[:, period, units]
        changes = np.empty((1 + len(now), now.shape[1]))
        changes[0] = 1
        np.subtract(now, earlier, out=changes[1:])
        # A control that moves within a unit enters by its change, and any other as it is.
        for index in self._invariant:
            changes[1 + index] = now[index]
        return changes

    def compute_changes_since(self, units: slice, period: int, base: int) -> tuple[Floats, Floats]:
        """Return the changes since the period `base`, and the square roots of their weights."""
        changes = self.compute_changes(units, period, self.means[:, base, units])
        return changes, self.root_weight[period, units] * self.is_observed[base, units]
