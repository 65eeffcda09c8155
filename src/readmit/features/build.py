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
from readmit.features.lab_tests.results import build_results
from readmit.features.spec import FeatureSpec
from readmit.features.timeline import Timeline, build_timeline, in_order
from readmit.runtime.workers import IN_THIS_PROCESS, Workers, steps

PER_ENTRY = {"code": np.int32, "day": np.int32, "known": np.int32, "value": np.float32, "minute": np.int16}


class _Shard(NamedTuple):
    """The records of some of the patients.

    Attributes:
        streams: Their events and their measurements, under those two names.
        people: The row of the patients table for each index discharge.
    """

    streams: dict[str, pl.LazyFrame]
    cohort: Cohort
    people: pl.DataFrame


class _Computed(NamedTuple):
    table: pl.DataFrame
    timeline: Timeline
    results: Timeline | None


def build_inputs(records: Records, cohort: Cohort, spec: FeatureSpec, workers: Workers = IN_THIS_PROCESS) -> Inputs:
    """Computes a row of features for each index discharge. Ignored features that can be computed are included."""
    records = without_ignored_events(records, spec)
    cohort = without_ignored_diagnoses(cohort, spec)
    ids = cohort.indexes.select("patient_id")
    people = records.patients_of(ids)
    is_used = {"events": "events" in spec.timeline_sources, "measurements": bool(spec.definitions.tests)}
    streams = {name: rows for name, rows in records.streams.items() if is_used[name]}
    share_of_patients = ids.n_unique() / cohort.stays["patient_id"].n_unique()
    if share_of_patients < 0.5:  # Otherwise the filter would cost more than it saves.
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
    timeline = build_timeline(shard.streams.get("events"), shard.cohort, spec)
    tests = spec.definitions.tests
    results = build_results(shard.streams.get("measurements"), shard.cohort.indexes, tests) if tests else None
    discharges = Discharges(shard.cohort, shard.people, timeline, results, weather)
    columns: dict[str, pl.Series] = {}
    for block in BLOCKS.values():
        columns |= {column.name: column for column in block.compute(discharges, spec, columns)}
    table = pl.DataFrame([columns[feature.name] for feature in spec if feature.name in columns])
    return _Computed(table, timeline, results)


def _shards(everybody: _Shard, count: int) -> Iterator[_Shard]:
    """Splits the patients into ranges of ids. The cohort is sorted by id, so the shards' rows follow on."""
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
    """Returns the rows for a range of ids, from a table that is sorted by them."""
    ids = table["patient_id"]
    return table[ids.search_sorted(first, "left") : ids.search_sorted(last, "right")]


def _by_shard(tasks: Sequence[tuple[object, ...]], folder: Path, workers: Workers) -> _Computed:
    tables = []
    with steps("Features", len(tasks)) as done:
        timeline, results = _TimelineOnDisk(folder), _TimelineOnDisk(folder)
        for shard in workers.each(_features, tasks):
            tables.append(shard.table)
            timeline.add(shard.timeline)
            if shard.results is not None:
                results.add(shard.results)
            done(f"{shard.table.height:,} discharges")
        return _Computed(pl.concat(tables, rechunk=True), timeline.whole(), results.whole() if results.shards else None)


class _WrittenShard(NamedTuple):
    """Where a shard's entries lie in the files, the names that its code numbers stand for, and its rows' windows."""

    entries: slice
    names: list[str]
    per_row: dict[str, Array]


class _TimelineOnDisk:
    """Joins the shards' timelines in files, which workers can map. The files are removed along with the result."""

    def __init__(self, folder: Path) -> None:
        self.files = {name: folder / uuid4().hex for name in PER_ENTRY}
        self.shards: list[_WrittenShard] = []
        self.are_known_at_once = True
        self.procedures: frozenset[str] = frozenset()

    def add(self, shard: Timeline) -> None:
        windows = shard.windows
        for name, path in self.files.items():
            with path.open("ab") as file:
                file.write(np.ascontiguousarray(getattr(windows, name), PER_ENTRY[name]).data)
        offset = self.shards[-1].entries.stop if self.shards else 0
        per_row = {
            "start": windows.start + offset,
            "end": windows.end + offset,
            "admit": windows.admit,
            "discharge": windows.discharge,
        }
        self.shards.append(_WrittenShard(slice(offset, offset + len(windows.code)), shard.names, per_row))
        self.are_known_at_once &= np.array_equal(windows.known, windows.day)
        self.procedures |= shard.procedures
        self.system_order, self.from_events = shard.system_order, shard.from_events

    def whole(self) -> Timeline:
        arrays = {name: _mapped(path, PER_ENTRY[name]) for name, path in self.files.items()}
        if self.are_known_at_once:
            arrays["known"] = arrays["day"]
        for name in self.shards[0].per_row:
            arrays[name] = np.concatenate([shard.per_row[name] for shard in self.shards])
        names = self._renumber(arrays["code"])
        return replace(Timeline.of(names, self.system_order, self.from_events, **arrays), procedures=self.procedures)

    def _renumber(self, code: Array) -> list[str]:
        """Each shard numbered its own codes. This gives them one numbering, in place, and returns its names."""
        distinct = list({name for shard in self.shards for name in shard.names})
        names = [distinct[i] for i in in_order(distinct, self.system_order)]
        number = {name: i for i, name in enumerate(names)}
        for shard in self.shards:
            new_number = np.array([number[name] for name in shard.names], np.int32)
            code[shard.entries] = new_number[code[shard.entries]]
        return names


def _mapped(path: Path, dtype: type) -> Array:
    """Maps a file as an array, and removes the file once the array is no longer used."""
    whole = np.memmap(path, dtype) if path.stat().st_size else np.zeros(0, dtype)
    weakref.finalize(whole, _remove, path)
    return np.asarray(whole)


def _remove(path: Path) -> None:
    with suppress(OSError):  # It goes with its folder at the latest.
        path.unlink()
