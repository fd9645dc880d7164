"""Find the terms of a facility that contradict each other."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from loanwright._runtime.exceptions import format_names
from loanwright.credit.valuation.facility.terms import FacilityTerms, LoanFilter, Tranche, Trigger


def find_contradictions(terms: FacilityTerms) -> Iterator[str]:
    """Yield a message for each contradiction, starting with the key at fault."""
    yield from _check_structure(terms)
    for number, tranche in enumerate(terms.tranches, 1):
        yield from (f"tranches[{number}]: {text}" for text in _check_tranche(tranche, terms))
    for number, trigger in enumerate(terms.triggers, 1):
        yield from (f"triggers[{number}]: {text}" for text in _check_trigger(trigger, terms))
    for key, rule in terms.list_rules():
        yield from (f"{key}: {text}" for text in _check_filter(rule))
    for number, rule in enumerate(terms.eligibility, 1):
        if not rule.has_conditions:
            yield f"eligibility[{number}]: set min, max, include or exclude for {rule.column!r}."
    for number, limit in enumerate(terms.concentration, 1):
        if limit.max_share == 0 and not limit.has_conditions:
            yield f"concentration[{number}]: max_share = 0 on every value excludes every loan."


def _find_repeats(names: Iterable[str]) -> str:
    return format_names(name for name, count in Counter(names).items() if count > 1)


def _check_structure(terms: FacilityTerms) -> Iterator[str]:
    if not terms.tranches:
        yield "tranches: there is none. Add a [[tranches]] table."
    if repeats := _find_repeats(tranche.name for tranche in terms.tranches):
        yield f"tranches: the name {repeats} is repeated. Give each tranche its own name."
    if repeats := _find_repeats(trigger.label for trigger in terms.triggers):
        yield f"triggers: {repeats} is repeated. Give each trigger its own name."
    for number, (senior, junior) in enumerate(pairwise(terms.tranches), 2):
        if junior.advance_rate <= senior.advance_rate:
            yield (
                f"tranches[{number}]: advance_rate = {junior.advance_rate:g} is not above the "
                f"{senior.advance_rate:g} of {senior.name!r}. List the most senior tranche first, "
                "and include the tranches above in each advance_rate."
            )
    if terms.maturity_months is not None and terms.maturity_months <= terms.revolving_months:
        yield (
            f"maturity_months = {terms.maturity_months} leaves no month for amortisation after "
            f"revolving_months = {terms.revolving_months}."
        )
    if any(first.month >= second.month for first, second in pairwise(terms.index)):
        yield "index: the months must increase."


def _check_tranche(tranche: Tranche, terms: FacilityTerms) -> Iterator[str]:
    if (tranche.rate is None) == (tranche.margin is None):
        yield "set either rate, for a fixed rate, or margin, for a floating one."
    elif tranche.rate is not None and tranche.floor is not None:
        yield "floor applies to the index, but rate is fixed. Remove floor, or set margin."
    elif tranche.margin is not None and not terms.index:
        yield "margin needs an index, such as index = [{ month = 0, rate = 0.04 }]."
    for key in ("advance_rate", "commitment"):
        if getattr(tranche, key) == 0:
            yield f"{key} = 0 lends nothing. Raise it, or remove the tranche."
    if tranche.commitment_fee and tranche.commitment is None:
        yield "commitment_fee needs a commitment."
    if terms.revolving_months and tranche.advance_rate > terms.purchase_price:
        yield (
            f"advance_rate = {tranche.advance_rate:g} lends more against a new loan than its "
            f"purchase_price = {terms.purchase_price:g}."
        )


def _check_trigger(trigger: Trigger, terms: FacilityTerms) -> Iterator[str]:
    required, forbidden = ("max", "min") if trigger.metric == "arrears" else ("min", "max")
    if getattr(trigger, required) is None or getattr(trigger, forbidden) is not None:
        yield f"a trigger on {trigger.metric} takes {required}, and not {forbidden}."
    if trigger.min is None:
        return
    if trigger.metric == "collections" and trigger.min > 1:
        yield f"min = {trigger.min:g} needs more than the cash that is due. Write 90% as 0.9."
    if trigger.metric == "overcollateralisation" and terms.tranches:
        advance_rate = terms.tranches[-1].advance_rate
        is_capped = any(tranche.commitment for tranche in terms.tranches)
        if trigger.min < 1:
            yield (
                f"min = {trigger.min:g} is below 1, but it is the borrowing base divided by the "
                "notes. Write 10% of overcollateralisation as 1.1."
            )
        elif trigger.min * advance_rate > 1 + 1e-9 and not is_capped:
            yield describe_closing_breach(trigger, 1 / advance_rate)


def describe_closing_breach(trigger: Trigger, closing_ratio: float) -> str:
    return (
        f"min = {trigger.min:g} fails at closing, when the borrowing base is {closing_ratio:.4g} "
        "times the notes. Lower min or the last advance_rate."
    )


def _check_filter(rule: LoanFilter) -> Iterator[str]:
    if rule.min is not None and rule.max is not None:
        if type(rule.min) is not type(rule.max):
            yield "min and max must both be numbers, or both be dates."
        elif rule.min > rule.max:  # type: ignore[operator]
            yield f"min = {rule.min} is above max = {rule.max}."
    if rule.include == ():
        yield "include is empty, so no loan matches."
    if both := [label for label in rule.include or () if label in (rule.exclude or ())]:
        yield f"{format_names(both)} is in both include and exclude."
