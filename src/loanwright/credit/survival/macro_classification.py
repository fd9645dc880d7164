"""Infer what a macro series measures from its name and values: its sign, and if it is an index."""

import re
from collections.abc import Mapping

import numpy as np

from loanwright.credit.survival.macro import (
    CollateralIndex,
    ObservedSeries,
)
from loanwright.io.names import split_name

_MIN_INDEX_LEVEL = 30
_RATE_NAME = re.compile(r"\b(rate|growth|change|pct|percent|yoy|spread|yield|ratio)\b")
_PROPERTY_NAME = re.compile(r"hpi|(house|housing|home|property|collateral).?(price|value|index)")
_SIGN_PATTERNS = {
    r"unemploy|jobless|\buer\b|unrate|insolvenc|bankrupt|spread|vix|volatility|debt": 1,
    r"gdp|gnp|gva|hous|hpi|property|home|income|wage|earning|employ|equity|stock|confidence"
    r"|sentiment|production|retail|pmi|output": -1,
    r"interest|policy|bank rate|base rate|mortgage rate|yield|ibor|sofr|sonia|fed ?funds|inflation"
    r"|cpi": 1,
}
"""The expected effect on default of a rise in a series, by the first pattern that its name has."""


def get_expected_sign(name: str) -> int:
    """Return 1 if default should rise with the series `name`, -1 if it should fall, else 0."""
    text = " ".join(split_name(name)) + " " + name.lower()
    return next((sign for pattern, sign in _SIGN_PATTERNS.items() if re.search(pattern, text)), 0)


def is_index(name: str, series: ObservedSeries) -> bool:
    is_rate = _RATE_NAME.search(" ".join(split_name(name)))
    return (
        min(series.values) > 0 and bool(np.median(series.values) > _MIN_INDEX_LEVEL) and not is_rate
    )


def find_collateral_index(observed: Mapping[str, ObservedSeries]) -> CollateralIndex | None:
    for name, series in observed.items():
        if _PROPERTY_NAME.search(name.lower()) and is_index(name, series):
            span = max(series.months[-1] - series.months[0], 1)
            return CollateralIndex(
                series=name, growth=np.log(series.values[-1] / series.values[0]) / span
            )
    return None
