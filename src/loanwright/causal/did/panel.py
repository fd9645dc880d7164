"""Rows as a grid of periods by units, and when each unit's treatment starts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_names
from loanwright.causal.periods import Timeline, read_periods
from loanwright.causal.sample import EffectSample
from loanwright.io.targets import as_labels
from loanwright.regression.rows import factorise


@dataclass(frozen=True)
class DidPanel:
    timeline: Timeline
    units: pl.Series
    unit: Ints
    period: Ints
    cell: Ints
    row_weight: Floats
    """`unit`, `period`, `cell` and `row_weight` are by row."""
    rows: Floats
    weight: Floats
    outcome: Floats
    """`rows`, `weight` and the weighted `outcome` are sums by period and unit."""
    start: Ints
    """Each unit's first treated period; one past the last if it has none."""
    base: Ints
    """Its last untreated period, or -1."""

    @property
    def periods(self) -> list[str]:
        return self.timeline.labels

    @property
    def is_ever_treated(self) -> Mask:
        return np.asarray(self.start < len(self.periods))

    @property
    def is_switcher(self) -> Mask:
        """Whether each unit is observed both untreated and treated."""
        return self.is_ever_treated & (self.base >= 0)

    @cached_property
    def is_repeated(self) -> bool:
        return bool(self.rows.max() > 1)

    @property
    def is_staggered(self) -> bool:
        return bool(self.start[self.is_ever_treated].min() < self.start[self.is_ever_treated].max())

    @cached_property
    def _is_weighted(self) -> bool:
        return bool((self.row_weight != 1).any())

    def sum_by_cell(self, values: Floats) -> Floats:
        weighted = values * self.row_weight if self._is_weighted else values
        flat = np.bincount(self.cell, weighted, self.rows.size)
        return flat.reshape(self.rows.shape).astype(float, copy=False)

    def to_means(self, sums: Floats) -> Floats:
        """Divide `sums` by each cell's weight. An empty cell gives 0."""
        return np.asarray(sums / np.maximum(self.weight, 1e-300))

    def get_unit_clusters(self, cluster: Ints | None, name: str) -> Ints | None:
        if cluster is None:
            return None
        clusters = np.empty(len(self.start), dtype=np.intp)
        clusters[self.unit] = cluster
        if (clusters[self.unit] != cluster).any():
            problem = f"some span several of {name!r}"
            raise LoanwrightError(f"Each unit must lie in one cluster, but {problem}.")
        return clusters


def read_panel(sample: EffectSample, unit_name: str, time_name: str) -> DidPanel:
    """Build the grid of periods by units. Raise if the treatment is not absorbing."""
    unit, units = factorise(sample.frame[unit_name])
    period, timeline = read_periods(sample.frame[time_name])
    periods = timeline.labels
    shape, name = (len(periods), len(units)), sample.treatment.name
    if len(periods) < 2:
        raise LoanwrightError(f"There is no before and after: {time_name!r} has only one period.")
    limits.PANEL_PERIODS.check(shape[0], f"The time {time_name!r}")
    limits.PANEL_CELLS.check(shape[0] * shape[1], f"The grid of {unit_name!r} by {time_name!r}")
    cell = period * shape[1] + unit
    rows, treated, weight, outcome = (
        np.bincount(cell, weights, shape[0] * shape[1]).reshape(shape).astype(float, copy=False)
        for weights in (None, sample.treatment.values, sample.weight, sample.weight * sample.y)
    )
    has_treated, has_untreated = treated > 0, treated < rows

    def format_unit(index: int) -> str:
        return f"{unit_name} {format_names(as_labels(units[index : index + 1], blanks=()))}"

    if (is_mixed := has_treated & has_untreated).any():
        period_index, unit_index = np.argwhere(is_mixed)[0].tolist()
        raise LoanwrightError(
            t"In {periods[period_index]}, {format_unit(unit_index)} has both treated and untreated "
            t"rows. Set {OptionRef('unit')} to the unit of treatment, with one id for each."
        )
    indices = np.arange(shape[0], dtype=np.int16)[:, None]
    start = (shape[0] - (has_treated * (shape[0] - indices)).max(axis=0)).astype(np.intp)
    base = (has_untreated * (indices + 1)).max(axis=0).astype(np.intp) - 1
    if len(reverted := np.flatnonzero(base > start)):
        raise LoanwrightError(
            f"The treatment switches off: {format_unit(reverted[0])} is treated in "
            f"{periods[start[reverted[0]]]} and not in {periods[base[reverted[0]]]}. These "
            "methods need it to stay on. Remove such units, or keep it at 1 from its start to "
            "get the effect of ever having had it."
        )
    is_treated = start < shape[0]
    if not (is_treated & (base >= 0)).any():
        raise LoanwrightError(
            t"No unit is seen both before and after its treatment starts. {name!r} must be 1 only "
            t"where a unit is under treatment in that period, and {OptionRef('unit')} must be "
            t"seen in several periods: for different people each time, give their group."
        )
    if base[is_treated].max() < start.min():
        # One start date fits every unit: those that seem to start later were missing then.
        start[is_treated] = start.min()
    return DidPanel(
        timeline, units, unit, period, cell, sample.weight, rows, weight, outcome, start, base
    )
