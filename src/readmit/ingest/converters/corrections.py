"""Rows that correct rows: an encounter that was sent again, and a row that was cancelled."""

import polars as pl

from readmit.codes import words
from readmit.codes.dispositions import STILL_IN, disposition_meaning
from readmit.codes.statuses import read_statuses, status_meaning
from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.records import ADMIT, DISCHARGE
from readmit.core.settings import AdmissionsSettings, one_or_more
from readmit.ingest.converters.encounters import IS_STAY
from readmit.ingest.parsing.date_columns import has_a_date, holds_dates, holds_only_placeholders, read_dates
from readmit.ingest.parsing.number_columns import read_numbers
from readmit.ingest.parsing.parts import FILE
from readmit.ingest.parsing.table import Table

ENCOUNTER = ["patient_id", "encounter_id"]
LONGEST_CORRECTION = pl.duration(days=90)
"""Stays that are further apart than this share their id for another reason."""


def statuses_of(table: Table) -> pl.Series:
    """Return each row's standard status. The column may instead hold the dates on which rows were cancelled."""
    cells, own_statuses = table.cells["status"], getattr(table.settings, "statuses", {})
    is_new_in_scoring = table.saved is not None and table.saved.column("status") is None
    may_be_dates = not own_statuses and not is_new_in_scoring
    if holds_dates(cells) or (may_be_dates and holds_only_placeholders(cells)):
        return has_a_date(cells).replace_strict({True: "cancelled", False: "final"})
    meaning = status_meaning(own_statuses, of_results=table.section == "measurements")
    return read_statuses(cells, meaning, table.where("status"), table.section)


def apply_corrections(table: Table, settings: AdmissionsSettings, spilled: list[pl.LazyFrame]) -> list[pl.LazyFrame]:
    """Leave in the table the encounters that stand, and return the `spilled` visits that stand."""
    if table.has_standard("version"):
        _read_versions(table)
    if "encounter_id" in table:
        table.set_aside(outdated(_rows_to_compare(table, settings)), "the encounter was sent again")
    if "encounter_id" in table and table.has_standard("version"):
        spilled_ids = sum(part.select(pl.count("encounter_id")).collect().item() for part in spilled)
        is_misplaced = _is_under_the_wrong_patient(table.cells, spilled_ids)
        table.set_aside(is_misplaced, "the encounter was sent again for another patient")
    if not table.has_standard("status"):
        return spilled
    table.leave_out(table.cells["status"] == "cancelled", "cancelled")
    is_cancelled = pl.col("status").eq_missing("cancelled")
    for part in spilled:
        for file, count in part.filter(is_cancelled).group_by(FILE).len().collect().rows():
            table.log.left_out[file, "cancelled"] += count
    return [part.filter(~is_cancelled) for part in spilled]


def outdated(rows: pl.DataFrame) -> pl.Series:
    """Return whether another row of the same encounter takes each row's place.

    An encounter may have several rows that do not correct each other: a part at each site, interim bills, or a row
    for each consultant. So parts that do not overlap all stand. Within a part, the highest `version` stands. Among
    rows of one version, the last replaces any that gives other dates or another disposition.

    Args:
        rows: With `ENCOUNTER`, `admit`, `discharge`, `IS_STAY`, `file`, and a standard `disposition`, `status` and
            `version`.
    """
    is_repeated = pl.col("encounter_id").is_not_null() & pl.struct(ENCOUNTER).is_duplicated()
    repeated = rows.with_row_index("place").filter(is_repeated).sort(*ENCOUNTER, ADMIT, DISCHARGE, "place")
    if repeated.is_empty():
        return pl.repeat(False, rows.height, eager=True)
    repeated = repeated.with_columns(part=_starts_a_part().cum_sum())
    # A visit and the stay that it led to may share their id. One replaces the other only if they have the same dates.
    is_the_latest = _is_the_latest_of("part", IS_STAY) & _is_the_latest_of("part", ADMIT, DISCHARGE)
    latest = repeated.filter(is_the_latest)
    withdrawn = _withdrawn(latest)
    contradicted = _contradicted(latest.filter(~pl.col("place").is_in(withdrawn.implode())))
    places = pl.concat([repeated.filter(~is_the_latest)["place"], withdrawn, contradicted])
    return pl.int_range(rows.height, eager=True).cast(places.dtype).is_in(places.implode())


def _read_versions(table: Table) -> None:
    """Type `version`, which holds times of update, flags, or numbers such as 2 and v2."""
    if table.column("version").type == "date" or holds_dates(table.cells["version"]):
        read_dates(table, ["version"])
        return
    table.put(version=values.text(table.cells["version"]).str.replace(r"^\p{L}+[. ]*(\d)", "${1}"))
    versions = read_numbers(table, "version")
    if unreadable := values.distinct(table.cells["version"].filter(versions.is_null())):
        raise InputError(
            f"In {table.where('version')}, '{unreadable[0]}' is neither a number nor a time of update.",
            'If the column does not say which row is the latest, set admissions.columns.version = "".',
        )
    table.put(version=versions)


