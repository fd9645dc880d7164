"""Predicted distributions, one for each row, behind one interface.

The formulas of the continuous ones take their functions from `xp`, so that a network is trained
with JAX and scored with NumPy on the same code.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import special as scipy_special

from loanwright._runtime.arrays import Floats, Ints, accumulate_rows

_TIE_TOLERANCE = 1e-9
"""Values this close count as equal, so that a return of exactly 1 breaks even."""
_MEAN_NODES = 48


class Distribution(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def cdf(self, value: ArrayLike) -> Floats:
        """Return the probability of at most `value`, which is one number or one for each row."""

    @abstractmethod
    def quantile(self, levels: ArrayLike) -> Floats:
        """Return a column for each of `levels`. A two-dimensional `levels` has a row for each
        row.
        """

    @abstractmethod
    def mean(self) -> Floats: ...

    def at_least(self, value: ArrayLike) -> Floats:
        return 1 - self.cdf(np.subtract(value, 2 * _TIE_TOLERANCE))

    def sample(self, draws: int, seed: int = 0) -> Floats:
        return self.quantile(np.random.default_rng(seed).random((len(self), draws)))


@dataclass(frozen=True)
class DiscreteDistribution(Distribution):
    """Each row takes one of its `values`, with these `probabilities`."""

    values: Floats
    probabilities: Floats

    def __len__(self) -> int:
        return len(self.values)

    def cdf(self, value: ArrayLike) -> Floats:
        within = self.values <= np.reshape(value, (-1, 1)) + _TIE_TOLERANCE
        return np.asarray(np.vecdot(self.probabilities, within).clip(0, 1))

    def quantile(self, levels: ArrayLike) -> Floats:
        row_count, width = self.values.shape
        rows, order = np.arange(row_count), _argsort_rows(self.values)
        order += width * rows[:, None]
        # The sums are transposed: a row for each rank.
        cumulative = accumulate_rows(np.add, self.probabilities.take(order, mode="clip").T.copy())
        targets = np.maximum(np.atleast_2d(np.asarray(levels)).T, 1e-300) * cumulative[-1]
        # A binary search in every row at once.
        index, remaining = np.broadcast_to(rows, targets.shape), width
        while (half := remaining // 2) > 0:
            is_below = cumulative.take(index + (half - 1) * row_count) < targets
            index, remaining = index + half * row_count * is_below, remaining - half
        return np.asarray(self.values.take(order[rows, index // row_count]).T)

    def mean(self) -> Floats:
        return np.asarray(np.vecdot(self.values, self.probabilities))


def _argsort_rows(values: Floats) -> Ints:
    """Return each row's order, by sorting values whose last bits are replaced by their index.

    That is four times as fast as `np.argsort`. In a row of 256 values, those that agree to 13
    significant digits count as ties.
    """
    if not np.isfinite(values).all():
        return np.argsort(values, axis=1)
    width = values.shape[1]
    index_mask = (1 << (width - 1).bit_length()) - 1
    packed = np.ascontiguousarray(values, np.float64).view(np.int64) & ~index_mask
    packed |= np.arange(width)
    packed.view(np.float64).sort(axis=1)
    packed &= index_mask
    return np.asarray(packed)


class DistributionFamily(ABC):
    """A standardised family with `shapes` parameters. `special` is SciPy's module or JAX's."""

    shapes: ClassVar[int] = 0

    def constrain_shape(self, xp: Any, raw: Any) -> Any:
        """Map the unconstrained `raw` to valid shape parameters."""
        return ()

    @abstractmethod
    def to_normal_score(self, xp: Any, z: Any, shape: Any) -> Any:
        """Return the standard normal value with the same cumulative probability as `z`."""

    @abstractmethod
    def log_density(self, xp: Any, special: Any, z: Any, shape: Any) -> Any: ...

    def compute_survival(self, special: Any, z: Floats, shape: Any) -> Any:
        return special.ndtr(-self.to_normal_score(np, z, shape))

    @abstractmethod
    def invert_survival(self, special: Any, probability: Floats, shape: Any) -> Any:
        """Return the value that is exceeded with `probability`."""


class NormalFamily(DistributionFamily):
    def to_normal_score(self, xp: Any, z: Any, shape: Any) -> Any:
        return z

    def log_density(self, xp: Any, special: Any, z: Any, shape: Any) -> Any:
        return -(z**2 + math.log(math.tau)) / 2

    def invert_survival(self, special: Any, probability: Floats, shape: Any) -> Any:
        return -special.ndtri(probability)


class SinhArcsinhFamily(NormalFamily):
    """Jones and Pewsey's family. Its shape is a skewness and a tail weight, 1 for the normal."""

    shapes = 2

    def constrain_shape(self, xp: Any, raw: Any) -> Any:
        return 4 * xp.tanh(raw[0] / 4), xp.exp(2 * xp.tanh(raw[1] / 2))

    def to_normal_score(self, xp: Any, z: Any, shape: Any) -> Any:
        skewness, tail = shape
        return xp.sinh(xp.clip(xp.asinh(z) / tail - skewness, -15, 15))

    def log_density(self, xp: Any, special: Any, z: Any, shape: Any) -> Any:
        score = self.to_normal_score(xp, z, shape)
        slope = (xp.log1p(score**2) - xp.log1p(z**2)) / 2 - xp.log(shape[1])
        return super().log_density(xp, special, score, ()) + slope

    def invert_survival(self, special: Any, probability: Floats, shape: Any) -> Any:
        skewness, tail = shape
        return np.sinh((np.asinh(-special.ndtri(probability)) + skewness) * tail)


