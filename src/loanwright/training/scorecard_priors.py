"""The Gaussian priors of a scorecard variable's effect, with their posteriors and Bayes factors."""

import numpy as np
from scipy.special import logsumexp, ndtri

from loanwright._runtime.arrays import Floats, Mask
from loanwright.training.scorecard_candidates import Candidate

_SCALES = np.array([0.1, 0.3, 1.0, 3.0])
"""The prior standard deviations of an effect, in log-odds."""
_SCALE_LOG_WEIGHTS = np.log([0.01, 0.95, 0.02, 0.02])
_ROUGHNESS = np.array([0.1, 0.8])
"""The shares of the prior variance that are a random walk. The rest is linear in normal scores."""
_MIN_SPECIAL_SCALE = 0.5
_MIN_SIGNAL_LOG_ODDS = 1.5
"""The log Bayes factor, against no variable being predictive, that any selection needs."""


def build_priors(candidate: Candidate, is_neutral: Mask) -> tuple[Floats, Floats]:
    """Return the prior covariances, or for unordered bins their diagonals, and log weights."""
    binning, count = candidate.binning, candidate.binning.bins.ordinary_count
    variances = np.outer(np.maximum(_SCALES, _MIN_SPECIAL_SCALE) ** 2, ~is_neutral)
    variances[:, :count] = np.outer(_SCALES**2, ~is_neutral[:count] * (count > 1))
    if not candidate.is_ordered or count < 2:
        return variances, _SCALE_LOG_WEIGHTS
    size = (binning.goods + binning.bads)[:count] + 1e-6
    share = size / size.sum()
    position = ndtri((size.cumsum() - size / 2 + 0.5) / (size.sum() + 1))
    position -= share @ position
    centring = np.eye(count) - share
    walk = centring @ -np.abs(position[:, None] - position) @ centring.T
    line, walk = (x / (share @ x.diagonal() + 1e-9) for x in (np.outer(position, position), walk))
    kernels = line + _ROUGHNESS[:, None, None] * (walk - line)
    covariances = np.repeat(variances[:, None] * np.eye(len(is_neutral)), len(kernels), axis=0)
    covariances[:, :count, :count] = np.concatenate([scale**2 * kernels for scale in _SCALES])
    return covariances, np.repeat(_SCALE_LOG_WEIGHTS, len(kernels)) - np.log(len(kernels))


def compute_posterior(
    covariances: Floats, gradient: Floats, hessian: Floats, needs_evidence: bool = True
) -> tuple[Floats, Floats]:
    """Return the posterior mean and log Bayes factor under each prior, with a free intercept."""
    gradient = gradient - hessian * (gradient.sum() / hessian.sum())
    targets, is_diagonal = np.array([gradient, hessian]).T, covariances.ndim == 2
    if is_diagonal:
        systems = 1 + hessian * covariances
        solutions = targets / systems[..., None]
    else:
        systems = np.eye(len(hessian)) + hessian[:, None] * covariances
        solutions = np.linalg.solve(systems, targets)
    numerator, precision = solutions.sum(axis=1).T
    dual = solutions[..., 0] - (numerator / precision)[:, None] * solutions[..., 1]
    means = covariances * dual if is_diagonal else np.matvec(covariances, dual)
    if not needs_evidence:
        return means, np.empty(0)
    log_det = np.log(systems).sum(axis=1) if is_diagonal else np.linalg.slogdet(systems)[1]
    return means, (means @ gradient - log_det + np.log(hessian.sum() / precision)) / 2


def screen_effects(evidence: Floats) -> Mask:
    """Mask the effects that are more likely real than not. The real share is integrated out."""
    shares = np.linspace(0.025, 0.975, 20)[:, None]
    real = np.log(shares) + evidence
    either = np.logaddexp(real, np.log1p(-shares))
    likelihood = either.sum(axis=1)
    total = logsumexp(likelihood)
    has_signal = max(total - np.log(len(shares)), evidence.max() - np.log(len(evidence)))
    probability = np.exp(likelihood - total) @ np.exp(real - either)
    return np.asarray((probability > 0.5) & (has_signal > _MIN_SIGNAL_LOG_ODDS))
