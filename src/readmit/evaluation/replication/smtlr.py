"""Tables 1 to 3, Figures 6 and 7, and the three claims of Davis and Greiner (2024)."""

from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit import metrics
from readmit.core import privacy
from readmit.core.arrays import READMITTED, Array
from readmit.core.errors import InputError
from readmit.core.privacy import Count
from readmit.core.records import Records
from readmit.core.settings import Study
from readmit.evaluation.describe import Population, describe
from readmit.ingest.source import Source
from readmit.metrics.intervals import Estimate
from readmit.models import make_model
from readmit.runtime.workers import Workers
from readmit.training.crossval import cross_validate
from readmit.training.dataset import Dataset, from_records, require_enough_patients, with_shift_settled
from readmit.training.folds import HeldOutPredictions, Job, make_folds

PROTOCOL = {"cohort": {"rules": "smtlr", "index": "random", "exclude": ["newborn", "psychiatric"]}}
CLINICAL = ("sex", "age", "disposition", "length_of_stay", "emergency", "charlson", "ed_visits", "lace")
PATIENCE = 20


class Entry(NamedTuple):
    """A cell of the paper's Table 2, with its figures from Alberta: AUROC, then concordance, IBS and L1-PO."""

    title: str
    inputs: str
    spec: str
    published: tuple[float, ...]


ENTRIES = {
    "lace": Entry("Logistic regression", "LACE", "lace", (0.6587,)),
    "xgboost": Entry("XGBoost", "Clinical", "xgboost", (0.7546,)),
    "cox": Entry("Cox", "Clinical", "cox", (0.6585, 0.6652, 0.1526, 1425.9)),
    "dnn clinical": Entry("DNN", "Clinical", "dnn:inputs=clinical", (0.7147,)),
    "dnn sequence random": Entry("DNN", "Sequence", "dnn:inputs=sequence:embeddings=random", (0.7787,)),
    "dnn both random": Entry("DNN", "Both", "dnn:embeddings=random", (0.7969,)),
    "dnn sequence": Entry("DNN, Word2Vec", "Sequence", "dnn:inputs=sequence", (0.8114,)),
    "dnn both": Entry("DNN, Word2Vec", "Both", "dnn", (0.8174,)),
    "mtlr clinical": Entry("N-MTLR", "Clinical", "nmtlr", (0.7348, 0.6937, 0.1514, 1183.3)),
    "mtlr sequence random": Entry("N-MTLR", "Sequence", "smtlr:inputs=sequence:embeddings=random", (0.8392,)),
    "mtlr both random": Entry("N-MTLR", "Both", "smtlr:embeddings=random", (0.8405,)),
    "mtlr sequence": Entry("N-MTLR, Word2Vec", "Sequence", "smtlr:inputs=sequence", (0.8460, 0.7458, 0.1319, 1108.5)),
    "mtlr both": Entry("N-MTLR, Word2Vec", "Both", "smtlr", (0.8467, 0.7504, 0.1313, 1105.0)),
}

# Each claim, and the pairs in which it expects the first to have the higher AUROC.
CLAIMS = {
    "A survival target predicts readmission at the horizon better than a yes/no label": [
        (f"mtlr {inputs}", f"dnn {inputs}") for inputs in ("clinical", "sequence", "both")
    ],
    "S-MTLR learns from the sequence what clinical features do not show": [
        ("mtlr both", other) for other in ("lace", "xgboost", "mtlr clinical")
    ],
    "A Word2Vec start does better than a random one": [
        (f"{head} {inputs}", f"{head} {inputs} random") for head in ("dnn", "mtlr") for inputs in ("sequence", "both")
    ],
}


class Comparison(NamedTuple):
    first: Entry
    second: Entry
    difference: float
    p: float


class Claim(NamedTuple):
    text: str
    comparisons: list[Comparison]

    @property
    def verdict(self) -> str:
        """As in the paper: fold-wise paired t-tests at p < 0.05, with no allowance for their number."""
        clear = [each.difference > 0 for each in self.comparisons if each.p < 0.05]
        if not clear:
            return "Not shown"
        if all(clear):
            return "Supported" if len(clear) == len(self.comparisons) else "Partly supported"
        return "Mixed" if any(clear) else "Contradicted"


