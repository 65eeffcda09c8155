"""Where a command's work runs."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from readmit.core.errors import InputError
from readmit.runtime.outputs import workspace
from readmit.runtime.workers import Workers

FOR_TRAINING = ("readmit.training.train", "readmit.models.nets.tabular")


def workers_for(
    out: Path, scheduler: str | None, workers: int | None, imports: Sequence[str] = ()
) -> AbstractContextManager[Workers]:
    """The workers of a Dask `scheduler`, or so many processes here. Without either, there is one for each core."""
    if workers is not None and workers < 1:
        raise InputError("Give one worker or more, or leave `workers` out to have one for each core.")
    if scheduler is None:
        from readmit.runtime.processes import local_processes

        return local_processes(*workspace(out), workers, imports)
    if workers is not None:
        raise InputError("Give --scheduler for a cluster that is running, or --workers for processes here, not both.")
    from readmit.runtime.cluster import on_dask

    return on_dask(*workspace(out), scheduler)
