"""Reading records: `prepare` and `cohort`."""

from pathlib import Path

import polars as pl

from readmit.api._workers import workers_for
from readmit.cohort.attrition import stays_of
from readmit.core.log import log
from readmit.core.settings import Data
from readmit.core.settings_layers import Layer
from readmit.features.fitting import fit_spec
from readmit.ingest.source import find_source
from readmit.runtime.outputs import TABLES, new_file, write_table
from readmit.runtime.workers import IN_THIS_PROCESS, Workers
from readmit.training.dataset import Dataset, prepare_dataset, studied_cohort


def prepare(data: Data, settings: Layer | None = None) -> Dataset:
    """The cohort and its features. `X` and `y` on the result suit the `fit` of readmit's models.

    Examples:
        >>> stays = pl.DataFrame(
        ...     {"patient_id": "A", "admit": ["2020-01-01", "2020-01-15"], "discharge": ["2020-01-05", "2020-01-18"]}
        ... )
        >>> prepare({"admissions": stays}, {"cohort": {"end": "2020-01-31"}}).y.rows()
        [(10.0, 1), (13.0, 0)]
    """
    return prepared_by(data, settings, IN_THIS_PROCESS)


def write_cohort(
    data: Data,
    out: str | Path,
    settings: Layer | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
) -> Dataset:
    """Write the cohort and, beside it, any rows that were set aside."""
    out = Path(out)
    if not scheduler:
        workers = workers or 1
    with new_file(out, TABLES) as path, workers_for(out, scheduler, workers) as pool:
        prepared = prepared_by(data, settings, pool)
        write_table(prepared.table(), path)
        aside = out.with_name(f"{out.stem}-set-aside.csv")
        if prepared.log.set_aside.height or aside.exists():
            with new_file(aside, TABLES) as second:
                write_table(prepared.log.set_aside.sort("file", "row"), second)
            log.info("Rows set aside, with the reasons: %s", aside)
    return prepared


def explain_patient(data: Data, patient_id: str, settings: Layer | None = None) -> pl.DataFrame:
    """One patient's stays, and what the cohort rules made of each."""
    source = find_source(data, settings)
    records = source.records()
    return stays_of(studied_cohort(records, source.study, fit_spec(records, source.study.features)), patient_id)


def prepared_by(data: Data, settings: Layer | None, workers: Workers) -> Dataset:
    prepared = prepare_dataset(find_source(data, settings), workers)
    prepared.log.tell()
    return prepared
