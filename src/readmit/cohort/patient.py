"""One patient's stays, and what the rules made of each."""

import polars as pl

from readmit.cohort.indexes import Cohort
from readmit.core.errors import InputError

OUTCOMES = {0: "still at home after", 1: "readmitted after", 2: "died after", 3: "planned return after"}


def stays_of(cohort: Cohort, patient_id: str) -> pl.DataFrame:
    stays = cohort.stays.filter(patient_id=patient_id)
    if stays.is_empty():
        raise InputError(f"No usable admission has the patient id '{patient_id}'. Ids are text: mind leading zeros.")
    episodes = cohort.episodes.select("_episode", "_exclusion", "_time", "_event")
    outcome = pl.format("Index: {} {} days", pl.col("_event").replace_strict(OUTCOMES, default=None), "_time")
    fate = (
        pl.when(pl.col("_kind").is_not_null())
        .then(pl.format("Excluded: {} stay", "_kind"))
        .when(~pl.col("_episode").is_last_distinct())
        .then(pl.lit("Goes on in the next stay"))
        .otherwise(pl.coalesce(pl.format("No index: {}", pl.col("_exclusion").str.to_lowercase()), outcome))
    )
    return (
        stays.join(episodes, on="_episode", how="left", maintain_order="left")
        .select(
            pl.col("admit", "discharge").dt.date(), "disposition", episode=pl.col("_episode").rank("dense"), result=fate
        )
        .sort("admit", maintain_order=True)
    )
