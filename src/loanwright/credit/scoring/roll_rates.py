"""Give a file's loans in arrears the roll rates that `value` and `provision` estimate from it."""

import datetime as dt
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from loanwright._runtime.exceptions import format_count
from loanwright.credit.book.loan_state import RollRates
from loanwright.credit.book.statuses import CURRENT
from loanwright.credit.scoring.applicants import ApplicantBatch, ApplicantReader
from loanwright.credit.survival.projection import LoanProjection
from loanwright.credit.tape.positions import find_readable_roles, read_positions, read_role_columns
lazy from loanwright.credit.tape.arrears import ArrearsProfile, estimate_roll_rates
lazy from loanwright.credit.tape.arrears_profile import (
    count_arrears,
    count_missed_months,
    date_late_loans,
)


def add_roll_rates(
    reader: ApplicantReader, batches: Iterable[ApplicantBatch]
) -> Iterator[ApplicantBatch]:
    """Yield `batches`. The first active loan in arrears causes one more pass over the file."""
    rates = None
    for batch in batches:
        state = batch.state
        if not (state and batch.as_of and (state.is_active & (state.arrears != CURRENT)).any()):
            yield batch
            continue
        rates = rates or _estimate_file_rates(reader, batch.as_of)
        frame, loans = _read_tape(reader, batch)
        state = date_late_loans(state, count_missed_months(frame, state, loans))
        yield replace(batch, state=state, roll_rates=rates)


def _estimate_file_rates(reader: ApplicantReader, as_of: dt.date) -> RollRates:
    assert reader.timing

    def count_batch(batch: ApplicantBatch) -> ArrearsProfile:
        frame, loans = _read_tape(reader, batch)
        tape = read_positions(frame, reader.model, loans.schedules, as_of)
        return count_arrears(batch.ids, tape, count_missed_months(frame, tape.state, loans), loans)

    profiles = reader.map_batches(count_batch, reader.timing.list_columns())
    profile = ArrearsProfile(*np.sum(profiles, axis=0))
    estimate = estimate_roll_rates(profile, reader.timing.hazards.roll_rates, {})
    if names := [name for name, source in estimate.sources.items() if source == "tape"]:
        loan_count = int(sum(getattr(profile, name).sum() for name in names))
        note = "in arrears given the roll rates that this file shows"
        reader.layout_notes.append(f"{format_count(loan_count, 'loan')} {note}.")
    return estimate.rates


def _read_tape(
    reader: ApplicantReader, batch: ApplicantBatch
) -> tuple[pl.DataFrame, LoanProjection]:
    """Return the columns by role, and a projection that gives only schedules and timing."""
    assert reader.timing and batch.raw
    roles = find_readable_roles(batch.raw, reader.model, reader.reading, batch.columns)
    frame, _ = read_role_columns(batch.raw, roles, reader.model, reader.reading, (), batch.columns)
    return frame, reader.timing.build_baseline_projection(batch.rows, np.zeros(frame.height))
