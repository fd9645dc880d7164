"""Read a tape in batches, for a model that was fitted on one row for each loan."""

import datetime as dt
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright.calendar import Period
from loanwright.credit.book.loan_state import RollRates
from loanwright.credit.book.schedules import LoanSchedules
from loanwright.credit.model import CreditModel
from loanwright.credit.positions import untimed
from loanwright.credit.positions.assumptions import Assumptions, TapeBatch, compute_undrawn
from loanwright.credit.positions.batch import (
    LoanBatch,
    Positions,
    build_collection_frame,
    build_loan_frame,
    build_segments,
)
from loanwright.credit.positions.options import ROLL_RATE_OPTIONS, PositionOptions
from loanwright.credit.related.sources import RelatedSources
from loanwright.credit.roles import Role
from loanwright.credit.scoring.applicants import ApplicantBatch, ApplicantReader
from loanwright.credit.scoring.ids import find_id_column
from loanwright.credit.scoring.inputs import create_audit
from loanwright.credit.survival.dynamic_projection import DynamicProjection
from loanwright.credit.survival.loss_sums import OpenLoanProjection
from loanwright.credit.survival.tape_projection import TapeProjection
from loanwright.credit.tape.arrears import (
    ArrearsProfile,
    RollRateEstimate,
    estimate_roll_rates,
)
from loanwright.credit.tape.arrears_profile import (
    count_arrears,
    count_missed_months,
    date_late_loans,
)
from loanwright.credit.tape.positions import (
    find_tape_roles,
    read_positions,
    read_role_columns,
)
from loanwright.io.inputs.matching import read_input
from loanwright.io.names import require_column
from loanwright.io.options import ReadOptions
from loanwright.io.raw import RawTable
from loanwright.io.reader import convert_table
from loanwright.io.rows import Rows, as_floats, get_numbers_or_nan, to_month_index
from loanwright.io.sources import Source


