"""A reading is proved, or it is a question that stops every command until it is answered."""

import re
import sys
import tomllib
from io import StringIO

import numpy as np
import polars as pl
import pytest
from helpers import cohort, outcomes, stays, tables_of, write
from polars.testing import assert_frame_equal

import readmit
from readmit import InputError, api

END = {"cohort": {"end": "2020-12-31"}}
EITHER_ORDER = "patient_id,admit,discharge\nA,1/2/2020,3/2/2020\nA,1/3/2020,4/3/2020"
IN_FEBRUARY_AND_MARCH = [("A", "02-03", 27, 1), ("A", "03-04", 302, 0)]


@pytest.fixture(scope="module")
def tables(hospital):
    """The first 500 patients, with little more than the columns that make a cohort."""
    tables, are_first = tables_of(hospital), pl.col("patient_id") <= "P0000500"
    return {
        "admissions": tables["admissions"].filter(are_first)["patient_id", "admit", "discharge", "disposition"],
        "patients": tables["patients"].filter(are_first)["patient_id", "sex", "birth_date"],
    }


@pytest.fixture(scope="module")
def plain(tables):
    return readmit.prepare(tables).table()


def drawn(choices, rows):
    return pl.Series(np.random.default_rng(0).choice(list(choices), rows))


def days_after(column, days):
    return pl.col(column).str.to_date() + pl.duration(days=days)


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("weight", [f"{tenths / 10}" for tenths in range(450, 1300)]),
        ("birth_weight", [str(grams) for grams in range(2500, 4500)]),
        ("bed", [f"{ward}{bed}" for ward in "ABCDE" for bed in range(10, 40)]),
        ("practice", [f"{area}8{number:04}" for area in "EGM" for number in range(1001, 1030)]),
    ],
)
def test_a_column_that_only_looks_like_codes_is_not_the_diagnosis(tables, tmp_path, header, values):
    admissions = tables["admissions"].with_columns(drawn(values, tables["admissions"].height).alias(header))
    data = readmit.prepare(write(tmp_path, admissions=admissions))
    assert "diagnosis" not in data.table()
    assert not [name for name in data.X.timeline.names if name.startswith("icd")]


def test_true_diagnoses_are_found_under_any_header(hospital, tmp_path):
    admissions = tables_of(hospital)["admissions"]["patient_id", "admit", "discharge", "diagnosis"]
    found = readmit.prepare(write(tmp_path, admissions=admissions.rename({"diagnosis": "f17"}))).table()
    assert_frame_equal(found, readmit.prepare({"admissions": admissions}).table())


def with_a_later_date(tables, header):
    """A fifth of the patients have it, a month after their last stay, as they might a death."""
    alive = tables["admissions"].filter((pl.col("disposition") != "died").all().over("patient_id"))
    later = alive.group_by("patient_id").agg(days_after("discharge", 30).max().alias(header)).sort("patient_id")
    return tables | {"patients": tables["patients"].join(later.gather_every(5), on="patient_id", how="left")}


def test_an_appointment_is_not_a_death(tables, plain, tmp_path):
    table = readmit.prepare(write(tmp_path, **with_a_later_date(tables, "Next Appointment"))).table()
    assert_frame_equal(table["patient_id", "time", "event"], plain["patient_id", "time", "event"])


def test_a_date_that_could_be_a_death_or_an_appointment_is_asked_about(tables, tmp_path):
    path, questions = api.init(write(tmp_path, **with_a_later_date(tables, "dt3")))
    assert ["dt3" in question and "death" in question for question in questions] == [True]
    assert "death_date" not in tomllib.loads(path.read_text())["patients"][0].get("columns", {})


@pytest.mark.parametrize("header", ["cd4", "CD4 count", "cd4_cd8_ratio"])
def test_a_count_of_cells_stays_a_number(tmp_path, header):
    counts = [250 + 7 * i for i in range(60)]
    admissions = stays(*(f"P{i:02},03-01,03-05,{count}" for i, count in enumerate(counts)), columns=header)
    assert cohort(tmp_path, admissions)[header].to_list() == counts


@pytest.mark.parametrize(("name", "out"), [("cohort", "cohort.csv"), ("run", "run")])
def test_an_open_question_stops_a_command_before_it_writes(tmp_path, command, name, out):
    result = command(name, write(tmp_path / "records", admissions=EITHER_ORDER), "--out", tmp_path / out)
    assert result.status == 2
    assert 'admissions.date_order = "dmy"' in " ".join(result.err.split())
    assert not (tmp_path / out).exists()


