"""`replicate`: the papers' experiments."""

from collections.abc import Sequence
from pathlib import Path

from readmit.api._workers import FOR_TRAINING, workers_for
from readmit.core.errors import InputError
from readmit.core.settings_layers import Layer, merged
from readmit.evaluation.replication import emaxsurv, smtlr
from readmit.evaluation.results import metrics_by_fold
from readmit.ingest.source import find_source
from readmit.report.replication import write_emaxsurv, write_smtlr
from readmit.runtime.outputs import new_folder, write_table


def replicate(
    paper: str,
    data: Sequence[str | Path],
    out: str | Path,
    settings: Layer | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
) -> Path:
    """Run the experiments of "emaxsurv" or "smtlr" on `data`, and return the path of their report."""
    if paper not in ("emaxsurv", "smtlr") or not data or (paper == "smtlr" and len(data) > 1):
        raise InputError("Replicate emaxsurv on one data set or more, or smtlr on one.")
    protocol = emaxsurv.PROTOCOL if paper == "emaxsurv" else smtlr.PROTOCOL
    sources = [find_source(each, merged(protocol, settings or {})) for each in data]
    if any(source.study.table.positive for source in sources):
        raise InputError("The papers' experiments need times, which a yes/no outcome lacks. Use `readmit run`.")
    with new_folder(Path(out), "replicate") as folder, workers_for(Path(out), scheduler, workers, FOR_TRAINING) as pool:
        if paper == "emaxsurv":
            experiments = emaxsurv.replicate(sources, pool)
            write_emaxsurv(experiments, folder)
            tests = {f"{each.title}: {setup}": folds for each in experiments for setup, folds in each.tests.items()}
        else:
            replication = smtlr.replicate(sources[0], pool)
            write_smtlr(replication, folder)
            tests = {smtlr.ENTRIES[name].spec: folds for name, folds in replication.tests.items()}
        write_table(metrics_by_fold(tests), folder / "metrics.csv")
    return Path(out) / "report.html"
