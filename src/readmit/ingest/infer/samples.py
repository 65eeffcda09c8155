"""A sample of each table in a folder, a workbook, a database or a set of data frames."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.settings import FileSettings, one_or_more
from readmit.core.values import normalise_name
from readmit.ingest.infer.profiles import MOST_LABELS, Profile
from readmit.ingest.names import COLUMNS, known_names
from readmit.ingest.parsing.file_types import sheets_of
from readmit.ingest.parsing.files import File, TableReader, files_in, label, stem, table_files
from readmit.ingest.parsing.parts import FILE, ROW, frame_parts
from readmit.ingest.parsing.table import Table

if TYPE_CHECKING:
    from readmit.ingest.parsing.database import Database

SAMPLE_ROWS, MOST_SCANNED, MOST_TABLES = 200_000, 5_000_000, 100
EVERY_NAME = {name: column for section in reversed(COLUMNS) for name, column in known_names(section, {}).items()}
PLACE_SETTINGS = ("file", "sheet", "table", "query")

Place = Mapping[str, Any]
"""The settings that name a table: some of `PLACE_SETTINGS`."""
Labels = dict[str, set[Any] | None]
"""The values seen so far in each column, or None for a column that has too many to be one of labels."""


@dataclass(eq=False)
class Sample:
    """The first rows of a table. One that cannot be read has its `problem`, and no rows."""

    place: Place
    table: Table
    problem: InputError | None = None

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def title(self) -> str:
        """What its owner calls it: the name of its sheet, its table or its file."""
        if sheets := one_or_more(self.place.get("sheet")):
            return sheets[0]
        if files := one_or_more(self.place.get("file")):
            return Path(files[0].removesuffix(".gz")).stem
        return self.name.rpartition(".")[2]

    @property
    def rows(self) -> int:
        return self.table.cells.height

    @property
    def is_cut_off(self) -> bool:
        return self.rows > 0.99 * SAMPLE_ROWS

    @property
    def written(self) -> pl.DataFrame:
        return self.table.cells.drop(FILE, ROW)

    @cached_property
    def columns(self) -> dict[str, Profile]:
        counted_from = self.table.day_numbers or "excel"
        return {header: Profile(header, self.table.cells[header], counted_from) for header in self.table.columns}

    @property
    def dates(self) -> list[Profile]:
        return [column for column in self.columns.values() if column.is_date]

    @cached_property
    def layout(self) -> frozenset[str]:
        """Its normalised headers."""
        return frozenset(map(normalise_name, self.table.columns))


@dataclass
class Sampler:
    """It samples the tables in `frames`, in a `database`, or at `path`, each only once."""

    path: Path
    database: "Database | None" = None
    frames: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    day_numbers: str | None = None
    _samples: dict[str, Sample] = field(default_factory=dict)

    def places(self) -> list[Place]:
        """Return the place of every table. A subfolder is one table, unless its files cannot be read as one."""
        if self.frames:
            return [{"table": name} for name in self.frames]
        if self.database:
            return [{"table": table.name} for table in self.database.tables().values()]
        if self.path.is_file():
            return list(_sheets(self.path, self.path.name))
        places = [place for file in table_files(self.path) for place in _sheets(file, file.name)]
        for folder in filter(_holds_tables, sorted(self.path.iterdir())):
            whole = {"file": folder.name}
            if folder.name.lower() in COLUMNS or not self.sample(whole).problem:
                places.append(whole)
                continue
            for file in table_files(folder):
                places += _sheets(file, f"{folder.name}/{file.name}")
        return places

    def sample(self, place: Place, settings: FileSettings | None = None, section: str = "") -> Sample:
        """Return a table's sample. Given the `settings` of its `section`, it has only the rows that will be used."""
        settings = settings or FileSettings()
        key = repr((place, self.day_numbers, settings.where, section if settings.where else ""))
        if key not in self._samples:
            self._samples[key] = self._read(place, settings, section)
        return self._samples[key]

    def unread(self, place: Place, problem: InputError | None = None) -> Sample:
        """Return a sample without rows, for a table that is not looked at or cannot be read."""
        return Sample(place, Table("", name_of(place), pl.DataFrame(), FileSettings(), Log()), problem)

    def in_families(self, places: list[Place]) -> list[Place]:
        """Join files or sheets into one table if they have one layout, and their names differ only in their numbers."""

        def family(place: Place) -> tuple[str, list[str]]:
            unnumbered = re.sub(r"[\W\d_]+", "", name_of(place).lower())
            return unnumbered if "file" in place else name_of(place), sorted(self.sample(place).layout)

        tables: list[Place] = []
        for _, of_a_family in groupby(sorted(places, key=family), key=family):
            members = list(of_a_family)
            joined = together(members)
            tables += [joined] if joined else members
        return tables

    def _read(self, place: Place, settings: FileSettings, section: str) -> Sample:
        """Sample a table. An error becomes the sample's `problem`, since the table may turn out not to be needed."""
        name = name_of(place) or f"{section} query"
        try:
            with closing(self._parts(place, settings, section)) as parts:  # type: ignore[type-var]
                table = Table(section, name, _sampled(parts), settings, Log())
            if settings.where:
                from readmit.ingest.parsing.filtering import filtered

                filtered(table, settings, Log())
        except InputError as error:
            return self.unread(place, error)
        table.day_numbers = self.day_numbers
        table.numbers_are_typed |= "file" not in place
        table.rename({header: header for header in table.columns[:1]})  # That sets repeated headers aside.
        table.set_aside_totals(None)
        return Sample(place, table)

    def _parts(self, place: Place, settings: FileSettings, section: str) -> Iterator[pl.DataFrame]:
        if self.frames:
            return _up_to(MOST_SCANNED, frame_parts(place["table"], self.frames[place["table"]]))
        if "file" in place:
            folder = self.path if self.path.is_dir() else self.path.parent
            known = known_names(section, settings.columns) if section else EVERY_NAME
            files = files_in([folder / name for name in one_or_more(place["file"])])
            return _scanned(TableReader(known, place.get("sheet")), files)
        if self.database is None:
            raise InputError(
                f"{section}.query needs a database. Give its URL as `data`, or filter a file with `where`."
            )
        if "query" in place:
            return _up_to(MOST_SCANNED, self.database.read_query(f"{section} query", place["query"]))
        return self.database.read_table(self.database.find(place["table"]), limit=SAMPLE_ROWS)


