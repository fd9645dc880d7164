"""The sampler against its own prior, and a book with known parameters."""

import numpy as np
import pytest
import repayment_calibration as calibration
from scipy import stats

import loanwright as lw
from loanwright.repayment.inference.scales import EquationState, resample_ageing_split


def test_ageing_split_preserves_the_sum_and_the_priors():
    rng, equation = np.random.default_rng(0), calibration.MODEL.equations["class"]
    ages, slices, scales = np.eye(12, 11, k=-1), equation.slices, []
    for _ in range(300):
        draw = calibration.sample_prior(rng)
        unit = np.hypot(1, draw["spreads"][4])
        draw |= {name: draw[name] / unit for name in ("class", "class.scales")}
        values = draw["class"]
        before = ages @ values[slices["ageing"]] + values[slices["shocks"]]
        resample_ageing_split(EquationState.from_parameters(equation, draw), ages, rng)
        assert ages @ values[slices["ageing"]] + values[slices["shocks"]] == pytest.approx(before)
        scales.append(draw["class.scales"][:2])
    for draw, term in zip(np.transpose(scales), equation.learned, strict=False):
        assert stats.kstest(draw, stats.halfnorm(0, term.spread).cdf).pvalue > 0.01


@pytest.mark.accuracy
def test_simulation_based_calibration():
    ranks = [calibration.compute_ranks(seed) for seed in range(30)]
    tests = calibration.compute_uniformity(ranks)
    assert min(tests.values()) > 0.01 / len(tests)
    pooled = np.array([list(row.values()) for row in ranks])
    assert 0.85 < (np.abs(pooled - 0.5) < 0.45).mean() < 0.95


@pytest.mark.accuracy
def test_intervals_cover():
    """The squared standardised errors of calibrated forecasts sum to a χ² variate.

    Intervals that cover 60% of the time, and not 90%, exceed the upper bound with probability 0.95.
    """
    forecasts = [calibration.simulate_forecast(seed) for seed in range(16)]
    actual, paths = map(np.array, zip(*forecasts, strict=True))
    z = (actual - paths.mean(axis=1)) / paths.std(axis=1)
    low, high = stats.chi2.interval(0.97, len(z))
    assert low < z @ z < high
    assert abs(z.mean()) < 2.5 / len(z) ** 0.5


@pytest.mark.accuracy
def test_true_parameters_are_recovered():
    ledger = lw.generate_ledger(2000, months=24, future=0, seed=8)
    result = lw.forecast(
        ledger.payments, ledger.contracts, treatment="reminders", paths=200, horizon=6
    )
    truth, slopes = ledger.behaviour, result.model.covariates
    pairs = [
        (summary, getattr(truth, name)) for name, summary in result.model.parameters.items()
    ] + [
        (slopes["credit_score"]["class"], truth.score_slope),
        (slopes["reminders"]["class"], truth.treatment_on_willingness),
        (slopes["reminders"]["stop"], truth.treatment_on_stops),
        (slopes["amount due"]["class"], 0),
    ]
    for posterior, value in pairs:
        assert abs(posterior["mean"] - value) < posterior["q95"] - posterior["q05"] < 0.8
    assert result.convergence.passed

    effects = result.treatment
    assert effects["paying_nothing"].effect["q95"] < 0 < effects["paying_more"].effect["q05"]
    assert effects["stopping"].effect["mean"] < 0 < effects["amount"].effect["q05"]
    total = effects["contract_cash"].effect["mean"] * result.book.open_contracts
    assert effects["portfolio_cash"].effect["mean"] == pytest.approx(total)


@pytest.mark.usefixtures("two_chains")
def test_placebo_treatment_shows_no_effect(ledger, fast_options):
    arms = np.random.default_rng(1).choice(["control", "sms"], ledger.contracts.height)
    result = lw.forecast(
        ledger.payments, ledger.contracts.with_columns(arm=arms), **fast_options, treatment="arm"
    )
    effect = result.treatment["portfolio_cash"].effect
    assert effect["q05"] < 0 < effect["q95"]
