"""The speed of binning, and of scoring with a scorecard, beside optbinning."""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from peers import build_frame, call_peer
from timing import Comparison, measure_call, measure_cli, run_in_subprocess

import loanwright as lw
from loanwright.features import Binner

REAL = {
    "LendingClub": ("lendingclub/lc_2007_2011.csv.xz", "loan_status", "Charged Off"),
    "32,581 loans": ("other_lenders/credit_risk_dataset.csv.xz", "loan_status", 1),
    "credit cards": ("other_lenders/uci_credit_card.csv.xz", "default.payment.next.month", 1),
    "German": ("other_lenders/german.csv", "class", 2),
    "LendingClub, 999 loans": ("lendingclub/lc_excel_mon_yy.csv.xz", "loan_status", "Charged Off"),
}
FEW_TREES = {name: {"trees": 5} for name in ("boosting", "forest", "loss_boosting")}


def run_comparisons() -> Iterator[Comparison]:
    logging.getLogger("loanwright").setLevel(logging.ERROR)
    yield from measure_streaming()
    yield from compare_binning()
    with tempfile.TemporaryDirectory() as directory:
        yield from compare_scoring(Path(directory, "peer.joblib"))


def generate_table(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Thirty columns: straight, skewed, valley-shaped, stepped, counted and partly blank."""
    rng = np.random.default_rng(seed)
    x, log_odds = rng.normal(size=(rows, 30)), np.full(rows, -3.0)
    for index, z in enumerate(x.T):
        effect = [z, z, np.abs(z - 0.3), 1.5 * (z > rng.normal(0, 0.6)), z, np.tanh(z)][index % 6]
        log_odds += rng.uniform(0.1, 0.4) * rng.choice([-1, 1]) * (effect - effect.mean())
        if index % 6 == 1:
            z[:] = np.exp(z + 10).round()
        elif index % 6 == 4:
            z[:] = (2 * z).clip(0).round()
        elif index % 6 == 5:
            z[rng.random(rows) < 0.1] = np.nan
    return x, 1 * (log_odds + 1 + rng.logistic(size=rows) > 0)


def compare_binning() -> Iterator[Comparison]:
    for rows, max_bins in ((5_000, 20), (50_000, 20), (500_000, 20), (500_000, 6)):
        x, y = generate_table(rows, seed=rows + max_bins)
        ours, binner = measure_call(
            lambda x=x, y=y, max_bins=max_bins: Binner(max_bins=max_bins).fit(x, y), 3
        )
        theirs, peer_iv = call_peer("peer_scorecard:time_binning", x, y, max_bins)
        our_iv = np.array([*binner.information_values_.values()])
        remark = (
            f"IV {our_iv.sum() / peer_iv.sum():.1%} of its own; worst column "
            f"{(our_iv / peer_iv).min():.1%}"
        )
        yield Comparison(
            f"`Binner`, {rows:,} × 30, up to {max_bins} bins", ours, "optbinning", theirs, remark
        )
    x, y = generate_table(5_000_000, seed=1)
    yield Comparison("`Binner`, 5,000,000 × 30", measure_call(lambda: Binner().fit(x, y), 1)[0])


def convert_for_peer(loans: pl.DataFrame) -> pd.DataFrame:
    numbered = loans.with_columns(pl.col(pl.Date).cast(pl.Int32))
    return build_frame({column.name: column.to_numpy() for column in numbered})


def generate_applications(rows: int, seed: int) -> pl.DataFrame:
    x, y = generate_table(rows, seed)
    columns = {f"x{index}": x[:, index] for index in range(16)}
    for index in (18, 21, 24, 27):
        columns[f"x{index}"] = pl.Series(list("ABCDEFGH")).gather(
            (x[:, index] * 2 + 4).clip(0, 7).astype(int)
        )
    return pl.DataFrame({"id": np.arange(rows), **columns, "bad": y}, nan_to_null=True)


def compare_scoring(card_path: Path) -> Iterator[Comparison]:
    all_loans = generate_applications(550_000, seed=3)
    loans, new = all_loans[:50_000], all_loans[50_000:].drop("bad")
    model = lw.study(loans, using="scorecard", learners=FEW_TREES).model
    columns = list(model.columns())
    call_peer(
        "peer_scorecard:save_card",
        card_path,
        convert_for_peer(loans[columns]),
        loans["bad"].to_numpy(),
    )
    for rows in (1, 5_000, 500_000):
        frame, repeats = convert_for_peer(new[:rows][columns]), max(1, 200 // rows)
        inputs = {"a dict": new.row(0, named=True)} if rows == 1 else {"Polars": new[:rows]}
        theirs = call_peer("peer_scorecard:time_scoring", card_path, frame, repeats, 3)
        for kind, applicants in (inputs | {"pandas": frame}).items():
            for label, only in (("points", "score"), ("points, PD, rating and reasons", None)):
                ours, _ = measure_call(
                    lambda batch=applicants, only=only, n=repeats: [
                        model.score(batch, only=only) for _ in range(n)
                    ]
                )
                job = f"{label.capitalize()} for {rows:,} × {len(columns)}, from {kind}".replace(
                    "pd", "PD", 1
                )
                yield Comparison(
                    job,
                    ours.divide_time(repeats),
                    "`Scorecard.score`",
                    theirs.divide_time(repeats),
                    "points only",
                )


def _write_long_files(directory: Path) -> None:
    loans = lw.generate_loans(100_000, seed=4).loans
    lw.study(loans[:20_000], using="scorecard").save(directory)
    columns = ["loan_id", "issue_date", *lw.load(directory / "model.json").columns()]
    copies = (loans[list(dict.fromkeys(columns))].lazy() for _ in range(100))
    pl.concat(copies).sink_parquet(directory / "long.parquet")
    pl.scan_parquet(directory / "long.parquet").sink_csv(directory / "long.csv")


def measure_streaming() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        run_in_subprocess(_write_long_files, directory := Path(name))
        for kind in ("csv", "parquet"):
            for label, only in (("every score", []), ("PD and points", ["--only", "pd,score"])):
                files = (
                    directory / "model.json",
                    directory / f"long.{kind}",
                    "--out",
                    directory / f"s.{kind}",
                )
                cost, _ = measure_cli("score", *files, *only)
                yield Comparison(f"`score`, ten million rows of {kind}", cost, remark=label)
