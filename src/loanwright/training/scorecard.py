"""A points table, in the form that is saved. Its score is the model: the PD follows from it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise, product
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.serialisation import FrozenModel
from loanwright.features.binning.bins import Bins, BinSettings, MaxBins, MinSize, RiskShape
from loanwright.features.expressions import SavedVariable
from loanwright.io.rows import Rows

type BinArray = NDArray[np.integer]
Points = Annotated[int, Field(ge=-(10**6), le=10**6)]
MAX_PAIRS = 10


class PointScale(FrozenModel):
    """`base_score` means `base_odds` goods to a bad, and `double` more points double the odds."""

    base_score: Points = 600
    base_odds: float = Field(50.0, ge=1e-6, le=1e6)
    double: float = Field(20.0, ge=1, le=10_000)

    @property
    def factor(self) -> float:
        """Points for each unit of log-odds."""
        return self.double / math.log(2)

    @property
    def even_odds_score(self) -> float:
        """The score at even odds."""
        return self.base_score - self.factor * math.log(self.base_odds)

    def to_score(self, log_odds: Floats) -> Floats:
        """Convert `log_odds` of default to the nearest whole score."""
        return np.rint(self.even_odds_score - self.factor * log_odds)

    def to_log_odds(self, score: Floats) -> Floats:
        return (self.even_odds_score - score) / self.factor


def _check_bands(bands: Iterable[Sequence[int]], first: int) -> None:
    for numbers in bands:
        if not numbers or set(numbers) != set(range(first, first + len(set(numbers)))):
            raise ValueError(f"a variable's bands must be numbered from {first}, with no gap")


class PairSettings(FrozenModel):
    variables: tuple[str, str]
    bands: tuple[tuple[PositiveInt, ...], tuple[PositiveInt, ...]] | None = None
    """For each variable, the band of each of its bins, from 1."""
    points: tuple[tuple[Points, ...], ...] | None = None
    """A row for each band of the first variable, with a value for each band of the second."""

    @model_validator(mode="after")
    def _check_table(self) -> Self:
        if (self.bands is None) != (self.points is None):
            raise ValueError("a pair takes both bands and points, or neither")
        if self.bands and self.points is not None:
            _check_bands(self.bands, 1)
            rows, columns = map(max, self.bands)
            if [*map(len, self.points)] != [columns] * rows:
                raise ValueError(f"points must have {rows} rows of {columns} values, as bands has")
        return self


class ScorecardSettings(PointScale):
    min_size: MinSize | None = None
    max_bins: MaxBins = 12
    max_variables: int = Field(20, ge=1, le=500)
    max_pairs: int = Field(4, ge=0, le=MAX_PAIRS)
    pairs: tuple[PairSettings, ...] | None = Field(None, max_length=MAX_PAIRS)
    """Exactly the pairs of the scorecard. By default, up to `max_pairs` are selected."""
    ratings: int = Field(8, ge=2, le=25)
    base_points: Points | None = None
    """By default, those at which the scorecard predicts the observed default count."""
    rating_edges: tuple[Points, ...] | None = Field(None, max_length=100)
    """The lowest score of each rating but the worst. By default, fitted."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if len(self.pairs or ()) > self.max_pairs:
            raise ValueError(f"pairs lists more than the {self.max_pairs} that max_pairs allows")
        if any(low >= high for low, high in pairwise(self.rating_edges or ())):
            raise ValueError("rating_edges must rise")
        return self

    @property
    def scale(self) -> PointScale:
        return PointScale(**self.model_dump(include=set(PointScale.model_fields)))


class CharacteristicSettings(BinSettings):
    points: tuple[Points, ...] | None = Field(None, min_length=1)
    """One for each range and code, or each group and any other level; then one for missing."""

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        if self.points and self.edges is None and self.groups is None:
            raise ValueError("points need the edges or the groups that they are for")
        return self


class BinnedVariable(SavedVariable):
    """A variable and its bins."""

    bins: Bins

    @model_validator(mode="after")
    def _check_bin_kind(self) -> Self:
        if (self.expression is None) == (self.bins.groups is None):
            raise ValueError(f"the bins of {self.name!r} are for another kind of variable")
        return self


