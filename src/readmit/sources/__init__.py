"""From whatever the user points at to `Records`, or to `Subjects` for one table."""

from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from readmit.errors import InputError
from readmit.records import Log, Records, key
from readmit.settings import FileSettings, Layer, Study, read_toml
from readmit.sources import desynpuf, fhir, folder, hdhi, meds, mimic, omop, postgres
from readmit.sources.files import read_cells
from readmit.sources.names import REQUIRED, candidates, known_names
from readmit.sources.standard import Tables, to_records
from readmit.sources.subjects import Subjects, read_subjects

__all__ = ["Source", "Subjects", "find_source", "read_subjects"]

# A format is a module with `recognises(folder)`, `read(folder, study)` and `DEFAULTS` for the settings.
FORMATS: list[ModuleType] = [hdhi, mimic, desynpuf, omop, meds, fhir]


@dataclass(frozen=True)
class Source:
    """Where the data is, what form it has, and the settings that go with it.

    For a database, `path` is only where other files are looked for. The password is in `url`, never in `study`.
    """

    path: Path
    study: Study
    format: ModuleType | None = None
    url: str | None = field(default=None, repr=False)

    def is_one_table(self) -> bool:
        """Whether this is a table of subjects. A lone file may also be a table of admissions."""
        if self.format or self.path.is_dir():
            return False
        table, admissions = self.study.table, self.study.admissions
        if (table.time, table.event) != ("time", "event"):
            return True
        known = [table.time, table.event, *known_names("admissions", admissions.columns)]
        columns = read_cells(self.path, known, table.sheet or admissions.sheet).columns
        if {key(table.time), key(table.event)} <= {key(column) for column in columns}:
            return True
        found = candidates("admissions", columns)
        return sum(bool(found[name]) or name in admissions.columns for name in REQUIRED["admissions"]) < 2

    def records(self, scratch: Path | None = None) -> Records:
        if self.format:
            tables = omop.read_database(self.url, self.study) if self.url else self.format.read(self.path, self.study)
            beside = self.path if self.path.is_dir() else self.path.parent
            if titles := self.study.titles.file:
                tables.titles = folder.open_table("titles", beside / titles, self.study.titles, tables.admissions.log)
            tables.weather = folder.named_weather(beside, self.study, tables.admissions.log) or tables.weather
        elif self.path.is_dir():
            tables = folder.read(self.path, self.study)
        else:
            tables = Tables(folder.open_table("admissions", self.path, self.study.admissions, Log()))
        return to_records(tables, self.study, scratch)


def find_source(data: str | Path, settings: Layer | None = None, like: Study | None = None) -> Source:
    """Settings, from the weakest: the format's own, the data's study.toml, then `settings`.

    Data without a study.toml is read the way that the study it is `like` was, as far as that fits.
    """
    path, written = Path(data).expanduser(), {}
    if "://" in str(data):
        path, written = Path(), {"data": str(data)}
    elif not path.exists():
        raise InputError(f"There is no file or folder {postgres.without_password(str(data))}. Check the name.")
    elif (toml := path / "study.toml" if path.is_dir() else path).suffix == ".toml" and toml.is_file():
        path, written = toml.parent, read_toml(toml)
    study = Study.of(written, settings or {})
    url = study.data if "://" in (study.data or "") else None
    if written and not url and not (path := path / (study.data or ".")).exists():
        raise InputError(f'study.toml gives data = "{study.data}", which does not exist. Correct it.')
    formats = [] if study.admissions.file else FORMATS if path.is_dir() else [fhir]
    format = omop if url else next((each for each in formats if each.recognises(path)), None)
    under = format.DEFAULTS if format else {}
    if like and not written.keys() - {"simulated", "data"}:
        under = under | like.model_dump(include={"omop", "meds"}) if format else _reading(like, path)
    place = postgres.without_password(url) if url else str(path.resolve())
    return Source(path, Study.of(under, written, settings or {}, {"data": place}), format, url)


def _reading(study: Study, path: Path) -> Layer:
    """The settings that say how files are read, less any file or sheet that is not there."""

    def fitting(section: FileSettings) -> dict[str, Any]:
        there = section.file and (path / section.file).exists()
        return section.model_dump(exclude=None if there else {"file", "sheet"})

    return {
        "admissions": fitting(study.admissions),
        "patients": [fitting(each) for each in study.patients],
        "events": [fitting(each) for each in study.events],
        "weather": [fitting(each) for each in study.weather],
        "table": study.table.model_dump(exclude={"sheet"}, exclude_defaults=True),
    }
