"""The points of a scorecard's pairs, as steps of SQL."""

from collections.abc import Iterable, Mapping

from sqlglot import exp

from loanwright.features.sql import Node, build_binary, build_case, build_sum
from loanwright.features.sql_pipeline import SqlPipeline
from loanwright.training.scorecard import Scorecard


def add_pair_points(
    pipeline: SqlPipeline, card: Scorecard, values: Mapping[str, str], aliases: Mapping[int, str]
) -> dict[int, str]:
    """Mirror `Scorecard.build_matrix`, and return the column of each characteristic's total.

    `values` has the column of each characteristic's value, and `aliases` that of its own points.
    """
    sql, cells, points = pipeline.sql, {}, {}
    indices = {item.name: index for index, item in enumerate(card.characteristics)}
    parts: dict[str, list[Node]] = {}

    def build_lookup(cell: str, results: Iterable[float]) -> Node:
        *numbers, last = (exp.Literal.number(int(result)) for result in results)
        tests = (sql.build_column(cell).eq(index) for index in range(len(numbers)))
        return build_case(zip(tests, numbers, strict=True), last)

    for pair in card.pairs:
        cell, total, first_part = (
            pipeline.create_alias(prefix, pair.name) for prefix in ("cell", "points", "first_part")
        )
        offsets = (
            sql.build_bin_lookup(
                card.get_characteristic(name).bins,
                sql.build_column(values[name]),
                [exp.Literal.number(stride * band) for band in bands],
            )
            for name, bands, stride in zip(pair.variables, pair.bands, pair.strides, strict=True)
        )
        cells[cell], (first, second) = build_sum([*offsets]), pair.variables
        points[total] = build_lookup(cell, pair.points)
        points[first_part] = build_lookup(cell, pair.attributed_points[first])
        parts.setdefault(first, []).append(sql.build_column(first_part))
        rest = build_binary(exp.Sub, sql.build_column(total), sql.build_column(first_part))
        parts.setdefault(second, []).append(rest)
    pipeline.add_step("pair_cells", cells)
    pipeline.add_step("pair_points", points)
    totals, step = dict(aliases), {}
    for name, terms in parts.items():
        totals[indices[name]] = alias = pipeline.create_alias("total_points", name)
        step[alias] = build_sum([sql.build_column(aliases[indices[name]]), *terms])
    pipeline.add_step("points_by_variable", step)
    return totals
