"""The forecast cash of each vintage and segment."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import polars as pl

from loanwright.repayment.data.book import ContractBook
from loanwright.repayment.data.segments import list_segmentations
from loanwright.repayment.simulation import kernel
from loanwright.repayment.simulation.engine import CashSimulation
from loanwright.repayment.simulation.summaries import Distribution, summarise_draws


@dataclass(frozen=True)
class SegmentCash:
    open_contracts: int
    cash: Distribution
    """Within the horizon."""
    lifetime_cash: float
    present_value: float
    lifetime_defaults: float
    cash_by_period: list[float]
    """The mean, to run-off."""


Breakdown = dict[str, SegmentCash]
"""By the label of a vintage or of a column's level."""


def summarise_segments(
    book: ContractBook, simulation: CashSimulation, quantiles: Sequence[int]
) -> tuple[Breakdown, dict[str, Breakdown]]:
    """Return the forecast by vintage, and by each column's segments."""
    breakdowns, indices = dict[str | None, Breakdown](), count()
    for name, segmentation in list_segmentations(book):
        breakdowns[name] = {}
        for (code, label), index in zip(enumerate(segmentation.labels), indices, strict=False):
            is_member = segmentation.codes == code
            sums = simulation.outcomes[is_member].sum(axis=0).tolist()
            breakdowns[name][label] = SegmentCash(
                open_contracts=int(np.count_nonzero(is_member & ~book.paid_off)),
                cash=summarise_draws(simulation.segment_cash[index], quantiles),
                lifetime_cash=sums[kernel.LIFETIME_CASH],
                present_value=sums[kernel.VALUE],
                lifetime_defaults=sums[kernel.LIFETIME_DEFAULTS],
                cash_by_period=simulation.segment_flows[index].round(6).tolist(),
            )
    return breakdowns[None], {name: breakdowns[name] for name in book.segments}


def build_segment_table(
    book: ContractBook, by_vintage: Breakdown, by_segment: dict[str, Breakdown]
) -> pl.DataFrame:
    """Return the mean cash of each vintage and segment in each period."""
    rows = [
        (name, label, book.calendar.get_start(period), cash)
        for name, breakdown in [("vintage", by_vintage), *by_segment.items()]
        for label, segment in breakdown.items()
        for period, cash in enumerate(segment.cash_by_period, book.period_count)
    ]
    return pl.DataFrame(rows, ["by", "segment", "start", "cash_mean"], orient="row")
