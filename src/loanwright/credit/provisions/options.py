"""The options of `provision`. This module imports no numerical library."""

import math
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from loanwright._runtime import limits
from loanwright._runtime.options import CellValues, Syntax
from loanwright._runtime.serialisation import FrozenModel
from loanwright.credit.options import Fraction, Months
from loanwright.credit.positions.options import PositionOptions, Share

_Days = Annotated[int, Field(ge=1, le=90), Syntax("DAYS")]


def compute_overlay(text: str, modelled_ecl: float) -> float:
    """Return the amount of an overlay such as '250000', or '5%' of `modelled_ecl`."""
    return float(text[:-1]) / 100 * modelled_ecl if text.endswith("%") else float(text)


def _parse_overlay(value: Any) -> str:
    with suppress(ValueError):
        if math.isfinite(compute_overlay(text := str(value).strip(), 1)):
            return text
    raise ValueError(f"give an amount such as 250000, or a share such as 5%; got {value!r}")


def _check_sample_size(ids: tuple[str, ...]) -> tuple[str, ...]:
    limits.AUDITED_LOANS.validate(len(ids))
    return ids


class StagingOptions(FrozenModel):
    standard: Literal["ifrs9", "cecl"] = "ifrs9"
    """Accounting standard. CECL takes the lifetime loss of every loan."""
    pd_ratio: float = Field(2.0, gt=1)
    """Stage 2 from this multiple of the lifetime PD that was expected at origination."""
    min_pd_increase: Share = 0.01
    """The least increase in lifetime PD to which that multiple applies."""
    max_pd_increase: float = Field(0.25, gt=0, le=1)
    """Stage 2 from this increase in lifetime PD, whatever the multiple."""
    stage2_days: _Days = 30
    """Stage 2 from this many days past due."""
    stage3_days: _Days = 90
    """Stage 3 from this many days past due."""
    probation: Annotated[int, Field(ge=0), Syntax("MONTHS")] = 6
    """Months in stage 2 after a cure."""


class AssumptionOptions(FrozenModel):
    lgd: Share | None = None
    """Loss given default of every loan, in place of the model's."""
    exposure: float | None = Field(None, gt=0)
    """Exposure of each loan that has no balance."""
    ccf: Share | None = None
    """Share of an undrawn limit that a default draws, in place of the model's."""
    discount_rate: Annotated[Fraction, Syntax("RATE")] | None = None
    """Effective annual rate of loans that have no rate."""
    reversion: Months = 24
    """Months in which the economy returns to its long-run mean after a scenario."""


class ProvisionOptions(AssumptionOptions, StagingOptions, PositionOptions):
    overlay: Annotated[
        dict[str, Annotated[str, BeforeValidator(_parse_overlay)]], Syntax("NAME=AMOUNT", "pairs")
    ] = {}
    """Add a management overlay: an amount, or a share of the modelled ECL such as 5%."""
    audit: Annotated[CellValues, AfterValidator(_check_sample_size), Syntax("ID", "repeated")] = ()
    """Recompute this loan in provisions.xlsx."""
    scheduler: Annotated[str, Syntax("ADDRESS")] | None = None
    """Run on this Dask cluster."""
