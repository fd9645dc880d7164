import pytest

import loanwright as lw


@pytest.fixture(scope="session")
def ledger():
    return lw.generate_ledger(300, months=20, future=6, seed=3)


@pytest.fixture(scope="session")
def fast_options(ledger):
    """Options for a short run on the generated ledger."""
    return {"as_of": ledger.as_of, "horizon": 6, "budget": 50, "paths": 200}


@pytest.fixture(scope="session")
def result(ledger, fast_options):
    return lw.forecast(ledger.payments, ledger.contracts, **fast_options, treatment="reminders")


@pytest.fixture(scope="session")
def loan_ledger():
    """Loans that settle early, with a peak for farmers, generated to run-off."""
    behaviour = {"interest_rate": 0.24, "settlement_hazard": 0.03, "season": 1.5, "shock": 0.02}
    return lw.generate_ledger(500, 36, 60, seed=5, cuts=(-1.8, -1.5, 2), ageing=0, **behaviour)


@pytest.fixture(scope="session")
def loan_result(loan_ledger):
    options = {"as_of": loan_ledger.as_of, "horizon": 3, "budget": 50, "paths": 200}
    return lw.forecast(loan_ledger.payments, loan_ledger.contracts, **options)
