"""The real loan files, with the variables and the splits that every compared model gets.

LOANWRIGHT_DATA names the directory that holds them.
"""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from peers import PEER_PYTHON, call_peer
from sklearn.metrics import log_loss, roc_auc_score

from loanwright.credit.book.loading import load_book
from loanwright.credit.sample.definition import define_sample
from loanwright.credit.screening.pd_variables import constrain_pd_variables
from loanwright.credit.screening.training_data import screen_book
from loanwright.credit.settings import StudySettings
from loanwright.evaluation.splits import assign_stratified_folds
from loanwright.features.expressions import evaluate_expression
from loanwright.io.rows import Rows
from loanwright.io.sources import open_source
from loanwright.training.data import TrainingData

DEVELOPMENT_FILES = {
    "German": ("other_lenders/german.csv", {"target": "class", "bad": 2}),
    "Car loans": ("auto/accepts.csv.xz", {}),
    "32,581 loans": ("other_lenders/credit_risk_dataset.csv.xz", {}),
    "LendingClub": ("lendingclub/lc_2007_2011.csv.xz", {}),
}
"""The methods were chosen on these files and on generated books."""
TEST_FILES = {
    "Berka": ("other_lenders/berka_loans.csv", {"bad": "B", "good": "A", "running": ["C", "D"]}),
    "LendingClub to 2018": ("lendingclub/lc_2007_2018_sample.csv.xz", {}),
    "Prosper": ("other_lenders/prosper_sample.csv.xz", {"bad": ["Chargedoff", "Defaulted"]}),
    "Nigeria": ("nigeria/loans.csv.xz", {}),
    "Credit cards": ("other_lenders/uci_credit_card.csv.xz", {}),
}
FILES = DEVELOPMENT_FILES | TEST_FILES
FOLD_COUNT = 4
CACHE_DIRECTORY = PEER_PYTHON.parents[1] / "predictions"
_MAX_REPEATED_ROWS = 3000


@dataclass(frozen=True)
class LoanFile:
    data: TrainingData
    """The study's modelling sample, with the variables that pass its screens."""
    settings: StudySettings

    def make_splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return train and test masks: four folds by borrower, drawn twice for a small file."""
        data, masks = self.data, []
        for seed in (101, 102)[: 1 + (len(data.outcome) < _MAX_REPEATED_ROWS)]:
            fold = assign_stratified_folds(data.strata, FOLD_COUNT, seed, data.groups)
            masks += [(fold != index, fold == index) for index in range(FOLD_COUNT)]
        return masks

    def build_peer_frame(self) -> pd.DataFrame:
        """Return the same variables, unencoded: floats with NaN, and text with None."""
        frame, columns = self.data.frame, {}
        for variable in self.data.variables:
            if variable.kind == "category":
                labels = frame[variable.name].cast(str).to_list()
                columns[variable.name] = pd.Series(labels, dtype=object)
            else:
                rows = Rows.from_frame(frame, variable.columns)
                columns[variable.name] = evaluate_expression(variable.expression, rows)
        return pd.DataFrame(columns)


def load_loan_file(name: str) -> LoanFile:
    path, options = FILES[name]
    return screen_loans(Path(os.environ["LOANWRIGHT_DATA"], path), **options)


def screen_loans(source: object, **options: object) -> LoanFile:
    """Run a study's stages up to its PD models."""
    settings = StudySettings().with_overrides(options)
    book, settings = load_book(open_source(source, settings.reading), settings)
    book, window, split = define_sample(book, settings)
    data, _, settings = screen_book(book, window, split, settings)
    return LoanFile(constrain_pd_variables(data.take(window.modelling_mask), settings), settings)


def predict_with_peer(function_name: str, loan_file: LoanFile) -> list[np.ndarray]:
    """Return each split's test predictions from `function(x, y, weight, x_test)` of a peer.

    The peers take an hour, so `CACHE_DIRECTORY` keeps their output by a hash of its inputs.
    """
    x, data, predictions = loan_file.build_peer_frame(), loan_file.data, []
    source = Path(__file__).with_name(f"{function_name.partition(':')[0]}.py").read_bytes()
    content = function_name, source, x.to_csv(), data.outcome.tolist(), data.weight.tolist()
    for train, test in loan_file.make_splits():
        key = hashlib.sha256(repr(content).encode() + train.tobytes()).hexdigest()
        if not (path := CACHE_DIRECTORY / f"{key}.npy").exists():
            arguments = x[train], data.outcome[train], data.weight[train], x[test]
            CACHE_DIRECTORY.mkdir(exist_ok=True)
            np.save(path, call_peer(function_name, *arguments))
        predictions.append(np.load(path))
    return predictions


def compute_mean_metrics(loan_file: LoanFile, predictions: list[np.ndarray]) -> tuple[float, float]:
    """Return the AUC and the log loss of `predictions`, averaged over the splits."""
    data = loan_file.data
    metrics = [
        [
            metric(data.outcome[test], predicted, sample_weight=data.weight[test])
            for metric in (roc_auc_score, log_loss)
        ]
        for (_, test), predicted in zip(loan_file.make_splits(), predictions, strict=True)
    ]
    return tuple(np.mean(metrics, axis=0))
