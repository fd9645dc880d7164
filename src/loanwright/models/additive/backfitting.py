"""Fit a curve to each coded column, by Bayesian backfitting.

A curve's prior is a mixture of Gaussian processes: three shapes, each at several variances. An
update replaces the curve by its posterior mean given the others, so each column gets the smoothness
and the shrinkage that its own evidence supports. All columns share the mixture's weights.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, ndtri

from loanwright._runtime.arrays import Floats
from loanwright._runtime.jit import jit_function
from loanwright.models.isotonic import fit_isotonic
from loanwright.models.learner import DesignMatrix
from loanwright.models.trees.binning import CodedColumn, Codes

_VARIANCES = 10 ** np.arange(-2.5, 1.1, 0.5)
"""A curve's variance over the rows: of the log-odds, or in units of the target's variance."""
_SHAPE_COUNT = 3
_PRIOR_COLUMNS = 6
"""Equal mixture weights count as this many columns."""
_NEWTON_STEPS, _SWEEPS = 4, 3
_MAX_WORKING_RESIDUAL = 6.0
"""With rare defaults, a full Newton step would overshoot in a bin where they are common."""
_MIN_NOISE_SHARE = 1e-3
_KNOT_COUNT, _KNOT_WIDTH = 10, 1.5


@dataclass(frozen=True)
class _Smoother:
    """One column's priors, diagonalised at the curvature of its bins."""

    curvature: Floats
    basis: Floats
    """By bin and component. Each component belongs to one shape."""
    is_shape: Floats
    eigenvalues: Floats

    @classmethod
    def from_bases(cls, bases: list[Floats], curvature: Floats) -> Self:
        centred = [basis - curvature @ basis / curvature.sum() for basis in bases]
        pairs = [np.linalg.eigh(basis.T * curvature @ basis) for basis in centred]
        basis = np.hstack([x @ vectors for x, (_, vectors) in zip(centred, pairs, strict=True)])
        is_shape = np.repeat(np.eye(len(bases)), [x.shape[1] for x in bases], axis=0)
        return cls(curvature, basis, is_shape, np.concatenate([x for x, _ in pairs]).clip(0))

    def scale_curvature(self, factor: float) -> Self:
        return replace(
            self, curvature=factor * self.curvature, eigenvalues=factor * self.eigenvalues
        )

    @cached_property
    def shrinkage(self) -> Floats:
        """By variance and component."""
        return 1 / (1 / _VARIANCES[:, None] + self.eigenvalues)

    @cached_property
    def log_determinants(self) -> Floats:
        return np.asarray(np.log1p(_VARIANCES[:, None] * self.eigenvalues) @ self.is_shape)

    def compute_posterior(self, gradient: Floats, prior: Floats) -> tuple[Floats, Floats]:
        """Return the mean curve, and the probability of each variance and shape."""
        scores = gradient @ self.basis
        evidence = (self.shrinkage * scores**2 @ self.is_shape - self.log_determinants) / 2
        posterior = prior * np.exp(evidence - evidence.max())
        posterior /= posterior.sum()
        # A category has one shape, which stands for all.
        by_shape = posterior if evidence.shape[1] > 1 else posterior.sum(axis=1, keepdims=True)
        shrinkage = (by_shape @ self.is_shape.T * self.shrinkage).sum(axis=0)
        return self.basis @ (shrinkage * scores), posterior


