"""`study`: from a raw loan file to a report and a scoring model."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright._runtime.files import PathLike
from loanwright._runtime.progress import Progress, ignore_progress
from loanwright.credit.book.book import LoanBook
from loanwright.credit.book.economy import read_macro
from loanwright.credit.book.loading import load_book
from loanwright.credit.history.roles import is_history
from loanwright.credit.options import RejectMethod, RejectOptions, SampleName
from loanwright.credit.output import StudyResults
from loanwright.credit.pipeline import run_stages
from loanwright.credit.related.features import add_related_features, register_sources
from loanwright.credit.related.sources import RelatedSources
from loanwright.credit.settings import StudySettings, read_settings
from loanwright.distributions import Head
from loanwright.io.batches import open_batches
from loanwright.io.options import ReadKeywords, select_options
from loanwright.io.sources import Source, open_source, select_paths
from loanwright.models.linear.solver import limit_blas_threads
from loanwright.models.neural.training import check_neural_extra
from loanwright.training.registry import PdModelName
lazy from loanwright.credit.history.loading import LoadedHistory, load_history
lazy from loanwright.credit.history_pipeline import run_history_stages
lazy from loanwright.credit.pack.document import load_template

type SettingsTable = Mapping[str, Any]


def study(
    loans: Source,
    *,
    related: RelatedSources | None = None,
    history: Source | None = None,
    macro: Source | None = None,
    rejected: Source | None = None,
    target: str | None = None,
    bad: object = None,
    good: object = None,
    running: object = None,
    ignore: object = None,
    roles: Mapping[str, str] | None = None,
    keep: Sequence[str] | str = (),
    drop: Sequence[str] | str = (),
    variables: Sequence[str] | str = (),
    as_of: dt.date | str | None = None,
    holdout: float | dt.date | str | None = None,
    out_of_time: float | dt.date | str | None = None,
    sample: str | None = None,
    sample_values: Mapping[str, SampleName] | None = None,
    where: str | None = None,
    window: int | None = None,
    lag: int | None = None,
    collection: int | None = None,
    using: PdModelName | None = None,
    refit: bool | None = None,
    net: Sequence[Head] | Head = (),
    reject_method: RejectMethod | None = None,
    reject_multiplier: float | None = None,
    reject_share: float | None = None,
    reject_rename: Mapping[str, str] | None = None,
    hurdle: float | None = None,
    servicing: float | None = None,
    gain: float | None = None,
    loss: float | None = None,
    correlation: float | None = None,
    confidence: float | None = None,
    scenarios: int | None = None,
    stress: float | None = None,
    protected_age: int | None = None,
    segments: Sequence[str] | str = (),
    words: SettingsTable | None = None,
    derived: SettingsTable | None = None,
    components: SettingsTable | None = None,
    selection: SettingsTable | None = None,
    scorecard: SettingsTable | None = None,
    bins: SettingsTable | None = None,
    signs: SettingsTable | None = None,
    inputs: SettingsTable | None = None,
    macro_signs: SettingsTable | None = None,
    reasons: SettingsTable | None = None,
    learners: SettingsTable | None = None,
    seed: int | None = None,
    settings: PathLike | None = None,
    document: bool = False,
    template: PathLike | None = None,
    progress: Progress = ignore_progress,
    **reading: Unpack[ReadKeywords],
) -> StudyResults:
    """Model the PD, EAD, LGD, returns and portfolio risk of a book of loans.

    An option that is None takes its value from the `study.toml`, if there is one, and otherwise
    the default below.

    Parameters
    ----------
    loans : path or DataFrame
        The loan tape, a history with one row for each loan and period, or a `study.toml` that
        names one.
    history : path or DataFrame, optional
        The history of the tape's loans.
    macro : path or DataFrame, optional
        A `date`, and a column for each economic series.
    rejected : path or DataFrame, optional
        The rejected applicants. The PD models are then fitted with their inferred outcomes.
    related : list or dict of path or DataFrame, optional
        Tables such as customers, earlier loans or transactions, to join or aggregate as of each
        loan's date. A dict gives their names.
    target : str, optional
        The column of outcomes. By default, inferred.
    bad, good, running, ignore : value or list of values, optional
        The values of the target that mean default, repaid, active, and exclude the row.
    roles : dict, optional
        The column of each role. An empty name disables the role.
    keep, drop : list of str, optional
        Columns that the PD models must use even if they would be excluded, and columns to exclude.
    variables : list of str, optional
        Exactly the variables of the scorecard and the other PD models. By default, selected.
    as_of : date or str, optional
        The date on which the file was exported. By default, inferred.
    holdout : float, date or "none", default 0.25
        The share of the loans to hold out, or the first issue date of the holdout.
    out_of_time : float or date, optional
        The share or the first issue date of the latest loans, which are also held out. `holdout`
        is then a random share of the earlier loans.
    sample : str, optional
        The column that marks the training, test and out-of-time rows, in place of `holdout`.
    sample_values : dict, optional
        The meaning of values of `sample`: "train", "test", "out_of_time" or "excluded".
    where : str, optional
        The condition that a row must meet to be studied, such as "amount >= 500".
    window, lag, collection : int, optional
        The performance window, booking lag and workout period of an open book, in months.
        By default, estimated.
    using : {"logit", "scorecard", "boosting", "ensemble"}, optional
        The PD model to build on. By default, selected by cross-validation.
    refit : bool, default True
        Whether `model` is refitted on all rows. If False, it is exactly `tested_model`.
    net : list of {"sinh-arcsinh", "normal", "student-t"}, optional
        The heads of the neural networks of return to fit. They need the `neural` extra.
    reject_method : {"fuzzy", "parcelling", "reweighting"}, default "fuzzy"
        The method of reject inference.
    reject_multiplier : float, default 1.5
        The default rate of the rejects, as a multiple of what the booked loans predict for them.
    reject_share : float, optional
        The share of all applicants who were rejected. By default, from the rows and weights.
    reject_rename : dict, optional
        The loans' name for each column that the rejected applicants name differently.
    hurdle : float, default 0.06
        The annual discount rate.
    servicing : float, default 0
        The servicing cost, as a share of receipts.
    gain, loss : float, optional
        The lifetime gain on a repaid loan and the loss on a default, as shares of the amount,
        for a file that lacks them.
    correlation : float, optional
        The asset correlation. By default, estimated from the vintages.
    confidence : float, default 0.99
        The confidence level of the value at risk.
    scenarios : int, default 10000
        Number of simulated scenarios.
    stress : float, default 2
        The factor that multiplies the odds of default and divides recoveries under stress.
    protected_age : int, default 62
        The age from which nobody scores worse than a younger applicant; 0 disables this.
    segments : list of str, optional
        The columns to validate by. By default, the grade and the term.
    macro_signs : dict, optional
        1 for a series with which default should rise, -1 if it should fall, and 0 if either. By
        default, from its name.
    signs : dict, optional
        1 for a variable with which risk must rise, -1 if it must fall, and 0 if it may oppose its
        own trend.
    inputs : dict, optional
        By column, the treatment of `missing` and `unseen` values, its `range`, and the treatment
        of values `out_of_range`.
    words, derived, components, selection, scorecard, bins, reasons, learners : dict, optional
        The tables of `study.toml` with these names.
    seed : int, default 0
        Random seed.
    settings : path, optional
        A `study.toml` to apply to `loans`. The other options override it.
    document : bool, default False
        Whether `save` also writes `model.docx`, for a model committee. It needs the `documents`
        extra.
    template : path, optional
        The .docx or .dotx file on which to write that document. It implies `document`.
    progress : callable, optional
        Called with the name of each stage.
    **reading
        The options of `read`.

    Returns
    -------
    StudyResults
        The sections of `results.json` as attributes, and the `model`. `save` writes the files.

    Examples
    --------
    >>> import loanwright as lw
    >>> result = lw.study(lw.generate_loans(1000).loans, using="scorecard")
    >>> result.default.chosen, result.portfolio.loans
    ('scorecard', 1000)
    """
    arguments = locals() | dict.fromkeys(["reading", "related", "history", "macro", "rejected"])
    overrides = select_options(StudySettings, arguments) | {"target": target}
    is_toml = isinstance(loans, str | Path) and Path(loans).suffix.lower() == ".toml"
    settings_file = Path(str(loans if is_toml else settings)) if is_toml or settings else None
    stored = read_settings(settings_file) if settings_file else StudySettings()
    if is_toml:
        if not stored.file:
            raise LoanwrightError(f'{settings_file} names no file. Add file = "loans.csv" to it.')
        loans = stored.file
    requested, sources = register_sources(stored.with_overrides(overrides | reading), related)
    if requested.net:
        check_neural_extra()
    has_document = document or template is not None
    word_template = load_template(template) if has_document else None
    # A file that is passed replaces the stored one, and a frame has no path to store.
    history = requested.history if history is None else history
    macro = requested.macro if macro is None else macro
    rejected = requested.rejected if rejected is None else rejected
    files = {"history": history, "macro": macro, "rejected": rejected}
    requested = requested.model_copy(update={key: _get_path(file) for key, file in files.items()})
    if rejected is None:
        for name in filter(lambda name: arguments[name], RejectOptions.model_fields):
            raise LoanwrightError(t"{OptionRef(name)} needs {OptionRef('rejected', 'FILE')}.")
    progress("Reading the file")
    series = None if macro is None else read_macro(macro, requested.reading.extract_notation())
    loaded = _load_loans(loans, history, requested, progress)
    book, resolved = loaded if isinstance(loaded, tuple) else (loaded.book, loaded.settings)
    if rejected is not None and not isinstance(loaded, tuple):
        raise LoanwrightError(
            t"{OptionRef('rejected')} is for an application model, and a history gives a "
            t"behavioural one. Omit it, or study the tape alone."
        )
    notation = requested.reading.extract_notation()
    applicants = None if rejected is None else open_source(rejected, notation)
    features = add_related_features(book.table, book.roles, resolved, sources, progress)
    book = book.replace(table=features.tape)
    with limit_blas_threads():
        if isinstance(loaded, tuple):
            sections = run_stages(book, features.settings, progress, series, applicants)
        else:
            panel = loaded.panel.add_loan_columns(features.columns)
            loaded = replace(loaded, book=book, panel=panel, settings=features.settings)
            sections = run_history_stages(loaded, series, progress)
    sections = sections.attach_related(features).apply_treatments().link_models()
    is_changed = requested != stored or not is_toml
    return StudyResults(
        **vars(sections),
        settings_file=settings_file,
        settings_changed=is_changed,
        has_document=has_document,
        template=word_template,
    )


def _get_path(source: Source | None) -> str | None:
    return next((str(path.resolve()) for path in select_paths(source)), None)


def _load_loans(
    loans: Source, history: Source | None, settings: StudySettings, progress: Progress
) -> tuple[LoanBook, StudySettings] | LoadedHistory:
    reading, tape = settings.reading, None
    settings = settings.model_copy(update={"file": _get_path(loans)})
    if history is not None:
        tape = open_source(loans, reading)
        batches = open_batches(history, reading.extract_notation())
    elif not is_history(batches := open_batches(loans, reading), settings.roles):
        return load_book(batches.read_whole(), settings)
    if settings.net:
        raise LoanwrightError(
            t"{OptionRef('net')} predicts a tape's returns. Omit it for a history."
        )
    return load_history(batches, tape, settings, progress)
