"""Macro series and scenarios are read as written, or rejected by name."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

from loanwright import LoanwrightError
from loanwright.credit.book.economy import read_macro, read_scenarios
from loanwright.io.options import ReadOptions

HEADER = "scenario,weight,date,gdp\n"


@pytest.fixture
def read_text(tmp_path):
    def read(reader, text):
        (path := tmp_path / "economy.csv").write_text(text)
        return reader(path, ReadOptions())

    return read


@pytest.mark.parametrize(
    ("name", "first", "second", "months"),
    [
        ("date", "2020-01-31", "2020-04-30", [0, 3]),
        ("Quarter", "2020Q1", "2020Q2", [0, 3]),
        ("period", "202001", "202002", [0, 1]),
        ("year", "2020", "2021", [0, 12]),
    ],
)
def test_rows_are_sorted_and_copies_count_once(read_text, name, first, second, months):
    series = read_text(read_macro, f"{name},gdp,jobs\n{second},2,\n{first},1,5\n{second},2,\n")
    assert (series.months - 12 * 2020).tolist() == months
    np.testing.assert_equal(series.values, {"gdp": [1, 2], "jobs": [5, np.nan]})


def test_scenarios_keep_their_order_and_weights(read_text):
    rows = "up,25%,2020-01-01,3\nup,,2020-02-01,4\ndown,75%,2020-01-01,-1\n"
    scenarios = read_text(read_scenarios, HEADER + rows)
    actual = [(item.name, item.weight, item.series.values["gdp"].tolist()) for item in scenarios]
    assert actual == [("up", 0.25, [3, 4]), ("down", 0.75, [-1])]


def test_remarks_are_not_a_series(read_text):
    series = read_text(read_macro, "date,gdp,remarks\n2020-01-01,3,Q1 revised\n2020-02-01,4,\n")
    assert list(series.values) == ["gdp"]


def test_macro_file_is_one_scenario(read_text):
    (scenario,) = read_text(read_scenarios, "date,gdp\n2020-01-01,3\n2020-02-01,4\n")
    assert (scenario.name, scenario.weight) == ("base", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a,0.5,2020-01-01,1\nb,0.4,2020-01-01,2\n", "sum to 0.9, .*'b' has 0.4"),
        (HEADER + "a,1,2020-01-01,1\na,0.4,2020-02-01,2\n", "scenario 'a' is '0.4', '1'"),
        (HEADER + "a,1.5,2020-01-01,1\nb,-0.5,2020-01-01,2\n", "scenario 'b' is '-0.5'"),
        (HEADER + "a,1,2020-01-01,1\na,1,2020-01-20,2\n", "2020-01: 'gdp' is 1 in line 2 and 2"),
        (HEADER + "a,1,2020-01-01,1\n,1,2020-02-01,2\n", "line 3, column 'scenario' is blank"),
        (HEADER + "a,1,2020-01-01,1\na,1,2020-02-01,high\n", "line 3, column 'gdp': 'high'"),
        ("scenario,date,gdp\na,2020-01-01,1\nb,2020-01-01,2\n", "no column 'weight'"),
        ("step,gdp\n1,1\n2,2\n", "no column 'date'"),
    ],
)
def test_invalid_scenarios_are_rejected(read_text, text, message):
    with pytest.raises(LoanwrightError, match=message):
        read_text(read_scenarios, text)


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("observation_date", "2020-01-01", "2020-04-01"),
        ("date", "2020 Q1", "2020 Q2F"),
        ("date", "2020:Q1", "2020:Q2 (e)"),
        ("date", "Q1-20", "Q2-20"),
        ("date", "1Q20", "2Q2020"),
        ("TIME_PERIOD", "2020M01", "2020m4"),
        ("year,quarter", "2020,1", "2020,2"),
        ("Year,Quarter", "2020,Q1", "2020,Q2"),
        ("year,month", "2020,1", "2020,4"),
        ("year,month", "2020,Jan", "2020,Apr"),
        ("Year,Period", "2020,M01", "2020,M04"),
        (",date,year,quarter", "0,2020-01-01,2020,1", "1,2020-04-01,2020,2"),
    ],
)
def test_period_notations_give_the_same_series(read_text, header, first, second):
    series = read_text(read_macro, f"{header},gdp\n{first},1.5\n{second},2.5\n")
    assert (series.months - 12 * 2020).tolist() == [0, 3]
    np.testing.assert_equal(series.values, {"gdp": [1.5, 2.5]})


def test_two_digit_years_can_be_in_the_future(read_text):
    year = dt.date.today().year + 2
    text = f"date,gdp\n12/31/75,1\n12/31/{year % 100},2\n"
    assert (read_text(read_macro, text).months // 12).tolist() == [1975, year]
    (scenario,) = read_text(read_scenarios, f"date,gdp\nMar-20,1\nMar-{(year + 30) % 100},2\n")
    assert (scenario.series.months // 12).tolist() == [2020, year + 30]


@pytest.mark.parametrize("marker", [".", "..", ":", "ND", "#N/A"])
def test_missing_value_markers_are_blank(read_text, marker):
    series = read_text(read_macro, f"date,gdp\n2020Q1,{marker}\n2020Q2,3.9\n")
    np.testing.assert_equal(series.values, {"gdp": [np.nan, 3.9]})


@pytest.mark.parametrize("weights", [("60", "40"), ("60 %", "40 %"), ("0,6", "0,4")])
def test_weights_can_be_percentages(read_text, weights):
    text = "case;prob;date;gdp\na;{};2020Q1;1,5%\nb;{};2020Q1;-2,5%\n".format(*weights)
    actual = [(x.weight, *x.series.values["gdp"]) for x in read_text(read_scenarios, text)]
    np.testing.assert_allclose(actual, [(0.6, 0.015), (0.4, -0.025)])


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_macro, "date,gdp\n2020.1,1\n2020.2,2\n", "'2020.1' is not a valid date. Write"),
        (read_macro, "year,period,gdp\n2020,1,1\n2020,2,2\n", "'1' is not a valid date"),
        (read_macro, "date,gdp\nFY2020,1\nFY2021,2\n", "line 2, column 'date': 'FY2020'"),
        (read_macro, "date,gdp,jobs\n2020,1,4 pct\n2021,2,5 pct\n", "'4 pct' is not a valid"),
        (read_macro, HEADER + "a,0.5,2020,1\nb,0.5,2020,2\n", "has the scenarios 'a', 'b'"),
        (read_scenarios, "weight,date,gdp\n0.6,2020,1\n0.4,2020,2\n", "no column 'scenario'"),
    ],
)
def test_errors_name_the_cause_and_no_ignored_option(read_text, reader, text, message):
    with pytest.raises(LoanwrightError, match=message) as error:
        read_text(reader, text)
    assert not error.value.options


def test_nested_column_of_a_frame_is_rejected():
    frame = pl.DataFrame({"date": ["2020Q1", "2020Q2"], "gdp": [[1], [2]]})
    with pytest.raises(LoanwrightError, match="row 1, column 'gdp'"):
        read_macro(frame, ReadOptions())
