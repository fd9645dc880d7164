"""Merge a variable's jointly fitted fine bins, and round their log-odds to whole points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from loanwright._runtime.arrays import Ints
from loanwright.features.binning.merging import find_merged_cuts
from loanwright.features.binning.optimal import Binning, apply_cuts
from loanwright.training.scorecard import Characteristic
from loanwright.training.scorecard_candidates import BinIndices, Candidate, narrow_indices
from loanwright.training.scorecard_effects import Effect
from loanwright.training.scorecard_pair_search import PairAxis
from loanwright.training.scorecard_pins import apply_point_rules, estimate_coefficient, find_shape

_DIRECTIONS = {"rising": -1, "falling": 1}
"""The direction of the points under each monotone shape of the default rate."""


@dataclass(frozen=True)
class FittedVariable:
    candidate: Candidate
    characteristic: Characteristic
    indices: BinIndices
    """Each row's bin of `characteristic`."""
    parents: Ints
    """The bin of `characteristic` that has each fine bin."""

    def build_axis(self) -> PairAxis:
        variable, item = self.candidate.variable, self.characteristic
        direction = _DIRECTIONS.get(item.shape or "", 0) * self.candidate.is_ordered
        if variable.protected_age is not None:
            direction = 1
        elif variable.sign:
            direction = -variable.sign
        return PairAxis(item, self.indices, self.candidate.is_ordered, direction)

    @property
    def can_pair(self) -> bool:
        """Whether a pair could keep every rule for this variable's points."""
        candidate, variable = self.candidate, self.candidate.variable
        if (
            candidate.settings.points
            or candidate.note
            or candidate.settings.shape in ("peak", "valley")
        ):
            return False
        if variable.missing_rule or variable.unseen_rule:
            return False
        return not variable.is_adverse_event or self.build_axis().direction != 0


def convert_to_points(effect: Effect, factor: float, bands: Sequence[Ints] = ()) -> FittedVariable:
    """Convert `effect`. `bands` has each fine bin's band in each pair: no bin may span two."""
    candidate = effect.candidate
    binning, variable, note = candidate.binning, candidate.variable, candidate.note
    log_odds, parents = effect.values[:-1], np.arange(binning.bins.count)
    if not candidate.has_manual_bins:
        binning, parents = _merge_bins(effect, 1 / factor, bands)
        weight = effect.hessian[:-1]
        log_odds = np.bincount(parents, weight * log_odds) / np.bincount(parents, weight)
    points = np.rint(-factor * log_odds)
    if not points.any() and not bands:
        note = note or "It is required, though its bins do not differ by a point"
    if candidate.is_ordered:
        binning = replace(binning, shape=find_shape(points[: binning.bins.ordinary_count]))
    characteristic = Characteristic(
        name=variable.name,
        expression=variable.expression,
        coefficient=estimate_coefficient(binning, points / factor),
        points=apply_point_rules(points, binning.bins, variable).astype(int).tolist(),
        note=note,
        **vars(binning),
    )
    indices = narrow_indices(np.r_[parents, parents[-1]], binning.bins.count).take(
        candidate.indices
    )
    return FittedVariable(candidate, characteristic, indices, parents)


def _merge_bins(effect: Effect, min_gap: float, bands: Sequence[Ints]) -> tuple[Binning, Ints]:
    """Merge the fine bins of `effect`. Return the merged bins, and the one that has each."""
    candidate, fine = effect.candidate, effect.candidate.binning
    count, constraints = fine.bins.ordinary_count, candidate.constraints
    counts, order = np.array([fine.goods, fine.bads]), np.arange(count)
    keys = np.array([np.zeros(count), *(band[:count] for band in bands)])
    blocks, values = np.unique(keys, return_inverse=True, axis=1)[1].ravel(), effect.values[:count]
    if not candidate.is_ordered:
        means = np.bincount(blocks, values) / np.bincount(blocks)
        order = np.lexsort((values.round(9), blocks, means[blocks].round(9)))
    if candidate.follows_woe:
        cuts = 1 + np.flatnonzero(
            np.diff([np.rint(values / min_gap)[order], blocks[order]]).any(axis=0)
        )
    else:
        totals = np.maximum(counts.sum(axis=1), 1e-9)
        shares = [*counts / totals[:, None], counts.sum(axis=0) / totals.sum()]
        sums = np.array([*shares, effect.hessian[:-1], (effect.hessian * effect.values)[:-1]])
        limits = constraints.min_size * (1 - 1e-9), constraints.max_bins, min_gap
        smoothing = constraints.smoothing / totals.min()
        cuts = find_merged_cuts(
            np.ascontiguousarray(sums[:, order]), blocks[order], *limits, smoothing
        )
    binning = apply_cuts(fine.bins, order, cuts, counts, constraints, fine.shape)
    parents = np.arange(fine.bins.count) - count + binning.bins.ordinary_count
    parents[order] = np.searchsorted(cuts, np.arange(count), "right")
    return binning, parents
