"""The default model on simulated hospitals: python ensemble.py [accuracy] [parts] [--seeds N].

`accuracy` trains it on 5,000 and 30,000 patients, tries it on 100,000 others, and shows its calibration.
`parts` leaves out each part in turn. Every figure is a mean over both mechanisms and the seeds.
"""

import argparse
import itertools
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np

import readmit
from readmit import metrics
from readmit.evaluation.validation import score_with_outcomes
from readmit.features.build import build_inputs
from readmit.features.inputs import Rows
from readmit.features.late_coding import uncoded
from readmit.models import Ensemble
from readmit.models.landmarks import at_home
from readmit.scoring.new_data import source_for
from readmit.training.dataset import followed_cohort, outcome_of

MECHANISMS, SIZES, TEST_PATIENTS = ("additive", "interacting"), (5000, 30_000), 100_000
QUICK = {"report": {"later_period": False, "without_weather": False}}
WITHOUT = {
    "nothing": ({}, {}),
    "the trees": ({"members": ["network"]}, {}),
    "the network": ({"members": ["trees"]}, {}),
    "the linear models' vote": ({}, {"readmit.models.ensemble.VOTES": {"cox": 1e-9, "trees": 2, "network": 2}}),
    "fading counts": (
        {},
        {"readmit.features.encoding.history.History._weight_by_age": np.ones((10_000, 4), np.float32)},
    ),
    "parents": ({}, {"readmit.features.encoding.history.MOST_PARENTS": 0}),
    "order": ({}, {"readmit.features.encoding.history.MOST_PAIRS": 0}),
    "days at home": ({"daily": False}, {}),
}


def hospital(folder, mechanism, patients, seed):
    path = folder / f"{mechanism}-{patients}-{seed}"
    if not path.exists():
        readmit.simulate(path, patients, seed, mechanism=mechanism, format="parquet")
    return path


def trainings(folder, patients, seeds):
    for mechanism, seed in itertools.product(MECHANISMS, range(seeds)):
        train = hospital(folder, mechanism, patients, 10 * (1 + SIZES.index(patients)) + seed)
        yield train, hospital(folder, mechanism, TEST_PATIENTS, 99)


def on_days(discharges, days):
    row, days_home = at_home(discharges, np.broadcast_to(days, (len(discharges.inputs), 1)))
    return discharges.take(row).after(days_home)


def aurocs(model, discharges):
    """At the discharge, and on a daily list, where each patient has been at home for 1 to 29 days."""
    listed = on_days(discharges, np.random.default_rng(0).integers(1, 30, (len(discharges.inputs), 1)))
    return [metrics.auroc(*rows.outcome, model.predict_risk(rows.inputs)) for rows in (discharges, listed)]


def calibration(model, discharges):
    """Observed over expected: overall, then in each fifth of risk from the lowest."""
    for day, is_coded in itertools.product((0, 7, 28), (True, False)):
        inputs, outcome = on_days(discharges, day)
        risk = model.predict_risk(inputs if is_coded else uncoded(inputs))
        groups = [np.arange(len(risk)), *np.array_split(np.argsort(risk), 5)]
        yield (day, is_coded), [metrics.observed_expected(*outcome.take(rows), risk[rows]) for rows in groups]


def accuracy(folder, seeds):
    ratios = defaultdict(list)
    print("\npatients | AUROC at discharge | on daily lists")
    for patients in SIZES:
        figures = []
        for train, test in trainings(folder, patients, seeds):
            saved = readmit.run(train, folder / "run", models="ensemble", settings=QUICK).model.saved
            data, scores = score_with_outcomes(saved, source_for(saved, test))
            discharges = Rows(scores.features.for_models(), data.outcome)
            figures.append(aurocs(saved.model, discharges))
            if patients == max(SIZES):
                for key, row in calibration(saved.model, discharges):
                    ratios[key].append(row)
        print(patients, *(f"{auroc:.4f}" for auroc in np.mean(figures, 0)), sep=" | ", flush=True)
    print("\ndays at home | coded | observed / expected (lowest to highest run): overall | fifths from the lowest risk")
    for (day, is_coded), rows in ratios.items():
        cells = (f"{np.mean(each):.2f} ({min(each):.2f}-{max(each):.2f})" for each in zip(*rows, strict=True))
        print(day, is_coded, *cells, sep=" | ")


def parts(folder, seeds):
    """Without the calibration, which hardly changes the order of patients."""
    for patients in SIZES:
        figures = defaultdict(list)
        for train, test in trainings(folder, patients, seeds):
            data, others = readmit.prepare(train), readmit.prepare(test)
            cohort = followed_cohort(others.origin, others.study, data.X.spec)
            discharges = Rows(build_inputs(others.origin, cohort, data.X.spec).for_models(), outcome_of(cohort))
            for name, (settings, patches) in WITHOUT.items():
                with ExitStack() as stack:
                    for target, value in patches.items():
                        stack.enter_context(patch(target, value))
                    figures[name].append(aurocs(Ensemble(**{"daily": True} | settings).fit(*data.rows), discharges))
        print(f"\n{patients:,} patients, without | change in AUROC at discharge | on daily lists")
        for name, each in list(figures.items())[1:]:
            change = np.mean(each, 0) - np.mean(figures["nothing"], 0)
            print(name, *(f"{figure:+.4f}" for figure in change), sep=" | ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*", default=["accuracy", "parts"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for job in options.jobs:
            {"accuracy": accuracy, "parts": parts}[job](Path(scratch), options.seeds)
