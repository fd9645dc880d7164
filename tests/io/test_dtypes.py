"""The dtype of a frame's or a Parquet file's column is believed, and no id loses a digit."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import loanwright as lw
from loanwright.io.batches import open_batches
from loanwright.io.options import ReadOptions


@pytest.mark.filterwarnings("ignore:Period")
@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h"])
def test_a_pandas_period_is_its_start(tmp_path, frequency):
    periods = pd.period_range("2019-02-14", periods=9, freq=frequency)
    dtype = pl.Extension("pandas.period", pl.Int64, json.dumps({"freq": periods.freqstr}))
    frame = pl.DataFrame({"p": pl.Series(periods.asi8).ext.to(dtype)})
    frame.write_parquet(path := tmp_path / "a.parquet")
    for source in (path, pd.DataFrame({"p": periods})):
        assert lw.read(source)["p"].cast(pl.Datetime).to_list() == list(periods.start_time)


def test_a_parquet_file_from_pandas(real_file):
    first = (dt.date(2019, 1, 1), dt.date(2019, 1, 30), 1200.5, "B", 1, "true")
    assert lw.read(real_file("cases/pandas_periods.parquet")).row(0) == first


@pytest.mark.parametrize(("digit_count", "scale"), [(18, 0), (18, 9), (25, 0)])
def test_decimal_ids_stay_distinct(tmp_path, digit_count, scale):
    ids = [10 ** (digit_count - 1) + index for index in range(4000)]
    column = pl.Series("loan_id", list(map(Decimal, ids)), pl.Decimal(38, scale))
    column.to_frame().write_parquet(path := tmp_path / "a.parquet")
    assert list(map(int, lw.read(path)["loan_id"])) == ids


@pytest.mark.parametrize(
    "ids",
    [
        ["1.23457E+17", "1.23458E+17"],
        ["123456789011", "1,23457E+11"],
        ["123456789012345000", "123456789012346000"],
        [123456789012345000, 123456789012346000],
        [1.2345678901234568e17, 1.2345678901234578e17],
    ],
)
@pytest.mark.parametrize("name", ["loan_id", "AccountNumber", "card no"])
def test_rounded_ids_are_refused_by_name(ids, name):
    with pytest.raises(lw.LoanwrightError, match=f"column '{name}'.*lost its last digits"):
        lw.read({name: ids})
    assert lw.read({name: ids}, types={name: "text"}).height == 2


@pytest.mark.parametrize(
    "ids", [["1e+05", "100001"], ["12E45", "7F3A1"], [10**17 + index for index in range(20)]]
)
def test_exact_ids_are_accepted(ids):
    assert lw.read({"loan_id": ids})["loan_id"].n_unique() == len(ids)


def test_rounded_ids_are_refused_under_a_role_and_in_a_stream(tmp_path, flagged):
    loans = flagged(Vertrag=["1.23457E+17"] * 600)
    with pytest.raises(lw.LoanwrightError, match=r"column 'Vertrag'.*lost its last digits"):
        lw.study(loans, roles={"id": "Vertrag"})
    loans.rename({"Vertrag": "id"}).write_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(lw.LoanwrightError, match="lost its last digits"):
        list(open_batches(path, ReadOptions()))


def test_numbers_in_an_object_column_keep_their_values():
    columns = {"a": [Decimal("1.125"), Decimal("2.125")], "b": [1.125, "n/a"], "c": ["1,5", "2,5"]}
    assert lw.read(pd.DataFrame(columns)).rows() == [(1.125, 1.125, 1.5), (2.125, None, 2.5)]


def test_an_infinite_date_is_missing():
    dates = pl.Series([0, 2**31 - 1], dtype=pl.Int32).cast(pl.Date)
    assert lw.read({"closed": dates})["closed"].to_list() == [dt.date(1970, 1, 1), None]


def generate_coded_table(seed, row_count=800):
    """The code has no linear effect on `y` or `treated`, and the treatment has none at all."""
    rng = np.random.default_rng(seed)
    code = rng.integers(1, 9, row_count)
    level = np.array([0, 1, 0, 0, 1, 1, 0, 0, 1])[code]
    treated = (rng.random(row_count) < 0.2 + 0.6 * level).astype(int)
    y = 4 * level + rng.normal(size=row_count)
    return pl.DataFrame(
        {"segment": code, "noise": rng.random(row_count), "treated": treated, "y": y}
    )


def to_pandas(frame):
    return pd.DataFrame(frame.to_dict(as_series=False)).astype({"segment": "category"})


def to_categorical(frame):
    return frame.with_columns(pl.col("segment").cast(pl.String).cast(pl.Categorical))


def test_integer_levels_are_a_category_by_dtype_or_by_name(tmp_path):
    frame = generate_coded_table(0)
    expected = frame["segment"].cast(pl.String).to_list()
    metadata = json.dumps({"columns": [{"name": "segment", "pandas_type": "categorical"}]})
    frame.write_parquet(path := tmp_path / "a.parquet", metadata={"pandas": metadata})
    enum = frame.with_columns(pl.col("segment").cast(pl.String).cast(pl.Enum(sorted({*expected}))))
    sources = [to_pandas(frame), to_categorical(frame), enum, path]
    sources += [
        frame.rename({"segment": name}) for name in ("branch_id", "SectorCode", "id_region")
    ]
    sources += [frame.select(branch_id=pl.col("segment").cast(pl.Float64))]
    for source in sources:
        assert lw.read(source).to_series().to_list() == expected
    for name in ("segment", "month_id"):
        assert lw.read(frame.rename({"segment": name}))[name].dtype == pl.Int64
    assert lw.read({"region_code": ["1", "2", "3", "NA"]})["region_code"].dtype == pl.String


@pytest.mark.parametrize("convert", [to_pandas, to_categorical])
def test_regress_and_effect_fit_levels_and_not_a_slope(convert):
    table = convert(generate_coded_table(1))
    assert lw.regress(table, "y ~ segment").r2 == pytest.approx(0.8, abs=0.04)
    result = lw.effect("adjust", table, outcome="y", treatment="treated", controls=["segment"])
    assert result.estimate == pytest.approx(0, abs=0.25)


def test_select_and_compare_fit_levels_and_not_a_slope():
    table = to_pandas(generate_coded_table(2, 300).drop("treated"))
    assert "segment" in lw.select(table, target="y").selected
    models = lw.compare(table, target="y").models
    assert models["linear"].test["r2"] > models["boosting"].test["r2"]
