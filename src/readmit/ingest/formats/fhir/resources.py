"""What is kept of each resource, while its references cannot yet be followed."""

import calendar
import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from readmit.codes import words
from readmit.codes.lab.analytes import specimen_meaning
from readmit.ingest.formats.fhir.concepts import (
    Code,
    EncounterReader,
    best_code,
    codes,
    specimen_in,
    without_placeholders,
    wordings_of,
)
from readmit.ingest.formats.fhir.documents import at, inner_name, items, text

FEATURE = "urn:readmit:feature:"
FEATURE_VALUES = ("Decimal", "Integer", "Quantity.value", "Boolean", "String", "Code", "Date", "CodeableConcept.text")
NEVER_HAPPENED = {"cancelled", "entered-in-error", "planned", "not-done", "draft", "preparation", "declined"}
NOT_ESTABLISHED = {"entered-in-error", "refuted", "differential", "provisional", "unconfirmed"}
AT_DISCHARGE = {"DD", "billing"}
"""The principal diagnosis has one of these uses, or no stated use."""

# Each kind of event: where its code is, and where its date may be.
EVENTS = {
    "Condition": ("code", ("onsetDateTime", "onsetPeriod.start")),
    "Procedure": ("code", ("performedDateTime", "performedPeriod.start")),
    "MedicationRequest": ("medicationCodeableConcept", ("authoredOn",)),
    "MedicationDispense": ("medicationCodeableConcept", ("whenHandedOver",)),
}
OBSERVED_ON = ("effectiveDateTime", "effectiveInstant", "effectivePeriod.end", "effectivePeriod.start", "issued")
STATUSES = {"amended": "corrected", "corrected": "corrected", "preliminary": "preliminary", "final": "final"}
UCUM = ("http://unitsofmeasure.org", "urn:oid:2.16.840.1.113883.6.8")
UTC = re.compile(r"T.*(Z|[+-]00:?00)$")

Columns = dict[str, str | None]


@dataclass(slots=True)
class Patient:
    columns: Columns
    died_undated: bool
    replaced_by: str | None
    replaces: list[str]


@dataclass(slots=True)
class Encounter:
    """`diagnoses` refers to its Conditions, and `principal` to those that could be principal, the best first."""

    subject: str | None
    columns: Columns
    reason: Code | None
    diagnoses: list[str]
    principal: list[str]


@dataclass(slots=True)
class Event:
    """A coded event. One without a `subject` is a Medication, which only gives its code to others."""

    code: Code | None
    subject: str | None = None
    date: str | None = None
    recorded: str | None = None
    encounter: str | None = None
    medication: str | None = None
    is_diagnosis: bool = False
    is_procedure: bool = False


@dataclass(slots=True)
class Observation:
    """`results` has a row of measurements for its own value, and one for each of its components.

    `specimen` refers to a Specimen. `specimen_kind` is what the Observation itself says of that.
    """

    subject: str | None
    encounter: str | None
    date: str | None
    issued: str | None
    results: list[Columns]
    status: str | None
    specimen: str | None
    specimen_kind: str | None


@dataclass(slots=True)
class Specimen:
    kind: str | None


Kept = Patient | Encounter | Event | Observation | Specimen


