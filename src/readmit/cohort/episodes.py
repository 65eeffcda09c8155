"""Joins stays into episodes. An episode is one unbroken time in hospital, transfers included."""

from collections.abc import Sequence

import polars as pl

from readmit.codes.dispositions import STILL_IN
from readmit.cohort.procedures import with_procedures
from readmit.core.records import ADMIT, DISCHARGE, PRINCIPAL_DIAGNOSIS, Records
from readmit.core.settings import CohortSettings

KINDS = {
    "newborn": {"icd10": "^Z38", "icd9": r"^V3\d"},
    "psychiatric": {"icd10": "^F[02-9]", "icd9": "^(29[03-9]|30[0-26-9]|31)"},
}
"""The kinds of stay that `cohort.exclude` can name, each with patterns for its principal diagnosis."""
NOT_HOME = ["transfer", "absent", STILL_IN]
"""The dispositions after which the patient is still some hospital's."""
LONG_STAY_DAYS = 365
ONE_DAY = pl.duration(days=1)
IS_INTERIM_BILL = pl.col("disposition").eq_missing(STILL_IN)


def mark_stays(records: Records, settings: CohortSettings) -> pl.DataFrame:
    """Returns every stay in order, with its `_kind` if that is excluded, and otherwise the number of its `_episode`.

    `_code` and `_system` are its principal diagnosis, whenever that was coded.
    """
    stays = _without_impossible_discharges(records).with_columns(
        _code=pl.coalesce("diagnosis", "_late_code"),
        _system=pl.coalesce("diagnosis_system", pl.when(pl.col("_late_code").is_not_null()).then("_late_system")),
    )
    stays = stays.with_columns(_kind=_excluded_kind(settings.exclude))
    if "newborn" in settings.exclude and settings.rules != "smtlr" and stays["diagnosis"].has_nulls():
        stays = _with_uncoded_births(stays, records.patients)
    # The trailing columns order ties by content, so that the file's own order cannot matter.
    stays = stays.sort(pl.col("_kind").is_not_null(), "patient_id", ADMIT, *stays.columns[1:], nulls_last=True)
    starts_an_episode = ~_continues_an_episode(_previous_stays(stays), settings.rules)
    stays = stays.with_columns(_episode=pl.when(pl.col("_kind").is_null()).then(starts_an_episode.cum_sum()))
    return with_procedures(stays, records)


def _without_impossible_discharges(records: Records) -> pl.DataFrame:
    """Returns the stays with any impossible discharge made blank, as if that stay had not ended.

    A discharge is impossible if it is before the admission, or if its year was mistyped. That shows as a stay of over
    a year that has yet to end, or that would swallow a later stay of the patient.
    """
    ends_before_it_begins = DISCHARGE < ADMIT
    is_very_long = (DISCHARGE - ADMIT).dt.total_days() > LONG_STAY_DAYS
    if not records.admissions.select((ends_before_it_begins | is_very_long).any()).item():
        return records.admissions
    next_admission = ADMIT.shift(-1).over("patient_id", order_by=["admit", "discharge"])
    swallows_a_stay = next_admission.is_between(ADMIT, DISCHARGE, closed="none").fill_null(False)
    has_yet_to_end = records.today < DISCHARGE
    impossible = ends_before_it_begins | (is_very_long & (has_yet_to_end | swallows_a_stay))
    records.log.note("Impossible discharge dates taken as blank", records.admissions.filter(impossible).height)
    return records.admissions.with_columns(discharge=pl.when(~impossible).then("discharge"))


def _excluded_kind(exclude: Sequence[str]) -> pl.Expr:
    """Gives the first of these kinds that a stay's principal diagnosis shows, or a blank."""
    matches = [
        pl.when((pl.col("_system") == system) & pl.col("_code").str.contains(pattern)).then(pl.lit(kind))
        for kind in exclude
        for system, pattern in KINDS[kind].items()
    ]
    return pl.coalesce(*matches, pl.lit(None, pl.String))


