"""Stays into episodes: one unbroken time in hospital, transfers included."""

from collections.abc import Sequence

import polars as pl

from readmit.codes.dispositions import STILL_IN
from readmit.cohort.cms import with_listed
from readmit.core.records import ADMIT, DISCHARGE, EVENTS, Records
from readmit.core.settings import CohortSettings

KINDS = {
    "newborn": {"icd10": "^Z38", "icd9": r"^V3\d"},
    "psychiatric": {"icd10": "^F[02-9]", "icd9": "^(29[03-9]|30[0-26-9]|31)"},
}
NOT_HOME = ["transfer", "absent", STILL_IN]
LONG_STAY_DAYS = 365
ONE_DAY = pl.duration(days=1)

COLUMNS = ("stay", "code", "known")
IS_WITHIN = pl.col("date").is_between("first", "last")


def mark_stays(records: Records, settings: CohortSettings) -> pl.DataFrame:
    """Every stay in order, with `_kind` if it is excluded, and otherwise the number of its `_episode`.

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
    starts_an_episode = ~_goes_on(_latest_to_end(stays), settings.rules)
    stays = stays.with_columns(_episode=pl.when(pl.col("_kind").is_null()).then(starts_an_episode.cum_sum()))
    return _with_procedures(stays, records)


def _with_procedures(stays: pl.DataFrame, records: Records) -> pl.DataFrame:
    """With the day on which a procedure was first known, `_procedure_known`, and what any lists of CMS's say.

    Only those lists and the HOSPITAL score, which needs measurements, are worth a search of the events.
    """
    value_sets = records.schema.value_sets
    if value_sets is None and records.measurements is None:
        return stays.with_columns(_procedure_known=pl.lit(None, pl.Date))
    procedures = procedures_of(stays, records.events)
    stays = stays.with_columns(_procedure_known=first_known(procedures, stays.height))
    return with_listed(stays, procedures, records, value_sets) if value_sets else stays


def _without_impossible_discharges(records: Records) -> pl.DataFrame:
    """A stay with an impossible discharge is treated like one that has not ended.

    That is one before its admission, or a mistyped year: a stay of over a year that has yet to end, or that would
    swallow a later stay of the patient.
    """
    very_long = (DISCHARGE - ADMIT).dt.total_days() > LONG_STAY_DAYS
    suspect = records.admissions.select((very_long | (DISCHARGE < ADMIT)).any()).item()
    if not suspect:
        return records.admissions
    next_admission = ADMIT.shift(-1).over("patient_id", order_by=["admit", "discharge"])
    swallows = (next_admission > ADMIT) & (next_admission < DISCHARGE)
    impossible = (DISCHARGE < ADMIT) | (very_long & ((records.today < DISCHARGE) | swallows.fill_null(False)))
    records.log.note("Impossible discharge dates taken as blank", records.admissions.filter(impossible).height)
    return records.admissions.with_columns(discharge=pl.when(~impossible).then("discharge"))


def _excluded_kind(exclude: Sequence[str]) -> pl.Expr:
    matches = [
        pl.when((pl.col("_system") == system) & pl.col("_code").str.contains(pattern)).then(pl.lit(kind))
        for kind in exclude
        for system, pattern in KINDS[kind].items()
    ]
    return pl.coalesce(*matches, pl.lit(None, pl.String))


def _with_uncoded_births(stays: pl.DataFrame, patients: pl.DataFrame) -> pl.DataFrame:
    """Today's stays seldom have their diagnosis yet. One that began on the day of birth is a newborn's all the same."""
    births = patients.filter(pl.col("birth_date") >= pl.lit(stays["admit"]).dt.date().min())
    if births.is_empty():
        return stays
    born = pl.col("patient_id").replace_strict(births["patient_id"], births["birth_date"], default=None)
    is_birth = pl.col("diagnosis").is_null() & (born == ADMIT)
    return stays.with_columns(_kind=pl.when(is_birth).then(pl.lit("newborn")).otherwise("_kind"))


def _latest_to_end(stays: pl.DataFrame) -> pl.DataFrame:
    """For each stay, in order, the one of its patient's earlier stays that ended last. Without one, a row of blanks."""
    patient = pl.col("patient_id").rle_id().cast(pl.Int64)
    end = patient * 2**32 + DISCHARGE.to_physical()  # Each patient's come after those of the one before.
    latest = pl.when(end.cum_max() == end).then(pl.int_range(pl.len(), dtype=pl.UInt32)).forward_fill().shift()
    places = stays.select(pl.when(patient.gather(latest) == patient).then(latest)).to_series()
    return stays["discharge", "disposition", "site", "_code", "_to_unit"][places]


