import tomllib

import polars as pl
from helpers import tables_of, write

import readmit
from readmit import api


def test_an_export_reaches_a_right_cohort_after_its_questions(tmp_path, command):
    write(
        tmp_path,
        discharges="MRN,Adm Date,Dis Date,Discharge Status,DX1,Attending\n"
        "A,1/2/2020,3/2/2020,01,I50.9,X\nA,1/3/2020,4/3/2020,07,J44.9,Y",
        deaths="MRN,Date of Death\nA,2020-03-14",
        dispensing="MRN,Fill Date,ATC\nA,2020-01-15,C03CA01",
        clinic="MRN,Visit Date,Code\nA,2020-01-15,N18.4",
        staff="name,role\nX,doctor",
    )
    result = command("init", tmp_path)
    assert result.status == 0
    assert result.out.count("To settle") == 2
    toml = tmp_path / "study.toml"
    text = toml.read_text()
    assert 'columns.patient_id = "MRN"' in text
    assert "# Not used: staff.csv." in text
    for line in ('date_order = "dmy"', 'dispositions = "ub04"', "end = 2023"):
        text = text.replace(f"# {line}", line)
    toml.write_text(text)
    data = readmit.prepare(tmp_path)
    assert data.table()["time", "event", "charlson"].rows() == [(27, 1, 3), (10, 2, 4)]
    assert "atc:C03CA01" in data.X.timeline.names
    assert command("init", tmp_path).status == 2  # The edited file is the user's.


def test_clean_records_leave_nothing_to_settle(tmp_path, command):
    readmit.simulate(tmp_path / "records", 50)
    (tmp_path / "records" / "study.toml").unlink()
    before = readmit.prepare(tmp_path / "records").table()
    assert "To settle" not in command("init", tmp_path / "records").out
    assert readmit.prepare(tmp_path / "records").table().equals(before)


def test_one_table(tmp_path, command):
    command("init", write(tmp_path, trial="age,Time,Event\n50,3,1\n60,4,0") / "trial.csv")
    assert readmit.prepare(tmp_path).y.rows() == [(3, 1), (4, 0)]


def hospital_in_codes(folder):
    """Stays and clinic visits under headers and codes that say nothing."""
    readmit.simulate(folder / "plain", 1500, seed=3)
    stays = tables_of(folder / "plain")["admissions"].select(
        q="patient_id",
        r=pl.col("discharge").str.replace_all("-", ""),
        s=pl.col("admit").str.replace_all("-", ""),
        t=pl.lit("K1"),
        u=pl.col("disposition").replace_strict({"died": "X7", "transfer": "X2"}, default="X1"),
        cost=(pl.int_range(pl.len()) * 7919 % 3001 + 90).cast(pl.String),
    )
    visits = stays.filter(u="X1").with_columns(r="s", t=pl.lit("K2"), u=None)
    return write(folder / "coded", fälle=pl.concat([stays, visits]).with_row_index("p", 7_000_000))


def test_values_find_the_columns_and_leave_only_the_codes_to_ask_about(tmp_path):
    answers = {
        "columns.class": "t",
        "classes": {"K1": "inpatient", "K2": "outpatient"},
        "columns.emergency": "",
        "columns.disposition": "u",
        "dispositions": {"X1": "home", "X2": "transfer", "X7": "died"},
    }
    asked = {}

    def ask(question):
        asked[question.setting] = question
        return answers[question.setting]

    path, questions = api.init(hospital_in_codes(tmp_path), ask)
    admissions = tomllib.loads(path.read_text(encoding="utf-8"))["admissions"]
    assert {name: header for name, header in admissions["columns"].items() if header} == {
        "admit": "s",
        "discharge": "r",
        "patient_id": "q",
        "class": "t",
        "disposition": "u",
    }
    assert (admissions["classes"], questions) == (answers["classes"], [])
    assert (asked["columns.class"].choices, asked["columns.disposition"].choices) == (("t", ""), ("u", ""))
    assert [each[:2] for each in asked["dispositions"].examples if "nobody comes back" in each] == ["X7"]


def test_a_table_without_dates_cannot_give_a_time(tmp_path, command):
    rows = "encounter_id,patient_nbr,time_in_hospital,diag_1,readmitted\n1,8,3,250.83,<30\n2,8,5,428,NO"
    for data in (write(tmp_path, diabetic_data=rows), tmp_path / "diabetic_data.csv"):
        assert "cannot give a time to readmission" in command("init", data).err


def test_tables_that_each_have_their_own_id_and_dates_beside_the_stays(hospital, tmp_path):
    tables = tables_of(hospital)
    person = pl.col("patient_id").str.slice(1).cast(int)
    stays = tables["admissions"].with_row_index("id", 1)
    billed = pl.col("discharge").str.to_date() + pl.duration(days=pl.col("id") % 9 + 1)
    write(
        tmp_path,
        visit=stays.select(
            "id", wer=person, Faktura=billed, Entlassung="discharge", Aufnahme="admit", DRG=pl.lit("F62B")
        ),
        dx=stays.select(fall="id", kode="diagnosis")[[0, 0, *range(stays.height)]].with_row_index("id", 1),
        who=tables["patients"].select(id=person, a="birth_date", b="death_date"),
    )
    path, questions = api.init(tmp_path, lambda question: {"columns.death_date": "b"}[question.setting])
    study = tomllib.loads(path.read_text(encoding="utf-8"))
    assert questions == []
    assert study["admissions"]["columns"] == {
        "admit": "Aufnahme",
        "discharge": "Entlassung",
        "patient_id": "wer",
        "encounter_id": "id",
    }
    assert study["events"][0]["columns"] == {"encounter_id": "fall", "code": "kode"}
    assert study["patients"][0]["columns"] == {"patient_id": "id", "birth_date": "a", "death_date": "b"}
