"""Read a tape or a history into a book to value, and list the rows that cannot be valued."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count
from loanwright._runtime.progress import Progress
from loanwright.credit.book.loan_state import LoanState
from loanwright.credit.model import CreditModel
from loanwright.credit.positions.assumptions import Assumptions, TapeBatch, compute_scheduled_share
from loanwright.credit.positions.batch import LoanBatch
from loanwright.credit.positions.options import ROLL_RATE_OPTIONS
from loanwright.credit.positions.reading import list_reading_notes, open_positions, remove_copies
from loanwright.credit.related.sources import RelatedSources
from loanwright.credit.returns.cash_flow_risk import CashFlowRisk
from loanwright.credit.roles import Role
from loanwright.credit.survival.dynamic_projection import MAX_MONTH_COUNT
from loanwright.credit.survival.loss_sums import compute_effective_rate
from loanwright.credit.survival.macro import MacroShifts
from loanwright.credit.survival.projection import LoanProjection
from loanwright.credit.tape.arrears import ArrearsProfile, RollRateEstimate
from loanwright.credit.tape.exclusions import EXCLUSION_ADVICE, Exclusion
from loanwright.credit.valuation.book import BookSource
from loanwright.credit.valuation.model_book import (
    ModelBook,
    ProjectionBasis,
    build_timeline,
    draw_keys,
)
from loanwright.credit.valuation.options import ValuationOptions
from loanwright.credit.valuation.recoveries import RecoveryTiming
from loanwright.credit.valuation.tape_checks import check_tape, find_assumed_loans
from loanwright.io.options import ReadOptions
from loanwright.io.rows import as_floats, to_month_index
from loanwright.io.sources import Source
from loanwright.reporting.formatting import format_list

_ADVICE = {
    **EXCLUSION_ADVICE,
    Exclusion.NO_EXPOSURE: "Give each a balance, or its amount, issue date and term",
}
_CLOSED = [
    reason.value for reason in (Exclusion.REPAID, Exclusion.WRITTEN_OFF, Exclusion.NOT_BOOKED)
]


@dataclass
class _ValuationAssumptions(Assumptions):
    """A price cannot rest on a guessed balance or rate, as a provision's bound can."""

    lgd_option: ClassVar[str] = "severity"
    exposure_option: ClassVar[str | None] = None

    has_default_rate: bool = False

    def record_roll_rates(self, estimate: RollRateEstimate, profile: ArrearsProfile) -> list[str]:
        if not self.has_default_rate:
            return super().record_roll_rates(estimate, profile)
        note = f"in arrears given the hazard of current loans ({OptionRef('default_rate')})"
        self.loan_counts[note] += int((profile.behind + profile.late).sum())
        return []

    def check_tape(self, batch: TapeBatch) -> None:
        if batch.is_first:
            check_tape(batch)
        for note, row_mask in find_assumed_loans(batch):
            self.record(note, row_mask)

    def _estimate_balance(
        self, amount: Floats, loans: LoanProjection | None, state: LoanState
    ) -> tuple[Floats, str]:
        if not loans:
            return np.full(len(amount), np.nan), ""
        has_terms = ~np.isnan(state.age + loans.schedules.months)
        scheduled = amount * compute_scheduled_share(loans.schedules, state)
        advice = f"If the tape has balances, pass {OptionRef('roles', {'balance': 'COL'})}"
        return np.where(has_terms, scheduled, np.nan), f"the scheduled balance. {advice}"

    def fill_schedule_rate(
        self, loans: LoanProjection, is_performing: Mask
    ) -> tuple[LoanProjection, Floats]:
        schedules, rules = loans.schedules, loans.schedules.rules
        # With no rate column, a loan's instalment implies its rate.
        is_implied = rules.rate_column is None and rules.instalment_share is not None
        is_missing = ~schedules.is_priced & (not is_implied)
        if self.annual_rate is None and rules.rate_column:
            note = (
                f"with no rate taken to pay the study's typical one ({OptionRef('interest_rate')})"
            )
            self.record(note, is_missing & is_performing)
        else:
            annual_rate = 12 * self.fill_rate(np.where(is_missing, np.nan, 0), is_performing)
            rate = annual_rate / schedules.instalments_per_year
            schedule = replace(
                schedules.schedule, rate=np.where(is_missing, rate, schedules.schedule.rate)
            )
            loans = replace(loans, schedules=replace(schedules, schedule=schedule))
        return loans, compute_effective_rate(loans.schedules)

    def fill_rate(self, monthly_rate: Floats, row_mask: Mask) -> Floats:
        if self.annual_rate is None and (is_missing := np.isnan(monthly_rate) & row_mask).any():
            raise LoanwrightError(
                t"The interest rate of {format_count(int(is_missing.sum()), 'loan')} is not known "
                t"to the model, so their cash flows cannot be derived. Give their nominal annual "
                t"rate, as in {OptionRef('interest_rate', 0.15)}."
            )
        rate = self.annual_rate or 0.0
        note = f"with no rate taken to pay {rate:.2%} ({OptionRef('interest_rate')})"
        return self._fill_missing(monthly_rate, rate / 12, row_mask, note)


