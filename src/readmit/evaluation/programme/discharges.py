"""Every live discharge since a programme began, with what became of it and whether it was eligible."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta

import polars as pl

from readmit.care.calls import NEXT_MORNING
from readmit.care.rules import Rules, passing
from readmit.care.store.history import Span, TeamWork
from readmit.cohort import Cohort, build_cohort
from readmit.cohort.follow_up import end_of_follow_up, last_day
from readmit.cohort.indexes import NOT_SELECTED
from readmit.cohort.outcomes import NO_FOLLOW_UP, in_index_period
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.records import Records
from readmit.core.settings import Study
from readmit.core.settings_layers import Layer
from readmit.evaluation.subgroups import NOT_RECORDED, levels_of
from readmit.features.build import build_inputs
from readmit.scoring.saved import SavedModel
from readmit.training.dataset import groups_of

LATEST_RECORDED = pl.max_horizontal(
    "discharge", pl.min_horizontal(pl.col("next_admit") - timedelta(1), pl.col("discharge") + timedelta(7))
)
"""The latest day that the store can have for a discharge whose date has since been corrected."""


@dataclass(frozen=True)
class Discharges:
    """A programme's discharges, with what the records say of each.

    Attributes:
        table: A `row` number, `patient_id`, `encounter_id`, `admit`, `discharge`, `site`, `disposition`, the `time` to
            the `event`, the day of the `next_admit`, `is_covered` by the model, `eligible` and `contact_by`.
        groups: Each discharge's level of age, sex and the subgroups, under the column's name. `labels` has their words.
        end: The last day in the records. If they list only finished stays, they are `complete_to` an earlier day.
    """

    table: pl.DataFrame
    groups: pl.DataFrame
    labels: dict[str, str]
    span: Span
    end: date
    complete_to: date
    horizon: int
    records: Records

    def only(self, rows: pl.Expr) -> "Discharges":
        """Return the discharges that pass a test, numbered afresh."""
        kept = self.table.select(rows.fill_null(False)).to_series()
        table = self.table.filter(kept).with_columns(row=pl.int_range(pl.len(), dtype=pl.UInt32))
        return replace(self, table=table, groups=self.groups.filter(kept) if self.groups.width else self.groups)

    @property
    def columns(self) -> dict[str, pl.Series]:
        """The columns that the discharges are split by, under their labels."""
        site = {"Site": self.table["site"].fill_null(NOT_RECORDED)} if self.table["site"].count() else {}
        return site | {self.labels[column.name]: column for column in self.groups}


def programme_discharges(
    saved: SavedModel, records: Records, study: Study, asked: Layer | None, span: Span
) -> Discharges:
    """Gather the discharges within a programme's span. `asked` has the settings that this command was given."""
    cohort = followed_cohort(records, study, asked).excluding({NOT_SELECTED: pl.col("discharge") < span.earliest})
    end = cohort.end.day if cohort.end else last_day(records)
    complete = end_of_follow_up(cohort.stays, study.cohort.model_copy(update={"end": None}), records.today)
    covered = passing(saved.schema.cohort["where"], records, cohort, saved.spec, "cohort.where")
    table = cohort.indexes.select(
        pl.int_range(pl.len(), dtype=pl.UInt32).alias("row"),
        *("patient_id", "encounter_id", "admit", "discharge"),
        pl.col("site").replace(records.spellings.get("site", {})),
        "disposition",
        time="_time",
        event="_event",
        next_admit="_next_admit",
        is_covered=pl.col("_episode").is_in(covered.indexes["_episode"].implode()),
    )
    table = table.hstack(_under_the_rules(cohort, covered, records, saved, span.rules, study.worklist.within_days))
    groups = pl.DataFrame()
    if table.height:
        columns = groups_of(records, cohort, build_inputs(records, cohort, saved.spec), study, may_be_blank=True)
        groups = pl.DataFrame([levels_of(each)[0].alias(each.name) for each in columns if each.name != "site"])
    labels = {name: saved.spec.label(name) for name in groups.columns}
    complete_to = min(end, complete.day) if complete else end
    return Discharges(table, groups, labels, span, end, complete_to, int(saved.horizon), records)


