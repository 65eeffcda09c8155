"""The columns of a table of coded events."""

import re

import polars as pl

from readmit.codes import procedures, systems
from readmit.codes.dispositions import disposition_meaning
from readmit.core.settings import EventsSettings
from readmit.core.values import normalise_name
from readmit.ingest.identifying import word_set
from readmit.ingest.infer.columns import codes
from readmit.ingest.infer.columns.corrections import choose_status
from readmit.ingest.infer.columns.labels import is_yes_or_no, yes_or_no
from readmit.ingest.infer.columns.links import choose_dates, choose_keys, is_in_the_records
from readmit.ingest.infer.columns.stays import Stays
from readmit.ingest.infer.drafts import Draft
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, Evidence, Fit
from readmit.ingest.infer.headers import PRINCIPAL, has_any, mentions, names_another_thing, says
from readmit.ingest.infer.profiles import ENOUGH_ROWS, Profile, is_fixed_for

MARKS_THE_PRINCIPAL = re.compile(r"(?i)(p|h|m|hd|dp|pdx)$|princ|prim|main|haupt|hoofd|most resp")
ADMITTING = word_set("adm admit admitting admitted aufnahme einweisung")
OWN_SYSTEMS = {*systems.SYSTEMS, *systems.EITHER_ICD}


def infer_events(draft: Draft, stays: Stays, across: list[Profile] | None = None) -> None:
    """Choose the columns of a table of events. If its codes are `across` each row, those are their columns in order."""
    settings = draft.given
    assert isinstance(settings, EventsSettings)
    choose_keys(draft, stays)
    choose_status(draft)
    if (settings.kind or draft.found.get("kind")) == "ed_visits":
        draft.choose("date", lambda column: _as_arrival(column, draft, stays), "admit", "start", "date", needed=True)
        draft.choose("disposition", _as_end_of_a_visit)
        return
    choose_dates(draft, stays)
    if across := [draft.named(header, "Correct events.codes.") for header in settings.codes or ()] or across:
        code: Profile | None = _read_across(draft, across)
    else:
        code = draft.choose("code", lambda column: _as_code(column, draft), "code", "diagnoses", "procedures", "drugs")
    if not code:
        return
    if not settings.kind and _are_procedures(draft, code):
        draft.found["kind"] = "procedures"
    if not settings.system:
        _choose_system(draft, settings, code)
    if "encounter_id" in draft.columns and not (settings.kind or draft.found.get("kind")):
        _choose_rank(draft, settings, stays, is_across=bool(across))


def as_event_code(column: Profile) -> Evidence:
    """Return the best evidence that a column holds drugs, diagnoses or procedures."""
    return max(judge(column) for judge in (codes.as_drugs, codes.as_diagnoses, codes.as_procedures))


def _as_arrival(column: Profile, draft: Draft, stays: Stays) -> Evidence:
    dates = [each for each in draft.sample.dates if not names_another_thing(each.header)]
    dates = [each for each in dates if is_in_the_records(each, stays)]
    if column not in dates:
        return CONTRADICTED
    is_first = all((other.moments < column.moments).sum() <= 0.02 * column.filled for other in dates)
    return Evidence(Fit.PROVE, "no other date of its row comes before it") if is_first else ALLOWED


def _as_end_of_a_visit(column: Profile) -> Evidence:
    """Judge a column as an ED visit's disposition. Only a death matters, but an order may have "expired" too."""
    if not column.is_label:
        return CONTRADICTED
    meanings = set(map(disposition_meaning([]), column.levels))
    if {"home", "died"} <= meanings:
        return Evidence(Fit.PROVE, "it holds dispositions, among them death")
    return Evidence(Fit.SUGGEST, "it has a word for death") if "died" in meanings else ALLOWED


