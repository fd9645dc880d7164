"""Export a PD model as one SELECT over the typed table."""

import datetime as dt
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from loanwright._runtime.atomic_write import write_atomically
from loanwright._runtime.exceptions import make_unknown_choice_error
from loanwright._runtime.files import PathLike
from loanwright._runtime.serialisation import validate_model
from loanwright.credit.options import ExportOptions
from loanwright.credit.scoring.model import ScoringModel
from loanwright.credit.scoring.query.outputs import build_query
from loanwright.credit.scoring.stored import resolve_model
from loanwright.features.sql import Dialect, SqlBuilder
from loanwright.io.options import select_options


def export(
    model: PathLike | ScoringModel,
    sql: Dialect,
    *,
    table: str = "loans",
    related: Mapping[str, str] | None = None,
    using: str | None = None,
    id_column: str | None = None,
    as_of: dt.date | str | None = None,
    only: Sequence[str] | str | None = None,
    out: PathLike | None = None,
) -> str:
    """Export a PD model as one SQL SELECT, which gives the same scores as `score`.

    Parameters
    ----------
    model : path or ScoringModel
        The model, or its `model.json`.
    sql : {"duckdb", "sqlite", "postgres", "spark"}
        The dialect.
    table : str, default "loans"
        The name of the typed table, as `inspect` writes it with this model.
    related : dict, optional
        The typed table for each of the model's related tables. By default, it has the same name.
    using : {"logit", "scorecard", "boosting", "ensemble"}, optional
        The PD model. By default, the one that the study selected.
    id_column : str, optional
        The column to return as `id`. By default, that of the study.
    as_of : date or str, optional
        The issue date of rows with none. By default, the day on which the query runs.
    only : str or list of str, optional
        The outputs besides `id`, such as "rating", "decision", "reasons", "reason_codes",
        "warnings" and "fingerprint". By default, "pd", "score" and any calibrated point of the
        PD curve.
    out : path, optional
        A file to which the query is also written, as UTF-8.

    Returns
    -------
    str
        The query.

    Examples
    --------
    >>> import loanwright as lw
    >>> model = lw.study(lw.generate_loans(1000).loans).model
    >>> model.fingerprint in lw.export(model, "postgres", only=["score", "decision"])
    True
    """
    options = validate_model(ExportOptions, select_options(ExportOptions, locals()))
    if sql not in get_args(Dialect):
        raise make_unknown_choice_error("SQL dialect", sql, get_args(Dialect))
    sources = [] if isinstance(model, ScoringModel) else [Path(model)]
    model = resolve_model(model)
    model.check_reads_tapes("exported as SQL")
    query = build_query(SqlBuilder(sql), model, options)
    # People read a scorecard or an equation. Pretty-printed trees would run to megabytes.
    is_pretty = not model.default.has_trees(using)
    text = _build_header(model, using)
    text += str(query.sql(dialect=sql, copy=False, pretty=is_pretty, max_text_width=100))
    if out:
        with write_atomically(Path(out), sources) as draft:
            draft.write_bytes(f"{text}\n".encode())
    return text


def _build_header(model: ScoringModel, using: str | None) -> str:
    """Return the comment that identifies the model. It holds no text of the user's."""
    name = model.resolve_pd_model(using)
    lines = [f"loanwright model {model.fingerprint}" + f" ({name})" * name.isidentifier()]
    if model.parent:
        lines.append(f"Derived from {model.parent}.")
    lines += model.describe_calibration()
    return "/* " + "\n   ".join(lines) + " */\n"
