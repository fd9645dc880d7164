"""The arrays that the compiled waterfall reads and writes."""

from typing import Any, NamedTuple

import numpy as np

from loanwright._runtime.arrays import Floats, Ints

type Records = Any
"""A NumPy record array, or one of its records."""

CASH, INSTALMENTS, DUE, BALANCE, ARREARS, FIRST_GROUP = range(6)
"""The series of a pool. From `FIRST_GROUP` on, each is one group's eligible balance."""
METRICS = ("collections", "arrears", "overcollateralisation")
COLLECTION_TEST, ARREARS_TEST, COVERAGE_TEST = range(3)


def _define_record(floats: str, integers: str = "") -> np.dtype[np.void]:
    fields = [(name, "f8") for name in floats.split()]
    return np.dtype(fields + [(name, "i8") for name in integers.split()])


TRANCHE = _define_record("advance_rate amount commitment commitment_fee", "is_deferrable")
TRIGGER = _define_record("threshold", "metric average_months cure_months is_permanent")
ACCOUNT = _define_record(
    "collections fees purchases residual reserve unpaid_fees pool_balance borrowing_base",
    "is_swept",
)
"""The facility in one month: its flows, then its closing balances."""
NOTE = _define_record("interest principal balance unpaid_interest")
TEST = _define_record("numerator denominator", "failed_months is_breached")


class Structure(NamedTuple):
    """The terms that every path shares. Monthly arrays start with month 0, the closing."""

    tranches: Records
    triggers: Records
    coupons: Floats
    """The interest on a balance of 1, by month and tranche."""
    year_fractions: Floats
    bucket_shares: Floats
    bucket_starts: Ints
    bucket_groups: Ints
    """The groups of bucket `b` are at `bucket_starts[b]` up to `bucket_starts[b + 1]`."""
    revolving_months: int
    last_release_month: int
    """After this month, all cash repays the notes."""
    is_pro_rata: bool
    purchase_price: float
    annual_fee: float
    pool_fee_rate: float
    reserve_share: float
    reserve_floor: float
    stops_when_repaid: bool = False
    """Whether to skip the months that cannot change the tranches' losses."""
