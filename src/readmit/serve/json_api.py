"""The JSON API: records in the form of the standard tables, and a risk for each discharge."""

import json
from collections.abc import Sequence
from datetime import date
from textwrap import shorten
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from readmit.codes import words
from readmit.core.errors import InputError, listed
from readmit.core.log import Log
from readmit.core.schema import Schema
from readmit.core.settings import (
    AdmissionsSettings,
    EventsSettings,
    FileSettings,
    MeasurementsSettings,
    WeatherSettings,
    one_or_more,
)
from readmit.core.values import is_among
from readmit.ingest.own_codes import meanings_in
from readmit.ingest.parsing.table import Table, table_of_rows
from readmit.ingest.standard import Tables
from readmit.scoring.predictions import Predictions, Question
from readmit.scoring.score import Scores
from readmit.serve.bodies import CurrentCaller, body_as, described, page
from readmit.serve.scoring import Scorer

MOST_STAYS, MOST_WITH_REASONS, MOST_CELLS = 10_000, 200, 5_000_000
MOST_NOTES, LONGEST_NOTE, LONGEST_VALUE = 30, 300, 10_000
NEEDS_THE_TOKEN = Security(HTTPBearer(auto_error=False))  # For the OpenAPI document. The guard does the checking.
Row = dict[str, Any]


class Problem(BaseModel):
    detail: Any


PROBLEMS: dict[int | str, dict[str, Any]] = {status: {"model": Problem} for status in (400, 401, 413, 422, 429)}
COLUMN_OF_MEANINGS = {
    "classes": "class",
    "types": "emergency",
    "statuses": "status",
    "sexes": "sex",
    "systems": "system",
    "specimens": "specimen",
    "sites": "station",
}
"""Each setting that gives meanings to a hospital's own codes, and the column that holds those codes."""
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
    "measurements": [{"patient_id": "A1", "date": "2024-03-05", "code": "NA", "value": 131, "unit": "mmol/L"}],
    "horizons": [7, 30],
}


class ScoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [EXAMPLE]})

    admissions: list[Row] = Field(
        min_length=1, max_length=MOST_STAYS, fail_fast=True, description="Every stay of these patients."
    )
    patients: list[Row] = Field([], fail_fast=True)
    events: list[Row] | None = Field(None, fail_fast=True, description="An empty list says that there are none.")
    measurements: list[Row] | None = Field(None, fail_fast=True, description="An empty list says that there are none.")
    weather: list[Row] = Field([], fail_fast=True, description="By default, that of the server's records.")
    horizons: list[Annotated[float, Field(ge=0)]] = Field(
        [], max_length=50, fail_fast=True, description="Days. By default, the model's."
    )
    as_of: date | None = Field(None, description="Score those at home on this day, for the days after it.")
    reasons: bool = Field(False, description=f"Slower; for up to {MOST_WITH_REASONS} discharges.")


class Prediction(BaseModel):
    patient_id: str
    discharge: date
    encounter_id: str | None
    as_of: date = Field(description="The day that the horizons count from.")
    risk: dict[str, float | None] = Field(description="The chance of readmission, from 0 to 1, by each horizon.")
    death: dict[str, float | None] | None = Field(
        description="The chance of dying first, if the model knows of deaths."
    )
    median_days: float | None
    reasons: list[str] | None


class ScoreResponse(BaseModel):
    model: str
    model_id: str
    updated: bool = Field(description="Whether the risks use what has happened since the discharge.")
    predictions: list[Prediction]
    assumed: list[str] = Field(description="Minor inputs that were blank, and were taken as typical.")
    notes: list[str]


def routes(scorer: Scorer) -> APIRouter:
    router = APIRouter()

    @router.get("/docs", include_in_schema=False)
    async def docs(request: Request) -> Response:
        fields = {model.__name__: model.model_fields for model in (ScoreRequest, ScoreResponse, Prediction)}
        return page("docs", schema=request.app.openapi(), fields=fields, example=json.dumps(EXAMPLE, indent=1))

    @router.post(
        "/api/score", dependencies=[NEEDS_THE_TOKEN], responses=PROBLEMS, openapi_extra=described(ScoreRequest)
    )
    def score(request: Annotated[ScoreRequest, Depends(body_as(ScoreRequest))], caller: CurrentCaller) -> ScoreResponse:
        """A risk for each live discharge in these records. Rows have the columns of the standard tables."""
        predictions = scorer.predictions(_tables(request, scorer), Question(request.as_of), caller)
        if request.reasons and len(predictions) > MOST_WITH_REASONS:
            raise InputError(f"Reasons are given for up to {MOST_WITH_REASONS} discharges at once. Send fewer.")
        reasons = scorer.reasons(predictions.scores) if request.reasons else None
        return ScoreResponse(
            model=scorer.saved.name,
            model_id=scorer.saved.id,
            updated=bool(request.as_of and scorer.saved.is_daily),
            predictions=_predictions(predictions, request.horizons or [scorer.saved.horizon], reasons),
            assumed=scorer.assumed(predictions.scores),
            notes=notes(predictions.scores),
        )

    return router


