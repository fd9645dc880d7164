import numpy as np
import pytest

from loanwright._runtime.arrays import accumulate_rows


@pytest.mark.parametrize("operation", [np.add, np.multiply])
@pytest.mark.parametrize("shape", [(1, 1), (9, 3), (1, 300), (9, 300)])
def test_accumulate_rows_matches_numpy_exactly_at_any_width(operation, shape):
    table = np.random.default_rng(0).random(shape)
    expected = operation.accumulate(table)
    assert accumulate_rows(operation, table) is table
    assert (table == expected).all()
