"""Loans at the reporting date, in the form that tapes and histories share."""

import datetime as dt
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Mask
from loanwright.credit.book.schedules import LoanSchedules
from loanwright.credit.history.panel import State, classify_arrears, label_states
from loanwright.credit.survival.loss_sums import OpenLoanProjection
from loanwright.credit.tape.exclusions import Exclusion

SEGMENT_PREFIX = "segment_"


@dataclass(frozen=True)
class Positions:
    """What staging and measurement read of each loan. A number is NaN if it is not known."""

    is_defaulted: Mask
    is_forborne: Mask
    days_past_due: Floats
    months_since_cure: Floats
    exposure: Floats
    undrawn: Floats
    lgd: Floats


@dataclass(frozen=True)
class LoanBatch:
    as_of: dt.date
    loans: pl.DataFrame
    """`id`, `exclusion`, `row_hash`, `warnings`, the fields of `Positions`, and the segments."""
    projection: OpenLoanProjection
    """The projection of each row of `loans`, which is valid where that is performing."""
    collection: pl.DataFrame
    """What dates each loan's next cash: see `build_collection_frame`."""

    def split(self, row_count: int) -> Iterator[LoanBatch]:
        for start in range(0, self.loans.height, row_count):
            rows = np.arange(start, min(start + row_count, self.loans.height))
            yield replace(
                self,
                loans=self.loans.slice(start, row_count),
                projection=self.projection.take(rows),
                collection=self.collection.slice(start, row_count),
            )


def build_loan_frame(
    ids: pl.Series,
    exclusion: pl.Series,
    positions: Positions,
    segments: Mapping[str, pl.Series],
    row_hash: pl.Series | None = None,
    warnings: pl.Series | None = None,
) -> pl.DataFrame:
    state = classify_arrears(positions.days_past_due)
    state[positions.is_defaulted] = State.DEFAULT
    arrears = label_states(state)
    columns = {field.name: getattr(positions, field.name) for field in fields(positions)}
    columns |= {SEGMENT_PREFIX + key: x for key, x in {"arrears": arrears, **segments}.items()}
    has_no_exposure = exclusion.is_null() & pl.Series(np.isnan(positions.exposure))
    return pl.DataFrame({"id": ids, **columns}, nan_to_null=True).with_columns(
        exclusion=exclusion.set(has_no_exposure, Exclusion.NO_EXPOSURE.value),
        row_hash=pl.lit(row_hash, pl.UInt64),
        months_since_cure=pl.when(~pl.col("is_defaulted")).then("months_since_cure"),
        warnings=pl.lit(warnings, pl.String),
    )


def build_collection_frame(
    unpaid_months: Floats, accrued_share: Floats, written_off: Floats
) -> pl.DataFrame:
    """`accrued_share` is the share of a period since the last due date, or NaN."""
    columns = {"unpaid_months": unpaid_months, "accrued_share": accrued_share}
    return pl.DataFrame(columns | {"written_off": written_off}, nan_to_null=True)


def build_segments(issue_month: Floats, schedules: LoanSchedules | None) -> dict[str, pl.Series]:
    """Return each loan's year of issue, and its term in months."""
    numbers = {"vintage": issue_month // 12}
    numbers |= {"term": np.rint(schedules.months)} if schedules else {}
    return {name: pl.Series(x, nan_to_null=True).cast(pl.Int64) for name, x in numbers.items()}
