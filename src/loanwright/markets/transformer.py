"""A portfolio from stacked blocks of linear attention, trained on its Sharpe ratio.

After Kelly, Kuznetsov, Malamud and Xu (2025), "Artificial Intelligence Asset Pricing Models".
"""

from functools import cache
from typing import Any

import numpy as np
lazy import jax
lazy import optax

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.progress import Progress
from loanwright.markets.candidate_models import RankCandidate
from loanwright.markets.options import RankOptions
from loanwright.markets.walk_forward import WalkForward

type _Network = dict[str, Any]

_BLOCK_COUNT = 2
_HIDDEN_SIZE = 16
_BATCH_MONTHS = 32
_MAX_STEPS = 300
_VALIDATION_INTERVAL = 10
_EARLY_STOPPING_ROUNDS = 8
_VALIDATION_SHARE = 0.2
_PAD_MULTIPLE = 64


def compute_portfolio_weights(xp: Any, network: Any, x: Any, listed: Any) -> Any:
    """Return weights that sum to 1 on each side. `x` is by month, stock and feature.

    X + (X Wq)(X Wk)ᵀ(X Wv) is X times a small matrix that depends only on XᵀX, so no
    stock-by-stock matrix is formed. `xp` is NumPy or JAX.
    """
    # With the stocks on the last axis, each product runs along long rows.
    x, listed = (x * listed).mT, listed.mT
    count, identity = listed.sum(axis=2, keepdims=True), xp.eye(x.shape[1], dtype=x.dtype)
    for block in network["blocks"]:
        summary = block["key"].T @ (x @ x.mT / count) @ block["value"]
        mixing = (identity + block["query"] @ summary).mT
        hidden = xp.maximum(block["up"].T @ mixing @ x, 0)
        if block is not network["blocks"][-1]:
            down = xp.broadcast_to(block["down"].T, (len(x), *block["down"].T.shape))
            x = mixing @ x + down @ hidden
    # Only one combination of the last block's output is needed.
    raw = (mixing.mT @ network["out"] * x).sum(axis=1, keepdims=True)
    raw += (block["down"] @ network["out"] * hidden).sum(axis=1, keepdims=True)
    raw = (raw - raw.sum(axis=2, keepdims=True) / count) * listed
    return (2 * raw / (xp.abs(raw).sum(axis=2, keepdims=True) + 1e-12))[:, 0]


def _compute_sharpe_ratio(xp: Any, network: Any, x: Any, listed: Any, returns: Any) -> Any:
    gains = (compute_portfolio_weights(xp, network, x, listed) * returns).sum(axis=1)
    return gains.mean() / xp.sqrt(gains.var() + 1e-12)


def create_network(width: int, rng: np.random.Generator, slopes: Floats) -> _Network:
    """Return a network with near-zero blocks, which starts as the linear portfolio `slopes`."""

    def draw_weights(fan_in: int, fan_out: int, scale: float = 1.0) -> Any:
        return rng.normal(0, scale * fan_in**-0.5, (fan_in, fan_out)).astype(np.float32)

    blocks = [
        {
            "query": draw_weights(width, width),
            "key": draw_weights(width, width),
            "value": draw_weights(width, width, 0.02),
            "up": draw_weights(width, _HIDDEN_SIZE),
            "down": draw_weights(_HIDDEN_SIZE, width, 0.02),
        }
        for _ in range(_BLOCK_COUNT)
    ]
    output = (slopes / (np.linalg.norm(slopes) or 1))[:, None].astype(np.float32)
    return {"blocks": blocks, "out": output}


@cache
def _build_optimiser() -> tuple[Any, Any]:
    adam = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(3e-3, weight_decay=0.1))

    def take_step(carry: Any, months: Any) -> tuple[Any, None]:
        network, state = carry
        differentiate = jax.grad(lambda params: -_compute_sharpe_ratio(jax.numpy, params, *months))
        updates, state = adam.update(differentiate(network), state, network)
        return (optax.apply_updates(network, updates), state), None

    return adam, jax.jit(lambda carry, batches: jax.lax.scan(take_step, carry, batches)[0])


def _build_tensors(x: Floats, returns: Floats, month: Ints) -> list[Any]:
    """Group the rows by month, padded to a width that does not depend on later rows."""
    _, starts, month_index = np.unique(month, return_index=True, return_inverse=True)
    slot = np.arange(len(month)) - starts[month_index]
    width = _PAD_MULTIPLE * (slot.max() // _PAD_MULTIPLE + 1)
    padded = np.zeros((len(starts), width, x.shape[1] + 1), np.float32)
    padded[month_index, slot] = np.c_[x, returns]
    return list(map(np.ascontiguousarray, (padded[..., :-1], padded[..., -2:-1], padded[..., -1])))


def _train_network(x: Floats, returns: Floats, month: Ints, options: RankOptions) -> _Network:
    """Train a network, with early stopping on the latest training months."""
    tensors = _build_tensors(x, returns, month)
    rng, (adam, take_steps) = np.random.default_rng(options.seed), _build_optimiser()
    cut = int(len(tensors[0]) * (1 - _VALIDATION_SHARE))
    train_count = max(cut - options.horizon + 1, 2)
    validation = [tensor[cut:] for tensor in tensors]
    slopes = np.einsum("msf,ms->f", tensors[0][:train_count], tensors[2][:train_count])
    network = best = create_network(x.shape[1], rng, slopes)
    state = adam.init(network)
    best_sharpe = _compute_sharpe_ratio(np, network, *validation)
    stale_rounds = 0
    for _ in range(_MAX_STEPS // _VALIDATION_INTERVAL):
        months = rng.integers(train_count, size=(_VALIDATION_INTERVAL, _BATCH_MONTHS))
        network, state = take_steps((network, state), [tensor[months] for tensor in tensors])
        current = jax.tree.map(np.asarray, network)
        stale_rounds += 1
        if (sharpe := _compute_sharpe_ratio(np, current, *validation)) > best_sharpe:
            best, best_sharpe, stale_rounds = current, sharpe, 0
        if stale_rounds >= _EARLY_STOPPING_ROUNDS:
            break
    return best


def fit_transformer(
    splitter: WalkForward, standardised: Floats, options: RankOptions, progress: Progress
) -> RankCandidate:
    panel, x = splitter.panel, np.c_[standardised, np.ones(len(standardised))]

    def predict(train: Ints, test: Ints) -> Floats:
        progress(f"Training the transformer: on {len(train):,} rows")
        network = _train_network(x[train], splitter.excess[train], panel.month[train], options)
        months = (x[None, panel.spans[index]] for index in np.unique(panel.month[test]).tolist())
        weights = [compute_portfolio_weights(np, network, rows, rows[..., -1:]) for rows in months]
        return np.concatenate(weights, axis=None)

    predicted = splitter.predict_out_of_sample(predict, max_threads=1)
    return RankCandidate("transformer", {"features": "market", "learner": "transformer"}, predicted)
