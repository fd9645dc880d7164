"""Cut a variable into the fine bins of the joint fit, and find its shape and univariate WoE."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import format_count
from loanwright.features.ages import choose_age_bins, isolate_protected_ages
from loanwright.features.binning.bins import Bins, BinSettings
from loanwright.features.binning.optimal import (
    BinConstraints,
    Binning,
    choose_bins,
    find_quantile_cuts,
)
from loanwright.features.binning.prebins import BinaryOutcomes, count_prebins
from loanwright.features.expressions import (
    evaluate_expression,
    evaluate_variable,
    find_input_types,
)
from loanwright.features.missing_periods import find_missing_period
from loanwright.features.variables import Variable, fit_component
from loanwright.io.rows import Labels, Rows
from loanwright.training.data import TrainingData
from loanwright.training.scorecard import CharacteristicSettings
from loanwright.training.scorecard_pins import (
    SIGN_SHAPES,
    build_pinned_bins,
    pool_adjacent_violators,
    remove_unsupported_reward,
)

type BinIndices = NDArray[np.unsignedinteger]

PINNED_NOTE = "The settings pin its points"
WOE_SMOOTHING = 1.5
_PREBIN_COUNT = 256
_FINE_BIN_COUNT = 32


@dataclass(frozen=True)
class Candidate:
    """A variable that may enter the scorecard."""

    variable: Variable
    binning: Binning
    """The fine bins, each with the WoE of the best univariate bin that contains it."""
    indices: BinIndices
    """Each row's bin, or the bin count if the variable was not collected in its vintage."""
    constraints: BinConstraints
    settings: CharacteristicSettings
    is_forced: bool
    """Whether it stays unless its sign is wrong."""
    note: str = ""

    @property
    def has_manual_bins(self) -> bool:
        return self.settings.edges is not None or self.settings.groups is not None

    @cached_property
    def is_ordered(self) -> bool:
        """Whether it is a number, or a category whose bins are in the order of its ranks."""
        if (groups := self.binning.bins.groups) is None:
            return True
        levels = {level for group in groups for level in group}
        return not self.has_manual_bins and levels <= {*self.variable.order}

    @property
    def follows_woe(self) -> bool:
        """Whether its points must keep the order and the ties of the WoE, and not just a shape."""
        shape, is_age = self.binning.shape, self.variable.protected_age is not None
        return self.has_manual_bins or shape is None or (is_age and shape != "falling")


def narrow_indices(indices: NDArray[np.integer], maximum: int) -> BinIndices:
    """Return `indices` in 16 bits, or in 32 if `maximum` needs them."""
    return indices.astype(np.uint16 if maximum < 2**16 else np.uint32, copy=False)


def count_outcomes(indices: BinIndices, bin_count: int, data: TrainingData) -> Floats:
    """Return the goods, then the bads, of each of `bin_count` bins."""
    cell = 2 * indices.astype(np.intp) + (data.outcome > 0)
    return np.bincount(cell, data.weight, 2 * bin_count)[: 2 * bin_count].reshape(-1, 2).T.copy()


class CandidateBuilder:
    def __init__(self, data: TrainingData, constraints: BinConstraints) -> None:
        self.data, self.constraints = data, constraints
        dated = data.select_columns(find_input_types(data.vintage))
        self.months = evaluate_expression(data.vintage, Rows.from_frame(dated))
        self.outcomes = BinaryOutcomes(data.outcome, data.weight if np.ptp(data.weight) else None)

    def build_candidate(self, variable: Variable, pins: CharacteristicSettings | None) -> Candidate:
        is_forced, pins = variable.is_required or bool(pins), pins or CharacteristicSettings()
        frame = self.data.select_columns(variable.columns)
        variable = fit_component(variable, frame)
        expression, rows = variable.expression, Rows.from_frame(frame)
        values = evaluate_variable(variable.name, expression, rows)
        constraints = self.constraints.apply_settings(pins)
        if pins.points:
            bins = build_pinned_bins(variable, pins)
            indices = narrow_indices(bins.assign(values), bins.count)
            counts = count_outcomes(indices, bins.count, self.data)
            binning = Binning.from_counts(bins, counts, constraints)
            return Candidate(variable, binning, indices, constraints, pins, True, PINNED_NOTE)
        shape = SIGN_SHAPES.get(variable.sign, pins.shape) if pins.edges is None else None
        codes = variable.codes if pins.codes is None else pins.codes
        settings: BinSettings = pins.replace(shape=shape, codes=codes)
        if variable.protected_age is not None:
            ages = evaluate_expression(expression, rows)
            values, settings = isolate_protected_ages(ages, settings, variable.protected_age)
        outcomes = self.outcomes
        counted = count_prebins(values, outcomes, _PREBIN_COUNT, settings, variable.special_values)
        prebins, counts = counted.prebins, counted.counts

        # Values missing because a column was not collected identify the vintage, not the risk.
        is_missing = values.is_missing if isinstance(values, Labels) else np.isnan(values)
        period = find_missing_period(is_missing, self.months)
        is_uncollected, note = is_missing & (period.contains(self.months) if period else False), ""
        if period:
            counts[:, -1] = outcomes.count(is_missing & ~is_uncollected)
            count = format_count(int(is_uncollected.sum()), "missing value")
            note = f"{count} not counted, as it was {period}"

        if variable.protected_age is not None:
            binning = choose_age_bins(prebins, counts, self.constraints, settings)
        else:
            binning = choose_bins(prebins, counts, self.constraints, settings, variable.order)
        has_manual_bins = pins.edges is not None or pins.groups is not None
        if variable.sign:
            binning = pool_adjacent_violators(binning, variable.sign)
        elif variable.is_adverse_event and variable.sign is None:
            is_manual = has_manual_bins or pins.shape
            binning = binning if is_manual else remove_unsupported_reward(binning, constraints)
        bins, woe = binning.bins, binning.woe
        if not has_manual_bins:
            bins, woe = _subdivide_bins(binning, prebins, counts)
        indices = narrow_indices(bins.assign(values), bins.count)
        indices[is_uncollected] = bins.count
        goods, bads = count_outcomes(indices, bins.count, self.data)
        binning = replace(binning, bins=bins, goods=goods, bads=bads, woe=woe)
        return Candidate(variable, binning, indices, constraints, pins, is_forced, note)


def _subdivide_bins(binning: Binning, prebins: Bins, counts: Floats) -> tuple[Bins, Floats]:
    """Split the bins into levels, or at quantiles. Return the parts, with their bin's WoE."""
    bins = binning.bins
    if bins.groups is not None:
        parents = [index for index, group in enumerate(bins.groups) for _ in group]
        fine = Bins(groups=[[level] for group in bins.groups for level in group])
    else:
        sizes = np.r_[0, counts[:, : prebins.ordinary_count].sum(axis=0).cumsum()]
        cuts = find_quantile_cuts(sizes, _FINE_BIN_COUNT)[1:-1]
        fine = bins.replace(edges=sorted({*bins.edges, *(prebins.edges[cut - 1] for cut in cuts)}))
        parents = [0, *np.searchsorted(bins.edges, fine.edges, "right").tolist()]
    return fine, binning.woe[[*parents, *range(bins.ordinary_count, bins.count)]]
