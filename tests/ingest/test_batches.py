"""Records too long for memory, at a small scale: batches of 5,000 rows, and shards of 20,000 events."""

import gc
import os
import tempfile
from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import stays, write
from polars.testing import assert_frame_equal

import readmit
from readmit import InputError, api
from readmit.api._cohort import prepared_by
from readmit.runtime.workers import Workers


@pytest.fixture
def little_memory(monkeypatch):
    def shrink(batch=5000, held=20_000):
        monkeypatch.setattr("readmit.ingest.parsing.parts.BATCH_ROWS", batch)
        monkeypatch.setattr("readmit.core.spill.MOST_ROWS_IN_MEMORY", held)

    return shrink


def timeline(data):
    history = data.X.timeline
    rows = map(history.entries, range(len(data.X)))
    return [[(history.names[code], ago) for code, ago, _ in zip(*entries, strict=True)] for entries in rows]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_shards_give_the_same_cohort_and_histories(hospital, tmp_path, little_memory, suffix, caplog):
    tables = {name: pl.read_csv(hospital / f"{name}.csv") for name in ("admissions", "patients", "weather")}
    tables["measurements"] = pl.read_csv(hospital / "measurements.csv", infer_schema=False).reverse()
    events = pl.read_csv(hospital / "events.csv", try_parse_dates=True).sample(fraction=1, shuffle=True, seed=0)
    row = pl.int_range(pl.len())
    events = events.with_columns(
        patient_id=pl.when(row % 501 > 0).then("patient_id").otherwise(pl.format(" {} ", "patient_id")),
        code=pl.when(row % 997 > 0).then("code"),
        known=pl.when(row % 7 == 0).then(pl.col("date") + pl.duration(days=9)),
    )
    folder = write(tmp_path / "records", **tables)
    getattr(events, f"write_{suffix}")(folder / f"events.{suffix}")
    whole = readmit.prepare(folder)
    little_memory()
    with caplog.at_level("INFO", "readmit"):
        sharded = readmit.prepare(folder)
    assert "Features 5/" in caplog.text
    assert_frame_equal(sharded.table(), whole.table(), check_exact=True)
    assert timeline(sharded) == timeline(whole)
    assert sharded.log.notes == whole.log.notes
    assert_frame_equal(sharded.log.set_aside, whole.log.set_aside)


def test_a_table_in_many_files_is_read_by_workers_with_the_same_result(hospital, tmp_path, monkeypatch, caplog):
    folder = write(tmp_path, **{name: pl.read_csv(hospital / f"{name}.csv") for name in ("admissions", "patients")})
    for name in ("events", "measurements"):
        rows = pl.read_csv(hospital / f"{name}.csv", infer_schema=False)
        rows = rows.with_columns(code=pl.when(pl.int_range(pl.len()) % 997 > 0).then("code"))
        for number, part in enumerate(rows.iter_slices(rows.height // 4 + 1)):
            write(folder / name, **{str(number): part.rename(str.upper) if number == 2 else part})
    settings = {"events": {"where": "system <> 'atc'"}}
    whole = readmit.prepare(folder, settings)
    monkeypatch.setattr("readmit.ingest.parsing.files.GROUP_BYTES", 1000)
    with caplog.at_level("INFO", "readmit"):
        shared = api.write_cohort(folder, tmp_path / "out" / "cohort.parquet", settings)
    assert "Reading events 3/3" in caplog.text
    assert_frame_equal(shared.table(), whole.table(), check_exact=True)
    assert (shared.log.notes, shared.origin.schema) == (whole.log.notes, whole.origin.schema)
    assert_frame_equal(shared.log.set_aside, whole.log.set_aside)
    assert_frame_equal(shared.log.accounts(), whole.log.accounts())

    class WithAnotherCopy(Workers):
        def start(self, function, *arguments):
            os.utime(folder / "events" / "1.csv", (0, 0))
            return super().start(function, *arguments)

    with caplog.at_level("INFO", "readmit"):
        assert_frame_equal(prepared_by(folder, settings, WithAnotherCopy()).table(), whole.table())
    assert caplog.text.count("without a worker") == 1

    pl.read_csv(folder / "events" / "3.csv").rename({"code": "kode"}).write_csv(folder / "events" / "3.csv")
    with pytest.raises(InputError, match=r"3\.csv has no column 'code'"):
        readmit.prepare(folder, settings)


def test_scoring_by_shard_gives_the_same_and_leaves_no_file(
    hospital, finished_run, tmp_path, little_memory, monkeypatch
):
    def scored():
        calls = api.worklist(finished_run.folder, hospital, tmp_path / "calls.csv").top(20)
        return calls, finished_run.model.predict(hospital).risk(30)

    calls, risks = scored()
    little_memory()
    monkeypatch.setattr("readmit.models.base.ROWS_AT_ONCE", 500)
    monkeypatch.setattr(tempfile, "tempdir", str(write(tmp_path / "temporary")))
    again = scored()
    assert_frame_equal(again[0], calls)
    np.testing.assert_allclose(again[1], risks, rtol=1e-12)
    gc.collect()
    assert not list((tmp_path / "temporary").iterdir())


def with_dates(folder, *dates):
    events = pl.DataFrame({"patient_id": "A", "date": dates, "system": "x", "code": map(str, range(len(dates)))})
    return readmit.prepare(write(folder, admissions=stays("A,12-01,12-05", "A,12-20,12-22"), events=events))


def test_the_order_of_day_and_month_holds_for_later_batches(tmp_path, little_memory):
    little_memory(batch=2, held=2)
    history = dict(timeline(with_dates(tmp_path, "25/01/2020", *["03/04/2020"] * 6))[0])
    assert history["x:6"] == (date(2020, 12, 5) - date(2020, 4, 3)).days


def test_batches_that_disagree_on_that_order_are_refused(tmp_path, little_memory):
    little_memory(batch=2, held=2)
    with pytest.raises(InputError, match=r"01/25/2020 is not written day first"):
        with_dates(tmp_path, *["25/01/2020"] * 4, *["01/25/2020"] * 2)


def test_a_first_batch_of_one_day_does_not_settle_that_the_year_comes_last(tmp_path, little_memory):
    little_memory(batch=2, held=2)
    with pytest.raises(InputError, match=r"19-03-15 can be read in more than one order"):
        with_dates(tmp_path, *["19-03-15"] * 4, "19-04-02", "20-01-20")
