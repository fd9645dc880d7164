"""Measure one batch of loans: its PDs, stages and ECLs. This is the task that a cluster runs."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from loanwright.credit.positions.batch import LoanBatch
from loanwright.credit.provisions.options import ProvisionOptions
from loanwright.credit.provisions.scenarios import WeightedShifts
from loanwright.credit.provisions.staging import assign_stages, select_ecl
from loanwright.credit.survival.loss_sums import LossSums, OpenLoanProjection
from loanwright.features.aggregation.keys import read_keys

SCENARIO_PREFIX = "ecl_in_"
_SAMPLES_PER_REASON = 2


@dataclass(frozen=True)
class MeasuredBatch:
    loans: pl.DataFrame
    excluded: pl.DataFrame
    projections: dict[int, OpenLoanProjection]
    """By `row`, that of each performing loan which the workbook may show."""


def measure_batch(
    shared: tuple[ProvisionOptions, WeightedShifts], batch: LoanBatch
) -> MeasuredBatch:
    options, scenarios = shared
    is_included = batch.loans["exclusion"].is_null()
    loans = batch.loans.with_row_index("index").filter(is_included).drop("exclusion")
    is_performing = ~loans["is_defaulted"] & (loans["days_past_due"] < options.stage3_days)
    rows = is_performing.arg_true().to_numpy()
    # A loan in default has a PD of 1, and its whole exposure defaults today.
    exposure, lgd = loans["exposure"].to_numpy(), loans["lgd"].to_numpy()
    values = np.ones((len(LossSums._fields), len(scenarios.names), loans.height))
    sums, origination_pd = LossSums(*values), np.full(loans.height, np.nan)
    sums.defaulted_12m[:] = sums.defaulted_lifetime[:] = exposure
    if len(rows):
        projection = batch.projection.take(loans["index"].to_numpy()[rows])
        values[:, :, rows], origination_pd[rows] = projection.sum_losses(scenarios.shifts)
    weighted = LossSums(*(scenarios.weights @ values))
    loans = loans.with_columns(
        pd_12m=np.where(is_performing, weighted.pd_12m.clip(max=1), 1),
        pd_lifetime=np.where(is_performing, weighted.pd_lifetime.clip(max=1), 1),
        pd_origination=pl.Series(origination_pd, nan_to_null=True),
        ecl_12m=lgd * weighted.defaulted_12m,
        ecl_lifetime=lgd * weighted.defaulted_lifetime,
    )
    loans = loans.with_columns(assign_stages(loans, options))
    ecls = {"ecl": (pl.col("ecl_12m"), pl.col("ecl_lifetime"))}
    for name, year, life in zip(
        scenarios.names, sums.defaulted_12m, sums.defaulted_lifetime, strict=True
    ):
        ecls[SCENARIO_PREFIX + name] = pl.lit(pl.Series(lgd * year)), pl.lit(pl.Series(lgd * life))
    loans = loans.with_columns(
        select_ecl(options, pl.col("stage"), *pair).alias(name) for name, pair in ecls.items()
    )
    samples = select_samples(loans, options).filter(pl.col("stage") < 3)
    projections = {
        row: batch.projection.take(np.array([index]))
        for row, index in samples.select("row", "index").rows()
    }
    excluded = batch.loans.filter(~is_included).select("row", "id", "row_hash", reason="exclusion")
    return MeasuredBatch(loans.drop("index"), excluded, projections)


def select_samples(loans: pl.DataFrame, options: ProvisionOptions) -> pl.DataFrame:
    """Return the loans of `options.audit`, or else those of each reason with the largest ECL."""
    if options.audit:
        return loans.filter(read_keys(loans["id"]).is_in(options.audit))
    largest = pl.col("row").top_k_by(["ecl", "row"], _SAMPLES_PER_REASON, reverse=[False, True])
    rows = loans.group_by("stage_reason").agg(largest)["row"].explode()
    return loans.filter(pl.col("row").is_in(rows.to_list()))
