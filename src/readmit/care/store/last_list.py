"""A summary of the records behind the store's latest list. New records are compared with it, so a small cut shows."""

import re
from collections.abc import Collection, Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

import polars as pl
import sqlalchemy as sql

from readmit.care.store.tables import last_list
from readmit.cohort.follow_up import last_day
from readmit.core.records import Records
from readmit.ingest.parsing import files
from readmit.ingest.source import Source
from readmit.scoring.feed.check import Change
from readmit.scoring.worklist import Worklist

MOST_LOST, FEW = 0.03, 2
"""Corrections take a few rows away every night, and a merge of ids takes all of one patient's."""

DAY = "day"
"""The name, for `feed.accept`, of records that end earlier than those before."""

WORDS = {"admissions.discharge": "discharges", "events.visit:ED": "ED visits"}


class ExtractSummary(NamedTuple):
    """A summary of a list's records, as it is kept in JSON.

    Attributes:
        end: The last day that they cover.
        discharges: The day on which each patient on the list was discharged.
        rows: For each table, and for the discharges and the ED visits, how many each of those patients has.
        unfinished: The text files that end without a line break. Digits are left out, as a name may hold a date.
    """

    end: str
    discharges: dict[str, str]
    rows: dict[str, dict[str, int]]
    unfinished: list[str]


class LastList(NamedTuple):
    """The latest list that was recorded. A store of format 1 has no `summary` until its next list."""

    day: date
    summary: ExtractSummary | None


def find_last_list(connection: sql.Connection) -> LastList | None:
    row = connection.execute(sql.select(last_list)).first()
    if row is None:
        return None
    return LastList(row.day, ExtractSummary(**row.extract) if row.extract else None)


def replace_last_list(connection: sql.Connection, day: date, summary: ExtractSummary) -> None:
    connection.execute(last_list.delete())
    connection.execute(last_list.insert(), {"day": day, "extract": summary._asdict()})


def summary_of(worklist: Worklist, records: Records, source: Source) -> ExtractSummary:
    discharges = {id: str(day) for id, day in worklist.table["patient_id", "discharge"].rows()}
    end = min(last_day(records), worklist.as_of)
    unfinished = [_without_digits(name) for name in _unfinished_files(records, source)]
    return ExtractSummary(str(end), discharges, _row_counts(records, discharges, worklist.as_of), unfinished)


def losses(last: LastList, records: Records, source: Source, since: date) -> Iterator[Change]:
    """Yield each way in which these records have less than the last list's had.

    Only patients who were discharged `since` that day count, as an extract may well drop the others.
    """
    before, end = last.summary, last_day(records)
    if before is None:
        return
    if end < date.fromisoformat(before.end):
        yield Change(DAY, f"The admissions end on {end}, and those of the store's last list ended on {before.end}.")
    for name in _unfinished_files(records, source):
        if _without_digits(name) not in before.unfinished:
            yield Change(name, f"{name} ends without a line break, unlike the last list's, so it seems cut short.")

    still_recent = {id for id, day in before.discharges.items() if date.fromisoformat(day) >= since}
    counts = _row_counts(records, still_recent, last.day)
    remaining = counts["admissions"].keys()
    gone = len(still_recent - remaining)
    if _is_too_many(gone, of=len(still_recent)):
        share = gone / len(still_recent)
        yield Change("admissions", f"The admissions have lost {share:.0%} of the last list's patients.")
    for name in counts:
        rows_before = sum(before.rows.get(name, {}).get(id, 0) for id in remaining)
        lost = rows_before - sum(counts[name].get(id, 0) for id in remaining)
        if name == "patients" and lost > 0:
            yield Change(name, f"The patients have lost the rows of {lost:,} on the last list, who may have died.")
        elif _is_too_many(lost, of=rows_before):
            words, share = WORDS.get(name, name), lost / rows_before
            yield Change(name, f"The {words} have lost {share:.0%} of their rows for the last list's patients.")


def _is_too_many(lost: int, of: int) -> bool:
    return lost > max(FEW, MOST_LOST * of)


def _row_counts(records: Records, patient_ids: Collection[str], day: date) -> dict[str, dict[str, int]]:
    """Return, for each table, how many rows each of these patients had in it by that day."""
    known = records.only(pl.Series(list(patient_ids), dtype=pl.String)).known_on(day)
    described = known.patients.filter(pl.any_horizontal(pl.exclude("patient_id").is_not_null()))
    tables = {
        "admissions": known.admissions.lazy(),
        "admissions.discharge": known.admissions.lazy().drop_nulls("discharge"),
        "patients": described.lazy(),
        **known.streams,
    }
    if known.events is not None:
        tables["events.visit:ED"] = known.events.filter(system="visit", code="ED")
    return {name: dict(rows.group_by("patient_id").len().collect().rows()) for name, rows in tables.items()}


def _unfinished_files(records: Records, source: Source) -> list[str]:
    """Return the text files that end without a line break.

    A cut within a file's last cell shows in no other way, and can turn "died" into a blank.
    """
    if source.url or source.frames:
        return []
    read = {Path(name).name for name, rows in records.log.rows_read.items() if rows is not None}
    found = files.table_files(source.path, deep=True) if source.path.is_dir() else [source.path]
    return [path.name for path in found if path.name in read and files.lacks_last_line_break(path)]


def _without_digits(name: str) -> str:
    return re.sub(r"\d", "", name)