@dataclass
class ResourceReader:
    """It reads one resource at a time. `stays_in_utc` gathers whether each stay's time was written in UTC."""

    encounters: EncounterReader
    specimens: words.Meaning
    zone: ZoneInfo | None
    stays_in_utc: list[bool] = field(default_factory=list)

    def read(self, kind: str, resource: Any) -> Kept | str:
        """Return what is kept of a resource, or else the reason why it is of no use."""
        if reason := why_it_does_not_count(kind, resource):
            return reason
        if kind == "Patient":
            return self._patient(resource)
        if kind == "Encounter":
            return self._encounter(resource) if text(resource, "period.start") else "Encounter without a date"
        if kind == "Observation":
            return self._observation(resource)
        if kind == "Specimen":
            return Specimen(specimen_in(at(resource, "type"), self.specimens))
        if kind == "Medication":
            return Event(_drug(at(resource, "code")))
        return self._event(kind, resource) if kind in EVENTS else kind

    def time(self, resource: Any, path: str) -> str | None:
        """Return a time in the hospital's zone.

        A bare year or month stands for its last day, so nothing is known early.
        """
        written = text(resource, path)
        if written and (partial := re.fullmatch(r"(\d{4})(?:-(0[1-9]|1[0-2]))?", written)):
            year, month = int(partial[1]), int(partial[2] or 12)
            return f"{year}-{month:02}-{calendar.monthrange(year, month)[1]}"
        if written and self.zone and UTC.search(written):
            try:
                return datetime.fromisoformat(written).astimezone(self.zone).isoformat()
            except (ValueError, OverflowError):  # The reader of dates counts it as unreadable.
                return written
        return written

    def _patient(self, resource: Any) -> Patient:
        def linked(relation: str) -> list[str]:
            return _references((each for each in items(resource, "link") if text(each, "type") == relation), "other")

        born = text(resource, "birthDate")
        middle_of_the_period = {len("2000"): "-07-01", len("2000-01"): "-15"}
        columns = _features(resource) | {"patient_id": text(resource, "id")} | _contact_details(resource)
        columns |= {
            "sex": text(resource, "gender"),
            "birth_date": born and born + middle_of_the_period.get(len(born), ""),
            "death_date": self.time(resource, "deceasedDateTime"),
        }
        replaced_by = next(iter(linked("replaced-by")), None)
        return Patient(columns, at(resource, "deceasedBoolean") is True, replaced_by, linked("replaces"))

    def _encounter(self, resource: Any) -> Encounter:
        kind, subject = self.encounters.class_of(resource), text(resource, "subject.reference")
        has_ended = text(resource, "status") not in ("in-progress", "onleave")
        start, end = self.time(resource, "period.start"), self.time(resource, "period.end")
        if start and end and start != text(resource, "period.start"):  # A bare month may have moved past the end.
            start = min(start, end)
        columns: Columns = {
            "encounter_id": text(resource, "id"),
            "class": kind,
            "admit": start,
            "discharge": end if has_ended else None,
            "disposition": self.encounters.disposition_of(resource),
        }
        diagnoses = [inner_name(resource, each) for each in _references(items(resource, "diagnosis"), "condition")]
        if kind not in ("inpatient", "observation"):
            return Encounter(subject, columns, None, diagnoses, [])
        self.stays_in_utc.append(bool(UTC.search(text(resource, "period.start") or "")))
        urgency = self.encounters.urgency_of(resource)
        came_by_ed = "emd" in codes(at(resource, "hospitalization.admitSource"))
        columns |= {
            "emergency": "1" if came_by_ed else urgency and str(int(urgency == "emergency")),
            "planned": urgency and str(int(urgency == "elective")),
            "site": text(resource, "serviceProvider.display") or text(resource, "serviceProvider.reference"),
        }
        reason = best_code(items(resource, "reasonCode")[:1])
        principal = [inner_name(resource, each) for each in _could_be_principal(resource)]
        return Encounter(subject, _features(resource) | columns, reason, diagnoses, principal)

    def _observation(self, resource: Any) -> Observation | str:
        results = [result for each in (resource, *items(resource, "component")) if (result := _result(each))]
        if not results:
            return "Observation without a result"
        date = next(filter(None, (self.time(resource, path) for path in OBSERVED_ON)), None)
        subject, encounter = text(resource, "subject.reference"), text(resource, "encounter.reference")
        issued, status = self.time(resource, "issued"), STATUSES.get(text(resource, "status") or "")
        specimen = text(resource, "specimen.reference")
        contained = specimen_in(at(_contained(resource, specimen), "type"), self.specimens)
        kind = contained or _known_specimen(at(resource, "specimen"))
        return Observation(subject, encounter, date, issued, results, status, specimen, kind)

    def _event(self, kind: str, resource: Any) -> Event:
        path, dates = EVENTS[kind]
        medication = text(resource, "medicationReference.reference")
        if kind.startswith("Medication"):
            code = _drug(at(resource, path) or at(_contained(resource, medication), "code"))
        else:
            code = best_code(at(resource, path))
        if kind == "Procedure" and code and code.system == "icd9":  # One URL names both of ICD-9's lists.
            code = code._replace(system="icd9proc")
        return Event(
            code,
            text(resource, "subject.reference") or "",
            next(filter(None, (self.time(resource, path) for path in dates)), None),
            self.time(resource, "recordedDate"),
            text(resource, "encounter.reference") or text(resource, "context.reference"),
            medication,
            is_diagnosis=kind == "Condition",
            is_procedure=kind == "Procedure",
        )


