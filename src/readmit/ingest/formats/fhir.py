"""FHIR R4 resources, from bulk NDJSON files or from Bundles."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic_core import from_json

from readmit.codes import dispositions
from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.settings import AdmissionsSettings, FileSettings, Study
from readmit.ingest.parsing.table import table_of_rows
from readmit.ingest.standard import Tables

DEFAULTS: dict[str, object] = {}
SUFFIXES = (".ndjson", ".ndjson.gz", ".json")
MAX_JSON_BYTES = 2**29
UNDATED = "undated"
FEATURE = "urn:readmit:feature:"

INPATIENT = ("IMP", "ACUTE", "NONAC")
NEVER_HAPPENED = {"cancelled", "entered-in-error", "planned", "not-done", "refuted", "draft", "preparation"}
SYSTEMS = {
    "http://hl7.org/fhir/sid/icd-10-cm": "icd10",
    "http://hl7.org/fhir/sid/icd-10": "icd10",
    "http://hl7.org/fhir/sid/icd-9-cm": "icd9",
    "http://www.cms.gov/Medicare/Coding/ICD10": "icd10pcs",
    "http://www.whocc.no/atc": "atc",
    "http://snomed.info/sct": "snomed",
    "http://www.nlm.nih.gov/research/umls/rxnorm": "rxnorm",
    "http://hl7.org/fhir/sid/ndc": "ndc",
    "http://www.ama-assn.org/go/cpt": "hcpcs",
}
DISPOSITIONS = {
    "alt-home": "home",
    "other-hcf": "transfer",
    "hosp": "hospice",
    "long": "facility",
    "psy": "facility",
    "aadvice": "against_advice",
    "exp": "died",
    "oth": None,
}
# Each kind of event: where its code is, and where its date may be.
EVENTS = {
    "Condition": ("code", ("onsetDateTime", "onsetPeriod.start", "recordedDate")),
    "Procedure": ("code", ("performedDateTime", "performedPeriod.start")),
    "MedicationRequest": ("medicationCodeableConcept", ("authoredOn",)),
    "MedicationDispense": ("medicationCodeableConcept", ("whenHandedOver",)),
}
Row = dict[str, str | None]


def recognises(path: Path) -> bool:
    return not any(path.glob("admissions*")) and any(_is_fhir(file) for file in _files(path)[:20])


def read(path: Path, study: Study) -> Tables:
    return tables_of((entry for file in _files(path) for entry in _entries(file)), study)


def entries_of(resource: Any, address: str | None = None) -> Iterator[tuple[str | None, Any]]:
    """A resource, or each one in a Bundle, with the `fullUrl` that others may know it by."""
    if text(resource, "resourceType") != "Bundle":
        yield address, resource
        return
    for entry in _list(resource, "entry"):
        yield from entries_of(_at(entry, "resource"), text(entry, "fullUrl"))


def text(resource: Any, path: str) -> str | None:
    """The value at a path such as "period.start", as text. A list stands for its first item."""
    value = _at(resource, path)
    return str(value) if isinstance(value, str | int | float) else None


@dataclass
class _Resources:
    """Resources as rows of the three tables, and what each says under every name that others may refer to it by."""

    admissions: list[Row] = field(default_factory=list)
    patients: list[Row] = field(default_factory=list)
    events: list[Row] = field(default_factory=list)
    by_reference: dict[str | None, Row] = field(default_factory=dict)
    unused: Counter[str] = field(default_factory=Counter)

    def add(self, address: str | None, resource: Any) -> None:
        kind = text(resource, "resourceType") or "unnamed"
        if {text(resource, "status"), text(resource, "verificationStatus.coding.code")} & NEVER_HAPPENED:
            self.unused[f"{kind}, which did not happen"] += 1
            return
        section, row = _row(kind, resource)
        if section:
            getattr(self, section).append(row)
        elif kind != "Medication":
            self.unused[f"Encounter of class {text(resource, 'class.code')}" if kind == "Encounter" else kind] += 1
        if kind == "Encounter":
            row = {"admit": text(resource, "period.start")}
        self.by_reference[address] = self.by_reference[f"{kind}/{text(resource, 'id')}"] = row

    def target(self, reference: str | None) -> Row:
        if not reference:
            return {}
        return self.by_reference.get(reference) or self.by_reference.get(_relative(reference)) or {}


def tables_of(entries: Iterable[tuple[str | None, Any]], study: Study) -> Tables:
    log, resources = Log(), _Resources()
    for address, resource in entries:
        resources.add(address, resource)
    unused = tuple(f"{kind}: {count:,}" for kind, count in resources.unused.most_common())
    log.note("FHIR resources not used", resources.unused.total(), unused)
    if not resources.admissions:
        raise InputError("These FHIR resources hold no inpatient Encounter (class IMP). Include the stays.")
    _follow_references(resources)
    _place_undated_deaths(resources, log)
    settings = AdmissionsSettings(dispositions=study.admissions.dispositions)
    return Tables(
        table_of_rows("admissions", "Encounter", resources.admissions, settings, log),
        [table_of_rows("patients", "Patient", resources.patients, FileSettings(), log)] if resources.patients else [],
        [table_of_rows("events", "coded resources", resources.events, FileSettings(), log)] if resources.events else [],
    )


def _follow_references(resources: _Resources) -> None:
    for row in resources.admissions + resources.events:
        subject = row["patient_id"]
        by_id = subject and _relative(subject).split("/")[-1]
        row["patient_id"] = resources.target(subject).get("patient_id") or by_id
    for row in resources.admissions:
        if condition := resources.target(row.pop("condition")):
            row["diagnosis_system"], row["diagnosis"] = condition.get("system"), condition.get("code")
    for row in resources.events:
        medication, encounter = (
            resources.target(row.pop("medication", None)),
            resources.target(row.pop("encounter", None)),
        )
        if not row["code"]:
            row["system"], row["code"] = medication.get("system"), medication.get("code")
        # An onset may be long before the encounter at which it came to light.
        row["date"] = row["date"] or encounter.get("admit")
        row["known"] = row.get("known") or encounter.get("admit")


def _place_undated_deaths(resources: _Resources, log: Log) -> None:
    undated = [row for row in resources.patients if row["death_date"] == UNDATED]
    if not undated:
        return
    log.note("Deaths without a date, placed at the patient's last record", len(undated))
    last_record: dict[str | None, str] = {}
    for row in resources.admissions + resources.events:
        days = (row.get(name) or "" for name in ("admit", "discharge", "date"))
        last_record[row["patient_id"]] = max(last_record.get(row["patient_id"], ""), *days)
    for row in undated:
        row["death_date"] = last_record.get(row["patient_id"])


def _row(kind: str, resource: Any) -> tuple[str | None, Row]:
    subject = text(resource, "subject.reference")
    if kind == "Patient":
        born = text(resource, "birthDate")
        return "patients", _features(resource) | {
            "patient_id": text(resource, "id"),
            "sex": text(resource, "gender"),
            "birth_date": born and born + {4: "-07-01", 7: "-15"}.get(len(born), ""),
            "death_date": text(resource, "deceasedDateTime")
            or (UNDATED if _at(resource, "deceasedBoolean") is True else None),
        }
    if kind == "Encounter" and text(resource, "class.code") in INPATIENT:
        return "admissions", _features(resource) | {"patient_id": subject} | _stay(resource)
    if kind == "Encounter" and text(resource, "class.code") == "EMER":
        return "events", {
            "patient_id": subject,
            "date": text(resource, "period.start"),
            "system": "visit",
            "code": "ED",
        }
    if kind in EVENTS:
        concept, dates = EVENTS[kind]
        coding = _coding(_at(resource, concept))
        if (kind, coding["system"]) == ("Procedure", "icd9"):  # One URL names both of ICD-9's lists.
            coding["system"] = "icd9proc"
        return "events", coding | {
            "patient_id": subject,
            "date": next((date for path in dates if len(date := text(resource, path) or "") >= 10), None),
            "known": text(resource, "recordedDate"),
            "medication": text(resource, "medicationReference.reference"),
            "encounter": text(resource, "encounter.reference"),
        }
    return None, _coding(_at(resource, "code")) if kind == "Medication" else {}


def _stay(encounter: Any) -> Row:
    went, priority = (
        text(encounter, "hospitalization.dischargeDisposition.coding.code"),
        text(encounter, "priority.coding.code"),
    )
    if (
        went
        and went.isdecimal()
        and "nubc" in (text(encounter, "hospitalization.dischargeDisposition.coding.system") or "")
    ):
        went = next(
            (
                name
                for name, codes in dispositions.SYSTEMS["ub04"].items()
                if went.zfill(2) in map("{:02}".format, codes)
            ),
            went,
        )
    urgent = {"EM": "1", "UR": "1", "EL": "0", "R": "0"}.get(priority or "")
    diagnoses = sorted(_list(encounter, "diagnosis"), key=lambda each: text(each, "rank") != "1")
    reason = _coding(_at(encounter, "reasonCode"))
    return {
        "admit": text(encounter, "period.start"),
        "discharge": None if text(encounter, "status") in ("in-progress", "onleave") else text(encounter, "period.end"),
        "disposition": DISPOSITIONS.get(went or "", went),
        "emergency": "1" if text(encounter, "hospitalization.admitSource.coding.code") == "emd" else urgent,
        "planned": urgent and {"1": "0", "0": "1"}[urgent],
        "site": text(encounter, "serviceProvider.display") or text(encounter, "serviceProvider.reference"),
        "diagnosis": reason["code"],
        "diagnosis_system": reason["system"],
        "condition": text(diagnoses, "condition.reference"),
    }


def _coding(concept: Any) -> Row:
    """The concept's code in the first of `SYSTEMS` that it has, else its first. Other systems keep their URL's end."""
    order = list(SYSTEMS)
    codings = [(text(each, "system") or "fhir", text(each, "code")) for each in _list(concept, "coding")]
    url, code = min(
        codings, key=lambda each: order.index(each[0]) if each[0] in order else len(order), default=("fhir", None)
    )
    return {"system": code and SYSTEMS.get(url, url.rstrip("/").replace(":", "/").split("/")[-1]), "code": code}


def _features(resource: Any) -> Row:
    """A model's own columns travel as extensions, with the url "urn:readmit:feature:NAME"."""
    kinds = (
        "valueDecimal",
        "valueInteger",
        "valueQuantity.value",
        "valueBoolean",
        "valueString",
        "valueCode",
        "valueDate",
    )
    return {
        url.removeprefix(FEATURE): next((value for kind in kinds if (value := text(each, kind))), None)
        for each in _list(resource, "extension")
        if (url := text(each, "url") or "").startswith(FEATURE) and url != FEATURE
    }


