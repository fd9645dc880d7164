"""Regulation B (12 CFR 1002) holds by default: age, prohibited bases and adverse-action reasons."""

import datetime as dt
import re

import numpy as np
import polars as pl
import pytest

import loanwright as lw

MODELS = ("logit", "scorecard", "boosting", "ensemble")
TREES = {"boosting": {"trees": 40, "monotone": False}}
REASON_COLUMNS = ["reason_1", "reason_2", "reason_3", "reason_4"]

ELDERLY_AGE = 62
AGE_EFFECTS = {
    "rising": lambda age: 0.04 * (age - 50),
    "falling": lambda age: -0.04 * (age - 50),
    "u_shaped": lambda age: ((age - 48) / 22) ** 2 - 0.7,
}
# The band 55-64 contains applicants on both sides of ELDERLY_AGE.
AGE_BANDS = {18: "18-24", 25: "25-34", 35: "35-44", 45: "45-54", 55: "55-64", 65: "65+"}

# The first level of each column is the safest, and each other level raises the log-odds.
PROHIBITED_LEVELS = {
    "skin_color": ["A", "B"],
    "birthplace": ["Leeds", "Lagos", "Lima"],
    "applicantsex": [1, 2],
    "marstat": ["M", "S", "D"],
    "segment_7": ["White", "Black"],
}
INCOME_SOURCES = ["Salary", "Self-employed", "Public assistance", "Alimony"]
PROPERTY_TYPES = ["Single family", "Condominium", "Mobile home"]

LENDER_PRICING = r"\b(rate|apr|yield|grade|rating|prosper score|estimated (loss|return))\b"
NO_ADVERSE_EVENT = r"^no .*(months|mths) since"
FEW_ADVERSE_EVENTS = (
    r"^(low|few|too few) (current |total |number of )?(credit )?"
    r"(delinq|late payments|inquiries|public records|bankruptcies|accounts now overdue)"
)


def find_reasons(scores, pattern):
    """Return the distinct reasons in `scores` that match `pattern`, in any case."""
    reasons = {reason for name in REASON_COLUMNS for reason in scores[name].drop_nulls().unique()}
    return sorted(reason for reason in reasons if re.search(pattern, reason, re.IGNORECASE))


def encode_age(encoding, age, issue_dates, days_since_birthday=0):
    """Return the columns in which a lender would store `age`, in whole years at issue."""
    if encoding == "years":
        return {"age": age}
    if encoding == "bands":
        index = np.searchsorted(list(AGE_BANDS), age, side="right") - 1
        return {"age_band": np.array(list(AGE_BANDS.values()))[index]}
    birthdays = [
        date.replace(year=date.year - int(years))
        for date, years in zip(issue_dates, age, strict=True)
    ]
    birth_dates = np.array(birthdays, "datetime64[D]") - np.array(days_since_birthday, "m8[D]")
    return {"issue_date": issue_dates, "date_of_birth": birth_dates}


def generate_loans_by_age(encoding, risk_shape, row_count=3000):
    rng = np.random.default_rng(0)
    age, utilisation = rng.integers(18, 86, row_count), rng.random(row_count).round(3)
    # The interaction lets trees penalise age for some applicants only.
    log_odds = -2.6 + 2 * utilisation + AGE_EFFECTS[risk_shape](age) * (0.5 + utilisation)
    issue_dates = [dt.date(2021, month, 15) for month in rng.integers(1, 13, row_count)]
    columns = encode_age(encoding, age, issue_dates, rng.integers(0, 360, row_count))
    bad = (log_odds + rng.logistic(size=row_count) > 0).astype(int)
    return pl.DataFrame(columns | {"utilisation": utilisation, "bad": bad})


