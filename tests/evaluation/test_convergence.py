"""R-hat and effective sample size, against ArviZ."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from loanwright.evaluation.convergence import diagnose_convergence


@pytest.mark.parametrize("persistence", [0, 0.6, 0.95])
@pytest.mark.parametrize("transform", [np.exp, np.round, lambda x: x * [[1], [1], [1], [3]]])
def test_diagnostics_match_arviz(persistence, transform):
    draws = transform(
        lfilter([1], [1, -persistence], np.random.default_rng(0).normal(size=(4, 501)))
    )
    result = diagnose_convergence({"constant": np.ones((4, 501)), "x": draws})
    assert result.r_hat == pytest.approx(array_stats.rhat(draws), rel=1e-9)
    assert result.effective_samples == pytest.approx(array_stats.ess(draws), rel=0.05)
    assert (result.parameters, result.slowest) == (1, "x")


def test_chains_that_never_move_fail():
    assert not diagnose_convergence({"x": np.arange(4.0)[:, None].repeat(50, axis=1)}).passed