class TapeReader:
    def __init__(
        self,
        model: CreditModel,
        options: PositionOptions,
        reading: ReadOptions,
        related: RelatedSources | None,
        assumptions: Assumptions,
    ) -> None:
        self.model, self.options, self.reading = model, options, reading
        self.assumptions, self.has_ids = assumptions, True
        self._applicants = ApplicantReader(
            model, options.build_score_options("remaining_pd"), reading, related
        )
        self._using = model.resolve_pd_model(options.using)
        self._refreshed = {
            column: require_column(name, model.pd_inputs[self._using], "input of the PD model")
            for column, name in options.refreshed.items()
        }
        self._refreshed_audit = create_audit(model, self._refreshed.values(), options.using)
        self._roles: dict[str, str] = {}
        self._profiles: list[ArrearsProfile] = []
        self._roll_rate_notes: list[str] = []
        self.roll_rates: RollRateEstimate | None = None

    @property
    def notes(self) -> list[str]:
        columns = ", ".join(f"{role} is {name!r}" for role, name in self._roles.items())
        notes = [f"In the tape, {columns} ({OptionRef('roles')})."] if columns else []
        notes += self._refreshed_audit.describe_warnings("with an unusable refreshed input")
        return [*notes, *self._roll_rate_notes, *self._applicants.notes]

    def read_batches(self, source: Source) -> Iterator[LoanBatch]:
        """The roll rates depend on the whole tape, so it is read before the first batch."""
        tape = self._applicants.read_batches(source, keeps_cells=True)
        batches = deque(map(self._build_batch, tape))
        if not self.options.trust_scale:
            self._refreshed_audit.check_file()
        while batches:
            self.roll_rates = self.roll_rates or self._estimate_roll_rates()
            yield _apply_roll_rates(batches.popleft(), self.roll_rates.rates)

    def _estimate_roll_rates(self) -> RollRateEstimate:
        profile = ArrearsProfile(*np.sum(self._profiles, axis=0))
        studied = self.model.timing.hazards.roll_rates if self.model.timing else RollRates()
        overrides = {name: getattr(self.options, x) for name, x in ROLL_RATE_OPTIONS.items()}
        estimate = estimate_roll_rates(profile, studied, overrides)
        self._roll_rate_notes = self.assumptions.record_roll_rates(estimate, profile)
        return estimate

    def _build_batch(self, batch: ApplicantBatch) -> LoanBatch:
        model, options, assumptions, raw = self.model, self.options, self.assumptions, batch.raw
        assert raw
        self.has_ids = bool(find_id_column(model.id_column, tuple(raw.frame.columns)))
        self._roles = find_tape_roles(model, raw.frame.columns, options.roles)
        frame, segments = self._read_columns(raw)
        rows, missing = self._refresh_inputs(batch.rows, raw), np.full(raw.frame.height, np.nan)
        pds = [model.predict_booked_pd(rows, self._using)]
        pds += [model.predict_booked_pd(batch.rows, self._using)] if self._refreshed else []
        lgd = model.severity.predict(rows) if model.severity else missing
        loans = model.build_projection(rows, pds[0], lgd, self._using) if model.timing else None
        file_date = batch.as_of or options.as_of or dt.date.today()
        schedules = loans.schedules if loans else None
        segments = build_segments(get_numbers_or_nan(frame, Role.ISSUED), schedules) | segments
        labels = options.running, options.written_off
        tape = read_positions(frame, model, schedules, file_date, *labels)
        is_open = tape.exclusion.is_null().to_numpy()
        table = raw.frame, self._roles, frame
        assumptions.check_tape(
            TapeBatch(model, options, *table, schedules, tape, is_first=not raw.rows_before)
        )
        missed_months = count_missed_months(frame, tape.state, loans)
        self._profiles.append(count_arrears(batch.ids, tape, missed_months, loans))
        as_of = self._resolve_date(batch.as_of, is_open)
        amount = get_numbers_or_nan(frame, Role.AMOUNT)
        balance = assumptions.fill_from_terms(tape.balance, amount, loans, tape.state, is_open)
        is_performing = is_open & ~tape.is_defaulted & ~np.isnan(balance)
        limit = get_numbers_or_nan(frame, Role.CREDIT_LIMIT)
        undrawn = compute_undrawn(limit, balance) * is_performing
        converted = assumptions.convert_limit(undrawn, missing, is_performing)
        projection: OpenLoanProjection
        if loans and model.timing:
            note = "with no issue date taken as new"
            assumptions.record(note, is_performing & np.isnan(tape.state.age))
            original = (
                model.build_projection(batch.rows, pds[1], lgd, self._using) if pds[1:] else None
            )
            loans, rate = assumptions.fill_schedule_rate(loans, is_performing)
            state = date_late_loans(tape.state, missed_months)
            projection = TapeProjection(loans, original, state, balance, converted, rate)
        else:
            spans = model.horizon, options.life
            assumptions.record(untimed.describe_assumption(*spans), is_performing)
            rate = assumptions.fill_rate(missing, is_performing)
            pds = [model.compute_pd(rows, pd, self._using) for pd in pds]
            projection = untimed.build_untimed_projection(
                (pds[0], pds[-1]), tape.state, (balance, converted), rate, *spans
            )
        positions = Positions(
            *(tape.is_defaulted, tape.is_forborne, tape.days_past_due, tape.months_since_cure),
            *(balance, undrawn, assumptions.fill_lgd(lgd, balance, is_open)),
        )
        # Rows with one id are one loan if they agree on its terms and its state.
        used = {*self._roles.values(), *(model.timing.list_columns() if model.timing else ())}
        columns = [raw.frame[name] for name in raw.frame.columns if name in used]
        row_hash = pl.DataFrame(columns or [batch.ids]).hash_rows()
        facts = batch.ids, tape.exclusion, positions, segments, row_hash
        collection = build_collection_frame(
            tape.unpaid_months, _compute_accrued_share(frame, schedules, as_of), tape.written_off
        )
        return LoanBatch(as_of, build_loan_frame(*facts, batch.warnings), projection, collection)

    def _read_columns(self, raw: RawTable) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
        """Return the columns that have roles, under those names, and the segments."""
        by = [require_column(name, raw.frame.columns) for name in self.options.by]
        frame, segments = read_role_columns(raw, self._roles, self.model, self.reading, by)
        grades = {Role.GRADE.value: frame[Role.GRADE]} if Role.GRADE in frame else {}
        return frame, grades | segments

    def _refresh_inputs(self, rows: Rows, raw: RawTable) -> Rows:
        """Return `rows` with today's value of each refreshed input, where the file has one."""
        for column, name in self._refreshed.items():
            cells = raw.frame[require_column(column, raw.frame.columns)]
            table = replace(raw, frame=cells.fill_null(raw.frame[name]).alias(name).to_frame())
            typed = convert_table(table, self.reading.extract_notation(), self.model.rules)
            parsed = {name: read_input(typed, name, self.model.inputs[name])}
            values, _ = self._refreshed_audit.check_batch(
                rows.height, parsed, self._refreshed_audit.inputs.keys() - {name}
            )
            rows = rows.with_column(name, values[name])
        return rows

    def _resolve_date(self, file_date: dt.date | None, is_open: Mask) -> dt.date:
        """Return the reporting date, given the date that the file's own events show."""
        requested, option = self.options.as_of, OptionRef("as_of")
        if requested and file_date and to_month_index(file_date) > to_month_index(requested):
            raise LoanwrightError(
                t"{option} is {requested}, but the tape has events up to {file_date}, and does not "
                t"show the balances of an earlier date. Give that date's tape, or omit {option}."
            )
        if requested and file_date and to_month_index(file_date) < to_month_index(requested):
            note = f"taken at the balances and arrears of {file_date}, the tape's last payment date"
            self.assumptions.record(note, is_open)
        needs_date = self.model.timing and Role.ISSUED in self._roles and is_open.any()
        if needs_date and not (requested or file_date):
            raise LoanwrightError(
                t"No status in the tape marks a loan as active, so the reporting date cannot be "
                t"inferred. Give the date of its balances: {OptionRef('as_of', 'YYYY-MM-DD')}."
            )
        study_date = self.model.timing.as_of if self.model.timing else None
        if not (day := requested or file_date):
            day = study_date or dt.date.today()
            self.assumptions.record(
                f"reported at {day}, as the tape has no date ({option})", is_open
            )
        return day


