"""Run a facility on a pool's paths, and summarise it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.exceptions import ErrorCollector
from loanwright.credit.valuation.facility.advance_rates import search_advance_rates
from loanwright.credit.valuation.facility.consistency import describe_closing_breach
from loanwright.credit.valuation.facility.grouping import LoanGroups
from loanwright.credit.valuation.facility.results import (
    BorrowingBase,
    BreachSummary,
    ConcentrationExcess,
    FacilitySummary,
    ResidualSummary,
    TrancheSummary,
)
from loanwright.credit.valuation.facility.tables import tabulate_months, tabulate_paths
from loanwright.credit.valuation.facility.terms import FacilityTerms
from loanwright.credit.valuation.facility.waterfall import Waterfall, WaterfallPaths
from loanwright.credit.valuation.paths import CashPaths
from loanwright.credit.valuation.yields import compute_average_life, compute_irr
from loanwright.repayment.simulation.summaries import Distribution, summarise_draws

_ROUNDING = 1e-9
"""An unpaid share of a tranche that is only rounding."""


@dataclass(frozen=True)
class FacilityRun:
    summary: FacilitySummary
    months: pl.DataFrame
    """The mean over paths of each month's waterfall."""
    paths: pl.DataFrame
    """The waterfall of each path and month."""


def run_facility(
    terms: FacilityTerms, groups: LoanGroups, paths: CashPaths, pool_cost: float, seed: int
) -> FacilityRun:
    """`paths` was simulated with `groups.codes`. The sponsor paid `pool_cost` for the pool."""
    waterfall = Waterfall(terms, paths, groups.buckets, seed)
    _check_closing(waterfall)
    result = waterfall.run_paths()
    upfront_fees = result.structure.tranches["commitment"] * [x.upfront_fee for x in terms.tranches]
    is_breached = np.logical_or.accumulate(result.tests["is_breached"], axis=1)
    summary = FacilitySummary(
        name=terms.name,
        path_count=len(is_breached),
        borrowing_base=_summarise_base(waterfall, groups),
        tranches=_summarise_tranches(waterfall, result, upfront_fees),
        residual=_summarise_residual(result, waterfall.years, pool_cost + upfront_fees.sum()),
        breach=_summarise_breaches(is_breached.any(axis=2)),
        triggers={
            trigger.label: _summarise_breaches(is_breached[:, :, index])
            for index, trigger in enumerate(terms.triggers)
        },
        dates=waterfall.dates,
        terms=terms,
        cautions=groups.notes,
    )
    by_path = tabulate_paths(terms, waterfall.dates, result)
    return FacilityRun(summary, tabulate_months(by_path, summary), by_path)


def _check_closing(waterfall: Waterfall) -> None:
    problems, base = ErrorCollector(), waterfall.borrowing_base
    if base <= _ROUNDING * waterfall.pool_balance:
        problems.add(
            "The facility's borrowing base is 0 at closing: every eligible loan is in arrears, or "
            "is deducted by a concentration limit. Change exclude_arrears or max_share."
        )
    else:
        ratio = base / waterfall.size_tranches().tranches["amount"].sum()
        for number, trigger in enumerate(waterfall.terms.triggers, 1):
            if trigger.metric == "overcollateralisation" and (trigger.min or 0) > ratio + _ROUNDING:
                problem = describe_closing_breach(trigger, ratio)
                problems.add(f"The facility's triggers[{number}]: {problem}")
    problems.raise_if_any()


def _summarise_base(waterfall: Waterfall, groups: LoanGroups) -> BorrowingBase:
    eligible = waterfall.eligible_balance
    buckets = zip(groups.buckets, waterfall.bucket_balances, waterfall.excess.tolist(), strict=True)
    return BorrowingBase(
        balance=groups.eligible_balance + sum(item.balance for item in groups.exclusions),
        exclusions=groups.exclusions,
        arrears=round(groups.eligible_balance - eligible, 4) + 0.0,
        eligible_balance=eligible,
        concentration=[
            ConcentrationExcess(bucket.label, balance / eligible, bucket.max_share, excess)
            for bucket, balance, excess in buckets
        ],
        amount=waterfall.borrowing_base,
    )


def _summarise_irr(cash: Floats, years: Floats, investment: float) -> Distribution | None:
    if investment <= 0:
        return None
    return summarise_draws(compute_irr(cash[:, 1:], years[1:], investment))


def _summarise_tranches(
    waterfall: Waterfall, result: WaterfallPaths, upfront_fees: Floats
) -> dict[str, TrancheSummary]:
    terms, years, summaries = waterfall.terms, waterfall.years, {}
    amounts, all_losses = result.structure.tranches["amount"], result.compute_losses()
    for index, search in enumerate(search_advance_rates(waterfall)):
        notes, losses, amount = result.notes[:, :, index], all_losses[:, index], amounts[index]
        lives = compute_average_life(notes["principal"][notes["principal"].any(axis=1)], years)
        at_maturity = notes["balance"][:, min(terms.maturity_months or 0, len(years) - 1)]
        is_late = at_maturity > _ROUNDING * amount
        has_unpaid_interest = (notes["unpaid_interest"] > _ROUNDING * amount).any(axis=1)
        cash = notes["interest"] + notes["principal"]
        summaries[terms.tranches[index].name] = TrancheSummary(
            amount=float(amount),
            advance_rate=float(amounts[: index + 1].sum() / waterfall.borrowing_base),
            expected_loss=float(losses.mean()),
            expected_loss_error=float(losses.std() / len(losses) ** 0.5),
            probability_of_loss=float((losses > _ROUNDING).mean()),
            probability_of_unpaid_interest=float(has_unpaid_interest.mean()),
            probability_of_late_repayment=float(is_late.mean()) if terms.maturity_months else None,
            irr=_summarise_irr(cash, years, amount - upfront_fees[index]),
            weighted_average_life=summarise_draws(lives) if len(lives) else None,
            target_advance_rate=search.advance_rate,
            loss_curve=search.curve,
        )
    return summaries


def _summarise_residual(result: WaterfallPaths, years: Floats, cost: float) -> ResidualSummary:
    cash, reserve = result.accounts["residual"], result.accounts["reserve"][0, 0]
    investment = float(cost + reserve - result.structure.tranches["amount"].sum())
    return ResidualSummary(
        investment=investment,
        cash=summarise_draws(cash.sum(axis=1)),
        irr=_summarise_irr(cash, years, investment),
        probability_of_loss=float((cash.sum(axis=1) < investment).mean()),
    )


def _summarise_breaches(is_breached: Mask) -> BreachSummary:
    by_month = is_breached.mean(axis=0).tolist()
    return BreachSummary(by_month[-1], by_month)
