"""Randomisation checks: sample ratio mismatch, differential attrition and covariate balance."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.special import chdtrc

from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_names
from loanwright._runtime.parallel import parallel_map
from loanwright.causal.fitting import EffectFitter
from loanwright.causal.groupings import encode_keys
from loanwright.causal.options import ExperimentOptions
from loanwright.causal.sample import EffectSample
from loanwright.evaluation.clusters import estimate_design_effect
from loanwright.io.targets import as_labels
from loanwright.models.linear.solver import limit_blas_threads
from loanwright.regression.rows import find_complete_rows
from loanwright.reporting.formatting import format_list, format_p_statement, format_percent

_MISMATCH_P_VALUE = 0.001
_ATTRITION_P_VALUE = 0.01


@dataclass(frozen=True)
class SampleRatioTest:
    of: str
    """The unit counted: rows, or clusters if whole clusters were assigned."""
    assigned: dict[str, int]
    planned: dict[str, float]
    p_value: float
    no_outcome: dict[str, float]
    no_outcome_p_value: float
    warnings: list[str] = field(repr=False)


@dataclass(frozen=True)
class CovariateBalance:
    means: dict[str, float]
    standardised: dict[str, float]
    """Each treated arm's mean less the baseline's, in standard deviations."""
    p_values: dict[str, float]


@dataclass(frozen=True)
class BalanceTest:
    covariates: dict[str, CovariateBalance]
    p_value: float
    """The smallest p-value, with Bonferroni's correction."""
    warnings: list[str] = field(repr=False)


def check_split(sample: EffectSample, options: ExperimentOptions) -> SampleRatioTest:
    """Test the arm sizes and the attrition, on every assigned row whether or not it is complete."""
    name, arms = sample.treatment.name, sample.treatment.arms
    frame = sample.table.frame.filter(is_assigned := sample.table.frame[name].is_not_null())
    labels = as_labels(frame[name], blanks=())
    if absent := sorted(set(labels.unique()) - set(arms)):
        raise LoanwrightError(f"No row of the arm {format_names(absent)} is complete.")
    if options.split and len(options.split) != len(arms):
        raise LoanwrightError(
            t"{OptionRef('split')} needs one share for each of {format_names(arms)}, in that order."
        )
    planned = np.array(options.split or [1.0] * len(arms)) / sum(options.split or [len(arms)])
    arm = labels.cast(pl.Enum(arms)).to_physical().to_numpy()
    is_missing = ~find_complete_rows(pl.DataFrame([frame[key] for key in sample.outcome_columns]))
    row_counts, missing_counts = np.bincount(arm), np.bincount(arm, is_missing)
    missing_rates = missing_counts / row_counts
    unit, assigned, design_effect = "rows", row_counts, 1.0
    if sample.clustering and (keys := sample.clustering.keys) is not None:
        cluster = encode_keys(keys.filter(is_assigned))
        pairs = np.unique(cluster * len(arms) + arm)
        if len(pairs) == cluster.max() + 1:
            unit, assigned = "clusters", np.bincount(pairs % len(arms))
            residuals = is_missing - missing_rates[arm]
            design_effect = estimate_design_effect(residuals, np.ones(len(arm)), cluster)
    expected, rate = planned * assigned.sum(), is_missing.mean()
    p_value = float(chdtrc(len(arms) - 1, ((assigned - expected) ** 2 / expected).sum()))
    statistic = ((missing_counts - rate * row_counts) ** 2 / row_counts).sum()
    statistic /= max(rate * (1 - rate), 1e-12)
    attrition_p_value, warnings = float(chdtrc(len(arms) - 1, statistic / design_effect)), []
    if p_value < _MISMATCH_P_VALUE:
        shares = format_list([format_percent(share) for share in assigned / assigned.sum()])
        plan = "the plan" if options.split else "an even split"
        warnings.append(
            f"The arms hold {shares} of the {unit}, which differs significantly from {plan} "
            f"({format_p_statement(p_value)}). Check the assignment, the extract and "
            f"{OptionRef('split')}."
        )
    if attrition_p_value < _ATTRITION_P_VALUE:
        shares = format_list([format_percent(share) for share in missing_rates])
        warnings.append(
            f"The outcome is missing for {shares} of the arms "
            f"({format_p_statement(attrition_p_value)}), so attrition may bias the estimate."
        )

    counts, plan_shares, rates = (
        dict(zip(arms, values.tolist(), strict=True))
        for values in (assigned, planned, missing_rates)
    )
    return SampleRatioTest(unit, counts, plan_shares, p_value, rates, attrition_p_value, warnings)


def compute_standardised_differences(
    x: Floats, treated: Floats, untreated: Floats, sd: Floats
) -> Floats:
    """Return each column's difference in weighted means, divided by `sd`."""
    gap = treated @ x / treated.sum() - untreated @ x / untreated.sum()
    return np.asarray(gap / np.where(sd > 0, sd, 1))


def compute_pooled_sd(x: Floats, first: Mask, second: Mask) -> Floats:
    arms = np.flatnonzero(first), np.flatnonzero(second)
    return np.sqrt([sum(column.take(rows).var() for rows in arms) / 2 for column in x.T])


def check_balance(
    sample: EffectSample, membership: Mask, fitter: EffectFitter
) -> BalanceTest | None:
    """Test each control for a difference between the arms. `membership` is by row and arm."""
    x, arms, weights = sample.controls.x, sample.treatment.arms, sample.weight * membership.T
    if not x.shape[1]:
        return None
    means, gaps = weights @ x / weights.sum(axis=1, keepdims=True), []
    for rows, weight in zip(membership.T[1:], weights[1:], strict=True):
        sd = compute_pooled_sd(x, rows, membership[:, 0])
        gaps.append(compute_standardised_differences(x, weight, weights[0], sd))
    dummies = np.asfortranarray(membership[:, 1:], dtype=float)
    sides = [fitter.build_clusters(dummy, membership[:, 0]) for dummy in dummies.T]

    def test_covariate(index: int) -> CovariateBalance:
        fit = fitter(x[:, index], dummies)
        tests = (fitter.estimate_coefficient(fit, *side) for side in enumerate(sides))
        return CovariateBalance(
            dict(zip(arms, means[:, index].tolist(), strict=True)),
            {arm: float(gap[index]) for arm, gap in zip(arms[1:], gaps, strict=True)},
            {arm: test.p_value for arm, test in zip(arms[1:], tests, strict=True)},
        )

    varying = {
        name: index for index, name in enumerate(sample.controls.names) if np.ptp(x[:, index])
    }
    with limit_blas_threads():
        covariates = dict(zip(varying, parallel_map(test_covariate, varying.values()), strict=True))
    min_p_values = {name: min(balance.p_values.values()) for name, balance in covariates.items()}
    test_count = len(min_p_values) * len(gaps)
    imbalanced = [name for name, p in min_p_values.items() if p * test_count < _MISMATCH_P_VALUE]
    warning = (
        f"The arms differ in {format_names(imbalanced)} beyond sampling error. Either the "
        "randomisation failed, or the treatment changed it, and then it must not be a control."
    )
    p_value = min(1, test_count * min(min_p_values.values())) if min_p_values else 1
    return BalanceTest(covariates, p_value, [warning] * bool(imbalanced))
