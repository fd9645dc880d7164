"""Drop a formula's weakest or most redundant term, until none is left to drop."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from loanwright._runtime.arrays import Floats, Ints
from loanwright.features.formula.design import FormulaDesign, FormulaMatrix
from loanwright.features.formula.parser import FormulaTerm, format_term
from loanwright.models.linear.collinearity import HIGH_VIF
from loanwright.models.linear.solver import compute_moments, limit_blas_threads
from loanwright.regression.downdating import DowndatedFit
from loanwright.regression.inference import RegressionModel, run_wald_test
from loanwright.regression.options import PruningRule

_DEFAULT_THRESHOLDS = {"t": 2.0, "vif": HIGH_VIF}
_MIN_P_VALUE = 1e-300


@dataclass(frozen=True)
class PrunedTerm:
    term: str
    rule: PruningRule
    statistic: float


class _TermScorer:
    """Scores the terms of a design as they are removed, from one fit."""

    def __init__(self, matrix: FormulaMatrix, model: RegressionModel, rule: PruningRule) -> None:
        self.rule = rule
        self.owners = {term: index for index, term in enumerate(dict.fromkeys(matrix.terms))}
        self.owner = np.array([self.owners[term] for term in matrix.terms], dtype=np.intp)
        if rule == "vif":
            model = RegressionModel(model.x, np.zeros(len(model.y)), model.weight, False)
            self.gram = compute_moments(model.x, model.y, model.weight).gram[:-1, :-1]
        self.fit, self.columns = DowndatedFit.from_model(model), np.arange(len(self.owner))

    def drop_term(self, term: FormulaTerm) -> None:
        is_dropped = self.owner[self.columns] == self.owners.get(term, -1)
        self.fit, self.columns = self.fit.drop_columns(is_dropped), self.columns[~is_dropped]

    def score_terms(self, terms: list[FormulaTerm]) -> Floats:
        """Return the statistic of each of `terms`: the worst possible if it has no free column."""
        fit, is_vif = self.fit, self.rule == "vif"
        free = np.flatnonzero(~fit.aliased)
        owner = self.owner[self.columns[free]]
        requested = np.array([self.owners.get(term, -1) for term in terms])
        starts, stops = owner.searchsorted(requested), owner.searchsorted(requested, "right")
        statistics = np.full(len(terms), np.inf if is_vif else 0.0)
        single = free[starts[is_single := stops - starts == 1]]
        statistics[is_single] = self._compute_vifs(single) if is_vif else self._compute_t(single)
        measure = self._compute_group_vif if is_vif else self._compute_group_t
        for index in np.flatnonzero(stops - starts > 1):
            statistics[index] = measure(free[starts[index] : stops[index]])
        return statistics

    def _compute_vifs(self, indices: Ints) -> Floats:
        return self.fit.bread.diagonal()[1 + indices] * self.gram.diagonal()[self.columns[indices]]

    def _compute_group_vif(self, indices: Ints) -> float:
        """Return the generalised VIF, rescaled to be comparable with a single VIF."""
        inverse = self.fit.bread[np.ix_(1 + indices, 1 + indices)]
        gram = self.gram[np.ix_(self.columns[indices], self.columns[indices])]
        return float(np.exp(np.linalg.slogdet([inverse, gram])[1].sum() / len(indices)))

    def _compute_t(self, indices: Ints) -> Floats:
        fit = self.fit
        errors = fit.std_errors[1 + indices]
        t = np.abs(fit.beta[1 + indices]) / np.where(errors > 0, errors, np.nan)
        return np.where(2 * special.stdtr(fit.tail_df, -t) >= _MIN_P_VALUE, t, np.inf)

    def _compute_group_t(self, indices: Ints) -> float:
        """Return the |t| with the p-value of the joint test."""
        fit, indices = self.fit, 1 + indices
        estimates = fit.beta[indices], fit.std_errors[indices], fit.compute_covariance(indices)
        test = run_wald_test(fit.model, *estimates, fit.tail_df)
        if test is None or test.p_value < _MIN_P_VALUE:
            return np.inf
        return -float(special.stdtrit(fit.tail_df, test.p_value / 2))


def prune_design(
    design: FormulaDesign,
    build_model: Callable[[FormulaDesign], tuple[FormulaMatrix, RegressionModel]],
    rule: PruningRule,
    threshold: float | None,
) -> tuple[FormulaDesign, list[PrunedTerm]]:
    """Prune whole terms by `rule`, never before the interactions that contain them."""
    trail, sign = list[PrunedTerm](), 1 if rule == "vif" else -1
    factors = {term: set(term) for term in design.formula.terms}
    contained = {
        term: [other for other in factors if len(term) > 1 and factors[other] < factors[term]]
        for term in factors
    }
    container_counts = Counter(other for others in contained.values() for other in others)
    with limit_blas_threads():
        scorer = _TermScorer(*build_model(design), rule)
        while len(terms := design.formula.terms) > (not design.formula.intercept):
            # Reversed, so that a tie drops the later term.
            candidates = [term for term in reversed(terms) if not container_counts[term]]
            statistics = scorer.score_terms(candidates)
            worst = candidates[index := int((sign * statistics).round(9).argmax())]
            if sign * statistics[index] <= sign * (threshold or _DEFAULT_THRESHOLDS[rule]):
                break
            trail.append(PrunedTerm(format_term(worst), rule, float(statistics[index])))
            container_counts.subtract(contained[worst])
            remaining = tuple(term for term in terms if term is not worst)
            design = replace(design, formula=replace(design.formula, terms=remaining))
            if not design.formula.intercept and worst == _find_first_category(terms):
                # It stood in for the intercept, so the next category loses its baseline.
                scorer = _TermScorer(*build_model(design), rule)
            else:
                scorer.drop_term(worst)
    return design, trail


def _find_first_category(terms: tuple[FormulaTerm, ...]) -> FormulaTerm | None:
    return next((term for term in terms if len(term) == 1 and term[0].kind == "category"), None)
