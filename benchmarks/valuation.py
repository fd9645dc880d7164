"""A facility beside a vectorised NumPy script, and the choice of loans from a large book."""

import json
import logging
import re
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from peer_valuation import value_facility
from timing import Comparison, measure_call, measure_cli

import loanwright as lw
from loanwright._runtime.progress import ignore_progress
from loanwright.credit.valuation.deal import detach_columns, group_book, request_columns
from loanwright.credit.valuation.facility.advance_rates import AdvanceRateSearch
from loanwright.credit.valuation.facility.facility import run_facility
from loanwright.credit.valuation.facility.reading import parse_terms, read_example
from loanwright.credit.valuation.options import ValuationOptions
from loanwright.credit.valuation.sources import read_book
from loanwright.io.options import ReadOptions

PATH_COUNT = 1_000
MAX_STANDARD_ERRORS = 4
RULES = """
[[eligibility]]
column = "loan_amount"
max = 60000
[[eligibility]]
column = "grade"
exclude = ["A"]
[[concentration]]
column = "secured"
max_share = 0.7
[[concentration]]
column = "grade"
include = ["D", "E", "F"]
max_share = 0.55
"""


def run_comparisons() -> Iterator[Comparison]:
    logging.disable(logging.WARNING)
    study = lw.study(lw.generate_loans(10_000, seed=1).loans)
    for count in (2_000, 100_000):
        yield from compare_facilities(study.model, generate_tape(count))
    with tempfile.TemporaryDirectory() as name:
        study.save(directory := Path(name))
        generate_tape(100_000).write_csv(directory / "tape.csv")
        (directory / "facility.toml").write_text(build_terms())
        command = "value", directory / "model.json", directory / "tape.csv", "--json"
        command += "--out", directory / "valuation"
        usage, _ = measure_cli(*command, "--facility", directory / "facility.toml")
        job = "`value --facility`, 100,000 loans × 1,000 paths"
        yield Comparison(job, usage, remark="From CSV to the report")
        limits = "--max-spend", 2e8, "--max-loss", 0.035, "--max-share", "purpose=0.3"
        limits += "--price", 1.02, "--correlation", 0.1
        usage, output = measure_cli(*command, *limits)
        selection = json.loads(output)["selection"]
        remark = f"{len(selection['binding'])} limits bind; gap {selection['optimality_gap']:.4%}"
        yield Comparison("`value` with three limits, 100,000 loans", usage, remark=remark)


def generate_tape(count: int) -> pl.DataFrame:
    tape = lw.generate_loans(6 * count, seed=2).loans.filter(status="Current")
    return tape.sample(count, seed=0)


def build_terms() -> str:
    """The example, with thin enough cover that losses and breaches can be compared."""
    text = read_example().replace('"actual/360"', '"30/360"').replace("0.85 ", "0.985 ")
    return (
        re.sub(r"min = 1.10", "min = 1.01", text).replace("pool_rate = 0.001", "pool_rate = 0.06")
        + RULES
    )


def compare_facilities(model, tape: pl.DataFrame) -> Iterator[Comparison]:
    content = tomllib.loads(build_terms())
    options = ValuationOptions(paths=PATH_COUNT, correlation=0.25)
    terms = parse_terms(content, "example")
    reading = request_columns(options, terms), ReadOptions(), ignore_progress
    book, columns = detach_columns(read_book(model, tape, None, None, *reading).book, options)
    is_current = ~book.loans["is_defaulted"] & (book.loans["days_past_due"].fill_null(0) == 0)
    book, columns = book.take(np.flatnonzero(is_current)), columns.filter(is_current)

    def run_ours():
        groups = group_book(terms, book, columns)
        paths = book.simulate_paths(groups.codes)
        return paths, run_facility(terms, groups, paths, paths.opening_balance, 0)

    ours, (paths, run) = measure_call(run_ours, 3)
    unsolved = [AdvanceRateSearch(None, [])] * len(terms.tranches)
    with patch(f"{run_facility.__module__}.search_advance_rates", return_value=unsolved):
        without_search, _ = measure_call(run_ours, 3)
    runs = 2 if book.loans.height < 10_000 else 1
    inputs = {column.name: column.to_numpy() for column in columns}, *export_inputs(book), content
    # NumPy's threads share the interpreter lock, so the peer gets its better thread count.
    theirs, peer = min(
        (
            measure_call(lambda count=count: value_facility(*inputs, PATH_COUNT, count), runs)
            for count in {1, pl.thread_pool_size()}
        ),
        key=lambda item: item[0],
    )
    largest = check_agreement(paths, run.summary, peer)
    job = f"A facility on {book.loans.height:,} loans × {PATH_COUNT:,} paths"
    remark = f"Agree within {largest:.1f} standard errors"
    yield Comparison(
        job, ours, "NumPy", theirs, f"{remark}; only ours solves for the advance rates"
    )
    yield Comparison(f"{job}, without the advance rates", without_search, "NumPy", theirs, remark)


def export_inputs(book) -> tuple[dict, dict]:
    """Return the schedules and hazards that both simulations start from, and the factor model."""
    batches, shared = list(book._iterate_batches()), book._shared
    width = max(batch.flows.default.shape[1] for batch in batches)
    names = "default", "prepayment", "balance", "interest", "exposure", "delay"
    parts = [
        {name: getattr(batch.flows, name) for name in names}
        | {"count": batch.flows.period_count, "recovery": batch.recoveries.rate}
        | {"undiscounting": batch.recoveries.undiscounting}
        for batch in batches
    ]
    order = np.argsort(np.concatenate([batch.rows for batch in batches]))

    def join_parts(name: str) -> np.ndarray:
        arrays, size = [part[name] for part in parts], width + (name == "balance")
        padded = [np.pad(x, ((0, 0), (0, size - x.shape[1]))) if x.ndim > 1 else x for x in arrays]
        return np.concatenate(padded)[order]

    model = {
        "loadings": (shared.risk.default.loading, shared.risk.prepayment.loading),
        "severity_sd": shared.risk.severity_sd,
        "dispersion": shared.factors.recovery_dispersion,
        "recovery_curve": shared.recovery.after_default,
        "servicing": shared.servicing,
    }
    return {name: join_parts(name) for name in parts[0]}, model


def check_agreement(paths, summary, peer: dict) -> float:
    """Return the largest difference, in standard errors of the difference of two samples."""
    figures = {"cash": (paths.cash.sum(axis=1).mean(), peer["cash"])}
    figures["breach"] = summary.breach.probability, peer["breached"]
    for index, (name, tranche) in enumerate(summary.tranches.items()):
        figures[f"{name} loss"] = tranche.expected_loss, peer["losses"][index]
        figures[f"{name} life"] = tranche.weighted_average_life["mean"], peer["lives"][index] / 12
    scores = {}
    for name, (value, sample) in figures.items():
        # The peer counts a month as a twelfth of a year, and may see no rare loss.
        error = sample.std() * (2 / len(sample)) ** 0.5 + (1e-3 if "life" in name else 1e-5)
        scores[name] = abs(value - sample.mean()) / error
        print(f"{name}: {value:.6g}, and {sample.mean():.6g} by NumPy")
    assert max(scores.values()) <= MAX_STANDARD_ERRORS, scores
    return max(scores.values())
