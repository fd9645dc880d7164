"""A scenario's series must be in the unit of the study's."""

import numpy as np
import pytest

from loanwright import LoanwrightError
from loanwright.credit.book.economy import MacroSeries, Scenario
from loanwright.credit.provisions.scenarios import match_series
from loanwright.credit.survival.macro import CalendarEffect, MacroModel, MacroTerm, ObservedSeries


def match_paths(observed, paths, trust_scale=False, transform="level"):
    term = MacroTerm(series="rate", transform=transform, lag=0, coefficient=1, mean=0)
    macro = MacroModel(
        as_of=2,
        observed={"rate": ObservedSeries(months=(0, 1, 2), values=observed)},
        default=CalendarEffect(terms=(term,)),
    )
    scenarios = [
        Scenario(f"path {index}", 1, MacroSeries(np.arange(3, 6), {"rate": np.array(path)}))
        for index, path in enumerate(paths)
    ]
    return match_series(scenarios, macro, trust_scale)


@pytest.mark.parametrize(
    ("observed", "paths", "message"),
    [
        ((0.04, 0.05, 0.05), [(5, 6, 7)], "reaches 7 in the scenarios, and 0.05"),
        ((-0.1, 0.02, 0.02), [(1.5, 2, 2)], "2 in scenario 'path 0', and 0.02"),
        ((4, 5, 5), [(5, 5, 5), (0.06, 0.07, 0.08)], "0.07 in scenario 'path 1', and 5"),
    ],
)
def test_other_unit_is_rejected(observed, paths, message):
    with pytest.raises(LoanwrightError, match=message):
        match_paths(observed, paths)
    assert len(match_paths(observed, paths, trust_scale=True)) == len(paths)


@pytest.mark.parametrize(
    ("observed", "path"),
    [((5, 5, 5), (2, 0.1, 0.1)), ((0.1, 0.1, 3), (4, 5, 5)), ((5, 5, 0.1), (0.1, 0.1, 0.1))],
)
def test_rate_can_move_to_or_from_zero(observed, path):
    assert len(match_paths(observed, [path, observed])) == 2


def test_an_index_on_another_base_is_rejected_and_a_crash_is_not():
    observed = 310, 315, 320
    with pytest.raises(LoanwrightError, match=r"starts at 100 .* ended at 320"):
        match_paths(observed, [(100, 99, 98)], transform="growth")
    assert match_paths(observed, [(210, 150, 100)], transform="growth")
    assert match_paths(observed, [(100, 99, 98)])
