"""How often a study selects a PD model other than the null model, on small generated files."""

import numpy as np
import polars as pl
from scipy.special import expit

from loanwright.features.variables import Variable
from loanwright.models.link import InverseLink
from loanwright.training.data import TrainingData
from loanwright.training.model_selection import select_model
from loanwright.training.registry import LearnerConfig, create_learners


def generate_data(seed: int, has_signal: bool) -> TrainingData:
    """The signal shrinks with the row count, so that it is near the limit of detection."""
    rng = np.random.default_rng(seed)
    row_count, column_count = rng.choice([250, 600, 1500]), rng.choice([3, 8, 16])
    x = rng.normal(size=(column_count, row_count))
    signal = (x[0] + 0.7 * x[1] + 0.7 * np.abs(x[2])) * 7 / np.sqrt(row_count)
    outcome = 1.0 * (rng.random(row_count) < expit(has_signal * signal - 2))
    frame = pl.DataFrame({f"x{index}": values for index, values in enumerate(x)})
    variables = [Variable(name, "number", ("number", name)) for name in frame.columns]
    link = InverseLink(binary=True)
    return TrainingData(frame, outcome, np.ones(row_count), link, variables, constrains_signs=True)


def selects_model(data: TrainingData) -> bool:
    return select_model(data, create_learners("pd", LearnerConfig()), 0).chosen != "constant"


if __name__ == "__main__":
    for label, has_signal in {"no signal": False, "a weak signal": True}.items():
        seeds = [seed for seed in range(360) if (seed % 3 == 0) == has_signal]
        share = np.mean([selects_model(generate_data(seed, has_signal)) for seed in seeds])
        print(f"A model is selected on {share:.0%} of {len(seeds)} files with {label}.")
