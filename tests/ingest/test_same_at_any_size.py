"""The ways of reading that are kept for long tables give what the plain way gives."""

from datetime import date, datetime, timedelta

import polars as pl
import pytest
from databases import execute
from helpers import write
from polars.testing import assert_frame_equal

import readmit
from readmit import InputError
from readmit.ingest.source import find_source

ROWS = 600
ENCOUNTERS = pl.DataFrame(
    {
        "patient_id": [f"P{number % 100}" for number in range(ROWS)],
        "encounter_id": [f"{number + 1:06}" for number in range(ROWS)],
        "class": ["inpatient" if number % 3 == 0 else "emergency" for number in range(ROWS)],
        "admit": [date(2020, 1, 1) + timedelta(number) for number in range(ROWS)],
        "discharge": [date(2020, 1, 2) + timedelta(number) for number in range(ROWS)],
    }
)
EVENTS = ENCOUNTERS.select("patient_id", "encounter_id", date="admit", system=pl.lit("icd10"), code=pl.lit("I50"))


@pytest.fixture
def in_small_pieces(monkeypatch):
    def shrink():
        monkeypatch.setattr("readmit.ingest.parsing.parts.BATCH_ROWS", 200)
        monkeypatch.setattr("readmit.ingest.parsing.files.GROUP_BYTES", 1000)
        monkeypatch.setattr("readmit.core.spill.MOST_ROWS_IN_MEMORY", 400)

    return shrink


def read(data, **settings):
    return find_source(data, {"infer": False} | settings).records()


def sorted_events(records):
    return records.events.collect().cast({pl.Categorical: pl.String}).sort(pl.all())


def test_visits_that_wait_in_files_are_still_corrected_and_looked_up(tmp_path, in_small_pieces):
    rows = ENCOUNTERS.with_columns(status=pl.lit("finished"), disposition=pl.lit("home"))
    cancelled_later = rows[1].with_columns(status=pl.lit("cancelled"))
    died = rows[-1].with_columns(encounter_id=pl.lit("last"), disposition=pl.lit("died"))
    write(tmp_path, admissions=pl.concat([rows, cancelled_later, died]), events=EVENTS.drop("patient_id", "date"))
    settings = {"columns": {"status": "status"}}
    whole = read(tmp_path, admissions=settings)
    in_small_pieces()
    pieces = read(tmp_path, admissions=settings)
    events = sorted_events(pieces)
    assert (events.filter(code="ED").height, events.filter(code="I50").height) == (400 - 1 + 1, ROWS - 1)
    assert pieces.patients.drop_nulls("death_date")["patient_id"].to_list() == ["P99"]
    assert_frame_equal(events, sorted_events(whole))
    assert_frame_equal(pieces.log.accounts(), whole.log.accounts())


@pytest.mark.parametrize(
    "events",
    [
        EVENTS.with_columns(pl.col("encounter_id").cast(int), rank=1),
        pl.concat([EVENTS[:-1], EVENTS[-1].with_columns(encounter_id=pl.lit(str(ROWS)))]).drop("patient_id", "date"),
    ],
    ids=["that only give the principal diagnosis", "of the last visit"],
)
def test_ids_that_lost_their_zeros_stop_the_command(tmp_path, in_small_pieces, events):
    in_small_pieces()
    with pytest.raises(InputError, match="Encounter ids do not match"):
        read(write(tmp_path, admissions=ENCOUNTERS, events=events))


def test_a_column_that_only_later_files_have_is_read_in_any_spelling(tmp_path, in_small_pieces):
    late = EVENTS.with_columns(known=date(2022, 6, 1))
    write(tmp_path / "events", a=EVENTS, b=late, c=late.rename({"known": "KNOWN"}))
    write(tmp_path / "admissions", a=ENCOUNTERS[:-1], b=ENCOUNTERS[-1].with_columns(disposition=pl.lit("died")))
    in_small_pieces()
    records = read(tmp_path)
    assert sorted_events(records).filter(known=date(2022, 6, 1)).height == 2 * ROWS
    assert records.patients["death_date"].count() == 1


