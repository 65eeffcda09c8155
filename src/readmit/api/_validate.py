"""`validate`: a saved model on another period or hospital."""

import math
from pathlib import Path

import polars as pl

from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.settings import Data
from readmit.core.settings_layers import Layer
from readmit.evaluation.assessment import assess
from readmit.evaluation.margins import EVENTS_TO_RECOMMEND
from readmit.evaluation.results import metrics_table, predictions_table
from readmit.evaluation.review import Review, review_validation
from readmit.evaluation.validation import validate_on
from readmit.report.validation import write_report
from readmit.runtime.outputs import new_folder, write_table
from readmit.scoring.saved import load_model, save_model
from readmit.training.saving import recalibrated


def validate(
    run: str | Path,
    data: Data,
    out: str | Path,
    recalibrate: bool = False,
    settings: Layer | None = None,
    against: str | Path | None = None,
) -> pl.DataFrame:
    """Report on a saved model, unchanged, in another period or hospital. Returns the rows of `metrics.csv`.

    With `recalibrate`, `out` also gets a model whose risks are set right for this data. `against` is the run of the
    model in use: both are then judged on the same discharges, and the report says whether to replace it.
    The settings `cohort.where`, `index_from` and `index_to` narrow the discharges that are judged.
    """
    if any(Path(each).resolve().is_relative_to(Path(out).resolve()) for each in filter(None, (run, against))):
        raise InputError(f"{out} holds the model that is being validated. Choose another folder.")
    with new_folder(Path(out), "validate") as folder:
        saved = load_model(run)
        in_use = load_model(against) if against else None
        validation = validate_on(data, settings, saved, in_use)
        dataset, models = validation.data, validation.tests
        review = review_validation(validation, recalibrate)
        _tell_of_drift(review)
        if recalibrate:
            _require_events_to_recalibrate(review)
            save_model(recalibrated(saved, validation.as_scored), folder / "model")
        metrics = metrics_table(dataset, models | validation.in_use_tests, saved.name)
        write_table(metrics, folder / "metrics.csv")
        write_table(predictions_table(dataset, models, validation.compared_with), folder / "predictions.parquet")
        write_table(dataset.log.set_aside.sort("file", "row"), folder / "set-aside.csv")
        write_report(review, assess(review), folder)
    return metrics


def _tell_of_drift(review: Review) -> None:
    assert review.drift
    for change in review.drift.feed:
        log.info("%s", change)
    if review.drift.overlaps:
        log.info("These discharges overlap the training period. For the same hospital, the figures are too kind.")


def _require_events_to_recalibrate(review: Review) -> None:
    cases = review.evidence.overall.cases.number or 0
    if cases < EVENTS_TO_RECOMMEND or math.isnan(review.evidence.rate.value):
        raise InputError(
            f"Recalibrating needs follow-up to the horizon, and {EVENTS_TO_RECOMMEND} events by then. With fewer, "
            "chance would move the risks more than it mends them. Add data, or leave out --recalibrate."
        )
