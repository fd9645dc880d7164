"""Loans whose risk has known interactions, or none."""

import numpy as np
import polars as pl


def generate_interacting_loans(row_count, seed=0, strength=1.0):
    """Return loans and their true log-odds. A high burden is far worse for a renter.

    Age lowers risk, except that a late payment is much worse from 50 on.
    """
    rng = np.random.default_rng(seed)
    burden, home = rng.random(row_count).round(2), rng.choice(["own", "rent", "o'ther"], row_count)
    age, late = rng.integers(20, 80, row_count), rng.integers(3, size=row_count)
    is_missing = rng.random(row_count) < 0.05
    log_odds = -2.5 + burden + 0.3 * (home == "rent") + 0.4 * late - 0.04 * (age - 45)
    log_odds += strength * (3 * (burden >= 0.6) * (home == "rent") + 2.5 * (age >= 50) * (late - 1))
    columns = {
        "id": np.arange(row_count),
        "burden": pl.Series(burden).set(pl.Series(is_missing), None),
        **{"home": home, "age": age, "late": late},
        "bad": (log_odds + rng.logistic(size=row_count) > 0).astype(int),
    }
    return pl.DataFrame(columns), log_odds
