"""Who is who, and who has died, where an export says it in more than one place."""

from datetime import date, timedelta

import polars as pl
import pytest
from helpers import cohort, write
from polars.testing import assert_frame_equal

import readmit
from readmit import InputError, api

END = {"cohort": {"end": "2020-12-31"}}
N = pl.int_range(pl.len())
FIRST_STAYS = pl.DataFrame(
    {
        "patient_id": f"P{i:03}",
        "encounter_id": f"E{7000 + i}",
        "admit": date(2020, 1, 1) + timedelta(3 * i),
        "discharge": date(2020, 1, 3) + timedelta(3 * i + i % 4),
        "sex": "FM"[i % 2],
    }
    for i in range(60)
)


def later_stays(days):
    dates = pl.col("admit", "discharge") + timedelta(days)
    return FIRST_STAYS.with_columns(dates, pl.col("encounter_id") + str(days))


def deaths(table):
    return table.filter(event=2)["patient_id", "time"].rows()


def test_a_sites_own_id_beside_the_enterprises_is_asked_about_and_the_answer_obeyed(tmp_path):
    north = pl.concat([FIRST_STAYS, later_stays(15)]).with_columns(MRN="N" + pl.col("patient_id"))
    south = later_stays(30).with_columns(MRN="S" + pl.col("patient_id"))
    admissions = pl.concat([north, south]).rename({"patient_id": "ENTERPRISE_ID"})
    with pytest.raises(InputError, match=r'columns\.patient_id = "ENTERPRISE_ID"'):
        cohort(tmp_path, admissions)
    table = cohort(tmp_path, admissions, {"admissions": {"columns": {"patient_id": "ENTERPRISE_ID"}}})
    assert (table["event"] == 1).sum() == 120


def at_two_sites(place, south):
    sites = {"north": FIRST_STAYS, "south": south}
    if place == "file":
        return {f"admissions_{name}": rows for name, rows in sites.items()}
    return {"admissions": pl.concat(rows.with_columns(site=pl.lit(name)) for name, rows in sites.items())}


@pytest.mark.parametrize("place", ["site", "file"])
def test_an_id_that_is_different_people_from_place_to_place_is_refused(tmp_path, place):
    strangers = later_stays(15).with_columns(sex=pl.when(N % 4 < 2).then(pl.lit("F")).otherwise(pl.lit("M")))
    with pytest.raises(InputError, match=f"different people from {place} to {place}"):
        readmit.prepare(write(tmp_path, **at_two_sites(place, strangers)), END)


@pytest.mark.parametrize("place", ["site", "file"])
def test_patients_who_return_to_a_place_that_spells_their_sex_otherwise_are_the_same(tmp_path, place):
    returns = later_stays(15).with_columns(pl.col("sex").replace({"F": "female", "M": "male"}))
    table = readmit.prepare(write(tmp_path, **at_two_sites(place, returns)), END).table()
    assert (table["event"] == 1).sum() == 60


def ninth_day_of_every_tenth(offset):
    return pl.when((N % 10).eq(offset)).then(pl.col("discharge") + timedelta(9))


TWO_DATES = {"DEATH_DATE": ninth_day_of_every_tenth(0), "SSA_DEATH_DATE": ninth_day_of_every_tenth(5)}
ED_VISITS = FIRST_STAYS.select(
    "patient_id",
    arrival=pl.col("discharge") + timedelta(9),
    disposition=pl.when(N % 5 == 0).then(pl.lit("Expired")).otherwise(pl.lit("Home")),
)


@pytest.mark.parametrize(
    "tables",
    [
        {"admissions": FIRST_STAYS, "ed_visits": ED_VISITS},
        {"admissions": FIRST_STAYS, "patients": FIRST_STAYS.select("patient_id", "sex", **TWO_DATES)},
        {"admissions": FIRST_STAYS.with_columns(**TWO_DATES)},
    ],
    ids=["in the ED", "twice in the patients", "twice in the admissions"],
)
def test_deaths_beside_the_usual_ones_are_read_with_or_without_init(tmp_path, tables):
    table = readmit.prepare(write(tmp_path, **tables), END).table()
    assert deaths(table) == [(f"P{i:03}", 9) for i in range(0, 60, 5)]
    assert not [name for name in table.columns if "death" in name.lower()]
    api.init(tmp_path)
    assert_frame_equal(readmit.prepare(tmp_path, END).table(), table)


@pytest.mark.parametrize(("header", "alive", "dead"), [("outcome", "Home", "Died"), ("died_in_hospital", "0", "1")])
def test_dispositions_in_a_second_table_are_a_question(tmp_path, header, alive, dead):
    ended = pl.when(N % 10 == 0).then(pl.lit(dead)).otherwise(pl.lit(alive))
    with pytest.raises(InputError, match=r"(?s)details\.csv.*dispositions, which belong in the admissions"):
        cohort(tmp_path, FIRST_STAYS, details=FIRST_STAYS.select("encounter_id", ended.alias(header)))


