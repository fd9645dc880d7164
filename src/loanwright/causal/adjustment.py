"""Adjust for measured confounders: by regression, or with a doubly robust estimate."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count
from loanwright.causal.coefficients import (
    check_identified,
    correct_for_rare_events,
    get_coefficients,
)
from loanwright.causal.fitting import EffectFitter, apply_clustering
from loanwright.causal.options import AdjustOptions
from loanwright.causal.overlap import PropensityOverlap, measure_overlap
from loanwright.causal.results import EffectData, build_common_fields
from loanwright.causal.sample import EffectSample, find_term_columns, read_sample, split_terms
from loanwright.causal.source import SourceTable
from loanwright.evaluation.validation import IntervalEstimate
from loanwright.features.formula.parser import format_term
from loanwright.io.names import require_column
from loanwright.models.linear.fitting import fit_logit
from loanwright.regression.inference import RegressionModel
from loanwright.reporting.formatting import format_list
lazy from loanwright.causal.doubly_robust import DoublyRobustFit, fit_doubly_robust
lazy from loanwright.causal.graph import AdjustmentSet, find_adjustment_set


@dataclass(frozen=True, repr=False, kw_only=True)
class AdjustmentData(EffectData):
    method: str
    on: str
    controls: list[str]
    regression: IntervalEstimate
    robustness: float
    """The share of the residual variance of both treatment and outcome that an omitted confounder
    must explain to reduce the regression's effect to zero.
    """
    boosting_shares: dict[str, float] | None
    overlap: PropensityOverlap | None
    graph: AdjustmentSet | None


def estimate_adjusted_effect(source: SourceTable, options: AdjustOptions) -> AdjustmentData:
    graph, options = _add_graph_controls(source.columns, options)
    sample = apply_clustering(read_sample(source, options))
    fitter = EffectFitter.from_sample(sample, options)
    treatment, controls = sample.treatment, sample.controls
    if len(treatment.arms) > 2:
        treatment.require_binary("Adjustment of labels")
    d, index, on_treated = treatment.values, len(controls.names), options.on == "treated"
    fit = fitter.fit_checked(sample.y, controls.x, d)
    check_identified(fit, index, treatment.name, controls.names)
    sides = np.array([d, 1 - d]) if treatment.is_binary else np.ones((2, len(d)))
    clusters = fitter.build_clusters(*sides)
    naive = regression = fitter.estimate_coefficient(fit, index, clusters)
    if treatment.is_binary and fitter.errors == "hc1" and not sample.time_axis:
        naive = regression = correct_for_rare_events(naive, sample.y, sample.weight * sides[::-1])
    if index:
        naive = fitter.estimate_coefficient(fitter(sample.y, d), 0, clusters)
    errors, warnings = fitter.describe_errors(clusters, regression)

    estimate, overlap = regression, None
    if robust := _fit_doubly_robust(sample, fitter, options):
        if sample.time_axis:
            estimate = sample.time_axis.estimate_effect(fit, index, robust.effect.estimate)
        else:
            estimate, errors, warnings = robust.effect, fitter.errors, []
        overlap = measure_overlap(sample, robust.propensity, on_treated)
        if robust.trimmed:
            advice = f" {OptionRef('on', 'treated')} needs less overlap." * (not on_treated)
            warnings.append(
                f"Trimmed {format_count(robust.trimmed, 'row')} outside the common support, so "
                f"the effect applies to the remaining rows.{advice}"
            )
    elif treatment.is_binary and index:
        ridge = np.array([column.var() for column in controls.x.T])
        logit = fit_logit(controls.x, d, sample.weight, ridge=ridge).solution
        overlap = measure_overlap(sample, expit(logit.predict(controls.x)), on_treated)
    warnings += overlap.build_warnings(on_treated) if overlap else []
    labels = list(dict.fromkeys(map(format_term, controls.terms)))
    coefficients = get_coefficients(fit, [*controls.names, treatment.name])
    return AdjustmentData(
        **build_common_fields(sample, estimate, warnings, []),
        design="adjust",
        assumption=_describe_assumption(sample, labels, linear=not robust),
        naive=naive,
        errors=errors,
        clusters=clusters.count if clusters and not sample.time_axis else None,
        coefficients=coefficients | {treatment.name: regression},
        method=options.method,
        on=options.on,
        controls=labels,
        regression=regression,
        robustness=_compute_robustness_value(fit, index),
        boosting_shares=robust.boosting_shares if robust else None,
        overlap=overlap,
        graph=graph,
    )


def _add_graph_controls(
    columns: list[str], options: AdjustOptions
) -> tuple[AdjustmentSet | None, AdjustOptions]:
    if options.graph is None:
        return None, options
    outcome_term = split_terms([options.outcome], columns)[0]
    outcome, *others = sorted(find_term_columns(outcome_term, columns))
    terms = split_terms(options.controls, columns)
    if others:
        raise LoanwrightError(t"With {OptionRef('graph')}, the outcome must use one column.")
    explicit = sorted(set().union(*(find_term_columns(term, columns) for term in terms)))
    treatment = require_column(options.treatment, columns)
    controls = [name for name in explicit if name not in (treatment, outcome)]
    graph = find_adjustment_set(options.graph, treatment, outcome, controls, columns)
    added = [name for name in graph.controls if name not in explicit]
    return graph, options.model_copy(update={"controls": (*options.controls, *added)})


def _fit_doubly_robust(
    sample: EffectSample, fitter: EffectFitter, options: AdjustOptions
) -> DoublyRobustFit | None:
    if options.method == "regression":
        if options.on == "treated":
            required = OptionRef("method", "doubly-robust")
            raise LoanwrightError(t"{OptionRef('on', 'treated')} needs {required}.")
        return None
    sample.treatment.require_binary("The doubly robust estimate")
    if not sample.controls.names:
        raise LoanwrightError(t"The doubly robust estimate needs {OptionRef('controls')}.")
    return fit_doubly_robust(sample, fitter, options.on == "treated")


def _describe_assumption(sample: EffectSample, controls: list[str], linear: bool) -> str:
    subject = f"{sample.treatment.name!r} and {sample.outcome!r} have no common cause"
    if not controls:
        return f"{subject}."
    form = ", the regression is correctly specified" * linear
    return f"{subject} except {format_list(controls, 6)}{form}, and no control is post-treatment."


def _compute_robustness_value(fit: RegressionModel, index: int) -> float:
    """Return Cinelli and Hazlett's robustness value for the coefficient at `index`."""
    with np.errstate(all="ignore"):
        t = fit.solution.beta[1 + index] / fit.fit.std_errors[1 + index]
        return float(2 / (1 + np.sqrt(1 + 4 / (t**2 / fit.residual_df))))
