"""Pruning and stepwise search, beside loops in statsmodels, and `select` on categories."""

import logging
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import peer_searches
import polars as pl
from timing import Comparison, measure_call, measure_cli

import loanwright as lw
from loanwright.selection import Stepwise

PRUNING_ROWS, CATEGORY_ROWS = 2_000, 5_000
PRUNING_OPTIONS = {
    "": {},
    ", robust errors": {"errors": "hc1"},
    ", logit": {"family": "logit"},
}


def run_comparisons() -> Iterator[Comparison]:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for column_count in (100, 200, 400):
            table = _generate_numbers(PRUNING_ROWS, column_count, is_binary=False)
            yield _compare_pruning(table, "")
            table.write_csv(path)
            ours, _ = measure_cli("regress", path, "y ~ .", "--prune", "t", "--json")
            yield Comparison(f"`regress --prune t`, {PRUNING_ROWS:,} × {column_count}", ours)
        for label in list(PRUNING_OPTIONS)[1:]:
            yield _compare_pruning(_generate_numbers(PRUNING_ROWS, 100, "logit" in label), label)
        for column_count in (20, 40, 80):
            _generate_categories(column_count).write_csv(path)
            for method in ("stable", "backward"):
                ours, _ = measure_cli("select", path, "--target", "y", "--method", method, "--json")
                size = f"{CATEGORY_ROWS:,} × {column_count} categories"
                yield Comparison(f"`select --method {method}`, {size}", ours)
    for row_count, column_count in ((5_000, 30), (50_000, 30), (5_000, 100)):
        for is_binary in (False, True):
            yield _compare_stepwise(
                _generate_numbers(row_count, column_count, is_binary), is_binary
            )


def _generate_numbers(row_count: int, column_count: int, is_binary: bool) -> pl.DataFrame:
    """Return correlated columns, of which the first eight have an effect."""
    rng = np.random.default_rng(row_count + column_count)
    x = rng.normal(size=(column_count, row_count)) + 0.5 * rng.normal(size=row_count)
    y = np.linspace(-0.5, 0.5, 8) @ x[:8] + rng.logistic(size=row_count)
    columns = {f"x{index}": values for index, values in enumerate(x)}
    return pl.DataFrame(columns | {"y": 1 * (y > 0) if is_binary else y})


def _generate_categories(column_count: int) -> pl.DataFrame:
    """Return a binary target, and columns of five levels that are all associated with it."""
    rng = np.random.default_rng(column_count)
    risk = rng.normal(size=CATEGORY_ROWS)
    codes = (2.5 + 0.6 * risk + rng.normal(size=(column_count, len(risk)))).clip(0, 4).astype(int)
    columns = {f"x{index}": pl.Series(list("ABCDE")).gather(x) for index, x in enumerate(codes)}
    return pl.DataFrame(columns | {"y": 1 * (risk + rng.logistic(size=len(risk)) > 0)})


def _split_target(table: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return table.drop("y").to_numpy(), table["y"].to_numpy()


def _compare_pruning(table: pl.DataFrame, label: str) -> Comparison:
    options = PRUNING_OPTIONS[label]
    ours, result = measure_call(partial(lw.regress, table, "y ~ .", prune="t", **options), 2)
    prune = partial(peer_searches.prune_columns, *_split_target(table), **options)
    theirs, dropped = measure_call(prune, 1)
    is_same = [step.term for step in result.pruned] == [f"x{index}" for index in dropped]
    job = f"`lw.regress`, pruned by t, {table.height:,} × {table.width - 1}{label}"
    remark = f"the same {len(dropped)} terms dropped in order" if is_same else "DIFFERENT ANSWER"
    return Comparison(job, ours, "statsmodels", theirs, remark)


def _compare_stepwise(table: pl.DataFrame, is_binary: bool) -> Comparison:
    x, y = _split_target(table)
    ours, fitted = measure_call(partial(Stepwise().fit, x, y), 3)
    theirs, selected = measure_call(partial(peer_searches.search_stepwise, x, y, is_binary), 1)
    is_same = fitted.get_support(True).tolist() == selected
    job = f"Stepwise {'logit' if is_binary else 'least squares'}, {len(x):,} × {x.shape[1]}"
    remark = f"the same {len(selected)} columns" if is_same else "DIFFERENT ANSWER"
    return Comparison(job, ours, "statsmodels", theirs, remark)
