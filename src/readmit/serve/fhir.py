"""FHIR R4: a Bundle in, a RiskAssessment out."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Body
from fastapi.responses import JSONResponse

from readmit.errors import InputError
from readmit.serve.json_api import TOKEN
from readmit.serve.scoring import Result, Scorer
from readmit.sources.fhir import entries_of, tables_of, text
from readmit.sources.standard import Tables

MEDIA_TYPE = "application/fhir+json"
ISSUES = {401: "login", 413: "too-long", 422: "required", 429: "throttled", 500: "exception"}


class FhirResponse(JSONResponse):
    media_type = MEDIA_TYPE


def outcome(status: int, message: str) -> dict[str, Any]:
    issue = {"severity": "error", "code": ISSUES.get(status, "invalid"), "diagnostics": message}
    return {"resourceType": "OperationOutcome", "issue": [issue]}


def one_patient(entries: Iterable[tuple[str | None, Any]], scorer: Scorer) -> Tables:
    tables = tables_of(entries, scorer.study)
    if tables.admissions.cells["patient_id"].n_unique() != 1:
        raise InputError("The inpatient Encounters must all be of one patient. Send a request for each.")
    return tables


def caveats(result: Result) -> list[str]:
    return [f"Missing, and taken as typical: {', '.join(result.assumed)}."] * bool(result.assumed) + result.notes


def routes(scorer: Scorer) -> APIRouter:
    router, forecaster = APIRouter(), scorer.forecaster
    refusals: dict[int | str, dict[str, Any]] = {
        status: {"description": "An OperationOutcome"} for status in (400, 401, 413, 422, 429)
    }

    @router.post(
        "/fhir/RiskAssessment/$readmission", dependencies=[TOKEN], response_class=FhirResponse, responses=refusals
    )
    def readmission(
        bundle: Annotated[Any, Body(examples=[{"resourceType": "Bundle", "type": "collection", "entry": []}])] = None,
    ) -> dict[str, Any]:
        """A RiskAssessment, in percent, for the latest discharge in a Bundle of one patient's resources."""
        if not isinstance(bundle, dict) or text(bundle, "resourceType") != "Bundle":
            raise InputError(f"Send a FHIR Bundle, as {MEDIA_TYPE}.")
        result = scorer.score(one_patient(entries_of(bundle), scorer), latest_only=True)
        if result is None:
            raise InputError("The Bundle holds no discharge to score: every stay is open, excluded or ended in death.")
        (patient, discharge), horizon = (
            result.cohort.indexes["patient_id", "discharge"].row(0),
            forecaster.model.horizon,
        )
        risk = float(result.curves.risk(horizon)[0])
        prediction = {
            "outcome": {"text": "Readmission to hospital"},
            "probabilityDecimal": round(100 * risk, 6),
            "whenPeriod": {"start": str(discharge), "end": str(discharge + timedelta(horizon))},
            "rationale": " ".join(
                [
                    f"{risk:.1%} within {horizon:g} days of the discharge.",
                    *(f"{each}." for each in scorer.reasons(result)[0]),
                ]
            ),
        }
        notes = [{"text": each} for each in ["probabilityDecimal is a percentage, from 0 to 100.", *caveats(result)]]
        return {
            "resourceType": "RiskAssessment",
            "status": "final",
            "method": {"text": f"readmit, model {forecaster.name}"},
            "subject": {"reference": f"Patient/{patient}"},
            "occurrenceDateTime": datetime.now(UTC).isoformat(timespec="seconds"),
            "prediction": [prediction],
            "note": notes,
        }

    return router