def _at(value: Any, path: str) -> Any:
    for step in path.split("."):
        value = value[0] if isinstance(value, list) and value else value
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _list(value: Any, path: str) -> list[Any]:
    return items if isinstance(items := _at(value, path), list) else []


def _relative(reference: str) -> str:
    return "/".join(reference.partition("/_history")[0].removeprefix("urn:uuid:").split("/")[-2:])


def _files(path: Path) -> list[Path]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in files if file.name.lower().endswith(SUFFIXES) and not file.name.startswith(".")]


def _is_fhir(file: Path) -> bool:
    with pa.input_stream(file) as stream:
        return b'"resourceType"' in stream.read(2**16)


def _entries(file: Path) -> Iterator[tuple[str | None, Any]]:
    with io.BufferedReader(pa.input_stream(file)) as stream:
        take = stream.read if file.suffix.lower() == ".json" else stream.readline
        for number, chunk in enumerate(iter(lambda: take(MAX_JSON_BYTES + 1), b""), 1):
            if len(chunk) > MAX_JSON_BYTES:
                raise InputError(
                    f"{file} has over {MAX_JSON_BYTES // 2**20} MiB of JSON in one piece. Export it as NDJSON."
                )
            try:
                resource = from_json(chunk.removeprefix(b"\xef\xbb\xbf")) if chunk.strip() else None
            except ValueError as error:
                raise InputError(
                    f"{file}, resource {number} is not JSON, or is nested over 200 deep: {error}. Export it again."
                ) from None
            if resource is not None:
                yield from entries_of(resource)
