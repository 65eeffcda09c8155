"""What the commands write for the care team: the top of the list, the call log and the audit trail."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from readmit.care.call_list import IN_CARE, CallList, Entry
from readmit.care.calls import Call, every_call
from readmit.care.programme import ScoredDay, call_list
from readmit.care.referrals import Referral, every_referral, open_referrals
from readmit.care.store import Store, audit
from readmit.core.clock import local
from readmit.core.settings import WorklistSettings
from readmit.runtime.outputs import TABLES, new_file, write_table
from readmit.scoring.contacts import Contact, contacts_on

CALL_COLUMNS = {
    "last_call": pl.String,
    "encounter_id": pl.String,
    "attempts": pl.Int64,
    "due_because": pl.String,
    "taken_by": pl.String,
    "warning": pl.String,
    "in_care": pl.String,
    "contact_by": pl.Date,
}
"""What a file of the list has beside the model's columns."""

LOG_TYPES: dict[str, Any] = {
    **dict.fromkeys(("id", "corrects"), pl.Int64),
    **dict.fromkeys(("call_back_on", "discharge", "as_of", "visit_on"), pl.Date),
    "risk": pl.Float64,
    "needs_clinician": pl.Boolean,
}
"""The call log's columns that are not text."""


class Export(NamedTuple):
    """What goes into a file of the list.

    Attributes:
        contacts: The names, phones and other shown columns, for each row of the `table`.
        left_out: Some sentences on who is not in the table.
        in_ed: The name and id of each patient who is in the ED.
        set_apart: The same of each who is set apart, with the reason.
        referred: The same of each who needs a clinician, with the call's day and note.
        patient_ids: Everybody whom the file names, for the audit trail.
    """

    table: pl.DataFrame
    contacts: pl.DataFrame
    warning: str
    left_out: str
    in_ed: list[str]
    set_apart: list[str]
    referred: list[str]
    patient_ids: list[str]


def export(scored: ScoredDay, store: Store | None) -> Export:
    """Gather the top of the list, and the notes that go below it. The store is only read."""
    settings = scored.study.worklist
    with store.using() if store else nullcontext() as connection:
        listed = call_list(scored, connection)
        referrals = open_referrals(connection) if connection and not scored.not_for_calling else []
    due = _top_of(listed, settings)

    warning = " ".join(filter(None, [scored.not_for_calling, scored.staleness]))
    calls = pl.DataFrame([_call_columns(entry, settings.timezone, warning) for entry in due], CALL_COLUMNS)
    if not scored.rules.contact_days:
        calls = calls.drop("contact_by")
    table = _model_columns(listed, due).hstack(calls)

    contacts = contacts_on(scored.worklist.as_of, scored.records, settings)
    in_the_notes = [
        *(entry.id for entry in listed.in_ed),
        *(patient.id for patient in listed.set_apart),
        *(referral.patient_id for referral in referrals),
    ]
    names = _names(contacts, in_the_notes)
    words = left_out(listed, listed.entries, len(due))
    urgent = sum(entry.falls_due_today for entry in listed.due[len(due) :])
    if urgent:
        words = f"{urgent:,} more must be contacted by {listed.days.working_day}, and are below this top. {words}"
    return Export(
        table,
        contacts=table.select(_patient="patient_id").join(contacts, "_patient", "left", maintain_order="left"),
        warning=warning,
        left_out=words,
        in_ed=[names[entry.id] for entry in listed.in_ed],
        set_apart=[f"{names[patient.id]}: {patient.why}." for patient in listed.set_apart],
        referred=[
            f"{names[each.patient_id]}, {local(each.time, settings.timezone):%Y-%m-%d} ({each.user}): {each.note}"
            for each in referrals
        ],
        patient_ids=[*(entry.id for entry in due), *in_the_notes],
    )


def _top_of(listed: CallList, settings: WorklistSettings) -> list[Entry]:
    """In a trial, the top is counted as the trial counts it, and is the trial's own unless the user gives one."""
    trial = listed.memory.trial
    if trial is None:
        return listed.due[: settings.top]
    return listed.due_for(settings.top if "top" in settings.model_fields_set else trial.top)


def _names(contacts: pl.DataFrame, patient_ids: list[str]) -> dict[str, str]:
    """Return each patient's name with their id, or the id alone if they have no name."""
    rows = contacts.filter(pl.col("_patient").is_in(patient_ids)).rows(named=True)
    names = {row["_patient"]: Contact.of(row).name for row in rows}
    return {id: f"{names[id]} ({id})" if names.get(id) else id for id in patient_ids}


