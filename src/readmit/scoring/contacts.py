"""Each patient's name, phone and whatever else the worklist shows of them."""

from datetime import date

import polars as pl

from readmit.core.errors import InputError
from readmit.core.records import Records
from readmit.core.settings import WorklistSettings
from readmit.core.values import normalise_name


def contacts_on(day: date, records: Records, settings: WorklistSettings) -> pl.DataFrame:
    """`_patient` and the shown columns, from the table of patients or else from the latest stay by that day."""
    contacts = (
        records.contacts
        if records.contacts is not None
        else pl.DataFrame(schema={"_patient": pl.String, "_since": pl.Date})
    )
    headers = {normalise_name(name): name for name in contacts.columns[2:]}
    shown = list(headers.values())
    if settings.show is not None:
        for column in records.schema.columns("admissions", "patients"):
            headers.setdefault(normalise_name(column.name), column.header)
        for name in (name for name in settings.show if headers.get(normalise_name(name)) not in shown):
            raise InputError(f"worklist.show names '{name}', which is no column of admissions or patients. Correct it.")
        shown = list(dict.fromkeys(headers[normalise_name(name)] for name in settings.show))
    known = contacts.filter(pl.col("_since").fill_null(day) <= day).sort("_since", *shown, nulls_last=True)
    return known.group_by("_patient").agg(pl.col(name).last(ignore_nulls=True) for name in shown)