def read_model_book(
    model: CreditModel,
    source: Source,
    history: Source | None,
    related: RelatedSources | None,
    options: ValuationOptions,
    reading: ReadOptions,
    progress: Progress,
) -> BookSource:
    has_default_rate = options.default_rate is not None
    for name in ROLL_RATE_OPTIONS.values():
        if has_default_rate and getattr(options, name) is not None:
            raise LoanwrightError(
                t"{OptionRef('default_rate')} replaces the hazard of loans in arrears too, so "
                t"{OptionRef(name)} would have no effect. Omit one of them."
            )
    assumptions = _ValuationAssumptions(
        lgd=options.severity, annual_rate=options.interest_rate, has_default_rate=has_default_rate
    )
    reader, stream = open_positions(
        model, source, history, related, options, reading, assumptions, progress
    )
    if not (batches := list(stream)):
        raise LoanwrightError("The file has no loans.")
    recovery = RecoveryTiming.from_model(model, options.recovery_lag, options.severity is None)
    frames = [_build_frame(batch, part, recovery) for part, batch in enumerate(batches)]
    rows = pl.concat(frames, how="vertical_relaxed", rechunk=True).with_row_index("row")
    rows = rows.with_columns(key=draw_keys(options.seed, rows.height))
    loans = rows.filter(pl.col("exclusion").is_null()).drop("exclusion")
    excluded = rows.drop_nulls("exclusion").select("row", "id", "row_hash", reason="exclusion")
    # With no open loan, the file does not show its date, from which recoveries are counted.
    if not ((loans["balance"] > 0).any() or (options.as_of and (loans["claim"] > 0).any())):
        _refuse_empty_book(model, excluded)
    servicing = model.returns.valuation.servicing if model.returns else 0.0
    roll_rates = reader.roll_rates if not has_default_rate else None
    shared = ProjectionBasis(
        projections=[batch.projection for batch in batches],
        shifts=_build_shifts(model, to_month_index(as_of := batches[0].as_of)),
        risk=_override_risk(model.cash_flow_risk or CashFlowRisk(), options),
        arrears_correlation=roll_rates.correlation if roll_rates else 0.0,
        recovery=recovery,
        timeline=build_timeline(as_of, recovery),
        servicing=servicing if options.servicing is None else options.servicing,
        options=options,
    )
    progress("Projecting the cash flows")
    book = ModelBook(loans, shared)
    unique, excluded = remove_copies(book.loans, excluded, "expected_loss")
    book = book if unique.height == loans.height else ModelBook(unique, shared)
    balance = pl.when(~pl.col("reason").is_in(_CLOSED)).then(
        rows["balance"].gather(excluded["row"])
    )
    cautions = [
        f"{format_count(count, 'row')} not valued: {reason}. {advice}."
        for reason, advice in _ADVICE.items()
        if (count := int((excluded["reason"] == reason.value).sum()))
    ]
    # The reader's notes are worded for `score`, whose decisions and returns are not computed here.
    notes = [
        note.replace(" and referred", "")
        for note in list_reading_notes(reader)
        if "get no " not in note and "taken to run for" not in note
    ]
    if undated_count := book.loans.filter(~pl.col("is_defaulted"), ~pl.col("has_due_day")).height:
        notes.append(
            f"{format_count(undated_count, 'loan')} with no known due day taken to pay next one "
            "full period after the valuation date, with no interest accrued."
        )
    if not model.cash_flow_risk:
        notes.append(
            "This model has no estimate of its correlations or of its own error, so the "
            "intervals rest on assumed ones."
        )
    figures: dict[str, float | None] = {
        "correlation": shared.risk.default.correlation,
        "prepayment_correlation": shared.risk.prepayment.correlation,
        "recovery_lag": recovery.mean_lag,
    }
    if roll_rates:
        figures |= {ROLL_RATE_OPTIONS[x]: getattr(roll_rates.rates, x) for x in roll_rates.sources}
    excluded = excluded.select("id", "reason", balance=balance)
    return BookSource(book, excluded, figures, [*cautions, *assumptions.notes], notes)


