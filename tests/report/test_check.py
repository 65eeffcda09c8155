"""The page on how the data was read."""

import re
from contextlib import nullcontext
from types import SimpleNamespace

import polars as pl
import pytest
from helpers import page_text, stays, subjects, write

from readmit import InputError, api
from readmit.ingest.source import find_source

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def small(tmp_path):
    """Four discharges that can be followed for 30 days, of which one ends in a return."""
    rows = ["A,01-01,01-05,I50.9,ICU", "A,01-20,01-25,J18.9,ICU", "B,01-10,01-12,I50.9,4W", "C,03-01,03-04,I50.9,ICU"]
    results = ["A,2020-01-02,NA,131,mmol/L", "B,2020-01-11,NA,140,mmol/L", "C,2020-03-02,NA,152,mmol/L"]
    folder = write(
        tmp_path / "records",
        admissions=stays(*rows, "D,12-20,12-22,I50.9,ICU", columns="diagnosis,ward"),
        patients="patient_id,sex,death_date,last_name\nA,F,,Quill\nB,M,2020-06-01,Vexley",
        events="patient_id,date,system,code\nA,2020-01-03,atc,C03CA01\nB,2020-01-11,atc,C03CA01",
        measurements="\n".join(["patient_id,date,code,value,unit", *results, "C,2020-03-03,NA,0.14,mol/L"]),
        titles="system,code,title\natc,C03CA01,Furosemide",
    )
    (folder / "study.toml").write_text("[cohort]\nend = 2020-12-31")
    return folder


def test_the_page_shows_columns_rows_tests_codes_months_and_patients(small, tmp_path):
    page = api.check(small, tmp_path / "out")
    text = page_text(page)
    assert (page, page.stat().st_mode & 0o777) == (tmp_path / "out" / "check.html", 0o600)
    for words in (
        "holds patient data",
        "Patients 4 Admissions 5 Index discharges 5 Readmitted in 30 days 25.0%",
        "icu 80% 4w 20%",
        "last_name left out as identifying",
        "admissions.csv 5 5",
        "mmol/L 3 results 131 152 median 140 least 131 greatest 152 mol/L 1 results",
        "Heart failure (I509) 4",
        "Furosemide (C03CA01) 2",
        "Readmitted: A sex F",
        "Index: readmitted after 15 days",
        "Died after a discharge: B",
    ):
        assert words in text
    assert "Quill" not in text
    assert {"2020-01: 33.3%", "2020-01: 3", "2020-02: 0"} <= set(re.findall('title="(.*?)"', page.read_text()))
    assert api.check(small, tmp_path / "out") == page


def test_one_table_has_a_page_too(tmp_path):
    X, y = subjects(200)
    text = page_text(api.check(write(tmp_path, trial=X.hstack(y)) / "trial.csv", tmp_path / "out"))
    assert f"With the event {y['event'].mean():.1%}" in text
    assert "group feature: category" in text


@pytest.mark.parametrize("name", ["hdhi", "mimic-iv-demo", "mimic-iv-demo-omop", "desynpuf-all-claims", "fhir-bulk"])
def test_a_published_format_has_a_page_too(public_data, tmp_path, name):
    text = page_text(api.check(public_data / name, tmp_path / "out"))
    assert all(words in text for words in ("no question is open", "The format's own column", "A few patients"))


def test_when_the_cohort_fails_the_page_has_the_error_and_what_came_before(small, tmp_path):
    with pytest.raises(InputError, match=r"(?s)The cohort is empty.*check\.html"):
        api.check(small, tmp_path / "out", {"cohort": {"index_from": "2020-12-25"}})
    text = page_text(tmp_path / "out" / "check.html")
    assert all(words in text for words in ("The reading stopped", "The cohort is empty", "Furosemide", "By month"))


def test_when_nothing_can_be_read_the_page_has_the_error(tmp_path):
    with pytest.raises(InputError, match="no file or folder"):
        api.check(tmp_path / "nowhere", tmp_path / "out")
    assert "There is no file or folder" in page_text(tmp_path / "out" / "check.html")


@pytest.mark.parametrize("is_open", [True, False])
def test_questions_come_first_and_each_column_has_its_evidence(small, tmp_path, monkeypatch, is_open):
    def table(name, use, *readings):
        sample = pl.read_csv(small / name, infer_schema=False)
        return SimpleNamespace(name=name, use=use, evidence=f"So {use}.", sample=sample, readings=list(readings))

    def records(workers):
        if is_open:
            raise InputError("One question is open.")
        return source.records(workers)

    source = find_source(small)
    question = SimpleNamespace(table="events.csv", text="Which day?", examples=(MARKUP,), lines=lambda: ["a = 1"])
    admit = SimpleNamespace(column="admit", meaning="admit", evidence="It comes first.")
    tables = [table("admissions.csv", "admissions", admit), table("events.csv", "events"), table("titles.csv", "skip")]
    inference = SimpleNamespace(questions=[question] * is_open, tables=tables)
    inferred = SimpleNamespace(study=source.study, inference=inference, is_one_table=False, records=records)
    monkeypatch.setattr("readmit.evaluation.check.find_source", lambda *_: inferred)
    with pytest.raises(InputError, match="One question") if is_open else nullcontext():
        api.check(small, tmp_path / "out")
    text = page_text(tmp_path / "out" / "check.html")
    assert "admit 2020-01-01 2020-01-20 admit It comes first." in text
    assert "titles.csv is not read So skip." in text
    if is_open:
        assert text.index(f"Which day? For example: {MARKUP} a = 1") < text.index("It comes first.")
    else:
        assert "ward ICU 4W feature: category" in text


def test_the_records_text_stays_text_and_the_page_fits_a_phone(small, tmp_path, browser):
    write(
        small,
        admissions=stays(f"{MARKUP},01-01,01-05,{MARKUP},{'w' * 200}", columns=f"site,{MARKUP}"),
        patients=f"patient_id,sex\n{MARKUP},F",
        events=f"patient_id,date,system,code\n{MARKUP},2020-01-03,{MARKUP},{MARKUP}",
        measurements=f"patient_id,date,code,value,unit\n{MARKUP},2020-01-02,{MARKUP},1,{MARKUP}",
    )
    page = browser.new_page(viewport={"width": 360, "height": 800})
    page.goto(api.check(small, tmp_path / "out").as_uri())
    assert page.locator("img, script").count() == 0
    assert MARKUP in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