class Histogram(NamedTuple):
    """A bar that would stand for a few patients has no height, and the others are then rounded."""

    edges: Array
    heights: list[int]

    @classmethod
    def of(cls, days: Array, patient: Array) -> "Histogram":
        span = privacy.span(pl.Series(days), patient)
        edges = np.linspace(0, span[1] if span else 1, int(np.clip(len(days) // 50, 3, 30)) + 1)
        bar = np.searchsorted(edges[1:-1], days, side="right")
        counts = privacy.publish([Count.of(patient[bar == i]) for i in range(len(edges) - 1)])
        return cls(edges, [count.number or 0 for count in counts])


@dataclass(frozen=True)
class Replication:
    study: Study
    end: date | None
    population: Population
    times: dict[str, Histogram]
    tests: dict[str, list[HeldOutPredictions]]
    by_fold: dict[str, dict[str, list[float]]]
    claims: list[Claim]

    def across_folds(self, name: str, metric: str) -> Estimate:
        """The mean, and one standard deviation on each side of it."""
        known = [value for value in self.by_fold[name][metric] if not np.isnan(value)]
        mean, deviation = (float(np.mean(known)), float(np.std(known, ddof=1))) if len(known) > 1 else (np.nan, np.nan)
        return Estimate(mean, mean - deviation, mean + deviation)


def prepare(source: Source, workers: Workers) -> Dataset:
    """The paper's cohort and clinical features."""
    records = source.records(workers)
    if records.events is None:
        raise InputError("The S-MTLR study needs coded events. Give a folder of records with an `events` table.")
    # The paper knew only of deaths in hospital. Anyone who died at home counts as never readmitted.
    records = replace(records, patients=records.patients.with_columns(death_date=pl.lit(None, pl.Date)))
    data = from_records(records, _with_periods(source.study, records), workers)
    return replace(data, X=data.X.drop([name for name in data.X.table.columns if name not in CLINICAL]))


def replicate(source: Source, workers: Workers) -> Replication:
    data = prepare(source, workers)
    data.log.tell()
    require_enough_patients(data)
    horizon = data.study.run.horizon
    tests = {name: result.tests for name, result in cross_validate(_jobs(data), workers).items()}
    by_fold = {name: _metrics_by_fold(each, horizon) for name, each in tests.items()}
    claims = [
        Claim(text, [_compared(first, second, by_fold) for first, second in pairs]) for text, pairs in CLAIMS.items()
    ]
    case = data.outcome.cases(horizon)
    population = describe(data.X, {"Not readmitted": ~case, "Readmitted": case})
    back = data.outcome.event == READMITTED
    panels = {"Time to readmission": back, "Time to censoring": ~back}
    times = {title: Histogram.of(data.outcome.time[rows], data.X.patient[rows]) for title, rows in panels.items()}
    return Replication(data.study, data.end, population, times, tests, by_fold, claims)


def _jobs(data: Dataset) -> dict[str, Job]:
    """As in the paper, the networks stop late, and their Word2Vec learns only from before the index period."""
    study, start = data.study, data.study.cohort.index_from
    network = {"patience": PATIENCE} | ({"embeddings_before": str(start)} if start else {})
    settings = study.models | {name: network | study.models.get(name, {}) for name in ("dnn", "nmtlr", "smtlr")}
    folds = make_folds(data.rows, study.run, with_validation=True)
    return {
        name: Job(make_model(entry.spec, settings, **study.run.for_models), data.rows, folds, whole_range=True)
        for name, entry in ENTRIES.items()
    }


def _metrics_by_fold(tests: list[HeldOutPredictions], horizon: float) -> dict[str, list[float]]:
    by_fold: dict[str, list[float]] = {}
    for test in tests:
        for metric, value in test.metrics().items():
            by_fold.setdefault(metric.removesuffix(f"_{horizon:g}"), []).append(value)
    return by_fold


def _compared(first: str, second: str, by_fold: dict[str, dict[str, list[float]]]) -> Comparison:
    ours, theirs = by_fold[first]["auroc"], by_fold[second]["auroc"]
    differences = np.subtract(ours, theirs)
    known = differences[~np.isnan(differences)]
    mean = float(known.mean()) if len(known) else np.nan
    return Comparison(ENTRIES[first], ENTRIES[second], mean, metrics.paired_t_test(ours, theirs))


def _with_periods(study: Study, records: Records) -> Study:
    """History, index and follow-up periods in the paper's 4:2:1, as far as the settings leave them open."""
    if (study := with_shift_settled(study, records)).cohort.shifted_dates:
        return study
    assert records.events is not None
    admitted = records.admissions["admit"].dt.date()
    # Not the very first date: a few old diagnoses would stretch the history period.
    days = pl.concat([admitted.to_frame("date").lazy(), records.events.select("date")]).group_by("date").len()
    first: date = days.sort("date").filter(pl.col("len").cum_sum() > pl.col("len").sum() // 1000).collect()["date"][0]
    last: date = study.cohort.end or admitted.sort()[-1]
    periods = {"index_from": first + (last - first) * 4 // 7, "index_to": first + (last - first) * 6 // 7}
    return study.with_settings({"cohort": periods | study.cohort.model_dump(include=set(periods), exclude_none=True)})
