import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from loanwright.distributions import FAMILIES, ContinuousDistribution, DiscreteDistribution

LEVELS = [0.01, 0.1, 0.5, 0.9, 0.99]
SHAPES = {"normal": (), "student-t": (4.0,), "sinh-arcsinh": (-0.7, 1.6)}


def create_distribution(head, lower=None):
    shape = tuple(np.array([value]) for value in SHAPES[head])
    return ContinuousDistribution(FAMILIES[head], np.array([0.5]), np.array([0.8]), shape, lower)


@given(st.integers(0, 1000), st.integers(1, 70))
def test_discrete_quantiles_match_numpy(seed, width):
    rng = np.random.default_rng(seed)
    values, probabilities = rng.normal(size=(3, width)).round(1), rng.dirichlet(np.ones(width), 3)
    expected = np.quantile(values, LEVELS, axis=1, weights=probabilities, method="inverted_cdf").T
    assert (DiscreteDistribution(values, probabilities).quantile(LEVELS) == expected).all()


def test_at_least_is_the_upper_tail_and_counts_a_tie():
    distribution = DiscreteDistribution(
        np.array([[1.2, 0.3, 1.0, 9.0]]), np.array([[0.6, 0.1, 0.3, 0.0]])
    )
    assert [
        distribution.at_least(1)[0],
        distribution.at_least(1.1)[0],
        distribution.cdf(1)[0],
    ] == pytest.approx([0.9, 0.6, 0.4])
    assert distribution.sample(20_000).mean() == pytest.approx(distribution.mean()[0], abs=0.01)
    assert distribution.quantile([0, 1]).tolist() == [[0.3, 1.2]]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (create_distribution("normal"), stats.norm(0.5, 0.8)),
        (create_distribution("student-t"), stats.t(4, 0.5, 0.8)),
        (create_distribution("normal", 0.0), stats.truncnorm(-0.5 / 0.8, np.inf, 0.5, 0.8)),
    ],
)
def test_heads_match_scipy(ours, theirs):
    assert ours.quantile(LEVELS)[0] == pytest.approx(theirs.ppf(LEVELS))
    assert (ours.cdf(1.1)[0], ours.mean()[0]) == pytest.approx(
        (theirs.cdf(1.1), theirs.mean()), abs=1e-6
    )


@pytest.mark.parametrize("head", FAMILIES)
def test_the_density_that_is_trained_is_the_distribution_that_is_scored(head):
    def compute_density(y):
        return np.exp(FAMILIES[head].log_density(np, special, (y - 0.5) / 0.8, SHAPES[head])) / 0.8

    truncated, mass = create_distribution(head, 0.0), integrate.quad(compute_density, 0, np.inf)[0]
    assert truncated.cdf(1.3)[0] == pytest.approx(integrate.quad(compute_density, 0, 1.3)[0] / mass)
    assert truncated.mean()[0] == pytest.approx(
        integrate.quad(lambda y: y * compute_density(y), 0, np.inf)[0] / mass, rel=1e-4
    )
    assert truncated.cdf(truncated.quantile([0.3])[:, 0]) == pytest.approx([0.3])
    assert (truncated.cdf(0)[0], truncated.cdf(-1)[0], truncated.sample(1000).min() >= 0) == (
        0,
        0,
        True,
    )
    assert special.ndtr(
        -FAMILIES[head].to_normal_score(np, -0.5 / 0.8, SHAPES[head])
    ) == pytest.approx(mass, abs=0.01)


@pytest.mark.parametrize("extreme", [1e300, np.inf])
def test_discrete_quantiles_order_negative_zero_and_extreme_values(extreme):
    values = np.array([[extreme, 0.0, -2.0, 1 + 1e-12, -extreme, 1.0, 0.0, -1.0]])
    quantiles = DiscreteDistribution(values, np.full((1, 8), 1 / 8)).quantile(np.arange(1, 9) / 8)
    assert quantiles.tolist() == np.sort(values).tolist()
