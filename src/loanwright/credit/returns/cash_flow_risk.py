"""The serialised uncertainty of a book's cash flows, and the timing of its recoveries."""

from pydantic import Field, NonNegativeFloat

from loanwright._runtime.serialisation import FrozenModel

DEFAULT_CORRELATION = 0.03
"""Basel's minimum retail correlation, for a book with too few vintages to estimate it."""
MAX_RECOVERY_MONTHS = 120


class FactorRisk(FrozenModel):
    """How far the rate of an event can move for the whole book at once."""

    correlation: float = Field(DEFAULT_CORRELATION, ge=0, lt=1)
    level_sd: NonNegativeFloat = 0.05
    """The estimation error of the rate, on the probit scale."""

    @property
    def loading(self) -> float:
        """The weight of the common factor in a loan's standard normal latent variable."""
        variance = self.correlation / (1 - self.correlation) + self.level_sd**2
        return float((variance / (1 + variance)) ** 0.5)


class CashFlowRisk(FrozenModel):
    """The defaults are the assumptions for a model that has no estimates."""

    default: FactorRisk = FactorRisk()
    prepayment: FactorRisk = FactorRisk()
    severity_sd: NonNegativeFloat = 0.15
    """The estimation error of the recovery rate, on the logit scale."""
    recovery_curve: tuple[NonNegativeFloat, ...] = Field(
        (0.0,) * 4 + (1 / 17,) * 17, min_length=1, max_length=MAX_RECOVERY_MONTHS
    )
    """The share of recoveries in each month from that of a loan's last payment."""
