"""A randomised experiment, with two arms or more."""

from dataclasses import dataclass

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError
from loanwright.causal.coefficients import (
    check_identified,
    correct_for_rare_events,
    get_coefficients,
)
from loanwright.causal.fitting import EffectFitter, apply_clustering, stack_columns
from loanwright.causal.options import ExperimentOptions
from loanwright.causal.power import compute_mde_multiplier
from loanwright.causal.quantiles import DistributionEffects, estimate_distribution_effects
from loanwright.causal.randomisation import BalanceTest, SampleRatioTest, check_balance, check_split
from loanwright.causal.results import EffectData, build_common_fields
from loanwright.causal.sample import EffectSample, read_sample
from loanwright.causal.source import SourceTable
from loanwright.evaluation.validation import IntervalEstimate
from loanwright.regression.inference import HypothesisTest

_ROWS_PER_SLOPE = 5


@dataclass(frozen=True)
class ArmEffect:
    effect: IntervalEstimate
    naive: IntervalEstimate
    holm_p_value: float
    """Corrected for the number of arms."""
    detectable: float
    """The minimum detectable effect at 80% power."""
    distribution: DistributionEffects | None


@dataclass(frozen=True, repr=False, kw_only=True)
class ExperimentData(EffectData):
    """`estimate` is that of the first treated arm."""

    means: dict[str, float]
    effects: dict[str, ArmEffect]
    any_effect: HypothesisTest | None
    interactions: bool
    balance: BalanceTest | None
    split: SampleRatioTest


def estimate_experiment_effect(source: SourceTable, options: ExperimentOptions) -> ExperimentData:
    sample = apply_clustering(read_sample(source, options, as_arms=True))
    fitter = EffectFitter.from_sample(sample, options)
    treatment, controls = sample.treatment, sample.controls
    membership = (treatment.values == np.arange(len(treatment.arms))[:, None]).T
    if (sizes := membership.sum(axis=0)).min() < 2:
        name = treatment.arms[sizes.argmin()]
        raise LoanwrightError(f"The arm {name!r} has one usable row; its variance needs two.")
    dummies, control_count = np.asfortranarray(membership[:, 1:], dtype=float), len(controls.names)
    arm_clusters = [fitter.build_clusters(dummy, membership[:, 0]) for dummy in dummies.T]
    smallest = min([side.smaller_side_count for side in arm_clusters if side] or sizes)
    unadjusted, interacted = fitter.fit_checked(sample.y, dummies), False
    x, names = _build_design(sample, dummies, interacted)
    fit = fitter.fit_checked(sample.y, x) if control_count else unadjusted
    # Counted by rank, so that redundant columns and the choice of a reference level change nothing.
    rank = int((~fit.solution.aliased[:control_count]).sum())
    if rank and options.interactions and smallest >= _ROWS_PER_SLOPE * rank:
        x, interacted_names = _build_design(sample, dummies, True)
        candidate = fitter(sample.y, x)
        if candidate.parameter_count == (1 + rank) * len(treatment.arms):
            fit, names, interacted = candidate, interacted_names, True
    estimates = []
    for index, clusters in enumerate(arm_clusters):
        term = control_count + index
        check_identified(fit, term, treatment.name, names[:term])
        estimate = fitter.estimate_coefficient(fit, term, clusters)
        if fitter.errors == "hc1" and not sample.time_axis:
            weights = sample.weight * membership.T[[0, index + 1]]
            estimate = correct_for_rare_events(estimate, sample.y, weights)
        estimates.append(estimate)

    holm = _apply_holm_correction([estimate.p_value for estimate in estimates])
    multiplier, effects = compute_mde_multiplier(fit.tail_df), {}
    for index, (name, estimate) in enumerate(zip(treatment.arms[1:], estimates, strict=True)):
        naive = estimate
        if control_count:
            naive = fitter.estimate_coefficient(unadjusted, index, arm_clusters[index])
        distribution, detectable = None, multiplier * estimate.std_error
        if not sample.time_axis:
            untreated, treated = membership.T[[0, index + 1]]
            distribution = estimate_distribution_effects(sample.y, untreated, treated, fitter)
        effects[name] = ArmEffect(estimate, naive, holm[index], detectable, distribution)
    errors, warnings = fitter.describe_errors(arm_clusters[0], estimates[0])
    split, balance = check_split(sample, options), check_balance(sample, membership, fitter)
    warnings += split.warnings + (balance.warnings if balance else [])
    notes = []
    if rank and options.interactions and not interacted:
        notes.append("An arm is too small for its own slopes, so the controls have common slopes.")
    joint_test = None
    if len(arm_clusters) > 1 and errors in ("classical", "hc1", "hc3", "clustered"):
        joint_test = fit.run_wald_test(control_count + np.arange(len(arm_clusters)))
    means = [float(np.average(sample.y, weights=sample.weight * rows)) for rows in membership.T]
    arm_coefficients = dict(zip(names[control_count:], estimates, strict=False))
    return ExperimentData(
        **build_common_fields(sample, estimates[0], warnings, notes),
        design="experiment",
        assumption=f"{treatment.name!r} was assigned at random, did not affect whether "
        f"{sample.outcome!r} was recorded, and has no spillover between arms.",
        naive=effects[treatment.arms[1]].naive,
        errors=errors,
        clusters=fitter.cluster_count,
        coefficients=get_coefficients(fit, names) | arm_coefficients,
        means=dict(zip(treatment.arms, means, strict=True)),
        effects=effects,
        any_effect=joint_test,
        interactions=interacted,
        balance=balance,
        split=split,
    )


def _build_design(
    sample: EffectSample, dummies: Floats, interacted: bool
) -> tuple[Floats, list[str]]:
    """Return the controls, arms and interactions, centred as in Lin (2013), and their names."""
    treatment, controls = sample.treatment, sample.controls
    arms = [f"{treatment.name}[T.{arm}]" for arm in treatment.arms[1:]]
    arms = [treatment.name] if treatment.arms == ["0", "1"] else arms
    if not interacted:
        return stack_columns(controls.x, dummies), [*controls.names, *arms]
    products = [f"{arm}:{name}" for arm in arms for name in controls.names]
    width, start = len(controls.names), len(controls.names) + len(arms)
    x = np.empty((len(dummies), start + len(products)), order="F")
    means = sample.weight @ controls.x / sample.weight.sum()
    centred, x[:, width:start] = np.subtract(controls.x, means, out=x[:, :width]), dummies
    for dummy, block in zip(dummies.T, np.hsplit(x[:, start:], len(arms)), strict=True):
        np.multiply(centred, dummy[:, None], out=block)
    return x, [*controls.names, *arms, *products]


def _apply_holm_correction(p_values: list[float]) -> list[float]:
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return list(stepped.clip(max=1)[order.argsort()].tolist())
