"""The daily list beside XGBoost, on simulated hospitals: python daily.py [additive] [interacting] [noise].

Each model is trained on 30,000 patients and tried on 100,000 others. The peer's depth and rounds are chosen on a fifth
of the training patients, and it is then trained on them all. `noise` replaces the measurements with random numbers.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from peers import DailyWindowedCounts, WindowedCounts

import readmit
from readmit import metrics
from readmit.evaluation.validation import score_with_outcomes
from readmit.features.inputs import Rows
from readmit.models.landmarks import at_home as days_at_home
from readmit.scoring.new_data import source_for
from readmit.training.daily import JUDGED_DAYS, DailyPredictions
from readmit.training.folds import make_folds

QUICK = {"report": {"later_period": False, "without_weather": False}}
NOISE_TESTS = 20


def hospitals(folder, mechanism):
    for name, patients, seed in (("train", 30_000, 0), ("test", 100_000, 1)):
        readmit.simulate(folder / name, patients, seed, mechanism=mechanism, format="parquet")


def ours(folder):
    """The ensemble's predictions for each judged day, and the rows that they are for."""
    saved = readmit.run(folder / "train", folder / "run", models="ensemble", settings=QUICK).model.saved
    data, scores = score_with_outcomes(saved, source_for(saved, folder / "test"))
    rows = Rows(scores.features.for_models(), data.outcome)
    return DailyPredictions.of(saved.model, rows, most=len(scores)), rows


def on_days(rows, days):
    row, days_home = days_at_home(rows, days)
    inputs, outcome = rows.take(row).after(days_home)
    return Rows(replace(inputs.at_discharge(), table=inputs.table.with_columns(days_home=days_home)), outcome)


def trained_peer(peer, data, rows_of):
    held = make_folds(data.rows, data.study.run, with_validation=True)[0].validation
    others = np.setdiff1d(np.arange(len(data.X)), held)
    peer.fit(*rows_of(data.rows.take(others)), validation=rows_of(data.rows.take(held)))
    return peer.fit(*rows_of(data.rows), tuned=peer.tuned_)


def compare(folder, mechanism):
    def one_day_a_week(rows):
        return on_days(rows, random.integers([1, 8, 15, 22], [8, 15, 22, 31], (len(rows.inputs), 4)))

    hospitals(folder, mechanism)
    predictions, test = ours(folder)
    data, random = readmit.prepare(folder / "train"), np.random.default_rng(0)
    at_discharge = trained_peer(WindowedCounts(), data, lambda rows: rows)
    daily = trained_peer(DailyWindowedCounts(), data, one_day_a_week)
    print(f"\n{mechanism}, days at home | AUROC | frozen | peer | lead | O/E | slope | peer's O/E")
    for day in JUDGED_DAYS:
        at_home, rows = (
            predictions.take(predictions.days_home == day),
            on_days(test, np.full((len(test.inputs), 1), day)),
        )
        risk = (daily if day else at_discharge).predict_risk(rows.inputs)
        auroc, frozen = (metrics.auroc(*at_home.outcome, each) for each in (at_home.risk, at_home.frozen))
        peer = metrics.auroc(*rows.outcome, risk)
        calibration = [
            each(*at_home.outcome, at_home.risk) for each in (metrics.observed_expected, metrics.calibration_slope)
        ]
        figures = (auroc, frozen, peer, auroc - peer, *calibration, metrics.observed_expected(*rows.outcome, risk))
        print(day, *(f"{figure:.4f}" for figure in figures), sep=" | ", flush=True)


def noise(folder):
    def aurocs():
        predictions, _ = ours(folder)
        at_home = (predictions.take(predictions.days_home == day) for day in JUDGED_DAYS)
        return np.array([metrics.auroc(*each.outcome, each.risk) for each in at_home])

    hospitals(folder, "additive")
    random = np.random.default_rng(0)
    for name in ("train", "test"):
        # On the days of the stays, and on days drawn from the whole period. Days near a stay would foretell it.
        stays = pl.read_parquet(folder / name / "admissions.parquet").drop_nulls("discharge")
        period = pl.date_range(stays["admit"].min(), stays["admit"].max(), eager=True)
        thrice = pl.concat([stays.select("patient_id").unique(maintain_order=True)] * 3)
        any_day = thrice.with_columns(date=period.sample(thrice.height, with_replacement=True, seed=0))
        days = pl.concat([any_day, *(stays.select("patient_id", date=day) for day in ("admit", "discharge"))])
        rows = days.join(pl.DataFrame({"code": [f"TEST{i}" for i in range(NOISE_TESTS)]}), how="cross")
        rows.with_columns(value=random.lognormal(0, 0.5, rows.height)).write_parquet(
            folder / name / "measurements.parquet"
        )
    with_noise = aurocs()
    for name in ("train", "test"):
        (folder / name / "measurements.parquet").unlink()
    without = aurocs()
    print("\nnoise, days at home | AUROC without measurements | with noise | change")
    for row in zip(JUDGED_DAYS, without, with_noise, with_noise - without, strict=True):
        print(row[0], *(f"{figure:.4f}" for figure in row[1:]), sep=" | ")


if __name__ == "__main__":
    for job in sys.argv[1:] or ("additive", "interacting", "noise"):
        with tempfile.TemporaryDirectory() as scratch:
            noise(Path(scratch)) if job == "noise" else compare(Path(scratch), job)
