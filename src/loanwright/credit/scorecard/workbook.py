"""The scorecard's tables of points and limits, and the steps that score with them."""

import json
from collections.abc import Mapping
from dataclasses import asdict

import polars as pl

from loanwright.credit.scorecard.table import ScorecardResults
from loanwright.features.binning.bins import format_exact
from loanwright.io.inputs.profiles import InputProfile

BASE = "(base)"

_COLUMNS = {
    **dict.fromkeys(["variable", "bin"], pl.String),
    "points": pl.Int64,
    **dict.fromkeys(["loans", "defaults", "default_rate", "woe"], pl.Float64),
    **dict.fromkeys(["lower", "upper", "code"], pl.Float64),
    **dict.fromkeys(["levels", "formula", "members"], pl.String),
}
_LIMIT_COLUMNS = {"variable": pl.String, "usable_min": pl.Float64, "usable_max": pl.Float64}


def build_limits_table(inputs: Mapping[str, InputProfile]) -> pl.DataFrame:
    bounds = [(name, *item.limits) for name, item in inputs.items() if item.span and item.limits]
    return pl.DataFrame(bounds, schema=_LIMIT_COLUMNS, orient="row")


def build_points_table(card: ScorecardResults) -> pl.DataFrame:
    base = {"variable": BASE, "bin": "everyone", "points": card.base_points}
    rows: list[dict[str, object]] = [base]
    for name, variable in card.variables.items():
        for card_bin in variable.bins:
            fields = {"variable": name, "formula": variable.formula}
            for key, value in (("levels", card_bin.levels), ("members", card_bin.members)):
                fields[key] = json.dumps(value, ensure_ascii=False) if value else None
            rows.append(asdict(card_bin) | fields)
    return pl.DataFrame(rows, schema=_COLUMNS)


def list_scoring_steps(card: ScorecardResults) -> list[str]:
    scale = card.scale
    odds, double = format_exact(scale.base_odds), format_exact(scale.double)
    pair_step = (
        "A pair, named with × between two variables, adds the points of the one cell that holds "
        "the applicant's bins of both."
    )
    return [
        f"A score is the {card.base_points} base points plus the points of one bin for each "
        "variable. Higher is safer.",
        *[pair_step] * bool(card.pairs),
        "A code's bin comes before any range that holds the same number.",
        "Any other number below usable_min or above usable_max counts as missing, and the "
        "applicant is referred.",
        f"{scale.base_score} points mean {odds} repaid loans to each default {card.horizon}, and "
        f"every {double} more double the odds. So PD = 1 / (1 + {odds} × 2^((score − "
        f"{scale.base_score}) / {double})).",
    ]
