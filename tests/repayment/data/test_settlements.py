import datetime as dt

import numpy as np
import polars as pl
import pytest
from ledger_builders import build_contracts, build_payments, load_book

import loanwright as lw
from loanwright.repayment.evaluation.indicators import compute_indicators
from loanwright.repayment.model.classes import choose_units, learn_classes

LOAN_COLUMNS = ["principal", "rate", "term"]


@pytest.fixture(scope="module")
def loans():
    """Loans at 24% that pay the instalment or nothing, and settle early."""
    behaviour = {"cuts": (-2.5, -2.5, 99), "interest_rate": 0.24, "settlement_hazard": 0.02}
    return lw.generate_ledger(400, 30, 0, seed=1, **behaviour)


def build_flat_loans(instalment_count=12):
    """Lend 1,200 at 2% a month flat. Loan n settles in month n + 2, at straight-line principal."""
    months = pl.date_range(dt.date(2024, 2, 1), dt.date(2024, 11, 1), "1mo", eager=True)
    rows = [
        (f"L{loan}", day, 124.0 if index < loan + 1 else 1200.0 - 100 * index + 24)
        for loan in range(20)
        for index, day in enumerate(months[: loan + 2])
    ]
    contracts = pl.DataFrame({"contract_id": [f"L{loan}" for loan in range(20)]})
    return (
        pl.DataFrame(rows, ["contract_id", "date", "amount"], orient="row"),
        contracts.with_columns(
            start_date=dt.date(2024, 1, 1), principal=1200, term=instalment_count
        ),
    )


@pytest.mark.parametrize(
    "dropped",
    [
        [],
        ["principal"],
        ["total_due"],
        ["total_due", "due_per_period"],
        ["total_due", "term"],
        LOAN_COLUMNS,
        [*LOAN_COLUMNS, "due_per_period"],
    ],
)
def test_any_sufficient_terms_give_the_true_settlements_and_rate(loans, dropped):
    book, _ = load_book(loans.payments, loans.contracts.drop(dropped))
    assert not (book.paid_off & loans.stopped).any()
    assert book.paid_off[loans.settled].mean() > 0.97
    assert not (book.sum_by_contract(book.is_settlement_cell) > loans.settled).any()
    assert 12 * book.rate == pytest.approx(0.24, abs=0.02)
    assert book.total_due == pytest.approx(loans.contracts["total_due"].to_numpy(), rel=0.01)


def test_settlement_is_inferred_from_the_ledger_alone(loans):
    book, _ = load_book(loans.payments)
    assert not (book.settled & ~loans.settled).any()
    assert book.settled[loans.settled].mean() > 0.8


def test_settlements_do_not_enter_the_overpayment_class(loans):
    book, _ = load_book(loans.payments, loans.contracts)
    assert learn_classes(book, *choose_units(book)).quantiles.max() < 1.02


def test_partial_prepayments_that_save_interest_end_in_payoff():
    ledger = lw.generate_ledger(
        300, 36, 0, seed=2, interest_rate=0.3, cuts=(-99, -99, 0), stop_hazard=0
    )
    book, _ = load_book(ledger.payments, ledger.contracts)
    assert (book.paid < 0.98 * book.total_due)[book.paid_off].sum() > 30
    assert not book.unpaid.any()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dropped", [[], ["total_due"]])
def test_paying_ahead_is_not_settlement(seed, dropped):
    """Each customer buys three to nine months of credit at a time, and some never return."""
    rng, rows = np.random.default_rng(seed), []
    months = pl.date_range(dt.date(2023, 1, 1), dt.date(2024, 6, 1), "1mo", eager=True)
    for contract in range(200):
        month = 1
        while month < len(months) and rng.random() > 0.15:
            count = int(rng.choice([1, 1, 1, 3, 6, 9]))
            rows.append((str(contract), months[month], 10.0 * count))
            month += count
    payments = pl.DataFrame(rows, ["contract_id", "date", "amount"], orient="row")
    contracts = payments.select(pl.col("contract_id").unique()).with_columns(
        start_date=months[0], total_due=300, due_per_period=10
    )
    book, _ = load_book(payments, contracts.drop(dropped))
    assert not book.settled.any()
    assert not book.has_rates


