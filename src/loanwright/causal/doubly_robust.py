"""Augmented inverse-propensity weighting, with cross-fitted nuisance models."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright._runtime.parallel import parallel_map
from loanwright.causal.coefficients import get_coefficient
from loanwright.causal.fitting import EffectFitter, stack_columns
from loanwright.causal.overlap import MIN_PROPENSITY
from loanwright.causal.sample import EffectSample
from loanwright.evaluation.cross_validation import cross_validate
from loanwright.evaluation.splits import assign_folds_by_content, assign_grouped_folds
from loanwright.evaluation.validation import IntervalEstimate
from loanwright.features.formula.design import FormulaMatrix
from loanwright.models.learner import DesignMatrix, Fold
from loanwright.models.linear.fitting import fit_least_squares, fit_logit
from loanwright.models.link import InverseLink
from loanwright.models.trees.boosting import BoostingLearner

_FOLD_COUNT = 5
_MIN_ROWS = 30
_MIN_CLUSTERS = 10
_MAX_CONCURRENT_TARGETS = 2
"""Each holds a copy of the controls for every fold."""
_BOOSTING_SETTINGS = {"leaves": 8, "min_leaf": 20, "l2": 10.0}
_BOOSTING_SETTINGS |= {"feature_fraction": 1.0, "row_fraction": 0.8}
_LEARNING_RATE_RANGE, _ROWS_FOR_UNIT_RATE = (0.1, 0.4), 60_000


@dataclass(frozen=True)
class DoublyRobustFit:
    effect: IntervalEstimate
    propensity: Floats
    trimmed: int
    boosting_shares: dict[str, float]
    """The weight of boosting, against the linear model, in each prediction."""


def fit_doubly_robust(
    sample: EffectSample, fitter: EffectFitter, on_treated: bool
) -> DoublyRobustFit:
    """Estimate the average effect on all rows or, if `on_treated`, on the treated."""
    # The folds and the trees depend on the order of the columns, so it is made canonical.
    x = sample.controls.x[:, np.argsort(sample.controls.names)]
    controls = FormulaMatrix(np.asfortranarray(x), sorted(sample.controls.names), [])
    sample = replace(sample, controls=controls)
    y, d, treated = sample.y, sample.treatment.values, sample.treatment.values == 1
    _check_size(treated, fitter)
    if fitter.cluster is None:
        fold = assign_folds_by_content([y, *sample.controls.x.T], treated, _FOLD_COUNT, fitter.seed)
    else:
        fold = assign_grouped_folds(fitter.cluster, _FOLD_COUNT, fitter.seed)
    targets = {"treatment": (d, np.ones_like(treated)), "untreated outcome": (y, ~treated)}
    targets |= {} if on_treated else {"treated outcome": (y, treated)}

    def fit_target(name: str) -> tuple[Floats, float]:
        return _cross_fit(sample, *targets[name], fold, fitter.seed, binary=name == "treatment")

    fits = dict(
        zip(targets, parallel_map(fit_target, targets, _MAX_CONCURRENT_TARGETS), strict=True)
    )
    propensity, y0, *y1 = (predicted for predicted, _ in fits.values())

    mask = (propensity <= 1 - MIN_PROPENSITY) & (on_treated | (propensity >= MIN_PROPENSITY))
    if min(treated[mask].sum(), (~treated[mask]).sum()) < _MIN_ROWS / 3:
        raise LoanwrightError("There is no overlap: the controls almost determine the treatment.")
    y, d, p, y0 = (values[mask] for values in (y, d, propensity, y0))
    fitter = fitter.take(mask)
    weight = fitter.weight

    def compute_scores(values: Floats, factors: Floats) -> Floats:
        """Return influence values whose mean is that of `values`, weighted further by `factors`."""
        mean = np.average(values, weights=weight * factors)
        return np.asarray(mean + factors * (values - mean) / np.average(factors, weights=weight))

    if on_treated:
        scores = compute_scores(y - y0, d)
        scores -= compute_scores(y - y0, (1 - d) * p / (1 - p))
    else:
        scores = y1[0][mask] - y0 + compute_scores(y - y1[0][mask], d / p)
        scores -= compute_scores(y - y0, (1 - d) / (1 - p))
    shares = {name: share for name, (_, share) in fits.items()}
    effect, clusters = get_coefficient(fitter(scores), -1), fitter.build_clusters(d, 1 - d)
    if fitter.cluster is not None and clusters and clusters.method != "clustered":
        influence = np.bincount(fitter.cluster, weight * (scores - effect.estimate)) / len(scores)
        count = clusters.smaller_side_count
        effect = clusters.estimate_component(effect.estimate, influence, count)
    return DoublyRobustFit(effect, propensity, int((~mask).sum()), shares)


def _check_size(treated: Mask, fitter: EffectFitter) -> None:
    clusters = fitter.build_clusters(treated, ~treated)
    few_clusters = clusters and clusters.smaller_side_count < _MIN_CLUSTERS
    if min(treated.sum(), (~treated).sum()) < _MIN_ROWS or few_clusters:
        raise LoanwrightError(
            t"The doubly robust estimate needs {_MIN_ROWS} rows, and {_MIN_CLUSTERS} clusters "
            t"if there are any, on each side. Use {OptionRef('method', 'regression')}."
        )


def _cross_fit(
    sample: EffectSample, target: Floats, is_observed: Mask, fold: Ints, seed: int, binary: bool
) -> tuple[Floats, float]:
    """Return out-of-fold predictions that mix a linear model and boosting, and boosting's share."""
    x, weight, observed_weight = sample.controls.x, sample.weight, sample.weight * is_observed
    link = expit if binary else np.asarray
    fit, ridge = fit_logit if binary else fit_least_squares, x.var(axis=0) * (1 if binary else 0.01)

    def build_fold(train: Mask, test: Mask) -> Fold:
        """Append the linear score to `x`. An unobserved test row is predicted, with no weight."""
        linear = fit(x[train], target[train], weight[train], ridge=ridge).solution
        inputs = stack_columns(x, linear.predict(x))
        matrix = DesignMatrix(inputs, target, observed_weight, InverseLink.create_unbounded(binary))
        return matrix.make_folds([(np.flatnonzero(train), np.flatnonzero(test))])[0]

    splits = [(is_observed & (fold != index), fold == index) for index in range(_FOLD_COUNT)]
    folds = cross_validate(build_fold, splits)
    # With more rows each tree has less variance, so the learning rate can be higher.
    rate = np.clip((is_observed.sum() / _ROWS_FOR_UNIT_RATE) ** 0.5, *_LEARNING_RATE_RANGE)
    _, outputs = BoostingLearner(_BOOSTING_SETTINGS | {"learning_rate": rate}, seed).tune(folds)
    linear, trees = predictions = np.empty((2, len(target)))
    scores = np.concatenate([split.test.x[:, -1] for split in folds])
    predictions[:, fold.argsort(kind="stable")] = link([scores, np.concatenate(outputs)])
    gap = (trees - linear) * observed_weight
    share = np.clip(gap @ (target - linear) / max(float(gap @ (trees - linear)), 1e-300), 0, 1)
    return linear + share * (trees - linear), float(share)