def _with_uncoded_births(stays: pl.DataFrame, patients: pl.DataFrame) -> pl.DataFrame:
    """Marks an uncoded stay as a newborn's if it began on the day of birth. Today's stays are seldom coded yet."""
    first_admission = pl.lit(stays["admit"]).dt.date().min()
    births = patients.filter(pl.col("birth_date") >= first_admission)
    if births.is_empty():
        return stays
    born = pl.col("patient_id").replace_strict(births["patient_id"], births["birth_date"], default=None)
    is_birth = pl.col("diagnosis").is_null() & (born == ADMIT)
    return stays.with_columns(_kind=pl.when(is_birth).then(pl.lit("newborn")).otherwise("_kind"))


def _previous_stays(stays: pl.DataFrame) -> pl.DataFrame:
    """Returns a row for each stay: that of the patient's earlier stay that ended last, or blanks if there is none."""
    patient = pl.col("patient_id").rle_id().cast(pl.Int64)
    # Each patient's keys are above all of the previous patient's, so one running maximum serves them all.
    end = patient * 2**32 + DISCHARGE.to_physical()
    row = pl.int_range(pl.len(), dtype=pl.UInt32)
    last_to_end_so_far = pl.when(end.cum_max() == end).then(row).forward_fill()
    previous = last_to_end_so_far.shift()
    is_same_patient = patient.gather(previous) == patient
    rows = stays.select(pl.when(is_same_patient).then(previous)).to_series()
    return stays["discharge", "disposition", "site", "_code", "_to_unit"][rows]


def _continues_an_episode(previous: pl.DataFrame, rules: str) -> pl.Expr:
    """Whether each stay is part of the same episode as its `previous` stay. docs/cohort.md has the table."""
    left = pl.lit(previous["discharge"].dt.date())
    disposition, site = pl.lit(previous["disposition"]), pl.lit(previous["site"])
    overlaps = left > ADMIT
    same_day = left == ADMIT
    next_day = (left + ONE_DAY == ADMIT) & _stayed_overnight(rules, disposition, site, pl.col("site"))
    began_together = ADMIT.shift() == ADMIT
    if rules == "cms":
        same_illness = pl.lit(previous["_code"]) == pl.col("_code")
        same_day &= disposition.is_in(NOT_HOME) | (site != pl.col("site")) | same_illness
        listed_twice = began_together & (DISCHARGE.shift().is_null() | DISCHARGE.is_null())
        moved_to_a_unit = pl.lit(previous["_to_unit"]) & (left + ONE_DAY >= ADMIT)
        joins = overlaps | same_day | next_day | listed_twice | moved_to_a_unit
    else:
        joins = overlaps | same_day | next_day | began_together
    same_patient = pl.col("patient_id") == pl.col("patient_id").shift()
    return (same_patient & joins).fill_null(False)


def _stayed_overnight(rules: str, disposition: pl.Expr, site: pl.Expr, next_site: pl.Expr) -> pl.Expr:
    """Whether a patient whose next stay begins the day after a discharge was in hospital all the while.

    The S-MTLR paper takes it that all were. Without a disposition, a return to the same site is no transfer.
    For CMS, a stay at another site is one whatever the disposition says.
    """
    if rules == "smtlr":
        return pl.lit(True)
    if rules == "cms":
        return (disposition.is_in(NOT_HOME) | (site != next_site)).fill_null(False)
    return pl.coalesce(disposition.is_in(NOT_HOME), site != next_site, True)


