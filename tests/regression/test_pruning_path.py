"""The path that downdating gives is the one that refitting after each removal gives."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

import loanwright as lw
from loanwright.features.formula.design import FormulaDesign
from loanwright.features.formula.parser import format_term, parse_formula
from loanwright.regression.inference import RegressionModel

FORMULAS = {
    "plain": "a + b + c + d + e + g + h",
    "interactions": "a * g + b * c + d + g:h + h",
    "no intercept": "0 + g + h + a + b + c + d",
    "aliased": "a + g + nested + b + c + total + d + h",
    "ill-conditioned": "a + near_a + b + c + year + g",
    "one-row level": "a + rare + b + c + g",
}
SETTINGS = {
    "vif": {"prune": "vif", "prune_at": 1.01},
    "weighted vif": {"prune": "vif", "prune_at": 1.01, "weights": "w"},
    "classical": {"errors": "classical"},
    "weighted hc1": {"errors": "hc1", "weights": "w"},
    "hc3": {"errors": "hc3"},
    "clustered": {"cluster": "branch"},
    "logit": {"family": "logit", "errors": "classical"},
    "clustered logit": {"family": "logit", "cluster": "branch", "weights": "w"},
}


def generate_table(seed, is_binary, row_count=300):
    rng = np.random.default_rng(seed)
    a, b, c, d, e = rng.normal(size=(5, row_count)) + rng.normal(size=row_count)
    g, h, split = rng.integers([[3], [3], [2]], size=(3, row_count))
    y = 0.4 * a + 0.2 * (g == 1) + rng.logistic(size=row_count) * (1 + 0.3 * np.abs(b))
    weight = rng.uniform(0.5, 2, row_count)
    labels = {"g": g, "h": h, "nested": 2 * g + split, "rare": np.r_[2, split[1:]]}
    return pl.DataFrame(
        {"a": a, "b": b, "c": c, "d": d, "e": e, "total": b + c, "near_a": a + 1e-4 * e}
        | {name: [f"level {code}" for code in codes] for name, codes in labels.items()}
        | {
            "year": 2000 + d,
            "w": weight / weight.mean(),
            "branch": rng.integers(25, size=row_count),
        }
        | {"y": (y > 0) * 1.0 if is_binary else y}
    )


def compute_vif(model, columns):
    """Return the generalised VIF from determinants, on the columns that are not aliased."""
    root_weight = np.sqrt(model.weight)[:, None]
    x = (model.x - np.average(model.x, axis=0, weights=model.weight)) * root_weight
    x /= np.linalg.norm(x, axis=0)
    is_free = np.diff([np.linalg.matrix_rank(x[:, :k], 1e-9) for k in range(1, x.shape[1] + 1)])
    is_free, is_own = np.r_[True, is_free > 0], np.isin(np.arange(x.shape[1]), columns)
    if not (count := (is_free & is_own).sum()):
        return np.inf
    own, others, both = (
        2 * np.log(np.abs(np.linalg.qr(x[:, is_free & mask], mode="r").diagonal())).sum()
        for mask in (is_own, ~is_own, True)
    )
    return np.exp((own + others - both) / count)


def compute_t(model, columns):
    if model.solution.aliased[columns].all():
        return 0.0
    test = model.run_wald_test(columns)
    return np.inf if test is None else stats.t.isf(test.p_value / 2, model.tail_df)


def prune_by_refitting(table, text, options):
    types = {column.name: "category" if column.dtype == pl.String else "number" for column in table}
    formula, trail = parse_formula(text, types, ()), []
    measure, sign = (compute_vif, 1) if options["prune"] == "vif" else (compute_t, -1)
    while len(terms := formula.terms) > (not formula.intercept):
        matrix = FormulaDesign.fit(formula, table).build_matrix(table)
        model = RegressionModel(
            matrix.x,
            table["y"].to_numpy(),
            table["w"].to_numpy() if "weights" in options else np.ones(table.height),
            "family" in options,
            formula.intercept,
            options.get("errors", "clustered" if "cluster" in options else "classical"),
            table["branch"].to_numpy() if "cluster" in options else None,
        )
        statistics = {
            term: measure(model, np.flatnonzero([owner == term for owner in matrix.terms]))
            for term in reversed(terms)
            if not any(set(term) < set(other) for other in terms)
        }
        worst = max(statistics, key=lambda term: round(sign * statistics[term], 9))
        if sign * statistics[worst] <= sign * options["prune_at"]:
            break
        trail.append((format_term(worst), statistics[worst]))
        formula = replace(formula, terms=tuple(term for term in terms if term != worst))
    return trail


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("formula", FORMULAS)
def test_path_equals_refitting(formula, setting):
    options = {"prune": "t", "prune_at": 3.0} | SETTINGS[setting]
    seed = 10 * list(FORMULAS).index(formula) + list(SETTINGS).index(setting)
    table, text = generate_table(seed, "family" in options), f"y ~ {FORMULAS[formula]}"
    terms, statistics = zip(*prune_by_refitting(table, text, options), strict=True)
    pruned = lw.regress(table, text, **options).pruned
    assert tuple(step.term for step in pruned) == terms
    assert [step.statistic for step in pruned] == pytest.approx(statistics, rel=1e-5, abs=1e-7)