@pytest.mark.parametrize(("unreadable", "is_too_many"), [(12, False), (13, True)])
def test_unreadable_rows_are_counted_over_all_files(tmp_path, in_small_pieces, unreadable, is_too_many):
    events = EVENTS.drop("encounter_id").cast(pl.String)
    is_spoilt = pl.int_range(pl.len()) >= ROWS - unreadable
    write(tmp_path / "events", a=events, b=events.with_columns(date=pl.when(~is_spoilt).then("date")))
    in_small_pieces()
    if is_too_many:
        with pytest.raises(InputError, match="More than 1%"):
            read(write(tmp_path, admissions=ENCOUNTERS))
    else:
        assert read(write(tmp_path, admissions=ENCOUNTERS)).log.set_aside.height == unreadable


@pytest.mark.parametrize("odd", ["13/01/2020, 10:30", "2020-01-13T10:30", "13 Jan 2020 10:30", "2020-01-13 10.30"])
def test_a_long_column_of_timestamps_takes_every_spelling(odd):
    admit = ["2020-01-13 10:30:00"] * 2500 + [odd]
    stays = pl.DataFrame({"patient_id": map(str, range(len(admit))), "admit": admit, "discharge": "2020-01-15"})
    assert read({"admissions": stays}).admissions["admit"].to_list() == [datetime(2020, 1, 13, 10, 30)] * len(admit)


@pytest.mark.parametrize(
    ("cell", "code"), [("'\"I50.9\"'::jsonb", "I509"), ("250::float8", "2500"), ("428.1::float8", "4281")]
)
def test_a_databases_types_are_read_as_their_values(postgresql, cell, code):
    stay = "SELECT 'A' AS patient_id, date '2020-01-01' AS admit, date '2020-01-05' AS discharge"
    query = f'{stay}, {cell} AS diagnosis, 5 AS "glucose 08:00", 6 AS "glucose 08:30"'
    records = read(postgresql, admissions={"query": query}, features={"keep": ["glucose 08:00", "glucose 08:30"]})
    assert records.admissions["diagnosis", "glucose 08:00", "glucose 08:30"].rows() == [(code, 5, 6)]


def test_two_columns_of_one_name_in_a_query_are_refused(tmp_path):
    execute(url := f"sqlite:///{tmp_path / 'w.db'}", "CREATE TABLE admissions (patient_id, admit, discharge)")
    with pytest.raises(InputError, match="two columns named"):
        readmit.prepare(url, {"admissions": {"query": "SELECT *, admit FROM admissions"}})


def test_files_of_one_name_in_two_folders_are_counted_apart(tmp_path, in_small_pieces):
    write(tmp_path / "north", events=EVENTS), write(tmp_path / "south", events=EVENTS[:100])
    in_small_pieces()
    records = read(write(tmp_path, admissions=ENCOUNTERS), events={"file": ["north/events.csv", "south/events.csv"]})
    assert records.log.rows_read == {"admissions.csv": ROWS, "north/events.csv": ROWS, "south/events.csv": 100}


@pytest.mark.parametrize("scanned", [300, 10_000])
def test_a_status_that_only_a_file_beyond_the_sample_has_is_obeyed(tmp_path, in_small_pieces, monkeypatch, scanned):
    monkeypatch.setattr("readmit.ingest.infer.samples.SAMPLE_ROWS", 300)
    monkeypatch.setattr("readmit.ingest.infer.samples.MOST_SCANNED", scanned)
    stays = ENCOUNTERS.drop("class")
    status = pl.Series("status", ["finished", "finished", "finished", "cancelled"] * 10)
    write(tmp_path / "admissions", a=stays[:-40], b=stays[-40:].with_columns(status))
    in_small_pieces()
    assert find_source(tmp_path).records().admissions.height == ROWS - 10


