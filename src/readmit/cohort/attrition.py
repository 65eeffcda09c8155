"""The attrition table: from every row of admissions to the indexes, step by step."""

from typing import NamedTuple

import polars as pl

from readmit.cohort.indexes import Cohort
from readmit.core.privacy import Count


class Step(NamedTuple):
    """A line of the table. `patients` counts those of the rows removed or, if none are, of the rows left."""

    text: str
    removed: int | None
    left: int
    patients: int


def attrition(cohort: Cohort, rows_set_aside: int) -> list[Step]:
    stays, episodes = cohort.stays, cohort.episodes
    joined = stays.filter(pl.col("_episode").is_not_null() & ~pl.col("_episode").is_first_distinct())
    removed = {"Set aside: unreadable or repeated": Count(rows_set_aside, rows_set_aside)}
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