def _tables(request: ScoreRequest, scorer: Scorer) -> Tables:
    log, study = Log(), scorer.study

    def table(section: str, kind: type[FileSettings], **settings: Any) -> Table:
        rows = getattr(request, section)
        _check_size(section, rows)
        meanings = _meanings(section, one_or_more(getattr(study, section)), rows, scorer.saved.schema)
        return table_of_rows(section, section, rows, kind(**meanings, **settings), log)

    lists = study.admissions.model_dump(include={"dispositions", "procedure_system"})
    tables = Tables(table("admissions", AdmissionsSettings, **lists))
    if request.patients:
        tables.patients = [table("patients", FileSettings)]
    if request.weather:
        tables.weather = [table("weather", WeatherSettings)]
    # An empty list says that there are no such rows, and None says nothing.
    if request.events is not None:
        tables.events = [table("events", EventsSettings) if request.events else tables.none_of("events")]
    if request.measurements is not None:
        results = (
            table("measurements", MeasurementsSettings) if request.measurements else tables.none_of("measurements")
        )
        tables.measurements = [results]
    return tables


def _meanings(section: str, of_files: Sequence[FileSettings], rows: Sequence[Row], schema: Schema) -> dict[str, Any]:
    """Return what the hospital's own codes mean in its files, so that they mean the same in a request.

    A request has one table in place of several files, so it may not use a code that they read in different ways.
    """
    agreed: dict[str, dict[str, str]] = {}
    for setting, column in COLUMN_OF_MEANINGS.items():
        if not all(hasattr(file, setting) for file in of_files):
            continue
        for code, meanings in meanings_in(of_files, setting).items():
            if len(meanings) == 1:
                agreed.setdefault(setting, {})[code] = meanings.pop()
            elif words.spelling(code) in _values_of(column, section, rows, schema):
                raise InputError(
                    f"In `{section}`, the {column} '{code}' has several meanings in the model's files: "
                    f"{listed(sorted(meanings))}. Send the one that is meant."
                )
    return agreed


def _values_of(column: str, section: str, rows: Sequence[Row], schema: Schema) -> set[str]:
    """Return the spellings in a standard column, which a request may send under its header in training."""
    headers = [column, *(each.header for each in schema.columns(section) if each.name == column)]
    names = {name for row in rows for name in row}
    sent = [name for name in names if is_among(name, headers)]
    return {words.spelling(str(row[name])) for row in rows for name in sent if row.get(name) is not None}


def _check_size(section: str, rows: Sequence[Row]) -> None:
    columns = {name for row in rows for name in row}
    if len(columns) * len(rows) > MOST_CELLS:
        raise InputError(f"`{section}` has over {MOST_CELLS:,} cells. Send fewer patients at once.")
    values = (value for row in rows for value in row.values())
    if any(isinstance(value, list | dict) or len(str(value)) > LONGEST_VALUE for value in values):
        raise InputError(
            f"In `{section}`, a value is a list, an object or a very long text. Send one short value each."
        )


def _predictions(predictions: Predictions, days: Sequence[float], reasons: list[list[str]] | None) -> list[Prediction]:
    def by_day(row: Row, kind: str) -> dict[str, float | None]:
        return {f"{day:g}": row[f"{kind}_{day:g}"] for day in days}

    return [
        Prediction(
            patient_id=row["patient_id"],
            discharge=row["discharge"],
            encounter_id=row.get("encounter_id"),
            as_of=row["as_of"],
            risk=by_day(row, "risk"),
            death=by_day(row, "death") if f"death_{days[0]:g}" in row else None,
            median_days=row["median_days"],
            reasons=reasons[i] if reasons else None,
        )
        for i, row in enumerate(predictions.table(days).rows(named=True))
    ]


def notes(scores: Scores) -> list[str]:
    """Return what reading the request noted or left out, cut to a limited size."""
    left_out = [f"Not used ({reason}): {count:,}." for (_, reason), count in scores.log.left_out.items()]
    every = [*map(str, scores.log.notes), *left_out]
    return [shorten(note, LONGEST_NOTE, placeholder=" …") for note in every[:MOST_NOTES]]
