"""CDS Hooks, from prefetched data. A request's `fhirServer` is asked for the rest only if it is one that was named."""

import re
from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import Annotated, Any, Literal
from uuid import uuid4

from fastapi import APIRouter, Depends
from pydantic import BaseModel

from readmit.core import clock
from readmit.core.errors import InputError, listed
from readmit.ingest.converters.events import OF_DIAGNOSES
from readmit.ingest.formats.fhir.concepts import EncounterReader
from readmit.ingest.formats.fhir.documents import Entry, entries_of, text
from readmit.ingest.formats.fhir.resources import NEVER_HAPPENED, why_it_does_not_count
from readmit.ingest.formats.fhir.tables import NoStayError
from readmit.ingest.standard import Tables
from readmit.scoring.score import Scores
from readmit.scoring.selection import at_home_on
from readmit.serve.access import Caller
from readmit.serve.bodies import CurrentCaller, body_as, described
from readmit.serve.fhir import caveats, one_patient
from readmit.serve.fhir.prefetch import FhirServer, checked_bases, queries_for, whole_record
from readmit.serve.json_api import NEEDS_THE_TOKEN, PROBLEMS, Problem
from readmit.serve.scoring import Scorer

Service = Literal["readmit-patient-view", "readmit-encounter-discharge"]
HOOKS = {"patient-view": "after the last discharge", "encounter-discharge": "for the stay that is ending"}


class Context(BaseModel):
    patientId: str
    encounterId: str | None = None


class HookRequest(BaseModel):
    hook: str
    hookInstance: str
    context: Context
    prefetch: dict[str, Any] | None = None
    fhirServer: str | None = None
    fhirAuthorization: dict[str, Any] | None = None


def routes(scorer: Scorer, fhir_servers: Sequence[str]) -> APIRouter:
    router, prefetch, named_bases = APIRouter(), queries_for(scorer.saved), checked_bases(fhir_servers)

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

    @router.post(
        "/cds-services/{service}",
        dependencies=[NEEDS_THE_TOKEN],
        responses=PROBLEMS | {412: {"model": Problem}},
        openapi_extra=described(HookRequest),
    )
    def call(
        service: Service, request: Annotated[HookRequest, Depends(body_as(HookRequest))], caller: CurrentCaller
    ) -> dict[str, Any]:
        """One card; none unless the patient is at home after a discharge. Also takes a client's JWT."""
        if f"readmit-{request.hook}" != service:
            raise InputError(f"This service answers the hook {service.removeprefix('readmit-')}.")
        server = _fhir_server(request, named_bases)
        record = whole_record(request.prefetch or {}, prefetch, request.context.patientId, server)
        entries = [entry for answer in record for entry in entries_of(answer)]
        return {"cards": _cards(request, entries, scorer, caller)}

    return router


def _fhir_server(request: HookRequest, named_bases: dict[str, str]) -> FhirServer | None:
    """Return the hook's FHIR server, if it is one that may be asked and the hook has a token for it."""
    base = named_bases.get((request.fhirServer or "").rstrip("/").lower())
    token = text(request.fhirAuthorization, "access_token")
    return FhirServer(base, token) if base and token else None


def _cards(request: HookRequest, entries: list[Entry], scorer: Scorer, caller: Caller) -> list[dict[str, Any]]:
    today = clock.today(scorer.study.worklist.timezone)
    encounters = _resources(entries, "Encounter")
    _require_whole_stays(encounters, scorer)
    ending = None
    if request.hook == "encounter-discharge":
        ending = _hooks_encounter(encounters, request.context.encounterId)
        if not _end_the_stay(ending, scorer, today):
            return []
    try:
        tables = one_patient(entries, scorer)
    except NoStayError:
        return []
    if tables.admissions.cells["patient_id"][0] != request.context.patientId:
        raise InputError("The prefetched Encounters are not those of context.patientId.")
    if any(reason == "no patient" for _, reason in tables.admissions.log.left_out):
        raise InputError("No risk is given, as a resource lacks its subject.reference.")
    _require_known_diagnoses(entries, tables, scorer)
    tables.events = tables.events or [tables.none_of("events")]  # The prefetch has said that there are none.

    scores = scorer.score(tables, partial(at_home_on, today, scorer.saved), caller)
    if not len(scores):
        return []
    if ending is None and scores.who["discharge"][0] > today:  # That discharge is only expected.
        return []
    if ending is not None and _is_of_another_episode(ending, scores):
        return []
    return [_card(scores, scorer, today)]


