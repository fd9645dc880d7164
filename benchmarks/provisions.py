"""Provisions beside NumPy, creditriskengine and eqlx-ifrs9, and the memory of a million loans.

eqlx-ifrs9 is optional. Run as a script, this compares with it alone and writes CSV to stdout.
"""

import csv
import json
import logging
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
from peer_provisions import compute_with_eqlx, compute_with_numpy, time_eqlx
from peers import call_peer
from timing import Comparison, measure_call, measure_cli

import loanwright as lw
from loanwright._runtime.progress import ignore_progress
from loanwright.cashflows import RepaymentSchedule
from loanwright.credit.book.economy import read_scenarios
from loanwright.credit.positions.assumptions import Assumptions
from loanwright.credit.positions.panels import PanelReader
from loanwright.credit.provisions.measurement import SCENARIO_PREFIX
from loanwright.credit.provisions.options import ProvisionOptions
from loanwright.credit.provisions.pipeline import measure_book
from loanwright.credit.provisions.scenarios import build_shifts
from loanwright.io.options import ReadOptions

OPTIONS = ProvisionOptions(trust_scale=True)
RECENT_MONTHS = 3
MAX_RELATIVE_ERROR = 1e-9
PEERS = {
    "NumPy": lambda *arguments: measure_call(lambda: compute_with_numpy(*arguments), 2),
    "creditriskengine": lambda *arguments: call_peer(
        "peer_provisions:time_creditriskengine", *arguments
    ),
    "eqlx-ifrs9": time_eqlx,
}


def run_comparisons() -> Iterator[Comparison]:
    book, study = fit_study()
    yield from compare_peers(study.model, book, list(PEERS))
    with tempfile.TemporaryDirectory() as name:
        study.save(directory := Path(name))
        for table, frame in zip(
            ("tape", "history"), repeat_loans(book, 1_000_000, 360), strict=True
        ):
            frame.write_csv(directory / f"{table}.csv")
        book.scenarios.write_csv(directory / "scenarios.csv")
        usage, output = measure_cli(
            *("provision", directory / "model.json", directory / "tape.csv", "--trust-scale"),
            *("--history", directory / "history.csv", "--scenarios", directory / "scenarios.csv"),
            *("--out", directory / "provision", "--json"),
        )
        remark = (
            f"{json.loads(output)['total']['count']:,} loans provisioned, from CSV to the report"
        )
        yield Comparison(
            "`provision`, 1,000,000 loans × 360 months × 3 scenarios", usage, remark=remark
        )


def fit_study():
    logging.disable(logging.WARNING)
    book = lw.generate_history(4000, seed=1)
    return book, lw.study(book.tape, history=book.history, macro=book.macro)


def compare_peers(model, book, peers: list[str]) -> Iterator[Comparison]:
    if find_spec("eqlx_ifrs9"):
        check_eqlx_agreement(model, book)
    else:
        print("Skipping eqlx-ifrs9: the module eqlx_ifrs9 is not importable.", file=sys.stderr)
        peers = [peer for peer in peers if peer != "eqlx-ifrs9"]
    for count, term in ((10_000, 60), (100_000, 60), (100_000, 360)) if peers else ():
        yield from compare_projections(model, book, count, term, peers)


def check_eqlx_agreement(model, book) -> None:
    """Assert that each loan's ECL agrees in all three stages, by scenario and weighted."""
    from eqlx_ifrs9.ecl import loss_rate_ecl

    reader = PanelReader(model, OPTIONS, ReadOptions(), None, Assumptions())
    (batch,) = reader.read_batches(book.tape, book.history, ignore_progress)
    scenarios = read_scenarios(book.scenarios, ReadOptions())
    measured = measure_book(iter([batch]), scenarios, model.macro, None, OPTIONS, ignore_progress)
    loans, weighted = measured.loans, measured.scenarios
    expected = np.empty((loans.height, len(weighted.names)))
    expected[:] = loss_rate_ecl(loans["exposure"], loans["lgd"])[:, None]
    is_performing = (loans["stage"] < 3).to_numpy()
    rows = loans["row"].to_numpy()[is_performing]
    performing = {name: x[rows] for name, x in convert_loans(batch).items()}
    tables = convert_tables(model, weighted.shifts)
    expected[is_performing] = compute_with_eqlx(performing, tables, weighted.weights)
    expected = np.c_[expected, expected @ weighted.weights]
    actual = loans.select(*(SCENARIO_PREFIX + name for name in weighted.names), "ecl").to_numpy()
    for stage in (1, 2, 3):
        is_in_stage = (loans["stage"] == stage).to_numpy()
        error = compute_relative_error(actual[is_in_stage], expected[is_in_stage])
        message = f"eqlx-ifrs9, stage {stage}: {is_in_stage.sum():,} loans agree to {error:.1e}"
        print(message, file=sys.stderr)