def followed_cohort(records: Records, study: Study, asked: Layer | None) -> Cohort:
    """Return every live discharge up to the records' last day, each with the day of the `_next_admit`.

    The period in a study.toml is training's, so only one that is `asked` for now applies.
    """
    period = Study.of(asked or {}).cohort
    end = period.end or last_day(records)
    followed = build_cohort(records, study.cohort.model_copy(update={"end": end, "index_from": None, "index_to": None}))
    next_admit = pl.when(pl.col("patient_id") == pl.col("patient_id").shift(-1)).then(pl.col("admit").shift(-1))
    # A discharge on the last day has no follow-up yet, but it is part of the programme.
    exclusion = pl.when(pl.col("_exclusion") != NO_FOLLOW_UP).then("_exclusion")
    cohort = replace(followed, episodes=followed.episodes.with_columns(exclusion, _next_admit=next_admit))
    is_booked = pl.col("discharge") > (followed.end.day if followed.end else date.max)
    return cohort.excluding({NOT_SELECTED: is_booked | ~in_index_period(period)})


def _under_the_rules(
    cohort: Cohort, covered: Cohort, records: Records, saved: SavedModel, rules: Mapping[date, Rules], within_days: int
) -> pl.DataFrame:
    """Apply to each discharge the rules of its time, which may have changed while it was recent.

    It is `eligible` if any rule let it in while it was recent, and `stayed_eligible` if all did up to its deadline.
    `contact_by` goes by the rules of the discharge's day, or else by the first ones.
    """
    changes = sorted(rules)[1:]
    in_force = [rules[day] for day in sorted(rules)] or [Rules()]
    passes = {where: _passing(where, records, covered, saved) for where in {each.where for each in in_force}}

    def passed(episode: int, first: date, last: date) -> list[bool]:
        """Say, for each rule that held between these days, whether it let the discharge in."""
        theirs = in_force[bisect_right(changes, first) : bisect_right(changes, last) + 1]
        return [episode in passes[each.where] for each in theirs]

    rows = []
    for episode, day in cohort.indexes["_episode", "discharge"].rows():
        contact_by = in_force[bisect_right(changes, day)].contact_by(day)
        recent_to = day + timedelta(within_days)
        while_recent = passed(episode, day, recent_to)
        to_the_deadline = passed(episode, day, contact_by or recent_to)
        was_eligible_at_discharge = to_the_deadline[0]
        rows.append((any(while_recent), all(to_the_deadline), contact_by if was_eligible_at_discharge else None))
    schema = {"eligible": pl.Boolean, "stayed_eligible": pl.Boolean, "contact_by": pl.Date}
    return pl.DataFrame(rows, schema, orient="row")


def _passing(where: str | None, records: Records, covered: Cohort, saved: SavedModel) -> set[int]:
    """Return the episodes that pass a rule. An old one may name a column that the model or the records now lack."""
    try:
        covered = passing(where, records, covered, saved.spec)
    except InputError:
        log.warning("The rule %s can no longer be tested, so the discharges of its time all count as eligible.", where)
    return set(covered.indexes["_episode"])


def match_to_stays(recorded: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    """Give each of the store's rows the `row` of its stay, even if the discharge's date has since been corrected.

    Rows about none of these stays are left out.
    """
    recorded_day = pl.col("discharge")
    ours = stays.select("row", "patient_id", "admit", left="discharge", latest=LATEST_RECORDED)
    pairs = recorded.select("patient_id", "discharge").unique().join(ours, "patient_id")
    is_late_enough = (recorded_day > pl.col("admit")) | (recorded_day >= pl.col("left"))
    is_its_end = is_late_enough & (recorded_day <= pl.col("latest"))
    rows = pairs.filter(is_its_end).group_by("patient_id", "discharge").agg(pl.col("row").max())
    return recorded.join(rows, ["patient_id", "discharge"], maintain_order="left")


def calls_by_row(work: TeamWork, stays: pl.DataFrame) -> pl.DataFrame:
    """Give each call the `row` of its stay. A call from before the patient had left is about no discharge."""
    calls = match_to_stays(work.calls, stays).join(stays.select("row", left="discharge"), "row", maintain_order="left")
    return calls.filter(pl.col("as_of") + NEXT_MORNING >= pl.col("left"))
