import json
import lzma
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loanwright as lw
from loanwright.repayment.inference.storage import dump_fit, load_fit

FORMATS = Path(__file__).parents[1] / "formats"


def test_saved_fit_reproduces_the_forecast(result, tmp_path):
    result.save(tmp_path)
    reloaded = lw.forecast(tmp_path / "fit.json", horizon=6, paths=200)
    assert reloaded.to_json() == (tmp_path / "results.json").read_text()
    stored = (tmp_path / "fit.json").stat().st_ino
    reloaded.save(tmp_path)
    assert (tmp_path / "fit.json").stat().st_ino == stored
    with pytest.raises(lw.LoanwrightError, match="cannot take `as_of`"):
        lw.forecast(tmp_path / "fit.json", as_of="2022-01-31")


@pytest.mark.parametrize("name", ["terms", "payments"])
def test_fit_in_each_format_version_loads(name, tmp_path):
    for directory in FORMATS.iterdir():
        (tmp_path / "fit.json").write_bytes(
            lzma.decompress((directory / f"{name}.json.xz").read_bytes())
        )
        forecast = lw.forecast(tmp_path / "fit.json", horizon=6, paths=2000).contracts
        stored = pl.read_csv(directory / f"{name}.csv", schema_overrides={"contract_id": pl.String})
        assert forecast["contract_id"].to_list() == stored["contract_id"].to_list()
        assert forecast["cash_mean"].sum() == pytest.approx(stored["cash_mean"].sum(), rel=0.02)
        assert forecast["p_default"].to_numpy() == pytest.approx(
            stored["p_default"].to_numpy(), abs=0.15
        )


@pytest.fixture(scope="module")
def small_fit_json(loan_result):
    book = loan_result.fit.book
    return dump_fit(loan_result.fit.take(np.union1d(np.arange(12), [book.ages.argmax()])))


def test_subset_of_a_fit_loads(small_fit_json, tmp_path):
    (tmp_path / "fit.json").write_text(small_fit_json)
    assert json.loads(dump_fit(load_fit(tmp_path / "fit.json"))) == json.loads(small_fit_json)


@given(st.data())
def test_corrupt_fit_is_rejected_or_gives_finite_cash(small_fit_json, tmp_path_factory, data):
    content = parent = json.loads(small_fit_json)
    key = data.draw(
        st.sampled_from(["periods", "structure", "contracts", "segments", "cash", "draws"])
    )
    while isinstance(child := parent[key], dict | list) and child and data.draw(st.integers(0, 4)):
        parent = child
        key = data.draw(st.sampled_from(list(child) if isinstance(child, dict) else [0, -1]))
    parent[key] = data.draw(st.sampled_from([None, -1, 0, 99, 10**9, 1e300, "x", [], [[1]], False]))
    (path := tmp_path_factory.mktemp("fit") / "fit.json").write_text(json.dumps(content))
    try:
        forecast = lw.forecast(load_fit(path), horizon=2, paths=200)
    except lw.LoanwrightError as error:
        assert "fit.json" in str(error)
    else:
        assert np.isfinite(forecast.portfolio.cash["mean"])


@pytest.mark.parametrize("name", ["terms", "payments"])
def test_migration_from_format_1_keeps_every_value(name, tmp_path):
    content = lzma.decompress((FORMATS / "1" / f"{name}.json.xz").read_bytes())
    (tmp_path / "fit.json").write_bytes(content)
    fit, original = load_fit(tmp_path / "fit.json"), json.loads(content)
    migrated = json.loads(dump_fit(fit))
    assert (original.pop("format_version"), migrated["format_version"]) == (1, 2)
    for key, value in original.items():
        if isinstance(value, dict):
            assert {field: migrated[key][field] for field in value} == value
        else:
            assert migrated[key] == value
    assert not (fit.book.has_rates or fit.book.settled.any() or fit.book.closed.any())
