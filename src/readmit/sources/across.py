"""Codes across an admission's row (DX1 to DX25, PROC1 and so on), as events at its discharge."""

import re

import polars as pl

from readmit.records import key
from readmit.settings import AdmissionsSettings, FeatureSettings, FileSettings
from readmit.sources import codes, values
from readmit.sources.files import FILE, ROW
from readmit.sources.table import Table


def code_columns(table: Table, settings: AdmissionsSettings, features: FeatureSettings) -> dict[str, list[str]]:
    """The columns of "diagnoses" and of "procedures", in order: as the settings name them, else by their names."""
    spoken_for = {key(name) for name in (*features.ignore, *features.categories, *features.numbers)}
    found = {}
    for kind in ("diagnoses", "procedures"):
        if (named := getattr(settings, kind)) is not None:
            found[kind] = [table.require(name, f"Correct admissions.{kind}.") for name in named]
            continue
        columns = [name for name in table.columns if codes.numbered_kind(name) == kind and key(name) not in spoken_for]
        # A yes/no column such as dx1 is a feature. Columns that are all blank say nothing either way.
        written = {values.lower(cell) for name in columns for cell in values.distinct(table.cells[name])} - {None}
        only_flags = written and written <= values.FLAGS.keys()
        found[kind] = [] if only_flags else sorted(columns, key=lambda name: int(re.findall(r"\d+", name)[-1]))
    return found


def events_across(table: Table, columns: dict[str, list[str]], settings: AdmissionsSettings) -> list[Table]:
    """A stay that has not ended gives none: its codes belong to a discharge that is still to come."""
    tables = []
    for kind, names in columns.items():
        if not names:
            continue
        table.log.note(f"{table.name}, columns {names[0]} to {names[-1]} are read as {kind}")
        cells = pl.concat(
            table.cells.select(
                FILE,
                ROW,
                "patient_id",
                date="discharge",
                code=values.text(table.cells[name]),
                stay=pl.int_range(pl.len()),
            )
            for name in names
        ).drop_nulls()
        code = pl.col("code").str.to_uppercase()
        if kind == "diagnoses":
            system = pl.lit(codes.icd_systems(cells["code"], cells["stay"], otherwise="diagnosis"))
        elif settings.procedure_system:
            system = pl.lit(settings.procedure_system)
        else:
            system = (
                pl.when(code.str.contains(r"^[\dA-HJ-NP-Z]{7}$"))
                .then(pl.lit("icd10pcs"))
                .when(code.str.contains(r"^\d\d\.?\d\d?$"))
                .then(pl.lit("icd9proc"))
                .otherwise(pl.lit("procedure"))
            )
        tables.append(
            Table("events", table.name, cells.with_columns(system=system).drop("stay"), FileSettings(), table.log)
        )
    return tables
