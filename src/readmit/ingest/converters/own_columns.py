"""The user's own columns, converted as the schema says."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.records import AS_WRITTEN, STANDARD_WORDS
from readmit.core.schema import Column
from readmit.core.settings import Study
from readmit.core.values import is_among, normalise_name
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.number_columns import holds_numbers, read_measures
from readmit.ingest.parsing.table import Table

MOST_SPELT = 50_000
BANDS = {"verylow": 0, "low": 1, "green": 1, "medium": 2, "moderate": 2, "intermediate": 2, "amber": 2, "yellow": 2}
BANDS |= {"high": 3, "red": 3, "veryhigh": 4, "critical": 5}
UNSCORED = ("unknown", "missing", "notscored", "unscored", "notcalculated", "notavailable")


def read_own_columns(table: Table, standard: Sequence[str], study: Study) -> None:
    """Type the features and the report's subgroups, and drop the rest. Identifying columns and codes stay as text."""
    own = [column for column in table.read_as.values() if column.role in ("feature", "ignored", "identifying")]
    table.cells = table.cells.rename({column.header: column.name for column in own})
    wanted = [column for column in own if column.type != "text"]
    identifying = [column.name for column in own if column.role == "identifying"]
    kept = {*standard, *identifying, *(column.name for column in wanted)}
    table.drop([name for name in table.columns if name not in kept])
    numbers_and_categories = [column for column in wanted if column.type not in ("date", "code")]
    table.put(**{column.name: _converted(table, column, study) for column in numbers_and_categories})
    read_dates(table, [column.name for column in wanted if column.type == "date"])


def drop_identifying(table: Table) -> None:
    names = [name for name, column in table.read_as.items() if column.role == "identifying"]
    if names and table.saved is None:
        table.log.note(
            f"{table.name}, left out as ids, names, contact details or free text (features.keep brings one back): "
            + ", ".join(names)
        )
    table.drop(names)


def keep_as_written(table: Table, study: Study) -> None:
    """Copy the file's own words for `cohort.where`, before they are turned into the standard ones.

    Training records which of them are standard words too, so that a filter means the same on any later rows.
    """
    is_needed = study.cohort.where or table.saved  # In scoring, a store may hold a `worklist.where`.
    for name in filter(table.has_standard, AS_WRITTEN if is_needed else ()):
        written = values.per_value(table.cells[name], values.lower)
        table.put(**{AS_WRITTEN[name]: written})
        if name != "sex" and not table.saved:
            shared = tuple(word for word in STANDARD_WORDS[name] if word in written)
            table.record_columns([replace(table.column(name), categories=shared)])


def read_categories(table: Table, name: str) -> pl.Series:
    table.spellings[name] = _spellings(table.cells[name])
    return as_categories(table.cells[name], table.column(name).categories)


def as_categories(cells: pl.Series, known: Sequence[str] = ()) -> pl.Series:
    """Return the cells in lower case. One that was saved another way, as 7 or 7.0 for 07, gets its `known` spelling."""
    categories = values.per_value(cells, values.lower)
    are_whole_numbers = categories.str.contains(r"^-?\d+([.,]0)?$").all()
    as_known = set(known)
    by_meaning = {meaning_of(category): category for category in reversed(known)}

    def spelt(category: str) -> str:
        if category in as_known:
            return category
        plain = category.removesuffix(".0").removesuffix(",0") if are_whole_numbers else category
        return by_meaning.get(meaning_of(category), plain)

    return values.per_value(categories, spelt)


def meaning_of(category: str) -> Any:
    """Return what is left of a category once a spreadsheet or a database has given it a type."""
    if (yes := values.flag(category)) is not None and category not in ("f", "t"):
        return float(yes)
    number = category.replace(",", ".")
    return float(number) if number.removeprefix("-").replace(".", "", 1).isdecimal() else category


def _converted(table: Table, column: Column, study: Study) -> pl.Series:
    if column.role == "ignored" and is_among(column.name, study.report.compare):
        return _read_score(table, column.name)
    return read_categories(table, column.name) if column.type == "category" else read_measures(table, column.name)


def _spellings(cells: pl.Series) -> dict[str, str]:
    """Return the commonest way in which each category is written."""
    counts = cells.drop_nulls().rename("cell").value_counts()
    if counts.height > MOST_SPELT:
        return {}
    commonest_last = sorted(zip(counts["count"], counts["cell"], strict=True))
    return {words.lower(): words for _, cell in commonest_last if (words := values.clean(cell))}


def _read_score(table: Table, name: str) -> pl.Series:
    """Read a risk score to compare with: a number on any scale, or a band such as Low, Medium and High."""
    if holds_numbers(table.cells[name]):
        return read_measures(table, name)
    cells = values.text(table.cells[name])
    bands = values.per_value(cells, lambda cell: normalise_name(cell).removeprefix("risk").removesuffix("risk"))
    unknown = cells.filter(~bands.is_in([*BANDS, *UNSCORED]))
    if len(unknown):
        raise InputError(
            f"{table.where(name)} is in report.compare, and has '{unknown[0]}', which is neither a number nor a band "
            "that is known (Very low, Low, Medium, High, Very high, Critical). Give the bands as numbers."
        )
    return bands.replace_strict(BANDS, default=None, return_dtype=pl.Float64)
