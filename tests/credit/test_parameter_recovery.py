"""A study recovers the lifetime statistics of books with random combinations of traits.

Set LOANWRIGHT_BOOK_SEEDS to a count (200) or to a half-open range (100:200) to draw other books.
"""

import os
import zlib
from operator import attrgetter

import numpy as np
import polars as pl
import pytest

DEFAULT_SEED_COUNT = 14
QUICK_SEED_COUNT = 5
"""`make test` runs these first seeds, and `make test-accuracy` the others."""
MAX_STD_ERRORS = 3.5
MIN_TOLERANCE = 0.002
"""For a statistic with no sampling variance, such as the EAD of bullet loans."""

RESULT_ATTRIBUTES = {
    "default_rate": "portfolio.default_rate",
    "ead": "exposure.mean",
    "loss_rate": "portfolio.loss_rate",
    "mean_return": "returns.mean",
}
SCHEDULES = ("amortising", "interest_only", "bullet", "balloon", "flat_rate", "interest_free")
TRAIT_VALUES = {
    "observation": ("closed", "open", "open", "open", "late_entry", "flag", "closed_only"),
    "frequency": ("monthly", "monthly", "fortnightly", "weekly", "daily"),
    "term_format": ("count", "count", "days", "days", "months", "maturity_date"),
    "frequency_column": (False, True),
    "balloon_column": (False, True),
    "rate_in_percent": (False, True),
    "personal_data": (None, None, "obvious", "meaningless"),
    "copies": (False, False, True),
    "void_rows": (False, True),
    "cures": (False, True),
    "oversampled": (False, False, False, True),
    "naming": ("snake_case", "camel_case", "spaces", "no_separators"),
    "synonyms": (0, 1, 2),
    "statuses": ("plain", "marketplace", "upper_case", "mifos", "fineract"),
}


def get_seeds():
    bounds = os.environ.get("LOANWRIGHT_BOOK_SEEDS") or str(DEFAULT_SEED_COUNT)
    return range(*map(int, bounds.split(":")))


def draw_stratified(name, values, seed):
    """Draw one of `values`, so that each block of `len(values)` seeds draws them all."""
    block, index = divmod(seed, len(values))
    rng = np.random.default_rng([zlib.crc32(name.encode()), block])
    return values[rng.permutation(len(values))[index]]


def draw_traits(seed):
    """Draw the keywords of `generate_book`, and replace those that would hide the truth."""
    rng = np.random.default_rng(seed)
    traits = {name: draw_stratified(name, values, seed) for name, values in TRAIT_VALUES.items()}
    schedules = {draw_stratified("schedules", SCHEDULES, seed)}
    schedules.update(rng.choice(SCHEDULES, rng.integers(0, 3)).tolist())
    frequency, term_format = traits["frequency"], traits["term_format"]
    if (frequency, term_format) in {("monthly", "days"), ("daily", "months")}:
        traits["term_format"] = "months" if frequency == "monthly" else "days"
    if "bullet" in schedules and term_format == "count" and frequency != "monthly":
        traits["term_format"] = "days"
    if traits["observation"] == "flag":
        traits["void_rows"] = False
        if rng.random() < 0.5:
            traits["term_format"] = "absent"
    traits["cures"] &= traits["observation"] in ("closed", "open")
    traits["balloon_column"] &= "balloon" in schedules
    loan_count = int(rng.integers(3000, 6001))
    return {"seed": seed, "loan_count": loan_count, "schedules": tuple(sorted(schedules)), **traits}


def find_errors(book, study):
    """Return a message for each statistic that is absent or outside its tolerance."""
    errors = []
    for name, (expected, std_error) in book.truth.items():
        attribute = RESULT_ATTRIBUTES[name]
        tolerance = max(MAX_STD_ERRORS * std_error, MIN_TOLERANCE)
        try:
            actual = attrgetter(attribute)(study)
        except AttributeError:
            actual = None
        if actual != pytest.approx(expected, abs=tolerance):
            errors.append(f"{attribute} is {actual}, expected {expected:.4f} ± {tolerance:.4f}")
    return errors


@pytest.mark.parametrize(
    "seed",
    [pytest.param(x, marks=[pytest.mark.accuracy] * (x >= QUICK_SEED_COUNT)) for x in get_seeds()],
)
def test_study_recovers_lifetime_statistics(generate_book, quick_study, tmp_path, seed):
    traits = draw_traits(seed)
    book, path = generate_book(**traits), tmp_path / "loans.csv"
    book.export.write_csv(path)
    try:
        study = quick_study(path)
        errors = find_errors(book, study)
        assert not errors, "\n".join(errors)
        assert study.portfolio.horizon.kind == "lifetime"
        if book.outcomes:
            assert study.data.outcomes == book.outcomes
        assert sum(study.data.left_out.values()) >= book.void_count
        for key in {"id", "borrower", "name", "email", "phone"} & book.columns.keys():
            assert book.columns[key] in study.data.excluded
        assert book.columns["score"] not in study.data.excluded
    except Exception as error:
        error.add_note(f"Book: generate_book(**{traits})\nColumns: {book.export.columns}")
        raise


def test_default_seeds_draw_every_trait_value():
    drawn = [draw_traits(seed) for seed in range(DEFAULT_SEED_COUNT)]
    for name, values in TRAIT_VALUES.items():
        assert {traits[name] for traits in drawn} >= set(values), name
    assert {schedule for traits in drawn for schedule in traits["schedules"]} == set(SCHEDULES)


def test_generator_truth_equals_the_totals_of_a_closed_export(generate_book):
    book = generate_book(schedules=SCHEDULES, cures=True)
    loss = pl.col("loan_amount") - pl.col("principal_repaid") - pl.col("recoveries")
    totals = book.export.select(
        default_rate=pl.col("default_date").is_not_null().mean(),
        loss_rate=loss.sum() / pl.col("loan_amount").sum(),
        mean_return=(pl.col("total_paid") / pl.col("loan_amount")).mean(),
    )
    for name, total in totals.row(0, named=True).items():
        assert book.truth[name].value == pytest.approx(total, abs=1e-6)
    default_rate, std_error = book.truth["default_rate"]
    assert std_error == pytest.approx(np.sqrt(default_rate * (1 - default_rate) / 4000))

    charged_off = book.export["status"] == "Charged off"
    ead = 1 - book.export["principal_repaid"] / book.export["loan_amount"]
    assert book.loans["ead"].filter(charged_off).to_numpy() == pytest.approx(
        ead.filter(charged_off).to_numpy()
    )
