"""Standardised rates."""

import math
from pathlib import Path

import polars as pl

from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.settings import Data, Layer, merged
from readmit.evaluation.rates.discharges import counted_discharges
from readmit.evaluation.rates.review import review_rates
from readmit.ingest.source import find_source
from readmit.report.rates import write_rates
from readmit.runtime.outputs import new_folder, workspace, write_table


def rates(data: Data, by: str, out: str | Path, settings: Layer | None = None) -> pl.DataFrame:
    """Write risk-standardised readmission rates `by` a column, or by month, with their page. Returns the rates."""
    with new_folder(Path(out), "rates") as folder:
        source = find_source(data, merged(settings or {}, {"rates": {"by": by}}))
        if source.is_one_table():
            raise InputError("This is one table of subjects. Rates need records of admissions.")
        records = source.records(workspace(Path(out))[0])
        counted = counted_discharges(records, source.study)
        review = review_rates(counted, records)
        records.log.tell()
        write_table(review.table(), folder / "rates.csv")
        write_rates(review, folder)
    log.info("The overall rate is %s, of %s discharges.", f"{review.overall_rate:.1%}", f"{review.discharges:,}")
    if unrated := sum(math.isnan(each.standardised.value) for each in review.groups):
        log.info("Lines with no standardised rate, as they are small or would give a small count away: %d.", unrated)
    return review.table()
