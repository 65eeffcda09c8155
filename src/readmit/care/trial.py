"""Who has qualified for the list, and in a trial the arm that chance gave each."""

import math
import secrets
from collections.abc import Sequence
from datetime import date
from statistics import NormalDist, fmean
from typing import Literal, NamedTuple

import sqlalchemy as sql

from readmit.care.tables import assignments, trials
from readmit.core.errors import InputError
from readmit.core.settings import WorklistSettings

Arm = Literal["listed", "held_out"]
NO_TRIAL = 0
POWER, LEVEL = 0.8, 0.05
CHANCE = secrets.SystemRandom()


class Trial(NamedTuple):
    """`size` is the number of patients that it takes to find a fall in the `usual_risk` by the share `effect`."""

    number: int
    started: date
    ended: date | None
    holdout: float
    effect: float
    usual_risk: float
    size: int


class Assignment(NamedTuple):
    """As of the `day` on which the patient first qualified."""

    patient_id: str
    arm: Arm
    day: date
    discharge: date
    risk: float
    model_id: str


def trial_size(usual_risk: float, effect: float, holdout: float) -> int:
    """For a two-sided test of two proportions.

    >>> trial_size(usual_risk=0.25, effect=0.2, holdout=0.5)
    2182
    """
    lowered, z = usual_risk * (1 - effect), NormalDist().inv_cdf
    variance = usual_risk * (1 - usual_risk) / holdout + lowered * (1 - lowered) / (1 - holdout)
    return math.ceil((z(1 - LEVEL / 2) + z(POWER)) ** 2 * variance / (usual_risk - lowered) ** 2)


def last_trial(connection: sql.Connection) -> Trial | None:
    row = connection.execute(sql.select(trials).order_by(trials.c.number.desc())).first()
    return Trial(*row) if row else None


def running_trial(
    connection: sql.Connection, settings: WorklistSettings, day: date, risks: Sequence[float]
) -> Trial | None:
    """Starts or ends one if the settings say so. `risks` are those at the top of the day's list."""
    last = last_trial(connection)
    running = last if last and not last.ended else None
    if running and settings.holdout == 0:
        connection.execute(trials.update().filter_by(number=running.number).values(ended=day))
        return None
    if running and not (settings.holdout in (None, running.holdout) and settings.effect in (None, running.effect)):
        raise InputError(
            f"The store's trial began on {running.started} with worklist.holdout = {running.holdout:g} and "
            f"worklist.effect = {running.effect:g}, which cannot change. "
            "Keep those, or end it with worklist.holdout = 0."
        )
    if running or not settings.holdout or not risks:
        return running
    usual_risk, effect = min(max(fmean(risks), 0.001), 0.999), settings.effect or settings.USUAL_EFFECT
    size = trial_size(usual_risk, effect, settings.holdout)
    trial = Trial(last.number + 1 if last else 1, day, None, settings.holdout, effect, usual_risk, size)
    connection.execute(trials.insert(), trial._asdict())
    return trial


def draw_arm(trial: Trial | None) -> Arm:
    """By the system's own source of chance, so that nothing about the patient foretells it."""
    return "held_out" if trial and CHANCE.random() < trial.holdout else "listed"


def assigned(connection: sql.Connection, trial: Trial | None) -> dict[str, Assignment]:
    """By patient: those of this trial, or those who were listed outside any."""
    theirs = sql.select(*(assignments.c[name] for name in Assignment._fields)).filter_by(trial=_number(trial))
    return {row.patient_id: Assignment(*row) for row in connection.execute(theirs)}


def assign(connection: sql.Connection, trial: Trial | None, new: Sequence[Assignment]) -> None:
    if new:
        connection.execute(assignments.insert(), [each._asdict() | {"trial": _number(trial)} for each in new])


def _number(trial: Trial | None) -> int:
    return trial.number if trial else NO_TRIAL
