"""Choose and run the difference-in-differences that suits the panel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count, format_names
from loanwright._runtime.parallel import parallel_map
from loanwright.causal.clusters import MIN_CLUSTERS
from loanwright.causal.coefficients import get_coefficient
from loanwright.causal.dependence import find_dependence
from loanwright.causal.did.fixed_effects import FixedEffectsFit, fit_fixed_effects, residualise
from loanwright.causal.did.grid import CohortGrid
from loanwright.causal.did.group_time import GroupTimeEffects, build_drift_test, fit_group_time
from loanwright.causal.did.panel import DidPanel, read_panel
from loanwright.causal.did.synthetic import SyntheticControl, find_violation, fit_synthetic_control
from loanwright.causal.did.two_groups import estimate_from_series, estimate_with_row_errors
from loanwright.causal.fitting import EffectFitter
from loanwright.causal.groupings import RowGrouping
from loanwright.causal.options import DidOptions
from loanwright.causal.results import EffectData, build_common_fields
from loanwright.causal.sample import EffectSample, read_sample
from loanwright.causal.series import MIN_PERIODS
from loanwright.causal.source import SourceTable
from loanwright.evaluation.validation import IntervalEstimate
from loanwright.io.names import require_column
from loanwright.models.linear.solver import limit_blas_threads
from loanwright.regression.inference import HypothesisTest
from loanwright.reporting.formatting import format_list, format_p_statement, format_significant

FEW_UNIT_ERRORS = ("placebo", "borrowed", "series")
"""The inference methods for one or two units on a side."""
_MAX_PATHS = 5
_GROUP_SHOCK_P_VALUE = 0.01


@dataclass(frozen=True, repr=False, kw_only=True)
class DidData(EffectData):
    """`naive` compares all the treated rows with all the untreated rows."""

    method: str
    comparison: str
    units: int
    periods: list[str]
    times: list[int]
    """Each period's time since the first, in `time_unit`."""
    time_unit: str
    repeated_cross_section: bool
    staggered: bool
    means: dict[str, float] | None
    """With one start: each group's, before it and after."""
    paths: dict[str, list[float]]
    """The mean in each period, for the largest cohorts."""
    fixed_effects: IntervalEstimate
    group_time: dict[str, dict[str, IntervalEstimate]]
    """By start and period."""
    cohorts: dict[str, IntervalEstimate]
    event_study: dict[int, IntervalEstimate]
    """By time since the start. Before it, each is the change from the period before. For a
    synthetic control, each is the gap to it."""
    averages: dict[str, float]
    pre_trends: HypothesisTest | None
    drift: IntervalEstimate | None
    """With one start: how far the unweighted gap between the groups had moved before it."""
    unidentified: list[str]
    weights: dict[str, float] | None
    """Each donor's weight in the synthetic control, largest first."""
    synthetic: SyntheticControl | None


@dataclass(frozen=True)
class _DidInference:
    effect: IntervalEstimate
    trends: GroupTimeEffects
    errors: str
    warnings: list[str]


