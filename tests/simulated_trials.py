"""Trials of calls with a known effect."""

from datetime import date, timedelta

import numpy as np
import polars as pl

from readmit.care.trial import Assignment, Trial
from readmit.cohort import Cohort
from readmit.evaluation.impact import FollowUp, impact_of, with_outcomes

START, DAYS, DYING = date(2024, 1, 1), 120, 0.002
RATES = np.array([0.004, 0.008, 0.02])


def true_risk(hazard_ratio):
    """Of a return within 30 days, when deaths compete, over the three equally common kinds of patient."""
    rates = RATES * hazard_ratio
    return np.mean(rates / (rates + DYING) * (1 - np.exp(-30 * (rates + DYING))))


def simulated_impact(seed, hazard_ratio, patients=3000, holdout=0.3):
    """Patients qualify some days after their discharge, on any day up to the end, so many are followed only briefly."""
    random = np.random.default_rng(seed)
    day, days_home = random.integers(0, DAYS, patients), random.integers(0, 20, patients)
    is_listed = random.random(patients) >= holdout
    rate = random.choice(RATES, patients) * np.where(is_listed, hazard_ratio, 1)
    waits = np.array([DAYS - day + 1e-9, random.exponential(1 / rate), random.exponential(1 / DYING, patients)])
    discharge = np.datetime64(START) + (day - days_home)
    episodes = pl.DataFrame({"admit": discharge - 3, "discharge": discharge, "_event": waits.argmin(0)}).with_columns(
        patient_id=pl.int_range(patients).cast(str),
        _time=days_home + np.minimum(np.ceil(waits.min(0)), DAYS - day),
        _followed_until=START + timedelta(DAYS),
    )
    assignments = [
        Assignment(
            str(i),
            "listed" if is_listed[i] else "held_out",
            START + timedelta(int(day[i])),
            discharge[i].item(),
            0.2,
            "",
        )
        for i in range(patients)
    ]
    trial = Trial(1, START, None, holdout, effect=0.2, top=50)
    return impact_of(trial, FollowUp(with_outcomes(assignments, Cohort(episodes, episodes)), None), [], horizon=30)
