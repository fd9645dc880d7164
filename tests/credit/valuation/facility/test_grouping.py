import datetime as dt

import numpy as np
import polars as pl
import pytest
from facilities import build_paths

from loanwright import LoanwrightError
from loanwright.credit.valuation.facility.grouping import group_loans
from loanwright.credit.valuation.facility.reading import parse_terms
from loanwright.credit.valuation.facility.waterfall import Waterfall

TRANCHES = [{"name": "A", "advance_rate": 0.8, "rate": 0.1}]
LOANS = pl.DataFrame(
    {
        "Grade": ["A", "a ", "B", None, "C"],
        "term": [36.0, 60.0, 36.0, 36.0, None],
        "issued": [dt.date(2024, month, 1) for month in range(1, 6)],
    }
)


def assign_groups(loans=LOANS, balance=None, in_arrears=None, **terms):
    terms = parse_terms({"tranches": TRANCHES, **terms}, "test.toml")
    balance = np.ones(loans.height) if balance is None else balance
    none = np.zeros(loans.height, bool)
    return terms, group_loans(
        terms, loans, balance, none, none if in_arrears is None else in_arrears
    )


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"column": "grade", "include": ["A"]}, [1, 1, 0, 0, 0]),
        ({"column": "grade", "exclude": "A"}, [0, 0, 1, 1, 1]),
        ({"column": "term", "include": [36]}, [1, 0, 1, 1, 0]),
        ({"column": "term", "max": 36}, [1, 0, 1, 1, 0]),
        ({"column": "issued", "min": dt.date(2024, 3, 1)}, [0, 0, 1, 1, 1]),
    ],
)
def test_eligibility(rule, expected):
    _, groups = assign_groups(eligibility=[rule])
    assert groups.codes.tolist() == expected
    assert groups.exclusions[-1].count == expected.count(0)
    assert not groups.notes


@pytest.mark.parametrize("excludes", [True, False])
def test_arrears_at_closing(excludes):
    _, groups = assign_groups(in_arrears=np.arange(5) == 0, exclude_arrears=excludes)
    assert groups.eligible_balance == 5 - excludes


def test_rules_that_do_not_fit_the_tape_are_named_together():
    rules = [{"column": "grde", "include": ["A"]}, {"column": "grade", "min": 1}]
    with pytest.raises(LoanwrightError, match=r"(?s)eligibility\[1\].*'Grade'.*\[2\].*numbers"):
        assign_groups(eligibility=rules)
    with pytest.raises(LoanwrightError, match="5 loans outside the rule term ≥ 100"):
        assign_groups(eligibility=[{"column": "term", "min": 100}])


def test_value_that_no_loan_has_is_reported():
    _, groups = assign_groups(eligibility=[{"column": "grade", "exclude": ["B", "Z"]}])
    assert groups.notes == ["The facility's eligibility[1] lists 'Z', which no loan has."]


def test_borrowing_base_equals_a_loan_by_loan_calculation():
    rng = np.random.default_rng(0)
    balance = rng.lognormal(8, 1, 500)
    loans = pl.DataFrame({"region": rng.zipf(1.6, 500) % 40, "score": rng.normal(size=500)})
    limits = [
        {"column": "region", "max_share": 0.1},
        {"column": "score", "max": -0.5, "max_share": 0.15},
    ]
    rules = [{"column": "score", "min": -1.5}]
    terms, groups = assign_groups(loans, balance, eligibility=rules, concentration=limits)
    opening = np.bincount(groups.codes, balance).tolist()
    paths = build_paths(opening, [[0]] * len(opening), [[0]] * len(opening))

    region, score = loans["region"].to_numpy(), loans["score"].to_numpy()
    counted = balance * (score >= -1.5)
    total = counted.sum()
    for members, share in [*((region == x, 0.1) for x in set(region)), (score <= -0.5, 0.15)]:
        counted[members] *= min(1, share * total / max(counted[members].sum(), 1))
    assert counted.sum() < 0.7 * total
    assert Waterfall(terms, paths, groups.buckets).borrowing_base == pytest.approx(counted.sum())


def test_borrowers_are_not_named():
    loans = pl.DataFrame({"borrower_id": ["B-77"] * 20 + ["B-78"] * 10})
    _, groups = assign_groups(loans, concentration=[{"column": "borrower_id", "max_share": 0.5}])
    assert groups.buckets[0].label == "borrower_id: value ranked 1"


@pytest.mark.parametrize("cells", [["Yes", "No"], [True, False], [1, 0], ["y", "N"]])
@pytest.mark.parametrize("rule", [{"include": [True]}, {"exclude": [False]}, {"exclude": "no"}])
def test_a_flag_matches_in_any_spelling(cells, rule):
    loans = pl.DataFrame({"secured": cells})
    _, groups = assign_groups(loans, eligibility=[{"column": "secured", **rule}])
    assert groups.codes.tolist() == [1, 0] and not groups.notes


@pytest.mark.parametrize(
    ("cells", "rule", "message"),
    [
        ([9.5, 12.0, 14.2], {"min": 0.12}, "is in percent.*Write 0.12 as 12"),
        ([0.0, 25.0, 45.0], {"max": 0.4}, "is in percent.*Write 0.4 as 40"),
        ([0.6, 0.75, 1.1], {"max": 80}, "is in fractions.*Write 80 as 0.8"),
        (["A", "B", "C"], {"exclude": "B, C"}, r"Write a list: \['B', 'C'\]"),
    ],
)
def test_a_rule_in_another_notation_than_its_column_is_refused(cells, rule, message):
    with pytest.raises(LoanwrightError, match=rf"eligibility\[1\].*{message}"):
        assign_groups(pl.DataFrame({"x": cells}), eligibility=[{"column": "x", **rule}])


@pytest.mark.parametrize(
    ("cells", "rule"), [([0, 0, 1], {"max": 30}), ([500.0, 900.0, 80.0], {"min": 0.5})]
)
def test_a_bound_that_every_loan_meets_is_accepted(cells, rule):
    _, groups = assign_groups(pl.DataFrame({"x": cells}), eligibility=[{"column": "x", **rule}])
    assert groups.codes.all()


@pytest.mark.parametrize("column", ["days_past_due", "DPD"])
def test_a_rule_on_days_past_due_admits_early_arrears_at_closing(column):
    days = np.array([0, 15, 45])
    rule = {"column": column, "max": 30}
    terms, groups = assign_groups(pl.DataFrame({column: days}), None, days > 0, eligibility=[rule])
    assert groups.codes.tolist() == [1, 1, 0]
    paths = build_paths([1, 2], [[0], [0]], [[1], [2]], [[1], [1]])
    paths.opening_group_arrears[:] = 1
    accounts = Waterfall(terms, paths, []).run_paths().accounts
    assert accounts["borrowing_base"][0].tolist() == [2, 1]


def test_a_number_is_a_flat_index():
    assert assign_groups(index=0.04)[0] == assign_groups(index=[{"month": 0, "rate": 0.04}])[0]
