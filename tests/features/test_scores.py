"""Charlson, ED visits and LACE."""

from datetime import date, timedelta
from string import ascii_uppercase

import polars as pl
import pytest
from helpers import cohort, stays
from pycomorb import CharlsonComorbidityIndex

ADMIT = date(2020, 3, 1)


def scored(folder, nights=3, emergency=1, codes=(), ed_days_before=(), system="icd10"):
    discharge = ADMIT + timedelta(nights)
    events = ["patient_id,date,system,code", "other,2020-01-01,visit,ED", "other,2020-01-01,icd10,I10"]
    events += [f"A,{discharge},{system},{code}" for code in codes]
    events += [f"A,{ADMIT - timedelta(days)},visit,ED" for days in ed_days_before]
    admissions = f"patient_id,admit,discharge,emergency\nA,{ADMIT},{discharge},{emergency}"
    return cohort(folder, admissions, events="\n".join(events)).row(0, named=True)


@pytest.mark.parametrize(
    ("nights", "codes", "visits", "lace"),
    [
        pytest.param(3, ["I50.9", "N18.4"], [30], 10, id="a common case"),
        pytest.param(14, ["I50.9", "N18.4", "J44.9"], range(10, 70, 10), 19, id="every part at its most"),
        pytest.param(13, ["I50.9", "N18.4", "J44.9"], range(10, 70, 10), 17, id="a night less"),
        pytest.param(5, ["I50.9", "J44.9"], [], 9, id="no ED visit"),
        pytest.param(0, [], [], 3, id="no night"),
    ],
)
def test_lace(tmp_path, nights, codes, visits, lace):
    assert scored(tmp_path, nights, 1, codes, visits)["lace"] == lace


@pytest.mark.parametrize(
    ("system", "codes", "charlson"),
    [
        pytest.param("icd10", ["E11.9", "E11.22", "C34.1", "C78.7"], 8, id="severe forms replace mild ones"),
        pytest.param("icd10", ["I50.9", "I509", "i509 "], 1, id="three spellings of one code"),
        pytest.param("icd9", ["V42.0"], 2, id="V42 as ICD-9"),
        pytest.param("icd10", ["V42.0"], 0, id="V42 as ICD-10"),
        pytest.param("ICD-10-CM", ["K74.6", "K72.9"], 3, id="severe liver disease replaces mild"),
        pytest.param("icd10", ["I50.9 - Heart failure", "ICD10CM:N18.4"], 3, id="with a title or a prefix"),
        pytest.param("icd9", ["42.0"], 6, id="a leading zero lost"),
    ],
)
def test_charlson(tmp_path, system, codes, charlson):
    assert scored(tmp_path, codes=codes, system=system)["charlson"] == charlson


def test_charlson_agrees_with_pycomorb(tmp_path):
    ten = [f"{letter}{number:03}" for letter in ascii_uppercase for number in range(1000)]
    nine = [f"{number:05}" for number in range(0, 100_000, 7)] + [f"V{number}" for number in range(400, 600)]
    codes = pl.DataFrame({"code": ten + nine, "system": ["ICD-10"] * len(ten) + ["ICD-9"] * len(nine)})
    codes = codes.with_columns(patient_id=pl.format("P{}", pl.int_range(pl.len())), date=ADMIT)
    found = cohort(tmp_path, codes.select("patient_id", admit="date", discharge="date"), events=codes)
    peer = CharlsonComorbidityIndex(
        codes.with_columns(age=0), "patient_id", icd_version="icd9_10", icd_version_col="system"
    )
    assert dict(found["patient_id", "charlson"].rows()) == dict(peer[:, :2].rows())


def test_charlson_sees_only_earlier_diagnoses(tmp_path):
    table = cohort(tmp_path, stays("A,01-01,01-05,J18.9", "A,01-20,01-25,I50.9", columns="diagnosis"))
    assert table["charlson"].to_list() == [0, 1]


@pytest.mark.parametrize(
    ("dated", "known", "charlson"),
    [("2018-01-05", "", 1), ("2018-01-04", "", 0), ("2020-01-05", "2020-01-05", 1), ("2020-01-05", "2020-01-06", 0)],
)
def test_charlson_looks_back_two_years_at_what_was_known(tmp_path, dated, known, charlson):
    events = f"patient_id,date,system,code,known\nA,{dated},icd10,I50,{known}"
    assert cohort(tmp_path, stays("A,01-01,01-05"), events=events)["charlson"].item() == charlson


def test_the_visit_that_led_to_the_admission_is_its_acuity_not_its_history(tmp_path):
    row = scored(tmp_path, emergency="", ed_days_before=[1, 2, 183, 184])
    assert (row["emergency"], row["ed_visits"]) == (1, 2)
    assert scored(tmp_path, emergency="", ed_days_before=[2])["emergency"] == 0


def test_parts_that_the_records_cannot_show_are_left_out(tmp_path):
    table = cohort(tmp_path, stays("A,01-01,01-09"))
    assert not {"charlson", "ed_visits", "emergency"} & set(table.columns)
    assert table["lace"].item() == 5
