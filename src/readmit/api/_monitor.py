"""`monitor`: whether the model in use still holds."""

from pathlib import Path

from readmit.api._predict import load_for_records
from readmit.care.store import history
from readmit.care.store.opening import open_programme
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.settings import Data
from readmit.core.settings_layers import Layer
from readmit.evaluation.programme.discharges import programme_discharges
from readmit.evaluation.programme.monitor import Monitoring, monitoring
from readmit.report.monitor import MISSING, what_to_do, write_monitor
from readmit.runtime.outputs import new_folder, write_table
from readmit.scoring.new_data import source_for


def monitor(
    run: str | Path, data: Data, out: str | Path, store: str | None = None, settings: Layer | None = None
) -> Monitoring:
    """Write how the scores that the store recorded for this model compare with what the records show since."""
    with new_folder(Path(out), "monitor") as folder:
        saved = load_for_records(run)
        source = source_for(saved, data, settings)
        study = source.study
        with open_programme(store, source, saved.id) as opened:
            with opened.using() as connection:
                span = history.span_of(connection, study)
                work = history.work_since(connection, span.earliest, study)
            scores = history.recorded_scores(opened, span.earliest, saved.id)
        records = source.records()
        result = monitoring(saved, programme_discharges(saved, records, study, settings, span), scores, work)
        if result.finding.reason == "patients missing":
            raise InputError(f"These records lack many of the patients who were scored. {MISSING}")
        write_table(result.table(), folder / "monitor.csv")
        write_monitor(result, study.simulated, folder)
    records.log.tell()
    headline = what_to_do(result)
    log.info("%s", f"{headline.sentence} {headline.more}".strip())
    return result
