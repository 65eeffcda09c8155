"""The files and sheets of a folder that nothing has read."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.settings import Study
from readmit.core.values import normalise_name
from readmit.ingest.names import REQUIRED, candidates, known_names
from readmit.ingest.parsing.files import first_rows, label, sheets_of, table_files

OWN_OUTPUTS = ({"time", "event", "lengthofstay"}, {"rank", "dayshome"}, {"blankinputs"}, {"rank", "dayssincedischarge"})
"""A cohort, a worklist or predictions that were written into the folder have these columns."""


def account_for_unread(folder: Path, study: Study, log: Log, may_hold_stays: bool) -> None:
    """Lists them in the log. Where one `may_hold_stays` and has the columns for that, it stops the command."""
    skipped = {name.lower() for name in study.skip}
    for file, sheet in _tables_in(folder):
        name = label(file.name, sheet)
        if name in log.rows_read:
            continue
        log.rows_read[name] = None
        if may_hold_stays and skipped.isdisjoint([name.lower(), file.name.lower()]) and _has_stays(file, sheet, study):
            raise InputError(
                f"{name} is not read, but has the columns of admissions, so it may hold returns.",
                f"If it does, add it to admissions.{'sheet' if sheet else 'file'}, which takes a list. "
                f'If not, put skip = ["{name}"] at the top of study.toml.',
            )


def _tables_in(folder: Path) -> Iterator[tuple[Path, str | None]]:
    return ((file, sheet) for file in table_files(folder) for sheet in sheets_of(file))


def _has_stays(file: Path, sheet: str | None, study: Study) -> bool:
    chosen = study.admissions.columns
    try:
        rows = first_rows(file, known_names("admissions", chosen), sheet)
    except InputError:  # A folder holds all sorts of things that are no table.
        return False
    headers, matches = set(map(normalise_name, rows.columns)), candidates("admissions", rows.columns)
    has_columns = all(
        matches[name] or normalise_name(chosen.get(name, name)) in headers for name in REQUIRED["admissions"]
    )
    return has_columns and not is_own_output(rows.columns)


def is_own_output(columns: Iterable[str]) -> bool:
    headers = set(map(normalise_name, columns))
    return any(own <= headers for own in OWN_OUTPUTS)
