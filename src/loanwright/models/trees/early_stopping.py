"""Boost on several folds in lockstep, until their mean test loss stops falling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright._runtime.parallel import parallel_map
from loanwright.models.learner import DesignMatrix, Fold
from loanwright.models.trees.booster import Booster, BoostingData

_MAX_TREES = 2000
_WINDOW = 40
_CHECKPOINT_INTERVAL = 10
_MIN_RELATIVE_GAIN = 2e-5
_PRUNING_GAIN_MULTIPLIER = 8


class BinnedFold(NamedTuple):
    fold: Fold
    data: BoostingData


class BoostingRun(NamedTuple):
    boosters: Sequence[Booster]
    tree_count: int
    loss: float
    outputs: list[Floats]
    """Each fold's raw test output at `tree_count`."""


def bin_fold(fold: Fold) -> BinnedFold:
    return BinnedFold(fold, BoostingData.from_matrices(fold))


def boost_folds(
    boosters: Sequence[Booster],
    tests: Sequence[DesignMatrix],
    fixed_count: float | None = None,
    incumbent: BoostingRun | None = None,
    max_count: float = _MAX_TREES,
) -> BoostingRun:
    """Grow `fixed_count` trees or, if it is None, stop early: sooner if `incumbent` is ahead."""
    window = int(fixed_count or min(_WINDOW, max_count))
    step, losses = window if fixed_count else min(_CHECKPOINT_INTERVAL, window), np.empty(0)

    def advance_booster(index: int) -> list[tuple[float, Floats]]:
        checkpoints, test = [], tests[index]
        for _ in range(window // step):
            boosters[index].add_trees(step)
            raw = boosters[index].predict_test()
            checkpoints.append((test.compute_mean_loss(raw), raw))
        return checkpoints

    while True:
        by_fold = parallel_map(advance_booster, range(len(boosters)))
        for checkpoint in zip(*by_fold, strict=True):
            losses = np.r_[losses, np.mean([loss for loss, _ in checkpoint])]
            if losses.argmin() == len(losses) - 1:
                outputs, best_count = [raw for _, raw in checkpoint], step * len(losses)
        tree_count, loss = step * len(losses), float(losses.min())
        gain = losses[: -window // step].min(initial=np.inf) - loss
        if fixed_count or gain <= _MIN_RELATIVE_GAIN * losses[-1] or tree_count >= max_count:
            break
        # Gains only diminish: prune if even several more like the latest would not catch up.
        reachable_loss = loss - _PRUNING_GAIN_MULTIPLIER * gain
        if incumbent and reachable_loss > incumbent.loss and tree_count > incumbent.tree_count:
            break
    return BoostingRun(boosters, best_count, loss, outputs)
