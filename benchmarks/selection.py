"""The stable filter, best subset, the lasso and VIFs, each beside its peer with the same answer."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from scipy import stats
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold
from statsmodels.stats.outliers_influence import variance_inflation_factor
from timing import Comparison, measure_call, measure_process

from loanwright.models import ElasticNet, variance_inflation
from loanwright.selection import BestSubset, StableFilter

LEAPS = """
library(leaps); d <- as.matrix(read.csv(commandArgs(TRUE)[1], header=FALSE)); p <- ncol(d) - 1
t <- system.time(fit <- regsubsets(d[, 1:p], d[, p + 1], nvmax=p, really.big=TRUE))[["elapsed"]]
cat(t, t(summary(fit)$which[, -1]) * 1)
"""


def run_comparisons() -> Iterator[Comparison]:
    for rows in (5_000, 50_000, 500_000):
        x, y = _generate_table(rows, 30)
        yield from (race(x, y) for race in (_benchmark_filter, _benchmark_lasso, _benchmark_vif))
    yield _benchmark_lasso(*_generate_table(2_000, 300))
    if shutil.which("Rscript"):
        yield from (
            _benchmark_best_subset(*_generate_table(1_146, columns)) for columns in (20, 30, 40)
        )


def _generate_table(row_count: int, column_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return standardised columns in correlated families, a third of them with an effect."""
    rng = np.random.default_rng(row_count + column_count)
    families = rng.normal(size=(row_count, 10))[:, np.arange(column_count) % 10]
    x = families * rng.uniform(0.3, 1.6, column_count) + rng.normal(size=(row_count, column_count))
    x = np.ascontiguousarray((x - x.mean(axis=0)) / x.std(axis=0))
    effects = rng.normal(scale=0.3, size=column_count) * (rng.random(column_count) < 1 / 3)
    return x, x @ effects + rng.logistic(size=row_count)


def _format_size(x: np.ndarray) -> str:
    return f"{len(x):,} × {x.shape[1]}"


def _format_agreement(same: bool) -> str:
    return "same answer" if same else "DIFFERENT ANSWER"


def _filter_with_scipy(x: np.ndarray, bad: np.ndarray, folds: np.ndarray) -> list[int]:
    training_sets = [(x[folds != fold], bad[folds != fold]) for fold in range(4)]
    tests = np.array(
        [
            [stats.kruskal(column[y], column[~y]) for column in x_train.T]
            for x_train, y in training_sets
        ]
    )
    selected, link = np.flatnonzero(tests[:, :, 1].max(axis=0) <= 0.05), tests[:, :, 0].mean(axis=0)
    overlap = np.triu(
        np.max(
            [np.abs(stats.spearmanr(x_train[:, selected])[0]) for x_train, _ in training_sets],
            axis=0,
        ),
        1,
    )
    alive = set(selected.tolist())
    for pair in sorted(
        zip(*np.nonzero(overlap >= 0.6), strict=True), key=lambda index: -overlap[index]
    ):
        if alive >= set(names := selected[list(pair)].tolist()):
            alive.remove(min(names, key=link.__getitem__))
    return sorted(alive)


def _benchmark_filter(x: np.ndarray, y: np.ndarray) -> Comparison:
    ours, fitted = measure_call(partial(StableFilter().fit, x, y > 2), 3)
    theirs, selected = measure_call(
        partial(_filter_with_scipy, x, y > 2, fitted.folds_), 2 if len(x) < 500_000 else 1
    )
    return Comparison(
        f"Stable filter, {_format_size(x)}",
        ours,
        "SciPy",
        theirs,
        _format_agreement(selected == fitted.get_support(True).tolist()),
    )


def _benchmark_lasso(x: np.ndarray, y: np.ndarray) -> Comparison:
    folds = KFold(5)
    ours, fitted = measure_call(partial(ElasticNet(1.0, cv=folds).fit, x, y))
    theirs, peer = measure_call(partial(LassoCV(cv=folds).fit, x, y), 3)
    gap = np.abs(fitted.coef_ - peer.coef_).max()
    return Comparison(
        f"Lasso, 5 folds, {_format_size(x)}",
        ours,
        "`LassoCV`",
        theirs,
        f"coefficients within {gap:.0e}",
    )


def _benchmark_vif(x: np.ndarray, y: np.ndarray) -> Comparison:
    design = sm.add_constant(x)
    ours, vifs = measure_call(partial(variance_inflation, x))
    theirs, peer = measure_call(
        lambda: [variance_inflation_factor(design, index + 1) for index in range(x.shape[1])], 1
    )
    return Comparison(
        f"Every VIF, {_format_size(x)}",
        ours,
        "statsmodels",
        theirs,
        _format_agreement(np.allclose(vifs, peer, rtol=1e-8)),
    )


def _benchmark_best_subset(x: np.ndarray, y: np.ndarray) -> Comparison:
    ours, fitted = measure_call(partial(BestSubset().fit, x, y), 3)
    with tempfile.TemporaryDirectory() as directory:
        np.savetxt(path := Path(directory, "table.csv"), np.c_[x, y], delimiter=",")
        cost, printed = measure_process("Rscript", "-e", LEAPS, path)
    seconds, *members = map(float, printed.split())
    theirs = replace(cost, seconds=seconds)
    peer = [
        [f"x{index}" for index in np.flatnonzero(row)]
        for row in np.reshape(members, (x.shape[1], -1))
    ]
    return Comparison(
        f"Best subset, {_format_size(x)}",
        ours,
        "R `leaps`",
        theirs,
        _format_agreement(peer == list(fitted.by_size_.values())),
    )
