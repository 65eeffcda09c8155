"""`impact`: whom the programme reaches, and whether the calls help."""

from pathlib import Path

import polars as pl
import sqlalchemy as sql

from readmit.api._predict import load_for_records
from readmit.care.calls import every_call
from readmit.care.store import audit, history, kept_from
from readmit.care.store.opening import open_programme
from readmit.care.tasks import working_day
from readmit.care.trial import Trial, assigned, find_trial
from readmit.core.clock import today
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.settings import Data
from readmit.core.settings_layers import Layer
from readmit.evaluation.impact import follow_up, impact_of
from readmit.evaluation.programme.discharges import programme_discharges
from readmit.evaluation.programme.funnel import funnel_of, programme_table
from readmit.report.impact import verdict, write_impact
from readmit.runtime.outputs import new_folder, write_table
from readmit.scoring.new_data import source_for


def impact(
    run: str | Path, data: Data, out: str | Path, store: str | None = None, settings: Layer | None = None
) -> pl.DataFrame:
    """Write whom the programme reached and whether the calls help, from the store and the records since."""
    with new_folder(Path(out), "impact") as folder:
        saved = load_for_records(run)
        source = source_for(saved, data, settings)
        study = source.study
        with open_programme(store, source, saved.id) as opened:
            with opened.using() as connection:
                trial = _trial(connection, study.worklist.trial)
                assignments, calls = list(assigned(connection, trial).values()), every_call(connection)
                span = history.span_of(connection, study)
                work = history.work_since(connection, span.earliest, study, trial)
            records = source.records()
            followed = follow_up(assignments, records, study.cohort)
            result = impact_of(trial, followed, calls, saved.horizon, study.simulated)
            discharges = programme_discharges(saved, records, study, settings, span)
            day = working_day(discharges.end, today(study.worklist.timezone))
            rows = programme_table(discharges, work, day, study.worklist.within_days)
            with opened.using() as connection:
                audit.record_command(connection, "wrote the programme to a file", rows["patient_id"])
        write_table(result.table(), folder / "impact.csv")
        write_table(rows, folder / "programme.csv")
        write_impact(result, funnel_of(rows, discharges, is_exact=False), folder)
    log.info("%s", verdict(result).sentence)
    return result.table()


def _trial(connection: sql.Connection, number: int | None) -> Trial | None:
    """Return the trial with this number, or else the latest. One whose arms and calls were pruned does not count."""
    trial = find_trial(connection, number)
    if trial and trial.ended and trial.ended < kept_from(connection):
        trial = None
    if number and not trial:
        raise InputError(f"The store has no trial {number}, or it was pruned. Leave worklist.trial out.")
    return trial
