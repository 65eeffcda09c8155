"""A page with its tables and figures, each also written as a file."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from readmit.core.privacy import SMALLEST_GROUP
from readmit.report import charts, words
from readmit.report.cells import Table
from readmit.runtime.outputs import write_table
from readmit.scoring.reasons import points

templates = Environment(
    loader=PackageLoader("readmit.report"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
)
templates.filters |= {name: getattr(words, name) for name in ("joined", "percent", "fixed", "interval", "model")}
templates.filters |= {name: getattr(words, name) for name in ("whereabouts", "is_notable", "when", "dialled")}
templates.filters["points"] = points
templates.globals |= {"version": version("readmit"), "smallest": SMALLEST_GROUP}


def write_page(
    folder: Path, template: str, tables: Mapping[str, Table], figures: Mapping[str, Figure], **context: Any
) -> None:
    """`report.html`, with the `tables` as CSV and the `figures` as SVG and PNG in folders beside it."""
    drawn = {name: charts.svg(figure) for name, figure in figures.items()}
    inline = {name: Markup(svg) for name, svg in drawn.items()}
    page = templates.get_template(template).render(tables=tables, figures=inline, **context)
    (folder / "report.html").write_text(page, encoding="utf-8")
    for name in ("tables", "figures"):
        (folder / name).mkdir()
    for name, table in tables.items():
        write_table(table.frame(), folder / "tables" / f"{name}.csv")
    for name, figure in figures.items():
        (folder / "figures" / f"{name}.svg").write_text(drawn[name], encoding="utf-8")
        charts.png(figure, folder / "figures" / f"{name}.png")
