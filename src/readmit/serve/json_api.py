"""The JSON API: records in the form of the four tables, and a risk for each discharge."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Security
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from readmit.arrays import DIED
from readmit.errors import InputError
from readmit.records import Log
from readmit.serve.scoring import Scorer
from readmit.settings import AdmissionsSettings, FileSettings, WeatherSettings
from readmit.sources.files import checked_names
from readmit.sources.standard import Tables
from readmit.sources.table import Table

MOST_STAYS, MOST_WITH_REASONS, MOST_CELLS = 10_000, 200, 5_000_000
TOKEN = Security(HTTPBearer(auto_error=False))  # For the OpenAPI document. The guard does the checking.
Row = dict[str, str | bool | int | float | None]


class Problem(BaseModel):
    detail: Any


PROBLEMS: dict[int | str, dict[str, Any]] = {status: {"model": Problem} for status in (400, 401, 413, 422, 429)}
EXAMPLE: dict[str, Any] = {
    "admissions": [
        {
            "patient_id": "A1",
            "admit": "2024-03-01",
            "discharge": "2024-03-06",
            "disposition": "home",
            "emergency": True,
            "diagnosis": "I50.9",
        }
    ],
    "patients": [{"patient_id": "A1", "sex": "F", "birth_date": "1948-05-17"}],
    "events": [{"patient_id": "A1", "date": "2024-02-10", "system": "atc", "code": "C03CA01"}],
    "horizons": [7, 30],
}


class ScoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [EXAMPLE]})

    admissions: list[Row] = Field(min_length=1, max_length=MOST_STAYS, description="Every stay of these patients.")
    patients: list[Row] = []
    events: list[Row] | None = Field(None, description="An empty list says that there are none.")
    weather: list[Row] = Field([], description="By default, that of the server's records.")
    horizons: list[Annotated[float, Field(ge=0)]] = Field(
        [], max_length=50, description="Days. By default, the model's."
    )
    reasons: bool = Field(False, description=f"Slower; for up to {MOST_WITH_REASONS} discharges.")


class Prediction(BaseModel):
    patient_id: str
    discharge: date
    risk: dict[str, float] = Field(description="The chance of readmission, from 0 to 1, by each horizon.")
    death: dict[str, float] | None = Field(description="The chance of dying first, if the model knows of deaths.")
    median_days: float | None
    reasons: list[str] | None


class ScoreResponse(BaseModel):
    model: str
    predictions: list[Prediction]
    assumed: list[str] = Field(description="Minor inputs that were missing, and were taken as typical.")
    notes: list[str]


def routes(scorer: Scorer) -> APIRouter:
    router, forecaster = APIRouter(), scorer.forecaster

    @router.get("/health")
    async def health() -> dict[str, str]:
        """Whether the server is up. Needs no token."""
        return {"status": "ok"}

    @router.post("/api/score", dependencies=[TOKEN], responses=PROBLEMS)
    def score(request: ScoreRequest) -> ScoreResponse:
        """A risk for each live discharge in these records. Rows have the columns of the four tables."""
        result = scorer.score(_tables(request, scorer))
        if result is None or result.curves.rows is None:
            raise InputError(
                "These records hold no discharge to score: every stay is open, excluded or ended in death."
            )
        curves, days = result.curves, request.horizons or [forecaster.model.horizon]
        if request.reasons and len(curves) > MOST_WITH_REASONS:
            raise InputError(f"Reasons are given for up to {MOST_WITH_REASONS} discharges at once. Send fewer.")
        names, risk, median = [f"{day:g}" for day in days], curves.risk(days), pl.Series(curves.median()).fill_nan(None)
        death, reasons = (
            curves.death(days) if DIED in curves.causes else None,
            scorer.reasons(result) if request.reasons else None,
        )
        predictions = [
            Prediction(
                patient_id=patient,
                discharge=discharge,
                risk=dict(zip(names, risk[i], strict=True)),
                death=None if death is None else dict(zip(names, death[i], strict=True)),
                median_days=median[i],
                reasons=reasons[i] if reasons else None,
            )
            for i, (patient, discharge) in enumerate(result.curves.rows.rows())
        ]
        return ScoreResponse(model=forecaster.name, predictions=predictions, assumed=result.assumed, notes=result.notes)

    return router


def _tables(request: ScoreRequest, scorer: Scorer) -> Tables:
    log = Log()

    def table(section: str, rows: Sequence[Row], settings: FileSettings) -> Table:
        columns = list(dict.fromkeys(name for row in rows for name in row))
        if len(columns) * len(rows) > MOST_CELLS:
            raise InputError(f"`{section}` has over {MOST_CELLS:,} cells. Send fewer patients at once.")
        cells = {
            name: [None if row.get(column) is None else str(row[column]) for row in rows]
            for name, column in zip(checked_names(section, columns), columns, strict=True)
        }
        return Table(section, section, pl.DataFrame(cells, dict.fromkeys(cells, pl.String)), settings, log)

    # JSON has one decimal mark. Codes of disposition mean what they did in training.
    plain, stays = (
        FileSettings(decimal="."),
        scorer.study.admissions.model_dump(exclude={"columns", "date_order", "decimal"}),
    )
    tables = Tables(
        table("admissions", request.admissions, AdmissionsSettings(decimal=".", **stays)),
        [table("patients", request.patients, plain)] if request.patients else [],
        [table("events", request.events, plain)] if request.events else [],
        [table("weather", request.weather, WeatherSettings(decimal="."))] if request.weather else [],
    )
    return replace(tables, events=[tables.no_events()]) if request.events == [] else tables
