"""Compare simple and flexible models by cross-validation."""

from collections.abc import Sequence
from itertools import count
from typing import Unpack

import numpy as np

from loanwright._runtime.arrays import Ints
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count
from loanwright._runtime.parallel import parallel_map
from loanwright._runtime.progress import Progress, ignore_progress
from loanwright.evaluation.comparison import CrossValidationScore
from loanwright.evaluation.cross_validation import cross_validate
from loanwright.evaluation.importance import compute_permutation_importance
from loanwright.evaluation.splits import Split
from loanwright.features.recipe import RecipeTerm
from loanwright.features.variables import Variable
from loanwright.io.names import split_words
from loanwright.io.options import ReadKeywords, parse_options
from loanwright.io.sources import Source, select_paths
from loanwright.models.learner import Learner
from loanwright.models.linear.solver import limit_blas_threads
from loanwright.models.link import InverseLink
from loanwright.models.trees.learners import DEPTHS, TruncatedTree
from loanwright.regression.comparison_statistics import (
    ComparedModel,
    ComparisonStatistics,
    FoldSize,
    VariableImportance,
)
from loanwright.regression.fold_fits import (
    IMPORTANCE_ROWS,
    FoldFit,
    FoldResult,
    evaluate_fold,
)
from loanwright.regression.options import CompareOptions
from loanwright.regression.report.comparison import (
    build_comparison_report,
    build_comparison_summary,
)
from loanwright.regression.split_scheme import SplitScheme
from loanwright.reporting.formatting import format_percent, format_significant
from loanwright.reporting.result import DataclassResult
from loanwright.screening.dataset import Dataset, read_dataset
from loanwright.training.data import TrainingData
from loanwright.training.ensemble import choose_model
from loanwright.training.registry import LearnerConfig, create_learners

_RULES_DEPTH = 4


class ComparisonResults(ComparisonStatistics, DataclassResult):
    """The result of `compare`. Its attributes are the keys of `results.json`."""

    command = "compare"
    build_report = build_comparison_report
    build_summary = build_comparison_summary


def compare(
    table: Source,
    target: str,
    *,
    bad: object = None,
    time: str | None = None,
    group: str | None = None,
    weight: str | None = None,
    gap: int = 0,
    folds: int = 5,
    keep: Sequence[str] = (),
    drop: Sequence[str] = (),
    seed: int = 0,
    progress: Progress = ignore_progress,
    **reading: Unpack[ReadKeywords],
) -> ComparisonResults:
    """Cross-validate models from the null model to boosting, and an ensemble of several.

    Parameters
    ----------
    table : path or DataFrame
        The table.
    target : str
        The column to predict.
    bad : value or list of values, optional
        The target values that count as 1.
    time, group, weight : str, optional
        The columns that order the rows, that no split may separate, and that hold sampling
        weights. Each is inferred by default; pass "" for none.
    gap : int, default 0
        Distinct times to skip before each test window.
    folds : int, default 5
        Number of folds.
    keep, drop : list of str, optional
        Columns to use even if they would be excluded, and columns to exclude.
    seed : int, default 0
        Random seed.
    progress : callable, optional
        Called with the name of each stage.
    **reading
        The options of `read`.

    Returns
    -------
    ComparisonResults
        The metrics of all `models`, the `chosen` one, and each variable's `importance`.

    Examples
    --------
    >>> import loanwright as lw
    >>> import numpy as np
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> result = lw.compare({"x": x, "y": 2 * x + noise}, "y", folds=2)
    >>> result.models["linear"].test["r2"] > 0.7
    True
    """
    options, read_options = parse_options(CompareOptions, locals())
    progress("Reading the table")
    data = read_dataset(table, read_options, target, options, keeps_codes=True)
    (scheme, splits), training_data = _plan_splits(data, options), _build_training_data(data)
    learners, fold_numbers = create_learners("compare", LearnerConfig(options.seed)), count(1)

    def run_fold(train: Ints, test: Ints) -> FoldResult:
        progress(f"Comparing: fold {next(fold_numbers)} of {len(splits)}")
        inner_splits = scheme.take(train).make_inner_splits()
        return evaluate_fold(training_data, learners, (train, test), inner_splits)

    with limit_blas_threads():
        results = cross_validate(run_fold, splits, training_data.max_threads)
        fits = {name: [result.fits[name] for result in results] for name in learners}
        losses = {name: np.concatenate([fit.test_losses for fit in fits[name]]) for name in fits}
        test_rows = np.concatenate([test for _, test in splits])
        scores, chosen = choose_model(losses, data.weight[test_rows], scheme.units[test_rows])
        last = results[-1]
        progress("Measuring importance")
        importance = _compute_importance(last, chosen, options.seed)
    curve = np.mean([result.depth_losses for result in results], axis=0)
    return ComparisonResults(
        target=data.target.name,
        binary=data.target.binary,
        rows=len(data.y),
        split=scheme.kind,
        time=data.time,
        group=data.group,
        gap=options.gap,
        folds=[FoldSize(len(train), len(test)) for train, test in splits],
        chosen=chosen,
        models={name: _summarise_fits(learners[name], fits[name], scores[name]) for name in fits},
        importance=importance,
        rules=_format_rules(
            last.fits["tree"].model, last.recipe.terms["trees"], data.target.binary
        ),
        depth_curve={"depth": list(DEPTHS), "train": curve[0].tolist(), "test": curve[1].tolist()},
        dropped=data.dropped,
        notes=data.notes,
        sources=select_paths(table),
    )


