import datetime as dt

import numpy as np
import polars as pl
import pytest

import loanwright as lw


def generate_table(truth, row_count=700, seed=0):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, row_count))
    flag = rng.choice(["no", "yes"], row_count)
    return pl.DataFrame({"a": a, "b": b, "flag": flag, "y": truth(a, b, flag == "yes") + noise})


@pytest.mark.parametrize(
    ("truth", "winners"),
    [
        (lambda a, b, flag: 0 * a, {"constant"}),
        (lambda a, b, flag: 2 * a - flag, {"linear"}),
        (lambda a, b, flag: 4 * ((a > 0) & flag), {"tree"}),
        (lambda a, b, flag: 2 * np.sin(2 * a) + b * b, {"ensemble"}),
    ],
)
def test_chosen_model_matches_the_true_function(truth, winners):
    assert lw.compare(generate_table(truth), "y").chosen in winners


def test_rules_depth_curve_and_both_importances():
    results = lw.compare(
        generate_table(lambda a, b, flag: 1.5 * flag).with_columns(pl.col("y") > 0.7), "y"
    )
    assert results.split == "stratified"
    assert results.rules[0].startswith("flag is")
    assert (np.diff(results.depth_curve["train"]) <= 0).all()
    assert results.depth_curve["test"][-1] > results.depth_curve["test"][0]
    forest, noise = results.models["forest"], results.importance["a"]
    assert forest.train["auc"] > forest.test["auc"] + 3 * forest.test_std_error["auc"]
    assert noise.impurity > 0.15
    assert noise.forest_permutation < results.importance["flag"].forest_permutation / 5
    assert "Depth curve" in results.to_html()


def test_a_table_with_a_date_is_never_shuffled():
    rng = np.random.default_rng(0)
    days = pl.date_range(dt.date(2020, 1, 1), dt.date(2021, 12, 31), eager=True)
    frame = pl.DataFrame(
        {"day": days, "clock": np.arange(731) / 7, "y": rng.normal(size=731).cumsum()}
    )
    forwards, shuffled = (
        lw.compare(frame, "y", gap=5, folds=3),
        lw.compare(frame, "y", time="", folds=3),
    )
    assert (forwards.split, forwards.time, shuffled.split) == ("expanding", "day", "k-fold")
    assert forwards.models["forest"].test["r2"] < 0 < 0.9 < shuffled.models["forest"].test["r2"]


def test_a_group_is_never_on_both_sides():
    trait, level = np.random.default_rng(0).normal(size=(2, 60)).repeat(10, axis=1)
    frame = pl.DataFrame({"customer": np.arange(600) // 10, "trait": trait, "y": level})
    assert lw.compare(frame, "y", group="customer", folds=3).chosen == "constant"
    assert lw.compare(frame, "y", folds=3).chosen == "constant"
    assert lw.compare(frame, "y", drop="customer", group="", folds=2).chosen != "constant"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"gap": 2}, "time='COL'"),
        ({"time": "flag"}, "date or a number"),
        ({"time": "a", "group": "flag"}, "fewer than two"),
    ],
)
def test_impossible_split_is_explained(options, cause):
    with pytest.raises(lw.LoanwrightError, match=cause):
        lw.compare(generate_table(lambda a, b, flag: a), "y", **options)