def _as_code(column: Profile, draft: Draft) -> Evidence:
    """Judge a column as the code. A name serves for one, unless it is the name of another column's codes."""
    if column.is_date or (column.distinct == column.filled > 10 * ENOUGH_ROWS):
        return CONTRADICTED
    evidence = as_event_code(column)
    if evidence.fit == Fit.SUGGEST and mentions(draft.sample.title, "diagnoses"):
        return Evidence(Fit.PROVE, f"the table is of diagnoses, and {evidence.reason}", 1)
    if evidence.fit:
        return evidence._replace(weight=1)
    coded = (each for each in draft.unassigned if as_event_code(each).fit == Fit.PROVE and each.filled >= column.filled)
    return CONTRADICTED if any(is_fixed_for(column.cells, each.cells) for each in coded) else ALLOWED


def _read_across(draft: Draft, across: list[Profile]) -> Profile:
    """Record the columns of codes across each row, and return all their codes as one column."""
    draft.found["codes"] = [column.header for column in across]
    for column in across:
        draft.add_reading(column, "codes", as_event_code(column).reason or "Its name says so, and its values fit")
    if not (codes.is_principal(across[0]) or codes.is_the_first(across[0], across)):
        draft.found["columns"] = {"rank": ""}
    return Profile(across[0].header, pl.concat(column.cells for column in across))


def _are_procedures(draft: Draft, code: Profile) -> bool:
    if code.header != "code" and codes.as_procedures(code).fit == Fit.PROVE:
        return True
    if says(code.header, "procedures"):
        return True
    title = draft.sample.title
    return mentions(title, "procedures") and not mentions(title, "diagnoses") and not says(code.header, "drugs")


def _choose_system(draft: Draft, settings: EventsSettings, code: Profile) -> None:
    """Choose the column of systems, or else work out or ask the system of the whole table."""

    def by_level(column: Profile) -> dict[str, str | None]:
        return {level: _system_under(level, code.in_rows(column.cells.eq_missing(level))) for level in column.levels}

    def as_system(column: Profile) -> Evidence:
        if not column.is_label:
            return CONTRADICTED
        if all(normalise_name(level) in OWN_SYSTEMS or systems.system_named_in(level) for level in column.levels):
            return Evidence(Fit.PROVE, "it names systems of codes") if column.distinct > 1 else ALLOWED
        is_mixed = column.distinct <= 6 and as_event_code(code).fit < Fit.PROVE
        if is_mixed and len(set(by_level(column).values()) - {None}) > 1:
            return Evidence(Fit.PROVE, "the codes under its values are of different systems")
        return ALLOWED

    if "codes" not in draft.found and (column := draft.choose("system", as_system, ask=False)):
        unknown = [level for level in column.levels if normalise_name(level) not in OWN_SYSTEMS]
        shown = by_level(column) if unknown else {}
        named = {level: system for level in unknown if (system := shown[level])}
        draft.found["systems"] = named | settings.systems
        return
    are_procedures = "procedures" in (settings.kind, draft.found.get("kind"))
    are_drugs = says(code.header, "drugs") or mentions(draft.sample.title, "drugs")
    if system := codes.system_of(code, draft.sample.title, are_procedures) or ("drug" if are_drugs else None):
        draft.found["system"] = system
    elif code.filled:
        text = f"which system are the codes in '{code.header}' from: icd9, icd10, atc, visit, or one that you name?"
        draft.ask("system", text, examples=(code.example(),))


def _system_under(name: str, code: Profile) -> str | None:
    """Return the system of the codes under a hospital's own `name` for it, if the name or the codes show it."""
    if procedures.may_hold_procedures(name):
        return None
    is_named = systems.system_named_in(name) or mentions(name, "diagnoses", "procedures") or name.isdecimal()
    if not is_named and code.distinct < codes.FEW_CODES:
        return None
    return codes.system_of(Profile("", code.written), name, are_procedures=mentions(name, "procedures"))


