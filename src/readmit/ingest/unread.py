"""The files and sheets of a folder that nothing has read."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.settings import Study
from readmit.core.values import normalise_name
from readmit.ingest.names import REQUIRED, candidates, known_names
from readmit.ingest.parsing.files import first_rows, label, sheets_of, table_files

OWN_OUTPUTS = ({"time", "event", "lengthofstay"}, {"rank", "dayshome"}, {"blankinputs"}, {"rank", "dayssincedischarge"})
"""A cohort, a worklist or predictions that were written into the folder have these columns."""


def account_for_unread(folder: Path, study: Study, log: Log, may_hold_more: bool) -> None:
    """Lists them in the log. Where one `may_hold_more` of a table that is read, it stops the command."""
    tables = {label(file.name, sheet): (file, sheet) for file, sheet in _tables_in(folder)}
    read = [name for name in tables if name in log.rows_read]
    skipped = {name.lower() for name in study.skip}

    @cache
    def headers(name: str) -> frozenset[str]:
        return _headers(*tables[name], study)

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


def _tables_in(folder: Path) -> Iterator[tuple[Path, str | None]]:
    return ((file, sheet) for file in table_files(folder) for sheet in sheets_of(file))


def _headers(file: Path, sheet: str | None, study: Study) -> frozenset[str]:
    """There are none for what readmit wrote."""
    try:
        rows = first_rows(file, known_names("admissions", study.admissions.columns), sheet)
    except InputError:  # A folder holds all sorts of things that are no table.
        return frozenset()
    return frozenset(() if is_own_output(rows.columns) else map(normalise_name, rows.columns))


def _has_stays(headers: Collection[str], study: Study) -> bool:
    chosen, matches = study.admissions.columns, candidates("admissions", headers)
    return all(matches[name] or normalise_name(chosen.get(name, name)) in headers for name in REQUIRED["admissions"])


def is_own_output(columns: Iterable[str]) -> bool:
    headers = set(map(normalise_name, columns))
    return any(own <= headers for own in OWN_OUTPUTS)
