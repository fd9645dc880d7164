"""The default PD model and the scorecard, beside three black boxes and optbinning's card.

Name the loan files to run, or none for all. LOANWRIGHT_DATA names the directory that holds them.
"""

import logging
import sys

import numpy as np
from card_accuracy import predict_with_optbinning
from loan_files import FILES, LoanFile, compute_mean_metrics, load_loan_file, predict_with_peer
from sklearn.metrics import roc_auc_score

from loanwright.features.expressions import evaluate_expression
from loanwright.io.rows import Rows
from loanwright.training.model_selection import fit_predictor, select_model
from loanwright.training.registry import create_learners

BLACK_BOXES = {"CatBoost": "catboost", "LightGBM": "lightgbm", "EBM": "ebm"}


def predict_with_study(loan_file: LoanFile) -> dict[str, list[np.ndarray]]:
    """Return each split's test PDs, from the model that a study selects and from its card."""
    data, settings, predictions = loan_file.data, loan_file.settings, {"Default": [], "Card": []}
    for train, test in loan_file.make_splits():
        learners = create_learners("pd", settings.learner_config)
        selection = select_model(data.take(train), learners, settings.seed)
        names = selection.chosen, "scorecard"
        tuned = {name: selection.learners[name] for name in names}
        predictor = fit_predictor(data.take(train), tuned, selection.chosen)
        for by_split, name in zip(predictions.values(), names, strict=True):
            by_split.append(predictor.predict(data.take(test).frame, name))
    return predictions


def compute_within_year_auc(loan_file: LoanFile, predictions: list[np.ndarray]) -> float:
    """Return the AUC over pairs of loans of one issue year, or NaN if the file has no dates."""
    data, aucs, pair_counts = loan_file.data, [], []
    if data.vintage is None:
        return np.nan
    years = evaluate_expression(data.vintage, Rows.from_frame(data.frame)) // 12
    for (_, test), predicted in zip(loan_file.make_splits(), predictions, strict=True):
        for year in np.unique(years[test]):
            rows = years[test] == year
            outcome, weight = data.outcome[test][rows], data.weight[test][rows]
            if pair_count := (weight @ outcome) * (weight @ (1 - outcome)):
                aucs.append(roc_auc_score(outcome, predicted[rows], sample_weight=weight))
                pair_counts.append(pair_count)
    return np.average(aucs, weights=pair_counts)


def measure_models(name: str) -> dict[str, tuple[float, float, float]]:
    """Return each model's mean AUC, mean log loss and within-year AUC."""
    loan_file = load_loan_file(name)
    predictions = predict_with_study(loan_file) | {"optbinning": predict_with_optbinning(loan_file)}
    for label, peer in BLACK_BOXES.items():
        predictions[label] = predict_with_peer(f"peer_accuracy:predict_{peer}", loan_file)
    return {
        label: (*compute_mean_metrics(loan_file, x), compute_within_year_auc(loan_file, x))
        for label, x in predictions.items()
    }


def print_summary(files: list[dict[str, tuple[float, float, float]]]) -> None:
    for label in BLACK_BOXES:
        gain = np.mean([1 - metrics["Default"][1] / metrics[label][1] for metrics in files])
        print(f"The default's log loss is {gain:.2%} below {label}'s, on average over the files.")
    closed = sum(metrics["Card"][0] - metrics["optbinning"][0] for metrics in files)
    gap = sum(max(x[label][0] for label in BLACK_BOXES) - x["optbinning"][0] for x in files)
    print(f"The card closes {closed / gap:.0%} of the mean gap from optbinning to the best peer.")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    results = []
    for file_name in sys.argv[1:] or FILES:
        results.append(measure_models(file_name))
        cells = ("{} {:.4f}, {:.4f}, {:.4f}".format(label, *x) for label, x in results[-1].items())
        print(file_name, *cells, sep=" | ", flush=True)
    print_summary(results)
