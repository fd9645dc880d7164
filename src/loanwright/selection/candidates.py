"""The design matrix that a search works on: a group of columns for each variable."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright.selection.columns import CandidateColumn


@dataclass(frozen=True)
class CandidatePool:
    x: Floats
    terms: list[str]
    groups: dict[str, Ints]
    """A variable's columns enter and leave together."""
    interactions: frozenset[str] = frozenset()

    def sort_names(self, names: Collection[str]) -> list[str]:
        return [name for name in self.groups if name in names]


def build_candidates(
    columns: Sequence[CandidateColumn], interactions: bool = False
) -> CandidatePool:
    """Expand categories to dummies, and impute missing numbers with a flag in the same group.

    Given its flag, the imputed value changes no fit, so nothing is learned from particular rows.
    """
    blocks = {column.name: _expand_column(column) for column in columns}
    pairs = list(combinations(blocks, 2)) if interactions else []
    width = sum(map(len, blocks.values())) + sum(len(blocks[a]) * len(blocks[b]) for a, b in pairs)
    limits.FORMULA_TERMS.check(width, "The pool of candidates, with its categories expanded,")
    x = np.empty((len(columns[0].values), width), order="F")
    terms, groups = list[str](), {}

    def add_group(name: str, block: dict[str, Floats | Mask]) -> None:
        start = len(terms)
        for term, values in block.items():
            if values.min() < values.max():
                x[:, len(terms)] = values
                terms.append(term)
        if len(terms) > start:
            groups[name] = np.arange(start, len(terms))

    for name, block in blocks.items():
        add_group(name, block)
    for a, b in pairs:
        terms_by_pair = product(blocks[a].items(), blocks[b].items())
        add_group(f"{a}:{b}", {f"{p}:{q}": u * v for (p, u), (q, v) in terms_by_pair})
    products = frozenset(groups.keys() - blocks.keys())
    return CandidatePool(x[:, : len(terms)], terms, groups, products)


def _expand_column(column: CandidateColumn) -> dict[str, Floats | Mask]:
    name, values, levels = column.name, column.values, column.levels
    if levels is not None:
        codes = np.flatnonzero(np.bincount(column.codes))[1:]
        return {f"{name}[T.{levels[code]}]": values == code for code in codes}
    is_missing, label = np.isnan(values), f"`{name}`" if name == "Intercept" else name
    if not is_missing.any():
        return {label: values}
    filled = np.where(is_missing, 0.0 if is_missing.all() else np.nanmean(values), values)
    return {label: filled, f"{name}[missing]": is_missing * 1.0}