def _is_under_the_wrong_patient(rows: pl.DataFrame, spilled_ids: int) -> pl.Series:
    """Return whether a higher version gives each row's encounter to another patient.

    That is never so where each patient's encounters are numbered from 1, since a shared id then means nothing.
    """
    with_an_id = rows.select(ENCOUNTER).drop_nulls("encounter_id")
    distinct_ids = with_an_id["encounter_id"].n_unique() + spilled_ids
    distinct_encounters = with_an_id.n_unique() + spilled_ids
    ids_are_unique = distinct_ids >= 0.8 * distinct_encounters
    latest_for_the_patient = pl.col("version").max().over(*ENCOUNTER, ADMIT, IS_STAY)
    latest_for_anyone = pl.col("version").max().over("encounter_id", ADMIT, IS_STAY)
    is_outdated = (latest_for_the_patient < latest_for_anyone) & pl.col("encounter_id").is_not_null() & ids_are_unique
    return rows.select(is_outdated.fill_null(False)).to_series()


def _is_the_latest_of(*group: str | pl.Expr) -> pl.Expr:
    """Mark the rows with their group's highest version, which is a blank if none was ever updated."""
    return pl.col("version").eq_missing(pl.col("version").max().over(*group))


def _starts_a_part() -> pl.Expr:
    """Mark each row that does not overlap the one before, unless a status, a version or a later file makes it a
    correction of that one.
    """
    is_first = pl.struct(ENCOUNTER).is_first_distinct()
    gap = ADMIT - DISCHARGE.shift()
    is_apart = (ADMIT.shift() < ADMIT) & (gap >= pl.duration(days=0))
    corrects = pl.col("status").eq_missing("corrected") | pl.col("status").shift().eq_missing("corrected")
    for name in ("version", "file"):
        corrects |= pl.col(name).ne_missing(pl.col(name).shift())
    may_correct = corrects & gap.is_between(pl.duration(days=1), LONGEST_CORRECTION, closed="right")
    return is_first | (is_apart & ~may_correct).fill_null(False)


def _withdrawn(rows: pl.DataFrame) -> pl.Series:
    """Return the places of the rows that a cancelled row withdraws.

    It withdraws the rows before it that it repeats, and need not give their discharge. If there are none, the file is
    in some other order, and it withdraws those after it, unless they are corrections.
    """
    place, is_cancelled = pl.col("place"), pl.col("status").eq_missing("cancelled")
    repeats = ("part", IS_STAY, ADMIT, DISCHARGE)
    cancellation = place.filter(is_cancelled).max().over(*repeats)
    without_an_end = place.filter(is_cancelled, DISCHARGE.is_null()).max().over("part", IS_STAY, ADMIT)
    comes_before = place < pl.max_horizontal(cancellation, without_an_end)
    is_out_of_order = cancellation < place.filter(~is_cancelled).min().over(*repeats)
    is_withdrawn = comes_before | (is_out_of_order & pl.col("status").ne_missing("corrected"))
    return rows.filter(~is_cancelled, is_withdrawn)["place"]


def _contradicted(rows: pl.DataFrame) -> pl.Series:
    """Return the places of the stays whose dates or disposition differ from those of their part's last row.

    Interim bills, transfers, and first episodes that end on the day of admission are not compared, since they do not
    end the encounter.
    """
    is_a_first_day = (DISCHARGE.dt.date() == ADMIT.dt.date()) & (DISCHARGE.max().over("part", ADMIT) > DISCHARGE)
    is_a_first_day &= pl.col("status").ne_missing("corrected")
    goes_on = (pl.col("disposition").is_in([STILL_IN, "transfer"]) | is_a_first_day).fill_null(False)
    stays = rows.filter(IS_STAY, pl.col("status").ne_missing("cancelled"), ~goes_on)
    stays = stays.sort("part", DISCHARGE.is_not_null(), pl.col("status").eq_missing("corrected"), "place")

    def differs(column: pl.Expr) -> pl.Expr:
        return (column != column.last().over("part")).fill_null(False)

    return stays.filter(differs(ADMIT) | differs(DISCHARGE) | differs(pl.col("disposition")))["place"]


def _rows_to_compare(table: Table, settings: AdmissionsSettings) -> pl.DataFrame:
    """Return the columns that `outdated` needs, blank where the table lacks one."""
    blank = pl.lit(None, pl.String)
    meaning = disposition_meaning(one_or_more(settings.dispositions))
    return table.cells.select(
        *ENCOUNTER,
        "admit",
        "discharge",
        IS_STAY,
        file=FILE,
        disposition=words.meanings_of(table.cells["disposition"], meaning) if "disposition" in table else blank,
        status="status" if table.has_standard("status") else blank,
        version="version" if table.has_standard("version") else blank,
    )
