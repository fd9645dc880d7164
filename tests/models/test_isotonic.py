import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression

from loanwright.models.isotonic import fit_isotonic


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("size", [1, 2, 7, 300])
def test_the_fit_is_that_of_scipy(size, sign):
    values, weight = np.random.default_rng(size).random((2, size))
    expected = isotonic_regression(values, weights=weight, increasing=sign > 0).x
    assert_allclose(fit_isotonic(values, weight, sign), expected, rtol=1e-12)
