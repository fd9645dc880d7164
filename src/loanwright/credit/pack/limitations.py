"""The limitations of one model, each raised only by the evidence of its own study."""

from collections.abc import Iterator

from loanwright._runtime.exceptions import OptionRef, format_count
from loanwright.credit.monitoring.alerts import MODERATE_PSI
from loanwright.credit.pack.card_tables import compute_sample_iv, compute_sample_psi
from loanwright.credit.pack.identity import list_deployment_warnings, list_held_out_samples
from loanwright.credit.report import build_opening
from loanwright.credit.report.labels import describe_model
from loanwright.credit.report.rejects import describe_inference
from loanwright.credit.results import StudySections
from loanwright.credit.roles import Role
from loanwright.credit.sample.named_samples import SAMPLE_LABELS
from loanwright.reporting.blocks import Text
from loanwright.reporting.formatting import (
    format_decimal,
    format_list,
    format_p_statement,
    format_percent,
)
from loanwright.training.validation_report import SIGNIFICANCE_LEVEL, format_estimate

_MIN_HELD_OUT_DEFAULTS = 100
_MAX_AUC_GAP = 0.05
_MAX_RATING_SHARE = 0.35
_MIN_RETAINED_IV = 0.5
_MAX_NAMES = 8

type Limitation = tuple[str, str]
"""A topic, and the finding."""


def list_limitations(study: StudySections) -> list[Limitation]:
    warnings = [
        ("Study's warning", block.text)
        for block in build_opening(study)
        if isinstance(block, Text) and block.tone == "caution"
    ]
    checks = _check_deployment, _check_tests, _check_samples, _check_population, _check_card
    return [*warnings, *(limitation for check in checks for limitation in check(study))]


def _check_deployment(study: StudySections) -> Iterator[Limitation]:
    if warnings := list_deployment_warnings(study):
        yield "Deployed model", " ".join(warnings)
    if not study.is_refitted:
        return
    text = "The shipped model was refitted on every row, so the tests describe its predecessor."
    shipped, tested = study.scorecard.variables, study.tested_scorecard.variables
    for verb, first, second in (("adds", shipped, tested), ("drops", tested, shipped)):
        if names := [name for name in first if name not in second]:
            text += f" The shipped card {verb} {format_list(names, _MAX_NAMES)}."
    yield "Refit", f"{text} {OptionRef('refit', False)} ships exactly the tested model."


def _check_tests(study: StudySections) -> Iterator[Limitation]:
    chosen, overall = study.default.chosen, study.validation.overall
    if overall.untested:
        yield "Tests", f"{overall.untested} were in the test, so most tests were not run."
    if not (tests := overall.models.get(chosen)):
        return
    if tests.auc and tests.auc.interval[0] <= 0.5:
        text = f"The AUC of {format_estimate(tests.auc)} is not significantly better than chance."
        yield "Discrimination", text
    metrics = study.default.models[chosen]
    if metrics.holdout and metrics.train.auc - metrics.holdout.auc > _MAX_AUC_GAP:
        aucs = format_decimal(metrics.train.auc), format_decimal(metrics.holdout.auc)
        yield "Discrimination", "The AUC falls from {} in training to {} held out.".format(*aucs)
    for gap in overall.differences:
        advantage = {gap.against: 1, gap.model: -1}.get(chosen, 0) * gap.auc.estimate
        if advantage > 0 and gap.auc.p_value < SIGNIFICANCE_LEVEL:
            rival = describe_model(gap.model if chosen == gap.against else gap.against)
            evidence = f"{format_decimal(advantage)} ({format_p_statement(gap.auc.p_value)})"
            yield "Discrimination", f"The AUC of {rival} is higher, by {evidence}."
    if tests.level.two_sided_p < SIGNIFICANCE_LEVEL:
        rates = map(format_percent, (tests.level.realised, tests.level.predicted))
        text = "In the test, {} defaulted against {} predicted".format(*rates)
        yield "Calibration", f"{text} ({format_p_statement(tests.level.two_sided_p)})."
    if (slope := tests.slope) and not slope.interval[0] <= 1 <= slope.interval[1]:
        fault = "too extreme" if slope.estimate < 1 else "too close to their mean"
        yield "Calibration", f"The slope is {format_estimate(slope, 2)}, so the PDs are {fault}."
    if (test := tests.hosmer_lemeshow) and test.p_value < SIGNIFICANCE_LEVEL:
        text = f"The Hosmer-Lemeshow test rejects the PDs ({format_p_statement(test.p_value)})."
        yield "Calibration", text
    if failing := [str(n) for n, x in tests.ratings.items() if x.p_value < SIGNIFICANCE_LEVEL]:
        ratings = f"rating{'s' * (len(failing) > 1)} {format_list(failing)}"
        yield "Calibration", f"The Jeffreys test finds the PD too low in {ratings}."


