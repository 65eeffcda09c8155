"""The user's own tables, in a folder, a database or data frames, opened by their names or by the settings.

`account_for_unread` then lists the files and sheets of a folder that nothing has read.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from readmit.core.errors import InputError, listed
from readmit.core.log import Log
from readmit.core.records import STREAMS
from readmit.core.settings import (
    EventsSettings,
    FileSettings,
    MeasurementsSettings,
    Study,
    WeatherSettings,
    one_or_more,
)
from readmit.core.values import normalise_name
from readmit.ingest.converters.weather import open_raw_ghcn
from readmit.ingest.names import REQUIRED, candidates, known_names
from readmit.ingest.parsing.file_types import sheets_of
from readmit.ingest.parsing.files import (
    File,
    TableReader,
    files_in,
    first_rows,
    in_groups,
    label,
    name_of_files,
    stem,
    table_files,
)
from readmit.ingest.parsing.opening import later_batches, open_table
from readmit.ingest.parsing.parts import Parts, frame_parts
from readmit.ingest.parsing.table import FileGroup, Table
from readmit.ingest.standard import Tables

if TYPE_CHECKING:
    from readmit.ingest.parsing.database import Database

OWN_OUTPUTS = ({"time", "event", "lengthofstay"}, {"rank", "dayshome"}, {"blankinputs"}, {"rank", "dayssincedischarge"})
"""A cohort, a worklist or predictions that were written into the folder have these columns."""


def read(path: Path, study: Study, database: "Database | None" = None) -> Tables:
    """Open the tables of a folder or a database.

    If `path` is a file, it is the admissions, and others must be named.
    """
    log, skip = Log(), {name.lower() for name in study.skip}

    def tables(section: str, settings: Sequence[FileSettings]) -> Iterator[Table]:
        for each in settings:
            if database and not each.file:
                opened = _from_database(section, database, each, skip, log)
            elif path.is_dir():
                opened = _from_folder(section, path, each, skip, log)
            elif section == "admissions":
                opened = open_files(section, [path], each, log)
            else:
                opened = named_files(section, path.parent, each, log)
            if opened:
                yield opened

    admissions = next(tables("admissions", [study.admissions]), None)
    if admissions is None and database:
        raise InputError(
            "The database has no table 'admissions'. Name your own in admissions.table or admissions.query. "
            "If it is OMOP, set omop.schema."
        )
    if admissions is None:
        raise InputError(f"{path} has no admissions table by that name. Name it in study.toml with admissions.file.")
    return _all_tables(admissions, tables, study)


def read_frames(frames: dict[str, pl.DataFrame], study: Study) -> Tables:
    """Open data frames, each with the settings that name it as their table, or else with the first of its section."""
    log = Log()

    def tables(section: str, settings: Sequence[FileSettings]) -> Iterator[Table]:
        named = [(each.table, each) for each in settings if each.table and each.table in frames]
        for name, each in named or [(section, settings[0])]:
            if name in frames:
                opened = _opened(section, name, frame_parts(name, frames[name]), each, log)
                opened.numbers_are_typed = True
                yield opened

    return _all_tables(next(tables("admissions", [study.admissions])), tables, study)


def named_files(section: str, folder: Path, settings: FileSettings, log: Log) -> Table | None:
    """Open the files that the settings name, if they name any."""
    paths = [folder / name for name in one_or_more(settings.file)]
    return open_files(section, paths, settings, log) if paths else None


def open_files(section: str, paths: list[Path], settings: FileSettings, log: Log) -> Table:
    """Open files, or folders of them, as one table. If they are many, the later ones are left for workers."""
    if isinstance(settings, WeatherSettings) and (raw := open_raw_ghcn(paths, settings, log)):
        return raw
    reader = TableReader(known_names(section, settings.columns), settings.sheet)
    files = files_in(paths)
    if len(files) > 1:
        reader.learn_columns(files)
    first, *later = in_groups(files) if section in STREAMS else [files]
    table = _opened(section, name_of_files(paths), reader.read(first), settings, log)
    table.first_name = paths[0].name

    def for_a_worker(group: list[File]) -> FileGroup:
        absolute = [File(name, path.absolute()) for name, path in group]
        cells = partial(later_batches, section, table.name, partial(reader.read, absolute), settings)
        return FileGroup([file.path for file in absolute], cells)

    table.file_groups = [for_a_worker(group) for group in later]
    return table


def _all_tables(
    admissions: Table, tables: Callable[[str, Sequence[FileSettings]], Iterator[Table]], study: Study
) -> Tables:
    """Gather the admissions and a generator for each other section. A section without settings gets its defaults."""
    return Tables(
        admissions,
        tables("patients", study.patients or [FileSettings()]),
        tables("events", study.events or [EventsSettings()]),
        tables("weather", study.weather or [WeatherSettings()]),
        tables("titles", [study.titles]),
        measurements=tables("measurements", study.measurements or [MeasurementsSettings()]),
    )


def _opened(section: str, name: str, parts: Parts, settings: FileSettings, log: Log) -> Table:
    """Open a table. The admissions are read in batches too, since they may hold every encounter."""
    return open_table(section, name, parts, settings, log, in_batches=section == "admissions")


def _from_folder(section: str, folder: Path, settings: FileSettings, skip: set[str], log: Log) -> Table | None:
    """Open the files that the settings name, or else the file or subfolder with the section's name, if any."""
    if settings.file:
        return named_files(section, folder, settings, log)
    if settings.query:
        raise InputError(f"{section}.query needs a database. Give its URL as `data`, or filter a file with `where`.")
    present = table_files(folder) + sorted(path for path in folder.iterdir() if path.is_dir())
    paths = [path for path in present if stem(path) == (settings.table or section).lower()]
    paths = [path for path in paths if path.name.lower() not in skip]
    if len(paths) > 1:
        raise InputError(
            f"{folder} holds {listed(path.name for path in paths)}. Keep one, or name it in {section}.file."
        )
    return open_files(section, paths, settings, log) if paths else None


