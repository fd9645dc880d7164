"""Fill what a book or its model lacks from the options, and count the loans that this affects."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count
from loanwright.credit.book.loan_state import LoanState
from loanwright.credit.book.schedules import LoanSchedules
from loanwright.credit.model import CreditModel
from loanwright.credit.positions.options import ROLL_RATE_OPTIONS, PositionOptions
from loanwright.credit.survival.loss_sums import compute_effective_rate
from loanwright.credit.survival.projection import LoanProjection
from loanwright.credit.tape.arrears import ArrearsProfile, RollRateEstimate
from loanwright.credit.tape.positions import TapePositions

_DEFAULT_CCF = 0.75
_MAX_CREDIT_BALANCES = 2
"""This many overpaid loans do not show that a small file has the opposite sign."""
_BUCKET_LABELS = {"behind": "in early arrears", "late": "marked late or over 30 days past due"}
_ROLL_RATE_SOURCES = {
    "option": "as set",
    "tape": "as estimated from this tape's loans by missed months",
    "study": "as estimated by the study",
    "prior": "an assumption, as neither the study nor this tape shows how such loans end",
}


@dataclass(frozen=True)
class TapeBatch:
    """A batch as it was read, before its gaps are filled."""

    model: CreditModel
    options: PositionOptions
    cells: pl.DataFrame
    roles: Mapping[str, str]
    typed: pl.DataFrame
    """The columns of `roles`, named by role."""
    schedules: LoanSchedules | None
    positions: TapePositions
    is_first: bool


@dataclass
class Assumptions:
    """Each method takes the book's values, with NaN for unknown, and the loans that need one."""

    lgd_option: ClassVar[str] = "lgd"
    exposure_option: ClassVar[str | None] = "exposure"

    lgd: float | None = None
    exposure: float | None = None
    ccf: float | None = None
    annual_rate: float | None = None
    """The rate of loans that have none."""
    loan_counts: Counter[str] = field(default_factory=Counter)

    @property
    def notes(self) -> list[str]:
        counts = (+self.loan_counts).items()
        return [f"{format_count(count, 'loan')} {note}." for note, count in counts]

    def record(self, note: str, row_mask: Mask) -> None:
        self.loan_counts[note] += int(np.count_nonzero(row_mask))

    def record_roll_rates(self, estimate: RollRateEstimate, profile: ArrearsProfile) -> list[str]:
        """Count the loans whose roll rate is assumed, and return a note on each other rate."""
        notes = []
        for name, source in estimate.sources.items():
            note = (
                f"{_BUCKET_LABELS[name]} given a {getattr(estimate.rates, name):.0%} probability "
                f"of never curing, {_ROLL_RATE_SOURCES[source]} "
                f"({OptionRef(ROLL_RATE_OPTIONS[name])})"
            )
            count = int(getattr(profile, name).sum())
            if source == "prior":
                self.loan_counts[note] += count
            else:
                notes.append(f"{format_count(count, 'loan')} {note}.")
        return notes

    def check_tape(self, batch: TapeBatch) -> None:
        """Validate `batch`, and record its assumptions. By default, every tape is accepted."""

    def fill_lgd(self, lgd: Floats, balance: Floats, is_open: Mask) -> Floats:
        row_mask = is_open & ~np.isnan(balance)
        if (value := self.lgd) is not None:
            self.record(f"given an LGD of {value:g} ({OptionRef(self.lgd_option)})", row_mask)
            return np.full(len(lgd), value)
        if np.isnan(lgd[is_open]).any():
            advice = t" No loan has a balance either: also pass {OptionRef('exposure', 1000)}."
            raise LoanwrightError(
                t"This model has no LGD, as its study lacked enough recoveries, or the "
                t"balance at default (on a tape, the principal repaid). Give the "
                t"share of a defaulted balance that is lost, as in "
                t"{OptionRef(self.lgd_option, 0.45)}."
                t"{'' if row_mask.any() or not self.exposure_option else advice}"
            )
        return lgd

    def fill_exposure(self, balance: Floats, row_mask: Mask) -> Floats:
        """Return the balances, with none below 0. They stay NaN if there is no option."""
        negative_count, positive_count = int((balance < 0).sum()), int((balance > 0).sum())
        if negative_count > max(positive_count, _MAX_CREDIT_BALANCES):
            raise LoanwrightError(
                f"Most balances are negative, such as {balance[balance < 0][0]:,.2f}, which would "
                "mean that the loans owe nothing. Write a debt as a positive number."
            )
        if (value := self.exposure) is not None:
            note = f"with no balance given an exposure of {value:,g} ({OptionRef('exposure')})"
            balance = self._fill_missing(balance, value, row_mask, note)
        return np.maximum(balance, 0)

    def fill_from_terms(
        self,
        balance: Floats,
        amount: Floats,
        loans: LoanProjection | None,
        state: LoanState,
        is_open: Mask,
    ) -> Floats:
        """Fill missing balances from the amount and any schedule, and then from the option."""
        estimate, basis = self._estimate_balance(amount, loans, state)
        is_estimated = np.isnan(balance) & ~np.isnan(estimate)
        self.record(f"with no balance taken to owe {basis}", is_estimated & is_open)
        return self.fill_exposure(np.where(is_estimated, estimate, balance), is_open)

    def _estimate_balance(
        self, amount: Floats, loans: LoanProjection | None, state: LoanState
    ) -> tuple[Floats, str]:
        if not loans:
            return amount, "the amount lent"
        repaid = loans.hazards.principal(1 - compute_scheduled_share(loans.schedules, state))
        return amount * np.maximum(1 - repaid, 0), "the scheduled balance"

    def fill_schedule_rate(
        self, loans: LoanProjection, is_performing: Mask
    ) -> tuple[LoanProjection, Floats]:
        """Return the loans to project, and the effective monthly rate of each."""
        schedules = loans.schedules
        rate = compute_effective_rate(schedules)
        is_imputed = ~schedules.is_priced & (schedules.rules.rate_column is not None)
        is_unknown = ~schedules.is_priced & (rate == 0)
        if self.annual_rate is None:
            note = f"with no rate discounted at the typical one ({OptionRef('discount_rate')})"
            self.record(note, is_performing & is_imputed & ~is_unknown)
        else:
            is_unknown |= is_imputed
        return loans, self.fill_rate(np.where(is_unknown, np.nan, rate), is_performing)

    def fill_rate(self, monthly_rate: Floats, row_mask: Mask) -> Floats:
        rate = self.annual_rate or 0.0
        action = f"discounted at {rate:.2%}" if rate else "not discounted"
        note = f"with no rate {action} ({OptionRef('discount_rate')})"
        return self._fill_missing(monthly_rate, (1 + rate) ** (1 / 12) - 1, row_mask, note)

    def convert_limit(self, undrawn: Floats, ccf: Floats, row_mask: Mask) -> Floats:
        """Return the part of `undrawn` that a default draws."""
        if self.ccf is not None:
            return undrawn * self.ccf
        note = f"taken to draw {_DEFAULT_CCF:.0%} of the undrawn limit ({OptionRef('ccf')})"
        return undrawn * self._fill_missing(ccf, _DEFAULT_CCF, row_mask & (undrawn > 0), note)

    def _fill_missing(self, values: Floats, value: float, row_mask: Mask, note: str) -> Floats:
        self.record(note, (is_missing := np.isnan(values)) & row_mask)
        return np.where(is_missing, value, values)


def compute_scheduled_share(schedules: LoanSchedules, state: LoanState) -> Floats:
    """Return the share of each loan's amount that its schedule leaves after its payments."""
    return schedules.schedule.compute_balance(state.payments.clip(0, schedules.term - 1))


def compute_undrawn(limit: Floats, balance: Floats) -> Floats:
    return np.asarray(np.fmax(limit - balance, 0))
