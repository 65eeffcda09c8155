"""The tables that there are: those that the settings name, those that they skip, and the rest."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from readmit.core.errors import InputError, listed
from readmit.core.settings import (
    AdmissionsSettings,
    EventsSettings,
    FileSettings,
    MeasurementsSettings,
    Study,
    WeatherSettings,
    one_or_more,
)
from readmit.ingest.infer import samples
from readmit.ingest.infer.samples import PLACE_SETTINGS, Place, Sample, Sampler
from readmit.ingest.parsing.files import stem

SETTINGS: dict[str, type[FileSettings]] = {
    "admissions": AdmissionsSettings,
    "patients": FileSettings,
    "events": EventsSettings,
    "measurements": MeasurementsSettings,
    "weather": WeatherSettings,
    "titles": FileSettings,
}
NOT_SAMPLED = ("weather", "titles")
"""The files of these sections may have no header, and nothing depends on their columns."""


class Named(NamedTuple):
    """A table that the settings name, or that has its section's own name."""

    section: str
    sample: Sample
    settings: FileSettings


@dataclass
class Inventory:
    """Every table's sample, sorted into the `named`, the `skipped`, and the `unnamed`, whose use is to be inferred."""

    sampler: Sampler
    study: Study
    named: list[Named] = field(default_factory=list)
    skipped: list[Sample] = field(default_factory=list)
    unnamed: list[Sample] = field(default_factory=list)

    def __post_init__(self) -> None:
        # First come the tables that the settings name.
        sections = [(section, settings) for section in SETTINGS for settings in self._settings_of(section)]
        for section, settings in sections:
            if place := self.place_of(settings):
                self._add(section, place, settings)
        places = [place for place in self._places() if not any(_covers(each.sample, place) for each in self.named)]
        self.skipped = [self.sampler.unread(place) for place in places if self._is_skipped(place)]
        places = [place for place in places if not self._is_skipped(place)]

        # Settings that name no table are for the one with their section's name.
        for section, settings in sections:
            if not self.place_of(settings) and (standard := _under_the_standard_name(section, places)):
                self._add(section, standard, settings)
        rest = [place for place in places if not any(each.sample.place == place for each in self.named)]
        self.unnamed = [self.sampler.sample(place) for place in self.sampler.in_families(rest)]

    @property
    def names_the_admissions(self) -> bool:
        """Whether the settings do. They are then taken to name every table that is wanted."""
        admissions = self.study.admissions
        return bool(admissions.file or admissions.table or admissions.query)

    def names_a_table_of(self, section: str) -> bool:
        return any(map(self.place_of, self._settings_of(section)))

    def settings_for_any(self, section: str) -> FileSettings:
        """Return the settings for a table of this section that is found and not named.

        Settings that name no table hold for it. But if a table has the section's standard name they are that table's,
        except for how dates and numbers are spelt.
        """
        without_a_place = (each for each in self._settings_of(section) if not self.place_of(each))
        settings = next(without_a_place, SETTINGS[section]())
        if any(each.section == section for each in self.named):
            return SETTINGS[section](**settings.model_dump(include={"date_order", "decimal"}))
        return settings

    def readable(self, place: Place, settings: FileSettings, section: str) -> Sample:
        """Return a table's sample, or raise the error that reading it gave."""
        sample = self.sampler.sample(place, settings, section)
        if sample.problem:
            raise sample.problem
        return sample

    def place_of(self, settings: FileSettings) -> Place:
        """Return the place that the settings name, which is empty if they name no table that is here."""
        if self.sampler.frames:
            return {}
        place = settings.model_dump(include=set(PLACE_SETTINGS), exclude_none=True)
        if place.keys() == {"table"} and not self.sampler.database:
            files = [each["file"] for each in self.sampler.places()]
            return next(({"file": file} for file in files if stem(Path(file)) == place["table"].lower()), {})
        if place.keys() == {"sheet"}:
            books = [each["file"] for each in self.sampler.places() if each.get("sheet") in one_or_more(place["sheet"])]
            is_plain = len(books) == 1 or (books and isinstance(settings, AdmissionsSettings))
            return {"file": books[0], **place} if is_plain else {}
        return place

    def _settings_of(self, section: str) -> list[FileSettings]:
        """Return a section's settings for each table. A data frame is read with only the first."""
        given = one_or_more(getattr(self.study, section)) or [SETTINGS[section]()]
        return given[:1] if self.sampler.frames else given

    def _add(self, section: str, place: Place, settings: FileSettings) -> None:
        sample = self.sampler.unread(place) if section in NOT_SAMPLED else self.readable(place, settings, section)
        self.named.append(Named(section, sample, settings))

    def _places(self) -> list[Place]:
        """Return the tables to consider.

        A warehouse may have thousands, so there only those with standard names are, once its admissions are named or if
        it has over `MOST_TABLES`.
        """
        places = self.sampler.places()
        if self.sampler.database and (self.names_the_admissions or len(places) > samples.MOST_TABLES):
            return [place for place in places if samples.standard_name_of(place)]
        if value_sets := self.study.cohort.value_sets:
            paths = [self.sampler.path / place.get("file", "") for place in places]
            return [place for place, path in zip(places, paths, strict=True) if not path.is_relative_to(value_sets)]
        return places

    def _is_skipped(self, place: Place) -> bool:
        names = (samples.name_of(place).lower(), place.get("file", "").lower())
        return any(name.lower() in names for name in self.study.skip)


def _covers(sample: Sample, place: Place) -> bool:
    return samples.covers({"sheet": samples.sheets_in(sample), **sample.place}, place)


def _under_the_standard_name(section: str, places: list[Place]) -> Place | None:
    standard = [place for place in places if samples.standard_name_of(place) == section]
    if len(standard) > 1:
        raise InputError(f"There are {listed(map(samples.name_of, standard))}. Name one in {section}.file.")
    return standard[0] if standard else None
