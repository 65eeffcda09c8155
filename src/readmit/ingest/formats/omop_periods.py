"""OMOP's observation periods, as the end of each stay's follow-up."""

import polars as pl

from readmit.core.records import Records
from readmit.ingest.parsing.table import Table

START, END = (pl.col(f"observation_period_{edge}_date").dt.date() for edge in ("start", "end"))
SLACK_DAYS, LAST_MONTH_DAYS, LEAST_FOR_A_PATTERN = 7, 31, 10


def with_follow_up(records: Records, periods: Table, last_visits: pl.DataFrame, use: bool | None) -> pl.DataFrame:
    """The stays, each followed to the end of the period that holds its discharge. Outside every period, none is."""
    spans = periods.cells.select(patient_id="person_id", start=START, end=END)
    if use is None and _depend_on_the_records(spans, _last_records(records, last_visits)):
        periods.log.note("Observation periods are not used: they end with each person's last record")
        use = False
    if use is False:
        return records.admissions
    stays, discharge = records.admissions.with_row_index("_stay"), pl.col("discharge").dt.date()
    holding = stays.select("_stay", "patient_id", "discharge").join(spans, on="patient_id")
    until = holding.filter(discharge.is_between("start", "end")).group_by("_stay").agg(_until=pl.col("end").max())
    stays = stays.join(until, on="_stay", how="left", maintain_order="left")
    return stays.with_columns(followed_until=pl.coalesce("_until", discharge)).drop("_stay", "_until")


def _last_records(records: Records, last_visits: pl.DataFrame) -> pl.DataFrame:
    days = [last_visits.lazy()]
    days += [rows.select("patient_id", day="date") for rows in records.streams.values()]
    return pl.concat(days).group_by("patient_id").agg(pl.col("day").max()).collect(engine="streaming")


def _depend_on_the_records(spans: pl.DataFrame, last_records: pl.DataFrame) -> bool:
    """A period that ends at its person's last record, or a fixed time after it, is longer for those who come back."""
    ends = spans.group_by("patient_id").agg(pl.col("end").max()).join(last_records, on="patient_id")
    early = ends.filter(pl.col("end") < pl.col("end").max() - pl.duration(days=LAST_MONTH_DAYS))
    days_after = (early["end"] - early["day"]).dt.total_days()
    tied = int((days_after <= SLACK_DAYS).sum())
    if days_after.count() >= LEAST_FOR_A_PATTERN:
        tied = max(tied, int(((days_after - days_after.median()).abs() <= SLACK_DAYS).sum()))
    return tied > max(0.5 * early.height, 0.02 * ends.height)