def test_without_a_terminal_init_writes_its_questions_and_the_answer_there_settles_them(tmp_path, command):
    result = command("init", write(tmp_path, admissions=EITHER_ORDER))
    assert (result.status, result.out.count("To settle")) == (0, 1)
    with pytest.raises(InputError, match="date_order"):
        readmit.prepare(tmp_path, END)
    toml = tmp_path / "study.toml"
    toml.write_text(toml.read_text().replace('# date_order = "dmy"', 'date_order = "dmy"'))
    assert outcomes(readmit.prepare(tmp_path, END).table()) == IN_FEBRUARY_AND_MARCH


def test_init_asks_one_question_at_a_time_and_keeps_the_answers(tmp_path):
    admissions = "patient_id,admit,discharge,disposition\nA,1/2/2020,3/2/2020,Q1\nA,1/3/2020,4/3/2020,Q2"
    answers, asked = {"date_order": "dmy", "dispositions": {"Q1": "home", "Q2": "died"}}, []

    def ask(question):
        asked.append(question.setting)
        return answers[question.setting]

    assert api.init(write(tmp_path, admissions=admissions), ask=ask)[1] == []
    assert asked == ["date_order", "dispositions"]
    assert outcomes(readmit.prepare(tmp_path, END).table()) == [("A", "02-03", 27, 1)]


def test_dates_that_too_few_rows_suggest_are_asked_about(tmp_path):
    rows = "patient_id,a,b,c\nA,2020-03-01,2020-03-05,K1\nA,2020-04-01,2020-04-03,K2"
    with pytest.raises(InputError, match=r'admissions\.columns\.admit = "a"'):
        cohort(tmp_path, rows)


def test_an_answer_that_is_no_choice_is_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(InputError, match=r"'soon' is no answer.*dmy"):
        api.init(write(tmp_path, admissions=EITHER_ORDER), ask=lambda question: "soon")
    assert [path.name for path in tmp_path.iterdir()] == ["admissions.csv"]


def test_at_a_terminal_init_shows_examples_and_takes_no_default(tmp_path, command, monkeypatch):
    class Terminal(StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdin", Terminal("\nperhaps\ndmy\n"))
    result = command("init", write(tmp_path, admissions=EITHER_ORDER))
    assert (result.status, "To settle" in result.out) == (0, False)
    assert re.search(r"\d/\d/2020", result.out)
    assert outcomes(readmit.prepare(tmp_path, END).table()) == IN_FEBRUARY_AND_MARCH


@pytest.mark.parametrize(
    "rows",
    [
        "patient_id,date,icd10\nA,2020-02-01,I50.9",
        "patient_id,date,test,value,unit\nA,2020-03-04,Sodium,131,mmol/L",
        "patient_id,date of death\nA,2020-04-01",
        "patient_id,admit,discharge\nA,2020-03-15,2020-03-18",
    ],
    ids=["diagnoses", "results", "deaths", "stays"],
)
def test_a_table_that_the_settings_leave_unused_is_a_question_until_it_is_skipped(tmp_path, rows):
    write(tmp_path, ours=stays("A,03-01,03-05"), more=rows)
    named = END | {"admissions": {"file": "ours.csv"}}
    with pytest.raises(InputError, match=r'(?s)In more\.csv: what is this table.*skip = \["more\.csv"\]'):
        readmit.prepare(tmp_path, named)
    data = readmit.prepare(tmp_path, named | {"skip": "more.csv"})
    assert outcomes(data.table()) == [("A", "03-05", 301, 0)]
    assert ("more.csv", "not read", None) in data.log.accounts().rows()


def test_skip_as_an_answer_to_init_holds_for_later_commands(tmp_path):
    write(tmp_path, admissions=stays("A,03-01,03-05"), more="MRN,Adm Date,Dis Date\nA,2020-03-15,2020-03-18")
    path, questions = api.init(tmp_path, ask=lambda question: "skip")
    assert (tomllib.loads(path.read_text())["skip"], questions) == (["more.csv"], [])
    assert outcomes(readmit.prepare(tmp_path, END).table()) == [("A", "03-05", 301, 0)]


@pytest.mark.parametrize(
    ("written", "last_day", "meaning", "indexes"),
    [("Emergency", "04-07", "inpatient", 40), ("Inpatient", "04-01", "outpatient", 20)],
)
def test_a_class_that_the_lengths_of_stay_contradict_is_asked_about(tmp_path, written, last_day, meaning, indexes):
    rows = [f"P{i},{dates}" for i in range(20) for dates in ("03-01,03-05,IP", f"04-01,{last_day},{written}")]
    admissions = stays(*rows, columns="patient class")
    with pytest.raises(InputError, match=rf'(?s)last a night.*admissions\.classes\."{written}"'):
        cohort(tmp_path, admissions)
    assert cohort(tmp_path, admissions, {"admissions": {"classes": {written: meaning}}}).height == indexes


@pytest.mark.parametrize("header", ["admission type", "emergency"])
def test_the_settings_say_what_a_numbered_type_of_admission_means(tmp_path, header):
    admissions = stays("A,03-01,03-05,1", "B,03-01,03-05,0", columns=header)
    table = cohort(tmp_path, admissions, {"admissions": {"types": {"1": "elective", "0": "emergency"}}})
    assert table["emergency", "planned"].rows() == [(0, 1), (1, 0)]


def test_a_numbered_type_of_admission_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match=r'admissions\.types\."1"'):
        cohort(tmp_path, stays("A,03-01,03-05,1", "B,03-01,03-05,2", columns="admission type"))


