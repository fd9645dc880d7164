"""A variable's bins, in the form that is saved. Every value falls in exactly one."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, model_validator

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError
from loanwright._runtime.serialisation import FrozenModel
from loanwright.io.rows import Labels, Values

RiskShape = Literal["rising", "falling", "peak", "valley"]
"""The shape of the default rate as the variable rises."""
MinSize = Annotated[float, Field(ge=0, le=0.5)]
MaxBins = Annotated[int, Field(ge=2, le=100)]

MISSING, OTHER = "missing", "any other"


def _check_bin_definition(
    edges: Sequence[float], codes: Sequence[float], groups: Sequence[Sequence[str]] | None
) -> None:
    if any(low >= high for low, high in pairwise(edges)):
        raise ValueError("the edges must rise")
    members = [*codes, *(level for group in groups or () for level in group)]
    if len(set(members)) < len(members):
        raise ValueError("a code or a level is listed twice")
    if groups is not None and (edges or codes):
        raise ValueError("a variable has edges and codes, or groups, but not both")


class Bins(FrozenModel):
    """A partition of a variable's values.

    A number has its ranges, then one bin for each code. A category has its groups, then one bin
    for any other level. The last bin is for missing and infinite values.
    """

    edges: tuple[float, ...] = Field((), max_length=5_000)
    """A range includes its lower edge."""
    codes: tuple[float, ...] = Field((), max_length=1_000)
    groups: tuple[tuple[str, ...], ...] | None = None
    """None for a number."""
    special_values: dict[str, float] = {}
    """The words that some of the codes stand for."""

    @model_validator(mode="after")
    def _check_definition(self) -> Self:
        _check_bin_definition(self.edges, self.codes, self.groups)
        return self

    @property
    def ordinary_count(self) -> int:
        """The number of ranges or groups."""
        return len(self.edges) + 1 if self.groups is None else len(self.groups)

    @property
    def count(self) -> int:
        return self.ordinary_count + (len(self.codes) if self.groups is None else 1) + 1

    @cached_property
    def _edges(self) -> Floats:
        return np.array(self.edges)[:, None]

    @cached_property
    def _group_index(self) -> dict[str, int]:
        return {level: index for index, group in enumerate(self.groups or ()) for level in group}

    def assign(self, values: Values) -> NDArray[np.integer]:
        """Return the bin index of each of `values`."""
        if isinstance(values, Labels):
            return values.map_levels(self._group_index, self.count - 1, self.ordinary_count)
        # With few edges, comparing with all of them beats a binary search several times over.
        is_above = (values >= self._edges).view(np.uint8)
        sums = np.add.reduce(is_above, dtype=np.uint8 if len(is_above) < 2**8 else np.uint16)
        indices: NDArray[np.integer] = sums.astype(np.uint16, copy=False)
        for index, code in enumerate(self.codes, self.ordinary_count):
            indices[values == code] = index
        indices[~np.isfinite(values)] = self.count - 1
        return indices

    def get_bounds(self) -> list[tuple[float | None, float | None]]:
        return list(pairwise([None, *self.edges, None]))

    def format_labels(self) -> list[str]:
        if self.groups is not None:
            return [*map(", ".join, self.groups), OTHER, MISSING]
        codes = (format_code(code, self.special_values) for code in self.codes)
        return [*(_format_range(*ends) for ends in self.get_bounds()), *codes, MISSING]

    def format_band_labels(self, bands: Sequence[int]) -> list[str]:
        """Return the label of each band. `bands` has each bin's; adjacent ranges are joined."""
        labels, bounds = self.format_labels(), self.get_bounds()
        parts: list[list[str]] = [[] for _ in range(max(bands) + 1)]
        for (band, is_ordinary), run in groupby(
            range(self.count), lambda index: (bands[index], index < self.ordinary_count)
        ):
            indices = list(run)
            if not is_ordinary:
                parts[band] += [labels[index] for index in indices]
            elif self.groups is None:
                parts[band].append(_format_range(bounds[indices[0]][0], bounds[indices[-1]][1]))
            else:
                parts[band].append(", ".join(labels[index] for index in indices))
        return [" or ".join(texts) for texts in parts]


def format_exact(number: float) -> str:
    """Return the shortest text that parses back to `number`."""
    return repr(number + 0.0).removesuffix(".0")


def format_code(code: float, special_values: Mapping[str, float]) -> str:
    words = (word for word, value in special_values.items() if value == code)
    return next(words, f"code {format_exact(code)}")


def _format_range(low: float | None, high: float | None) -> str:
    if low is None:
        return "any value" if high is None else f"under {format_exact(high)}"
    return f"from {format_exact(low)}" + ("" if high is None else f", under {format_exact(high)}")


class BinSettings(FrozenModel):
    """The binning constraints that a user fixes for one variable."""

    edges: tuple[float, ...] | None = Field(None, max_length=100)
    groups: tuple[Annotated[tuple[str, ...], Field(min_length=1)], ...] | None = None
    codes: tuple[float, ...] | None = Field(None, max_length=100)
    shape: RiskShape | None = None
    min_size: MinSize | None = None
    max_bins: MaxBins | None = None

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="after")
    def _check_definition(self) -> Self:
        _check_bin_definition(self.edges or (), self.codes or (), self.groups)
        if self.shape and (self.edges is not None or self.groups is not None):
            raise ValueError("a shape guides the search for bins, so give it or them, but not both")
        return self

    def check_kind(self, name: str, is_category: bool, is_ranked: bool = False) -> None:
        for_numbers = self.edges is not None or self.codes or (self.shape and not is_ranked)
        if for_numbers if is_category else self.groups is not None:
            kind = "category" if is_category else "number"
            keys = "groups" if is_category else "edges, codes or a shape"
            raise LoanwrightError(f"{name!r} is a {kind}, so its bins take {keys}.")
