"""Solve for the shift that gives a default rate, and for the PDs of grades that have none."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
lazy from scipy.optimize import brentq

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright.credit.calibration.master_scale import ScaleRow
from loanwright.credit.pd.calibration import MAX_SHIFT, Calibration, MasterGrade
from loanwright.credit.survival.competing_risks import shift_log_odds
from loanwright.io.rows import as_floats


def compute_horizon_pd(scores: pl.DataFrame, shift: float) -> Floats:
    """Return `horizon_pd` after `shift`, which leaves the share of defaults within the horizon."""
    pd = as_floats(scores["pd"])
    share = np.divide(as_floats(scores["horizon_pd"]), pd, out=np.ones_like(pd), where=pd > 0)
    return share * shift_log_odds(pd, shift)


def solve_shift(scores: pl.DataFrame, weight: Floats, default_rate: float) -> float:
    """Return the shift of the log-odds of `pd` at which the mean `horizon_pd` is `default_rate`."""

    def compute_error(shift: float) -> float:
        return float(np.average(compute_horizon_pd(scores, shift), weights=weight)) - default_rate

    bounds = -MAX_SHIFT / 2, MAX_SHIFT / 2
    low, high = map(compute_error, bounds)
    if not low <= 0 <= high:
        raise LoanwrightError(
            t"{OptionRef('default_rate', default_rate)} cannot be reached: at this horizon the "
            t"file's mean PD can be from {low + default_rate:.3g} to {high + default_rate:.3g}. "
            t"Check the rate and {OptionRef('horizon')}."
        )
    return float(brentq(compute_error, *bounds, xtol=1e-14))


def add_grades(
    calibration: Calibration, rows: Sequence[ScaleRow], horizon_pd: Floats, weight: Floats
) -> Calibration:
    """Add the scale. A grade with no PD gets its loans' mean or, if it is empty, its midpoint."""
    grades = [MasterGrade(name=x.name, lower=x.lower, upper=x.upper, pd=x.upper) for x in rows]
    pd = calibration.compute_conservative_pd(horizon_pd)
    grade_index = calibration.replace(grades=grades).assign_grades(pd)
    for index, row in enumerate(rows):
        grade_pd = row.pd
        if math.isnan(grade_pd):
            grade_pd = (row.lower + row.upper) / 2
            if (is_member := grade_index == index).any():
                grade_pd = np.average(pd[is_member], weights=weight[is_member])
        grades[index] = grades[index].replace(pd=grade_pd)
    return calibration.replace(grades=grades)
