"""The terms of a category: a dummy for each common level, or a rank for a grade."""

import numpy as np
import polars as pl

from loanwright._runtime.exceptions import format_count
from loanwright.features.encoding import VariableEncoding, create_term
from loanwright.features.missing_periods import MissingPeriod
from loanwright.features.recipe import LEVEL_RANK_SUFFIX, RecipeTerm
from loanwright.features.variables import Variable

RARE_LEVEL = "(rare)"
_MAX_DUMMIES = 60
_MAX_ORDERED_DUMMIES = 12
_MAX_RANKED_LEVELS, _MIN_RANKED_ROWS, _MIN_RANKED_SHARE = 400, 5, 0.05
"""Rare levels keep codes of their own if together they have this share of the rows."""


def encode_category(
    variable: Variable, labels: pl.Series, missing_period: MissingPeriod | None, min_rows: int
) -> VariableEncoding:
    """Encode as dummies against the most common level. Rare and unseen labels share one level."""
    name = variable.name
    table = labels.drop_nulls().value_counts().sort("count", "value", descending=[True, False])
    counts = dict(table.rows())
    if variable.order and len(counts) > 1:
        return _encode_ordinal(variable, counts, min_rows)
    common = [label for label, row_count in counts.items() if row_count >= min_rows][:_MAX_DUMMIES]
    if not common and _list_ranked_levels(counts, 1, len(labels)):
        common = [*counts][:1]
    if not common:
        return VariableEncoding(None)
    levels, missing_count = list(common), labels.null_count()
    has_missing_level = missing_count >= min_rows and not missing_period
    rare_count = sum(counts.values()) - sum(counts[label] for label in common)
    other_code = 0.0
    if rare_count >= min_rows:
        other_code = float(len(levels))
        levels.append(RARE_LEVEL)
    missing_code = 0.0 if missing_period else other_code
    if has_missing_level:
        missing_code = float(len(levels))
        levels.append("(blank)")
    codes = {label: float(code) for code, label in enumerate(common)}
    ranked = _list_ranked_levels(counts, len(common), len(labels)) if other_code else []
    codes |= {label: float(code) for code, label in enumerate(ranked, len(levels))}
    lookup = ("lookup", name, codes, missing_code, other_code)
    encoding = VariableEncoding(lookup, levels=tuple(levels))
    if len(levels) > 1:
        dummies = [_build_dummy(name, level, code, levels[0]) for code, level in enumerate(levels)]
        if ranked:
            rank = ("clip", ("sub", ("number", name), len(levels) - 1.0), 0.0, float(len(ranked)))
            rare = dummies[len(common)]
            is_rare = ("add", rare.expression, ("gt", rank, 0.0))
            dummies[len(common)] = rare.replace(expression=is_rare)
            encoding.trees = [create_term(name, name + LEVEL_RANK_SUFFIX, rank)]
        encoding.linear = dummies[1:]
        encoding.trees += dummies if len(levels) > 2 else dummies[1:]
    encoding.notes.append(f"{format_count(len(levels), 'level')} against {levels[0]!r}")
    if rare_count:
        encoding.notes.append(f"{format_count(len(counts) - len(common), 'rare level')} pooled")
    if ranked:
        encoding.notes.append(f"trees and the ensemble can tell {len(ranked)} of those apart")
    encoding.notes.append(f"an unseen level scores as {levels[int(other_code)]!r}")
    if missing_period:
        encoding.notes.append(f"{missing_period}, so a missing value scores as the baseline")
    return encoding


def _list_ranked_levels(counts: dict[str, int], common_count: int, row_count: int) -> list[str]:
    rare = [*counts][common_count:][:_MAX_RANKED_LEVELS]
    ranked = [label for label in rare if counts[label] >= _MIN_RANKED_ROWS]
    return ranked if sum(map(counts.__getitem__, ranked)) >= _MIN_RANKED_SHARE * row_count else []


def _encode_ordinal(variable: Variable, counts: dict[str, int], min_rows: int) -> VariableEncoding:
    """Encode a grade. A rare level joins its neighbour; an unknown one takes the median."""
    name = variable.name
    groups: list[list[str]] = [[]]
    for label in (label for label in variable.order if label in counts):
        if sum(counts[member] for member in groups[-1]) >= min_rows:
            groups.append([])
        groups[-1].append(label)
    if len(groups) > 1 and sum(counts[member] for member in groups[-1]) < min_rows:
        groups[-2:] = [groups[-2] + groups[-1]]
    sizes = [sum(counts[member] for member in group) for group in groups]
    levels = [group[0] if len(group) == 1 else f"{group[0]} to {group[-1]}" for group in groups]
    ranks = np.repeat(np.arange(len(groups), dtype=float), sizes)
    median_rank = float(ranks[len(ranks) // 2])
    codes = {label: float(rank) for rank, group in enumerate(groups) for label in group}
    encoding = VariableEncoding(("lookup", name, codes, median_rank, median_rank))
    if len(groups) == 1:
        return encoding
    value = ("number", name)
    encoding.trees = [RecipeTerm(name=name, variable=name, expression=value, ordered=True)]
    if len(groups) <= _MAX_ORDERED_DUMMIES:
        base = int(np.argmax(sizes))
        dummies = (_build_dummy(name, level, i, levels[base]) for i, level in enumerate(levels))
        encoding.linear = [dummy for code, dummy in enumerate(dummies) if code != base]
    else:
        scaled = ("mul", ("sub", value, float(ranks.mean())), 1 / float(ranks.std()))
        step = f"{ranks.std():.1f} ranks worse"
        encoding.linear = [create_term(name, name, scaled, step, ordered=True)]
    encoding.notes = [
        f"{format_count(len(levels), 'level')} ranked from {levels[0]!r} to {levels[-1]!r}",
        f"a missing or unseen level scores as {levels[int(median_rank)]!r}",
    ]
    return encoding


def _build_dummy(name: str, level: str, code: int, baseline: str) -> RecipeTerm:
    test = ("eq", ("number", name), float(code))
    return create_term(name, f"{name} = {level}", test, f"against {baseline}")
