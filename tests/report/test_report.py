import re

import numpy as np
import polars as pl
import pytest
from helpers import page_text, subjects, write

import readmit
from readmit.metrics import aalen_johansen


def test_the_first_screen_answers_the_committee(finished_run):
    page, cohort = page_text(finished_run.report), finished_run.cohort
    assert f"{cohort.height:,} discharges of {cohort['patient_id'].n_unique():,} patients" in page
    assert f"{aalen_johansen(cohort['time'], cohort['event']).risk(30)[0]:.1%} were readmitted within 30 days" in page
    assert "Simulated records" in page
    assert "P0000" not in page
    assert page.count("Left to the authors") >= 5


def test_tables_and_figures_are_files_too(finished_run):
    names = {path.name for path in finished_run.folder.glob("*/*")}
    assert {
        "calibration.svg",
        "decision-curve.png",
        "table-1.csv",
        "later.csv",
        "weather.csv",
        "late-coding.csv",
    } <= names


def test_a_group_that_the_model_fails_is_named_and_a_tiny_one_is_not(tmp_path):
    X, y = subjects(3000)
    X = X.with_columns(clinic=pl.when(pl.int_range(3000) < 4).then(pl.lit("Dr Rare")).otherwise("group")).drop("group")
    settings = {"features": {"ignore": "clinic"}, "report": {"subgroups": "clinic"}}
    run = readmit.run(
        write(tmp_path, trial=X.hstack(y)) / "trial.csv", tmp_path / "run", models="cox", settings=settings
    )
    assert "clinic low: risks too high" in page_text(run.report)
    assert "dr rare" not in page_text(run.report).lower()
    sizes = pl.read_csv(run.folder / "tables" / "subgroups.csv")["Rows"].to_list()
    assert sizes[-1] is None
    assert all(size % 10 == 0 for size in sizes[:-1])


@pytest.mark.parametrize(("unit", "advice"), [(1, None), (100, "15000")])
def test_a_horizon_before_nearly_all_events_gets_another_suggested(tmp_path, unit, advice):
    table = pl.DataFrame({"x": np.random.default_rng(0).normal(size=300), "time": np.arange(1, 301) * unit})
    table = table.with_columns(event=pl.int_range(300) % 2).sample(fraction=1, shuffle=True, seed=0)
    page = page_text(readmit.run(write(tmp_path, trial=table) / "trial.csv", tmp_path / "run", models="cox").report)
    assert re.findall(r"Run again with --horizon ([\d.]+)", page) == ([advice] if advice else [])


def test_in_a_browser_it_asks_for_nothing_and_shows_names_as_text(browser, tmp_path):
    X, y = subjects(400)
    name = "<script>alert(1)</script> $x$"
    run = readmit.run(
        write(tmp_path, trial=X.rename({"a": name}).hstack(y)) / "trial.csv", tmp_path / "run", models="cox"
    )
    page, seen = browser.new_page(), []
    page.on("request", lambda request: seen.append(request.url))
    page.on("dialog", lambda dialog: seen.append(dialog.message))
    page.goto(run.report.as_uri())
    assert seen == [run.report.as_uri()]
    assert page.locator("script").count() == 0
    assert page.get_by_role("cell", name=name).is_visible()
    for width in (1200, 700):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()
