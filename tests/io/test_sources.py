import datetime as dt
import gzip
import lzma
import tracemalloc
import zipfile

import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

import loanwright as lw
from loanwright._runtime import limits
from loanwright.credit.generator import render_untidy_csv
from loanwright.io.batches import open_batches
from loanwright.io.options import ReadOptions
from loanwright.io.sources import open_source
from loanwright.io.writer import escape_formulas, write_table

CLEAN = pl.DataFrame(
    {
        "id": ["007", "012", "100"],
        "rate": [0.12345678901234, 1e-12, None],
        "term": [36, 60, 36],
        "city": ["Zürich", "Genève", None],
        "issued": [dt.date(2011, 12, 1), dt.date(2012, 1, 31), None],
    }
)


def as_pandas(frame):
    return pd.DataFrame(frame.to_dict(as_series=False))


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("loans.csv", CLEAN.write_csv())
        archive.writestr("__MACOSX/._loans.csv", "x")


WRITERS = {
    "a.csv": CLEAN.write_csv,
    "a.TSV": lambda path: CLEAN.write_csv(path, separator="\t"),
    "comma.csv": lambda path: CLEAN.write_csv(path, separator=";", decimal_comma=True),
    "windows.csv": lambda path: path.write_bytes(CLEAN.write_csv().encode("cp1252")),
    "utf16.txt": lambda path: path.write_bytes(CLEAN.write_csv().encode("utf-16")),
    "bom.csv": lambda path: CLEAN.write_csv(path, include_bom=True),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.write_csv().encode())),
    "a.csv.xz": lambda path: path.write_bytes(lzma.compress(CLEAN.write_csv().encode())),
    "a.zip": write_zip,
    "a.parquet": CLEAN.write_parquet,
    "a.xlsx": lambda path: CLEAN.write_excel(path, position="B3"),
    "a.dta": lambda path: pyreadstat.write_dta(CLEAN, path),
    "a.sav": lambda path: pyreadstat.write_sav(CLEAN, path),
    "a.xpt": lambda path: pyreadstat.write_xport(CLEAN, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_frame_equal(lw.read(tmp_path / name), CLEAN, rel_tol=1e-15, abs_tol=0)


def test_a_pandas_frame_gives_it_too():
    frame = as_pandas(CLEAN).astype(
        {"city": "category", "term": "Int64", "issued": "datetime64[ns]"}
    )
    assert_frame_equal(lw.read(frame.set_index("id")), CLEAN)


def test_the_messy_export_is_the_clean_table(write):
    loans = lw.generate_loans(500).loans
    assert_frame_equal(lw.read(write(render_untidy_csv(loans))), loans)


def test_value_labels_stand_for_their_codes(tmp_path):
    labels = {"status": {1: "good", 2: "bad"}, "age": {99: "refused"}}
    frame = pl.DataFrame({"status": [1.0, 2.0], "age": [30.0, 41.0]})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels)
    assert lw.read(tmp_path / "a.sav").rows() == [("good", 30), ("bad", 41)]


def test_statas_months_are_dates(tmp_path):
    frame = pl.DataFrame({"m": [669.0, 0.0]})
    pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_format={"m": "%tm"})
    assert lw.read(tmp_path / "a.dta")["m"].to_list() == [dt.date(2015, 10, 1), dt.date(1960, 1, 1)]


def test_the_largest_sheet_is_read_to_its_last_row(tmp_path, caplog):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("Notes").write_column(0, 0, ["about", "these loans"])
        sheet = book.add_worksheet("Loans")
        sheet.write_column(0, 0, ["branch", *[7, 12] * 1000, "X1"])
        sheet.write_column(0, 1, ["n", *range(2001)])
    assert set(lw.read(tmp_path / "a.xlsx")["branch"]) == {"7", "12", "X1"}
    assert "'Notes'" in caplog.text
    assert lw.read(tmp_path / "a.xlsx", sheet="Notes").columns == ["about"]


def test_one_late_code_leaves_three_levels_with_their_zeros(write):
    path = write("branch,n\n" + "007,1\n012,2\n" * 500_000 + "X1,3\n")
    assert set(lw.read(path)["branch"].unique()) == {"007", "012", "X1"}


