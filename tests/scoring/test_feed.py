"""A broken feed stops the command, and names what changed. A sound one never does."""

import os
import random
import re
import shutil
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from helpers import QUICK, of_patients, page_text, tables_of, write
from polars.testing import assert_frame_equal
from requests_of import client_of, live_on

import readmit
from readmit import InputError, api

DATE, SYSTEM, ADMIT = pl.col("date"), pl.col("system"), pl.col("admit")
LATELY_FOR_SOME = (DATE > "2024-11") & (pl.col("code") == "NA") & pl.col("patient_id").str.contains("[0-2]$")
BROKEN = {
    "short events": ("events", lambda t: t.filter(DATE >= "2023"), r"atc events go back 7\d\d days"),
    "stale events": ("events", lambda t: t.filter(DATE < "2024-10"), "events stop 9\\d days before"),
    "one system stops": ("events", lambda t: t.filter((SYSTEM != "atc") | (DATE < "2024-12")), "atc events stop"),
    "a renamed system": ("events", lambda t: t.with_columns(SYSTEM.replace("atc", "rx")), "atc events.*renamed"),
    "other codes": ("events", lambda t: t.with_columns(code="L" + pl.col("code")), "that the model knows"),
    "results stop": ("measurements", lambda t: t.filter(DATE < "2024-11"), "measurements stop 5\\d days"),
    "a renamed test": ("measurements", lambda t: t.with_columns(pl.col("code").replace("NA", "SOD")), "Sodium"),
    "units dropped": (
        "measurements",
        lambda t: t.with_columns(value=pl.col("value").cast(float, strict=False) * 88, unit=None),
        "code or unit changed|lab_.*unit seems",
    ),
    "impossible values from some patients": (
        "measurements",
        lambda t: t.with_columns(value=pl.when(LATELY_FOR_SOME).then(pl.col("value") + "000").otherwise("value")),
        r"Sodium, \d+% are impossible",
    ),
    "an unknown unit from some patients": (
        "measurements",
        lambda t: t.with_columns(unit=pl.when(LATELY_FOR_SOME).then(pl.lit("cups")).otherwise("unit")),
        r"Sodium, \d+% are impossible, or in a unit",
    ),
    "a new specimen from some patients": (
        "measurements",
        lambda t: t.with_columns(specimen=pl.when(LATELY_FOR_SOME).then(pl.lit("PLASV")).otherwise(pl.lit("serum"))),
        "Results of NA have the specimen 'plasv'",
    ),
    "half of the events": ("events", lambda t: t.gather_every(2), "events"),
    "short admissions": ("admissions", lambda t: t.filter(ADMIT >= "2024-06"), "admissions go back"),
    "stale admissions": ("admissions", lambda t: t.filter(ADMIT < "2024-10"), "admissions stop"),
    "a site stops": (
        "admissions",
        lambda t: t.filter((pl.col("site") != "General") | (ADMIT < "2024-11")),
        "One site's",
    ),
    "a larger unit": (
        "admissions",
        lambda t: t.with_columns(pl.col("haemoglobin").cast(float) * 0.62),
        "haemoglobin.*unit",
    ),
    "a unit that changed last month": (
        "admissions",
        lambda t: t.with_columns(
            pl.col("creatinine").cast(float)
            * pl.when(pl.col("discharge").fill_null("9") > "2024-11-28").then(88).otherwise(1)
        ),
        "creatinine.*unit",
    ),
    "renamed sites": ("admissions", lambda t: t.with_columns(pl.col("site") + " Hospital"), "site.*renamed"),
    "an empty column": ("admissions", lambda t: t.with_columns(haemoglobin=None), "value of haemoglobin"),
    "no diagnoses": ("admissions", lambda t: t.with_columns(diagnosis=None), "value of diagnosis"),
    "a renamed disposition": ("admissions", lambda t: t.rename({"disposition": "went"}), "missing here: disposition"),
    "a renamed death": ("patients", lambda t: t.rename({"death_date": "DTH"}), "death_date is missing"),
    "no deaths": ("patients", lambda t: t.with_columns(death_date=None), "date of death"),
    "stale weather": ("weather", lambda t: t.filter(DATE < "2024-12-10"), "weather stops"),
}