def test_lists_of_codes_at_visits_alone_make_every_diagnosis_an_event(tmp_path, in_small_pieces):
    at_visits = pl.when(pl.int_range(pl.len()) == 1).then(pl.lit("['J189', 'E119']")).otherwise(pl.lit("['J189']"))
    diagnosis = pl.when(pl.col("class") == "inpatient").then(pl.lit("I50.9")).otherwise(at_visits)
    in_small_pieces()
    events = sorted_events(read(write(tmp_path, admissions=ENCOUNTERS.with_columns(diagnosis=diagnosis))))
    assert dict(events["code"].value_counts().rows()) == {"I509": 200, "J189": 400, "E119": 1, "ED": 400}


def test_later_files_must_agree_on_the_order_of_day_and_month(tmp_path, in_small_pieces):
    def spelt(spelling):
        return EVENTS.with_columns(pl.col("date").dt.strftime(spelling))

    write(tmp_path / "events", a=EVENTS, b=spelt("%d/%m/%Y"), c=spelt("%m/%d/%Y"))
    in_small_pieces()
    with pytest.raises(InputError, match="is not written day first"):
        read(write(tmp_path, admissions=ENCOUNTERS))


def test_a_filter_on_a_databases_yes_or_no(postgresql):
    query = "SELECT id AS patient_id, date '2020-01-01' AS admit, date '2020-01-05' AS discharge, id < 3 AS flag"
    settings = {"query": f"{query} FROM generate_series(1, 5) AS id", "where": "flag != 'True'"}
    assert read(postgresql, admissions=settings).admissions["patient_id"].to_list() == ["3", "4", "5"]


def test_sqlites_real_numbers_keep_their_digits(tmp_path):
    execute(url := f"sqlite:///{tmp_path / 'w.db'}", "CREATE TABLE admissions (patient_id, admit, discharge)")
    execute(url, f"INSERT INTO admissions VALUES (1234567890123001.0, {43831 + 1 / 3!r}, 43835.5)")
    stays = read(url, admissions={"day_numbers": "excel"}).admissions
    assert stays["patient_id", "admit"].row(0) == ("1234567890123001", datetime(2020, 1, 1, 8))
    execute(url, "UPDATE admissions SET patient_id = 123456789012345678.0")
    with pytest.raises(InputError, match="have lost digits"):
        read(url, admissions={"day_numbers": "excel"})


def test_a_column_of_lists_is_named():
    with pytest.raises(InputError, match="'codes' holds lists"):
        readmit.prepare({"admissions": ENCOUNTERS.with_columns(codes=pl.lit(["I50"]))})


def test_scoring_stops_at_a_new_status_that_only_a_later_file_has(tmp_path, in_small_pieces):
    trained = read(write(tmp_path / "then", admissions=ENCOUNTERS, events=EVENTS)).schema
    deleted = pl.Series("IS_DELETED", ["N", "N", "Y"] * 200)
    write(write(tmp_path / "now") / "events", a=EVENTS, b=EVENTS.with_columns(deleted))
    in_small_pieces()
    with pytest.raises(InputError, match="'IS_DELETED' seems to mark cancelled"):
        find_source(write(tmp_path / "now", admissions=ENCOUNTERS), saved=trained).records()


def test_a_later_file_may_add_a_column_that_could_name_a_standard_one(tmp_path):
    results = EVENTS.select("patient_id", RESULT_DATE="date", code=pl.lit("NA"), value=140)
    write(tmp_path / "measurements", a=results, b=results.with_columns(time=pl.lit("08:30")))
    settings = {"columns": {"date": "RESULT_DATE"}}
    records = read(write(tmp_path, admissions=ENCOUNTERS), measurements=settings)
    minutes = records.measurements.collect()["minute"]
    assert (minutes.len(), (minutes == 8 * 60 + 30).sum()) == (2 * ROWS, ROWS)


