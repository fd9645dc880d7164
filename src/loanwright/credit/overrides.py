"""List the choices that the modeller made in place of the study's own, and pin a scorecard."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched

from loanwright.credit.model import CreditModel
from loanwright.credit.settings import StudySettings
from loanwright.features.binning.bins import format_exact
from loanwright.training.scorecard import CharacteristicSettings, PairSettings, format_pair_name

_CARD, _PD_MODELS, _ALL_MODELS = "Scorecard", "PD models", "All models"
_SIGNS = {1: "risk rises with it", -1: "risk falls with it", 0: "unconstrained"}


@dataclass(frozen=True)
class Override:
    name: str
    """The variable or column; empty for a setting of the whole model."""
    setting: str
    value: str
    applies_to: str


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        separator = "; " if value and isinstance(value[0], tuple) else ", "
        return separator.join(map(_format_value, value)) or "none"
    return format_exact(value) if isinstance(value, float) else str(value)


def list_overrides(settings: StudySettings) -> list[Override]:
    return [
        Override(name, key, _format_value(value), scope)
        for name, key, value, scope in _iterate_settings(settings)
        if value is not None
    ]


def _iterate_settings(settings: StudySettings) -> Iterator[tuple[str, str, object, str]]:
    yield "", "variables", settings.variables or None, _PD_MODELS
    yield "", "base_points", settings.scorecard.base_points, _CARD
    yield "", "rating_edges", settings.scorecard.rating_edges, _PD_MODELS
    for pair in settings.scorecard.pairs or ():
        yield (name := format_pair_name(pair.variables)), "pair", "required", _CARD
        yield from ((name, key, value, _CARD) for key, value in pair if key != "variables")
    yield from ((name, "keep", "required", _PD_MODELS) for name in settings.keep)
    yield from ((name, "drop", "excluded", _ALL_MODELS) for name in settings.drop)
    yield from ((name, "sign", _SIGNS[sign], _PD_MODELS) for name, sign in settings.signs.items())
    for name, bins in settings.bins.items():
        yield from ((name, key, x, _ALL_MODELS if key == "codes" else _CARD) for key, x in bins)
    for name, treatment in settings.inputs.items():
        for key, value in treatment:
            yield name, key, value, _CARD if value in treatment.point_rules else _ALL_MODELS


def pin_scorecard(settings: StudySettings, model: CreditModel, is_refitted: bool) -> StudySettings:
    """Return `settings` with the variables, bins, points and ratings of `model`'s scorecard."""
    card, bins = model.scorecard, {}
    for item in card.characteristics:
        stored_codes = settings.bins.get(item.name, CharacteristicSettings()).codes
        fields = {"edges": item.bins.edges, "codes": item.bins.codes or stored_codes}
        bins[item.name] = CharacteristicSettings(
            points=item.points, **(fields if item.expression else {"groups": item.bins.groups})
        )
    pairs = [
        PairSettings(
            variables=pair.variables,
            bands=[[band + 1 for band in bands] for bands in pair.bands],
            points=list(batched(pair.points, pair.shape[1], strict=True)),
        )
        for pair in card.pairs
    ]
    others = {name: table.replace(points=None) for name, table in settings.bins.items()}
    return settings.model_copy(
        update={
            "using": "scorecard",
            "variables": tuple(bins),
            "bins": others | bins,
            "scorecard": settings.scorecard.replace(
                base_points=card.base, rating_edges=model.ratings, pairs=pairs or None
            ),
            "parent": model.fingerprint,
            "parent_was_refitted": (
                settings.parent_was_refitted
                if _is_fully_pinned(settings)
                else settings.parent_was_refitted or is_refitted
            ),
        }
    )


def _is_fully_pinned(settings: StudySettings) -> bool:
    pinned = {name for name, bins in settings.bins.items() if bins.points}
    return (
        bool(pinned)
        and pinned >= {*settings.variables, *settings.keep}
        and bool(settings.variables)
    )


def check_pins(settings: StudySettings) -> Iterator[str]:
    """Yield a warning if pinned points may have been fitted on this study's holdout."""
    if settings.parent_was_refitted and any(bins.points for bins in settings.bins.values()):
        yield (
            f"The scorecard's points are pinned from model {settings.parent}, which was fitted on "
            "all the rows of its study. On those rows, every figure for the scorecard is in "
            "sample, even the holdout's. That study's report has the independent test."
        )
