"""Labels and phrases that several report sections share."""

from collections.abc import Mapping

from loanwright._runtime.exceptions import format_count
from loanwright.credit.results import StudySections
from loanwright.credit.sample.named_samples import SAMPLE_LABELS
from loanwright.evaluation.comparison import CrossValidationScore
from loanwright.evaluation.metrics import ClassificationMetrics
from loanwright.reporting.formatting import format_list
from loanwright.training.registry import MODEL_NAMES


def describe_holdout(study: StudySections) -> str:
    holdout = study.data.holdout
    if study.history and holdout.kind == "latest":
        return f"{holdout.rows:,} snapshots from {holdout.first_issued} on"
    if study.history and holdout.kind == "random":
        return f"{holdout.rows:,} snapshots of randomly held-out loans"
    if holdout.kind == "latest":
        return f"the {holdout.rows:,} latest loans, issued from {holdout.first_issued}"
    if holdout.kind == "random":
        suffix = ", sampled by borrower" if study.data.borrowers else ""
        return f"a random {holdout.rows:,} loans{suffix}"
    if holdout.rows:
        parts = (
            f"{sample.rows:,} {SAMPLE_LABELS[name].lower().replace(' ', '-')}"
            for name, sample in holdout.samples.items()
            if name != "train"
        )
        return f"the {' and '.join(parts)} {'snapshots' if study.history else 'loans'}"
    return "each fold of the cross-validation in turn"


def describe_evaluation_sample(study: StudySections) -> str:
    """Describe the loans on which the PD models are compared."""
    holdout = study.data.holdout
    if not holdout.returning_rows:
        return describe_holdout(study)
    if study.history:
        return f"{describe_holdout(study)}, each scored by a fit that did not see its loan"
    if holdout.judged_rows < holdout.rows:
        start = f"from {holdout.first_issued}" if holdout.kind == "latest" else "in the holdout"
        return f"the {holdout.judged_rows:,} loans to new borrowers {start}"
    return f"the {holdout.rows:,} held-out loans, each scored as a new borrower's"


def format_window_suffix(study: StudySections) -> str:
    """Return the suffix for a PD model's rate; empty if it is a lifetime rate."""
    return f" {study.data.outcome_window}".rstrip()


def describe_horizon(study: StudySections) -> str:
    """Return a label for the horizon of the portfolio's figures."""
    horizon = study.portfolio.horizon
    labels = {
        "months": f"first {format_count(horizon.months or 0, 'month')}",
        "as_flagged": "as flagged",
    }
    return labels.get(horizon.kind, horizon.kind.replace("_", " "))


def get_evaluation_metrics(study: StudySections, name: str) -> ClassificationMetrics:
    model = study.default.models[name]
    return model.holdout or model.cross_validated


def describe_model(name: str) -> str:
    """Return a model's name as it reads inside a sentence: "the lasso", "boosting"."""
    article = "" if name in ("boosting", "deep_boosting", "least_squares") else "the "
    return article + MODEL_NAMES[name].lower()


def describe_ensemble(weights: Mapping[str, float]) -> str:
    shares = [f"{describe_model(name)} ({weight:.0%})" for name, weight in weights.items()]
    return f"The ensemble is a mean of {format_list(shares)}, weighted by cross-validation."


def describe_model_choice(selected: str, scores: dict[str, CrossValidationScore]) -> str:
    best = min((name for name in scores if name != "ensemble"), key=lambda x: scores[x].loss)
    if len(scores) == 1:
        return "There are too few defaults to fit a model, so the null model (the mean) is used."
    if selected == "constant":
        return (
            "No model clearly beats the null model (the mean) in cross-validation, so it is used."
        )
    if selected == "ensemble":
        relation = "lower than" if scores[selected].loss < scores[best].loss else "close to"
        return (
            f"The ensemble is selected: in cross-validation its loss is {relation} that of "
            f"{describe_model(best)}, the best single model."
        )
    reason = f"is within one standard error of {describe_model(best)}, and it is simpler"
    if selected == best:
        reason = "has the lowest loss, and no simpler model is within one standard error of it"
    return f"{describe_model(selected).capitalize()} is selected: in cross-validation it {reason}."
