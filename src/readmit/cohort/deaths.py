"""The day on which each patient died, where the records may contradict one another."""

import polars as pl

from readmit.core.records import ADMIT, DISCHARGE, Records

EPISODES_THAT_DISPROVE = 2
"""One episode after a death is as likely the error, or an organ donor's. With more, the death is the error."""


def death_days(stays: pl.DataFrame, records: Records, rules: str) -> pl.DataFrame:
    """`patient_id` and `_died`: the earlier of the recorded date and a discharge as dead."""
    in_hospital = stays.filter(disposition="died").select("patient_id", _died=pl.coalesce(DISCHARGE, ADMIT))
    recorded = records.patients.select("patient_id", _died="death_date").drop_nulls()
    deaths = pl.concat([in_hospital, recorded]).unique()
    if deaths.height and rules != "smtlr":
        disproved = _disproved(deaths, stays)
        records.log.note("Deaths not used, as the patient later left hospital alive twice or more", disproved.height)
        deaths = deaths.join(disproved, on=deaths.columns, how="anti")
    return deaths.group_by("patient_id").agg(pl.col("_died").min())


def _disproved(deaths: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    theirs = stays.join(deaths, on="patient_id").drop_nulls("_episode")
    episodes = theirs.group_by("patient_id", "_died", "_episode").agg(
        began=ADMIT.min(), left_alive=(DISCHARGE.is_not_null() & pl.col("disposition").ne_missing("died")).all()
    )
    later = episodes.filter("left_alive", pl.col("began") > pl.col("_died"))
    return later.group_by("patient_id", "_died").len().filter(pl.col("len") >= EPISODES_THAT_DISPROVE)
