"""The pages that the care team reads."""

import json
from typing import Any
from urllib.parse import parse_qs

import polars as pl
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from readmit.report.page import templates
from readmit.report.patient import patient_page
from readmit.scoring.patient import find_patient
from readmit.serve.access import Access
from readmit.serve.json_api import EXAMPLE, Prediction, ScoreRequest, ScoreResponse
from readmit.serve.live import ONE_AT_A_TIME, Live

COOKIE = "readmit_session"
PAGE_ROWS = 50
FIELDS = {model.__name__: model.model_fields for model in (ScoreRequest, ScoreResponse, Prediction)}


def page(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(templates.get_template(f"serve/{template}.html").render(**context), status)


def login_page(wrong: bool = False) -> HTMLResponse:
    return page("login", 401, wrong=wrong)


def routes(live: Live | None, access: Access) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/login")
    async def login_form() -> Response:
        return page("login", wrong=False)

    @router.post("/login")
    async def login(request: Request) -> Response:
        typed = parse_qs((await request.body()).decode(errors="replace")).get("token", [""])[0]
        if not access.is_token(typed.strip()):
            return login_page(wrong=True)
        response = RedirectResponse("/", 303)
        response.set_cookie(COOKIE, access.sign_in(), secure=access.secure, httponly=True, samesite="strict")
        return response

    @router.post("/logout")
    async def logout(request: Request) -> Response:
        access.sessions.pop(request.cookies.get(COOKIE, ""), None)
        return RedirectResponse("/login", 303)

    @router.get("/docs")
    async def docs(request: Request) -> Response:
        return page("docs", schema=request.app.openapi(), fields=FIELDS, example=json.dumps(EXAMPLE, indent=1))

    @router.get("/")
    def worklist(q: str = "", site: str = "", start: int = 0) -> Response:
        if live is None:
            return page(
                "message",
                title="No records",
                words="To see a worklist, start the server with its records: readmit serve RUN DATA.",
            )
        snapshot, start = live.snapshot, min(max(start, 0), 10**9)
        matches = pl.col("patient_id").str.to_lowercase().str.contains(q.strip().lower(), literal=True)
        matching = snapshot.worklist.table.filter(matches, pl.col("site") == site if site else True)
        shown = matching.slice(start, PAGE_ROWS)
        with ONE_AT_A_TIME:
            new = [rank for rank in shown["rank"] if rank not in snapshot.reasons]
            snapshot.reasons.update(zip(new, snapshot.worklist.why(new), strict=True))
        unlisted = ~pl.col("patient_id").is_in(snapshot.worklist.table["patient_id"].implode())
        others = snapshot.records.admissions.filter(bool(q.strip()), matches, unlisted)["patient_id"].unique().sort()
        return page(
            "worklist",
            snapshot=snapshot,
            problem=live.problem,
            worklist=snapshot.worklist,
            rows=shown.rows(named=True),
            more=start + PAGE_ROWS if start + PAGE_ROWS < matching.height else 0,
            others=others.head(20).to_list(),
            sites=snapshot.worklist.table["site"].drop_nulls().unique().sort().to_list(),
            q=q,
            site=site,
        )

    @router.get("/patient")
    def patient(id: str = "", days: str = "") -> Response:
        snapshot, asked = live and live.snapshot, int(days) if days.isdecimal() and len(days) < 7 else None
        with ONE_AT_A_TIME:
            patient = snapshot and find_patient(snapshot.worklist, snapshot.records, id, asked)
            if not live or not patient:
                return page("message", 404, title="No such patient", words="The records have no stay for that id.")
            return page("patient", snapshot=snapshot, problem=live.problem, **patient_page(patient))

    return router
