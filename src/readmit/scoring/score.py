"""The one way to score. Every command and route chooses a day and some discharges, calls `score`, and presents it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

import numpy as np
import polars as pl

from readmit.cohort import Cohort, live_discharges
from readmit.cohort.follow_up import last_day
from readmit.cohort.indexes import NOT_SELECTED, with_inpatients
from readmit.core.arrays import Array
from readmit.core.curves import Curves
from readmit.core.errors import InputError, listed
from readmit.core.log import Log
from readmit.core.records import Records
from readmit.core.settings import CohortSettings
from readmit.features.build import build_inputs
from readmit.features.inputs import Inputs
from readmit.features.lab_tests import note_other_units
from readmit.features.late_coding import awaits_coding
from readmit.ingest.parsing.dates import YEARS
from readmit.scoring.feed.changes import Change
from readmit.scoring.feed.check import check_feed
from readmit.scoring.reasons import Explainer, Reason, main_reasons
from readmit.scoring.saved import SavedModel, columns_in_where
from readmit.scoring.selection import Selection, every_discharge

FAR_SD = 8
IN_THE_TIMELINE = ("disposition", "emergency")


@dataclass(frozen=True)
class Scores:
    """A curve for each selected discharge, with what it was made from and what was missing.

    Attributes:
        curves: They count from `as_of` or, without one, from each discharge. Their `rows` say whose they are.
        features: The model's inputs on that day, and the ignored features too.
        recorded: The same at the discharge, before any blank was taken as typical.
        blank: For each input, the rows that had no value, unless that is still to come with their coding.
        unseen: For each input of categories, the rows with one that training saw seldom or never.
        cohort: Every episode in the records; its indexes are the scored ones. None for one table.
        feed_changes: How the records differ from training's, as far as that was accepted.
    """

    saved: SavedModel
    curves: Curves
    features: Inputs
    recorded: Inputs
    blank: dict[str, Array]
    unseen: dict[str, Array]
    titles: dict[str, str]
    log: Log
    cohort: Cohort | None = None
    as_of: date | None = None
    feed_changes: tuple[Change, ...] = ()

    def __len__(self) -> int:
        return len(self.curves)

    @property
    def who(self) -> pl.DataFrame:
        assert self.curves.rows is not None
        return self.curves.rows

    @property
    def missing(self) -> list[str]:
        """The inputs that some row lacks, though training's rows nearly always had them."""
        often_blank = self.saved.profile.often_blank()
        return [name for name, rows in self.blank.items() if rows.any() and name not in often_blank]

    @property
    def not_coded_yet(self) -> pl.Series | None:
        """Which rows await their coding, if that will say whether they are in the model's cohort. Otherwise None."""
        rules = self.saved.schema.cohort
        in_where = set(columns_in_where(self.saved.schema, self.saved.spec))
        if self.cohort and ("diagnosis" in in_where or rules["rules"] == "cms"):
            return self.cohort.indexes["_code"].is_null().alias("not_coded_yet")
        if self.cohort and not in_where.isdisjoint(self.saved.spec.coding.features):
            return pl.Series("not_coded_yet", awaits_coding(self.recorded))
        return None

    def on(self, day: date | None) -> "Scores":
        """The same discharges as of that day, or as at each discharge. Nothing later is used."""
        if not len(self):
            return replace(self, as_of=day)
        features = self.features.after(_days_home(self.cohort, day))
        return replace(self, curves=_curves(self.saved, features, self.who), features=features, as_of=day)

    def explained(self, rows: Sequence[int] | None = None) -> list[list[Reason]]:
        """Everything that raised the risk, for each of these rows, or of all."""
        chosen = np.arange(len(self)) if rows is None else np.array(rows, int)
        if not len(chosen):
            return []
        inputs, saved = self.features.for_models()[chosen], self.saved
        return Explainer(saved.model, inputs, saved.profile, self.titles, for_today=bool(self.as_of)).reasons()

    def reasons(self, rows: Sequence[int] | None = None) -> list[list[str]]:
        """The main reasons for each of these rows, or of all, in words."""
        return [list(map(str, main_reasons(each))) for each in self.explained(rows)]


def score(
    saved: SavedModel,
    records: Records,
    as_of: date | Literal["latest"] | None = None,
    select: Selection = every_discharge,
    accept: Collection[str] = (),
    other_population: bool = False,
    inpatients: bool = False,
) -> Scores:
    """Score the discharges that `select` picks, from records that were read with the model's schema.

    Args:
        as_of: The curves count from this day, and nothing dated or known after it has any effect. "latest" is the last
            day in the records, when later deaths count too. Without a day, they count from each discharge.
        accept: Changes in the feed that are real, as in `feed.accept`. Any other raises `InputError`.
        other_population: The records are from another period or hospital by design, so that only a missing table or
            a changed unit raises it.
        inpatients: Those who are in hospital on the day count as discharged then. Their `discharge` in `who` is blank.
    """
    known, day = _known_on(records, as_of)
    cohort = live_discharges(known, CohortSettings.model_validate(saved.schema.cohort))
    extract = records if as_of == "latest" else known
    changes = check_feed(saved, extract, cohort, day, accept, other_population)
    if inpatients and day:
        cohort = with_inpatients(cohort, day)
    selected = cohort.excluding({NOT_SELECTED: ~select(cohort)})
    if (where := saved.schema.cohort.get("where")) and selected.indexes.height:
        from readmit.features.where import cohort_filter

        selected = cohort_filter(where, known, selected, saved.spec).narrowed(for_scoring=True)
    return replace(score_discharges(saved, known, selected, day), cohort=selected, as_of=day, feed_changes=changes)