@pytest.mark.parametrize("name", ["admissions.csv", "export.csv", "export.xlsx"])
@pytest.mark.parametrize("arguments", [["init"], ["cohort", "--out", "cohort.csv"]], ids=["init", "cohort"])
def test_a_file_without_a_header_is_refused_and_no_patient_is_quoted(tmp_path, command, monkeypatch, name, arguments):
    rows = [(f"K{4471900 + i}", "Quillfeather", f"2020-03-{i + 13}", f"2020-04-{i + 13}", 87 - i) for i in range(12)]
    table, path = pl.DataFrame(rows, orient="row"), write(tmp_path / "records") / name
    (table.write_csv if path.suffix == ".csv" else table.write_excel)(path, include_header=False)
    monkeypatch.chdir(tmp_path)
    result = command(arguments[0], "records", *arguments[1:])
    assert (result.status, "header" in result.err) == (2, True)
    assert not re.search(r"K44719|Quillfeather|2020-0", result.out + result.err)
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == [path]


def test_a_table_with_a_column_for_each_code(tmp_path):
    admissions = stays("A,03-01,03-05,1", "B,03-01,03-05,2", columns="encounter_id")
    coding = "encounter_id,DX1,DX2,DX3,PROC1\n1,I50.9,J44.9,C78.7,0SRC0J9\n2,N18.4,,,"
    data = readmit.prepare(write(tmp_path, admissions=admissions, coding=coding), END)
    assert data.table()["diagnosis", "charlson"].rows() == [("icd10:I50", 8), ("icd10:N18", 2)]
    assert "icd10pcs:0SRC0J9" in data.X.timeline.names


def test_a_table_with_a_column_for_each_test_gives_what_a_row_for_each_result_does(tables, tmp_path):
    rows = tables["admissions"].height
    wide = tables["admissions"].select(
        "patient_id",
        date="admit",
        Sodium=drawn(range(125, 150), rows),
        Creatinine=pl.when(pl.int_range(rows) % 3 > 0).then(drawn(range(50, 300), rows)),
    )
    long = wide.unpivot(index=["patient_id", "date"], variable_name="code").drop_nulls()
    expected = readmit.prepare(tables | {"measurements": long}).table()
    assert {"lab_sodium", "lab_creatinine"} <= set(expected.columns)
    assert_frame_equal(readmit.prepare(write(tmp_path, **tables, bloods=wide)).table(), expected)


def test_a_table_of_visits_to_the_emergency_department_is_history_and_no_stays(tmp_path):
    admissions = stays("A,03-01,03-05", "A,06-01,06-03")
    visits = "patient_id,arrival,departure\nA,2020-03-20,2020-03-20\nA,2020-04-14,2020-04-14"
    table = cohort(tmp_path, admissions, ed_visits=visits)
    assert table["time", "event", "ed_visits"].rows() == [(88, 1, 0), (211, 0, 2)]
    assert cohort(tmp_path, admissions, {"cohort": {"outcome": "ed_or_admission"}})["time"][0] == 15


@pytest.mark.parametrize("place", ["admissions", "patients"])
def test_a_few_contradictory_birth_dates_are_counted_and_cost_no_stay(tables, plain, tmp_path, place):
    if place == "admissions":
        tables = {"admissions": tables["admissions"].join(tables["patients"], on="patient_id", maintain_order="left")}
    else:
        tables = tables | {"patients": pl.concat([tables["patients"], tables["patients"].head(3)])}
    three = tables[place].filter(pl.col("patient_id").is_duplicated())["patient_id"].unique().sort().head(3)
    is_a_slip = pl.col("patient_id").is_in(three.implode()) & pl.col("patient_id").is_last_distinct()
    born = days_after("birth_date", pl.when(is_a_slip).then(400).otherwise(0))
    data = readmit.prepare(write(tmp_path, **tables | {place: tables[place].with_columns(born)}))
    assert_frame_equal(data.table(), plain)
    assert [note.count for note in data.log.notes if "more than one value of 'birth_date'" in note.text] == [3]
