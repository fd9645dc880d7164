from dataclasses import replace

import numpy as np
import pytest

from loanwright.repayment.inference.design import build_model_design
from loanwright.repayment.model.specification import STOP_BASE
from loanwright.repayment.simulation.stress import calibrate_stop_factor

PARTIAL = 1


@pytest.mark.parametrize("partial_hazard", [0.002, 3.0])
def test_factor_doubles_the_mean_hazard(result, partial_hazard):
    fit, values = result.fit, np.zeros_like(result.fit.draws["stop"])
    values[:, 0] = np.log(0.002) - STOP_BASE
    values[:, fit.model.equations["stop"].slices["last"].start + PARTIAL] = np.log(
        partial_hazard / 0.002
    )
    factor = calibrate_stop_factor(replace(fit, draws=fit.draws | {"stop": values}), 2)
    last = build_model_design(fit.model, fit.book, fit.units).last
    hazards = np.where(last[last > 0] == PARTIAL, partial_hazard, 0.002)
    assert np.exp(-factor * hazards).mean() == pytest.approx(np.exp(-hazards).mean() ** 2, rel=1e-4)
    assert (factor > 2.1) == (partial_hazard > 1)
