"""One patient, as of a day."""

from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from readmit.cohort import build_cohort
from readmit.features.titles import title
from readmit.records import Log, Records
from readmit.settings import Study
from readmit.study.forecaster import Forecaster
from readmit.study.worklist import Worklist, build_worklist, known_on

MOST_DAYS_SHOWN = 60


@dataclass(frozen=True)
class Patient:
    """`forecast` is a worklist of this patient alone, and empty unless they are at home after a discharge.

    `history` has the latest days with coded events, each with their titles.
    """

    id: str
    died: date | None
    stays: pl.DataFrame
    events: pl.DataFrame
    history: list[tuple[date, list[str]]]
    forecast: Worklist


def find_patient(
    forecaster: Forecaster, records: Records, study: Study, patient_id: str, as_of: date
) -> Patient | None:
    records = known_on(replace(records, log=Log()).only(pl.Series([patient_id])), as_of)
    if records.admissions.is_empty():
        return None
    cohort = build_cohort(records, study.cohort, scoring=True)
    reach = int(forecaster.typical_curve.times[-1] - forecaster.model.horizon)
    forecast = build_worklist(forecaster, records, study.but({"worklist": {"within_days": max(reach, 0)}}), as_of)

    def in_words(names: pl.Expr) -> pl.Expr:
        return names.map_elements(lambda name: title(name, forecaster.titles), pl.String)

    stays = cohort.stays.sort("admit", descending=True).select(
        pl.col("admit", "discharge").dt.date(),
        "disposition",
        "site",
        diagnosis=in_words(pl.format("{}:{}", "diagnosis_system", "diagnosis")),
    )
    events = pl.DataFrame(schema={"date": pl.Date, "system": pl.String, "code": pl.String})
    if records.events is not None:
        events = records.events.select("date", pl.col("system", "code").cast(pl.String)).collect()
    days = events.filter(pl.col("date").rank("dense", descending=True) <= MOST_DAYS_SHOWN)
    days = (
        days.select("date", words=in_words(pl.format("{}:{}", "system", "code")))
        .unique()
        .sort("date", "words", descending=[True, False])
    )
    history = days.group_by("date", maintain_order=True).agg("words").rows()
    died = cohort.episodes["_died"].drop_nulls()
    return Patient(patient_id, died[0] if died.len() else None, stays, events, history, forecast)