def _check_samples(study: StudySections) -> Iterator[Limitation]:
    samples, held_out = study.data.holdout.samples, list_held_out_samples(study)
    if not held_out:
        text = "No loan was held out. The tests use the cross-validation that also chose the model."
        yield "Samples", text
    if "out_of_time" not in samples:
        cause = "" if Role.ISSUED in study.data.roles or study.history else ", as no loan is dated"
        yield "Samples", f"There is no out-of-time test{cause}. Stability over time is unproven."
    for name in held_out:
        if samples[name].defaults < _MIN_HELD_OUT_DEFAULTS:
            count = format_count(samples[name].defaults, "default")
            label = SAMPLE_LABELS[name].lower().replace(" ", "-")
            yield "Samples", f"The {label} sample has only {count}, so its tests have little power."
    if weight := study.data.roles.get(Role.WEIGHT):
        yield "Weights", f"The level of the PDs is right only if {weight} restores the population."


def _check_population(study: StudySections) -> Iterator[Limitation]:
    if study.rejects:
        yield "Rejected applicants", describe_inference(study.rejects)
    elif not study.history:
        yield (
            "Rejected applicants",
            "The model saw only booked loans. Its PDs are untested, and may be too low, for the "
            "applicants whom the lender declined.",
        )
    if study.model.horizon.kind == "as_flagged":
        yield (
            "Horizon",
            "The span of the default flag is unknown, so the PD may not cover 12 months.",
        )
    yield (
        "Economic cycle",
        "The PDs reflect the period that the file covers. They are not calibrated to a long-run "
        "default rate, and have no margin of conservatism.",
    )
    unpriced, inputs = study.default.without_pricing, study.model.pd_inputs[study.default.chosen]
    if unpriced and (names := [name for name in unpriced.columns if name in inputs]):
        text = f"The model reads {format_list(names)}, which a new applicant does not yet have."
        yield "Lender's assessment", text
    if not study.validation.fairness:
        yield "Fair lending", "No protected attribute was found, so adverse impact was not tested."


def _check_card(study: StudySections) -> Iterator[Limitation]:
    variables = study.tested_scorecard.variables
    for sample in list_held_out_samples(study):
        label = SAMPLE_LABELS[sample].lower().replace(" ", "-")
        weak = [
            name
            for name, variable in variables.items()
            if compute_sample_iv(variable, sample) < _MIN_RETAINED_IV * variable.information_value
        ]
        shifted = [x for x in variables if compute_sample_psi(variables[x], sample) >= MODERATE_PSI]
        findings = {
            f"the information value is under {_MIN_RETAINED_IV:.0%} of that in training": weak,
            f"the PSI is {MODERATE_PSI} or more": shifted,
        }
        for finding, names in findings.items():
            text = f"In the {label} sample, {finding} for {format_list(names, _MAX_NAMES)}."
            yield from [("Scorecard", text)] * bool(names)
    largest = max(study.scorecard.ratings, key=lambda rating: rating.share)
    if largest.share > _MAX_RATING_SHARE:
        share = format_percent(largest.share, 0)
        yield "Ratings", f"Rating {largest.rating} holds {share} of the loans."
    card = study.scorecard.single_variables
    if names := [name for name, variable in card.items() if not variable.bins[-1].loans]:
        yield (
            "Missing values",
            f"No loan lacked {format_list(names, _MAX_NAMES)}, so the points for a missing value "
            "there rest on no evidence.",
        )
