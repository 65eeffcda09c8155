"""Files as reporting teams hand them over: every row is accounted for, and nothing is misread in silence."""

import gzip
from datetime import date, datetime

import polars as pl
import pytest
import xlsxwriter
from helpers import cohort, outcomes, stays, write

import readmit
from readmit import InputError

END = {"cohort": {"end": "2020-12-31"}}
HEAD = "patient_id,admit,discharge\n"


def test_every_row_of_every_file_is_accounted_for(tmp_path):
    admissions = stays("A,03-01,03-05,ok", "A,03-01,03-05,ok", "B,03-01,03-05,void", "Total,,,ok", columns="state")
    folder = write(tmp_path, admissions=admissions, staff="name\nX")
    assert readmit.prepare(folder, END | {"admissions": {"where": "state <> 'void'"}}).log.accounts().rows() == [
        ("admissions.csv", "read", 4),
        ("admissions.csv", "used", 1),
        ("admissions.csv", "set aside (exact repeat)", 1),
        ("admissions.csv", "set aside (totals row)", 1),
        ("admissions.csv", "left out (by admissions.where)", 1),
        ("staff.csv", "not read", None),
    ]


def test_unread_stays_stop_the_command_until_they_are_added_or_skipped(tmp_path):
    folder = write(tmp_path, admissions=stays("A,03-01,03-05"), more="MRN,Adm Date,Dis Date\nA,2020-03-15,2020-03-18")
    with pytest.raises(InputError, match=r"more\.csv: what is this table.*may hold returns"):
        readmit.prepare(folder, END)
    assert readmit.prepare(folder, END | {"skip": "more.csv"}).y["time"].to_list() == [301]
    both = END | {"admissions": {"file": ["admissions.csv", "more.csv"]}}
    readmit.api.write_cohort(folder, folder / "cohort.csv", both)
    assert readmit.prepare(folder, both).y["time"].to_list() == [10, 288]


def test_a_sheet_for_each_year(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "admissions.xlsx") as book:
        for name, row in (("2019", ["A", "2019-12-20", "2019-12-24"]), ("2020", ["A", "2020-01-03", "2020-01-05"])):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["patient_id", "admit", "discharge"])
            sheet.write_row(1, 0, row)
    with pytest.raises(InputError, match=r"sheet 2020: what is this table.*may hold returns"):
        readmit.prepare(tmp_path, END | {"admissions": {"sheet": "2019"}})
    readmit.api.init(tmp_path)
    assert readmit.prepare(tmp_path, END).y["time"][0] == 10


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("patient_id,admit,discharge,Discharge Status\n00417,2020-04-01,2020-04-05,Expired", None),
        ("patient_id,admit,discharge,Went\n00417,2020-04-01,2020-04-05,Expired", "b.csv has no column 'disposition'"),
        ("patient_id,admit,discharge,disposition\n417,2020-04-01,2020-04-05,home", "leading zeros"),
    ],
)
def test_each_file_of_a_table_is_matched_on_its_own(tmp_path, second, message):
    write(tmp_path / "admissions", a=stays("00417,03-01,03-05,home", columns="disposition"), b=second)
    if message:
        with pytest.raises(InputError, match=message):
            readmit.prepare(tmp_path, END)
    else:
        assert outcomes(readmit.prepare(tmp_path, END).table()) == [("00417", "03-05", 27, 1)]


@pytest.mark.parametrize(
    "row",
    [
        "14-MAR-20 10.15.00.000000 AM,18-MAR-20 02.30.00.000000 PM",
        "Mar 14 2020 10:15AM,Mar 18 2020  2:30:00:000PM",
        "20200314101500.123-0500,202003181430",
        "14MAR2020:10:15:00,18MAR2020:14:30:00",
        "2020-03-14 23:15:00.1234567 -05:00,2020-03-18T23:30:00Z",
    ],
)
def test_the_timestamps_of_other_systems(tmp_path, row):
    assert cohort(tmp_path, f"{HEAD}A,{row}")["admit", "discharge"].row(0) == (date(2020, 3, 14), date(2020, 3, 18))


def test_day_numbers_that_could_be_from_sas_are_asked_about(tmp_path):
    admissions, patients = f"{HEAD}A,21975,21979", "patient_id,birth_date\nA,-3652"
    with pytest.raises(InputError, match=r"1960 if Excel.*2020 if SAS"):
        cohort(tmp_path, admissions)
    table = cohort(tmp_path, admissions, {"admissions": {"day_numbers": "sas"}}, patients=patients)
    assert (table["admit"].item(), int(table["age"].item())) == (date(2020, 3, 1), 70)


@pytest.mark.parametrize(("stay", "seen"), [("2020-03-01,2020-03-05", "20200302"), ("43891,43895", "43892")])
def test_a_date_in_a_column_of_ones_own_is_never_a_plain_number(tmp_path, stay, seen):
    assert cohort(tmp_path, f"patient_id,admit,discharge,seen\nA,{stay},{seen}")["seen"].item() == -3


