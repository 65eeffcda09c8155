"""`rates`: risk-standardised readmission rates."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from readmit.core.log import log
from readmit.core.settings import Data
from readmit.core.settings_layers import Layer, merged
from readmit.evaluation.rates.discharges import counted_discharges
from readmit.evaluation.rates.review import review_rates
from readmit.ingest.source import find_source
from readmit.report.rates import headline, write_rates
from readmit.runtime.outputs import new_folder, workspace, write_table
from readmit.runtime.workers import Workers


def rates(data: Data, by: str, out: str | Path, settings: Layer | None = None) -> pl.DataFrame:
    """Write risk-standardised readmission rates `by` a column, or by month, with their page. Returns the rates."""
    with new_folder(Path(out), "rates") as folder:
        source = find_source(data, merged(settings or {}, {"rates": {"by": by}}))
        records = source.records(Workers(*workspace(Path(out))))
        counted = counted_discharges(records, source.study)
        review = review_rates(counted, records)
        if review.left_out:  # The number of rows read is a total too, and could give a withheld count away.
            records.log.note(
                "Rows of admissions set aside as unreadable, repeated or cancelled", records.rows_set_aside
            )
            replace(records.log, rows_read={}).tell()
        else:
            records.log.tell()
        write_table(review.table(), folder / "rates.csv")
        write_rates(review, folder)
    log.info("The overall rate is %s, of %s discharges.", f"{review.overall_rate:.1%}", f"{review.discharges:,}")
    log.info("%s", headline(review).sentence)
    return review.table()