@pytest.fixture(scope="module")
def run(hospital, tmp_path_factory):
    return readmit.run(hospital, tmp_path_factory.mktemp("feed") / "run", models="cox", folds=2, settings=QUICK)


@pytest.fixture(scope="module")
def tables(hospital):
    return tables_of(hospital)


def listed(run, folder, **options):
    return api.worklist(run.folder, folder, folder.parent / "list.csv", top=1, **options).table.drop("row")


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_feed_is_named_and_can_be_accepted(run, tables, tmp_path, fault):
    name, change, message = BROKEN[fault]
    folder = write(tmp_path / "feed", **tables | {name: change(tables[name])})
    with pytest.raises(InputError, match=message) as refused:
        listed(run, folder)
    accept = re.search(r'"feed.accept=(.*)"', str(refused.value))[1]
    assert listed(run, folder, settings={"feed": {"accept": f"{accept},{name},{name}.*"}}).height


@pytest.mark.parametrize(
    "ward",
    [
        pl.col("site") == "Riverside",
        pl.col("planned") == "1",
        pl.col("creatinine").cast(float) > 1.7,
        pl.col("discharge") > "2024-12",
        pl.int_range(pl.len()) == 2000,
    ],
    ids=["a site", "planned surgery", "a kidney ward", "this month's patients", "one patient"],
)
def test_a_ward_passes_with_the_risks_that_it_has_in_the_whole(run, hospital, tables, tmp_path, ward):
    folder = write(tmp_path / "feed", **of_patients(tables, tables["admissions"].filter(ward)["patient_id"]))
    day = date(2024, 12, 30)
    part, whole = listed(run, folder, as_of=day), listed(run, shutil.copytree(hospital, tmp_path / "whole"), as_of=day)
    assert_frame_equal(
        part.drop("rank"), whole.join(part, on="patient_id", how="semi", maintain_order="left").drop("rank")
    )
    assert len(run.model.predict(folder))


def test_a_holiday_week_passes(run, tables, tmp_path):
    def without_the_week(table, column):
        return table.filter(~pl.col(column).is_between(pl.lit("2024-12-21"), pl.lit("2024-12-27")))

    quiet = {
        "admissions": without_the_week(tables["admissions"], "admit"),
        "events": without_the_week(tables["events"], "date"),
    }
    assert listed(run, write(tmp_path / "feed", **tables | quiet)).height


@pytest.mark.parametrize("day", [date(2020, 2, 1), date(2020, 9, 1), date(2022, 1, 1)])
def test_the_history_that_training_had_at_a_date_is_enough(run, tables, tmp_path, day):
    assert listed(run, write(tmp_path / "feed", **tables), as_of=day).height


@pytest.mark.parametrize("dates", [("2025-01-20", "2025-01-22"), ("2025-02-03", None), ("2024-12-20", "2025-12-23")])
def test_one_stray_date_does_not_move_today(run, tables, tmp_path, dates):
    stray = tables["admissions"][:1].with_columns(
        patient_id=pl.lit("X"), admit=pl.lit(dates[0]), discharge=pl.lit(dates[1], pl.String)
    )
    folder = write(tmp_path / "feed", **tables | {"admissions": pl.concat([tables["admissions"], stray])})
    assert_frame_equal(listed(run, folder), listed(run, write(tmp_path / "clean", **tables)))


@pytest.mark.parametrize("name", ["admissions", "events", "patients", "weather"])
def test_a_file_cut_at_random_gives_the_right_list_or_the_last_good_one(run, hospital, tmp_path, name):
    folder, draw = shutil.copytree(hospital, tmp_path / "feed"), random.Random(name)
    path, live = folder / f"{name}.csv", live_on(run.model.saved, folder)
    whole, good = path.read_bytes(), live.snapshot
    for at_a_line_end in (True, True, True, False):
        kept = whole[: int(len(whole) * draw.uniform(0.05, 0.9))]
        path.write_bytes(kept[: kept.rindex(b"\n") + 1] if at_a_line_end else kept)
        with pytest.raises(InputError, match=name):
            listed(run, folder)
        live.poll(), live.poll()
        assert (live.snapshot is good, name in live.problem) == (True, True)
    path.write_bytes(whole)
    live.poll(), live.poll()
    assert (live.snapshot is good, live.problem) == (False, "")