def join_stays(stays: pl.DataFrame) -> pl.DataFrame:
    """Returns a row for each episode. Its `discharge` is blank while it goes on, and `_last_day` is its latest day.

    Its first day's stays give `emergency` and `planned`, and its first stay `_first_diagnosis` and `_is_planned`.
    Most other columns take their last value that is not blank.
    """
    joined_in_other_ways = {"_episode", "patient_id", "admit", "discharge", "disposition", "emergency", "planned"}
    joined_in_other_ways |= {"_kind", "_procedure_known"}
    by_last_value = [column for column in stays.columns if column not in joined_in_other_ways]
    episodes = (
        _in_order_of_ending(_with_episode_parts(stays.drop_nulls("_episode")))
        .group_by("_episode", maintain_order=True)
        .agg(
            pl.col("patient_id").first(),
            ADMIT.min(),
            pl.col("disposition").last(),
            pl.col("emergency", "_ended", "_last_day", "_last_night_in").max(),
            pl.col("planned", "_procedure_known").min(),
            pl.col(*by_last_value, "_first_diagnosis").last(ignore_nulls=True),
            _open_site=pl.col("site").filter(DISCHARGE.is_null()).last(),
        )
    )
    # A stay or a bill that has not ended keeps its episode open, unless another stay of it ended later.
    has_ended = (pl.col("_last_night_in") < pl.col("_ended")).fill_null(True)
    site = pl.coalesce(pl.when(~has_ended).then("_open_site"), "site")  # Where the patient is, after a transfer.
    episodes = episodes.with_columns(discharge=pl.when(has_ended).then("_ended"), site=site)
    return episodes.drop("_ended", "_last_night_in", "_open_site")


def _with_episode_parts(stays: pl.DataFrame) -> pl.DataFrame:
    """Adds what each stay gives to its episode, and blanks what only an episode's first stays may give.

    `_ended` is the day of a real discharge. `_last_night_in` is the last night that an open stay is known to cover.
    """
    is_on_first_day = ADMIT.min().over("_episode") == ADMIT
    is_first = pl.col("_episode").is_first_distinct()
    if "_is_planned" in stays.columns:  # It comes with CMS's lists.
        stays = stays.with_columns(pl.when(is_first).then("_is_planned"))
    return stays.with_columns(
        pl.when(is_on_first_day).then(pl.col("emergency", "planned")),
        _first_diagnosis=pl.when(is_first).then(PRINCIPAL_DIAGNOSIS),
        _ended=pl.when(~IS_INTERIM_BILL).then(DISCHARGE),
        _last_day=pl.coalesce(DISCHARGE, ADMIT),
        _last_night_in=pl.when(DISCHARGE.is_null()).then(ADMIT).when(IS_INTERIM_BILL).then(DISCHARGE - ONE_DAY),
    )


def _in_order_of_ending(stays: pl.DataFrame) -> pl.DataFrame:
    """Sorts each episode's stays so that the last one is the stay from which the patient left."""
    has_disposition = pl.col("disposition").is_not_null()
    left_hospital = ~pl.col("disposition").is_in(NOT_HOME)
    on_one_day = (~IS_INTERIM_BILL, "discharge", "admit", has_disposition, left_hospital)
    return stays.sort("_episode", "_last_day", *on_one_day, maintain_order=True)


def stayed_on_in_excluded_stay(episodes: pl.DataFrame, stays: pl.DataFrame, rules: str) -> pl.Expr:
    """Whether an episode's patient stayed on in hospital after it, in a stay of an excluded kind."""
    excluded = stays.drop_nulls("_kind").select("patient_id", came=ADMIT, left=DISCHARGE, next_site="site")
    if excluded.is_empty():
        return pl.lit(False)
    came, discharge = pl.col("came"), pl.col("discharge")
    outlasts = (pl.col("left") > discharge).fill_null(came >= discharge)
    overnight = _stayed_overnight(rules, pl.col("disposition"), pl.col("site"), pl.col("next_site"))
    follows_on = (came <= discharge) | ((came == discharge + ONE_DAY) & overnight)
    endings = episodes.select("_episode", "patient_id", "discharge", "disposition", "site")
    pairs = endings.join(excluded, on="patient_id")
    return pl.col("_episode").is_in(pairs.filter(outlasts, follows_on)["_episode"].implode())
