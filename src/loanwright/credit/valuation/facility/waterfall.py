"""Prepare a facility's inputs, and run its waterfall on every path."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats
from loanwright._runtime.parallel import parallel_map
from loanwright.credit.valuation.facility import kernel, records
from loanwright.credit.valuation.facility.grouping import Bucket
from loanwright.credit.valuation.facility.rates import (
    compute_annual_rates,
    compute_year_fractions,
    simulate_exchange_rates,
)
from loanwright.credit.valuation.facility.records import Records, Structure
from loanwright.credit.valuation.facility.terms import FacilityTerms
from loanwright.credit.valuation.paths import CashPaths, count_years
from loanwright.credit.valuation.timeline import Timeline

_PATHS_PER_TASK = 125


@dataclass(frozen=True)
class WaterfallPaths:
    """Records by path and month, from month 0, the closing."""

    structure: Structure
    accounts: Records
    notes: Records
    """With a third axis of tranches."""
    tests: Records
    """With a third axis of triggers."""

    def take(self, rows: slice) -> WaterfallPaths:
        return WaterfallPaths(
            self.structure, self.accounts[rows], self.notes[rows], self.tests[rows]
        )

    def compute_losses(self) -> Floats:
        """Return the share of each tranche's value, at its own coupon, that is never paid."""
        final, amounts = self.notes[:, -1], self.structure.tranches["amount"]
        unpaid = final["balance"] + final["unpaid_interest"]
        promised = amounts * np.prod(1 + self.structure.coupons, axis=0)
        return np.asarray(np.divide(unpaid, promised, out=np.zeros_like(unpaid), where=amounts > 0))


class Waterfall:
    """A facility on a pool. Group 0 of `paths` holds the ineligible loans."""

    def __init__(
        self, terms: FacilityTerms, paths: CashPaths, buckets: list[Bucket], seed: int = 0
    ) -> None:
        self.terms, self.buckets = terms, buckets
        # The last loans that are bought run off `revolving_months` after the closing pool.
        month_count = len(paths.month_ends) + terms.revolving_months
        self.dates = [paths.as_of, *Timeline.from_month_count(paths.as_of, month_count).month_ends]
        table_count = len(terms.tranches) + len(terms.triggers)
        cell_count = len(paths.balance) * len(self.dates) * table_count
        limits.WATERFALL_CELLS.check(cell_count, "The facility's waterfall")
        self.years = count_years(paths.as_of, self.dates)
        self.template, self.ineligible = _split_pool(paths, terms)
        self.pool_balance = paths.opening_balance
        self.exchange_rates = simulate_exchange_rates(
            terms.currency, self.years, len(self.template), seed
        )
        eligible = self.template[0, records.FIRST_GROUP :, 0]
        self.eligible_balance = float(eligible.sum())
        self.bucket_balances = [float(eligible[item.groups - 1].sum()) for item in buckets]
        self.excess = np.zeros(len(buckets))
        self.borrowing_base = kernel.compute_borrowing_base(
            self._unsized_structure, eligible.copy(), self.excess
        )

    @cached_property
    def _unsized_structure(self) -> Structure:
        terms, buckets = self.terms, self.buckets
        fractions = compute_year_fractions(self.dates, terms.day_count)
        triggers = [
            (
                item.min if item.max is None else item.max,
                records.METRICS.index(item.metric),
                item.average_months,
                item.cure_months,
                item.action == "early_amortisation",
            )
            for item in terms.triggers
        ]
        maturity = terms.maturity_months or len(self.dates)
        return Structure(
            tranches=np.zeros(0, records.TRANCHE),
            triggers=np.array(triggers, records.TRIGGER),
            coupons=compute_annual_rates(terms, len(self.dates)) * fractions[:, None],
            year_fractions=fractions,
            bucket_shares=np.array([item.max_share for item in buckets], float),
            bucket_starts=np.cumsum([0, *(len(item.groups) for item in buckets)]),
            bucket_groups=np.array([x - 1 for item in buckets for x in item.groups], np.intp),
            revolving_months=terms.revolving_months,
            last_release_month=terms.revolving_months if terms.full_turbo else maturity - 1,
            is_pro_rata=terms.amortisation == "pro_rata",
            purchase_price=terms.purchase_price,
            annual_fee=terms.fees.annual_amount,
            pool_fee_rate=terms.fees.pool_rate,
            reserve_share=terms.reserve.share,
            reserve_floor=0.0,
        )

    def size_tranches(self, scale: float | None = None) -> Structure:
        """Return the structure at closing.

        A `scale` multiplies the advance rates, divides the overcollateralisation thresholds, and
        lifts the commitments' cap on the amounts. Only the losses of such a run are complete.
        """
        tranches, senior_rate = np.zeros(len(self.terms.tranches), records.TRANCHE), 0.0
        for index, item in enumerate(self.terms.tranches):
            rate = min(item.advance_rate * (scale or 1), self.max_advance_rate)
            amount = (rate - senior_rate) * self.borrowing_base
            amount = amount if scale else min(amount, item.commitment or amount)
            commitment = item.commitment or amount
            tranches[index] = rate, amount, commitment, item.commitment_fee, item.deferrable
            senior_rate = rate
        triggers = self._unsized_structure.triggers.copy()
        is_coverage = triggers["metric"] == records.COVERAGE_TEST
        triggers["threshold"][is_coverage] *= self.terms.tranches[-1].advance_rate / senior_rate
        floor = self.terms.reserve.floor * float(tranches["amount"].sum())
        return self._unsized_structure._replace(
            tranches=tranches, triggers=triggers, reserve_floor=floor, stops_when_repaid=bool(scale)
        )

    @property
    def max_advance_rate(self) -> float:
        return min(self.terms.purchase_price, 1.0) if self.terms.revolving_months else 1.0

    def run_paths(self) -> WaterfallPaths:
        result = self._allocate_paths(self.size_tranches(), len(self.template))
        parallel_map(lambda rows: self._fill_paths(rows, result.take(rows)), self._list_tasks())
        return result

    def compute_losses(self, scale: float) -> Floats:
        """Return each path's losses with the advance rates times `scale`, keeping no records."""
        structure = self.size_tranches(scale)

        def run_task(rows: slice) -> Floats:
            self._fill_paths(
                rows, result := self._allocate_paths(structure, rows.stop - rows.start)
            )
            return result.compute_losses()

        return np.concatenate(parallel_map(run_task, self._list_tasks()))

    def _list_tasks(self) -> list[slice]:
        count = len(self.template)
        return [slice(x, min(x + _PATHS_PER_TASK, count)) for x in range(0, count, _PATHS_PER_TASK)]

    def _allocate_paths(self, structure: Structure, path_count: int) -> WaterfallPaths:
        """Return records that hold only the closing."""
        shape = path_count, len(self.dates)
        accounts = np.zeros(shape, records.ACCOUNT)
        notes = np.zeros((*shape, len(structure.tranches)), records.NOTE)
        tests = np.zeros((*shape, len(structure.triggers)), records.TEST)
        notes["balance"][:, 0] = amounts = structure.tranches["amount"]
        reserve = max(structure.reserve_share * amounts.sum(), structure.reserve_floor)
        accounts["reserve"][:, 0] = reserve
        accounts["pool_balance"][:, 0] = self.pool_balance
        accounts["borrowing_base"][:, 0] = self.borrowing_base
        return WaterfallPaths(structure, accounts, notes, tests)

    def _fill_paths(self, rows: slice, result: WaterfallPaths) -> None:
        inputs = self.template[rows], self.ineligible[rows], self.exchange_rates[rows]
        pool = np.empty((self.template.shape[1], len(self.dates)))
        scratch = np.empty(len(pool) + len(self.buckets))
        outputs = result.accounts, result.notes, result.tests
        kernel.run_paths(result.structure, *inputs, pool, *outputs, scratch)


