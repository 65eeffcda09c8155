"""Columns and tables that look like something that they are not, and one content in different forms."""

from datetime import date, timedelta

import pandas as pd
import polars as pl
import pytest
from helpers import cohort, outcomes, stays, write
from polars.testing import assert_frame_equal

import readmit
from readmit import InputError

END = {"cohort": {"end": "2020-12-31"}}
N = pl.int_range(pl.len())
DIAGNOSES = ["I50.9", "J44.9", "N18.4", "E11.9", "C78.7", "I21.4", "J18.9"]
STAYS = pl.DataFrame(
    {
        "patient_id": f"P{i:03}",
        "encounter_id": f"E{7000 + i}",
        "admit": date(2020, 1, 1) + timedelta(3 * i),
        "discharge": date(2020, 1, 3) + timedelta(3 * i + i % 4),
    }
    for i in range(60)
)


def in_turn(choices, start=0):
    return ((N + start) % len(choices)).replace_strict(dict(enumerate(choices)))


def results(**columns):
    """One for each stay, on the day of its discharge."""
    return STAYS.select("patient_id", date="discharge").with_columns(**columns)


def sodium(value, **columns):
    return results(code=pl.lit("Sodium"), value=value, unit=pl.lit("mmol/L"), **columns)


def test_the_day_of_the_extract_is_not_the_date_of_a_diagnosis(tmp_path):
    coding = STAYS.select("encounter_id", ICD10=in_turn(DIAGNOSES), EXTRACT_DATE=date(2020, 12, 31))
    table = cohort(tmp_path / "dated", STAYS, coding=coding)
    assert table["charlson"].sum() > 0
    assert_frame_equal(table, cohort(tmp_path / "plain", STAYS, coding=coding.drop("EXTRACT_DATE")))


def test_a_last_discharge_under_the_header_of_a_death_is_asked_about(tmp_path):
    people = STAYS.select("patient_id", sex=in_turn("FM"), DOD="discharge")
    with pytest.raises(InputError, match=r'columns\.death_date = "DOD"'):
        cohort(tmp_path, STAYS, people=people)


def test_dates_of_death_that_are_keyed_by_encounter_are_asked_about(tmp_path):
    died = pl.when(N % 5 == 0).then(pl.col("discharge") + timedelta(9))
    with pytest.raises(InputError, match=r"(?s)followup\.csv.*dates of death"):
        cohort(tmp_path, STAYS, followup=STAYS.select("patient_id", "encounter_id", death_date=died))


@pytest.mark.parametrize("strangers", [0, 100])
def test_what_else_a_registry_of_deaths_says_is_no_feature(tmp_path, strangers):
    ours = STAYS.gather_every(2).select("patient_id", date_of_death=pl.col("discharge") + timedelta(9))
    others = [(f"P{500 + i}", date(2020, 2, 1) + timedelta(i)) for i in range(strangers)]
    deaths = pl.concat([ours, pl.DataFrame(others, ours.schema, orient="row")])
    table = cohort(tmp_path, STAYS, deaths=deaths.with_columns(place=in_turn(["Home", "Hospice"])))
    assert (table["time"] == 9).sum() == 30
    assert not [name for name in table.columns if "place" in name]


def test_skip_holds_for_a_table_with_a_standard_name(tmp_path):
    events = "patient_id,date,system,code\nA,2020-02-01,icd10,I50.9"
    assert cohort(tmp_path, stays("A,03-01,03-05"), events=events)["charlson"][0] == 1
    data = readmit.prepare(tmp_path, END | {"skip": "events.csv"})
    assert ("events.csv", "not read", None) in data.log.accounts().rows()
    assert "icd10:I50" not in data.X.timeline.names


def test_the_codes_of_a_spells_earlier_episodes_count(tmp_path):
    admissions = stays("A,03-01,,C78.7,I50.9", "A,03-01,03-05,J44.9,", columns="DX1,DX2")
    assert cohort(tmp_path, admissions, {"admissions": {"diagnoses": ["DX1", "DX2"]}})["charlson"].to_list() == [8]


@pytest.mark.parametrize("never", ["31-Dec-9999", "31DEC9999", "Dec 31, 9999", "01-Jan-1900", "Jan 1 1900 12:00AM"])
def test_a_placeholder_in_words_is_no_date(tmp_path, never):
    patients = f'patient_id,death_date\nA,"{never}"\nB,15-Mar-2020'
    data = readmit.prepare(write(tmp_path, admissions=stays("A,03-01,03-05", "B,03-01,03-05"), patients=patients), END)
    assert outcomes(data.table()) == [("A", "03-05", 301, 0), ("B", "03-05", 10, 2)]
    assert data.log.set_aside.is_empty()


A_ROW_FOR_EACH_DIAGNOSIS = {
    "admissions": pl.concat(
        STAYS.with_columns(diagnosis_code=in_turn(DIAGNOSES, line), dx_seq=line) for line in (1, 2, 3)
    ).sort("encounter_id", "dx_seq")
}
CODES_ACROSS = {
    "admissions": STAYS,
    "events": STAYS.select(
        "encounter_id", DX1=in_turn(DIAGNOSES), DX2=in_turn(DIAGNOSES, 1), PROC1=in_turn(["0SRC0J9", "0DTJ4ZZ"])
    ),
}


