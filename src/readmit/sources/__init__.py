"""From whatever the user points at to `Records`, or to `Subjects` for one table."""

from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from readmit.errors import InputError
from readmit.records import Log, Records, key
from readmit.settings import FileSettings, Layer, Study, read_toml
from readmit.sources import desynpuf, folder, hdhi, mimic
from readmit.sources.files import read_cells
from readmit.sources.names import REQUIRED, candidates, known_names
from readmit.sources.standard import Tables, to_records
from readmit.sources.subjects import Subjects, read_subjects

__all__ = ["Source", "Subjects", "find_source", "read_subjects"]

# A format is a module with `recognises(folder)`, `read(folder, study)` and `DEFAULTS` for the settings.
FORMATS: list[ModuleType] = [hdhi, mimic, desynpuf]


@dataclass(frozen=True)
class Source:
    """Where the data is, what form it has, and the settings that go with it."""

    path: Path
    study: Study
    format: ModuleType | None = None

    def is_one_table(self) -> bool:
        """Whether this is a table of subjects. A lone file may also be a table of admissions."""
        if self.path.is_dir():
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

    def records(self) -> Records:
        if self.path.is_dir():
            tables = (self.format or folder).read(self.path, self.study)
        else:
            tables = Tables(folder.open_table("admissions", self.path, self.study.admissions, Log()))
        return to_records(tables, self.study)


def find_source(data: str | Path, settings: Layer | None = None, like: Study | None = None) -> Source:
    """Settings, from the weakest: the format's own, the data's study.toml, then `settings`.

    Data without a study.toml is read the way that the study it is `like` was, as far as that fits.
    """
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the name.")
    toml = path / "study.toml" if path.is_dir() else path
    written = read_toml(toml) if toml.suffix == ".toml" and toml.is_file() else {}
    study = Study.of(written, settings or {})
    if toml.suffix == ".toml":
        path = toml.parent / (study.data or ".")
        if not path.exists():
            raise InputError(f'{toml} gives data = "{study.data}", which does not exist. Correct it.')
    formats = FORMATS if path.is_dir() and not study.admissions.file else []
    format = next((each for each in formats if each.recognises(path)), None)
    under = format.DEFAULTS if format else {}
    if like and not format and not written.keys() - {"simulated"}:
        under = _reading(like, path)
    return Source(path, Study.of(under, written, settings or {}, {"data": str(path.resolve())}), format)


def _reading(study: Study, path: Path) -> Layer:
    """The settings that say how files are read, less any file or sheet that is not there."""

    def fitting(section: FileSettings) -> dict[str, Any]:
        there = section.file and (path / section.file).exists()
        return section.model_dump(exclude=None if there else {"file", "sheet"})

    return {
        "admissions": fitting(study.admissions),
        "patients": fitting(study.patients),
        "events": [fitting(each) for each in study.events],
        "weather": [fitting(each) for each in study.weather],
        "table": study.table.model_dump(exclude={"sheet"}, exclude_defaults=True),
    }
