"""Laboratory results, from each source to features. Twelve patients have the same results, so each test is common."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime

import polars as pl
import pytest
from helpers import cohort, stays, write
from pytest import approx

import readmit
from readmit import InputError

IDS = [str(number) for number in range(101, 113)]
STAYS = stays(*(f"{id},03-01,03-06" for id in IDS))
END = {"cohort": {"end": "2020-12-31"}}


def for_everybody(header, *rows):
    return "\n".join([header, *(f"{id},{row}" for id in IDS for row in rows)])


def features(folder, *rows, header="patient_id,date,code,value,unit", **more):
    return cohort(folder, STAYS, measurements=for_everybody(header, *rows), **more).row(0, named=True)


def test_a_test_is_summed_up_as_of_the_discharge(tmp_path):
    row = features(
        tmp_path,
        *(f"2019-0{month}-01,CREAT,{value},mg/dL" for month, value in ((5, 0.8), (6, 1.0), (7, 3.0))),
        "2020-02-28,CREAT,2.9,mg/dL",  # Already falling ill, so no part of the earlier level.
        "2020-03-01,CREAT,3.0,mg/dL",
        "2020-03-03,CREAT,2.6,mg/dL",
        "2020-03-05,CREAT,1.6,mg/dL",
        "2020-03-07,CREAT,9.9,mg/dL",
    )
    endings = {"": 1.6, "_days_ago": 1, "_mean": 2.4, "_lowest": 1.6, "_highest": 3, "_trend": -0.35, "_change": 1.6}
    assert {ending: row[f"lab_creatinine{ending}"] for ending in endings} == approx(endings)


def test_the_time_of_day_says_which_result_is_the_latest(tmp_path):
    row = features(tmp_path, "2020-03-05 18:00,K,3.9,", "2020-03-05 06:00,K,6.5,")
    assert row["lab_potassium"] == approx(3.9)


def test_a_result_counts_from_when_it_was_known(tmp_path):
    rows = ("2020-03-02,K,4.0,2020-03-02", "2020-03-06,K,6.5,2020-03-07")
    assert features(tmp_path, *rows, header="patient_id,date,code,value,known")["lab_potassium"] == 4


@pytest.mark.parametrize(
    ("code", "usual", "other"),
    [
        ("Hb", "12,g/dL", "120,G/L"),
        ("creatinine", "1,mg/dL", "88.4,µmol/L"),
        ("NA", "140,mmol/L", "140,mEq/L"),
        ("WBC", "7,K/uL", "7000,/mm3"),
        ("temperature", "37,Cel", "98.6,[degF]"),
        ("Hb", "12,g/dL", "120 g/L,"),
        ("Hb", "12,g/dL", "12,"),
    ],
)
def test_units_are_converted(tmp_path, code, usual, other):
    row = features(tmp_path, f"2020-03-01,{code},{usual}", f"2020-03-02,{code},{usual}", f"2020-03-05,{code},{other}")
    (latest,) = (name.removesuffix("_days_ago") for name in row if name.endswith("_days_ago"))
    assert (row[latest], row[f"{latest}_days_ago"]) == approx((float(usual.split(",")[0]), 1), rel=1e-3)


@pytest.mark.parametrize("other_unit", ["nmol/L", ""])
def test_units_that_cannot_be_converted_are_kept_apart(tmp_path, other_unit):
    row = features(tmp_path, "2020-03-01,LPA,30,mg/dL", f"2020-03-05,LPA,75,{other_unit}")
    assert sorted(value for name, value in row.items() if name.endswith("_mean")) == [30, 75]


def test_words_and_limits_are_kept_for_what_they_say(tmp_path):
    row = features(
        tmp_path,
        "2020-03-02,TROPONIN,<0.01,ng/mL",
        "2020-03-02,culture,NEG,",
        "2020-03-04,culture,POSITIVE,",
        "2020-03-02,K,4.1 H,",
        "2020-03-05,K,Specimen hemolyzed,",
        "2020-03-05,BP,120/80,mmHg",
    )
    assert (row["lab_troponin"], row["lab_troponin_result"]) == (approx(0.01), "below the limit")
    assert (row["lab_potassium"], row["lab_potassium_result"]) == (approx(4.1), "haemolysed")
    assert (row["lab_culture"], row["lab_bp_systolic"], row["lab_bp_diastolic"]) == ("positive", 120, 80)


def test_what_few_patients_have_is_not_named(tmp_path):
    results = for_everybody("patient_id,date,code,value", "2020-03-02,K,4") + "\n101,2020-03-03,K,call Mrs Quill"
    data = readmit.prepare(write(tmp_path, admissions=STAYS, measurements=results + "\n101,2020-03-03,HIV,1"), END)
    assert [(test.code, test.words) for test in data.X.spec.definitions.tests] == [("K", ())]


def test_decimal_commas_other_headers_and_results_keyed_by_encounter(tmp_path):
    admissions = stays(*(f"{id},03-01,03-06,e{id}" for id in IDS), columns="encounter_id")
    results = "\n".join(["CSN;Test Name;Result;Units", *(f"e{id};Sodium;131,5;mmol/L" for id in IDS)])
    assert cohort(tmp_path, admissions, measurements=results)["lab_sodium"].to_list() == [131.5] * 12


def test_na_is_sodium_in_a_workbook_and_a_database(tmp_path):
    results = pl.DataFrame({"patient_id": IDS, "date": "2020-03-02", "code": "NA", "value": 131})
    results.write_excel(write(tmp_path / "files", admissions=STAYS) / "measurements.xlsx")
    with closing(sqlite3.connect(tmp_path / "db.sqlite")) as database, database:
        for name, table in (("admissions", pl.read_csv(STAYS.encode())), ("measurements", results)):
            database.execute(f"CREATE TABLE {name} ({', '.join(table.columns)})")
            database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * table.width)})", table.rows())
    for data in (tmp_path / "files", f"sqlite:///{tmp_path / 'db.sqlite'}"):
        assert readmit.prepare(data, END).table()["lab_sodium"].to_list() == [131] * 12


def test_a_test_can_be_ignored_by_its_code(tmp_path):
    row = features(tmp_path, "2020-03-02,K,4,", "2020-03-02,NA,140,", settings={"features": {"ignore": ["NA"]}})
    assert [name for name in row if name.endswith("_mean")] == ["lab_potassium_mean"]


def test_ids_that_do_not_match_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"do not match between admissions\.csv .* and measurements\.csv"):
        cohort(tmp_path, STAYS, measurements="patient_id,date,code,value\n0101,2020-03-02,K,4")


def test_the_hospital_score_has_the_published_points(tmp_path):
    earlier = [f"101,0{month}-01,0{month}-02,0," for month in (1, 2)]
    admissions = stays(*earlier, "101,03-01,03-06,1,C34.1", "102,03-01,03-05,0,", columns="emergency,diagnosis")
    admissions += "".join(f"\n{id},2020-03-01,2020-03-02,0," for id in IDS[2:])
    results = for_everybody("patient_id,date,code,value,unit", "2020-03-01,HGB,120,g/L", "2020-03-01,NA,135,mmol/L")
    results += "\n101,2020-03-06,HGB,119,g/L\n101,2020-03-06,NA,134,mmol/L"
    events = "patient_id,date,system,code\n101,2020-03-02,icd10pcs,0BBC0ZZ\n102,2020-02-02,icd10pcs,0BBC0ZZ"
    write(tmp_path, admissions=admissions, measurements=results, events=events)
    data = readmit.prepare(tmp_path, END)
    assert data.table()["hospital_score"][:4].to_list() == [0, 0, 1 + 2 + 1 + 1 + 1 + 2 + 2, 0]
    assert "hospital_score" not in data.X.table


def test_omop(tmp_path):
    measured = "person_id,measurement_concept_id,measurement_date,operator_concept_id,value_as_number,unit_concept_id"
    write(
        tmp_path,
        person=for_everybody("person_id,gender_concept_id,year_of_birth", "8532,1950"),
        visit_occurrence="visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_end_date\n"
        + "\n".join(f"{id},{id},9201,2020-03-01,2020-03-06" for id in IDS),
        measurement=for_everybody(
            measured,
            *(f"3000963,2020-03-0{day},,12,8713" for day in (1, 2)),
            "3000963,2020-03-05,4172703,90,8636",
            "77,2020-03-05,4171756,0.5,0",
        ),
    )
    row = readmit.prepare(tmp_path, END).table().row(0, named=True)
    assert (row["lab_haemoglobin"], row["lab_test_77"], row["lab_test_77_result"]) == (9, 0.5, "below the limit")


def test_meds(tmp_path):
    facts = {"HOSPITAL_ADMISSION": (1, None), "LAB//50983//mEq/L": (5, 131.0), "HOSPITAL_DISCHARGE//HOME": (6, None)}
    rows = [(int(id), datetime(2020, 3, day), code, value) for id in IDS for code, (day, value) in facts.items()]
    (tmp_path / "data").mkdir()
    table = pl.DataFrame(rows, ["subject_id", "time", "code", "numeric_value"], orient="row")
    table.write_parquet(tmp_path / "data" / "0.parquet")
    assert readmit.prepare(tmp_path, END).table()["lab_sodium"].to_list() == [131] * 12


def test_fhir(tmp_path):
    def loinc(code):
        return {"coding": [{"system": "urn:local", "code": "9"}, {"system": "http://loinc.org", "code": code}]}

    def resources(id):
        theirs = {"subject": {"reference": f"Patient/{id}"}}
        period = {"start": "2020-03-01", "end": "2020-03-06"}
        yield theirs | {"resourceType": "Encounter", "class": {"code": "IMP"}, "period": period}
        seen = theirs | {"resourceType": "Observation", "effectiveDateTime": "2020-03-04T08:00:00+01:00"}
        yield seen | {"code": loinc("2951-2"), "valueQuantity": {"value": 131, "code": "mmol/L"}}
        yield seen | {"code": loinc("2951-2"), "valueQuantity": {"value": 0}, "status": "entered-in-error"}
        yield seen | {"code": {"text": "Culture"}, "valueCodeableConcept": {"coding": [{"display": "Detected"}]}}
        systolic = {"code": loinc("8480-6") | {"text": "Systolic"}, "valueQuantity": {"value": 90, "unit": "mmHg"}}
        yield seen | {"code": loinc("85354-9"), "component": [systolic]}

    (tmp_path / "all.ndjson").write_text("\n".join(json.dumps(each) for id in IDS for each in resources(id)))
    row = readmit.prepare(tmp_path, END).table().row(0, named=True)
    assert (row["lab_sodium_lowest"], row["lab_culture"], row["lab_systolic"]) == (131, "positive", 90)


def test_the_mimic_demo_and_its_meds_copy_agree(public_data):
    mimic, meds = (readmit.prepare(public_data / name).table() for name in ("mimic-iv-demo", "mimic-iv-demo-meds"))
    both = mimic.join(meds, on=["patient_id", "discharge"]).drop_nulls(["lab_sodium_lowest", "lab_sodium_lowest_right"])
    assert both.height > 200
    assert (both["lab_sodium_lowest"] == both["lab_sodium_lowest_right"]).mean() > 0.95
    assert both["hospital_score"].is_between(0, 13).all()


@pytest.mark.parametrize(
    "written",
    ["128L", "128 LOW", "128 CRITICAL", "128 C", "128 mmol/L L", "128*", "128 (not hemolyzed)", "128 repeated"],
)
def test_a_flag_or_a_remark_does_not_hide_a_number(tmp_path, written):
    assert features(tmp_path, "2020-03-01,NA,140,mmol/L", f"2020-03-05,NA,{written},mmol/L")["lab_sodium"] == 128


def test_what_is_no_result_changes_nothing(tmp_path):
    row = features(tmp_path, "2020-03-01,NA,128,", "2020-03-04,NA,0,", "2020-03-05,NA,CANCELLED,")
    assert (row["lab_sodium"], row["lab_sodium_days_ago"]) == (128, 5)


def test_one_analyte_under_two_codes_is_one_test_and_a_title_overrules_an_abbreviation(tmp_path):
    rows = ("2020-03-01,HGB,14,", "2020-03-05,718-7,8,", "2020-03-05,718-7,10,", "2020-03-05,CA,40,CA 19-9")
    row = features(tmp_path, *rows, header="patient_id,date,code,value,title")
    assert (row["lab_haemoglobin_highest"], row["lab_haemoglobin"], row["lab_ca_19_9"]) == (14, 9, 40)


def test_a_rare_unit_that_cannot_be_converted_is_counted(tmp_path):
    results = for_everybody("patient_id,date,code,value,unit", "2020-03-02,K,4,mM") + "\n101,2020-03-03,K,1,%"
    notes = readmit.prepare(write(tmp_path, admissions=STAYS, measurements=results), END).log.notes
    assert any("cannot be converted: 1 (K in %)" in str(note) for note in notes)
