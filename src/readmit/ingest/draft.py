"""`readmit init`: a study.toml from a look at the files, marking what the look cannot settle."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import fastexcel

from readmit.codes.dispositions import SYSTEMS, read_dispositions
from readmit.codes.systems import numbered_kind
from readmit.core.errors import InputError, listed
from readmit.core.log import Log
from readmit.core.settings import FileSettings
from readmit.core.values import normalise_name
from readmit.ingest.formats import omop
from readmit.ingest.formats.weather import temperature_columns, unit_of
from readmit.ingest.names import COLUMNS, REQUIRED, candidates, known_names
from readmit.ingest.parsing.dates import DateColumn
from readmit.ingest.parsing.files import read_cells, table_files
from readmit.ingest.parsing.table import Table
from readmit.ingest.source import FORMATS

TO_SETTLE = "# TO SETTLE:"
DATES = ("admit", "discharge", "date", "known", "birth_date", "death_date", "followed_until")
EVERY_NAME = ["time", "event", *(name for section in COLUMNS for name in known_names(section, {}))]
STAYS = re.compile(r"(?i)admi|inpat|disch|stay")
OTHER_VISITS = re.compile(r"(?i)(^|[^a-z])(ed|er|ae)[^a-z]|emerg|outpat|clinic")
CLOSING = """
[cohort]
# end = 2023-12-31  # The last day on which a return would be in the records. By default, the latest admission.
"""


def draft_study(path: Path) -> str:
    """The text of a study.toml for the folder `path`, or for the folder of that one file."""
    opening = "# How readmit reads these records. Every setting is in docs/settings.md.\n"
    if format := next((each for each in FORMATS if path.is_dir() and each.recognises(path)), None):
        options = "\n[omop]\n# inpatient = [9201, 262]  # The visit concepts that are stays.\n" * (format is omop)
        return f"{opening}# Recognised: {(format.__doc__ or '').split('.')[0]}.\n{options}{CLOSING}"
    sections: dict[str, list[str]] = {}
    left = []
    for file, sheet in _sheets(path):
        where = [f"file = {_quoted(file.name)}", *([f"sheet = {_quoted(sheet)}"] if sheet else [])]
        name = _quoted(file.name + (f", {sheet}" if sheet else ""))
        try:
            table = Table("", file.name, read_cells(file, EVERY_NAME, sheet), FileSettings(), Log())
        except InputError as error:
            left.append(f"{TO_SETTLE} {' '.join(str(error).split())}")
            continue
        section = _kind(table)
        if section == "table" and path.is_file():
            return f"{opening}data = {_quoted(file.name)}\n\n[table]\n{_one_table(table)}"
        if section in (None, "table"):
            left.append(f"# Not used, as it looks like none of the four tables: {name}")
        elif section == "admissions" and section in sections:
            left.append(
                f"{TO_SETTLE} {name} could be the admissions instead. If it adds to them, put both in a folder."
            )
        else:
            title = f"[{section}]" if section in ("admissions", "titles") else f"[[{section}]]"
            sections.setdefault(section, []).append("\n".join(["", title, *where, *_settings(section, table), ""]))
    if "admissions" not in sections:
        raise InputError(
            f"Nothing in {path} looks like admissions, with a patient id and dates of admission and discharge. "
            + " ".join(line.removeprefix(TO_SETTLE) for line in left if line.startswith(TO_SETTLE))
            + "Name those columns patient_id, admit and discharge, or write study.toml by hand."
        )
    body = "".join(text for section in COLUMNS for text in sections.get(section, ()))
    return opening + "".join(f"{line}\n" for line in left) + body + CLOSING


def _sheets(path: Path) -> Iterator[tuple[Path, str | None]]:
    """Files that are named like admissions come first, and those named like other visits last."""
    files = table_files(path) if path.is_dir() else [path]
    for file in sorted(files, key=lambda file: bool(OTHER_VISITS.search(file.name)) - bool(STAYS.search(file.name))):
        try:
            names = fastexcel.read_excel(file).sheet_names if file.suffix.lower() == ".xlsx" else []
        except fastexcel.FastExcelError:
            names = []
        yield from ((file, name) for name in names) if len(names) > 1 else [(file, None)]


def _kind(table: Table) -> str | None:
    matches = {
        section: {name for name, columns in candidates(section, table.columns).items() if columns}
        for section in COLUMNS
    }
    if table.find("time") and table.find("event"):
        return "table"
    dates = len({"admit", "discharge"} & matches["admissions"])
    if dates == 2 or (dates == 1 and "code" not in matches["events"]):
        return "admissions"
    if len(matches["titles"]) == 3 and "patient_id" not in matches["patients"]:
        return "titles"
    if temperature_columns(table):
        return "weather"
    if "patient_id" not in matches["patients"]:
        return "table"
    if {"date", "code"} & matches["events"]:
        return "events"
    return "patients" if len(matches["patients"]) > 1 else None


def _settings(section: str, table: Table) -> Iterator[str]:
    matches = candidates(section, table.columns)
    chosen = {name: columns[0] for name, columns in matches.items() if len(columns) == 1}
    others = [column for column in table.columns if column not in chosen.values()]
    yield from (f"columns.{name} = {_quoted(column)}" for name, column in chosen.items() if column != name)
    for name, columns in matches.items():
        if len(columns) > 1 or (not columns and name in REQUIRED[section]):
            yield f'{TO_SETTLE} which is {name}? One of: {listed(columns or others, 12)}\n# columns.{name} = ""'

    dates = [DateColumn.of(table.cells[chosen[name]]) for name in DATES if name in chosen]
    orders = [order for order in ("dmy", "mdy", "ymd") if all(order in column.orders() for column in dates)]
    if example := next(filter(None, (column.undecided(orders) for column in dates)), None):
        yield f'{TO_SETTLE} dates such as {example} could be {" or ".join(orders)}.\n# date_order = "{orders[0]}"'

    if section == "admissions":
        if "disposition" in chosen:
            yield from _dispositions(table, chosen["disposition"])
        else:
            yield f'{TO_SETTLE} no column says who died or was transferred. If one does:\n# columns.disposition = ""'
        spread = [column for column in others if numbered_kind(column)]
        if spread:
            yield f"# Read as coded events: {listed(spread)}"
        if own := [column for column in others if column not in spread]:
            yield f"# Features. List any not known at discharge under features.ignore: {listed(own, 30)}"
    if section == "events" and "system" not in chosen:
        hint = re.search(r"icd10pcs|icd9proc|icd10|icd9|atc", normalise_name(chosen.get("code", "") + table.name))
        question = f'{TO_SETTLE} the codes\' system: icd9, icd10, atc, visit, or a name of your own.\n# system = ""'
        yield f'system = "{hint[0]}"' if hint else question
    if section == "weather" and any(unit_of(table, column) is None for column in temperature_columns(table).values()):
        yield f'{TO_SETTLE} the file does not give its unit: "C", "F" or "tenths" (of °C).\n# unit = "F"'


def _dispositions(table: Table, column: str) -> Iterator[str]:
    def fits(system: str | None, value: str | None = None) -> bool:
        cells = table.cells[column]
        try:
            read_dispositions(cells if value is None else cells.filter(cells.cast(str) == value).head(1), system, "")
        except InputError:
            return False
        return True

    if fits(None):
        return
    if systems := [system for system in SYSTEMS if fits(system)]:
        yield f'{TO_SETTLE} the codes of disposition fit {" or ".join(systems)}.\n# dispositions = "{systems[0]}"'
        return
    yield f"{TO_SETTLE} each is home, home_care, facility, hospice, against_advice, transfer, absent or died."
    written = table.cells[column].drop_nulls().cast(str).unique().sort()
    yield from (f'# dispositions.{_quoted(value)} = ""' for value in written[:40] if not fits(None, value))


def _one_table(table: Table) -> str:
    lines = [
        f"{name} = {_quoted(matches)}"
        if (matches := table.find(name))
        else f'{TO_SETTLE} one of {listed(table.columns, 20)}\n# {name} = ""'
        for name in ("time", "event")
    ]
    return "\n".join([*lines, '# id = ""  # The patient\'s id, if a patient can have several rows.', ""])


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
