"""A block update for parameters whose posterior is close to Gaussian.

The proposal is a Hamiltonian trajectory under the Gaussian that a measured curvature and the
prior imply, and a Metropolis test makes it exact. If the posterior is that Gaussian, one step is
a Gibbs draw.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright._runtime.jit import jit_function

DensityValue = tuple[float, Floats]
"""A log density and its gradient."""
LogDensity = Callable[[Floats], DensityValue]
_Map = Callable[[LogDensity, Floats], Iterable[DensityValue]]

_QUARTER_TURN = math.pi / 2
_INITIAL_ANGLE = 0.9
_MAX_STEPS = 8
_TARGET_ACCEPTANCE = 0.8


def measure_curvature(
    density: LogDensity, point: Floats, step: float, map_items: _Map = map
) -> Floats:
    """Return the negative Hessian by finite differences, with absolute eigenvalues.

    Coordinates with a zero gradient, which no row uses, are skipped.
    """
    gradient, curvature = density(point)[1], np.zeros((len(point), len(point)))
    used = np.flatnonzero((gradient != 0) | (density(point + step)[1] != 0))
    shifted = point + step * np.eye(len(point))[used]
    for index, (_, changed) in zip(used, map_items(density, shifted), strict=True):
        curvature[index] = (gradient - changed) / step
    eigenvalues, eigenvectors = np.linalg.eigh((curvature + curvature.T)[np.ix_(used, used)] / 2)
    curvature[np.ix_(used, used)] = eigenvectors * np.abs(eigenvalues) @ eigenvectors.T
    return curvature


@jit_function
def compute_cholesky(precision: Floats) -> Floats:
    """Return the lower Cholesky factor, without the overhead of calling NumPy."""
    return np.asarray(np.linalg.cholesky(precision)).copy()


def take_newton_step(density: LogDensity, point: Floats, precision: Floats) -> Floats:
    """Take a Newton step from `point`, halving it until `density` increases."""
    log_density, gradient = density(point)
    step = np.linalg.solve(precision, gradient)
    candidates = (point + step / 2**halvings for halvings in range(8))
    return next((x for x in candidates if density(x)[0] > log_density), point)


class MetropolisStep:
    def __init__(self, rng: np.random.Generator, turn: float = _QUARTER_TURN) -> None:
        """A trajectory rotates through up to `turn`. A quarter turn gives an independent draw."""
        self.angle, self.rng, self.turn = _INITIAL_ANGLE, rng, turn

    def sample(
        self, density: LogDensity, start: Floats, root: Floats, adaptation_rate: float
    ) -> tuple[Floats, DensityValue]:
        """Take one step from `start`. `root` is the lower Cholesky factor of the precision."""
        current, rng = density(start), self.rng
        step_count = min(math.ceil(0.7 * self.turn / self.angle), _MAX_STEPS)
        angle = min(self.angle, self.turn / step_count)
        momentum, point, proposed = rng.standard_normal(len(start)), start, current
        log_ratio, kick = momentum.dot(momentum) / 2 - current[0], math.tan(angle / 2)
        with np.errstate(all="ignore"):
            for step in range(step_count):
                _update_momentum(root, proposed[1], 2 * kick if step else kick, momentum)
                point = _update_position(root, momentum, math.sin(angle), point)
                proposed = density(point)
            _update_momentum(root, proposed[1], kick, momentum)
            log_ratio += proposed[0] - momentum.dot(momentum) / 2
        probability = math.exp(min(log_ratio, 0)) if math.isfinite(log_ratio) else 0.0
        adapted = self.angle * math.exp(adaptation_rate * (probability - _TARGET_ACCEPTANCE))
        self.angle = min(max(adapted, 0.02), _QUARTER_TURN)
        return (point, proposed) if rng.random() < probability else (start, current)


@jit_function
def _update_momentum(root: Floats, gradient: Floats, length: float, momentum: Floats) -> None:
    solved = np.empty(len(momentum))
    for row in range(len(momentum)):
        total = 0.0
        for column in range(row):
            total += root[row, column] * solved[column]
        solved[row] = (gradient[row] - total) / root[row, row]
        momentum[row] += length * solved[row]


@jit_function
def _update_position(root: Floats, momentum: Floats, length: float, point: Floats) -> Floats:
    remainder, moved = momentum.copy(), point.copy()
    for row in range(len(momentum) - 1, -1, -1):
        solved = remainder[row] / root[row, row]
        moved[row] += length * solved
        for column in range(row):
            remainder[column] -= root[row, column] * solved
    return moved
