"""The columns by which rows correct rows.

The status says that a row was cancelled or corrected: in words, as a flag, or as the date of that. The version says
which of an encounter's rows is the latest.
"""

import re
from typing import get_args

import polars as pl

from readmit.codes import words
from readmit.codes.dispositions import disposition_meaning
from readmit.codes.encounters import class_meaning, type_meaning
from readmit.codes.statuses import status_meaning
from readmit.core.errors import InputError
from readmit.core.settings import Status
from readmit.ingest.converters.corrections import ENCOUNTER, LONGEST_CORRECTION, outdated
from readmit.ingest.infer.columns.labels import is_yes_or_no, yes_or_no
from readmit.ingest.infer.drafts import Draft, Judge
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, Evidence, Fit
from readmit.ingest.infer.headers import says
from readmit.ingest.infer.profiles import Profile, is_worded
from readmit.ingest.names import COLUMNS
from readmit.ingest.parsing.parts import FILE
from readmit.ingest.parsing.table import Table

FEW_STATUSES = 8
OF_THE_FAMILY = re.compile(r"(?i)(family|fam)\W*(history|hx)?|fhx?|familienanamnese|ant[eé]c[eé]dent\w* famil\w+")
USUAL_FLAGS = ("1", "Y", "yes", "true", "X", "0", "N", "no", "false")

FEW_ROWS, FEW_OF_THE_STAYS = 2, 0.01


def choose_status(draft: Draft, also: Judge = lambda column: ALLOWED) -> None:
    """Choose the status. `also` judges any other sign that a column is that."""
    meaning = status_meaning(draft.given.statuses, of_results=draft.section == "measurements")
    signs = {column: _as_status(column, meaning, draft.section) for column in draft.unassigned if column.filled}
    shows_changes = any(sign.weight > 0 for sign in signs.values())

    def judged(column: Profile) -> Evidence:
        if signs[column] != ALLOWED:
            return signs[column]
        return CONTRADICTED if shows_changes else also(column)  # An order is "completed", and its result withdrawn.

    if column := draft.choose("status", judged, "status", "withdrawn"):
        _name_statuses(draft, column, meaning)


def choose_version(draft: Draft, rows: pl.DataFrame) -> None:
    """Choose the column that says which row is the latest, where rows of one encounter disagree."""
    if not (encounter := draft.columns.get("encounter_id")):
        return
    status = draft.columns.get("status")
    meaning = status_meaning(draft.found.get("statuses", draft.given.statuses), of_results=False)
    rows = rows.with_columns(
        patient_id="patient",
        encounter_id=encounter.cells,
        _is_stay="is_stay",
        status=status.meanings(meaning) if status else pl.lit(None, pl.String),
        version=pl.lit(None, pl.Int64),
        file=draft.sample.table.cells[FILE],
    ).cast({"admit": pl.Datetime, "discharge": pl.Datetime})
    contradicted = sum(map(_count_contradicted, rows.partition_by("file")))
    marked = rows.with_columns(is_outdated=outdated(rows))
    in_conflict = marked.select(pl.col("is_outdated").any().over("encounter_id")).to_series()

    def judged(column: Profile) -> Evidence:
        is_numbered = column.is_number or column.cells.str.contains(r"(?i)^(v|ver|version|rev)[. ]*\d+$").all()
        if not (column.is_date or is_numbered or is_yes_or_no(column)):
            return CONTRADICTED
        if column.is_date and says(column.header, "version") and _has_stays_apart(rows):
            reason = "of two stays with one id that do not overlap, it would keep only the one updated last"
            return Evidence(Fit.SUGGEST, reason, doubted=True)
        return _as_version(column, encounter, in_conflict, rows) if contradicted else ALLOWED

    asked = len(draft.questions)
    is_dealt_with = draft.choose("version", judged) or "version" in draft.given.columns or len(draft.questions) > asked
    if not is_dealt_with and contradicted > max(FEW_ROWS, FEW_OF_THE_STAYS * rows.filter("is_stay").height):
        text = (
            f"{contradicted:,} rows give other dates or another disposition than a later row with the same "
            f"'{encounter.header}'. Which column says which is the latest? With none, the later row stands."
        )
        choices = [column for column in draft.unassigned if judged(column).fit]
        examples = tuple(column.example() for column in choices)
        draft.ask("columns.version", text, [*(column.header for column in choices), ""], examples=examples)


