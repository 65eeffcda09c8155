"""A folder of the four tables, opened by their names or by the settings."""

from pathlib import Path

from readmit.core.errors import InputError, listed
from readmit.core.log import Log
from readmit.core.settings import EventsSettings, FileSettings, Study, WeatherSettings
from readmit.ingest.formats.weather import open_weather
from readmit.ingest.names import known_names
from readmit.ingest.parsing.files import read_batches, read_cells, stem, table_files
from readmit.ingest.parsing.table import Table
from readmit.ingest.standard import Tables


def read(folder: Path, study: Study) -> Tables:
    log, used = Log(), set()
    present = table_files(folder) + sorted(path for path in folder.iterdir() if path.is_dir())

    def table(section: str, settings: FileSettings) -> Table | None:
        paths = [folder / settings.file] if settings.file else [path for path in present if stem(path) == section]
        if len(paths) > 1:
            raise InputError(
                f"{folder} holds {listed(path.name for path in paths)}. Keep one, or name it in {section}.file."
            )
        used.update(paths)
        return open_table(section, paths[0], settings, log) if paths else None

    admissions = table("admissions", study.admissions)
    if admissions is None:
        raise InputError(
            f"{folder} has no admissions table. Call it admissions.csv (or .xlsx, .parquet), "
            "or name it in study.toml with admissions.file."
        )
    tables = Tables(
        admissions,
        [opened for each in study.patients or [FileSettings()] if (opened := table("patients", each))],
        [opened for each in study.events or [EventsSettings()] if (opened := table("events", each))],
        [opened for each in study.weather or [WeatherSettings()] if (opened := table("weather", each))],
        table("titles", study.titles),
    )
    if unused := [path.name for path in table_files(folder) if path not in used]:
        log.note(f"Files not read: {listed(unused)}")
    return tables


def named_weather(folder: Path, study: Study, log: Log) -> list[Table]:
    """The weather that the settings add to records in a published format."""
    return [open_weather(folder / each.file, each, log) for each in study.weather if each.file]


def open_table(section: str, path: Path, settings: FileSettings, log: Log) -> Table:
    if isinstance(settings, WeatherSettings):
        return open_weather(path, settings, log)
    known = known_names(section, settings.columns)
    if section == "events":
        batches = read_batches(path, known, settings.sheet)
        return Table(section, path.name, next(batches), settings, log, later=batches)
    return Table(section, path.name, read_cells(path, known, settings.sheet), settings, log)
