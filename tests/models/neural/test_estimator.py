import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import loanwright as lw
from loanwright.models import DistributionNet
from loanwright.models.neural import training
from loanwright.models.neural.network import Network

LEVELS = [0.05, 0.5, 0.95]


def test_network_learns_a_skewed_heteroscedastic_distribution():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (6000, 3))

    def compute_outcome(x, normal):
        return (
            50 + 10 * x[:, :1] + np.exp(1 + x[:, 1:2] / 2) * np.sinh(1.2 * (np.asinh(normal) + 0.6))
        )

    net = DistributionNet().fit(x, compute_outcome(x, rng.normal(size=(6000, 1)))[:, 0])
    new = rng.uniform(-1, 1, (500, 3))
    predicted, truth = (
        net.predict_distribution(new),
        compute_outcome(new, np.array([-1.645, 0, 1.645])),
    )
    for level, column in zip(LEVELS, truth.T, strict=True):
        assert np.abs(predicted.cdf(column) - level).mean() < 0.04
    assert net.predict(new) == pytest.approx(predicted.sample(4000).mean(axis=1), abs=0.6)
    stored = Network.model_validate_json(net.network_.model_dump_json())
    assert (stored.predict_distribution(new).quantile(LEVELS) == predicted.quantile(LEVELS)).all()
    assert [len(layer.biases) for layer in stored.layers] == [32, 64, 128, 64, 32, 4]


@pytest.mark.accuracy
def test_scikit_learn_conventions():
    check_estimator(
        DistributionNet("normal", layers=(8,), learning_rate=0.01, epochs=4), on_skip=None
    )


def test_weights_apply_and_fit_is_reproducible():
    y = np.tile([0.0, 10.0], 300)
    net = DistributionNet("normal", layers=(4,), learning_rate=0.01, epochs=15)
    first, second = (
        clone(net).fit(np.ones((600, 1)), y, 1 + 0.8 * y).predict([[1.0]]) for _ in "12"
    )
    assert first == second == pytest.approx([9], abs=0.5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"head": "gamma"}, "no head 'gamma'"),
        ({"lower": 5}, "below its lower bound"),
        ({"batch": 0}, "batch"),
    ],
)
def test_invalid_parameter_is_named(options, cause):
    with pytest.raises(lw.LoanwrightError, match=cause):
        DistributionNet(**options).fit(np.eye(4), np.arange(4))


def test_missing_extra_gives_install_command(monkeypatch):
    monkeypatch.setattr(training, "find_spec", lambda name: None)
    with pytest.raises(lw.LoanwrightError, match=r"loanwright\[neural\]"):
        lw.study("no such file.csv", net="normal")
