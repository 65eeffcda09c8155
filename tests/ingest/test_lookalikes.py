"""Columns and tables that look like something that they are not, and one content in different forms."""

from datetime import date, timedelta

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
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


def coded(code, **columns):
    """One for each stay."""
    return STAYS.select("encounter_id").with_columns(ICD10=pl.lit(code), **columns)


@pytest.mark.parametrize("header", ["DX_TYPE", "DX_SOURCE"])
def test_a_familys_history_among_the_diagnoses_is_asked_about_and_the_answer_obeyed(tmp_path, header):
    own, theirs = coded("I50.9", kind=pl.lit("Billing")), coded("C78.7", kind=pl.lit("Family history"))
    coding = pl.concat([own, theirs]).rename({"kind": header})
    with pytest.raises(InputError, match=rf'columns\.status = "{header}"'):
        cohort(tmp_path, STAYS, coding=coding)
    statuses = {"Billing": "final", "Family history": "cancelled"}
    answer = {"file": "coding.csv", "columns": {"status": header}, "statuses": statuses}
    assert cohort(tmp_path, STAYS, {"events": answer})["charlson"].to_list() == [1] * 60


def test_the_ranks_of_diagnoses_on_admission_are_asked_about(tmp_path):
    final = pl.concat([coded("I50.9", LINE=1), coded("E11.9", LINE=2)])
    with pytest.raises(InputError, match=r'(?s)ADMIT_DX\.csv.*columns\.rank = "LINE"'):
        cohort(tmp_path, STAYS, ADMIT_DX=coded("R06.02", LINE=1), FINAL_DX=final)


def test_a_line_0_of_symptoms_is_asked_about(tmp_path):
    coding = pl.concat(coded(code, DX_SEQ=line) for line, code in enumerate(["R06.02", "I50.9", "E11.9"]))
    with pytest.raises(InputError, match=r'(?s)Line 0 is often a symptom.*principal = "1"'):
        cohort(tmp_path, STAYS, coding=coding)


@pytest.mark.parametrize(("name", "columns"), [("allergies", {"ATC": "J01CA04"}), ("family_hx", {"ICD10": "C78.7"})])
def test_a_table_of_allergies_or_of_a_familys_history_is_asked_about(tmp_path, name, columns):
    rows = results(**{header: pl.lit(code) for header, code in columns.items()})
    with pytest.raises(InputError, match=rf"(?s){name}\.csv.*skip"):
        cohort(tmp_path, STAYS, **{name: rows})


def test_a_panel_that_is_named_for_urine_is_asked_about(tmp_path):
    blood = sodium(135 + N % 9, ORDER_NAME=pl.lit("Basic Metabolic Panel"))
    urine = sodium(100 + N, ORDER_NAME=pl.lit("Urinalysis"))
    with pytest.raises(InputError, match=r'columns\.specimen = "ORDER_NAME"'):
        cohort(tmp_path, STAYS, lab=pl.concat([blood, urine]))


@pytest.mark.parametrize(("delay", "charlson"), [(10, 0), (900, 1)], ids=["by the coder", "by a warehouse"])
def test_a_diagnosis_is_known_when_its_row_was_created_if_that_is_near_its_encounter(tmp_path, delay, charlson):
    coding = coded("I50.9", created_at=STAYS["discharge"] + timedelta(delay))
    assert cohort(tmp_path, STAYS, coding=coding)["charlson"].to_list() == [charlson] * 60


def test_no_white_cells_under_the_microscope_is_a_result(tmp_path):
    cells = results(code=pl.lit("WBC"), value=in_turn([0, 0, 1, 3, 20]), unit=pl.lit("/HPF"))
    table = cohort(tmp_path, STAYS, measurements=cells)
    assert table.select("^lab_.*$").to_series().to_list() == cells["value"].to_list()


@pytest.mark.parametrize(
    ("header", "usual", "late"), [("pt_cat", "Inpatient", "Outpatient"), ("record_state", "Active", "Cancelled")]
)
def test_a_label_that_first_appears_after_the_sampled_rows_is_seen(tmp_path, monkeypatch, header, usual, late):
    monkeypatch.setattr("readmit.ingest.infer.samples.SAMPLE_ROWS", 500)
    ids, day = pl.col("patient_id", "encounter_id"), pl.col("discharge") + timedelta(5)
    real = pl.concat(STAYS.with_columns(ids + str(copy), label=pl.lit(usual)) for copy in range(9))
    others = real.head(60).with_columns(pl.col("encounter_id") + "9", admit=day, discharge=day, label=pl.lit(late))
    table = cohort(tmp_path, pl.concat([real, others]).rename({"label": header}))
    assert table["event"].to_list() == [0] * 540


def test_a_lone_workbook_with_a_sheet_for_each_year_is_one_table(tmp_path):
    earlier = STAYS.with_columns(pl.col("admit", "discharge") - timedelta(365), pl.col("encounter_id") + "0")
    with xlsxwriter.Workbook(tmp_path / "stays.xlsx") as book:
        earlier.write_excel(book, "2019")
        STAYS.write_excel(book, "2020")
    table = readmit.prepare(tmp_path / "stays.xlsx", END).table()
    assert_frame_equal(table, cohort(tmp_path / "plain", pl.concat([earlier, STAYS])))


def test_numbers_among_the_admissions_day_numbers_are_dates_under_any_header(tmp_path):
    def as_in_excel(*names):
        return (pl.col(*names) - date(1899, 12, 30)).dt.total_days()

    coding = results(ICD10=in_turn(DIAGNOSES))
    numbered = coding.with_columns(as_in_excel("date")).rename({"date": "F2"})
    table = cohort(tmp_path / "numbers", STAYS.with_columns(as_in_excel("admit", "discharge")), coding=numbered)
    assert table["charlson"].sum() > 0
    assert_frame_equal(table, cohort(tmp_path / "dates", STAYS, coding=coding))


def test_the_row_numbers_that_pandas_writes_are_no_key(tmp_path):
    tables = {"admissions": STAYS.drop("encounter_id"), "coding": results(ICD10=in_turn(DIAGNOSES)).reverse()}
    for name, table in tables.items():
        pd.DataFrame(table.to_dict(as_series=False)).to_csv(tmp_path / f"{name}.csv")
    assert_frame_equal(readmit.prepare(tmp_path, END).table(), cohort(tmp_path / "plain", **tables))


def test_words_in_a_column_apart_from_the_numbers_are_read_by_naming_the_file_twice(tmp_path):
    numbers = sodium(135 + N % 9).rename({"value": "result_num"})
    words = results(code=pl.lit("MRSA"), result_text=in_turn(["Positive", "Negative"]))
    twice = [{"file": "lab.csv", "columns": {"value": header}} for header in ("result_num", "result_text")]
    table = cohort(tmp_path, STAYS, {"measurements": twice}, lab=pl.concat([numbers, words], how="diagonal"))
    assert table["lab_sodium"].to_list() == numbers["result_num"].to_list()
    assert table["lab_mrsa"].to_list() == ["positive", "negative"] * 30
