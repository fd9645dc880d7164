import numpy as np
import pytest
from scipy.special import expit

from loanwright.credit.survival.competing_risks import (
    BASELINE_TERM_COUNT,
    HAZARD_LOG_ODDS_RANGE,
    DiscreteHazard,
    PiecewiseTrend,
    build_baseline_terms,
)


@pytest.mark.parametrize("term", [1, 2, 3, 32, 33, 750])
def test_hazards_match_the_logistic_function_of_their_log_odds(term):
    rng = np.random.default_rng(term)
    trend = PiecewiseTrend(months=[0, 40], values=[0, 0.8])
    curve = rng.normal(0, 0.3, BASELINE_TERM_COUNT)
    hazard = DiscreteHazard(
        intercept=-3, curve=curve, risk=(1.2, -0.7), vintage=trend, calendar=trend, single_payment=2
    )
    risk, issued = np.linspace(-27, 25, 40), rng.integers(0, 30, 40).astype(float)
    is_single, month = np.arange(40) % 5 == 0, np.arange(1, term + 1)
    log_odds = -3 + build_baseline_terms(month, term) @ curve + trend(issued[:, None] + month)
    log_odds += np.outer(risk, 1.2 - 0.7 * month / term) + trend(issued)[:, None]
    log_odds[is_single] += np.where(month == term, 2, -np.inf)
    actual = hazard.predict_probabilities(risk, 0 * risk, term, issued, is_single_payment=is_single)
    assert actual == pytest.approx(expit(log_odds.clip(*HAZARD_LOG_ODDS_RANGE)), rel=1e-11, abs=0)


def test_extreme_coefficients_give_valid_probabilities():
    hazard = DiscreteHazard(intercept=-1e4, curve=[0] * BASELINE_TERM_COUNT, risk=(1e4, -1e5))
    probabilities = hazard.predict_probabilities(np.array([-5.0, 0, 5]), np.zeros(3), 12)
    assert ((probabilities > 0) & (probabilities < 1)).all()
