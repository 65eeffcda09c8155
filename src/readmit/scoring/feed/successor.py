"""Whether tonight's records can follow last night's. The server has both, and so can see even a small cut."""

from collections.abc import Collection, Iterator
from datetime import timedelta

import polars as pl

from readmit.core.records import Records
from readmit.scoring.feed.check import Change, stop_unless_accepted
from readmit.scoring.worklist import Worklist

MOST_LOST, FEW_ROWS, FEW_DAYS = 0.03, 2, 3
"""Corrections and merged patients take a few rows away every night."""


def check_successor(
    old: Records, old_list: Worklist, new: Records, new_list: Worklist, accept: Collection[str]
) -> None:
    stop_unless_accepted(list(_losses(old, old_list, new, new_list)), accept)


def _losses(old: Records, old_list: Worklist, new: Records, new_list: Worklist) -> Iterator[Change]:
    """Only patients who should still be on the list count, as an extract may well drop the others."""
    if new_list.as_of < old_list.as_of - timedelta(FEW_DAYS):
        yield Change(
            "admissions", f"The admissions end on {new_list.as_of}, and those before ended on {old_list.as_of}."
        )
    still_recent = old_list.table.filter(pl.col("discharge") >= new_list.as_of - timedelta(new_list.within_days))
    before, after = (_rows(records.only(still_recent["patient_id"]), old_list) for records in (old, new))
    for table, rows in before.items():
        if (lost := rows - after.get(table, 0)) > max(FEW_ROWS, MOST_LOST * rows):
            yield Change(table, f"The {table} have lost {lost / rows:.0%} of their rows for the patients on the list.")


def _rows(records: Records, old_list: Worklist) -> dict[str, int]:
    known = records.known_on(old_list.as_of)
    rows = {"admissions": known.admissions.height, "patients": known.patients.height}
    return rows | {name: stream.select(pl.len()).collect().item() for name, stream in known.streams.items()}
