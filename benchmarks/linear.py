"""The logit beside glum, and least squares beside statsmodels."""

from collections.abc import Iterator

import numpy as np
import statsmodels.api as sm
from peers import call_peer
from timing import Comparison, measure_call

from loanwright.models import LeastSquares, Logit


def run_comparisons() -> Iterator[Comparison]:
    for row_count in (5_000, 500_000, 5_000_000):
        yield from _benchmark_size(row_count, 30)


def _benchmark_size(row_count: int, column_count: int) -> Iterator[Comparison]:
    rng = np.random.default_rng(row_count)
    x = rng.normal(size=(row_count, column_count)) + 0.5 * rng.normal(size=(row_count, 1))
    signal = x @ rng.normal(scale=0.2, size=column_count)
    amount = signal + rng.normal(size=row_count)
    bad = (signal + rng.logistic(size=row_count) > 2).astype(float)
    size, runs = f"{row_count:,} × {column_count}", 5 if row_count < 10**6 else 2

    ours, logit = measure_call(lambda: Logit().fit(x, bad), runs)
    theirs, coefficients = call_peer("peer_linear:time_logit", x, bad, runs)
    gap = np.abs(logit.coef_ - coefficients).max()
    yield Comparison(f"Logit, {size}", ours, "glum", theirs, f"coefficients within {gap:.0e}")

    with_constant = sm.add_constant(x)
    ours, least_squares = measure_call(lambda: LeastSquares().fit(x, amount), runs)
    theirs, errors = measure_call(
        lambda: sm.OLS(amount, with_constant).fit().bse, runs if row_count < 10**6 else 1
    )
    gap = np.abs(least_squares.std_errors_ - errors[1:]).max()
    yield Comparison(
        f"Least squares, {size}", ours, "statsmodels", theirs, f"errors within {gap:.0e}"
    )
