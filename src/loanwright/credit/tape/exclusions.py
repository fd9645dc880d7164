"""The reasons for which a row is not an open loan."""

from collections.abc import Mapping
from enum import StrEnum

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Mask
from loanwright._runtime.exceptions import OptionRef


class Exclusion(StrEnum):
    """Why a loan is not measured."""

    REPAID = "repaid or closed"
    WRITTEN_OFF = "written off"
    NOT_BOOKED = "declined, cancelled or ignored"
    UNKNOWN_STATUS = "unknown status"
    NO_EXPOSURE = "no balance or amount"
    UNREPORTED = "not in the history at the reporting date"
    COPY = "copy of another row"
    VARIANT = "copy of another row, but for inputs that give a lower ECL"


EXCLUSION_ADVICE = {
    Exclusion.UNKNOWN_STATUS: f"Name it with {OptionRef('running')} or {OptionRef('written_off')}",
    Exclusion.VARIANT: "Remove the wrong row of each pair, which excluded.csv names",
}


def label_exclusions(masks: Mapping[Exclusion, Mask]) -> pl.Series:
    """Return the first reason whose mask holds for each loan, or null."""
    index = np.select(list(masks.values()), range(len(masks)), len(masks))
    return pl.Series([*(reason.value for reason in masks), None]).gather(index)
