"""`readmit init`: a study.toml from a look at the tables' values, marking what that cannot settle."""

from collections.abc import Iterable
from pathlib import Path

from readmit.core.errors import InputError, listed
from readmit.core.values import normalise_name
from readmit.ingest.draft import samples
from readmit.ingest.draft.admissions import OTHER_VISITS, draft_admissions, likeness
from readmit.ingest.draft.other_tables import draft_other
from readmit.ingest.draft.samples import Sample
from readmit.ingest.draft.sections import TO_SETTLE, Section, comment, question, quoted
from readmit.ingest.formats import fhir, omop
from readmit.ingest.names import COLUMNS
from readmit.ingest.parsing import database, urls
from readmit.ingest.source import FORMATS
from readmit.ingest.unread import is_own_output

__all__ = ["TO_SETTLE", "draft_study"]

OPENING = "# How readmit reads these records. Every setting is in docs/settings.md.\n"
CLOSING = """
[cohort]
# end = 2023-12-31  # The last day on which a return would be in the records. By default, where they stop being whole.
"""
OPTIONS = {
    omop: "\n[omop]\n# inpatient = [9201, 262]  # The visit concepts that are stays.\n",
    fhir: '\n[fhir]\n# timezone = "America/Chicago"  # For times that are written in UTC.\n',
}


def draft_study(data: str | Path, simulated: bool = False) -> str:
    """The text of a study.toml for a folder, for the folder of one file, or for a database's URL."""
    opening = OPENING + "simulated = true  # Reports say so.\n" * simulated
    if isinstance(data, str):
        opening += f"data = {quoted(urls.without_password(data))}\n"
        with database.connect(data) as connected:
            if {"person", "visit_occurrence"} <= connected.tables().keys():
                return f"{opening}# Recognised: the OMOP Common Data Model.\n{OPTIONS[omop]}{CLOSING}"
            return opening + _draft("the database", samples.in_database(connected))
    if format := next((each for each in FORMATS if data.is_dir() and each.recognises(data)), None):
        return f"{opening}# Recognised: {(format.__doc__ or '').split('. ')[0]}\n{OPTIONS.get(format, '')}{CLOSING}"
    tables = list(samples.in_files(data))
    if data.is_file() and isinstance(only := tables[0], Sample) and _is_one_table(only):
        return f"{opening}data = {quoted(data.name)}\n\n[table]\n{_one_table(only)}"
    return opening + _draft(str(data), tables)


def _draft(place: str, looked_at: Iterable[Sample | InputError]) -> str:
    looked_at = list(looked_at)
    problems = [str(each) for each in looked_at if isinstance(each, InputError)]
    tables = [each for each in looked_at if isinstance(each, Sample) and not is_own_output(each.table.columns)]

    def beside(table: Sample) -> list[Sample]:
        return [other for other in tables if other is not table and not _same_columns(table, other)]

    possible = {table: score for table in tables if (score := likeness(table, beside(table)))}
    if not possible:
        raise InputError(" ".join([*problems, _why_no_admissions(place, tables)]))
    stays = max(possible, key=possible.__getitem__)
    sections = [admissions := draft_admissions(stays, beside(stays))]
    remarks, doubtful = [line for problem in problems for line in question(problem)], []
    for table in (each for each in tables if each is not stays):
        if _same_columns(table, stays) and not OTHER_VISITS.search(table.name) and _add_to(admissions, table):
            continue
        if _same_columns(table, stays) or all(table.named("admissions")[name] for name in ("admit", "discharge")):
            doubtful.append(table.name)
        elif section := draft_other(table, admissions):
            sections.append(section)
        else:
            remarks.append(comment(f"Not used, as it looks like none of the standard tables: {quoted(table.name)}"))
    if doubtful:
        words = f"{listed(doubtful)} could hold stays too. If so, add it to the admissions. If not:"
        remarks += question(words, f"skip = {quoted(doubtful)}")
    body = "".join(section.text() for name in COLUMNS for section in sections if section.name == name)
    return "".join(f"{line}\n" for line in remarks) + body + CLOSING


def _same_columns(one: Sample, other: Sample) -> bool:
    return set(map(normalise_name, one.table.columns)) == set(map(normalise_name, other.table.columns))


def _add_to(admissions: Section, table: Sample) -> bool:
    """As another file of the same table, or another sheet of its workbook. Returns whether that can be done."""
    first = admissions.sample.place
    differing = [setting for setting in first | table.place if first.get(setting) != table.place.get(setting)]
    if differing != ["sheet" if "sheet" in first else "file"]:
        return False
    setting = differing[0]
    admissions.place[setting] = [*admissions.place.get(setting, [first[setting]]), table.place[setting]]
    return True


def _why_no_admissions(place: str, tables: list[Sample]) -> str:
    if tables and not any(table.date_columns for table in tables):
        return (
            f"No table in {place} has dates, so it cannot give a time to readmission. A column that says whether "
            "a patient came back does not say when, nor for how long the others were followed. Export each stay's "
            "patient id with its dates of admission and discharge."
        )
    return (
        f"Nothing in {place} looks like admissions, with a patient id and dates of admission and discharge. "
        "Name those columns patient_id, admit and discharge, or write study.toml by hand."
    )


def _is_one_table(sample: Sample) -> bool:
    """Subjects with their own time and event, or with columns that could be those."""
    if sample.table.find("time") and sample.table.find("event"):
        return True
    names = [normalise_name(name) for name in sample.table.columns]
    has_time = any(word in name for name in names for word in ("time", "day", "month", "year", "dur", "surv", "follow"))
    is_of_stays = sample.named("admissions")["encounter_id"] or any("readmi" in name for name in names)
    return has_time and not is_of_stays and len(sample.date_columns) < 2


def _one_table(sample: Sample) -> str:
    lines = []
    for name in ("time", "event"):
        header = sample.table.find(name)
        unknown = question(f"one of {listed(sample.table.columns, 20)}", f'{name} = ""')
        lines += [f"{name} = {quoted(header)}"] if header else unknown
    return "\n".join([*lines, '# id = ""  # The patient\'s id, if a patient can have several rows.', ""])
