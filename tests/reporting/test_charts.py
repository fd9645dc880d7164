import math

from loanwright.reporting.blocks import Axis, Band, Line, LineChart, Scatter
from loanwright.reporting.charts import create_figure, render_chart


def test_a_reused_figure_renders_each_chart_as_a_new_figure_does():
    x, y = Axis("x"), Axis("y")
    line = Line("line", [1, 2, 300], [-5, 7, 20])
    points = Line("points", [0, 1, 2], [0.1, 0.2, 0.4], interval=([0, 0.1, 0.2], [0.2, 0.3, 0.9]))
    charts = [
        LineChart("log", Axis("x", log=True), y, [line], marks={"mark": 2}),
        LineChart("diagonal", x, Axis("y", percent=True), [points], diagonal="equal"),
        LineChart("band", x, y, [], bands=[Band("band", [5, 6], [1e5, 2e5], [3e5, 4e5])]),
        LineChart("missing", x, y, [Line("line", [math.nan], [math.nan])]),
        LineChart("categories", Axis("x", categories="abc"), Axis("y", from_zero=True), [points]),
        LineChart("scatter", x, y, [], scatter=Scatter(range(400), range(400), [1] * 400)),
        LineChart("empty", x, y, []),
    ]
    expected, figure = {chart.caption: render_chart(chart, "") for chart in charts}, create_figure()
    for chart in charts + charts[::-1]:
        assert render_chart(chart, "", figure) == expected[chart.caption], chart.caption
