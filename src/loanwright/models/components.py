"""Principal components."""

from dataclasses import dataclass

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright.models.linear.solver import compute_moments, map_row_blocks


@dataclass(frozen=True)
class PrincipalAxes:
    mean: Floats
    scale: Floats
    variances: Floats
    """Largest first."""
    loadings: Floats
    """A unit column for each component, signed so that its largest entry is positive."""

    def compute_scores(self, x: Floats, count: int) -> Floats:
        axes = self.loadings[:, :count].T / self.scale
        scores = np.empty((len(axes), len(x)))

        def project_rows(rows: slice) -> None:
            centred = x[rows] - self.mean
            centred[np.isnan(centred)] = 0
            np.matmul(axes, centred.T, out=scores[:, rows])

        map_row_blocks(project_rows, x)
        return scores.T


def fit_principal_axes(x: Floats, standardise: bool = True, thin: bool = False) -> PrincipalAxes:
    """Fit a PCA with missing values set to the mean. `thin` gives at most one component per row."""
    if (is_missing := np.isnan(x)).any():
        x = np.where(is_missing, np.nansum(x, axis=0) / np.maximum((~is_missing).sum(axis=0), 1), x)
    if thin:
        scale = np.where((np.ptp(x, axis=0) > 0) & standardise, x.std(axis=0, ddof=1), 1.0)
        _, singular_values, axes = np.linalg.svd((x - x.mean(axis=0)) / scale, full_matrices=False)
        variances = singular_values**2 / (len(x) - 1)
        return PrincipalAxes(x.mean(axis=0), scale, variances, _normalise_signs(axes.T))
    moments = compute_moments(x, np.zeros(len(x)), None)
    covariance = moments.gram[:-1, :-1] / max(len(x) - 1, 1)
    deviations = np.sqrt(np.abs(np.diag(covariance)))
    scale = np.where(moments.is_varying[:-1] & standardise, deviations, 1.0)
    variances, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    loadings = _normalise_signs(vectors[:, ::-1])
    return PrincipalAxes(moments.mean[:-1], scale, variances[::-1].clip(0), loadings)


def _normalise_signs(vectors: Floats) -> Floats:
    largest = np.abs(vectors).round(9).argmax(axis=0)
    return np.asarray(vectors * np.sign(vectors[largest, np.arange(vectors.shape[1])]))
