"""A page as one HTML file that works offline and runs no script."""

import re
from itertools import count

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from loanwright.reporting.bars import compute_bar_layout
from loanwright.reporting.blocks import Page
from loanwright.reporting.charts import create_figure, render_chart
from loanwright.reporting.formatting import escape_controls


def render_html(page: Page) -> str:
    salts, figure = count(), create_figure()
    templates = Environment(
        loader=PackageLoader("loanwright.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: escape_controls(value) if type(value) is str else value,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["drawn"] = lambda chart: render_chart(chart, str(next(salts)), figure)
    templates.filters["laid_out"] = compute_bar_layout
    templates.filters["breakable"] = _insert_word_breaks
    return templates.get_template("page.html").render(page=page)


def _insert_word_breaks(cell: str) -> Markup:
    """Allow a line break before an interval or a standard error, and colour a light."""
    html = re.sub(r" (?=[(±●]|and )", " <wbr>", str(escape(escape_controls(cell))))
    return Markup(re.sub("● (green|amber|red)$", r'<span class="light \1">\g<0></span>', html))


def wrap_in_iframe(html: str) -> str:
    """Return `html` in an iframe, which isolates its styles from a notebook's."""
    style = "width:100%;height:44rem;border:0"
    return f'<iframe srcdoc="{escape(html)}" sandbox style="{style}"></iframe>'
