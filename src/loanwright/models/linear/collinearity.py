"""Variance inflation factors (VIF), all from one matrix inverse."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError
from loanwright.models.linear.solver import compute_moments, limit_blas_threads, solve_least_squares

HIGH_VIF = 10.0


@dataclass(frozen=True)
class Collinearity:
    vif: Floats
    """Infinite for a column that earlier columns, or a constant, explain exactly."""
    coefficients: Floats
    """Row j holds the standardised coefficients of column j on the others."""

    def find_causes(self, column: int) -> list[int]:
        """Return the columns that contribute most to explaining `column`, strongest first."""
        magnitude = np.abs(self.coefficients[column])
        strong = np.flatnonzero((magnitude >= 0.2 * magnitude.max()) & (magnitude > 1e-8))
        return list(strong[np.argsort(-magnitude[strong].round(8), kind="stable")].tolist())


def compute_collinearity(x: Floats, weight: Floats | None = None) -> Collinearity:
    zeros = np.zeros(len(x))
    with limit_blas_threads():
        sums = compute_moments(x, zeros, weight)
        solution = solve_least_squares(x, zeros, weight, moments=sums)
    norms = np.where(sums.is_varying[:-1], np.sqrt(np.abs(np.diag(sums.gram)[:-1])), np.inf)
    finite = np.where(solution.aliased, 0, norms)
    inverse = solution.bread[1:, 1:] * np.outer(finite, finite)
    vif = np.where(solution.aliased, np.inf, np.diag(inverse))
    coefficients = -inverse / vif[:, None]
    relations = solution.regress_aliased_columns(x, weight)[1:].T
    coefficients[solution.aliased] = relations * finite / norms[solution.aliased, None]
    np.fill_diagonal(coefficients, 0)
    return Collinearity(vif, coefficients)


def variance_inflation(X: ArrayLike) -> Floats:
    """Return the variance inflation factor (VIF) of every column.

    Parameters
    ----------
    X : array or DataFrame
        Finite numbers, with no column of ones.

    Returns
    -------
    ndarray
        One VIF for each column: infinite if it is constant or earlier columns explain it exactly.

    Examples
    --------
    >>> from loanwright.models import variance_inflation
    >>> variance_inflation([[1, 1], [2, 3], [3, 2], [4, 4]]).round(2).tolist()
    [2.78, 2.78]
    """
    x = np.asarray(X)
    if x.ndim != 2 or x.dtype.kind not in "biuf" or not np.isfinite(x.sum()):
        raise LoanwrightError("X must be a two-dimensional table of finite numbers.")
    return compute_collinearity(x.astype(np.float64, copy=False)).vif
