"""Loading a ledger into periods, checked against independently computed sums."""

import datetime as dt
from dataclasses import asdict

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ledger_builders import build_contracts, build_payments, load_book

import loanwright as lw


def get_cash_history(book, contract="A"):
    index = book.ids.index(contract)
    return [book.opening_cash[index], *book.cash[book.contract == index]]


def test_monthly_sums_net_refunds_and_separate_the_deposit():
    book, summary = load_book(
        build_payments(
            ("A", "2024-01-20", 50, "Down payment"),
            ("A", "2024-02-01", 4),
            ("A", "2024-02-29", 6, "Bank deposit"),
            ("A", "2024-01-10", 25, "DEPOSIT"),
            ("A", "2024-04-03", 20),
            ("A", "2024-04-04", 5, "refund"),
            ("A", "2024-04-05", -1, "refund"),
            ("A", "2024-04-06", -2),
        )
    )
    assert get_cash_history(book) == [75, 10, 0, 12, 0, 0]
    assert (summary.deposits, summary.refunds, book.unpaid[0]) == (75, 8, 2)


def test_later_refund_offsets_the_latest_payments():
    rows = [("A", f"2024-0{month}-05", 10) for month in (1, 2, 3)]
    book, _ = load_book(build_payments(*rows, ("A", "2024-05-05", 14, "reversal")))
    assert get_cash_history(book) == [10, 6, 0, 0, 0, 0]


@given(st.lists(st.tuples(st.integers(0, 170), st.integers(-20, 90)), min_size=1, max_size=12))
def test_no_cash_is_lost_and_no_period_is_negative(moves):
    rows = [("A", str(dt.date(2024, 1, 1) + dt.timedelta(day)), paid) for day, paid in moves]
    paid = get_cash_history(load_book(build_payments(*rows))[0])
    assert min(paid) >= 0
    assert sum(paid) == max(sum(amount for _, amount in moves), 0)


def test_weeks_run_from_monday_to_sunday():
    daily = [("B", dt.date(2024, 1, 1) + dt.timedelta(day), 1.0, "payment") for day in range(400)]
    rows = build_payments(
        ("A", "2024-01-07", 1), ("A", "2024-01-08", 2), ("A", "2024-01-14", 3), steady=daily
    )
    book, summary = load_book(rows, period="week")
    assert get_cash_history(book)[:3] == [1, 5, 0]
    assert set(get_cash_history(book, "B")) == {7}
    assert summary.findings["unfinished"].rows == 1


@pytest.mark.parametrize(
    ("until", "as_of", "periods"),
    [
        ("2024-06-30", None, 6),
        ("2024-06-12", None, 5),
        ("2024-06-30", "2024-06-12", 5),
        ("2024-06-30", "2024-05", 5),
        ("2024-06-12", "2024-06-30", 5),
        ("2024-06-30", "2025-03-31", 6),
    ],
)
def test_incomplete_last_month_is_excluded(until, as_of, periods):
    rows = build_payments().filter(pl.col("date") <= dt.date.fromisoformat(until))
    book, _ = load_book(rows, as_of=as_of)
    assert book.period_count == periods
    assert set(book.cash) == {10}


@pytest.mark.parametrize(("as_of", "periods"), [(None, 6), ("2024-06-30", 6), ("2024-06-15", 5)])
def test_single_monthly_date_represents_the_whole_month(as_of, periods):
    rows = build_payments().with_columns(pl.col("date").dt.month_start())
    assert load_book(rows, as_of=as_of)[0].period_count == periods


def test_rows_after_as_of_are_ignored(ledger, result):
    is_later = pl.col("date") > ledger.as_of
    corrupted = ledger.payments.with_columns(
        amount=pl.when(is_later).then(-1e6).otherwise("amount"),
        type=pl.when(is_later).then(pl.lit("odd")).otherwise("type"),
    )
    new_contracts = ledger.contracts[:40].with_columns(
        contract_id="N" + pl.col("contract_id"),
        start_date=dt.date(2022, 12, 1),
        region=pl.lit("new"),
    )
    contracts = pl.concat([new_contracts, ledger.contracts]).reverse()
    book, summary = load_book(
        corrupted.reverse(), contracts, as_of=ledger.as_of, treatment="reminders"
    )
    assert summary == result.ledger
    np.testing.assert_equal(asdict(book), asdict(result.fit.book))


