"""Resources into the standard tables, with their references followed. One that cannot be used is counted."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from readmit.codes.lab.analytes import specimen_meaning
from readmit.codes.procedures import procedure_name
from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.settings import AdmissionsSettings, FileSettings, Study
from readmit.ingest.converters.events import AS_PROCEDURE
from readmit.ingest.formats.fhir.concepts import EncounterReader
from readmit.ingest.formats.fhir.documents import Deletion, Entry, relative, text
from readmit.ingest.formats.fhir.resources import (
    Columns,
    Encounter,
    Event,
    Kept,
    Observation,
    Patient,
    ResourceReader,
    Specimen,
)
from readmit.ingest.own_codes import meanings_in
from readmit.ingest.parsing.table import table_of_rows
from readmit.ingest.standard import Tables

T = TypeVar("T")
DELETED = "deleted"


class NoStayError(InputError):
    """The resources hold no inpatient Encounter."""

    pass


class _Version(NamedTuple):
    """One version of a resource. If it is of no use, `kept` is the reason."""

    number: int
    updated: str
    file: str
    kept: Kept | str


@dataclass
class _Resources:
    """All the resources, while their references are followed.

    Attributes:
        latest: The last version of each, by "Type/id".
        names: That name, by any other address that a resource goes by.
        merged: For each patient's id that was given up, the one that took its place.
    """

    log: Log
    latest: dict[str, _Version] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    merged: dict[str, str] = field(default_factory=dict)
    deletions: list[Deletion] = field(default_factory=list)

    def add(self, entry: Entry, reader: ResourceReader) -> None:
        """Keep a resource if it is the latest version so far, and count any that it replaces."""
        address, resource, file = entry
        self.log.rows_read[file] = (self.log.rows_read.get(file) or 0) + 1
        if isinstance(resource, Deletion):
            self.deletions.append(resource)
            return
        kind, id = (text(resource, "resourceType") or "no resource")[:40], text(resource, "id")
        kept = reader.read(kind, resource)
        if kept == kind:  # No version of it is of any use.
            self.log.left_out[file, kind] += 1
            return
        name = f"{kind}/{id}" if id else address or f"{kind} {len(self.latest)}"
        version_id = text(resource, "meta.versionId") or ""
        number = int(version_id) if version_id.isdecimal() and len(version_id) < 19 else 0
        newer = _Version(number, text(resource, "meta.lastUpdated") or "", file, kept)
        if older := self.latest.get(name):
            older, newer = sorted([older, newer], key=lambda version: (version.number, version.updated))
            self.log.left_out[older.file, "an earlier version"] += 1
        self.latest[name] = newer
        if address:
            self.names[address] = name

    def withdraw_deleted(self) -> None:
        """Withdraw each deleted resource, unless it was written again after its deletion."""
        for deletion in self.deletions:
            version = self.latest.get(deletion.name)
            if version and not _is_later(version.updated, deletion.time):
                self.latest[deletion.name] = version._replace(kept=DELETED)

    def every(self, kind: type[T]) -> Iterator[tuple[str, T]]:
        """Yield each resource of this kind, with its file."""
        return ((each.file, each.kept) for each in self.latest.values() if isinstance(each.kept, kind))

    def find(self, reference: str | None, kind: type[T]) -> T | None:
        version = self.latest.get(self.names.get(reference) or relative(reference)) if reference else None
        return version.kept if version and isinstance(version.kept, kind) else None

    def patient_id(self, reference: str | None) -> str | None:
        """Return the patient's id, or that of the record that it was merged into. A deleted patient has none."""
        patient = self.find(reference, Patient)
        id = (patient and patient.columns["patient_id"]) or (reference and relative(reference).split("/")[-1])
        passed = set()
        while id in self.merged and id not in passed:
            passed.add(id)
            id = self.merged[id]
        version = self.latest.get(f"Patient/{id}")
        return None if version and version.kept == DELETED else id or None


def tables_of(entries: Iterable[Entry], study: Study, log: Log) -> Tables:
    """Turn resources into the standard tables. Raises `NoStayError` if there is no stay among them."""
    zone = ZoneInfo(study.fhir.timezone) if study.fhir.timezone else None
    reader = ResourceReader(EncounterReader(study.admissions), specimen_meaning(_own_specimens(study)), zone)
    resources = _Resources(log)
    for entry in entries:
        resources.add(entry, reader)
    resources.merged = _merges(resources)
    resources.withdraw_deleted()
    log.left_out.update((file, reason) for file, reason in resources.every(str))
    if reader.stays_in_utc and all(reader.stays_in_utc) and not zone:
        log.note("Every stay's time is in UTC, and is taken as the hospital's own, as fhir.timezone is not set")
    encounters, events = list(_encounters(resources)), list(_events(resources))
    results = list(_results(resources))
    if not any(row["class"] in study.cohort.classes for row in encounters):
        raise NoStayError("These FHIR resources hold no inpatient Encounter (class IMP). Include the stays.")
    patients = _patients(resources, encounters + events)
    settings = AdmissionsSettings(dispositions=study.admissions.dispositions)
    return Tables(
        table_of_rows("admissions", "Encounter", encounters, settings, log),
        [table_of_rows("patients", "Patient", patients, FileSettings(), log)] if patients else [],
        [table_of_rows("events", "coded resources", events, FileSettings(), log)] if events else [],
        measurements=[table_of_rows("measurements", "Observation", results, FileSettings(), log)] if results else [],
    )


def _own_specimens(study: Study) -> dict[str, str]:
    """Return the meanings of the hospital's own codes. One that its files disagree on becomes an unknown specimen."""
    meanings = meanings_in(study.measurements, "specimens")
    return {code: each.pop() if len(each) == 1 else f"ambiguous {code}" for code, each in meanings.items()}