def _model_columns(listed: CallList, entries: list[Entry]) -> pl.DataFrame:
    """Return the worklist's row for each entry. A patient whom the model could not score has no risk.

    The rows are ranked afresh, since gaps in the ranks would show who is held out.
    """
    worklist = listed.worklist
    scored = worklist.rows([each.patient.rank for each in entries if each.patient.rank])
    unscored = [
        each.patient._asdict() | {"discharge": each.case.stay.discharge, "days_home": each.days_home}
        for each in entries
        if not each.patient.rank
    ]
    rows = pl.concat([scored, pl.DataFrame(unscored, scored.schema)]).with_columns(as_of=worklist.as_of)
    order = pl.DataFrame({"patient_id": [each.id for each in entries]}, {"patient_id": pl.String})
    in_order = order.join(rows, on="patient_id", maintain_order="left").select(scored.columns)
    return in_order.with_columns(rank=pl.int_range(1, pl.len() + 1, dtype=pl.UInt32))


def _call_columns(entry: Entry, zone: str | None, warning: str) -> dict[str, object]:
    last = entry.last_call
    return {
        "last_call": last and f"{local(last.time, zone):%Y-%m-%d}: {last.words} ({last.user})",
        "encounter_id": entry.patient.encounter_id,
        "attempts": len(entry.case.calls),
        "due_because": "; ".join(task.words for task in entry.due_because),
        "taken_by": entry.holder,
        "warning": warning or None,
        "in_care": IN_CARE.get(entry.patient.disposition or ""),
        "contact_by": entry.contact_by,
    }


def left_out(listed: CallList, entries: list[Entry], shown: int) -> str:
    """Say in some sentences which of these `entries` are not among the number `shown`."""
    worklist = listed.worklist
    due = sum(each.is_due for each in entries)
    dealt_with = sum(each.state in ("later", "done") for each in entries)
    sentences = [
        f"This shows {shown:,} of the {due:,} patients who are due.",
        f"The list follows a patient for {worklist.within_days} days after a discharge, and until any call that "
        "has fallen due is made or expires.",
    ]
    if dealt_with:
        sentences.append(f"Reached, declined or to be called later: {dealt_with:,}.")
    if listed.memory.trial:
        sentences.append("During the trial, other patients are further down the ranking, or are held out.")
    if where := worklist.scores.saved.schema.cohort["where"]:
        sentences.append(f"Only discharges where {where} are counted.")
    if where := listed.days.rules.where:
        sentences.append(f"Only those where {where} are eligible.")
    sentences.append(
        "Nobody is due who has died, was transferred, is back in hospital, or came to the ED on the list's day."
    )
    return " ".join(sentences)


def write_calls(store: Store, out: Path) -> int:
    """Write the call log, and return its number of rows."""
    with new_file(out, TABLES) as path:
        with store.using() as connection:
            calls, referrals = every_call(connection), every_referral(connection)
            audit.record_command(connection, "wrote the call log to a file", (call.patient_id for call in calls))
        write_table(_call_log(calls, referrals), path)
    return len(calls)


def _call_log(calls: list[Call], referrals: list[Referral]) -> pl.DataFrame:
    """Return a row for each call, with the closing of any referral. Each item that a checklist has had is a column."""
    by_call = {(each.patient_id, each.time): each for each in referrals}
    names = [name for name in Call._fields if name != "checklist"] + ["closed", "closed_by", "closing_note"]
    schema = {name: LOG_TYPES.get(name, pl.String) for name in names}
    rows = []
    for call in calls:
        ticks = {f"checklist: {item}": is_ticked for item, is_ticked in (call.checklist or {}).items()}
        schema |= dict.fromkeys(ticks, pl.Boolean)
        row = call._asdict() | ticks | {"time": audit.local_text(call.time)}
        referral = by_call.get((call.patient_id, call.time))
        if referral and referral.closed:
            row["closed"] = audit.local_text(referral.closed)
            row["closed_by"] = referral.closed_by
            row["closing_note"] = referral.answer
        rows.append(row)
    return pl.DataFrame(rows, schema)


def write_audit_trail(store: Store, out: Path) -> int:
    """Write the audit trail, and return its number of rows."""
    with new_file(out, TABLES) as path:
        trail = audit.audit_trail(store)
        write_table(trail, path)
    return trail.height
