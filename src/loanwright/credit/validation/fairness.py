"""Approval rates and calibration for each group of a protected attribute."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright.credit.book.book import LoanBook
from loanwright.credit.book.segments import MISSING_LABEL
from loanwright.credit.screening.protected_attributes import group_by_protected_attribute
from loanwright.evaluation.clusters import count_effective_rows, take_groups
from loanwright.evaluation.validation import JeffreysTest, run_jeffreys_test
from loanwright.training.validation import OutOfSamplePredictions
lazy from loanwright.credit.pd.fitting import PdResults

FOUR_FIFTHS = 0.8
MIN_GROUP_SIZE = 30


@dataclass(frozen=True)
class GroupImpact:
    approved: float
    impact_ratio: float | None
    """The approval rate over that of the most approved group; None if the group is too small."""
    interval: tuple[float, float] | None

    @property
    def is_significant(self) -> bool:
        """Whether the impact ratio is under 1 at the 95% level."""
        return self.impact_ratio == 0 or bool(self.interval and self.interval[1] < 1)


@dataclass(frozen=True)
class GroupFairness(GroupImpact):
    calibration: JeffreysTest


@dataclass(frozen=True)
class FairnessResults:
    rule: Literal["decision", "default rate"]
    """The study's own decision or, failing that, a PD under the training rows' default rate."""
    approved: float
    traits: dict[str, dict[str, dict[str, GroupFairness]]]
    """Results by column, PD model and group. Every model has the selected model's approval rate."""


def assess_fairness(
    loans: LoanBook,
    predictions: OutOfSamplePredictions,
    pd_results: PdResults,
    decisions: Mask | None,
) -> FairnessResults | None:
    """Compare the groups of each protected attribute; None if `loans` have no such column."""
    if not (attributes := group_by_protected_attribute(loans)):
        return None
    pds, weight = predictions.predicted, predictions.weight
    main_name = pd_results.chosen if pd_results.chosen in pds else "scorecard"
    approved = pds[main_name] < pd_results.confusion.cutoff if decisions is None else decisions
    share = float(np.average(approved, weights=weight))
    approvals = {name: _approve_lowest_pd(pd, weight, share) for name, pd in pds.items()}
    approvals[main_name] = approved
    tables = {
        column: {name: _compare_groups(predictions, name, approvals[name], groups) for name in pds}
        for column, groups in attributes.items()
    }
    return FairnessResults("default rate" if decisions is None else "decision", share, tables)


def _compare_groups(
    predictions: OutOfSamplePredictions, model_name: str, approved: Mask, groups: Mapping[str, Mask]
) -> dict[str, GroupFairness]:
    weight, borrowers, table = predictions.weight, predictions.groups, {}
    impacts = compare_approval_rates(approved.astype(float), weight, borrowers, groups)
    for name, impact in impacts.items():
        outcome, pd, rows = predictions.outcome, predictions.predicted[model_name], groups[name]
        level = run_jeffreys_test(
            outcome[rows], pd[rows], weight[rows], take_groups(borrowers, rows)
        )
        table[name] = GroupFairness(**vars(impact), calibration=level)
    return table


def compare_approval_rates(
    approved: Floats, weight: Floats, borrowers: Ints | None, groups: Mapping[str, Mask]
) -> dict[str, GroupImpact]:
    """Compare each of `groups` that has rows with the most approved one."""
    groups = {name: rows for name, rows in groups.items() if rows.any()}
    rates = {
        name: float(np.average(approved[rows], weights=weight[rows]))
        for name, rows in groups.items()
    }
    large = {name: rates[name] for name, rows in groups.items() if rows.sum() >= MIN_GROUP_SIZE}
    candidates = [name for name in large if name != MISSING_LABEL]
    reference = max(candidates, key=rates.__getitem__, default=None)

    @cache
    def compute_log_variance(name: str) -> float:
        rows = groups[name]
        count = count_effective_rows(approved[rows], weight[rows], take_groups(borrowers, rows))
        return 1 / (rates[name] * count + 0.5) - 1 / (count + 0.5)

    table = {}
    for name in groups:
        ratio = interval = None
        if reference and rates[reference] and name in large:
            ratio = rates[name] / rates[reference]
            variance = compute_log_variance(name) + compute_log_variance(reference)
            factor = float(np.exp(1.96 * max(variance, 0) ** 0.5))
            interval = (ratio / factor, ratio * factor) if name != reference and ratio else None
        table[name] = GroupImpact(rates[name], ratio, interval)
    return table


def _approve_lowest_pd(pd: Floats, weight: Floats, share: float) -> Mask:
    """Return the loans under the PD cutoff that approves about `share` of them."""
    cutoff = np.quantile(pd, share, weights=weight, method="inverted_cdf")
    return np.asarray(pd <= cutoff) & (share > 0)
