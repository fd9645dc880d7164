"""Fits of any subset of the candidates, and the effect of adding or dropping one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import expit

from loanwright._runtime.arrays import Floats, Ints
from loanwright.evaluation.metrics import compute_log_losses
from loanwright.models.linear.fitting import WarmStart, fit_logit, refine_logit
from loanwright.models.linear.solver import Moments, compute_moments, predict_linear
from loanwright.selection.factor import InverseFactor
from loanwright.selection.options import Criterion

Subset = tuple[str, ...]

RIDGE = 1e-11
"""Added to the correlation matrix, so that exactly collinear candidates can still be searched."""


@dataclass(frozen=True)
class _LocalProblem:
    """The least-squares problem that approximates the logit of `subset`, on `columns`."""

    subset: Subset
    columns: Ints
    moments: Moments

    def find_start(self, columns: Ints, ridge: Floats) -> WarmStart | None:
        """Return the Newton step to the logit on `columns`, if this problem has them all."""
        if not np.isin(columns, self.columns, kind="table").all():
            return None
        order, moments = self.columns.argsort(), self.moments
        indices = order[self.columns.searchsorted(columns, sorter=order)]
        bread = np.empty((1 + len(indices), 1 + len(indices)))
        bread[1:, 1:] = np.linalg.inv(moments.gram[indices][:, indices] + np.diag(ridge))
        mean, slopes = moments.mean[indices], bread[1:, 1:] @ moments.gram[indices, -1]
        bread[0, 1:] = bread[1:, 0] = -bread[1:, 1:] @ mean
        bread[0, 0] = 1 / moments.weight - bread[0, 1:] @ mean
        return WarmStart(np.append(moments.mean[-1] - mean @ slopes, slopes), bread)


@dataclass
class SubsetFitter:
    """Fits least squares from `moments` alone or, given `rows`, logits. Weights are frequencies."""

    groups: Mapping[str, Ints]
    moments: Moments
    rows: tuple[Floats, Floats, Floats] | None = None
    """x, y and weight."""
    _logits: dict[frozenset[str], tuple[float, Floats]] = field(default_factory=dict)
    _deviances: dict[Subset, float] = field(default_factory=dict)
    _factor: InverseFactor | None = None
    _local: _LocalProblem | None = None
    """`_factor` and `_local` are those of the last subset whose moves were evaluated."""

    def get_columns(self, subset: Sequence[str]) -> Ints:
        return np.concatenate([np.empty(0, dtype=np.intp), *(self.groups[name] for name in subset)])

    def count_columns(self, subset: Sequence[str]) -> int:
        return sum(len(self.groups[name]) for name in subset)

    @cached_property
    def correlation(self) -> Floats:
        return _compute_correlation(self.moments)

    def compute_deviance(self, subset: Subset) -> float:
        """Return the deviance; for least squares, the squared error over the null model's."""
        if self.rows is not None:
            return self._fit_logit(subset)[0]
        if subset not in self._deviances:
            self._deviances[subset] = max(float(self.factorise(subset)[-1, -1] ** 2), 1e-9)
        return self._deviances[subset]

    def factorise(self, subset: Subset) -> Floats:
        """Return the upper Cholesky factor of the correlations of `subset` and the target."""
        indices = np.append(self.get_columns(subset), -1)
        return np.asarray(np.linalg.cholesky(self.correlation[indices][:, indices]).T)

    def fit_coefficients(self, subset: Subset) -> Floats:
        """Return the intercept, then a coefficient for every candidate column."""
        if self.rows is not None:
            return self._fit_logit(subset)[1]
        indices, scale = self.get_columns(subset), _compute_scales(self.moments)
        rows, beta = self.correlation[indices], np.zeros(len(scale))
        slopes = np.linalg.solve(rows[:, indices], rows[:, -1])
        beta[indices + 1] = slopes * scale[-1] / scale[indices]
        beta[0] = self.moments.mean[-1] - self.moments.mean[:-1] @ beta[1:]
        return beta

    def score(self, subset: Subset, criterion: Criterion) -> float:
        """Return `criterion` for `subset`. Lower is better."""
        return self.score_fit(self.compute_deviance(subset), self.count_columns(subset), criterion)

    def score_fit(self, deviance: float, width: int, criterion: Criterion) -> float:
        """Return `criterion` for a fit of `width` columns. Cross-validation builds paths by AIC."""
        row_count = self.moments.weight
        if self.rows is None:
            if criterion == "adj-r2":
                return deviance * (row_count - 1) / max(row_count - width - 1, 1e-9) - 1
            variance = max(deviance, 1e-9) * self._target_scale**2 / row_count
            deviance = row_count * (np.log(2 * np.pi * variance) + 1)
        score = float(deviance + (np.log(row_count) if criterion == "bic" else 2) * (width + 1))
        return score / self.compute_deviance(()) - 1 if criterion == "adj-r2" else score

    @cached_property
    def _target_scale(self) -> float:
        return float(_compute_scales(self.moments)[-1])

    def evaluate_moves(self, subset: Subset, add: bool) -> dict[str, float]:
        """Return the deviance after adding, or dropping, each variable; approximate for a logit."""
        factor, unit = self._factorise_inverse(subset, add)
        gram, root, deviance = factor.gram, factor.root, self.compute_deviance(subset)
        if add:
            members = set(subset)
            groups = {name: self.groups[name] for name in self.groups if name not in members}
            basis = root @ gram[factor.columns]
            vector = gram[-1] - basis[:, -1] @ basis
        else:
            ends = np.cumsum([0, *(len(self.groups[name]) for name in subset)]).tolist()
            groups = {
                name: np.arange(*span) for name, span in zip(subset, pairwise(ends), strict=True)
            }
            basis, vector = root, root.T @ (root @ gram[factor.columns, -1])
        moves = dict.fromkeys(groups, deviance)
        for width in {len(columns) for columns in groups.values()}:
            names = [name for name, columns in groups.items() if len(columns) == width]
            indices = np.array([groups[name] for name in names])
            blocks = (vectors := basis.T[indices]) @ vectors.mT
            if add:
                blocks = gram[indices[:, :, None], indices[:, None]] - blocks
            changes = (-unit if add else unit) * _compute_quadratic_forms(blocks, vector[indices])
            moves.update(zip(names, (deviance + changes).tolist(), strict=True))
        return moves

    def _factorise_inverse(self, subset: Subset, add: bool) -> tuple[InverseFactor, float]:
        """Return the factor of `subset` in the local least-squares problem, and its unit."""
        inside = self.get_columns(subset)
        if self.rows is None:
            last = self._factor or InverseFactor.from_columns(self.correlation, inside)
            self._factor = last.move_to(inside)
            return self._factor, 1.0
        # A logit's weights move with the subset, so its matrix has to be computed again.
        local, width = self._local, self.rows[0].shape[1]
        if local is None or local.subset != subset or (add and len(local.columns) < width):
            is_all = add or len(inside) == width
            local = self._local = self._linearise(subset, np.arange(width) if is_all else inside)
        indices = inside if len(local.columns) == width else np.arange(len(inside))
        factor = InverseFactor.from_columns(_compute_correlation(local.moments), indices)
        return factor, float(local.moments.gram[-1, -1])

    def _linearise(self, subset: Subset, columns: Ints) -> _LocalProblem:
        assert self.rows is not None
        (x, y, weight), beta = self.rows, self.fit_coefficients(subset)
        x = x if len(columns) == x.shape[1] else x[:, columns]
        eta = predict_linear(x, beta[np.append(0, columns + 1)])
        p = expit(eta)
        variance = np.maximum(p * (1 - p), 1e-10)
        moments = compute_moments(x, eta + (y - p) / variance, weight * variance)
        return _LocalProblem(subset, columns, moments)

    def _fit_logit(self, subset: Subset) -> tuple[float, Floats]:
        if (key := frozenset(subset)) not in self._logits:
            assert self.rows is not None
            (x, y, weight), indices = self.rows, self.get_columns(subset)
            x, positions = np.asfortranarray(x[:, indices]), np.append(0, indices + 1)
            # A tiny ridge keeps a level with no defaults finite, and changes no comparison.
            ridge = 1e-4 * np.diag(self.moments.gram)[indices] / self.moments.weight
            is_regular = self.moments.is_varying[indices].all()
            step = self._local.find_start(indices, ridge) if self._local and is_regular else None
            if step is None or (fitted := refine_logit(x, y, weight, ridge, step)) is None:
                nested = (beta for old, (_, beta) in reversed(self._logits.items()) if old < key)
                start = next((beta[positions] for beta in nested), None)
                fitted = fit_logit(x, y, weight, ridge=ridge, start=start).solution.beta
            beta = np.zeros(len(self.moments.mean))
            beta[positions] = fitted
            losses = compute_log_losses(y, expit(predict_linear(x, fitted)))
            self._logits[key] = float(2 * (weight * losses).sum()), beta
        return self._logits[key]


def _compute_scales(moments: Moments) -> Floats:
    return np.where(moments.is_varying, np.sqrt(np.abs(np.diag(moments.gram))), 1e150)


def _compute_correlation(moments: Moments) -> Floats:
    scale = _compute_scales(moments)
    correlation = moments.gram / np.outer(scale, scale)
    np.fill_diagonal(correlation, 1 + RIDGE)
    return np.asarray(correlation)


def _compute_quadratic_forms(matrices: Floats, vectors: Floats) -> Floats:
    """Return v' M⁻¹ v for each of `matrices` and `vectors`."""
    if (width := vectors.shape[1]) == 1:
        return vectors[:, 0] ** 2 / np.maximum(matrices[:, 0, 0], RIDGE)
    solved = np.linalg.solve(matrices + RIDGE * np.eye(width), vectors[..., None])
    return np.asarray(np.vecdot(vectors, solved[..., 0]))
