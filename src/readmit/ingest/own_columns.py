"""The user's own columns. Training decides each one's role and type, and scoring applies what it decided."""

from collections.abc import Collection, Iterable
from typing import Any

import polars as pl

from readmit.core import privacy, values
from readmit.core.errors import InputError
from readmit.core.schema import ColumnType, Role
from readmit.core.settings import Study
from readmit.core.values import normalise_name
from readmit.ingest.identifying import holds_labels, identifies
from readmit.ingest.parsing.date_columns import holds_dates, holds_day_numbers, read_dates
from readmit.ingest.parsing.number_columns import holds_numbers, holds_numbers_with_units, read_measures
from readmit.ingest.parsing.table import Table

MOST_SPELT = 50_000
BANDS = {"verylow": 0, "low": 1, "green": 1, "medium": 2, "moderate": 2, "intermediate": 2, "amber": 2, "yellow": 2}
BANDS |= {"high": 3, "red": 3, "veryhigh": 4}


def read_own_columns(table: Table, standard: Collection[str], study: Study) -> None:
    """Type the features and the report's subgroups, and drop the rest. Identifying columns are left as text."""
    own = [name for name in table.columns if name not in standard]
    as_in_training = {name: saved.name for name in own if (saved := table.saved_column(name))}
    table.cells = table.cells.rename(as_in_training)
    dates, typed, unused = [], {}, []
    for name in (as_in_training.get(name, name) for name in own):
        if name.startswith("unnamed ") and not values.text(table.cells[name]).count():
            unused.append(name)
            continue
        role = _role(table, name, study)
        table.decide(name, role=role)
        if role == "identifying":
            continue
        if role == "ignored" and not _is_among(name, _looked_at(study)):
            unused.append(name)
            continue
        if _is_among(name, study.report.compare) and role == "ignored":
            typed[name] = _read_score(table, name)
            continue
        match _type(table, name, study):
            case "date":
                dates.append(name)
            case "category":
                typed[name] = read_categories(table, name)
            case _:
                typed[name] = _read_number_or_flag(table, name)
    table.drop(unused)
    table.put(**typed)
    read_dates(table, dates)


def drop_identifying(table: Table) -> None:
    names = [name for name, column in table.decided.items() if column.role == "identifying"]
    if names and table.saved is None:
        table.log.note(
            f"{table.name}, left out as ids, names, contact details or free text (features.keep brings one back): "
            + ", ".join(names)
        )
    table.drop(names)


def read_categories(table: Table, name: str) -> pl.Series:
    """In lower case. At scoring, a value saved another way, as 7 or 7.0 for 07, is spelt as in training."""
    categories = values.per_value(table.cells[name], values.lower)
    if (saved := table.saved_column(name)) and saved.categories:
        spelling = {_meaning(category): category for category in reversed(saved.categories)}
        known = set(saved.categories)
        categories = values.per_value(
            categories, lambda each: each if each in known else spelling.get(_meaning(each), each)
        )
    elif table.saved is None and "patient_id" in table:
        if categories.str.contains(r"^-?\d+([.,]0)?$").all():
            categories = categories.str.replace(r"[.,]0$", "")
        table.decide(name, categories=tuple(privacy.common_levels(categories, table.cells["patient_id"])))
    table.spellings[name] = _spellings(table.cells[name])
    table.decide(name, type="category")
    return categories


def _spellings(cells: pl.Series) -> dict[str, str]:
    """The commonest way in which each category is written."""
    counts = cells.drop_nulls().rename("cell").value_counts()
    if counts.height > MOST_SPELT:
        return {}
    commonest_last = sorted(zip(counts["count"], counts["cell"], strict=True))
    return {words.lower(): words for _, cell in commonest_last if (words := values.clean(cell))}


def _meaning(category: str) -> Any:
    """What is left of a category once a spreadsheet or a database has given it a type."""
    if (yes := values.flag(category)) is not None and category not in ("f", "t"):
        return float(yes)
    number = category.replace(",", ".")
    return float(number) if number.removeprefix("-").replace(".", "", 1).isdecimal() else category


def _role(table: Table, name: str, study: Study) -> Role:
    if (saved := table.saved_column(name)) and saved.role in ("feature", "identifying"):
        return saved.role
    if _is_among(name, [*study.report.compare, *filter(None, [study.rates.by])]):
        return "ignored"
    if _is_among(name, study.worklist.show or ()):
        return "identifying"
    cells, judged = table.cells[name], "patient_id" in table and not _is_among(name, study.features.keep)
    unused = table.saved is not None or _is_among(name, study.features.ignore)
    if unused and not _is_among(name, study.columns_looked_at):
        return "ignored"
    if judged and not holds_day_numbers(table, name) and identifies(cells, table.cells["patient_id"]):
        return "identifying"
    if judged and table.section == "table" and holds_dates(cells):
        # There is no discharge to count it from, and as a plain number it gives the length of follow-up away.
        table.log.note(f"{table.where(name)} holds dates, and is left out (features.keep brings it back)")
        return "ignored"
    return "ignored" if unused else "feature"


def _type(table: Table, name: str, study: Study) -> ColumnType:
    cells, saved = table.cells[name], table.saved_column(name)
    if saved and saved.type != "text":
        return saved.type or ("date" if holds_dates(cells) else "number")
    if _is_among(name, study.features.categories) or (_is_among(name, [study.rates.by or ""]) and _holds_labels(cells)):
        return "category"
    if holds_dates(cells) or holds_day_numbers(table, name):
        return "date"
    if _is_among(name, study.features.numbers) or holds_numbers_with_units(cells):
        return "number"
    # A column such as ward_id or DRG holds labels, whose order means nothing.
    return "number" if holds_numbers(cells) and not holds_labels(cells) else "category"


def _looked_at(study: Study) -> list[str]:
    return [*study.columns_looked_at, *study.report.compare, study.rates.by or ""]


def _holds_labels(cells: pl.Series) -> bool:
    """Whole numbers that name groups, such as hospitals."""
    return not holds_dates(cells) and not values.text(cells).str.contains(r"^-?\d*[.,]\d*[1-9]\d*$").any()


def _read_score(table: Table, name: str) -> pl.Series:
    """A number on any scale, or a band such as Low, Medium and High."""
    bands = values.per_value(
        table.cells[name], lambda cell: BANDS.get(normalise_name(str(cell)).removesuffix("risk")), pl.Float64
    )
    if bands.count() and bands.count() >= 0.9 * values.text(table.cells[name]).count():
        return bands
    if not holds_numbers(table.cells[name]):
        raise InputError(f"{table.where(name)} is in report.compare, and must hold numbers, or Low, Medium and High.")
    return read_measures(table, name)


def _read_number_or_flag(table: Table, name: str) -> pl.Series:
    numbers = read_measures(table, name)
    if numbers.is_in([0.0, 1.0]).all():
        table.decide(name, type="flag")
    return numbers


def _is_among(name: str, names: Iterable[str]) -> bool:
    return normalise_name(name) in map(normalise_name, names)
