"""Where the data is, what form it has, and the settings that go with it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import polars as pl

from readmit.core.errors import InputError
from readmit.core.records import Records, Subjects
from readmit.core.schema import Schema
from readmit.core.settings import Data, OmopSettings, Study
from readmit.core.settings_layers import Layer, merged, read_toml
from readmit.core.values import is_among
from readmit.ingest.filters import warn_of_periods, without_periods
from readmit.ingest.formats import desynpuf, fhir, hdhi, meds, mimic, omop, own_tables, synthea
from readmit.ingest.names import known_names
from readmit.ingest.one_table import holds_subjects, read_subjects
from readmit.ingest.parsing import urls
from readmit.ingest.parsing.parts import as_polars, named_frames, numbered_categories
from readmit.ingest.standard import Tables, to_records
from readmit.ingest.trained import merged_over_training, training_settings_for
from readmit.runtime.workers import IN_THIS_PROCESS, Workers

if TYPE_CHECKING:
    from readmit.ingest.infer.findings import Inference
    from readmit.ingest.infer.samples import Sampler
    from readmit.ingest.parsing.database import Database

UNNAMED_FRAME = "table"
"""The key in `Source.frames` of a data frame that was given by itself."""
# A format is a module with `recognises(folder)`, `read(folder, study)` and `DEFAULTS` for the settings.
FORMATS: list[ModuleType] = [hdhi, mimic, desynpuf, synthea, omop, meds, fhir]


@dataclass(frozen=True)
class Source:
    """Data that has been found, with the settings for reading it.

    Attributes:
        path: The folder or file. For a database, it is only where other files are looked for.
        format: The module of `FORMATS` that reads it, if it is in a published format.
        url: The address of a database. It may hold a password, which `study` never does.
        saved: The schema of the model that the data is for, unless it is for training.
        frames: The tables by name, if they were given as data frames.
        inference: In training on a user's own tables, the readings and questions. `study` has those readings too.
    """

    path: Path
    study: Study
    format: ModuleType | None = None
    url: str | None = field(default=None, repr=False)
    saved: Schema | None = None
    frames: dict[str, pl.DataFrame] = field(default_factory=dict, repr=False)
    inference: "Inference | None" = None

    def records(self, workers: Workers = IN_THIS_PROCESS) -> Records:
        """Read every table. Raises `InputError` if the data is one table of subjects, or a question is still open."""
        if self.inference:
            self.inference.require_answers()
        elif self.is_one_table:
            raise InputError("This is one table of subjects, and this command needs records of admissions.")
        if self.frames:
            return to_records(own_tables.read_frames(self._named_frames, self.study), self.study, self.saved, workers)
        if self.url:
            from readmit.ingest.parsing.database import connect

            with connect(self.url) as database:
                is_omop = self._is_omop(database)
                records = to_records(self._tables_in_database(database, is_omop), self.study, self.saved, workers)
                return replace(records, is_published=is_omop)
        records = to_records(self._tables_in_files(), self.study, self.saved, workers)
        if self.path.is_dir():
            may_hold_more = not (self.format or self.inference)
            own_tables.account_for_unread(self.path, self.study, records.log, may_hold_more)
        return replace(records, is_published=self.format is not None)

    def subjects(self, with_outcome: bool = True) -> Subjects:
        """Read the data as one table with a row for each subject."""
        return read_subjects(self.frames.get(UNNAMED_FRAME, self.path), self.study, self.saved, with_outcome)

    @cached_property
    def is_one_table(self) -> bool:
        """Whether this is one table of subjects. A single file or frame may instead be the admissions."""
        if UNNAMED_FRAME not in self.frames and (self.format or self.url or self.path.is_dir()):
            return False
        if self.saved:
            return self.saved.is_one_table
        return holds_subjects(self.frames.get(UNNAMED_FRAME, self.path), self.study)

    @contextmanager
    def sampler(self) -> Iterator["Sampler | None"]:
        """Open the tables for the inference. This yields None unless they are a user's own tables of records."""
        from readmit.ingest.infer.samples import Sampler

        if self.url:
            from readmit.ingest.parsing.database import connect

            with connect(self.url) as database:
                yield None if self._is_omop(database) else Sampler(self.path, database)
        elif self.format or self.is_one_table:
            yield None
        else:
            yield Sampler(self.path, frames=self._named_frames)

    @property
    def _named_frames(self) -> dict[str, pl.DataFrame]:
        return {"admissions": self.frames[UNNAMED_FRAME]} if UNNAMED_FRAME in self.frames else self.frames

    def _tables_in_files(self) -> Tables:
        if self.format:
            return self._with_named_files(self.format.read(self.path, self.study))
        return own_tables.read(self.path, self.study)

    def _tables_in_database(self, database: "Database", is_omop: bool) -> Tables:
        if is_omop:
            return self._with_named_files(omop.read_database(database, self.study))
        return own_tables.read(self.path, self.study, database)

    def _is_omop(self, database: "Database") -> bool:
        """Return whether to read a database as OMOP, and not as the user's own tables."""
        if self.study.admissions.query or self.study.admissions.table:
            return False
        tables = database.tables()
        if "admissions" in tables:
            return False
        if "visit_occurrence" in tables or self.study.omop != OmopSettings():
            return True
        if self.saved:
            return "visit_occurrence" in database.tables(self.study.omop.schema_)
        return not tables  # They may all be in another schema, which OMOP's reader asks for.

    def _with_named_files(self, tables: Tables) -> Tables:
        """Add to a published format's tables the files of weather and titles that the settings name."""
        folder, log = _folder_of(self.path), tables.admissions.log
        weather = [own_tables.named_files("weather", folder, each, log) for each in self.study.weather]
        titles = own_tables.named_files("titles", folder, self.study.titles, log)
        tables.titles = [titles] if titles else tables.titles
        tables.weather = [table for table in weather if table] or tables.weather
        return tables


