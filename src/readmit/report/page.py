"""A page with its tables and figures, each also written as a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from readmit.metrics.intervals import Estimate
from readmit.outputs import write_table
from readmit.report import charts, words
from readmit.study.describe import SMALLEST_COUNT, Count, Line

templates = Environment(
    loader=PackageLoader("readmit.report"),
    autoescape=True,
    undefined=StrictUndefined,
)
templates.filters |= {name: getattr(words, name) for name in ("count", "percent", "fixed", "interval", "model")}
templates.globals |= {"version": version("readmit"), "smallest": SMALLEST_COUNT}


@dataclass(frozen=True)
class Cell:
    """A figure, with small print below it."""

    text: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({'; '.join(self.detail.splitlines())})" if self.detail else self.text

    @classmethod
    def of(cls, estimate: Estimate, places: int = 3, sign: str = "") -> "Cell":
        return cls(words.fixed(estimate.value, places, sign), words.interval(estimate, places, sign))


@dataclass(frozen=True)
class Table:
    """Cells are `Cell`s or text. The first `text_columns` are set left. The row named `marked` stands out."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    marked: str = ""
    text_columns: int = 1

    @property
    def cells(self) -> list[list[Cell]]:
        return [[cell if isinstance(cell, Cell) else Cell(str(cell)) for cell in row] for row in self.rows]


def population_table(sizes: Mapping[str, int], lines: Sequence[Line]) -> Table:
    def cell(found: Any) -> str:
        if found is None:
            return "withheld"
        if isinstance(found, Count):
            return f"{found.number:,} ({found.number / max(found.of, 1):.1%})"
        return f"{words.figures(found.mean)} ± {words.figures(found.deviation)}"

    if min(sizes.values()) < SMALLEST_COUNT:
        sizes = dict(list(sizes.items())[:1])
    rows = [[words.feature(line.label), *map(cell, line.cells[: len(sizes)])] for line in lines]
    return Table(["", *sizes], [["Number", *map(words.count, sizes.values())], *rows])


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
        rows = [[str(cell) for cell in row] for row in table.cells]
        plain = [[cell.replace("−", "-").removeprefix("+") for cell in row] for row in rows]
        header = {title or "Item": pl.String for title in table.header}
        write_table(pl.DataFrame(plain, header, orient="row"), folder / "tables" / f"{name}.csv")
    for name, figure in figures.items():
        (folder / "figures" / f"{name}.svg").write_text(drawn[name], encoding="utf-8")
        charts.png(figure, folder / "figures" / f"{name}.png")
