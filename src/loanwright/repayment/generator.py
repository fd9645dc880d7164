"""Generate a synthetic pay-as-you-go book with known parameters and known future cash."""

import datetime as dt
from dataclasses import dataclass
from typing import NamedTuple, TypedDict, Unpack

import numpy as np
import polars as pl
from scipy.special import ndtr

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright.calendar import Period, PeriodCalendar
from loanwright.cashflows import compute_annuity_factor

_FIRST_MONTH = dt.date(2021, 1, 1)
_TARIFFS = (20.0, 30.0, 45.0)
_TERMS = (18, 24, 36)


@dataclass(frozen=True)
class PaymentBehaviour:
    """Propensity and scores are in units of their own noise. Stop terms are in log hazard."""

    cuts: tuple[float, float, float] = (-1.3, -0.4, 1.5)
    """The thresholds between no payment, a partial one, the amount due and more."""
    class_effect: float = 0.7
    amount_effect: float = 0.5
    correlation: float = 0.5
    drift: float = 0.25
    persistence: float = 0.9
    after_nothing: float = -0.3
    ageing: float = -0.015
    """The change in propensity per month of age."""
    shock: float = 0.08
    shock_persistence: float = 0.7
    score_slope: float = 0.3
    """The change in propensity per standard deviation of the credit score."""
    stop_hazard: float = 0.012
    treatment_on_willingness: float = 0.25
    treatment_on_amount: float = 0.2
    treatment_on_stops: float = -0.5
    refunds: float = 0.01
    interest_rate: float = 0.0
    """If positive, the contracts are loans at this nominal annual rate."""
    settlement_hazard: float = 0.0
    """The probability that a payment of at least the amount due settles the contract."""
    season: float = 0.0
    """If not zero, the change in propensity from January to March for the segment of farmers."""


class BehaviourKeywords(TypedDict, total=False):
    """The fields of `PaymentBehaviour`, as keyword arguments."""

    cuts: tuple[float, float, float]
    class_effect: float
    amount_effect: float
    correlation: float
    drift: float
    persistence: float
    after_nothing: float
    ageing: float
    shock: float
    shock_persistence: float
    score_slope: float
    stop_hazard: float
    treatment_on_willingness: float
    treatment_on_amount: float
    treatment_on_stops: float
    refunds: float
    interest_rate: float
    settlement_hazard: float
    season: float


@dataclass(frozen=True)
class GeneratedLedger:
    payments: pl.DataFrame
    """Extends past `as_of`, so that a forecast can be checked."""
    contracts: pl.DataFrame
    as_of: dt.date
    future: Floats
    """Each contract's cash in each month after `as_of`."""
    behaviour: PaymentBehaviour
    stopped: Mask
    """Whether each contract stopped paying, with a balance, by the last month generated."""
    settled: Mask
    """Whether each was settled by a lump sum by then."""


def generate_ledger(
    contracts: int = 2000,
    months: int = 24,
    future: int = 12,
    seed: int = 0,
    **behaviour: Unpack[BehaviourKeywords],
) -> GeneratedLedger:
    """Generate a pay-as-you-go ledger with known parameters and known future cash.

    Parameters
    ----------
    contracts : int, default 2000
        Number of contracts.
    months : int, default 24
        Months of history, over which contracts open uniformly.
    future : int, default 12
        Months of payments after `as_of`.
    seed : int, default 0
        Random seed.
    **behaviour
        Fields of `PaymentBehaviour` to override, such as `shock` and `stop_hazard`. With
        `interest_rate` and `settlement_hazard` the contracts are loans that settle early, and
        with `season` a segment of them has a yearly peak.

    Returns
    -------
    GeneratedLedger
        The `payments` and `contracts` frames, the `as_of` date, each contract's `future` cash and
        whether it `stopped` or `settled`, and the true `behaviour`.

    Examples
    --------
    >>> import loanwright as lw
    >>> ledger = lw.generate_ledger(100, months=12, future=6)
    >>> ledger.future.shape
    (100, 6)
    """
    rng, truth = np.random.default_rng(seed), PaymentBehaviour(**behaviour)
    opened, due = rng.integers(months, size=contracts), rng.choice(_TARIFFS, contracts)
    owed, deposit = due * rng.choice(_TERMS, contracts), 2.5 * due
    score, treated = rng.standard_normal(contracts), rng.random(contracts) < 0.5
    # The optional features have their own stream, so that they leave the other draws unchanged.
    uniforms = np.random.default_rng([seed, 1]).random((1 + months + future, contracts))
    inputs = _Contracts(opened, due, owed, score, treated, is_farmer=uniforms[0] < 0.5)
    cash, stopped, settled = _simulate_cash(truth, inputs, uniforms[1:], rng)

    calendar = PeriodCalendar(Period.MONTH).start_at(_FIRST_MONTH)
    starts = np.array(list(map(calendar.get_start, range(months + future))), "datetime64[D]")
    ids = "C" + pl.int_range(contracts, eager=True).cast(pl.String).str.zfill(6)
    start_dates = starts[opened] + rng.integers(28, size=contracts)

    def build_rows(indices: Ints, dates: Ints, amounts: Floats, kind: str) -> pl.DataFrame:
        columns = {"contract_id": ids.gather(indices), "date": dates, "amount": amounts.round(2)}
        return pl.DataFrame(columns).with_columns(type=pl.lit(kind))

    indices, month = np.nonzero(cash)
    dates = starts[month] + rng.integers(28, size=len(indices))
    is_refunded = rng.random(len(indices)) < truth.refunds
    payments = [
        build_rows(np.arange(contracts), start_dates, deposit, "deposit"),
        build_rows(indices, dates, cash[indices, month] + is_refunded * due[indices], "payment"),
        build_rows(indices[is_refunded], dates[is_refunded], due[indices[is_refunded]], "refund"),
    ]
    terms = {
        "contract_id": ids,
        "start_date": start_dates,
        "total_due": owed + deposit,
        "due_per_period": due,
        "credit_score": (600 + 50 * score).round(),
        "region": rng.choice(["coast", "hills", "lake"], contracts),
        "reminders": treated.astype(int),
    }
    if truth.interest_rate:
        terms["principal"] = _compute_principal(truth, inputs).round(2)
        terms |= {"rate": np.full(contracts, truth.interest_rate), "term": (owed / due).round()}
    if truth.season:
        terms["livelihood"] = np.where(inputs.is_farmer, "farmer", "salaried")
    ledger = pl.concat(payments).sort("date", maintain_order=True)
    as_of = calendar.get_end(months - 1)
    return GeneratedLedger(
        ledger, pl.DataFrame(terms), as_of, cash[:, months:], truth, stopped, settled
    )


