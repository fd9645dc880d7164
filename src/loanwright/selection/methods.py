"""Select a subset by the stable filter, a search or the lasso."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.special import expit

from loanwright._runtime.arrays import Floats, Ints, take_rows
from loanwright.evaluation.clusters import take_groups
from loanwright.evaluation.cross_validation import cross_validate
from loanwright.evaluation.metrics import compute_log_losses
from loanwright.evaluation.splits import (
    Split,
    assign_folds_in_order,
    assign_stratified_folds,
    hash_rows,
    to_splits,
)
from loanwright.models.linear.elastic_net import PenaltySummary, cross_validate_path
from loanwright.models.linear.solver import (
    Moments,
    compute_moments,
    limit_blas_threads,
    predict_linear,
)
from loanwright.models.settings import PenaltyRule
from loanwright.selection.candidates import CandidatePool
from loanwright.selection.columns import CandidateColumn
from loanwright.selection.design import SamplingDesign
from loanwright.selection.fits import Subset, SubsetFitter
from loanwright.selection.options import Criterion, FilterThresholds, SearchMethod
from loanwright.selection.searches import search_subsets
from loanwright.selection.stable_filter import FilterVerdict, assign_filter_folds, run_stable_filter

_FOLD_COUNT = 5
REPEAT_BUDGET_SHARE = 0.02
"""A search that is redone only to estimate an error gets this share of the budget."""


@dataclass(frozen=True)
class SelectionData:
    """Some rows of a pool of candidates, with frequency weights."""

    pool: CandidatePool
    x: Floats
    y: Floats
    weight: Floats
    binary: bool
    groups: Ints | None = None

    @property
    def design(self) -> SamplingDesign:
        return SamplingDesign(self.weight, self.groups)

    def take(self, rows: Ints) -> SelectionData:
        x, groups = take_rows(self.x, rows), take_groups(self.groups, rows)
        return replace(self, x=x, y=self.y[rows], weight=self.weight[rows], groups=groups)

    def make_splits(self, seed: int, fold_count: int = _FOLD_COUNT) -> list[Split]:
        strata = (self.y * self.binary).astype(np.int8)
        if self.groups is not None:
            return to_splits(assign_stratified_folds(strata, fold_count, seed, self.groups))
        return to_splits(assign_folds_in_order(self._content_order, strata, fold_count, seed))

    @cached_property
    def _content_order(self) -> Ints:
        return np.argsort(hash_rows([self.y, *self.x.T]))

    @cached_property
    def _moments(self) -> Moments:
        return compute_moments(self.x, self.y, self.weight)

    def create_fitter(self, logistic: bool) -> SubsetFitter:
        groups, rows = dict(sorted(self.pool.groups.items())), (self.x, self.y, self.weight)
        return SubsetFitter(groups, self._moments, rows if logistic else None)

    def compute_losses(self, beta: Floats, logistic: bool) -> Floats:
        raw = predict_linear(self.x, beta)
        return compute_log_losses(self.y, expit(raw)) if logistic else (self.y - raw) ** 2


@dataclass(frozen=True)
class SubsetSelection:
    subset: Subset
    by_size: dict[int, Subset]
    scores: dict[int, float]
    """The criterion at each size."""
    r2: dict[int, float]
    screened: Subset | None = None
    penalty: PenaltySummary | None = None
    beta: Floats | None = None
    """The lasso's own coefficients."""
    proven: bool = True
    trail: dict[str, FilterVerdict] = field(default_factory=dict)
    """The filter's own verdicts."""


def select_by_filter(
    data: SelectionData,
    columns: Sequence[CandidateColumn],
    year: Ints | None,
    thresholds: FilterThresholds,
    seed: int,
) -> SubsetSelection:
    y, binary = data.y, data.binary
    fold = assign_filter_folds(columns, y, binary, year, thresholds.folds, seed, data.groups)
    trail = run_stable_filter(columns, y, binary, fold, thresholds, data.design)
    subset = tuple(name for name in trail if trail[name].kept and name in data.pool.groups)
    return SubsetSelection(subset, {len(subset): subset}, {}, {}, trail=trail)


def select_by_search(
    data: SelectionData,
    method: SearchMethod,
    criterion: Criterion,
    seed: int,
    budget_share: float = 1.0,
) -> SubsetSelection:
    """Select by `method`. The exact search uses least squares, even for a binary target."""
    logistic = data.binary and method != "best"

    def sum_test_losses(train: Ints, test: Ints) -> list[float]:
        """Repeat the search on `train`, and return the test loss at each size."""
        fitter, test_data = data.take(train).create_fitter(logistic), data.take(test)
        subsets = search_subsets(fitter, method, "cv", budget_share * REPEAT_BUDGET_SHARE).by_size
        nearest = (subsets[max(key for key in subsets if key <= size)] for size in by_size)
        betas = map(fitter.fit_coefficients, nearest)
        return [
            float(test_data.weight @ test_data.compute_losses(beta, logistic)) for beta in betas
        ]

    with limit_blas_threads():
        fitter = data.create_fitter(logistic)
        search = search_subsets(fitter, method, criterion, budget_share)
        by_size, null_deviance = search.by_size, fitter.compute_deviance(())
        if criterion == "cv":
            totals = np.sum(cross_validate(sum_test_losses, data.make_splits(seed)), axis=0)
            scores = dict(zip(by_size, (totals / data.weight.sum()).tolist(), strict=True))
            subset = by_size[min(scores, key=scores.__getitem__)]
        else:
            values = {key: fitter.score(key, criterion) for key in sorted(search.subsets, key=len)}
            subset, sign = min(values, key=values.__getitem__), -1 if criterion == "adj-r2" else 1
            scores = {
                size: sign * min(values[key] for key in values if len(key) == size)
                for size in by_size
            }
        r2 = {size: 1 - fitter.compute_deviance(by_size[size]) / null_deviance for size in by_size}
    return SubsetSelection(subset, by_size, scores, r2, search.screened, proven=search.proven)


def select_by_lasso(data: SelectionData, rule: PenaltyRule, seed: int) -> SubsetSelection:
    """Select each variable that has a non-zero lasso coefficient in any of its columns."""
    splits, groups = data.make_splits(seed), data.pool.groups
    path = cross_validate_path(data.x, data.y, data.weight, splits, 1.0, data.binary)
    is_used = [path.betas[:, columns + 1].any(axis=1) for columns in groups.values()]
    subsets = [tuple(compress(groups, row)) for row in np.transpose(is_used).tolist()]
    chosen = path.select_index(rule)
    best = {len(subsets[index]): index for index in [*np.argsort(-path.loss).tolist(), chosen]}
    by_size = {size: subsets[best[size]] for size in sorted(best)}
    scores = {size: float(path.loss[best[size]]) for size in by_size}
    penalty, beta = path.summarise(data.pool.terms, rule), path.betas[chosen]
    return SubsetSelection(subsets[chosen], by_size, scores, {}, penalty=penalty, beta=beta)
