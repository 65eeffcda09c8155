from datetime import date

import pytest
from helpers import stays, write
from pytest import approx

import readmit
from readmit import InputError, api
from readmit.ingest.source import find_source

DLY = "USW00025333202001{}" + "{:5}   " * 2 + "-9999   " * 29


def weather(folder, *files):
    write(folder, admissions=stays("A,01-01,01-05"))
    return find_source(folder, {"weather": list(files)}).records().weather


@pytest.mark.parametrize(
    ("name", "unit", "day", "expected"),
    [
        ("en_climate_daily_BC_1163781_2017_P1D.csv", None, date(2017, 1, 2), (-7.3, -19.6)),
        ("gsod_2015_72429793812.csv", None, date(2015, 1, 3), ((61 - 32) / 1.8, (26.1 - 32) / 1.8)),
        ("meteostat_export_date.csv", None, date(2022, 7, 22), (37.3, 27.7)),
        ("noaa_cdo_sitka_weather_2021_full.csv", "F", date(2021, 1, 2), ((44 - 32) / 1.8, (35 - 32) / 1.8)),
        ("open-meteo_daily_berlin_imperial.csv", None, date(2023, 10, 20), ((45.1 - 32) / 1.8, (41.3 - 32) / 1.8)),
    ],
)
def test_downloads_as_they_are(public_data, tmp_path, name, unit, day, expected):
    read = weather(tmp_path, {"file": str(public_data / "weather" / name), "unit": unit})
    assert read.height >= 365
    assert read.filter(date=day)["max_temp", "min_temp"].row(0) == approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(
            "DATE,MAX,MIN,FRSHTT\n2020-01-01,50,32,0\n2020-01-02,9999.9,41,0", [(10, 0), (None, 5)], id="GSOD"
        ),
        pytest.param(
            "USW00025333,20200101,TMAX,105,,,W,\nUSW00025333,20200101,TMIN,-20,,,W,", [(10.5, -2)], id="GHCN raw"
        ),
        pytest.param(
            DLY.format("TMAX", 105, -9999) + "\n" + DLY.format("TMIN", -20, 11),
            [(10.5, -2), (None, 1.1)],
            id="GHCN dly",
        ),
        pytest.param(
            "latitude,longitude\n52,13\n\ntime,temperature_2m (°C)\n2020-01-01T03:00,1\n2020-01-01T14:00,8",
            [(8, 1)],
            id="hourly",
        ),
    ],
)
def test_other_layouts_and_their_markers(tmp_path, text, expected):
    write(tmp_path, weather=text)
    assert weather(tmp_path)["max_temp", "min_temp"].rows() == expected


def test_a_download_under_its_own_name_is_found_and_its_unit_is_asked_for(tmp_path):
    days = "\n".join(f"X,2020-01-{day:02},{40 + day},{30 + day}" for day in range(1, 29))
    write(tmp_path, admissions=stays("A,01-01,01-05"), noaa=f"STATION,DATE,TMAX,TMIN\n{days}")
    asked = []
    api.init(tmp_path, ask=lambda question: asked.append(question.setting) or "F")
    assert asked == ["unit"]
    assert find_source(tmp_path).records().weather["max_temp"][0] == approx(5)


def test_every_raw_file_in_a_list_is_read(tmp_path):
    write(tmp_path, first="USW00025333,20191231,TMAX,105,,,W,", second="USW00025333,20200101,TMAX,20,,,W,")
    assert weather(tmp_path, {"file": ["first.csv", "second.csv"]})["max_temp"].to_list() == [10.5, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("STATION,DATE,TMAX,TMIN\nX,2020-01-01,44,35", "does not say its unit"),
        ("date,max_temp\n2020-01-01,88", "no weather has"),
        ("station,date,max_temp\nX,2020-01-01,8\nY,2020-01-01,9", "several stations"),
    ],
)
def test_what_is_unclear_is_asked(tmp_path, text, message):
    write(tmp_path, weather=text)
    with pytest.raises(InputError, match=message):
        weather(tmp_path)


def test_a_file_for_each_site(tmp_path):
    write(tmp_path, a="date,max_temp\n2020-01-01,8", b="date,TMAX\n2020-01-01,50")
    read = weather(tmp_path, {"file": "a.csv", "site": "North"}, {"file": "b.csv", "site": "South", "unit": "F"})
    assert read["site", "max_temp"].rows() == [("north", 8), ("south", 10)]


def test_weather_is_not_joined_to_shifted_dates(tmp_path):
    write(
        tmp_path,
        admissions="patient_id,admit,discharge\nA,2150-01-01,2150-01-05",
        weather="date,max_temp\n2020-01-01,8",
    )
    with pytest.raises(InputError, match="shifted dates"):
        readmit.prepare(tmp_path)