def _card(scores: Scores, scorer: Scorer, today: date) -> dict[str, Any]:
    """Give the worklist's risk, as of today, for a recent discharge. For any other, give the risk at discharge."""
    horizon, typical = scorer.saved.horizon, scorer.saved.typical_curve
    discharge = scores.who["discharge"][0]
    days_home = (today - discharge).days
    is_recent = days_home <= scorer.study.worklist.within_days
    curves_end = min(scores.curves.times[-1], typical.times[-1])
    if is_recent and 0 < days_home <= curves_end - horizon:
        scores = scores.on(today)
        usual = typical.given_home(days_home).risk(days_home + horizon)[0]
        when = f"in the next {horizon:g} days, on day {days_home} at home"
    else:
        usual = typical.risk(horizon)[0]
        when = f"within {horizon:g} days of the discharge on {discharge}"
    risk = scores.curves.risk(horizon)[0]
    paragraphs = [
        f"The average patient has a risk of {usual:.0%}.",
        "\n".join(f"- {_escaped(reason)}" for reason in scorer.reasons(scores)[0]),
        "\n".join(map(_escaped, caveats(scores, scorer))),
    ]
    return {
        "uuid": str(uuid4()),
        "summary": f"Readmission risk {risk:.0%} {when}",
        "detail": "\n\n".join(filter(None, paragraphs)),
        "indicator": "warning" if risk >= 2 * usual and is_recent else "info",
        "source": {"label": "readmit"},
    }


def _require_whole_stays(encounters: list[Any], scorer: Scorer) -> None:
    """Refuse a stay without a start or a patient. Leaving it out, as a file's would be, would lower the risk."""
    reader = EncounterReader(scorer.study.admissions)
    for each in encounters:
        is_whole = text(each, "period.start") and text(each, "subject.reference")
        if is_whole or text(each, "status") in NEVER_HAPPENED:
            continue
        if reader.class_of(each) in (*scorer.study.cohort.classes, "emergency"):
            raise InputError("No risk is given, as a stay or an ED visit lacks its period.start or subject.reference.")


def _require_known_diagnoses(entries: list[Entry], tables: Tables, scorer: Scorer) -> None:
    """Refuse a history that the model cannot read.

    A list of problems is often in SNOMED or in words alone. To a model that learnt ICD, that patient would seem well.
    """
    systems = {code.partition(":")[0] for code in scorer.saved.code_shares}
    learnt = sorted(systems.intersection(OF_DIAGNOSES))
    established = sum(not why_it_does_not_count("Condition", each) for each in _resources(entries, "Condition"))
    readable = sum(table.cells["system"].is_in(learnt).sum() for table in tables.events)
    if "events" in scorer.saved.needs and learnt and readable < established / 2:
        raise InputError(
            f"No risk is given, as most Conditions lack a date, or a code that the model has learnt ({listed(learnt)})."
        )


def _resources(entries: list[Entry], kind: str) -> list[Any]:
    return [each.resource for each in entries if text(each.resource, "resourceType") == kind]


def _hooks_encounter(encounters: list[Any], reference: str | None) -> dict[str, Any]:
    id = (reference or "").removeprefix("Encounter/")
    for encounter in encounters:
        if id and text(encounter, "id") == id:
            return encounter
    raise InputError("The prefetched Encounters lack context.encounterId. Include it.")


def _end_the_stay(encounter: dict[str, Any], scorer: Scorer, today: date) -> bool:
    """Change an encounter that is still open so that it ends today, and say whether it is a stay."""
    period = encounter.get("period")
    if text(encounter, "status") in NEVER_HAPPENED or not isinstance(period, dict):
        return False
    is_open = text(encounter, "status") in ("arrived", "triaged", "in-progress", "onleave")
    end = None if is_open else text(period, "end")  # An open stay's end is only expected.
    encounter |= {"status": "finished", "period": period | {"end": end or str(today)}}
    return EncounterReader(scorer.study.admissions).class_of(encounter) in scorer.study.cohort.classes


def _is_of_another_episode(encounter: dict[str, Any], scores: Scores) -> bool:
    """Only the latest discharge is scored. Its risk must not be shown on the record of an earlier stay."""
    assert scores.cohort
    its_episodes = scores.cohort.stays.filter(encounter_id=text(encounter, "id"))["_episode"].to_list()
    return bool(its_episodes) and scores.cohort.indexes["_episode"][0] not in its_episodes


def _escaped(words: str) -> str:
    """Escape a patient's data, since a card's `detail` is read as Markdown."""
    return re.sub(r"([\\`*_\[\]<>!#|~&:@])", r"\\\1", words)