def _goes_on(before: pl.DataFrame, rules: str) -> pl.Expr:
    """Whether each stay, in order, is part of the same episode as the stay `before` it."""
    left = pl.lit(before["discharge"].dt.date())
    disposition, site = pl.lit(before["disposition"]), pl.lit(before["site"])
    next_day = (left + ONE_DAY == ADMIT) & _stayed_overnight(rules, disposition, site, pl.col("site"))
    same_patient = pl.col("patient_id") == pl.col("patient_id").shift()
    if rules == "cms":
        elsewhere = (site != pl.col("site")).fill_null(False)
        same_illness = pl.lit(before["_code"]) == pl.col("_code")
        in_the_same_day = (left == ADMIT) & (elsewhere | disposition.is_in(NOT_HOME) | same_illness)
        twice_listed = (ADMIT.shift() == ADMIT) & (DISCHARGE.shift().is_null() | DISCHARGE.is_null())
        moved_to_a_unit = pl.lit(before["_to_unit"]) & (left + ONE_DAY >= ADMIT)
        joins = (left > ADMIT) | in_the_same_day | next_day | twice_listed | moved_to_a_unit
        return (same_patient & joins).fill_null(False)
    return (same_patient & ((left >= ADMIT) | next_day | (ADMIT.shift() == ADMIT))).fill_null(False)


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
    """One row an episode. `discharge` is blank while it goes on; `_last_day` is its latest known day.

    Its first stay gives `_first_diagnosis` and `_is_planned`. Most other columns take their last value.
    """
    interim = pl.col("disposition").eq_missing(STILL_IN)
    on_first_day = ADMIT.min().over("_episode") == ADMIT
    is_first = pl.col("_episode").is_first_distinct()
    special = {"patient_id", "admit", "discharge", "disposition", "emergency", "planned", "_kind", "_episode"}
    special |= {"_procedure_known"}
    others = [column for column in stays.columns if column not in special] + ["_first_diagnosis"]
    by_end: list[pl.Expr | str] = [
        pl.coalesce(DISCHARGE, ADMIT),
        ~interim,
        "discharge",
        "admit",
        pl.col("disposition").is_not_null(),
        ~pl.col("disposition").is_in(NOT_HOME),
    ]
    episodes = (
        stays.drop_nulls("_episode")
        .with_columns(
            pl.when(on_first_day).then(pl.col("emergency", "planned")),
            pl.when(is_first).then(pl.col("^_is_planned$")),
            _first_diagnosis=pl.when(is_first).then(pl.format("{}:{}", "_system", "_code")),
            _ended=pl.when(~interim).then(DISCHARGE),
            _last_day=pl.coalesce(DISCHARGE, ADMIT),
            _last_night_in=pl.when(DISCHARGE.is_null()).then(ADMIT).when(interim).then(DISCHARGE - ONE_DAY),
        )
        .sort("_episode", *by_end, maintain_order=True)
        .group_by("_episode", maintain_order=True)
        .agg(
            pl.col("patient_id").first(),
            ADMIT.min(),
            pl.col("disposition").last(),
            pl.col("emergency", "_ended", "_last_day", "_last_night_in").max(),
            pl.col("planned", "_procedure_known").min(),
            pl.col(others).last(ignore_nulls=True),
            _open_site=pl.col("site").filter(DISCHARGE.is_null()).last(),
        )
    )
    # A stay or a bill that has not ended keeps its episode open, unless another stay of it ended later.
    has_ended = (pl.col("_last_night_in") < pl.col("_ended")).fill_null(True)
    site = pl.coalesce(pl.when(~has_ended).then("_open_site"), "site")  # Where the patient is, after a transfer.
    episodes = episodes.with_columns(discharge=pl.when(has_ended).then("_ended"), site=site)
    return episodes.drop("_ended", "_last_night_in", "_open_site")


