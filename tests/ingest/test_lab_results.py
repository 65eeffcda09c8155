"""Specimens, statuses, times, units and scales of results. Sixty patients stay from 1 to 6 March."""

from dataclasses import replace
from datetime import date, datetime, time

import numpy as np
import polars as pl
import pytest
from helpers import stays, write
from pytest import approx

import readmit
from readmit import InputError
from readmit.codes.lab.analytes import analyte_of
from readmit.codes.lab.ranges import LEVELS
from readmit.codes.lab.units import conversion
from readmit.core.records import MEASUREMENTS
from readmit.features.lab_tests import with_tests
from readmit.features.lab_tests.results import summarise
from readmit.features.spec import LabTest

IDS = [str(number) for number in range(101, 161)]
STAYS = stays(*(f"{id},03-01,03-06" for id in IDS))
SETTINGS = {"cohort": {"end": "2020-12-31"}}
SPREAD = np.exp(np.random.default_rng(0).normal(0, 0.1, len(IDS)))


def results(code, value, ids=IDS, date="2020-03-04", **columns):
    rows = pl.DataFrame({"patient_id": ids, "date": date, "code": code, "value": value, **columns})
    return rows.with_columns(pl.col("value").cast(pl.String))


def prepared(folder, *parts, **settings):
    write(folder, admissions=STAYS)
    pl.concat(parts, how="diagonal_relaxed").write_parquet(folder / "measurements.parquet")
    return readmit.prepare(folder, SETTINGS | settings)


def first_patient(data):
    return data.table().row(0, named=True)


def names(data):
    return [test.name for test in data.X.spec.definitions.tests]


def notes(data):
    return " ".join(map(str, data.log.notes))


def test_another_specimen_makes_another_test(tmp_path):
    levels = {"Serum": 140, None: 138, "24h Urine": 40, "Sweat": 25, "7": 136, "8": 60}
    parts = [results("NA", value, specimen=specimen) for specimen, value in levels.items()]
    data = prepared(tmp_path, *parts, measurements={"specimens": {"7": "blood", "8": "urine"}})
    latest = {name: first_patient(data)[name] for name in names(data)}
    assert latest == {"lab_sodium": 138, "lab_sodium_sweat": 25, "lab_sodium_urine": 50}


