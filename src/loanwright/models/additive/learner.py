"""The additive model as a learner. Its curves and its pairs are both saved as trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats
from loanwright._runtime.parallel import parallel_map
from loanwright.models.additive.backfitting import fit_curves
from loanwright.models.isotonic import fit_isotonic
from loanwright.models.learner import DesignMatrix, Fold, score_candidates
from loanwright.models.trees.binning import CodedColumn, CodedMatrix, Codes
from loanwright.models.trees.booster import BoostingData
from loanwright.models.trees.boosting import REFIT_TREE_MULTIPLIER, TreeLearner
from loanwright.models.trees.early_stopping import boost_folds
from loanwright.models.trees.ensemble import Tree, TreeEnsemble

_BIN_COUNT = 48
_PAIR_SETTINGS = {"leaves": 4, "depth": 2, "learning_rate": 0.2, "min_leaf": 20, "l2": 10.0}
_PAIR_SETTINGS |= {"feature_fraction": 0.6, "row_fraction": 0.7}
"""Each leaf of a tree of depth 2 depends on a pair of variables."""
_MAX_PAIR_TREES = 120
_MIN_PAIR_Z_SCORE = 2
_MIN_MONOTONE_SHARE = 0.99
"""A constraint stays only if it keeps this share of the unconstrained curve's variance."""


@dataclass(frozen=True)
class _Curves:
    intercept: float
    coded: CodedMatrix
    codes: list[Codes]
    """Those of `coded`, with one more for an imputed value."""
    values: list[Floats]
    counts: list[Floats]
    """This and `values` are by column and code."""

    def predict(self) -> Floats:
        """Return the raw output of every coded row."""
        raw = np.full(self.coded.codes.shape[1], self.intercept)
        for values, codes in zip(self.values, self.codes, strict=True):
            raw += np.append(values, 0).take(codes)
        return raw


@dataclass(frozen=True)
class AdditiveLearner(TreeLearner):
    """A curve for each variable and, where they help, `trees` trees of pairs on its residuals.

    Tuning keeps only the `directions` that the unconstrained curves confirm.
    """

    @property
    def settings(self) -> dict[str, float]:
        return self.hyperparameters | _PAIR_SETTINGS

    def fit(self, train: DesignMatrix) -> TreeEnsemble:
        curves = self._fit_curves([train])
        parts = zip(curves.coded.columns, curves.values, curves.counts, strict=True)
        trees = [*_convert_to_trees(*part) for part in parts]
        trees[0] = trees[0].transform_values(1, curves.intercept)
        if tree_count := int(self.settings["trees"]):
            booster = self.create_booster(
                BoostingData.from_coded(train, curves.coded), curves.predict()
            )
            booster.add_trees(tree_count)
            trees += booster.export_trees()
        return TreeEnsemble.model_construct(trees=tuple(trees))

    def tune(self, folds: Sequence[Fold]) -> tuple[Self, list[Floats]]:
        fits = parallel_map(replace(self, directions={})._fit_curves, folds)
        names = [fold.train.names for fold in folds]
        directions = {
            name: sign
            for name, sign in self.directions.items()
            if _is_monotone(name, sign, names, fits)
        }
        learner = replace(self, hyperparameters={"trees": 0}, directions=directions)
        starts = [curves.predict() for curves in fits]
        outputs = [raw[len(fold.train.y) :] for raw, fold in zip(starts, folds, strict=True)]
        boosters = [
            learner.create_booster(BoostingData.from_coded(fold.train, curves.coded), start)
            for fold, curves, start in zip(folds, fits, starts, strict=True)
        ]
        max_count = min(self.settings.get("trees", _MAX_PAIR_TREES), _MAX_PAIR_TREES)
        run = boost_folds(boosters, [fold.test for fold in folds], max_count=max_count)
        score = score_candidates({"curves": outputs, "pairs": run.outputs}, folds)["curves"]
        if score.gap <= _MIN_PAIR_Z_SCORE * score.gap_std_error:
            return learner, outputs
        settings: dict[str, float] = {"trees": round(run.tree_count * REFIT_TREE_MULTIPLIER)}
        return replace(learner, hyperparameters=settings), run.outputs

    def _fit_curves(self, matrices: Sequence[DesignMatrix]) -> _Curves:
        train, coded = matrices[0], CodedMatrix.from_matrices(matrices, _BIN_COUNT)
        codes, counts = [], []
        for column, column_codes in zip(coded.columns, coded.codes, strict=True):
            # Random values would dilute the curve, so those rows get its mean and do not fit it.
            if (term := column.terms[0]) in train.imputed:
                masks = [x.imputed.get(term, np.zeros(len(x.y), bool)) for x in matrices]
                column_codes = np.where(np.concatenate(masks), column.code_count, column_codes)
            codes.append(column_codes)
            sizes = np.bincount(column_codes[: len(train.y)], minlength=column.code_count + 1)
            counts.append(sizes[:-1].astype(float))
        intercept, values = fit_curves(train, coded.columns, codes, counts, self.get_signs(train))
        return _Curves(intercept, coded, codes, values, counts)


def _is_monotone(
    name: str, sign: int, names: Sequence[Sequence[str]], fits: Sequence[_Curves]
) -> bool:
    """Return whether the curve of the term `name`, in all `fits` together, follows `sign`."""
    kept = total = 0.0
    for term_names, fit in zip(names, fits, strict=True):
        for column, values, counts in zip(fit.coded.columns, fit.values, fit.counts, strict=True):
            if term_names[column.terms[0]] == name:
                centred = values - counts @ values / counts.sum()
                kept += float(counts @ fit_isotonic(centred, counts, sign) ** 2)
                total += float(counts @ centred**2)
    return kept >= _MIN_MONOTONE_SHARE * total


def _convert_to_trees(column: CodedColumn, values: Floats, counts: Floats) -> Iterator[Tree]:
    """Yield chains of splits that sum to the curve. Each split has one code as a leaf."""
    if column.edges is None:
        chain, leaves = _link_chain(len(column.terms))
        tests = {"term": column.terms, "threshold": [0.5] * len(chain)}
        sizes = np.roll(counts, -1).astype(int).tolist()
        yield Tree(
            **tests, left=chain, right=leaves, value=np.roll(values, -1).tolist(), rows=sizes
        )
        return
    for start in range(0, len(column.edges) or 1, step := limits.LEAVES.maximum - 1):
        edges = column.edges[start : start + step].tolist()
        chain, leaves = _link_chain(len(edges))
        tests = {"term": column.terms * len(edges), "threshold": edges}
        # An end leaf also has the codes beyond it, whose further change is in another tree.
        outputs = values[start : start + step + 1] - (values[start] if start else 0)
        codes = (np.arange(len(counts)) - start).clip(0, len(edges))
        sizes = np.bincount(codes, counts).astype(int).tolist()
        yield Tree(**tests, left=leaves, right=chain, value=outputs.tolist(), rows=sizes)


def _link_chain(split_count: int) -> tuple[list[int], list[int]]:
    """Return each split's two children: the next split or the last leaf, and its own leaf."""
    chain = [*range(1, split_count), ~split_count][:split_count]
    return chain, [~index for index in range(split_count)]
