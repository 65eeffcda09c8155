"""Dates and numbers: the right value or a clear refusal."""

import contextlib
from datetime import date, datetime, time

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from readmit import InputError
from readmit.core.log import Log
from readmit.core.settings import FileSettings
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.number_columns import read_numbers
from readmit.ingest.parsing.table import Table

MOMENTS = st.lists(st.datetimes(datetime(1935, 1, 1), datetime(2025, 12, 31)), min_size=1, max_size=6)
CLEAR = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d-%b-%Y", "%d%b%Y", "%B %d, %Y", "%A, %d %B %Y", "%d %b %y"]
ORDERED = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%Y"]
CLOCKS = ["", " %H:%M", "T%H:%M:%S", " %I:%M %p", "T%H:%M:%S.%fZ", " %H:%M:%S-05:00", " %H:%M:%S +1000"]
NOISE = st.lists(st.text("0123456789/-.,: TZe+<%$aprM٣²", max_size=14), min_size=1, max_size=4)


def table(cells, **settings):
    return Table("admissions", "a.csv", pl.DataFrame({"c": cells, "other": "x"}), FileSettings(**settings), Log())


def dates(cells, **settings):
    read = table(cells, **settings)
    read_dates(read, ["c"])
    return read.cells["c"].to_list()


@given(MOMENTS, st.sampled_from(CLEAR), st.sampled_from(CLOCKS))
def test_clear_spellings_keep_their_local_date_and_time(moments, day, clock):
    expected = [
        m.replace(second=m.second * ("%S" in clock), microsecond=0) if clock else datetime.combine(m, time())
        for m in moments
    ]
    assert dates([moment.strftime(day + clock) for moment in moments]) == expected


@given(MOMENTS, st.sampled_from(ORDERED))
def test_day_and_month_are_right_or_asked_about(moments, spelling):
    cells, expected = [m.strftime(spelling) for m in moments], [datetime.combine(m, time()) for m in moments]
    assert dates(cells, date_order="dmy" if spelling.startswith("%d") else "mdy") == expected
    if all(m.day <= 12 for m in moments) and any(m.day != m.month for m in moments):
        with pytest.raises(InputError, match="date_order"):
            dates(cells)
    else:
        assert dates(cells) == expected


@given(MOMENTS)
def test_excels_serial_numbers(moments):
    assert [d.date() for d in dates([str((m.date() - date(1899, 12, 30)).days) for m in moments])] == [
        m.date() for m in moments
    ]


def test_two_digit_years_first_are_not_read_as_days():
    with pytest.raises(InputError, match='"ymd"'):
        dates(["19-03-05", "19-04-22", "20-01-13"])


def test_a_month_name_between_two_short_numbers():
    assert dates(["05-Mar-19", "22-Apr-19"])[0] == dates(["19-Mar-05"], date_order="ymd")[0] == datetime(2019, 3, 5)


def test_placeholders_are_blank():
    assert dates(["2020-01-01", "9999-12-31", "0000-00-00", "1900-01-01 00:00:00", "NULL", "?"])[1:] == [None] * 5


@given(
    st.lists(st.decimals(-(10**7), 10**7, places=2), min_size=1, max_size=6),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.booleans(),
)
def test_numbers_with_either_mark(numbers, marks, grouped):
    cells = [format(n, ",.2f" if grouped else ".2f").translate(str.maketrans(",.", marks)) for n in numbers]
    assert read_numbers(table(cells), "c").to_list() == approx([float(n) for n in numbers])


def test_a_mark_that_could_be_either_is_asked_about():
    with pytest.raises(InputError, match=r"1,234 .*admissions\.decimal"):
        read_numbers(table(["1,234", "950"]), "c")
    assert read_numbers(table(["1,234", "950"], decimal="."), "c").to_list() == [1234, 950]
    assert read_numbers(table(["1,234", "0,5"]), "c").to_list() == [1.234, 0.5]


@given(NOISE)
def test_noise_never_ends_in_a_traceback(cells):
    with contextlib.suppress(InputError):
        assert all(day is None or 1850 <= day.year < 2400 for day in dates(cells))
    with contextlib.suppress(InputError):
        assert read_numbers(table(cells), "c").drop_nulls().is_finite().all()
