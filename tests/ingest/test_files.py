"""Files as people save them give the clean file's cohort, or a message that names the cause."""

import re
import zipfile
from datetime import datetime, timedelta

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from helpers import cohort, stays, write
from polars.testing import assert_frame_equal

import readmit
from readmit import InputError
from readmit.ingest.source import find_source

CLEAN = """patient_id,admit,discharge,disposition,emergency,hb,ward
007,2020-01-13,2020-01-15,home,1,9.5,Côté 2
007,2020-02-01,2020-02-04,facility,0,,St Mary's
12,2020-03-02,2020-03-20,home,1,12.25,St Luke's
"""
END = {"cohort": {"end": "2020-12-31"}}
HEADER, BODY = CLEAN.split("\n", 1)
VARIANTS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "byte-order mark and sep=": ("sep=,\n" + CLEAN).encode("utf-8-sig"),
    "titles": ("Discharges, all wards\nPrinted:,today,,,,,\n\n" + CLEAN).encode(),
    "empty rows and a total": (CLEAN.replace("\n12,", "\n\n,,,,,,\n12,") + "Total,,,,2,21.75,\n").encode(),
    "other headers": (" MRN ,Adm. Date,DISCHARGE_DATE,Discharge Status,Emergency,hb,ward\n" + BODY).encode(),
    "day first": re.sub(r"2020-(\d\d)-(\d\d)", r"\2/\1/2020 9:30", CLEAN).encode(),
    "words": CLEAN.replace("home,1", "HOME ,Yes").replace("facility,0,", "SNF,N,NULL").encode(),
    "pasted twice": CLEAN.replace("\n12,", f"\n{HEADER}\n12,").encode(),
    "trailing separators": CLEAN.replace("\n", ",,\n").encode(),
}


def read(path, content):
    path.write_bytes(content)
    return readmit.prepare(path, END).table()


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_cohort(tmp_path, variant):
    assert_frame_equal(read(tmp_path / "saved.csv", VARIANTS[variant]), read(tmp_path / "clean.csv", CLEAN.encode()))


def test_a_workbook_with_a_cover_sheet_a_title_and_mixed_cells(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Cover").write(0, 0, "About this export")
        sheet, as_date = book.add_worksheet("Data"), book.add_format({"num_format": "dd/mm/yyyy"})
        sheet.write(1, 1, "Discharges")
        sheet.write_row(3, 1, HEADER.split(","))
        for row, line in enumerate(BODY.splitlines(), 4):
            who, admit, discharge, went, urgent, hb, ward = line.split(",")
            serial = (datetime.fromisoformat(discharge) - datetime(1899, 12, 30)).days
            sheet.write_row(row, 1, [who, None, serial, went, urgent == "1", float(hb) if hb else None, ward])
            sheet.write_datetime(row, 2, datetime.fromisoformat(admit), as_date)
    assert_frame_equal(
        readmit.prepare(tmp_path / "book.xlsx", END).table(), read(tmp_path / "clean.csv", CLEAN.encode())
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("Côté 2", "2, east"), "row 2 has 8 cells"),
        (CLEAN + "patient_id,admit\n9,2020-01-01\n", "row 5 has 2 cells"),
        (CLEAN.replace("Côté", '"Côté'), "row 2 opens a quote"),
        (CLEAN.replace("12,2020", "1.2E+15,2020"), "lost digits"),
        (CLEAN.replace("ward", "HB"), "two columns named"),
        ("", "is empty"),
        (HEADER + ",diagnosis\n", "no rows"),
        (",".join(f"c{i}" for i in range(2001)), "the limit is 2,000"),
    ],
)
def test_a_broken_file_is_explained(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "saved.csv", content.encode())


def test_sizes_past_the_limits_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("readmit.ingest.parsing.file_types.MAX_WORKBOOK_BYTES", 10**6)
    monkeypatch.setattr("readmit.ingest.parsing.parts.MAX_TABLE_BYTES", 10**4)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/sheet1.xml", " " * 10**7)
    (tmp_path / "big.csv").write_text(CLEAN + BODY * 1000, encoding="utf-8")
    for name in ("big.xlsx", "big.csv"):
        with pytest.raises(InputError, match="more than the limit"):
            readmit.prepare(tmp_path / name)


def test_a_few_words_leave_a_column_numeric_and_are_counted(tmp_path):
    labs = [*range(1, 9), *range(4, 16), "EMPTY", "<0.01"]
    write(tmp_path, admissions=stays(*(f"P{i:02},01-01,01-05,{lab}" for i, lab in enumerate(labs)), columns="troponin"))
    data = readmit.prepare(tmp_path, END)
    assert data.X.table["troponin"].to_list()[-3:] == [15, None, 0.01]
    notes = " ".join(map(str, data.log.notes))
    assert "words read as blank: 1 (EMPTY)" in notes
    assert "limits read as their number: 1 (<0.01)" in notes