def test_duplicates_are_dropped_only_when_proved():
    payments = build_payments(
        ("A", "2024-01-05", 9), ("A", "2024-02-05", 7), ("A", "2024-02-05", 7)
    )
    book, summary = load_book(payments)
    assert get_cash_history(book)[1] == 14
    assert summary.findings["duplicates"].counted
    assert get_cash_history(load_book(payments, drop_duplicates=True)[0])[1] == 7
    numbers = pl.int_range(pl.len())
    assert (
        get_cash_history(load_book(payments.with_columns(receipt=numbers.replace(2, 1)))[0])[1] == 7
    )
    assert "duplicates" not in load_book(payments.with_columns(receipt=numbers))[1].findings


def test_non_cash_rows_are_reported_and_excluded():
    rows = build_payments(
        ("A", "2024-01-05", 9),
        ("A", "2024-02-05", 30, "bonus"),
        ("A", "2024-02-06", 3, "late payment fee"),
        ("A", "2024-02-06", 2, "Mobile disbursement"),
        ("A", "2024-03-05", 4),
        ("Z", "2024-03-05", 8),
        (None, "2024-03-05", 6),
    ).with_columns(status=pl.when(amount=4).then(pl.lit("Reversed")).otherwise(pl.lit("ok")))
    contracts = build_contracts(("A", "2024-01-01", 100.0, 10.0), ("B", "2024-03-01", 100.0, 10.0))
    book, summary = load_book(rows, contracts)
    assert {name: finding.amount for name, finding in summary.findings.items()} == {
        "incomplete": 6,
        "failed": 4,
        "non_receipts": 35,
        "no_contract": 8,
    }
    assert (get_cash_history(book), get_cash_history(book, "B")) == (
        [9, 0, 0, 0, 0, 0],
        [0, 0, 0, 0],
    )
    assert get_cash_history(load_book(rows, contracts, count={"Bonus": "payment"})[0])[1] == 30


def test_contract_ends_at_payoff_or_observed_until():
    rows = [(contract, f"2024-0{month}-05", 10) for contract in "AB" for month in (1, 2, 3)]
    contracts = build_contracts(
        ("A", "2024-01-01", 30.0, 10.0),
        ("B", "2024-01-01", 90.0, 10.0),
        observed_until=pl.when(contract_id="B").then(dt.date(2024, 4, 30)),
    )
    book, _ = load_book(build_payments(*rows), contracts)
    assert (get_cash_history(book), get_cash_history(book, "B")) == ([10, 10, 10], [10, 10, 10, 0])
    assert book.balance[:2].tolist() == [0, 60]


def test_totals_with_or_without_the_deposit_give_one_book(ledger):
    without_deposit = ledger.contracts.with_columns(
        pl.col("total_due") - 2.5 * pl.col("due_per_period")
    )
    expected = load_book(ledger.payments, ledger.contracts)[0].balance.tolist()
    assert load_book(ledger.payments, without_deposit)[0].balance.tolist() == expected

    # Until some contracts have ended, only the user can say.
    early = {"as_of": "2021-08-31"}
    expected = load_book(ledger.payments, ledger.contracts, **early)[0].balance.tolist()
    assert (
        "--deposit-in-total" in load_book(ledger.payments, without_deposit, **early)[1].cautions[0]
    )
    assert (
        load_book(ledger.payments, without_deposit, **early, deposit_in_total="no")[
            0
        ].balance.tolist()
        == expected
    )


def test_rounded_instalments_pay_off():
    rows = [("A", f"2024-0{month}-05", 333) for month in (1, 2, 3)]
    book, _ = load_book(build_payments(*rows), build_contracts(("A", "2024-01-01", 1000.0, 333.33)))
    assert (book.paid_off[0], get_cash_history(book)) == (True, [333, 333, 333])


def test_a_month_may_end_on_a_weekend():
    days = pl.date_range(dt.date(2024, 1, 1), dt.date(2024, 6, 30), eager=True)
    rows = pl.DataFrame({"id": "A", "date": days, "amount": 1}).filter(
        pl.col("date").dt.weekday() < 6
    )
    assert (
        load_book(pl.concat(rows.with_columns(id=pl.lit(contract)) for contract in "ABCDEFGHIJKL"))[
            0
        ].period_count
        == 6
    )


def test_contract_level_status_excludes_no_payment():
    status = pl.when(contract_id="S0").then(pl.lit("Cancelled")).otherwise(pl.lit("Active"))
    assert not load_book(build_payments().with_columns(status=status))[1].findings


