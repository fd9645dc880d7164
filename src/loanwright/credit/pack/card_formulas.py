"""The formulas that take one applicant from raw cells to points, a score, a PD and a rating."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from loanwright.credit.model import CreditModel
from loanwright.credit.pack.input_formulas import InputCells, InputFormulas, LookupTable
from loanwright.credit.scoring.inputs import create_audit
from loanwright.features.spreadsheet import FormulaSteps, format_number
from loanwright.io.inputs.audit import ALL_BLANK, WARNING_SEPARATOR
from loanwright.io.inputs.column_audit import Defect
from loanwright.training.scorecard import Characteristic, CharacteristicPair

_BASE_ROW = 2
"""The row of the base points on the Points sheet. The bins follow it."""
_EDGE_SPLIT = 0.999
"""Spreadsheets compare 15 digits. Subtracting most of an edge from both sides, which is exact near
the edge, makes them compare all 17."""


def _format_range(column: str, first_row: int, row_count: int) -> str:
    return f"Points!${column}${first_row}:${column}${first_row + row_count - 1}"


class CardFormulas:
    """The steps of a model's scorecard. The first are the raw inputs, whose templates are empty."""

    def __init__(self, model: CreditModel) -> None:
        self.model, self.steps, self.lookups = model, FormulaSteps(), LookupTable()
        self._reader = InputFormulas(self.steps, self.lookups)
        card = model.scorecard
        names = list(card.get_input_types())
        self.profiles = {name: model.checked_inputs[name] for name in names}
        raw_cells = {name: self.steps.add_step(name, "") for name in names}
        self.inputs: dict[str, InputCells] = {
            name: self._reader.add_input(
                name, raw, self.profiles[name], name == model.issued_column
            )
            for name, raw in raw_cells.items()
        }
        invalid_tests = [cells.is_invalid for cells in self.inputs.values() if cells.is_invalid]
        invalid_count = self.steps.join_terms(
            "invalid inputs", "+", ["0", *(f"({test})" for test in invalid_tests)]
        )
        self._invalid_count = self.steps.add_step("invalid inputs", invalid_count)
        self.bins: dict[str, str] = {}
        """The template of each characteristic's bin label."""
        self.points: dict[str, str] = {}
        self._indices: dict[str, str] = {}
        first_row = _BASE_ROW + 1
        for item in card.characteristics:
            self._add_characteristic(item, first_row)
            first_row += item.bins.count
        for pair in card.pairs:
            self._add_pair(pair, first_row)
            first_row += len(pair.points)
        total = self.steps.join_terms(
            "score", "+", [f"Points!$C${_BASE_ROW}", *self.points.values()]
        )
        score = self.steps.add_step("score", f'IF({self._invalid_count}>0,"",{total})')
        self.results = {
            "score": score,
            "pd": f'IF({score}="","",{self._build_pd(score)})',
            "rating": f'IF({score}="","",{self._build_rating(score)})',
            "warnings": self._build_warnings(),
        }

    def _read_column(self, expression: Sequence[Any]) -> str:
        operator, name, *operands = expression
        if operator == "lookup":
            return self._reader.look_up_level(name, self.inputs[name], *operands)
        return f"({self.inputs[name].value}+0)"

    def _add_characteristic(self, item: Characteristic, first_row: int) -> None:
        bins, name = item.bins, item.name

        def get_range(column: str, start: int = 0, stop: int = bins.count) -> str:
            return _format_range(column, first_row + start, stop - start)

        if bins.groups is not None:
            table = {
                level: number for number, group in enumerate(bins.groups, 1) for level in group
            }
            cells = self.inputs[name]
            template = self._reader.look_up_level(name, cells, table, bins.count, bins.count - 1)
        else:
            if item.expression == ("number", name):
                value = self.inputs[name].value
            else:
                formula = self.steps.translate(name, item.expression, self._read_column)
                value = self.steps.add_number(f"{name}: derived", formula)
            template, range_count = "1", bins.ordinary_count
            if bins.edges:
                edges = get_range("H", 1, range_count)
                part = f"{edges}*{_EDGE_SPLIT}"
                template = f"1+SUMPRODUCT(({value}-{part}>={edges}-{part})*1)"
            if bins.codes:
                codes = get_range("J", range_count, bins.count - 1)
                template = f"IFERROR({range_count}+MATCH({value},{codes},0),{template})"
            template = f"IF(ISNUMBER({value}),{template},{bins.count})"
        self._add_bin(name, template, first_row, bins.count)

    def _add_pair(self, pair: CharacteristicPair, first_row: int) -> None:
        """Add the cell of `pair`, which steps wherever the band of a variable's bin changes."""
        terms = [str(1 + pair.bands[0][0] * pair.strides[0] + pair.bands[1][0])]
        for name, bands, stride in zip(pair.variables, pair.bands, pair.strides, strict=True):
            terms += [
                f"({self._indices[name]}>{number})*({stride * (band - previous)})"
                for number, (previous, band) in enumerate(pairwise(bands), 1)
                if band != previous
            ]
        template = self.steps.join_terms(f"{pair.name}: bin", "+", terms)
        self._add_bin(pair.name, template, first_row, len(pair.points))

    def _add_bin(self, name: str, template: str, first_row: int, bin_count: int) -> None:
        index = self._indices[name] = self.steps.add_step(f"{name}: bin", template)
        self.bins[name] = f"INDEX({_format_range('B', first_row, bin_count)},{index})"
        self.points[name] = f"INDEX({_format_range('C', first_row, bin_count)},{index})"

    def _build_pd(self, score: str) -> str:
        scale = self.model.scale
        odds, base, double = map(format_number, (scale.base_odds, scale.base_score, scale.double))
        return f"1/(1+{odds}*POWER(2,MIN(({score}-{base})/{double},900)))"

    def _build_rating(self, score: str) -> str:
        tests = [f"({score}<{format_number(edge)})" for edge in self.model.ratings or ()]
        return "+".join(["1", *tests])

    def _build_warnings(self) -> str:
        audit, cells = create_audit(self.model, self.inputs, "scorecard"), []
        for name in sorted(self.inputs):
            template = self._reader.build_warning(name, self.inputs[name], self.profiles[name])
            cells.append(self.steps.add_step(f"{name}: warning", template))
        texts = self.steps.join_terms("warnings", "&", cells or ['""'])
        joined = f"MID({texts},{len(WARNING_SEPARATOR) + 1},32000)"
        if not audit.needs_one_of:
            return joined
        blanks = [f"({self.inputs[name].defects[Defect.BLANK]})" for name in audit.needs_one_of]
        is_empty = self.steps.join_terms("every input is blank", "*", blanks)
        return f'IF({is_empty}=1,"{ALL_BLANK}",{joined})'
