"""Dates stored as numbers are read or refused by name, and placeholder dates are missing."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import loanwright as lw


def generate_dates(seed, count=60, first_year=1995, last_year=2024):
    first, last = dt.date(first_year, 1, 1).toordinal(), dt.date(last_year, 12, 31).toordinal()
    ordinals = np.random.default_rng(seed).integers(first, last, count)
    return [dt.date.fromordinal(ordinal) for ordinal in ordinals]


def count_from(year, month, day, per_day=1):
    return lambda date: (date - dt.date(year, month, day)).days * per_day


def pack_as(pattern):
    return lambda date: int(date.strftime(pattern))


def read_column(values, name="issue_date", **options):
    return lw.read(pl.DataFrame({name: values}), **options)[name].to_list()


UNIX_FORMATS = {
    unit: count_from(1970, 1, 1, 86_400 * 1000**power)
    for power, unit in enumerate(["s", "ms", "us", "ns"])
}
PATTERNS = ["%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%d%m%Y", "%m%d%Y", "%Y%j", "%y%m%d", "%m%d%y"]
FORMATS = {
    **UNIX_FORMATS,
    **{pattern: pack_as(pattern) for pattern in PATTERNS},
    "ibm": lambda date: int(date.strftime("%Y%m%d")) - 19_000_000,
    "excel": count_from(1899, 12, 30),
    "spss": count_from(1582, 10, 14, 86_400),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_common_format_is_read_from_numbers_and_from_text(name):
    expected = generate_dates(len(name))
    numbers = list(map(FORMATS[name], expected))
    assert read_column([*numbers, None]) == [*expected, None]
    assert read_column([*map(str, numbers), "NA", "0"]) == [*expected, None, None]


@pytest.mark.parametrize("unit", UNIX_FORMATS)
@pytest.mark.parametrize("name", ["originated_at", "createdAt", "timestamp", "event_time", "ts"])
def test_unix_time_is_read_under_other_names(unit, name):
    expected = generate_dates(1, 5)
    assert read_column(list(map(UNIX_FORMATS[unit], expected)), name) == expected


def test_unix_time_is_read_under_a_given_type_and_keeps_its_time_of_day():
    assert read_column([1551443696000], "x", types={"x": "date"}) == [
        dt.datetime(2019, 3, 1, 12, 34, 56)
    ]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("disbursed", [900_000_000, 1_250_000_000]),
        ("disbursed", [35_000, 41_000]),
        ("balance_at_default_date", [35_000, 41_000]),
        ("add_on", [35_000, 41_000]),
        ("due_date", [1, 15, 28]),
        ("d", [0, 1]),
        ("phone", [1551398400, 1561939200]),
    ],
)
def test_quantities_stay_numbers(name, values):
    assert read_column(values, name) == values


@pytest.mark.parametrize(
    ("epoch", "convert"),
    [
        ("sas", count_from(1960, 1, 1)),
        ("unix", count_from(1970, 1, 1)),
        ("1960-01-01", count_from(1960, 1, 1, 86_400)),
    ],
)
def test_counts_from_another_epoch_are_refused_until_it_is_named(epoch, convert):
    expected = [dt.date(2001, 4, 30), dt.date.today()]
    with pytest.raises(lw.LoanwrightError, match=r"row 1, column 'issue_date'.*epoch='sas'"):
        read_column(list(map(convert, expected)))
    assert read_column(list(map(convert, expected)), epoch=epoch) == expected


def test_birth_dates_may_be_old_or_negative():
    expected = [dt.date(1941, 4, 30), dt.date(1999, 2, 3)]
    assert read_column(list(map(FORMATS["excel"], expected)), "dob") == expected
    assert read_column(list(map(FORMATS["ms"], expected)), "birth_date") == expected
    with pytest.raises(lw.LoanwrightError, match="epoch="):
        read_column(list(map(count_from(1960, 1, 1), expected)), "dob")


def test_ambiguous_digits_are_refused_until_their_order_is_named():
    with pytest.raises(lw.LoanwrightError, match=r"YYMMDD or DDMMYY.*dates='year-first'"):
        read_column([190315, 200720])
    assert read_column([190315], dates="year-first") == [dt.date(2019, 3, 15)]
    assert read_column(["010319"], dates="day-first") == [dt.date(2019, 3, 1)]


@pytest.mark.parametrize("options", [{}, {"types": {"issue_date": "date"}}])
def test_numbers_in_no_date_format_are_refused_and_not_blanked(options):
    with pytest.raises(lw.LoanwrightError, match=r"'issue_date'.*types={'issue_date': 'number'}"):
        read_column([7_654_321, 8_765_432], **options)


def test_one_impossible_date_is_refused_by_row():
    with pytest.raises(lw.LoanwrightError, match=r"row 61.*'20200230'"):
        read_column([*map(FORMATS["%Y%m%d"], generate_dates(2)), 20200230])


def test_serials_among_text_dates_are_dates():
    assert read_column(["2020-03-13", "43904"]) == [dt.date(2020, 3, 13), dt.date(2020, 3, 14)]


def test_real_files_with_integer_dates(real_file):
    assert lw.read(real_file("other_lenders/berka_loans.csv"))["date"][0] == dt.date(1993, 7, 5)
    frame = lw.read(real_file("cases/unix_timestamps.csv"))
    for name in ("issue_date", "payment_date"):
        assert frame[name].to_list() == [dt.date(2019, 3, 1), dt.date(2019, 7, 1)]


@pytest.mark.parametrize(
    "values",
    [
        ["2020-03-14", "9999-12-31"],
        ["14/03/2020", "31/12/2999"],
        ["2020-03-14", "0001-01-01"],
        ["2020-03-14", "9999-12-31 23:59:59"],
        [dt.date(2020, 3, 14), dt.date(1900, 1, 1)],
        [20200314, 99991231],
        [43904, 2958465],
        [1584144000, 253402300799],
    ],
)
def test_a_placeholder_date_is_missing_with_a_note(values, caplog):
    assert read_column(values, "default_date") == [dt.date(2020, 3, 14), None]
    assert "read as missing" in caplog.text


@pytest.mark.parametrize("placeholder", ["1960-01-01", "2079-06-06"])
def test_a_systems_first_or_last_day_is_a_placeholder(placeholder):
    dates = read_column(["2020-03-14", placeholder, placeholder], "default_date")
    assert dates == [dt.date(2020, 3, 14), None, None]


def test_a_long_history_has_no_placeholders():
    months = [dt.date(year, month, 1) for year in range(1899, 1972) for month in (1, 7)]
    assert read_column(months, "date") == months


@pytest.mark.parametrize(("first_year", "last_year"), [(2010, 2012), (2014, 2017), (1983, 1989)])
def test_serials_that_are_also_valid_as_packed_digits_are_serials(first_year, last_year):
    expected = generate_dates(0, 60, first_year, last_year)
    assert read_column(list(map(FORMATS["excel"], expected))) == expected


def test_packed_dates_of_one_billing_day_are_not_serials():
    expected = [dt.date(year, month, 4) for year in range(2010, 2020) for month in range(1, 13)]
    assert read_column(list(map(pack_as("%d%m%y"), expected)), dates="day-first") == expected
