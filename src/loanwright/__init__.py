"""From a lender's raw files to a decision you can defend."""

from loanwright._runtime.exceptions import LoanwrightError
lazy from loanwright.causal.effect import effect
lazy from loanwright.causal.generator import generate_world
lazy from loanwright.causal.power import detectable_effect, sample_size
lazy from loanwright.credit.calibration.calibration import calibrate_model
lazy from loanwright.credit.demo import demo
lazy from loanwright.credit.generator import generate_loans
lazy from loanwright.credit.history.generator import generate_history
lazy from loanwright.credit.inspection import inspect
lazy from loanwright.credit.monitoring.monitor import monitor
lazy from loanwright.credit.portfolio.simulation import simulate_losses
lazy from loanwright.credit.provisions.provision import compute_provisions
lazy from loanwright.credit.scoring.export import export
lazy from loanwright.credit.scoring.score import score
lazy from loanwright.credit.scoring.stored import load
lazy from loanwright.credit.study import study
lazy from loanwright.credit.validation.validate import validate_scores
lazy from loanwright.credit.valuation.valuation import value_portfolio
lazy from loanwright.io.reader import read
lazy from loanwright.markets.generator import generate_market
lazy from loanwright.markets.market import market
lazy from loanwright.models.autoregression.model import autoregression
lazy from loanwright.regression.compare import compare
lazy from loanwright.regression.pca import pca
lazy from loanwright.regression.regress import regress
lazy from loanwright.repayment.forecast import forecast
lazy from loanwright.repayment.generator import generate_ledger
lazy from loanwright.selection.select import select
lazy from loanwright.service.app import create_app

__version__ = "0.1.0"
__all__ = [
    "LoanwrightError",
    "autoregression",
    "calibrate_model",
    "compare",
    "compute_provisions",
    "create_app",
    "demo",
    "detectable_effect",
    "effect",
    "export",
    "forecast",
    "generate_history",
    "generate_ledger",
    "generate_loans",
    "generate_market",
    "generate_world",
    "inspect",
    "load",
    "market",
    "monitor",
    "pca",
    "read",
    "regress",
    "sample_size",
    "score",
    "select",
    "simulate_losses",
    "study",
    "validate_scores",
    "value_portfolio",
]