class StudentTFamily(DistributionFamily):
    """Its shape is the degrees of freedom, kept above 2 so that it has a mean and a variance."""

    shapes = 1

    def constrain_shape(self, xp: Any, raw: Any) -> Any:
        return (2 + xp.exp(1 + 4 * xp.tanh(raw[0] / 4)),)

    def to_normal_score(self, xp: Any, z: Any, shape: Any) -> Any:
        """Wallace's approximation, for training: JAX cannot differentiate the exact form."""
        (df,) = shape
        size = xp.sqrt(df * xp.log1p(z**2 / df) + 1e-12)
        return xp.sign(z) * size * (8 * df + 1) / (8 * df + 3)

    def log_density(self, xp: Any, special: Any, z: Any, shape: Any) -> Any:
        (df,) = shape
        height = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - xp.log(df * math.pi) / 2
        return height - (df + 1) / 2 * xp.log1p(z**2 / df)

    def compute_survival(self, special: Any, z: Floats, shape: Any) -> Any:
        return special.stdtr(shape[0], -z)

    def invert_survival(self, special: Any, probability: Floats, shape: Any) -> Any:
        return -special.stdtrit(shape[0], probability)


Head = Literal["sinh-arcsinh", "normal", "student-t"]
FAMILIES: dict[Head, DistributionFamily] = {
    "sinh-arcsinh": SinhArcsinhFamily(),
    "normal": NormalFamily(),
    "student-t": StudentTFamily(),
}


@dataclass(frozen=True)
class ContinuousDistribution(Distribution):
    """A location-scale `family` with parameters for each row, truncated below at `lower`."""

    family: DistributionFamily
    location: Floats
    scale: Floats
    shape: tuple[Floats, ...] = ()
    lower: float | None = None

    def __len__(self) -> int:
        return len(self.location)

    def _compute_survival(self, value: ArrayLike) -> Floats:
        z = np.subtract(value, self.location) / self.scale
        return np.asarray(
            np.maximum(self.family.compute_survival(scipy_special, z, self.shape), 1e-250)
        )

    def _compute_truncated_mass(self) -> Floats:
        return np.ones(len(self)) if self.lower is None else self._compute_survival(self.lower)

    def cdf(self, value: ArrayLike) -> Floats:
        return np.maximum(1 - self._compute_survival(value) / self._compute_truncated_mass(), 0)

    def quantile(self, levels: ArrayLike) -> Floats:
        above = (1 - np.atleast_2d(np.asarray(levels)).T) * self._compute_truncated_mass()
        z = self.family.invert_survival(scipy_special, above.clip(1e-300, 1 - 1e-16), self.shape)
        return np.asarray((self.location + self.scale * z).T.clip(self.lower))

    def mean(self) -> Floats:
        """Integrate the quantiles over an even grid of normal scores, which covers both tails."""
        scores = np.linspace(-7, 7, _MEAN_NODES)
        levels = [math.erfc(-score / 2**0.5) / 2 for score in scores]
        weights = np.exp(-(scores**2) / 2)
        values = np.ascontiguousarray(self.quantile(levels))
        return np.asarray((values * weights).sum(axis=1) / weights.sum())


def parse_percentiles(value: Any) -> list[int]:
    """Return `value`, one or several whole percentages, as a sorted list."""
    try:
        percentages = [*map(float, [value] if isinstance(value, int | float) else value)]
    except TypeError, ValueError:
        percentages = []
    if not percentages or not set(percentages) <= set(range(1, 100)):
        raise ValueError("give whole percentages from 1 to 99, such as 10,50,90")
    return sorted(set(map(int, percentages)))
