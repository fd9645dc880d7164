import itertools
import re

import numpy as np
import polars as pl
import pytest

import loanwright as lw
from loanwright.causal.graph import find_adjustment_set
from loanwright.evaluation.splits import assign_grouped_folds

COLUMNS = ["x", "y", "a", "b", "c", "m", "income"]


@pytest.mark.parametrize(
    ("graph", "explicit", "controls"),
    [
        ("a -> x; a -> y; x -> m -> y", [], ["a"]),
        ("x <- a -> y\nb → x", [], ["a"]),
        ("u -> a -> x; u -> y", [], ["a"]),
        ("a, b -> x; A, B -> y; c -> y", ["c"], ["a", "b", "c"]),
        ("x <-> c <-> y", [], []),
        ("dag { a -> x; a -> y; x -> y }", [], ["a"]),
        ("x <- a -> c <- b -> y", ["c", "b"], ["b", "c"]),
    ],
)
def test_a_valid_set_is_derived(graph, explicit, controls):
    assert find_adjustment_set(graph, "x", "y", explicit, COLUMNS).controls == controls


@pytest.mark.parametrize(
    ("graph", "explicit", "cause"),
    [
        ("x -> m -> y", ["m"], "'m' cannot be a control: it is a mediator, on x -> m -> y"),
        ("x -> c <- y", ["c"], "is a collider, so it would open the path x -> c <- y"),
        (
            "x <- a -> c <- b -> y",
            ["c"],
            "collider, so it would open the path x <- a -> c <- b -> y",
        ),
        ("x <-> c <-> y; c -> a", ["a"], "'a' cannot be a control: it descends from a collider"),
        ("x -> m -> y; m -> a", ["a"], "descends from a mediator, on x -> m -> a"),
        ("x -> y -> a", ["a"], "descends from the outcome"),
        ("x <- grit -> y", [], "blocks the path x <- grit -> y. Measure 'grit'"),
        ("x <- (income) -> y", [], "No set of controls is valid"),
        ("income -> x; incom -> y", [], "Did you mean 'income'"),
        ("x -> a -> x; a -> y", [], "has a cycle"),
        ("y -> x", [], "has a cycle"),
        ("a -> y", [], "treatment 'x' is not in the graph"),
        ("x -> y", ["a"], "control 'a' is not in the graph"),
        ("x causes y", [], "Cannot read"),
        ("a -> x, a -> y", [], "semicolons"),
        ("{ a -> x; a -> y }; x -> y", [], "Cannot read"),
    ],
)
def test_invalid_control_or_graph_error_names_the_path(graph, explicit, cause):
    with pytest.raises(lw.LoanwrightError, match=re.escape(cause)):
        find_adjustment_set(graph, "x", "y", explicit, COLUMNS)


@pytest.mark.parametrize("seed", range(60))
def test_exactly_the_unbiased_sets_are_accepted_on_random_graphs(seed):
    """In a linear world, a set's regression is known exactly from the covariance."""
    rng = np.random.default_rng(seed)
    names = [*rng.permutation(["x", "a", "b", "c", "u", "v"]).tolist()]
    names.insert(int(rng.integers(names.index("x") + 1, 7)), "y")
    x, y = names.index("x"), names.index("y")
    slopes = np.triu(rng.uniform(0.5, 1.5, (7, 7)) * (rng.random((7, 7)) < 0.4), 1)
    slopes[x, y] = 1
    total = np.linalg.inv(np.eye(7) - slopes)
    graph = "a; b; c; " + "; ".join(f"{names[i]} -> {names[j]}" for i, j in np.argwhere(slopes))

    def is_unbiased(controls):
        indices, covariance = [x, *map(names.index, controls)], total.T @ total
        slope = np.linalg.solve(covariance[np.ix_(indices, indices)], covariance[indices, y])[0]
        return abs(slope - total[x, y]) < 1e-9

    sets = [subset for size in range(4) for subset in itertools.combinations("abc", size)]
    for explicit in sets:
        try:
            result = find_adjustment_set(graph, "x", "y", explicit, COLUMNS)
        except lw.LoanwrightError as error:
            assert not is_unbiased(explicit)
            assert ("No set" in str(error)) <= (not any(map(is_unbiased, sets)))
        else:
            assert is_unbiased(result.controls) and set(explicit) <= set(result.controls)


@pytest.mark.parametrize(("name", "column"), [("mediator", "alerts"), ("collider", "offered_more")])
def test_control_rejected_by_the_graph_biases_the_estimate(name, column):
    dataset = lw.generate_world(name, 5000)
    with pytest.raises(lw.LoanwrightError, match=name):
        lw.effect("adjust", dataset.table, **dataset.options, controls=column)
    without_graph = dataset.options | {"graph": None, "controls": ["discipline", column]}
    assert lw.effect("adjust", dataset.table, **without_graph).interval[1] < dataset.effect - 2


def simulate_nonlinear(rows, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-2, 2, (2, rows))
    d = 1 * (a**2 - 1.3 + 0.5 * b + rng.logistic(size=rows) > 0)
    y = 2 * a**2 + b + d * (1 + b) + rng.normal(size=rows)
    return pl.DataFrame({"a": a, "b": b, "d": d, "y": y}), 1 + b[d == 1].mean()


def test_doubly_robust_corrects_a_misspecified_regression():
    table, on_treated = simulate_nonlinear(6000, 0)
    options = {"outcome": "y", "treatment": "d", "controls": "a,b", "method": "doubly-robust"}
    result = lw.effect("adjust", table, **options)
    assert result.regression.interval[0] > 2 and result.estimate == pytest.approx(1, abs=0.12)
    assert max(map(abs, result.overlap.after.values())) < 0.1 < result.overlap.before["b"]
    treated = lw.effect("adjust", table, on="treated", **options)
    assert (
        treated.estimate == pytest.approx(on_treated, abs=0.15) and "Overlap" in treated.to_html()
    )
    with_terms = lw.effect("adjust", table, outcome="y", treatment="d", controls="bs(a, df=4),b")
    assert with_terms.estimate == pytest.approx(1, abs=0.15)


def test_doubly_robust_allows_a_fold_with_no_treated_cluster():
    rng = np.random.default_rng(0)
    branch, a = np.arange(2000) // 40, rng.normal(size=2000)
    is_candidate = assign_grouped_folds(branch, 5, 0) > 0
    d = np.isin(branch, np.unique(branch[is_candidate])[::2])
    table = pl.DataFrame({"branch": branch, "a": a, "d": d, "y": d + a**2 + rng.normal(size=2000)})
    options = {"controls": "a", "cluster": "branch", "method": "doubly-robust", "seed": 0}
    result = lw.effect("adjust", table, outcome="y", treatment="d", **options)
    assert result.estimate == pytest.approx(1, abs=0.15) and result.std_error < 0.07


def test_poor_overlap_warns_and_no_overlap_is_rejected():
    table = simulate_nonlinear(2000, 1)[0]
    options = {"outcome": "y", "treatment": "d", "controls": "a,b"}
    separated = table.with_columns(d=pl.col("b") > 0)
    assert "Overlap is poor" in lw.effect("adjust", separated, **options).warnings[0]
    with pytest.raises(lw.LoanwrightError, match="no overlap"):
        lw.effect(
            "adjust", separated.filter(pl.col("b").abs() > 0.5), method="doubly-robust", **options
        )
