"""CDS Hooks, from prefetched data alone. `fhirServer` and the links in a request are never called."""

import re
from datetime import date
from typing import Any, Literal
from uuid import uuid4

from fastapi import APIRouter
from pydantic import BaseModel

from readmit.errors import InputError, listed
from readmit.serve.fhir import caveats, is_whole, one_patient
from readmit.serve.json_api import PROBLEMS, TOKEN, Problem
from readmit.serve.scoring import Scorer
from readmit.sources.fhir import INPATIENT, NEVER_HAPPENED, entries_of, text

Service = Literal["readmit-patient-view", "readmit-encounter-discharge"]
HOOKS = {"patient-view": "after the last discharge", "encounter-discharge": "for the stay that is ending"}
PREFETCH = {
    "patient": "Patient/{{context.patientId}}",
    "encounters": "Encounter?patient={{context.patientId}}",
    "conditions": "Condition?patient={{context.patientId}}",
    "procedures": "Procedure?patient={{context.patientId}}",
    "medications": "MedicationRequest?patient={{context.patientId}}",
}


class Context(BaseModel):
    patientId: str
    encounterId: str | None = None


class HookRequest(BaseModel):
    hook: str
    hookInstance: str
    context: Context
    prefetch: dict[str, dict[str, Any] | None] = {}


def routes(scorer: Scorer) -> APIRouter:
    router = APIRouter()
    prefetch = PREFETCH if "events" in (scorer.forecaster.needs or ()) else dict(list(PREFETCH.items())[:2])

    @router.get("/cds-services")
    async def discovery() -> dict[str, Any]:
        """The services and what each needs prefetched. Needs no token."""
        return {
            "services": [
                {
                    "id": f"readmit-{hook}",
                    "hook": hook,
                    "title": "Readmission risk",
                    "description": f"The risk of readmission {when}.",
                    "prefetch": prefetch,
                }
                for hook, when in HOOKS.items()
            ]
        }

    @router.post("/cds-services/{service}", dependencies=[TOKEN], responses=PROBLEMS | {412: {"model": Problem}})
    def call(service: Service, request: HookRequest) -> dict[str, Any]:
        """One card; none if the patient has no discharge, is in hospital, or has died. Also takes a client's JWT."""
        if f"readmit-{request.hook}" != service:
            raise InputError(f"This service answers the hook {service.removeprefix('readmit-')}.")
        if missing := [name for name in prefetch if not _whole(request.prefetch, name)]:
            raise InputError(
                f"This service fetches nothing itself. Prefetch, whole and in one page: {listed(missing)}."
            )
        entries = [entry for resource in request.prefetch.values() if resource for entry in entries_of(resource)]
        encounters = [each for _, each in entries if text(each, "resourceType") == "Encounter"]
        ending = request.hook == "encounter-discharge"
        if ending and not _discharge_today(encounters, request.context.encounterId):
            return {"cards": []}
        if not any(
            text(each, "class.code") in INPATIENT and text(each, "status") not in NEVER_HAPPENED for each in encounters
        ):
            return {"cards": []}
        tables = one_patient(entries, scorer)
        if tables.admissions.cells["patient_id"][0] != request.context.patientId:
            raise InputError("The prefetched Encounters are not those of context.patientId.")
        tables.events = tables.events or [tables.no_events()]  # The prefetch has said that there are none.
        result = scorer.score(tables, latest_only=True)
        latest = result and result.cohort.episodes.row(-1, named=True)
        if (
            not result
            or not latest
            or latest["_why"]
            or latest["_died"]
            or (not ending and latest["discharge"] > date.today())
        ):
            return {"cards": []}

        horizon, curves, days = (
            scorer.forecaster.model.horizon,
            result.curves,
            (date.today() - latest["discharge"]).days,
        )
        risk = curves.risk(horizon)[0]
        summary = f"Readmission risk {risk:.0%} within {horizon:g} days of the discharge on {latest['discharge']}"
        if 0 < days <= min(scorer.study.worklist.within_days, curves.times[-1] - horizon):
            risk = curves.given_home(days).risk(days + horizon)[0]
            summary = f"Readmission risk {risk:.0%} in the next {horizon:g} days, after {days} at home"
        usual = scorer.forecaster.typical_curve.risk(horizon)[0]
        lines = [
            f"The average discharge has a risk of {usual:.0%}.",
            "",
            *(f"- {_plain(each)}" for each in scorer.reasons(result)[0]),
        ]
        card = {
            "uuid": str(uuid4()),
            "summary": summary,
            "detail": "\n".join([*lines, "", *map(_plain, caveats(result))]).strip(),
            "indicator": "warning" if risk >= 2 * usual and days <= scorer.study.worklist.within_days else "info",
            "source": {"label": "readmit"},
        }
        return {"cards": [card]}

    return router


def _whole(prefetch: dict[str, Any], name: str) -> bool:
    """Null says that there is nothing. Anything else must be the resource, or a whole Bundle."""
    if name not in prefetch or prefetch[name] is None:
        return name in prefetch
    return text(prefetch[name], "resourceType") in ("Patient", "Bundle") and is_whole(prefetch[name])


def _discharge_today(encounters: list[Any], id: str | None) -> bool:
    """End the hook's encounter today, if it is still open. Returns whether it is a stay."""
    encounter = next((each for each in encounters if id and text(each, "id") == id), None)
    if encounter is None:
        raise InputError("The prefetched Encounters lack context.encounterId. Include it.")
    if text(encounter, "status") in NEVER_HAPPENED or not isinstance(period := encounter.get("period"), dict):
        return False
    encounter |= {"status": "finished", "period": period | {"end": text(period, "end") or str(date.today())}}
    return text(encounter, "class.code") in INPATIENT


def _plain(words: str) -> str:
    """`detail` is Markdown, and the patient's data is not."""
    return re.sub(r"([\\`*_\[\]<>!#|~&:@])", r"\\\1", words)
