import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy import stats

from loanwright.repayment.model import random

# These functions can be called only from compiled code.
normal_cdf = njit(lambda x: random.normal_cdf(x))
normal_quantile = njit(lambda p: random.normal_quantile(p))
draw_truncated = njit(
    lambda low, high, counter: random.sample_truncated_normal(
        low, high, random.draw_uniform(5, counter)
    )
)


@given(st.floats(-30, 8))
def test_normal_cdf_and_quantile_match_scipy(x):
    assert normal_cdf(x) == pytest.approx(stats.norm.cdf(x), rel=2e-4, abs=0)
    if x < 5:
        assert normal_quantile(stats.norm.cdf(x)) == pytest.approx(x, abs=1e-7)


@pytest.mark.parametrize(
    "bounds", [(-1, 2), (6, random.UNBOUNDED), (-random.UNBOUNDED, -9), (0.5, 0.51)]
)
def test_truncated_draws_follow_scipy(bounds):
    draws = [draw_truncated(*map(float, bounds), counter) for counter in range(3000)]
    assert stats.kstest(draws, stats.truncnorm(*bounds).cdf).pvalue > 0.001