@pytest.mark.parametrize(
    ("versions", "by_day"),
    [
        ([(7.0, "Final", 4), (4.0, "Corrected", 8)], [7, 7, 4]),
        ([(7.0, "P", 4), (5.0, "F", 7), (4.0, "C", 8)], [7, 5, 4]),
        ([(7.0, None, 4), (5.0, "amended", 7), (4.0, "amended", 8)], [7, 5, 4]),
        ([(7.0, "final", 4), (7.0, "entered-in-error", 8)], [7, 7, 3]),
        ([(7.0, "final", 4), (None, "cancelled", 7)], [7, 3, 3]),
        ([(7.0, "final", 4), (None, "cancelled", 4), (5.0, "cancelled", 4)], [7, 7, 7]),
        ([(7.0, "final", 4), (5.0, "preliminary", 7)], [7, 7, 7]),
        ([(7.0, "final", 4), (5.0, "final", 7)], [7, 6, 6]),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_result_stands_until_what_replaces_it_is_known(tmp_path, versions, by_day, order):
    parts = [results("K", value, status=status, known=f"2020-03-0{day}") for value, status, day in versions]
    inputs = prepared(tmp_path, results("K", 3.0, date="2020-03-02"), *parts[::order]).X
    discharge, definitions = inputs.results.windows.discharge, inputs.spec.definitions
    as_of_each_day = [summarise(inputs.results.until(discharge + days), definitions) for days in (0, 1, 2)]
    assert [each.latest[0, 0] for each in as_of_each_day] == by_day


def test_a_cancellation_without_a_day_of_its_own_holds_from_the_start(tmp_path):
    versions = results("K", 7, status="F", known="2020-03-05"), results("K", 7, status="X")
    assert first_patient(prepared(tmp_path, results("K", 3, date="2020-03-02"), *versions))["lab_potassium"] == 3


def test_cancelled_results_are_counted_and_an_unknown_status_stops(tmp_path):
    data = prepared(tmp_path, results("K", 4), results("K", 9, IDS[:3], status="Storniert"))
    assert ("left out (cancelled)", 3) in data.log.accounts()["fate", "rows"].rows()
    with pytest.raises(InputError, match=r"measurements\.statuses"):
        prepared(tmp_path, results("K", 4, status="final"), results("K", 9, IDS[:3], status="Z9"))


@pytest.mark.parametrize(
    "times",
    [
        ("9:30", "14:05:59.000"),
        ("12:30 AM", "1:05 pm"),
        ("9 AM", "12 PM"),
        ("0930", "140500"),
        ("9h30", "14.05 Uhr"),
        (30, 1405),
        (930.0, 1405.0),
        (0.0, 0.5868),
        ("0,39", "43894.58"),
        (time(9, 30), time(14, 5)),
        (datetime(1899, 12, 31, 9, 30), datetime(1899, 12, 31, 14, 5)),
        ("2020-03-04T09:30:00+01:00", "3/4/2020 2:05:00 PM"),
        ("202003040930", "04MAR2020:14:05:00"),
    ],
)
def test_a_column_of_times_says_which_result_is_the_latest(tmp_path, times):
    data = prepared(tmp_path, results("K", 4, time=times[1]), results("K", 6, time=times[0]))
    assert first_patient(data)["lab_potassium"] == 4


def test_what_is_no_time_of_day_stops(tmp_path):
    with pytest.raises(InputError, match="no readable time of day"):
        prepared(tmp_path, results("K", 4, time="0975"))


@pytest.mark.parametrize(
    ("unit", "target", "factor"),
    [
        ("G/L", "x10³/µL", 1),
        ("G/L", "g/dL", 0.1),
        ("T/L", "10*6/uL", 1),
        ("Tsd/µl", "cells/cmm", 1000),
        ("10⁹/L", "/nl", 1),
        ("[lb_av]", "kg", 0.45359),
        ("mL/min/{1.73_m2}", "ml/min/1,73 m²", 1),
        ("{beats}/min", "bpm", 1),
        ("µkat/L", "[IU]/L", 60),
        ("mg.dL-1", "mg%", 1),
        ("milligram per deciliter", "mg/100 mL", 1),
        ("L/L", "%", 100),
        ("degree_Celsius", "°F", 1.8),
        ("mg/24h", "g/d", 0.001),
        ("mg/g", "mmol/mol", None),
        ("mg/dL", "/uL", None),
        ("%", "10*9/L", None),
        ("pi", "e", None),
        ("mg/if", "lambda/l", None),
    ],
)
def test_spellings_of_units(unit, target, factor):
    way = conversion(unit, target)
    assert (way and way.factor) == (factor and approx(factor, rel=1e-4))


@pytest.mark.parametrize("name", LEVELS)
def test_the_customary_units_of_a_test_convert_to_each_other(name):
    first, *others = LEVELS[name].units.split()
    assert all(conversion(first, other, analyte_of(name)) for other in others)


def test_hba1c_follows_the_master_equation():
    assert conversion("mmol/mol", "%").of(53) == approx(7.0, abs=0.01)


def test_a_test_of_format_2_takes_only_the_units_that_it_took_then():
    old = LabTest("lab_white_cells", "White cells", None, "WBC", "10*9/L", "White cells", has_format_2_units=True)
    assert (old.conversion_from("/mm3").factor, old.conversion_from("G/L")) == (approx(0.001), None)
    assert replace(old, has_format_2_units=False).conversion_from("G/L").factor == approx(1)


def test_two_labels_for_one_scale_are_one_test(tmp_path):
    data = prepared(tmp_path, results("RDW", 14 * SPREAD, unit=["%", "CV"] * 30))
    assert data.table()["lab_rdw"].to_numpy() == approx(14 * SPREAD)


def test_text_that_few_patients_have_labels_no_test(tmp_path):
    titles = ["A note on Mrs Quill"] + ["Lipase"] * 59
    data = prepared(tmp_path, results("L1", 40, title=titles, unit=[f"U/L{{Quill {id}}}" for id in IDS]))
    assert [(test.label, test.unit) for test in data.X.spec.definitions.tests] == [("Lipase", "u/l")]


@pytest.mark.parametrize(
    ("code", "unit", "usual", "real", "absurd"),
    [
        ("Glucose", "mg/dL", 110, 1500, 11_000),
        ("Sodium", None, 139, 105, 13.9),
        ("Temperature", "Cel", 37, 42.5, 370),
        ("Troponin I", "ng/mL", 0.02, 400, 5e6),
        ("CK", "U/L", 120, 400_000, 4e7),
        ("Unheard of", None, 50, 2000, 250_000),
    ],
)
def test_an_absurd_value_is_counted_and_an_extreme_one_stays(tmp_path, code, unit, usual, real, absurd):
    later = results(code, [float(real), absurd], IDS[:2], "2020-03-05", unit=unit)
    data = prepared(tmp_path, results(code, usual * SPREAD**0.1, unit=unit), later)
    assert data.table()[names(data)[0]][:2].to_list() == approx([real, usual], rel=0.02)
    assert "impossible: 1 " in notes(data)


@pytest.mark.parametrize(("code", "usual", "factor"), [("Kreatinin", 1, 88.4), ("Hb", 12, 10), ("Ca", 9, 1 / 4.008)])
@pytest.mark.parametrize("labelled", [0, 1, 3])
def test_a_known_factor_brings_two_scales_together(tmp_path, code, usual, factor, labelled):
    unit = (["g/dL" if code == "Hb" else "mg/dL"] * labelled + [None] * (3 - labelled)) * 20
    data = prepared(tmp_path, results(code, usual * SPREAD * np.tile([1, 1, factor], 20), unit=unit))
    (name,) = names(data)
    assert data.table()[name].to_numpy() == approx(usual * SPREAD, rel=1e-3)
    assert "on two scales" in notes(data)


def test_two_scales_of_an_unknown_test_are_kept_apart(tmp_path):
    data = prepared(tmp_path, results("Zinc", 14 * SPREAD * np.tile([1, 6.5], 30)))
    assert [data.table()[name].count() for name in names(data)] == [30, 30]


@pytest.mark.parametrize("code", ["Marker", "Creatinine"])
def test_the_well_and_the_ill_stay_on_one_scale(tmp_path, code):
    values = np.r_[SPREAD[:40], 8 * SPREAD[40:] ** 4]
    data = prepared(tmp_path, results(code, values))
    assert data.table()[names(data)[0]].to_numpy() == approx(values)


def test_one_patient_alone_is_read_as_in_training(tmp_path):
    tests = prepared(tmp_path, results("Creatinine", SPREAD * np.tile([1, 1, 88.4], 20))).X.spec.definitions.tests
    rows = pl.DataFrame({"code": "CREATININE", "date": date(2020, 3, 4), "value": [176.8, 14.0, 90_000.0]})
    read = with_tests(MEASUREMENTS.to_frame().clear(3).update(rows).cast(MEASUREMENTS), tests)
    assert sorted(read["value"]) == approx([2, 14], rel=1e-3)


@pytest.mark.parametrize(
    ("written", "kind"),
    [
        ("Greater than 2 000", "above the limit"),
        (">=^2000", "above the limit"),
        ("inférieur à 2000", "below the limit"),
        ("less than or equal to 2000 ng/mL", "below the limit"),
        ("^2000", None),
        ("2\u202f000 H", None),
    ],
)
def test_limits_in_words_and_spaces_between_thousands(tmp_path, written, kind):
    row = first_patient(prepared(tmp_path, results("Ferritin", written)))
    assert (row["lab_ferritin"], row.get("lab_ferritin_result")) == (2000, kind)


@pytest.mark.parametrize(
    ("code", "title", "name"),
    [
        ("17", "P-Natrium", "Sodium"),
        ("17", "Kreatinin i.S.", "Creatinine"),
        ("HÉMOGLOBINE", None, "Haemoglobin"),
        ("17", "Glucose [Mass/volume] in Serum or Plasma", "Glucose"),
        ("17", "Natrium im Urin", None),
        ("17", "Hb S", None),
        ("7187", None, None),
        ("50983", "Troponin T", None),
    ],
)
def test_names_of_analytes(code, title, name):
    analyte = analyte_of(code, title)
    assert (analyte and analyte.name) == name


def test_the_most_used_test_of_an_analyte_is_its_main_one(tmp_path):
    data = prepared(tmp_path, results("1", 9, IDS[:20], title="Hb"), results("2", 11, title="Hb"))
    tests = data.X.spec.definitions.tests
    assert [(test.name, test.is_main) for test in tests] == [("lab_haemoglobin", True), ("lab_haemoglobin_1", False)]