def _from_database(
    section: str, database: "Database", settings: FileSettings, skip: set[str], log: Log
) -> Table | None:
    """Open the query or table that the settings name, or else the table with the section's name, if any."""
    if section in skip and not (settings.query or settings.table):
        return None
    if settings.trained and settings.trained.query and not (settings.query or settings.table):
        raise InputError(
            f"Training read the {section} by a query, which is not saved with the model, since it may name patients.",
            f"Give {section}.query again, without any period, or name a table that has those rows in {section}.table.",
        )
    if settings.query and settings.table:
        raise InputError(f"[{section}] has both a query and a table. Give one.")
    if settings.query:
        earlier = sum(name.startswith(f"{section} query") for name in log.rows_read)
        name = f"{section} query {earlier + 1}" if earlier else f"{section} query"
        parts = database.read_query(name, settings.query)
    else:
        table = database.find(settings.table) if settings.table else database.tables().get(section)
        if table is None:
            return None
        name, parts = table.name, database.read_table(table)
    opened = _opened(section, name, parts, settings, log)
    opened.numbers_are_typed = True
    return opened


def account_for_unread(folder: Path, study: Study, log: Log, may_hold_more: bool) -> None:
    """List in the log the files and sheets that were not read.

    If they `may_hold_more`, as when no inference has judged them, one that looks like more of a table stops the
    command.
    """
    tables = {label(file.name, sheet): (file, sheet) for file in table_files(folder) for sheet in sheets_of(file)}
    read = [name for name in tables if name in log.rows_read]
    skipped = {name.lower() for name in study.skip}

    @cache
    def headers(name: str) -> frozenset[str]:
        return _headers_in(*tables[name], study)

    for name, (file, sheet) in tables.items():
        if name in read:
            continue
        log.rows_read[name] = None
        if not may_hold_more or not skipped.isdisjoint([name.lower(), file.name.lower()]) or not headers(name):
            continue
        if_not = f'If not, put skip = ["{name}"] at the top of study.toml.'
        setting = "sheet" if sheet else "file"
        if _has_stays(headers(name), study):
            raise InputError(
                f"{name} is not read, but has the columns of admissions, so it may hold returns.",
                f"If it does, add it to admissions.{setting}, which takes a list. {if_not}",
            )
        if alike := next((other for other in read if headers(other) == headers(name)), None):
            raise InputError(
                f"{name} is not read, but has the columns of {alike}, so it may hold more of that table.",
                f"If it does, add it to that table's `{setting}`, which takes a list. {if_not}",
            )


def is_own_output(columns: Iterable[str]) -> bool:
    """Return whether these are the columns of a file that readmit wrote."""
    headers = set(map(normalise_name, columns))
    return any(own <= headers for own in OWN_OUTPUTS)


def _headers_in(file: Path, sheet: str | None, study: Study) -> frozenset[str]:
    """Return a table's normalised headers. There are none for what is no table, or for what readmit wrote."""
    try:
        rows = first_rows(file, known_names("admissions", study.admissions.columns), sheet)
    except InputError:  # A folder holds all sorts of things that are no table.
        return frozenset()
    return frozenset(() if is_own_output(rows.columns) else map(normalise_name, rows.columns))


def _has_stays(headers: Collection[str], study: Study) -> bool:
    chosen, matches = study.admissions.columns, candidates("admissions", headers)
    return all(matches[name] or normalise_name(chosen.get(name, name)) in headers for name in REQUIRED["admissions"])
