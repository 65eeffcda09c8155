"""A page with its tables and figures, each also written as a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from markupsafe import Markup
from matplotlib.figure import Figure

from readmit.report import charts
from readmit.report.cells import Table
from readmit.report.templating import templates
from readmit.runtime.outputs import write_table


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
