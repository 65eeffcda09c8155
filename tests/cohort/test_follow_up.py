"""Follow-up ends on the last day on which a return would be in the records."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
import time_machine
from helpers import write

import readmit
from readmit.cohort.follow_up import end_of_follow_up, last_day
from readmit.core.records import Records
from readmit.core.settings import CohortSettings

LAST = date(2020, 12, 31)
# Four admissions a day through 2020. A tenth stay 12 nights and the others 2, so the 95th percentile is 12.
STAYS = pl.DataFrame(
    [
        (f"P{i}", day := date(2020, 1, 1) + timedelta(i // 4), day + timedelta(2 if i % 10 else 12))
        for i in range(4 * 366)
    ],
    ["patient_id", "admit", "discharge"],
    orient="row",
)
WITH_OPEN_STAYS = STAYS.with_columns(pl.when(pl.col("discharge") <= LAST).then("discharge"))
FINISHED = WITH_OPEN_STAYS.drop_nulls()


def more(*dates):
    rows = [(f"X{i}", admit, discharge) for i, (admit, discharge) in enumerate(dates)]
    return pl.DataFrame(rows, STAYS.schema, orient="row")


EXTRAS = {
    "nothing else": more(),
    "a booked admission": more((date(2021, 2, 10), None)),
    "a month of booked admissions": more(*((LAST + timedelta(4 + day), None) for day in range(30))),
    "a mistyped year": more((date(2029, 3, 4), date(2029, 3, 6))),
    "a mistyped month": more((date(2020, 12, 20), date(2021, 1, 22))),
    "old blank discharges": more(*((date(2020, month, 1), None) for month in range(1, 11))),
}


@pytest.mark.parametrize("extra", EXTRAS)
@pytest.mark.parametrize(
    ("admissions", "end", "why"),
    [(WITH_OPEN_STAYS, LAST, "the last admission"), (FINISHED, LAST - timedelta(12), "only finished stays")],
    ids=["with open stays", "finished stays"],
)
def test_the_end_of_follow_up(tmp_path, admissions, end, why, extra):
    data = readmit.prepare(write(tmp_path, admissions=pl.concat([admissions, EXTRAS[extra]])))
    assert data.end == end
    assert f"followed to {end}" in data.attrition[-1].text
    assert why in data.attrition[-1].text


def test_admissions_that_keep_their_pace_after_the_last_discharge_are_not_booked(tmp_path):
    stays = STAYS.with_columns(pl.when(pl.col("discharge") <= LAST - timedelta(10)).then("discharge"))
    assert readmit.prepare(write(tmp_path, admissions=stays)).end == LAST


@pytest.mark.parametrize(("zone", "end"), [("Pacific/Auckland", LAST), ("UTC", LAST - timedelta(1))])
def test_today_is_the_hospitals(tmp_path, zone, end):
    folder = write(tmp_path, admissions=WITH_OPEN_STAYS)
    nine_in_auckland = datetime(2020, 12, 30, 20, tzinfo=UTC)
    with time_machine.travel(nine_in_auckland):
        assert readmit.prepare(folder, {"worklist": {"timezone": zone}}).end == end


def test_stays_chosen_by_their_admission_are_complete_to_the_last_one(tmp_path):
    assert (
        readmit.prepare(write(tmp_path, admissions=pl.concat([STAYS, more((LAST, LAST + timedelta(30)))]))).end == LAST
    )


@pytest.mark.parametrize(("cohort", "end"), [({"rules": "smtlr"}, date(2020, 12, 29)), ({"end": LAST}, LAST)])
def test_the_papers_rules_and_a_given_end_are_kept(tmp_path, cohort, end):
    assert readmit.prepare(write(tmp_path, admissions=FINISHED), {"cohort": cohort}).end == end


def day(number):
    return None if number is None else date(2020, 1, 1) + timedelta(number)


def end_of(stays, today=1000):
    """The end of follow-up for stays whose admission and discharge are numbers of days."""
    table = more(*((day(admit), day(discharge)) for admit, discharge in stays))
    table = table.with_columns(disposition=pl.lit(None, pl.String))
    return end_of_follow_up(table, CohortSettings(), day(today)).day


@pytest.mark.parametrize(("last", "end"), [(109, 109), (110, 99)])
def test_a_date_is_a_stray_after_a_gap_that_would_have_held_ten(last, end):
    """There is one admission a day, up to day 99, and nobody has left."""
    assert end_of([(admit, None) for admit in (*range(100), last)]) == day(end)


@pytest.mark.parametrize(("fifth", "end"), [((6, 8), 9), ((8, 10), 8)])
def test_one_open_stay_is_enough_where_four_are_usually_in_hospital_but_not_where_five_are(fifth, end):
    """Stays last two nights, so finished ones are complete to day 8. Those in hospital that night are counted."""
    assert end_of([*[(8, 10)] * 4, fifth, (9, None)]) == day(end)


def test_under_twenty_admissions_set_no_pace_for_those_after_the_last_discharge():
    """One patient leaves each day up to day 9, so five more days may be chance. The other discharges are to come."""
    stays = [(admit, admit) for admit in range(10)] + [(admit, 40) for admit in range(10, 25)]
    records = Records(more(*((day(admit), day(discharge)) for admit, discharge in stays)), today=day(30))
    assert last_day(records) == day(14)
