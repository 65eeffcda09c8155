"""A table's cells: text for the page, and numbers for the CSV file beside it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from readmit.core.privacy import SMALLEST_GROUP, Published
from readmit.evaluation.describe import FlowStep, Population, Spread
from readmit.metrics.intervals import Estimate
from readmit.report import words


@dataclass(frozen=True)
class Cell:
    """A figure with small print below it. `numbers` has what it shows, by the ending of each one's column in CSV."""

    text: str
    detail: str = ""
    numbers: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, estimate: Estimate, places: int = 3, sign: str = "") -> "Cell":
        text, detail = words.fixed(estimate.value, places, sign), words.interval(estimate, places, sign)
        return cls(text, detail, _with_interval(estimate, places))

    @classmethod
    def of_share(cls, estimate: Estimate) -> "Cell":
        low, high = words.percent(estimate.low, 0), words.percent(estimate.high, 0)
        detail = "" if math.isnan(estimate.low) else f"{low} to {high}"
        return cls(words.percent(estimate.value, 0), detail, _with_interval(estimate, 2))

    @classmethod
    def of_number(cls, value: float, text: str, places: int = 3) -> "Cell":
        return cls(text, numbers={"": round(value, places)})

    @classmethod
    def of_count(cls, count: Published, out_of: Published | None = None) -> "Cell":
        if count.number is None:
            return cls(f"under {SMALLEST_GROUP} patients", numbers={"": math.nan})
        about = "≈" if count.rounded else ""
        text, numbers = f"{about}{count.number:,}", {"": float(count.number)}
        if count.rounded:
            numbers[" rounded"] = 1
        if out_of and out_of.number:
            share = round(min(count.number / out_of.number, 1), 2 if count.rounded else 3)
            text += f" ({about}{words.percent(share, 0 if count.rounded else 1)})"
            numbers[" share"] = share
        return cls(text, numbers=numbers)

    @classmethod
    def of_spread(cls, spread: Spread | None) -> "Cell":
        if spread is None:
            return cls("withheld", numbers={"": math.nan})
        mean, deviation = (round(each, words.places_for(each)) for each in spread)
        return cls(f"{words.figures(mean)} ± {words.figures(deviation)}", numbers={"": mean, " sd": deviation})


def _with_interval(estimate: Estimate, places: int) -> dict[str, float]:
    return {ending: round(value, places) for ending, value in zip(("", " low", " high"), estimate, strict=True)}


@dataclass(frozen=True)
class Table:
    """Cells are `Cell`s or text. The first `text_columns` are set left. The row named `marked` stands out.

    If it `is_compact`, small print stands beside its figure and not below.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    marked: str = ""
    text_columns: int = 1
    is_compact: bool = False

    @property
    def cells(self) -> list[list[Cell]]:
        return [[cell if isinstance(cell, Cell) else Cell(cell) for cell in row] for row in self.rows]

    def frame(self) -> pl.DataFrame:
        """A column for each number that a column's cells show. Small print under text goes last, as a note."""
        columns, notes = [], []
        for title, cells in zip(self.header, zip(*self.cells, strict=True), strict=bool(self.rows)):
            title = title or "Item"
            endings = dict.fromkeys(ending for cell in cells for ending in cell.numbers)
            for ending in endings:
                numbers = [cell.numbers.get(ending) for cell in cells]
                column = pl.Series(title + ending, numbers, pl.Float64).fill_nan(None)
                columns.append(column.cast(pl.Int64) if (column == column.round()).all() else column)
            if not endings:
                columns.append(pl.Series(title, [cell.text for cell in cells]))
                if any(cell.detail for cell in cells):
                    notes.append(pl.Series(f"{title} note", [cell.detail or None for cell in cells]))
        return pl.DataFrame([*columns, *notes])


def population_table(population: Population) -> Table:
    sizes = list(population.sizes.values())
    rows: list[list[Cell | str]] = [["Number", *map(Cell.of_count, sizes)]]
    for line in population.lines:
        cells = (
            Cell.of_count(cell, size) if isinstance(cell, Published) else Cell.of_spread(cell)
            for cell, size in zip(line.cells, sizes, strict=True)
        )
        rows.append([line.label, *cells])
    return Table(["", *population.sizes], rows)


def flow_table(flow: Sequence[FlowStep]) -> Table:
    def text(step: str, is_removal: bool) -> str:
        return f"Less: {step[0].lower()}{step[1:]}" if is_removal else step

    rows = [[Cell(text(step.text, step.is_removal)), Cell.of_count(step.rows)] for step in flow]
    return Table(["Step", "Count"], rows, flow[-1].text)