@pytest.mark.parametrize("header", ["LAST", "FIRST", "NOK"])
def test_names_that_many_patients_share_are_no_feature_under_a_header_that_speaks_of_people(tmp_path, header):
    names = ["Abara", "Brandt", "Costa", "Dahl", "Endo", "Faro", "Gill", "Haas", "Ito", "Juarez", "Kerr", "Lund"]
    many = pl.concat(FIRST_STAYS.with_columns(pl.col("^.*_id$") + str(copy)) for copy in range(4))
    name = (N % len(names)).replace_strict(dict(enumerate(names)))
    table = cohort(tmp_path, many.with_columns(name.alias(header), wing=name))
    assert "wing" in table
    assert header.lower() not in map(str.lower, table.columns)


@pytest.mark.parametrize("header", ["EXPIRED_FLAG", "DIED_IN_HOSP"])
def test_a_flag_gives_the_deaths_that_the_disposition_lacks(tmp_path, header):
    flag = pl.when(N % 10 == 0).then(pl.lit("Y")).otherwise(pl.lit("N"))
    went = pl.when(N % 20 == 0).then(pl.lit("Expired")).when(N % 10 != 0).then(pl.lit("Home"))
    table = cohort(tmp_path, FIRST_STAYS.with_columns(flag.alias(header), disposition=went))
    assert set(table["patient_id"]) == {f"P{i:03}" for i in range(60) if i % 10}
    assert not {"site", header, header.lower()} & set(table.columns)


def test_a_vital_status_and_its_date_are_no_features(tmp_path):
    status = pl.when(N % 3 == 0).then(pl.lit("Deceased")).otherwise(pl.lit("Alive"))
    patients = FIRST_STAYS.select("patient_id", vital_status=status, status_date=pl.col("admit") + timedelta(9))
    no_deaths = {"patients": [{"columns": {"death_date": ""}}]}
    table = readmit.prepare(write(tmp_path, admissions=FIRST_STAYS, patients=patients), END | no_deaths).table()
    assert not [name for name in table.columns if "status" in name]


def test_cover_that_has_expired_at_a_visit_to_the_ed_is_not_taken_for_a_death(tmp_path):
    cover = pl.when(N % 5 == 0).then(pl.lit("Expired")).otherwise(pl.lit("Current"))
    visits = FIRST_STAYS.select("patient_id", arrival=pl.col("discharge") + timedelta(9), cover=cover)
    with pytest.raises(InputError, match="which column is the disposition"):
        readmit.prepare(write(tmp_path, admissions=FIRST_STAYS, ed_visits=visits), END)


def test_a_type_of_bill_that_tells_visits_from_stays_is_asked_about(tmp_path):
    visits = later_stays(15).with_columns(discharge="admit", BILL_TYPE=131)
    admissions = pl.concat([FIRST_STAYS.with_columns(BILL_TYPE=111), visits])
    with pytest.raises(InputError, match=r'columns\.class = "BILL_TYPE"'):
        cohort(tmp_path, admissions)
    answer = {"columns": {"class": "BILL_TYPE"}, "classes": {"111": "inpatient", "131": "outpatient"}}
    assert cohort(tmp_path, admissions, {"admissions": answer})["event"].to_list() == [0] * 60


def test_admitting_and_final_diagnoses_that_both_count_from_one_are_asked_about(tmp_path):
    lines = [("R07.9", 1, "A"), ("I10", 2, "A"), ("I21.4", 1, "F"), ("E11.9", 2, "F")]
    dx = FIRST_STAYS.select("encounter_id").join(
        pl.DataFrame(lines, ["ICD10", "SEQ", "DX_TYPE"], orient="row"), how="cross"
    )
    folder = write(tmp_path, admissions=FIRST_STAYS, dx=dx)
    with pytest.raises(InputError, match=r'columns\.status = "DX_TYPE"'):
        readmit.prepare(folder, END)
    answer = {"file": "dx.csv", "columns": {"status": "DX_TYPE"}, "statuses": {"A": "cancelled", "F": "final"}}
    assert set(readmit.prepare(folder, END | {"events": [answer]}).table()["diagnosis"]) == {"icd10:I21"}


def test_digits_of_full_width_are_digits(tmp_path):
    weights = [f"{60 + i * 7 % 31}.{i % 10}" for i in range(60)]
    wide = [each.translate(str.maketrans("0123456789", "０１２３４５６７８９")) for each in weights]
    table = cohort(tmp_path, FIRST_STAYS.with_columns(weight=pl.Series(wide)))
    assert table["weight"].to_list() == pytest.approx(list(map(float, weights)))


def test_moves_between_wards_are_not_taken_for_stays_whose_headers_say_little(tmp_path):
    stays = pl.concat([FIRST_STAYS, later_stays(15)]).rename({"admit": "began", "discharge": "over"})
    went = pl.when(N == 119).then(pl.lit("Expired")).otherwise(pl.lit("Home/Self Care"))
    moves = stays.with_columns(over=pl.col("began") + timedelta(1)).drop("sex")
    table = readmit.prepare(write(tmp_path, extract=stays.with_columns(went=went), beds=moves), END).table()
    assert sorted(set(table["length_of_stay"])) == [2, 3, 4, 5]