def _merges(resources: _Resources) -> dict[str, str]:
    """Map each patient's id that was given up to the one that took its place."""
    pairs = []
    for _, patient in resources.every(Patient):
        id = patient.columns["patient_id"]
        pairs.append((id, resources.patient_id(patient.replaced_by)))
        pairs += [(resources.patient_id(old), id) for old in patient.replaces]
    return {old: new for old, new in pairs if old and new and old != new}


def _encounters(resources: _Resources) -> Iterator[Columns]:
    """Yield a row of admissions for each Encounter that has a patient."""
    for file, encounter in resources.every(Encounter):
        if not (patient := resources.patient_id(encounter.subject)):
            resources.log.left_out[file, "Encounter without a patient"] += 1
            continue
        principal = _principal(encounter, resources)
        diagnosis = principal.code if principal else encounter.reason
        if principal and _is_late(principal, encounter):
            resources.log.note("Principal diagnoses recorded after the discharge, and so not known then", 1)
            diagnosis = None
        system, code = diagnosis or (None, None)
        yield encounter.columns | {"patient_id": patient, "diagnosis": code, "diagnosis_system": system}


def _principal(encounter: Encounter, resources: _Resources) -> Event | None:
    conditions = (resources.find(reference, Event) for reference in encounter.principal)
    return next((each for each in conditions if each and each.is_diagnosis and each.code), None)


def _is_late(principal: Event, encounter: Encounter) -> bool:
    discharge = encounter.columns["discharge"]
    return discharge is not None and (principal.recorded or principal.date or "")[:10] > discharge[:10]


def _events(resources: _Resources) -> Iterator[Columns]:
    """Yield a row of events for each resource that has a code, a date and a patient."""
    # Both are keyed by the identity of a Condition, which may have no id of its own.
    listed_in: dict[int, Encounter] = {}
    late_principal_of: dict[int, Columns] = {}
    for _, each in resources.every(Encounter):
        for reference in each.diagnoses:
            if condition := resources.find(reference, Event):
                listed_in[id(condition)] = each
        principal = _principal(each, resources)
        if principal and _is_late(principal, each):
            late_principal_of[id(principal)] = {"encounter_id": each.columns["encounter_id"], "rank": "1"}

    for file, event in resources.every(Event):
        if event.subject is None:
            continue
        medication = resources.find(event.medication, Event)
        code = event.code or (medication.code if medication else None)
        encounter = resources.find(event.encounter, Encounter) or listed_in.get(id(event))
        date, known = _dates(event, encounter)
        patient = resources.patient_id(event.subject)
        if code and date and patient:
            row = {"patient_id": patient, "date": date, "known": known, "system": code.system, "code": code.code}
            if event.is_procedure:
                row[AS_PROCEDURE] = procedure_name(*code)
                row["encounter_id"] = encounter.columns["encounter_id"] if encounter else None
            yield row | late_principal_of.get(id(event), {})
        else:
            missing = next(name for name, value in [("code", code), ("date", date), ("patient", patient)] if not value)
            resources.log.left_out[file, f"no {missing}"] += 1


def _results(resources: _Resources) -> Iterator[Columns]:
    """Yield a row of measurements for each result of an Observation. One without a date takes its Encounter's end."""
    for file, observation in resources.every(Observation):
        encounter = resources.find(observation.encounter, Encounter)
        date = observation.date or (encounter and encounter.columns["discharge"])
        if date and (patient := resources.patient_id(observation.subject)):
            specimen = resources.find(observation.specimen, Specimen)
            shared = {"patient_id": patient, "date": date, "known": observation.issued, "status": observation.status}
            shared["specimen"] = (specimen.kind if specimen else None) or observation.specimen_kind
            yield from (result | shared for result in observation.results)
        else:
            resources.log.left_out[file, "no patient" if date else "no date"] += 1


def _dates(event: Event, encounter: Encounter | None) -> tuple[str | None, str | None]:
    """Return an event's date, and the day on which it became known.

    A diagnosis dates from when it was made, however old its onset.
    """
    began, ended = (encounter.columns["admit"], encounter.columns["discharge"]) if encounter else (None, None)
    if not event.is_diagnosis:
        return event.date or ended or began, began
    if event.recorded:  # Codes are often recorded after the stay that they belong to.
        return min(event.recorded, ended or event.recorded), event.recorded
    return max(filter(None, [event.date, ended or began]), default=None), None


def _patients(resources: _Resources, records: list[Columns]) -> list[Columns]:
    """Return a row for each patient. A record that was merged into another adds only its death."""
    rows: dict[str | None, Columns] = {}
    undated = set()
    patients = [patient for _, patient in resources.every(Patient)]
    for patient in sorted(patients, key=lambda each: each.columns["patient_id"] in resources.merged):
        id = resources.patient_id(patient.columns["patient_id"])
        row = rows.setdefault(id, patient.columns | {"patient_id": id})
        row["death_date"] = row["death_date"] or patient.columns["death_date"]
        if patient.died_undated:
            undated.add(id)
    undated = {id for id in undated if not rows[id]["death_date"]}
    resources.log.note("Deaths without a date, placed at the patient's last record", len(undated))
    for record in records:
        if record["patient_id"] in undated:
            row = rows[record["patient_id"]]
            days = [row["death_date"], record.get("admit"), record.get("discharge"), record.get("date")]
            row["death_date"] = max(filter(None, days))
    return list(rows.values())


def _is_later(instant: str | None, other: str | None) -> bool:
    """Return whether the first instant is after the other. It is not if either is missing or unreadable."""
    try:
        first, second = (datetime.fromisoformat(each or "").astimezone(UTC) for each in (instant, other))
    except (ValueError, OverflowError):
        return False
    return first > second
