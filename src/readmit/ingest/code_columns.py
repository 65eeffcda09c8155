"""Columns of diagnoses in one table, as features with one code in each cell, such as "icd10:I509"."""

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from readmit.codes import systems
from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.schema import Column
from readmit.ingest.parsing.table import Table

MOST_CODES_A_CELL = 50
USUAL_SHARE = 0.95
MOST_CUT_SHORT, FEW_ROWS = 0.2, 10


def describe_codes(table: Table, name: str) -> Column:
    """With the revision of ICD that nearly all its codes are in, which settles those that both revisions have."""
    lists = _codes_in_each(table.cells[name])
    revisions = systems.clear_revisions(lists.explode()).drop_nulls()
    usual = next(
        (each for each in ("icd9", "icd10") if (revisions == each).sum() > USUAL_SHARE * revisions.len()), None
    )
    longest = max(values.distinct(lists.list.len()), default=1)
    return Column(name, name, "feature", "code", code_system=usual, codes_a_cell=min(longest, MOST_CODES_A_CELL))


def read_code_columns(table: Table, columns: Sequence[Column]) -> None:
    """Lists become a column for each place in them.

    A code that both revisions have follows its row's others, in the columns that are usually in the same revision.
    """
    places = {}
    for column in columns:
        if taken := next(filter(None, map(table.find, column.feature_names[1:])), None):
            raise InputError(f"{table.where(taken)} has the name that a later code of '{column.name}' gets. Rename it.")
        lists = _codes_in_each(table.cells[column.name])
        too_long = int((lists.list.len() > column.codes_a_cell).sum())
        if too_long > max(MOST_CUT_SHORT * lists.len(), FEW_ROWS):
            raise InputError(
                f"{table.where(column.name)} has more codes in a cell than the {column.codes_a_cell} that can be used, "
                f"in {too_long:,} rows. Export it as it was in training, or train on lists as long as these."
            )
        table.log.note(f"{table.where(column.name)}, rows whose later codes are not used", too_long)
        for place, name in enumerate(column.feature_names):
            places[name] = lists.list.get(place, null_on_oob=True), column.code_system
    for usual in dict.fromkeys(column.code_system for column in columns):
        alike = {name: codes for name, (codes, its_usual) in places.items() if its_usual == usual}
        of_the_row = pl.DataFrame({name: systems.clear_revisions(codes) for name, codes in alike.items()})
        table.put(**{name: _spelt(codes, of_the_row.min_horizontal(), usual) for name, codes in alike.items()})


def _spelt(codes: pl.Series, of_the_row: pl.Series, usual: str | None) -> pl.Series:
    guessed = systems.icd_systems(codes, otherwise="diagnosis", usual=usual)
    is_in_doubt = guessed.is_in(["icd9", "icd10"]) & systems.clear_revisions(codes).is_null() & of_the_row.is_not_null()
    system = of_the_row.zip_with(is_in_doubt.fill_null(False), guessed)
    return system + ":" + systems.read_codes(codes, system)


def _codes_in_each(cells: pl.Series) -> pl.Series:
    def codes(cell: Any) -> list[str] | None:
        return list(map(_with_zeros, systems.codes_in(cell))) if values.clean(cell) else None

    return values.per_value(cells, codes, pl.List(pl.String))


def _with_zeros(code: str) -> str:
    """ICD-9's 008 is 8 once it has been saved as a number."""
    return code.zfill(3) if re.fullmatch(r"[1-9]\d?", code) else code
