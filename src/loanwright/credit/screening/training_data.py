"""Screen a book's columns, and build the training data of the PD models."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright.credit.book.book import LoanBook
from loanwright.credit.sample.holdout import SampleSplit
from loanwright.credit.sample.performance_window import PerformanceWindow
from loanwright.credit.screening.exclusions import screen_features
from loanwright.credit.screening.overrides import resolve_overrides
from loanwright.credit.screening.pairs import check_pairs
from loanwright.credit.screening.treatments import apply_treatments
from loanwright.credit.screening.variable_selection import StableFilterSelector
from loanwright.credit.screening.variables import define_variables, resolve_derived_features
from loanwright.credit.settings import StudySettings
from loanwright.models.link import InverseLink
from loanwright.training.data import TrainingData


class ScreeningResult(NamedTuple):
    data: TrainingData
    """The variables of every loan, with default as the outcome."""
    excluded: dict[str, str]
    """The reason for the exclusion of each column."""
    settings: StudySettings
    """The settings with their derived features, bins, reasons and segments resolved."""


def screen_book(
    book: LoanBook, window: PerformanceWindow, split: SampleSplit, settings: StudySettings
) -> ScreeningResult:
    """Exclude the unusable columns of `book`, and define variables from the training rows."""
    settings = settings.model_copy(update={"derived": resolve_derived_features(book, settings)})
    has_outcome = window.modelling_mask if window.history is None else book.is_closed
    train_book = book.take(split.train_mask & has_outcome)
    excluded = screen_features(book, train_book, book.take(~split.holdout_mask), settings)
    excluded |= exclude_sample_column(settings)
    data, settings = build_training_data(book, window, split, excluded, settings)
    return ScreeningResult(data, excluded, settings)


def exclude_sample_column(settings: StudySettings) -> dict[str, str]:
    if settings.sample in settings.keep:
        raise LoanwrightError(
            t"{OptionRef('keep')} cannot name {settings.sample!r}: it is the sample column."
        )
    return {settings.sample: "The sample column"} if settings.sample else {}


def build_training_data(
    book: LoanBook,
    window: PerformanceWindow,
    split: SampleSplit,
    excluded: Mapping[str, str],
    settings: StudySettings,
) -> tuple[TrainingData, StudySettings]:
    """Define variables from the columns that are not `excluded`, and resolve their settings."""
    train_book = book.take(split.train_mask)
    variables, left_out = define_variables(train_book, settings, excluded)
    if not variables and excluded:
        reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(excluded.items())[:8])
        raise LoanwrightError(
            t"No column is left to predict with. {reasons}. {OptionRef('keep')} overrides."
        )
    settings = resolve_overrides(settings, book, variables, excluded)
    codes = {name: bins.codes for name, bins in settings.bins.items()}
    variables = [replace(variable, codes=codes.get(variable.name)) for variable in variables]
    variables, inputs = apply_treatments(variables, train_book, settings)
    check_pairs(settings, variables)
    pins_card = settings.scorecard.base_points is not None or any(
        [
            *(bins.points for bins in settings.bins.values()),
            *(any(x.point_rules) for x in inputs.values()),
        ]
    )
    using = settings.using or ("scorecard" if pins_card else None)
    settings = settings.model_copy(update={"inputs": inputs, "using": using})
    data = TrainingData(
        book.frame,
        window.is_default.astype(float),
        book.weight,
        InverseLink(binary=True),
        variables,
        book.vintage,
        selector=StableFilterSelector(settings.selection, settings.seed),
        groups=book.groups,
        left_out=left_out,
    )
    return data, settings
