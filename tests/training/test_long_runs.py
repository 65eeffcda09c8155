"""Runs on real Dask processes, and runs that are killed or run out of disk."""

import logging
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import polars as pl
import psutil
import pytest
from clusters import on_three_hosts
from helpers import subjects, write
from polars.testing import assert_frame_equal

import readmit
from readmit import InputError

MODELS, QUICK = "cox,gboost,smtlr:epochs=3", {"report": {"later_period": False, "without_weather": False}}


@pytest.fixture(scope="module")
def alone(hospital, tmp_path_factory):
    return readmit.run(hospital, tmp_path_factory.mktemp("alone") / "run", models=MODELS, folds=3, settings=QUICK)


@pytest.fixture
def trial(tmp_path):
    return write(tmp_path, trial=pl.concat(subjects(400), how="horizontal")) / "trial.csv"


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def on_line(words, act, caplog):
    """Calls `act` when readmit logs a line that has these words."""
    handler = logging.Handler()
    handler.emit = lambda record: words in record.getMessage() and act()
    logging.getLogger("readmit").addHandler(handler)
    try:
        with caplog.at_level("INFO", "readmit"):
            yield
    finally:
        logging.getLogger("readmit").removeHandler(handler)


def assert_same(folder, run, records):
    assert_frame_equal(pl.read_parquet(folder / "predictions.parquet"), run.predictions, rel_tol=1e-9)
    assert_frame_equal(pl.read_csv(folder / "metrics.csv"), run.metrics, rel_tol=1e-6)
    assert readmit.load(folder).predict(records).risk(30) == pytest.approx(run.model.predict(records).risk(30))
    assert [path.name for path in folder.parent.iterdir()] == ["run"]


IN_SMALL_PIECES = """
from readmit import cli
from readmit.core import spill
from readmit.ingest.parsing import files
spill.MOST_ROWS_IN_MEMORY, files.GROUP_BYTES = 30_000, 1000
cli.main()
"""


def test_three_hosts_give_the_same_results_though_workers_are_killed(hospital, alone, tmp_path):
    records = shutil.copytree(hospital, tmp_path / "records", ignore=shutil.ignore_patterns("events.*"))
    for number, part in enumerate(pl.read_csv(hospital / "events.csv").iter_slices(30_000)):
        write(records / "events", **{str(number): part})
    arguments = "run", "records", "--out", "out/run", "--models", MODELS, "--folds", "3"
    arguments += ("--set", "report.later_period=false", "--set", "report.without_weather=false")
    with on_three_hosts(tmp_path) as cluster:
        line = ["-c", IN_SMALL_PIECES, *arguments, "--scheduler", cluster.address]
        run, said = cluster.start(0, *line, cwd=tmp_path, stderr=subprocess.PIPE), ""
        for line in run.stderr:
            said += line
            for words, worker in zip(("Reading events 1/", "Training 4/9"), cluster.workers, strict=False):
                if words in line:
                    worker.kill()
        assert run.wait() == 0, said
        assert [each.poll() for each in cluster.workers] == [-signal.SIGKILL, -signal.SIGKILL, None]
    assert all(words in said for words in ("Workers: 3", "Reading events 5/", "Features 3/"))
    assert "without a worker" not in said
    assert "P000" not in (tmp_path / "dask.log").read_text()
    assert_same(tmp_path / "out" / "run", alone, hospital)


def test_local_workers_give_the_same_results_without_dask(hospital, alone, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "readmit.runtime.cluster", None)
    readmit.run(hospital, tmp_path / "run", models=MODELS, folds=3, settings=QUICK, workers=2)
    assert_same(tmp_path / "run", alone, hospital)


def test_local_workers_listen_nowhere_and_pass_errors_on(trial, tmp_path):
    command = "readmit", "run", trial, "--out", tmp_path / "run", "--workers", 2, "--models", "km,deepsurv"
    with started(*command, "--device", "cuda", stderr=subprocess.PIPE, env={"CUDA_VISIBLE_DEVICES": ""}) as run:
        assert any("rows of" in line for line in run.stderr)
        processes = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        connections = [connection for each in processes for connection in each.net_connections()]
        said = run.stderr.read()
        assert run.wait() == 2
    assert (len(processes) > 2, connections) == (True, [])
    assert "Error: There is no GPU" in said
    assert "Traceback" not in said
    assert "Warning" not in said


