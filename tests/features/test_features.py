from datetime import date, timedelta

import polars as pl
import pytest
from helpers import cohort, stays, write
from polars.testing import assert_frame_equal

import readmit
from readmit import InputError

DAYS = [date(2020, 1, 1) + timedelta(i) for i in range(120)]
WEATHER = pl.DataFrame(
    {
        "date": DAYS,
        "max_temp": [i / 4 for i in range(120)],
        "min_temp": [i / 4 - 9 for i in range(120)],
        "aqi": range(120),
    }
)


def test_nothing_after_a_discharge_changes_its_features(hospital, tmp_path):
    day = date(2022, 6, 30)
    tables = {
        path.stem: pl.read_csv(path, try_parse_dates=True, infer_schema_length=None) for path in hospital.glob("*.csv")
    }
    earlier = {
        "admissions": tables["admissions"].filter(pl.col("admit") <= day + timedelta(1)),
        "patients": tables["patients"].with_columns(pl.when(pl.col("death_date") <= day).then("death_date")),
        "events": tables["events"].with_columns(
            code=pl.when(pl.col("date") > day).then(pl.lit("C78.7")).otherwise("code")
        ),
        "measurements": tables["measurements"].with_columns(
            value=pl.when(pl.col("date") > day).then(pl.col("value").str.replace("1", "2")).otherwise("value")
        ),
        "weather": tables["weather"].filter(pl.col("date") <= day),
    }
    settings = {"cohort": {"index_to": day, "end": "2024-12-30"}}
    whole, cut = (readmit.prepare(folder, settings) for folder in (hospital, write(tmp_path, **earlier)))
    assert len(whole.X) > 500
    assert_frame_equal(whole.table().drop("time", "event"), cut.table().drop("time", "event"))


def test_weather_is_that_of_the_thirty_days_to_discharge(tmp_path):
    table = cohort(tmp_path, stays("A,02-28,03-01"), weather=WEATHER)  # 1 March is day 60
    assert table["season", "max_temp", "min_temp", "temp_range", "weather_aqi"].rows() == [
        ("Dec-Feb", 15, 31 / 4 - 9, 16.25, 45.5)
    ]


def test_the_papers_weather_is_that_of_the_admissions_month(tmp_path):
    table = cohort(tmp_path, stays("A,02-02,02-03"), {"features": {"weather": "month"}}, weather=WEATHER)
    assert table["max_temp", "min_temp"].rows() == [(59 / 4, 31 / 4 - 9)]


def test_each_site_gets_its_own_weather(tmp_path):
    weather = pl.concat(
        [WEATHER.with_columns(site=pl.lit("North")), WEATHER.with_columns(pl.col("max_temp") + 5, site=pl.lit("South"))]
    )
    table = cohort(tmp_path, stays("A,02-28,03-01,north", "B,02-28,03-01,SOUTH", columns="site"), weather=weather)
    assert table["max_temp"].to_list() == [15, 20]


def test_weather_for_another_period_is_refused(tmp_path):
    with pytest.raises(InputError, match="misses 1 of 1 discharges"):
        cohort(tmp_path, stays("A,10-01,10-05"), weather=WEATHER)


def test_age_is_at_discharge_and_own_columns_keep_clear_of_ours(tmp_path):
    admissions = stays("A,01-01,01-05,1,99,2019-12-26", columns="age,Length of Stay,Last Seen")
    table = cohort(tmp_path, admissions, patients="patient_id,birth_date,sex,smoker\nA,1950-01-05,Female,yes")
    columns = ["age", "sex", "length_of_stay", "Length of Stay_recorded", "Last Seen", "smoker"]
    assert table[columns].rows() == [(70, "F", 4, 99, -10, 1)]


def test_ignored_features_are_left_out_and_a_misspelt_one_is_caught(tmp_path):
    admissions = stays("A,01-01,01-05,Dr X,50", columns="Attending,age")
    assert not {"Attending", "age"} & set(
        cohort(tmp_path, admissions, {"features": {"ignore": ["attending", "age"]}}).columns
    )
    with pytest.raises(InputError, match="Did you mean 'Attending'"):
        cohort(tmp_path, admissions, {"features": {"ignore": ["Atending"]}})
