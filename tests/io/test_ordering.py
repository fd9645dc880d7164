import datetime as dt

import numpy as np
import polars as pl
import pytest

from loanwright.io.ordering import sort_canonically

VALUES = [
    ["b", "a", "B", "", "é", None],
    [0.0, -0.0, 1.5, -2.0, float("nan"), float("inf"), None],
    [3, -1, 2**62, None],
    [True, False, None],
    [dt.date(2020, 1, 1), dt.date(1960, 5, 5), None],
    list(range(1000)),
]


@pytest.mark.parametrize("seed", range(30))
def test_order_equals_a_sort_by_every_column(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.choice([0, 1, 7, 300])
    kinds = rng.integers(len(VALUES), size=rng.integers(1, 8))
    frame = pl.DataFrame(
        pl.Series(name, VALUES[kind]).gather(rng.integers(len(VALUES[kind]), size=row_count))
        for name, kind in zip("abcdefg", kinds, strict=False)
    )
    assert sort_canonically(frame).equals(frame.sort(frame.columns))
