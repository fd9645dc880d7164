"""Fit the reference values and the wording of adverse-action reasons."""

import re
import sys
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright.credit.options import ReasonWording
from loanwright.credit.scorecard.reasons import ReasonCode, ReasonModel, sum_contributions
from loanwright.evaluation.splits import draw_stratified_sample
from loanwright.features.binning.bins import Bins
from loanwright.features.binning.prebins import SortedValues
from loanwright.features.expressions import Expression, evaluate_expression
from loanwright.features.variables import Variable, fit_component
from loanwright.io.inputs.profiles import InputProfile
from loanwright.io.names import split_name, split_words
from loanwright.io.rows import Rows
from loanwright.training.data import TrainingData
from loanwright.training.predictor import Predictor
from loanwright.training.scorecard import Scorecard

Sources = dict[str, tuple[Expression, list[str]]]

_MAX_ROWS = 20_000
_BIN_COUNT = 20
_ABBREVIATIONS = {
    **{"amnt": "amount", "amt": "amount", "bal": "balance", "inc": "income", "int": "interest"},
    **{"mths": "months", "num": "number of", "pct": "percent", "util": "utilisation"},
    **{"emp": "employment", "inq": "inquiries", "dti": "debt to income", "ltv": "loan to value"},
    **{"acct": "account", "cnt": "count", "cred": "credit", "hist": "history", "avg": "average"},
    **{"mo": "months", "sin": "since", "rcnt": "recent", "tl": "accounts", "actv": "active"},
    **{"bc": "bank card", "il": "instalment loan", "tot": "total", "lim": "limit"},
    **{"delinq": "delinquencies", "derog": "derogatory marks"},
    **{"tr": "accounts", "rev": "revolving"},
}
_ADVERSE = re.compile(
    r"delinq|derog|default|bankrupt|arrear|overdue|\blate\b|past due|inquir|enquir|collection"
    r"|charge off|public record|judg|lien|debt to income|utili[sz]ation|loan to value"
)
_FAVOURABLE = re.compile(r"\b(score|fico|income|salary|savings|never|since|length|history)\b")
_RATIO = re.compile(r"\b(to|for the|percent) income\b")
_AGGREGATE = re.compile(r"(?P<measure>.+?) of (the latest of )?(?P<rows>prior .+)")
"""The name of an aggregation of a related table."""
_MISSING, _CODE, _LOW, _HIGH = range(4)
"""The indices of a number's texts."""
_BEST_QUANTILE = 0.05


def fit_reasons(
    pd_model: Predictor,
    data: TrainingData,
    inputs: Mapping[str, InputProfile],
    labels: Mapping[str, str],
    custom_wording: Mapping[str, ReasonWording],
    pricing: Collection[str],
) -> ReasonModel:
    """Fit the reasons. `labels` are display names for variables.

    The `pricing` columns hold the lender's own view, which 12 CFR 1002.9(b)(2) rules out.
    """
    sample = data.take(draw_stratified_sample(data.outcome, _MAX_ROWS / len(data.outcome), 0))
    rows, sources = Rows.from_frame(sample.frame), _group_by_source(data)
    names = {name: _format_label(name, labels) for name in sources}
    variables = {variable.name: variable for variable in data.variables}
    internal = {name for name in sources if variables[name].columns <= {*pricing}}

    def withhold_texts(code: ReasonCode, risk: Floats) -> ReasonCode:
        if code.name in internal:
            return code.replace(
                withheld=tuple(range(len(code.list_texts(ReasonWording())))), best=None
            )
        withheld = _find_unsupported_texts(code, rows, risk, sample)
        if code.expression is not None:
            withheld |= _find_counterintuitive_texts(names[code.name], variables[code.name])
        return code.replace(
            withheld=sorted(withheld),
            withheld_from=variables[code.name].protected_age,
        )

    codes_by_model, wording = {}, {}
    for model_name in pd_model.models:
        fits = _fit_reason_codes(pd_model, model_name, sources, rows, sample.weight, inputs)
        codes_by_model[model_name] = [withhold_texts(code, risk) for code, risk in fits]
    used = {code.name for codes in codes_by_model.values() for code in codes}
    for name in (name for name in sources if name in used):
        standard = ReasonWording()
        if name not in internal:
            standard = _build_default_wording(names[name], sources[name][0], rows)
        edits = custom_wording[name].model_dump(exclude_none=True) if name in custom_wording else {}
        texts = {key: edits.get(key, text) for key, text in standard if text}
        wording[name] = ReasonWording(**texts)
    return ReasonModel(wording=wording, codes=codes_by_model)


def _find_unsupported_texts(
    code: ReasonCode, rows: Rows, risk: Floats, sample: TrainingData
) -> set[int]:
    """Return the texts whose loans lose points, and yet default less often than the book."""
    lost_weight = sample.weight * (risk > code.average)
    excess = sample.outcome - np.average(sample.outcome, weights=sample.weight)
    text = code.select_texts(rows)
    sums, squares = (np.bincount(text, (lost_weight * excess) ** power) for power in (1, 2))
    return set(np.flatnonzero(sums < -np.sqrt(squares)).tolist())


def _find_counterintuitive_texts(label: str, variable: Variable) -> set[int]:
    """Return the texts that cite a favourable value as a reason, such as few delinquencies."""
    label = label.casefold()
    if variable.kind == "elapsed":
        # A missing value means that the event never happened.
        return {_MISSING, _HIGH} if _ADVERSE.search(label) else {_MISSING}
    if _RATIO.search(label):
        return {_LOW}
    return {_HIGH} if _FAVOURABLE.search(label) else {_LOW} if _ADVERSE.search(label) else set()