def estimate_did_effect(source: SourceTable, options: DidOptions) -> DidData:
    unit, time = (require_column(name, source.columns) for name in (options.unit, options.time))
    sample = read_sample(source, options, keys=[unit, time])
    sample.treatment.require_binary("With 1 from each unit's start and 0 before it, did")
    panel = read_panel(sample, unit, time)
    method = _choose_method(sample, panel, options)
    sample = sample if method == "synthetic" else _choose_cluster_level(sample, panel)
    fitter = EffectFitter.from_sample(sample, options, (unit, panel.unit))
    unit_count = len(panel.start)
    cluster = panel.get_unit_clusters(sample.cluster, fitter.cluster_column)
    by_cohort = method == "group-time" and unit_count > 2
    if options.errors == "hc3" or (options.errors == "classical" and by_cohort):
        raise LoanwrightError(
            t"The method {method} has no {options.errors} errors. Omit {OptionRef('errors')}."
        )
    never_only = _is_never_treated_comparison(panel, options)

    def fit_cohorts() -> GroupTimeEffects:
        return fit_group_time(
            CohortGrid(sample, panel, never_only, by_cohort), cluster, options.seed
        )

    tasks: list[Callable[[], Any]] = [
        fit_cohorts,
        partial(fit_fixed_effects, sample, panel, fitter),
        lambda: get_coefficient(fitter(sample.y, sample.treatment.values), 0),
    ]
    with limit_blas_threads():
        trends, regression, naive = parallel_map(call, tasks)
    estimate, clusters = regression.effect, regression.clusters
    if by_cohort:
        estimate, clusters = trends.overall, trends.clusters
        fitter = replace(fitter, cluster_column=fitter.cluster_column or unit)
    elif method == "group-time":
        estimate = _estimate_before_second_start(sample, panel, fitter, unit, time)
    inference = _DidInference(estimate, trends, *fitter.describe_errors(clusters, estimate))
    synthetic = None
    if method == "synthetic":
        synthetic = fit_synthetic_control(panel, regression.adjust_outcome(sample), options.seed)
        trends = replace(trends, events=synthetic.events)
        inference = _DidInference(synthetic.effect, trends, "placebo", [])
    elif fitter.cluster is not None:
        inference = _adjust_for_group_shocks(inference, sample, panel, regression)
    elif unit_count == 2:
        events, test = estimate_with_row_errors(sample.y, panel, trends.events)
        inference = replace(inference, trends=replace(trends, events=events, pre_trends=test))
    estimate, trends, errors = inference.effect, inference.trends, inference.errors
    warnings = [*_collect_warnings(panel, inference, method), *inference.warnings]
    uses_series = errors in ("series", "none") and not panel.is_staggered
    fixed_effects = estimate if uses_series else regression.effect
    absorbed = [] if by_cohort else regression.absorbed
    if absorbed:
        warnings.append(
            f"The units' and periods' effects absorb {format_names(absorbed)}. To let trends "
            f"depend on a time-invariant control, use {OptionRef('method', 'group-time')}."
        )
    notes = _collect_notes(panel, unit, method)
    adjusted = len(sample.controls.names) > len(absorbed)
    comparison = "never-treated" if never_only else "not-yet-treated"
    untreated = "its synthetic control" if synthetic else f"{comparison} ones"
    return DidData(
        **build_common_fields(sample, estimate, warnings, notes),
        design="did",
        assumption=f"Without the treatment, {sample.outcome!r} would have moved in treated units "
        f"as it did in {untreated}{' with the same controls' * adjusted}, "
        "and there was no anticipation.",
        naive=naive,
        errors=errors,
        clusters=clusters.count if clusters else None,
        coefficients=regression.coefficients | {sample.treatment.name: fixed_effects},
        method=method,
        comparison=comparison,
        units=unit_count,
        periods=panel.periods,
        times=panel.timeline.times.tolist(),
        time_unit=panel.timeline.unit,
        repeated_cross_section=panel.is_repeated,
        staggered=panel.is_staggered,
        **_compute_group_means(panel),
        fixed_effects=fixed_effects,
        group_time=trends.effects,
        cohorts=trends.cohorts,
        event_study=trends.events,
        averages=trends.averages,
        pre_trends=trends.pre_trends,
        drift=trends.drift,
        unidentified=trends.unidentified,
        weights=synthetic.weights if synthetic else None,
        synthetic=synthetic.details if synthetic else None,
    )


def _choose_cluster_level(sample: EffectSample, panel: DidPanel) -> EffectSample:
    """Cluster by a larger unit, such as the region of a branch, if the start is assigned by it."""
    units = RowGrouping("", panel.unit, "unit")
    coarser = (level for level in sample.groupings if MIN_CLUSTERS <= level.count < units.count)
    larger = [level for level in coarser if units.is_constant(level.groups)]
    if not larger:
        return sample
    # The never treated come first, as an untreated arm does.
    cohorts = (len(panel.periods) - panel.start)[panel.unit, None].astype(float)
    residuals = partial(residualise, sample, panel)
    dependence = find_dependence(larger, cohorts, residuals, panel.unit)
    return sample.apply_dependence(dependence, "the start")


def _choose_method(sample: EffectSample, panel: DidPanel, options: DidOptions) -> str:
    is_grouped = sample.cluster is not None and sample.cluster.max() + 1 < len(panel.start)
    has_user_errors = bool(options.errors) or is_grouped
    if options.method == "synthetic" and has_user_errors:
        raise LoanwrightError(
            t"A synthetic control takes its interval from placebos. Omit {OptionRef('errors')} "
            t"and {OptionRef('cluster')}, and set {OptionRef('unit')} to the unit of treatment."
        )
    if options.method:
        return options.method
    if panel.is_staggered:
        return "group-time"
    has_one_treated = panel.is_switcher.sum() == 1 and not has_user_errors
    return "synthetic" if has_one_treated and not find_violation(panel) else "fixed-effects"


def _adjust_for_group_shocks(
    inference: _DidInference, sample: EffectSample, panel: DidPanel, regression: FixedEffectsFit
) -> _DidInference:
    """Use the series of differences for two clusters, or for two groups with group shocks."""
    trends, effect = inference.trends, inference.effect
    has_two_clusters = trends.clusters.count < MIN_CLUSTERS
    has_shocks = trends.pre_trends and trends.pre_trends.p_value < _GROUP_SHOCK_P_VALUE
    if not has_two_clusters and (panel.is_staggered or not has_shocks):
        return inference
    adjusted = regression.adjust_outcome(sample)
    controls: Floats = sample.controls.x[:, regression.slopes != 0]
    series = estimate_from_series(panel, adjusted, controls, effect.estimate, trends.events)
    if has_two_clusters and series is None:
        warning = (
            f"With two groups and too few periods ({MIN_PERIODS} are needed, and one more for "
            "each control), an effect cannot be distinguished from a shock to one group, so "
            "there is no interval. If the groups have no shocks of their own, pass "
            f"{OptionRef('errors', 'hc1')}."
        )
        point_estimate = IntervalEstimate.from_point(effect.estimate)
        return _DidInference(point_estimate, trends, "none", [warning])
    if series is None or series.effect.interval[1] < effect.interval[1]:
        return inference
    test = build_drift_test(series.drift) if has_two_clusters else trends.pre_trends
    trends = replace(trends, events=series.events, drift=series.drift, pre_trends=test)
    return _DidInference(series.effect, trends, "series", [])


