"""Training's settings for reading, fitted to the records that a saved model is given."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from readmit.core import sql
from readmit.core.errors import InputError
from readmit.core.settings import one_or_more
from readmit.core.settings_layers import Layer, merged
from readmit.ingest.names import COLUMNS
from readmit.ingest.parsing.file_types import sheets_of
from readmit.ingest.parsing.files import stem, table_files
from readmit.ingest.parsing.parts import TABLES

PLACE = ("file", "sheet", "table")
A_DATE = re.compile(r"(\d\d[-_.]){0,2}\d{4,}([-_.T ]?(\d{2,}|[Qq]\d))*")

Section = dict[str, Any]


def training_settings_for(reading: Layer, place: Path | None, given: Collection[str] = ()) -> dict[str, Any]:
    """Return training's settings, as far as they suit the records at this place, or in frames if it is None.

    A file with a year or a date in its name stands for those with others. A table whose file is not here is looked
    for under its standard name. `given` has the sections that these records have settings of their own for.
    """
    fitted = dict(reading)
    for name in COLUMNS.keys() & reading.keys():
        sections, here, gone = one_or_more(reading[name]), [], []
        for section in sections:
            placed = _with_files_here(section, sections, reading, place)
            if placed is None:
                gone.append(section)
            else:
                here.append(placed)
        if gone:
            if name == "patients" and name not in given and place and _is_the_same_export(reading, place):
                _require_deaths(gone, sections, place)
            if name == "patients" or not any(_has_the_standard_name(name, section) for section in here):
                here.append(_under_the_standard_name(name, sections) | _filter_for_all(name, gone))
        fitted[name] = here if isinstance(reading[name], list) else next(iter(here), {})
    # With `trained`, even an empty one, a filter of the records' own is read as in scoring.
    return merged({"admissions": {"trained": {}}}, fitted)


def merged_over_training(written: Layer, training: Layer) -> dict[str, Any]:
    """Merge the records' own settings over training's. A table that both name keeps what training inferred of it."""

    def completed(name: str, section: Layer) -> Layer:
        in_training = one_or_more(training.get(name))
        same_table = [each for each in in_training if all(each.get(key) == section.get(key) for key in PLACE)]
        if len(same_table) == 1:
            return merged(same_table[0], section)
        if len(in_training) == len(written[name]) == 1:  # It replaces training's only table, so it takes its filter.
            return merged({"trained": in_training[0].get("trained")}, section)
        return section

    lists = {}
    for name, sections in written.items():
        if name in COLUMNS and isinstance(sections, list):
            lists[name] = [completed(name, section) for section in sections]
    return merged(training, written, lists)


def _with_files_here(section: Section, siblings: list[Section], reading: Layer, place: Path | None) -> Section | None:
    """Return the section with the files that it has at this place, or None if it lacks one."""
    files = _files(section)
    if not files:
        return section if place or section.get("table") in TABLES else None
    if place is None:
        return None
    if place.is_file() and section["file"] == reading.get("admissions", {}).get("file"):
        has_its_sheets = set(one_or_more(section.get("sheet"))) <= set(sheets_of(place))
        return section | {"file": place.name} if has_its_sheets else None
    found = [_files_like(place, name) for name in files]
    if not all(found):
        return None
    # A file of another section stays that one's. Where two sections' names are alike, a new file is the later one's.
    of_siblings = {name for each in siblings for name in _files(each) if name not in files}
    present = {name for some in found for name in some} - set(reading.get("skip", ()))
    names = [name for name in files if name in present]
    if max([*files, *(present & of_siblings)]) in files:
        names += sorted(present - of_siblings - set(files))
    if not names:
        return None
    return section if names == files else section | {"file": names}


def _under_the_standard_name(name: str, sections: list[Section]) -> Section:
    """Return the settings for one table, under its standard name, in place of training's.

    If training had several tables of events, the settings of none suit it. Of patients, the fullest one's do.
    """
    if len(sections) > 1 and name != "patients":
        return {}
    fullest = max(sections, key=lambda each: len(each.get("columns", ())))
    return {setting: value for setting, value in fullest.items() if setting not in ("file", "sheet")}


def _has_the_standard_name(name: str, section: Section) -> bool:
    return all(stem(Path(file)) == name for file in _files(section) or [section.get("table") or name])


def _filter_for_all(name: str, sections: list[Section]) -> Section:
    """Return the filter for one table in place of these.

    If theirs differed, it is asked for again, since one table's filter could drop another's rows.
    """
    filters = [section.get("trained") or {} for section in sections]
    if not any(filters):
        return {}
    if all(each == filters[0] for each in filters):
        return {"trained": filters[0]}
    saved = [column for each in filters if each.get("where") for column in sql.columns_in(each["where"], name)]
    withheld = [column for each in filters for column in each.get("withheld", ())]
    query = any(each.get("query") for each in filters)
    return {"trained": {"withheld": list(dict.fromkeys([*saved, *withheld])), "query": query}}


def _is_the_same_export(reading: Layer, place: Path) -> bool:
    files = _files(reading.get("admissions", {}))
    return place.is_dir() and bool(files) and all(_files_like(place, name) for name in files)


def _require_deaths(gone: list[Section], sections: list[Section], folder: Path) -> None:
    """Raise `InputError` if the file of deaths is gone, since the dead would be listed.

    A new table under the standard name may have them now.
    """
    trained = {name for section in sections for name in _files(section)}
    if any(stem(file) == "patients" and file.name not in trained for file in table_files(folder)):
        return
    for section in (each for each in gone if each.get("columns", {}).get("death_date")):
        if stem(Path(file := _files(section)[0])) != "patients":
            raise InputError(
                f"{file} gave the dates of death in training, and is not in {folder}.",
                "Export it too, or name the tables of patients in [[patients]] in study.toml.",
            )


def _files(section: Section) -> list[str]:
    return one_or_more(section.get("file"))


def _files_like(folder: Path, name: str) -> list[str]:
    """Return the files whose names differ from this one at most in a year or a date."""
    if not A_DATE.search(Path(name).name):
        return [name] if (folder / name).exists() else []
    within, undated = Path(name).parent, A_DATE.sub("0000", Path(name).name)
    alike = [each.name for each in sorted((folder / within).glob("*")) if A_DATE.sub("0000", each.name) == undated]
    return [(within / each).as_posix() for each in alike]