def _fit_reason_codes(
    pd_model: Predictor,
    model_name: str,
    sources: Sources,
    rows: Rows,
    weight: Floats,
    inputs: Mapping[str, InputProfile],
) -> Iterator[tuple[ReasonCode, Floats]]:
    """Yield each reason code that the model uses, with each row's contribution from it."""
    model = pd_model.models[model_name]
    risks = pd_model.compute_contributions(pd_model.build_matrix(rows, model_name), model_name)
    for name, (expression, variables) in sources.items():
        if not (used := [variable for variable in variables if variable in risks]):
            continue
        risk = sum_contributions(used, risks)
        best = float(np.quantile(risk, _BEST_QUANTILE, method="lower"))
        fields: dict[str, object] = {"average": np.average(risk, weights=weight), "best": best}
        if isinstance(model, Scorecard):
            average = sum(model.compute_mean_contribution(variable) for variable in used)
            floor = sum(model.compute_reason_floor(variable) for variable in used)
            fields |= {"average": max(average, floor), "best": max(best, floor)}
        if expression is None:
            fields["levels"] = inputs[name].rule.levels
        else:
            values = evaluate_expression(expression, rows)
            codes = inputs[name].codes if name in inputs else ()
            pivot = _find_pivot(values, codes, risk)
            if pd_model.has_trees(model_name):
                pivot = _clip_to_quartiles(pivot, values, codes)
            fields |= {"codes": codes, "pivot": pivot}
        yield ReasonCode(name=name, expression=expression, variables=used, **fields), risk


def _group_by_source(data: TrainingData) -> Sources:
    """Return each reason code's expression and variables. Variables of one column share a code."""
    by_source: dict[str, list[Variable]] = {}
    for variable in data.variables:
        source = min(variable.columns) if len(variable.columns) == 1 else variable.name
        by_source.setdefault(source, []).append(variable)
    sources = {}
    for source, variables in by_source.items():
        main = next((variable for variable in variables if variable.name == source), variables[0])
        main = fit_component(main, data.frame) if main.components else main
        sources[main.name] = main.expression, [variable.name for variable in variables]
    return sources


def _find_pivot(values: Floats, codes: tuple[float, ...], risk: Floats) -> float:
    """Return the safest value; beyond the range if `risk` is monotone, for constant wording."""
    edges = SortedValues(values, None).find_edges(_BIN_COUNT, codes)
    bins = Bins(edges=edges.tolist(), codes=codes)
    bin_index = bins.assign(values)
    counts = np.bincount(bin_index, minlength=bins.count)[: bins.ordinary_count]
    mean = np.bincount(bin_index, risk, bins.count)[: bins.ordinary_count] / np.maximum(counts, 1)
    safest = np.flatnonzero(mean <= mean.min() + 0.1 * np.ptp(mean))
    if len(safest) == bins.ordinary_count:
        return bins.edges[len(bins.edges) // 2] if bins.edges else 0.0
    if safest[-1] == len(bins.edges):
        return sys.float_info.max if safest[0] else bins.edges[mean.argmin() - 1]
    return bins.edges[safest[0] - 1] if safest[0] else -sys.float_info.max


def _clip_to_quartiles(pivot: float, values: Floats, codes: tuple[float, ...]) -> float:
    """Clip `pivot` to the interquartile range, so that a value called low or high is so."""
    ordinary = values[~np.isnan(values) & ~np.isin(values, codes)]
    if not len(ordinary) or not np.ptp(ordinary):
        return pivot
    low, high = np.quantile(ordinary, [0.25, 0.75], method="nearest")
    if low < high:
        return float(np.clip(pivot, np.nextafter(low, np.inf), high))
    return float((low + ordinary.mean()) / 2)


def _format_label(name: str, labels: Mapping[str, str]) -> str:
    """Return the display name in `labels`, or else `name` with its abbreviations expanded."""
    expanded = " ".join(_ABBREVIATIONS.get(word, word) for word in split_name(name))
    return labels.get("_".join(split_words(name))) or expanded or name


def _build_default_wording(label: str, expression: Expression, rows: Rows) -> ReasonWording:
    title = label[0].upper() + label[1:]
    is_quantity = label.startswith(("number of", "share of"))
    missing = f"{title} not given" if is_quantity else f"No {label} given"
    if expression is None:
        return ReasonWording(level=f"{title}: {{level}}", other=f"Unusual {label}", missing=missing)
    values = evaluate_expression(expression, rows)
    is_flag = np.isin(values[~np.isnan(values)], (0, 1)).all()
    low, high = (f"{title}: no", f"{title}: yes") if is_flag else (f"Low {label}", f"High {label}")
    if aggregate := _AGGREGATE.match(label):
        missing = f"Too few {aggregate['rows']}" + f" to measure {aggregate['measure']}" * (
            not is_quantity
        )
    if event := re.search(r"(?:months|days|weeks|years|time) (since .*)", label):
        low, high = f"Too little time {event[1]}", f"Long time {event[1]}"
    elif re.search(r"\b(term|tenor|duration|to maturity)\b", label):
        low, high = f"Short {label}", f"Long {label}"
    return ReasonWording(low=low, high=high, code=f"Special code for {label}", missing=missing)
