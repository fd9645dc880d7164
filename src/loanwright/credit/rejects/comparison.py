"""Compare the methods and multipliers of reject inference, by a scorecard for each."""

from typing import cast, get_args

import numpy as np

from loanwright._runtime.arrays import Floats, Mask
from loanwright.credit.options import RejectMethod
from loanwright.credit.pd.fitting import PdResults
from loanwright.credit.rejects.methods import Population
from loanwright.credit.rejects.results import InferenceOutcome, RejectResults
from loanwright.credit.sample.holdout import SampleSplit
from loanwright.credit.scorecard.table import summarise_variables
from loanwright.credit.settings import StudySettings
from loanwright.evaluation.metrics import compute_classification_metrics
from loanwright.io.rows import Rows
from loanwright.training.model_selection import FittedTarget
from loanwright.training.registry import create_learners
from loanwright.training.scorecard import Scorecard

ACCEPTS_ONLY = "accepts_only"
_MULTIPLIERS = 1.0, 1.5, 2.0, 3.0


def compare_methods(
    population: Population,
    split: SampleSplit,
    is_later: Mask,
    accepts_fit: FittedTarget[PdResults],
    notes: list[str],
    settings: StudySettings,
) -> RejectResults:
    """`is_later` masks the rejected applicants of the holdout's period."""
    loans, method, multiplier = population.loans, settings.reject_method, settings.reject_multiplier
    weight, loan_count = np.append(loans.weight, population.rejected_weight), len(loans.outcome)
    share = float(population.rejected_weight.sum() / weight.sum())
    booked_rate = float(np.average(loans.outcome, weights=loans.weight))
    applicants = [Rows.from_frame(frame) for frame in (loans.frame, population.rejected)]
    learner = create_learners("pd", settings.learner_config)["scorecard"]

    def predict_log_odds(card: Scorecard) -> Floats:
        return np.concatenate([card.predict(card.build_matrix(rows)) for rows in applicants])

    def summarise(log_odds: Floats, rate: float, multiplier: float | None) -> InferenceOutcome:
        arrays = loans.outcome, loans.link(log_odds[:loan_count]), loans.weight
        metrics = compute_classification_metrics(*(x[split.evaluation_mask] for x in arrays))
        is_swapped = _select_approved(log_odds, weight, 1 - share) != is_approved
        return InferenceOutcome(
            multiplier=multiplier,
            rejected_default_rate=(rate - (1 - share) * booked_rate) / share,
            default_rate=rate,
            auc=metrics.auc if split.holdout_mask.any() else None,
            swapped_share=float(np.average(is_swapped, weights=weight)),
        )

    def evaluate_case(case: tuple[RejectMethod, float]) -> InferenceOutcome:
        data, indices = population.infer_sample(*case)
        card = learner.fit(data.take(np.append(population.is_train, ~is_later[indices])))
        rate = float(np.average(data.outcome, weights=data.weight))
        return summarise(predict_log_odds(card), rate, case[1] if len(indices) else None)

    reference = predict_log_odds(cast(Scorecard, accepts_fit.train_model.models["scorecard"]))
    rate = float(
        np.average(np.append(loans.outcome, loans.link(reference[loan_count:])), None, weight)
    )
    is_approved = _select_approved(reference, weight, 1 - share)
    stated = [(name, multiplier) for name in get_args(RejectMethod)]
    varied = [(method, x) for x in sorted({*_MULTIPLIERS, multiplier}) if method != "reweighting"]
    cases = list(dict.fromkeys(stated + varied))
    outcomes = dict(zip(cases, loans.run_parallel(evaluate_case, cases), strict=True))
    card = cast(Scorecard, accepts_fit.final_model.models["scorecard"])
    is_unsupported = population.rejected_log_odds > np.quantile(population.loan_log_odds, 0.99)
    return RejectResults(
        method=method,
        multiplier=multiplier,
        applicants=population.rejected.height,
        share=share,
        booked_default_rate=booked_rate,
        unsupported_share=float(np.average(is_unsupported, weights=population.rejected_weight)),
        methods={ACCEPTS_ONLY: summarise(reference, rate, None)}
        | {x[0]: outcomes[x] for x in stated},
        sensitivity=[outcomes[case] for case in varied],
        accepts_only_base_points=card.base,
        accepts_only=summarise_variables(card),
        notes=notes,
    )


def _select_approved(log_odds: Floats, weight: Floats, approval_rate: float) -> Mask:
    """Mask the safest `approval_rate` of the applicants. Ties go by row."""
    order, is_approved = np.argsort(log_odds, kind="stable"), np.empty(len(weight), bool)
    is_approved[order] = weight[order].cumsum() <= approval_rate * weight.sum()
    return is_approved
