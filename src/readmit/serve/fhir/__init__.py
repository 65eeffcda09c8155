"""FHIR R4: a Bundle in, a RiskAssessment out. CDS Hooks are in `cds`, and share `one_patient` and `caveats`."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Depends
from fastapi.responses import JSONResponse

from readmit.core.errors import InputError, listed
from readmit.core.log import Log
from readmit.ingest.formats.fhir.documents import Entry, entries_of, text
from readmit.ingest.formats.fhir.tables import tables_of
from readmit.ingest.standard import Tables
from readmit.scoring.predictions import NOTHING_TO_SCORE
from readmit.scoring.score import Scores
from readmit.scoring.selection import latest_discharge
from readmit.serve.bodies import CurrentCaller, json_body
from readmit.serve.fhir.completeness import dangling_references, why_not_whole
from readmit.serve.json_api import NEEDS_THE_TOKEN, notes
from readmit.serve.scoring import Scorer

MEDIA_TYPE = "application/fhir+json"
ISSUES = {401: "login", 413: "too-long", 422: "required", 429: "throttled", 500: "exception", 503: "transient"}


class FhirResponse(JSONResponse):
    media_type = MEDIA_TYPE


def routes(scorer: Scorer) -> APIRouter:
    router = APIRouter()
    refusals: dict[int | str, dict[str, Any]] = {
        status: {"description": "An OperationOutcome"} for status in (400, 401, 413, 422, 429)
    }
    example = {"resourceType": "Bundle", "type": "collection", "entry": []}

    @router.post(
        "/fhir/RiskAssessment/$readmission",
        dependencies=[NEEDS_THE_TOKEN],
        response_class=FhirResponse,
        responses=refusals,
        openapi_extra={"requestBody": {"content": {"application/json": {"schema": {"examples": [example]}}}}},
    )
    def readmission(bundle: Annotated[Any, Depends(json_body)], caller: CurrentCaller) -> dict[str, Any]:
        """A RiskAssessment, in percent, for the latest discharge in a Bundle of one patient's resources."""
        if not isinstance(bundle, dict) or text(bundle, "resourceType") != "Bundle":
            raise InputError(f"Send a FHIR Bundle, as {MEDIA_TYPE}.")
        if fault := why_not_whole(bundle):
            raise InputError(f"The Bundle is not the whole history, as {fault}. Send all of it.")
        if scorer.saved.tests_used and dangling_references(entries_of(bundle), "Specimen"):
            raise InputError(
                "A result refers to a Specimen that the Bundle lacks, and may not be of blood. Include it."
            )
        scores = scorer.score(one_patient(entries_of(bundle), scorer), lambda records: latest_discharge, caller)
        if not len(scores):
            raise InputError(NOTHING_TO_SCORE)
        return _risk_assessment(scores, scorer)

    return router


def _risk_assessment(scores: Scores, scorer: Scorer) -> dict[str, Any]:
    (patient, discharge), horizon = scores.who.row(0), scorer.saved.horizon
    risk = float(scores.curves.risk(horizon)[0])
    rationale = [f"{risk:.1%} within {horizon:g} days of the discharge", *scorer.reasons(scores)[0]]
    prediction = {
        "outcome": {"text": "Readmission to hospital"},
        "probabilityDecimal": round(100 * risk, 6),
        "whenPeriod": {"start": str(discharge), "end": str(discharge + timedelta(horizon))},
        "rationale": " ".join(f"{sentence}." for sentence in rationale),
    }
    remarks = ["probabilityDecimal is a percentage, from 0 to 100.", *caveats(scores, scorer)]
    return {
        "resourceType": "RiskAssessment",
        "status": "final",
        "method": {"text": f"readmit, model {scorer.saved.name}"},
        "subject": {"reference": f"Patient/{patient}"},
        "occurrenceDateTime": datetime.now(UTC).isoformat(timespec="seconds"),
        "prediction": [prediction],
        "note": [{"text": remark} for remark in remarks],
    }


def outcome(status: int, message: str) -> dict[str, Any]:
    """Return an error as an OperationOutcome."""
    issue = {"severity": "error", "code": ISSUES.get(status, "invalid"), "diagnostics": message}
    return {"resourceType": "OperationOutcome", "issue": [issue]}


def one_patient(entries: Iterable[Entry], scorer: Scorer) -> Tables:
    """Turn resources into the standard tables, and refuse them unless they are all of one patient."""
    tables = tables_of(map(scorer.translator.entry, entries), scorer.study, Log())
    every_table = tables.admissions, *tables.events, *tables.measurements
    patients = {id for table in every_table for id in table.cells["patient_id"]}
    if len(patients) != 1:
        raise InputError("The resources must all be of one patient. Send a request for each.")
    if "measurements" in scorer.saved.needs and not tables.measurements:
        # A Bundle has no way to say that there are no results, so having none says it.
        tables.measurements = [tables.none_of("measurements")]
        tables.admissions.log.note("There are no Observations, so every test is taken as not measured")
    return tables


def caveats(scores: Scores, scorer: Scorer) -> list[str]:
    """Return the sentences that go with one patient's risk: what has happened since, and what was missing."""
    assert scores.cohort
    last, sentences = scores.cohort.episodes.row(-1, named=True), []
    if last["_died"] or last["_exclusion"]:
        since = "has died" if last["_died"] else "has been in hospital again"
        sentences.append(f"The patient {since} since this discharge, so this is no forecast for today.")
    if assumed := scorer.assumed(scores):
        sentences.append(f"Missing, and taken as typical: {', '.join(assumed)}.")
    results = scores.features.table
    if unmeasured := [test.label for test in scorer.saved.tests_used if _is_blank(results, test.name)]:
        sentences.append(f"No result, and taken as not measured: {listed(unmeasured, 40)}.")
    return [*sentences, *notes(scores)]


def _is_blank(features: pl.DataFrame, name: str) -> bool:
    return name in features.columns and features[name].null_count() > 0