class _Contracts(NamedTuple):
    opened: Ints
    due: Floats
    owed: Floats
    score: Floats
    treated: Mask
    is_farmer: Mask


def _compute_principal(truth: PaymentBehaviour, contracts: _Contracts) -> Floats:
    return contracts.due * compute_annuity_factor(
        truth.interest_rate / 12, contracts.owed / contracts.due
    )


def _simulate_cash(
    truth: PaymentBehaviour, contracts: _Contracts, uniforms: Floats, rng: np.random.Generator
) -> tuple[Floats, Mask, Mask]:
    """Return the cash by contract and month, and which contracts stopped and which settled."""
    (opened, due, owed, score, treated, is_farmer), (months, count) = contracts, uniforms.shape
    shared, specific = rng.standard_normal((2, count))
    class_effect = truth.class_effect * shared + truth.score_slope * score
    class_effect += truth.treatment_on_willingness * treated
    amount_effect = truth.correlation * shared + np.sqrt(1 - truth.correlation**2) * specific
    amount_effect = truth.amount_effect * amount_effect + truth.treatment_on_amount * treated
    hazard = truth.stop_hazard * np.exp(truth.treatment_on_stops * treated)
    shock = truth.shock * rng.standard_normal() / np.sqrt(1 - truth.shock_persistence**2)
    cash, state, balance = np.zeros((count, months)), np.zeros(count), owed.copy()
    missed, stopped, settled = np.zeros((3, count), bool)
    payoff = _compute_principal(truth, contracts)
    for month in range(months):
        is_open, (drift, noise, amount_noise) = opened < month, rng.standard_normal((3, count))
        shock = truth.shock_persistence * shock + truth.shock * rng.standard_normal()
        stopped |= is_open & ~missed & (rng.exponential(size=count) < hazard * np.exp(-2 * shock))
        state = is_open * (truth.persistence * state + truth.drift * drift)
        propensity = class_effect + state + shock + truth.ageing * (month - opened) + noise
        propensity += truth.season * is_farmer * (month % 12 < 3)
        kind = np.searchsorted(truth.cuts, propensity + truth.after_nothing * missed)
        partial = 0.05 + 0.9 * ndtr((amount_effect + amount_noise) / 1.2)
        excess = 1.05 + 0.4 * np.exp(0.7 * (amount_effect + amount_noise))
        uncapped = (due * np.choose(kind, [0, partial, 1, excess])).round(2)
        if truth.interest_rate:
            payoff = np.minimum(payoff * (1 + is_open * truth.interest_rate / 12), balance).round(2)
        else:
            payoff = balance
        is_paying = is_open & ~stopped
        settles = is_paying & (kind >= 2) & (uniforms[month] < truth.settlement_hazard)
        settled |= settles & (payoff > uncapped)
        cash[:, month] = np.where(settles, payoff, np.minimum(uncapped, payoff)) * is_paying
        payoff = payoff - cash[:, month]
        balance, missed = (balance - cash[:, month]).round(2), is_open & (kind == 0)
    return cash, stopped & (payoff > 0), settled