def refuse_new_statuses(table: Table) -> None:
    """In scoring, raise `InputError` for a status that training lacked. To pass over it would count cancelled rows."""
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
    """Judge a column as the status. The weight is 1 if some row may be cancelled or corrected."""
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
        reason = "it marks a family's history, whose rows should count as cancelled"
        return Evidence(Fit.SUGGEST, reason, weight=1, doubted=True)
    if section == "admissions" and _is_a_disposition_class_or_type(column):
        return CONTRADICTED
    return _as_statuses_in_words(column, meaning, section)


def _is_a_disposition_class_or_type(column: Profile) -> bool:
    """Return whether it is one of those, which share words such as "Preadmit" and "Planned" with statuses."""
    is_a_disposition = bool(column.in_words(disposition_meaning([])) & {"home", "died"})
    is_a_class = "inpatient" in map(class_meaning({}), column.levels) and not says(column.header, "status")
    is_a_type = "emergency" in column.in_words(type_meaning({}))
    return is_a_disposition or is_a_class or is_a_type


def _as_statuses_in_words(column: Profile, meaning: words.Meaning, section: str) -> Evidence:
    """Judge a column of labels by the statuses that its values are known to mean."""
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
    """Work out, or ask, what each value of the status means."""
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


def _has_stays_apart(rows: pl.DataFrame) -> bool:
    """Return whether two stays share an id and do not overlap. Either one was corrected, or its number was reused."""
    repeated = rows.filter("is_stay", pl.col("encounter_id").is_not_null(), pl.struct(ENCOUNTER).is_duplicated())
    gap = pl.col("admit") - pl.col("discharge").shift().over(ENCOUNTER)
    return not repeated.sort("admit").filter(gap > pl.duration(days=1), gap <= LONGEST_CORRECTION).is_empty()


def _count_contradicted(rows: pl.DataFrame) -> int:
    """Count the outdated rows, except those that only end sooner.

    As parts of one stay, those would come to the same.
    """
    rows = rows.filter(~pl.col("status").eq_missing("cancelled").any().over(ENCOUNTER))  # Their status says it.
    rows = rows.with_columns(outdated=outdated(rows))
    first_admit = pl.col("admit").filter(~pl.col("outdated")).min().over(ENCOUNTER)
    last_discharge = pl.col("discharge").filter(~pl.col("outdated")).max().over(ENCOUNTER)
    ends_sooner = (pl.col("admit") == first_admit) & (pl.col("discharge") < last_discharge)
    return rows.filter("outdated", ~ends_sooner.fill_null(False)).height


def _as_version(column: Profile, encounter: Profile, in_conflict: pl.Series, stays: pl.DataFrame) -> Evidence:
    """Judge a column as the version, which differs within each encounter that is in conflict.

    Elsewhere it is mostly one number, or a time after the stay.
    """
    rows = pl.DataFrame({"encounter": encounter.cells, "value": column.cells})
    differs = rows.filter(in_conflict).group_by("encounter").agg(pl.col("value").n_unique() > 1)["value"]
    if differs.sum() < 0.9 * differs.len():
        return ALLOWED
    elsewhere, discharge = column.in_rows(~in_conflict & stays["is_stay"]), stays["discharge"]
    if column.is_date:
        fits = (column.days >= discharge.dt.date()).sum() >= 0.9 * min(column.filled, discharge.count())
    else:
        fits = bool(elsewhere.filled) and elsewhere.counts["count"][0] >= 0.7 * elsewhere.filled
    return Evidence(Fit.SUGGEST, "it tells the rows of one encounter apart") if fits else ALLOWED
