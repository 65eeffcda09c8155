"""Computing the features of a spec. Training and scoring both call `build_inputs`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from readmit.cohort import Cohort
from readmit.core.records import Records
from readmit.features.blocks import BLOCKS
from readmit.features.blocks.base import Discharges
from readmit.features.inputs import Inputs
from readmit.features.shards import joined
from readmit.features.spec import FeatureSpec
from readmit.features.timeline import Timeline, build_timeline
from readmit.runtime.progress import steps
from readmit.runtime.workers import HERE, Workers


def build_inputs(records: Records, cohort: Cohort, spec: FeatureSpec, workers: Workers = HERE) -> Inputs:
    """A row for each of the cohort's indexes. The ignored features that can be computed are among its columns."""
    ids = cohort.indexes.select("patient_id")
    people = ids.join(records.patients, on="patient_id", how="left", maintain_order="left")
    events = records.events if "events" in spec.timeline_sources else None
    share_of_patients = ids.n_unique() / cohort.stays["patient_id"].n_unique()
    if events is not None and share_of_patients < 0.5:
        events = events.filter(pl.col("patient_id").is_in(ids["patient_id"].unique().implode()))
    if records.spill and events is not None:
        shards = math.ceil(records.spill.shards * share_of_patients)
        tasks = [(*shard, records.weather, spec) for shard in _shards(events, cohort, people, shards)]
        table, timeline = _by_shard(tasks, records, workers)
    else:
        table, timeline = _features(events, cohort, people, records.weather, spec)
    return Inputs(table, ids["patient_id"].rle_id().to_numpy(), spec, timeline)


def _features(
    events: pl.LazyFrame | None, cohort: Cohort, people: pl.DataFrame, weather: pl.DataFrame | None, spec: FeatureSpec
) -> tuple[pl.DataFrame, Timeline]:
    discharges = Discharges(cohort, people, build_timeline(events, cohort, spec), weather)
    columns: dict[str, pl.Series] = {}
    for block in BLOCKS.values():
        columns |= {column.name: column for column in block.compute(discharges, spec, columns)}
    return pl.DataFrame([columns[feature.name] for feature in spec if feature.name in columns]), discharges.timeline


def _shards(
    events: pl.LazyFrame, cohort: Cohort, people: pl.DataFrame, count: int
) -> Iterator[tuple[pl.LazyFrame, Cohort, pl.DataFrame]]:
    """The same for one run of patient ids at a time. The cohort is in that order, so the parts follow on."""
    ids = people.select("patient_id").unique(maintain_order=True)
    stays = cohort.stays.sort("patient_id", maintain_order=True)
    for shard in ids.iter_slices(math.ceil(ids.height / count)):
        first, last = shard[0, 0], shard[-1, 0]
        yield (
            events.filter(pl.col("patient_id").is_between(pl.lit(first), pl.lit(last))),
            replace(cohort, stays=_between(stays, first, last), episodes=_between(cohort.episodes, first, last)),
            _between(people, first, last),
        )


def _between(table: pl.DataFrame, first: str, last: str) -> pl.DataFrame:
    ids = table["patient_id"]
    return table[ids.search_sorted(first, "left") : ids.search_sorted(last, "right")]


def _by_shard(tasks: Sequence[tuple[object, ...]], records: Records, workers: Workers) -> tuple[pl.DataFrame, Timeline]:
    assert records.spill
    tables = []

    def timelines() -> Iterator[Timeline]:
        with steps("Features", len(tasks)) as done:
            for table, timeline in workers.each(_features, tasks):
                tables.append(table)
                yield timeline
                done(f"{table.height:,} discharges")

    whole = joined(timelines(), records.spill.folder)
    return pl.concat(tables, rechunk=True), whole
