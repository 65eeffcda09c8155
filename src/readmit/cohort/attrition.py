"""What the rules made of the admissions: step by step for the whole cohort, and stay by stay for one patient."""

from typing import NamedTuple

import polars as pl

from readmit.cohort.indexes import Cohort
from readmit.core.arrays import CENSORED, DIED, PLANNED, READMITTED
from readmit.core.errors import InputError
from readmit.core.privacy import Count
from readmit.core.records import ADMIT, DISCHARGE

OUTCOMES = {
    CENSORED: "still at home after",
    READMITTED: "readmitted after",
    DIED: "died after",
    PLANNED: "planned return after",
}


class Step(NamedTuple):
    """A line of the attrition table. `patients` is for the rows removed or, if the line removes none, the rows left."""

    text: str
    removed: int | None
    left: int
    patients: int


def attrition(cohort: Cohort, rows_set_aside: int) -> list[Step]:
    """Returns the steps from the rows of admissions to the indexes, without the steps that removed nothing."""
    stays, episodes = cohort.stays, cohort.episodes
    joined = stays.filter(pl.col("_episode").is_not_null() & ~pl.col("_episode").is_first_distinct())
    removed = {"Set aside: unreadable, repeated or cancelled": Count(rows_set_aside, rows_set_aside)}
    for kind in stays["_kind"].drop_nulls().unique().sort():
        removed[f"{kind.capitalize()} stays"] = Count.of(stays.filter(_kind=kind)["patient_id"])
    removed["Joined to an earlier stay, as one episode"] = Count.of(joined["patient_id"])
    for reason in cohort.exclusions:
        removed[reason] = Count.of(episodes.filter(_exclusion=reason)["patient_id"])

    steps = [Step("Rows of admissions", None, stays.height + rows_set_aside, stays["patient_id"].n_unique())]
    for text, count in removed.items():
        if count.rows:
            steps.append(Step(text, count.rows, steps[-1].left - count.rows, count.patients))
    followed = f", followed to {cohort.end.day} ({cohort.end.reason})" if cohort.end else ""
    return [*steps, Step(f"Index discharges{followed}", None, steps[-1].left, cohort.indexes["patient_id"].n_unique())]


def stays_of(cohort: Cohort, patient_id: str) -> pl.DataFrame:
    """Returns one patient's stays, each with its episode's number and, in words, what the rules made of it."""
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
    stays = stays.join(episodes, on="_episode", how="left", maintain_order="left")
    shown = stays.select(ADMIT, DISCHARGE, "disposition", episode=pl.col("_episode").rank("dense"), result=fate)
    return shown.sort("admit", maintain_order=True)
