"""The scorecard's accuracy beside optbinning's, and that of `Binner` on held-out rows.

Name the loan files to run, or none for all. LOANWRIGHT_DATA names the directory that holds them.
"""

import logging
import sys
from collections.abc import Iterator

import numpy as np
from loan_files import FILES, LoanFile, compute_mean_metrics, load_loan_file, predict_with_peer
from peers import call_peer
from scorecard import generate_table
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from loanwright.features import Binner
from loanwright.training.registry import create_learners

_BINNING_ROWS, _HELD_OUT_ROWS, _BINNING_SEEDS = 5_000, 200_000, range(4)


def predict_with_card(loan_file: LoanFile) -> list[np.ndarray]:
    """Return the scorecard's PDs for the test rows of each split."""
    data = loan_file.data
    learner = create_learners("pd", loan_file.settings.learner_config)["scorecard"]
    return [
        data.link(learner.fit_predict(data.take(train), data.take(test)))
        for train, test in loan_file.make_splits()
    ]


def predict_with_optbinning(loan_file: LoanFile) -> list[np.ndarray]:
    """Return optbinning's PDs, with or without its selection: whichever tests better."""
    candidates = (
        predict_with_peer(f"peer_card:predict_with_{name}", loan_file)
        for name in ("all_variables", "selection")
    )
    return max(candidates, key=lambda predicted: compute_mean_metrics(loan_file, predicted)[0])


def _compute_information_value(woe: np.ndarray, y: np.ndarray) -> float:
    """Return the IV of the bins that the distinct values of `woe` mark, recounted on these rows."""
    index = np.unique(woe, return_inverse=True)[1]
    goods, bads = ((np.bincount(index, mask) + 0.5) / mask.sum() for mask in (y == 0, y == 1))
    return float((goods - bads) @ np.log(goods / bads))


def compare_held_out_binning() -> Iterator[str]:
    """Yield each binner's IV in and out of sample, and the held-out AUC of a logit on its WoE."""
    figures = {"Binner": [], "optbinning": []}
    train, test = slice(_BINNING_ROWS), slice(_BINNING_ROWS, None)
    for seed in _BINNING_SEEDS:
        x, y = generate_table(_BINNING_ROWS + _HELD_OUT_ROWS, seed)
        ours = Binner().fit(x[train], y[train]).transform(x)
        theirs = call_peer("peer_scorecard:transform_to_woe", x[train], y[train], x)
        for rows, woe in zip(figures.values(), (ours, theirs), strict=True):
            values = [
                sum(_compute_information_value(column, y[part]) for column in woe[part].T)
                for part in (train, test)
            ]
            logit = LogisticRegression(max_iter=1000).fit(woe[train], y[train])
            rows.append([*values, roc_auc_score(y[test], logit.decision_function(woe[test]))])
    for name, rows in figures.items():
        yield "| {} | {:.3f} | {:.3f} | {:.4f} |".format(name, *np.mean(rows, axis=0))


def compare_cards(name: str) -> str:
    """Return a row with our AUC, optbinning's, our log loss and optbinning's."""
    loan_file = load_loan_file(name)
    predictions = predict_with_card(loan_file), predict_with_optbinning(loan_file)
    metrics = np.transpose([compute_mean_metrics(loan_file, item) for item in predictions])
    return f"| {name} | {' | '.join(f'{value:.4f}' for value in metrics.ravel())} |"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for file_name in sys.argv[1:] or FILES:
        print(compare_cards(file_name), flush=True)
    if not sys.argv[1:]:
        print(*compare_held_out_binning(), sep="\n")
