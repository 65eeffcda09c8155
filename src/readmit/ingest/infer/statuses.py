"""The column that says that a row was cancelled or corrected: in words, as a flag, or as the date of that."""

import re
from typing import get_args

from readmit.codes import words
from readmit.codes.dispositions import disposition_meaning
from readmit.codes.encounters import class_meaning, type_meaning
from readmit.codes.statuses import status_meaning
from readmit.core.errors import InputError
from readmit.core.settings import Status
from readmit.ingest.infer.drafts import Draft, Judge
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, Evidence, Fit
from readmit.ingest.infer.headers import says
from readmit.ingest.infer.labels import is_yes_or_no, yes_or_no
from readmit.ingest.infer.profiles import Profile, is_worded
from readmit.ingest.names import COLUMNS
from readmit.ingest.parsing.table import Table

FEW_STATUSES = 8
OF_THE_FAMILY = re.compile(r"(?i)(family|fam)\W*(history|hx)?|fhx?|familienanamnese|ant[eé]c[eé]dent\w* famil\w+")
USUAL_FLAGS = ("1", "Y", "yes", "true", "X", "0", "N", "no", "false")


def choose_status(draft: Draft, also: Judge = lambda column: ALLOWED) -> None:
    """`also` has any other sign that a column is the status."""
    meaning = status_meaning(draft.given.statuses, of_results=draft.section == "measurements")
    signs = {column: _as_status(column, meaning, draft.section) for column in draft.free if column.filled}
    shows_changes = any(sign.weight > 0 for sign in signs.values())

    def judged(column: Profile) -> Evidence:
        if signs[column] != ALLOWED:
            return signs[column]
        return CONTRADICTED if shows_changes else also(column)  # An order is "completed", and its result withdrawn.

    if column := draft.choose("status", judged, "status", "withdrawn"):
        _name_statuses(draft, column, meaning)


def refuse_new_statuses(table: Table) -> None:
    """At scoring, to pass over a status that training lacked would count its cancelled rows."""
    knows_its_columns = table.section == "admissions"  # Of other tables, the model has only those that it read.
    if "status" not in COLUMNS[table.section] or (table.has_standard("status") and not knows_its_columns):
        return
    meaning = status_meaning({}, of_results=table.section == "measurements")
    for header in table.columns:
        is_new = header not in table.read_as and not (table.saved and table.saved.column(header))
        if not is_new or not says(header, "status", "withdrawn", "standing"):
            continue
        column = Profile(header, table.cells[header])
        if column.filled and _as_status(column, meaning, table.section).weight > 0:
            raise InputError(
                f"{table.where(header)} seems to mark cancelled or corrected rows, and training had no such column.",
                f'If it does, set columns.status = "{header}" for that table, with `statuses` for any flag or code. '
                'If not, set columns.status = "".',
            )


def _as_status(column: Profile, meaning: words.Meaning, section: str) -> Evidence:
    """Its weight is 1 if some row may be cancelled or corrected."""
    if says(column.header, "withdrawn"):
        if not (column.is_date or is_yes_or_no(column)):
            return Evidence(Fit.CONTRADICT, "it holds neither yes and no nor dates")
        marks_some = column.days.count() > 0 if column.is_date else any(map(yes_or_no, column.levels))
        return Evidence(Fit.SUGGEST, "it marks some rows", 1) if marks_some else ALLOWED
    if not column.is_label:
        return CONTRADICTED
    if says(column.header, "standing") and is_yes_or_no(column):
        is_mostly_yes = yes_or_no(column.levels[0]) and not all(map(yes_or_no, column.levels))
        return Evidence(Fit.SUGGEST, "some rows are not that", 1) if is_mostly_yes else CONTRADICTED
    if section == "events" and column.distinct <= FEW_STATUSES and any(map(OF_THE_FAMILY.fullmatch, column.levels)):
        return Evidence(
            Fit.SUGGEST, "it marks a family's history, whose rows should count as cancelled", 1, doubted=True
        )
    if section == "admissions" and _is_a_disposition_class_or_type(column):
        return CONTRADICTED
    return _as_statuses_in_words(column, meaning, section)


def _is_a_disposition_class_or_type(column: Profile) -> bool:
    """These share words with statuses, such as "Preadmit" and "Planned"."""
    is_a_disposition = bool(column.in_words(disposition_meaning([])) & {"home", "died"})
    is_a_class = "inpatient" in map(class_meaning({}), column.levels) and not says(column.header, "status")
    is_a_type = "emergency" in column.in_words(type_meaning({}))
    return is_a_disposition or is_a_class or is_a_type


def _as_statuses_in_words(column: Profile, meaning: words.Meaning, section: str) -> Evidence:
    is_named, usual = says(column.header, "status"), column.levels[0]
    statuses = set(map(meaning, column.levels))
    changes = {meaning(level) for level in column.levels if is_worded(level)} & {"cancelled", "corrected"}
    if changes and "final" in statuses and column.meanings(meaning).count() >= 0.9 * column.filled:
        may_be_anothers = section != "measurements" and not is_named  # A claim has a status too, in the same words.
        return Evidence(Fit.SUGGEST if may_be_anothers else Fit.PROVE, "it holds statuses", 1)
    if column.distinct == 1 and column.filled == column.cells.len() and not meaning(usual):
        return CONTRADICTED
    if is_named and is_worded(usual) and not meaning(usual):
        return Evidence(Fit.CONTRADICT, "its usual value is no known status")
    if (changes and column.distinct <= FEW_STATUSES) or (None not in statuses and {"final"} < statuses):
        return Evidence(Fit.SUGGEST, "it has a value for a row that is cancelled or corrected", 1)
    if section == "admissions" and not any(map(is_worded, column.levels)) and column.distinct > 3:
        return CONTRADICTED  # Codes under "Status" are more likely dispositions.
    return ALLOWED._replace(weight=1) if is_named and None in statuses else ALLOWED


def _name_statuses(draft: Draft, column: Profile, meaning: words.Meaning) -> None:
    if column.is_date:
        return
    if is_yes_or_no(column) and says(column.header, "withdrawn", "standing") and not draft.given.statuses:
        cancels = says(column.header, "withdrawn")
        flags = (*USUAL_FLAGS, *column.levels)
        draft.found["statuses"] = {flag: "cancelled" if yes_or_no(flag) == cancels else "final" for flag in flags}
    elif column.distinct > 1 or column.filled < column.cells.len():
        draft.ask_meanings("statuses", column, meaning, get_args(Status))
    elif column.filled and not meaning(column.levels[0]):  # What every row has cancels none.
        draft.found["statuses"] = {column.levels[0]: "final"} | draft.given.statuses
