"""Assemble the results of a measured book."""

from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count
from loanwright.credit.positions.panels import PanelReader
from loanwright.credit.positions.reading import list_reading_notes
from loanwright.credit.positions.tapes import TapeReader
from loanwright.credit.provisions import aggregation, movements
from loanwright.credit.provisions.measurement import SCENARIO_PREFIX
from loanwright.credit.provisions.options import (
    AssumptionOptions,
    ProvisionOptions,
    StagingOptions,
    compute_overlay,
)
from loanwright.credit.provisions.pipeline import MeasuredBook
from loanwright.credit.provisions.previous import PreviousRun, check_ids
from loanwright.credit.provisions.results import (
    ProvisionSummary,
    ScenarioAllowance,
    TotalAllowance,
)
from loanwright.credit.tape.exclusions import EXCLUSION_ADVICE, Exclusion

_ADVICE = {
    **EXCLUSION_ADVICE,
    Exclusion.NO_EXPOSURE: f"Fill them in, or pass {OptionRef('exposure')}",
}


def summarise_book(
    book: MeasuredBook,
    reader: TapeReader | PanelReader,
    previous: PreviousRun | None,
    options: ProvisionOptions,
) -> ProvisionSummary:
    loans, scenarios = book.loans, book.scenarios
    excluded = dict(book.excluded["reason"].value_counts().sort("reason").rows())
    if Exclusion.NO_EXPOSURE in excluded and not loans.height:
        raise LoanwrightError(
            t"No open loan has a balance or an amount. Add a column 'balance', or give every loan "
            t"one exposure, as in {OptionRef('exposure', 1000)}."
        )
    cautions = [
        f"{format_count(excluded[reason], 'row')} left out of the provision: {reason}. {advice}."
        for reason, advice in _ADVICE.items()
        if reason in excluded
    ]
    modelled, has_ids = aggregation.sum_allowance(loans), reader.has_ids
    has_ids = has_ids and not loans["id"].has_nulls()
    overlays = {name: compute_overlay(text, modelled.ecl) for name, text in options.overlay.items()}
    overlay, migration, roll_forward = float(sum(overlays.values())), None, None
    if previous:
        check_ids(has_ids, "this file")
        matched = movements.match_loans(previous, loans, book.excluded)
        migration = movements.count_migrations(matched)
        roll_forward = movements.compute_roll_forward(matched, previous, modelled.ecl)
        if previous.standard != options.standard:
            cautions.append(
                "The earlier run used the other standard, which remeasurement includes."
            )
        if loans.height and 0 < previous.loans.height == matched["stage"].null_count():
            cautions.append("No loan of the earlier run is still open. Check that the ids match.")
    undrawn = float(loans["undrawn"].to_numpy().sum())
    return ProvisionSummary(
        as_of=book.as_of,
        standard=options.standard,
        total=TotalAllowance(
            **vars(modelled), undrawn=undrawn, overlay=overlay, provision=modelled.ecl + overlay
        ),
        stages=aggregation.sum_stages(loans, options),
        scenarios={
            name: ScenarioAllowance(weight, float(loans[SCENARIO_PREFIX + name].to_numpy().sum()))
            for name, weight in zip(scenarios.names, scenarios.weights.tolist(), strict=True)
        },
        overlays=overlays,
        segments=aggregation.sum_segments(loans),
        sensitivity=aggregation.compute_sensitivity(loans, options),
        excluded=excluded,
        migration=migration,
        roll_forward=roll_forward,
        settings=options.model_dump(
            include={*StagingOptions.model_fields, *AssumptionOptions.model_fields, "life"}
        ),
        has_ids=has_ids,
        cautions=[*cautions, *reader.assumptions.notes, *scenarios.notes],
        notes=list_reading_notes(reader),
    )
