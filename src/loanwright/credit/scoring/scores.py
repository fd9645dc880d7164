"""Compute the output columns for batches of typed and checked applicants."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import make_unknown_choice_error
from loanwright._runtime.fingerprints import FINGERPRINT_KEY
from loanwright._runtime.parallel import parallel_map
from loanwright._runtime.progress import Progress, ignore_progress
from loanwright.credit.book.loan_state import LoanState, RollRates
from loanwright.credit.decision.approval import approve_loans
from loanwright.credit.model import CreditModel
from loanwright.credit.options import ScoreOptions
from loanwright.credit.pd.calibration import Calibration
from loanwright.credit.returns.model import summarise_distribution
from loanwright.credit.scorecard.ratings import assign_ratings
from loanwright.credit.scoring.applicants import ApplicantBatch, ApplicantReader
from loanwright.credit.scoring.roll_rates import add_roll_rates
from loanwright.credit.survival.model import TimingModel
from loanwright.credit.survival.projection import LoanProjection, TermBatch
from loanwright.io.rows import Labels, Rows
from loanwright.io.sources import Source

type Output = NDArray[Any] | Labels | pl.Series

DECISIONS = ("decline", "approve", "refer")
_ROWS_PER_BLOCK = 25_000
_GRADE_OUTPUTS = ("conservative", "grade")
_OUTPUT_ORDER = ("pd", "ead", "lgd", "expected", "pd_", "remaining", "return", "p_", "npv", "break")
"""The prefixes of the numeric outputs. The last that matches a name gives its position."""


def score_batches(
    reader: ApplicantReader, applicants: Source, progress: Progress = ignore_progress
) -> Iterator[pl.DataFrame]:
    scored_count = 0
    for batch in add_roll_rates(reader, reader.read_batches(applicants)):
        if scored_count:
            progress(f"Scoring a long file: {scored_count:,} rows done")
        scored_count += (height := batch.rows.height)
        score_block = partial(_score_rows, reader.model, reader.options, batch)
        if height < _ROWS_PER_BLOCK:
            frame = score_block(slice(height))
        else:
            count = 2 * -(-height // (2 * _ROWS_PER_BLOCK))
            bounds = pairwise(index * height // count for index in range(count + 1))
            frame = pl.concat(parallel_map(score_block, starmap(slice, bounds)), rechunk=False)
        yield frame.insert_column(0, batch.ids)


def _score_rows(
    model: CreditModel, options: ScoreOptions, batch: ApplicantBatch, block: slice
) -> pl.DataFrame:
    warnings = None if batch.warnings is None else batch.warnings[block]
    state = batch.state and batch.state.take(block)
    rows = batch.rows.take(block)
    outputs = compute_outputs(model, options, rows, warnings, state, batch.roll_rates)
    return pl.DataFrame([_convert_to_series(*item) for item in outputs.items()])


def compute_outputs(
    model: CreditModel,
    options: ScoreOptions,
    rows: Rows,
    warnings: pl.Series | None,
    state: LoanState | None = None,
    roll_rates: RollRates | None = None,
) -> dict[str, Output]:
    """Return the columns of `score` besides `id`, for checked `rows` with their `warnings`."""
    pd_model, calibration = model.default, model.calibration
    x = pd_model.build_matrix(rows, using := options.using or pd_model.chosen)
    log_odds, scores = pd_model.get_model(using).predict(x), {}
    if options.needs_all_models:
        scores = _score_losses(model, rows, state, roll_rates, pd_model.scale(log_odds), options)
    elif options.has_output("pd"):
        scores = {"pd": model.compute_pd(rows, pd_model.scale(log_odds), using)}
    outputs: dict[str, Output] = {
        name: scores[name] for name in sorted(scores, key=_get_output_order)
    }
    if model.cutoff is not None and options.has_output("decision"):
        decision = approve_loans(scores["pd"], scores.get("npv"), model.cutoff).astype(np.intp)
        if warnings is not None:
            decision[warnings.is_not_null().to_numpy()] = DECISIONS.index("refer")
        outputs["decision"] = Labels(decision, DECISIONS)
    score = model.scale.to_score(log_odds)
    outputs["score"] = score.astype(np.int64)
    if model.ratings is not None and options.has_output("rating"):
        outputs["rating"] = assign_ratings(score, model.ratings)
    if calibration and calibration.output_names and options.has_output(*_GRADE_OUTPUTS):
        outputs |= _score_grades(calibration, scores[calibration.pd_column])
    if model.reasons and options.has_output("reason"):
        ranked = model.reasons.rank_reasons(using, rows, pd_model.compute_contributions(x, using))
        tables = {"reason": tuple(model.reasons.texts[using][0])}
        if options.has_reason_codes:
            tables["reason_code"] = tuple(model.reasons.keys[using])
        for stem, texts in tables.items():
            for rank, indices in enumerate(ranked, 1):
                outputs[f"{stem}_{rank}"] = Labels(indices, texts)
    constant = np.zeros(rows.height, np.uint8)
    outputs["warnings"] = Labels(constant, (None,)) if warnings is None else warnings
    if options.has_output(FINGERPRINT_KEY):
        outputs[FINGERPRINT_KEY] = Labels(constant, (model.fingerprint,))
    if not options.outputs:
        return outputs
    if unknown := [name for name in options.outputs if name not in outputs]:
        every_output = options.replace(only=(), reason_codes=True)
        first_state = state and state.take(slice(1))
        available = compute_outputs(model, every_output, rows.take(slice(1)), None, first_state)
        raise make_unknown_choice_error("score", unknown[0], available)
    return {name: values for name, values in outputs.items() if name in options.outputs}


def _convert_to_series(name: str, values: Output) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if not isinstance(values, Labels):
        return pl.Series(name, values, nan_to_null=True)
    if len(values) < len(values.levels):
        return pl.Series(name, [values.levels[index] for index in values.codes], pl.String)
    texts = pl.Series(name, values.levels, pl.String)
    # Unlike `gather`, indexing starts no query.
    return texts[values.codes] if len(texts) > 1 else texts.new_from_index(0, len(values))


def _score_grades(calibration: Calibration, pd: Floats) -> dict[str, Output]:
    conservative_pd = calibration.compute_conservative_pd(pd)
    outputs: dict[str, Output] = {"conservative_pd": conservative_pd}
    if calibration.grades:
        index = calibration.assign_grades(conservative_pd)
        outputs["grade"] = Labels(index, tuple(grade.name for grade in calibration.grades))
        outputs["grade_pd"] = calibration.grade_pds[index]
    return outputs


def _score_losses(
    model: CreditModel,
    rows: Rows,
    state: LoanState | None,
    roll_rates: RollRates | None,
    window_pd: Floats,
    options: ScoreOptions,
) -> dict[str, Floats]:
    scores = {} if model.timing else {"pd": model.compute_pd(rows, window_pd, options.using)}
    if model.exposure:
        scores["ead"] = model.exposure.predict(rows)
    if model.severity:
        scores["lgd"] = model.severity.predict(rows)
    if model.timing:
        projection = model.build_projection(rows, window_pd, scores.get("lgd"), options.using)
        scores |= _score_paths(model, model.timing, projection, rows, options)
        if state:
            projection = projection.replace_roll_rates(roll_rates) if roll_rates else projection
            remaining = projection.project_remaining(state)
            scores |= {"remaining_pd": remaining.pd, "remaining_pd_12m": remaining.pd_12m}
            scores["remaining_prepayment"] = remaining.prepayment
            scores["remaining_balance"] = remaining.balance
            if model.severity:
                scores["remaining_loss"] = remaining.exposure * projection.lgd
    if "ead" in scores and "lgd" in scores:
        scores["expected_loss"] = scores["pd"] * scores["ead"] * scores["lgd"]
    return scores


def _score_paths(
    model: CreditModel,
    timing: TimingModel,
    projection: LoanProjection,
    rows: Rows,
    options: ScoreOptions,
) -> dict[str, Floats]:
    returns, calibrated_months = model.returns, model.calibration and model.calibration.months
    horizons = sorted({12, calibrated_months or 12, *options.months})
    network = returns.predict_network(options.returns, rows) if returns else None

    def score_batch(batch: TermBatch) -> dict[str, Floats]:
        pd = projection.pd[batch.rows]
        scores = {f"pd_{months}m": np.minimum(batch.compute_pd(months), pd) for months in horizons}
        if timing.gives_exposure:
            scores["ead"] = batch.compute_ead()
        if returns and timing.schedule_rules.rate_column in rows:
            needs_npv = options.has_output("npv", "decision")
            amounts = {"npv": returns.compute_npv(batch)} if needs_npv else {}
            if network is None and options.has_output("return", "p_"):
                mixture = returns.payouts.build_distribution(batch)
                amounts |= summarise_distribution(mixture, options.quantiles)
            is_priced = projection.schedules.is_priced[batch.rows]
            scores |= {name: np.where(is_priced, amounts[name], np.nan) for name in amounts}
        return scores

    scores = {"pd": projection.pd}
    prefixes = "pd_", "ead", "expected", "return", "p_", "npv", "decision", *_GRADE_OUTPUTS
    if options.has_output(*prefixes):
        scores |= projection.project(score_batch)
    if returns and options.has_output("break"):
        scores["break_even_rate"] = returns.compute_break_even_rates(projection, rows)
    if network is not None:
        scores |= summarise_distribution(network, options.quantiles)
    return scores


@cache
def _get_output_order(name: str) -> int:
    return max(index for index, prefix in enumerate(_OUTPUT_ORDER) if name.startswith(prefix))
