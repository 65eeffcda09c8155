"""The records behind the pages, read again when their files change."""

import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import polars as pl

from readmit.care.call_list import CallList
from readmit.care.enrolment import enrol
from readmit.care.store import Store, StoreError
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.records import Records
from readmit.core.settings import Layer, Study, one_or_more
from readmit.ingest.contacts import is_name, is_phone
from readmit.ingest.formats.fhir import documents
from readmit.ingest.parsing import files
from readmit.ingest.parsing.urls import SQLITE
from readmit.scoring.contacts import contacts_on
from readmit.scoring.feed.successor import check_successor
from readmit.scoring.new_data import source_for
from readmit.scoring.patient import Patient, find_patient
from readmit.scoring.saved import SavedModel
from readmit.scoring.worklist import Why, Worklist, build_worklist

POLL_SECONDS, DATABASE_SECONDS, RETRY_SECONDS = 2, 900, 60
READY_AT_ONCE, MOST_KEPT = 300, 2000
WATCHED = (*files.SUFFIXES, *documents.SUFFIXES, ".toml")
ONE_AT_A_TIME = threading.RLock()
"""Held while scoring. More at once would be no faster, and would multiply the memory."""


class Person(NamedTuple):
    """The `site` of the patient's latest stay says who may see them. `details` has the other shown columns."""

    id: str
    site: str | None
    name: str
    phones: list[str]
    details: dict[str, str]


@dataclass(frozen=True)
class Snapshot:
    """`listed` has just the records of the patients on the worklist, which are the quickest to search."""

    records: Records
    listed: Records
    study: Study
    call_list: CallList
    people: pl.DataFrame
    read_at: datetime
    _persons: dict[str, Person | None] = field(default_factory=dict)
    _patients: dict[tuple[str, int | None], Patient | None] = field(default_factory=dict)

    @property
    def worklist(self) -> Worklist:
        return self.call_list.worklist

    @cached_property
    def set_aside(self) -> list[str]:
        """How many rows of each file were unreadable, and why."""
        harmless = ["exact repeat", "repeats the header", "totals row", "a SQL client's own line"]
        rows = self.records.log.set_aside
        if rows.is_empty():
            return []
        counts = rows.filter(~rows["reason"].is_in(harmless)).group_by("file", "reason").len().sort("file", "reason")
        return [f"{count:,} of {file} ({reason})" for file, reason, count in counts.rows()]

    @property
    def days_behind(self) -> int:
        """Of today, if the dates are real ones."""
        is_real = not (self.study.simulated or self.study.cohort.shifted_dates)
        return (date.today() - self.worklist.as_of).days * is_real

    @cached_property
    def sites(self) -> set[str]:
        return set(self.people["_site"].drop_nulls().unique())

    def person(self, patient_id: str) -> Person | None:
        if patient_id not in self._persons:
            ids = self.people["_patient"]
            place = min(ids.search_sorted(patient_id), ids.len() - 1)
            if ids[place] != patient_id:
                return None
            self._persons[patient_id] = self._person(self.people.row(place, named=True))
        return self._persons[patient_id]

    def search(self, words: str) -> pl.DataFrame:
        """`_patient` and `_site` of those whose id or name holds each of the words."""
        tests = (pl.col("_words").str.contains(word, literal=True) for word in _words_of(words))
        return self.people.filter(True, *tests)["_patient", "_site"]

    def why(self, ranks: list[int]) -> dict[int, Why]:
        with nullcontext() if self.worklist.has_reasons_for(ranks) else ONE_AT_A_TIME:
            return dict(zip(ranks, self.worklist.why(ranks), strict=True))

    def patient(self, patient_id: str, asked: int | None = None) -> Patient | None:
        if (key := (patient_id, asked)) not in self._patients:
            records = self.listed if patient_id in self.worklist.ranks else self.records
            with ONE_AT_A_TIME:
                if len(self._patients) >= MOST_KEPT:
                    del self._patients[next(iter(self._patients))]
                patient = self._patients[key] = find_patient(self.worklist, records, patient_id, asked)
            return patient
        return self._patients.get(key)

    def _person(self, row: dict[str, str | None]) -> Person:
        shown = {header: value for header, value in row.items() if value and not header.startswith("_")}
        parts = list(dict.fromkeys(value for header, value in shown.items() if is_name(header)))
        name = " ".join(part for part in parts if not any(_words_of(part) < _words_of(other) for other in parts))
        phones = [value for header, value in shown.items() if is_phone(header)]
        details = {header: value for header, value in shown.items() if not is_name(header) and not is_phone(header)}
        return Person(row["_patient"] or "", self.records.as_written("site", row["_site"]), name, phones, details)