def _is_never_treated_comparison(panel: DidPanel, options: DidOptions) -> bool:
    """Return whether to compare only with never-treated units, observed to the last period."""
    if options.comparison == "never-treated" and panel.is_ever_treated.all():
        raise LoanwrightError(
            t"There is no control group of never-treated units. Omit {OptionRef('comparison')}."
        )
    if options.comparison:
        return options.comparison == "never-treated"
    return not panel.is_staggered or bool((panel.base == len(panel.periods) - 1).any())


def _estimate_before_second_start(
    sample: EffectSample, panel: DidPanel, fitter: EffectFitter, unit: str, time: str
) -> IntervalEstimate:
    """Fit two units on the periods before the second one starts."""
    rows = panel.period < panel.start.max()
    early = replace(
        sample,
        frame=sample.frame.filter(pl.Series(rows)),
        y=sample.y[rows],
        treatment=replace(sample.treatment, values=sample.treatment.values[rows]),
        controls=replace(sample.controls, x=sample.controls.x[rows]),
        weight=(fitter := fitter.take(rows)).weight,
    )
    return fit_fixed_effects(early, read_panel(early, unit, time), fitter).effect


def _compute_group_means(panel: DidPanel) -> dict[str, Any]:
    sums, never = panel.outcome, len(panel.periods)
    sizes = np.bincount(panel.start)
    by_size = sorted(np.flatnonzero(sizes), key=lambda start: (start != never, -sizes[start]))
    totals = {
        int(start): np.array([values @ (panel.start == start) for values in (sums, panel.weight)])
        for start in sorted(by_size[:_MAX_PATHS])
    }
    with np.errstate(invalid="ignore"):
        paths = {
            "never" if start == never else panel.periods[start]: (total / weight).tolist()
            for start, (total, weight) in totals.items()
        }
    if panel.is_staggered:
        return {"paths": paths, "means": None}
    start = min(totals)
    means = {
        f"{group}_{when}": float(np.divide(*totals[cohort][:, periods].sum(axis=1)))
        for group, cohort in (("treated", start), ("untreated", never))
        for when, periods in (("before", slice(start)), ("after", slice(start, None)))
    }
    return {"paths": paths, "means": means}


def _collect_warnings(panel: DidPanel, inference: _DidInference, method: str) -> list[str]:
    warnings, trends, estimate = [], inference.trends, inference.effect
    # With one or two units on a side, even a drift as large as the effect may pass the test.
    drift = trends.drift if inference.errors in FEW_UNIT_ERRORS else None
    if drift and abs(drift.estimate) > abs(estimate.estimate) / 2:
        consequence = "That could account for much of the estimate."
        if method == "synthetic":
            consequence = "Fixed effects ignore that, and the synthetic control is fitted to it."
        warnings.append(
            f"Before the start, the gap to the untreated mean had already drifted by "
            f"{format_significant(drift.estimate)}. {consequence}"
        )
    if method != "synthetic" and (test := trends.pre_trends) and test.p_value < 0.05:
        finding = f"The pre-treatment trends are not parallel ({format_p_statement(test.p_value)})"
        warnings.append(f"{finding}, which contradicts the assumption.")
    if method == "fixed-effects" and panel.is_staggered:
        warnings.append(
            "Units start at different dates, so fixed effects use treated units as controls and "
            f"can have the wrong sign. Omit {OptionRef('method')}."
        )
    elif trends.unidentified:
        warnings.append(
            f"In {format_list(trends.unidentified, 6)}, no untreated unit was left to compare "
            "with, so those effects are not identified and not in the estimate."
        )
    if np.isnan(estimate.std_error) and inference.errors != "none":
        warnings.append("Too few rows to estimate the variance, so there is no interval.")
    return warnings


def _collect_notes(panel: DidPanel, unit: str, method: str) -> list[str]:
    notes = []
    if panel.is_repeated:
        notes.append(
            f"There are several rows for one {unit} and period, so this is read as a repeated "
            f"cross-section, with {unit} as the group."
        )
    if method != "synthetic" and (gaps := int((panel.rows == 0).sum())):
        notes.append(
            f"The panel is unbalanced, with {format_count(gaps, 'unit-period')} missing. Each "
            "change is measured on the units that are seen at both of its ends."
        )
    if always_count := int((panel.base < 0).sum()):
        units = format_count(always_count, "unit")
        notes.append(f"Always treated, so their effect is not identified: {units}.")
    return notes
