"""Computing the features of a spec, a shard at a time if need be. Training and scoring both call `build_inputs`."""

import math
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import polars as pl

from readmit.cohort import Cohort
from readmit.core.arrays import Array
from readmit.core.records import Records
from readmit.features.blocks import BLOCKS
from readmit.features.blocks.base import Discharges
from readmit.features.ignored_codes import without_ignored_diagnoses, without_ignored_events
from readmit.features.inputs import Inputs
from readmit.features.results import build_results
from readmit.features.spec import FeatureSpec
from readmit.features.timeline import Timeline, build_timeline, in_order
from readmit.runtime.workers import HERE, Workers, steps

PER_ENTRY = {"code": np.int32, "day": np.int32, "known": np.int32, "value": np.float32, "minute": np.int16}


class _Shard(NamedTuple):
    """Some patients' events and measurements by name, their episodes, and each index's row of the patients table."""

    streams: dict[str, pl.LazyFrame]
    cohort: Cohort
    people: pl.DataFrame


class _Computed(NamedTuple):
    table: pl.DataFrame
    timeline: Timeline
    results: Timeline | None


def build_inputs(records: Records, cohort: Cohort, spec: FeatureSpec, workers: Workers = HERE) -> Inputs:
    """A row for each of the cohort's indexes. The ignored features that can be computed are among its columns."""
    records, cohort = without_ignored_events(records, spec), without_ignored_diagnoses(cohort, spec)
    ids = cohort.indexes.select("patient_id")
    people = ids.join(records.patients, on="patient_id", how="left", maintain_order="left")
    is_used = {"events": "events" in spec.timeline_sources, "measurements": bool(spec.definitions.tests)}
    streams = {name: rows for name, rows in records.streams.items() if is_used[name]}
    share_of_patients = ids.n_unique() / cohort.stays["patient_id"].n_unique()
    if share_of_patients < 0.5:
        streams = _filtered(streams, pl.col("patient_id").is_in(ids["patient_id"].unique().implode()))
    everybody = _Shard(streams, cohort, people)
    if records.spills and streams:
        count = math.ceil(sum(spill.shards for spill in records.spills) * share_of_patients)
        tasks = [(shard, records.weather, spec) for shard in _shards(everybody, count)]
        computed = _by_shard(tasks, records.spills[0].folder, workers)
    else:
        computed = _features(everybody, records.weather, spec)
    return Inputs(computed.table, ids["patient_id"].rle_id().to_numpy(), spec, computed.timeline, computed.results)


def _features(shard: _Shard, weather: pl.DataFrame | None, spec: FeatureSpec) -> _Computed:
    timeline, tests = build_timeline(shard.streams.get("events"), shard.cohort, spec), spec.definitions.tests
    results = build_results(shard.streams.get("measurements"), shard.cohort.indexes, tests) if tests else None
    discharges = Discharges(shard.cohort, shard.people, timeline, results, weather)
    columns: dict[str, pl.Series] = {}
    for block in BLOCKS.values():
        columns |= {column.name: column for column in block.compute(discharges, spec, columns)}
    table = pl.DataFrame([columns[feature.name] for feature in spec if feature.name in columns])
    return _Computed(table, timeline, results)


def _shards(everybody: _Shard, count: int) -> Iterator[_Shard]:
    """One run of patient ids at a time. The cohort is in that order, so the parts follow on."""
    streams, cohort, people = everybody
    ids = people.select("patient_id").unique(maintain_order=True)
    stays = cohort.stays.sort("patient_id", maintain_order=True)
    for shard in ids.iter_slices(math.ceil(ids.height / count)):
        first, last = shard[0, 0], shard[-1, 0]
        yield _Shard(
            _filtered(streams, pl.col("patient_id").is_between(pl.lit(first), pl.lit(last))),
            replace(cohort, stays=_between(stays, first, last), episodes=_between(cohort.episodes, first, last)),
            _between(people, first, last),
        )


def _filtered(streams: dict[str, pl.LazyFrame], test: pl.Expr) -> dict[str, pl.LazyFrame]:
    return {name: rows.filter(test) for name, rows in streams.items()}


def _between(table: pl.DataFrame, first: str, last: str) -> pl.DataFrame:
    ids = table["patient_id"]
    return table[ids.search_sorted(first, "left") : ids.search_sorted(last, "right")]


def _by_shard(tasks: Sequence[tuple[object, ...]], folder: Path, workers: Workers) -> _Computed:
    tables = []
    with steps("Features", len(tasks)) as done:
        timeline, results = JoinedTimeline(folder), JoinedTimeline(folder)
        for shard in workers.each(_features, tasks):
            tables.append(shard.table)
            timeline.add(shard.timeline)
            if shard.results is not None:
                results.add(shard.results)
            done(f"{shard.table.height:,} discharges")
        return _Computed(pl.concat(tables, rechunk=True), timeline.whole(), results.whole() if results.rows else None)


class JoinedTimeline:
    """Takes one shard after another. Workers map the same files, which go when the result does."""

    def __init__(self, folder: Path) -> None:
        self.files = {name: folder / uuid4().hex for name in PER_ENTRY}
        self.are_known_at_once = True
        self.names_by_span: list[tuple[slice, list[str]]] = []
        self.rows: list[tuple[Array, ...]] = []
        self.procedures: frozenset[str] = frozenset()
        self.written = 0

    def add(self, shard: Timeline) -> None:
        windows, written = shard.windows, self.written
        for name, path in self.files.items():
            with path.open("ab") as file:
                file.write(np.ascontiguousarray(getattr(windows, name), PER_ENTRY[name]).data)
        self.are_known_at_once &= np.array_equal(windows.known, windows.day)
        self.written += len(windows.code)
        self.names_by_span.append((slice(written, self.written), shard.names))
        self.rows.append((windows.start + written, windows.end + written, windows.admit, windows.discharge))
        self.procedures |= shard.procedures
        self.system_order, self.from_events = shard.system_order, shard.from_events

    def whole(self) -> Timeline:
        arrays = {name: _mapped(path, PER_ENTRY[name]) for name, path in self.files.items()}
        if self.are_known_at_once:
            arrays["known"] = arrays["day"]
        # Each shard numbered its own codes.
        distinct = list({name for _, own in self.names_by_span for name in own})
        names = [distinct[i] for i in in_order(distinct, self.system_order)]
        number = {name: i for i, name in enumerate(names)}
        for span, own in self.names_by_span:
            arrays["code"][span] = np.array([number[name] for name in own], np.int32)[arrays["code"][span]]
        by_row = map(np.concatenate, zip(*self.rows, strict=True))
        arrays |= dict(zip(("start", "end", "admit", "discharge"), by_row, strict=True))
        return replace(Timeline.of(names, self.system_order, self.from_events, **arrays), procedures=self.procedures)


def _mapped(path: Path, dtype: type) -> Array:
    whole = np.memmap(path, dtype) if path.stat().st_size else np.zeros(0, dtype)
    weakref.finalize(whole, _remove, path)
    return np.asarray(whole)


def _remove(path: Path) -> None:
    with suppress(OSError):  # It goes with its folder at the latest.
        path.unlink()
