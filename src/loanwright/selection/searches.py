"""Subset searches. Each returns the subsets that are worth comparing."""

from dataclasses import dataclass

import numpy as np

from loanwright._runtime import limits
from loanwright.selection.fits import Subset, SubsetFitter
from loanwright.selection.options import Criterion, SearchMethod
lazy from loanwright.selection.branch_and_bound import find_best_subsets

_EXACT_REFITS = 3
_EARLY_STOPPING_STEPS = 10
_SCREENED_SIZE = 30
_MAX_OPERATIONS = 1e11
"""The work of one exact search, about half a minute. Counted, not timed, so results repeat."""


@dataclass(frozen=True)
class SearchResult:
    by_size: dict[int, Subset]
    """The best subset found with each number of variables."""
    subsets: list[Subset]
    """The subsets of `by_size`, and any others that the criterion might prefer."""
    screened: Subset | None = None
    """The variables that a forward screen let through, if there were too many to start from all."""
    proven: bool = True
    """False if an exact search ran out of its budget."""


def search_subsets(
    fitter: SubsetFitter, method: SearchMethod, criterion: Criterion, budget_share: float = 1.0
) -> SearchResult:
    """Search by `method`. An exact search may spend `budget_share` of `_MAX_OPERATIONS`."""
    names, screened, proven = tuple(fitter.groups), None, True
    if method == "forward":
        subsets = _search_forward(fitter, criterion, None)
    elif method == "stepwise":
        subsets = _search_stepwise(fitter, criterion)
    else:
        max_size = limits.EXACT_SEARCH.maximum if method == "best" else len(names)
        if len(names) > max_size or not _can_fit_all(fitter):
            # Forward selection keeps what matters jointly; a correlation screen keeps copies.
            names = screened = _search_forward(
                fitter, "aic", _SCREENED_SIZE if method == "best" else max_size
            )[-1]
        if method == "best":
            subsets, proven = _search_exact(fitter, names, budget_share * _MAX_OPERATIONS)
            if not proven:
                subsets += _search_forward(fitter, criterion, len(names)) + _search_backward(
                    fitter, names, criterion
                )
        else:
            subsets = _search_backward(fitter, names, criterion)
    by_size: dict[int, Subset] = {}
    for subset in subsets:
        incumbent = by_size.setdefault(len(subset), subset)
        if fitter.compute_deviance(subset) < fitter.compute_deviance(incumbent) * (1 - 1e-10):
            by_size[len(subset)] = subset
    return SearchResult(dict(sorted(by_size.items())), subsets, screened, proven)


def _has_enough_rows(fitter: SubsetFitter, size: int, width: int) -> bool:
    """Whether `size` variables in `width` columns leave the degrees of freedom for a criterion."""
    row_count = fitter.moments.weight
    return width <= (row_count - 3 if size == len(fitter.groups) else row_count / 2)


def _can_fit_all(fitter: SubsetFitter) -> bool:
    return _has_enough_rows(fitter, len(fitter.groups), fitter.count_columns(tuple(fitter.groups)))


def _find_best_move(
    fitter: SubsetFitter, subset: Subset, add: bool, criterion: Criterion
) -> Subset | None:
    scores, allows_any = {}, not add or _can_fit_all(fitter)
    width, sign = fitter.count_columns(subset), 1 if add else -1
    for name, deviance in fitter.evaluate_moves(subset, add).items():
        moved_width = width + sign * len(fitter.groups[name])
        if allows_any or _has_enough_rows(fitter, len(subset) + 1, moved_width):
            scores[name] = float(f"{fitter.score_fit(deviance, moved_width, criterion):.9g}")
    leading = [
        (*subset, name) if add else tuple(member for member in subset if member != name)
        for name in sorted(scores, key=scores.__getitem__)[: _EXACT_REFITS if fitter.rows else 1]
    ]
    # Rounded, so that the name and not rounding error decides between copies of a variable.
    exact = {moved: float(f"{fitter.score(moved, criterion):.12g}") for moved in leading}
    return min(exact, key=exact.__getitem__, default=None)


def _search_forward(
    fitter: SubsetFitter, criterion: Criterion, max_size: int | None
) -> list[Subset]:
    """Add up to `max_size` variables or, if that is None, until well past the best size."""
    path: list[Subset] = [()]
    scores = [fitter.score((), criterion)]
    min_size = limits.EXACT_SEARCH.maximum if fitter.rows is None else 0
    while len(path) <= (max_size or max(min_size, int(np.argmin(scores)) + _EARLY_STOPPING_STEPS)):
        if (larger := _find_best_move(fitter, path[-1], True, criterion)) is None:
            break
        path.append(larger)
        scores.append(fitter.score(larger, criterion))
    return path


def _search_backward(fitter: SubsetFitter, names: Subset, criterion: Criterion) -> list[Subset]:
    path = [names]
    while (smaller := _find_best_move(fitter, path[-1], False, criterion)) is not None:
        path.append(smaller)
    return path[::-1]


def _search_stepwise(fitter: SubsetFitter, criterion: Criterion) -> list[Subset]:
    """From the empty subset, make the best addition or removal until none improves `criterion`."""
    path: list[Subset] = [()]
    while True:
        # Additions go first, as a logit's removals reuse their Hessian.
        moves = [_find_best_move(fitter, path[-1], add, criterion) for add in (True, False)][::-1]
        scores = {move: fitter.score(move, criterion) for move in moves if move is not None}
        if min(scores.values(), default=np.inf) >= fitter.score(path[-1], criterion) - 1e-12:
            return path
        path.append(min(scores, key=scores.__getitem__))


def _search_exact(
    fitter: SubsetFitter, names: Subset, max_operations: float
) -> tuple[list[Subset], bool]:
    """Return the best subset of each variable and column count, and whether all are proven."""
    if not names:
        return [()], True
    factor, sizes = fitter.factorise(names), np.array([len(fitter.groups[name]) for name in names])
    subsets, is_proven = [], True
    for prices in [np.ones_like(sizes), sizes][: 1 + (np.ptp(sizes) > 0)]:
        errors, bit_sets, has_finished = find_best_subsets(
            np.ascontiguousarray(factor[:-1]), factor[-1, -1] ** 2, sizes, prices, max_operations
        )
        is_proven &= has_finished
        for bits in bit_sets[np.isfinite(errors)].tolist():
            subsets.append(tuple(name for index, name in enumerate(names) if bits >> index & 1))
    return list(dict.fromkeys(subsets)), is_proven