def kept_in(episodes: pl.DataFrame, stays: pl.DataFrame, rules: str) -> pl.Expr:
    """Whether an episode's patient stayed on in hospital after it, in a stay of an excluded kind."""
    excluded = stays.drop_nulls("_kind").select("patient_id", came=ADMIT, left=DISCHARGE, next_site="site")
    if excluded.is_empty():
        return pl.lit(False)
    came, discharge = pl.col("came"), pl.col("discharge")
    outlasts = (pl.col("left") > discharge).fill_null(came >= discharge)
    overnight = _stayed_overnight(rules, pl.col("disposition"), pl.col("site"), pl.col("next_site"))
    follows_on = (came <= discharge) | ((came == discharge + ONE_DAY) & overnight)
    pairs = episodes.select("_episode", "patient_id", "discharge", "disposition", "site").join(
        excluded, on="patient_id"
    )
    return pl.col("_episode").is_in(pairs.filter(outlasts, follows_on)["_episode"].implode())


def procedures_of(stays: pl.DataFrame, events: pl.LazyFrame | None) -> pl.DataFrame:
    """A row for each procedure: the place of its `stay` among these, its `code`, and the day it was `known`.

    A stay has those on its row, those under its encounter id whatever their date, and the others dated within it.
    """
    spans = _spans(stays)
    on_rows = spans.select("stay", "patient_id", date="last", known="last", code=pl.col("_procedures").str.split(" "))
    on_rows = on_rows.explode("code").drop_nulls()
    recorded = _recorded(EVENTS.to_frame().lazy() if events is None else events)
    under_an_id = _under_an_id(recorded, spans)
    others = recorded.join(under_an_id, on="event", how="anti")
    others = others.join(on_rows, on=["patient_id", "date", "code"], how="anti")  # Codes on a row are events too.
    return pl.concat(each.select(COLUMNS) for each in (on_rows, under_an_id, _dated_within(others, spans)))


def first_known(procedures: pl.DataFrame, stays: int) -> pl.Series:
    """For each of so many stays, the day on which a procedure of it was first known."""
    earliest = procedures.group_by("stay").agg(pl.col("known").min())
    every_stay = pl.select(stay=pl.int_range(stays))
    return every_stay.join(earliest, on="stay", how="left", maintain_order="left")["known"]


def _spans(stays: pl.DataFrame) -> pl.DataFrame:
    """Each stay's `first` and `last` day. A patient's latest stay, if it has not ended, goes on for a year."""
    goes_on = (ADMIT.max().over("patient_id") == ADMIT) & DISCHARGE.is_null()
    last = pl.when(goes_on).then(ADMIT.dt.offset_by("1y")).otherwise(pl.coalesce(DISCHARGE, ADMIT))
    return stays.select(
        "patient_id", "encounter_id", "_procedures", stay=pl.int_range(pl.len()), first=ADMIT, last=last
    )


def _recorded(events: pl.LazyFrame) -> pl.DataFrame:
    code, known = pl.col("procedure").cast(pl.String), pl.max_horizontal("date", "known")
    procedures = events.drop_nulls("procedure").select("patient_id", "encounter_id", "date", code=code, known=known)
    return procedures.collect(engine="streaming").with_row_index("event")


def _under_an_id(procedures: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """Where several stays have one id, as interim bills do, the date chooses among them if it can."""
    pairs = procedures.join(spans, on=["patient_id", "encounter_id"])
    return pairs.filter(IS_WITHIN | ~IS_WITHIN.any().over("event"))


def _dated_within(procedures: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """A day that two stays share is the earlier one's."""
    pairs = procedures.lazy().join(spans.lazy(), on="patient_id").filter(IS_WITHIN).collect(engine="streaming")
    return pairs.sort("first", "stay").unique("event", keep="first")
