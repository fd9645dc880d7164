"""Read a history's loans at the reporting date, for a model that was fitted on a history."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright._runtime.progress import Progress
from loanwright.credit.book.statuses import BEHIND_DAYS
from loanwright.credit.history.panel import State
from loanwright.credit.model import CreditModel
from loanwright.credit.positions.assumptions import Assumptions, compute_undrawn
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
from loanwright.credit.scoring.histories import (
    CARRIED_NOTE,
    NO_HISTORY,
    CurrentLoans,
    HistoryReader,
)
from loanwright.credit.survival.dynamic_projection import MAX_LTV_RATIO
from loanwright.credit.survival.loss_sums import compute_effective_rate
from loanwright.credit.tape.exclusions import Exclusion, label_exclusions
from loanwright.io.names import require_column
from loanwright.io.options import ReadOptions
from loanwright.io.rows import get_numbers_or_nan, to_month_index
from loanwright.io.sources import Source

_LGD_KNOT_COUNT = 21
_TAPE_OPTIONS = ("refreshed", "roles", "running", "written_off", *ROLL_RATE_OPTIONS.values())


class PanelReader:
    has_ids = True
    roll_rates = None
    """A history's hazards are fitted by arrears bucket, and need no roll rates."""

    def __init__(
        self,
        model: CreditModel,
        options: PositionOptions,
        reading: ReadOptions,
        related: RelatedSources | None,
        assumptions: Assumptions,
    ) -> None:
        self._reader = HistoryReader(model, options.build_score_options("pd"), reading, related)
        self.options, self.assumptions = options, assumptions
        for name in (
            name for name in _TAPE_OPTIONS if getattr(options, name) not in (None, (), {})
        ):
            raise LoanwrightError(
                t"{OptionRef(name)} is for a model of a tape. This model reads a history as its "
                t"study did, so omit it."
            )

    @property
    def notes(self) -> list[str]:
        return self._reader.file_notes

    def read_batches(
        self, source: Source, history: Source | None, progress: Progress
    ) -> Iterator[LoanBatch]:
        return map(self._build_batch, self._reader.read_loans(source, history, progress))

    def _build_batch(self, loans: CurrentLoans) -> LoanBatch:
        assumptions, hazards = self.assumptions, self._reader.history.hazards
        is_open = loans.exclusion.is_null().to_numpy()
        exclusion = label_exclusions(
            {
                Exclusion.WRITTEN_OFF: loans.state == State.WRITTEN_OFF,
                Exclusion.REPAID: (loans.exclusion == State.CLOSED.label)
                .fill_null(False)
                .to_numpy(),
                Exclusion.UNREPORTED: ~is_open,
            }
        )
        balance = assumptions.fill_exposure(loans.balance, is_open)
        is_absent = loans.exclusion.eq_missing(NO_HISTORY).to_numpy()
        assumptions.record("of the tape with no row in the history left out", is_absent)
        assumptions.record("scored without the tape, which lacks them", is_open & loans.lacks_tape)
        assumptions.record(CARRIED_NOTE, loans.is_carried)
        is_defaulted = loans.state == State.DEFAULT
        is_performing = is_open & ~is_defaulted & ~np.isnan(balance)
        has_maturity, layout = ~np.isnan(loans.remaining_months), self._reader.history.layout
        silence = to_month_index(loans.as_of) - get_numbers_or_nan(loans.frame, layout.keys.period)
        note = "in default with no recent row and no resolution date, kept at the last balance"
        assumptions.record(note, is_open & is_defaulted & (silence >= layout.step))
        undrawn = compute_undrawn(loans.credit_limit, balance) * is_performing
        projection = loans.build_projection(hazards, self.options.life)
        bucket, life = projection.bucket, projection.month_count[~has_maturity].max(initial=0)
        note = f"with no maturity projected for up to {life} months ({OptionRef('life')})"
        assumptions.record(note, is_performing & ~has_maturity)
        amortises = (loans.remaining_months > 0) & ~(loans.credit_limit > 0)
        monthly_rate = assumptions.fill_rate(_read_monthly_rate(loans), is_performing)
        projection = replace(
            projection,
            balance=balance,
            converted_limit=assumptions.convert_limit(
                undrawn, loans.conversion_factor, is_performing
            ),
            monthly_rate=monthly_rate,
            payment_count=np.where(amortises, np.ceil(loans.remaining_months) + bucket, 1),
            balloon=np.where(amortises, _compute_balloon_share(loans, bucket), 1),
            lgd_factors=self._compute_lgd_factors(loans),
        )
        positions = Positions(
            *(is_defaulted, loans.is_forborne, loans.days_past_due, loans.months_since_cure),
            *(balance, undrawn, assumptions.fill_lgd(loans.lgd, balance, is_open)),
        )
        frame = build_loan_frame(
            loans.ids,
            exclusion,
            positions,
            self._read_segments(loans),
            warnings=loans.scores.get_column("warnings", default=None),
        )
        missing = np.full(len(balance), np.nan)
        collection = build_collection_frame(
            np.ceil(loans.days_past_due / BEHIND_DAYS), missing, missing
        )
        return LoanBatch(loans.as_of, frame, projection, collection)

    def _compute_lgd_factors(self, loans: CurrentLoans) -> Floats:
        """Return how the LGD moves with the LTV, where collateral covers the balance."""
        workouts, count = self._reader.history.workouts, len(loans.ltv)
        if not (workouts and workouts.collateral) or self.assumptions.lgd is not None:
            return np.ones((count, 1))
        rate = np.nan_to_num(loans.annual_rate / 12, nan=workouts.monthly_rate)
        shares, elapsed = np.linspace(0, MAX_LTV_RATIO, _LGD_KNOT_COUNT), np.full(count, -1)
        lgds = np.column_stack([workouts.compute_lgd(rate, loans.ltv * x, elapsed) for x in shares])
        return np.asarray(lgds / np.maximum(lgds[:, shares == 1], 1e-300))

    def _read_segments(self, loans: CurrentLoans) -> dict[str, pl.Series]:
        frame, grade = loans.frame, self._reader.history.layout.roles.get(Role.GRADE)
        segments = build_segments(to_month_index(loans.as_of) - loans.age, loans.schedules)
        segments |= {Role.GRADE.value: frame[grade]} if grade and grade in frame else {}
        names = (
            require_column(name, frame.columns, "column of the model") for name in self.options.by
        )
        return segments | {name: frame[name] for name in names}


def _read_monthly_rate(loans: CurrentLoans) -> Floats:
    """Return today's rate, unless it is a flat rate or only the instalment implies one."""
    rate = loans.annual_rate / 12
    if not (schedules := loans.schedules):
        return rate
    effective = compute_effective_rate(schedules)
    is_implied = np.isnan(rate) & (effective > 0) | np.asarray(schedules.schedule.is_flat)
    return np.where(is_implied, effective, rate)


def _compute_balloon_share(loans: CurrentLoans, bucket: Ints) -> Floats | float:
    """Return the balloon as a share of the balance that the schedule gives today."""
    if not (schedules := loans.schedules):
        return 0.0
    unpaid = np.nan_to_num(loans.remaining_months + bucket) / schedules.period.months
    scheduled = schedules.schedule.compute_balance((schedules.term - unpaid).clip(0))
    return np.asarray(schedules.schedule.balloon / np.maximum(scheduled, 1e-9)).clip(0, 1)
