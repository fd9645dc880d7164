"""Assign loans to the groups whose balances determine the borrowing base."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.exceptions import (
    LoanwrightError,
    format_count,
)
from loanwright.credit.valuation.facility.filters import (
    check_rules,
    describe_absent_labels,
    describe_filter,
    get_column,
    match_loans,
)
from loanwright.credit.valuation.facility.terms import FacilityTerms
from loanwright.credit.valuation.levels import encode_levels

_MIN_TRACKED_USAGE = 0.5
"""A value whose closing share is this much of its `max_share` always has its own groups."""
_TARGET_GROUP_COUNT = 32
"""Smaller values get their own groups up to this count, as each costs time and memory."""


@dataclass(frozen=True)
class Bucket:
    """The eligible loans that one concentration limit caps together."""

    label: str
    max_share: float
    groups: Ints


@dataclass(frozen=True)
class Exclusion:
    """The loans that fail an eligibility rule, and no earlier one."""

    reason: str
    count: int
    balance: float


@dataclass(frozen=True)
class LoanGroups:
    codes: Ints
    """Each loan's group. Group 0 holds the ineligible loans."""
    buckets: list[Bucket]
    eligible_balance: float
    exclusions: list[Exclusion]
    notes: list[str]


@dataclass(frozen=True)
class _Candidate:
    limit_index: int
    label: str
    usage: float
    """The closing share divided by `max_share`."""
    level_codes: Ints
    level: int


def group_loans(
    terms: FacilityTerms, loans: pl.DataFrame, balance: Floats, is_defaulted: Mask, in_arrears: Mask
) -> LoanGroups:
    """Group the rows of `loans`, which has the columns that `terms` names."""
    check_rules(terms, loans)
    rules = [("in default", ~is_defaulted)]
    rules += [("in arrears", ~in_arrears)] if terms.excludes_closing_arrears else []
    rules += [
        (f"outside the rule {describe_filter(rule)}", match_loans(rule, loans))
        for rule in terms.eligibility
    ]
    is_eligible, exclusions = np.ones(len(balance), dtype=bool), []
    for description, passes in rules:
        fails = is_eligible & ~passes
        exclusions.append(Exclusion(description, int(fails.sum()), float(balance[fails].sum())))
        is_eligible &= ~fails
    if not balance[is_eligible].sum() > 0:
        counts = [f"{format_count(x.count, 'loan')} {x.reason}" for x in exclusions if x.count]
        raise LoanwrightError(f"No loan is eligible for the facility: {'; '.join(counts)}.")

    codes, tracked = is_eligible.astype(np.intp), []
    candidates = _list_candidates(terms, loans, balance * is_eligible)
    for candidate in sorted(candidates, key=lambda item: -item.usage):
        is_required = candidate.usage >= _MIN_TRACKED_USAGE
        if not is_required and codes.max() >= _TARGET_GROUP_COUNT:
            break
        members = is_eligible & (candidate.level_codes == candidate.level)
        split = 2 * codes + members
        is_used = np.bincount(split) > 0
        is_used[0] = True
        codes = (is_used.cumsum() - 1)[split]
        subject = f"concentration[{candidate.limit_index + 1}], with the other limits,"
        limits.FACILITY_GROUPS.check(int(codes.max()), subject)
        tracked.append((candidate, members))
    buckets = [
        Bucket(item.label, terms.concentration[item.limit_index].max_share, np.unique(codes[mask]))
        for item, mask in sorted(tracked, key=lambda pair: pair[0].limit_index)
    ]
    notes = list(describe_absent_labels(terms, loans))
    return LoanGroups(codes, buckets, float(balance[is_eligible].sum()), exclusions, notes)


def _list_candidates(
    terms: FacilityTerms, loans: pl.DataFrame, eligible_balance: Floats
) -> Iterator[_Candidate]:
    shares = eligible_balance / eligible_balance.sum()
    for index, limit in enumerate(terms.concentration):
        if limit.has_conditions:
            matches = match_loans(limit, loans).astype(np.intp)
            yield _Candidate(index, describe_filter(limit), np.inf, matches, 1)
            continue
        levels = encode_levels(get_column(limit, loans), shares)
        usages = np.bincount(levels.codes, shares) / limit.max_share
        for level in range(min(int(np.count_nonzero(usages)), limits.FACILITY_GROUPS.maximum + 1)):
            yield _Candidate(index, levels.describe(level), usages[level], levels.codes, level)
