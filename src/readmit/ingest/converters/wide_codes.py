"""Codes across an admission's row (DX1 to DX25, PROC1, or a list in one cell), as events of that encounter."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from typing import Literal

import polars as pl

from readmit.codes import procedures, systems
from readmit.core import values
from readmit.core.settings import AdmissionsSettings, EventsSettings
from readmit.core.values import normalise_name
from readmit.ingest.converters.encounters import CODED_ON, IS_STAY
from readmit.ingest.parsing.parts import FILE, ROW
from readmit.ingest.parsing.table import Table

Kind = Literal["diagnoses", "procedures"]
KINDS: tuple[Kind, ...] = ("diagnoses", "procedures")
CodeColumns = dict[Kind, list[str]]
"""The headers of the columns of each kind, in their order."""
SEVERAL_CODES = r"[\w.]{2}\w[;|,\s'\"]+[A-Za-z\d]\d\w|[;|]\s*[A-Za-z\d]\d\w"
SECONDARY = re.compile(r"(?i)second|other|additional|comorb|neben|assoc")


def find_code_columns(table: Table, settings: AdmissionsSettings, reserved: Collection[str]) -> CodeColumns:
    """Find the columns of each kind: as the settings name them, as in training, or by their usual names."""
    columns = {}
    for kind in KINDS:
        if (named := getattr(settings, kind)) is not None:
            wanted = (name for name in named if normalise_name(name) not in reserved)
            columns[kind] = [table.require(name, f"Correct admissions.{kind}.") for name in wanted]
        else:
            in_training = [table.find(column.name) for column in table.saved.with_role(kind)] if table.saved else []
            numbered = _numbered_columns(table, kind, reserved)
            columns[kind] = list(dict.fromkeys([*filter(None, in_training), *numbered]))
    return columns


def principal_diagnoses(table: Table, diagnoses: list[str], settings: AdmissionsSettings) -> pl.Series | None:
    """Return each row's first code in `diagnosis`, or else in the first column of diagnoses if it is not secondary."""
    if "diagnosis" in table:
        name = "diagnosis"
    elif diagnoses and settings.columns.get("diagnosis") != "" and not _is_secondary(diagnoses[0]):
        name = diagnoses[0]
    else:
        return None
    return _codes_of(table.cells[name]).list.first() if has_lists(table.cells[name]) else table.cells[name]


def events_in(
    table: Table, columns: CodeColumns, settings: AdmissionsSettings, columns_with_lists: Collection[str]
) -> Iterator[Table]:
    """Yield a table of events for each kind of code. A stay that has not ended gives none, as they have no date."""
    rows = table.cells.select(FILE, ROW, "patient_id", date=CODED_ON, encounter=pl.int_range(pl.len()))
    for kind, names in columns.items():
        by_column = [rows.with_columns(code=_codes_of(table.cells[name], columns_with_lists)) for name in names]
        if kind == "diagnoses" and "diagnosis" in table:
            # A stay's one principal diagnosis is no event. A visit's is, and so are the codes of a list.
            is_event = ~table.cells.select(IS_STAY).to_series() | ("diagnosis" in columns_with_lists)
            if is_event.any():
                codes = _codes_of(table.cells["diagnosis"].filter(is_event), columns_with_lists)
                by_column.append(rows.filter(is_event).with_columns(code=codes))
        if by_column:
            cells = pl.concat(by_column).explode("code").drop_nulls()
            cells = cells.with_columns(system=_systems(cells, kind, settings)).drop("encounter")
            event_settings = EventsSettings(kind="procedures" if kind == "procedures" else None)
            yield Table("events", table.name, cells, event_settings, table.log)


def procedures_on_rows(table: Table, names: list[str], settings: AdmissionsSettings) -> pl.Series:
    """Return each row's procedures as one text, such as "icd10pcs:0SRC0J9 icd10pcs:0DTN0ZZ"."""
    rows = table.cells.select(row=pl.int_range(pl.len()))
    by_column = [rows.with_columns(code=_codes_of(table.cells[name])) for name in names]
    cells = pl.concat(by_column).explode("code").drop_nulls()
    system = systems.read_systems(cells.with_columns(system=_systems(cells, "procedures", settings))["system"])
    joined = cells.with_columns(code=system + ":" + systems.read_codes(cells["code"], system)).drop_nulls()
    by_row = joined.group_by("row").agg(pl.col("code").sort().str.join(" "))
    return rows.join(by_row, on="row", how="left", maintain_order="left")["code"]


def has_lists(cells: pl.Series) -> bool:
    """Return whether any cell holds several codes."""
    return cells.dtype == pl.String and cells.str.contains(SEVERAL_CODES).any()


def _numbered_columns(table: Table, kind: Kind, reserved: Collection[str]) -> list[str]:
    names = [
        name
        for name in table.columns
        if systems.kind_of_numbered_column(name) == kind and normalise_name(name) not in reserved
    ]
    # A yes/no column such as dx1 is a feature. Columns that are all blank say nothing either way.
    written = {values.lower(cell) for name in names for cell in values.distinct(table.cells[name])} - {None}
    if written and written <= values.FLAGS.keys():
        return []
    return sorted(names, key=lambda name: int(re.findall(r"\d+", name)[-1]))


def _codes_of(cells: pl.Series, columns_with_lists: Collection[str] = ()) -> pl.Series:
    """Return a list of codes for each cell. The `columns_with_lists` are split even if these rows show none."""
    if cells.name in columns_with_lists or has_lists(cells):
        return values.per_value(cells, lambda cell: values.clean(cell) and systems.codes_in(cell), pl.List(pl.String))
    return values.text(cells).to_frame().select(pl.concat_list(pl.first())).to_series()


def _is_secondary(header: str) -> bool:
    return not systems.kind_of_numbered_column(header) and bool(SECONDARY.search(header))


def _systems(cells: pl.DataFrame, kind: Kind, settings: AdmissionsSettings) -> pl.Expr:
    if kind == "diagnoses":
        return pl.lit(systems.icd_systems(cells["code"], cells["encounter"], otherwise="diagnosis"))
    if settings.procedure_system:
        return pl.lit(settings.procedure_system)
    return pl.lit(values.per_value(cells["code"], partial(procedures.system_of_procedure, procedures.UNNAMED)))
