"""Backward elimination and stepwise search, as loops over statsmodels. Logits start warm."""

import numpy as np
import statsmodels.api as sm


def prune_columns(
    x: np.ndarray, y: np.ndarray, errors: str = "nonrobust", family: str = "gaussian"
) -> list[int]:
    """Return the columns dropped, in order, until every |t| is at least 2."""
    design, kept, dropped = sm.add_constant(x), list(range(1 + x.shape[1])), []
    start = None
    while len(kept) > 1:
        if family == "logit":
            fit = sm.Logit(y, design[:, kept], check_rank=False).fit(start, disp=False)
        else:
            fit = sm.OLS(y, design[:, kept], hasconst=True).fit(cov_type=errors)
        worst = 1 + np.abs(fit.tvalues[1:]).argmin()
        if abs(fit.tvalues[worst]) >= 2:
            break
        start = np.delete(fit.params, worst)
        dropped.append(kept.pop(worst) - 1)
    return dropped


def search_stepwise(x: np.ndarray, y: np.ndarray, is_binary: bool) -> list[int]:
    """Return the columns where no addition or removal lowers the BIC, starting from none."""
    design, beta = np.asfortranarray(sm.add_constant(x)), np.zeros(1 + x.shape[1])

    def fit_subset(columns: list[int]) -> tuple[float, list[int], np.ndarray]:
        if is_binary:
            fit = sm.Logit(y, design[:, columns], check_rank=False).fit(beta[columns], disp=False)
        else:
            fit = sm.OLS(y, design[:, columns], hasconst=True).fit()
        return -2 * fit.llf + np.log(len(y)) * len(columns), columns, fit.params

    best = fit_subset([0])
    while True:
        beta[:], beta[best[1]] = 0, best[2]
        moves = (sorted(set(best[1]) ^ {column}) for column in range(1, len(beta)))
        if (move := min(map(fit_subset, moves), key=lambda fit: fit[0]))[0] >= best[0]:
            return [column - 1 for column in best[1][1:]]
        best = move
