import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
from helpers import page_text, stays, write

from readmit import api

DOCS = Path(__file__).parents[1] / "docs"


def test_the_tutorials_commands_work_and_print_what_it_shows(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    monkeypatch.setattr("readmit.serve.live.Live.watch", lambda _: None)
    tutorial, printed = (DOCS / "tutorial.md").read_text(encoding="utf-8"), ""
    quicker = {"run": ["--folds", 2], "serve": ["--port", 0]}
    for line in re.findall(r"```sh\nreadmit (.*)\n```", tutorial):
        result = command(*(arguments := shlex.split(line)), *quicker.get(arguments[0], ()))
        assert result.status == 0, result.err
        printed += result.out
    assert re.search(r"(?s)```text\n(.*?)```", tutorial)[1] in printed
    assert "Token" in printed
    assert set(re.search(r"(?s)```toml\n(.*?)```", tutorial)[1].splitlines()) <= set(
        Path("export", "study.toml").read_text(encoding="utf-8").splitlines()
    )


def test_the_demo_leaves_a_run_and_a_store_with_calls_in_it(tmp_path, monkeypatch):
    monkeypatch.setattr("readmit.training.train._offered_models", lambda data: ["cox"])
    run = api.demo(tmp_path / "demo", patients=500)
    api.worklist(run.folder, run.folder / "records", tmp_path / "list.csv")
    api.impact(run.folder, run.folder / "records", tmp_path / "impact")
    assert "Simulated records" in page_text(run.report)
    assert pl.read_csv(tmp_path / "impact" / "programme.csv")["attempts"].sum() > 0


def test_each_step_in_the_architecture_names_files_that_hold_its_functions():
    source, page = DOCS.parent / "src" / "readmit", (DOCS / "architecture.md").read_text(encoding="utf-8")
    for path in re.findall(r"`(\w+/[\w/]+\.py)`", page):
        assert (source / path).exists() or (DOCS.parent / path).exists(), path
    steps = re.findall(r"(?m)^\| \d+\. .*\| (.*) \| (.*) \|$", page)
    assert len(steps) > 20
    for functions, files in steps:
        code = "".join((source / path).read_text(encoding="utf-8") for path in re.findall(r"`(.*?)`", files))
        for name in re.findall(r"`(?:\w+\.)?(\w+)`", functions):
            assert f"{name}(" in code, name


def test_a_console_that_lacks_a_letter_does_not_stop_a_command(tmp_path):
    records = write(tmp_path / "記録", admissions=stays("A,01-01,01-05", "A,02-01,02-05"))
    line = [sys.executable, "-m", "readmit", "cohort", records, "--out", records / "cohort.parquet"]
    done = subprocess.run(line, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert (done.returncode, b"Cohort: " in done.stdout) == (0, True)
