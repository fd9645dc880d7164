"""`validate` on columns of scores, against scikit-learn, SciPy and DeLong's published example."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score, roc_curve
from typer.testing import CliRunner

import loanwright as lw
from loanwright.cli import app
from loanwright.credit.validation.grades import sort_grades
from loanwright.evaluation.ranking import sort_rows

# DeLong, DeLong and Clarke-Pearson (1988): the 43 patients with all three tests, as in the SAS/STAT
# example "Comparing Receiver Operating Characteristic Curves". Albumin, protein, K-G, outcome.
DELONG_PATIENTS = """
3.0 5.8 10 0  3.2 6.3 5 1  3.9 6.8 3 1  2.8 4.8 6 0  3.2 5.8 3 1  0.9 4.0 5 0  2.5 5.7 8 0
1.6 5.6 5 1  3.8 5.7 5 1  3.7 6.7 6 1  3.2 5.4 4 1  3.8 6.6 6 1  4.1 6.6 5 1  3.6 5.7 5 1
4.3 7.0 4 1  3.6 6.7 4 0  2.3 4.4 6 1  4.2 7.6 4 0  4.0 6.6 6 0  3.5 5.8 6 1  3.8 6.8 7 1
3.0 4.7 8 0  4.5 7.4 5 1  3.7 7.4 5 1  3.1 6.6 6 1  4.1 8.2 6 1  4.3 7.0 5 1  4.3 6.5 4 1
3.2 5.1 5 1  2.6 4.7 6 1  3.3 6.8 6 0  1.7 4.0 7 0  3.7 6.1 5 1  3.3 6.3 7 1  4.2 7.7 6 1
3.5 6.2 5 1  2.9 5.7 9 0  2.1 4.8 7 1  2.8 6.2 8 0  4.0 7.0 7 1  3.3 5.7 6 1  3.7 6.9 5 1
3.6 6.6 5 1
"""
GRADES = ["AAA", "AA+", "AA", "A", "BBB", "BB-", "B", "CCC"]


def approx(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


def generate_scores(row_count=4000, seed=0):
    rng = np.random.default_rng(seed)
    risk, noise = rng.normal(size=(2, row_count))
    pd = special.expit(-2 + risk)
    columns = {
        "points": np.rint(600 - 30 * (risk + noise)).astype(int),
        "pd": pd,
        "letter": np.array(GRADES)[np.clip(4 + 1.5 * risk + noise, 0, 7).astype(int)],
        "region": rng.choice(["north", "south", "west"], row_count),
        "issue_date": np.datetime64("2023-01-01") + rng.integers(0, 365, row_count),
        "bad": (rng.random(row_count) < pd).astype(int),
    }
    return pl.DataFrame(columns)


@pytest.fixture(scope="module")
def loans():
    return generate_scores()


@pytest.fixture(scope="module")
def result(loans):
    return lw.validate_scores(loans, score=["points", "pd", "letter"], by="region")


def test_delong_example_matches_the_printed_digits():
    values = np.array(DELONG_PATIENTS.split(), dtype=float).reshape(-1, 4)
    patients = pl.DataFrame(values, schema=["albumin", "protein", "kg", "outcome"])
    result = lw.validate_scores(
        patients, score=["kg", "albumin", "protein"], target="outcome", bad=0
    )
    figures = {
        name: (round(x.auc, 4), round(x.auc_std_error, 4)) for name, x in result.scores.items()
    }
    assert figures == {
        "kg": (0.7258, 0.1028),
        "albumin": (0.7366, 0.0927),
        "protein": (0.6478, 0.1),
    }
    tests = [(x.auc.estimate, x.auc.std_error, x.auc.p_value) for x in result.differences[:2]]
    assert np.round(tests, 4).tolist() == [[0.0108, 0.0953, 0.9102], [-0.078, 0.1046, 0.4561]]


def test_paired_test_matches_its_definition_over_all_pairs(loans, result):
    is_bad = loans["bad"].to_numpy() == 1
    kernels = [
        (np.sign(risk[is_bad, None] - risk[~is_bad]) + 1) / 2
        for risk in (-loans["points"].to_numpy(), loans["pd"].to_numpy())
    ]
    gaps = kernels[1] - kernels[0]
    std_error = np.hypot(stats.sem(gaps.mean(axis=0)), stats.sem(gaps.mean(axis=1)))
    test = result.differences[0].auc
    assert (test.estimate, test.std_error) == approx((gaps.mean(), std_error))
    assert test.p_value == pytest.approx(2 * stats.norm.sf(gaps.mean() / std_error), rel=1e-9)


@pytest.mark.parametrize("row_count", [4000, 200_000])
def test_figures_match_scikit_learn_and_scipy(row_count):
    loans = generate_scores(row_count)["pd", "bad"]
    score = lw.validate_scores(loans, score="pd").scores["pd"]
    pd, bad, tests = loans["pd"].to_numpy(), loans["bad"].to_numpy(), score.calibration
    assert (score.auc, score.gini) == approx((auc := roc_auc_score(bad, pd), 2 * auc - 1))
    assert score.ks == approx(stats.ks_2samp(pd[bad == 1], pd[bad == 0]).statistic)
    assert (tests.brier, tests.log_loss) == approx((brier_score_loss(bad, pd), log_loss(bad, pd)))
    log_odds = special.logit(pd)
    fit = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12)
    assert tests.slope.estimate == approx(fit.fit(log_odds[:, None], bad).coef_[0, 0])
    shift = optimize.brentq(lambda x: (special.expit(log_odds + x) - bad).sum(), -1, 1, xtol=1e-13)
    assert tests.intercept.estimate == approx(shift)
    deciles = np.argsort(pd).reshape(10, -1)
    counts, means, size = bad[deciles].sum(axis=1), pd[deciles].mean(axis=1), row_count / 10
    p_values = stats.beta.cdf(means, counts + 0.5, size - counts + 0.5)
    assert [band.p_value for band in score.bands.values()] == approx(p_values.tolist())
    statistic = ((counts - size * means) ** 2 / (size * means * (1 - means))).sum()
    assert tests.hosmer_lemeshow.p_value == approx(stats.chi2.sf(statistic, 10))


def test_weights_match_scikit_learn(loans):
    weight = np.random.default_rng(1).uniform(0.5, 5, loans.height)
    result = lw.validate_scores(loans.with_columns(k=weight), score=["points", "pd"], weight="k")
    points, bad = result.scores["points"], loans["bad"].to_numpy()
    goods, bads, _ = roc_curve(bad, -loans["points"], sample_weight=weight)
    assert points.auc == approx(roc_auc_score(bad, -loans["points"], sample_weight=weight))
    assert (points.ks, result.default_rate) == approx(
        (max(bads - goods), bad @ weight / sum(weight))
    )
    expected = brier_score_loss(bad, loans["pd"], sample_weight=weight)
    assert result.scores["pd"].calibration.brier == approx(expected)


def test_a_borrowers_repeated_loans_do_not_narrow_the_interval(loans, result):
    tripled = pl.concat([loans.with_row_index("customer_id")] * 3)
    score = lw.validate_scores(tripled, score="pd").scores["pd"]
    assert score.auc_std_error == pytest.approx(result.scores["pd"].auc_std_error, rel=0.01)


def test_periods_and_segments_are_their_own_rows(loans, result):
    score, month = result.scores["points"], pl.col("issue_date").dt.month()
    assert list(score.periods) == [f"2023-{month:02}" for month in range(1, 13)]
    subsets = score.periods["2023-03"], score.segments["region"]["west"]
    for subset, condition in zip(subsets, (month == 3, pl.col("region") == "west"), strict=True):
        rows = loans.filter(condition)
        assert (subset.rows, subset.auc) == approx(
            (rows.height, roc_auc_score(rows["bad"], -rows["points"]))
        )


@pytest.mark.parametrize(
    ("name", "expression", "kind", "higher"),
    [
        ("x", pl.col("pd"), "pd", "riskier"),
        ("x", 100 * pl.col("pd"), "percent", "riskier"),
        ("x", (100 * pl.col("pd")).cast(pl.String) + "%", "pd", "riskier"),
        ("x", 1 - pl.col("pd"), "pd", "safer"),
        ("pd_pct", 100 - 100 * pl.col("pd"), "percent", "safer"),
        ("x", (pl.col("pd") / (1 - pl.col("pd"))).log(), "points", "riskier"),
        ("interest_rate", pl.col("pd"), "points", "riskier"),
        ("x", 850 - 500 * pl.col("pd"), "points", "safer"),
    ],
)
def test_kind_and_direction_are_inferred(loans, result, name, expression, kind, higher):
    score = lw.validate_scores(loans.select(expression.alias(name), "bad"), score=name).scores[name]
    expected = result.scores["pd"]
    assert (score.kind, score.higher, score.auc) == (kind, higher, approx(expected.auc))
    assert f"higher is {higher}" in score.description
    assert kind == "points" or score.calibration.brier == approx(expected.calibration.brier)


def test_miscalibrated_percentages_are_tested_by_a_month_column(loans):
    table = loans.select(
        "bad", x=30 * pl.col("pd"), month=pl.col("issue_date").dt.strftime("%Y-%m")
    )
    score = lw.validate_scores(table, score="x").scores["x"]
    assert (score.checks["default_rate_gap"].light, len(score.periods)) == ("red", 12)


def test_percentages_under_one_are_told_from_fractions():
    rng = np.random.default_rng(0)
    percent = rng.uniform(0.05, 0.9, 30_000)
    loans = pl.DataFrame({"pd": percent, "bad": rng.random(30_000) < percent / 100})
    assert lw.validate_scores(loans, score="pd").scores["pd"].kind == "percent"


def test_pd_that_ranks_backwards_is_not_reversed(loans):
    reversed_pd = loans.sort("pd").with_columns(pl.col("pd").reverse())
    result = lw.validate_scores(reversed_pd, score="pd")
    assert result.scores["pd"].auc < 0.3 and result.light == "red"
    assert "ranks backwards" in result.cautions[0]


def test_grades_follow_their_scale_and_not_the_alphabet(loans, result):
    ranks = loans["letter"].replace_strict(GRADES, range(len(GRADES)))
    assert list(result.scores["letter"].bands) == GRADES
    assert result.scores["letter"].auc == approx(roc_auc_score(loans["bad"], ranks))
    animals = ["owl", "cat", "eel", "ant", "yak", "bee", "fox", "dog"]
    renamed = loans.with_columns(pl.col("letter").replace(GRADES, animals))
    with pytest.raises(lw.LoanwrightError, match="order of the grades"):
        lw.validate_scores(renamed, score="letter")
    ordered = lw.validate_scores(renamed, score="letter", order={"letter": animals})
    assert ordered.scores["letter"].auc == result.scores["letter"].auc


@pytest.mark.parametrize(
    "scale",
    [
        "A1,A2,A10,B1,G5",
        "AA,A,B,E,HR",
        "Aaa,Aa1,Aa2,A1,Baa3,Ba1,B2,Caa1,Ca,C",
        "Low risk,Medium risk,High risk,Very high risk",
        "Band A,Band B,Band C",
        "R1,R2,R10",
        "<600,600-649,650-699,700+",
        "1,2+,2,2-,10",
    ],
)
def test_usual_scales_are_ordered(scale):
    assert sort_grades(sorted(scale.split(","))) == scale.split(",")


@pytest.mark.parametrize("blank", [None, 9999, -1, "No hit"])
def test_missing_scores_are_counted_and_leave_every_score(loans, blank):
    is_blank = pl.int_range(pl.len()) % 10 == 0
    points = pl.when(is_blank).then(pl.lit(blank)).otherwise("points")
    result = lw.validate_scores(loans.with_columns(points=points), score=["points", "pd"])
    missing, common = result.scores["points"].missing, loans.filter(~is_blank)
    assert (missing.rows, result.rows, result.scores["pd"].missing.rows) == (400, 3600, 0)
    assert missing.default_rate == approx(loans.filter(is_blank)["bad"].mean())
    assert result.scores["pd"].auc == approx(roc_auc_score(common["bad"], common["pd"]))
    assert result.scores["points"].checks["missing"].light == "amber"


def test_swap_sets_match_a_direct_count(loans):
    untied = loans.with_columns(pl.col("points") + np.random.default_rng(0).random(loans.height))
    swaps = lw.validate_scores(untied, score=["points", "pd"], approval_rate=0.6).swap_sets
    swap = next(swap for swap in swaps if swap.approval_rate == 0.6)
    old, new = pl.col("points").rank(descending=True) <= 2400, pl.col("pd").rank() <= 2400
    for cell, rows in (
        (swap.swap_in, new & ~old),
        (swap.swap_out, old & ~new),
        (swap.both_decline, ~old & ~new),
    ):
        bad = untied.filter(rows)["bad"]
        assert (cell.count, cell.defaults) == approx((len(bad), bad.sum()))
    assert swap.default_rates["pd"] == approx(untied.filter(new)["bad"].mean())


def test_ties_are_split_so_that_approval_rates_are_equal(loans, result):
    for swap in result.swap_sets:
        assert swap.both_approve.share + swap.swap_in.share == approx(swap.approval_rate)
        assert swap.swap_in.count == pytest.approx(swap.swap_out.count)
    copied = lw.validate_scores(loans.with_columns(copy="letter"), score=["letter", "copy"])
    assert {swap.swap_in.count for swap in copied.swap_sets} == {0}


def test_stability_is_against_the_reference_or_the_first_periods(loans, result):
    assert result.scores["points"].checks["psi"].light == "green"
    is_late = pl.col("issue_date").dt.month() > 3
    drifted = loans.with_columns(pl.col("points") - 40 * is_late, bad=pl.when(~is_late).then("bad"))
    assert lw.validate_scores(drifted, score="points").scores["points"].checks["psi"].light == "red"
    lower = loans.with_columns(pl.col("pd") / 2)
    edges = np.r_[0, np.sort(loans["pd"].to_numpy())[400::400], 1]
    shares = np.maximum(np.histogram(lower["pd"], edges)[0] / 4000, 1e-4)
    psi = lw.validate_scores(lower, score="pd", reference=loans).scores["pd"].stability.psi
    assert psi == approx((shares - 0.1) @ np.log(shares / 0.1))


def test_impact_ratio_is_of_the_groups_approval_rates(loans):
    is_female = np.random.default_rng(0).random(loans.height) < 0.5
    biased = loans.with_columns(
        pl.col("pd") * (1 + is_female) / 2, sex=np.where(is_female, "F", "M")
    )
    score = lw.validate_scores(biased, score="pd", approval_rate=0.5).scores["pd"]
    is_approved = (biased["pd"].rank() <= 2000).to_numpy()
    expected = is_approved[is_female].mean() / is_approved[~is_female].mean()
    assert score.fairness["sex"]["F"].impact.impact_ratio == approx(expected)
    assert score.checks["impact_ratio"].light == score.fairness["sex"]["M"].light == "red"


def test_command_takes_thresholds_from_a_file(loans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loans.write_csv("loans.csv")
    (tmp_path / "strict.toml").write_text("[thresholds]\ngini = { amber = 0.9, red = 0.8 }\n")
    arguments = [
        "validate",
        "loans.csv",
        "--score",
        "PD",
        "--target",
        "bad",
        "--bad",
        "1",
        "--fail",
    ]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    strict = CliRunner().invoke(app, [*arguments, "--settings", "strict.toml", "--out", "out"])
    score = json.loads((tmp_path / "out" / "results.json").read_text())["scores"]["pd"]
    assert (strict.exit_code, score["checks"]["gini"]["light"]) == (1, "red")
    assert score["auc"] == approx(roc_auc_score(loans["bad"], loans["pd"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": None}, "Name what to test"),
        ({"score": "pont"}, "Did you mean 'points'"),
        ({"score": "bad", "target": "bad"}, "both the target and a score"),
        ({"score": "issue_date"}, "does not hold numbers"),
        ({"kind": {"points": "pd"}}, "cannot be a PD from 0 to 1"),
        ({"kind": {"region": "pd"}}, "no score 'region'"),
        ({"score": "letter", "order": {"letter": "AAA,AA"}}, "does not list"),
        ({"by": "email"}, "could identify a person"),
        ({"rename": {"region": "area"}}, "no input 'area'"),
        ({"approval_rate": 80}, "approval_rate"),
        ({"window": 12}, "needs a book with active loans"),
        ({"settings": {"thresholds": {"psi": {"amber": 0.3, "red": 0.1}}}}, "thresholds.psi"),
        ({"settings": {"thresholds": {"gini": {"amber": 40, "red": 30}}}}, "thresholds.gini"),
        ({"settings": {"thresholds": {"pis": {}}}}, "no such key"),
    ],
)
def test_mistakes_are_named(loans, options, message):
    emails = [f"person{index}@example.org" for index in range(loans.height)]
    with pytest.raises(lw.LoanwrightError, match=message):
        lw.validate_scores(
            loans.with_columns(email=pl.Series(emails)), **{"score": "points"} | options
        )


def test_one_class_is_refused_and_a_constant_score_is_chance(loans):
    with pytest.raises(lw.LoanwrightError, match="Fewer than 5 defaults"):
        lw.validate_scores(loans.with_columns(bad=0), score="points")
    result = lw.validate_scores(loans.with_columns(pd=0.15, points=600), score=["points", "pd"])
    assert [score.auc for score in result.scores.values()] == [0.5, 0.5] and result.to_html()


@pytest.mark.parametrize("scale", [1e-13, 1, 1e12])
def test_rows_are_sorted_however_close_their_values(scale):
    values = np.r_[0, 1 + scale * np.random.default_rng(0).normal(size=5000)]
    assert (values[sort_rows(values)] == np.sort(values)).all()


@pytest.mark.parametrize("last", [-7.0, 0.5, 40_000.0])
def test_points_are_sorted_stably_whatever_their_last_value(last):
    values = np.r_[np.random.default_rng(0).integers(-300, 900, 5000), last]
    assert (sort_rows(values) == np.argsort(values, kind="stable")).all()
