"""The stages of a validation, in order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count
from loanwright._runtime.parallel import parallel_map
from loanwright.credit.book.statuses import Outcome, list_labels
from loanwright.credit.roles import Role
from loanwright.credit.validation.columns import ScoreColumn, ScoreReading, read_score_column
from loanwright.credit.validation.common_sample import build_common_sample, index_periods
from loanwright.credit.validation.lights import assign_lights, find_worst_light
from loanwright.credit.validation.measurement import (
    CommonSample,
    MeasuredScore,
    ScoreInput,
    measure_score,
)
from loanwright.credit.validation.options import ValidationOptions
from loanwright.credit.validation.results import (
    MissingScores,
    ScoreStability,
    ScoreValidation,
    SwapSet,
    ValidationSummary,
)
from loanwright.credit.validation.sample import ValidationSample
from loanwright.credit.validation.saved_models import ModelScores
from loanwright.credit.validation.stability import compare_with_reference, compare_with_training
from loanwright.credit.validation.swap_sets import compute_swap_set
from loanwright.credit.validation.thresholds import ValidationSettings
from loanwright.features.binning.bins import format_exact
from loanwright.io.reader import TypedTable
from loanwright.reporting.formatting import format_list, format_percent
from loanwright.screening.weights import read_weights
from loanwright.training.validation import compare_aucs, describe_small_class

_APPROVAL_RATES = (0.5, 0.7, 0.9)


def run_validation(
    sample: ValidationSample,
    models: Mapping[str, ModelScores],
    reference: TypedTable | None,
    options: ValidationOptions,
    settings: ValidationSettings,
) -> ValidationSummary:
    book, cautions = sample.book, [*sample.cautions]
    weight = np.where(np.isnan(book.raw_weight), 1.0, book.raw_weight)
    known = sample.outcome, weight, sample.has_outcome, options
    read = parallel_map(lambda name: read_score_column(book.frame[name], *known), options.score)
    columns = dict(zip(options.score, read, strict=True))
    model_reading = ScoreReading("pd", is_declared=True)
    columns |= {name: ScoreColumn(model_reading, saved.pd) for name, saved in models.items()}
    is_missing = {name: sample.has_outcome & np.isnan(x.risk) for name, x in columns.items()}
    is_tested = sample.has_outcome & ~np.logical_or.reduce(list(is_missing.values()))
    _check_classes(sample, is_tested)
    periods = index_periods(book, options)
    common = build_common_sample(sample, is_tested, periods, options)
    horizon = sample.window.describe_window() if sample.window else ""
    rates = list(dict.fromkeys([options.approval_rate, *_APPROVAL_RATES]))
    stability = _StabilityInputs(weight, periods, reference, book.roles.get(Role.WEIGHT))

    def run_tests(name: str) -> tuple[MeasuredScore, str | None]:
        column, saved = columns[name], models.get(name)
        overlap = saved.estimate_overlap(is_tested) if saved else None
        is_comparable = saved.is_comparable if saved else not horizon or bool(options.window)
        score = ScoreInput(
            column.reading,
            column.risk[common.rows],
            _count_missing(column, is_missing[name], sample, weight),
            is_comparable and not sample.is_censored,
            stability.measure_stability(name, column, saved),
            saved,
            None if isinstance(overlap, str) else overlap,
        )
        return measure_score(score, common, rates), overlap if isinstance(overlap, str) else None

    results = dict(zip(columns, parallel_map(run_tests, columns), strict=True))
    measured, scores = {name: score for name, (score, _) in results.items()}, {}
    notes = [f"{name}: {note}" for name, saved in models.items() for note in saved.notes]
    for name, (score, reason) in results.items():
        scores[name] = assign_lights(score.validation, settings)
        cautions += _list_cautions(name, scores[name], columns[name].reading, horizon)
        if reason:
            notes.append(f"The overlap of {name} with its training rows is not known: {reason}.")
    no_score_count = int(np.count_nonzero(sample.has_outcome & ~is_tested))
    excluded = sample.count_exclusions() | {"a score is missing": no_score_count}
    return ValidationSummary(
        file=book.table.origin.name,
        file_rows=book.loan_count,
        rows=len(common.outcome),
        defaults=int(common.outcome.sum()),
        default_rate=float(common.outcome @ common.weight / common.weight.sum()),
        target=book.roles[Role.TARGET],
        bad=list_labels(book.status_map, Outcome.DEFAULT),
        horizon=horizon or None,
        weight=book.roles.get(Role.WEIGHT),
        borrower=None
        if common.groups is None
        else book.roles.get(Role.BORROWER, book.roles.get(Role.ID)),
        excluded={reason: count for reason, count in excluded.items() if count},
        approval_rate=options.approval_rate,
        light=find_worst_light(score.light for score in scores.values()),
        scores=scores,
        differences=compare_aucs({name: score.placements for name, score in measured.items()}),
        swap_sets=_compute_swap_sets(columns, measured, common),
        settings=settings,
        cautions=cautions,
        notes=notes,
    )


@dataclass(frozen=True)
class _StabilityInputs:
    weight: Floats
    periods: dict[str, Ints]
    reference: TypedTable | None
    weight_name: str | None

    def measure_stability(
        self, name: str, column: ScoreColumn, saved: ModelScores | None
    ) -> ScoreStability | None:
        if saved and (baseline := saved.model.baseline):
            training = baseline.scores[saved.using], baseline.row_count
            return compare_with_training(saved.points, self.weight, self.periods, *training)
        reading, reference = column.reading, None
        if self.reference and not saved:
            frame = self.reference.frame
            weight = np.ones(frame.height)
            if self.weight_name and self.weight_name in frame:
                weight = read_weights(frame[self.weight_name])
            risk = reading.convert_to_risk(reading.read_values(frame[name]))
            reference = self.reference.origin.name, risk, weight
        is_graded = reading.kind == "grade"
        return compare_with_reference(column.risk, self.weight, self.periods, is_graded, reference)


def _check_classes(sample: ValidationSample, is_tested: Mask) -> None:
    if problem := describe_small_class(sample.outcome[is_tested]):
        book = sample.book
        raise LoanwrightError(
            t"{problem} are among the {format_count(int(is_tested.sum()), 'row')} of "
            t"{book.table.origin.name} that have an outcome and every score. Use a larger file, or "
            t"check that {OptionRef('bad')} names the defaults in {book.roles[Role.TARGET]!r}."
        )


def _count_missing(
    column: ScoreColumn, is_missing: Mask, sample: ValidationSample, weight: Floats
) -> MissingScores:
    rows = np.flatnonzero(is_missing)
    rate = float(np.average(sample.outcome[rows], weights=weight[rows])) if len(rows) else None
    share = len(rows) / int(np.count_nonzero(sample.has_outcome))
    return MissingScores(len(rows), share, rate, column.reading.missing_codes)


def _compute_swap_sets(
    columns: Mapping[str, ScoreColumn], measured: Mapping[str, MeasuredScore], sample: CommonSample
) -> list[SwapSet]:
    """Compare each score with the first."""
    incumbent, *challengers = columns
    risks = {name: column.risk[sample.rows] for name, column in columns.items()}
    weights = np.array([sample.weight, sample.weight * sample.outcome])
    tasks = [
        partial(
            compute_swap_set,
            {name: (risks[name], measured[name].cutoffs[rate]) for name in (incumbent, challenger)},
            rate,
            weights,
        )
        for challenger in challengers
        for rate in sorted(measured[incumbent].cutoffs)
    ]
    return parallel_map(lambda task: task(), tasks)


def _list_cautions(
    name: str, score: ScoreValidation, reading: ScoreReading, horizon: str
) -> Iterator[str]:
    if score.overlap and score.checks["overlap"].light != "green":
        yield (
            f"About {format_percent(score.overlap.share, 0)} of these rows were used to fit "
            f"{name}, so its figures are too favourable. Test it on other loans."
        )
    if not reading.is_declared and score.auc_p_value > 0.05:
        yield (
            f"{name} does not rank significantly better than chance, so its direction is a guess. "
            f"State it with {OptionRef('higher', {name: 'safer'})} or riskier."
        )
    if score.auc < 0.5 and score.auc_p_value < 0.05:
        yield f"{name} ranks backwards: the loans that it calls safer default more often."
    if score.calibration and not score.calibration.is_comparable and horizon:
        advice = f" If it covers that span, pass {OptionRef('window', 'MONTHS')}."
        yield (
            f"The outcomes are of default {horizon}, which may not be the span of {name}, so its "
            f"calibration has no light.{advice * (score.source == 'column')}"
        )
    if reading.missing_codes and score.missing.rows:
        codes = format_list(list(map(format_exact, reading.missing_codes)))
        yield (
            f"In {name}, {codes} counts as no score. If it is a score, pass "
            f"{OptionRef('missing', {name: 'none'})}."
        )
