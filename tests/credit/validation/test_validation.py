import numpy as np
import polars as pl
import pytest

MODELS = ["logit", "scorecard", "boosting", "ensemble"]


def test_every_model_is_validated_overall_and_by_group(closed_study):
    validation = closed_study.validation
    assert list(validation.overall.models) == MODELS and len(validation.overall.differences) == 6
    for name, metrics in validation.overall.models.items():
        assert metrics.auc.estimate == pytest.approx(closed_study.default.models[name].holdout.auc)
        assert sum(rating.rows for rating in metrics.ratings.values()) == metrics.level.rows
        for groups in (validation.periods, *validation.segments.values()):
            assert len(groups) > 1
            assert (
                sum(group.models[name].level.rows for group in groups.values())
                == metrics.level.rows
            )


@pytest.fixture(scope="module")
def loans_with_disparity(flagged):
    """Women have higher utilisation, and at the same utilisation they default less."""
    loans, rng = flagged(8000), np.random.default_rng(0)
    female = rng.random(8000) < 0.1 + 0.7 * loans["util"].to_numpy() - 0.1 * loans["bad"].to_numpy()
    return loans.with_columns(sex=np.where(female, "female", "male"))


def test_protected_attribute_is_excluded_and_its_groups_are_compared(
    loans_with_disparity, quick_study
):
    study = quick_study(loans_with_disparity)
    assert "protected" in study.data.excluded["sex"] and "sex" not in study.model.inputs
    fairness = study.validation.fairness
    assert set(fairness.traits) == {"sex", "age"} and list(fairness.traits["sex"]) == MODELS
    women, men = (fairness.traits["sex"]["logit"][label] for label in ("female", "male"))
    approved = (
        study.model.score(loans_with_disparity, using="logit")["pd"]
        < loans_with_disparity["bad"].mean()
    )
    rates = [
        approved.filter(loans_with_disparity["sex"] == label).mean() for label in ("female", "male")
    ]
    assert [women.approved, men.approved] == pytest.approx(rates, abs=0.05)
    assert (women.impact_ratio, men.impact_ratio) == (women.approved / men.approved, 1)
    assert women.interval[1] < 0.8
    assert women.calibration.realised < women.calibration.predicted - 0.02
    assert fairness.traits["age"]["logit"]["62 or more"].impact_ratio == 1


def test_keep_includes_a_protected_attribute(loans_with_disparity, quick_study):
    study = quick_study(loans_with_disparity, keep=["sex"])
    assert "sex" not in study.data.excluded and "sex" in study.model.columns("logit")


@pytest.mark.parametrize("segments", [(), "rating"])
def test_grades_are_ordered_by_interest_rate(narrow_loans, quick_study, segments):
    names = dict(zip("ABCDEFG", ["AA", "A", "B", "C", "D", "E", "HR"], strict=True))
    loans = narrow_loans.with_columns(rating=pl.col("grade").replace(names)).drop(
        "grade", "income", "branch", "enquiries"
    )
    study = quick_study(loans.gather_every(3), segments=segments)
    tables = [
        study.portfolio.segments["grade"],
        study.returns.by_grade,
        study.risk.lifetime.contributions["grade"],
        study.validation.segments[segments or "grade"],
    ]
    assert "ranked from 'AA' to" in study.default.treatments["rating"][0]
    for table in tables:
        assert list(table) == [label for label in names.values() if label in table]
        assert list(table)[:2] == ["AA", "A"]
