"""Which stay each procedure belongs to."""

import polars as pl

from readmit.core.records import ADMIT, DISCHARGE, EVENTS

COLUMNS = ("stay", "code", "known")
IS_WITHIN = pl.col("date").is_between("first", "last")


def procedures_of(stays: pl.DataFrame, events: pl.LazyFrame | None) -> pl.DataFrame:
    """A row for each procedure: the place of its `stay` among these, its `code`, and the day it was `known`.

    A stay has those on its row, those under its encounter id whatever their date, and the others dated within it.
    """
    spans = _spans(stays)
    on_rows = spans.select("stay", "patient_id", date="last", known="last", code=pl.col("_procedures").str.split(" "))
    on_rows = on_rows.explode("code").drop_nulls()
    recorded = _recorded(EVENTS.to_frame().lazy() if events is None else events)
    under_an_id = _under_an_id(recorded, spans)
    others = recorded.join(under_an_id, on="event", how="anti")
    others = others.join(on_rows, on=["patient_id", "date", "code"], how="anti")  # Codes on a row are events too.
    return pl.concat(each.select(COLUMNS) for each in (on_rows, under_an_id, _dated_within(others, spans)))


def first_known(procedures: pl.DataFrame, stays: int) -> pl.Series:
    """For each of so many stays, the day on which a procedure of it was first known."""
    earliest = procedures.group_by("stay").agg(pl.col("known").min())
    every_stay = pl.select(stay=pl.int_range(stays))
    return every_stay.join(earliest, on="stay", how="left", maintain_order="left")["known"]


def _spans(stays: pl.DataFrame) -> pl.DataFrame:
    """Each stay's `first` and `last` day. A patient's latest stay, if it has not ended, goes on for a year."""
    goes_on = (ADMIT.max().over("patient_id") == ADMIT) & DISCHARGE.is_null()
    last = pl.when(goes_on).then(ADMIT.dt.offset_by("1y")).otherwise(pl.coalesce(DISCHARGE, ADMIT))
    return stays.select(
        "patient_id", "encounter_id", "_procedures", stay=pl.int_range(pl.len()), first=ADMIT, last=last
    )


def _recorded(events: pl.LazyFrame) -> pl.DataFrame:
    code, known = pl.col("procedure").cast(pl.String), pl.max_horizontal("date", "known")
    procedures = events.drop_nulls("procedure").select("patient_id", "encounter_id", "date", code=code, known=known)
    return procedures.collect(engine="streaming").with_row_index("event")


def _under_an_id(procedures: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """Where several stays have one id, as interim bills do, the date chooses among them if it can."""
    pairs = procedures.join(spans, on=["patient_id", "encounter_id"])
    return pairs.filter(IS_WITHIN | ~IS_WITHIN.any().over("event"))


def _dated_within(procedures: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """A day that two stays share is the earlier one's."""
    pairs = procedures.lazy().join(spans.lazy(), on="patient_id").filter(IS_WITHIN).collect(engine="streaming")
    return pairs.sort("first", "stay").unique("event", keep="first")
