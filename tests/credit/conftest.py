import datetime as dt
from types import SimpleNamespace
from unittest import mock

import numpy as np
import polars as pl
import pytest
from book_generator import build_book
from interaction_generator import generate_interacting_loans

import loanwright as lw
from loanwright._runtime.progress import ignore_progress
from loanwright.credit.book.loading import load_book
from loanwright.credit.book.segments import build_segments
from loanwright.credit.data_summary import summarise_data
from loanwright.credit.lgd_ead.fitting import fit_loss_models
from loanwright.credit.pd.fitting import fit_pd_models
from loanwright.credit.portfolio.summary import summarise_portfolio
from loanwright.credit.portfolio.term_structure import summarise_timing
from loanwright.credit.predictions import predict_loan_risk
from loanwright.credit.sample.definition import define_sample
from loanwright.credit.screening.training_data import screen_book
from loanwright.credit.settings import StudySettings
from loanwright.training.registry import LEARNERS

AS_OF = 12 * 2022 + 11
FAST_LEARNERS = {
    "boosting": {"trees": 5, "monotone": False},
    "least_squares": {"ridge": 1, "select": False},
    "forest": {"trees": 5},
    "loss_boosting": {"trees": 5},
}


def convert_to_dates(months):
    return pl.Series(
        (np.asarray(months) - 12 * 1970).astype("datetime64[M]").astype("datetime64[D]")
    )


@pytest.fixture(scope="session")
def simulate_book():
    """Return a function that simulates a book month by month, under known hazards.

    Defaults are booked `lag` months after the last payment, and collected over 12 more. The rate
    follows risk, and borrowers with more liquidity prepay more.
    """

    def simulate_loans(
        row_count,
        seed=0,
        months=42,
        lag=4,
        elapsed_months=0,
        terms=(24, 36),
        mispricing=0.5,
        drift=0.0,
    ):
        rng = np.random.default_rng(seed)
        age = rng.integers(0, months, row_count) + elapsed_months
        risk, liquidity = rng.normal(size=(2, row_count))
        term, amount = rng.choice(terms, row_count), rng.integers(10, 200, row_count) * 100.0
        rate = (0.14 + 0.025 * (risk + rng.normal(0, mispricing, row_count)).clip(-4, 4)).round(4)
        monthly_rate = rate / 12
        instalment = amount * monthly_rate / (1 - (1 + monthly_rate) ** -term.astype(float))
        survival, is_paying, balance = np.ones(row_count), np.ones(row_count, bool), amount.copy()
        pd, pd_12m = np.zeros(row_count), 0
        payment_count, bad = np.zeros(row_count, int), np.zeros(row_count, bool)
        for month in range(1, max(terms) + 1):
            default_hazard = (
                0.009
                * np.exp(0.7 * risk + drift * (0.5 - age / months))
                * np.sin(np.pi * month / (term + 6)).clip(0)
                * (month <= term)
            )
            prepayment_hazard = np.where(
                month >= term, 1, 0.015 * np.exp(0.5 * liquidity) * (0.5 + month / term)
            )
            pd, survival = (
                pd + survival * default_hazard,
                survival * (1 - default_hazard) * (1 - prepayment_hazard),
            )
            pd_12m = pd if month == 12 else pd_12m
            bad |= is_paying & (rng.random(row_count) < default_hazard)
            is_paying &= ~bad
            payment_count += is_paying
            balance = np.where(is_paying, balance * (1 + monthly_rate) - instalment, balance).clip(
                0
            )
            is_paying &= rng.random(row_count) >= prepayment_hazard
        recovered = bad * balance * rng.beta(2, 6, row_count)
        paid = payment_count * instalment + np.where(bad, recovered, balance)
        is_active, paid_count = age < payment_count + lag * bad, np.minimum(age, payment_count)
        current_balance = (
            amount * (1 + monthly_rate) ** paid_count
            - instalment * ((1 + monthly_rate) ** paid_count - 1) / monthly_rate
        )
        collected = recovered * ((age - payment_count - lag) / 12).clip(0, 1)
        loans = pl.DataFrame(
            {
                "id": np.arange(row_count),
                "issue_date": convert_to_dates(AS_OF - age),
                "amount": amount,
                "term": term,
                "rate": rate,
                "grade": np.array(list("ABCD"))[np.searchsorted([0.115, 0.14, 0.165], rate)],
                "score": (650 - 50 * risk).round(),
                "savings": (5000 * np.exp(0.4 * liquidity)).round(),
                "status": np.select(
                    [~is_active & bad, ~is_active, age > payment_count],
                    ["Charged off", "Repaid", "Late"],
                    "Current",
                ),
                "principal_repaid": (amount - current_balance * (is_active | bad)).round(2),
                "recoveries": collected.round(2),
                "total_paid": (
                    paid_count * instalment
                    + np.where(is_active, 0, np.where(bad, collected, balance))
                ).round(2),
                "last_payment": convert_to_dates(AS_OF - age + paid_count),
            }
        )
        discount = 1.005 ** -payment_count.astype(float)
        value = instalment * (1 - discount) / 0.005 + discount * np.where(
            bad, recovered / 1.005**12, balance
        )
        return SimpleNamespace(
            loans=loans,
            as_of=dt.date(2022, 12, 1),
            pd=pd,
            pd_12m=pd_12m,
            bad=bad,
            is_active=is_active,
            ead=balance / amount,
            loss=bad * (balance - recovered),
            returns=paid / amount,
            npv=value / amount - 1,
        )

    return simulate_loans


