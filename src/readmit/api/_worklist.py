"""`worklist`: the list of whom to call."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from readmit.api._predict import load_for_records
from readmit.care import programme
from readmit.care.export import Export, export
from readmit.care.store import audit
from readmit.care.store.opening import note_use, open_store, store_for
from readmit.core.clock import Day, as_day
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.settings import Data
from readmit.core.settings_layers import Layer, merged
from readmit.report.worklist import SUFFIXES, write_worklist
from readmit.runtime.outputs import new_file
from readmit.scoring.new_data import source_for
from readmit.scoring.worklist import Worklist

FOR_CALLING, NOT_FOR_CALLING = "wrote the list to a file", "wrote a list that is not for calling"
"""The audit trail's words for each kind of list."""


def worklist(
    run: str | Path,
    data: Data,
    out: str | Path,
    as_of: Day | None = None,
    top: int | None = None,
    settings: Layer | None = None,
    store: str | None = None,
    *,
    no_store: bool = False,
) -> Worklist:
    """Write the `top` patients who are due a call, as of a day: by default the last one in the records.

    The list is recorded in the records' store, or in the one whose URL is `store`. With `no_store` none is read or
    written, and the file says that it is not for calling. That is also so for frames, unless a store is named.
    """
    if store and no_store:
        raise InputError("Give --store or --no-store, not both.")
    with new_file(Path(out), SUFFIXES) as path:
        saved = load_for_records(run)
        source = source_for(saved, data, merged(settings or {}, {"worklist": {"top": top}}))
        url = None if no_store else store or store_for(source, saved.id)
        if source.study.worklist.holdout and not (url or no_store):
            raise InputError("A trial is kept in a store, and frames have none of their own. Name one with `store`.")
        records = source.records()
        with open_store(url, source) if url else nullcontext() as opened:
            scored = programme.draft(saved, source, records, opened, as_day(as_of, "as_of"))
            if opened and not scored.not_for_calling:
                programme.record(scored, opened)
                note_use(opened, source, saved.id)
            written = export(scored, opened)
            if opened:
                action = NOT_FOR_CALLING if scored.not_for_calling else FOR_CALLING
                with opened.using() as connection:
                    audit.record_command(connection, action, written.patient_ids)
        write_worklist(scored.worklist, written, path)
    records.log.tell()
    _tell_of(scored.worklist, written)
    return replace(scored.worklist, written=written.table.height)


def _tell_of(worklist: Worklist, written: Export) -> None:
    if not worklist.is_updated:
        log.info("This model has no daily update: its risks use nothing from after the discharge.")
    if written.set_apart:
        log.warning(
            "Patients set apart, as the records lack a stay or a death that earlier ones had: %d. The pages, and a "
            "list as .html or .xlsx, name them. `readmit restore` brings one back.",
            len(written.set_apart),
        )
    if written.referred:
        log.warning(
            "Requests for a clinician: %d. The pages, and a list as .html or .xlsx, name them.", len(written.referred)
        )
    if written.warning:
        log.warning("%s", written.warning)