def _build_training_data(data: Dataset) -> TrainingData:
    def create_variable(name: str) -> Variable:
        if data.is_category(name):
            return Variable(name, "category")
        codes = data.table.rules[name].special_codes
        return Variable(name, "number", ("number", name), special_values=codes)

    variables = [create_variable(name) for name in sorted(data.predictors, key=split_words)]
    link = InverseLink.create_unbounded(data.target.binary)
    return TrainingData(
        data.frame, data.y, data.weight, link, variables, reshape=False, groups=data.groups
    )


def _plan_splits(data: Dataset, options: CompareOptions) -> tuple[SplitScheme, list[Split]]:
    for name in filter(None, (data.time, options.group and data.group)):
        if missing_count := data.frame[name].null_count():
            raise LoanwrightError(
                f"{name!r} is missing on {format_count(missing_count, 'row')}, which cannot be "
                "assigned to a fold."
            )
    if data.time and data.is_category(data.time):
        raise LoanwrightError(f"The time column {data.time!r} must be a date or a number.")
    if options.gap and not data.time:
        raise LoanwrightError(
            t"{OptionRef('gap')} needs a time column. Name it with {OptionRef('time', 'COL')}."
        )
    period = data.encode_levels(data.time) if data.time else None
    scheme = SplitScheme(data.y, data.target.binary, period, data.groups, options.gap, options.seed)
    splits = [
        split
        for split in scheme.make_splits(options.folds)
        if scheme.take(split[0]).make_inner_splits()
    ]
    if len(splits) < 2:
        raise LoanwrightError(
            t"The {scheme.kind} split leaves fewer than two usable folds. It needs more rows, "
            t"more distinct times or groups, or a smaller {OptionRef('gap')}. With both "
            t"{OptionRef('time')} and {OptionRef('group')}, a group that is tested is never "
            t"trained on."
        )
    return scheme, splits


def _summarise_fits(
    learner: Learner, fits: Sequence[FoldFit], score: CrossValidationScore
) -> ComparedModel:
    """Average the metrics over `fits`, and report what tuning chose on the last fold."""
    train, train_errors = _average_metrics([fit.train_metrics for fit in fits])
    test, test_errors = _average_metrics([fit.test_metrics for fit in fits])
    settings = fits[-1].learner.settings
    tuned = {key: value for key, value in settings.items() if value != learner.settings.get(key)}
    return ComparedModel(train, test, train_errors, test_errors, score, tuned)


def _average_metrics(folds: list[dict[str, float]]) -> tuple[dict[str, float], dict[str, float]]:
    """Return each metric's mean and standard error over the `folds` on which it is finite."""
    means, errors = {}, {}
    for key in folds[0]:
        values = [fold[key] for fold in folds if np.isfinite(fold[key])]
        means[key] = float(np.mean(values)) if values else np.nan
        errors[key] = float(np.std(values, ddof=1) / len(values) ** 0.5) if values[1:] else np.nan
    return means, errors


def _compute_importance(fold: FoldResult, chosen: str, seed: int) -> dict[str, VariableImportance]:
    def compute_increases(fit: FoldFit) -> dict[str, float]:
        if not fit.view:
            return {}
        sample, groups = fit.test_sample, fold.recipe.group_terms(fit.view)
        repeats = int(np.clip(IMPORTANCE_ROWS // len(sample.y), 1, 5))
        return compute_permutation_importance(
            lambda x: -sample.compute_mean_loss(fit.model.predict(x)),
            sample.x,
            groups,
            repeats,
            seed,
        )

    fits = [fold.fits[name] for name in dict.fromkeys(["forest", chosen])]
    increases = parallel_map(compute_increases, fits)
    shares = fits[0].model.compute_impurity_shares(len(fold.recipe.terms["trees"]))
    importance = {
        name: VariableImportance(
            float(shares[columns].sum()), increases[0][name], increases[-1].get(name, 0.0)
        )
        for name, columns in fold.recipe.group_terms("trees").items()
    }
    ranked = sorted(importance.items(), key=lambda item: (-item[1].permutation, -item[1].impurity))
    return dict(ranked)


def _format_rules(
    model: TruncatedTree, terms: Sequence[RecipeTerm], binary: bool, node: int = 0, level: int = 0
) -> list[str]:
    """Return the top levels of the tree below `node` as indented lines."""
    tree, lines = model.tree, []
    if tree.left[node] == node or level == min(model.depth, _RULES_DEPTH):
        return []
    term, cut = terms[tree.term[node]], tree.threshold[node]
    conditions = f"{term.name} ≤ {cut:,.6g}", f"{term.name} > {cut:,.6g}"
    if not (term.ordered or term.is_level_rank):
        label = term.name[len(term.variable) :].lstrip(" =:")
        conditions = f"{term.variable} is not {label}", f"{term.variable} is {label}"
    for child, condition in enumerate(conditions, int(tree.left[node])):
        mean = (format_percent if binary else format_significant)(tree.mean[child].item())
        lines.append(f"{'    ' * level}{condition}: {mean} ({tree.row_count[child]:,.0f} rows)")
        lines += _format_rules(model, terms, binary, child, level + 1)
    return lines
