"""The lasso's exact path, which is linear between the points where a column enters or leaves."""

import numpy as np

from loanwright._runtime.arrays import Floats, Mask

_MIN_PIVOT = 1e-7
_MAX_EVENTS_PER_COLUMN = 5


class _ActiveSet:
    """The solution for fixed signs, with a factorisation that each change of sign updates."""

    def __init__(self, gram: Floats, covariance: Floats) -> None:
        self.gram, self.width, self.size = gram, len(gram), 0
        self.sides = np.array([covariance, np.zeros(self.width)])
        """The covariances, and the negated signs."""
        self.factor = np.empty((self.width, 2 * self.width))
        """Its first `size` rows are [-R gram, R], where R' R inverts the active columns' gram."""
        self.lines = np.zeros((2, 2 * self.width))
        """[gradient, coefficients] at a penalty of 0, and their derivatives in the penalty."""
        self.lines[0, : self.width] = covariance

    def add_column(self, column: int) -> bool:
        """Activate `column`. Return False if the active columns already explain it."""
        factor = self.factor[: self.size]
        row = np.dot(factor[:, column], factor)
        row[: self.width] -= self.gram[column]
        if (pivot := -row[column]) < _MIN_PIVOT:
            return False
        row[self.width + column] = 1
        row *= pivot**-0.5
        self.sides[1, column] = -1 if self.lines[0, column] > 0 else 1
        self.lines += np.dot(self.sides, row[self.width :])[:, None] * row
        self.factor[self.size] = row
        self.size += 1
        return True

    def remove_column(self, column: int) -> None:
        """Deactivate `column`, by a Householder reflection that leaves it only in the last row."""
        factor = self.factor[: self.size]
        normal = factor[:, self.width + column].copy()
        normal[-1] += np.copysign(np.linalg.norm(normal), normal[-1])
        factor -= np.outer(2 / (normal @ normal) * normal, normal @ factor)
        self.lines -= np.dot(self.sides, factor[-1, self.width :])[:, None] * factor[-1]
        factor[:, self.width + column] = self.lines[:, self.width + column] = 0
        self.sides[1, column] = 0
        self.size -= 1


@np.errstate(divide="ignore", invalid="ignore")
def trace_lasso_path(
    gram: Floats, covariance: Floats, lassos: Floats, is_free: Mask, tolerance: float
) -> tuple[Floats, Mask]:
    """Return the coefficients for the descending `lassos`, and which of them are optimal.

    Only the columns that `is_free` marks may enter. The path stops at a collinear one.
    """
    active, width, is_free = _ActiveSet(gram, covariance), len(gram), is_free.copy()
    path, index, events = np.zeros((len(lassos), width)), 0, np.empty(2 * width)
    (gradient, slopes), (gradient_rate, slope_rate) = active.lines.reshape(2, 2, width)
    for _ in range(_MAX_EVENTS_PER_COLUMN * width):
        # The penalty at which each column would enter, and at which each would leave.
        events[:] = 0
        np.divide(gradient, np.copysign(1, gradient) - gradient_rate, events[:width], where=is_free)
        np.divide(-slopes, slope_rate, events[width:], where=slopes * active.sides[1] > 0)
        is_leaving, column = divmod(event := int(events.argmax()), width)
        while index < len(lassos) and lassos[index] >= events[event] - tolerance * (not is_leaving):
            path[index] = slopes + lassos[index] * slope_rate
            index += 1
        if index == len(lassos) or not events[event] > 0:
            break
        if is_leaving:
            active.remove_column(column)
        elif not active.add_column(column):
            break
        is_free[column] = is_leaving
    gradients, bounds = covariance - path @ gram, lassos[:, None]
    violations = np.where(
        path == 0, abs(gradients) - bounds, abs(gradients - bounds * np.sign(path))
    )
    return path, np.asarray(violations.max(axis=1) <= tolerance)