def names_of(place: Place) -> list[str]:
    """Return the names of a table's files or sheets, as the log has them."""
    files, sheets = (one_or_more(place.get(setting)) for setting in ("file", "sheet"))
    return [label(file, sheet) for file in files for sheet in sheets or [None]] or [place.get("table", "")]


def name_of(place: Place) -> str:
    """Return a table's name, which is that of its first file or sheet."""
    return names_of(place)[0]


def standard_name_of(place: Place) -> str | None:
    """Return the section that a table is named after, if any."""
    file = next(iter(one_or_more(place.get("file"))), "")
    name = str(place.get("sheet") or place.get("table") or stem(Path(file))).lower()
    return name if name in COLUMNS and "/" not in file else None


def covers(named: Place, place: Place) -> bool:
    """Return whether the settings that name a table take in this `place`, which is one file, sheet, folder or table."""
    if "table" in place:
        return named.get("table", "").rpartition(".")[2].lower() == place["table"].lower()
    paths = [Path(name) for name in one_or_more(named.get("file"))]
    is_its_file = any(Path(place["file"]).is_relative_to(path) or path.is_relative_to(place["file"]) for path in paths)
    return is_its_file and ("sheet" not in place or place["sheet"] in one_or_more(named.get("sheet")))


def together(places: list[Place]) -> Place | None:
    """Join several files, or several sheets of one workbook, into one table. For any other mixture, return None."""

    def all_of(setting: str) -> list[str]:
        return list(dict.fromkeys(name for place in places for name in one_or_more(place.get(setting))))

    if len(places) == 1:
        return places[0]
    files, sheets = all_of("file"), all_of("sheet")
    if files and not sheets:
        return {"file": files}
    return {"file": files[0], "sheet": sheets} if len(files) == 1 else None


def sheets_in(sample: Sample) -> list[str]:
    """Return the sheets that a sample's rows came from."""
    labels = sample.table.cells[FILE].cast(pl.String).unique()
    return [sheet for each in labels if (sheet := each.partition(", sheet ")[2])]


def _sheets(file: Path, name: str) -> Iterator[Place]:
    return ({"file": name} | ({"sheet": sheet} if sheet else {}) for sheet in sheets_of(file))


def _holds_tables(folder: Path) -> bool:
    """Return whether a subfolder has tables of the user's. One that readmit wrote holds only results."""
    is_the_users = folder.is_dir() and not folder.name.startswith(".") and not any(folder.glob(".readmit-folder"))
    return is_the_users and bool(table_files(folder, deep=folder.name.lower() in COLUMNS))


def _scanned(reader: TableReader, files: list[File]) -> Iterator[pl.DataFrame]:
    """Yield the first rows, and then the start of each further file, which may have a column that the others lack."""
    seen = 0
    for file in files:
        for part in _up_to(max(MOST_SCANNED - seen, 1), reader.read([file])):
            seen += part.height
            yield part


def _up_to(rows: int, parts: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    with closing(parts):  # type: ignore[type-var]
        for part in parts:
            yield part
            rows -= part.height
            if rows <= 0:
                return


def _sampled(parts: Iterator[pl.DataFrame]) -> pl.DataFrame:
    """Return the first rows, and later ones with a new label, since an export may be sorted by class or specimen."""
    kept, seen = [pl.DataFrame()], 0
    labels: Labels = {}
    for part in parts:
        room = max(SAMPLE_ROWS - seen, 0)
        first = part.head(room)
        _note_labels(labels, first)
        later = _with_new_labels(part.slice(room), labels)
        _note_labels(labels, later)
        kept += [first, later]
        seen += part.height
    return pl.concat(kept, how="diagonal_relaxed")


def _may_hold_labels(rows: pl.DataFrame) -> list[str]:
    return [name for name, dtype in rows.schema.items() if name not in (FILE, ROW) and not dtype.is_nested()]


def _note_labels(labels: Labels, rows: pl.DataFrame) -> None:
    """Add the values of these rows to the `labels`."""
    for name in _may_hold_labels(rows) if rows.height else ():
        if (known := labels.setdefault(name, set())) is not None:
            known.update(rows[name].unique().head(MOST_LABELS + 1).cast(pl.String, strict=False))
            labels[name] = known if len(known) <= MOST_LABELS else None


def _with_new_labels(rows: pl.DataFrame, labels: Labels) -> pl.DataFrame:
    """Return the rows that have a label not seen before, up to a tenth of a sample for each column."""
    are_new = []
    for name in _may_hold_labels(rows):
        known = labels.get(name, set())
        if known is not None and not known >= {*rows[name].unique().drop_nulls().cast(pl.String)}:
            is_new = ~pl.col(name).cast(pl.String).is_in(pl.Series(list(known - {None}), dtype=pl.String).implode())
            are_new.append(is_new & (is_new.cum_sum() <= SAMPLE_ROWS // 10))
    return rows.filter(pl.any_horizontal(are_new)) if are_new else rows.clear()