def fit_curves(
    train: DesignMatrix,
    columns: Sequence[CodedColumn],
    all_codes: Sequence[Codes],
    row_counts: list[Floats],
    signs: Mapping[int, int],
) -> tuple[float, list[Floats]]:
    """Return an intercept and each column's values by code. `signs` are by term.

    A row whose code is past a column's last has no value there.
    """
    codes, is_binary = [row[: len(train.y)] for row in all_codes], train.link.binary
    scale = 1.0 if is_binary else float(np.cov(train.y, aweights=train.weight) ** 0.5)
    curves = [np.zeros(column.code_count) for column in columns]
    if not scale > 0:
        return train.raw_mean, curves
    y, weight = train.y / scale, train.compute_effective_weights()
    bases = [*map(_build_bases, columns, row_counts, strict=True)]
    raw = np.full(len(y), intercept := train.raw_mean / scale)
    prior = flat_prior = np.full(
        (len(_VARIANCES), _SHAPE_COUNT), 1 / len(_VARIANCES) / _SHAPE_COUNT
    )

    def build_smoothers(curvature: Floats) -> list[_Smoother]:
        return [
            _Smoother.from_bases(basis, np.bincount(x, curvature, len(curve) + 1)[:-1])
            for basis, x, curve in zip(bases, codes, curves, strict=True)
        ]

    # Under least squares the steps' curvatures differ by a factor, and share their eigenvectors.
    unit_smoothers = [] if is_binary else build_smoothers(weight)
    for _ in range(_NEWTON_STEPS):
        if is_binary:
            mean = expit(raw).clip(1e-9, 1 - 1e-9)
            variance = np.maximum(mean * (1 - mean), np.abs(y - mean) / _MAX_WORKING_RESIDUAL)
            curvature, residual = weight * variance, (y - mean) / variance
            smoothers = build_smoothers(curvature)
        else:
            noise = max(float(np.average((y - raw) ** 2, weights=weight)), _MIN_NOISE_SHARE)
            curvature, residual = weight / noise, y - raw
            smoothers = [smoother.scale_curvature(1 / noise) for smoother in unit_smoothers]
        raw += residual
        intercept += (shift := float(curvature @ residual / curvature.sum()))
        residual -= shift
        for _ in range(_SWEEPS):
            counts = _PRIOR_COLUMNS * flat_prior
            for column, x, curve, smoother in zip(columns, codes, curves, smoothers, strict=True):
                gradient = smoother.curvature * curve
                level = gradient.sum() / smoother.curvature.sum()
                _add_gradients(gradient, x, curvature, residual)
                mean, posterior = smoother.compute_posterior(gradient, prior)
                if sign := signs.get(column.terms[0], 0):
                    mean = fit_isotonic(mean, smoother.curvature, sign)
                _subtract_change(residual, x, mean + level - curve)
                curve[:], counts = mean + level, counts + posterior
            prior = counts / counts.sum()
        raw -= residual
    return scale * intercept, [scale * curve for curve in curves]


def _build_bases(column: CodedColumn, row_counts: Floats) -> list[Floats]:
    """Return a square root of each shape's covariance: a trend, a smooth curve, a random walk."""
    shares = row_counts / row_counts.sum()

    def standardise(*parts: Floats) -> Floats:
        centred = (part - shares @ part for part in parts)
        scaled = (x / np.sqrt(shares @ (x**2).sum(axis=1) + 1e-300) for x in centred)
        return np.asarray(np.hstack([*scaled]) / np.sqrt(len(parts)))

    if column.edges is None or not column.is_ordered or len(column.edges) < 2:
        return [standardise(np.eye(column.code_count))]
    rank = (shares.cumsum() - shares / 2)[:, None]
    normal = ndtri(rank.clip(1e-4, 1 - 1e-4))
    edges = np.r_[column.edges[0], column.edges, column.edges[-1]] / np.abs(column.edges).max()
    centres = (edges[1:] + edges[:-1]) / 2
    capped = centres.clip(*np.interp([0.01, 0.99], rank[:, 0], centres))[:, None]
    trend, position = standardise(normal, rank, capped), standardise(normal) + standardise(rank)
    knots = np.linspace(position[0, 0], position[-1, 0], _KNOT_COUNT)
    bumps = np.exp(-(((position - knots) / _KNOT_WIDTH) ** 2) / 2)
    walk = np.tri(len(rank), len(rank) - 1, -1) * np.sqrt(np.diff(position[:, 0]).clip(0))
    return [trend, standardise(trend, bumps), standardise(walk)]


@jit_function
def _add_gradients(gradient: Floats, codes: Codes, curvature: Floats, residual: Floats) -> None:
    for row in range(len(codes)):
        if codes[row] < len(gradient):
            gradient[codes[row]] += curvature[row] * residual[row]


@jit_function
def _subtract_change(residual: Floats, codes: Codes, change: Floats) -> None:
    for row in range(len(codes)):
        if codes[row] < len(change):
            residual[row] -= change[codes[row]]
