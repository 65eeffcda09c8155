"""`returns`: the case list of those who came back."""

from datetime import date
from pathlib import Path

import polars as pl

from readmit.care.store import audit, history
from readmit.care.store.opening import existing_store_for, open_store
from readmit.core.clock import Day, as_day
from readmit.core.log import log
from readmit.core.settings import Data
from readmit.core.settings_layers import Layer
from readmit.evaluation.programme.returns import returning_cohort, returns_of, with_risks_and_calls
from readmit.ingest.source import find_source
from readmit.runtime.outputs import TABLES, new_file, write_table


def returns(
    data: Data, out: str | Path, since: Day | None = None, store: str | None = None, settings: Layer | None = None
) -> pl.DataFrame:
    """Write a row for each return within the horizon, from the day `since` on.

    If the records have a store, or `store` names one, each row also has the last risk that was shown, and the calls.
    """
    with new_file(Path(out), TABLES) as path:
        source = find_source(data, settings)
        records, study = source.records(), source.study
        cohort = returning_cohort(records, study, settings)
        table = returns_of(cohort, records, study.run.horizon, as_day(since, "since"))
        if url := store or existing_store_for(source):
            earliest = min(table["index_admit"], default=date.max)
            with open_store(url, source, may_create=False) as opened:
                scores = history.recorded_scores(opened, earliest)
                with opened.using() as connection:
                    work = history.work_since(connection, earliest, study)
                    audit.record_command(connection, "wrote the returns to a file", table["patient_id"])
            table = with_risks_and_calls(table, cohort, scores, work)
            if scores.height and table.height and not table["last_risk"].count():
                log.warning(
                    "None of these patients has a score in the store. Check that the ids are those of the lists."
                )
        write_table(table, path)
    records.log.tell()
    return table
