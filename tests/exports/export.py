"""An export in the making. Its columns keep their tidy names, and its values their meanings, until it is written."""

import zlib
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from exports.dialects import MEANINGS, Dialect

USES = {
    "encounters": "admissions",
    "patients": "patients",
    "diagnoses": "events",
    "problems": "events",
    "procedures": "procedures",
    "medications": "events",
    "results": "measurements",
    "vitals": "measurements",
    "ed": "ed_visits",
    "deaths": "patients",
}
"""What each table is to a study. Any other is a decoy."""


class Dice:
    """Each trait has its own, so that a new trait leaves the others' draws as they were."""

    def __init__(self, seed, name):
        self.random = np.random.default_rng([seed, zlib.crc32(name.encode())])

    def chance(self, share):
        return self.random.random() < share

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def picks(self, options, rows):
        return pl.Series(options).gather(self.random.integers(len(options), size=len(rows)))

    def some(self, share, rows):
        return pl.Series(self.random.random(len(rows)) < share)

    def integers(self, least, most, rows):
        return pl.Series(self.random.integers(least, most + 1, len(rows)))

    def numbers(self, usual, spread, rows):
        return pl.Series(self.random.normal(usual, spread, len(rows)).round(1))

    def days(self, least, most, rows):
        return pl.duration(days=self.integers(least, most, rows))

    def ids(self, digits, rows):
        """A different number of so many digits for each row."""
        least = 10 ** (digits - 1)
        return pl.Series(least + self.random.choice(9 * least, len(rows), replace=False)).cast(pl.String)

    def shuffled(self, rows):
        return rows[self.random.permutation(len(rows))]


@dataclass
class Style:
    """How a table is saved. `above` and `below` are lines around it, and `day_numbers` is "excel" or "sas"."""

    dates: str
    times: str = " %H:%M:%S"
    day_numbers: str | None = None
    container: str = "csv"
    separator: str = ","
    decimal: str = "."
    encoding: str = "utf-8"
    line_end: str = "\n"
    quotes: str = "necessary"
    blank: str = ""
    above: tuple[str, ...] = ()
    below: tuple[str, ...] = ()

    @property
    def is_text(self):
        return self.container not in ("workbook", "xlsx", "parquet", "sqlite")


@dataclass
class Export:
    """Everything is by the tidy names of tables and columns.

    Attributes:
        facts: The tidy tables that say what the export holds, and so what it is judged on.
        words: By column, how each meaning is written.
        names, headers: Those of tables and columns that the dialect does not give.
        identifiers: The columns that must not become features.
        free_codes: Diagnoses that a reader may use or leave.
        own_styles: By table, what differs from `style`.
        parts: For a table that is in several files, a function from its rows to the files' rows by their names.
        retouches: Functions that change a table's cells once they are spelt.
        other_files: Text files that are no tables.
    """

    dialect: Dialect
    style: Style
    tables: dict[str, pl.DataFrame]
    words: dict[str, dict]
    facts: dict[str, pl.DataFrame] = field(default_factory=dict)
    traits: list[str] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    identifiers: set[str] = field(default_factory=lambda: {"patient_id", "encounter_id", "birth_date", "death_date"})
    free_codes: set[str] = field(default_factory=set)
    procedure_system: str = "icd10pcs"
    own_styles: dict[str, dict] = field(default_factory=dict)
    parts: dict = field(default_factory=dict)
    retouches: list = field(default_factory=list)
    other_files: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, tables, dialect):
        words = {column: dialect.words(column) for column in MEANINGS}
        return cls(dialect, Style(dialect["dates"]), dict(tables), words, traits=[f"dialect {dialect.name}"])

    def settle_facts(self):
        """Where dispositions share a word, as going home with and without care may, only the first is a fact."""
        words = self.words["disposition"]
        first = {meaning: next(each for each in words if words[each] == word) for meaning, word in words.items()}
        if self.has("encounters.disposition"):
            self.put("encounters", disposition=pl.col("disposition").replace(first))
        self.words["disposition"] = {meaning: words[meaning] for meaning in first.values()}
        self.facts = dict(self.tables)

    def __getitem__(self, table):
        return self.tables[table]

    def __setitem__(self, table, rows):
        self.tables[table] = rows

    def has(self, name):
        """Whether it has a trait, a table, or a column, which is named as in "results.unit"."""
        table, _, column = name.partition(".")
        if column:
            return table in self.tables and column in self[table].columns
        return name in self.tables or name in self.traits

    def put(self, table, **columns):
        self[table] = self[table].with_columns(**columns)

    def drop(self, table, *columns):
        self[table] = self[table].drop(columns, strict=False)

    def append(self, table, rows):
        self[table] = pl.concat([self[table], rows], how="diagonal_relaxed")

    def everywhere(self, column, change):
        """Replaces a column with an expression, in each table that has it."""
        for table, rows in self.tables.items():
            if column in rows.columns:
                self.put(table, **{column: change})

    def holder_of(self, column):
        return next(table for table in ("patients", "encounters") if self.has(f"{table}.{column}"))

    def say(self, en, **other_languages):
        return other_languages.get(self.dialect["language"], en)

    def name(self, table):
        return self.names.get(table) or self.dialect[f"{table} table"]

    def header(self, column):
        if column in self.headers:
            return self.headers[column]
        stem, _, number = column.rpartition("_")
        return self.dialect[f"{stem}_{{}}"].format(int(number)) if number.isdigit() else self.dialect[column]

    def columns(self):
        return list(dict.fromkeys(column for rows in self.tables.values() for column in rows.columns))

    def style_of(self, table):
        return replace(self.style, **self.own_styles.get(table, {}))
