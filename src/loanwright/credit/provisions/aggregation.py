"""Sum measured loans by stage, scenario and segment, and under changed assumptions."""

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Mask
from loanwright.credit.positions.segments import group_segments
from loanwright.credit.provisions.options import StagingOptions
from loanwright.credit.provisions.results import Allowance, Sensitivity, StageAllowance
from loanwright.credit.provisions.staging import STAGES, assign_stages, list_rules, select_ecl

_STEP = 0.1
_RATIO_STEP = 1.5


def sum_allowance(loans: pl.DataFrame, row_mask: Mask | slice = slice(None)) -> Allowance:
    # NumPy's sum, unlike that of Polars, does not depend on the batches or the threads.
    exposure, ecl = (loans[name].to_numpy()[row_mask] for name in ("exposure", "ecl"))
    total, loss = float(exposure.sum()), float(ecl.sum())
    return Allowance(len(ecl), total, loss, loss / total if total else None)


def sum_stages(loans: pl.DataFrame, options: StagingOptions) -> dict[str, StageAllowance]:
    def sum_stage(stage: int) -> StageAllowance:
        reasons = {
            reason: sum_allowance(loans, (loans["stage_reason"] == reason).to_numpy())
            for reason, (number, _) in list_rules(options).items()
            if number == stage
        }
        allowance = sum_allowance(loans, loans["stage"].to_numpy() == stage)
        return StageAllowance(**vars(allowance), reasons=reasons)

    return {str(stage): sum_stage(stage) for stage in STAGES}


def sum_segments(loans: pl.DataFrame) -> dict[str, dict[str, Allowance]]:
    return {
        name: {label: sum_allowance(loans, rows) for label, rows in groups.items()}
        for name, groups in group_segments(loans).items()
    }


def compute_sensitivity(loans: pl.DataFrame, options: StagingOptions) -> dict[str, Sensitivity]:
    """Return the total ECL under each change, with the loans staged again."""
    year, life, pd = pl.col("ecl_12m"), pl.col("ecl_lifetime"), pl.col("pd_lifetime")
    modelled, is_impaired = sum_allowance(loans).ecl, pl.col("stage") == 3

    def sum_ecl(frame: pl.DataFrame, ecl: pl.Expr) -> float:
        return float(np.sum(frame.select(ecl).to_series().to_numpy()))

    def sum_restaged_ecl(settings: StagingOptions, pd_factor: float = 1) -> float:
        factor = pl.when(is_impaired).then(1).otherwise(pl.min_horizontal(pd_factor, 1 / pd))
        scaled = loans.with_columns(column * factor for column in (year, life, pd))
        staged = scaled.with_columns(assign_stages(scaled, settings))
        return sum_ecl(staged, select_ecl(settings, pl.col("stage"), year, life))

    lgd_factor = pl.min_horizontal(1 + _STEP, 1 / pl.col("lgd")).clip(1)
    cases = {
        "pd_up": (f"Every PD {_STEP:.0%} higher", sum_restaged_ecl(options, 1 + _STEP)),
        "pd_down": (f"Every PD {_STEP:.0%} lower", sum_restaged_ecl(options, 1 - _STEP)),
        "lgd_up": (f"Every LGD {_STEP:.0%} higher", sum_ecl(loans, pl.col("ecl") * lgd_factor)),
        "lgd_down": (f"Every LGD {_STEP:.0%} lower", modelled * (1 - _STEP)),
    }
    if options.standard == "ifrs9":
        lower, higher = (1 + options.pd_ratio) / 2, options.pd_ratio * _RATIO_STEP
        for key, ratio in {"lower_threshold": lower, "higher_threshold": higher}.items():
            description = f"Stage 2 from {ratio:g} times the PD at origination"
            cases[key] = description, sum_restaged_ecl(options.replace(pd_ratio=ratio))
        cases["all_12m"] = "Every performing loan in stage 1", sum_ecl(loans, year)
        cases["all_lifetime"] = "Every performing loan in stage 2", sum_ecl(loans, life)
    return {key: Sensitivity(text, ecl, ecl - modelled) for key, (text, ecl) in cases.items()}