@pytest.fixture(scope="session")
def generate_book():
    """Return a function from the keywords of `Traits` to a `Book`."""
    return build_book


@pytest.fixture(scope="session")
def quick_study():
    """Return `lw.study` with few, untuned trees and few scenarios."""

    def run_study(loans, more_learners=None, **options):
        return lw.study(
            loans, learners=FAST_LEARNERS | (more_learners or {}), scenarios=2000, **options
        )

    return run_study


@pytest.fixture(scope="session")
def fit_portfolio():
    """Return a function that gives a study's `data`, `portfolio`, `timing` and timing model.

    It fits no scorecard and no trees for losses, and skips the stages after the predictions.
    """
    registry = {
        "pd": {name: LEARNERS["pd"][name] for name in ("constant", "logit", "boosting")},
        "loss": {name: LEARNERS["loss"][name] for name in ("constant", "least_squares")},
    }

    @mock.patch.dict(LEARNERS, registry)
    def run_stages(loans, **options):
        settings = StudySettings().with_overrides({"learners": FAST_LEARNERS} | options)
        loaded_book, settings = load_book(loans, settings)
        book, window, split = sample = define_sample(loaded_book, settings)
        data, excluded, settings = screen_book(*sample, settings)
        rows = window.modelling_mask
        pd_fit = fit_pd_models(data.take(rows), split.take(rows), (), settings, ignore_progress)
        losses = fit_loss_models(book, window, split.train_mask, data, settings, ignore_progress)
        predictions = predict_loan_risk(book, window, split, data, pd_fit, losses, settings)
        return SimpleNamespace(
            data=summarise_data(loaded_book, sample, excluded, [], {}),
            portfolio=summarise_portfolio(
                book,
                window,
                split.holdout_mask,
                build_segments(book),
                predictions,
                losses.loss_rate,
            ),
            timing=summarise_timing(book, window, predictions.final),
            timing_model=predictions.final.timing,
        )

    return run_stages


@pytest.fixture(scope="session")
def prosper_study(real_file, quick_study):
    learners = {"boosting": {"trees": 40, "monotone": False}}
    return quick_study(real_file("other_lenders/prosper_sample.csv.xz"), learners)


@pytest.fixture(scope="session")
def screen_loans():
    """Return a function that runs a study's stages up to screening, and fits no model."""

    def screen_columns(loans, **options):
        book, settings = load_book(loans, StudySettings().with_overrides(options))
        return screen_book(*define_sample(book, settings), settings)

    return screen_columns


@pytest.fixture(scope="session")
def narrow_loans(generated):
    """The generated loans with few features, on which a study is faster."""
    unused = ["debt_to_income", "utilisation", "months_since_arrears", "purpose", "secured"]
    return generated.loans.drop(*unused, "gender", "refreshed_score", "collection_fees")


@pytest.fixture(scope="session")
def open_book(simulate_book):
    return simulate_book(40_000)


@pytest.fixture(scope="session")
def open_study(open_book, quick_study):
    return quick_study(open_book.loans)


@pytest.fixture(scope="session")
def closed_book(simulate_book):
    return simulate_book(16_000, seed=1, elapsed_months=60, mispricing=1)


@pytest.fixture(scope="session")
def closed_study(closed_book, quick_study):
    return quick_study(closed_book.loans, keep=["score"])