def test_the_server_sees_a_small_loss_and_reads_a_broken_feed_once(run, tables, tmp_path, monkeypatch):
    folder = write(tmp_path, **tables)
    live, reads = live_on(run.model.saved, folder), []
    gone = live.snapshot.worklist.table["patient_id"][:4]
    write(folder, admissions=tables["admissions"].filter(~pl.col("patient_id").is_in(gone.implode())))
    read = live._read
    monkeypatch.setattr(live, "_read", lambda: reads.append(1) or read())
    for _ in range(5):
        live.poll()
    assert "admissions have lost" in live.problem
    (folder / "admissions.csv").write_text("nonsense")
    os.utime(folder / "admissions.csv", (1, 1))
    for _ in range(5):
        live.poll()
    assert len(reads) == 2


def test_the_page_says_which_rows_could_not_be_read(run, tables, tmp_path):
    unreadable = tables["admissions"][:2].with_columns(admit=pl.lit("soon"))
    with client_of(
        run.model.saved, write(tmp_path, **tables | {"admissions": pl.concat([tables["admissions"], unreadable])})
    ) as client:
        assert "2 of admissions.csv (no readable admit)" in client.get("/").text


def test_validate_reports_a_difference_and_stops_only_for_a_table_or_a_unit(run, tables, tmp_path):
    short = write(
        tmp_path / "short",
        **tables
        | {"events": tables["events"].filter(DATE >= "2023"), "admissions": tables["admissions"].drop("creatinine")},
    )
    readmit.validate(run.folder, short, tmp_path / "check")
    page = page_text(tmp_path / "check" / "report.html")
    assert ("atc events go back" in page, "missing here: creatinine" in page) == (True, True)
    (short / "events.csv").unlink()
    with pytest.raises(InputError, match="trained with events"):
        readmit.validate(run.folder, short, tmp_path / "check")
    other_unit = write(tmp_path / "unit", **tables | {"admissions": BROKEN["a larger unit"][1](tables["admissions"])})
    with pytest.raises(InputError, match="unit seems to have changed"):
        readmit.validate(run.folder, other_unit, tmp_path / "check")


@pytest.mark.parametrize(
    "fault", ["stale events", "stale admissions", "a renamed death", "a unit that changed last month"]
)
def test_a_model_of_format_1_gets_the_checks_that_need_no_profile(tables, tmp_path, fault):
    model, (name, change, message) = Path(__file__).parents[1] / "formats/1/every-class/cox", BROKEN[fault]
    own = {"ward_id": 1, "unit": pl.lit("ICU"), "last_seen": "admit"}
    tables = tables | {"admissions": tables["admissions"].with_columns(**own)}
    assert api.worklist(model, write(tmp_path / "feed", **tables), tmp_path / "list.csv", top=1).table.height
    with pytest.raises(InputError, match=message):
        api.worklist(
            model, write(tmp_path / "feed", **{name: change(tables[name])}), tmp_path / "list.csv", no_store=True
        )


def test_a_list_for_a_day_long_after_the_records_end_is_refused(run, tables, tmp_path):
    with pytest.raises(InputError, match="days before 2025-02-01"):
        listed(run, write(tmp_path / "feed", **tables), as_of=date(2025, 2, 1))


def test_accepting_a_tables_rows_does_not_accept_the_loss_of_its_deaths(run, tables, tmp_path):
    folder = write(tmp_path / "feed", **tables | {"patients": tables["patients"].drop("death_date")})
    with pytest.raises(InputError, match="death_date is missing"):
        listed(run, folder, settings={"feed": {"accept": "patients"}})


def test_ids_that_are_spelt_anew_from_some_day_on_are_noticed(tables, tmp_path):
    stays = {"admissions": tables["admissions"]["patient_id", "admit", "discharge", "disposition"]}
    thrice = pl.concat(stays["admissions"].with_columns(pl.col("patient_id") + copy) for copy in "abc")
    run = readmit.run(
        write(tmp_path / "then", admissions=thrice), tmp_path / "run", models="cox", folds=2, settings=QUICK
    )
    anew = thrice.with_columns(
        patient_id=pl.when(pl.col("discharge").fill_null("9") > "2024-11-28")
        .then("H" + pl.col("patient_id"))
        .otherwise("patient_id")
    )
    with pytest.raises(InputError, match="the ids may have changed"):
        listed(run, write(tmp_path / "now", admissions=anew))
