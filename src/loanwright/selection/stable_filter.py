"""The stable filter: four rules, each of which a variable must pass on every fold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched, compress, groupby

import numpy as np
from numpy.typing import NDArray
from scipy import special

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.parallel import parallel_map
from loanwright.evaluation.splits import assign_folds_by_content
from loanwright.models.linear.solver import limit_blas_threads
from loanwright.reporting.formatting import format_decimal, format_p_statement
from loanwright.selection.columns import CandidateColumn, sort_by_name
from loanwright.selection.design import SamplingDesign
from loanwright.selection.options import FilterThresholds
from loanwright.selection.ranks import (
    RankedColumn,
    compute_cramers_v,
    compute_kruskal_wallis,
    compute_spearman,
    compute_two_group_h,
)

STRONG_V = 0.5
_MAX_CELLS = 2**16
_KRUSKAL, _SPEARMAN, _CRAMER = "Kruskal-Wallis H", "|Spearman|", "Cramér's V"
_SCREEN_MARGIN, _MIN_SCREEN_OVERLAP = 0.3, 0.75
"""With missing values, the screen is trusted to this margin, given this overlap of rows."""


@dataclass(frozen=True)
class FilterVerdict:
    """The rule that dropped a variable, or the test against the target that it passed."""

    kept: bool
    rule: int
    fold: int
    """The fold, from 1, with the least favourable statistic."""
    measure: str
    statistic: float
    p_value: float | None
    link: float
    """Its statistic against the target, averaged over the folds."""
    winner: str | None = None
    sentence: str = ""


def assign_filter_folds(
    columns: Sequence[CandidateColumn],
    y: Floats,
    binary: bool,
    year: Ints | None,
    fold_count: int,
    seed: int,
    groups: Ints | None = None,
) -> Ints:
    """Assign folds stratified by `year` and by `y`, or by its quartiles if it is continuous."""
    classes = y if binary else np.searchsorted(np.quantile(y, [0.25, 0.5, 0.75]), y)
    strata = (classes + (0 if year is None else 4 * year)).astype(np.int16)
    content = [y, *(column.values for column in columns)]
    return assign_folds_by_content(content, strata, fold_count, seed, groups)


def run_stable_filter(
    columns: Sequence[CandidateColumn],
    y: Floats,
    binary: bool,
    fold: Ints,
    thresholds: FilterThresholds,
    design: SamplingDesign | None = None,
) -> dict[str, FilterVerdict]:
    """Return the verdict on each of `columns`, in order."""
    tester = _FoldTester(y, binary, fold, thresholds, design or SamplingDesign(np.ones(len(y))))
    numbers = [column for column in sort_by_name(columns) if column.levels is None]
    categories = [column for column in sort_by_name(columns) if column.levels is not None]
    ranks = np.zeros((thresholds.folds, len(numbers), len(y)), dtype=np.float32)
    with limit_blas_threads():
        jobs = [(column, ranks[:, index]) for index, column in enumerate(numbers)]
        tests = parallel_map(lambda job: tester.test_number(*job), jobs)
        verdicts = {column.name: tests[index][0] for index, column in enumerate(numbers)}
        verdicts |= {column.name: tester.test_category(column) for column in categories}
        passed = {index: ranked for index, (verdict, ranked) in enumerate(tests) if verdict.kept}
        correlations = tester.compute_correlations(passed, ranks).items()
    pairs = {(numbers[a].name, numbers[b].name): values for (a, b), values in correlations}
    _drop_redundant(verdicts, pairs, thresholds.max_correlation, 3)
    pairs = tester.compare_categories([item for item in categories if verdicts[item.name].kept])
    _drop_redundant(verdicts, pairs, thresholds.max_pair_v, 4)
    return {column.name: _add_sentence(column.name, verdicts, thresholds) for column in columns}


@dataclass
class _FoldTester:
    """Tests variables against the target on each fold's training rows."""

    y: Floats
    binary: bool
    fold: Ints
    thresholds: FilterThresholds
    design: SamplingDesign

    def __post_init__(self) -> None:
        self.is_simple, self.classes = self.design.is_simple, (self.y * self.binary).astype(np.int8)
        self.byte_fold = self.fold.astype(np.int8)
        self.train_masks = [self.fold != index for index in range(self.thresholds.folds)]
        self.target = None if self.binary else RankedColumn.from_values(self.y)

    @cached_property
    def target_ranks(self) -> list[Floats]:
        assert self.target is not None
        return [self.target.compute_row_ranks(mask) for mask in self.train_masks]

    def test_number(
        self, column: CandidateColumn, out: np.ndarray
    ) -> tuple[FilterVerdict, RankedColumn]:
        """Apply rule 1. Each fold's ranks are written to `out`, for rule 3."""
        ranked = RankedColumn.from_values(column.values)
        fold, is_one = self.byte_fold[ranked.order], self.classes[ranked.order] == 1
        statistics, p_values = np.zeros((2, self.thresholds.folds))
        for index, train_mask in enumerate(self.train_masks):
            row_mask = fold != index
            out[index, ranked.order] = ranks = ranked.compute_ranks(row_mask)
            if self.target is not None:
                rho, count = compute_spearman(ranked, self.target, train_mask)
                t = abs(rho) * np.sqrt(max(count - 2, 0) / max(1 - rho**2, 1e-300))
                statistics[index] = abs(rho)
                p_values[index] = 2 * special.stdtr(max(count - 2, 1), -t)
            if not self.is_simple:
                target = self.target_ranks[index] if self.target else self.classes
                rows = ranked.order[row_mask]
                chi_square = self.design.take(rows).test_covariance(ranks[row_mask], target[rows])
            elif self.binary:
                chi_square = compute_two_group_h(ranks, is_one, row_mask)
            else:
                continue
            p_values[index] = special.chdtrc(1, chi_square)
            if self.binary:
                statistics[index] = chi_square
        return self._judge(1, _KRUSKAL if self.binary else _SPEARMAN, statistics, p_values), ranked

    def test_category(self, column: CandidateColumn) -> FilterVerdict:
        """Apply rule 2."""
        if self.target is None:
            v = self.compute_cramers_v(column.codes, [self.classes], 2)[0]
            worst, lowest = int(v.argmin()), float(v.min())
            passes = lowest >= self.thresholds.min_v
            return FilterVerdict(passes, 2, worst + 1, _CRAMER, lowest, None, float(v.mean()))
        codes, folds = column.codes, zip(self.target_ranks, self.train_masks, strict=True)
        tests = [compute_kruskal_wallis(ranks, codes, mask) for ranks, mask in folds]
        statistics, df = np.array(tests).T
        if not self.is_simple:
            # Rao and Scott's first-order correction.
            ranks = self.target.compute_row_ranks(np.ones(len(self.fold), dtype=bool))
            statistics *= self.design.compute_effective_share(ranks)
        return self._judge(2, _KRUSKAL, statistics, np.asarray(special.chdtrc(df, statistics)))

    def _judge(self, rule: int, measure: str, values: Floats, p_values: Floats) -> FilterVerdict:
        worst = int(np.lexsort((values, -p_values))[0])
        value, p, mean = float(values[worst]), float(p_values[worst]), float(values.mean())
        return FilterVerdict(p <= self.thresholds.max_p, rule, worst + 1, measure, value, p, mean)

    def compute_cramers_v(
        self, first: Ints, others: Sequence[NDArray[np.integer]], level_count: int
    ) -> Floats:
        """Return Cramér's V by fold of `first` with each of `others`, of `level_count` levels."""
        shape = (self.thresholds.folds, int(first.max()) + 1, level_count)
        offset, size = (self.fold * shape[1] + first) * shape[2], math.prod(shape)
        weight = None if self.is_simple else self.design.weight
        tables = np.array([np.bincount(offset + codes, weight, size) for codes in others], float)
        tables = tables.reshape(-1, *shape)
        # A fold trains on the whole table minus its own.
        return compute_cramers_v(np.maximum(tables.sum(axis=1, keepdims=True) - tables, 0))

    def compare_categories(self, columns: list[CandidateColumn]) -> dict[tuple[str, str], Floats]:
        """Return Cramér's V on each fold, for every pair of `columns`."""
        codes = [column.values.astype(np.int32) for column in columns]
        level_counts = [int(values.max()) + 1 for values in codes]

        def compare_with_later(first: int) -> dict[tuple[str, str], Floats]:
            later = sorted(range(first + 1, len(codes)), key=level_counts.__getitem__)
            pairs: dict[tuple[str, str], Floats] = {}
            for level_count, group in groupby(later, level_counts.__getitem__):
                for batch in batched(
                    group, 1 + _MAX_CELLS // (level_count * level_counts[first]), strict=False
                ):
                    others = [codes[index] for index in batch]
                    values = self.compute_cramers_v(columns[first].codes, others, level_count)
                    names = ((columns[first].name, columns[index].name) for index in batch)
                    pairs.update(zip(names, values, strict=True))
            return pairs

        rows = parallel_map(compare_with_later, range(len(columns)))
        return {pair: values for row in rows for pair, values in row.items()}

    def compute_correlations(
        self, columns: Mapping[int, RankedColumn], ranks: np.ndarray
    ) -> dict[tuple[int, int], Floats]:
        """Return |Spearman| on each fold, for every pair that could reach the threshold.

        `columns` are keyed by their index in `ranks`. One matrix product screens all pairs. It is
        approximate in its last digits and where a column has missing values, so any pair near the
        threshold is ranked again on its own rows.
        """
        if len(columns) < 2:
            return {}
        indices, ranked = list(columns), list(columns.values())
        is_incomplete = np.array([len(column.order) < len(self.fold) for column in ranked])
        observed = np.array(
            [column.is_observed for column in compress(ranked, is_incomplete)], "f4"
        )

        def screen_fold(fold_ranks: np.ndarray) -> Floats:
            matrix = fold_ranks if len(indices) == len(fold_ranks) else fold_ranks[indices]
            blocks = np.array_split(matrix, 1 + matrix.shape[1] // 8192, axis=1)
            gram = sum((block @ block.T).astype(float) for block in blocks)
            norms = np.sqrt(np.maximum(np.diag(gram), 1e-300))
            approximate = np.abs(gram) / np.outer(norms, norms)
            if is_incomplete.any():
                overlap = np.ones_like(approximate)
                overlap[:, is_incomplete] = matrix**2 @ observed.T / norms[:, None] ** 2
                approximate[np.minimum(overlap, overlap.T) < _MIN_SCREEN_OVERLAP] = np.inf
            return np.asarray(approximate)

        def compute_exact(pair: tuple[int, int]) -> Floats:
            first, second = (columns[index] for index in pair)
            if min(len(first.order), len(second.order)) < len(self.fold):
                return np.abs(
                    [compute_spearman(first, second, mask)[0] for mask in self.train_masks]
                )
            folds = ranks[:, list(pair)].astype(float)
            return np.array([abs(a @ b) / np.sqrt((a @ a) * (b @ b) or 1) for a, b in folds])

        margin = np.where(is_incomplete | is_incomplete[:, None], _SCREEN_MARGIN, 1e-4)
        upper_bounds = np.max(parallel_map(screen_fold, ranks), axis=0) + margin
        near = np.argwhere(np.triu(upper_bounds >= self.thresholds.max_correlation, 1))
        pairs = [(indices[a], indices[b]) for a, b in near]
        return dict(zip(pairs, parallel_map(compute_exact, pairs), strict=True))


def _drop_redundant(
    verdicts: dict[str, FilterVerdict],
    pairs: Mapping[tuple[str, str], Floats],
    threshold: float,
    rule: int,
) -> None:
    """From the strongest pair on, drop the one less associated with the target; ties go by name."""
    measure = _SPEARMAN if rule == 3 else _CRAMER
    links = {name: float(f"{verdict.link:.10g}") for name, verdict in verdicts.items()}
    for pair in sorted(pairs, key=lambda pair: (-round(float(pairs[pair].max()), 10), pair)):
        value, fold = float(pairs[pair].max()), int(pairs[pair].argmax()) + 1
        if value >= threshold - 1e-12 and all(verdicts[name].kept for name in pair):
            winner, loser = sorted(pair, key=lambda name: (-links[name], name))
            link = verdicts[loser].link
            verdicts[loser] = FilterVerdict(False, rule, fold, measure, value, None, link, winner)


def _add_sentence(
    name: str, verdicts: Mapping[str, FilterVerdict], thresholds: FilterThresholds
) -> FilterVerdict:
    verdict = verdicts[name]
    measure, winner, p_value = verdict.measure, verdict.winner, verdict.p_value
    evidence = f"{measure} {format_decimal(verdict.statistic, 1 if measure == _KRUSKAL else 3)}"
    evidence += "" if p_value is None else f", {format_p_statement(p_value)}"
    if winner:
        decimals = 1 if verdict.link > 1 else 3
        links = (format_decimal(verdicts[member].link, decimals) for member in (winner, name))
        sentence = (
            f"Redundant with {winner} ({evidence} in fold {verdict.fold}), which is at least as "
            f"strongly associated with the target ({' against '.join(links)})."
        )
    elif verdict.kept:
        is_strong = measure == _CRAMER and verdict.statistic >= STRONG_V
        degree = "Strongly associated" if is_strong else "Associated"
        sentence = f"{degree} with the target in every fold (at worst, {evidence})."
    else:
        limit = f"V ≥ {thresholds.min_v:g}" if p_value is None else f"p ≤ {thresholds.max_p:g}"
        evidence += f"; it needs {limit}"
        sentence = f"Too weakly associated with the target in fold {verdict.fold} ({evidence})."
    return replace(verdict, sentence=sentence)
