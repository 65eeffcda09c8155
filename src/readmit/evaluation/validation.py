"""A saved model on another period or hospital: its scores, beside what became of the patients."""

import polars as pl

from readmit.core.records import Subjects
from readmit.core.values import normalise_name
from readmit.features.blocks.own import own_column
from readmit.ingest.source import Source
from readmit.scoring.new_data import read
from readmit.scoring.saved import SavedModel
from readmit.scoring.score import Scores, score
from readmit.scoring.selection import where
from readmit.training.dataset import Dataset, followed_cohort, with_shift_settled


def score_with_outcomes(saved: SavedModel, source: Source) -> tuple[Dataset, Scores]:
    records, study = read(source, with_outcome=True), source.study
    if isinstance(records, Subjects):
        scores = score(saved, records, accept=study.feed.accept, other_population=True)
        return Dataset.of_subjects(records, scores.recorded, study), scores
    study = with_shift_settled(study, records)
    cohort = followed_cohort(records, study)
    indexes = cohort.indexes
    followed = where(pl.col("_episode").is_in(indexes["_episode"].implode()))
    scores = score(saved, records, select=followed, accept=study.feed.accept, other_population=True)
    # A subgroup may be a column that training never had.
    people = indexes.select("patient_id").join(records.patients, on="patient_id", how="left", maintain_order="left")
    wanted = set(map(normalise_name, study.report.subgroups)) - set(map(normalise_name, scores.features.table.columns))
    new = [
        own_column(indexes, people, [name])
        for name in {*indexes.columns, *people.columns}
        if normalise_name(name) in wanted
    ]
    return Dataset.of_cohort(
        records, cohort, scores.recorded, study, [each for each in new if each is not None]
    ), scores
