"""Stays into episodes: one unbroken time in hospital, transfers included (rules 2 to 4 of docs/cohort.md)."""

from collections.abc import Sequence

import polars as pl

from readmit.records import Records

STRAY_GAP_DAYS = 90
KINDS = {
    "newborn": {"icd10": "^Z38", "icd9": r"^V3\d"},
    "psychiatric": {"icd10": "^F[02-9]", "icd9": "^(29[03-9]|30[0-26-9]|31)"},
}


def mark_stays(records: Records, exclude: Sequence[str]) -> pl.DataFrame:
    """Every stay in order, with `_kind` if it is excluded, and otherwise the number of its `_episode`.

    An impossible discharge is blanked, and the stay is then treated like one that has not ended. That is one before
    its admission, or one over a year after it and long after the records end, which would swallow all later stays.
    """
    admit, discharge = pl.col("admit").dt.date(), pl.col("discharge").dt.date()
    too_late = pl.max_horizontal(admit + pl.duration(days=365), admit.max() + pl.duration(days=STRAY_GAP_DAYS))
    possible = discharge.is_between(admit, too_late)
    records.log.note("Impossible discharge dates taken as blank", records.admissions.filter(~possible).height)
    kinds = [
        pl.when((pl.col("diagnosis_system") == system) & pl.col("diagnosis").str.contains(pattern)).then(pl.lit(kind))
        for kind in exclude
        for system, pattern in KINDS[kind].items()
    ]
    stays = records.admissions.with_columns(
        discharge=pl.when(possible).then("discharge"), _kind=pl.coalesce(*kinds, pl.lit(None, pl.String))
    )
    # The trailing columns order ties by content, so that the file's own order cannot matter.
    stays = stays.sort(pl.col("_kind").is_not_null(), "patient_id", admit, *stays.columns[1:], nulls_last=True)
    same_patient = pl.col("patient_id") == pl.col("patient_id").shift()
    latest = discharge.cum_max().forward_fill().shift().over("patient_id")
    joins = same_patient & ((admit <= latest + pl.duration(days=1)).fill_null(False) | (admit == admit.shift()))
    number = (~joins.fill_null(False)).cum_sum()
    return stays.with_columns(_episode=pl.when(pl.col("_kind").is_null()).then(number))


def join_stays(stays: pl.DataFrame) -> pl.DataFrame:
    """One row an episode. `discharge` is blank while it goes on; `_last` is its latest known day."""
    admit, discharge = pl.col("admit").dt.date(), pl.col("discharge").dt.date()
    first_day = admit == admit.min().over("_episode")
    special = {"patient_id", "admit", "discharge", "disposition", "emergency", "planned", "_kind", "_episode"}
    others = [column for column in stays.columns if column not in special]
    episodes = (
        stays.drop_nulls("_episode")
        .with_columns(
            pl.when(first_day).then(pl.col("emergency", "planned")), _open=pl.when(discharge.is_null()).then(admit)
        )
        .sort(
            "_episode",
            pl.coalesce(discharge, admit),
            "discharge",
            "admit",
            pl.col("disposition").is_not_null(),
            maintain_order=True,
        )
        .group_by("_episode", maintain_order=True)
        .agg(
            pl.col("patient_id").first(),
            admit.min(),
            discharge.max(),
            pl.col("disposition").last(),
            pl.col("emergency").max(),
            pl.col("planned").min(),
            pl.col(others).last(ignore_nulls=True),
            pl.col("_open").max(),
        )
    )
    # A stay without a discharge keeps its episode open, unless another stay of it ended later.
    ended = pl.col("_open").is_null() | (pl.col("_open") < pl.col("discharge"))
    return episodes.with_columns(
        discharge=pl.when(ended).then("discharge"), _last=pl.max_horizontal("discharge", "_open")
    ).drop("_open")


def kept_in(episodes: pl.DataFrame, stays: pl.DataFrame) -> pl.Expr:
    """Whether an episode's patient stayed on in hospital after it, in a stay of an excluded kind."""
    excluded = stays.drop_nulls("_kind").select(
        "patient_id", came=pl.col("admit").dt.date(), left=pl.col("discharge").dt.date()
    )
    goes_on = (pl.col("left") > pl.col("discharge")).fill_null(pl.col("came") >= pl.col("discharge"))
    pairs = episodes.select("_episode", "patient_id", "discharge").join(excluded, on="patient_id")
    held = pairs.filter(goes_on, pl.col("came") <= pl.col("discharge") + pl.duration(days=1))
    return pl.col("_episode").is_in(held["_episode"].implode())


def death_days(stays: pl.DataFrame, patients: pl.DataFrame) -> pl.DataFrame:
    """`patient_id` and `_died`: the earlier of the recorded date and a discharge as dead."""
    in_hospital = stays.filter(pl.col("disposition") == "died").select(
        "patient_id", _died=pl.coalesce("discharge", "admit").dt.date()
    )
    recorded = patients.select("patient_id", _died="death_date").drop_nulls()
    return pl.concat([in_hospital, recorded]).group_by("patient_id").agg(pl.col("_died").min())
