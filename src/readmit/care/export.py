"""What the commands write for the care team: the top of the list, the call log and the audit trail."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from readmit.care import audit
from readmit.care.call_list import DUE, Entry
from readmit.care.calls import call_log, every_call
from readmit.care.enrolment import enrol
from readmit.care.store import Store
from readmit.core.clock import local
from readmit.core.settings import WorklistSettings
from readmit.core.values import normalise_name
from readmit.runtime.outputs import TABLES, new_file, write_table
from readmit.scoring.worklist import Worklist


class Export(NamedTuple):
    table: pl.DataFrame
    left_out: str


def export(worklist: Worklist, contacts: pl.DataFrame, settings: WorklistSettings, store: Store | None) -> Export:
    """With a store, the list is recorded there, and leaves out those who need no call."""
    if store is None:
        table = worklist.top(settings.top)
        return Export(_with_contacts(table, contacts), left_out(worklist, table.height))
    call_list = enrol(worklist, store, settings)
    with store.using() as connection:
        entries = call_list.entries(connection)
        due = [entry for entry in entries if entry.is_due][: call_list.top]
        audit.record(connection, audit.at_the_terminal(), "wrote the list to a file", (each.id for each in due))
    table = _rows(worklist, due).with_columns(
        rank=pl.int_range(1, pl.len() + 1, dtype=pl.UInt32),  # A gap would show who is held out.
        last_call=pl.Series(map(_last_call, due), dtype=pl.String),
    )
    dealt_with, in_a_trial = sum(entry.state not in DUE for entry in entries), call_list.in_the_trial is not None
    return Export(
        _with_contacts(table, contacts), left_out(worklist, table.height, dealt_with, in_a_trial, len(entries))
    )


def _rows(worklist: Worklist, entries: list[Entry]) -> pl.DataFrame:
    """A patient who is owed a call, but is no longer ranked, has no risk."""
    ranked = worklist.rows([each.patient.rank for each in entries if each.patient.rank])
    common = {"as_of": worklist.as_of, "reasons": "A call was promised"}
    unranked = [each.patient._asdict() | common for each in entries if not each.patient.rank]
    order = pl.DataFrame({"patient_id": [each.id for each in entries]}, {"patient_id": pl.String})
    rows = pl.concat([ranked, pl.DataFrame(unranked, ranked.schema)])
    return order.join(rows, on="patient_id", maintain_order="left").select(ranked.columns)


def left_out(
    worklist: Worklist, shown: int, dealt_with: int = 0, in_a_trial: bool = False, of: int | None = None
) -> str:
    """`of` is the number that could have been shown, if that is not the whole worklist."""
    total = worklist.table.height if of is None else of
    sentences = [f"This shows {shown:,} of the {total:,} patients discharged in the last {worklist.within_days} days."]
    sentences += [f"Of the others, {dealt_with:,} have been reached, have declined or asked for a later call."] * bool(
        dealt_with
    )
    if total > shown + dealt_with:
        sentences.append(f"The rest are elsewhere in the ranking{', or are held out for the trial' * in_a_trial}.")
    where = worklist.scores.saved.schema.cohort["where"]
    sentences += [f"Only discharges where {where} are counted."] * bool(where)
    in_hospital = "back in hospital or in the ED" if worklist.is_updated else "back in hospital"
    return " ".join([*sentences, f"Nobody is counted who has died, was transferred, or is {in_hospital}."])


def write_calls(store: Store, out: Path) -> int:
    """Returns the number of rows."""
    with new_file(out, TABLES) as path:
        with store.using() as connection:
            every = every_call(connection)
            audit.record(
                connection, audit.at_the_terminal(), "wrote the call log to a file", (each.patient_id for each in every)
            )
        write_table(call_log(every), path)
    return len(every)


def write_audit_trail(store: Store, out: Path) -> int:
    with new_file(out, TABLES) as path:
        write_table(trail := audit.audit_trail(store), path)
    return trail.height


def _last_call(entry: Entry) -> str | None:
    return f"{local(entry.call.time):%Y-%m-%d}: {entry.call.words} ({entry.call.user})" if entry.call else None


def _with_contacts(table: pl.DataFrame, contacts: pl.DataFrame) -> pl.DataFrame:
    taken = set(map(normalise_name, table.columns))
    shown = contacts.select("_patient", *(name for name in contacts.columns[1:] if normalise_name(name) not in taken))
    return table.join(shown, left_on="patient_id", right_on="_patient", how="left", maintain_order="left")