def test_grace_period_is_not_left_truncation(ledger):
    earlier = ledger.contracts.with_columns(pl.col("start_date").dt.offset_by("-4mo"))
    assert load_book(ledger.payments, earlier)[0].calendar.get_start(0) == dt.date(2020, 9, 1)
    with pytest.raises(lw.LoanwrightError, match="whole ledger"):
        load_book(ledger.payments.filter(pl.col("date") >= dt.date(2021, 3, 1)), ledger.contracts)


def test_alternative_headers_and_ids_without_leading_zeros(write):
    rows = build_payments().with_columns(pl.col("contract_id").str.replace("S", "00"))
    text = rows.with_columns(pl.col("date").dt.strftime("%d/%m/%Y"), amount=pl.lit("1.200,50"))
    text.columns = ["Account Number", "Payment Date", "Amount (KES)", "Transaction Type"]
    contracts = pl.DataFrame({"Account No": range(15), "Daily Rate": 40, "Unlock Price": 30_000})
    book, _ = load_book(write(text.write_csv(separator=";")), contracts)
    assert set(book.cash) == {1200.5}
    assert book.due == pytest.approx(40 * 365.25 / 12)


def test_post_sale_and_protected_covariates_are_excluded(ledger):
    paid = (
        ledger.payments.filter(pl.col("date") <= ledger.as_of)
        .group_by("contract_id")
        .agg(x7=pl.sum("amount"))
    )
    odd = pl.int_range(pl.len()) % 2
    contracts = ledger.contracts.join(paid, "contract_id").with_columns(status=odd, gender=odd)
    _, summary = load_book(ledger.payments, contracts, as_of=ledger.as_of)
    assert set(summary.excluded) == {"x7", "status", "gender"}
    assert "credit_score" in summary.covariates
    assert (
        "gender"
        in load_book(ledger.payments, contracts, as_of=ledger.as_of, keep=["gender"])[1].covariates
    )


def test_missing_month_and_wrong_instalment_period_warn(ledger):
    gapped = ledger.payments.filter(pl.col("date").dt.month_start() != dt.date(2022, 1, 1))
    weekly = ledger.contracts.with_columns(pl.col("due_per_period") / 4)
    warnings = " ".join(load_book(gapped, weekly)[1].cautions)
    assert "2022-01-01" in warnings
    assert "4 times the amount due" in warnings


@pytest.mark.parametrize(
    ("payments", "contracts", "options", "message"),
    [
        (build_payments().drop("amount"), None, {}, "no column for amount"),
        (build_payments(), None, {"roles": {"amuont": "x"}}, "Did you mean 'amount'"),
        (build_payments(), None, {"roles": {"amount": "x"}}, "no column 'x'"),
        (build_payments(), None, {"as_of": "2020-01-01"}, "no payments up to"),
        (build_payments(), None, {"as_of": "2024-02-29"}, "too short"),
        (build_payments(), None, {"treatment": "x"}, "contracts='FILE'"),
        (build_payments(("A", "2094-01-01", 5)), None, {}, "mistyped date"),
        (build_payments(("A", "2024-09-30", 5)), None, {}, "date of the extract"),
        (build_payments().with_columns(amount=0), None, {}, "no payment that was received"),
        (build_payments().with_columns(type=pl.lit("XQ")), None, {}, "unknown type 'XQ'"),
        (build_payments().with_columns(currency="contract_id"), None, {}, "mixes the currencies"),
        (
            build_payments().with_columns(pl.col("date").dt.month_start()),
            None,
            {"period": "week"},
            "by week",
        ),
        (
            build_payments(),
            build_contracts(("S1", "2024-01-01", 9.0, 1.0)),
            {},
            "'S1' is listed again",
        ),
        (
            build_payments(),
            build_contracts(("A", "2024-01-01", -9.0, 1.0)),
            {},
            "row 1: total_due is negative",
        ),
        (
            build_payments(),
            build_contracts(contract_id="X" + pl.col("contract_id")),
            {},
            "same ids",
        ),
        (build_payments(), build_contracts(start_date=dt.date(2023, 1, 1)), {}, "whole ledger"),
        (build_payments(), build_contracts(sms=1), {"treatment": "sms"}, "two values"),
        (
            build_payments(),
            build_contracts(arm=pl.int_range(15) % 2 + 1),
            {"treatment": "arm"},
            "treated='VALUE'",
        ),
    ],
)
def test_invalid_ledger_error_names_the_cause(payments, contracts, options, message):
    with pytest.raises(lw.LoanwrightError, match=message):
        load_book(payments, contracts, **options)
