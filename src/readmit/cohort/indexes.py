"""Which episodes are indexes: the discharges that a forecast is made for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

import polars as pl

from readmit.cohort.episodes import LONG_STAY_DAYS, join_stays, mark_stays, stayed_on_in_excluded_stay
from readmit.cohort.follow_up import End
from readmit.core.records import ADMIT, DISCHARGE, Records
from readmit.core.settings import CohortSettings

STILL_IN_HOSPITAL = "Still in hospital, or no usable discharge date"
NOT_SELECTED = "Outside the days or the patients that were asked for"

EPISODES_THAT_DISPROVE = 2
"""One episode after a death may be the error, or an organ donor's. With so many, the death is the error."""


@dataclass(frozen=True)
class Cohort:
    """All stays and episodes, in order of patient and time.

    Columns that begin with an underscore are the rules' own. Many are from the future, so none becomes a feature.
    An episode's `_exclusion` is the first of `exclusions` that applies to it, and is null for an index. `_still_in` is
    true only for the indexes that `with_inpatients` adds.
    """

    stays: pl.DataFrame
    episodes: pl.DataFrame
    exclusions: tuple[str, ...] = ()
    end: End | None = None

    @cached_property
    def indexes(self) -> pl.DataFrame:
        return self.episodes.filter(pl.col("_exclusion").is_null())

    @property
    def planned_column(self) -> str:
        """The column that says whether an episode was planned: by CMS's algorithm if it ran, or else the user's."""
        return "_is_planned" if "_is_planned" in self.episodes.columns else "planned"

    def excluding(self, tests: Mapping[str, pl.Expr]) -> "Cohort":
        """Returns the cohort with further reasons for an episode to be no index. `tests` has each reason's test."""
        reasons = (pl.when(test).then(pl.lit(reason)) for reason, test in tests.items())
        episodes = self.episodes.with_columns(pl.coalesce("_exclusion", *reasons))
        return replace(self, episodes=episodes, exclusions=(*self.exclusions, *tests))


def live_discharges(records: Records, settings: CohortSettings) -> Cohort:
    """Returns the cohort in which every episode that ended with a live discharge is an index, however recent."""
    stays = mark_stays(records, settings)
    deaths = death_days(stays, records, settings.rules)
    episodes = join_stays(stays).join(deaths, on="patient_id", how="left", maintain_order="left")
    disposition = pl.col("disposition")
    after_death = pl.col("admit") > pl.col("_died")
    if settings.rules == "smtlr":  # The paper leaves out the whole patient.
        after_death = after_death.any().over("patient_id")
    stayed_on = stayed_on_in_excluded_stay(episodes, stays, settings.rules)
    exclusions = {
        "Patient was admitted after their death": after_death,
        "Ended in death": _ended_in_death(),
        STILL_IN_HOSPITAL: pl.col("discharge").is_null(),
        "Stayed on in hospital, in a stay of an excluded kind": stayed_on,
        "Ended in a transfer": disposition == "transfer",
        "Ended with the patient absent": disposition == "absent",
    }
    if settings.rules == "cms":
        exclusions["Left against advice"] = disposition == "against_advice"
        exclusions["Psychiatric, rehabilitation or medical cancer stay"] = pl.col("_has_excluded_diagnosis")
    episodes = episodes.with_columns(_exclusion=pl.lit(None, pl.String), _still_in=False)
    return Cohort(stays, episodes).excluding(exclusions)


def _ended_in_death() -> pl.Expr:
    """Whether an episode ended in death. One who left, came back and died, all on one day, did leave it alive."""
    died = pl.col("_died")
    comes_back = pl.col("patient_id").shift(-1) == pl.col("patient_id")
    came_back_that_day = (comes_back & (pl.col("admit").shift(-1) == died)).fill_null(False)
    died_by_its_end = died <= pl.col("_last_day")
    return (pl.col("disposition") == "died") | (died_by_its_end & ~came_back_that_day)


def death_days(stays: pl.DataFrame, records: Records, rules: str) -> pl.DataFrame:
    """Returns each dead `patient_id` and the day they `_died`: the recorded date, or an earlier death in hospital."""
    in_hospital = stays.filter(disposition="died").select("patient_id", _died=pl.coalesce(DISCHARGE, ADMIT))
    recorded = records.patients.select("patient_id", _died="death_date").drop_nulls()
    deaths = pl.concat([in_hospital, recorded]).unique()
    if deaths.height and rules != "smtlr":
        disproved = _disproved(deaths, stays)
        records.log.note("Deaths not used, as the patient later left hospital alive twice or more", disproved.height)
        deaths = deaths.join(disproved, on=deaths.columns, how="anti")
    return deaths.group_by("patient_id").agg(pl.col("_died").min())


def _disproved(deaths: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    """Returns the deaths after which the patient left hospital alive twice or more."""
    their_stays = stays.join(deaths, on="patient_id").drop_nulls("_episode")
    left_alive = DISCHARGE.is_not_null() & pl.col("disposition").ne_missing("died")
    episodes = their_stays.group_by("patient_id", "_died", "_episode").agg(
        began=ADMIT.min(), left_alive=left_alive.all()
    )
    later = episodes.filter("left_alive", pl.col("began") > pl.col("_died"))
    return later.group_by("patient_id", "_died").len().filter(pl.col("len") >= EPISODES_THAT_DISPROVE)


def with_inpatients(cohort: Cohort, day: date) -> Cohort:
    """Makes indexes of the patients who are in hospital on that day, as if they left then. It marks them `_still_in`.

    A blank discharge is no sign of being in hospital if the patient has had another stay since, or if it is over a
    year old.
    """
    is_open = pl.col("_exclusion").eq_missing(STILL_IN_HOSPITAL) & pl.col("_died").is_null()
    is_latest = pl.col("patient_id").is_last_distinct()
    is_recent = pl.col("_last_day") > day - timedelta(LONG_STAY_DAYS)
    still_in = is_open & is_latest & is_recent
    episodes = cohort.episodes.with_columns(_still_in=still_in).with_columns(
        pl.when("_still_in").then(day).otherwise("discharge").alias("discharge"),
        pl.when("_still_in").then(day).otherwise("_last_day").alias("_last_day"),
        pl.when(~pl.col("_still_in")).then(pl.col("disposition", "_exclusion")),
    )
    ends_today = pl.col("_episode").is_in(episodes.filter("_still_in")["_episode"].implode())
    discharge = pl.coalesce("discharge", pl.when(ends_today).then(pl.lit(day, pl.Datetime("us"))))
    return replace(cohort, episodes=episodes, stays=cohort.stays.with_columns(discharge))
