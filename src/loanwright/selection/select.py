"""Select the variables of any table, give the reasons, and test the selection on held-out rows."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright._runtime.progress import Progress, ignore_progress
from loanwright.io.options import ReadKeywords, parse_options
from loanwright.io.sources import Source, select_paths
from loanwright.models.linear.solver import limit_blas_threads
from loanwright.models.settings import PenaltyRule
from loanwright.reporting.formatting import format_significant
from loanwright.reporting.result import DataclassResult
from loanwright.screening.dataset import Dataset, read_dataset
from loanwright.selection.candidates import build_candidates
from loanwright.selection.columns import CandidateColumn
from loanwright.selection.design import SamplingDesign
from loanwright.selection.holdout import make_holdout_splits, score_holdout
from loanwright.selection.methods import (
    REPEAT_BUDGET_SHARE,
    SelectionData,
    SubsetSelection,
    select_by_filter,
    select_by_lasso,
    select_by_search,
)
from loanwright.selection.options import Criterion, FilterThresholds, SelectionMethod, SelectOptions
from loanwright.selection.report import build_selection_report, build_selection_summary
from loanwright.selection.results import CRITERION_NAMES, SelectionStatistics
from loanwright.selection.stability import TimePeriods, check_columns

_MAX_LEVELS = 100
_UNPROVEN_WARNING = (
    "The exact search reached its limit of work. These subsets are the best that it and the "
    "stepwise searches found, but are not proven best. Fewer candidates would allow a proof."
)
_WIDE_TABLE_WARNING = (
    "There are too few rows to fit every candidate, so the search stops at half as many terms as "
    "rows. On such a table only cross-validation is a valid criterion."
)


class SelectResults(SelectionStatistics, DataclassResult):
    """The result of `select`. Its attributes are the keys of `results.json`."""

    command = "select"
    build_report = build_selection_report
    build_summary = build_selection_summary


def select(
    table: Source,
    target: str,
    *,
    method: SelectionMethod = "stable",
    criterion: Criterion | None = None,
    interactions: bool = False,
    rule: PenaltyRule = "1se",
    bad: object = None,
    time: str | None = None,
    group: str | None = None,
    weight: str | None = None,
    keep: Sequence[str] = (),
    drop: Sequence[str] = (),
    folds: int | None = None,
    max_p: float | None = None,
    min_v: float | None = None,
    max_correlation: float | None = None,
    max_pair_v: float | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
    **reading: Unpack[ReadKeywords],
) -> SelectResults:
    """Select the variables that predict `target`, and test the selection on held-out rows.

    Parameters
    ----------
    table : path or DataFrame
        The table.
    target : str
        The column to predict.
    method : {"stable", "best", "forward", "backward", "stepwise", "lasso"}, default "stable"
        The stable filter, a subset search or the lasso.
    criterion : {"bic", "aic", "adj-r2", "cv"}, optional
        Criterion of a search. By default bic, or cv if there are more terms than rows.
    interactions : bool, default False
        Whether to add the product of every pair to the candidates.
    rule : {"min", "1se"}, default "1se"
        Take the lasso penalty with the lowest loss, or the strongest within one standard error.
    bad : value or list of values, optional
        The target values that count as 1.
    time, group, weight : str, optional
        The columns that order the rows, that no split may separate, and that hold sampling
        weights. Each is inferred by default; pass "" for none.
    keep, drop : list of str, optional
        Columns to use even if they would be excluded, and columns to exclude.
    folds, max_p, min_v, max_correlation, max_pair_v : optional
        The settings of `StableFilter`, only for that method: by default 4, 0.05, 0.1, 0.6 and 0.5.
    seed : int, default 0
        Random seed.
    progress : callable, optional
        Called with the name of each stage.
    **reading
        The options of `read`.

    Returns
    -------
    SelectResults
        The `selected` variables, the `dropped` ones with reasons, and the `held_out` scores.

    Examples
    --------
    >>> import loanwright as lw
    >>> import numpy as np
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    >>> lw.select({"a": a, "b": b, "y": a + noise}, "y", method="forward").selected
    ['a']
    """
    options, read_options = parse_options(SelectOptions, locals())
    _check_options(options)
    progress("Reading the table")
    data = read_dataset(table, read_options, target, options)
    columns, unusable = _read_candidates(data)
    pool = build_candidates(columns, options.interactions)
    design = SamplingDesign(data.weight, data.groups)
    # Information criteria count rows, so the weights sum to the effective sample size.
    frequency = data.weight * design.compute_effective_share(data.y)
    sample = SelectionData(pool, pool.x, data.y, frequency, data.target.binary, data.groups)
    periods = TimePeriods.from_series(data.frame[data.time]) if data.time else None
    is_wide = len(pool.terms) > len(data.y) - 3
    criterion = options.criterion or ("cv" if method == "lasso" or is_wide else "bic")

    def select_subset(rows: Ints, train: SelectionData) -> SubsetSelection:
        if options.method == "lasso":
            return select_by_lasso(train, options.rule, options.seed)
        if options.method == "stable":
            year = periods.codes[rows] + 1 if periods else None
            train_columns = [column.take(rows) for column in columns]
            return select_by_filter(train, train_columns, year, options, options.seed)
        budget_share = 1.0 if train is sample else REPEAT_BUDGET_SHARE
        return select_by_search(train, options.method, criterion, options.seed, budget_share)

    with limit_blas_threads():
        progress("Selecting")
        selection = select_subset(np.arange(len(data.y)), sample)
        progress("Testing the selection on held-out rows")
        splits, held_out_on = make_holdout_splits(data, sample, options.seed)
        held_out = score_holdout(sample, splits, select_subset)
        fitter, subset = sample.create_fitter(sample.binary), selection.subset
        beta = fitter.fit_coefficients(subset) if selection.beta is None else selection.beta
        reasons = _explain_exclusions(sample, selection, options.method, criterion)
    selected = pool.sort_names(subset)
    slopes = {pool.terms[index]: float(beta[index + 1]) for index in fitter.get_columns(selected)}
    unsearched_loss = min(held_out[name].standing.loss for name in ("full", "unsearched"))
    selected_columns = [column for column in columns if column.name in selected]
    warnings = [_UNPROVEN_WARNING] * (not selection.proven)
    warnings += [_WIDE_TABLE_WARNING] * (is_wide and options.method not in ("stable", "lasso"))
    missing_notes = [
        f"{column.name}: missing values get a flag, which enters and leaves with it."
        for column in columns
        if not selection.trail and np.isnan(column.values).any()
    ]
    return SelectResults(
        target=data.target.name,
        binary=sample.binary,
        rows=len(data.y),
        method=options.method,
        criterion=None if selection.trail else criterion,
        selected=selected,
        dropped=unusable | reasons,
        by_size={size: pool.sort_names(names) for size, names in selection.by_size.items() if size},
        scores=selection.scores,
        r2_by_size=selection.r2,
        coefficients={"Intercept": float(beta[0])} | slopes,
        held_out=held_out,
        held_out_on=held_out_on,
        search_lost=held_out["chosen"].standing.loss > unsearched_loss * (1 + 1e-9),
        screened=None if selection.screened is None else pool.sort_names(selection.screened),
        cautions=warnings,
        trail=selection.trail,
        stability=check_columns(selected_columns, data.y, periods, design),
        penalty=selection.penalty,
        unusable=list(unusable),
        notes=data.notes + missing_notes,
        sources=select_paths(table),
    )


def _check_options(options: SelectOptions) -> None:
    criterion, method = OptionRef("criterion"), OptionRef("method")
    if options.method == "stable" and (options.criterion or options.interactions):
        unused = t"{criterion} or {OptionRef('interactions')}"
        raise LoanwrightError(t"The stable filter takes no {unused}. Choose another {method}.")
    if options.method == "lasso" and options.criterion not in (None, "cv"):
        raise LoanwrightError(t"The lasso's penalty is cross-validated. Omit {criterion}.")
    thresholds = options.model_fields_set & FilterThresholds.model_fields.keys()
    if options.method != "stable" and thresholds:
        stable = OptionRef("method", "stable")
        raise LoanwrightError(t"{OptionRef(min(thresholds))} is only for {stable}.")


def _read_candidates(data: Dataset) -> tuple[list[CandidateColumn], dict[str, str]]:
    columns, unusable = [], dict(data.dropped)
    for column in (CandidateColumn.from_series(data.frame[name]) for name in data.predictors):
        if len(column.levels or ()) > _MAX_LEVELS:
            unusable[column.name] = f"A category of over {_MAX_LEVELS} levels"
        elif _is_constant(column.values):
            unusable[column.name] = "Constant on the rows with a target"
        else:
            columns.append(column)
    if not columns:
        raise LoanwrightError(f"No column is left to predict {data.target.name!r} with.")
    return columns, unusable


def _is_constant(values: Floats) -> bool:
    """Return whether `values` are all equal or all missing."""
    return bool(values.min() == values.max() or np.isnan(values).all())


def _explain_exclusions(
    data: SelectionData, selection: SubsetSelection, method: SelectionMethod, criterion: Criterion
) -> dict[str, str]:
    """Return the reason why each unselected candidate is excluded."""
    if trail := selection.trail:
        return {name: verdict.sentence for name, verdict in trail.items() if not verdict.kept}
    excluded = [name for name in data.pool.groups if name not in selection.subset]
    if method == "lasso":
        return dict.fromkeys(excluded, "The lasso shrinks it to zero at the chosen penalty.")
    if criterion == "cv":
        return dict.fromkeys(excluded, "It is not in the best subset of the cross-validated size.")
    fitter, subset = data.create_fitter(data.binary and method != "best"), selection.subset
    deviances, score = fitter.evaluate_moves(subset, True), fitter.score(subset, criterion)
    prefix = (
        f"Adding it would worsen {CRITERION_NAMES[criterion]} by {'about ' * bool(fitter.rows)}"
    )
    reasons = dict.fromkeys(excluded, "The search did not reach it, though it might help slightly.")
    for name in excluded:
        width = fitter.count_columns((*subset, name))
        if (change := fitter.score_fit(deviances[name], width, criterion) - score) > 0:
            reasons[name] = f"{prefix}{format_significant(float(f'{change:.3g}'))}."
    return reasons
