"""The estimates behind a valuation's interval and its recoveries."""

import numpy as np
import pytest
from scipy.special import ndtr, ndtri

from loanwright.credit.portfolio.cash_flow_risk import fit_recovery_curve
from loanwright.credit.portfolio.correlation import estimate_dependence, estimate_forecast_risk


@pytest.mark.parametrize(("start", "span"), [(3, 3), (5, 24)])
def test_the_recovery_curve_finds_the_collection_period(start, span):
    rng = np.random.default_rng(0)
    elapsed = rng.integers(3, 50, 4000).astype(float)
    recovered = rng.beta(2, 6, 4000) * ((elapsed - start) / span).clip(0, 1)
    curve = np.array(fit_recovery_curve(elapsed, recovered, np.ones(4000)))
    assert curve.sum() == pytest.approx(1)
    assert curve @ np.arange(len(curve)) == pytest.approx(start + (span + 1) / 2, abs=0.75)


@pytest.mark.parametrize("factor_sd", [0, 0.3])
def test_independent_vintages_offset_each_other(factor_sd):
    rng, month = np.random.default_rng(1), np.arange(200_000) % 240
    factor = rng.normal(0, factor_sd, 80)[month // 3]
    defaulted = rng.random(len(month)) < ndtr(ndtri(0.1) + factor)
    predicted, weight = np.full(len(month), defaulted.mean()), np.ones(len(month))
    dependence = estimate_dependence(predicted, defaulted * 1.0, weight, month * 1.0, None)
    risk = estimate_forecast_risk(dependence, quarter_count=4)
    assert risk.correlation**0.5 == pytest.approx(factor_sd / 2, abs=0.035)
