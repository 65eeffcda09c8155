"""Where the data is, what form it has, and the settings that go with it."""

from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.records import Records, Subjects
from readmit.core.schema import Schema
from readmit.core.settings import Layer, Study, read_toml
from readmit.core.values import normalise_name
from readmit.ingest.formats import desynpuf, fhir, folder, hdhi, meds, mimic, omop
from readmit.ingest.formats.subjects import read_subjects
from readmit.ingest.names import REQUIRED, candidates, known_names
from readmit.ingest.parsing import postgres
from readmit.ingest.parsing.files import read_cells
from readmit.ingest.standard import Tables, to_records

# A format is a module with `recognises(folder)`, `read(folder, study)` and `DEFAULTS` for the settings.
FORMATS: list[ModuleType] = [hdhi, mimic, desynpuf, omop, meds, fhir]


@dataclass(frozen=True)
class Source:
    """For a database, `path` is only where other files are looked for. The password is in `url`, never in `study`.

    `saved` is the schema of the model that the data is for, if it is not for training.
    """

    path: Path
    study: Study
    format: ModuleType | None = None
    url: str | None = field(default=None, repr=False)
    saved: Schema | None = None

    def is_one_table(self) -> bool:
        """Whether this is a table of subjects. A lone file may also be a table of admissions."""
        if self.format or self.path.is_dir():
            return False
        if self.saved:
            return self.saved.is_one_table
        table, admissions = self.study.table, self.study.admissions
        if (table.time, table.event) != ("time", "event"):
            return True
        known = [table.time, table.event, *known_names("admissions", admissions.columns)]
        columns = read_cells(self.path, known, table.sheet or admissions.sheet).columns
        if {"time", "event"} <= set(map(normalise_name, columns)):
            return True
        matches = candidates("admissions", columns)
        return sum(bool(matches[name]) or name in admissions.columns for name in REQUIRED["admissions"]) < 2

    def subjects(self, with_outcome: bool = True) -> Subjects:
        return read_subjects(self.path, self.study, self.saved, with_outcome)

    def records(self, scratch: Path | None = None) -> Records:
        return to_records(self._tables(), self.study, self.saved, scratch)

    def _tables(self) -> Tables:
        if self.format is None and self.path.is_dir():
            return folder.read(self.path, self.study)
        if self.format is None:
            return Tables(folder.open_table("admissions", self.path, self.study.admissions, Log()))
        tables = omop.read_database(self.url, self.study) if self.url else self.format.read(self.path, self.study)
        beside, log = self.path if self.path.is_dir() else self.path.parent, tables.admissions.log
        if titles := self.study.titles.file:
            tables.titles = folder.open_table("titles", beside / titles, self.study.titles, log)
        tables.weather = folder.named_weather(beside, self.study, log) or tables.weather
        return tables


def find_source(data: str | Path, settings: Layer | None = None, saved: Schema | None = None) -> Source:
    """Settings, from the weakest: the format's own, those of the `saved` schema, the data's study.toml, `settings`."""
    path, written = _place_and_settings(data)
    study = Study.of(written, settings or {})
    url = study.data if "://" in (study.data or "") else None
    if written and not url and not (path := path / (study.data or ".")).exists():
        raise InputError(f'study.toml gives data = "{study.data}", which does not exist. Correct it.')
    formats = [] if study.admissions.file else FORMATS if path.is_dir() else [fhir]
    format = omop if url else next((each for each in formats if each.recognises(path)), None)
    layers = [
        format.DEFAULTS if format else {},
        _still_fitting(saved.reading, path) if saved else {},
        written,
        settings or {},
        {"data": postgres.without_password(url) if url else str(path.resolve())},
    ]
    return Source(path, Study.of(*layers), format, url, saved)


def _place_and_settings(data: str | Path) -> tuple[Path, Layer]:
    if "://" in str(data):
        return Path(), {"data": str(data)}
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or folder {postgres.without_password(str(data))}. Check the name.")
    toml = path / "study.toml" if path.is_dir() else path
    return (toml.parent, read_toml(toml)) if toml.suffix == ".toml" and toml.is_file() else (path, {})


def _still_fitting(section: Any, folder: Path) -> Any:
    """Training's settings for reading, less any file that is not in this folder, and its sheet."""
    if isinstance(section, list):
        return [_still_fitting(each, folder) for each in section]
    if not isinstance(section, dict):
        return section
    gone = () if section.get("file") and (folder / section["file"]).exists() else ("file", "sheet")
    return {name: _still_fitting(value, folder) for name, value in section.items() if name not in gone}
