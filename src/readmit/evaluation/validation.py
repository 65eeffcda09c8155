"""A saved model on another period or hospital: its forecasts, beside what became of the patients."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from readmit.core.arrays import Array
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.core.settings import Data
from readmit.core.settings_layers import Layer
from readmit.features.inputs import Rows
from readmit.ingest.source import Source
from readmit.scoring.new_data import source_for
from readmit.scoring.one_table import score_table
from readmit.scoring.saved import SavedModel
from readmit.scoring.score import Scores, score
from readmit.scoring.selection import where
from readmit.training.dataset import Dataset, followed_cohort, require_enough_patients, with_shift_settled
from readmit.training.folds import HeldOutPredictions

AGAINST = "against"
"""The name of the model in use, beside one that might replace it."""


@dataclass(frozen=True)
class Validation:
    """The predictions of a saved model, of its baselines and of any model `in_use`, all for the rows of `data`.

    Each has one test of all the rows, where a run has one for each fold.
    """

    data: Dataset
    scores: Scores
    tests: dict[str, list[HeldOutPredictions]]
    baseline_tests: dict[str, list[HeldOutPredictions]]
    in_use: SavedModel | None
    in_use_tests: dict[str, list[HeldOutPredictions]]

    @property
    def as_scored(self) -> Dataset:
        """The data with the inputs that the model was given, in which some blanks are taken as typical."""
        return replace(self.data, X=self.scores.features)

    @property
    def compared_with(self) -> dict[str, list[HeldOutPredictions]]:
        return self.in_use_tests | self.baseline_tests


def validate_on(data: Data, settings: Layer | None, saved: SavedModel, in_use: SavedModel | None) -> Validation:
    """Each model reads the data in its own way. If there are two, only the discharges that both score are judged."""
    theirs = _score_all(in_use, source_for(in_use, data, settings, may_narrow=True)) if in_use else None
    only = theirs.who if theirs and theirs.cohort else None
    dataset, scores = score_with_outcomes(saved, source_for(saved, data, settings, may_narrow=True), only)
    require_enough_patients(dataset)
    for model in filter(None, (saved, in_use)):
        _require_the_same_outcome(model, dataset)
    dataset.log.tell()
    if dataset.study.report.by_site:
        log.info("report.by_site is for `run`. Here nothing is trained, and each site is among the groups.")

    outcome, every_row = dataset.outcome, np.arange(len(scores))
    test = HeldOutPredictions.of(saved.model, Rows(scores.features, outcome), every_row, outcome, curves=scores.curves)
    in_use_tests = {AGAINST: [_on_the_same_rows(theirs, dataset)]} if theirs else {}
    baseline_tests = {
        name: [HeldOutPredictions.of(model, dataset.rows_with_comparisons, every_row, outcome)]
        for name, model in saved.baselines.items()
    }
    return Validation(dataset, scores, {saved.name: [test]}, baseline_tests, in_use, in_use_tests)


def score_with_outcomes(saved: SavedModel, source: Source, only: pl.DataFrame | None = None) -> tuple[Dataset, Scores]:
    """Scores the discharges that can be followed. `only` narrows them to these, by `patient_id` and `discharge`."""
    accept = source.study.feed.accept
    if not saved.from_records:
        subjects = source.subjects(with_outcome=True)
        scores = score_table(saved, subjects, accept, other_population=True)
        return Dataset.of_subjects(subjects, scores.recorded, source.study), scores
    records = source.records()
    study = with_shift_settled(source.study, records)
    exclusions = {}
    if only is not None:
        is_among_them = pl.struct("patient_id", "discharge").is_in(only.to_struct().implode())
        exclusions["Not scored by the other model"] = ~is_among_them
    cohort = followed_cohort(records, study, saved.spec, exclusions, saved.schema.cohort["where"])
    followed = where(pl.col("_episode").is_in(cohort.indexes["_episode"].implode()))
    scores = score(saved, records, select=followed, accept=accept, other_population=True)
    return Dataset.of_cohort(records, cohort, scores.recorded, study), scores


def _score_all(saved: SavedModel, source: Source) -> Scores:
    accept = source.study.feed.accept
    if not saved.from_records:
        return score_table(saved, source.subjects(with_outcome=True), accept, other_population=True)
    return score(saved, source.records(), accept=accept, other_population=True)


def _require_the_same_outcome(saved: SavedModel, data: Dataset) -> None:
    if saved.schema.is_yes_no != data.is_yes_no:
        raise InputError(
            "A yes/no outcome and one with times cannot be set against each other. Use models and data of one kind."
        )
    if data.is_yes_no and saved.horizon != data.study.run.horizon:
        raise InputError("Two models of a yes/no outcome can be compared only if they have the same horizon.")


def _on_the_same_rows(theirs: Scores, data: Dataset) -> HeldOutPredictions:
    """Another model's predictions for this dataset's rows, at this dataset's horizon."""
    rows = _matching_rows(theirs, data)
    model = copy(theirs.saved.model).set_params(horizon=data.study.run.horizon)
    scored = Rows(theirs.features.for_models()[rows], data.outcome)
    return HeldOutPredictions.of(model, scored, np.arange(len(rows)), data.outcome, curves=theirs.curves[rows])


def _matching_rows(theirs: Scores, data: Dataset) -> Array:
    """For each of the dataset's rows, its place among the other model's scores."""
    if theirs.cohort:
        key = ["patient_id", "discharge"]
        places = theirs.who.with_row_index().unique(key, keep="last")
        return data.who.join(places, on=key, how="left", maintain_order="left")["index"].to_numpy()
    if theirs.who.equals(data.who) and set(theirs.recorded.table.columns) == set(data.X.table.columns):
        return np.arange(len(theirs))
    raise InputError("Two models of one table can be compared only if they have the same columns.")
