"""A whole study, beside the script with NGBoost. That takes the script half an hour in all."""

import datetime as dt
import json
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from peers import run_peer_command
from sklearn.metrics import roc_auc_score
from study import PEER, iterate_books
from timing import Comparison, measure_cli

import loanwright as lw


def run_comparisons() -> Iterator[Comparison]:
    for label, loans in iterate_books():
        ours, printed = measure_cli("study", loans, "--out", loans.parent, "--json")
        default = json.loads(printed)["default"]
        theirs, printed = run_peer_command(PEER, "study_with_returns", loans, loans.parent)
        if "LendingClub" in label:
            auc = default["models"][default["chosen"]]["holdout"]["auc"]
            remark = f"holdout AUC {auc:.3f} against {json.loads(printed)['auc']:.3f}"
        else:
            aucs = _score_new_loans(loans.parent)
            remark = "AUC on new loans {:.3f} against {:.3f}".format(*aucs)
        yield Comparison(f"`study`, {label}", ours, "pandas script", theirs, remark)


def _score_new_loans(directory: Path) -> list[float]:
    """The two hold out different loans of an open book, so both models score another one."""
    loans = lw.generate_loans(100_000, seed=1).loans
    loans = loans.filter(pl.col("issue_date") < dt.date(2019, 8, 1))
    loans.write_csv(path := directory / "new.csv")
    run_peer_command(PEER, "score", path, directory, directory / "scores.csv")
    scored = (
        lw.score(directory / "model.json", path, only="pd"),
        pl.read_csv(directory / "scores.csv"),
    )
    return [roc_auc_score(loans["status"] == "Charged off", scores["pd"]) for scores in scored]
