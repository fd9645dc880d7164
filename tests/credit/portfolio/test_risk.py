import numpy as np
import pytest
from direct_simulation import simulate_losses_directly
from scipy import stats

import loanwright as lw
from loanwright.credit.portfolio.correlation import estimate_dependence
from loanwright.credit.portfolio.simulation import summarise_tail


@pytest.mark.parametrize(("pd", "correlation"), [(0.01, 0.12), (0.15, 0.02)])
def test_large_uniform_book_matches_vasiceks_closed_form(pd, correlation):
    def compute_quantile(level):
        score = stats.norm.ppf(pd) + correlation**0.5 * stats.norm.ppf(level)
        return stats.norm.cdf(score / (1 - correlation) ** 0.5)

    tail = lw.simulate_losses(
        np.full(10**6, pd), 1e-6, correlation=correlation, scenarios=40_000
    ).tail()
    pairs = [
        (estimate, compute_quantile(int(name[1:]) / 100))
        for name, estimate in tail.quantiles.items()
    ]
    pairs += [
        (tail.mean, pd),
        (tail.expected_shortfall, compute_quantile(np.linspace(0.99, 1, 4001)[1::2]).mean()),
    ]
    for actual, truth in pairs:
        assert actual.value == pytest.approx(truth, abs=3.5 * actual.error + 2e-5)
        assert actual.error < 0.03 * truth


@pytest.mark.parametrize("correlation", [0, 0.1])
@pytest.mark.parametrize("level", [0.002, 0.15])
def test_concentrated_book_matches_direct_simulation(level, correlation):
    rng = np.random.default_rng(0)
    pd, loss = (level * rng.lognormal(0, 0.7, 600)).clip(0, 0.9), rng.lognormal(0, 1, 600)
    loss[0], pd[0] = 300, 0.03
    actual = lw.simulate_losses(pd, loss, correlation=correlation, scenarios=40_000).losses
    expected = simulate_losses_directly(pd, loss, correlation, 40_000)
    assert stats.ks_2samp(actual, expected).statistic < 0.015
    assert np.quantile(actual, 0.99) == pytest.approx(np.quantile(expected, 0.99), rel=0.04)


@pytest.mark.parametrize("high_is_bad", [True, False])
def test_standard_error_matches_the_deviation_across_seeds(high_is_bad):
    simulations = (
        lw.simulate_losses(
            np.full(500, 0.1), 1, correlation=0.05, spread=0.3, scenarios=2000, seed=seed
        )
        for seed in range(200)
    )
    tails = [summarise_tail(simulation.losses, 0.99, high_is_bad) for simulation in simulations]
    rows = [(x.mean, x.value_at_risk, x.expected_shortfall, *x.quantiles.values()) for x in tails]
    for estimates in zip(*rows, strict=True):
        assert np.mean([estimate.error for estimate in estimates]) == pytest.approx(
            np.std([estimate.value for estimate in estimates]), rel=0.15
        )


def test_single_loan_keeps_its_mean_deviation_and_maximum():
    losses = lw.simulate_losses([1, 0], [60, 5], correlation=0, spread=0.4, most=[100, 5]).losses
    assert (losses.mean(), losses.std()) == pytest.approx((60, 24), rel=0.02)
    assert losses.max() <= 100


def test_contributions_sum_to_the_shortfall_and_find_the_concentration():
    simulation = lw.simulate_losses(
        np.full(1001, 0.02), np.r_[100, np.ones(1000)], correlation=0.01
    )
    contributions = simulation.contributions()
    assert contributions.sum() == pytest.approx(simulation.tail().expected_shortfall.value)
    assert contributions[0] == pytest.approx(100)


@pytest.mark.parametrize(
    "change",
    [{"pd": [1.2]}, {"pd": [np.nan]}, {"loss": [1, 2]}, {"correlation": 1}, {"scenarios": 10**9}],
)
def test_bad_input_is_rejected(change):
    with pytest.raises(lw.LoanwrightError):
        lw.simulate_losses(**{"pd": [0.1], "loss": [1], "correlation": 0.1} | change)


@pytest.mark.parametrize("correlation", [0, 0.02, 0.1])
def test_correlation_of_generated_vintages_is_recovered(correlation):
    estimates = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        pd, month = rng.uniform(0.02, 0.3, 40_000), rng.integers(0, 120, 40_000)
        factor = correlation**0.5 * rng.normal(size=40)[month // 3]
        defaulted = factor + (1 - correlation) ** 0.5 * rng.normal(size=40_000) < stats.norm.ppf(pd)
        estimates.append(
            estimate_dependence(pd, 1.0 * defaulted, np.ones(40_000), 1.0 * month, None)
        )
    assert np.mean([estimate.correlation for estimate in estimates]) == pytest.approx(
        correlation, rel=0.3, abs=0.001
    )
    assert np.mean([estimate.covered for estimate in estimates]) == pytest.approx(36.5, abs=2)


def test_simulated_means_match_the_expected_values(open_study):
    risk, active = open_study.risk, open_study.timing.running
    shared, independent, stressed = (
        risk.lifetime.shared,
        risk.lifetime.independent,
        risk.lifetime.stressed,
    )
    assert independent.loss.mean.value == pytest.approx(open_study.portfolio.loss_rate, rel=0.002)
    assert independent.returns.mean.value == pytest.approx(
        open_study.returns.mean_by_amount, abs=3e-4
    )
    assert risk.remaining.independent.loss.mean.value == pytest.approx(
        active.expected_loss / active.balance, rel=0.003
    )
    losses, returns = (
        [getattr(case, measure).value_at_risk.value for case in (independent, shared, stressed)]
        for measure in ("loss", "returns")
    )
    assert (losses, returns) == (sorted(losses), sorted(returns, reverse=True))
    for segments in risk.lifetime.contributions.values():
        assert sum(segment.expected_shortfall for segment in segments.values()) == pytest.approx(1)
