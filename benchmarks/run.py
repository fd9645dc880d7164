"""Run every benchmark, or those named, and replace their rows in `docs/speed.csv`."""

import csv
import sys
from importlib import import_module
from pathlib import Path

from timing import run_in_subprocess

BENCHMARKS = ["startup", "reading", "study", "study_returns", "scale", "scorecard", "export"]
BENCHMARKS += ["monitoring", "profitability", "histories", "history_scale", "provisions"]
BENCHMARKS += ["related", "validation", "valuation", "service"]
BENCHMARKS += ["linear", "trees", "neural", "selection", "searches"]
BENCHMARKS += ["tables", "causal", "direction", "markets", "repayment"]
TABLE_PATH = Path(__file__).parents[1] / "docs" / "speed.csv"


def run_benchmark(name: str) -> list[dict[str, str]]:
    rows = []
    for comparison in import_module(name).run_comparisons():
        rows.append({"benchmark": name, **comparison.to_row()})
        print(*rows[-1].values(), sep=" | ", flush=True)
    return rows


def replace_rows(name: str, new_rows: list[dict[str, str]]) -> None:
    with TABLE_PATH.open(encoding="utf-8", newline="") as stream:
        rows = [row for row in csv.DictReader(stream) if row["benchmark"] != name] + new_rows
    with TABLE_PATH.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(sorted(rows, key=lambda row: BENCHMARKS.index(row["benchmark"])))


if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        replace_rows(name, run_in_subprocess(run_benchmark, name))
