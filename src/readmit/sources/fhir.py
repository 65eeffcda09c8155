"""FHIR R4 resources, from bulk NDJSON files or from Bundles."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from pydantic_core import from_json

from readmit.errors import InputError
from readmit.records import Log
from readmit.settings import AdmissionsSettings, FileSettings, Study
from readmit.sources import dispositions
from readmit.sources.files import checked_names
from readmit.sources.standard import Tables
from readmit.sources.table import Table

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


def tables_of(entries: Iterable[tuple[str | None, Any]], study: Study) -> Tables:
    log, skipped = Log(), Counter[str]()
    rows: dict[str, list[Row]] = {"admissions": [], "patients": [], "events": []}
    known: dict[str | None, Row] = {}
    for address, resource in entries:
        kind = text(resource, "resourceType") or "unnamed"
        if {text(resource, "status"), text(resource, "verificationStatus.coding.code")} & NEVER_HAPPENED:
            skipped[f"{kind}, which did not happen"] += 1
            continue
        section, row = _row(kind, resource)
        if section:
            rows[section].append(row)
        elif kind != "Medication":
            skipped[f"Encounter of class {text(resource, 'class.code')}" if kind == "Encounter" else kind] += 1
        began = {"admit": text(resource, "period.start")} if kind == "Encounter" else {}
        known[address] = known[f"{kind}/{text(resource, 'id')}"] = began or row
    log.note("FHIR resources not used", skipped.total(), tuple(f"{kind}: {n:,}" for kind, n in skipped.most_common()))
    if not rows["admissions"]:
        raise InputError("These FHIR resources hold no inpatient Encounter (class IMP). Include the stays.")

    def target(reference: str | None) -> Row:
        return (reference and (known.get(reference) or known.get(_relative(reference)))) or {}

    for row in rows["admissions"] + rows["events"]:
        subject = row["patient_id"]
        row["patient_id"] = target(subject).get("patient_id") or (subject and _relative(subject).split("/")[-1])
    for row in rows["admissions"]:
        if condition := target(row.pop("condition")):
            row["diagnosis_system"], row["diagnosis"] = condition.get("system"), condition.get("code")
    for row in rows["events"]:
        if not row["code"]:
            row |= {name: target(row.get("medication")).get(name) for name in ("system", "code")}
        # An onset may be long before the encounter at which it came to light.
        encounter = target(row.get("encounter"))
        row["date"], row["known"] = row["date"] or encounter.get("admit"), row.get("known") or encounter.get("admit")

    if undated := [row for row in rows["patients"] if row["death_date"] == UNDATED]:
        log.note("Deaths without a date, placed at the patient's last record", len(undated))
        dated = (
            (row.get(name) or "", row["patient_id"])
            for row in rows["admissions"] + rows["events"]
            for name in ("admit", "discharge", "date")
        )
        last = {patient: day for day, patient in sorted(dated, key=lambda each: each[0])}
        for row in undated:
            row["death_date"] = last.get(row["patient_id"])

    def table(section: str, name: str, settings: FileSettings) -> list[Table]:
        columns = dict.fromkeys((column for row in rows[section] for column in row), pl.String)
        if not columns:
            return []
        cells = pl.from_dicts(rows[section], dict(columns))
        cells.columns = checked_names(name, cells.columns)
        return [Table(section, name, cells.drop("medication", "encounter", strict=False), settings, log)]

    words = AdmissionsSettings(dispositions=study.admissions.dispositions, decimal=".")
    stays = table("admissions", "Encounter", words)[0]
    return Tables(
        stays,
        table("patients", "Patient", FileSettings(decimal=".")),
        table("events", "coded resources", FileSettings()),
    )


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
    return found if isinstance(found := _at(value, path), list) else []


def _relative(reference: str) -> str:
    return "/".join(reference.partition("/_history")[0].removeprefix("urn:uuid:").split("/")[-2:])


def _files(path: Path) -> list[Path]:
    found = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in found if file.name.lower().endswith(SUFFIXES) and not file.name.startswith(".")]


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
