"""The options of `calibrate`. This module imports no numerical library."""

from typing import Annotated

from pydantic import AfterValidator, Field

from loanwright._runtime.options import Day, Syntax
from loanwright._runtime.serialisation import FrozenModel
from loanwright.credit.options import Fraction, Months

_RATE_RANGE = (1e-6, 0.999)


def _check_default_rate(rate: float) -> float:
    low, high = _RATE_RANGE
    if not low <= rate <= high:
        raise ValueError(
            f"give a fraction from {low:f} to {high}, such as 0.04 for 4%; got {rate:g}"
        )
    return rate


class CalibrationOptions(FrozenModel):
    default_rate: Annotated[float, AfterValidator(_check_default_rate)] | None = None
    """Long-run default rate, which becomes the mean PD of FILE."""
    horizon: Months | None = None
    """Months that the default rate and the master scale cover. By default, those of pd."""
    floor: Annotated[Fraction, Syntax("PD")] | None = None
    """Lowest conservative PD and grade PD, such as 0.0005."""
    margin: Annotated[Fraction, Syntax("SHARE")] | None = None
    """Margin of conservatism: 0.1 grades each loan on 1.1 times its PD."""
    max_share: Annotated[float, Syntax("SHARE")] = Field(0.3, gt=0, le=1)
    """Share of the loans in one grade that raises an alert."""
    weights: bool = True
    """Use the sampling weights of FILE, if it has them."""
    using: Annotated[str, Syntax("logit|scorecard|boosting|ensemble")] | None = None
    """PD model that the new model selects. By default, the one that the study selected."""
    as_of: Day | None = None
    """Date on which the file was exported, and the issue date of rows with none."""
    rename: Annotated[dict[str, str], Syntax("FILE_COL=MODEL_COL", "pairs")] = {}
    """Read a column as this input of the model."""
    trust_scale: bool = False
    """Accept a column that is empty or of an unusual magnitude."""
