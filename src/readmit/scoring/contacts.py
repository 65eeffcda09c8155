"""Each patient's name, phone and whatever else the worklist shows of them."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import polars as pl

from readmit.core.errors import InputError
from readmit.core.records import Records
from readmit.core.settings import WorklistSettings
from readmit.core.values import normalise_name
from readmit.ingest.contacts import is_name, is_phone


class Contact(NamedTuple):
    """`details` has the shown columns that are neither names nor phones."""

    name: str
    phones: list[str]
    details: dict[str, str]

    @classmethod
    def of(cls, row: Mapping[str, str | None]) -> "Contact":
        """From a row of `contacts_on`. A first or a last name is left out if a full name holds it."""
        shown = {header: value for header, value in row.items() if value and not header.startswith("_")}
        parts = list(dict.fromkeys(value for header, value in shown.items() if is_name(header)))
        name = " ".join(part for part in parts if not any(_words_of(part) < _words_of(other) for other in parts))
        phones = [value for header, value in shown.items() if is_phone(header)]
        details = {header: value for header, value in shown.items() if not is_name(header) and not is_phone(header)}
        return cls(name, phones, details)


def _words_of(name: str) -> set[str]:
    return set(name.lower().replace(",", " ").split())


def contacts_on(day: date, records: Records, settings: WorklistSettings) -> pl.DataFrame:
    """`_patient` and the shown columns, from the table of patients or else from the latest stay by that day."""
    contacts = records.contacts
    if contacts is None:
        contacts = pl.DataFrame(schema={"_patient": pl.String, "_since": pl.Date})
    headers = {normalise_name(name): name for name in contacts.columns[2:]}
    shown = list(headers.values())
    if settings.show is not None:
        for column in records.schema.columns("admissions", "patients"):
            headers.setdefault(normalise_name(column.name), column.header)
        if unknown := [name for name in settings.show if headers.get(normalise_name(name)) not in shown]:
            raise InputError(
                f"worklist.show names '{unknown[0]}', which is no column of admissions or patients. Correct it."
            )
        shown = list(dict.fromkeys(headers[normalise_name(name)] for name in settings.show))
    known = contacts.filter(pl.col("_since").fill_null(day) <= day).sort("_since", *shown, nulls_last=True)
    return known.group_by("_patient").agg(pl.col(name).last(ignore_nulls=True) for name in shown)
