"""Estimate a book's default dependence by predicting each block of vintages from the others.

Random folds share their vintages, so a model absorbs part of the systematic factor through
variables that drift over time, and the correlation would be underestimated.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from loanwright._runtime.arrays import Floats, Mask
from loanwright.credit.book.book import LoanBook
from loanwright.credit.portfolio.correlation import DefaultDependence, estimate_dependence
from loanwright.credit.predictions import LoanPredictions
from loanwright.evaluation.cross_validation import cross_val_predict
from loanwright.models.linear.learners import LinearLearner
from loanwright.training.data import TrainingData

_BLOCK_COUNT = 5
_MAX_ROWS = 100_000
_MIN_CLASS_SIZE = 20
_MIN_RIDGE = 3.0


def estimate_book_dependence(
    book: LoanBook,
    rows: Mask,
    data: TrainingData,
    predictions: LoanPredictions,
    ridge: float,
    correlation: float | None,
) -> DefaultDependence:
    """Estimate the dependence on `data`, the `rows` of `book`. `ridge` is the logit's penalty."""
    month, final = book.issue_months[rows], predictions.final
    pd = _predict_across_vintages(data, month, predictions.out_of_sample.window_pd[rows], ridge)
    estimate = estimate_dependence(pd, data.outcome, data.weight, month, correlation, data.groups)
    # The derivative of the book's default rate with respect to a common probit shift.
    density = np.exp(-(ndtri(final.pd) ** 2) / 2)
    slope = np.average(density, weights=book.weight) / (2 * np.pi) ** 0.5
    lifetime_sd = float(final.pd_error / slope)
    level_sd = float(np.hypot(estimate.level_sd, lifetime_sd))
    return replace(estimate, level_sd=level_sd, lifetime_sd=lifetime_sd)


def _predict_across_vintages(
    data: TrainingData, month: Floats, fallback: Floats, ridge: float
) -> Floats:
    """Predict each block with a logit, or with `fallback` if the other blocks are too small."""
    quarter = month // 3
    quarters = np.unique(quarter[~np.isnan(quarter)])
    if len(quarters) <= _BLOCK_COUNT or not np.ptp(fallback):
        return fallback
    sample = data.build_matrix(data.fit_recipe(), "linear")

    def fit_predict(train: Mask, test: Mask) -> Floats:
        train_sample = sample.take(np.flatnonzero(train)[:: 1 + train.sum() // _MAX_ROWS])
        if min(train_sample.y.sum(), (1 - train_sample.y).sum()) < _MIN_CLASS_SIZE:
            return fallback[test]
        equation = LinearLearner(ridge=max(ridge, _MIN_RIDGE)).fit(train_sample)
        return sample.link(equation.predict(sample.x)[test])

    masks = [np.isin(quarter, block) for block in np.array_split(quarters, _BLOCK_COUNT)]
    splits = [(~mask, mask) for mask in masks]
    predicted = cross_val_predict(fit_predict, splits, len(month), data.max_threads)
    return np.where(np.isnan(quarter), fallback, predicted)
