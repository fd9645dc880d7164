"""`validate_scores`: test scores, PDs, grades and saved models on the same loans."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

from loanwright._runtime import limits
from loanwright._runtime.exceptions import ErrorCollector, LoanwrightError, OptionRef
from loanwright._runtime.files import PathLike
from loanwright._runtime.progress import Progress, ignore_progress
from loanwright.credit.options import PeriodLength
from loanwright.credit.related.sources import RelatedSources, list_related_paths
from loanwright.credit.roles import Role
from loanwright.credit.validation.options import Direction, ScoreKind, ValidationOptions
from loanwright.credit.validation.pipeline import run_validation
from loanwright.credit.validation.results import ValidationSummary
from loanwright.credit.validation.sample import ValidationSample, read_sample
from loanwright.credit.validation.saved_models import (
    ModelSources,
    load_tape_model,
    name_models,
    score_model,
)
from loanwright.credit.validation.thresholds import read_validation_settings
from loanwright.io.names import require_column
from loanwright.io.options import ReadKeywords, ReadOptions, parse_options
from loanwright.io.reader import TypedTable, align_names, convert_table
from loanwright.io.sources import Source, open_source, select_paths
from loanwright.reporting.blocks import Page
from loanwright.reporting.result import DataclassResult
lazy from loanwright.credit.scoring.model import ScoringModel
lazy from loanwright.credit.validation.report import build_validation_report

_SCORE_KEYWORDS = ("kind", "higher", "order", "missing")


@dataclass(frozen=True, repr=False, kw_only=True)
class ValidationResults(ValidationSummary, DataclassResult):
    command = "validate"

    sources: list[Path] = field(repr=False)

    def build_report(self) -> Page:
        return build_validation_report(self)


def validate_scores(
    loans: Source,
    *,
    score: str | Sequence[str] | None = None,
    model: ModelSources | None = None,
    target: str | None = None,
    bad: object = None,
    good: object = None,
    running: object = None,
    ignore: object = None,
    weight: str | None = None,
    roles: Mapping[str, str] | None = None,
    kind: Mapping[str, ScoreKind] | None = None,
    higher: Mapping[str, Direction] | None = None,
    order: Mapping[str, Sequence[str]] | None = None,
    missing: Mapping[str, Sequence[float | str]] | None = None,
    by: str | Sequence[str] | None = None,
    protected: str | Sequence[str] | None = None,
    period: PeriodLength | None = None,
    approval_rate: float = 0.8,
    window: int | None = None,
    as_of: dt.date | str | None = None,
    reference: Source | None = None,
    settings: PathLike | Mapping[str, Any] | None = None,
    using: str | None = None,
    rename: Mapping[str, str] | None = None,
    related: RelatedSources | None = None,
    progress: Progress = ignore_progress,
    **reading: Unpack[ReadKeywords],
) -> ValidationResults:
    """Test points, PDs, grades and saved models on the same loans.

    Parameters
    ----------
    loans : path or DataFrame
        Loans with outcomes, and the scores or the models' inputs.
    score : str or list of str, optional
        Columns of points, PDs or grades. The first is the incumbent of the swap sets.
    model : path, ScoringModel, or a list or dict of them, optional
        Saved models. A dict names them.
    target : str, optional
        The outcome. By default, the first model's, or found by its name.
    bad, good, running, ignore : value or list, optional
        The values of the target that mean default, repaid, active, and a row to leave out.
    weight : str, optional
        Sampling weights. By default, found by their name.
    roles : dict, optional
        Column names by role, such as "issued" and "borrower". An empty name turns a role off.
    kind : dict, optional
        "points", "pd", "percent" or "grade" for a score. By default, inferred.
    higher : dict, optional
        "safer" or "riskier" for a score. By default, inferred from the outcomes.
    order : dict, optional
        A score's grades, safest first, if their labels do not show the order.
    missing : dict, optional
        A score's codes that mean no score. By default, detected.
    by : str or list of str, optional
        Columns to segment by. By default, the grade.
    protected : str or list of str, optional
        Columns to test fairness by, besides those that are detected.
    period : {"month", "quarter", "year"}, optional
        The length of an issue period. By default, the shortest that gives at most 36.
    approval_rate : float, default 0.8
        The share that each score approves, for swap sets and fairness.
    window : int, optional
        For a book with active loans, the months of default that the PDs cover.
    as_of : date or str, optional
        The date on which the file was exported.
    reference : path or DataFrame, optional
        The development sample, with the `score` columns, for their stability.
    settings : path or dict, optional
        The thresholds: a TOML file, or its content.
    using : {"logit", "scorecard", "boosting", "ensemble"}, optional
        The PD model of each saved model. By default, the one that its study selected.
    rename : dict, optional
        A model's input name for each column that the file names differently.
    related : list or dict of path or DataFrame, optional
        The related tables that the models were trained with.
    progress : callable, optional
        Called with the name of each stage.
    **reading
        The options of `read`.

    Returns
    -------
    ValidationResults
        The `scores` by name, their paired `differences`, the `swap_sets` and the worst `light`.

    Examples
    --------
    >>> import loanwright as lw
    >>> loans = lw.generate_loans(3000).loans
    >>> result = lw.validate_scores(loans, score=["bureau_score", "grade"])
    >>> result.scores["bureau_score"].higher, result.scores["grade"].auc > 0.6
    ('safer', True)
    """
    options, read_options = parse_options(ValidationOptions, locals())
    thresholds = read_validation_settings(settings)
    model_sources = name_models(model, options.score)
    if not options.score and not model_sources:
        raise LoanwrightError(
            t"Name what to test, with {OptionRef('score', 'COL')} or "
            t"{OptionRef('model', 'model.json')}."
        )
    limits.VALIDATED_SCORES.check(len(options.score) + len(model_sources), "This validation")
    models = {name: load_tape_model(source) for name, source in model_sources.items()}
    for name in options.rename.values():
        require_column(name, {x for item in models.values() for x in item.column_names}, "input")
    progress("Reading the file")
    raw = open_source(loans, read_options)
    options = _resolve_score_names(options, raw.frame.columns)
    sample = read_sample(raw, list(models.values()), options, read_options)
    del raw
    development = (
        None if reference is None else _read_reference(reference, sample, options, read_options)
    )
    progress("Testing the scores")
    inputs = loans, related, sample, options, read_options
    scored = {name: score_model(item, *inputs) for name, item in models.items()}
    summary = run_validation(sample, scored, development, options, thresholds)
    files = [item for item in model_sources.values() if not isinstance(item, ScoringModel)]
    sources = [*select_paths(loans, reference, settings, *files), *list_related_paths(related)]
    notes = [*summary.notes, *_list_reading_notes(sample, options)]
    return ValidationResults(**vars(replace(summary, notes=notes)), sources=sources)


def _resolve_score_names(options: ValidationOptions, columns: Sequence[str]) -> ValidationOptions:
    """Return `options` with the file's own spelling of each score."""
    errors, names = ErrorCollector(), dict[str, None]()
    for name in options.score:
        with errors.collect():
            names[require_column(name, columns)] = None
    errors.raise_if_any()
    keyed = {
        keyword: {
            require_column(name, names, "score"): value
            for name, value in getattr(options, keyword).items()
        }
        for keyword in _SCORE_KEYWORDS
    }
    return options.replace(score=list(names), **keyed)


def _read_reference(
    source: Source, sample: ValidationSample, options: ValidationOptions, reading: ReadOptions
) -> TypedTable:
    if not options.score:
        raise LoanwrightError(
            t"{OptionRef('reference')} is for columns of scores. A model is compared with its "
            t"own training loans."
        )
    names = [*options.score, *filter(None, [sample.book.roles.get(Role.WEIGHT)])]
    raw = align_names(open_source(source, notation := reading.extract_notation()), names)
    for name in options.score:
        require_column(name, raw.frame.columns, f"column of {raw.origin.name} named")
    return convert_table(raw, notation, sample.book.table.rules, names)


def _list_reading_notes(sample: ValidationSample, options: ValidationOptions) -> list[str]:
    """Return the notes on the columns that were used. Another could quote a private value."""
    table, roles = sample.book.table, sample.book.roles
    used = {*options.score, *map(roles.get, (Role.TARGET, Role.ISSUED, Role.WEIGHT))}
    notes = [f"{name}: {note}." for name, note in table.column_notes.items() if name in used]
    return [*table.layout_notes, *notes]
