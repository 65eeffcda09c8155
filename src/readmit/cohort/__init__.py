"""Which discharges are studied, and what became of each. docs/cohort.md gives the rules."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.arrays import CENSORED, DIED, PLANNED, READMITTED
from readmit.cohort.episodes import STRAY_GAP_DAYS, death_days, join_stays, kept_in, mark_stays
from readmit.errors import InputError
from readmit.records import Log, Records
from readmit.settings import CohortSettings

NOT_DRAWN = "Not the one episode drawn for the patient"
# What the rules add to an episode. Much of it is from the future, so none of it may become a feature.
BOOKKEEPING = ("_episode", "_last", "_died", "_until", "_why", "_time", "_event")


class Step(NamedTuple):
    """A line of the attrition table."""

    text: str
    removed: int | None
    left: int


@dataclass(frozen=True)
class Cohort:
    """All stays and episodes, in order. An episode's `_why` says why it is no index, and is null for an index."""

    stays: pl.DataFrame
    episodes: pl.DataFrame
    attrition: list[Step]
    end: date | None

    @cached_property
    def indexes(self) -> pl.DataFrame:
        return self.episodes.filter(pl.col("_why").is_null())


def build_cohort(records: Records, settings: CohortSettings, seed: int = 0, scoring: bool = False) -> Cohort:
    """Apply the rules. For `scoring`, every live discharge is an index, however recent, and has no outcome."""
    stays = mark_stays(records, settings.exclude)
    end = None if scoring else _end_of_follow_up(stays, settings, records.log)
    episodes = (
        join_stays(stays)
        .join(death_days(stays, records.patients), on="patient_id", how="left", maintain_order="left")
        .join(
            records.patients.select("patient_id", _until="followed_until"),
            on="patient_id",
            how="left",
            maintain_order="left",
        )
        .with_columns(_until=pl.min_horizontal("_until", "followed_until", pl.lit(end, pl.Date)))
    )
    discharge, died = pl.col("discharge"), pl.col("_died")
    reasons = {
        "Patient has an admission after their death": (pl.col("admit") > died).any().over("patient_id"),
        "Ended in death": died <= pl.col("_last"),
        "Still in hospital, or no usable discharge date": discharge.is_null(),
        "Stayed on in hospital, in a stay of an excluded kind": kept_in(episodes, stays),
        "Ended in a transfer": pl.col("disposition") == "transfer",
        "Ended with the patient absent": pl.col("disposition") == "absent",
    }
    if not scoring:
        reasons["No follow-up after discharge"] = discharge >= pl.col("_until")
        reasons["Outside the index period"] = (discharge < pl.lit(settings.index_from, pl.Date)) | (
            discharge > pl.lit(settings.index_to, pl.Date)
        )
    episodes = episodes.with_columns(_why=pl.coalesce(pl.when(test).then(pl.lit(why)) for why, test in reasons.items()))
    if not scoring:
        episodes = _with_outcomes(episodes, settings)
        if settings.index == "random":
            episodes = _one_each(episodes, seed)
    return Cohort(stays, episodes, _attrition(records, stays, episodes, [*reasons, NOT_DRAWN]), end)


def _end_of_follow_up(stays: pl.DataFrame, settings: CohortSettings, log: Log) -> date | None:
    if settings.shifted_dates:
        if settings.max_days is None:
            raise InputError("Shifted dates have no common end. Set cohort.max_days to the days of follow-up.")
        return None
    days = stays["admit"].dt.date().sort()
    if settings.end:
        if (settings.end - days[-1]).days > STRAY_GAP_DAYS:
            log.note(f"Nobody is admitted after {days[-1]}, yet all count as followed until cohort.end, {settings.end}")
        return settings.end
    if days.len() >= 1000:
        last = days.tail(max(10, days.len() // 200) + 1)
        if (jumps := (last.diff().dt.total_days() > STRAY_GAP_DAYS).arg_true()).len():
            stray, before = last[jumps[0]], last[jumps[0] - 1]
            raise InputError(
                f"An admission on {stray} stands more than {STRAY_GAP_DAYS} days after nearly all others, which end "
                f"on {before}. It would stretch everybody's follow-up. Correct the date, or give the last day of "
                f"follow-up, as in --set cohort.end={before}."
            )
    return days[-1]


def _with_outcomes(episodes: pl.DataFrame, settings: CohortSettings) -> pl.DataFrame:
    if settings.outcome == "unplanned" and not episodes["planned"].count():
        raise InputError('cohort.outcome = "unplanned" needs a `planned` column in admissions. Add it, or use "all".')

    def days_to(day: pl.Expr) -> pl.Expr:
        return (day - pl.col("discharge")).dt.total_days()

    def following(column: str) -> pl.Expr:
        return pl.when(pl.col("patient_id") == pl.col("patient_id").shift(-1)).then(pl.col(column).shift(-1))

    back, died = days_to(following("admit")), days_to(pl.col("_died"))
    time = pl.min_horizontal(back, died, days_to(pl.col("_until")), pl.lit(settings.max_days, pl.Int64))
    planned = following("planned") & (settings.outcome == "unplanned")
    event = (
        pl.when(back == time)
        .then(pl.when(planned).then(PLANNED).otherwise(READMITTED))
        .when(died == time)
        .then(DIED)
        .otherwise(CENSORED)
    )
    return episodes.with_columns(_time=time, _event=event.cast(pl.Int64))


def _one_each(episodes: pl.DataFrame, seed: int) -> pl.DataFrame:
    lot = pl.when(pl.col("_why").is_null()).then(pl.Series(np.random.default_rng(seed).random(episodes.height)))
    drawn = pl.col("_lot") == pl.col("_lot").max().over("patient_id")
    why = pl.when(~drawn).then(pl.lit(NOT_DRAWN)).otherwise("_why")
    return episodes.with_columns(_lot=lot).with_columns(_why=why).drop("_lot")


def _attrition(records: Records, stays: pl.DataFrame, episodes: pl.DataFrame, reasons: list[str]) -> list[Step]:
    removed = {"Set aside: unreadable or repeated": records.rows_set_aside}
    removed |= {
        f"{kind.capitalize()} stays": count
        for kind, count in stays["_kind"].drop_nulls().value_counts().sort("_kind").rows()
    }
    removed["Joined to an earlier stay, as one episode"] = stays["_episode"].count() - episodes.height
    counts = dict(episodes["_why"].value_counts().rows())
    removed |= {reason: counts.get(reason, 0) for reason in reasons}
    steps = [Step("Rows of admissions", None, stays.height + records.rows_set_aside)]
    for text, count in removed.items():
        if count:
            steps.append(Step(text, count, steps[-1].left - count))
    return [*steps, Step("Index discharges", None, steps[-1].left)]
