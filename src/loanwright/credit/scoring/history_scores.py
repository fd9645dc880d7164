"""The outputs of `score` for a history's loans."""

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import make_unknown_choice_error
from loanwright.credit.history.panel import State, label_states
from loanwright.credit.model import CreditModel
from loanwright.credit.options import ScoreOptions
from loanwright.credit.scoring.histories import CurrentLoans
from loanwright.credit.survival.dynamic_projection import MAX_MONTH_COUNT
from loanwright.credit.survival.macro import MacroShifts
from loanwright.io.rows import get_numbers_or_nan, to_month_index


def score_current_loans(
    model: CreditModel, loans: CurrentLoans, options: ScoreOptions
) -> pl.DataFrame:
    """Return a row for each loan. One in default has PDs of 1, and one off the book has none."""
    is_open = loans.exclusion.is_null().to_numpy()
    numbers = {"pd": get_numbers_or_nan(loans.scores, "pd")}
    if options.has_output("remaining"):
        numbers |= _project_remaining_pds(model, loans)
    numbers = {name: np.where(loans.state == State.DEFAULT, 1, pd) for name, pd in numbers.items()}
    if model.history and model.history.workouts:
        numbers["lgd"] = loans.lgd
    labels = label_states(loans.state)
    frame = pl.DataFrame({"id": loans.ids, "status": loans.exclusion.fill_null(labels)})
    frame = frame.with_columns(
        *(
            pl.Series(name, np.where(is_open, x, np.nan), nan_to_null=True)
            for name, x in numbers.items()
        ),
        *loans.scores.drop("pd"),
    )
    if unknown := [name for name in options.outputs if name not in frame]:
        raise make_unknown_choice_error("score", unknown[0], frame.columns)
    return frame.select(
        name for name in frame.columns if name in ("id", *(options.outputs or [name]))
    )


def _project_remaining_pds(model: CreditModel, loans: CurrentLoans) -> dict[str, Floats]:
    """Return the PDs of a provision with no scenario."""
    assert model.history and model.macro
    projection = loans.build_projection(model.history.hazards)
    shifts = model.macro.compute_shifts(None, to_month_index(loans.as_of), MAX_MONTH_COUNT)
    sums, _ = projection.sum_losses(MacroShifts(*(shift[None] for shift in shifts)))
    return {"remaining_pd": sums.pd_lifetime[0], "remaining_pd_12m": sums.pd_12m[0]}