def test_one_table_leaves_its_dates_out(tmp_path):
    folder = write(tmp_path, trial="time,event,age,enrolled\n3,1,50,2020-03-01\n4,0,60,2020-04-01")
    assert readmit.prepare(folder / "trial.csv").X.table.columns == ["age"]


def test_dates_that_a_spreadsheet_half_converted_stop_the_command(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "admissions.xlsx", {"default_date_format": "m/d/yyyy"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["patient_id", "admit", "discharge"])
        for row, day in enumerate([3, 5, 9, 25], 1):
            cell = datetime(2020, day, 4) if day <= 12 else f"{day}/04/2020"
            sheet.write_row(row, 0, [f"P{row}", cell, cell])
    with pytest.raises(InputError, match="swaps their days and months"):
        readmit.prepare(tmp_path, END)


def test_a_sql_clients_own_lines_and_a_name_in_capitals(tmp_path):
    text = f"{HEAD}-----,-----,-----\nA,2020-03-01,2020-03-05\n\n(1 rows affected)\n\nCompletion time: 2021-01-02\n"
    (tmp_path / "ADMISSIONS.CSV.GZ").write_bytes(gzip.compress(text.encode()))
    assert outcomes(readmit.prepare(tmp_path, END).table()) == [("A", "03-05", 301, 0)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_late(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr("readmit.ingest.parsing.file_types.BLOCK_BYTES", 64)
    rows = [*(f"P{i},03-01,03-05,General" for i in range(60)), "Z,03-01,03-05,Hôpital Général"]
    (tmp_path / "admissions.csv").write_text(stays(*rows, columns="site"), encoding)
    assert readmit.prepare(tmp_path, END).table()["site"][-1] == "hôpital général"


def test_units_in_cells_and_markers_of_a_blank(tmp_path):
    rows = [f"P{i:02},03-01,03-05,{10 + i / 10} g/dL,{130 + i % 7},{80 * (i % 12) + 39}" for i in range(25)]
    table = cohort(tmp_path, stays("A,03-01,03-05,12.1g/dl,-999,999", *rows, columns="hb,sodium,bnp"))
    assert table["hb", "sodium", "bnp"].row(0) == (12.1, None, 999)
    with pytest.raises(InputError, match="mix the units g/dl, g/l"):
        cohort(tmp_path, stays("A,03-01,03-05,121 g/L,1,1", *rows, columns="hb,sodium,bnp"))


def test_an_age_in_patients_is_the_age(tmp_path):
    assert cohort(tmp_path, stays("A,03-01,03-05"), patients="patient_id,age\nA,71")["age"].item() == 71


def test_a_stray_cell_in_a_far_corner_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "admissions.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["patient_id", "admit", "discharge"])
        sheet.write_row(1, 0, ["A", "2020-03-01", "2020-03-05"])
        sheet.write("XFD1048576", "x")
    with pytest.raises(InputError, match="XFD1048576"):
        readmit.prepare(tmp_path, END)


def test_a_far_cell_that_is_only_coloured_is_none(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "admissions.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["patient_id", "admit", "discharge"])
        sheet.write_row(1, 0, ["A", "2020-03-01", "2020-03-05"])
        sheet.write_blank("XFD1048576", None, book.add_format({"bg_color": "yellow"}))
    assert len(readmit.prepare(tmp_path, END).X) == 1


@pytest.mark.parametrize("path", [r"C:\Users\me\stays.csv", r"exports\new\today.csv"])
def test_a_windows_path_in_double_quotes_is_explained(tmp_path, path):
    (tmp_path / "study.toml").write_text(f'[admissions]\nfile = "{path}"\n')
    with pytest.raises(InputError, match="file is a Windows path"):
        readmit.prepare(tmp_path)


def test_a_public_set_reads_the_same_after_a_spreadsheet_has_saved_it(public_data, tmp_path):
    def as_iso(column):
        return pl.col(column).str.replace(r"^(\d+)/(\d+)/(\d+)$", "${3}-${1}-${2}")

    changes = {
        "Admission": [as_iso("D.O.A"), pl.col("month year").str.replace(r"(\w+)-(\d+)", "${2}-${1}")],
        "Mortality": [pl.col("DATE OF BROUGHT DEAD").str.replace_all("/", "-")],
        "Pollution": [as_iso("DATE")],
    }
    for path in (public_data / "hdhi").glob("*.csv"):
        table = pl.read_csv(path, infer_schema=False).with_columns(changes[path.name.split()[1]])
        table.write_csv(tmp_path / path.name, separator=";")
    assert readmit.prepare(tmp_path).table().equals(readmit.prepare(public_data / "hdhi").table())


@pytest.mark.parametrize("name", ["mimic-iv-demo/hosp", "mimic-iii-demo"])
def test_mimic_reads_the_same_with_american_dates(public_data, tmp_path, name):
    for path in (public_data / name).glob("[adlpADPt]*.csv.gz"):
        american = pl.all().str.replace(r"^(\d{4})-(\d\d)-(\d\d)", "${2}/${3}/${1}")
        pl.read_csv(path, infer_schema=False).with_columns(american).write_csv(tmp_path / path.stem)
    assert readmit.prepare(tmp_path).table().equals(readmit.prepare(public_data / name).table())