def _split_pool(paths: CashPaths, terms: FacilityTerms) -> tuple[Floats, Floats]:
    """Return the eligible and the ineligible loans, each by path, series and month."""
    group_count, path_count, month_count = paths.group_balance.shape
    eligible = np.zeros((path_count, records.FIRST_GROUP + group_count - 1, month_count + 1))
    ineligible = np.zeros((path_count, records.FIRST_GROUP, month_count + 1))
    for pool, groups in ((eligible, slice(1, None)), (ineligible, slice(1))):
        pool[:, records.CASH, 1:] = paths.group_cash[groups].sum(axis=0)
        pool[:, records.BALANCE, 0] = paths.opening_group_balance[groups].sum()
        pool[:, records.BALANCE, 1:] = paths.group_balance[groups].sum(axis=0)
        pool[:, records.ARREARS, 0] = paths.opening_group_arrears[groups].sum()
        pool[:, records.ARREARS, 1:] = paths.group_arrears[groups].sum(axis=0)
    # Instalments are not simulated by group, so they are split by each month's opening balance.
    opening = eligible[:, records.BALANCE, :-1]
    total = opening + ineligible[:, records.BALANCE, :-1]
    share = np.divide(opening, total, out=np.zeros_like(total), where=total > 0)
    instalments = paths.interest + paths.principal
    for series, amounts in ((records.INSTALMENTS, instalments), (records.DUE, paths.due)):
        eligible[:, series, 1:], ineligible[:, series, 1:] = share * amounts, (1 - share) * amounts
    balances = eligible[:, records.FIRST_GROUP :].transpose(1, 0, 2)
    balances[:, :, 0] = paths.opening_group_balance[1:, None]
    balances[:, :, 1:] = paths.group_balance[1:]
    if terms.excludes_closing_arrears:
        balances[:, :, 0] -= paths.opening_group_arrears[1:, None]
    if terms.exclude_arrears:
        balances[:, :, 1:] -= paths.group_arrears[1:]
    return eligible, ineligible