def find_source(data: Data, settings: Layer | None = None, saved: Schema | None = None) -> Source:
    """Locate the data, and infer how to read it, unless a `saved` schema says that or `infer` is off."""
    source = locate(data, settings, saved)
    if source.study.table.positive and not saved and not source.is_one_table:
        raise InputError("--positive (table.positive) is for one table, and this is a set of records. Name one file.")
    if saved:
        warn_of_periods(source.study, saved)
    if saved or not source.study.infer:
        return source
    from readmit.ingest.infer.study import infer

    with source.sampler() as sampler:
        inference = sampler and infer(sampler, source.study)
    return replace(source, study=inference.study, inference=inference) if inference else source


def locate(data: Data, settings: Layer | None = None, saved: Schema | None = None) -> Source:
    """Find the data and its format, and merge its settings.

    From the weakest, these are: the format's defaults, those of the `saved` schema, the data's study.toml, `settings`.
    """
    settings = settings or {}
    if not isinstance(data, str | PathLike):
        return _source_of_frames(data, settings, saved)
    path, from_toml = _place_and_settings(data)
    folder = _folder_of(path)
    given = Study.of(from_toml, settings)
    if given.worklist.store and urls.split_off_secrets(given.worklist.store)[1]:
        raise InputError("worklist.store holds a password, which a run would copy. Put it in READMIT_STORE_PASSWORD.")
    if isinstance(store := from_toml.get("worklist", {}).get("store"), str):
        from_toml = merged(from_toml, {"worklist": {"store": urls.from_folder(store, folder)}})

    url = urls.from_folder(given.data, path) if given.data and "://" in given.data else None
    if from_toml and not url:
        path = path / (given.data or ".")
        if not path.exists():
            raise InputError(f'study.toml gives data = "{given.data}", which does not exist. Correct it.')
    format = None if url or given.admissions.file else format_of(path)
    if saved:
        from_training = training_settings_for(saved.reading, path, {*from_toml, *settings})
        from_toml = merged_over_training(without_periods(from_toml, settings, saved), from_training)

    place = urls.without_password(urls.resolved(url)) if url else str(path.resolve())
    study = Study.of(format.DEFAULTS if format else {}, from_toml, settings, {"data": place})
    if not saved:
        study = _with_absolute_value_sets(study, settings, folder)
    return Source(path, study, format, url, saved)


def format_of(path: Path) -> ModuleType | None:
    """Return the module of the published format that a folder or file is in, if any."""
    possible = FORMATS if path.is_dir() else [fhir]
    return next((format for format in possible if format.recognises(path)), None)


def _source_of_frames(data: Data, settings: Layer, saved: Schema | None) -> Source:
    frames = named_frames(data) if isinstance(data, Mapping) else {UNNAMED_FRAME: as_polars(data, "The data")}
    study = Study.of(training_settings_for(saved.reading, None) if saved else {}, settings)
    if not saved:
        study = _with_pandas_categories(study, data)
    return Source(Path(), study, saved=saved, frames=frames)


def _with_pandas_categories(study: Study, data: Data) -> Study:
    """Add to `features.categories` the user's own columns that pandas holds as categories with numbers for labels."""
    frames = [data.get("admissions"), data.get("patients")] if isinstance(data, Mapping) else [data]
    standard = [*known_names("admissions", study.admissions.columns), *known_names("patients", {}), study.table.event]
    own = [name for name in numbered_categories(frames) if not is_among(name, standard)]
    if not own:
        return study
    return study.with_settings({"features": {"categories": [*study.features.categories, *own]}})


def _with_absolute_value_sets(study: Study, settings: Layer, folder: Path) -> Study:
    """Make `cohort.value_sets` absolute.

    It starts from `folder`, unless the command itself names one that exists in the current folder.
    """
    if not study.cohort.value_sets:
        return study
    path = Path(study.cohort.value_sets).expanduser()
    is_from_the_command = Study.of(settings).cohort.value_sets == study.cohort.value_sets
    if not (is_from_the_command and path.exists()):
        path = folder / path
    return study.with_settings({"cohort": {"value_sets": str(path.resolve())}})


def _folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _place_and_settings(data: str | PathLike) -> tuple[Path, Layer]:
    """Return the folder or file that the user means, and the contents of its study.toml, if it has one."""
    if "://" in str(data):
        return Path(), {"data": str(data)}
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or folder {urls.without_password(str(data))}. Check the name.")
    toml = path / "study.toml" if path.is_dir() else path
    return (toml.parent, read_toml(toml)) if toml.suffix == ".toml" and toml.is_file() else (path, {})