def test_na_and_none_are_labels_but_n_a_is_blank(write):
    frame = lw.read(write("region,collateral,n / NA,None,1 / EU,Car,2 / ,n/a,3"))
    assert frame.rows() == [("NA", "None", 1), ("EU", "Car", 2), (None, None, 3)]


def test_case_and_stray_spaces_do_not_split_a_level(write):
    assert set(lw.read(write("home,n / RENT,1 / rent ,2 / RENT,3 / Own,4"))["home"]) == {
        "RENT",
        "Own",
    }


def test_a_postcode_is_never_a_number(write):
    assert lw.read(write("zip_code,n / 90210,1 / 10001,2"))["zip_code"].to_list() == [
        "90210",
        "10001",
    ]


def test_a_named_encoding_is_used_and_shown(write):
    name = "Ижевск"
    inspection = lw.inspect(write(f"city,n / {name},1", encoding="cp1251"), encoding="cp1251")
    assert (inspection.table.frame["city"][0], inspection.table.origin.encoding) == (name, "cp1251")


@pytest.mark.parametrize(
    "name", ["a.csv.gz", "a.csv.xz", "a.zip", "a.parquet", "a.xlsx", "a.dta", "a.sas7bdat"]
)
def test_a_damaged_file_is_named(write, name):
    with pytest.raises(lw.LoanwrightError, match=name):
        lw.read(write("not what its name says " * 40, name))


def test_input_past_a_limit_is_refused_by_name(write, tmp_path, monkeypatch):
    with pytest.raises(lw.LoanwrightError, match="column limit"):
        lw.read(write(" / ".join(cell * (limits.COLUMNS.maximum + 1) for cell in ("a,", "1,"))))
    with pytest.raises(lw.LoanwrightError, match="cell size limit"):
        lw.read(write("a,b / 1," + "x" * 3_000_000))
    monkeypatch.setattr(limits, "UNPACKED_SIZE", limits.Limit("unpacked size", 1000, "bytes"))
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 1000))
    with pytest.raises(lw.LoanwrightError, match="unpacked size limit"):
        lw.read(tmp_path / "a.csv.gz")


@pytest.mark.parametrize("cells", [[1] * 100_000, [f"{index:010000}" for index in range(100)]])
def test_a_parquet_file_is_measured_before_it_is_unpacked(tmp_path, monkeypatch, cells):
    monkeypatch.setattr(limits, "UNPACKED_SIZE", limits.Limit("unpacked size", 500_000, "bytes"))
    frame, path = pl.DataFrame({"a": cells}), tmp_path / "a.parquet"
    frame.write_parquet(path, statistics=False, row_group_size=len(cells))
    for read in (open_source, open_batches):
        with pytest.raises(lw.LoanwrightError, match=r"a\.parquet is past the unpacked size"):
            read(path, ReadOptions())
    frame.write_parquet(path, statistics=False, row_group_size=len(cells) // 4)
    with pytest.raises(lw.LoanwrightError, match="unpacked size limit"):
        lw.read(path)
    assert sum(batch.frame.height for batch in open_batches(path, ReadOptions())) == len(cells)


def test_a_parquet_file_that_is_large_itself_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_SIZE", limits.Limit("unpacked size", 1000, "bytes"))
    pl.DataFrame({"a": range(10_000)}).write_parquet(tmp_path / "a.parquet")
    assert lw.read(tmp_path / "a.parquet").height == 10_000


def test_a_zip_file_that_understates_its_size_is_not_unpacked_past_it(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", b"a,b\n" + b"1,2\n" * 2**24)
        archive.getinfo("a.csv").file_size = 8
    tracemalloc.start()
    try:
        with pytest.raises(lw.LoanwrightError, match=r"a\.zip cannot be unpacked"):
            lw.read(tmp_path / "a.zip")
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


def test_text_is_not_written_as_a_spreadsheet_formula(tmp_path):
    write_table(pl.DataFrame({"=id": ["=1+1", "@x", "ok"], "n": [-1, 2, 3]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "'=id,n\n'=1+1,-1\n'@x,2\nok,3\n"


@pytest.mark.parametrize("text", ["=1", "+1", "-1", "@x", "\tx", " =1", "\u2003=1"])
def test_one_formula_among_plain_texts_is_escaped(text):
    escaped = escape_formulas(pl.DataFrame({"a": ["x", None, "7", text]}))
    assert escaped["a"].to_list() == ["x", None, "7", f"'{text}"]