@pytest.mark.parametrize("tables", [A_ROW_FOR_EACH_DIAGNOSIS, CODES_ACROSS], ids=["down", "across"])
def test_frames_give_what_files_give(tmp_path, tables):
    frames, files = readmit.prepare(tables, END), readmit.prepare(write(tmp_path, **tables), END)
    assert frames.table()["charlson"].max() > 6  # It takes more than one diagnosis.
    assert_frame_equal(frames.table(), files.table())
    assert sorted(frames.X.timeline.names) == sorted(files.X.timeline.names)


@pytest.mark.parametrize(
    ("column", "values"),
    [(pd.cut([1, 9] * 30, [0, 5, 10]), ["(0, 5]", "(5, 10]"]), (pd.arrays.SparseArray([0, 2.5] * 30), [0, 2.5])],
    ids=["bands", "sparse"],
)
def test_a_pandas_column_gives_what_its_plain_values_give(column, values):
    frame = pd.DataFrame(STAYS.to_dict(as_series=False))
    table = readmit.prepare({"admissions": frame.assign(frailty=column)}, END).table()
    assert table["frailty"].n_unique() == 2
    assert_frame_equal(table, readmit.prepare({"admissions": frame.assign(frailty=values * 30)}, END).table())


def test_a_pandas_time_with_an_offset_keeps_its_local_day():
    admit, discharge = (pd.to_datetime([f"2020-03-{day} 23:30-05:30"]) for day in ("01", "05"))
    frame = pd.DataFrame({"patient_id": ["A"], "admit": admit, "discharge": discharge})
    assert outcomes(readmit.prepare({"admissions": frame}, END).table()) == [("A", "03-05", 301, 0)]


def with_two_statuses(header, stands, withdrawn):
    """Every order is completed, and 15 patients' last results are withdrawn."""
    final = sodium(135 + N % 9, date=pl.col("date") - timedelta(1), **{header: pl.lit(stands)})
    wrong = sodium(120 + N % 9, **{header: pl.lit(withdrawn)}).head(15)
    return pl.concat([final, wrong]).with_columns(STATUS=pl.lit("Completed"))


def test_of_two_statuses_the_one_that_withdraws_results_is_read(tmp_path):
    lab = with_two_statuses("RESULT_STATE", "Final", "Entered in error")
    assert cohort(tmp_path, STAYS, lab=lab)["lab_sodium"].to_list() == lab["value"].head(60).to_list()


def test_a_second_status_in_letters_is_asked_about_and_the_answer_obeyed(tmp_path):
    lab = with_two_statuses("RSLT_ST", "F", "W")
    with pytest.raises(InputError, match=r'columns\.status = "RSLT_ST"'):
        cohort(tmp_path, STAYS, lab=lab)
    table = cohort(tmp_path, STAYS, {"measurements": {"file": "lab.csv", "columns": {"status": "RSLT_ST"}}})
    assert table["lab_sodium"].to_list() == lab["value"].head(60).to_list()


def test_a_column_for_each_test_keeps_specimens_pressures_and_words(tmp_path):
    pressure = pl.format("{}/{}", 110 + N, 60 + N % 30)
    blood = results(specimen=pl.lit("Serum"), Sodium=135 + N % 9, Potassium=4 + N % 9 / 10)
    urine = results(specimen=pl.lit("Urine"), Sodium=40 + N, Potassium=20 + N / 10)
    vitals = results(Pulse=60 + N, Temperature=36 + N % 20 / 10, BP=pressure, MRSA=in_turn(["POS", "NEG"]))
    table = cohort(tmp_path, STAYS, labs=pl.concat([blood, urine]), vitals=vitals)
    assert table["lab_sodium"].to_list() == blood["Sodium"].to_list()
    assert table["lab_sodium_urine"].to_list() == urine["Sodium"].to_list()
    assert table["lab_bp_systolic"].to_list() == list(range(110, 170))
    assert table["lab_mrsa"].to_list() == ["positive", "negative"] * 30


@pytest.mark.parametrize("midnight", ["", " 00:00:00"])
def test_a_column_of_times_orders_the_results_of_one_day(tmp_path, midnight):
    evening, morning = sodium(135 + N % 9, time=pl.lit("18:20")), sodium(120 + N % 9, time=pl.lit("06:10"))
    rows = pl.concat([evening, morning]).with_columns(pl.col("date").cast(pl.String) + midnight)
    assert cohort(tmp_path, STAYS, measurements=rows)["lab_sodium"].to_list() == evening["value"].to_list()


def test_a_corrected_share_does_not_withdraw_the_count_of_the_same_draw(tmp_path):
    def neutrophils(value, unit, status):
        return results(code=pl.lit("Neutrophils"), value=value, unit=pl.lit(unit), status=pl.lit(status))

    count, corrected = neutrophils(2 + N / 10, "10^9/L", "Final"), neutrophils(60 + N / 10, "%", "Corrected")
    table = cohort(
        tmp_path / "sent", STAYS, measurements=pl.concat([count, neutrophils(50 + N / 10, "%", "Final"), corrected])
    )
    standing = pl.concat([count, corrected]).drop("status")
    assert_frame_equal(table, cohort(tmp_path / "standing", STAYS, measurements=standing))