class PointsTable(FrozenModel):
    """The points of each bin, with its training loans."""

    points: tuple[Points, ...]
    woe: tuple[float, ...]
    goods: tuple[float, ...]
    bads: tuple[float, ...]
    note: str = ""

    def check_lengths(self, name: str, bin_count: int) -> None:
        if {*map(len, (self.points, self.woe, self.goods, self.bads))} != {bin_count}:
            raise ValueError(f"{name!r} does not have one figure for each bin")

    @cached_property
    def point_array(self) -> Floats:
        return np.array(self.points, dtype=float)

    @cached_property
    def loans(self) -> Floats:
        return np.add(self.goods, self.bads)

    def compute_mean_points(self) -> float:
        return float(np.average(self.points, weights=self.loans))

    def compute_points_sd(self) -> float:
        """Return the standard deviation of the points over the training loans."""
        return float(np.cov(self.point_array, aweights=self.loans, bias=True) ** 0.5)


class Characteristic(PointsTable, BinnedVariable):
    shape: RiskShape | None = None
    coefficient: float = Field(gt=0)
    """The mean rise in the log-odds of repaying, for each unit of weight of evidence."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        self.check_lengths(self.name, self.bins.count)
        return self


class CharacteristicPair(PointsTable):
    """Extra points for the combinations of two characteristics. Its bins are cells, row by row."""

    variables: tuple[str, str]
    bands: tuple[tuple[NonNegativeInt, ...], tuple[NonNegativeInt, ...]]
    """The row of each bin of the first characteristic, and the column of each of the second."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        _check_bands(self.bands, 0)
        self.check_lengths(self.name, math.prod(self.shape))
        return self

    @property
    def name(self) -> str:
        return format_pair_name(self.variables)

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bands[0]) + 1, max(self.bands[1]) + 1

    @property
    def strides(self) -> tuple[int, int]:
        """The step in the cell index for one band of each variable."""
        return self.shape[1], 1

    @cached_property
    def _cells(self) -> Ints:
        return build_cell_table(self.bands)

    def assign_cells(self, bins: Mapping[str, BinArray]) -> Ints:
        """Return each row's cell. `bins` has each row's bin by characteristic."""
        first, second = (bins[name] for name in self.variables)
        return self._cells.take(first.astype(np.intp) * len(self.bands[1]) + second)

    def get_points_by_bin(self, name: str, is_attributed: bool = False) -> Floats:
        """Return the points, or the part of the characteristic `name`, with a row for its bins."""
        points = self.attributed_points[name] if is_attributed else self.point_array
        return points[self._cells].swapaxes(0, self.variables.index(name))

    @cached_property
    def attributed_points(self) -> dict[str, Floats]:
        """Each variable's part of each cell's points: its Shapley value, in whole points."""
        points, loans = self.point_array.reshape(self.shape), self.loans.reshape(self.shape)
        total = loans.sum() or 1
        row_means, column_means = points @ loans.sum(axis=0), loans.sum(axis=1) @ points
        first = np.rint((points + (row_means[:, None] - column_means) / total).round(6) / 2).ravel()
        return dict(zip(self.variables, (first, self.point_array - first), strict=True))


def build_cell_table(bands: Sequence[Sequence[int] | Ints]) -> Ints:
    """Return a pair's cell for each combination of its variables' bins."""
    return np.add.outer(np.multiply(bands[0], max(bands[1]) + 1), bands[1])


def format_pair_name(variables: Sequence[str]) -> str:
    return " × ".join(variables)


def compute_smallest_gaps(points: Sequence[int], tables: Iterable[Floats]) -> Floats:
    """Return the least by which bin i outscores bin j, whatever an applicant's other values.

    `points` are a characteristic's, and `tables` are those of its pairs, with a row for each bin.
    """
    gaps = ((table[:, None] - table).min(axis=2) for table in tables)
    return sum(gaps, np.subtract.outer(points, points).astype(float))