def _apply_roll_rates(batch: LoanBatch, rates: RollRates) -> LoanBatch:
    if isinstance(projection := batch.projection, TapeProjection):
        loans = projection.loans.replace_roll_rates(rates)
        return replace(batch, projection=replace(projection, loans=loans))
    assert isinstance(projection, DynamicProjection)
    return replace(batch, projection=replace(projection, hazards=untimed.build_hazards(rates)))


def _compute_accrued_share(
    frame: pl.DataFrame, schedules: LoanSchedules | None, as_of: dt.date
) -> Floats:
    """Return the share of a period since each loan's last due date; NaN if that is not known."""
    if Role.ISSUED not in frame or not schedules:
        return np.full(frame.height, np.nan)
    issued, period = frame[Role.ISSUED], schedules.period
    if period is not Period.MONTH:
        return (period.to_positions(pl.Series([as_of])) - period.to_positions(issued) + 1e-9) % 1
    day = as_floats(issued.dt.day())
    # A file that gives only months has every date on day 1.
    if as_of.day > 1 and not (day > 1).any():
        return np.full(frame.height, np.nan)
    # At a month's end, every due day of that month has passed, as the 30th has on 28 February.
    as_of_day = 30 if (as_of + dt.timedelta(1)).day == 1 else as_of.day
    return np.asarray((as_of_day - np.minimum(day, 30)) % 30 / 30)