def _choose_rank(draft: Draft, settings: EventsSettings, stays: Stays, is_across: bool) -> None:
    """Choose the column that marks the principal diagnosis. A flag or a word comes before the number of a line."""
    encounter = draft.columns["encounter_id"].cells
    assert stays.encounter
    in_stays = encounter.is_in(stays.encounter.cells.filter(stays.rows["is_stay"]).implode()).fill_null(False)

    def once_in_each(column: Profile) -> list[str]:
        """Return the values that most stays have exactly once."""
        rows = pl.DataFrame({"encounter": encounter, "level": column.cells}).filter(in_stays)
        counts = rows.drop_nulls().group_by("encounter", "level").len().filter(len=1)["level"].value_counts()
        return sorted(counts.filter(pl.col("count") >= 0.8 * rows["encounter"].n_unique())["level"])

    def as_rank(column: Profile) -> Evidence:
        if column.distinct > 200 or column.is_date:
            return CONTRADICTED
        once = once_in_each(column)
        several = encounter.filter(in_stays).is_duplicated().sum() >= ENOUGH_ROWS
        if once and (_marks_of_principal(column) or _counts_lines(column)) and has_any(draft.sample.title, ADMITTING):
            return Evidence(Fit.SUGGEST, "it ranks them, but these may be diagnoses on admission", doubted=True)
        if set(_marks_of_principal(column)) & set(once):
            return Evidence(Fit.PROVE if several else Fit.ALLOW, "it marks one diagnosis of each stay", 2)
        if _counts_lines(column) and (column.distinct > 2 or not is_yes_or_no(column)) and once and several:
            return Evidence(Fit.PROVE, "it counts each encounter's lines", 1)
        if once and several and column.distinct > 1:
            return Evidence(Fit.SUGGEST, "each stay has one of its values once")
        return ALLOWED if _marks_of_principal(column) or _counts_lines(column) else CONTRADICTED

    if is_across and not any(says(column.header, "rank") for column in draft.unassigned):
        return
    if not (column := draft.choose("rank", as_rank)) or settings.principal:
        return
    _ask_about_ties(draft, column.in_rows(in_stays), in_stays)
    once = once_in_each(column)
    code = draft.columns.get("code")
    if "0" in once and "1" in once and code and codes.holds_many_symptoms(code.in_rows(column.cells.eq_missing("0"))):
        text = f"which value of '{column.header}' marks the principal diagnosis? Line 0 is often a symptom."
        draft.ask("principal", text, ("1", "0"), examples=(column.example(),))
        return
    marked = _marks_of_principal(column) or ([] if _counts_lines(column) else once)
    if len(marked) == 1:
        draft.found["principal"] = marked[0]
    elif marked or not _counts_lines(column):
        text = f"which value of '{column.header}' marks the principal diagnosis?"
        draft.ask("principal", text, column.levels[:12], examples=(column.example(),))


def _marks_of_principal(column: Profile) -> list[str]:
    """Return the values that could mark the principal diagnosis: a yes, or a word such as "Primary"."""
    if is_yes_or_no(column) and (has_any(column.header, PRINCIPAL) or not names_another_thing(column.header)):
        return [level for level in column.levels if yes_or_no(level)]
    return [level for level in column.levels if MARKS_THE_PRINCIPAL.match(level)]


def _ask_about_ties(draft: Draft, rank: Profile, in_stays: pl.Series) -> None:
    """Ask which rows count if many stays have several first diagnoses, as when admitting and final ones each start at
    1.
    """
    if "code" not in draft.columns or "status" in {*draft.columns, *draft.given.columns} or draft.questions:
        return
    rows = {name: draft.columns[name].cells.filter(in_stays) for name in ("encounter_id", "code")}
    firsts = pl.DataFrame(rows).filter(rank.cells.eq_missing("1")).group_by("encounter_id").agg(pl.n_unique("code"))
    kinds = [each for each in draft.unassigned if each.is_label and each.distinct > 1]
    if kinds and firsts.filter(pl.col("code") > 1).height > max(ENOUGH_ROWS, firsts.height / 5):
        text = (
            f"many stays have several diagnoses that are first by '{rank.header}'. Which column says which rows "
            "count, as final ones do against admitting ones? The others are then marked as cancelled."
        )
        examples = tuple(each.example() for each in kinds)
        draft.ask("columns.status", text, [*(each.header for each in kinds), ""], examples=examples)


def _counts_lines(column: Profile) -> bool:
    """Return whether a column numbers the lines, as 1, 2, 3 do and a flag of 0 and 1 does not."""
    return all(level.isdecimal() for level in column.levels) and (set(column.levels) != {"0", "1"})
