"""The calculator's sheets: a form for one applicant, and the scores of pasted rows."""

from collections.abc import Iterator, Sequence

from xlsxwriter.utility import xl_col_to_name

from loanwright.credit.model import CreditModel
from loanwright.credit.pack.card_formulas import CardFormulas
from loanwright.credit.pack.input_formulas import LOOKUPS
from loanwright.io.inputs.profiles import InputProfile
from loanwright.reporting.formatting import format_list, format_significant
from loanwright.reporting.formula_sheets import Entry, Formula, FormulaRow, FormulaSheet, Label

CALCULATOR, APPLICANTS, SCORES, WORKINGS = "Calculator", "Applicants", "Scores", "Workings"
DEFAULT_ROW_COUNT = 100

_RESULT_FORMATS = {"score": "0", "pd": "0.00%", "rating": "0", "warnings": "General"}
_RESULT_LABELS = ("Score", "PD", "Rating", "Warnings")
_PASTED_CELLS = f"{APPLICANTS}!$A:$XFD"


def build_calculator_sheets(
    model: CreditModel, notices: Sequence[Label], row_count: int
) -> dict[str, FormulaSheet]:
    """Return the calculator of the model's scorecard. `row_count` pasted rows are scored."""
    formulas = CardFormulas(model)
    id_name = model.id_column or "id"
    form = list(_iterate_form_rows(formulas, notices))
    entry_rows = [
        number for number, row in enumerate(form, 2) if any(isinstance(cell, Entry) for cell in row)
    ]
    scores = _build_scores_sheet(formulas, id_name, row_count)
    return {
        CALCULATOR: ({"Scorecard calculator": "General", "": "General", " ": "General"}, form),
        APPLICANTS: (dict.fromkeys([id_name, *formulas.inputs], "General"), []),
        SCORES: scores,
        WORKINGS: _build_workings_sheet(formulas, entry_rows),
        LOOKUPS: (dict.fromkeys(["input", "text", "value"], "General"), formulas.lookups.rows),
    }


def get_entry_format(profile: InputProfile) -> str:
    """Return the number format of a cell for this input. Text keeps a level such as 1-2 intact."""
    if profile.rule.type == "category" or profile.rule.integer_format:
        return "@"
    return "yyyy-mm-dd" if profile.rule.type == "date" else "General"


def _iterate_form_rows(formulas: CardFormulas, notices: Sequence[Label]) -> Iterator[FormulaRow]:
    cells = [f"{WORKINGS}!$B${index + 2}" for index in range(len(formulas.steps.labels))]
    raw_cells = f"{WORKINGS}!$B$2:$B${len(formulas.inputs) + 1}"
    is_empty = f'SUMPRODUCT(({raw_cells}<>"")*1)=0' if formulas.inputs else "FALSE"

    def build_output(template: str, number_format: str = "General") -> Formula:
        text = f'=IF({is_empty},"",{template.format(*cells)})'
        return Formula(text, "", number_format, "result")

    yield from ([notice] for notice in notices)
    yield [Formula(_build_points_check(formulas.model), "", style="caution")]
    for label, (name, template) in zip(_RESULT_LABELS, formulas.results.items(), strict=True):
        yield [Label(label, "result"), build_output(template, _RESULT_FORMATS[name])]
    yield []
    yield [Label(text, "heading") for text in ("Input", "Value", "Accepts (empty means missing)")]
    for name, profile in formulas.profiles.items():
        entry = Entry(get_entry_format(profile), formulas.inputs[name].choices)
        yield [name, entry, _describe_input(profile)]
    yield []
    yield [Label(text, "heading") for text in ("Characteristic", "Points", "Bin")]
    yield ["(base)", build_output("Points!$C$2")]
    for name, points in formulas.points.items():
        yield [
            name,
            build_output(points),
            build_output(formulas.bins[name])._replace(style="plain"),
        ]


def _build_points_check(model: CreditModel) -> str:
    """Return a formula that warns if the Points sheet no longer has the model's checksum."""
    card = model.scorecard
    points = [card.base, *(value for item in card.tables for value in item.points)]
    checksum = sum(row * row * value for row, value in enumerate(points, 2))
    cells = f"Points!$C$2:$C${len(points) + 1}"
    warning = f"The points were edited, so these are not the scores of model {model.fingerprint}."
    return f'=IF(SUMPRODUCT({cells}*ROW({cells})^2)={checksum},"","{warning}")'