def _build_frame(batch: LoanBatch, part: int, recovery: RecoveryTiming) -> pl.DataFrame:
    """Add each loan's `claim`: its defaulted principal, times the share of recoveries to come."""
    frame, unpaid = batch.loans.hstack(batch.collection), pl.col("unpaid_months")
    uncollected = pl.lit(pl.Series(recovery.compute_uncollected(as_floats(frame["unpaid_months"]))))
    is_recovering = (pl.col("written_off") * uncollected > 0) & (pl.col("lgd") < 1)
    is_recovering &= unpaid.is_not_null() & (pl.col("exclusion") == Exclusion.WRITTEN_OFF.value)
    is_recovering = is_recovering.fill_null(False)
    status = pl.when(is_recovering).then(pl.lit("written off")).when("is_defaulted")
    return frame.with_row_index("index").with_columns(
        part=pl.lit(part),
        status=status.then(pl.lit("defaulted")).otherwise(pl.lit("performing")),
        exclusion=pl.when(~is_recovering).then("exclusion"),
        is_defaulted=pl.col("is_defaulted") | is_recovering,
        balance=pl.when(is_recovering).then(0.0).otherwise("exposure"),
        claim=pl.when(is_recovering).then("written_off").otherwise("exposure") * uncollected,
        accrued_share=pl.col("accrued_share").fill_null(0),
        has_due_day=pl.col("accrued_share").is_not_null(),
        monthly_rate=batch.projection.monthly_rate,
    )


def _refuse_empty_book(model: CreditModel, excluded: pl.DataFrame) -> None:
    counts = dict(excluded["reason"].value_counts().sort("reason").rows())
    if Exclusion.NO_EXPOSURE not in counts:
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in counts.items())
        advice = t" Recent write-offs are valued only with {OptionRef('as_of')}."
        raise LoanwrightError(
            t"No loan in the file is open with a balance above 0, so there is nothing to value"
            t"{f' ({reasons})' if reasons else ''}. Give a tape of loans that are still owed."
            t"{advice if Exclusion.WRITTEN_OFF in counts else ''}"
        )
    advice = t"Add a column 'balance', or name it, as in {OptionRef('roles', {'balance': 'COL'})}."
    if timing := model.timing:
        names = {
            "amount": timing.roles.get(Role.AMOUNT),
            "issue date": timing.roles.get(Role.ISSUED),
            "term": timing.schedule_rules.term_column,
        }
        terms = [f"{label} ({name!r})" if name else label for label, name in names.items()]
        advice += t" A balance is derived only from a loan's {format_list(terms)}."
    raise LoanwrightError(t"No open loan has a balance, or the terms to derive it. " + advice)


def _build_shifts(model: CreditModel, month: int) -> MacroShifts:
    """Return the economy of a provision with no scenario, in which a tape keeps its hazards."""
    if not (model.history and model.macro):
        return MacroShifts(*np.zeros((3, 1, MAX_MONTH_COUNT)))
    shifts = model.macro.compute_shifts(None, month, MAX_MONTH_COUNT)
    return MacroShifts(*(shift[None] for shift in shifts))


def _override_risk(risk: CashFlowRisk, options: ValuationOptions) -> CashFlowRisk:
    """A rate that the user sets has no estimation error. A set prepayment rate is also fixed."""
    default = risk.default
    if options.correlation is not None:
        default = default.replace(correlation=options.correlation)
    if options.default_rate is not None:
        default = default.replace(level_sd=0)
    if options.prepayment_rate is not None:
        risk = risk.replace(prepayment=risk.prepayment.replace(correlation=0, level_sd=0))
    return risk.replace(default=default, severity_sd=risk.severity_sd * (options.severity is None))
