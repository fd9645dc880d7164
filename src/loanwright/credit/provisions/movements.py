"""The stage migration, and the roll-forward of the allowance from an earlier run."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Ints
from loanwright.credit.provisions.previous import PreviousRun, build_keys
from loanwright.credit.provisions.staging import STAGES
from loanwright.credit.tape.exclusions import Exclusion

NEW, REPAID, WRITTEN_OFF, UNMEASURED = "new", "repaid", "written_off", "unmeasured"
_EXITS = {
    Exclusion.WRITTEN_OFF.value: WRITTEN_OFF,
    Exclusion.UNKNOWN_STATUS.value: UNMEASURED,
    Exclusion.NO_EXPOSURE.value: UNMEASURED,
}


@dataclass(frozen=True)
class Migration:
    count: int
    exposure: float
    """Today's or, for loans that have left, the earlier one."""


@dataclass(frozen=True)
class Movements:
    """Whole cents. The lines from `opening` to `remeasurement` sum to `closing`."""

    opening: float
    new_loans: float
    repayments: float
    write_offs: float
    unmeasured: float
    """Loans that are still in the file, but whose status or exposure is now unknown."""
    transfers: float
    remeasurement: float
    closing: float


@dataclass(frozen=True)
class RollForward(Movements):
    previous_as_of: dt.date
    stages: dict[str, Movements]
    remeasurement_on_transfer: float
    """The part of `remeasurement` that is on loans which changed stage."""
    opening_overlay: float


def match_loans(previous: PreviousRun, loans: pl.DataFrame, excluded: pl.DataFrame) -> pl.DataFrame:
    """Return each loan of either run, with its `source` and `target`: a stage, or else an event."""
    current = loans.select("stage", "exposure", "ecl", key=build_keys(loans["id"]))
    exits = excluded.select("reason", key=build_keys(excluded["id"])).unique("key", keep="first")
    earlier = previous.loans.select("key", pl.col("stage", "exposure", "ecl").name.prefix("old_"))
    reason = pl.col("reason")
    # A loan that leaves the file in stage 3 was most likely written off, and any other repaid.
    is_lost = (reason.is_null() | (reason == Exclusion.UNREPORTED.value)) & (
        pl.col("old_stage") == 3
    )
    stated_event = reason.replace_strict(_EXITS, default=REPAID).fill_null(REPAID)
    event = pl.when(is_lost).then(pl.lit(WRITTEN_OFF)).otherwise(stated_event)
    return (
        earlier.join(exits, "key", "left", maintain_order="left")
        .join(current, "key", "full", maintain_order="left_right")
        .with_columns(
            source=pl.col("old_stage").cast(pl.String).fill_null(NEW),
            target=pl.col("stage").cast(pl.String).fill_null(event),
        )
    )


def count_migrations(matched: pl.DataFrame) -> dict[str, dict[str, Migration]]:
    stages, exposure = list(map(str, STAGES)), pl.coalesce("exposure", "old_exposure")

    def count_loans(source: str, target: str) -> Migration:
        loans = matched.lazy().filter(source=source, target=target)
        return Migration(*loans.select(pl.len(), exposure.sum()).collect().row(0))

    return {
        source: {
            target: count_loans(source, target)
            for target in (*stages, REPAID, WRITTEN_OFF, UNMEASURED)
        }
        for source in (*stages, NEW)
    }


def compute_roll_forward(
    matched: pl.DataFrame, previous: PreviousRun, closing: float
) -> RollForward:
    """Explain the change from the ECL of `previous` to `closing`."""
    old_stage, stage = pl.col("old_stage"), pl.col("stage")
    old_ecl, ecl, target = pl.col("old_ecl"), pl.col("ecl"), pl.col("target")
    kept_share = (pl.col("exposure") / pl.col("old_exposure")).fill_nan(1).clip(0, 1)
    carried = old_ecl * kept_share
    has_moved = old_stage != stage
    repaid = pl.when(target == REPAID).then(old_ecl).otherwise(old_ecl - carried)

    def sum_by_stage(amount: pl.Expr, key: pl.Expr, condition: pl.Expr | bool = True) -> Floats:
        sums = (amount.filter((key == n) & condition).sum().alias(str(n)) for n in STAGES)
        return np.array(matched.select(sums).row(0))

    transfers = sum_by_stage(carried, stage, has_moved) - sum_by_stage(
        carried, old_stage, has_moved
    )
    lines = [
        _round_to_cents(sum_by_stage(old_ecl, old_stage), previous.ecl),
        _round_to_cents(sum_by_stage(ecl, stage, old_stage.is_null())),
        _round_to_cents(-sum_by_stage(repaid, old_stage)),
        _round_to_cents(-sum_by_stage(old_ecl, old_stage, target == WRITTEN_OFF)),
        _round_to_cents(-sum_by_stage(old_ecl, old_stage, target == UNMEASURED)),
        _round_to_cents(transfers, 0),
    ]
    closing_cents = _round_to_cents(sum_by_stage(ecl, stage), closing)
    # Remeasurement is each continuing loan's `ecl` less `carried`, and the rounding of the rest.
    cents = np.array([*lines, closing_cents - sum(lines), closing_cents])
    return RollForward(
        **vars(Movements(*(cents.sum(axis=1) / 100).tolist())),
        previous_as_of=previous.as_of,
        stages={str(n): Movements(*(cents[:, n - 1] / 100).tolist()) for n in STAGES},
        remeasurement_on_transfer=round(sum_by_stage(ecl - carried, stage, has_moved).sum(), 2),
        opening_overlay=previous.overlay,
    )


def _round_to_cents(amounts: Floats, total: float | None = None) -> Ints:
    """Return whole cents that sum to the rounded `total`, by largest remainder."""
    cents = np.floor(100 * amounts).astype(np.intp)
    shortfall = round(100 * round(amounts.sum() if total is None else total, 2)) - cents.sum()
    return np.asarray(cents + (np.argsort(np.argsort(cents - 100 * amounts)) < shortfall))