def _describe_input(profile: InputProfile) -> str:
    rule = profile.rule
    if rule.type == "category":
        return f"One of {format_list(rule.levels, 5)}"
    if rule.type == "date":
        return "A date, such as 2024-03-31"
    text = "A number"
    if profile.limits:
        text += " from {} to {}".format(*map(format_significant, profile.limits))
    if rule.unit:
        text += " (10% is 0.1)" if rule.unit == "%" else f" ({rule.unit})"
    coded = set(rule.special_codes.values())
    words = [*rule.special_codes, *rule.words]
    words += [f"the code {code:.15g}" for code in profile.codes if code not in coded]
    return f"{text}; also {format_list(words, 5)}" if words else text


def _build_workings_sheet(formulas: CardFormulas, entry_rows: Sequence[int]) -> FormulaSheet:
    steps = formulas.steps
    cells = [f"B{index + 2}" for index in range(len(steps.labels))]
    texts = [_read_cell(f"{CALCULATOR}!$B${row}") for row in entry_rows]
    texts += [template.format(*cells) for template in steps.templates[len(texts) :]]
    rows = [
        (label, Formula(f"={text}", "")) for label, text in zip(steps.labels, texts, strict=True)
    ]
    return {"step": "General", "value": "General"}, rows


def _read_cell(reference: str) -> str:
    """Return `reference`, or an empty text if it is empty or an error, which are both missing."""
    return f'IFERROR(IF({reference}="","",{reference}),"")'


def _build_scores_sheet(formulas: CardFormulas, id_name: str, row_count: int) -> FormulaSheet:
    """Return one row of results and steps for each row of the Applicants sheet."""
    steps, names = formulas.steps, [id_name, *formulas.inputs]
    # The column of each name on the Applicants sheet, so that a whole file can be pasted.
    first_row = len(formulas.lookups.rows) + 2
    for row, name in enumerate(names, first_row):
        is_match = f"({APPLICANTS}!$1:$1=B{row})"
        if len({*map(str.lower, names)}) < len(names):
            is_match = f"EXACT({APPLICANTS}!$1:$1,B{row})"
        column = f"SUMPRODUCT(MAX({is_match}*COLUMN({APPLICANTS}!$1:$1)))"
        formula = Formula(f"=IF(SUMPRODUCT({is_match}*1)=1,{column},0)", row - first_row + 1)
        formulas.lookups.add_block("(column)", [(name, formula)])
    indices = [f"{LOOKUPS}!$C${row}" for row in range(first_row, first_row + len(names))]
    id_cell, *raw_cells = (
        f'IF({index}=0,"",{_read_cell(f"INDEX({_PASTED_CELLS},ROW(),{index})")})'
        for index in indices
    )
    results = formulas.results | {f"{name}: points": text for name, text in formulas.points.items()}
    headings = ["id", *results, "row is scored", *steps.labels]
    letters = [*map(xl_col_to_name, range(len(headings)))]
    is_scored = f"${letters[len(results) + 1]}{{row}}"
    cells = [f"{letter}{{row}}" for letter in letters[len(results) + 2 :]]
    templates = [id_cell, *(template.format(*cells) for template in results.values())]
    templates += [*raw_cells, *(text.format(*cells) for text in steps.templates[len(raw_cells) :])]
    texts = [f'=IF({is_scored}=1,{template},"")' for template in templates]

    input_indices = f"{LOOKUPS}!$C${first_row + 1}:$C${first_row + len(names) - 1}"
    input_names = input_indices.replace("$C$", "$B$")
    is_filled = f"COUNTA(INDEX({_PASTED_CELLS},ROW(),0))>0"
    state = f"IF(COUNTIF({input_indices},0)>0,-1,1)" if raw_cells else "1"
    texts.insert(len(results) + 1, f"=IF({is_filled},{state},0)")
    absent = f"INDEX({input_names},MATCH(0,{input_indices},0))"
    problem = f'"{APPLICANTS} must have exactly one column named "&{absent}'
    position = headings.index("warnings")
    texts[position] = f'{texts[position].removesuffix('"")')}IF({is_scored}=0,"",{problem}))'

    def iterate_rows() -> Iterator[FormulaRow]:
        for row in map(str, range(2, row_count + 2)):
            yield [Formula(text.replace("{row}", row), "") for text in texts]
        advice = f"{APPLICANTS} has more rows. Fill the last row of formulas down over this one."
        rest = f"INDEX({_PASTED_CELLS},ROW(),1):INDEX({_PASTED_CELLS},ROW()+100,100)"
        yield [Formula(f'=IF(COUNTA({rest})>0,"{advice}","")', "", style="caution")]

    columns: dict[str, str] = {}
    for heading in headings:
        while heading in columns:
            heading += " "
        columns[heading] = _RESULT_FORMATS.get(heading, "General")
    return columns, iterate_rows()