@pytest.mark.parametrize("rate", [24, 0.24, 2, 0.02, "24%"])
def test_flat_rate_is_recognised_in_any_unit(rate):
    payments, contracts = build_flat_loans()
    book, _ = load_book(payments, contracts.with_columns(rate=pl.lit(rate)))
    assert book.total_due == pytest.approx(1488)
    assert book.is_settlement_cell.sum() == 9


def test_term_in_years_is_recognised():
    payments, contracts = build_flat_loans(instalment_count=1)
    book, _ = load_book(payments, contracts.with_columns(rate=24))
    assert book.total_due == pytest.approx(1488)


def test_indicators_exclude_unearned_interest_and_prepayment():
    payments, contracts = build_flat_loans()
    is_kept = (pl.col("contract_id") != "L19") | (pl.col("date") < dt.date(2024, 4, 1))
    book, _ = load_book(payments.filter(is_kept), contracts.with_columns(rate=24))
    actual, rate = compute_indicators(book, default_after=6), book.rate[0]
    assert sum(124 / (1 + rate) ** month for month in range(1, 13)) == pytest.approx(1200)
    assert actual.written_off == pytest.approx((1200 * (1 + rate) - 124) * (1 + rate) - 124)
    assert actual.write_off_rate == pytest.approx(actual.written_off / 24_000)
    assert actual.collection_rate == pytest.approx(1 - 8 / len(book.cash))


def test_closed_date_confirms_a_settlement_or_ends_a_contract():
    payments = build_payments(
        *((name, "2024-02-05", 10) for name in "ABC"),
        ("A", "2024-03-05", 70),
        ("C", "2024-03-05", 70),
    )
    closed = {"A": "2024-03-06", "B": "2024-05-01", "C": "2025-01-01"}
    contracts = build_contracts(
        *((name, "2024-01-01", 100.0, 10.0) for name in "ABC"),
        closed_date=pl.col("contract_id").replace_strict(closed, default=None),
    )
    book, _ = load_book(payments, contracts)
    assert book.settled[:3].tolist() == [True, False, False]
    assert book.closed[:3].tolist() == [False, True, False]


def test_columns_that_only_share_a_role_name_are_not_terms(loans):
    contracts = loans.contracts.drop(*LOAN_COLUMNS, "total_due").with_columns(
        term="region", rate=pl.col("due_per_period") / 30
    )
    book, summary = load_book(loans.payments, contracts)
    assert not book.has_rates
    assert "term" in book.segments
    assert "term" not in summary.columns
    with pytest.raises(lw.LoanwrightError, match="'region' cannot be the principal"):
        load_book(loans.payments, contracts, roles={"principal": "region"})


def test_paid_to_date_checks_the_ledger(loans):
    payments = loans.payments.filter(pl.col("type") != "refund")
    totals = payments.group_by("contract_id").agg(paid_to_date=pl.sum("amount"))
    contracts = loans.contracts.join(totals, "contract_id").drop("start_date")

    def find_cautions(rows, **options):
        cautions = load_book(rows, contracts, **options)[1].cautions
        return [text for text in cautions if "paid_to_date" in text]

    assert not find_cautions(payments)
    assert not find_cautions(payments, as_of="2022-06")
    is_lost = (pl.col("contract_id") == "C000002") & (pl.col("type") == "payment")
    assert "1 contract, such as 'C000002'" in find_cautions(payments.filter(~is_lost))[0]
    with pytest.raises(lw.LoanwrightError, match="does not go back to their start"):
        find_cautions(payments.filter(pl.col("date") >= dt.date(2022, 1, 1)))
