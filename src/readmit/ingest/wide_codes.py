"""Codes across an admission's row (DX1 to DX25, PROC1 and so on), as events at its discharge."""

import re
from collections.abc import Collection
from typing import Literal

import polars as pl

from readmit.codes import systems
from readmit.core import values
from readmit.core.settings import AdmissionsSettings, FileSettings
from readmit.core.values import normalise_name
from readmit.ingest.parsing.files import FILE, ROW
from readmit.ingest.parsing.table import Table

Kind = Literal["diagnoses", "procedures"]
KINDS: tuple[Kind, ...] = ("diagnoses", "procedures")


def code_columns(table: Table, settings: AdmissionsSettings, spoken_for: Collection[str]) -> dict[Kind, list[str]]:
    """The columns of each kind of code, in order: as the settings name them, as in training, or by their names."""
    columns = {}
    for kind in KINDS:
        if (named := getattr(settings, kind)) is not None:
            columns[kind] = [
                table.require(name, f"Correct admissions.{kind}.")
                for name in named
                if normalise_name(name) not in spoken_for
            ]
        else:
            in_training = [table.find(column.name) for column in table.saved.with_role(kind)] if table.saved else []
            numbered = _numbered_columns(table, kind, spoken_for)
            columns[kind] = list(dict.fromkeys([*filter(None, in_training), *numbered]))
        for name in columns[kind]:
            table.decide(name, role=kind)
    return columns


def _numbered_columns(table: Table, kind: Kind, spoken_for: Collection[str]) -> list[str]:
    names = [
        name for name in table.columns if systems.numbered_kind(name) == kind and normalise_name(name) not in spoken_for
    ]
    # A yes/no column such as dx1 is a feature. Columns that are all blank say nothing either way.
    written = {values.lower(cell) for name in names for cell in values.distinct(table.cells[name])} - {None}
    if written and written <= values.FLAGS.keys():
        return []
    return sorted(names, key=lambda name: int(re.findall(r"\d+", name)[-1]))


def events_in(table: Table, kind: Kind, names: list[str], settings: AdmissionsSettings) -> Table:
    """A stay that has not ended gives none: its codes belong to a discharge that is still to come."""
    table.log.note(f"{table.name}, columns {names[0]} to {names[-1]} are read as {kind}")
    stays = table.cells.select(FILE, ROW, "patient_id", date="discharge", stay=pl.int_range(pl.len()))
    cells = pl.concat(stays.with_columns(code=values.text(table.cells[name])) for name in names).drop_nulls()
    if kind == "diagnoses":
        system = pl.lit(systems.icd_systems(cells["code"], cells["stay"], otherwise="diagnosis"))
    else:
        system = pl.lit(settings.procedure_system) if settings.procedure_system else _procedure_system_by_shape()
    return Table("events", table.name, cells.with_columns(system=system).drop("stay"), FileSettings(), table.log)


def _procedure_system_by_shape() -> pl.Expr:
    code = pl.col("code").str.to_uppercase()
    return (
        pl.when(code.str.contains(r"^[\dA-HJ-NP-Z]{7}$"))
        .then(pl.lit("icd10pcs"))
        .when(code.str.contains(r"^\d\d\.?\d\d?$"))
        .then(pl.lit("icd9proc"))
        .otherwise(pl.lit("procedure"))
    )
