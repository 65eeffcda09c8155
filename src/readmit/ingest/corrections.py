"""Rows that correct rows: an encounter that was sent again, and a row that was cancelled."""

import polars as pl

from readmit.codes import words
from readmit.codes.dispositions import STILL_IN, disposition_meaning
from readmit.codes.statuses import read_statuses, status_meaning
from readmit.core.records import ADMIT, DISCHARGE
from readmit.core.settings import AdmissionsSettings, one_or_more
from readmit.ingest.encounters import IS_STAY
from readmit.ingest.parsing.date_columns import holds_dates, read_dates
from readmit.ingest.parsing.number_columns import read_numbers
from readmit.ingest.parsing.table import Table

ENCOUNTER = ["patient_id", "encounter_id"]
LONGEST_CORRECTION = pl.duration(days=90)
"""Stays that are further apart than this share their id for another reason."""


def statuses_of(table: Table) -> pl.Series:
    meaning = status_meaning(table.settings.statuses, of_results=False)  # type: ignore[union-attr]
    return read_statuses(table.cells["status"], meaning, table.where("status"), table.section)


def apply_corrections(table: Table, settings: AdmissionsSettings) -> None:
    """Leaves the encounters that stand."""
    if table.has_standard("status"):
        table.put(status=statuses_of(table))
    if table.has_standard("version") and holds_dates(table.cells["version"]):
        read_dates(table, ["version"])
    elif table.has_standard("version"):
        table.put(version=read_numbers(table, "version"))
    if "encounter_id" in table:
        table.set_aside(outdated(_facts(table, settings)), "the encounter was sent again")
    if table.has_standard("status"):
        table.leave_out(table.cells["status"] == "cancelled", "cancelled")


def outdated(rows: pl.DataFrame) -> pl.Series:
    """Whether another row of the same encounter takes each one's place.

    An encounter may have several rows that do not correct each other: a part at each site, interim bills, or a row
    for each consultant. So parts that follow on from each other all stand. Within a part, the highest `version`
    stands. Of rows that it does not tell apart, the last stands against any that gives other dates or another end.

    Args:
        rows: With `ENCOUNTER`, `admit`, `discharge`, `IS_STAY`, and a standard `disposition`, `status` and `version`.
    """
    is_repeated = pl.col("encounter_id").is_not_null() & pl.struct(ENCOUNTER).is_duplicated()
    repeated = rows.with_row_index("place").filter(is_repeated).sort(*ENCOUNTER, ADMIT, DISCHARGE, "place")
    if repeated.is_empty():
        return pl.repeat(False, rows.height, eager=True)
    repeated = repeated.with_columns(part=_starts_a_part().cum_sum())
    is_the_latest = (pl.col("version") == pl.col("version").max().over("part")).fill_null(True)
    latest = repeated.filter(is_the_latest)
    places = pl.concat([repeated.filter(~is_the_latest)["place"], _withdrawn(latest), _contradicted(latest)])
    return pl.int_range(rows.height, eager=True).cast(places.dtype).is_in(places.implode())


def _starts_a_part() -> pl.Expr:
    is_first = pl.struct(ENCOUNTER).is_first_distinct()
    gap = ADMIT - DISCHARGE.shift()
    follows_on = (ADMIT.shift() < ADMIT) & gap.is_between(pl.duration(days=0), pl.duration(days=1))
    return is_first | (follows_on | (gap > LONGEST_CORRECTION)).fill_null(False)


def _withdrawn(rows: pl.DataFrame) -> pl.Series:
    """A cancelled row withdraws the one that it repeats."""
    is_cancelled = pl.col("status").eq_missing("cancelled")
    return rows.filter(~is_cancelled, is_cancelled.any().over("part", ADMIT, DISCHARGE))["place"]


def _contradicted(rows: pl.DataFrame) -> pl.Series:
    """A bill that closed with the patient still in, or a row of a transfer, gives no end of the encounter."""
    goes_on = pl.col("disposition").is_in([STILL_IN, "transfer"]).fill_null(False)
    stays = rows.filter(IS_STAY, pl.col("status").ne_missing("cancelled"), ~goes_on)
    stays = stays.sort("part", DISCHARGE.is_not_null(), pl.col("status").eq_missing("corrected"), "place")

    def differs(column: pl.Expr) -> pl.Expr:
        return (column != column.last().over("part")).fill_null(False)

    return stays.filter(differs(ADMIT) | differs(DISCHARGE) | differs(pl.col("disposition")))["place"]


def _facts(table: Table, settings: AdmissionsSettings) -> pl.DataFrame:
    blank = pl.lit(None, pl.String)
    went = disposition_meaning(one_or_more(settings.dispositions))
    return table.cells.select(
        *ENCOUNTER,
        "admit",
        "discharge",
        IS_STAY,
        disposition=words.meanings_of(table.cells["disposition"], went) if "disposition" in table else blank,
        status="status" if table.has_standard("status") else blank,
        version="version" if table.has_standard("version") else blank,
    )
