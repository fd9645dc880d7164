"""Select and constrain the variables of the PD models, as the settings direct."""

import re
from collections.abc import Sequence
from dataclasses import replace

from loanwright.credit.settings import StudySettings
from loanwright.features.variables import Variable
from loanwright.io.names import split_name
from loanwright.training.data import TrainingData

_ADVERSE_EVENT = re.compile(
    r"bankrupt|insolven|delinq|derog|default|arrear|overdue|past due|charge ?off|write ?off"
    r"|foreclos|reposs|judge?ment|\b(liens?|ccjs?)\b"
)
_INVERTED = re.compile(r"\b(since|never|nvr|no|not|non|without|free|age|score|grade|rating)\b")


def find_variables(name: str, variables: Sequence[Variable]) -> list[Variable]:
    """Return the variable `name` or, if there is none, those that read the column `name`."""
    named = [variable for variable in variables if variable.name == name]
    return named or [variable for variable in variables if name in variable.columns]


def constrain_pd_variables(data: TrainingData, settings: StudySettings) -> TrainingData:
    """Return `data` for the PD models. `settings` must be resolved against its variables."""
    pinned = [name for name, bins in settings.bins.items() if bins.points]
    paired = [name for pair in settings.scorecard.pairs or () for name in pair.variables]
    names = *settings.keep, *paired, *(settings.variables or pinned)
    required = {item.name for name in names for item in find_variables(name, data.variables)}
    variables, left_out = [], dict(data.left_out)
    for variable in data.variables:
        if settings.variables and variable.name not in required:
            left_out[variable.name] = "The settings' variables do not include it"
            continue
        words = " ".join(split_name(variable.name))
        variables.append(
            replace(
                variable,
                sign=settings.signs.get(variable.name),
                is_required=variable.name in required,
                is_adverse_event=bool(_ADVERSE_EVENT.search(words) and not _INVERTED.search(words)),
            )
        )
    return replace(data, variables=variables, left_out=left_out, constrains_signs=True)
