"""Project seasoned loans month by month under `DynamicHazards` and scenarios."""

from dataclasses import dataclass, fields

import numpy as np

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats, Ints
from loanwright.calendar import Period
from loanwright.cashflows import RepaymentSchedule
from loanwright.credit.survival.dynamic import (
    BUCKET_COUNT,
    MAX_MISSED_PAYMENTS,
    DynamicHazard,
    DynamicHazards,
    to_age_index,
)
from loanwright.credit.survival.loan_flows import (
    CELLS_PER_BATCH,
    LoanFlows,
    to_hazards,
    to_probabilities,
)
from loanwright.credit.survival.loss_sums import LoanCurves, LossSums
from loanwright.credit.survival.macro import MacroShifts
lazy from loanwright.credit.survival import kernels

MAX_MONTH_COUNT = limits.TERM.maximum + MAX_MISSED_PAYMENTS - 1
MAX_LTV_RATIO = 2.0
_OVERDUE_MONTHS = 12
_REVOLVING_MONTHS, _UNOBSERVED_REVOLVING_MONTHS = 360, 36


def count_months_at_risk(
    remaining_months: Floats, hazards: DynamicHazards, life: int | None = None
) -> Ints:
    """Return the months in which each loan can default. `life` is for those with no maturity.

    By default such an account runs until it closes, if `hazards` has the rate of closure.
    """
    life = life or (_REVOLVING_MONTHS if hazards.prepayment else _UNOBSERVED_REVOLVING_MONTHS)
    # The last instalment, if missed, takes this long to become a default.
    delay = max(hazards.missed_payments - 1, 0)
    months = np.where(remaining_months > 0, remaining_months + delay, _OVERDUE_MONTHS)
    months = np.where(np.isnan(remaining_months), life, np.ceil(months))
    return months.clip(max=MAX_MONTH_COUNT).astype(np.intp)


