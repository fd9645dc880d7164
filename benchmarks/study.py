"""A study without returns, and scoring, beside a script on the usual libraries."""

import lzma
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from peers import run_peer_command
from timing import Comparison, measure_alternately, measure_call, measure_cli, run_in_subprocess

import loanwright as lw

PEER = Path(__file__).with_name("peer_study.py")
_PEER_IMPORTS = "import lightgbm, matplotlib.pyplot, optbinning, statsmodels.api"


def iterate_books() -> Iterator[tuple[str, Path]]:
    """Yield each book's label and its file, in a temporary directory."""
    with tempfile.TemporaryDirectory() as directory:
        loans = Path(directory, "loans.csv")
        lw.study(lw.generate_loans(3000).loans)  # Compiles, and imports what Python's runs need.
        if data := os.environ.get("LOANWRIGHT_DATA"):
            packed = Path(data, "lendingclub/lc_2007_2011.csv.xz").read_bytes()
            loans.write_bytes(lzma.decompress(packed))
            yield "LendingClub 2007 to 2011", loans
        for rows in (5_000, 50_000, 500_000):
            run_in_subprocess(_write_loans, rows, loans)
            yield f"{rows:,} loans", loans


def run_comparisons() -> Iterator[Comparison]:
    for label, loans in iterate_books():
        yield from _compare_study(label, loans)
        yield from _compare_scoring(label, loans)


def _compare_study(label: str, loans: Path) -> Iterator[Comparison]:
    out, job = loans.parent / "without_returns", f"{label}, without returns"
    command, call, theirs, imports = measure_alternately(
        partial(measure_cli, "study", loans, "--role", "total_paid=", "--out", out),
        partial(measure_call, lambda: lw.study(loans, roles={"total_paid": ""}).save(out), 1),
        partial(run_peer_command, PEER, "study", loans, loans.parent),
        partial(run_peer_command, "-c", _PEER_IMPORTS),
    )
    yield Comparison(f"`study`, {job}", command, "The script less NGBoost", theirs)
    theirs = replace(theirs, seconds=theirs.seconds - imports.seconds)
    yield Comparison(f"`lw.study`, {job}", call, "The script less NGBoost and its imports", theirs)


def _compare_scoring(label: str, loans: Path) -> Iterator[Comparison]:
    """The peer scores with the models that `_compare_study` left."""
    lw.study(loans).save(directory := loans.parent)
    scores, job = directory / "scores.csv", f"`score`, {label}"
    score = partial(measure_cli, "score", directory / "model.json", loans, "--out", scores)
    four, every, theirs = measure_alternately(
        partial(score, "--only", "pd,ead,lgd,expected_loss"),
        score,
        partial(run_peer_command, PEER, "score", loans, directory, scores),
    )
    yield Comparison(job, four, "pandas script", theirs, "the same four scores")
    yield Comparison(f"{job}, with every score", every, "pandas script", theirs, "it gives four")


def _write_loans(rows: int, path: Path) -> None:
    lw.generate_loans(rows, seed=rows).loans.write_csv(path)
