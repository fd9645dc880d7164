"""Gradient boosting and the random forest, as learners."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright._runtime.parallel import parallel_map
from loanwright.evaluation.cross_validation import cross_validate
from loanwright.models.learner import DesignMatrix, Fold, Learner, score_candidates
from loanwright.models.settings import BoostingSettings
from loanwright.models.trees.booster import Booster, BoostingData
from loanwright.models.trees.early_stopping import BinnedFold, BoostingRun, bin_fold, boost_folds
from loanwright.models.trees.ensemble import TreeEnsemble

_PRESET_KEYS = ("leaves", "learning_rate", "min_leaf", "l2", "feature_fraction", "row_fraction")
_SMOOTH_PRESET = dict(zip(_PRESET_KEYS, (8, 0.06, 50, 50.0, 0.3, 0.6), strict=True))
"""For weak, mostly additive signals, as in bureau data."""
_SHARP_PRESET = dict(zip(_PRESET_KEYS, (16, 0.1, 10, 1.0, 0.8, 1.0), strict=True))
"""For strong interactions and hard policy thresholds."""
_DEEP_SMOOTH_PRESET = dict(zip(_PRESET_KEYS, (24, 0.05, 5, 3.0, 0.3, 0.7), strict=True), depth=6)
_DEEP_SHARP_PRESET = dict(zip(_PRESET_KEYS, (32, 0.06, 5, 0.5, 0.6, 0.9), strict=True), depth=8)
_SEARCH_ROWS = 30_000
"""The preset and the monotone constraints are chosen on at most this many rows of each fold."""
_SEED_NOISE = 0.001
"""Two fits that differ only in their seed can differ by this share of their loss."""
REFIT_TREE_MULTIPLIER = 1.15


@dataclass(frozen=True)
class TreeLearner(Learner[TreeEnsemble]):
    view = "trees"
    needs_tuning = True
    is_forest: ClassVar[bool] = False

    hyperparameters: dict[str, float]
    """Any that are given stay fixed, and `tune` chooses the rest."""
    seed: int
    directions: Mapping[str, int] = field(default_factory=dict, kw_only=True)
    """Monotone constraints by column name, beyond the `signs` of the design matrix."""

    @property
    def settings(self) -> dict[str, float]:
        return self.hyperparameters

    def fit(self, train: DesignMatrix) -> TreeEnsemble:
        booster = self.create_booster(BoostingData.from_matrices([train]))
        booster.add_trees(int(self.settings["trees"]))
        return TreeEnsemble.model_construct(trees=booster.export_trees())

    def get_signs(self, train: DesignMatrix) -> dict[int, int]:
        named = enumerate(self.directions.get(name, 0) for name in train.names)
        return {**dict(named), **train.signs}

    def create_booster(self, data: BoostingData, start: Floats | None = None) -> Booster:
        signs = self.get_signs(data.train)
        return Booster(data, self.settings, signs, self.seed, start, self.is_forest)


class _Trial(NamedTuple):
    learner: BoostingLearner
    run: BoostingRun


@dataclass(frozen=True)
class BoostingLearner(TreeLearner):
    """Gradient boosting. Tuning picks a preset, any monotone constraints and the tree count."""

    monotone: bool = False
    """Whether to search for monotone constraints that cost no accuracy."""
    presets: tuple[Mapping[str, float], ...] = (_SHARP_PRESET, _SMOOTH_PRESET)
    """The candidates or, after tuning, the one that was chosen."""

    @classmethod
    def from_settings(cls, settings: BoostingSettings, seed: int, monotone: bool) -> Self:
        fixed = settings.model_dump(exclude_none=True)
        monotone = fixed.pop("monotone", monotone)
        return cls(fixed, seed, monotone)

    def get_deep_preset(self) -> Mapping[str, float]:
        """Return the preset with deeper trees that suits the same signal as this tuned one."""
        return _DEEP_SHARP_PRESET if self.presets == (_SHARP_PRESET,) else _DEEP_SMOOTH_PRESET

    def tune(self, folds: Sequence[Fold]) -> tuple[Self, list[Floats]]:
        by_settings = {repr({**preset, **self.settings}): preset for preset in self.presets}
        candidates = [
            replace(self, hyperparameters={**preset, **self.settings}, presets=(preset,))
            for preset in by_settings.values()
        ]
        learner, row_count = candidates[0], max(len(fold.train.y) for fold in folds)
        if candidates[1:] or self.monotone or row_count <= _SEARCH_ROWS:
            learner, run = _search_candidates(candidates, folds)  # type: ignore[assignment]
        if row_count > _SEARCH_ROWS:
            # With more rows each tree has less variance, so the learning rate can be higher.
            rate = learner.settings["learning_rate"] * min(3, (row_count / _SEARCH_ROWS) ** 0.5)
            settings = learner.settings | {"learning_rate": round(rate, 2)} | self.settings
            learner = replace(learner, hyperparameters=settings)
            run = learner.run_trial(parallel_map(bin_fold, folds)).run
        tree_count = self.settings.get("trees", round(run.tree_count * REFIT_TREE_MULTIPLIER))
        return replace(
            learner, hyperparameters=learner.settings | {"trees": tree_count}
        ), run.outputs

    def run_trial(self, folds: Sequence[BinnedFold], incumbent: _Trial | None = None) -> _Trial:
        boosters = [self.create_booster(binned.data) for binned in folds]
        tests, fixed_count = [binned.fold.test for binned in folds], self.settings.get("trees")
        return _Trial(self, boost_folds(boosters, tests, fixed_count, incumbent and incumbent.run))


class ForestLearner(TreeLearner):
    """A random forest of trees that are small enough to save in a model."""

    is_forest = True

    def tune(self, folds: Sequence[Fold]) -> tuple[Self, list[Floats]]:
        min_leaf = int(np.clip(len(folds[0].train.y) // 100, 5, 30))
        defaults = {"trees": 100, "leaves": 48, "min_leaf": min_leaf, "feature_fraction": 0.5}
        tuned = replace(self, hyperparameters=defaults | self.settings)
        return tuned, cross_validate(tuned.fit_predict, folds)


def _search_candidates(candidates: Sequence[BoostingLearner], folds: Sequence[Fold]) -> _Trial:
    samples = (Fold(*(matrix.subsample(_SEARCH_ROWS) for matrix in fold)) for fold in folds)
    binned = parallel_map(bin_fold, samples)
    best = candidates[0].run_trial(binned)
    for candidate in candidates[1:]:
        best = min(candidate.run_trial(binned, best), best, key=lambda trial: trial.run.loss)
    return _select_monotone_constraints(best, binned) if best.learner.monotone else best


def _select_monotone_constraints(
    unconstrained: _Trial, binned_folds: Sequence[BinnedFold]
) -> _Trial:
    """Bisect for the largest set of monotone constraints that costs no accuracy.

    The loss must be within one standard error, or `_SEED_NOISE`, of `unconstrained`. A column is
    a candidate only if its direction there agrees with its univariate trend, so that no
    constraint contradicts what a lender sees in the raw data.
    """
    folds = [binned.fold for binned in binned_folds]
    train = folds[0].train
    columns = [index for index in train.continuous if index not in train.signs]
    trends = {train.names[index]: _find_trend(train.x[:, index], train) for index in columns}
    support, opposition = dict.fromkeys(trends, 0.0), dict.fromkeys(trends, 0.0)
    for booster, fold in zip(unconstrained.run.boosters, folds, strict=True):
        for term, gains in booster.sum_gains(unconstrained.run.tree_count).items():
            if (name := fold.train.names[term]) in trends:
                support[name] += gains[trends[name] > 0]
                opposition[name] += gains[trends[name] < 0]
    candidates = [name for name in trends if support[name] >= opposition[name]]
    candidates.sort(key=lambda name: -opposition[name])
    best, released_count, low, high = unconstrained, 0, -1, len(candidates)
    while high - low > 1:
        directions = {name: trends[name] for name in candidates[released_count:]}
        learner = replace(unconstrained.learner, directions=directions)
        trial = learner.run_trial(binned_folds, unconstrained)
        outputs = {"new": trial.run.outputs, "old": unconstrained.run.outputs}
        score = score_candidates(outputs, folds)["new"]
        if score.gap <= max(score.gap_std_error, _SEED_NOISE * score.loss):
            best, high = trial, released_count
        else:
            low = released_count
        released_count = (low + high + 1) // 2
    return best


def _find_trend(values: Floats, matrix: DesignMatrix) -> int:
    """Return 1 if the target tends to rise with the rank of `values`, else -1."""
    ordered = np.sort(values)
    ranks = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return 1 if np.cov(ranks, matrix.y, aweights=matrix.weight)[0, 1] >= 0 else -1