@dataclass(frozen=True)
class DynamicProjection:
    hazards: DynamicHazards
    bucket: Ints
    age: Floats
    default_score: Floats
    prepayment_score: Floats
    origination_score: Floats
    month_count: Ints
    """The months in which the loan can default."""
    balance: Floats
    converted_limit: Floats
    """The part of an undrawn limit that a default draws."""
    monthly_rate: Floats
    payment_count: Floats
    """The level payments that remain, including those in arrears."""
    balloon: Floats
    """The share of `balance` that those payments leave: 1 if it does not amortise."""
    lgd_factors: Floats
    """The LGD over today's, at even steps up to `MAX_LTV_RATIO` times today's LTV; or just 1."""
    long_score: Floats

    @classmethod
    def from_scores(
        cls,
        hazards: DynamicHazards,
        *,
        bucket: Ints,
        month_count: Ints,
        default_score: Floats,
        origination_score: Floats,
        age: Floats | None = None,
        prepayment_score: Floats | None = None,
        long_score: Floats | None = None,
    ) -> DynamicProjection:
        """Return a projection of PDs, with no exposure. An omitted array is 0 for every loan."""
        zeros, ones = np.zeros(len(bucket)), np.ones(len(bucket))
        return cls(
            hazards,
            bucket=bucket,
            age=zeros if age is None else age,
            default_score=default_score,
            prepayment_score=zeros if prepayment_score is None else prepayment_score,
            origination_score=origination_score,
            long_score=zeros if long_score is None else long_score,
            month_count=month_count,
            balance=zeros,
            converted_limit=zeros,
            monthly_rate=zeros,
            payment_count=ones,
            balloon=ones,
            lgd_factors=ones[:, None],
        )

    @property
    def unpaid_months(self) -> Ints:
        """The last month in which a default has the whole of today's balance."""
        return (self.hazards.missed_payments - self.bucket).clip(0)

    def take(self, rows: Ints) -> DynamicProjection:
        arrays = (getattr(self, field.name)[rows] for field in fields(self)[1:])
        return DynamicProjection(self.hazards, *arrays)

    def sum_losses(self, shifts: MacroShifts) -> tuple[LossSums, Floats]:
        hazards, month_count = self.hazards, int(self.month_count.max(initial=12))
        default, prepayment, collateral = (_take_months(shift, month_count) for shift in shifts)
        no_shift = np.zeros((1, month_count))
        rows, positions = self._arrange_blocks()
        payment = RepaymentSchedule(self.monthly_rate, self.payment_count, 1, self.balloon).payment
        columns = (
            *(self.bucket, self.month_count, to_age_index(self.age)),
            *(self.default_score, self.prepayment_score, self.origination_score, self.long_score),
            *(self.balance, self.converted_limit, 1 + self.monthly_rate, payment * self.balance),
            # Compounding would amplify the rounding error of a constant balance.
            np.where(self.balloon < 1, self.unpaid_months, month_count),
            self.lgd_factors,
        )
        sums = kernels.sum_dynamic_hazards(
            kernels.LoanBlocks(*(column.take(rows, axis=0) for column in columns)),  # type: ignore[arg-type]
            _build_odds(hazards.default, default),
            _build_odds(hazards.prepayment, np.vstack([prepayment, no_shift])),
            _build_odds(hazards.origination, no_shift),
            np.exp(-np.vstack([collateral, no_shift])) / MAX_LTV_RATIO,
        ).take(positions, axis=2)
        return LossSums(*sums[:, :-1]), LossSums(*sums[:, -1]).pd_lifetime

    def build_curves(self, row: int, shifts: MacroShifts) -> LoanCurves:
        months, rows = np.arange(1, self.month_count[row] + 1), [row]

        def predict_hazards(hazard: DynamicHazard | None, score: Floats, shift: Floats) -> Floats:
            shift = _take_months(shift, len(months))
            if hazard is None:
                return np.zeros_like(shift)
            loan = self.bucket[rows], score[rows], self.age[rows]
            return np.vstack(
                [hazard.predict_hazards(*loan, x, self.long_score[row]) for x in shift]
            )

        rate, factors = self.monthly_rate[row], self.lgd_factors[row]
        schedule = RepaymentSchedule(rate, self.payment_count[row], 1, self.balloon[row])
        balance_share = schedule.compute_balance((months - self.unpaid_months[row]).clip(0))
        ltv_ratio = balance_share * np.exp(-_take_months(shifts.collateral, len(months)))
        return LoanCurves(
            predict_hazards(self.hazards.default, self.default_score, shifts.default),
            predict_hazards(self.hazards.prepayment, self.prepayment_score, shifts.prepayment),
            balance_share * self.balance[row] + self.converted_limit[row],
            np.interp(ltv_ratio, np.linspace(0, MAX_LTV_RATIO, len(factors)), factors),
            float(rate),
            12,
        )

    @property
    def period(self) -> Period:
        return Period.MONTH

    def split_batches(self) -> list[Ints]:
        rows = np.argsort(self.month_count, stable=True)
        return np.split(
            rows, np.flatnonzero(np.diff(self.month_count[rows].cumsum() // CELLS_PER_BATCH)) + 1
        )

    def build_flows(self, rows: Ints, shifts: MacroShifts) -> LoanFlows:
        loans = self.take(rows)
        has_maturity = (loans.payment_count > 1) | (loans.balloon < 1)
        count = np.where(has_maturity, loans.payment_count, loans.month_count)
        count = count.clip(1, MAX_MONTH_COUNT).astype(np.intp)
        width, unpaid = int(count.max()), loans.unpaid_months[:, None]
        months = np.arange(width + 1)
        rate = loans.monthly_rate[:, None]
        schedule = RepaymentSchedule(rate, count[:, None], 1, loans.balloon[:, None])
        share = schedule.compute_balance(months) * (months < count[:, None])
        balance = share * loans.balance[:, None]
        delay = (unpaid - 1).clip(0)
        collateral = shifts.collateral[0].take(months[:-1] + delay, mode="clip")
        return LoanFlows(
            *(count, delay[:, 0], *to_hazards(*loans._predict_exits(count, shifts))),
            balance=balance,
            interest=balance[:, :-1] * rate,
            deferred_interest=np.zeros((len(rows), width)),
            exposure=balance[:, :-1] + loans.converted_limit[:, None],
            lgd_factor=_interpolate_factors(loans.lgd_factors, share[:, :-1] * np.exp(-collateral)),
            deferral=np.zeros(len(rows)),
        )

    def _predict_exits(self, count: Ints, shifts: MacroShifts) -> tuple[Floats, Floats]:
        """Return the probabilities of the first missed payment and of payoff in each month."""
        months = np.arange(self.month_count.max() + 1)
        is_at_risk = months < self.month_count[:, None]

        def predict_hazards(hazard: DynamicHazard | None, score: Floats, shift: Floats) -> Floats:
            if hazard is None:
                return np.zeros(is_at_risk.shape)
            shift = _take_months(shift, len(months))[0]
            return hazard.predict_hazards(self.bucket, score, self.age, shift, self.long_score)

        default = predict_hazards(self.hazards.default, self.default_score, shifts.default)
        payoff = predict_hazards(self.hazards.prepayment, self.prepayment_score, shifts.prepayment)
        default, payoff = to_probabilities(default * is_at_risk, np.where(is_at_risk, payoff, 1))
        shape, last = (len(count), int(count.max())), count[:, None] - 1
        offset = np.arange(shape[0])[:, None] * shape[1]
        stop_month = (months + 1 - self.unpaid_months[:, None]).clip(0, last)
        payoff_month = np.where(is_at_risk, np.minimum(months, last), last)
        default, payoff = (
            np.bincount((offset + month).ravel(), x.ravel(), shape[0] * shape[1])
            .reshape(shape)
            .astype(float)
            for month, x in ((stop_month, default), (payoff_month, payoff))
        )
        return default, payoff + 1e-200 * (np.arange(shape[1]) >= last)

    def _arrange_blocks(self) -> tuple[Ints, Ints]:
        """Return the rows of each block, and each row's position among them.

        A block has one bucket and similar lives. A bucket's last row fills its last block.
        """
        order, size = np.argsort(self.month_count.astype(np.int16), stable=True), kernels.BLOCK_SIZE
        groups = (order[self.bucket[order] == bucket] for bucket in range(BUCKET_COUNT))
        padded = [np.r_[rows, rows[-1:].repeat(-len(rows) % size)] for rows in groups]
        blocks, positions = np.concatenate(padded).reshape(-1, size), np.empty_like(order)
        positions[blocks.ravel()] = np.arange(blocks.size)
        return blocks, positions


def _interpolate_factors(factors: Floats, ltv_ratio: Floats) -> Floats:
    """Interpolate each row of `lgd_factors` at that row of `ltv_ratio`."""
    last = factors.shape[1] - 1
    position = (ltv_ratio / MAX_LTV_RATIO).clip(0, 1) * last
    index = position.astype(np.intp)
    low, high = (np.take_along_axis(factors, np.minimum(index + step, last), 1) for step in (0, 1))
    return np.asarray(low + (position - index) * (high - low))


def _take_months(shifts: Floats, month_count: int) -> Floats:
    return shifts.take(np.arange(month_count), axis=1, mode="clip")


def _build_odds(hazard: DynamicHazard | None, shifts: Floats) -> kernels.OddsTables:
    if hazard is None:
        intercept = np.zeros((len(shifts), BUCKET_COUNT, shifts.shape[1]))
        return kernels.OddsTables(intercept, np.zeros((2, BUCKET_COUNT, 1)), np.ones(1))
    intercept, slope, age_effect = hazard.build_tables(shifts)
    return kernels.OddsTables(np.exp(intercept), slope, np.exp(age_effect))
