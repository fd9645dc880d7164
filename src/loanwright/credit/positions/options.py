"""The options by which a book's open loans are read. This module imports no numerical library."""

from typing import Annotated

from pydantic import AfterValidator

from loanwright._runtime.options import CellValues, Day, RoleColumns, Syntax
from loanwright._runtime.serialisation import FrozenModel
from loanwright.credit.options import Months, Names, ScoreOptions


def _check_share(share: float) -> float:
    if not 0 <= share <= 1:
        raise ValueError(f"give a fraction from 0 to 1, such as 0.4 for 40%; got {share:g}")
    return share


Share = Annotated[float, AfterValidator(_check_share)]
_ColumnPairs = Annotated[dict[str, str], Syntax("FILE_COL=MODEL_COL", "pairs")]
ROLL_RATE_OPTIONS = {"behind": "early_roll_rate", "late": "late_roll_rate"}
"""The option that replaces each field of `RollRates`."""


class PositionOptions(FrozenModel):
    as_of: Day | None = None
    """Reporting date. By default, the file's latest."""
    life: Months | None = None
    """Remaining life of loans that have no maturity."""
    by: Names = ()
    """Also report by these columns."""
    refreshed: _ColumnPairs = {}
    """On a tape, today's value of an input that the file also has from origination."""
    roles: RoleColumns = {}
    """On a tape, assign a role to a column."""
    running: CellValues = ()
    """On a tape, a status that means performing."""
    written_off: CellValues = ()
    """On a tape, a status that means written off."""
    early_roll_rate: Annotated[Share, Syntax("SHARE")] | None = None
    """On a tape, the share of loans up to 30 days past due that never cure."""
    late_roll_rate: Annotated[Share, Syntax("SHARE")] | None = None
    """On a tape, the share of loans over 30 days past due that never cure."""
    using: Annotated[str, Syntax("logit|scorecard|boosting|ensemble")] | None = None
    """PD model. By default, the one that the study selected."""
    rename: _ColumnPairs = {}
    """Read a column as this input of the model."""
    trust_scale: bool = False
    """Accept a column or a series that is empty or of an unusual magnitude."""

    def build_score_options(self, column: str) -> ScoreOptions:
        """Return the options with which `score` would read this book for one output `column`."""
        shared = self.model_dump(include={"using", "as_of", "rename", "trust_scale"})
        return ScoreOptions(**shared, only=(column,))
