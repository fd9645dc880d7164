"""The public `score` function, which takes a model or its file."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import polars as pl

from loanwright._runtime.files import PathLike
from loanwright.credit.options import ScoreOptions
from loanwright.credit.related.sources import RelatedSources
from loanwright.credit.scoring.model import ScoringModel
from loanwright.credit.scoring.stored import resolve_model
from loanwright.io.options import ReadKeywords, select_options
from loanwright.io.sources import Source


def score(
    model: PathLike | ScoringModel,
    applicants: Source,
    *,
    related: RelatedSources | None = None,
    history: Source | None = None,
    using: str | None = None,
    returns: str | None = None,
    quantiles: Sequence[int] | None = None,
    months: Sequence[int] | int | None = None,
    only: Sequence[str] | str | None = None,
    reason_codes: bool = False,
    as_of: dt.date | str | None = None,
    rename: Mapping[str, str] | None = None,
    trust_scale: bool = False,
    **reading: Unpack[ReadKeywords],
) -> pl.DataFrame:
    """Score applicants with a study's model.

    Parameters
    ----------
    model : path or ScoringModel
        The model, or its `model.json`.
    applicants : path, DataFrame or dict
        The applicants. One applicant may be a dict of values.
    related : list or dict of path or DataFrame, optional
        The related tables that the model was trained with, in any order. A dict names them.
    history : path or DataFrame, optional
        For a model of histories: the history, if `applicants` is its tape and not the history.
    using : {"logit", "scorecard", "boosting", "ensemble"}, optional
        The PD model. By default, the one that the study selected.
    returns : str, optional
        The return model: "mixture", the default, or the head of a fitted neural network.
    quantiles : list of int, optional
        Percentiles of the return distribution. By default, 5, 10, 50, 90 and 95.
    months : list of int, optional
        Horizons of the PD curve, besides 12 months.
    only : str or list of str, optional
        The outputs to compute. By default, all.
    reason_codes : bool, default False
        Whether to add a stable code for each reason, as `reason_code_1` to `reason_code_4`.
    as_of : date or str, optional
        The date on which the file was exported, and the issue date of rows with none.
    rename : dict, optional
        The model's input name for each column that the file names differently.
    trust_scale : bool, default False
        Whether to accept a column that is empty or of an unusual magnitude.
    **reading
        The options of `read`.

    Returns
    -------
    polars.DataFrame
        One row for each applicant, in order: `id`, `pd`, `score` and the other outputs that the
        model supports. Notes on the file are logged as warnings.

    Examples
    --------
    >>> import loanwright as lw
    >>> loans = lw.generate_loans(1000).loans
    >>> lw.score(lw.study(loans).model, loans[:5], only=["pd", "score"]).shape
    (5, 3)
    """
    options: Any = select_options(ScoreOptions, locals()) | reading
    options |= {"related": related, "history": history}
    return resolve_model(model).score(applicants, **options)
