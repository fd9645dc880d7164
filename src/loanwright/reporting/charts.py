"""Line charts as inline SVG. The legend is left to the page, where it can wrap."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from loanwright.reporting.blocks import Axis, Line, LineChart, Scatter
from loanwright.reporting.formatting import escape_controls, truncate_text
from loanwright.reporting.legend import COLOURS, LegendEntry

_SHADES = ["#d3e4f1", "#9cc2e0"]
_DOTS = (1, 2)
_DASHES = [(), (4, 2), (6, 2, 1, 2), _DOTS]
_GREY, _FAINT = "#59636e", "#aab2bb"
_MAX_LABEL_LENGTH = 40
_MAX_CATEGORY_TICKS, _MAX_CATEGORY_LENGTH = 4, 11
_MAX_VECTOR_POINTS = 300
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _FAINT,
    "axes.labelcolor": _GREY,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e6e9ec",
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "xtick.bottom": False,
    "ytick.left": False,
}


@dataclass(frozen=True)
class RenderedChart:
    svg: str
    legend: list[LegendEntry]


@contextmanager
def apply_chart_style(salt: str) -> Iterator[None]:
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": salt}), warnings.catch_warnings():
        # A browser draws an SVG's text, and a document has the same labels in its tables.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def create_figure() -> Figure:
    return Figure(figsize=(4.4, 3.4))


def _prepare_axes(figure: Figure) -> Axes:
    """Return the empty axes of `figure`. Reusing its ticks halves the time of a chart."""
    if not figure.axes:
        # Fixed margins and label positions spare matplotlib a trial drawing.
        axes = figure.add_axes((0.18, 0.14, 0.76, 0.79))
        axes.xaxis.set_label_coords(0.5, -0.11)
        axes.yaxis.set_label_coords(-0.18, 0.5)
        return axes
    (axes,) = figure.axes
    for artist in (*axes.lines, *axes.collections, *axes.texts):
        artist.remove()
    axes.relim()
    axes.set_xscale("linear")
    axes.set_xlim(0, 1, auto=True)
    axes.set_ylim(0, 1, auto=True)
    return axes


def plot_chart(chart: LineChart, figure: Figure | None = None) -> tuple[Figure, list[LegendEntry]]:
    """Plot `chart` on a new figure, or in place of the last chart on `figure`."""
    axes = _prepare_axes(figure := figure or create_figure())
    legend = list(_plot_series(axes, chart))
    _format_axes(axes, chart)
    return figure, legend


def render_chart(chart: LineChart, salt: str, figure: Figure | None = None) -> RenderedChart:
    """Render `chart`. `salt` makes its element ids unique on the page."""
    with apply_chart_style(salt):
        figure, legend = plot_chart(chart, figure)
        no_metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(buffer := io.StringIO(), format="svg", dpi=120, metadata=no_metadata)
    svg = buffer.getvalue()
    svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
    svg = re.sub(r"<style.*?</style>| xmlns(:xlink)?=\"[^\"]*\"", "", svg, flags=re.DOTALL)
    return RenderedChart(svg, legend)


def _plot_series(axes: Axes, chart: LineChart) -> Iterator[LegendEntry]:
    if chart.scatter:
        _plot_scatter(axes, chart.scatter)
    for line in (line for line in chart.lines if line.faint):
        axes.plot(line.x, line.y, color=_FAINT, linewidth=0.8)
    named = [line for line in chart.lines if not line.faint]
    for index, line in enumerate(named, 1 if chart.scatter else 0):
        dashes = () if chart.scatter else _DASHES[index % len(_DASHES)]
        yield _plot_line(axes, line, COLOURS[index % len(COLOURS)], dashes)
    for index, band in enumerate(chart.bands):
        shade = _SHADES[index % len(_SHADES)]
        axes.fill_between(band.x, band.low, band.high, color=shade, linewidth=0)
        yield LegendEntry(band.label, shade, "area")
    if chart.diagonal:
        upper_bound = max(axes.dataLim.xmax, axes.dataLim.ymax)
        axes.plot([0, upper_bound], [0, upper_bound], color=_GREY, linewidth=1, dashes=_DOTS)
        axes.set(xlim=(0, 1.02 * upper_bound), ylim=(0, 1.02 * upper_bound))
        yield LegendEntry(chart.diagonal, _GREY, "line", _DOTS)


def _plot_scatter(axes: Axes, scatter: Scatter) -> None:
    """Plot `scatter` in a few shades, as points of one colour are drawn far faster."""
    x, y, is_dense = np.array(scatter.x), np.array(scatter.y), len(scatter.x) > _MAX_VECTOR_POINTS
    shades = np.round(4 * np.log1p(scatter.rows) / np.log1p(max(*scatter.rows, 10))) / 4
    style: Any = {
        "markersize": 2.6 if is_dense else 4,
        "markeredgewidth": 0,
        "rasterized": is_dense,
    }
    for shade in np.unique(shades):
        is_shade = shades == shade
        axes.plot(x[is_shade], y[is_shade], "o", color=COLOURS[0], alpha=0.3 + 0.7 * shade, **style)


def _plot_line(axes: Axes, line: Line, colour: str, dashes: tuple[float, ...]) -> LegendEntry:
    if line.interval or len(line.x) == 1:
        if line.interval:
            axes.vlines(line.x, *line.interval, color=colour, linewidth=1)
        axes.plot(line.x, line.y, "o", color=colour, markersize=4.5 if len(line.x) < 30 else 2)
        return LegendEntry(line.label, colour, "point")
    if line.projected_from is None:
        axes.plot(line.x, line.y, color=colour, dashes=dashes)
        return LegendEntry(line.label, colour, "line", dashes)
    solid_count = int(np.searchsorted(line.x, line.projected_from, "right"))
    axes.plot(line.x[:solid_count], line.y[:solid_count], color=colour)
    axes.plot(line.x[solid_count - 1 :], line.y[solid_count - 1 :], color=colour, dashes=(2, 2))
    return LegendEntry(line.label, colour, "line")


def _format_axes(axes: Axes, chart: LineChart) -> None:
    if chart.y.from_zero:
        axes.set_ylim(bottom=0)
    if chart.x.log:
        axes.set_xscale("log")
    for index, (name, position) in enumerate(sorted(chart.marks.items(), key=lambda mark: mark[1])):
        axes.axvline(position, color=_GREY, linewidth=1, dashes=_DOTS)
        side = "center" if len(chart.marks) == 1 else "left" if index else "right"
        transform = axes.get_xaxis_transform()
        label = f" {escape_controls(name)} "
        axes.text(position, 1.02, label, transform=transform, ha=side, color=_GREY)
    _format_axis(axes.xaxis, chart.x)
    _format_axis(axes.yaxis, chart.y)


def _format_axis(ticks: Any, axis: Axis) -> None:
    label = " ".join(escape_controls(axis.label).split())
    ticks.set_label_text(truncate_text(label, _MAX_LABEL_LENGTH))
    if axis.log:
        ticks.set_minor_locator(NullLocator())
    elif count := len(axis.categories):
        ticks.set_ticks(range(count - 1, -1, -math.ceil(count / _MAX_CATEGORY_TICKS)))
    else:
        ticks.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=axis.integer))
    ticks.set_major_formatter(lambda value, _: _format_tick(value, axis))


def _format_tick(value: float, axis: Axis) -> str:
    if axis.categories:
        return truncate_text(escape_controls(axis.categories[round(value)]), _MAX_CATEGORY_LENGTH)
    return _format_number(value, axis).replace("-", "−")


def _format_number(value: float, axis: Axis) -> str:
    if axis.percent:
        return f"{100 * value:zg}%"
    for size, letter in ((1e9, "bn"), (1e6, "m"), (1e3, "k")):
        if abs(value) >= max(size, 1e4):
            return f"{value / size:g}{letter}"
    return f"{value:zg}"