class Scorecard(FrozenModel):
    kind: Literal["scorecard"] = "scorecard"
    scale: PointScale
    base: Points
    characteristics: tuple[Characteristic, ...]
    pairs: tuple[CharacteristicPair, ...] = Field((), exclude_if=lambda pairs: not pairs)
    left_out: dict[str, str] = {}
    """The other variables, each with the reason."""

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        counts = {item.name: item.bins.count for item in self.characteristics}
        for pair in self.pairs:
            expected = [counts.get(name) for name in dict.fromkeys(pair.variables)]
            if [*map(len, pair.bands)] != expected:
                raise ValueError(
                    f"the bands of {pair.name!r} do not fit two of the characteristics"
                )
        return self

    @property
    def tables(self) -> tuple[Characteristic | CharacteristicPair, ...]:
        """The tables whose points add up to the score, in the printed order."""
        return *self.characteristics, *self.pairs

    def get_characteristic(self, name: str) -> Characteristic:
        return next(item for item in self.characteristics if item.name == name)

    def format_band_labels(self, pair: CharacteristicPair) -> list[list[str]]:
        """Return the labels of the rows of `pair`, and those of its columns."""
        axes = zip(map(self.get_characteristic, pair.variables), pair.bands, strict=True)
        return [item.bins.format_band_labels(bands) for item, bands in axes]

    def format_labels(self, table: Characteristic | CharacteristicPair) -> list[str]:
        if isinstance(table, Characteristic):
            return table.bins.format_labels()
        return [*map(format_pair_name, product(*self.format_band_labels(table)))]

    def assign_bins(self, rows: Rows) -> dict[str, BinArray]:
        """Return each row's bin in each of `tables` whose inputs `rows` has."""
        bins = {
            item.name: item.bins.assign(item.evaluate(rows))
            for item in self.characteristics
            if all(name in rows for name in item.get_input_types())
        }
        pairs = (pair for pair in self.pairs if bins.keys() >= {*pair.variables})
        return bins | {pair.name: pair.assign_cells(bins) for pair in pairs}

    def get_input_types(self) -> dict[str, str]:
        return {**item.get_input_types() for item in self.characteristics}

    def compute_mean_contribution(self, name: str) -> float:
        """Return the mean contribution of `name` to the log-odds of default, in training."""
        points = self.get_characteristic(name).compute_mean_points()
        for pair in self.pairs:
            if name in pair.variables:
                points += float(np.average(pair.attributed_points[name], weights=pair.loans))
        return -points / self.scale.factor

    def compute_reason_floor(self, name: str) -> float:
        """Return the highest contribution of a paired, monotone number at its best value.

        That value is no reason, whatever its pairs add. The result is -inf for other variables.
        """
        item, pairs = self.get_characteristic(name), [x for x in self.pairs if name in x.variables]
        if not pairs or item.expression is None or item.shape not in ("rising", "falling"):
            return -math.inf
        best = 0 if item.shape == "rising" else item.bins.ordinary_count - 1
        parts = (pair.get_points_by_bin(name, is_attributed=True)[best].min() for pair in pairs)
        return -float(sum(parts, item.points[best])) / self.scale.factor

    def build_matrix(self, rows: Rows) -> Floats:
        """Return the points of `rows` on each characteristic, with its part of any pair's."""
        matrix, bins, points = np.empty((len(self.characteristics), rows.height)), {}, {}
        for item, row in zip(self.characteristics, matrix, strict=True):
            bins[item.name] = item.bins.assign(item.evaluate(rows))
            points[item.name] = item.point_array.take(bins[item.name], out=row, mode="clip")
        for pair in self.pairs:
            cells = pair.assign_cells(bins)
            for name, attributed in pair.attributed_points.items():
                points[name] += attributed.take(cells)
        return matrix.T

    def predict(self, points: Floats) -> Floats:
        return self.scale.to_log_odds(self.base + points.sum(axis=1))

    def compute_contributions(self, points: Floats, groups: Sequence[Sequence[int]]) -> Floats:
        return points.T / -self.scale.factor