class Live:
    """`snapshot` is always the last good reading. `problem` says why the latest files could not replace it."""

    def __init__(self, saved: SavedModel, data: str, store: Store, settings: Layer | None = None) -> None:
        self.saved, self.data, self.store, self.settings = saved, data, store, settings
        self.source, self.problem = source_for(saved, data, settings), ""
        self.last_read = self.last_polled = self._state()
        self.snapshot = self._prepared(*self._read())
        self.snapshot.records.log.tell(with_examples=False)

    def watch(self) -> None:
        def loop() -> None:
            while True:
                time.sleep(POLL_SECONDS)
                self.poll()

        threading.Thread(target=loop, daemon=True).start()

    def poll(self) -> None:
        """Read files that have changed and then stood still: one that is still being copied may look whole.

        Each state of the files is read once, however that ends, unless it is the store that failed.
        """
        state = None
        try:
            state, before = self._state(), self.last_polled
            self.last_polled = state
            if state == self.last_read or state != before:
                return
            self.last_read = state
            records, study, worklist = self._read()
            check_successor(self.snapshot.records, self.snapshot.worklist, records, worklist, study.feed.accept)
            if self._is_a_server or self._state() == state:
                self.snapshot, self.problem = self._prepared(records, study, worklist), ""
                log.info("The records were read again")
                records.log.tell(with_examples=False)
        except Exception as error:  # The last good records stay up, whatever is wrong with the new ones.
            self.last_read = None if isinstance(error, StoreError) else state
            self.problem = (
                str(error) if isinstance(error, InputError) else f"Reading them failed ({type(error).__name__})."
            )
            log.warning("The new records cannot be used. The worklist's page says why.")

    def _read(self) -> tuple[Records, Study, Worklist]:
        self.source = source_for(self.saved, self.data, self.settings)
        records, study = self.source.records(), self.source.study
        return records, study, build_worklist(self.saved, records, study.worklist.within_days, accept=study.feed.accept)

    def _prepared(self, records: Records, study: Study, worklist: Worklist) -> Snapshot:
        """The list is recorded, and the first pages' reasons are worked out, before anybody asks for them."""
        people = _people(records, worklist, study)
        self.store.keep_to(study.simulated)
        call_list = enrol(worklist, self.store, study.worklist)
        worklist.why(range(1, min(worklist.table.height, READY_AT_ONCE) + 1))
        return Snapshot(records, records.only(worklist.table["patient_id"]), study, call_list, people, datetime.now())

    @property
    def _is_a_server(self) -> bool:
        return self.source.url is not None and not self.source.url.startswith(SQLITE)

    def _state(self) -> object:
        if self._is_a_server:
            return time.monotonic() // DATABASE_SECONDS, self.problem and time.monotonic() // RETRY_SECONDS
        place, study, url = self.source.path, self.source.study, self.source.url
        named = (place / name for each in study.tables for name in one_or_more(each.file))
        if url:
            found = [Path(url.removeprefix(SQLITE) + ending) for ending in ("", "-wal")]
        else:
            found = [path for path in place.rglob("*") if path.name.lower().endswith(WATCHED)]
        paths = {Path(self.data), place, *named, *found}
        return {path: (stat.st_mtime_ns, stat.st_size) for path in paths if path.is_file() and (stat := path.stat())}


def _words_of(name: str) -> set[str]:
    return set(name.lower().replace(",", " ").split())


def _people(records: Records, worklist: Worklist, study: Study) -> pl.DataFrame:
    """Everybody who has had a stay, in the order of `_patient`, with their `_site` and the `_words` to find them by."""
    assert worklist.scores.cohort
    stays, episodes = worklist.scores.cohort.stays, worklist.scores.cohort.episodes
    sites = pl.concat(rows.select(_patient="patient_id", _site="site") for rows in (stays, episodes))
    contacts = contacts_on(worklist.as_of, records, study.worklist)
    people = sites.unique("_patient", keep="last").join(contacts, on="_patient", how="left").sort("_patient")
    names = [name for name in contacts.columns[1:] if is_name(name)]
    return people.with_columns(
        _words=pl.concat_str("_patient", *names, separator=" ", ignore_nulls=True).str.to_lowercase()
    )
