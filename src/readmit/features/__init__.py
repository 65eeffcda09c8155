"""What is known of each index at the end of its discharge day."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from readmit.cohort import Cohort
from readmit.features.clinical import own_features, standard_features
from readmit.features.earlier import earlier_admissions
from readmit.features.histories import Histories, build_histories
from readmit.features.inputs import Inputs
from readmit.features.joining import joined
from readmit.features.lace import ICD, with_lace
from readmit.features.weather import weather_features
from readmit.progress import steps
from readmit.records import EVENTS, Records, key
from readmit.settings import FeatureSettings, Study
from readmit.workers import HERE, Workers


def allowed_by(records: Records, study: Study) -> Study:
    """The study, with the parts of LACE that it leaves open settled by what the records hold.

    A saved model keeps the answer, so one patient without ED visits scores 0 visits, not a blank.
    """
    events = EVENTS.to_frame().lazy() if records.events is None else records.events
    kinds = events.select("system", ed=pl.col("code") == "ED").unique().collect().rows()
    systems = {*(system for system, _ in kinds), *records.admissions["diagnosis_system"].unique()}
    found = {"charlson": bool(systems & ICD), "ed_visits": ("visit", True) in kinds}
    return study.but({"features": found | study.features.model_dump(include=set(found), exclude_none=True)})


def build_inputs(records: Records, cohort: Cohort, study: Study, workers: Workers = HERE) -> Inputs:
    """Every feature that can be computed, a row for each of the cohort's indexes."""
    indexes = cohort.indexes
    person = indexes.select("patient_id").join(records.patients, on="patient_id", how="left", maintain_order="left")
    if records.spill is None:
        table, histories = _from_history(records.events, cohort, person, study.features)
    else:
        table, histories = _by_shard(records, cohort, person, study.features, workers)
    if records.weather is not None:
        table = table.hstack(weather_features(indexes, records.weather, study, records.log))
    table = table.hstack(own_features(indexes, person, table.columns))
    return Inputs(table, indexes["patient_id"].rle_id().to_numpy(), histories)


def _from_history(
    events: pl.LazyFrame | None, cohort: Cohort, person: pl.DataFrame, settings: FeatureSettings
) -> tuple[pl.DataFrame, Histories]:
    histories = build_histories(events, cohort, {key(name) for name in settings.ignore})
    table = with_lace(standard_features(cohort.indexes, person), histories, settings)
    return table.hstack(earlier_admissions(cohort.episodes).filter(cohort.episodes["_why"].is_null())), histories


def _by_shard(
    records: Records, cohort: Cohort, person: pl.DataFrame, settings: FeatureSettings, workers: Workers
) -> tuple[pl.DataFrame, Histories]:
    """`_from_history` for one run of patient ids at a time. The cohort is in that order, so the parts follow on."""
    assert records.spill and records.events is not None
    ids, tasks, tables = person["patient_id"].unique(maintain_order=True), [], []
    whole = cohort.stays.sort("patient_id", maintain_order=True), cohort.episodes, person
    for shard in ids.to_frame().iter_slices(-(-ids.len() // records.spill.shards)):
        first, last = shard[0, 0], shard[-1, 0]
        stays, episodes, people = (_between(each, first, last) for each in whole)
        events = records.events.filter(pl.col("patient_id").is_between(pl.lit(first), pl.lit(last)))
        tasks.append((events, replace(cohort, stays=stays, episodes=episodes), people, settings))

    def histories() -> Iterator[Histories]:
        with steps("Features", len(tasks)) as done:
            for table, found in workers.each(_from_history, tasks):
                tables.append(table)
                yield found
                done(f"{table.height:,} discharges")

    found = joined(histories(), records.spill.folder)
    return pl.concat(tables, rechunk=True), found


def _between(table: pl.DataFrame, first: str, last: str) -> pl.DataFrame:
    ids = table["patient_id"]
    return table[ids.search_sorted(first, "left") : ids.search_sorted(last, "right")]
