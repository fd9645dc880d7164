"""Regenerate the parts of the manual that come from the product: `make docs`."""

import csv
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import loanwright as lw
from loanwright.cli import app

DOCS = Path(__file__).parent
SUMMARY_JOBS = [
    "study, LendingClub 2007 to 2011",
    "study, LendingClub 2007 to 2011, without returns",
    "score, 50,000 loans",
    "--help",
    "lw.read, a messy CSV of 500,000 × 24",
    "Binner, 50,000 × 30, up to 20 bins",
    "Points, PD, rating and reasons for 1 × 20, from a dict",
    "export, 50 trees of 8 leaves",
    "serve, a card with reasons (20 variables), a request on 16 connections",
    "lw.validate_scores, points and a PD, 1,000,000 rows",
    "monitor, 50,000 rows",
    "Time-varying hazard, 20,000 loans",
    "study, a history of 50 million rows",
    "provision, a history of 50 million rows",
    "Stages and ECL, 100,000 loans × 60 months × 3 scenarios",
    "provision, 1,000,000 loans × 360 months × 3 scenarios",
    "9 aggregations, 10,000 loans, 200,000 rows, 365 cutoff dates",
    "Loss simulation, 100,000 loans × 10,000",
    "Hazards and returns, 10,000 generated loans",
    "100 effective samples of the slowest parameter, 100 contracts",
    "forecast, 10,000 contracts × 36 months",
    "A facility on 100,000 loans × 1,000 paths",
    "Logit, 500,000 × 30",
    "Least squares, 500,000 × 30",
    "Shallow boosting, 50,000 × 10",
    "Stable filter, 50,000 × 30",
    "Lasso, 5 folds, 50,000 × 30",
    "Every VIF, 50,000 × 30",
    "Best subset, 1,146 × 30",
    "Stepwise logit, 50,000 × 30",
    "lw.regress, pruned by t, 2,000 × 200",
    "DistributionNet, 20,000 × 20, 10 epochs",
    "Transformer, 500 stocks × 120 months",
    "inspect, 50,000 rows",
    "regress, 50,000 rows",
    "select, 50,000 rows",
    "pca, 50,000 rows",
    "compare, 10,000 rows",
    "effect experiment, 50,000 rows",
    "effect adjust, 50,000 rows",
    "effect iv, 100,000 rows",
    "effect did, 100,000 rows",
    "Group-time did, 1,000,000 rows, 48 starts",
    "Synthetic control, 50 donors × 60 periods",
    "Doubly robust estimate, 20,000 × 10",
    "market direction, 10 years",
    "market rank, 300 stocks × 20 years",
]
"""The middle size of each job, by command where it has one."""


def iterate_commands(group: Any = None, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from iterate_commands(command, f"{name} ")
        else:
            yield prefix + name, command


def _format_options(command: Any) -> list[str]:
    rows = []
    context = typer.Context(command)
    for parameter in command.get_params(context)[:-1]:  # The last is --help.
        name, meaning = parameter.get_help_record(context)
        if parameter.param_type_name == "argument":
            name, meaning = parameter.metavar, parameter.help
        meaning = re.sub(r"\s*\[default: (.*)\]", r" Default: \1.", meaning)
        # No escape for a bar inside backticks suits both GitHub and the site's generator.
        name = f"<code>{name}</code>" if "|" in name else f"`{name}`"
        cells = name, meaning.replace("  [required]", " Required.").strip()
        rows.append("| " + " | ".join(cell.replace("|", "&#124;") for cell in cells) + " |")
    return rows


def _format_section(title: str, text: str, rows: list[str]) -> str:
    return "\n".join([f"### {title}\n\n{text}\n\n| Option | Meaning |\n|---|---|", *rows]) + "\n\n"


def render_reference() -> str:
    """The reference, with its options as `--help` gives them."""
    commands = dict(iterate_commands())
    reading = [
        row
        for row in _format_options(commands["inspect"])
        if row in _format_options(commands["score"])
    ]
    reading = [row for row in reading if row in _format_options(commands["pca"])]
    text = _format_section(
        "Reading options", "Every command but `demo`, `export` and `serve` has these.", reading
    )
    for name, command in commands.items():
        text += _format_section(
            name, command.help, [row for row in _format_options(command) if row not in reading]
        )
    page = (DOCS / "reference.md").read_text(encoding="utf-8")
    return re.sub(r"(?s)### Reading options.*?(?=\n## )", lambda _: text[:-1], page)


def _format_seconds(seconds: str) -> str:
    value = float(seconds)
    return f"{value:.3g} s" if value >= 0.1 else f"{1000 * value:.3g} ms"


def render_benchmarks() -> str:
    """Return the benchmarks page, with the rows of `speed.csv` that `SUMMARY_JOBS` names."""
    with (DOCS / "speed.csv").open(encoding="utf-8", newline="") as stream:
        rows = {row["job"]: row for row in csv.DictReader(stream)}
    lines = [
        "<!-- speed -->\n",
        "| Job | Time | Peer | Its time | Ratio |",
        "|---|---|---|---|---|",
    ]
    for job in SUMMARY_JOBS:
        row = rows[job]
        ours, theirs = (
            row[key] and _format_seconds(row[key]) for key in ("seconds", "peer_seconds")
        )
        ratio = row["ratio"] and f"{row['ratio']}×"
        lines.append(f"| {job} | {ours} | {row['peer']} | {theirs} | {ratio} |")
    page = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
    return re.sub(r"(?s)<!-- speed -->.*(?=<!-- /speed)", lambda _: "\n".join(lines) + "\n\n", page)


def save_screenshot() -> None:
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as directory, sync_playwright() as driver:
        lw.demo(directory)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 860, "height": 900}, device_scale_factor=1.5)
        page.goto(Path(directory, "report.html").as_uri())
        headline = page.locator(".headline").first.bounding_box()
        height = headline["y"] + headline["height"] + 20
        page.screenshot(
            path=DOCS / "report.png", clip={"x": 0, "y": 0, "width": 860, "height": height}
        )


if __name__ == "__main__":
    (DOCS / "reference.md").write_text(render_reference(), encoding="utf-8")
    (DOCS / "benchmarks.md").write_text(render_benchmarks(), encoding="utf-8")
    save_screenshot()