def compute_relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the largest relative difference, which must not exceed `MAX_RELATIVE_ERROR`."""
    np.testing.assert_allclose(actual, expected, rtol=MAX_RELATIVE_ERROR, equal_nan=False)
    return np.abs(actual[expected != 0] / expected[expected != 0] - 1).max()


def repeat_loans(book, count: int, term: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the tape and latest rows of `count` performing loans, with `term` months to run."""
    ids = book.truth.filter(~pl.col("is_in_default"))["loan_id"]
    copies = pl.DataFrame({"loan_id": ids.sample(count, with_replacement=True, seed=0)})
    copies = copies.with_row_index("copy")
    tape = copies.join(book.tape, "loan_id", maintain_order="left")
    start = pl.col("origination_date").dt
    tape = tape.with_columns(term=term + 12 * (book.as_of.year - start.year()) + 12 - start.month())
    schedule = RepaymentSchedule(tape["interest_rate"].to_numpy() / 12, tape["term"].to_numpy())
    tape = tape.with_columns(instalment=(pl.col("loan_amount") * schedule.instalment).round(2))
    history = copies.join(book.history.group_by("loan_id").tail(RECENT_MONTHS), "loan_id")
    return tuple(x.drop("loan_id").rename({"copy": "loan_id"}) for x in (tape, history))


def compare_projections(
    model, book, count: int, term: int, peers: list[str]
) -> Iterator[Comparison]:
    """Time the step from scored loans to each one's stage and ECL."""
    reader = PanelReader(model, OPTIONS, ReadOptions(), None, Assumptions())
    (batch,) = reader.read_batches(*repeat_loans(book, count, term), ignore_progress)
    scenarios = read_scenarios(book.scenarios, ReadOptions())
    ours, measured = measure_call(
        lambda: measure_book(iter([batch]), scenarios, model.macro, None, OPTIONS, ignore_progress)
    )
    weighted = build_shifts(scenarios, model.macro, batch.as_of, OPTIONS)
    arguments = convert_loans(batch), convert_tables(model, weighted.shifts), weighted.weights
    job = f"Stages and ECL, {count:,} loans × {term} months × 3 scenarios"
    for peer in peers:
        theirs, ecl = PEERS[peer](*arguments)
        error = compute_relative_error(measured.loans["ecl"].to_numpy(), np.asarray(ecl))
        remark = f"Each loan's ECL agrees to {error:.0e}"
        yield Comparison(
            job if peer == "NumPy" else f"{job}, given curves", ours, peer, theirs, remark
        )


def convert_loans(batch) -> dict[str, np.ndarray]:
    projection = replace(batch.projection, age=batch.projection.age.astype(int))
    loans = {name: x for name, x in vars(projection).items() if isinstance(x, np.ndarray)}
    has_backstop = (pl.col("days_past_due") >= 30) | pl.col("is_forborne")
    has_backstop |= pl.col("months_since_cure").fill_null(np.inf) < 6
    columns = batch.loans.select("lgd", has_backstop=has_backstop)
    return loans | {column.name: column.to_numpy() for column in columns}


def convert_tables(model, shifts) -> dict[str, tuple[np.ndarray, ...]]:
    hazards, no_shift = model.history.hazards, np.zeros_like(shifts.default[:1])
    return {
        "default": tuple(hazards.default.build_tables(shifts.default)),
        "prepayment": tuple(hazards.prepayment.build_tables(np.r_[shifts.prepayment, no_shift])),
        "origination": tuple(hazards.origination.build_tables(no_shift)),
    }


if __name__ == "__main__":
    book, study = fit_study()
    for comparison in compare_peers(study.model, book, ["eqlx-ifrs9"]):
        csv.writer(sys.stdout, lineterminator="\n").writerow(
            ["provisions", *comparison.to_row().values()]
        )
