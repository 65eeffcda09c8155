"""`run` and `demo`. Their helper processes start first, and import their libraries while this one does."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from readmit.api._workers import FOR_TRAINING, workers_for
from readmit.core.settings import Data, Device
from readmit.core.settings_layers import Layer, merged
from readmit.runtime.outputs import new_folder

if TYPE_CHECKING:
    from readmit.api._train import Run

DEMO_PATIENTS = 4000


def run(
    data: Data,
    out: str | Path,
    *,
    models: str | Sequence[Any] | None = None,
    folds: int | None = None,
    seed: int | None = None,
    horizon: float | None = None,
    settings: Layer | None = None,
    device: Device | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
) -> "Run":
    """Cross-validate models on `data`, and write the report, the figures and the best model to `out`.

    Args:
        data: A folder, a study.toml, one table or a database's URL. Or pandas or Polars frames, as in
            `{"admissions": stays, "events": codes}`, or one frame with `time` and `event`. For a frame with a yes/no
            outcome, give the settings `{"table": {"event": "readmitted", "positive": "yes"}}`.
        out: The folder to write.
        models: Their names, and any estimators of your own. Those are compared, but never saved.
        folds: How many folds of patients. By default, 5.
        seed: It fixes the folds and the training.
        horizon: In days after the discharge. By default, 30.
        settings: Shaped like study.toml, which they override: `{"cohort": {"end": "2021-12-31"}}`.
        device: Where networks train: "auto", "cpu" or "cuda".
        scheduler: The address of a Dask scheduler to run on.
        workers: How many processes to run in. By default, one for each core, up to eight.
    """
    names, estimators = _names_and_estimators(models)
    options = {"models": names, "folds": folds, "seed": seed, "horizon": horizon, "device": device}
    with new_folder(Path(out), "run") as folder, workers_for(Path(out), scheduler, workers, FOR_TRAINING) as pool:
        from readmit.api._cohort import prepared_by
        from readmit.api._train import run_on

        dataset = prepared_by(data, merged(settings or {}, {"run": options}), pool)
        return run_on(dataset, folder, Path(out), pool, estimators)


def _names_and_estimators(models: str | Sequence[Any] | None) -> tuple[str | Sequence[str] | None, list[Any]]:
    """The user's own estimators are never saved, so Cox is added if there is nothing else."""
    if isinstance(models, str) or not models:
        return models, []
    names = [each for each in models if isinstance(each, str)]
    estimators = [each for each in models if not isinstance(each, str)]
    return names or ["cox"], estimators


def demo(out: str | Path, patients: int = DEMO_PATIENTS) -> "Run":
    """A run on a simulated hospital, whose records are kept in the run's `records` folder.

    They name a store, in the user's data folder, that holds some weeks of simulated calls.
    """
    with new_folder(Path(out), "demo") as folder, workers_for(Path(out), None, None, FOR_TRAINING) as pool:
        from readmit.api._cohort import prepare
        from readmit.api._simulate import add_a_programme, write_records
        from readmit.api._train import run_on
        from readmit.simulation import simulate_hospital
        from readmit.simulation.extract import with_contacts

        (folder / "records").mkdir()
        write_records(with_contacts(simulate_hospital(patients).tables), folder / "records", "csv")
        data = prepare(folder / "records")
        done = run_on(replace(data, study=data.study.with_settings({"data": "records"})), folder, Path(out), pool)
        add_a_programme(done.model.saved, folder / "records", Path(out))
        return done