def why_it_does_not_count(kind: str, resource: Any) -> str | None:
    if text(resource, "status") in NEVER_HAPPENED:
        return f"{kind} that did not happen"
    if kind == "Condition" and codes(at(resource, "verificationStatus")) & NOT_ESTABLISHED:
        return "Condition that is not established"
    return None


def _contact_details(patient: Any) -> Columns:
    """Return the patient's name and phone number, as far as they are given."""
    names = [*map(str, items(patient, "name.given")), text(patient, "name.family")]
    phones = (text(each, "value") for each in items(patient, "telecom") if text(each, "system") == "phone")
    details = {"patient_name": text(patient, "name.text") or " ".join(filter(None, names)), "phone": next(phones, None)}
    return {name: value for name, value in details.items() if value}


def _contained(resource: Any, reference: str | None) -> Any:
    return next((each for each in items(resource, "contained") if f"#{text(each, 'id')}" == reference), None)


def _known_specimen(reference: Any) -> str | None:
    """Return the specimen that a reference's display names, if any. As often, that is the number of the tube."""
    display = text(reference, "display")
    return specimen_meaning({})(display) if display else None


def _could_be_principal(encounter: Any) -> list[str]:
    """Return the diagnoses at discharge and then those of no stated use, each by rank, and last the reasons.

    An admitting diagnosis cannot be the principal one.
    """

    def order(diagnosis: Any) -> tuple[bool, int]:
        rank = text(diagnosis, "rank") or ""
        return not codes(at(diagnosis, "use")), int(rank) if rank.isdecimal() and len(rank) < 9 else 10**9

    def is_at_discharge(diagnosis: Any) -> bool:
        uses = codes(at(diagnosis, "use"))
        return not uses or bool(uses & AT_DISCHARGE)

    fitting = filter(is_at_discharge, items(encounter, "diagnosis"))
    return _references(sorted(fitting, key=order), "condition") + _references(items(encounter, "reasonReference"))


def _references(holders: Any, path: str = "") -> list[str]:
    return [reference for each in holders if (reference := text(each, f"{path}.reference".lstrip(".")))]


def _result(observed: Any) -> Columns | None:
    """Return the row of measurements for an Observation or one of its components, if it has a test and a value."""
    concept = without_placeholders(at(observed, "code"))
    test, name = best_code(concept), next(wordings_of(concept), None)
    number, answer = text(observed, "valueQuantity.value"), at(observed, "valueCodeableConcept")
    values = [
        number and (text(observed, "valueQuantity.comparator") or "") + number,
        *(text(observed, f"value{kind}") for kind in ("Integer", "String", "Boolean")),
        *wordings_of(answer),
        text(answer, "coding.code"),
    ]
    if not (test or name) or not any(values):
        return None
    return {
        "system": test.system if test else None,
        "code": test.code if test else name,
        "title": name,
        "value": next(filter(None, values)),
        "unit": _unit(at(observed, "valueQuantity")),
    }


def _unit(quantity: Any) -> str | None:
    """Return a Quantity's code if it is in UCUM. In any other system, only the unit for a reader says anything."""
    code, system = text(quantity, "code"), text(quantity, "system")
    is_ucum = system in UCUM if system else not (code or "").isdecimal()
    return (code if is_ucum else None) or text(quantity, "unit") or code


def _drug(concept: Any) -> Code | None:
    """Return a drug's code. Without one, its name serves."""
    name = text(concept, "text")
    return best_code(concept) or (Code("drug", name) if name else None)


def _features(resource: Any) -> Columns:
    """Return the user's own columns, which travel as extensions with the URL "urn:readmit:feature:NAME"."""
    return {
        url.removeprefix(FEATURE): next(filter(None, (text(each, f"value{kind}") for kind in FEATURE_VALUES)), None)
        for each in items(resource, "extension")
        if (url := text(each, "url") or "").startswith(FEATURE) and url != FEATURE
    }
