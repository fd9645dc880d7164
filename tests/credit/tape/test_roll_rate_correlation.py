import numpy as np
import pytest
from scipy import stats

from loanwright.credit.tape.arrears import _match_correlation


@pytest.mark.parametrize(("mean", "correlation"), [(0.1, 0.02), (0.5, 0.3), (0.8, 0.1)])
def test_the_correlation_of_a_vasicek_distribution_is_recovered(mean, correlation):
    factor, weights = np.polynomial.hermite_e.hermegauss(60)
    threshold = stats.norm.ppf(mean) + correlation**0.5 * factor
    rates = stats.norm.cdf(threshold / (1 - correlation) ** 0.5)
    assert _match_correlation(rates, weights / weights.sum()) == pytest.approx(correlation, 1e-3)
