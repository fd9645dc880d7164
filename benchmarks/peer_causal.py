"""Regressions by pyfixest, and panel estimators by diff-diff. Runs in the peer environment."""

import warnings

import numpy as np
import pandas as pd
from diff_diff import CallawaySantAnna, SyntheticControl
from pyfixest import feols
from timing import ResourceUsage, measure_call


def time_regression(
    frame: pd.DataFrame, formula: str, treatment: str, parameter_count: int, runs: int
) -> tuple[ResourceUsage, tuple[float, float]]:
    """The cost, and the estimate and standard error of `treatment`."""

    def estimate_effect() -> tuple[float, float]:
        fit = feols(formula, frame, vcov={"CRV1": "unit"})
        # It sometimes takes the periods to be nested in the units, and so leaves them out of its k.
        row_count = fit.sample_info.n_obs
        correction = (
            (row_count - fit.variance_covariance.df_k) / (row_count - parameter_count)
        ) ** 0.5
        return fit.coef()[treatment], fit.se()[treatment] * correction

    return measure_call(estimate_effect, runs)


def time_group_time(
    frame: pd.DataFrame, controls: list[str], has_never_treated: bool
) -> tuple[ResourceUsage, tuple[float, float]]:
    """The cost of Callaway and Sant'Anna's estimator, and its overall effect and standard error."""
    group = "never_treated" if has_never_treated else "not_yet_treated"
    model = CallawaySantAnna(control_group=group, estimation_method="reg")

    def estimate_effect() -> tuple[float, float]:
        fit = model.fit(frame, "y", "unit", "time", "start", covariates=controls)
        fit.aggregate("event_study"), fit.aggregate("group")
        return fit.overall_att, fit.overall_se

    # It warns of the periods in which no unit is left to compare with.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return measure_call(estimate_effect, 1)


def time_synthetic_control(frame: pd.DataFrame, pre_count: int) -> tuple[ResourceUsage, float]:
    """The cost with a placebo for every donor, and the effect. Each period has equal weight."""
    model = SyntheticControl(v_method="custom", custom_v=np.ones(pre_count), standardize="none")

    def estimate_effect() -> float:
        fit = model.fit(frame, "y", "on", "unit", "time")
        fit.in_space_placebo()
        return fit.att

    return measure_call(estimate_effect, 2)