def _known_on(records: Records, as_of: date | Literal["latest"] | None) -> tuple[Records, date | None]:
    """The records as they stood on the day that `as_of` means, and that day."""
    if as_of is None:
        return records, None
    if as_of != "latest":
        if as_of.year not in YEARS:
            raise InputError(f"The as-of date, {as_of}, cannot be right. Write it as in 2021-12-31.")
        return records.known_on(as_of), as_of
    day = last_day(records)
    later = records.admissions.filter(pl.max_horizontal("admit", "discharge").dt.date() > day)
    records.log.note(f"Stays with a booked or stray date after the records' last day, {day}", later.height)
    return replace(records.known_on(day), patients=records.patients), day


def score_discharges(saved: SavedModel, records: Records, cohort: Cohort, day: date | None) -> Scores:
    """Scores the cohort's indexes, from records that have passed the feed check and hold nothing from after the day."""
    indexes, titles = cohort.indexes, saved.titles | records.titles
    who = indexes.select("patient_id", pl.when(~pl.col("_still_in")).then("discharge"))
    if indexes.is_empty():
        curves = replace(saved.typical_curve[:0], rows=who)
        none = Inputs(pl.DataFrame(), np.zeros(0, int), saved.spec)
        return Scores(saved, curves, none, none, {}, {}, titles, records.log)
    # These give entries to the timeline, so their typical values go in before it is built.
    assumed = {name: saved.assumed[name] for name in IN_THE_TIMELINE if name in saved.assumed}
    episodes = cohort.episodes.with_columns(
        pl.col(name).fill_null(pl.lit(value).cast(indexes[name].dtype)) for name, value in assumed.items()
    )
    features = build_inputs(records, replace(cohort, episodes=episodes), saved.spec)
    features = features.after(_days_home(cohort, day))
    scores = score_features(saved, features, who, records.log, [indexes[name] for name in assumed])
    _note_unknown_systems(saved, features, records.log)
    note_other_units(records, saved.tests_used)
    return replace(scores, titles=titles)


def _days_home(cohort: Cohort | None, day: date | None) -> Array | int:
    return (day - cohort.indexes["discharge"]).dt.total_days().clip(0).to_numpy() if cohort and day else 0


def _curves(saved: SavedModel, features: Inputs, who: pl.DataFrame) -> Curves:
    return replace(saved.model.predict_curves(features.for_models()), rows=who)


def score_features(
    saved: SavedModel, features: Inputs, who: pl.DataFrame, log: Log, as_recorded: Sequence[pl.Series] = ()
) -> Scores:
    """Notes what is amiss in the features, takes unexpected blanks as typical, and predicts.

    `as_recorded` has the original of any column whose blanks are already filled in `features`.
    """
    columns = features.table.to_dict() | {column.name: column for column in as_recorded}
    expected = [feature.name for feature in saved.spec.inputs if not feature.blank_means]
    blank = {name: _blanks(columns[name]) for name in expected}
    is_coded = ~awaits_coding(features)
    blank |= {name: blank[name] & is_coded for name in saved.spec.coding.features if name in blank}
    unseen = {
        name: saved.profile.unseen(columns[name]) for name in saved.profile.levels if name not in saved.model.left_out_
    }
    _note(log, "Blank values", blank)
    _note(log, "Categories that training saw seldom or never", unseen)
    _note(log, "Values far outside the training data, perhaps in another unit", _far_outside(saved, features))

    typical = (
        pl.col(name).fill_null(pl.when(pl.Series(blank[name])).then(pl.lit(value)))
        for name, value in saved.assumed.items()
        if name in blank and blank[name].any()
    )
    filled = replace(features, table=features.table.with_columns(typical))
    still_blank = (pl.when(column.is_not_null()).then(column.name).alias(column.name) for column in as_recorded)
    recorded = replace(features, table=features.table.with_columns(still_blank)) if as_recorded else features
    return Scores(saved, _curves(saved, filled, who), filled, recorded.at_discharge(), blank, unseen, saved.titles, log)


def _blanks(column: pl.Series) -> Array:
    return column.is_null().to_numpy() if column.has_nulls() else np.zeros(column.len(), bool)


def _far_outside(saved: SavedModel, features: Inputs) -> dict[str, Array]:
    """For each of the user's own numbers, the rows whose value is unlike any in training."""
    profile, far = saved.profile, {}
    for name, mean, deviation in zip(profile.numbers, profile.centre, profile.scale, strict=False):
        if saved.spec[name].block == "own":
            values = features.table[name].to_numpy().astype(float)
            if name in profile.flags:
                far[name] = ~np.isnan(values) & ~np.isin(values, (0, 1))
            else:
                far[name] = np.abs(values - mean) > FAR_SD * deviation
    return far


def _note(log: Log, words: str, rows_by_feature: dict[str, Array]) -> None:
    counts = {name: int(rows.sum()) for name, rows in rows_by_feature.items() if rows.any()}
    log.note(words, sum(counts.values()), tuple(f"{name} {count:,}" for name, count in counts.items()))


def _note_unknown_systems(saved: SavedModel, features: Inputs, log: Log) -> None:
    def systems(names: Collection[str]) -> set[str]:
        return {name.partition(":")[0] for name in names}

    unknown = systems(features.coded.names) - systems(saved.code_shares) - {"visit", "admission", "discharge"}
    if unknown and (saved.model.reads_codes or "events" in saved.needs):
        log.note(
            "Systems of codes that the model has not learnt, which tell it little", examples=(listed(sorted(unknown)),)
        )
