"""One late value that contradicts the rest of a long column decides how all of it is read."""

import numpy as np
import polars as pl
import pytest

import loanwright as lw
from loanwright.io.formats import delimited

ROW_COUNT = 5_200
"""Above the sizes of the probes, and of the shortest column that is parsed in one style."""


@pytest.fixture(params=range(2))
def write_late_cell(request, tmp_path, monkeypatch):
    """Return a function that writes a seeded file with `text` in a late row of column `name`."""
    monkeypatch.setattr(delimited, "_BYTES_IN_CACHE", 5_000)
    rng = np.random.default_rng(request.param)
    amounts = rng.integers(100_000, 9_000_000, ROW_COUNT) / 100
    truth = {"serial": rng.integers(1, 10**6, ROW_COUNT).tolist(), "ratio": amounts.tolist()}
    truth |= {"price": amounts.tolist(), "region": rng.choice(["north", "south"], ROW_COUNT)}
    row, newline = int(rng.integers(ROW_COUNT - 1_000, ROW_COUNT)), ["\n", "\r\n"][request.param]

    def write(name, text):
        columns = {key: list(map(str, values)) for key, values in truth.items()}
        columns["price"] = [f'"${amount:,.2f}"' for amount in amounts]
        columns[name][row] = text
        lines = [",".join(columns), *map(",".join, zip(*columns.values(), strict=True))]
        (path := tmp_path / "late.csv").write_bytes(newline.join(lines).encode())
        return path, row, list(truth[name])

    return write


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("serial", "2.5", 2.5),
        ("serial", " 7 ", 7),
        ("serial", "n/a", None),
        ("ratio", "NA", None),
        ("ratio", "inf", None),
        ("ratio", '"1,250.5"', 1250.5),
        ("price", "(35.00)", -35),
        ("price", "-", None),
        ("region", "NORTH\u00a0", "north"),
        ("region", "östra", "östra"),
        ("region", '"far\neast"', "far\neast"),
    ],
)
def test_late_value_is_read_and_changes_no_other_row(write_late_cell, name, text, value):
    path, row, expected = write_late_cell(name, text)
    expected[row] = value
    assert lw.read(path)[name].to_list() == expected


@pytest.mark.parametrize("text", ["007", "12345678901234567891"])
def test_late_code_makes_the_column_text(write_late_cell, text):
    path, row, expected = write_late_cell("serial", text)
    expected[row] = text
    assert lw.read(path)["serial"].equals(pl.Series(map(str, expected)))


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("ratio", '"12,5"', "is not a valid number"),
        ("ratio", "about 12", "is not a valid number"),
        ("price", "€12.50", r"is not in \$"),
        ("ratio", "12,5", "5 fields"),
        ("ratio", '"12.5', "quotation mark"),
    ],
)
def test_late_error_names_its_line(write_late_cell, name, text, problem):
    path, row, _ = write_late_cell(name, text)
    with pytest.raises(lw.LoanwrightError, match=f"line {row + 2:,}.*{problem}"):
        lw.read(path)