@pytest.mark.parametrize("risk_shape", AGE_EFFECTS)
@pytest.mark.parametrize("encoding", ["years", "date_of_birth", "bands"])
def test_elderly_applicants_score_no_worse_than_younger_ones(quick_study, encoding, risk_shape):
    model = quick_study(generate_loans_by_age(encoding, risk_shape), TREES).model
    ages, utilisations = np.arange(18, 101), [0.02, 0.25, 0.5, 0.75, 0.98]
    age_columns = encode_age(encoding, ages, [dt.date(2021, 12, 15)] * len(ages))
    applicants = pl.concat(
        pl.DataFrame(age_columns).with_columns(utilisation=value) for value in utilisations
    )
    is_elderly = ages >= ELDERLY_AGE

    for using in MODELS:
        scores = lw.score(model, applicants, using=using)
        score, pd = (scores[name].to_numpy().reshape(-1, len(ages)) for name in ("score", "pd"))
        shortfall = score[:, ~is_elderly].max(axis=1) - score[:, is_elderly].min(axis=1)
        assert shortfall.max() <= 0, f"{using}: points lost at each utilisation: {shortfall}"
        excess_pd = pd[:, is_elderly].max(axis=1) - pd[:, ~is_elderly].min(axis=1)
        assert excess_pd.max() <= 1e-9, using
        elderly_scores = scores.filter(np.tile(is_elderly, len(utilisations)))
        assert find_reasons(elderly_scores, r"\b(age|birth|born|old|older)\b") == [], using

        assert (score[0] > score[-1]).all(), f"{using}: utilisation has no effect"
        if (encoding, risk_shape) == ("years", "falling"):  # age may favour the elderly
            assert (score[:, -1] > score[:, 0]).all(), f"{using}: age has no effect"


@pytest.fixture(scope="module")
def demographic_loans():
    rng, row_count = np.random.default_rng(1), 5000
    columns = {"utilisation": rng.random(row_count).round(3)}
    log_odds = -5.5 + 2 * columns["utilisation"]
    other_levels = {"income_source": INCOME_SOURCES, "property_type": PROPERTY_TYPES}
    for name, levels in (PROHIBITED_LEVELS | other_levels).items():
        index = rng.integers(len(levels), size=row_count)
        columns[name] = np.array(levels)[index]
        log_odds += 0.9 * index / (len(levels) - 1)
    bad = (log_odds + rng.logistic(size=row_count) > 0).astype(int)
    return pl.DataFrame(columns | {"bad": bad})


@pytest.fixture(scope="module")
def demographic_study(demographic_loans, quick_study):
    return quick_study(demographic_loans, TREES)


def score_each_level(study, loans, using, column, levels):
    """Return the scores of 200 applicants with `column` set to each of `levels` in turn."""
    return {
        level: lw.score(
            study.model, loans.head(200).with_columns(pl.lit(level).alias(column)), using=using
        )
        for level in levels
    }


@pytest.mark.parametrize("column", PROHIBITED_LEVELS)
def test_prohibited_basis_never_changes_a_score(demographic_study, demographic_loans, column):
    assert column in demographic_study.data.excluded
    for using in MODELS:
        first, *others = score_each_level(
            demographic_study, demographic_loans, using, column, PROHIBITED_LEVELS[column]
        ).values()
        assert all(first.equals(variant) for variant in others), using


@pytest.mark.parametrize("using", MODELS)
def test_protected_income_never_lowers_a_score(demographic_study, demographic_loans, using):
    scores = score_each_level(
        demographic_study, demographic_loans, using, "income_source", INCOME_SOURCES
    )
    for source in ("Public assistance", "Alimony"):
        assert (scores[source]["score"] >= scores["Salary"]["score"]).all(), source
        assert find_reasons(scores[source], "income source|assistance|alimony") == []


@pytest.mark.parametrize("using", MODELS)
def test_property_type_is_not_marital_status(demographic_study, demographic_loans, using):
    assert "property_type" not in demographic_study.data.excluded
    scores = score_each_level(
        demographic_study, demographic_loans, using, "property_type", PROPERTY_TYPES
    )
    assert scores["Single family"]["pd"].mean() < scores["Mobile home"]["pd"].mean()


@pytest.mark.parametrize(
    "lender", [pytest.param("lendingclub", marks=pytest.mark.accuracy), "prosper"]
)
def test_reasons_are_specific_and_about_the_applicant(real_file, quick_study, request, lender):
    if lender == "prosper":
        loans = lw.read(real_file("other_lenders/prosper_sample.csv.xz"))
        model = request.getfixturevalue("prosper_study").model
    else:
        loans = lw.read(real_file("lendingclub/lc_2007_2011.csv.xz")).gather_every(8)
        model = quick_study(loans, TREES).model
    applicants = loans.gather_every(max(loans.height // 2000, 1))
    for using in MODELS:
        scores = lw.score(model, applicants, using=using, only=["decision", *REASON_COLUMNS])
        for pattern in (LENDER_PRICING, NO_ADVERSE_EVENT, FEW_ADVERSE_EVENTS):
            assert find_reasons(scores, pattern) == [], using
        declined = scores.filter(decision="decline")
        assert declined.height > 0, using
        assert declined["reason_1"].null_count() == 0, using
