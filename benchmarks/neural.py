"""The distribution network and the portfolio transformer, beside `peer_neural.py`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import peer_neural
from timing import Comparison, measure_call

from loanwright.markets import transformer
from loanwright.markets.options import RankOptions
from loanwright.models import DistributionNet


def run_comparisons() -> Iterator[Comparison]:
    for row_count, epochs in ((2_000, 30), (20_000, 10), (75_000, 3)):
        yield from _compare_networks(row_count, epochs)
    for stock_count in (100, 500):
        yield _compare_transformers(stock_count)


def _compare_networks(row_count: int, epochs: int) -> Iterator[Comparison]:
    """Every side takes the same number of steps, with no early stopping."""
    rng = np.random.default_rng(row_count)
    x = rng.normal(size=(row_count + 10_000, 20))
    y = x[:, 0] + x[:, 1] * x[:, 2] + np.exp(x[:, 3] / 3) * rng.normal(size=len(x))
    train, test_x, test_y = (x[:row_count], y[:row_count]), x[row_count:], y[row_count:]
    network = DistributionNet("normal", epochs=epochs, patience=epochs)
    first, _ = measure_call(partial(network.fit, *train), 1)
    ours, _ = measure_call(partial(network.fit, *train), 2)
    error = np.mean((network.predict(test_x) - test_y) ** 2)
    peers = {"PyTorch": peer_neural.fit_torch, "`MLPRegressor`": peer_neural.fit_scikit_learn}
    timed = {name: measure_call(partial(fit, *train, epochs), 1) for name, fit in peers.items()}
    for name, (theirs, predict) in timed.items():
        remark = f"test MSE {error:.2f} against {np.mean((predict(test_x) - test_y) ** 2):.2f}"
        remark += f"; our first fit, which compiles, takes {first.seconds:.1f} s"
        job = f"`DistributionNet`, {row_count:,} × 20, {epochs} epochs"
        yield Comparison(
            job + ", against a mean only" * (name != "PyTorch"), ours, name, theirs, remark
        )


def _compare_transformers(stock_count: int, month_count: int = 120) -> Comparison:
    rng = np.random.default_rng(stock_count)
    x = np.insert(rng.normal(size=(2, month_count, stock_count, 12)), 12, 1, axis=3)
    returns = 0.03 * x[..., 0] + 0.1 * np.abs(x[..., 1]) + rng.normal(size=x.shape[:3])
    returns -= returns.mean(axis=2, keepdims=True)
    rows = x[0].reshape(-1, 13), returns[0].ravel(), np.arange(month_count).repeat(stock_count)
    options = RankOptions()
    ours, network = measure_call(partial(transformer._train_network, *rows, options), 3)

    def create_network(slopes: np.ndarray, generator: np.random.Generator) -> dict:
        return transformer.create_network(13, generator, slopes)

    train = partial(peer_neural.train_transformer, x[0], returns[0], create_network, options.seed)
    theirs, peer_network = measure_call(train, 2)
    test = x[1], x[1, ..., -1:], returns[1]
    ratios = [
        transformer._compute_sharpe_ratio(np, item, *test) for item in (network, peer_network)
    ]
    remark = f"test Sharpe ratio {ratios[0]:.3f} against {ratios[1]:.3f}"
    job = f"Transformer, {stock_count} stocks × {month_count} months"
    return Comparison(job, ours, "PyTorch", theirs, remark)
