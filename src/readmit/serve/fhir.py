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
    patients = {id for table in (tables.admissions, *tables.events) for id in table.cells["patient_id"]}
    if len(patients) != 1:
        raise InputError("The resources must all be of one patient. Send a request for each.")
    return tables


def is_whole(bundle: Any) -> bool:
    """Whether a search's Bundle has all its matches: no next page, no higher total, and no error among them."""
    found = [each for _, each in entries_of(bundle)]
    links, total = bundle.get("link"), bundle.get("total")
    paged = isinstance(links, list) and any(text(link, "relation") == "next" for link in links)
    failed = any(text(each, "issue.severity") in ("error", "fatal") for each in found)
    return not (paged or failed or (isinstance(total, int) and total > len(found)))


def caveats(result: Result) -> list[str]:
    last = result.cohort.episodes.row(-1, named=True)
    since = "has died" if last["_died"] else "has been in hospital again" if last["_why"] else ""
    return [
        *[f"The patient {since} since this discharge, so this is no forecast for today."] * bool(since),
        *[f"Missing, and taken as typical: {', '.join(result.assumed)}."] * bool(result.assumed),
        *result.notes,
    ]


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
        if not is_whole(bundle):
            raise InputError("The Bundle is one page of several, or holds an error. Send the whole history.")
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
