"""What training decided about the data. It is saved with the model, and scoring replays it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from readmit.core.settings import DateOrder
from readmit.core.value_sets import ValueSets
from readmit.core.values import normalise_name

Role = Literal["standard", "diagnoses", "procedures", "feature", "ignored", "identifying"]
ColumnType = Literal["text", "date", "number", "flag", "category", "code"]
QUALIFIERS = ("status", "specimen")
"""The columns without which cancelled rows would count, and tests of urine would pass for tests of blood."""


@dataclass(frozen=True)
class Column:
    """How one column is read. A field is empty where the training data did not show it.

    Attributes:
        name: The standard name, or the user's own.
        header: The name in the file.
        type: None for a feature of a format 1 model that is either a number or a date.
        decimal_marks: The marks that the column was written with. The first settles a number such as 1,234.
        serial_dates: Whether its dates were a spreadsheet's day numbers.
        categories: Its common values, as training spelt them.
        code_system: The system of its codes, if they were all in one.
        unit: What its numbers had written after them, such as g/dL.
        blank_markers: Numbers such as -999 that are too far from its values to be one.
        codes_a_cell: For a column of codes, how many of a cell's are used.
        filled_share: For one of the `QUALIFIERS`, the share of the table's first rows that had a value, in tenths.
    """

    name: str
    header: str
    role: Role = "standard"
    type: ColumnType | None = "text"
    decimal_marks: tuple[str, ...] = ()
    date_order: DateOrder | None = None
    serial_dates: bool = False
    categories: tuple[str, ...] = ()
    code_system: str | None = None
    unit: str | None = None
    blank_markers: tuple[float, ...] = ()
    codes_a_cell: int = 1
    filled_share: float | None = None

    @property
    def feature_names(self) -> list[str]:
        """The column's own name, then a name for the second code in a cell, the third, and so on."""
        return [self.name, *(f"{self.name}_code_{place}" for place in range(2, self.codes_a_cell + 1))]


@dataclass(frozen=True)
class TableSchema:
    """One of the user's tables. `section` is its name in study.toml, and `decimal` the setting that it had there."""

    section: str
    name: str
    columns: tuple[Column, ...] = ()
    decimal: str | None = None

    def column(self, name: str) -> Column | None:
        """Finds a column by its name, whatever the case, spacing or accents."""
        return self._by_name.get(normalise_name(name))

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {normalise_name(column.name): column for column in reversed(self.columns)}

    def with_role(self, *roles: Role) -> list[Column]:
        return [column for column in self.columns if column.role in roles]


@dataclass(frozen=True)
class Schema:
    """Every table's columns, and the settings that go with them, shaped like study.toml.

    Attributes:
        reading: The settings that say where tables are and what their codes mean.
        cohort: The rules that make episodes and outcomes.
        events_as_written: Whether an event's system and code have no synonyms and hold no lists, as in format 1.
        results_as_in_format_2: Whether a result has no specimen, status or time of its own, and fewer spellings.
        value_sets: CMS's lists, if the cohort's rules use them.
    """

    tables: tuple[TableSchema, ...] = ()
    reading: dict[str, Any] = field(default_factory=dict)
    cohort: dict[str, Any] = field(default_factory=dict)
    events_as_written: bool = False
    value_sets: ValueSets | None = None
    results_as_in_format_2: bool = False

    @property
    def is_one_table(self) -> bool:
        return any(table.section == "table" for table in self.tables)

    @property
    def is_yes_no(self) -> bool:
        """Whether the data is one table whose outcome has no time."""
        return self.is_one_table and "positive" in self.reading.get("table", {})

    def columns(self, *sections: str) -> list[Column]:
        return [column for table in self.tables if table.section in sections for column in table.columns]

    def table_like(self, section: str, name: str, headers: Collection[str]) -> TableSchema:
        """Returns the training table that a new table takes the place of.

        A feature may have moved between admissions and patients, so each also knows the types of the other's.
        """
        table = self._likest_table(section, name, headers)
        related = ("admissions", "patients") if section in ("admissions", "patients") else (section,)
        features_elsewhere = [
            replace(column, decimal_marks=(), date_order=None)
            for column in self.columns(*related)
            if column.role == "feature" and not table.column(column.name)
        ]
        return replace(table, columns=(*table.columns, *features_elsewhere))

    def _likest_table(self, section: str, name: str, headers: Collection[str]) -> TableSchema:
        """Picks the table of that name, or else the one with most of those headers. A tie gives an empty table."""
        present = set(map(normalise_name, headers))

        def likeness(table: TableSchema) -> tuple[bool, int]:
            shared_headers = sum(normalise_name(column.header) in present for column in table.columns)
            return table.name == name, shared_headers

        candidates = [table for table in self.tables if table.section == section]
        greatest = max(map(likeness, candidates), default=None)
        best = [table for table in candidates if likeness(table) == greatest]
        return best[0] if len(best) == 1 else TableSchema(section, name)
