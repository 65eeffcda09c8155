import gzip
from datetime import date, datetime

import polars as pl
import pytest
from helpers import cohort, outcomes, stays, write
from polars.testing import assert_frame_equal

import readmit
from readmit import InputError

MANY = [f"P{i},01-01,01-05" for i in range(200)]


@pytest.mark.parametrize(
    ("dates", "message"),
    [(["13/1/2018", "1/25/2018"], "different orders"), (["4/1/2017", "5/2/2017"], "more than one order")],
)
def test_the_order_of_day_and_month_is_never_guessed(tmp_path, dates, message):
    admissions = pl.DataFrame({"patient_id": ["A", "B"], "admit": dates, "discharge": dates})
    with pytest.raises(InputError, match=rf"(?s)column 'admit'.*{message}.*admissions\.date_order"):
        cohort(tmp_path, admissions)


def test_settings_name_the_file_the_columns_and_the_codes(tmp_path):
    write(tmp_path, export="Who,In,Out,Status\nA,4/1/2017,5/1/2017,1.0\nA,4/2/2017,5/2/2017,07")
    (tmp_path / "study.toml").write_text(
        '[admissions]\nfile = "export.csv"\ndate_order = "dmy"\ndispositions = "ub04"\n'
        'columns = { patient_id = "who", admit = "In", discharge = "Out", disposition = "Status" }\n'
        "[cohort]\nend = 2017-02-15"
    )
    for data in (tmp_path, tmp_path / "study.toml"):
        assert readmit.prepare(data).table()["time", "disposition"].rows() == [(30, "home"), (10, "against_advice")]
    with pytest.raises(InputError, match="cohort is empty"):  # In this system, 01 is a transfer and 07 a death.
        readmit.prepare(tmp_path, {"admissions": {"dispositions": "dad"}})


def test_every_file_type_gives_one_cohort(tmp_path):
    table = pl.DataFrame(
        {
            "patient_id": ["1", "1", "2"],
            "admit": [datetime(2020, month, 1, 9) for month in (1, 2, 3)],
            "hb": [9.5, None, 12],
        }
    ).with_columns(discharge=pl.col("admit").dt.date().dt.offset_by("3d"))
    expected = cohort(tmp_path / "csv", table)
    for name in ("admissions.parquet", "admissions.tsv.gz", "admissions.xlsx", "admissions/"):
        (folder := tmp_path / name.replace(".", "-").strip("/")).mkdir()
        if name.endswith("parquet"):
            table.cast({"patient_id": int}).write_parquet(folder / name)
        elif name.endswith("gz"):
            (folder / name).write_bytes(gzip.compress(table.write_csv(separator="\t").encode()))
        elif name.endswith("xlsx"):
            table.write_excel(folder / name)
        else:
            write(folder / name, first=table[:1], second=table[1:].rename(str.upper))
        assert_frame_equal(readmit.prepare(folder, {"cohort": {"end": date(2020, 12, 31)}}).table(), expected)


def test_unusable_rows_are_set_aside_with_their_place_and_reason(tmp_path):
    write(tmp_path, admissions="Title\n" + stays(*MANY, ",01-01,01-05", "Q,02-30,03-01", MANY[0]) + "\n\nTotal\n")
    prepared = readmit.prepare(tmp_path, {"cohort": {"end": "2020-12-31"}})
    assert len(prepared.X) == 200
    assert prepared.log.set_aside.sort("row")["row", "reason"].rows() == [
        (203, "no patient id"),
        (204, "no readable admit"),
        (205, "exact repeat"),
        (207, "totals row"),
    ]


def test_more_than_one_percent_unreadable_stops(tmp_path):
    with pytest.raises(InputError, match=r"column 'admit', 3 of 203 rows.*'2020-soon' in row 202"):
        cohort(tmp_path, stays(*MANY, *(f"Q{i},soon,01-05" for i in range(3))))


@pytest.mark.parametrize(
    ("value", "message"), [("moon", "values moon of 'disposition' mean"), ("07", '"ub04" or .*"dad"')]
)
def test_an_unknown_disposition_stops(tmp_path, value, message):
    with pytest.raises(InputError, match=message):
        cohort(tmp_path, stays(f"A,01-01,01-05,{value}", columns="disposition"))


def test_hdhi_settles_each_date_by_its_month_and_the_stays_length(tmp_path):
    (tmp_path / "HDHI Admission data.csv").write_text(
        "SNO,MRD No.,D.O.A,D.O.D,TYPE OF ADMISSION-EMERGENCY/OPD,month year,DURATION OF STAY,OUTCOME,DM\n"
        "1,11,2/1/2020,2/3/2020,E,Feb-20,3,DISCHARGE,1\n"
        "2,11,2/3/2020,4/3/2020,O,Mar-20,3,DAMA,1\n"
        "3,11,2/3/2020,4/3/2020,O,Mar-20,3,DAMA,1\n"
    )
    (tmp_path / "HDHI Mortality Data.csv").write_text("MRD,DATE OF BROUGHT DEAD\n11,4/3/2020\n")
    table = readmit.prepare(tmp_path, {"cohort": {"end": "2020-12-31"}}).table()
    assert outcomes(table) == [("11", "02-03", 28, 1), ("11", "03-04", 30, 2)]
    assert not {"SNO", "month year"} & set(table.columns)
