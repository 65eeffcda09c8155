"""A saved model on another period or hospital."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.settings import Data, Layer
from readmit.evaluation.comparisons import recorded_score_metrics
from readmit.evaluation.evidence import meaningful
from readmit.evaluation.margins import EVENTS_TO_RECOMMEND
from readmit.evaluation.review import AGAINST, Review, review_validation
from readmit.evaluation.validation import on_the_same_rows, score_other, score_with_outcomes
from readmit.report.validation import write_report
from readmit.runtime.outputs import new_folder, write_table
from readmit.scoring.folder import load_model, save_model
from readmit.scoring.new_data import source_for
from readmit.scoring.saved import SavedModel
from readmit.training.crossval import metrics_table
from readmit.training.dataset import Dataset, require_enough_patients
from readmit.training.folds import HeldOutPredictions
from readmit.training.predictions import predictions_table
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
        saved, in_use = load_model(run), load_model(against) if against else None
        other = score_other(in_use, source_for(in_use, data, settings, may_narrow=True)) if in_use else None
        only = other.who if other and other.cohort else None
        dataset, scores = score_with_outcomes(saved, source_for(saved, data, settings, may_narrow=True), only)
        require_enough_patients(dataset)
        for model in filter(None, (saved, in_use)):
            _require_the_same_outcome(model, dataset)
        dataset.log.tell()
        if dataset.study.report.by_site:
            log.info("report.by_site is for `run`. Here nothing is trained, and each site is among the groups.")
        as_scored = replace(dataset, X=scores.features)
        every_row = np.arange(len(scores))
        test = HeldOutPredictions.of(saved.model, as_scored.rows, every_row, dataset.outcome, curves=scores.curves)
        tests = {saved.name: [test]}
        in_use_tests = {AGAINST: [on_the_same_rows(other, dataset)]} if other else {}
        baselines = in_use_tests | {
            name: [HeldOutPredictions.of(model, dataset.rows_with_comparisons, every_row, dataset.outcome)]
            for name, model in saved.baselines.items()
        }
        review = review_validation(dataset, scores, test, baselines, recalibrate, in_use)
        _tell_of(review)
        if recalibrate:
            _require_events_to_recalibrate(review)
            save_model(recalibrated(saved, as_scored), folder / "model")
        table = pl.concat([metrics_table(tests | in_use_tests), recorded_score_metrics(dataset, [test])])
        table = meaningful(table, dataset)
        write_table(predictions_table(dataset, tests, baselines), folder / "predictions.parquet")
        write_table(table, folder / "metrics.csv")
        write_table(dataset.log.set_aside.sort("file", "row"), folder / "set-aside.csv")
        write_report(review, folder)
    return table


def _require_the_same_outcome(saved: SavedModel, data: Dataset) -> None:
    if saved.schema.is_yes_no != data.is_yes_no:
        raise InputError(
            "A yes/no outcome and one with times cannot be set against each other. Use models and data of one kind."
        )
    if data.is_yes_no and saved.horizon != data.study.run.horizon:
        raise InputError("Two models of a yes/no outcome can be compared only if they have the same horizon.")


def _tell_of(review: Review) -> None:
    assert review.drift
    for change in review.drift.feed:
        log.info("%s", change)
    if review.drift.overlaps:
        log.info("These discharges overlap the training period. For the same hospital, the figures are too kind.")


def _require_events_to_recalibrate(review: Review) -> None:
    if (review.evidence.overall.cases.number or 0) < EVENTS_TO_RECOMMEND or math.isnan(review.evidence.rate.value):
        raise InputError(
            f"Recalibrating needs follow-up to the horizon, and {EVENTS_TO_RECOMMEND} events by then. With fewer, "
            "chance would move the risks more than it mends them. Add data, or leave out --recalibrate."
        )
