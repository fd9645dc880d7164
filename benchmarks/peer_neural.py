"""The two neural models in PyTorch, and a network of the same size in scikit-learn."""

import warnings
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

LAYERS, BATCH_SIZE, L2, TRAINING_SHARE = (32, 64, 128, 64, 32), 32, 1e-3, 0.85

# More threads only slow down such small matrices. The first optimiser imports for a second.
torch.set_num_threads(1)
torch.optim.Adam([torch.zeros(1)], fused=True)


def fit_torch(x: np.ndarray, y: np.ndarray, epochs: int) -> Callable:
    """Fit a normal distribution's mean and scale, and return the function for the mean."""
    torch.manual_seed(0)
    layers = [torch.nn.Linear(*shape) for shape in pairwise([x.shape[1], *LAYERS, 2])]
    network = torch.nn.Sequential(*[x for layer in layers for x in (layer, torch.nn.ReLU())][:-1])
    for layer in layers[:-1]:
        torch.nn.init.kaiming_normal_(layer.weight)
    groups = [{"params": [layer.weight for layer in layers], "weight_decay": 2 * L2}]
    adam = torch.optim.Adam([*groups, {"params": [layer.bias for layer in layers]}], fused=True)
    inputs, target = torch.tensor(x).float(), torch.tensor((y - y.mean()) / y.std()).float()
    count = int(len(x) * TRAINING_SHARE)

    def compute_loss(rows: torch.Tensor) -> torch.Tensor:
        mean, log_scale = network(inputs[rows]).unbind(1)
        return (((target[rows] - mean) / log_scale.exp()) ** 2 / 2 + log_scale).mean()

    for _ in range(epochs):
        for rows in torch.randperm(count)[count % BATCH_SIZE :].split(BATCH_SIZE):
            adam.zero_grad()
            compute_loss(rows).backward()
            adam.step()
        with torch.no_grad():
            compute_loss(torch.arange(count, len(x)))
    return lambda x: y.mean() + y.std() * network(torch.tensor(x).float())[:, 0].detach().numpy()


def fit_scikit_learn(x: np.ndarray, y: np.ndarray, epochs: int) -> Callable:
    count = int(len(x) * TRAINING_SHARE)
    network = MLPRegressor(
        hidden_layer_sizes=LAYERS, alpha=2 * L2 * BATCH_SIZE, batch_size=BATCH_SIZE, random_state=0
    )
    network.set_params(max_iter=epochs, n_iter_no_change=epochs)
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        threadpool_limits(1),
    ):
        return network.fit(np.float32(x[:count]), np.float32(y[:count])).predict


def train_transformer(
    x: np.ndarray, returns: np.ndarray, create_network: Callable, seed: int
) -> dict:
    """Train from our initial weights, on our batches and with our stopping rule."""
    rng, cut = np.random.default_rng(seed), int(0.8 * len(x))
    best = create_network(np.einsum("msf,ms->f", x[:cut], returns[:cut]), rng)
    network = torch.utils._pytree.tree_map(lambda a: torch.tensor(a, requires_grad=True), best)
    parameters = torch.utils._pytree.tree_leaves(network)
    adam = torch.optim.AdamW(parameters, 3e-3, weight_decay=0.1, fused=True)
    x, returns = torch.tensor(x).float(), torch.tensor(returns).float()

    def compute_sharpe_ratio(months: np.ndarray | slice) -> torch.Tensor:
        z = x[months]
        for block in network["blocks"]:
            z = z + z @ block["query"] @ ((z @ block["key"]).mT @ (z @ block["value"]) / z.shape[1])
            z = z + (z @ block["up"]).relu() @ block["down"]
        raw = (raw := (z @ network["out"])[..., 0]) - raw.mean(1, keepdim=True)
        gains = 2 * (raw * returns[months]).sum(1) / raw.abs().sum(1)
        return gains.mean() / gains.std(correction=0)

    best_ratio, stale_rounds = compute_sharpe_ratio(slice(cut, None)).item(), 0
    for _ in range(30):
        for months in rng.integers(cut, size=(10, 32)):
            adam.zero_grad()
            (-compute_sharpe_ratio(months)).backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            adam.step()
        stale_rounds += 1
        with torch.no_grad():
            if (ratio := compute_sharpe_ratio(slice(cut, None)).item()) > best_ratio:
                best = torch.utils._pytree.tree_map(lambda a: a.numpy().copy(), network)
                best_ratio, stale_rounds = ratio, 0
        if stale_rounds >= 8:
            break
    return best
