"""The provision report."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, fields

from loanwright._runtime.exceptions import format_count
from loanwright.credit.provisions.movements import Migration, Movements, RollForward
from loanwright.credit.provisions.results import Allowance, ProvisionSummary
from loanwright.reporting.blocks import (
    Axis,
    BarChart,
    Block,
    Bullets,
    Metric,
    Metrics,
    Page,
    Section,
    SideBySide,
    Table,
    Text,
)
from loanwright.reporting.formatting import format_amount, format_decimal, format_percent

_STANDARDS = {"ifrs9": "IFRS 9", "cecl": "CECL"}
_LINES = {"write_offs": "Write-offs", "unmeasured": "No longer measured"}
_METHOD = (
    "A loan's ECL sums, over its remaining periods, the probability of a default in that period "
    "times the exposure then and the LGD, discounted at its effective rate. The probability "
    "allows for prepayment. The scenarios' ECLs are weighted, and a loan in stage 3 has a PD of "
    "1. loans.csv has every loan's figures, and provisions.xlsx recomputes a sample in formulas."
)


def build_provision_report(results: ProvisionSummary) -> Page:
    sections = [
        _build_movement_section(results),
        _build_sensitivity_section(results),
        _build_segment_section(results),
        _build_staging_section(results),
        _build_basis_section(results),
    ]
    loans = format_count(results.total.count, "loan")
    subtitle = f"{_STANDARDS[results.standard]}, {loans} at {results.as_of}"
    opening = _build_opening(results)
    return Page("Expected credit loss", subtitle, opening, [*filter(None, sections)])


def _build_opening(results: ProvisionSummary) -> list[Block]:
    total, provision = results.total, format_amount(results.total.provision)
    lead = f"The provision is {provision}, as no loan in the file has an exposure."
    if total.exposure:
        share = format_percent(total.provision / total.exposure, 2)
        exposure = format_amount(total.exposure)
        lead = f"The provision is {provision}, or {share} of an exposure of {exposure}."
    coverage = f"{format_percent(total.coverage, 2)} coverage"
    figures = [Metric("Modelled ECL", format_amount(total.ecl), coverage)]
    if movements := results.roll_forward:
        change = _format_change(movements.closing - movements.opening)
        figures.append(Metric("Change in ECL", change, f"since {movements.previous_as_of}"))
    if len(results.scenarios) > 1:
        name, worst = max(results.scenarios.items(), key=lambda item: item[1].ecl)
        figures.append(Metric("In the worst scenario", format_amount(worst.ecl), name))
    higher = _format_change(results.sensitivity["pd_up"].change)
    figures.append(Metric("Sensitivity", higher, results.sensitivity["pd_up"].description))
    rows = _format_allowances({f"Stage {key}": x for key, x in results.stages.items()})
    rows += _format_allowances({"Modelled ECL" if results.overlays else "Total": total})
    emphasis = [len(rows) - 1]
    if results.overlays:
        amounts = {f"Overlay: {name}": amount for name, amount in results.overlays.items()}
        amounts["Provision"] = total.provision
        rows += [(name, "", "", format_decimal(x, 0), "") for name, x in amounts.items()]
        emphasis.append(len(rows) - 1)
    table = Table("Coverage by stage", _build_header(""), rows, emphasis=emphasis)
    cautions = [Text(text, "caution") for text in results.cautions]
    return [Text(lead, "lead"), Metrics(figures), table, *cautions]


def _format_change(amount: float) -> str:
    return "+" * (amount > 0) + format_amount(amount)


def _build_header(label: str) -> list[str]:
    return [label, "Loans", "Exposure", "ECL", "Coverage"]


def _format_allowances(allowances: Mapping[str, Allowance]) -> list[tuple[str, ...]]:
    return [
        (
            label,
            *(format_decimal(value, 0) for value in (item.count, item.exposure, item.ecl)),
            format_percent(item.coverage, 2),
        )
        for label, item in allowances.items()
    ]


def _build_sensitivity_section(results: ProvisionSummary) -> Section:
    modelled = results.total.ecl

    def format_ecl(ecl: float) -> tuple[str, str]:
        change = ecl / modelled - 1 if modelled else 0
        return format_decimal(ecl, 0), "+" * (change >= 0.0005) + format_percent(change)

    rows = [(item.description, *format_ecl(item.ecl)) for item in results.sensitivity.values()]
    blocks: list[Block] = [Table("One change at a time", ["Change", "ECL", "Effect"], rows)]
    if len(results.scenarios) > 1:
        scenarios = [
            (name, format_percent(item.weight), *format_ecl(item.ecl))
            for name, item in results.scenarios.items()
        ]
        header = ["Scenario", "Weight", "ECL", "Effect"]
        blocks.insert(0, Table("Each scenario alone, at today's stages", header, scenarios))
    return Section("Sensitivity", [SideBySide(blocks)])


def _build_segment_section(results: ProvisionSummary) -> Section | None:
    tables: list[Block] = [
        Table(f"By {name}", _build_header(""), _format_allowances(groups))
        for name, groups in results.segments.items()
        if len(groups) > 1
    ]
    return Section("Coverage by segment", tables) if tables else None


def _build_staging_section(results: ProvisionSummary) -> Section:
    settings = results.settings
    reasons = {
        f"Stage {stage}: {reason}": item
        for stage, allowance in results.stages.items()
        for reason, item in reversed(allowance.reasons.items())
    }
    text = (
        f"An increase in lifetime PD is significant from {settings['pd_ratio']:g} times the PD "
        "that was expected at origination for the same remaining life, if it is at least "
        f"{settings['min_pd_increase']:.1%}, and always from {settings['max_pd_increase']:.1%}. "
        f"Probation lasts {settings['probation']} months. A loan's reason is the last below that "
        "applies."
    )
    if results.standard == "cecl":
        text += " Under CECL the stages are only descriptive: every ECL is for the lifetime."
    total = results.total
    shares = {
        "Exposure": [item.exposure / (total.exposure or 1) for item in reasons.values()],
        "ECL": [item.ecl / (total.ecl or 1) for item in reasons.values()],
    }
    table = Table("By reason", _build_header(""), _format_allowances(reasons))
    chart = BarChart("Share of the book", Axis("Share", percent=True), list(reasons), shares)
    return Section("Staging", [Text(text), table, chart])


def _build_movement_section(results: ProvisionSummary) -> Section | None:
    movements, migration = results.roll_forward, results.migration
    if not (movements and migration):
        return None
    text = (
        "Repayments and write-offs release the earlier ECL of loans that closed, and repayments "
        "also that of the fall in each balance. Transfers move the rest of it between stages. Of "
        f"the remeasurement, {format_decimal(movements.remeasurement_on_transfer, 2)} is on loans "
        "that changed stage."
    )
    blocks = [_tabulate_movements(movements, results.total.overlay), Text(text, "aside")]
    return Section(f"Since {movements.previous_as_of}", [*blocks, *_tabulate_migration(migration)])


def _tabulate_movements(movements: RollForward, overlay: float) -> Block:
    columns = [astuple(item) for item in (*movements.stages.values(), movements)]
    rows = [
        [_LINES.get(name, name.replace("_", " ").capitalize())]
        + [format_decimal(column[index], 2) for column in columns]
        for index, name in enumerate(field.name for field in fields(Movements))
        if name != "unmeasured" or movements.unmeasured
    ]
    emphasis = [0, len(rows) - 1]
    if overlay or movements.opening_overlay:
        overlays = {"Opening overlays": movements.opening_overlay, "Closing overlays": overlay}
        rows += [[name, "", "", "", format_decimal(x, 2)] for name, x in overlays.items()]
    header = ["", *(f"Stage {stage}" for stage in movements.stages), "Total"]
    return Table("Roll-forward of the modelled ECL", header, rows, emphasis=emphasis)


def _tabulate_migration(migration: Mapping[str, Mapping[str, Migration]]) -> Iterable[Block]:
    def format_stage(key: str) -> str:
        return f"Stage {key}" if key.isdigit() else key.replace("_", " ").capitalize()

    targets = [key for key in migration["1"] if any(row[key].count for row in migration.values())]
    for caption, name in (("loans", "count"), ("exposure", "exposure")):
        rows = [
            [format_stage(source), *(format_decimal(getattr(row[key], name), 0) for key in targets)]
            for source, row in migration.items()
        ]
        yield Table(f"Stage migration: {caption}", ["From", *map(format_stage, targets)], rows)


def _build_basis_section(results: ProvisionSummary) -> Section:
    blocks: list[Block] = [Text(_METHOD)]
    if results.excluded:
        rows = [(reason.capitalize(), f"{count:,}") for reason, count in results.excluded.items()]
        blocks.append(Table("With no provision, and listed in excluded.csv", ["", "Rows"], rows))
    return Section("Basis", [*blocks, Bullets(results.notes)] if results.notes else blocks)