def test_a_worker_of_the_users_own_pool_runs_alone(trial, tmp_path, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert readmit.run(trial, tmp_path / "run", models="km", workers=2).report.exists()


@pytest.mark.parametrize("workers", [0, -1])
def test_fewer_than_one_worker_is_refused(trial, tmp_path, workers):
    with pytest.raises(InputError, match="one worker or more"):
        readmit.run(trial, tmp_path / "run", workers=workers)


def test_a_scheduler_beyond_loopback_needs_encryption(trial, tmp_path, monkeypatch):
    monkeypatch.setattr("readmit.runtime.cluster.Client", None)
    with pytest.raises(InputError, match="not encrypted"):
        readmit.run(trial, tmp_path / "run", scheduler="tcp://scheduler.invalid:8786")


def test_a_killed_run_resumes_to_the_same_result(hospital, alone, tmp_path, command):
    arguments = "run", hospital, "--out", tmp_path / "run", "--models", MODELS, "--folds", 3
    arguments += ("--set", "report.later_period=false", "--set", "report.without_weather=false")
    with started("readmit", *arguments, stderr=subprocess.PIPE) as run:
        assert any("Training 6/9" in line for line in run.stderr)
        run.send_signal(signal.SIGSTOP)
        assert "Another command is writing" in command(*arguments).err
    assert not (tmp_path / "run").exists()
    assert command(*arguments).err.count("kept from an earlier run") >= 6
    assert_same(tmp_path / "run", alone, hospital)


@pytest.mark.parametrize(
    ("change", "reused"), [("nothing", 5), ("a cell", 0), ("a setting", 0), ("the seed", 0), ("the code", 0)]
)
def test_folds_are_reused_only_if_everything_matches(trial, tmp_path, monkeypatch, caplog, change, reused):
    def interrupt():
        raise KeyboardInterrupt

    with on_line("on every row", interrupt, caplog), pytest.raises(KeyboardInterrupt):
        readmit.run(trial, tmp_path / "run", models="cox")
    if change == "a cell":
        pl.read_csv(trial).with_columns(pl.col("b") + (pl.int_range(pl.len()) == 7) / 1000).write_csv(trial)
    if change == "the code":
        monkeypatch.setattr("readmit.training.resume.code_stamp", lambda: "newer")
    settings = {"a setting": {"models": {"cox": {"penalty": 2}}}, "the seed": {"run": {"seed": 1}}}.get(change)
    with caplog.at_level("INFO", "readmit"):
        readmit.run(trial, tmp_path / "run", models="cox", settings=settings)
    assert caplog.text.count("kept from an earlier run") == reused


@pytest.mark.parametrize("room", [500, 4_500, 7_000, 40_000])
def test_a_full_disk_is_one_clear_error_and_leaves_the_earlier_run(trial, tmp_path, command, room):
    arguments = "run", trial, "--out", tmp_path / "run", "--models"
    command(*arguments, "km")
    before = {path: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        result = command(*arguments, "km:seed=1")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status == 2
    assert "free space on the disk" in result.err
    assert before == {path: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("job", "stop"),
    [
        (("run", "--workers", 2, "--models", "km,deepsurv"), signal.SIGINT),
        (("replicate", "emaxsurv", "--workers", 2), signal.SIGKILL),
    ],
)
def test_a_stopped_command_leaves_no_process_or_traceback(trial, tmp_path, job, stop):
    arguments = "readmit", *job, trial, "--out", tmp_path / "run"
    with started(*arguments, stderr=subprocess.PIPE, start_new_session=True) as run:
        assert any(" 2/" in line for line in run.stderr)
        children = psutil.Process(run.pid).children(recursive=True)
        (os.killpg if stop == signal.SIGINT else os.kill)(run.pid, stop)  # Ctrl-C reaches the whole group.
        said = run.communicate(timeout=60)[1]  # The pipe stays open while any of them lives.
    assert children
    assert "Traceback" not in said
