"""The document's chapters on the variables, the cutoffs and the overrides."""

from loanwright._runtime.exceptions import format_count
from loanwright.credit.pack.card_tables import (
    INFORMATION_VALUE_NOTE,
    build_card_limits,
    tabulate_bin_rates,
    tabulate_coefficients,
    tabulate_information_values,
)
from loanwright.credit.pack.cutoffs import tabulate_cutoffs
from loanwright.credit.pack.identity import list_deployment_warnings, list_held_out_samples
from loanwright.credit.report.control import label_section, tabulate_overrides
from loanwright.credit.report.decision import build_decision_section
from loanwright.credit.report.labels import describe_model
from loanwright.credit.report.pd import build_drivers_section
from loanwright.credit.report.scorecard import tabulate_bins, tabulate_pair, tabulate_ratings
from loanwright.credit.results import StudySections
from loanwright.credit.scorecard.workbook import list_scoring_steps
from loanwright.reporting.blocks import Block, Chapter, Section, Table, Text
from loanwright.reporting.formatting import format_list, format_significant


def _build_drivers_section(study: StudySections) -> Section | None:
    """Return the report's section, without its excerpt of the table of coefficients."""
    section = build_drivers_section(study)
    blocks = list(section.blocks)
    tables = [item for item in blocks if isinstance(item, Table) and item.header[0] == "Term"]
    if len(tables) > 1:
        blocks.remove(tables[0])
    return label_section(study, Section(section.title, blocks), "shipped", "the importance")


def build_variables_chapter(study: StudySections) -> Chapter:
    card, chosen = study.scorecard, study.default.chosen
    inputs = study.model.pd_inputs[chosen]
    text = f"The deployed model reads {format_count(len(inputs), 'input')}"
    opening = [Text(f"{text}: {format_list(inputs)}." if inputs else f"{text}.")]
    sections = [*filter(None, [_build_drivers_section(study)])] if chosen != "scorecard" else []
    if not card.variables:
        text = "The scorecard has no variable, so every score is the same."
        return Chapter("Variables", [*opening, Text(text)], sections)
    text = (
        "Each variable is cut into bins, and each bin has a weight of evidence (WoE): the log of "
        "its share of repaid loans over its share of defaults. The points of all bins are fitted "
        "jointly. A coefficient is the mean rise in the log-odds of repaying for each unit of WoE."
    )
    if card.pairs:
        text += " A pair adjusts the points of two variables, and has no coefficient."
    blocks: list[Block] = [
        Text(warning, "caution") for warning in list_deployment_warnings(study)[:1]
    ]
    blocks.append(Text(text))
    for (label,), table in tabulate_coefficients(study).partition(1).items():
        blocks.append(table.to_block(f"Variables of the {label.lower()} card"))
    sections.append(Section("The scorecard's variables", blocks))
    if list_held_out_samples(study):
        values = tabulate_information_values(study).to_block(
            "Information values of the tested card"
        )
        sections.append(Section("Strength and stability", [Text(INFORMATION_VALUE_NOTE), values]))
    return Chapter("Variables", opening, sections)


def build_points_chapter(study: StudySections) -> Chapter | None:
    card = study.scorecard
    if not card.variables:
        return None
    points: list[Block] = [Text(" ".join(list_scoring_steps(card)))]
    if study.rejects:
        points.append(Text("The loans and rates here include the inferred rejects.", "aside"))
    for name, variable in card.variables.items():
        caption = f"Shipped card: {name}"
        if variable.bands:
            points += tabulate_pair(caption, variable)
        else:
            points.append(tabulate_bins(caption, variable))
        formula = variable.formula and f"{name} = {variable.formula}"
        points += [Text(note, "aside") for note in (formula, variable.note) if note]
    limits = [
        (name, *map(format_significant, bounds))
        for name, *bounds in build_card_limits(study).rows()
    ]
    points += [Table("Usable ranges", ["Input", "usable_min", "usable_max"], limits)] * bool(limits)
    sections = [Section("Points of the shipped card", points)]
    if list_held_out_samples(study):
        rates: list[Block] = [
            table.to_block(f"Tested card: {name}")
            for (name,), table in tabulate_bin_rates(study).partition(1).items()
        ]
        text = "Where the file has weights, loans are weighted so that the mean weight is 1."
        rates.insert(0, Text(text))
        sections.append(Section("Default rates by bin, in training and held out", rates))
    return Chapter("Appendix: the scorecard's bins", [], sections)


def build_cutoffs_chapter(study: StudySections) -> Chapter:
    text = (
        "Each row approves the scorecard's scores from its cutoff upwards. Rates are weighted, and "
        "are of booked loans: among all applicants, fewer would be approved."
    )
    cutoffs: list[Block] = [Text(text)]
    for (card, sample), table in tabulate_cutoffs(study).partition(2).items():
        cutoffs.append(table.to_block(f"Cutoffs of the {card.lower()} card: {sample.lower()}"))
    ratings: list[Block] = [
        Text("These are the shipped card's. Rating 1 is the safest."),
        tabulate_ratings(study.scorecard),
    ]
    sections = (
        Section("Ratings", ratings),
        Section("Cutoffs", cutoffs),
        label_section(study, build_decision_section(study), "tested", "any break-even rates"),
    )
    return Chapter("Ratings and cutoffs", [], [*filter(None, sections)])


def build_overrides_chapter(study: StudySections) -> Chapter:
    text = "The modeller pinned no variable, sign, bin or point."
    if tables := tabulate_overrides(study):
        text = "The modeller set these in place of the study's own choices. study.toml holds them."
    if using := study.settings.using:
        text += f" The modeller chose {describe_model(using)}, in place of cross-validation."
    text += " Overrides of individual credit decisions are outside the model."
    return Chapter("Overrides", [Text(text), *tables])
