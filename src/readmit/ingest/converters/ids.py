"""The ids of patients and encounters.

Ids that are spelt differently in two places would leave patients without their history, with no sign of it. So such a
mismatch stops the command.
"""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.records import STREAMS
from readmit.ingest.parsing.parts import FILE
from readmit.ingest.parsing.table import Table

ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")


def read_patient_ids(table: Table) -> None:
    """Type the patients' ids as text, and set aside totals and rows without an id."""
    table.set_aside_totals("patient_id")
    ids = ids_in(table, "patient_id")
    if ids.has_nulls():
        table.count_unreadable(ids.is_null(), "patient_id", "no id", "Fill in the ids, or remove those rows.")
    table.put(patient_id=ids)
    table.set_aside_blank("patient_id", "no patient id")


def ids_in(table: Table, column: str) -> pl.Series:
    """Return a column of ids as text. Raises `InputError` if they have lost digits by being saved as numbers."""
    cells = table.cells[column]
    is_plain = values.plain_ids(cells)
    if is_plain.len() and is_plain.all():
        return cells.cast(pl.String)
    cleaned = {cell: id for cell in values.distinct(cells.filter(~is_plain)) if (id := values.clean(cell))}
    if rounded := [id for cell, id in cleaned.items() if _is_rounded(cell, id)]:
        raise InputError(
            f"In {table.where(column)}, ids such as {min(rounded)} were saved as numbers and have lost digits. "
            "Export the column as text."
        )
    if is_plain.any():
        return cells.cast(pl.String).zip_with(is_plain, values.per_value(cells.set(is_plain, None), cleaned.get))
    if all(re.fullmatch(r"-?\d+\.0", id) for id in cleaned.values()):
        cleaned = {cell: id.removesuffix(".0") for cell, id in cleaned.items()}
    return values.per_value(cells, cleaned.get)


def check_ids_match(admitted: pl.Series, in_table: pl.Series, table: Table, admissions: Table) -> None:
    """Raise `InputError` if a table's patients, `in_table`, are spelt unlike the `admitted`, or are hardly the same."""
    in_both = admitted.is_in(in_table.implode())
    if in_both.all():
        return
    only_in_table = in_table.filter(~in_table.is_in(admitted.implode())).sort()
    if only_in_table.is_empty():
        return
    only_admitted = admitted.filter(~in_both).sort()
    check_alike("Patient", by_bare_id(only_admitted), only_in_table, admissions.name, table.name)
    fewer = min(admitted.len(), in_table.len())
    too_few = 0.2 * fewer if table.section in STREAMS else 0
    if fewer >= 10 and in_both.sum() <= too_few:
        raise mismatch("Patient", admissions.name, only_admitted[0], table.name, only_in_table[0])


def check_files_agree(parts: Sequence[pl.LazyFrame], table: Table) -> None:
    """Raise `InputError` if the files of one table spell a patient's id differently.

    In one file, 007 and 7 are two patients. If no file has both, one of them has lost its zeros.
    """
    if len(table.files) < 2:
        return
    in_each = (part.select("patient_id", pl.col(FILE).cast(pl.String)).unique().collect() for part in parts)
    spellings = pl.concat(in_each).unique().sort("patient_id", FILE)
    spellings = spellings.with_columns(bare=bare_id(spellings["patient_id"]))
    is_respelt = (pl.col("patient_id").n_unique().over("bare") > 1) & pl.col(FILE).is_unique().all().over("bare")
    respelt = spellings.filter(is_respelt).unique("patient_id", keep="first", maintain_order=True)
    if respelt.height:
        (id, file, _), (other_id, other_file, _) = respelt.filter(bare=respelt["bare"][0]).head(2).rows()
        raise mismatch("Patient", file, id, other_file, other_id)


def check_alike(kind: str, known: Mapping[str, str], unmatched: pl.Series, place: str, other_place: str) -> None:
    """Raise `InputError` if an `unmatched` id is another spelling of one of the `known`, which are by bare id."""
    for bare, id in zip(bare_id(unmatched), unmatched, strict=True):
        if bare in known:
            raise mismatch(kind, place, known[bare], other_place, id)


def mismatch(kind: str, place: str, id: str, other_place: str, other_id: str) -> InputError:
    return InputError(
        f"{kind} ids do not match between {place} ('{id}') and {other_place} ('{other_id}'). "
        "Export both as text, with the same leading zeros and letter case."
    )


def by_bare_id(ids: pl.Series) -> dict[str, str]:
    return dict(zip(bare_id(ids), ids, strict=True))


def bare_id(ids: pl.Series) -> pl.Series:
    """Return each id without what a spreadsheet or a typist may change: case, punctuation and leading zeros."""
    return ids.str.to_lowercase().str.replace_all(r"\.0$|[ ,'-]", "").str.strip_chars_start("0")


def _is_rounded(cell: object, id: str) -> bool:
    return bool(ROUNDED.fullmatch(id)) or (isinstance(cell, float) and abs(cell) >= 2**53)