def test_a_decimal_comma_that_a_later_file_shows_holds_for_those_after_it(tmp_path, in_small_pieces):
    def results(value):
        return EVENTS.select("patient_id", "date", code=pl.lit("CK"), value=pl.lit(value))

    write(tmp_path / "measurements", a=results("70"), b=results("3,5"), c=results("1.239"))
    in_small_pieces()
    records = read(write(tmp_path, admissions=ENCOUNTERS))
    assert set(records.measurements.collect()["value"]) == {70, 3.5, 1239}


@pytest.mark.parametrize("own", [[], ["4,2"]])
def test_another_files_decimal_point_makes_no_thousand_of_a_decimal_comma(tmp_path, own):
    def results(*values):
        return EVENTS[: len(values)].select("patient_id", "date", code=pl.lit("TNI"), value=pl.Series(values))

    with_commas = results(*own, *(f"1,{number}" for number in range(270, 280)))
    write(tmp_path / "measurements", a=results("4.2", "0.5"), b=with_commas)
    with pytest.raises(InputError, match="1,270"):
        read(write(tmp_path, admissions=ENCOUNTERS))


def test_a_filter_on_the_status_leaves_its_cancellations_in_force(tmp_path):
    status = pl.Series("status", ["finished", "finished", "finished", "cancelled", "test", "finished"] * 100)
    write(tmp_path, admissions=ENCOUNTERS.drop("class").with_columns(status))
    assert find_source(tmp_path, {"admissions": {"where": "status <> 'test'"}}).records().admissions.height == 400


def test_a_batch_without_any_date_of_cancellation_cancels_nothing(tmp_path, in_small_pieces):
    cancelled_on = pl.Series("CANCEL_DT", ["2022-01-01"] * 5 + ["0"] * (ROWS - 5))
    write(tmp_path, admissions=ENCOUNTERS.drop("class").with_columns(cancelled_on))
    in_small_pieces()
    assert read(tmp_path, admissions={"columns": {"status": "CANCEL_DT"}}).admissions.height == ROWS - 5


def test_patients_with_only_visits_count_among_those_whose_rows_agree(tmp_path, in_small_pieces):
    """One of the 10 admitted patients has two sexes. That is a slip among all 200 patients, but not among 10."""
    row = pl.int_range(pl.len())
    patient = pl.when(row < 410).then(row % 10).otherwise(row - 400)
    kind = pl.when(row < 10).then(pl.lit("inpatient")).otherwise(pl.lit("emergency"))
    encounters = ENCOUNTERS.with_columns(kind.alias("class"), patient_id=patient)
    patients = pl.DataFrame({"patient_id": [*range(10), 0], "sex": ["F"] * 10 + ["M"]})
    in_small_pieces()
    assert read(write(tmp_path, admissions=encounters, patients=patients)).patients.height == 10


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [("date", "soon", r"in row 2 of b\.csv"), ("patient_id", "1.2E+15", r"These rows are from .*b\.csv")],
)
def test_an_error_names_the_file_that_has_the_fault(tmp_path, in_small_pieces, column, cell, message):
    events = EVENTS.drop("encounter_id")
    write(tmp_path, admissions=ENCOUNTERS, a=events, b=events.with_columns(pl.lit(cell).alias(column)))
    in_small_pieces()
    with pytest.raises(InputError, match=rf"In a\.csv and 1 more, .*{message}"):
        read(tmp_path, events={"file": ["a.csv", "b.csv"]})


@pytest.mark.parametrize("other_type", ["5", "'{}'::jsonb"])
def test_postgresqls_infinity_is_no_date(postgresql, other_type):
    stay = "SELECT 'A' AS patient_id, date '2020-01-01' AS admit, date '2020-01-05' AS discharge"
    query = f"{stay}, date 'infinity' AS death_date, {other_type} AS other"
    records = read(postgresql, admissions={"query": query})
    assert records.patients["death_date"].to_list() == [None]
    assert not any("unreadable" in note.text for note in records.log.notes)


def test_a_databases_error_quotes_none_of_readmits_own_sql(postgresql):
    with pytest.raises(InputError, match=r'relation "nowhere" does not exist\. Check the address'):
        read(postgresql, admissions={"query": "SELECT * FROM nowhere"})
