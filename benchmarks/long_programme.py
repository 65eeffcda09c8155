"""The simulated programme, at length: python long_programme.py [sqlite] [postgresql] [faults] [trials].

`sqlite` and `postgresql` run the state machine of tests/programme. `faults` puts back one fault at a time, and says
after how many steps the machine notices. `trials` runs trials with a known effect through the real lists.
"""

import argparse
import gc
import logging
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, nullcontext
from datetime import date
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

import readmit
from readmit.care import calls, causes, memory, programme, trial
from readmit.care.calls import CallForm
from readmit.care.store import Store, facts, opening
from readmit.evaluation.impact import follow_up, impact_of
from readmit.scoring.new_data import source_for

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from databases import postgresql_server
from helpers import QUICK
from programme.hospital import two_models
from programme.machine import Programme

STEPS = {"sqlite": 100_000, "postgresql": 10_000}
FAULTS = {
    "A death or an admission is forgotten": lambda: mock.patch.object(facts, "remember"),
    "An ED visit opens no task": lambda: mock.patch.dict(memory.WORDS, _without_ed_visits(), clear=True),
    "No answer loses a promise": lambda: mock.patch.object(memory.Case, "answers", property(lambda case: case.calls)),
    "Risks of two models are compared": lambda: mock.patch.object(causes, "_is_from", lambda *_: True),
    "A job without --store starts another": lambda: mock.patch.object(opening, "_stores_used_with", lambda keys: set()),
    "Records that end earlier are taken": lambda: mock.patch.multiple(
        programme, is_accepted=lambda *_: True, losses=lambda *_: []
    ),
}


def _without_ed_visits():
    return {cause: words for cause, words in memory.WORDS.items() if cause != "ed_visit"}


def play(runs, url, steps, first_seed, tally):
    batch = settings(
        max_examples=20,
        stateful_step_count=100,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        deadline=None,
        database=None,
    )
    while tally["steps"] < steps:
        machine = seed(first_seed + tally["batches"])(lambda: Programme(runs, url, tally))
        run_state_machine_as_test(machine, settings=batch)
        tally["batches"] += 1
        print(f"{tally['steps']:,} steps", file=sys.stderr, flush=True)


def put_back_faults(runs):
    for words, fault in FAULTS.items():
        tally = Counter()
        try:
            with fault():
                play(runs, None, 5000, 0, tally)
            print(f"{words}: not noticed in {tally['steps']:,} steps")
        except (Exception, pytest.fail.Exception) as error:
            print(f"{words}: noticed within {tally['steps']:,} steps ({type(error).__name__})")


START, A_DAY, CALLS_A_DAY, EFFECT = date(2024, 1, 1), 12, 4, 0.4


def discharges(draw, first_day, days):
    """Ages tell the risk well, so the first list, which has a month to choose from, is far riskier than later ones."""
    left, age = np.repeat(np.arange(first_day, first_day + days), A_DAY), draw.integers(30, 95, days * A_DAY)
    wait = np.ceil(draw.exponential(30 / (0.16 * np.exp((age - 62) / 18))))
    return pl.DataFrame({"left": left, "age": age, "back": left + wait}).with_row_index("number")


def extract(patients, day):
    """Each patient's stay and any return, from which they are transferred."""

    def dated(column):
        return pl.lit(START) + pl.duration(days=column)

    who = {"patient_id": pl.format("P{}", "number"), "age": "age"}
    first = patients.filter(pl.col("left") <= day).select(
        **who, admit=dated(pl.col("left") - 3), discharge=dated("left"), disposition=pl.lit("home")
    )
    second = patients.filter(pl.col("back") <= day).select(
        **who, admit=dated("back"), discharge=dated("back"), disposition=pl.lit("transfer")
    )
    return {"admissions": pl.concat([first, second])}


def run_a_trial(saved, folder, number):
    """Everybody on the list is reached, which prevents the share `EFFECT` of their returns. It ends when it says so."""
    draw = np.random.default_rng(number)
    patients, trial.RANDOM = discharges(draw, -60, 300), random.Random(number)
    chosen = {"worklist": {"holdout": 0.5, "effect": EFFECT, "top": CALLS_A_DAY}, "feed": {"accept": "admissions.*"}}
    with closing(Store(f"sqlite:///{folder / f'{number}.sqlite'}")) as store:
        for day in range(240):
            source = source_for(saved, extract(patients, day), chosen)
            scored = programme.draft(saved, source, source.records(), store)
            programme.record(scored, store)
            with store.using() as connection:
                due, running = programme.call_list(scored, connection).due, trial.running_trial(connection)
                arms = list(trial.assigned(connection, running).values())
            for entry in due:
                report = CallForm("reached", "", "", f"{day}-{entry.id}", scored.days.today)
                as_listed = calls.AsListed(scored.days.day, entry.case.stay.discharge, None, None, saved.id)
                calls.record_call(store, "ann", entry.id, report, as_listed)
            spared = [int(entry.id[1:]) for entry in due if draw.random() < EFFECT]
            patients = patients.with_columns(back=pl.when(~pl.col("number").is_in(spared)).then("back"))
            if day >= 30 and day % 2 == 0:
                result = impact_of(running, follow_up(arms, scored.records, scored.study.cohort), [], horizon=30)
                if not result.is_provisional:
                    return result.difference.high < 0, day, len(arms)
    raise AssertionError("The trial did not end.")


def run_trials(folder, count):
    history = extract(discharges(np.random.default_rng(10**6), -400, 350), -1)
    saved = readmit.run(history, folder / "run", models="cox", folds=2, settings=QUICK, workers=1).model.saved
    found, days, patients = np.array([run_a_trial(saved, folder, number) for number in range(count)]).mean(axis=0)
    margin = 1.96 * np.sqrt(found * (1 - found) / count)
    print(f"Found in {found:.1%} (±{margin:.1%}) of {count} trials, after {days:.0f} days and {patients:.0f} patients")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*", default=["sqlite", "postgresql", "faults", "trials"])
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=200)
    asked = parser.parse_args()
    gc.set_threshold(200_000)  # As the command does.
    logging.getLogger("readmit").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_DATA_HOME"] = scratch
        runs = two_models(Path(scratch)) if set(asked.jobs) - {"trials"} else []
        for kind in (job for job in asked.jobs if job in STEPS):
            tally, start = Counter(), time.monotonic()
            with postgresql_server() if kind == "postgresql" else nullcontext() as url:
                play(runs, url, asked.steps or STEPS[kind], asked.seed, tally)
            print(f"{kind}: no breach in {(time.monotonic() - start) / 60:.0f} minutes. {dict(sorted(tally.items()))}")
        if "faults" in asked.jobs:
            put_back_faults(runs)
        if "trials" in asked.jobs:
            run_trials(Path(scratch), asked.trials)
