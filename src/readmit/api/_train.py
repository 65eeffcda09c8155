"""From a dataset to a finished run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

import polars as pl

from readmit.api._predict import Forecaster
from readmit.core.log import log
from readmit.evaluation.acting import Capacity
from readmit.evaluation.assessment import assess
from readmit.evaluation.results import metrics_table, predictions_table
from readmit.evaluation.review import review_run
from readmit.models.outside import named_estimators
from readmit.report.validation import write_report
from readmit.runtime.outputs import write_table
from readmit.runtime.workers import Workers
from readmit.scoring.saved import save_model
from readmit.training.audit import audit
from readmit.training.dataset import Dataset
from readmit.training.saving import saved_model, where_for_scoring
from readmit.training.train import pick_models, train


@dataclass(frozen=True)
class Run:
    """A finished run. Its tables are also files in `folder`."""

    folder: Path
    model: Forecaster
    metrics: pl.DataFrame
    predictions: pl.DataFrame
    cohort: pl.DataFrame

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def summary(self) -> pl.DataFrame:
        """Each model's mean over the folds, a column for each metric."""
        return self.metrics.pivot("metric", index="model", values="value", aggregate_function="mean")

    def headlines(self) -> pl.DataFrame:
        """The columns of `summary` that are most often wanted."""
        overall = "brier_.*" if self.model.saved.schema.is_yes_no else "concordance|ibs"
        return self.summary().select("model", f"^({overall}|auroc_.*|observed_expected_.*)$")

    def __repr__(self) -> str:
        return f"Run({self.folder}, with {self.model.name} saved, on {self.cohort.height:,} rows)"

    def _repr_html_(self) -> str:
        table = self.headlines().with_columns(pl.col(pl.Float64).round(3))
        return (
            f"<p>Saved: <b>{escape(self.model.name)}</b>. Report: {escape(str(self.report))}</p>{table._repr_html_()}"
        )


def run_on(data: Dataset, folder: Path, out: Path, workers: Workers, estimators: Sequence[Any] = ()) -> Run:
    """Trains on the dataset, and writes everything to `folder`, which takes the name `out` once it is whole."""
    _check_before_training(data)
    models = pick_models(data)
    findings = audit(data)
    as_run = {"run": {"models": list(models)}, "cohort": {"end": data.end}}
    data = replace(data, study=data.study.with_settings(as_run))
    outside = named_estimators(estimators, data.study.run.horizon, taken=models)
    trained = train(data, models, workers, outside)
    saved = save_model(saved_model(trained, data), folder / "model")
    run = Run(
        out,
        Forecaster(saved),
        metrics=metrics_table(data, trained.tests, trained.chosen),
        predictions=predictions_table(data, trained.tests, trained.baseline_tests),
        cohort=data.table(),
    )
    _write_tables(run, data, folder)
    log.info("Writing the report")
    review = review_run(data, trained, saved, findings)
    write_report(review, assess(review), folder)
    return run


def _check_before_training(data: Dataset) -> None:
    """Says how large the data is, and stops at a setting that would otherwise fail only after the training."""
    log.info("%s rows of %s patients", f"{len(data.X):,}", f"{data.patients:,}")
    if better := data.better_horizon:
        log.info("A horizon of %g is too early for this data. Try --horizon %g.", data.study.run.horizon, better)
    where_for_scoring(data.study.cohort.where, data.origin.schema)  # Refuses a filter that cannot be saved.
    Capacity.of(data)  # Refuses more calls than there are discharges.


def _write_tables(run: Run, data: Dataset, folder: Path) -> None:
    write_table(run.metrics, folder / "metrics.csv")
    write_table(run.predictions, folder / "predictions.parquet")
    write_table(run.cohort, folder / "cohort.parquet")
    write_table(data.log.set_aside.sort("file", "row"), folder / "set-aside.csv")
    write_table(data.log.accounts(), folder / "files.csv")
    (folder / "study.toml").write_text(data.study.toml(), encoding="utf-8")
