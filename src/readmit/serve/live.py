"""The records behind the pages, read again when their files change, and the people in them."""

import threading
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import polars as pl

from readmit.care import programme
from readmit.care.programme import ScoredDay
from readmit.care.store import Store, StoreError, name_of, revision_of
from readmit.care.store.opening import note_use
from readmit.core.clock import now
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.records import Records
from readmit.core.settings import one_or_more
from readmit.core.settings_layers import Layer
from readmit.ingest.contacts import is_name
from readmit.ingest.formats.fhir import documents
from readmit.ingest.parsing import files
from readmit.ingest.parsing.urls import SQLITE
from readmit.scoring.contacts import Contact, contacts_on
from readmit.scoring.new_data import source_for
from readmit.scoring.patient import Patient, find_patient
from readmit.scoring.saved import SavedModel
from readmit.scoring.worklist import Why, Worklist, inpatients

POLL_SECONDS, DATABASE_SECONDS, RETRY_SECONDS = 2, 900, 60
"""How often files are looked at, a database is read again, and one that was refused is tried again."""
REASONS_PREPARED, MOST_PATIENTS_CACHED = 300, 2000
WITHOUT_A_MARK = {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i"}
"""Letters that Unicode does not split into a plain one and a mark."""
MOVED = "The records' settings now name another store, which other commands use. The server must be restarted."
WATCHED = (*files.SUFFIXES, *documents.SUFFIXES, ".toml")
SCORING_LOCK = threading.RLock()
"""This is held while scoring. More at once would be no faster, and would multiply the memory."""


class Live:
    """Keeps `snapshot` as the last good reading. `problem` says why the latest files could not replace it."""

    def __init__(self, saved: SavedModel, data: str, store: Store, settings: Layer | None = None) -> None:
        self.saved, self.data, self.store, self.settings = saved, data, store, settings
        self.source = source_for(saved, data, settings)
        self.problem = ""
        self.revision = 0
        self.named_store = self.source.study.worklist.store
        self.last_read = self.last_polled = self._fingerprint()
        self.snapshot = self._prepared(self._read())
        self.snapshot.scored.records.log.tell(with_examples=False)

    def watch(self) -> None:
        """Poll the records in a thread, for as long as the server runs."""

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
            if self._has_the_store_gone_back():
                self.last_read = None
            state, before = self._fingerprint(), self.last_polled
            self.last_polled = state
            if state == self.last_read or state != before:
                return
            self.last_read = state
            scored = self._read()
            if self._reads_a_database_server or self._fingerprint() == state:
                self.snapshot, self.problem = self._prepared(scored), ""
                log.info("The records were read again")
                scored.records.log.tell(with_examples=False)
        except Exception as error:  # The last good records stay up, whatever is wrong with the new ones.
            self.last_read = None if isinstance(error, StoreError) else state
            is_for_users = isinstance(error, InputError)
            self.problem = str(error) if is_for_users else f"Reading them failed ({type(error).__name__})."
            log.warning("The new records cannot be used. The list's page says why, as `worklist --no-store` may.")

    def _read(self) -> ScoredDay:
        self.source = source_for(self.saved, self.data, self.settings)
        named = self.source.study.worklist.store
        has_moved = named and named != self.named_store and name_of(named) != self.store.name
        self.store.why_not_to_use = MOVED if has_moved else ""
        if has_moved:
            raise InputError(MOVED)
        self.store.require_kind_of_records(self.source.study.simulated)
        return programme.draft(self.saved, self.source, self.source.records(), self.store)

    def _prepared(self, scored: ScoredDay) -> "Snapshot":
        """Record the list, and work out the first pages' reasons before anybody asks for them."""
        worklist, people = scored.worklist, People.of(scored)
        self.revision = programme.record(scored, self.store)
        note_use(self.store, self.source, self.saved.id)
        worklist.why(range(1, min(worklist.table.height, REASONS_PREPARED) + 1))
        return Snapshot(scored, scored.records.only(worklist.table["patient_id"]), people, now())

    def _has_the_store_gone_back(self) -> bool:
        """Say whether the store was restored from a backup, and so needs this list to be recorded again."""
        with suppress(StoreError), self.store.using() as connection:
            revision = revision_of(connection)
            if revision < self.revision:
                self.revision = revision
                return True
        return False

    @property
    def _reads_a_database_server(self) -> bool:
        return self.source.url is not None and not self.source.url.startswith(SQLITE)

    def _fingerprint(self) -> object:
        """Return a value that changes when the records may have: the files' times and sizes, or a database's turn."""
        if self._reads_a_database_server:
            retry = time.monotonic() // RETRY_SECONDS if self.problem else None
            return time.monotonic() // DATABASE_SECONDS, retry
        place, study, url = self.source.path, self.source.study, self.source.url
        named = (place / name for each in study.tables for name in one_or_more(each.file))
        if url:
            found = [Path(url.removeprefix(SQLITE) + ending) for ending in ("", "-wal")]
        else:
            found = [path for path in place.rglob("*") if path.name.lower().endswith(WATCHED)]
        paths = {Path(self.data), place, *named, *found}
        stats = {path: path.stat() for path in paths if path.is_file()}
        return {
            path: (stat.st_mtime_ns, stat.st_size, stat.st_mode, stat.st_uid, stat.st_gid)
            for path, stat in stats.items()
        }


@dataclass(frozen=True)
class Snapshot:
    """One reading of the records. `listed` has only the worklist's patients, and so is quick to search."""

    scored: ScoredDay
    listed: Records
    people: "People"
    read_at: datetime
    _patients: dict[tuple[str, int | None], Patient | None] = field(default_factory=dict)

    @property
    def worklist(self) -> Worklist:
        return self.scored.worklist

    @property
    def zone(self) -> str | None:
        return self.scored.study.worklist.timezone

    @cached_property
    def set_aside(self) -> list[str]:
        """How many rows of each file were unreadable, and why."""
        harmless = ["exact repeat", "repeats the header", "totals row", "a SQL client's own line"]
        rows = self.scored.records.log.set_aside
        if rows.is_empty():
            return []
        counts = rows.filter(~rows["reason"].is_in(harmless)).group_by("file", "reason").len().sort("file", "reason")
        return [f"{count:,} of {file} ({reason})" for file, reason, count in counts.rows()]

    @cached_property
    def inpatients(self) -> pl.DataFrame:
        with SCORING_LOCK:
            return inpatients(self.worklist, self.scored.records)

    def why(self, ranks: list[int]) -> dict[int, Why]:
        """Return the reasons of the patients with these ranks. Reasons that are ready do not wait for the lock."""
        with nullcontext() if self.worklist.has_reasons_for(ranks) else SCORING_LOCK:
            return dict(zip(ranks, self.worklist.why(ranks), strict=True))

    def patient(self, patient_id: str, days_ahead: int | None = None) -> Patient | None:
        """Return what a patient's own page shows, with their risk in so many days."""
        key = patient_id, days_ahead
        with suppress(KeyError):
            return self._patients[key]
        records = self.listed if patient_id in self.worklist.ranks else self.scored.records
        with SCORING_LOCK:
            if len(self._patients) >= MOST_PATIENTS_CACHED:
                del self._patients[next(iter(self._patients))]
            patient = self._patients[key] = find_patient(self.worklist, records, patient_id, days_ahead)
        return patient


class Person(NamedTuple):
    """A patient's name and contact details. The `site` of their latest stay says who may see them."""

    id: str
    site: str | None
    name: str
    phones: list[str]
    details: dict[str, str]


@dataclass(frozen=True)
class People:
    """Everybody who has had a stay.

    `table` is in the order of `_patient`, and has their `_site`, their contact details and the `_words` to search.
    """

    table: pl.DataFrame
    records: Records
    _found: dict[str, Person] = field(default_factory=dict)

    @classmethod
    def of(cls, scored: ScoredDay) -> "People":
        worklist = scored.worklist
        assert worklist.scores.cohort
        stays, episodes = worklist.scores.cohort.stays, worklist.scores.cohort.episodes
        sites = pl.concat(rows.select(_patient="patient_id", _site="site") for rows in (stays, episodes))
        contacts = contacts_on(worklist.as_of, scored.records, scored.study.worklist)
        people = sites.unique("_patient", keep="last").join(contacts, on="_patient", how="left").sort("_patient")
        names = [name for name in contacts.columns[1:] if is_name(name)]
        words = _plain(pl.concat_str("_patient", *names, separator=" ", ignore_nulls=True))
        return cls(people.with_columns(_words=words), scored.records)

    @cached_property
    def sites(self) -> set[str]:
        return set(self.table["_site"].drop_nulls().unique())

    def find(self, patient_id: str) -> Person | None:
        if patient_id not in self._found:
            ids = self.table["_patient"]
            place = min(ids.search_sorted(patient_id), ids.len() - 1)
            if ids[place] != patient_id:
                return None
            row = self.table.row(place, named=True)
            site = self.records.as_written("site", row["_site"])
            self._found[patient_id] = Person(patient_id, site, *Contact.of(row))
        return self._found[patient_id]

    def search(self, typed: str) -> list[tuple[str, str | None]]:
        """Return the id and the site of each patient whose id or name holds all of the words."""
        words = pl.select(_plain(pl.lit(typed))).item().split()
        tests = (pl.col("_words").str.contains(word, literal=True) for word in words)
        return self.table.filter(bool(words), *tests).select("_patient", "_site").rows()


def _plain(text: pl.Expr) -> pl.Expr:
    """Spell text as one types it in a hurry: in lower case, without accents or apostrophes, and spaces for the rest."""
    letters = text.str.replace_all("['’‘ʼ`´]", "").str.normalize("NFKD").str.to_lowercase()
    return letters.str.replace_all(r"\p{M}", "").str.replace_many(WITHOUT_A_MARK).str.replace_all(r"\W", " ")