@pytest.fixture(scope="session")
def generate_bureau_loans():
    """Return a generator of loans with codes, informative nulls, a U shape and special text."""

    def generate_loans(row_count, seed=0):
        rng = np.random.default_rng(seed)
        util, age = rng.random(row_count), rng.integers(18, 80, row_count)
        late = np.where(
            rng.random(row_count) < 0.04,
            rng.choice([96, 98], row_count),
            rng.poisson(0.5, row_count),
        )
        months = np.where(rng.random(row_count) < 0.15, -9, rng.integers(0, 120, row_count))
        income, no_income = (
            np.exp(rng.normal(10, 0.6, row_count)).round(),
            rng.random(row_count) < 0.15,
        )
        homes = ["owner's flat", 'the "big" house', "租房", "back\\slash", "${x}; --", "=1+1", "%s"]
        home = rng.integers(len(homes), size=row_count)
        log_odds = (
            -3.2
            + 2 * util
            + ((age - 45) / 28) ** 2
            + np.where(late > 90, 2, 0.5 * late)
            + np.where(months < 0, -1, -months / 150)
            + np.where(no_income, 1, 0.7 * (10 - np.log(income)))
            + 0.25 * home
        )
        return pl.DataFrame(
            {
                "id": np.arange(row_count) + 1000,
                'rate "apr"': util,
                "age": age,
                "order": late,
                "bureau `months`": months,
                "收入": pl.Series(np.where(no_income, np.nan, income), nan_to_null=True),
                "select": np.array(homes)[home],
                "noise": rng.normal(size=row_count).round(3),
                "sex": rng.choice(["female", "male"], row_count),
                "bad": (log_odds + rng.logistic(size=row_count) > 0).astype(int),
            }
        )

    return generate_loans


@pytest.fixture(scope="session")
def bureau_study(generate_bureau_loans):
    return lw.study(
        generate_bureau_loans(8000),
        protected_age=0,
        scorecard={"base_score": 500, "base_odds": 9, "double": 35},
        learners={"boosting": {"trees": 30, "leaves": 40, "min_leaf": 5, "monotone": False}},
        derived={"load": {"formula": "sqrt(age) * (`order` + 1) / log(`收入` / 1000)"}},
    )


@pytest.fixture(scope="session")
def generate_edge_cases():
    """Return a generator of applicants on or beside a model's edges, or coded, null or unseen."""

    def generate_applicants(model, loans, row_count, seed=0):
        rng, columns = np.random.default_rng(seed), {}
        edges = {
            characteristic.name: [*characteristic.bins.edges, *characteristic.bins.codes]
            for characteristic in model.scorecard.characteristics
        }
        terms = model.default.recipe.terms["trees"]
        for tree in model.default.models["boosting"].trees:
            for term, threshold in zip(tree.term, tree.threshold, strict=True):
                edges.setdefault(terms[term].variable, []).append(threshold)
        for column in loans.sample(row_count, with_replacement=True, seed=seed):
            edge_values = []
            if column.name in model.inputs and column.dtype == pl.String:
                edge_values = [None, "never seen", "x'); DROP TABLE loans; --"]
            elif column.name in model.inputs and column.dtype.is_numeric():
                boundaries = np.array([0.0, *edges.get(column.name, [])])
                edge_values = [
                    *boundaries,
                    *np.nextafter(boundaries, np.inf),
                    *np.nextafter(boundaries, -np.inf),
                ]
                edge_values += [None, np.nan, np.inf, -np.inf, -1e9, 1e12] * (
                    1 + len(boundaries) // 8
                )
                column = column.cast(pl.Float64)
            elif column.name in model.inputs:
                edge_values = [None, dt.date(1950, 1, 31), dt.date(2040, 12, 31)]
            if edge_values:
                sampled = pl.Series(edge_values, dtype=column.dtype).gather(
                    rng.integers(len(edge_values), size=row_count)
                )
                column = column.zip_with(pl.Series(rng.random(row_count) < 0.5), sampled)
            columns[column.name] = column
        ids = {model.id_column: np.arange(row_count)} if model.id_column else {}
        return pl.DataFrame(columns | ids)

    return generate_applicants


@pytest.fixture(scope="session")
def pair_loans():
    return generate_interacting_loans(8000)[0]


@pytest.fixture(scope="session")
def pair_study(pair_loans, quick_study):
    """A study whose scorecard has two pairs."""
    return quick_study(pair_loans, using="scorecard", signs={"burden": 1})
