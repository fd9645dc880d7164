"""The `Learner` protocol, and the design matrices that a learner is fitted and tuned on."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from loanwright._runtime.arrays import Floats, Ints, Mask, take_rows
from loanwright.evaluation.clusters import estimate_design_effect, take_groups
from loanwright.evaluation.comparison import CrossValidationScore, compute_cv_scores
from loanwright.evaluation.cross_validation import cross_validate
from loanwright.evaluation.metrics import compute_log_losses, compute_squared_errors
from loanwright.evaluation.splits import Split
from loanwright.models.link import InverseLink

LearnerView = Literal["none", "variables", "linear", "trees"]
"""A learner's input: no columns, the raw variables, or one of a recipe's two design matrices."""


@dataclass(frozen=True)
class DesignMatrix:
    """A numeric matrix `x` with its target `y`, row weights and inverse link."""

    x: Floats
    y: Floats
    weight: Floats
    link: InverseLink
    names: tuple[str, ...] = ()
    """Each fold fits its own recipe, so hyperparameters refer to columns by name."""
    continuous: tuple[int, ...] = ()
    """Indices of the continuous columns, as opposed to flags and dummies."""
    selected: tuple[int, ...] | None = None
    """Indices of the columns that variable selection kept, if it was run on these rows."""
    can_overwrite: bool = False
    """Whether nothing else reads `x`, so that it may be overwritten to save memory."""
    groups: Ints | None = None
    signs: Mapping[int, int] = field(default_factory=dict)
    """By column index: 1 if the prediction must not fall as it rises, -1 if it must not rise."""
    trends: Mapping[int, int] = field(default_factory=dict)
    """By column index: the sign that a linear model's coefficient may not oppose."""
    required: tuple[int, ...] = ()
    """Indices of the columns that a linear model keeps in preference to the others."""
    dummy_groups: tuple[tuple[int, ...], ...] = ()
    """For trees: the 0/1 columns of each variable, of which at most one is 1 in a row."""
    nominal: tuple[int, ...] = ()
    """For trees: the columns of whole numbers that name levels, and have no meaningful order."""
    imputed: Mapping[int, Mask] = field(default_factory=dict)
    """For trees, by column index: the rows whose value was drawn from other rows."""

    @property
    def raw_mean(self) -> float:
        mean = float(np.average(self.y, weights=self.weight))
        return float(np.log(mean / (1 - mean))) if self.link.binary else mean

    def compute_effective_weights(self) -> Floats:
        """Scale the weights to the information in the rows, which weights and groups reduce."""
        deviations = self.y - np.average(self.y, weights=self.weight)
        variance = float(np.sum((self.weight * deviations) ** 2))
        variance *= estimate_design_effect(self.y, self.weight, self.groups)
        return self.weight * (self.weight @ deviations**2 / variance if variance else 1)

    def subsample(self, max_rows: int) -> DesignMatrix:
        """Return at most `max_rows` rows, evenly spaced within each value of `y`."""
        if len(self.y) <= max_rows:
            return self
        positions = np.linspace(0, len(self.y) - 1, max_rows).astype(int)
        return self.take(np.sort(np.argsort(self.y, kind="stable")[positions]))

    def take(self, rows: Ints) -> DesignMatrix:
        x, groups = take_rows(self.x, rows), take_groups(self.groups, rows)
        imputed = {index: row_mask[rows] for index, row_mask in self.imputed.items()}
        y, weight = self.y[rows], self.weight[rows]
        return replace(self, x=x, y=y, weight=weight, groups=groups, imputed=imputed)

    def make_folds(self, splits: Sequence[Split]) -> list[Fold]:
        return [Fold(self.take(train), self.take(test)) for train, test in splits]

    def select_columns(self, indices: Ints) -> DesignMatrix:
        """Return the matrix restricted to the columns `indices`, which must be ascending."""
        x = self.x
        if len(indices) < x.shape[1] and self.can_overwrite:
            for destination, source in enumerate(indices):
                x[:, destination] = x[:, source]
            x = x[:, : len(indices)]
        elif len(indices) < x.shape[1]:
            x = x[:, indices]
        x = np.asfortranarray(x)
        continuous, required = (
            tuple(np.flatnonzero(np.isin(indices, old)).tolist())
            for old in (self.continuous, self.required)
        )
        signs, trends = (
            {new: by_index[old] for new, old in enumerate(indices) if old in by_index}
            for by_index in (self.signs, self.trends)
        )
        subset = replace(self, x=x, names=(), continuous=continuous, selected=None)
        return replace(subset, signs=signs, trends=trends, required=required)

    def compute_losses(self, raw: Floats) -> Floats:
        loss = compute_log_losses if self.link.binary else compute_squared_errors
        return loss(self.y, self.link(raw))

    def compute_mean_loss(self, raw: Floats) -> float:
        """Return the weighted mean loss of `raw`, or 0 if no row has a weight."""
        return float((self.compute_losses(raw) * self.weight).sum() / (self.weight.sum() or 1))


class Fold[Data = DesignMatrix](NamedTuple):
    train: Data
    test: Data


class Learner[Model = Any](Protocol):
    """A fitting algorithm. A subclass needs only `view` and `fit`; the rest has defaults.

    The data is a `DesignMatrix` or, for the view `variables`, a `TrainingData`. A model's
    `predict(x)` returns its raw output: log-odds for a binary target.
    """

    view: ClassVar[LearnerView]

    @property
    def settings(self) -> dict[str, float]:
        """The hyperparameters that are reported."""
        return {}

    @property
    def needs_tuning(self) -> bool:
        """Whether `tune` must run before `fit`."""
        return False

    @abstractmethod
    def fit(self, train: Any) -> Model: ...

    def fit_predict(self, train: Any, test: Any) -> Floats:
        model: Any = self.fit(train)
        return np.asarray(model.predict(test.x))

    def tune(self, folds: Sequence[Fold[Any]]) -> tuple[Self, list[Floats]]:
        """Return this learner with its hyperparameters chosen, and each fold's raw test output."""
        return self, cross_validate(self.fit_predict, folds)

    def tune_and_fit(self, train: DesignMatrix, splits: Sequence[Split]) -> tuple[Self, Model]:
        """Tune on `splits` of `train`, as in nested cross-validation, and fit on all of it."""
        tuned = self.tune(train.make_folds(splits))[0] if self.needs_tuning else self
        return tuned, tuned.fit(train)


def score_candidates[Name](
    outputs: Mapping[Name, Sequence[Floats]], folds: Sequence[Fold]
) -> dict[Name, CrossValidationScore]:
    """Return each candidate's cross-validation score, from its raw output on each test fold."""
    tests = [fold.test for fold in folds]
    losses = {
        name: np.concatenate([*map(DesignMatrix.compute_losses, tests, raw, strict=True)])
        for name, raw in outputs.items()
    }
    groups = [test.groups for test in tests if test.groups is not None]
    weight = np.concatenate([test.weight for test in tests])
    return compute_cv_scores(losses, weight, np.concatenate(groups) if groups else None)
