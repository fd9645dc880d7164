"""How often the 90% interval of present value holds the realised one, on generated books.

Each book is studied on its own open tape, so the interval must carry the estimation error too.
"""

import logging
import sys
from itertools import product
from pathlib import Path

import polars as pl

import loanwright as lw

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from valuation_generator import AS_OF, generate_open_book

BOOK_COUNT, DISCOUNT_RATE = 200, 0.1
DESIGNS = list(product((1000, 4000), (0.0, 0.15, 0.3)))
"""The loan count, and the standard deviation of the cycle in the log hazard."""
LEARNERS = {name: {"trees": 5} for name in ("boosting", "forest", "loss_boosting")}
"""The logit is the PD model, so the trees are kept few to save time."""


def measure_book(seed: int) -> dict[str, float]:
    loan_count, cycle_sd = DESIGNS[seed % len(DESIGNS)]
    book = generate_open_book(loan_count, seed, cycle_sd)
    options = {"learners": LEARNERS, "scenarios": 1000, "using": "logit", "as_of": AS_OF}
    model = lw.study(book.tape.drop("total_paid"), **options).model
    valuation = lw.value_portfolio(model, book.tape, as_of=AS_OF, discount_rate=DISCOUNT_RATE)
    value, realised = valuation.present_value, book.cash @ (1 + DISCOUNT_RATE) ** -book.years
    return {
        "loans": loan_count,
        "cycle_sd": cycle_sd,
        "covered": value["q05"] <= realised <= value["q95"],
        "below": realised < value["q05"],
        "error": value["mean"] / realised - 1,
        "width": (value["q95"] - value["q05"]) / value["mean"],
    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    first_seed, count = map(int, sys.argv[1:] or (0, BOOK_COUNT))
    books = pl.DataFrame(map(measure_book, range(first_seed, first_seed + count)))
    figures = pl.len(), pl.col("covered", "below", "error", "width").mean()
    figures += (pl.col("error").std().alias("error_sd"),)
    print(books.group_by("loans", "cycle_sd").agg(figures).sort("loans", "cycle_sd"))
    print(books.select(figures))