def test_codes_across_a_row_become_events(tmp_path):
    rows = ["A,01-01,01-05,428.0,V42.0,E849.0,36.15", "B,01-01,01-05,S72.0,V42.0,E11.22,0SRC0J9"]
    write(tmp_path, admissions=stays(*rows, columns="DX1,DX2,DX10,Proc 1"))
    data = readmit.prepare(tmp_path, END)
    assert data.X.table["diagnosis", "charlson"].rows() == [("icd9:428", 3), ("icd10:S72", 2)]
    assert {"icd9:E8490", "icd10:V420", "icd9proc:3615", "icd10pcs:0SRC0J9"} <= set(data.X.timeline.names)
    assert "DX2" not in data.X.table.columns


@pytest.mark.parametrize(
    ("system", "code", "indexes"),
    [("ub04", "7", 1), ("ub04", "30", 0), ("dad", "07", 0), ("dad2018", "30", 1), ("dad2018", "72.0", 0)],
)
def test_the_three_systems_of_dispositions(tmp_path, system, code, indexes):
    admissions = stays(f"A,01-01,01-05,{code}", "B,01-01,01-05,", columns="disposition")
    assert cohort(tmp_path, admissions, {"admissions": {"dispositions": system}}).height == 1 + indexes


@pytest.mark.parametrize(
    ("name", "columns"),
    [("events", {"date": "2020-01-01", "system": "icd10", "code": "I50"}), ("patients", {"sex": "F"})],
)
def test_zeros_lost_from_one_tables_ids_stop_the_command(tmp_path, name, columns):
    other = pl.DataFrame({"patient_id": ["7", "123"], **columns})
    with pytest.raises(InputError, match=rf"admissions\.csv \('007'\) and {name}\.csv \('7'\)"):
        cohort(tmp_path, stays("007,01-01,01-05", "123,01-01,01-05"), **{name: other})


def test_events_whose_ids_mostly_match_nobody_stop_the_command(tmp_path):
    events = pl.DataFrame(
        {"patient_id": ["P0", *(f"H{i}" for i in range(30))], "date": "2020-01-01", "system": "x", "code": "1"}
    )
    with pytest.raises(InputError, match="ids do not match"):
        cohort(tmp_path, stays(*(f"P{i},01-01,01-05" for i in range(30))), events=events)


def test_deaths_under_an_unknown_heading_are_not_taken_for_discharges(tmp_path):
    table = cohort(tmp_path, stays("A,01-01,01-05,Home", "B,01-01,01-05,Expired", columns="Went"))
    assert table["patient_id", "disposition"].rows() == [("A", "home")]


def test_parquets_durations_are_read_as_days(tmp_path):
    rows = pl.read_csv(stays("A,01-05,01-09").encode()).with_columns(wait=timedelta(hours=6))
    rows.write_parquet(tmp_path / "admissions.parquet")
    assert find_source(tmp_path, {"features": {"keep": ["wait"]}}).records().admissions["wait"][0] == 0.25


def test_ages_in_days_stop_the_command():
    ages = [timedelta(20_000 + number) for number in range(30)]
    rows = pl.DataFrame({"patient_id": range(30), "admit": "2020-01-05", "discharge": "2020-01-09", "age": ages})
    with pytest.raises(InputError, match="cannot be ages in years"):
        find_source({"admissions": rows}).records()


@pytest.mark.parametrize("day_numbers", [None, "sas"])
def test_day_numbers_beside_the_admissions_are_not_taken_as_excels_if_they_could_be_sass(tmp_path, day_numbers):
    write(tmp_path, admissions=stays("A,01-05,01-09"), events="patient_id,date,code\nA,21915,I50.9\nA,99999,I10")
    source = find_source(tmp_path, {"admissions": {"day_numbers": day_numbers}})
    if day_numbers:
        assert str(source.records().events.collect()["date"].min()) == "2020-01-01"
    else:
        with pytest.raises(InputError, match="1959 if Excel counted them and around 2020 if SAS did"):
            source.records()


@pytest.mark.parametrize(
    ("column", "day", "day_numbers", "message"),
    [("followed_until", 23700, None, "around 2024 if SAS did"), ("death_date", 43900, "sas", "seem to be Excel's")],
)
def test_a_patients_day_numbers_that_are_sixty_years_out_stop_the_command(tmp_path, column, day, day_numbers, message):
    write(tmp_path, admissions=stays("A,01-05,01-09"), patients=f"patient_id,{column}\nA,{day}")
    with pytest.raises(InputError, match=message):
        find_source(tmp_path, {"admissions": {"day_numbers": day_numbers}}).records()


@pytest.mark.parametrize(("cell", "held"), [(pd.Period("2020-01"), "a type of pandas's"), (b"\x00\x20", "bytes")])
def test_a_column_in_parquet_that_could_only_be_guessed_at_is_named(tmp_path, cell, held):
    rows = pl.read_csv(stays("A,01-05,01-09").encode()).to_pandas()
    rows.assign(odd=cell).to_parquet(tmp_path / "admissions.parquet")
    with pytest.raises(InputError, match=f"column 'odd' holds {held}"):
        find_source(tmp_path).records()
